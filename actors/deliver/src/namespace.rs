//! Namespaces that sower needs but no package ships. It makes them, and never deletes them.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api,
    api::{DynamicObject, ObjectMeta, PostParams},
};
use serde_json::json;
use sower_proto::names::{self, AGENT_ANNOTATION, MANAGER, SEED_LABEL};

use crate::{Cluster, Failure, Kind, ObjectId, already_exists, object::NAMESPACE, observed::applied_by};

impl Cluster {
    /// The seed's sower namespace, as something to watch.
    pub fn sower_ns(&self) -> (Kind, ObjectId) {
        (Kind::core("Namespace", "namespaces", false), ObjectId::new(NAMESPACE, "", &self.namespace))
    }

    /// Reads the seed's sower namespace, and makes it if it is missing.
    pub async fn read_sower_namespace(&self) -> Result<SowerNamespace, Failure> {
        let (kind, id) = self.sower_ns();
        loop {
            match self.object(&kind, &id).get().await? {
                Some(live) => return Ok(SowerNamespace(live)),
                None => self.ensure_namespace(&self.namespace).await?,
            }
        }
    }

    /// Claims `sower_ns` for `seed`, says whether that is reached `by_agent`, gives it `labels`, and takes off those of sower's that are `dropped`. Writes only if
    /// something differs, and fails if `sower_ns` has changed since it was read.
    pub async fn ensure_sower_namespace(
        &self,
        sower_ns: &SowerNamespace,
        seed: &str,
        by_agent: bool,
        labels: &BTreeMap<String, String>,
        dropped: &[String],
    ) -> Result<(), Failure> {
        let ours = sower_ns.our_labels();
        let mut wanted = ours.clone();
        wanted.retain(|key, _| !dropped.contains(key));
        wanted.extend(labels.clone());
        wanted.insert(self.label().to_owned(), "true".to_owned());
        if wanted != ours || sower_ns.seed() != Some(seed) || sower_ns.has_agent() != by_agent {
            let mut annotations = json!({SEED_LABEL: seed});
            if by_agent {
                annotations[AGENT_ANNOTATION] = "true".into();
            }
            let metadata = json!({
                "name": self.namespace,
                "resourceVersion": sower_ns.0.metadata.resource_version,
                "labels": wanted,
                "annotations": annotations,
            });
            let body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
            let (kind, id) = self.sower_ns();
            self.object(&kind, &id).apply(&body, MANAGER, true).await?;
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
            Err(error) if !already_exists(&error) => Err(failed(error)),
            _ => Ok(()),
        }
    }
}

/// A seed's sower namespace, as it was read.
pub struct SowerNamespace(DynamicObject);

impl SowerNamespace {
    /// The Seed that has claimed it.
    pub fn seed(&self) -> Option<&str> {
        names::annotation(&self.0.metadata, SEED_LABEL)
    }

    /// Whether that Seed was last reached through its agent.
    pub fn has_agent(&self) -> bool {
        names::is_set(&self.0.metadata, AGENT_ANNOTATION)
    }

    /// The labels that sower has applied and nobody has changed since.
    fn our_labels(&self) -> BTreeMap<String, String> {
        let fields = applied_by(&self.0, MANAGER).map(|fields| &fields["f:metadata"]["f:labels"]);
        let mut labels = self.0.metadata.labels.clone().unwrap_or_default();
        labels.retain(|key, _| fields.is_some_and(|fields| fields[format!("f:{key}")].is_object()));
        labels
    }
}
