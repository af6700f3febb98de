//! The actor for a kubeconfig Secret. It holds the Secret while a Seed names it, so that the two can be
//! deleted in either order.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, Patch},
};
use sower_deliver::{explain, is_outdated};
use sower_plan::Has;
use sower_proto::Seed;
use sower_runtime::{ActorType, Limiter, Next, Pass};

use crate::{
    cache::Snapshot,
    hub::{Hub, by_sower, finalizer_patch},
};

pub(crate) struct KubeconfigSecrets {
    pub(crate) hub: Arc<Hub>,
    /// Limits concurrent passes.
    pub(crate) passes: Limiter,
}

impl ActorType for KubeconfigSecrets {
    const NAME: &str = "secret";
    type State = ();

    fn queue<'a>(&'a self, _: &'a str) -> Option<(&'a Limiter, &'a str)> {
        Some((&self.passes, ""))
    }

    async fn reconcile(&self, pass: &Pass, (): &mut ()) -> anyhow::Result<Next> {
        let (hub, name) = (&self.hub, pass.key());
        let is_used = |index: &Snapshot| index.seeds.with(&Has::Kubeconfig(name.to_owned())).next().is_some();
        let (Some(secret), Some(used)) = (hub.cache.secret(name), hub.view(is_used)) else {
            return Ok(Next::Stop);
        };
        let Some(patch) = finalizer_patch(&secret, used) else { return Ok(Next::Stop) };
        // The index does not know the Secret of a Seed that cannot be read, so no event may tell when that lets go of it.
        if !used && !hub.list::<Seed>(&format!("spec.kubeconfig.secretName={name}")).await?.is_empty() {
            return Ok(Next::StopFor(Duration::from_secs(30)));
        }
        let secrets = Api::<Secret>::namespaced(hub.client.clone(), &hub.namespace);
        match secrets.patch_metadata(name, &by_sower(), &Patch::Merge(patch)).await {
            Ok(written) => {
                hub.cache
                    .catch_up(&ApiResource::erase::<Secret>(&()), written.resource_version().as_deref())
                    .await;
            }
            Err(kube::Error::Api(status)) if status.is_not_found() => {}
            // The change that came first wakes this actor again.
            Err(error) if is_outdated(&error) => {}
            Err(error) => anyhow::bail!("cannot set the finalizers of Secret {name}: {}", explain(&error)),
        }
        Ok(Next::Stop)
    }
}
