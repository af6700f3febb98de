//! The built-in actor types, and which of their actors must reconcile.

use std::{collections::BTreeSet, ops};

use sower_plan::{Index, Secrets, StoreExt};
use sower_proto::{Reason, StrategyType};
use sower_runtime::Family;
use strum::{EnumCount, VariantArray};

/// An actor type that changes on the hub wake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, VariantArray)]
pub(crate) enum Actor {
    Seed,
    Discovery,
    Repository,
    Package,
    Secret,
    Configuration,
    Registration,
    DemandRule,
    ModuleTemplate,
    /// The rollup of an added source's object.
    Source,
    Consumer,
    ModuleSet,
    Watcher,
    Placement,
    Assignment,
    Strategy,
    Inquiry,
    Listener,
    MeshCertificate,
}

impl Actor {
    /// Those that sum up all seeds' plans, each for one source object.
    pub(crate) const ROLLUPS: [Self; 6] = [
        Self::Configuration,
        Self::Registration,
        Self::DemandRule,
        Self::ModuleTemplate,
        Self::Source,
        Self::Assignment,
    ];

    /// Whether a worker with a name runs it too. All others belong to no seed.
    pub(crate) fn runs_on_every_worker(self) -> bool {
        matches!(self, Self::Seed | Self::Listener | Self::MeshCertificate)
    }

    /// The key of the actor for the object `id`.
    pub(crate) fn key(self, id: &Reason) -> String {
        match (self, &id.namespace) {
            (Self::Consumer, _) => consumer_key(id),
            (Self::Source, _) => source_key(&id.kind, &id.name),
            (_, Some(namespace)) => sower_plan::placing::key(namespace, &id.name),
            (_, None) => id.name.clone(),
        }
    }

    /// The keys that have anything to look after in `index`, and so are woken at start.
    pub(crate) fn keys(self, index: &Index) -> BTreeSet<String> {
        let secrets = || index.secrets.iter().flat_map(Secrets::all);
        match self {
            Self::Seed => index
                .seeds
                .keys()
                .chain(index.installations.seeds())
                .filter(|name| !name.is_empty())
                .cloned()
                .collect(),
            Self::Package => {
                let revised = index.revisions.readable().map(|revision| &revision.package);
                let installed = index.installations.packages();
                let snapshotted = secrets().filter_map(|(_, secret)| secret.as_ref().ok());
                let snapshotted =
                    snapshotted.filter_map(|it| Secrets::package_of(it).or(Secrets::chunk_of(it)));
                index.packages.keys().chain(revised).chain(installed).chain(snapshotted).cloned().collect()
            }
            Self::Discovery => index.discoveries.keys().cloned().collect(),
            Self::DemandRule => index.rules.all.keys().cloned().collect(),
            Self::Repository => index.repositories.keys().cloned().collect(),
            Self::Secret => secrets().map(|(name, _)| name.clone()).collect(),
            Self::Configuration => index.configurations.keys().cloned().collect(),
            Self::Registration => index.registrations.keys().cloned().collect(),
            Self::ModuleTemplate => index.templates.keys().cloned().collect(),
            Self::Source => index
                .added
                .iter()
                .flat_map(|(kind, objects)| objects.keys().map(|name| source_key(kind, name)))
                .collect(),
            Self::Consumer => index.consumers.all().map(|(id, _)| consumer_key(id)).collect(),
            Self::ModuleSet => index.sets.all().keys().cloned().collect(),
            Self::Watcher => index.watchers.keys().cloned().collect(),
            Self::Placement => index.placements.keys().cloned().collect(),
            Self::Assignment => {
                let owners =
                    index.strategies.keys().filter_map(|key| Some(StrategyType::split(key)?.0.to_owned()));
                index.assignments.keys().cloned().chain(owners).collect()
            }
            Self::Strategy => index.strategies.keys().cloned().collect(),
            Self::Inquiry | Self::Listener | Self::MeshCertificate => BTreeSet::new(),
        }
    }
}

/// One `T` for each actor type.
#[derive(Clone, Default)]
pub(crate) struct ByActor<T>([T; Actor::COUNT]);

/// The address of each actor type.
pub(crate) type Families = ByActor<Family>;
/// Who must reconcile after a change.
pub(crate) type Requests = ByActor<Keys>;

#[derive(Default)]
pub(crate) struct Keys {
    /// Every actor of the type that exists.
    pub(crate) all: bool,
    pub(crate) named: BTreeSet<String>,
}

impl Keys {
    pub(crate) fn is_empty(&self) -> bool {
        !self.all && self.named.is_empty()
    }
}

impl Requests {
    pub(crate) fn add(&mut self, actor: Actor, keys: impl IntoIterator<Item = impl Into<String>>) {
        self[actor].named.extend(keys.into_iter().map(Into::into));
    }

    /// Adds every actor that exists of these types.
    pub(crate) fn add_all(&mut self, actors: &[Actor]) {
        for actor in actors {
            self[*actor].all = true;
        }
    }
}

impl<T> ops::Index<Actor> for ByActor<T> {
    type Output = T;

    fn index(&self, actor: Actor) -> &T {
        &self.0[actor as usize]
    }
}

impl<T> ops::IndexMut<Actor> for ByActor<T> {
    fn index_mut(&mut self, actor: Actor) -> &mut T {
        &mut self.0[actor as usize]
    }
}

/// The key of the rollup of an added source's object.
pub(crate) fn source_key(kind: &str, name: &str) -> String {
    format!("{kind}/{name}")
}

/// The key of a consumer's actor: `KIND/NAMESPACE/NAME`.
pub(crate) fn consumer_key(id: &Reason) -> String {
    format!("{}/{}/{}", id.kind, id.namespace.as_deref().unwrap_or_default(), id.name)
}

pub(crate) fn consumer_id(key: &str) -> Reason {
    let mut parts = key.splitn(3, '/').map(str::to_owned);
    let [kind, namespace, name] = std::array::from_fn(|_| parts.next().unwrap_or_default());
    Reason { kind, namespace: Some(namespace).filter(|namespace| !namespace.is_empty()), name }
}
