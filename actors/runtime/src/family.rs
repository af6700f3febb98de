//! The address of a parent and its children. Wake-ups coalesce here, before they reach a mailbox,
//! because ractor's mailboxes are unbounded.

use std::{
    collections::{HashMap, HashSet},
    mem,
    sync::Arc,
};

use parking_lot::Mutex;
use ractor::{ActorCell, ActorId, ActorRef};
use tokio_util::task::AbortOnDropHandle;

use crate::{Cause, Causes, Permit, shard_lease::ShardLease};

/// Wakes the actors of one type, by key. It can be used before the parent runs: wake-ups wait for it.
#[derive(Clone, Default)]
pub struct Family {
    table: Arc<Mutex<SlotTable>>,
}

/// What one actor has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ActorStats {
    /// Passes begun.
    pub passes: u64,
    /// Panics.
    pub restarts: u64,
    /// Whether a pass is running or waiting to run.
    pub busy: bool,
}

#[derive(Default)]
struct SlotTable {
    parent: Option<ActorRef<ParentMessage>>,
    slots: HashMap<Arc<str>, Slot>,
    /// Not empty while an `EnqueueAll` is in the parent's mailbox.
    for_all: Causes,
    /// By shard: the keys that get a pass if this replica is given it.
    dormant: HashMap<usize, HashSet<Arc<str>>>,
    /// Those of the actors that have stopped for a time. The next pass ends each.
    timers: HashMap<Arc<str>, AbortOnDropHandle<()>>,
}

/// What outlives an actor's restart.
#[derive(Default)]
struct Slot {
    /// `None` while the actor starts or waits out its backoff.
    actor: Option<ActorRef<Wake>>,
    /// Not empty while a `Wake` is in the actor's mailbox, or is due once it has started.
    waiting: Causes,
    passes: u64,
    restarts: u64,
    in_pass: bool,
    panics_in_a_row: u32,
    /// With the shard. `None` until the parent has looked at it.
    shard_lease: Option<(ShardLease, usize)>,
    nested: ChildFamilies,
}

impl Slot {
    fn wake(&mut self, add: impl FnOnce(&mut Causes)) {
        if let (Some(actor), 0) = (&self.actor, self.waiting.count()) {
            // A dead actor's causes stay here for its successor.
            let _ = actor.send_message(Wake);
        }
        add(&mut self.waiting);
    }

    fn stats(&self, for_all: &Causes) -> ActorStats {
        let busy = self.in_pass || self.waiting.count() + for_all.count() > 0;
        ActorStats { passes: self.passes, restarts: self.restarts, busy }
    }
}

impl SlotTable {
    fn start(&mut self, key: Arc<str>, cause: &Cause) {
        if let Some(slot) = self.slots.get_mut(&key) {
            return slot.wake(|waiting| waiting.push(cause));
        }
        self.slots.entry(key.clone()).or_default().waiting.push(cause);
        self.tell_parent(ParentMessage::Start(key));
    }

    fn tell_parent(&self, message: ParentMessage) {
        if let Some(parent) = &self.parent {
            // A parent that has stopped has no use for it.
            let _ = parent.send_message(message);
        }
    }
}

impl Family {
    /// Has the actor for `key` run a pass soon, and starts it if there is none. If another replica has its
    /// shard, that happens only once this one is given it.
    pub fn wake(&self, key: &str, cause: &Cause) {
        let mut table = self.table.lock();
        match table.slots.get_mut(key) {
            Some(slot) => slot.wake(|waiting| waiting.push(cause)),
            None => table.start(key.into(), cause),
        }
    }

    /// Forgets the keys of other replicas' shards that do not `exist` any more. This only saves memory.
    #[doc(hidden)]
    pub fn retain_dormant(&self, exists: impl Fn(&str) -> bool) {
        self.table.lock().dormant.values_mut().for_each(|keys| keys.retain(|key| exists(key)));
    }

    /// The keys of its actors on this replica.
    pub fn keys(&self) -> Vec<Arc<str>> {
        self.table
            .lock()
            .slots
            .iter()
            .filter(|(_, it)| it.shard_lease.is_some())
            .map(|it| it.0.clone())
            .collect()
    }

    /// How many of its actors are in a pass or wait for one.
    pub fn busy(&self) -> usize {
        let table = self.table.lock();
        table.slots.values().filter(|slot| slot.stats(&table.for_all).busy).count()
    }

    /// How many actors it has on this replica.
    pub fn count(&self) -> usize {
        self.table.lock().slots.values().filter(|it| it.shard_lease.is_some()).count()
    }

    /// Wakes every actor that exists on this replica, through one message to the parent.
    pub fn enqueue_all(&self, cause: &Cause) {
        let mut table = self.table.lock();
        if table.for_all.count() == 0 {
            table.tell_parent(ParentMessage::EnqueueAll);
        }
        table.for_all.push(cause);
    }

    /// Whether `key` has been woken since its last pass began.
    #[doc(hidden)]
    pub fn is_woken(&self, key: &str) -> bool {
        let table = self.table.lock();
        table.for_all.count() > 0 || table.slots.get(key).is_some_and(|slot| slot.waiting.count() > 0)
    }

    /// The figures of the actor for `key`, if there is one.
    #[doc(hidden)]
    pub fn stats(&self, key: &str) -> Option<ActorStats> {
        let table = self.table.lock();
        table.slots.get(key).map(|slot| slot.stats(&table.for_all))
    }

