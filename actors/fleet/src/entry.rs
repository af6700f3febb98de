//! How an object from the hub becomes an entry of a store.

use std::{fmt::Debug, sync::Arc};

use kube::Resource;
use serde::{Deserialize, de::DeserializeOwned};
use sower_plan::{Entry, Store, Unreadable, placing};
use sower_proto::{MetaExt, Need, ObjectMeta};
use sower_runtime::{Decoded, Undecodable};

/// A Rust type for a Kubernetes kind, as kube's derives and `k8s-openapi` make them.
pub trait Kind:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Kind for K {}

/// The key of an object in its store: `NAME`, or `NAMESPACE/NAME`.
pub(crate) fn key(metadata: &ObjectMeta) -> String {
    let name = metadata.name().to_owned();
    metadata.namespace.as_ref().map(|namespace| placing::key(namespace, &name)).unwrap_or(name)
}

/// The object as `project` makes it, without its `managedFields`.
pub(crate) fn entry<K: Resource, T>(mut object: Decoded<K>, project: impl FnOnce(K) -> T) -> Entry<T> {
    object.meta_mut().managed_fields = None;
    match object.0 {
        Ok(object) => Ok(Arc::new(project(object))),
        Err(bad) => Err(Arc::new(unreadable(*bad))),
    }
}

/// Adds, replaces or (with `None`) removes an entry, and returns what was there.
pub(crate) fn put<T>(store: &mut Store<T>, key: &str, now: Option<&Entry<T>>) -> Option<Entry<T>> {
    match now {
        Some(now) => store.insert(key.to_owned(), now.clone()),
        None => store.remove(key),
    }
}

/// Reads whom an undecodable object concerns. Other fields are skipped unread, however deeply they nest.
fn unreadable(Undecodable { metadata, error, text, .. }: Undecodable) -> Unreadable {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Parts {
        spec: Part,
        status: Part,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Part {
        seed_name: Option<String>,
        requires: Vec<Need>,
        module: Option<String>,
        components: Vec<Component>,
    }
    #[derive(Deserialize)]
    struct Component {
        package: String,
    }
    let Parts { spec, status } = serde_json::from_str(&text).unwrap_or_default();
    let seeds = spec.seed_name.into_iter().chain(status.seed_name).collect();
    let packages = spec.components.into_iter().map(|component| component.package).collect();
    Unreadable { metadata, error, seeds, needs: spec.requires, module: spec.module, packages }
}
