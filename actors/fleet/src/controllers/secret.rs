//! The actor for a kubeconfig Secret. It holds the Secret while a Seed names it, so that the two can be
//! deleted in either order.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, Patch},
};
use sower_deliver::explain;
use sower_plan::{Store, StoreExt};
use sower_proto::Seed;
use sower_runtime::{ActorType, Limiter, Next, Pass};

use crate::hub::{Hub, by_sower, finalizer_patch};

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
        let (Some(secret), Some(used)) =
            (hub.cache.secret(name), hub.view(|index| is_used(name, &index.seeds)))
        else {
            return Ok(Next::Stop);
        };
        let Some(patch) = finalizer_patch(&secret, used) else { return Ok(Next::Stop) };
        if !used {
            let seeds = hub.list::<Seed>("").await?;
            if is_used(name, &seeds) {
                return Ok(Next::Stop);
            }
            // One that cannot be read may name it.
            if seeds.values().any(Result::is_err) {
                return Ok(Next::StopFor(Duration::from_secs(30)));
            }
        }
        let secrets = Api::<Secret>::namespaced(hub.client.clone(), &hub.namespace);
        match secrets.patch_metadata(name, &by_sower(), &Patch::Merge(patch)).await {
            Ok(written) => {
                hub.cache
                    .catch_up(&ApiResource::erase::<Secret>(&()), written.resource_version().as_deref())
                    .await;
            }
            // The change that came first wakes this actor again.
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {}
            Err(error) => anyhow::bail!("cannot set the finalizers of Secret {name}: {}", explain(&error)),
        }
        Ok(Next::Stop)
    }
}

fn is_used(secret: &str, seeds: &Store<Seed>) -> bool {
    seeds
        .readable()
        .any(|seed| seed.spec.kubeconfig.as_ref().is_some_and(|kubeconfig| kubeconfig.secret_name == secret))
}
