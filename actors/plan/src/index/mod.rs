//! What is known of the hub.

pub(crate) mod added;
pub(crate) mod consumers;
pub(crate) mod contents;
pub(crate) mod definitions;
pub(crate) mod installations;
pub(crate) mod package;
mod packed;
pub(crate) mod registration;
pub(crate) mod secrets;
pub(crate) mod seeds;
pub(crate) mod sets;

use std::{collections::BTreeMap, sync::Arc};

use sower_proto::{
    Assignment, Configuration, Discovery, ModuleTemplate, Placement, Repository, Seed, Strategy, Watcher,
    push::Reporter,
};

use crate::{
    AddedObject, Consumers, Definitions, PackageInfo, RegistrationInfo, RevisionInfo, Secrets, Seeds, Sets,
    index::installations::Installations,
    rules::Rules,
    store::{Store, StoreExt},
};

/// The hub's objects, without their bulky parts. A clone shares them all, and so is a cheap snapshot.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Index {
    /// sower's namespace on the hub.
    pub namespace: String,
    /// Seeds.
    pub seeds: Seeds,
    /// Discoveries. No seed is planned from them: they write Seeds.
    pub discoveries: Store<Discovery>,
    /// Configurations.
    pub configurations: Store<Configuration>,
    /// Packages.
    pub packages: Store<PackageInfo>,
    /// PackageRevisions.
    pub revisions: Store<RevisionInfo>,
    /// Repositories. No seed is planned from them: their commits reach it as revisions.
    pub repositories: Store<Repository>,
    /// Installations.
    pub installations: Installations,
    /// Registrations.
    pub registrations: Store<RegistrationInfo>,
    /// Shoots, BackupBuckets and BackupEntries.
    pub consumers: Consumers,
    /// DemandRules, and the hub's objects that ask under them.
    pub rules: Rules,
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
            seeds: Seeds::default(),
            discoveries: Store::new(),
            configurations: Store::new(),
            packages: Store::new(),
            revisions: Store::new(),
            repositories: Store::new(),
            installations: Installations::default(),
            registrations: Store::new(),
            consumers: Consumers::default(),
            rules: Rules::default(),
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
        self.seeds.read(name)
    }

    /// The Package `name`, if it can be read.
    pub fn package(&self, name: &str) -> Option<&Arc<PackageInfo>> {
        self.packages.read(name)
    }
}
