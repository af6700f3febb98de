//! Removing objects. It knows only what the record names.

use std::collections::{BTreeSet, HashSet};

use kube::api::{DynamicObject, GroupVersionKind, ListParams};
use sower_proto::{ConditionReason, MetaExt, names};

use super::{
    Delivery, Watches, bounded,
    decide::{PruneAction, prune_action},
};
use crate::{
    Failure, Kind,
    inventory_entry::Entry,
    object::{CONTENT_ANNOTATION, KEPT, NAMESPACE, VOLUME, may_be_deleted},
    observed::applied_by,
    progress::Phase,
    record::Record,
};

impl<W: Watches> Delivery<'_, W> {
    /// Removes every object of the record, between the chart's hooks for that. `kept` is told of the
    /// objects that stay.
    pub async fn uninstall(&mut self, kept: &mut Vec<String>) -> Result<(), Failure> {
        let Some(mut record) = self.record.take() else { return Ok(()) };
        let removed = self.remove_all(&mut record, kept).await;
        *self.record = Some(record);
        removed
    }

    /// Deletes the record of what has been uninstalled.
    pub async fn close(self) -> Result<(), Failure> {
        if let Some(record) = self.record.take_if(|record| record.progress.phase == Phase::Removed) {
            if record.helm.is_some() {
                let backup = Entry { id: self.backup_id(), version: "v1".into(), ..Entry::default() };
                self.remove(&backup, &HashSet::new(), &HashSet::new()).await?;
            }
            record.delete(self.cluster, &self.record_id).await?;
        }
        let removed = self.late.ids();
        self.watches.retain(&|id| removed.contains(id));
        Ok(())
    }

    async fn remove_all(&self, record: &mut Record, kept: &mut Vec<String>) -> Result<(), Failure> {
        if record.progress.phase < Phase::BeforeRemoval {
            self.await_hooks(record).await?;
            // What was never whole has nothing for its hooks to act on.
            let whole = record.progress.is_installed() && !record.progress.is_adopting();
            if record.progress.is_adopting() {
                // It is still someone else's add-on as much as ours.
                let hooks = record.hooks.iter_mut().map(|it| &mut it.entry);
                record
                    .inventory
                    .iter_mut()
                    .chain(hooks)
                    .for_each(|entry| (entry.keep, entry.adopting) = (true, true));
            }
            record.hooks.iter_mut().filter(|_| !whole).for_each(|hook| hook.events.clear());
            record.progress.enter(Phase::BeforeRemoval);
            record.unsaved |= self.options.marks_removal;
        }
        if self.options.marks_removal && record.unsaved && record.progress.phase == Phase::BeforeRemoval {
            self.store(record).await?;
        }
        self.run_hooks(record, Phase::BeforeRemoval, Phase::Removing).await?;
        if record.progress.phase == Phase::Removing {
            // The inventory stays whole until the end, so that an Installation wanted again knows its objects.
            let unwanted = record.inventory.iter().map(|entry| Entry {
                content: None,
                keep: entry.keep || self.options.retain,
                ..entry.clone()
            });
            self.prune(&mut unwanted.collect(), kept).await?;
            record.progress.enter(Phase::AfterRemoval);
        }
        self.run_hooks(record, Phase::AfterRemoval, Phase::Removed).await?;
        let left = record.hooks.iter().map(|hook| Entry {
            content: None,
            outlasts: hook.may_hold_keys(),
            ..hook.entry.clone()
        });
        self.prune(&mut left.collect(), kept).await
    }

    /// Removes the unwanted objects of `inventory`, last stage and last wave first, and drops each once it is dealt with.
    pub(super) async fn prune(
        &self,
        inventory: &mut Vec<Entry>,
        kept: &mut Vec<String>,
    ) -> Result<(), Failure> {
        if let Err(unknown) = &self.handed_over
            && inventory.iter().any(|it| it.content.is_none())
        {
            return Err(unknown.clone());
        }
        // One object can be served under two groups, and a release may move from one to the other.
        let wanted: HashSet<_> = inventory
            .iter()
            .filter(|entry| entry.content.is_some())
            .filter_map(|it| it.uid.clone())
            .collect();
        let mut sheltering: HashSet<_> = inventory
            .iter()
            .filter(|entry| entry.content.is_some())
            .map(|it| it.id.namespace.clone())
            .collect();
        let turns: BTreeSet<_> = inventory.iter().map(|entry| (entry.stage(), entry.wave)).collect();
        for turn in turns.into_iter().rev() {
            let due = |entry: &mut Entry| entry.content.is_none() && (entry.stage(), entry.wave) == turn;
            let entries: Vec<_> = inventory.extract_if(.., due).collect();
            let results =
                bounded(entries.iter().map(|entry| self.remove(entry, &wanted, &sheltering)).collect()).await;
            let mut unfinished = None;
            for (entry, result) in entries.into_iter().zip(results) {
                match result {
                    Ok(None) => self.late.removed(&entry),
                    Ok(Some(why)) => {
                        kept.push(format!("{} ({why})", entry.id));
                        sheltering.insert(entry.id.namespace);
                    }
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
    /// `wanted` are the UIDs of objects that stay, and `sheltering` the namespaces that have some.
    pub(super) async fn remove(
        &self,
        entry: &Entry,
        wanted: &HashSet<String>,
        sheltering: &HashSet<String>,
    ) -> Result<Option<&'static str>, Failure> {
        let Some(kind) = self.cluster.discovery.find_any(&entry.id.kind, &entry.version).await? else {
            return Ok(None);
        };
        let remote = self.remote(&kind, &entry.id);
        let Some(live) = remote.get().await? else { return Ok(None) };
        if live.metadata.uid.as_ref().is_some_and(|uid| wanted.contains(uid)) {
            return Ok(None);
        }
        let kept = match prune_action(entry, &live, &self.manager, &self.cluster.namespace) {
            PruneAction::Forget => return Ok(None),
            PruneAction::LetGo => return remote.let_go(&live, &self.manager).await.map(|()| None),
            PruneAction::Keep(why) => Some(why),
            _ if live.metadata.is_deleting() => None,
            _ if self.handed_over.as_ref().is_ok_and(|all| all.contains(&entry.id)) => {
                Some("another add-on takes it over")
            }
            PruneAction::DeleteIfUnused if self.in_use(entry, &live, sheltering).await? => {
                Some(if entry.id.kind.pair() == VOLUME { "its claim stays" } else { "it still has objects" })
            }
            PruneAction::DeleteIfUnused | PruneAction::Delete => {
                self.delete(&kind, &entry.id, live.clone(), ConditionReason::Removing).await.map(|()| None)?
            }
        };
        if kept.is_some() {
            if names::annotation(&live.metadata, CONTENT_ANNOTATION) != Some(KEPT) {
                remote.mark_kept(&live).await?;
            }
            return Ok(kept);
        }
        self.await_deletion(&kind, entry, &live, ConditionReason::Removing).await.map(|()| None)
    }

    /// An error, with `reason`, while `deleted` is still there.
    pub(super) async fn await_deletion(
        &self,
        kind: &Kind,
        entry: &Entry,
        deleted: &DynamicObject,
        reason: ConditionReason,
    ) -> Result<(), Failure> {
        // Followed first, or it could go between the read and the watch.
        self.watches.follow(kind, vec![entry.id.clone()]).await;
        let now = self.cluster.object(kind, &entry.id).get().await?;
        let Some(going) = now.filter(|now| now.metadata.uid == deleted.metadata.uid) else { return Ok(()) };
        let held_by = match going.metadata.finalizers.unwrap_or_default().join(", ") {
            none if none.is_empty() => none,
            finalizers => format!(", which waits for its finalizers: {finalizers}"),
        };
        Err(Failure::reconciling(reason, format!("waiting for the deletion of {}{held_by}", entry.id)))
    }

    /// Whether deleting a Namespace, a volume or a CRD would take along what is not this Installation's to delete.
    async fn in_use(
        &self,
        entry: &Entry,
        live: &DynamicObject,
        sheltering: &HashSet<String>,
    ) -> Result<bool, Failure> {
        let (name, claims) = (&entry.id.name, Kind::claims());
        if entry.id.kind.pair() == VOLUME {
            let stays = |claim: &DynamicObject| {
                let is_bound = claim.data["spec"]["volumeName"] == **name
                    || live.data["spec"]["claimRef"]["uid"].as_str() == claim.metadata.uid.as_deref();
                let annotation = |key: &str| names::annotation(&claim.metadata, key);
                let goes_too = may_be_deleted(annotation) && applied_by(claim, &self.manager).is_some();
                is_bound && !claim.metadata.is_deleting() && !goes_too
            };
            return Ok(self.cluster.list(&claims, "", &ListParams::default()).await?.iter().any(stays));
        }
        if entry.id.kind.pair() == NAMESPACE {
            return Ok(sheltering.contains(name)
                || self.cluster.has_any(&claims, Some(name)).await?
                || Record::any_uses(self.cluster, name, &self.record_id).await?
                || self.cluster.has_kept(name).await?);
        }
        let spec = &live.data["spec"];
        let served =
            spec["versions"].as_array().into_iter().flatten().filter(|version| version["served"] == true);
        // The stored version needs no conversion webhook, which is gone by now. With none served,
        // there is no way to ask.
        let Some(version) = served.max_by_key(|version| version["storage"] == true) else { return Ok(true) };
        let [group, version, kind, plural] =
            [&spec["group"], &version["name"], &spec["names"]["kind"], &spec["names"]["plural"]]
                .map(|text| text.as_str().unwrap_or_default());
        self.cluster
            .has_any(&Kind::new(&GroupVersionKind::gvk(group, version, kind), plural, false), None)
            .await
    }
}
