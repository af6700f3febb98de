//! Reads the Secrets that a source names.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Secret;
use sower_deliver::{
    Failure,
    fetch::{Credentials, SecretData},
    git::Remote,
};
use sower_proto::{PackageSource, RepositorySpec, Verify, stalled};

use crate::hub::Hub;

/// The Secrets in sower's namespace.
#[derive(Clone, Copy)]
pub(crate) struct SecretReader<'a> {
    pub(crate) hub: &'a Hub,
    /// Those of a plan, which stand in for the hub's.
    pub(crate) planned: &'a BTreeMap<String, Secret>,
}

impl<'a> SecretReader<'a> {
    pub(crate) fn of(hub: &'a Hub) -> Self {
        Self { hub, planned: const { &BTreeMap::new() } }
    }

    pub(crate) async fn get(self, name: Option<&String>) -> Result<Option<SecretData>, Failure> {
        let Some(name) = name else { return Ok(None) };
        if let Some(planned) = self.planned.get(name) {
            return Ok(Some(
                planned.data.iter().flatten().map(|(key, value)| (key.clone(), value.0.clone())).collect(),
            ));
        }
        let found =
            self.hub.secret_data(name).await.map_err(|error| Failure(stalled!(FetchFailed, "{error:#}")))?;
        let missing = || {
            Failure(stalled!(SecretMissing, "there is no Secret {}/{name}; create it", self.hub.namespace))
        };
        found.map(Some).ok_or_else(missing)
    }

    /// Those for a registry or a chart repository, or for the dependencies of a chart in Git.
    pub(crate) async fn credentials(self, source: &PackageSource) -> Result<Credentials, Failure> {
        let (pull, authority, signers) = match (source.access(), &source.git) {
            (Some(it), _) => {
                (it.pull_secret.as_ref(), it.ca_secret.as_ref(), it.verify.as_ref().and_then(Verify::secret))
            }
            (_, Some(git)) => (git.pull_secret.as_ref(), git.ca_secret.as_ref(), None),
            _ => (None, None, None),
        };
        Ok(Credentials {
            pull: self.get(pull).await?,
            authority: self.get(authority).await?,
            signers: self.get(signers).await?,
            cloud: self.hub.cloud.clone(),
        })
    }

    pub(crate) async fn remote(self, spec: &RepositorySpec) -> Result<Remote, Failure> {
        let (login, authority) =
            (self.get(spec.secret_name.as_ref()).await?, self.get(spec.ca_secret.as_ref()).await?);
        Remote::new(spec, login.as_ref(), authority.as_ref())
    }
}
