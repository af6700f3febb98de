//! The queue that statuses wait in: one entry for each object, in which the latest status wins. No I/O.
//!
//! Bad news has writes of its own, and so waits behind nothing else. Word of progress has the fewest, so under load most
//! of it is replaced by its result before it is written.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use sower_runtime::{Limiter, Permit};

use super::status_update::StatusUpdate;

pub(super) struct StatusWriter {
    /// By [`Priority`]. Each limits concurrent writes, per kind.
    permits: [Limiter; 3],
    queue: Mutex<Queue>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Priority {
    Urgent,
    Normal,
    Progress,
}

#[derive(Default)]
struct Queue {
    /// By the object's UID.
    waiting: HashMap<Option<String>, (Ticket, Box<StatusUpdate>)>,
    tickets: u64,
}

/// A place in the queue. It stays when the status that waits there is replaced by one that is as urgent.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Ticket {
    number: u64,
    uid: Option<String>,
    priority: Priority,
    debounce: Duration,
}

impl Default for StatusWriter {
    fn default() -> Self {
        Self {
            permits: [Limiter::new(48, 24), Limiter::new(64, 40), Limiter::new(4, 2)],
            queue: Mutex::default(),
        }
    }
}

impl StatusWriter {
    /// For an update that its actor writes itself. It takes the place of one that waits.
    pub(super) async fn permit(&self, update: &StatusUpdate) -> Option<Permit> {
        self.queue.lock().waiting.remove(&update.object.uid);
        update.status.as_ref()?;
        let priority = if update.is_urgent() { Priority::Urgent } else { Priority::Normal };
        Some(self.permits[priority as usize].acquire(&update.kind.kind).await)
    }

    /// Gives a ticket, unless the update has taken over another's or changes nothing.
    pub(super) fn push(&self, update: StatusUpdate) -> Option<Ticket> {
        // The debounce lets a quick delivery show only its result. Bad news must be out within 2 s all the same.
        let (priority, seconds) = match (update.is_urgent(), update.is_transient()) {
            (true, is_transient) => (Priority::Urgent, u64::from(is_transient)),
            (false, false) => (Priority::Normal, 0),
            (false, true) => (Priority::Progress, 2),
        };
        let (uid, debounce, Queue { waiting, tickets }) =
            (update.object.uid.clone(), Duration::from_secs(seconds), &mut *self.queue.lock());
        let earlier = waiting.remove(&uid).map(|(ticket, _)| ticket);
        update.status.as_ref()?;
        let earlier = earlier.filter(|ticket| (ticket.priority, ticket.debounce) == (priority, debounce));
        *tickets += 1;
        let new = Ticket { number: *tickets, uid: uid.clone(), priority, debounce };
        waiting.insert(uid, (earlier.clone().unwrap_or_else(|| new.clone()), update.into()));
        earlier.is_none().then_some(new)
    }

    /// Waits until it is the turn of `ticket`, and gives the latest update for its object, unless that needs none any more.
    pub(super) async fn pop(&self, ticket: Ticket) -> Option<(Box<StatusUpdate>, Permit)> {
        let is_current = |(waiting, _): &&(Ticket, _)| *waiting == ticket;
        tokio::time::sleep(ticket.debounce).await;
        let kind = self.queue.lock().waiting.get(&ticket.uid).filter(is_current)?.1.kind.kind.clone();
        let permit = self.permits[ticket.priority as usize].acquire(&kind).await;
        let waiting = &mut self.queue.lock().waiting;
        waiting.get(&ticket.uid).filter(is_current)?;
        let (_, update) = waiting.remove(&ticket.uid)?;
        (!update.is_overtaken.as_ref().is_some_and(|check| check())).then_some((update, permit))
    }
}

#[cfg(test)]
mod tests {
    use sower_proto::{
        Reported, Seed, SeedSpec, SeedStatus,
        condition::{self, Verdict},
    };
    use tokio::time::{Instant, timeout};

    use super::*;

    /// Has the Seed `name`, which says `said`, say `now`.
    fn update(name: &str, said: &Verdict, now: &Verdict) -> StatusUpdate {
        let (mut seed, mut before) = (Seed::new(name, SeedSpec::default()), SeedStatus::default());
        seed.metadata.uid = Some(name.to_owned());
        Seed::observe(
            &mut before,
            None,
            condition::conditions(said, &[], &[], None, jiff::Timestamp::UNIX_EPOCH),
        );
        StatusUpdate::new::<Seed>(&seed.metadata, Some(&before), now, &[], SeedStatus::default())
    }

    fn ready() -> Verdict {
        Verdict::ready("Installed", "")
    }

    fn pending(message: &str) -> Verdict {
        Verdict::reconciling("Pending", message)
    }

    #[tokio::test(start_paused = true)]
    async fn the_latest_status_is_written_when_the_first_was_due() {
        let (writer, begun) = (StatusWriter::default(), Instant::now());
        let ticket = writer.push(update("a", &ready(), &pending("first"))).unwrap();
        assert!(writer.push(update("a", &ready(), &pending("second"))).is_none());
        let (written, _permit) = writer.pop(ticket).await.unwrap();
        assert!(written.status.unwrap().get().contains("second"));
        assert_eq!(begun.elapsed(), Duration::from_secs(1));
    }

    #[tokio::test(start_paused = true)]
    async fn a_delivery_that_ends_within_the_debounce_writes_nothing() {
        let writer = StatusWriter::default();
        let ticket = writer.push(update("a", &ready(), &pending(""))).unwrap();
        assert!(writer.push(update("a", &ready(), &ready())).is_none());
        assert!(writer.pop(ticket).await.is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn a_status_that_has_been_overtaken_while_it_waited_is_dropped() {
        for is_overtaken in [false, true] {
            let writer = StatusWriter::default();
            let ticket =
                writer.push(update("a", &ready(), &pending("")).unless(move || is_overtaken)).unwrap();
            assert_eq!(writer.pop(ticket).await.is_none(), is_overtaken);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn bad_news_passes_all_that_waits() {
        let (writer, mut in_flight, ever) = (StatusWriter::default(), Vec::new(), Duration::from_hours(1));
        for now in [ready(), pending("further")] {
            for number in 0.. {
                let ticket =
                    writer.push(update(&format!("{}-{number}", now.reason), &pending(""), &now)).unwrap();
                let Ok(popped) = timeout(ever, writer.pop(ticket)).await else { break };
                in_flight.push(popped);
            }
        }
        let ticket = writer.push(update("a", &ready(), &Verdict::stalled("Unreachable", ""))).unwrap();
        assert!(timeout(Duration::from_millis(1), writer.pop(ticket)).await.unwrap().is_some());
    }
}
