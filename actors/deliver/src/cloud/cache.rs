//! Keeps each token until shortly before it ends. Of many who ask at once, one fetches it.

use std::{collections::BTreeMap, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

/// A token is renewed this long before it ends, or halfway there if it is short-lived.
const MARGIN: SignedDuration = SignedDuration::from_mins(5);
/// After a failure nobody asks again for so long, or a fleet would flood an endpoint that is down.
const AFTER_A_FAILURE: SignedDuration = SignedDuration::from_secs(2);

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

/// The last answer, and until when it is given.
type Entry<T> = Option<(Result<Expiring<T>, String>, Timestamp)>;

pub(super) struct Cache<T>(Mutex<BTreeMap<String, Arc<tokio::sync::Mutex<Entry<T>>>>>);

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Cache<T> {
    /// While `fetch` fails, the last one serves until it really ends.
    pub(super) async fn get(
        &self,
        key: &str,
        fetch: impl Future<Output = Result<Expiring<T>, String>>,
    ) -> Result<Expiring<T>, String> {
        let entry = self.0.lock().entry(key.to_owned()).or_default().clone();
        let mut entry = entry.lock().await;
        if let Some((known, _)) = entry.as_ref().filter(|(_, until)| Timestamp::now() < *until) {
            return known.clone();
        }
        let (fetched, now) = (fetch.await, Timestamp::now());
        let answer = fetched.or_else(|why| {
            let last = entry.take().and_then(|it| it.0.ok()).filter(|it| now < it.ends_at).ok_or(why)?;
            Ok(Expiring { renew_at: last.ends_at.min(now + AFTER_A_FAILURE), ..last })
        });
        let until = answer.as_ref().map_or(now + AFTER_A_FAILURE, |it| it.renew_at);
        entry.insert((answer, until)).0.clone()
    }

    /// Leaves alone one that is being fetched, and a failure.
    pub(super) fn forget(&self, key: &str) {
        if let Some(mut entry) = self.0.lock().get(key).and_then(|it| it.try_lock().ok()) {
            entry.take_if(|(known, _)| known.is_ok());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;

    #[tokio::test]
    async fn a_token_is_renewed_before_it_ends_and_outlasts_a_failed_renewal() {
        let (cache, now) = (Cache::default(), Timestamp::now());
        let get = async |key, answer: Result<Expiring<u8>, &str>| {
            cache.get(key, ready(answer.map_err(str::to_owned))).await.map(|it| it.value)
        };
        let hour = Expiring::lasting(1, 3600);
        assert_eq!(hour.renew_at.duration_until(hour.ends_at), MARGIN);
        let due = Expiring { renew_at: now, ..hour.clone() };
        for (key, first, second, expected) in [
            ("fresh", hour, Ok(Expiring::lasting(2, 3600)), Ok(1)),
            ("due", due.clone(), Ok(Expiring::lasting(2, 3600)), Ok(2)),
            ("due in an outage", due, Err("down"), Ok(1)),
            ("over", Expiring::until(1, now), Err("down"), Err("down".to_owned())),
        ] {
            assert_eq!((get(key, Ok(first)).await, get(key, second).await), (Ok(1), expected), "{key}");
        }
        cache.forget("fresh");
        assert_eq!(get("fresh", Ok(Expiring::lasting(3, 3600))).await, Ok(3));
    }
}
