//! What is known of ModuleSets.

use std::sync::Arc;

use sower_proto::{MetaExt, ModuleSet};

use crate::{Entry, Store, store::Links};

/// ModuleSets, found by name, by seed or by module.
#[derive(Clone, Debug, Default)]
pub struct Sets {
    all: Store<ModuleSet>,
    by_seed: Links<String, String>,
    by_module: Links<String, String>,
}

impl Sets {
    /// All of them.
    pub fn all(&self) -> &Store<ModuleSet> {
        &self.all
    }

    /// The Seed that `entry` is for.
    pub fn seed_of(entry: &Entry<ModuleSet>) -> Option<&String> {
        entry.as_ref().map_or_else(|unreadable| unreadable.seeds.first(), |set| Some(&set.spec.seed_name))
    }

    /// Those for `seed`, each with its name.
    pub fn on(&self, seed: &str) -> impl Iterator<Item = (&String, &Entry<ModuleSet>)> + use<'_> {
        self.by_seed.get(seed).filter_map(|name| self.all.get_key_value(name))
    }

    /// The names of those that ask for `module`.
    pub fn asking_for(&self, module: &str) -> impl Iterator<Item = &String> + use<'_> {
        self.by_module.get(module)
    }

    /// The one that counts for `seed`: the oldest that is not being deleted.
    pub fn serving(&self, seed: &str) -> Option<&Arc<ModuleSet>> {
        let live = self.on(seed).flat_map(|(_, set)| set).filter(|set| !set.metadata.is_deleting());
        live.min_by_key(|set| (set.metadata.creation_timestamp.is_none(), &set.metadata.creation_timestamp))
    }

    /// Adds, replaces or (with `None`) removes one, and returns what was there.
    pub fn set(&mut self, name: &str, entry: Option<Entry<ModuleSet>>) -> Option<Entry<ModuleSet>> {
        let (before, name) = (self.all.remove(name), name.to_owned());
        let [had, has] = [&before, &entry].map(|entry| entry.iter().filter_map(Self::seed_of).cloned());
        self.by_seed.relink(&name, had, has);
        let [had, has] = [&before, &entry].map(|entry| {
            entry
                .iter()
                .flatten()
                .filter_map(|set| set.choice())
                .flat_map(|it| &it.modules)
                .map(|it| it.name.clone())
        });
        self.by_module.relink(&name, had, has);
        self.all.extend(entry.map(|entry| (name, entry)));
        before
    }
}
