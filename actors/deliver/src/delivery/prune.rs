//! Deleting objects. This is the only place that does, and it knows only what the record names.

use std::collections::HashSet;

use kube::api::{DynamicObject, GroupVersionKind};

use super::{
    Delivery, Watches, bounded,
    decide::{Fate, fate},
};
use crate::{Failure, Kind, object::Stage, record::Entry};

impl<W: Watches> Delivery<'_, W> {
    /// Removes every object of the record, then the record. `kept` is told of those that stay.
    pub async fn uninstall(&mut self, kept: &mut Vec<String>) -> Result<(), Failure> {
        if let Some(record) = self.record.as_ref() {
            // The record stays whole until the end, so that an Installation wanted again can go on from it.
            let unwanted = record.inventory.iter().map(|entry| Entry { content: None, ..entry.clone() });
            self.prune(&mut unwanted.collect(), kept).await?;
            record.delete(self.cluster, &self.record_id).await?;
        }
        *self.record = None;
        self.watches.retain(&|_| false);
        Ok(())
    }

    /// Removes the unwanted objects of `inventory`, last stage first, and drops each once it is dealt with.
    pub(super) async fn prune(
        &self,
        inventory: &mut Vec<Entry>,
        kept: &mut Vec<String>,
    ) -> Result<(), Failure> {
        // One object can be served under two groups, and a release may move from one to the other.
        let wanted: HashSet<_> = inventory
            .iter()
            .filter(|entry| entry.content.is_some())
            .filter_map(|it| it.uid.clone())
            .collect();
        for stage in Stage::ALL.into_iter().rev() {
            let due = |entry: &mut Entry| entry.content.is_none() && entry.id.kind.stage() == stage;
            let entries: Vec<_> = inventory.extract_if(.., due).collect();
            let results = bounded(entries.iter().map(|entry| self.remove(entry, &wanted)).collect()).await;
            let mut unfinished = None;
            for (entry, result) in entries.into_iter().zip(results) {
                match result {
                    Ok(why) => kept.extend(why.map(|why| format!("{} ({why})", entry.id))),
                    Err(failure) => {
                        unfinished.get_or_insert(failure);
                        inventory.push(entry);
                    }
                }
            }
            unfinished.map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    /// Returns why the object was kept, if it was. It is an error if the object is still going.
    async fn remove(&self, entry: &Entry, wanted: &HashSet<String>) -> Result<Option<&'static str>, Failure> {
        let Some(kind) = self.cluster.discovery.find_any(&entry.id.kind, &entry.version).await? else {
            return Ok(None);
        };
        let remote = self.cluster.object(&kind, &entry.id);
        let Some(live) = remote.get().await? else { return Ok(None) };
        if live.metadata.uid.as_ref().is_some_and(|uid| wanted.contains(uid)) {
            return Ok(None);
        }
        match fate(entry, &live, &self.manager, &self.cluster.namespace) {
            Fate::Forget => return Ok(None),
            Fate::LetGo => return remote.let_go(&live, &self.manager).await.map(|()| None),
            Fate::Keep(why) => return Ok(Some(why)),
            _ if live.metadata.deletion_timestamp.is_some() => {}
            Fate::DeleteIfUnused if self.in_use(&live).await? => return Ok(Some("it still has objects")),
            Fate::DeleteIfUnused | Fate::Delete => remote.delete(&live).await?,
        }
        let Some(going) = remote.get().await?.filter(|now| now.metadata.uid == live.metadata.uid) else {
            return Ok(None);
        };
        self.watches.follow(&kind, vec![entry.id.clone()]).await;
        let held_by = match going.metadata.finalizers.unwrap_or_default().join(", ") {
            none if none.is_empty() => none,
            finalizers => format!(", which waits for its finalizers: {finalizers}"),
        };
        Err(Failure::passing("Removing", format!("waiting for the deletion of {}{held_by}", entry.id)))
    }

    /// Whether the CRD has objects. One that serves no version cannot be asked, and may have.
    async fn in_use(&self, crd: &DynamicObject) -> Result<bool, Failure> {
        let spec = &crd.data["spec"];
        let served = spec["versions"].as_array().into_iter().flatten().filter(|it| it["served"] == true);
        // The stored version needs no conversion webhook, which is gone by now.
        let Some(version) = served.max_by_key(|it| it["storage"] == true) else { return Ok(true) };
        let [group, version, kind, plural] =
            [&spec["group"], &version["name"], &spec["names"]["kind"], &spec["names"]["plural"]]
                .map(|text| text.as_str().unwrap_or_default());
        self.cluster.has_any(&Kind::new(&GroupVersionKind::gvk(group, version, kind), plural, false)).await
    }
}
