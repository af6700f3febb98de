//! The address of a parent and its children. Wake-ups coalesce here, before they reach a mailbox,
//! because ractor's mailboxes are unbounded.

use std::{collections::HashMap, mem, sync::Arc};

use parking_lot::Mutex;
use ractor::ActorRef;

use crate::{Cause, Causes, child::Wake, parent::ParentMessage};

/// Wakes the actors of one type, by key. It can be used before the parent runs: wake-ups wait for it.
#[derive(Clone, Default)]
pub struct Family {
    table: Arc<Mutex<Table>>,
}

/// What one actor has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ActorStats {
    /// Passes begun.
    pub passes: u64,
    /// Panics.
    pub restarts: u64,
    /// Whether a pass is running or waiting to run.
    pub busy: bool,
}

#[derive(Default)]
struct Table {
    parent: Option<ActorRef<ParentMessage>>,
    slots: HashMap<Arc<str>, Slot>,
    /// Not empty while an `EnqueueAll` is in the parent's mailbox.
    for_all: Causes,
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
}

impl Slot {
    fn wake(&mut self, add: impl FnOnce(&mut Causes)) {
        if let (Some(actor), 0) = (&self.actor, self.waiting.count()) {
            // A dead actor's causes stay here for its successor.
            let _ = actor.send_message(Wake);
        }
        add(&mut self.waiting);
    }
}

impl Table {
    fn tell_parent(&self, message: ParentMessage) {
        if let Some(parent) = &self.parent {
            // A parent that has stopped has no use for it.
            let _ = parent.send_message(message);
        }
    }
}

impl Family {
    /// Has the actor for `key` run a pass soon, and starts it if there is none.
    pub fn wake(&self, key: &str, cause: &Cause) {
        let mut table = self.table.lock();
        if let Some(slot) = table.slots.get_mut(key) {
            return slot.wake(|waiting| waiting.push(cause));
        }
        let key: Arc<str> = key.into();
        table.slots.entry(key.clone()).or_default().waiting.push(cause);
        table.tell_parent(ParentMessage::Start(key));
    }

    /// Wakes every actor that exists, through one message to the parent.
    pub fn enqueue_all(&self, cause: &Cause) {
        let mut table = self.table.lock();
        if table.for_all.count() == 0 {
            table.tell_parent(ParentMessage::EnqueueAll);
        }
        table.for_all.push(cause);
    }

    /// The figures of the actor for `key`, if there is one.
    pub fn stats(&self, key: &str) -> Option<ActorStats> {
        let table = self.table.lock();
        table.slots.get(key).map(|slot| ActorStats {
            passes: slot.passes,
            restarts: slot.restarts,
            busy: slot.in_pass || slot.waiting.count() + table.for_all.count() > 0,
        })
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

    pub(crate) fn child_started(&self, key: &str, actor: ActorRef<Wake>) {
        self.with_slot(key, |slot| {
            let _ = actor.send_message(Wake);
            slot.actor = Some(actor);
        });
    }

    pub(crate) fn begin_pass(&self, key: &str) -> Causes {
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

    /// Returns how many times in a row the actor has now panicked.
    pub(crate) fn child_panicked(&self, key: &str) -> u32 {
        self.with_slot(key, |slot| {
            slot.actor = None;
            slot.in_pass = false;
            slot.waiting.push(&Cause::untraced("restarted after a panic"));
            slot.restarts += 1;
            slot.panics_in_a_row += 1;
            slot.panics_in_a_row
        })
    }

    fn with_slot<R: Default>(&self, key: &str, change: impl FnOnce(&mut Slot) -> R) -> R {
        self.table.lock().slots.get_mut(key).map(change).unwrap_or_default()
    }
}
