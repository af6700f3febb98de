//! What is known of Installations.
//!
//! They are most of a hub, so a replica keeps only those of its own seeds whole, and [packs](super::packed) the others.
//! Every read gives the same either way. One that gives references unpacks the seed until the next
//! [`sweep`](Installations::sweep), so what goes through the whole fleet uses those that begin with `load`.

use std::sync::{Arc, LazyLock, OnceLock};

use imbl::{OrdMap, OrdSet};
use sower_proto::{Installation, Reason, names};

use super::packed::{Dictionaries, Packed, unpack};
use crate::store::{Entry, Links, Store};

/// Installations, found by name, by seed, by consumer or by Package.
#[derive(Clone, Debug, Default)]
pub struct Installations {
    by_seed: OrdMap<String, Arc<OnSeed>>,
    /// The seed of each.
    named: OrdMap<String, String>,
    by_consumer: Links<Reason, String>,
    by_package: Links<String, String>,
    by_guest: Links<String, String>,
    /// Those that have a pending release, by its Package.
    pending: Links<String, String>,
    /// The same by seed and by each name that this release depends on, with the Package before the Installation.
    by_dependency: Links<(String, String), (String, String)>,
    /// Those that have intents, by the ID of their cluster.
    with_intents: Links<String, String>,
    /// The seeds that are not packed. `None` stands for all.
    whole: Option<OrdSet<String>>,
    dictionaries: Dictionaries,
}

#[derive(Clone, Debug, Default)]
struct OnSeed {
    /// `None` for a seed that is kept whole.
    packed: Option<Store<Packed>>,
    whole: OnceLock<Store<Installation>>,
}

impl OnSeed {
    fn unpack(&self) -> Store<Installation> {
        self.packed.iter().flatten().map(|(name, entry)| (name.clone(), unpack(entry))).collect()
    }

    fn whole(&self) -> &Store<Installation> {
        self.whole.get_or_init(|| self.unpack())
    }

    fn load(&self, name: &str) -> Option<Entry<Installation>> {
        match self.whole.get() {
            Some(whole) => whole.get(name).cloned(),
            None => self.packed.as_ref()?.get(name).map(unpack),
        }
    }

    fn is_empty(&self) -> bool {
        self.packed.as_ref().map_or_else(|| self.whole().is_empty(), Store::is_empty)
    }
}

impl Installations {
    /// An empty one that packs every seed's until it is told to [keep them whole](Self::keep_whole).
    pub fn packed() -> Self {
        Self { whole: Some(OrdSet::new()), ..Self::default() }
    }

    /// An empty one that packs the same seeds' as this.
    #[must_use]
    pub fn emptied(&self) -> Self {
        Self { whole: self.whole.clone(), ..Self::default() }
    }

    /// The Installations of `seed`.
    pub fn on(&self, seed: &str) -> &Store<Installation> {
        static NONE: LazyLock<Store<Installation>> = LazyLock::new(Store::new);
        self.by_seed.get(seed).map_or(&NONE, |own| own.whole())
    }

    /// As [`on`](Self::on).
    pub fn load_seed(&self, seed: &str) -> Store<Installation> {
        let own = self.by_seed.get(seed);
        own.map(|own| own.whole.get().cloned().unwrap_or_else(|| own.unpack())).unwrap_or_default()
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.named.len()
    }

    /// The seeds that have any.
    pub fn seeds(&self) -> impl Iterator<Item = &String> {
        self.by_seed.keys()
    }

    /// The Packages that any uses.
    pub fn packages(&self) -> impl Iterator<Item = &String> {
        self.by_package.keys()
    }

    /// The seed of the Installation `name`.
    pub fn seed_named(&self, name: &str) -> Option<&String> {
        self.named.get(name)
    }

    /// Those that deliver the objects of `consumer`, on any seed.
    pub fn of(&self, consumer: &Reason) -> impl Iterator<Item = &Arc<Installation>> {
        self.by_consumer.get(consumer).filter_map(|name| self.get(name))
    }

    /// Those that run a release of `package`, wait for one, or may return to one.
    pub fn using(&self, package: &str) -> impl Iterator<Item = &Arc<Installation>> {
        self.by_package.get(package).filter_map(|name| self.get(name))
    }

