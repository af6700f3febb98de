//! Bounded concurrency, shared fairly.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::oneshot;

/// A fair semaphore. It serves its keys round-robin, so one with a long queue delays no other.
#[derive(Clone)]
pub struct Limiter(Arc<Mutex<Permits>>);

/// A permit, given back when dropped.
#[must_use = "dropping it gives the permit back"]
pub struct Permit {
    limiter: Limiter,
    key: Arc<str>,
}

struct Permits {
    total: usize,
    per_key: usize,
    first_is_free: bool,
    running: usize,

    keys: HashMap<Arc<str>, Share>,
    /// The keys with waiters, the longest unserved first.
    queue: VecDeque<Arc<str>>,
}

#[derive(Default)]
struct Share {
    running: usize,
    waiters: VecDeque<oneshot::Sender<Permit>>,
}

impl Limiter {
    /// At most `total` permits at once, and at most `per_key` of them for one key.
    pub fn new(total: usize, per_key: usize) -> Self {
        let (keys, queue) = (HashMap::new(), VecDeque::new());
        Self(Arc::new(Mutex::new(Permits { total, per_key, first_is_free: false, running: 0, keys, queue })))
    }

    /// Lets a key that holds no permit have one even past the total. Use it for work that a key can hang,
    /// so that hung keys cannot stop the rest.
    #[doc(hidden)]
    #[must_use]
    pub fn with_one_for_each_key(self) -> Self {
        self.0.lock().first_is_free = true;
        self
    }

    /// Waits for a permit.
    pub async fn acquire(&self, key: &str) -> Permit {
        let key: Arc<str> = key.into();
        loop {
            let (sender, permit) = oneshot::channel();
            self.change(&key, |permits| {
                let share = permits.keys.entry(key.clone()).or_default();
                if share.waiters.is_empty() {
                    permits.queue.push_back(key.clone());
                }
                share.waiters.push_back(sender);
            });
            if let Ok(permit) = permit.await {
                return permit;
            }
        }
    }

    fn change(&self, key: &str, change: impl FnOnce(&mut Permits)) {
        let mut permits = self.0.lock();
        change(&mut permits);
        let granted: Vec<_> = std::iter::from_fn(|| permits.grant(key)).collect();
        // Outside the lock: the permit of a waiter that has just given up is dropped here.
        drop(permits);
        for (key, waiter) in granted {
            let _ = waiter.send(Permit { limiter: self.clone(), key });
        }
    }
}

impl Permits {
    fn grant(&mut self, changed: &str) -> Option<(Arc<str>, oneshot::Sender<Permit>)> {
        loop {
            let full = self.running >= self.total;

            // Any other key that held no permit has been given its free one already.
            if full && !(self.first_is_free && self.keys.get(changed).is_some_and(|share| share.running == 0))
            {
                return None;
            }
            let most = if full { 1 } else { self.per_key };
            let place = self.queue.iter().position(|key| self.keys[key].running < most)?;
            let key = self.queue.remove(place)?;
            let share = self.keys.get_mut(&key)?;
            let waiter = share.waiters.pop_front()?;
            if !share.waiters.is_empty() {
                self.queue.push_back(key.clone());
            }
            if waiter.is_closed() {
                self.forget_if_idle(&key);
                continue;
            }
            share.running += 1;
            self.running += 1;
            return Some((key, waiter));
        }
    }

    fn forget_if_idle(&mut self, key: &str) {
        if self.keys.get(key).is_some_and(|share| share.running == 0 && share.waiters.is_empty()) {
            self.keys.remove(key);
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.limiter.change(&self.key, |permits| {
            permits.running -= 1;
            permits.keys.entry(self.key.clone()).and_modify(|share| share.running -= 1);
            permits.forget_if_idle(&self.key);
        });
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, future::join_all};

    use super::*;

    #[tokio::test]
    async fn keys_alternate_however_long_one_queue_is() {
        let limiter = Limiter::new(1, 1);
        let order = Mutex::new(String::new());
        join_all(["a", "a", "a", "a", "a", "b", "c", "b"].map(async |key| {
            let _permit = limiter.acquire(key).await;
            order.lock().push_str(key);
            tokio::task::yield_now().await;
        }))
        .await;
        assert_eq!(*order.lock(), "aabcabaa");
        assert!(limiter.0.lock().keys.is_empty());
    }

    #[tokio::test]
    async fn both_bounds_hold_and_a_waiter_that_gave_up_costs_no_permit() {
        let limiter = Limiter::new(3, 2);
        let _a = [limiter.acquire("a").await, limiter.acquire("a").await];
        assert!(limiter.acquire("a").now_or_never().is_none());
        let b = limiter.acquire("b").await;
        assert!(limiter.acquire("c").now_or_never().is_none());
        drop(b);
        assert!(limiter.acquire("d").now_or_never().is_some());
    }

    #[tokio::test]
    async fn hung_keys_leave_each_other_key_one_permit() {
        let limiter = Limiter::new(2, 2).with_one_for_each_key();
        let _hung = [limiter.acquire("a").await, limiter.acquire("a").await];
        let first = limiter.acquire("b").now_or_never();
        assert!(first.is_some());
        let mut second = Box::pin(limiter.acquire("b"));
        assert!(second.as_mut().now_or_never().is_none());
        drop(first);
        assert!(second.now_or_never().is_some());
    }
}
