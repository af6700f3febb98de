//! What is known of Installations.

use std::sync::{Arc, LazyLock};

use imbl::OrdMap;
use sower_proto::{Installation, Reason, names};

use crate::store::{Entry, Links, Store};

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
