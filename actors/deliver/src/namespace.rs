//! Namespaces that sower needs but no package ships. It makes them, and never deletes them.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api,
    api::{ObjectMeta, PostParams},
};
use serde_json::json;
use sower_proto::names::MANAGER;

use crate::{Cluster, Failure, Kind, ObjectId, failure::has_code, object::NAMESPACE};

impl Cluster {
    /// The seed's sower namespace, as something to watch.
    pub fn home(&self) -> (Kind, ObjectId) {
        (Kind::core("Namespace", "namespaces", false), ObjectId::new(NAMESPACE, "", &self.namespace))
    }

    /// Makes the seed's sower namespace if it is missing, and gives it `labels`. Labels that sower set
    /// before are removed, unless `keep_others`. Writes only if something differs.
    pub async fn keep_home(
        &self,
        labels: &BTreeMap<String, String>,
        keep_others: bool,
    ) -> Result<(), Failure> {
        let (kind, id) = self.home();
        let remote = self.object(&kind, &id);
        let live = remote.get().await?.map(|live| live.metadata).unwrap_or_default();
        let ours = our_labels(&live);
        let mut wanted = if keep_others { ours.clone() } else { BTreeMap::new() };
        wanted.extend(labels.clone());
        wanted.insert(self.label().to_owned(), "true".to_owned());
        if wanted != ours {
            let metadata = json!({"name": self.namespace, "labels": wanted});
            remote
                .apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}), MANAGER, true)
                .await?;
        }
        Ok(())
    }

    /// Makes the namespace `name` if it is missing.
    pub async fn ensure_namespace(&self, name: &str) -> Result<(), Failure> {
        let api = Api::<Namespace>::all(self.client.clone());
        let failed = |error| Failure::request(&format!("create Namespace {name}"), &error);
        if api.get_metadata_opt(name).await.map_err(failed)?.is_some() {
            return Ok(());
        }
        let metadata = ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() };
        let params = PostParams { field_manager: Some(MANAGER.to_owned()), ..PostParams::default() };
        match api.create(&params, &Namespace { metadata, ..Namespace::default() }).await {
            Err(error) if !has_code(&error, 409) => Err(failed(error)),
            _ => Ok(()),
        }
    }
}

/// The labels that sower has applied and nobody has changed since.
fn our_labels(metadata: &ObjectMeta) -> BTreeMap<String, String> {
    let claim = (metadata.managed_fields.iter().flatten()).find(|claim| {
        claim.manager.as_deref() == Some(MANAGER) && claim.operation.as_deref() == Some("Apply")
    });
    let fields =
        claim.and_then(|claim| claim.fields_v1.as_ref()).map(|fields| &fields.0["f:metadata"]["f:labels"]);
    let mut labels = metadata.labels.clone().unwrap_or_default();
    labels.retain(|key, _| fields.is_some_and(|fields| fields[format!("f:{key}")].is_object()));
    labels
}
