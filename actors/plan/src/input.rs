//! What one seed is planned from, and the one loader that gathers it.
//!
//! The loader copies from an [`Index`] the objects that concern the seed, and names each read as a [`Query`]. The cache
//! and the files of `sower plan` have all the answers already. The live read before a delete starts from an empty index,
//! lists what was asked for, and loads again until nothing new is. So no plan can see an object that a live plan misses.

use std::collections::BTreeSet;

use sower_proto::{DemandRule, MetaExt, Reason, Seed, Where};

use crate::{
    Consumer, Consumers, Has, Index, Installations, Sets, Store, rules::Rules, sources, store::StoreExt,
};

/// The input of the planner.
pub struct SeedInput<'a> {
    pub(crate) seed: &'a Seed,
    /// The objects that concern the seed. One that is missing counts as deleted.
    pub(crate) index: Index,
    /// The whole fleet, from the cache. It chooses an add-on's first release and words a wait, and decides no removal.
    pub(crate) fleet: &'a Index,
}

/// The objects of one kind that have these values in these fields.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Query {
    /// The kind.
    pub kind: String,
    /// The selectable fields, such as `spec.seedName`, each with its value.
    pub fields: Vec<(&'static str, String)>,
}

impl Query {
    /// In place of a kind: the hub's objects that ask under the DemandRule of this `metadata.name`.
    pub const ASKERS: &str = "askers";
}

impl<'a> SeedInput<'a> {
    /// From an index that has the whole hub.
    pub fn new(seed: &'a Seed, index: &'a Index) -> Self {
        Loader { from: index, queries: None }.load(seed, index)
    }

    /// From `live`, with the queries that it must have answered for the input to be whole. Those of one kind must be
    /// answered in their order. Revisions and snapshots never change, and come from `cached`.
    pub fn from_live(seed: &'a Seed, live: &Index, cached: &'a Index) -> (Self, Vec<Query>) {
        let mut loader = Loader { from: live, queries: Some(Vec::new()) };
        (loader.load(seed, cached), loader.queries.unwrap_or_default())
    }
}

struct Loader<'a> {
    from: &'a Index,
    queries: Option<Vec<Query>>,
}

const NAME: &str = "metadata.name";
const SEED_NAME: &str = "spec.seedName";

