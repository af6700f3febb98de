//! One seed's cluster: its kinds, and the names that sower has there.

use std::{collections::HashSet, sync::Arc};

use kube::{
    Api, Client,
    api::{DynamicObject, ListParams},
};
use parking_lot::Mutex;
use serde_json::Value;
use sower_proto::{Provided, names};

use crate::{
    Capabilities, Failure, GroupKind, Kind, ObjectId, Observed, SecretNames,
    discovery::Discovery,
    object::{CRD, MANAGER_PREFIX, SECRET, asks_to_be_kept},
    remote::Remote,
};

/// One seed's view of its cluster.
pub struct Cluster {
    pub(crate) client: Client,
    pub(crate) namespace: String,
    pub(crate) discovery: Discovery,
    label: String,
    /// The digest of the capabilities, as last read.
    apis: Mutex<Option<String>>,
    /// Whether a reading has differed from the one before it, since that was last asked.
    apis_changed: Mutex<bool>,
    custom_kinds: Mutex<Vec<Arc<Kind>>>,
    secret_names: SecretNames,
}

impl Cluster {
    /// `namespace` holds the records. Seeds that share a cluster each have their own.
    pub fn new(client: Client, namespace: &str) -> Self {
        let (discovery, label) = (Discovery::new(client.clone()), names::delivered_label(namespace));
        Self {
            client,
            namespace: namespace.to_owned(),
            discovery,
            label,
            apis: Mutex::default(),
            apis_changed: Mutex::default(),
            custom_kinds: Mutex::default(),
            secret_names: SecretNames::default(),
        }
    }

    /// The connection.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The namespace that holds the records.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The names that no text about this cluster may have.
    pub fn secret_names(&self) -> &SecretNames {
        &self.secret_names
    }

    /// The key of the label on everything that this seed delivers. It serves watches, never deletes.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// The field manager of the Installation of `name` in `namespace`.
    pub fn manager(&self, namespace: &str, name: &str) -> String {
        names::field_manager(&self.namespace, namespace, name)
    }

    /// Where that Installation has its record.
    pub(crate) fn record_id(&self, namespace: &str, name: &str) -> ObjectId {
        ObjectId::new(
            SECRET,
            &self.namespace,
            &self.manager(namespace, name).replacen(MANAGER_PREFIX, "sower.", 1),
        )
    }

    /// The kinds that objects of `provided` can be of: the one that it names, or else every custom kind
    /// of that name. Unless `afresh`, the answer may be as old as the last reading of the capabilities.
    pub async fn kinds_of(&self, provided: &Provided, afresh: bool) -> Result<Vec<Arc<Kind>>, Failure> {
        if afresh || self.known_apis().is_none() {
            self.capabilities().await?;
        }
        let name = &provided.need.kind;
        let Some(api_version) = &provided.api_version else {
            return Ok(self
                .custom_kinds
                .lock()
                .iter()
                .filter(|kind| kind.resource.kind == *name)
                .cloned()
                .collect());
        };
        let (group, version) = names::split_api_version(api_version);
        let kind = GroupKind::new((group, name));
        let is_listed = self.custom_kinds.lock().iter().any(|custom| custom.group_kind() == kind);
        if afresh || (kind.is_custom() && !is_listed) {
            self.discovery.ask(&kind, version).await?;
        }
        Ok(self.discovery.find_any(&kind, version).await?.into_iter().collect())
    }

    /// The kinds that the CRDs with these names now define.
    pub async fn kinds_defined_by(&self, crds: &[String]) -> Result<Vec<Arc<Kind>>, Failure> {
        if crds.is_empty() {
            return Ok(Vec::new());
        }
        let kinds = self
            .capabilities()
            .await?
            .kinds()
            .filter(|kind| crds.contains(&kind.crd_name()))
            .map(Arc::new)
            .collect();
        Ok(kinds)
    }

    /// Whether the Installation with this `manager`, and no other, has applied the CRD of `kind`.
    pub async fn has_defined_alone(&self, manager: &str, kind: &Kind) -> Result<bool, Failure> {
        let live = self.crd_of(kind).await?.map(|live| Observed::new(&GroupKind::new(CRD), &live));
        Ok(live.is_some_and(|live| live.claim(manager).is_some() && live.others(manager).next().is_none()))
    }

    async fn crd_of(&self, kind: &Kind) -> Result<Option<DynamicObject>, Failure> {
        self.object(&Kind::crds(), &ObjectId::new(CRD, "", &kind.crd_name())).get().await
    }

    /// Has each custom kind discovered again at its next use, since its CRD may have changed its subresources.
    pub fn forget_kinds(&self) {
        self.discovery.forget();
    }

