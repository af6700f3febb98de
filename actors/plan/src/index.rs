//! What is known of the hub.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use imbl::{OrdMap, OrdSet};
use sower_proto::{
    Assignment, ConditionReason, Configuration, Installation, ModuleTemplate, Need, ObjectMeta, Placement,
    Reason, Seed, Strategy, Watcher, condition::Verdict, names, push::Reporter,
};

use crate::{
    AddedObject, Consumers, Definitions, PackageInfo, RegistrationInfo, RevisionInfo, Secrets, Sets,
};

/// An object as last seen, or why it could not be read.
pub type Entry<T> = Result<Arc<T>, Arc<Unreadable>>;
/// The objects of one kind, by name, or by `NAMESPACE/NAME`.
pub type Store<T> = OrdMap<String, Entry<T>>;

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
        Verdict::stalled(
            ConditionReason::Undecodable,
            format!("sower cannot read this object ({}); correct it", self.error),
        )
    }
}

/// The hub's objects, without their bulky parts. A clone shares them all, and so is a cheap snapshot.
#[derive(Clone, Debug)]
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
    /// Placements.
    pub placements: Store<Placement>,
    /// Assignments.
    pub assignments: Store<Assignment>,
    /// Strategies.
    pub strategies: Store<Strategy>,
    /// The objects of the sources that the program adds, by kind. A kind that is absent keeps its reasons.
    pub added: BTreeMap<&'static str, Store<AddedObject>>,
    /// The Secrets in sower's namespace, without their data. `None` where they cannot be seen.
    pub secrets: Option<Secrets>,
    /// If this worker has a listener: what every reporter is given, besides its own watches.
    pub listener: Option<Reporter>,
    /// The CRDs of all these kinds, as far as they have been read.
    pub definitions: Definitions,
}

impl Index {
    /// An empty hub on which sower has this namespace.
    pub fn new(namespace: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            seeds: Store::new(),
            configurations: Store::new(),
            packages: Store::new(),
            revisions: Store::new(),
            installations: Installations::default(),
            registrations: Store::new(),
            consumers: Consumers::default(),
            templates: Store::new(),
            sets: Sets::default(),
            watchers: Store::new(),
            placements: Store::new(),
            assignments: Store::new(),
            strategies: Store::new(),
            added: BTreeMap::new(),
            secrets: None,
            listener: None,
            definitions: Definitions::default(),
        }
    }

    /// An empty hub with the same namespace and the same added kinds.
    #[must_use]
    pub fn emptied(&self) -> Self {
        Self {
            added: self.added.keys().map(|kind| (*kind, Store::new())).collect(),
            ..Self::new(&self.namespace)
        }
    }

    /// The Seed `name`, if it can be read.
    pub fn seed(&self, name: &str) -> Option<&Arc<Seed>> {
        self.seeds.get(name)?.as_ref().ok()
    }

    /// The Package `name`, if it can be read.
    pub fn package(&self, name: &str) -> Option<&Arc<PackageInfo>> {
        self.packages.get(name)?.as_ref().ok()
    }
}

/// Installations, found by name, by seed, by consumer or by Package.
#[derive(Clone, Debug, Default)]
pub struct Installations {
    by_seed: OrdMap<String, Store<Installation>>,
    /// Each with its seed. The gate looks up all of a Package's at every pass.
    named: OrdMap<String, (String, Entry<Installation>)>,
    by_consumer: Links<Reason, String>,
    by_package: Links<String, String>,
    by_guest: Links<String, String>,
}

impl Installations {
    /// The Installations of `seed`.
    pub fn on(&self, seed: &str) -> &Store<Installation> {
        static NONE: LazyLock<Store<Installation>> = LazyLock::new(Store::new);
        self.by_seed.get(seed).unwrap_or(&NONE)
    }

    /// The seeds that have any.
    pub fn seeds(&self) -> impl Iterator<Item = &String> {
        self.by_seed.keys()
    }

    /// The seed of the Installation `name`.
    pub fn seed_named(&self, name: &str) -> Option<&String> {
        self.named.get(name).map(|(seed, _)| seed)
    }

    /// Those that deliver the objects of `consumer`, on any seed.
    pub fn of(&self, consumer: &Reason) -> impl Iterator<Item = &Arc<Installation>> {
        self.by_consumer.get(consumer).filter_map(|name| self.get(name))
    }

    /// Those that run a release of `package`, wait for one, or may return to one.
    pub fn using(&self, package: &str) -> impl Iterator<Item = &Arc<Installation>> {
        self.by_package.get(package).filter_map(|name| self.get(name))
    }

    /// The seeds that have any for `guest`.
    pub fn hosts_of(&self, guest: &str) -> impl Iterator<Item = &String> + use<'_> {
        self.by_guest.get(guest).filter_map(|name| self.seed_named(name))
    }

    /// The one of this name, if it can be read.
    pub fn get(&self, name: &str) -> Option<&Arc<Installation>> {
        self.named.get(name)?.1.as_ref().ok()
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
        let before = self.named.remove(name).and_then(|(seed, _)| {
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
        let guest = |entry: &Option<Entry<Installation>>| entry.as_ref()?.as_ref().ok()?.spec.guest.clone();
        self.by_guest.relink(&name.to_owned(), guest(&before), guest(&entry));
        let packages = |entry: &Option<Entry<Installation>>| {
            let releases = entry.iter().flatten().flat_map(|it| it.spec.releases());
            releases.map(|it| it.package.clone()).filter(|it| !it.is_empty()).collect::<Vec<_>>()
        };
        self.by_package.relink(&name.to_owned(), packages(&before), packages(&entry));
        if let Some(entry) = entry {
            let seed = Self::seed_of(&entry).cloned().unwrap_or_default();
            self.named.insert(name.to_owned(), (seed.clone(), entry.clone()));
            self.by_seed.entry(seed).or_default().insert(name.to_owned(), entry);
        }
        before
    }
}

/// Finds values by a key that they have.
#[derive(Clone, Debug)]
pub(crate) struct Links<K: Ord, V: Ord>(OrdMap<K, OrdSet<V>>);

impl<K: Ord, V: Ord> Default for Links<K, V> {
    fn default() -> Self {
        Self(OrdMap::new())
    }
}

impl<K: Ord + Clone, V: Ord + Clone> Links<K, V> {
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
        let (had, has) = (Vec::from_iter(had), Vec::from_iter(has));
        if had == has {
            return;
        }
        for key in had {
            if self.0.get_mut(&key).is_some_and(|values| values.remove(value).is_some() && values.is_empty())
            {
                self.0.remove(&key);
            }
        }
        for key in has {
            self.0.entry(key).or_default().insert(value.clone());
        }
    }
}
