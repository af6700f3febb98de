//! What is known of the hub.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use sower_proto::{
    Configuration, HealthRule, Installation, ModuleTemplate, Need, ObjectMeta, Package, PackageRevision,
    Reason, Reported, Seed, Watcher,
    condition::{Phase, Verdict},
    names,
    push::Reporter,
};

use crate::{Consumers, RegistrationInfo, Sets};

/// An object as last seen, or why it could not be read.
pub type Entry<T> = Result<Arc<T>, Arc<Unreadable>>;
/// The objects of one kind, by name.
pub type Store<T> = BTreeMap<String, Entry<T>>;

/// An object that exists but does not fit its type.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unreadable {
    /// Its metadata.
    pub metadata: ObjectMeta,
    /// What did not fit.
    pub error: String,
    /// The Seeds that its spec and status name.
    pub seeds: Vec<String>,
    /// The kinds and types that its spec requires.
    pub needs: Vec<Need>,
    /// The module that its spec names.
    pub module: Option<String>,
}

impl Unreadable {
    /// What the object's status should say.
    pub fn verdict(&self) -> Verdict {
        Verdict::stalled("Undecodable", format!("sower cannot read this object ({}); correct it", self.error))
    }
}

/// The hub's objects, without their bulky parts.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Index {
    /// sower's namespace on the hub.
    pub namespace: String,
    /// Seeds.
    pub seeds: Store<Seed>,
    /// Configurations.
    pub configurations: Store<Configuration>,
    /// Packages.
    pub packages: Store<PackageInfo>,
    /// PackageRevisions.
    pub revisions: Store<RevisionInfo>,
    /// Installations.
    pub installations: Installations,
    /// Registrations.
    pub registrations: Store<RegistrationInfo>,
    /// Shoots, BackupBuckets and BackupEntries.
    pub consumers: Consumers,
    /// ModuleTemplates.
    pub templates: Store<ModuleTemplate>,
    /// ModuleSets.
    pub sets: Sets,
    /// Watchers.
    pub watchers: Store<Watcher>,
    /// If this worker has a listener: what every reporter is given, besides its own watches.
    pub listener: Option<Reporter>,
}

impl Index {
    /// An empty hub on which sower has this namespace.
    pub fn new(namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..Self::default() }
    }
}

/// What planning needs of a Package.
#[derive(Clone, Debug, PartialEq)]
pub struct PackageInfo {
    /// Its generation.
    pub generation: Option<i64>,
    /// Whether it is being deleted.
    pub deleting: bool,
    /// The revision of its present spec, or why there is none.
    pub revision: Result<String, Verdict>,
}

impl From<&Package> for PackageInfo {
    fn from(package: &Package) -> Self {
        let ObjectMeta { generation, ref deletion_timestamp, .. } = package.metadata;
        let revision = package.status.as_ref().and_then(|status| status.revision.clone());
        let revision = match (package.verdict(), revision) {
            _ if deletion_timestamp.is_some() => Err(Verdict::stalled(
                "PackageDeleting",
                "it is being deleted; stop naming it to uninstall it and let the deletion finish",
            )),
            (Some(verdict), Some(revision)) if verdict.phase == Phase::Ready => Ok(revision),
            (Some(verdict), _) => Err(verdict),
            (None, _) => Err(Self::no_revision()),
        };
        Self { generation, deleting: deletion_timestamp.is_some(), revision }
    }
}

impl PackageInfo {
    pub(crate) fn no_revision() -> Verdict {
        Verdict::reconciling(
            "WaitingForRevision",
            "waiting for the sower without --worker-name to snapshot it",
        )
    }
}

/// What planning needs of a PackageRevision.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RevisionInfo {
    /// The Package's name.
    pub package: String,
    /// The default target namespace.
    pub namespace: Option<String>,
    /// The placeholders that a release must resolve.
    pub placeholders: Vec<String>,
    /// Whether it is a chart.
    pub takes_values: bool,
    /// Whether what it renders can depend on the cluster's APIs.
    pub reads_capabilities: bool,
    /// The names that it depends on.
    pub depends_on: Vec<String>,
    /// Its rules of health.
    pub health: Vec<HealthRule>,
}

