//! Argo CD's order within one release: each sync wave is healthy before the next is applied.

use std::collections::BTreeSet;

use sower_proto::{condition::Phase as Standing, reconciling};

use super::{Delivery, Watches, findings::Findings};
use crate::{Failure, argo, progress::Phase, record::Record};

/// The waves of `record`, the lowest first. Without annotations there is one.
pub(super) fn of(record: &Record) -> BTreeSet<i64> {
    let hooks = record.hooks.iter().filter(|hook| hook.events.iter().any(|event| event == argo::SYNC));
    let objects = record.inventory.iter().filter(|entry| entry.content.is_some());
    objects.chain(hooks.map(|hook| &hook.entry)).map(|entry| entry.wave).collect()
}

impl<W: Watches> Delivery<'_, W> {
    /// Runs the `Sync` hooks of `wave`, whose objects are applied. It is an error while later waves must wait.
    pub(super) async fn end_wave(
        &self,
        wave: i64,
        record: &mut Record,
        found: &Findings,
    ) -> Result<(), Failure> {
        let (now, later): (Vec<_>, Vec<_>) =
            self.due(record).into_iter().partition(|place| record.hooks[*place].entry.wave <= wave);
        self.run_in_order(record, &now).await?;
        let hooks = later
            .iter()
            .skip(record.progress.done.saturating_sub(now.len()))
            .map(|at| &record.hooks[*at].entry);
        let objects =
            record.inventory.iter().filter(|entry| entry.content.is_some() && entry.fields.is_none());
        let next = objects.chain(hooks).map(|entry| entry.wave).filter(|other| *other > wave).min();
        match next.zip(found.health.first()) {
            Some((next, (_, why))) => {
                Err(Failure(reconciling!(Progressing, "sync wave {next} waits for {}", why.message)))
            }
            None => Ok(()),
        }
    }

    /// Starts the `SyncFail` hooks of a release that has failed on its way, once each. Nothing waits for them.
    pub(super) async fn tell_of_failure(&self, record: &mut Record, found: &Findings) -> Result<(), Failure> {
        let is_under_way = record.progress.phase < Phase::Done || record.progress.untested;
        let mut verdicts = found.failures.iter().chain(found.health.iter().map(|(_, verdict)| verdict));
        if !is_under_way
            || self.options.skip_hooks
            || !verdicts.any(|verdict| verdict.phase == Standing::Stalled)
        {
            return Ok(());
        }
        let is_due = |place: &usize| record.hooks[*place].events.iter().any(|event| event == argo::SYNC_FAIL);
        let due: Vec<_> = (0..record.hooks.len()).filter(is_due).collect();
        for (count, place) in
            due.into_iter().enumerate().skip(record.progress.told_of_failure.unwrap_or_default())
        {
            if let Some(manifest) = record.unpack(&self.record_id)?.hooks.get(place) {
                self.cluster.ensure_namespace(&self.owner.namespace).await?;
                self.run_hook(record, place, manifest).await?;
            }
            (record.progress.told_of_failure, record.unsaved) = (Some(count + 1), true);
        }
        Ok(())
    }
}
