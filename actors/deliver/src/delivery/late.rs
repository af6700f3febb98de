//! Removes an object that a held-up request has made again after its removal.
//!
//! A create can carry no precondition. So while one may still be on its way, what is removed stays on a list.

use std::{collections::HashSet, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Delivery, Watches};
use crate::{Failure, ObjectId, Observed, inventory_entry::Entry, progress::Phase, record::Record};

/// About as long as TCP goes on sending what a closed connection had left.
const LATEST: Duration = Duration::from_mins(15);

/// Whether a create may still arrive, and what has been removed meanwhile.
#[derive(Default)]
pub(super) struct LateCreates(Mutex<(Option<Instant>, Vec<Entry>)>);

impl LateCreates {
    /// A request has had no answer, or another process has been at work.
    pub(super) fn expect(&self) {
        self.0.lock().0 = Some(Instant::now() + LATEST);
    }

    pub(super) fn removed(&self, entry: &Entry) {
        let (until, removed) = &mut *self.0.lock();
        if until.is_some_and(|time| Instant::now() < time) && removed.iter().all(|other| other.id != entry.id)
        {
            removed.push(entry.clone());
        }
    }

    pub(super) fn ids(&self) -> HashSet<ObjectId> {
        self.0.lock().1.iter().map(|it| it.id.clone()).collect()
    }

    /// For how long something that was removed may still return.
    pub(super) fn left(&self) -> Option<Duration> {
        let (until, removed) = &*self.0.lock();
        until.filter(|_| !removed.is_empty()).map(|time| time.saturating_duration_since(Instant::now()))
    }
}

impl<W: Watches> Delivery<'_, W> {
    /// Removes what has returned under this Installation's field manager. Unless the seed `is_watched`, that takes reads.
    pub async fn remove_late_creates(&self, is_watched: bool) -> Result<(), Failure> {
        let Some(left) = self.late.left() else { return Ok(()) };
        let record = self.record.iter().filter(|record| record.progress.phase <= Phase::Done);
        let named: HashSet<_> = record.flat_map(Record::entries).map(|it| &it.id).collect();
        self.late.0.lock().1.retain(|entry| !named.contains(&entry.id));
        let removed = self.late.0.lock().1.clone();
        // An object that has stayed, as one that is served under two groups does, has not returned.
        let entries = self
            .record
            .iter()
            .filter(|record| record.progress.phase <= Phase::Done)
            .flat_map(Record::entries);
        let staying: HashSet<_> = entries.chain(&removed).filter_map(|it| it.uid.clone()).collect();
        for entry in &removed {
            let Some(kind) = self.cluster.discovery.find(&entry.id.kind, &entry.version).await? else {
                continue;
            };
            self.watches.follow(&kind, vec![entry.id.clone()]).await;
            let is_ours = |live: Observed| live.claim(&self.manager).is_some() && !live.is_left_behind();
            if !is_watched || self.watches.get(&entry.id).is_some_and(is_ours) {
                self.remove(entry, &staying, &HashSet::new()).await?;
            }
        }
        self.late.0.lock().1.retain(|_| !left.is_zero());
        Ok(())
    }
}
