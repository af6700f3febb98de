//! Requests for single objects on one cluster.

use kube::{
    Api, Client,
    api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams, Preconditions},
};
use serde_json::{Value, json};

use crate::{
    Capabilities, Failure, Kind, ObjectId,
    discovery::Discovery,
    failure::{has_code, status, without_values},
    object::SECRET,
};

/// The field manager of an overwrite, whose claim is dropped again at once.
const OVERWRITER: &str = "sower-repair";

/// One seed's view of its cluster.
pub struct Cluster {
    pub(crate) client: Client,
    pub(crate) namespace: String,
    pub(crate) discovery: Discovery,
    label: String,
}

impl Cluster {
    /// `namespace` holds the records. Seeds that share a cluster each have their own.
    pub fn new(client: Client, namespace: &str) -> Self {
        let (discovery, label) = (Discovery::new(client.clone()), format!("seed.sower.dev/{namespace}"));
        Self { client, namespace: namespace.to_owned(), discovery, label }
    }

    /// The connection.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The key of the label on everything that this seed delivers. It serves watches, never deletes.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// The cluster's version and APIs, as they are now.
    pub async fn capabilities(&self) -> Result<Capabilities, Failure> {
        self.discovery.capabilities().await
    }

    /// Whether any object of `kind` exists, in any namespace.
    pub(crate) async fn has_any(&self, kind: &Kind) -> Result<bool, Failure> {
        let api = Api::<DynamicObject>::all_with(self.client.clone(), &kind.resource);
        let listed = api.list_metadata(&ListParams::default().limit(1)).await;
        let listed =
            listed.map_err(|error| Failure::request(&format!("list {}", kind.resource.plural), &error))?;
        Ok(!listed.items.is_empty() || listed.metadata.continue_.is_some_and(|token| !token.is_empty()))
    }

    pub(crate) fn object<'a>(&'a self, kind: &'a Kind, id: &'a ObjectId) -> Remote<'a> {
        let api = match &*id.namespace {
            "" => Api::all_with(self.client.clone(), &kind.resource),
            namespace => Api::namespaced_with(self.client.clone(), namespace, &kind.resource),
        };
        Remote { cluster: self, kind, id, api }
    }
}

/// The address of one object.
pub(crate) struct Remote<'a> {
    cluster: &'a Cluster,
    kind: &'a Kind,
    id: &'a ObjectId,
    api: Api<DynamicObject>,
}

impl Remote<'_> {
    pub(crate) async fn get(&self) -> Result<Option<DynamicObject>, Failure> {
        let error = match self.api.get(&self.id.name).await {
            Ok(object) => return Ok(Some(object)),
            Err(error) if has_code(&error, 404) => error,
            Err(error) => return Err(self.failure("read", error)),
        };
        // A 404 that does not name the object may be about its path, and says nothing of the object.
        let named =
            status(&error).and_then(|it| it.details.as_ref()).is_some_and(|it| it.name == self.id.name);
        if named || self.cluster.discovery.ask(&self.id.kind, &self.kind.resource.version).await?.is_some() {
            return Ok(None);
        }
        let message =
            format!("cannot read {}: {} is no longer served", self.id, self.kind.resource.api_version);
        Err(Failure::passing("RequestFailed", message))
    }

    /// Applies `body` on the server. With `force`, it takes fields from other managers.
    pub(crate) async fn apply(
        &self,
        body: &Value,
        manager: &str,
        force: bool,
    ) -> Result<DynamicObject, Failure> {
        let params = PatchParams { force, ..PatchParams::apply(manager) };
        let applied = self.api.patch(&self.id.name, &params, &Patch::Apply(body)).await;
        applied.map_err(|error| self.failure("apply", error))
    }

    /// Applies `body` after replacing its lists whole. Apply alone keeps list items that others added,
    /// and fails if they clash with ours, as a Service port does when someone has changed its number.
    pub(crate) async fn overwrite(&self, body: &Value, manager: &str) -> Result<DynamicObject, Failure> {
        let merge = async |patch: &Value| {
            let params = PatchParams { field_manager: Some(OVERWRITER.to_owned()), ..PatchParams::default() };
            let merged = self.api.patch(&self.id.name, &params, &Patch::Merge(patch)).await;
            merged.map_err(|error| self.failure("repair", error))
        };
        merge(body).await?;
        let metadata = self.apply(body, manager, true).await?.metadata;
        // Left in place, its claim would keep fields that a later release drops.
        let mut claims = metadata.managed_fields.unwrap_or_default();
        claims.retain(|claim| claim.manager.as_deref() != Some(OVERWRITER));
        merge(&json!({"metadata": {"resourceVersion": metadata.resource_version, "managedFields": claims}}))
            .await
    }

    /// Gives up the fields of `manager` on `live`, provided that it has not changed since it was read.
    pub(crate) async fn let_go(&self, live: &DynamicObject, manager: &str) -> Result<(), Failure> {
        let (resource, metadata) = (&self.kind.resource, &live.metadata);
        let nothing = json!({
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": {"name": self.id.name, "uid": metadata.uid, "resourceVersion": metadata.resource_version},
        });
        self.apply(&nothing, manager, false).await.map(drop)
    }

    /// Deletes `live`, provided that it has not changed since it was read.
    pub(crate) async fn delete(&self, live: &DynamicObject) -> Result<(), Failure> {
        let (uid, resource_version) = (live.metadata.uid.clone(), live.metadata.resource_version.clone());
        let params = DeleteParams::background().preconditions(Preconditions { resource_version, uid });
        match self.api.delete(&self.id.name, &params).await {
            Err(error) if !has_code(&error, 404) => Err(self.failure("delete", error)),
            _ => Ok(()),
        }
    }

    fn failure(&self, verb: &str, error: kube::Error) -> Failure {
        let error = if self.id.kind.pair() == SECRET { without_values(error) } else { error };
        Failure::request(&format!("{verb} {}", self.id), &error)
    }
}