impl Loader<'_> {
    fn load<'a>(&mut self, seed: &'a Seed, cached: &'a Index) -> SeedInput<'a> {
        let (from, name) = (self.from, seed.metadata.name());
        let mut installations = self.installations(name);
        let consumers = self.consumers(name, &mut installations);
        let mut index = Index {
            namespace: from.namespace.clone(),
            seeds: self.seeds(seed, &installations).into(),
            discoveries: Store::new(),
            configurations: self.all("Configuration", &from.configurations),
            // Filled in below, since the other objects name them.
            packages: Store::new(),
            revisions: cached.revisions.clone(),
            repositories: Store::new(),
            installations,
            registrations: self.all(Reason::REGISTRATION, &from.registrations),
            consumers,
            rules: self.rules(seed),
            templates: self.all("ModuleTemplate", &from.templates),
            sets: self.sets(name),
            watchers: self.all("Watcher", &from.watchers),
            placements: if from.assignments.is_empty() {
                Store::new()
            } else {
                self.all("Placement", &from.placements)
            },
            assignments: self.all("Assignment", &from.assignments),
            // A plan reads only the Placements that they derive.
            strategies: Store::new(),
            added: from.added.iter().map(|(kind, objects)| (*kind, self.all(kind, objects))).collect(),
            secrets: cached.secrets.clone(),
            listener: cached.listener.clone(),
            definitions: cached.definitions.clone(),
        };
        for package in sources::packages(seed, &index) {
            self.copy("Package", &package, &from.packages, &mut index.packages);
        }
        SeedInput { seed, index, fleet: cached }
    }

    fn ask(&mut self, kind: &str, fields: &[(&'static str, &str)]) {
        if let Some(queries) = &mut self.queries {
            let fields = fields.iter().map(|(field, value)| (*field, (*value).to_owned())).collect();
            queries.push(Query { kind: kind.to_owned(), fields });
        }
    }

    fn all<T>(&mut self, kind: &str, objects: &Store<T>) -> Store<T> {
        self.ask(kind, &[]);
        objects.clone()
    }

    fn copy<T>(&mut self, kind: &str, name: &str, from: &Store<T>, to: &mut Store<T>) {
        if !to.contains_key(name) {
            self.ask(kind, &[(NAME, name)]);
            to.extend(from.get(name).map(|entry| (name.to_owned(), entry.clone())));
        }
    }

    fn installations(&mut self, seed: &str) -> Installations {
        self.ask("Installation", &[(SEED_NAME, seed)]);
        let mut installations = Installations::default();
        for (name, entry) in self.from.installations.load_seed(seed) {
            installations.set(&name, Some(entry));
        }
        installations
    }

    fn sets(&mut self, seed: &str) -> Sets {
        self.ask("ModuleSet", &[(SEED_NAME, seed)]);
        let mut sets = Sets::default();
        for (name, entry) in self.from.sets.on(seed) {
            sets.set(name, Some(entry.clone()));
        }
        sets
    }

    /// With the objects of each rule that selects `seed`, and of the rules from which those take a type.
    fn rules(&mut self, seed: &Seed) -> Rules {
        let from = &self.from.rules;
        let all = self.all(DemandRule::KIND, &from.all);
        let mut rules = Rules { all, are_hidden: from.are_hidden, ..Rules::default() };
        let mut names = BTreeSet::new();
        for rule in from.all.readable().filter(|rule| rule.selects(seed) == Ok(true)) {
            let asks = from.askers_of(rule).into_iter().flat_map(|askers| askers.on(seed.metadata.name()));
            let lenders =
                asks.flat_map(|(_, ask)| &ask.borrowed).filter_map(|(_, lender)| lender.split_once('/'));
            names.extend(lenders.map(|(rule, _)| rule).chain([rule.name()]));
        }
        for rule in names.into_iter().filter_map(|name| from.all.read(name)).filter(|it| it.reads(Where::Hub))
        {
            self.ask(Query::ASKERS, &[(NAME, rule.name())]);
            rules.askers.extend(from.askers_of(rule).map(|askers| (rule.name().to_owned(), askers.clone())));
        }
        rules
    }

    /// The seed, its present and former guests, their hosts, and those that may be a new name of one that is deleted.
    fn seeds(&mut self, seed: &Seed, installations: &Installations) -> Store<Seed> {
        let (from, name, mut seeds) = (self.from, seed.metadata.name(), Store::new());
        self.copy("Seed", name, &from.seeds, &mut seeds);
        if !from.assignments.is_empty() {
            self.seeds_with("spec.hostedOn", name, Has::Host, &mut seeds);
        }
        for guest in installations.on(name).readable().flat_map(|installation| &installation.spec.guest) {
            self.copy("Seed", guest, &from.seeds, &mut seeds);
        }
        let subjects = seeds.clone();
        for subject in subjects.readable().map(|subject| &**subject).chain([seed]) {
            if let Some(host) = &subject.spec.hosted_on {
                self.copy("Seed", host, &from.seeds, &mut seeds);
            }
            if let Some(id) = subject.cluster_id().filter(|_| subject.metadata.is_deleting()) {
                // In this order, a Seed that is reached meanwhile is not missed.
                for id in ["", id] {
                    self.seeds_with("status.clusterId", id, Has::ClusterId, &mut seeds);
                }
            }
        }
        seeds
    }

    fn seeds_with(&mut self, field: &'static str, value: &str, key: fn(String) -> Has, to: &mut Store<Seed>) {
        self.ask("Seed", &[(field, value)]);
        let matching = self.from.seeds.with(&key(value.to_owned()));
        to.extend(matching.map(|seed| (seed.metadata.name().to_owned(), Ok(seed.clone()))));
    }

    /// The consumers that are on `seed` or have objects there, and their buckets. A bucket that is being deleted waits for
    /// its entries' objects on any seed, so those are added to `installations`.
    fn consumers(&mut self, seed: &str, installations: &mut Installations) -> Consumers {
        let (from, mut consumers) = (self.from, Consumers::default());
        for field in [SEED_NAME, "status.seedName"] {
            for kind in [Consumer::SHOOT, Consumer::BUCKET, Consumer::ENTRY] {
                self.ask(kind, &[(field, seed)]);
            }
        }
        let mut ids: BTreeSet<_> = from.consumers.on(seed).cloned().collect();
        let mut add = |loader: &mut Self, id: Reason| {
            if !ids.contains(&id) {
                let namespace = id.namespace.as_deref().map(|namespace| ("metadata.namespace", namespace));
                loader.ask(&id.kind, &[(NAME, &*id.name)].into_iter().chain(namespace).collect::<Vec<_>>());
                ids.insert(id);
            }
        };
        let with_objects = installations.all().filter_map(|installation| installation.spec.consumer.clone());
        for id in with_objects.chain(from.consumers.on(seed).cloned()) {
            let bucket = from.consumers.get(&id).and_then(|entry| entry.as_ref().ok()?.bucket());
            [id].into_iter().chain(bucket).for_each(|id| add(self, id));
        }
        for (id, entry) in ids.iter().filter_map(|id| Some((id, from.consumers.get(id)?))) {
            consumers.set(id, Some(entry.clone()));
            if id.kind == Consumer::BUCKET && entry.iter().any(|bucket| bucket.is_deleting()) {
                self.ask(Consumer::ENTRY, &[("spec.bucketName", &id.name)]);
                for entry in from.consumers.entries(id) {
                    consumers.set(entry, from.consumers.get(entry).cloned());
                    self.ask("Installation", &[("spec.consumer.name", &entry.name)]);
                    for object in from.installations.of(entry) {
                        installations.set(object.metadata.name(), Some(Ok(object.clone())));
                    }
                }
            }
        }
        consumers
    }
}
