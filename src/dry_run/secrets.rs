//! The Secrets in sower's namespace, as they would be.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, anyhow};
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use sower_deliver::explain;
use sower_fleet::{SnapshotKey, values_snapshot};
use sower_plan::Index;
use sower_proto::ObjectMeta;

use super::merge;
use crate::input::objects::Found;

pub(super) struct PlannedSecrets {
    live: Api<Secret>,
    /// Those of the files, and the snapshots that sower would make.
    pub(super) planned: BTreeMap<String, Secret>,
}

impl PlannedSecrets {
    pub(super) fn new(hub: &Client, namespace: &str) -> Self {
        Self { live: Api::namespaced(hub.clone(), namespace), planned: BTreeMap::new() }
    }

    pub(super) async fn get(&self, name: &str) -> anyhow::Result<Secret> {
        self.find(name).await?.with_context(|| format!("there is no Secret {name}"))
    }

    async fn find(&self, name: &str) -> anyhow::Result<Option<Secret>> {
        match self.planned.get(name) {
            Some(planned) => Ok(Some(planned.clone())),
            None => self
                .live
                .get_opt(name)
                .await
                .map_err(|error| anyhow!("cannot read Secret {name}: {}", explain(&error))),
        }
    }

    /// Applies the Secrets among `found`.
    pub(super) async fn apply(&mut self, found: &[Found], index: &mut Index) -> anyhow::Result<()> {
        for item in found.iter().filter(|found| found.kind() == ("", "Secret")) {
            let (name, mut file) = (item.text("/metadata/name"), item.object.clone());
            // A parser's own words could quote the data.
            let invalid = || anyhow!("{item}: its data must be base64, and its stringData strings");
            anyhow::ensure!(file["data"].is_null() || file["data"].is_object(), invalid());
            for (key, text) in item.object["stringData"].as_object().into_iter().flatten() {
                file["data"][key] = BASE64_STANDARD.encode(text.as_str().ok_or_else(invalid)?).into();
            }
            let live = self
                .find(name)
                .await?
                .map_or_else(|| json!({"metadata": {"name": name}}), |secret| json!(secret));
            let mut secret: Secret =
                serde_json::from_value(merge::apply(&live, &file)).map_err(|_| invalid())?;
            secret.metadata.resource_version = Some("planned".to_owned());
            self.add(secret, index);
        }
        Ok(())
    }

    /// Makes the snapshots that `index` lacks.
    pub(super) async fn snapshot(&mut self, index: &mut Index) -> anyhow::Result<()> {
        let Some(known) = &index.secrets else { return Ok(()) };
        let of_package = |package: &String| {
            let due = known
                .sources(package, index)
                .into_iter()
                .filter(|source| known.snapshot(package, source).is_none());
            due.map(|source| (package.clone(), source)).collect::<Vec<_>>()
        };
        let due: Vec<_> = index.packages.keys().flat_map(of_package).collect();
        if due.is_empty() {
            return Ok(());
        }
        let key = SnapshotKey::of(self.find(SnapshotKey::SECRET).await?.as_ref())?;
        for (package, source) in due {
            let exists = |name: &str| index.secrets.iter().any(|secrets| secrets.all().contains_key(name));
            let snapshot = values_snapshot(&package, &source, &self.get(&source.secret).await?, &key, exists);
            self.add(snapshot, index);
        }
        Ok(())
    }

    fn add(&mut self, secret: Secret, index: &mut Index) {
        let metadata = Arc::new(ObjectMeta { managed_fields: None, ..secret.metadata.clone() });
        if let Some(known) = &mut index.secrets {
            known.set(&secret.name_any(), Some(&Ok(metadata)));
        }
        self.planned.insert(secret.name_any(), secret);
    }
}
