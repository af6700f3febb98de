//! The actor for the CRD of one kind on the hub. When that is deleted, it lets go of the kind's objects without
//! uninstalling anything, and puts the CRD back.

use std::{sync::Arc, time::Duration};

use anyhow::anyhow;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch},
};
use sower_deliver::explain;
use sower_plan::Definitions;
use sower_proto::{ObjectMeta, Time};
use sower_runtime::{ActorType, Cause, Next, Pass};

use crate::{
    Settings, Shared,
    hub::{KINDS, Stale, by_sower, finalizer_patch, install_crd},
};

/// No watch tells of a CRD, as that would take the right to list all of them.
const AGAIN_IN: Duration = Duration::from_secs(1);

pub(crate) struct Definition(pub(crate) Arc<Shared>);

/// The CRDs of the kinds that seeds are planned from.
pub(crate) fn crds(settings: &Settings) -> Vec<CustomResourceDefinition> {
    let own = sower_proto::crds().into_iter().filter(|it| KINDS.contains(&&*it.spec.names.kind));
    let is_source = |crd: &&CustomResourceDefinition| {
        settings.additions.sources().iter().any(|it| it.crd().metadata.name == crd.metadata.name)
    };
    own.chain(settings.additions.crds().iter().filter(is_source).cloned()).collect()
}

async fn read_one(shared: &Shared, crd: &CustomResourceDefinition) -> anyhow::Result<Option<ObjectMeta>> {
    let found = Api::<CustomResourceDefinition>::all(shared.hub.client.clone())
        .get_metadata_opt(&crd.name_any())
        .await;
    Ok(found
        .map_err(|error| anyhow!("cannot read the CRD {}: {}", crd.name_any(), explain(&error)))?
        .map(|it| it.metadata))
}

fn made_at(crd: Option<&ObjectMeta>) -> Option<Time> {
    crd.filter(|it| it.deletion_timestamp.is_none())?.creation_timestamp.clone()
}

/// All of them, as they are now.
pub(crate) async fn read(shared: &Shared) -> anyhow::Result<Definitions> {
    let each = shared.crds.iter().map(async |crd| {
        anyhow::Ok((crd.spec.names.kind.clone(), made_at(read_one(shared, crd).await?.as_ref())))
    });
    Ok(Definitions(futures::future::try_join_all(each).await?.into_iter().collect()))
}

/// To be called after the reads that a removal rests on. It fails as stale unless every CRD is there, as the index has it.
pub(crate) async fn confirm(shared: &Shared) -> anyhow::Result<Definitions> {
    let (live, known) = (read(shared).await?, shared.hub.definitions());
    for (kind, _) in live.0.iter().filter(|(kind, at)| known.0.get(*kind) != Some(at)) {
        shared.definitions.wake(kind, &Cause::new("its CRD has changed"));
    }
    if live == known && live.hold().is_none() { Ok(live) } else { Err(Stale.into()) }
}

impl ActorType for Definition {
    const NAME: &str = "definition";
    const IS_QUIET: bool = true;
    type State = ();

    async fn reconcile(&self, pass: &Pass, (): &mut ()) -> anyhow::Result<Next> {
        let (shared, kind) = (&*self.0, pass.key());
        let Some(crd) = shared.crds.iter().find(|it| it.spec.names.kind == kind) else {
            return Ok(Next::Stop);
        };
        let (live, mut all) = (read_one(shared, crd).await?, shared.hub.definitions());
        let known = all.0.remove(kind).flatten();
        // Until the watches have caught up, the index may have objects that went with the CRD before.
        let now = made_at(live.as_ref()).filter(|at| Some(at) == known.as_ref() || shared.hub.is_current());
        if now != known {
            shared.hub.set_definition(kind, now.clone());
            shared.seeds.enqueue_all(&Cause::new(format!("the {kind} CRD has changed")));
        }
        match live {
            _ if now.is_some() => return Ok(Next::Stop),
            Some(live) if live.deletion_timestamp.is_some() => self.let_go(crd).await?,
            Some(_) => {}
            None => {
                tracing::warn!(
                    kind,
                    "its CRD was deleted, and is put back; what its objects asked for stays"
                );
                install_crd(&Api::all(shared.hub.client.clone()), crd).await?;
            }
        }
        Ok(Next::After(AGAIN_IN))
    }
}

impl Definition {
    /// Takes sower's finalizer off the objects that the deletion of `crd` waits for.
    async fn let_go(&self, crd: &CustomResourceDefinition) -> anyhow::Result<()> {
        let (client, spec) = (|| self.0.hub.client.clone(), &crd.spec);
        let kind = GroupVersionKind::gvk(&spec.group, &spec.versions[0].name, &spec.names.kind);
        let resource = ApiResource::from_gvk_with_plural(&kind, &spec.names.plural);
        let failed = |error| anyhow!("cannot let go of the {}: {}", spec.names.plural, explain(&error));
        let all = Api::<DynamicObject>::all_with(client(), &resource);
        let objects = match all.list_metadata(&ListParams::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => return Ok(()),
            listed => listed.map_err(failed)?,
        };
        for object in objects.iter().filter(|it| it.metadata.deletion_timestamp.is_some()) {
            let Some(patch) = finalizer_patch(&object.metadata, false) else { continue };
            let api = object
                .namespace()
                .map_or_else(|| all.clone(), |it| Api::namespaced_with(client(), &it, &resource));
            match api.patch_metadata(&object.name_any(), &by_sower(), &Patch::Merge(patch)).await {
                Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {}
                patched => drop(patched.map_err(failed)?),
            }
        }
        Ok(())
    }
}
