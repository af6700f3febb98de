//! What a program adds to sower: kinds, actor types and sources.

mod objects;

mod watched;
mod watching;

use std::{any::type_name, sync::Arc};

use anyhow::ensure;
use futures::future::BoxFuture;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResourceExt, ResourceExt, core::ClusterResourceScope};
use sower_plan::SourceKind;
use sower_proto::{Reported, Status, stamp_schema};
use sower_runtime::{ActorType, Cause, Family, Runtime};

use self::watching::Watching;
pub use self::{objects::Objects, watched::Watched};
use crate::{cache::HubKind, entry::Kind, hub::Hub};

type Start = Box<dyn Fn(&Runtime, Arc<Hub>) -> BoxFuture<'_, anyhow::Result<()>> + Send + Sync>;

/// All that one program adds.
#[derive(Default)]
pub struct Additions {
    crds: Vec<CustomResourceDefinition>,
    sources: Vec<HubKind>,
    /// With the name of each type.
    actors: Vec<(&'static str, Start)>,
    crates: Vec<&'static str>,
}

impl Additions {
    /// Has the CRD of `K` installed with sower's own.
    pub fn add_kind<K: CustomResourceExt>(&mut self) {
        let mut crd = K::crd();
        stamp_schema(&mut crd);
        self.crds.retain(|other| other.metadata.name != crd.metadata.name);
        self.crds.push(crd);
    }

    /// Likewise, and has seeds planned from its objects.
    pub fn add_source<K>(&mut self)
    where
        K: Kind<Scope = ClusterResourceScope> + CustomResourceExt + Reported<Status = Status> + SourceKind,
    {
        self.add_kind::<K>();
        self.sources.push(HubKind::source::<K>());
    }

    /// Runs an actor of the type that `make` gives for each of the `watched` objects.
    pub fn add_actor<K: Kind, T: ActorType>(
        &mut self,
        watched: Watched<K>,
        make: impl Fn(Objects<K>) -> T + Send + Sync + 'static,
    ) {
        self.crates.extend(type_name::<T>().split("::").next());
        let start: Start = Box::new(move |runtime, hub| {
            let (objects, actors, watches) = (Objects::new(hub), Family::default(), Family::default());
            let actor_type = make(objects.clone());
            let watching = Watching { objects, watched: watched.clone(), actors: actors.clone() };
            Box::pin(async move {
                runtime.register(&actors, actor_type).await?;
                runtime.register_local(&watches, watching).await?;
                watches.wake(T::NAME, &Cause::new("sower started"));
                Ok(())
            })
        });
        self.actors.push((T::NAME, start));
    }

    /// The definitions of its kinds.
    pub fn crds(&self) -> &[CustomResourceDefinition] {
        &self.crds
    }

    /// Its sources.
    pub fn sources(&self) -> &[HubKind] {
        &self.sources
    }

    /// The crates that its actor types come from. Their logs and spans count as sower's own.
    pub fn crates(&self) -> &[&'static str] {
        &self.crates
    }

    /// Says what is wrong with them.
    pub fn check(&self) -> anyhow::Result<()> {
        for crd in &self.crds {
            ensure!(
                crd.spec.group != "sower.dev",
                "{} is in sower's own group; choose another",
                crd.name_any()
            );
        }
        let mut kinds: Vec<_> = HubKind::built_in().iter().map(|kind| kind.name).collect();
        for kind in self.sources.iter().map(|source| source.name) {
            ensure!(
                !kinds.contains(&kind),
                "there is already a kind {kind}, and an Installation's reasons have no group; rename the source"
            );
            kinds.push(kind);
        }
        for (place, (name, _)) in self.actors.iter().enumerate() {
            ensure!(
                self.actors[..place].iter().all(|earlier| earlier.0 != *name),
                "two actor types are called {name}"
            );
        }
        Ok(())
    }

    /// Starts the added actor types.
    pub(crate) async fn start(&self, runtime: &Runtime, hub: &Arc<Hub>) -> anyhow::Result<()> {
        for (_, start) in &self.actors {
            start(runtime, hub.clone()).await?;
        }
        Ok(())
    }
}
