//! Keeps a release's own admission webhooks from locking out what they need in order to answer.

use std::collections::BTreeSet;

use sower_proto::reconciling;

use super::{Delivery, Watches, findings::Findings};
use crate::{
    Failure, ObjectId, inventory_entry::Entry, observed::applied_by, progress::Phase, record::Record,
    webhooks,
};

impl<W: Watches> Delivery<'_, W> {
    /// The live webhook configurations of this release that keep it from being applied. None, if anything else
    /// does too: another add-on's outage is only waited for.
    async fn blocking_webhooks(&self, record: &Record, found: &Findings) -> BTreeSet<ObjectId> {
        let (down, mut blocking) = (found.down_webhooks(), BTreeSet::new());
        if down.is_empty() || record.progress.phase != Phase::Applying {
            return blocking;
        }
        let mut foreign = down.clone();
        for entry in record.inventory.iter().filter(|entry| entry.id.kind.is_webhook()) {
            let Ok(Some(live)) = self.read_whole(entry).await else { continue };
            let names = webhooks::names(&live.data);
            if applied_by(&live, &self.manager).is_some() && down.iter().any(|name| names.contains(name)) {
                foreign.retain(|name| !names.contains(name));
                blocking.insert(entry.id.clone());
            }
        }
        if foreign.is_empty() { blocking } else { BTreeSet::new() }
    }

    /// What is applied in spite of the failures so far, since it may end them.
    pub(super) async fn unblocking(&self, record: &Record, found: &Findings) -> BTreeSet<ObjectId> {
        let mut unblocking = self.blocking_webhooks(record, found).await;
        if !unblocking.is_empty()
            && let Ok(objects) = record.unpack(&self.record_id)
        {
            unblocking.extend(webhooks::backends(&objects.manifests));
        }
        unblocking
    }

    /// Removes the webhook configurations that the release has dropped, and that keep it from being applied.
    pub(super) async fn prune_blocking_webhooks(&self, record: &mut Record, found: &mut Findings) {
        let blocking = self.blocking_webhooks(record, found).await;
        let is_dropped = |entry: &mut Entry| entry.content.is_none() && blocking.contains(&entry.id);
        let mut dropped: Vec<_> = record.inventory.extract_if(.., is_dropped).collect();
        if !dropped.is_empty() {
            let pruned = self.prune(&mut dropped, &mut found.kept).await;
            found.note(pruned);
            record.inventory.extend(dropped);
        }
    }

    /// An error while the webhook configuration at `place` would refuse the first pod of its own backend.
    ///
    /// The pod need not be ready: many backends first write their authority into the configuration.
    pub(super) async fn await_backend_pods(&self, record: &Record, place: usize) -> Result<(), Failure> {
        let (id, manifests) = (&record.inventory[place].id, record.unpack(&self.record_id)?.manifests);
        let covered = webhooks::covered_backends(&manifests, id);
        for backend in record.inventory.iter().filter(|entry| covered.contains(&entry.id)) {
            let live = self.read_whole(backend).await?;
            if !live.as_ref().is_some_and(webhooks::has_made_a_pod) {
                let waits = format!("{id} waits for a pod of {}, which it would refuse", backend.id);
                // That may be the one that it replaces, which must then go first.
                return Err(match live.as_ref().and_then(webhooks::refusing_pods) {
                    Some(webhook) => Failure::webhook_down(&waits, webhook),
                    None => Failure(reconciling!(Progressing, "{waits}")),
                });
            }
        }
        Ok(())
    }
}