    pub(crate) fn actors(&self) -> Vec<(Arc<str>, ActorStats, ChildFamilies)> {
        let table = self.table.lock();
        let started = table.slots.iter().filter(|(_, slot)| slot.shard_lease.is_some());
        started.map(|(key, slot)| (key.clone(), slot.stats(&table.for_all), slot.nested.clone())).collect()
    }

    /// Starts the dormant keys of `shards`.
    pub(crate) fn revive(&self, shards: impl Iterator<Item = usize>) {
        let (mut table, cause) = (self.table.lock(), Cause::untraced("this replica was given its shard"));
        for shard in shards {
            for key in table.dormant.remove(&shard).unwrap_or_default() {
                table.start(key, &cause);
            }
        }
    }

    /// Ends the actors whose shard lease was cut, and leaves their keys dormant.
    pub(crate) fn evict(&self) {
        let SlotTable { slots, dormant, .. } = &mut *self.table.lock();
        slots.retain(|key, slot| {
            let Some((_, shard)) = slot.shard_lease.as_ref().filter(|it| it.0.is_revoked()) else {
                return true;
            };
            slot.actor.iter().for_each(|actor| actor.kill());
            dormant.entry(*shard).or_default().insert(key.clone());
            false
        });
    }

    /// What the actor for `key` starts with, if it is to start. The lock keeps a key from being left
    /// dormant just after its shard was revived.
    pub(crate) fn admit(
        &self,
        key: &Arc<str>,
        sharding: impl FnOnce() -> (Option<ShardLease>, usize),
    ) -> Option<(ShardLease, ChildFamilies)> {
        let SlotTable { slots, dormant, timers, .. } = &mut *self.table.lock();
        let slot = slots.get_mut(key).filter(|slot| slot.actor.is_none())?;
        let (shard_lease, shard) = sharding();
        let Some(shard_lease) = shard_lease else {
            slots.remove(key);
            timers.remove(key);
            dormant.entry(shard).or_default().insert(key.clone());
            return None;
        };
        slot.shard_lease = Some((shard_lease.clone(), shard));
        Some((shard_lease, slot.nested.clone()))
    }

    pub(crate) fn parent_started(&self, parent: ActorRef<ParentMessage>) {
        let mut table = self.table.lock();
        table.parent = Some(parent);
        for key in table.slots.keys() {
            table.tell_parent(ParentMessage::Start(key.clone()));
        }
        if table.for_all.count() > 0 {
            table.tell_parent(ParentMessage::EnqueueAll);
        }
    }

    pub(crate) fn fan_out(&self) {
        let mut table = self.table.lock();
        let causes = mem::take(&mut table.for_all);
        for slot in table.slots.values_mut() {
            slot.wake(|waiting| waiting.extend(&causes));
        }
    }

    pub(crate) fn child_started(&self, key: &str, actor: ActorRef<Wake>, within: &ShardLease) {
        let mut table = self.table.lock();
        match table.slots.get_mut(key).filter(|slot| slot.shard_lease.iter().any(|lease| lease.0.is(within)))
        {
            Some(slot) => {
                let _ = actor.send_message(Wake);
                slot.actor = Some(actor);
            }
            // It was evicted while it started.
            None => actor.kill(),
        }
    }

    pub(crate) fn keep_timer(&self, key: Arc<str>, timer: AbortOnDropHandle<()>) {
        self.table.lock().timers.insert(key, timer);
    }

    pub(crate) fn begin_pass(&self, key: &str) -> Causes {
        self.table.lock().timers.remove(key);
        self.with_slot(key, |slot| {
            slot.passes += 1;
            slot.in_pass = true;
            mem::take(&mut slot.waiting)
        })
    }

    pub(crate) fn end_pass(&self, key: &str) {
        self.with_slot(key, |slot| (slot.in_pass, slot.panics_in_a_row) = (false, 0));
    }

    /// Forgets an actor that wants to stop, unless it was woken meanwhile. Returns whether it may stop.
    pub(crate) fn retire(&self, key: &str) -> bool {
        let mut table = self.table.lock();
        let woken = table.slots.get(key).is_some_and(|slot| slot.waiting.count() > 0);
        !woken && table.slots.remove(key).is_some()
    }

    /// Returns how many times in a row the actor has now panicked, and its shard lease, unless it was evicted.
    pub(crate) fn child_panicked(&self, key: &str, child: ActorId) -> Option<(u32, ShardLease)> {
        self.with_slot(key, |slot| {
            slot.actor.take_if(|actor| actor.get_id() == child)?;
            slot.in_pass = false;
            slot.waiting.push(&Cause::untraced("restarted after a panic"));
            slot.restarts += 1;
            slot.panics_in_a_row += 1;
            Some((slot.panics_in_a_row, slot.shard_lease.clone()?.0))
        })
    }

    fn with_slot<R: Default>(&self, key: &str, change: impl FnOnce(&mut Slot) -> R) -> R {
        self.table.lock().slots.get_mut(key).map(change).unwrap_or_default()
    }
}

pub(crate) enum ParentMessage {
    Start(Arc<str>),
    StartWithPermit(Arc<str>, Permit),
    EnqueueAll,
}

impl ractor::Message for ParentMessage {}

/// The causes wait in the family's table, where later ones can still join them.
pub(crate) struct Wake;

impl ractor::Message for Wake {}

/// The families that one actor has started.
#[derive(Clone, Default)]
pub(crate) struct ChildFamilies(pub(crate) Arc<Mutex<Vec<Started>>>);

/// An actor type, its family and their parent.
pub(crate) type Started = (&'static str, Family, ActorCell);
