//! The objects of one kind, and lookups among them.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use sower_proto::{Need, ObjectMeta, condition::Verdict, stalled};

/// An object as last seen, or why it could not be read.
pub type Entry<T> = Result<Arc<T>, Arc<Unreadable>>;

/// The objects of one kind, by name, or by `NAMESPACE/NAME`.
pub type Store<T> = OrdMap<String, Entry<T>>;

/// Reads of a [`Store`] that skip the objects which cannot be read. Those still exist, so decide no removal from these alone.
pub trait StoreExt<T> {
    /// The object with this key.
    fn read(&self, key: &str) -> Option<&Arc<T>>;
    /// All objects.
    fn readable<'a>(&'a self) -> impl Iterator<Item = &'a Arc<T>> + Send
    where
        T: 'a;
    /// All objects, each with its key.
    fn readable_by_key<'a>(&'a self) -> impl Iterator<Item = (&'a String, &'a Arc<T>)>
    where
        T: 'a;
}

impl<T: Send + Sync> StoreExt<T> for Store<T> {
    fn read(&self, key: &str) -> Option<&Arc<T>> {
        self.get(key)?.as_ref().ok()
    }

    fn readable<'a>(&'a self) -> impl Iterator<Item = &'a Arc<T>> + Send
    where
        T: 'a,
    {
        self.values().flatten()
    }

    fn readable_by_key<'a>(&'a self) -> impl Iterator<Item = (&'a String, &'a Arc<T>)>
    where
        T: 'a,
    {
        self.iter().filter_map(|(key, entry)| Some((key, entry.as_ref().ok()?)))
    }
}

/// An object, or what the index keeps of one.
pub trait HasMetadata {
    /// Its metadata.
    fn object_meta(&self) -> &ObjectMeta;
}

impl<K: sower_proto::Reported> HasMetadata for K {
    fn object_meta(&self) -> &ObjectMeta {
        self.meta()
    }
}

/// What every [`Entry`] has.
pub trait EntryExt {
    /// Its metadata, whether or not the rest could be read.
    fn metadata(&self) -> &ObjectMeta;
}

impl<T: HasMetadata> EntryExt for Entry<T> {
    fn metadata(&self) -> &ObjectMeta {
        self.as_deref().map_or_else(|unreadable| &unreadable.metadata, T::object_meta)
    }
}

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
    /// The Packages that its components name; empty if not even those can be read.
    pub packages: Vec<String>,
}

impl Unreadable {
    /// What the object's status should say.
    pub fn verdict(&self) -> Verdict {
        stalled!(Undecodable, "sower cannot read this object ({}); correct it", self.error)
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

    pub(crate) fn keys(&self) -> impl Iterator<Item = &K> {
        self.0.keys()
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
