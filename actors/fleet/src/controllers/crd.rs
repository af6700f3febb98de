//! The actor for the CRD of one kind on the hub. When that is deleted, it lets go of the kind's objects without
//! uninstalling anything, and puts the CRD back.

use std::{sync::Arc, time::Duration};

use anyhow::anyhow;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, PartialObjectMeta, Patch},
};
use sower_deliver::{explain, is_outdated};
use sower_proto::MetaExt;
use sower_runtime::{ActorType, Cause, Next, Pass, list_all};

use crate::{
    crds::{Crds, made_at},
    hub::{by_sower, finalizer_patch, install_crd},
    requests::{Actor, Families},
};

/// No watch tells of a CRD, as that would take the right to list all of them.
const AGAIN_IN: Duration = Duration::from_secs(1);

pub(crate) struct CrdKeeper {
    pub(crate) crds: Arc<Crds>,
    pub(crate) families: Families,
}

impl ActorType for CrdKeeper {
    const NAME: &str = "definition";
    const IS_QUIET: bool = true;
    type State = ();

    async fn reconcile(&self, pass: &Pass, (): &mut ()) -> anyhow::Result<Next> {
        let (hub, kind) = (&self.crds.hub, pass.key());
        let Some(crd) = self.crds.all.iter().find(|crd| crd.spec.names.kind == kind) else {
            return Ok(Next::Stop);
        };
        let (live, mut all) = (self.crds.read(crd).await?, hub.cache.definitions());
        let known = all.0.remove(kind).flatten();
        // Until the watches have caught up, the index may have objects that went with the CRD before.
        let now = made_at(live.as_ref()).filter(|at| Some(at) == known.as_ref() || hub.cache.is_current());
        if now != known {
            hub.cache.set_definition(kind, now.clone());
            let cause = Cause::new(format!("the {kind} CRD has changed"));
            for actor in [Actor::Seed, Actor::Package].into_iter().chain(Actor::ROLLUPS) {
                self.families[actor].enqueue_all(&cause);
            }
        }
        match live {
            _ if now.is_some() => return Ok(Next::Stop),
            Some(live) if live.is_deleting() => self.let_go(crd).await?,
            Some(_) => {}
            None => {
                tracing::warn!(
                    kind,
                    "its CRD was deleted, and is put back; what its objects asked for stays"
                );
                install_crd(&Api::all(hub.client.clone()), crd).await?;
            }
        }
        Ok(Next::After(AGAIN_IN))
    }
}

impl CrdKeeper {
    /// Takes sower's finalizer off the objects that the deletion of `crd` waits for.
    async fn let_go(&self, crd: &CustomResourceDefinition) -> anyhow::Result<()> {
        let (client, spec) = (|| self.crds.hub.client.clone(), &crd.spec);
        let kind = GroupVersionKind::gvk(&spec.group, &spec.versions[0].name, &spec.names.kind);
        let resource = ApiResource::from_gvk_with_plural(&kind, &spec.names.plural);
        let failed = |error| anyhow!("cannot let go of the {}: {}", spec.names.plural, explain(&error));
        let all = Api::<DynamicObject>::all_with(client(), &resource);
        let objects = match list_all(
            &Api::<PartialObjectMeta<DynamicObject>>::all_with(client(), &resource),
            ListParams::default(),
        )
        .await
        {
            Err(kube::Error::Api(status)) if status.code == 404 => return Ok(()),
            listed => listed.map_err(failed)?,
        };
        for object in objects.iter().filter(|it| it.metadata.is_deleting()) {
            let Some(patch) = finalizer_patch(&object.metadata, false) else { continue };
            let api = object.namespace().map_or_else(
                || all.clone(),
                |namespace| Api::namespaced_with(client(), &namespace, &resource),
            );
            match api.patch_metadata(&object.name_any(), &by_sower(), &Patch::Merge(patch)).await {
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                Err(error) if is_outdated(&error) => {}
                patched => drop(patched.map_err(failed)?),
            }
        }
        Ok(())
    }
}
