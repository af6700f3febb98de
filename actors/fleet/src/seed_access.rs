//! How a seed's cluster is reached. The service and `sower plan` make their clients here.

use kube::{Client, ResourceExt};
use sower_deliver::{connect, fetch::SecretData};
use sower_plan::summary;
use sower_proto::{KubeconfigRef, Seed, condition::Verdict, digest, stalled};

/// The credentials for one Seed's cluster.
pub struct SeedAccess<'a> {
    seed: &'a Seed,
    /// With the words for the Secret that it is from. `None` for the hub itself.
    kubeconfig: Option<(Vec<u8>, String)>,
}

impl<'a> SeedAccess<'a> {
    /// `secret` is the data of the Secret that `seed` names in sower's namespace `sower_ns`, if that exists.
    pub fn new(seed: &'a Seed, sower_ns: &str, secret: Option<SecretData>) -> Result<Self, Verdict> {
        if let Some(why) = summary::no_cluster(seed) {
            return Err(why);
        }
        if seed.spec.agent.is_some() {
            return Err(stalled!(Unreachable, "only its agent can reach it"));
        }
        let Some(KubeconfigRef { secret_name, key }) = &seed.spec.kubeconfig else {
            return Ok(Self { seed, kubeconfig: None });
        };
        let place = format!("Secret {sower_ns}/{secret_name}");
        let missing = |why| stalled!(SecretMissing, "{why}");
        let fix = format!("kubectl -n {sower_ns} create secret generic {secret_name} --from-file={key}=FILE");
        let mut secret =
            secret.ok_or_else(|| missing(format!("there is no {place}; make it with `{fix}`")))?;
        let kubeconfig = secret.remove(key).ok_or_else(|| {
            missing(format!("{place} has no key {key}; add it, or set spec.kubeconfig.key"))
        })?;
        Ok(Self { seed, kubeconfig: Some((kubeconfig, place)) })
    }

    /// It changes when a client must be made anew.
    pub(crate) fn digest(&self) -> String {
        digest(&(self.seed.uid(), &self.kubeconfig))
    }

    /// `guard` is put on the client's writes.
    pub fn client(
        &self,
        hub: &Client,
        allowed: &connect::Allowed,
        guard: Option<connect::Guard>,
    ) -> Result<Client, Verdict> {
        let Some((kubeconfig, place)) = &self.kubeconfig else { return Ok(hub.clone()) };

        connect::guarded_seed_client(&self.seed.name_any(), kubeconfig, allowed, guard)
            .map_err(|why| stalled!(KubeconfigInvalid, "correct the kubeconfig in {place}: {why}"))
    }
}
