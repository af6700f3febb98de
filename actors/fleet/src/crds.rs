//! Live reads of the CRDs that seeds are planned from. Deleting one deletes its objects, and must uninstall nothing.

use std::sync::Arc;

use anyhow::anyhow;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, ResourceExt};
use sower_deliver::explain;
use sower_plan::Definitions;
use sower_proto::{MetaExt, ObjectMeta, Time};
use sower_runtime::{Cause, Family};

use crate::hub::{Hub, Requeue};

pub(crate) struct Crds {
    pub(crate) hub: Arc<Hub>,
    /// As this program would install them.
    pub(crate) all: Vec<CustomResourceDefinition>,
    /// The actors that look after them, by kind.
    pub(crate) actors: Family,
}

/// `None` if the CRD is gone, or is being deleted.
pub(crate) fn made_at(crd: Option<&ObjectMeta>) -> Option<Time> {
    crd.filter(|crd| !crd.is_deleting())?.creation_timestamp.clone()
}

impl Crds {
    pub(crate) fn new(hub: Arc<Hub>, added: &[CustomResourceDefinition]) -> Self {
        let is_planned_from = |crd: &CustomResourceDefinition| {
            let kind = hub.cache.kind(&crd.spec.names.kind);
            kind.is_some_and(|kind| kind.is_indexed && kind.resource.group == crd.spec.group)
        };
        let all =
            sower_proto::crds().into_iter().chain(added.iter().cloned()).filter(is_planned_from).collect();
        Self { hub, all, actors: Family::default() }
    }

    pub(crate) async fn read(&self, crd: &CustomResourceDefinition) -> anyhow::Result<Option<ObjectMeta>> {
        let found = Api::<CustomResourceDefinition>::all(self.hub.client.clone())
            .get_metadata_opt(&crd.name_any())
            .await;
        let found =
            found.map_err(|error| anyhow!("cannot read the CRD {}: {}", crd.name_any(), explain(&error)))?;
        Ok(found.map(|crd| crd.metadata))
    }

    pub(crate) async fn read_all(&self) -> anyhow::Result<Definitions> {
        let each = self.all.iter().map(async |crd| {
            anyhow::Ok((crd.spec.names.kind.clone(), made_at(self.read(crd).await?.as_ref())))
        });
        Ok(Definitions(futures::future::try_join_all(each).await?.into_iter().collect()))
    }

    /// To be called after the reads that a removal rests on. It requeues unless every CRD is there, as the cache has it.
    pub(crate) async fn confirm(&self) -> anyhow::Result<Definitions> {
        let (live, known) = (self.read_all().await?, self.hub.cache.definitions());
        for (kind, _) in live.0.iter().filter(|(kind, at)| known.0.get(*kind) != Some(at)) {
            self.actors.wake(kind, &Cause::new("its CRD has changed"));
        }
        if live == known && live.hold().is_none() { Ok(live) } else { Err(Requeue::NotSynced.into()) }
    }
}
