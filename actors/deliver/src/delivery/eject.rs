//! Letting go for good. Nothing is deleted and nothing restarts.

use serde_json::{Value, json};
use sower_proto::{Release, digest, names};

use super::{Delivery, Watches, bounded};
use crate::{
    Failure, Observed, helm_release,
    helm_release::History,
    inventory_entry::Entry,
    object::{CONTENT_ANNOTATION, Stage},
    ownership,
    progress::{Phase, Progress},
    record::{Objects, Record},
    render::ChartRelease,
    workload,
};

impl<W: Watches> Delivery<'_, W> {
    /// Whether it was begun, and must be finished whatever has been asked since.
    pub fn is_ejecting(&self) -> bool {
        self.is_in(Phase::Ejecting)
    }

    /// Hands every object to helm, with a release of `chart`, or without one to kubectl. The record then says only that.
    pub async fn eject(&mut self, chart: Option<&ChartRelease>) -> Result<(), Failure> {
        let mut record = self.record.take().unwrap_or_else(|| Record {
            progress: Progress { attempt: digest(&self.owner), ..Progress::default() },
            objects: Objects::default().pack(),
            ..Record::default()
        });
        let mut objects = record.unpack(&self.record_id)?;
        let has_objects = !objects.manifests.is_empty();
        // What is not in its manifest, helm never deletes. If a chart has it, its marks are enough.
        let is_helms = |entry: &&Entry| entry.stage() > Stage::Copies;
        objects.manifests.retain(|manifest| {
            record.inventory.iter().filter(is_helms).any(|entry| entry.id == manifest.id())
        });
        let history = History::read(self.cluster, &self.owner.namespace, &self.owner.name).await?;
        // Until an adoption is through, helm's own release is still there, and is the true one.
        let is_due = has_objects && !(record.progress.adopts && history.newest().is_some());
        let version = chart.filter(|_| is_due).map(|release| {
            history.next(
                &self.owner,
                (&record.progress.attempt, record.number.unwrap_or(1)),
                release,
                &objects,
            )
        });
        let version = version.transpose()?.flatten();

        record.progress.enter(Phase::Ejecting);
        self.store(&mut record).await?;
        let entries = record.inventory.iter().map(|entry| (entry, chart.is_some() && !entry.copy));
        let all = entries.chain(record.hooks.iter().map(|hook| (&hook.entry, true)));
        bounded(all.map(|(entry, to_helm)| self.hand_over(entry, to_helm)).collect())
            .await
            .into_iter()
            .collect::<Result<(), _>>()?;
        if let Some(version) = version {
            self.cluster.ensure_namespace(&self.owner.namespace).await?;
            history.add(&version).await?;
        }
        let progress = Progress {
            phase: Phase::Ejected,
            // Only what was wholly sower's is taken back whatever the Package says.
            adopts: !record.inventory.is_empty() && record.inventory.iter().all(|it| !it.adopting),
            attempt: digest(&record.progress.attempt),
            ..Progress::default()
        };
        let namespaces =
            record.inventory.into_iter().map(|it| it.id.namespace).filter(|it| !it.is_empty()).collect();
        let (stored, helm, chunks) = (record.stored, record.helm, record.chunks);
        let mut left = Record {
            release: Release::default(),
            progress,
            stored,
            helm,
            chunks,
            namespaces,
            ..Record::default()
        };
        self.store(&mut left).await?;
        *self.record = Some(left);
        self.watches.retain(&|id| *id == self.record_id);
        Ok(())
    }

    async fn hand_over(&self, entry: &Entry, to_helm: bool) -> Result<(), Failure> {
        let Some(kind) = self.cluster.discovery.find_any(&entry.id.kind, &entry.version).await? else {
            return Ok(());
        };
        let remote = self.remote(&kind, &entry.id);
        let Some(live) = remote.get().await? else { return Ok(()) };
        let observed = Observed::new(&entry.id.kind, &live);
        if observed.claim(&self.manager).is_none() {
            return Ok(());
        }
        let label = self.cluster.label();
        let new_manager = if to_helm { helm_release::MANAGER } else { "kubectl" };
        let own = |map: &str, key: &str| json!({format!("f:{map}"): {format!("f:{key}"): {}}});
        let mut dropped = json!({"f:metadata": own("annotations", CONTENT_ANNOTATION)});
        dropped["f:metadata"]["f:labels"] = own("labels", label)["f:labels"].take();
        // It stays, unowned: taking it off would restart the pods.
        dropped["f:spec"]["f:template"]["f:metadata"] = own("annotations", workload::ANNOTATION);
        let claims = ownership::transfer_fields(
            live.metadata.managed_fields.as_deref().unwrap_or_default(),
            &self.manager,
            new_manager,
            &dropped,
        );

        let mut metadata =
            json!({"resourceVersion": live.metadata.resource_version, "managedFields": claims});
        let is_shared = observed.others(&self.manager).next().is_some();
        if is_shared {
            // Those who still ship it no longer know that it has another user.
            metadata["annotations"][names::KEEP_ANNOTATION] = "true".into();
        } else {
            metadata["annotations"][CONTENT_ANNOTATION] = Value::Null;
            // The seed's own namespace is watched by that label.
            if entry.id != self.cluster.sower_ns().1 {
                metadata["labels"][label] = Value::Null;
            }
        }
        if to_helm {
            metadata["labels"][helm_release::MANAGED_BY] = "Helm".into();
            metadata["annotations"][helm_release::NAME_ANNOTATION] = json!(self.owner.name);
            metadata["annotations"][helm_release::NAMESPACE_ANNOTATION] = json!(self.owner.namespace);
        }
        remote.merge_as(new_manager, &json!({"metadata": metadata})).await.map(drop)
    }
}
