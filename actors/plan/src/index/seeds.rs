//! What is known of Seeds.

use std::{ops::Deref, sync::Arc};

use sower_proto::Seed;

use crate::{
    discovery::Discovered,
    store::{Entry, Links, Store, StoreExt},
};

/// Seeds, found by name or by what they have. So no change to one takes a look at all.
#[derive(Clone, Debug, Default)]
pub struct Seeds {
    all: Store<Seed>,
    with: Links<Has, String>,
}

/// What a readable Seed can be found by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Has {
    /// Its kubeconfig is in the Secret of this name.
    Kubeconfig(String),
    /// It is hosted on the Seed of this name.
    Host(String),
    /// Its cluster has this ID, which is empty until it has been reached.
    ClusterId(String),
    /// A Discovery has made it for the object with this key.
    DiscoveredAs(String),
    /// That Discovery has found this ID.
    DiscoveredId(String),
    /// It is the hub itself.
    Hub,
    /// It has any override.
    Overrides,
    /// It is being deleted or detached.
    Leaving,
}

fn keys(seed: &Seed) -> impl Iterator<Item = Has> + use<> {
    let discovered = Discovered::of(&seed.metadata);
    let (object, found_id) = discovered.map(|it| (it.object, it.cluster_id)).unzip();
    let keys = [
        seed.spec.kubeconfig.as_ref().map(|it| Has::Kubeconfig(it.secret_name.clone())),
        seed.spec.hosted_on.clone().map(Has::Host),
        Some(Has::ClusterId(seed.cluster_id().unwrap_or_default().to_owned())),
        object.map(Has::DiscoveredAs),
        found_id.flatten().map(Has::DiscoveredId),
        seed.spec.hub.then_some(Has::Hub),
        (!seed.spec.overrides.is_empty()).then_some(Has::Overrides),
        seed.is_leaving().then_some(Has::Leaving),
    ];
    keys.into_iter().flatten()
}

impl Seeds {
    /// Those that have `key`, in the order of their names.
    pub fn with(&self, key: &Has) -> impl Iterator<Item = &Arc<Seed>> + use<'_> {
        self.with.get(key).filter_map(|name| self.all.read(name))
    }

    /// Adds, replaces or (with `None`) removes one, and returns what was there.
    pub fn set(&mut self, name: &str, now: Option<Entry<Seed>>) -> Option<Entry<Seed>> {
        let [had, has] = [self.all.get(name), now.as_ref()]
            .map(|entry| entry.into_iter().flatten().flat_map(|seed| keys(seed)));
        self.with.relink(&name.to_owned(), had, has);
        match now {
            Some(now) => self.all.insert(name.to_owned(), now),
            None => self.all.remove(name),
        }
    }

    /// Adds or replaces one that can be read.
    pub fn put(&mut self, name: &str, seed: impl Into<Arc<Seed>>) {
        self.set(name, Some(Ok(seed.into())));
    }
}

impl Deref for Seeds {
    type Target = Store<Seed>;

    fn deref(&self) -> &Store<Seed> {
        &self.all
    }
}

impl From<Store<Seed>> for Seeds {
    fn from(all: Store<Seed>) -> Self {
        let mut seeds = Self::default();
        all.into_iter().for_each(|(name, entry)| drop(seeds.set(&name, Some(entry))));
        seeds
    }
}