    /// As [`using`](Self::using).
    pub fn load_using(&self, package: &str) -> impl Iterator<Item = Arc<Installation>> + use<'_> {
        self.by_package.get(package).filter_map(|name| self.load(name))
    }

    /// Whether any uses `package`.
    pub fn is_used(&self, package: &str) -> bool {
        self.by_package.get(package).next().is_some()
    }

    /// Whether any waits for a release of `package`.
    pub(crate) fn is_any_pending(&self, package: &str) -> bool {
        self.pending.get(package).next().is_some()
    }

    /// The Packages of the pending releases on `seed` that depend on the add-on `name`.
    pub fn waiting_for(&self, seed: &str, name: &str) -> impl Iterator<Item = &String> + use<'_> {
        self.by_dependency.get(&(seed.to_owned(), name.to_owned())).map(|(package, _)| package)
    }

    /// Those for `guest`, on any host.
    pub(crate) fn for_guest(&self, guest: &str) -> impl Iterator<Item = &Arc<Installation>> + use<'_> {
        self.by_guest.get(guest).filter_map(|name| self.get(name))
    }

    /// The seeds that have any for `guest`.
    pub fn hosts_of(&self, guest: &str) -> impl Iterator<Item = &String> + use<'_> {
        self.by_guest.get(guest).filter_map(|name| self.seed_named(name))
    }

    /// Those whose status has intents, and is of the cluster with this ID.
    pub fn with_intents(&self, cluster_id: &str) -> impl Iterator<Item = Arc<Installation>> + use<'_> {
        self.with_intents.get(cluster_id).filter_map(|name| self.load(name))
    }

    /// The one of this name, if it can be read.
    pub fn get(&self, name: &str) -> Option<&Arc<Installation>> {
        self.on(self.named.get(name)?).get(name)?.as_ref().ok()
    }

    /// As [`get`](Self::get).
    pub fn load(&self, name: &str) -> Option<Arc<Installation>> {
        self.by_seed.get(self.named.get(name)?)?.load(name)?.ok()
    }

    /// Every readable Installation.
    pub fn all(&self) -> impl Iterator<Item = &Arc<Installation>> {
        self.by_seed.values().flat_map(|own| own.whole().values()).flatten()
    }

    /// As [`all`](Self::all).
    pub fn load_all(&self) -> impl Iterator<Item = Arc<Installation>> {
        self.seeds().flat_map(|seed| self.load_seed(seed)).filter_map(|(_, entry)| entry.ok())
    }

    /// The seed that an Installation belongs to.
    pub fn seed_of(entry: &Entry<Installation>) -> Option<&String> {
        match entry {
            Ok(installation) => Some(&installation.spec.seed_name),
            Err(unreadable) => unreadable.metadata.labels.as_ref()?.get(names::SEED_LABEL),
        }
    }

    /// Whether those of `seed` are kept whole.
    pub fn is_whole(&self, seed: &str) -> bool {
        self.whole.as_ref().is_none_or(|seeds| seeds.contains(seed))
    }

    /// Keeps those of `seed` whole from now on, or packs them.
    pub fn keep_whole(&mut self, seed: &str, is_whole: bool) {
        let Some(seeds) = self.whole.as_mut().filter(|seeds| seeds.contains(seed) != is_whole) else {
            return;
        };
        match is_whole {
            true => seeds.insert(seed.to_owned()),
            false => seeds.remove(seed),
        };
        let Some(own) = self.by_seed.get_mut(seed) else { return };
        let pack = |(name, entry): (&String, _)| (name.clone(), self.dictionaries.pack(entry));
        *own = Arc::new(match is_whole {
            true => OnSeed { packed: None, whole: own.whole().clone().into() },
            false => OnSeed { packed: Some(own.whole().iter().map(pack).collect()), whole: OnceLock::new() },
        });
    }

    /// The packed seeds that a read has unpacked.
    pub fn unpacked(&self) -> impl Iterator<Item = &String> {
        self.by_seed
            .iter()
            .filter(|(_, own)| own.packed.is_some() && own.whole.get().is_some())
            .map(|it| it.0)
    }

    /// Drops what reads have unpacked of `seed`.
    pub fn sweep(&mut self, seed: &str) {
        if let Some(own) = self.by_seed.get_mut(seed).filter(|own| own.packed.is_some()) {
            *own = Arc::new(OnSeed { packed: own.packed.clone(), whole: OnceLock::new() });
        }
    }

    /// Adds, replaces or (with `None`) removes one, and returns what was there.
    pub fn set(&mut self, name: &str, entry: Option<Entry<Installation>>) -> Option<Entry<Installation>> {
        let had_seed = self.named.get(name).cloned();
        let has_seed = entry.as_ref().map(|entry| Self::seed_of(entry).cloned().unwrap_or_default());
        let before = had_seed.as_ref().and_then(|seed| self.by_seed.get(seed)?.load(name));
        self.relink(name, [&before, &entry].map(|entry| entry.as_ref()?.as_deref().ok()));
        if let Some(seed) = had_seed.as_ref().filter(|_| had_seed != has_seed) {
            self.named.remove(name);
            self.store(seed, name, None);
        }
        if let Some(seed) = &has_seed {
            self.named.extend((had_seed != has_seed).then(|| (name.to_owned(), seed.clone())));
            self.store(seed, name, entry);
        }
        before
    }

    fn store(&mut self, seed: &str, name: &str, entry: Option<Entry<Installation>>) {
        let packed = (!self.is_whole(seed)).then(Store::new);
        let new = || Arc::new(OnSeed { packed, whole: OnceLock::new() });
        let own = Arc::make_mut(self.by_seed.entry(seed.to_owned()).or_insert_with(new));
        match (&mut own.packed, &entry) {
            (Some(packed), Some(entry)) => {
                packed.insert(name.to_owned(), self.dictionaries.pack(entry));
            }
            (Some(packed), None) => drop(packed.remove(name)),
            (None, _) => _ = own.whole(),
        }
        match (own.whole.get_mut(), entry) {
            (Some(whole), Some(entry)) => drop(whole.insert(name.to_owned(), entry)),
            (Some(whole), None) => drop(whole.remove(name)),
            (None, _) => {}
        }
        if own.is_empty() {
            self.by_seed.remove(seed);
        }
    }

    /// `states` are the Installation as it was, and as it is.
    fn relink(&mut self, name: &str, states: [Option<&Installation>; 2]) {
        let (name, specs) = (&name.to_owned(), states.map(|state| state.map(|it| &it.spec)));
        let [had, has] = specs.map(|spec| spec?.consumer.clone());
        self.by_consumer.relink(name, had, has);
        let [had, has] = specs.map(|spec| spec?.guest.clone());
        self.by_guest.relink(name, had, has);
        let [had, has] = states
            .map(|state| state?.status.as_ref().filter(|it| !it.intents.is_empty())?.cluster_id.clone());
        self.with_intents.relink(name, had, has);

        let [had, has] = specs.map(|spec| {
            let packages = spec
                .into_iter()
                .flat_map(sower_proto::InstallationSpec::releases)
                .map(|release| &release.package);
            packages.filter(|package| !package.is_empty()).cloned().collect::<std::collections::BTreeSet<_>>()
        });
        self.by_package.relink(name, had.iter().cloned(), has);
        for unused in had.iter().filter(|package| self.by_package.get(*package).next().is_none()) {
            self.dictionaries.forget(unused);
        }

        let pending = specs.map(|spec| Some((&spec?.seed_name, &spec?.pending.as_ref()?.release)));
        let [had, has] = pending.map(|pending| Some(pending?.1.package.clone()));
        self.pending.relink(name, had, has);
        for ((seed, release), is_now) in
            pending.into_iter().zip([false, true]).filter_map(|it| Some((it.0?, it.1)))
        {
            let needs = release.depends_on.iter().map(|need| (seed.clone(), need.clone()));
            let (had, has): (Vec<_>, Vec<_>) = needs.partition(|_| !is_now);
            self.by_dependency.relink(&(release.package.clone(), name.clone()), had, has);
        }
    }
}