    /// The JSON pointer to the replicas of a custom `kind`, if it can be scaled.
    pub(crate) async fn replicas_path(&self, kind: &Kind) -> Result<Option<String>, Failure> {
        if !self.discovery.has_subresource(&kind.group_kind(), &kind.resource.version, "scale") {
            return Ok(None);
        }
        let version = self.crd_version(kind).await?;
        Ok(version["subresources"]["scale"]["specReplicasPath"].as_str().map(|path| path.replace('.', "/")))
    }

    /// The entry for `kind` among the versions of its CRD. Null if it has no CRD.
    pub(crate) async fn crd_version(&self, kind: &Kind) -> Result<Value, Failure> {
        let mut crd = self.crd_of(kind).await?.map(|crd| crd.data).unwrap_or_default();
        let mut versions = crd["spec"]["versions"].as_array_mut().into_iter().flatten();
        Ok(versions
            .find(|version| version["name"] == *kind.resource.version)
            .map(Value::take)
            .unwrap_or_default())
    }

    /// The objects of `kind` in `namespace`, or with an empty one anywhere.
    pub(crate) async fn list(
        &self,
        kind: &Kind,
        namespace: &str,
        params: &ListParams,
    ) -> Result<Vec<DynamicObject>, Failure> {
        let listed = self.api(kind, namespace).list(params).await;
        Ok(listed.map_err(|error| Failure::request(&format!("list {}", kind.resource.plural), &error))?.items)
    }

    /// The cluster's version and APIs, as they are now.
    pub async fn capabilities(&self) -> Result<Capabilities, Failure> {
        let capabilities = Capabilities::read(&self.client).await?;
        *self.custom_kinds.lock() =
            capabilities.kinds().filter(|it| it.group_kind().is_custom()).map(Arc::new).collect();
        let before = self.apis.lock().replace(capabilities.digest.clone());
        *self.apis_changed.lock() |= before.is_some_and(|before| before != capabilities.digest);
        Ok(capabilities)
    }

    /// Whether the capabilities were seen to change since the last call.
    pub fn take_apis_changed(&self) -> bool {
        std::mem::take(&mut self.apis_changed.lock())
    }

    /// The digest of the capabilities when they were last read, if any chart has needed them.
    pub fn known_apis(&self) -> Option<String> {
        self.apis.lock().clone()
    }

    /// Whether any object of `kind` exists in `namespace`, or with `None` anywhere.
    pub(crate) async fn has_any(&self, kind: &Kind, namespace: Option<&str>) -> Result<bool, Failure> {
        let listed = self
            .api(kind, namespace.unwrap_or_default())
            .list_metadata(&ListParams::default().limit(1))
            .await;
        let listed =
            listed.map_err(|error| Failure::request(&format!("list {}", kind.resource.plural), &error))?;
        Ok(!listed.items.is_empty() || listed.metadata.continue_.is_some_and(|token| !token.is_empty()))
    }

    /// The names of all objects of `kind` in `namespace`, unless there are more than `most` or they cannot be listed.
    pub(crate) async fn names(&self, kind: &Kind, namespace: &str, most: usize) -> Option<HashSet<String>> {
        let page = ListParams::default().limit(most.try_into().ok()?);
        let listed = self.api(kind, namespace).list_metadata(&page).await.ok()?;
        let is_whole = listed.metadata.continue_.as_ref().is_none_or(String::is_empty);
        is_whole.then(|| listed.into_iter().filter_map(|it| it.metadata.name).collect())
    }

    /// Whether any object in `namespace`, whoever made it, is annotated to be kept.
    pub(crate) async fn has_kept(&self, namespace: &str) -> Result<bool, Failure> {
        let kinds: Vec<_> = self
            .capabilities()
            .await?
            .kinds()
            .filter(|kind| kind.namespaced && kind.resource.kind != "Event")
            .collect();
        for kind in kinds {
            let listed = self.api(&kind, namespace).list_metadata(&ListParams::default()).await;
            let listed = listed
                .map_err(|error| Failure::request(&format!("list {}", kind.resource.plural), &error))?;
            if listed.iter().any(|object| asks_to_be_kept(|key| names::annotation(&object.metadata, key))) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn api(&self, kind: &Kind, namespace: &str) -> Api<DynamicObject> {
        match namespace {
            "" => Api::all_with(self.client.clone(), &kind.resource),
            namespace => Api::namespaced_with(self.client.clone(), namespace, &kind.resource),
        }
    }

    pub(crate) fn object<'a>(&'a self, kind: &'a Kind, id: &'a ObjectId) -> Remote<'a> {
        Remote::new(&self.discovery, kind, id, self.api(kind, &id.namespace))
    }
}
