//! Until when this replica may write.

use std::time::{Duration, Instant, SystemTime};

use tokio::sync::watch;

/// Says whether the replica's Lease still holds. Ask it before each write.
#[derive(Clone, Default)]
pub struct Fence(watch::Sender<Option<Term>>);

/// What one renewal grants. It counts from before the request, and others count from after it.
#[derive(Clone, Copy)]
pub(super) struct Term {
    asked: (Instant, SystemTime),
    length: Duration,
}

impl Term {
    pub(super) fn from_now(length: Duration) -> Self {
        Self { asked: (Instant::now(), SystemTime::now()), length }
    }

    /// The monotonic clock stands still while a machine is suspended, and the other can be set back.
    pub(super) fn age(self) -> Duration {
        self.asked.0.elapsed().max(self.asked.1.elapsed().unwrap_or_default())
    }

    /// A tenth is kept back, for clocks that run at different rates and for a write's way to its server.
    fn left(self) -> Duration {
        (self.length * 9 / 10).saturating_sub(self.age())
    }
}

impl Fence {
    /// How long a write that begins now may take. While the Lease is about to run out, or has, this waits
    /// for it to be renewed. An actor whose shard is lost meanwhile is ended first.
    pub async fn admit(&self) -> Duration {
        let mut terms = self.0.subscribe();
        loop {
            let term = *terms.borrow_and_update();
            match term.map(|term| (term.left(), term.length)) {
                Some((left, length)) if left > length / 10 => return left,
                _ => drop(terms.changed().await),
            }
        }
    }

    /// Waits while a renewal is overdue, and the Lease has not run out. Requests that wait for this leave a busy hub to that renewal.
    #[doc(hidden)]
    pub async fn give_way(&self) {
        let is_overdue = |term: Term| term.age() > term.length * 4 / 10;
        drop(self.0.subscribe().wait_for(|term| !term.is_some_and(is_overdue)).await);
    }

    /// Whether the Lease holds now.
    pub fn is_open(&self) -> bool {
        self.term().is_some_and(|it| !it.left().is_zero())
    }

    pub(super) fn term(&self) -> Option<Term> {
        *self.0.borrow()
    }

    pub(super) fn set(&self, term: Option<Term>) {
        self.0.send_replace(term);
    }

    /// Resolves when a term has run out, and closes the fence.
    pub(super) async fn lapsed(&self) {
        let mut terms = self.0.subscribe();
        while !self.0.send_if_modified(|term| term.take_if(|it| it.left().is_zero()).is_some()) {
            let left = terms.borrow_and_update().map_or(Duration::MAX, Term::left);
            let _ = tokio::time::timeout(left, terms.changed()).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn no_write_begins_late_or_outlasts_the_lease_by_either_clock() {
        let (fence, length) = (Fence::default(), Duration::from_secs(100));
        let admitted = |monotonic, wall| {
            let [monotonic, wall] = [monotonic, wall].map(Duration::from_secs);
            let asked = (Instant::now().checked_sub(monotonic).unwrap(), SystemTime::now() - wall);
            fence.set(Some(Term { asked, length }));
            fence.admit().now_or_never().map(|left| left.as_secs().div_ceil(10) * 10)
        };
        assert_eq!([admitted(0, 0), admitted(0, 50), admitted(0, 85)], [Some(90), Some(40), None]);
        let old = Instant::now().checked_sub(Duration::from_secs(1)).unwrap();
        fence.set(Some(Term { asked: (old, SystemTime::now()), length: Duration::from_secs(1) }));
        assert!(fence.admit().now_or_never().is_none() && !fence.is_open());
    }

    #[test]
    fn requests_give_way_from_when_a_renewal_is_overdue_until_it_is_made_or_too_late() {
        let (fence, length) = (Fence::default(), Duration::from_secs(100));
        let aged = |seconds| {
            Some(Term { asked: (Instant::now(), SystemTime::now() - Duration::from_secs(seconds)), length })
        };
        for next in [aged(30), None] {
            fence.set(aged(50));
            let mut waiting = Box::pin(fence.give_way());
            assert!(waiting.as_mut().now_or_never().is_none());
            fence.set(next);
            assert!(waiting.now_or_never().is_some());
        }
    }
}
