//! Live reads, for decisions that the index is not good enough for.

use std::{fmt::Debug, sync::Arc};

use anyhow::anyhow;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Resource, ResourceExt, api::ListParams};
use serde::de::DeserializeOwned;
use sower_deliver::{explain, fetch::SecretData};
use sower_plan::{Entry, Store, Unreadable};
use sower_runtime::Decoded;

use super::Hub;

impl Hub {
    /// The object as it is now, or `None` if there is none.
    pub(crate) async fn get<K>(&self, name: &str) -> anyhow::Result<Option<Entry<K>>>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
    {
        let found = Api::<Decoded<K>>::all(self.client.clone()).get_opt(name).await;
        let found =
            found.map_err(|error| anyhow!("cannot read {} {name}: {}", K::kind(&()), explain(&error)))?;
        Ok(found.map(|object| entry(object, slim)))
    }

    /// The data of a Secret, or `None` if there is none.
    pub(crate) async fn secret_data(
        &self,
        namespace: &str,
        name: &str,
    ) -> anyhow::Result<Option<SecretData>> {
        let found = Api::<Secret>::namespaced(self.client.clone(), namespace).get_opt(name).await;
        let found =
            found.map_err(|error| anyhow!("cannot read Secret {namespace}/{name}: {}", explain(&error)))?;
        Ok(found.map(|secret| secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect()))
    }

    /// The objects that match the field selector `fields`, as they are now.
    pub(crate) async fn list<K>(&self, fields: &str) -> anyhow::Result<Store<K>>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
    {
        let listed =
            Api::<Decoded<K>>::all(self.client.clone()).list(&ListParams::default().fields(fields)).await;
        let listed =
            listed.map_err(|error| anyhow!("cannot list {}: {}", K::plural(&()), explain(&error)))?;
        Ok(listed.into_iter().map(|object| (object.name_any(), entry(object, slim))).collect())
    }
}

pub(super) fn entry<K, T>(Decoded(object): Decoded<K>, project: impl FnOnce(K) -> T) -> Entry<T> {
    match object {
        Ok(object) => Ok(Arc::new(project(object))),
        Err(bad) => Err(Arc::new(Unreadable { metadata: bad.metadata, error: bad.error })),
    }
}

pub(super) fn slim<K: Resource>(mut object: K) -> K {
    object.meta_mut().managed_fields = None;
    object
}