impl From<&PackageRevision> for RevisionInfo {
    fn from(PackageRevision { spec, .. }: &PackageRevision) -> Self {
        Self {
            package: spec.package.clone(),
            namespace: spec.content.namespace.clone(),
            placeholders: spec.placeholders.clone(),
            takes_values: spec.content.source.helm.is_some(),
            reads_capabilities: spec.reads_capabilities,
            depends_on: spec.content.depends_on.clone(),
            health: spec.content.health.clone(),
        }
    }
}

/// Installations, found by name, by seed or by consumer.
#[derive(Clone, Debug, Default)]
pub struct Installations {
    by_seed: BTreeMap<String, Store<Installation>>,
    seeds: BTreeMap<String, String>,
    by_consumer: Links<Reason, String>,
}

impl Installations {
    /// The Installations of `seed`.
    pub fn on(&self, seed: &str) -> &Store<Installation> {
        static NONE: Store<Installation> = Store::new();
        self.by_seed.get(seed).unwrap_or(&NONE)
    }

    /// The seed of the Installation `name`.
    pub fn seed_named(&self, name: &str) -> Option<&String> {
        self.seeds.get(name)
    }

    /// Those that deliver the objects of `consumer`, on any seed.
    pub fn of(&self, consumer: &Reason) -> impl Iterator<Item = &Arc<Installation>> {
        self.by_consumer
            .get(consumer)
            .filter_map(|name| self.on(self.seeds.get(name)?).get(name)?.as_ref().ok())
    }

    /// Every readable Installation.
    pub fn all(&self) -> impl Iterator<Item = &Arc<Installation>> {
        self.by_seed.values().flat_map(Store::values).flatten()
    }

    /// The seed that an Installation belongs to.
    pub fn seed_of(entry: &Entry<Installation>) -> Option<&String> {
        match entry {
            Ok(installation) => Some(&installation.spec.seed_name),
            Err(unreadable) => unreadable.metadata.labels.as_ref()?.get(names::SEED_LABEL),
        }
    }

    /// Adds, replaces or (with `None`) removes one, and returns what was there.
    pub fn set(&mut self, name: &str, entry: Option<Entry<Installation>>) -> Option<Entry<Installation>> {
        let before = self.seeds.remove(name).and_then(|seed| {
            let store = self.by_seed.get_mut(&seed)?;
            let before = store.remove(name);
            if store.is_empty() {
                self.by_seed.remove(&seed);
            }
            before
        });
        let consumer =
            |entry: &Option<Entry<Installation>>| entry.as_ref()?.as_ref().ok()?.spec.consumer.clone();
        self.by_consumer.relink(&name.to_owned(), consumer(&before), consumer(&entry));
        if let Some(entry) = entry {
            let seed = Self::seed_of(&entry).cloned().unwrap_or_default();
            self.seeds.insert(name.to_owned(), seed.clone());
            self.by_seed.entry(seed).or_default().insert(name.to_owned(), entry);
        }
        before
    }
}

/// Finds values by a key that they have.
#[derive(Clone, Debug)]
pub(crate) struct Links<K, V>(BTreeMap<K, BTreeSet<V>>);

impl<K, V> Default for Links<K, V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord, V: Ord + Clone> Links<K, V> {
    pub(crate) fn get<Q: Ord + ?Sized>(&self, key: &Q) -> impl Iterator<Item = &V> + use<'_, K, V, Q>
    where
        K: std::borrow::Borrow<Q>,
    {
        self.0.get(key).into_iter().flatten()
    }

    /// Moves `value` from the keys that it had to those that it has.
    pub(crate) fn relink(
        &mut self,
        value: &V,
        had: impl IntoIterator<Item = K>,
        has: impl IntoIterator<Item = K>,
    ) {
        for key in had {
            if self.0.get_mut(&key).is_some_and(|values| values.remove(value) && values.is_empty()) {
                self.0.remove(&key);
            }
        }
        for key in has {
            self.0.entry(key).or_default().insert(value.clone());
        }
    }
}
