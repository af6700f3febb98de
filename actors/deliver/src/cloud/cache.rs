//! Keeps each token until shortly before it ends. Of many who ask at once, one fetches it.

use std::{collections::BTreeMap, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

/// A token is renewed this long before it ends, or halfway there if it is short-lived.
const MARGIN: SignedDuration = SignedDuration::from_mins(5);
/// The least time between two fetches, or a fleet would flood a service that is down, or whose tokens one cluster refuses.
const PAUSE: SignedDuration = SignedDuration::from_secs(3);

/// A credential and its times.
#[derive(Clone)]
pub(crate) struct Expiring<T> {
    pub(crate) value: T,
    pub(crate) renew_at: Timestamp,
    pub(super) ends_at: Timestamp,
}

impl<T> Expiring<T> {
    pub(super) fn until(value: T, ends_at: Timestamp) -> Self {
        let margin = MARGIN.min(Timestamp::now().duration_until(ends_at) / 2).max(SignedDuration::ZERO);
        Self { value, renew_at: ends_at.checked_sub(margin).unwrap_or(ends_at), ends_at }
    }

    pub(super) fn lasting(value: T, seconds: i64) -> Self {
        let end = Timestamp::now().checked_add(SignedDuration::from_secs(seconds));
        Self::until(value, end.unwrap_or(Timestamp::MAX))
    }
}

struct Entry<T> {
    last: Result<Expiring<T>, String>,
    /// No fetch begins before this.
    not_before: Timestamp,
    fetching: Arc<tokio::sync::Mutex<()>>,
}

impl<T: Clone> Entry<T> {
    /// The last one, unless it has really ended. One that is due says when to ask again.
    fn valid(&self) -> Option<Expiring<T>> {
        let last = self.last.clone().ok().filter(|it| Timestamp::now() < it.ends_at)?;
        Some(Expiring { renew_at: last.renew_at.max(self.not_before).min(last.ends_at), ..last })
    }
}

pub(super) struct Cache<T>(Mutex<BTreeMap<String, Entry<T>>>);

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Cache<T> {
    /// While `fetch` fails or hangs, the last one serves until it really ends.
    pub(super) async fn get(
        &self,
        key: &str,
        fetch: impl Future<Output = Result<Expiring<T>, String>>,
    ) -> Result<Expiring<T>, String> {
        let (valid, fetching) = self.with(key, |entry| (entry.valid(), entry.fetching.clone()));
        let _turn = match (valid, fetching.try_lock()) {
            (_, Ok(turn)) => turn,
            (Some(valid), Err(_)) => return Ok(valid),
            (None, Err(_)) => fetching.lock().await,
        };
        let known = self.with(key, |entry| {
            let now = Timestamp::now();
            match (entry.valid(), &entry.last) {
                (Some(valid), _) if now < valid.renew_at => Some(Ok(valid)),
                (None, Err(why)) if now < entry.not_before => Some(Err(why.clone())),
                // Now, as the caller may not wait for the end.
                _ => {
                    entry.not_before = now + PAUSE;
                    None
                }
            }
        });
        if let Some(known) = known {
            return known;
        }
        let fetched = fetch.await;
        self.with(key, |entry| {
            entry.not_before = Timestamp::now() + PAUSE;
            if fetched.is_ok() || entry.valid().is_none() {
                entry.last = fetched;
            }
            entry.valid().map_or_else(|| entry.last.clone(), Ok)
        })
    }

    /// Has it renewed soon. It still serves if that fails, as those who have refused it may be the only ones.
    pub(super) fn doubt(&self, key: &str) {
        self.with(key, |entry| entry.last.iter_mut().for_each(|last| last.renew_at = Timestamp::MIN));
    }

    fn with<R>(&self, key: &str, work: impl FnOnce(&mut Entry<T>) -> R) -> R {
        let new = || Entry {
            last: Err("its service does not answer".to_owned()),
            not_before: Timestamp::MIN,
            fetching: Arc::default(),
        };
        work(self.0.lock().entry(key.to_owned()).or_insert_with(new))
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_token_is_renewed_before_it_ends_and_outlasts_a_failed_renewal() {
        let (cache, now) = (Cache::default(), Timestamp::now());
        let get = async |key, answer: Result<Expiring<u8>, &str>| {
            cache.get(key, ready(answer.map_err(str::to_owned))).await.map(|it| it.value)
        };
        let pass_the_pause = |key| cache.with(key, |entry| entry.not_before = now);
        let hour = Expiring::lasting(1, 3600);
        assert_eq!(hour.renew_at.duration_until(hour.ends_at), MARGIN);
        let due = Expiring { renew_at: now, ..hour.clone() };
        for (key, first, second, expected) in [
            ("fresh", hour, Ok(Expiring::lasting(2, 3600)), Ok(1)),
            ("due", due.clone(), Ok(Expiring::lasting(2, 3600)), Ok(2)),
            ("due in an outage", due, Err("down"), Ok(1)),
            ("over", Expiring::until(1, now), Err("down"), Err("down".to_owned())),
        ] {
            assert_eq!(get(key, Ok(first)).await, Ok(1));
            pass_the_pause(key);
            assert_eq!(get(key, second).await, expected, "{key}");
        }

        let next = || Ok(Expiring::lasting(3, 3600));
        cache.doubt("due");
        assert_eq!(get("due", next()).await, Ok(2), "it has just been fetched");
        pass_the_pause("due");
        let mut hanging = Box::pin(cache.get("due", pending()));
        assert!((&mut hanging).now_or_never().is_none());
        assert_eq!(get("due", next()).await, Ok(2), "nobody waits for a renewal");
        drop(hanging);
        assert_eq!(get("due", next()).await, Ok(2), "nor at once for another");
        pass_the_pause("due");
        assert_eq!(get("due", next()).await, Ok(3));
    }
}
