//! Which objects an added actor type looks after, and which others wake it.

use std::sync::Arc;

use kube::{
    Api, Client, Resource,
    api::{ApiResource, DynamicObject},
    core::{NamespaceResourceScope, PartialObjectMeta},
    runtime::watcher::Config,
};
use sower_proto::ObjectMeta;
use sower_runtime::Decoded;

use crate::entry::Kind;

pub(super) type Metadata = PartialObjectMeta<DynamicObject>;
type InNamespace<K> = fn(Client, &str) -> Api<Decoded<K>>;
type KeyOf = dyn Fn(&ObjectMeta) -> Option<String> + Send + Sync;

/// The objects of kind `K` on the hub that get an actor each. Its key is the object's `NAME`, or `NAMESPACE/NAME`.
/// It is woken at start, and whenever the object is made, changed or deleted.
#[derive(Clone)]
#[must_use]
pub struct Watched<K> {
    place: Place,
    /// Set if the kind is known to have namespaces.
    in_namespace: Option<InNamespace<K>>,
    pub(super) related: Vec<Related>,
}

#[derive(Clone, Default)]
struct Place {
    namespaces: Option<Vec<String>>,
    config: Config,
}

/// Objects that wake the actors of others.
#[derive(Clone)]
pub(super) struct Related {
    pub(super) resource: ApiResource,
    place: Place,
    pub(super) key_of: Arc<KeyOf>,
}

impl<K: Kind> Watched<K> {
    /// All of them.
    pub fn all() -> Self {
        Self { place: Place::default(), in_namespace: None, related: Vec::new() }
    }

    /// Those in these namespaces. It needs no right in any other.
    pub fn within(namespaces: impl IntoIterator<Item = impl Into<String>>) -> Self
    where
        K: Resource<Scope = NamespaceResourceScope>,
    {
        let namespaces = Some(namespaces.into_iter().map(Into::into).collect());
        Self {
            place: Place { namespaces, ..Place::default() },
            in_namespace: Some(Api::namespaced),
            ..Self::all()
        }
    }

    /// Only those that match a label selector, written as for kubectl. One that stops matching counts as deleted.
    pub fn labelled(mut self, selector: &str) -> Self {
        let earlier = self.place.config.label_selector.take();
        self.place.config.label_selector =
            Some(earlier.map_or_else(|| selector.to_owned(), |first| format!("{first},{selector}")));
        self
    }

    /// Each change of one of the `others` also wakes the key that `key_of` gives for it, whether or not an object
    /// has that key. So an actor hears of what it has made, and of what is left of an object that went while the
    /// program was not running. Only their metadata is read, and an `and` on `others` counts for nothing.
    pub fn and<O: Kind>(
        mut self,
        others: Watched<O>,
        key_of: impl Fn(&ObjectMeta) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        let resource = ApiResource::erase::<O>(&());
        self.related.push(Related { resource, place: others.place, key_of: Arc::new(key_of) });
        self
    }

    /// What to start a watch with, for each that it takes.
    pub(super) fn watches(&self, hub: &Client) -> Vec<(Api<Decoded<K>>, Config)> {
        self.place.each(|namespace| match self.in_namespace.zip(namespace) {
            Some((api, namespace)) => api(hub.clone(), namespace),
            None => Api::all(hub.clone()),
        })
    }
}

impl Related {
    pub(super) fn watches(&self, hub: &Client) -> Vec<(Api<Decoded<Metadata>>, Config)> {
        self.place.each(|namespace| match namespace {
            Some(namespace) => Api::namespaced_with(hub.clone(), namespace, &self.resource),
            None => Api::all_with(hub.clone(), &self.resource),
        })
    }
}

impl Place {
    fn each<A>(&self, api: impl Fn(Option<&str>) -> A) -> Vec<(A, Config)> {
        let namespaces =
            self.namespaces.as_ref().map(|all| all.iter().map(|namespace| Some(&**namespace)).collect());
        namespaces
            .unwrap_or(vec![None])
            .into_iter()
            .map(|namespace| (api(namespace), self.config.clone()))
            .collect()
    }
}
