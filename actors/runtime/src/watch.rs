//! A watch that backs off while it fails and misses no delete.

use std::{
    collections::{HashSet, VecDeque},
    fmt::Debug,
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use kube::{
    Api,
    api::{ListParams, ObjectMeta},
    runtime::watcher::{self, Event},
};
use serde::de::DeserializeOwned;
use tokio::{sync::Notify, time::Instant};

use crate::{
    Backoff, Decoded, decoded,
    raw::{Collection, Events, Raw},
};

const RELIST: Backoff = Backoff { first: Duration::from_millis(200), most: Duration::from_secs(30) };
/// A watch that lasted this long has its earlier failures forgotten. A good list is not enough: the
/// watch after it may be refused every time.
const SOUND_AFTER: Duration = Duration::from_mins(1);

/// What a watch reports.
#[derive(Debug)]
pub enum Change<K> {
    /// An object as it is now. After a relist it may not have changed.
    Applied(Decoded<K>),
    /// An object is gone. If a relist found that out, only its name and namespace are set.
    Deleted(Box<ObjectMeta>),
    /// Every object has been reported, and every delete up to now.
    Synced,
    /// The watch broke. It lists again after a backoff, and says `Synced` when it has.
    Failed(watcher::Error),
}

impl<K> Change<K> {
    /// The same change, with the object as `convert` makes it.
    pub fn map<T>(self, convert: impl FnOnce(K) -> T) -> Change<T> {
        match self {
            Self::Applied(Decoded(object)) => Change::Applied(Decoded(object.map(convert))),
            Self::Deleted(metadata) => Change::Deleted(metadata),
            Self::Synced => Change::Synced,
            Self::Failed(error) => Change::Failed(error),
        }
    }
}

/// A watch whose list comes from the server's watch cache. That may be a moment behind, as any watch may be, and spares the
/// server the decoding of every object of the kind.
#[doc(hidden)]
pub fn from_watch_cache() -> watcher::Config {
    // With a page size, kube would not ask for the cache.
    watcher::Config { page_size: None, ..watcher::Config::default().any_semantic() }
}

/// Lists all that `params` select, in pages, so that no answer grows with the fleet.
pub async fn list_all<K: Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
    params: ListParams,
) -> kube::Result<Vec<K>> {
    let mut all = Vec::new();
    list_each(api, params, |object| all.push(object)).await.map(|()| all)
}

/// Likewise, but holds one page at a time.
#[doc(hidden)]
pub async fn list_each<K: Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
    mut params: ListParams,
    mut each: impl FnMut(K),
) -> kube::Result<()> {
    params.limit.get_or_insert(500);
    loop {
        let page = api.list(&params).await?;
        for object in page.items {
            each(object);
            // `each` may run a user's expression.
            tokio::task::coop::consume_budget().await;
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(());
        }
    }
}

impl Change<Raw> {
    pub(crate) fn decode<K: DeserializeOwned>(self) -> Change<K> {
        match self {
            Self::Applied(Decoded(raw)) => {
                Change::Applied(raw.map_or_else(|bad| Decoded(Err(bad)), Decoded::from_raw))
            }
            Self::Deleted(metadata) => Change::Deleted(metadata),
            Self::Synced => Change::Synced,
            Self::Failed(error) => Change::Failed(error),
        }
    }
}

pub(crate) struct Watcher {
    collection: Collection,
    events: Option<Events>,
    opened: Instant,
    failures: u32,
    known_objects: KnownObjects,
    hurry: Arc<Notify>,
}

impl Watcher {
    pub(crate) fn new(collection: Collection) -> Self {
        Self {
            collection,
            events: None,
            opened: Instant::now(),
            failures: 0,
            known_objects: KnownObjects::default(),
            hurry: Arc::default(),
        }
    }

    /// Ends a backoff when notified.
    pub(crate) fn hurry(&self) -> Arc<Notify> {
        self.hurry.clone()
    }

    pub(crate) fn progress(&self) -> Progress {
        let KnownObjects { known, changes, newest, is_listing, has_listed, .. } = &self.known_objects;
        match has_listed {
            false if self.failures > 0 => Progress::Blind,
            true if !is_listing && changes.is_empty() => Progress::At { newest: *newest, count: known.len() },
            _ => Progress::Between,
        }
    }

    pub(crate) async fn next(&mut self) -> Change<Raw> {
        loop {
            if let Some(change) = self.known_objects.changes.pop_front() {
                return change;
            }
            match self.events().await.next().await {
                Some(Ok(event)) => self.known_objects.take(event),
                // Resuming could skip an event that failed to parse, or wait on a restored etcd for a
                // version that it has not reached. A new list is always right.
                Some(Err(error)) => {
                    self.failures = if self.opened.elapsed() > SOUND_AFTER { 1 } else { self.failures + 1 };
                    self.events = None;
                    return Change::Failed(error);
                }
                None => self.events = None,
            }
        }
    }

    async fn events(&mut self) -> &mut Events {
        if self.events.is_none() && self.failures > 0 {
            let _ = tokio::time::timeout(RELIST.delay(self.failures), self.hurry.notified()).await;
        }
        self.events.get_or_insert_with(|| {
            self.opened = Instant::now();
            self.collection.events()
        })
    }
}

type Name = (Option<String>, Option<String>);

/// Remembers which objects exist, because a relist says nothing of those that vanished before it.
#[derive(Default)]
struct KnownObjects {
    known: HashSet<Name>,
    /// The known objects that the list under way has not named yet.
    unlisted: HashSet<Name>,
    changes: VecDeque<Change<Raw>>,
    /// The highest version since the last list began.
    newest: u64,
    is_listing: bool,
    has_listed: bool,
}

impl KnownObjects {
    fn take(&mut self, event: Event<Raw>) {
        let name = |object: &Raw| (object.metadata.namespace.clone(), object.metadata.name.clone());
        if let Event::InitApply(object) | Event::Apply(object) | Event::Delete(object) = &event {
            let version = object.metadata.resource_version.as_ref().and_then(|version| version.parse().ok());
            self.newest = self.newest.max(version.unwrap_or_default());
        }
        match event {
            Event::Init => {
                self.unlisted.clone_from(&self.known);
                (self.newest, self.is_listing) = (0, true);
            }
            Event::InitApply(object) | Event::Apply(object) => {
                let name = name(&object);
                self.unlisted.remove(&name);
                self.known.insert(name);
                self.changes.push_back(Change::Applied(Decoded(Ok(object))));
            }
            Event::Delete(object) => {
                self.known.remove(&name(&object));
                let metadata = decoded::metadata(&object.json).unwrap_or(object.metadata);
                self.changes.push_back(Change::Deleted(Box::new(metadata)));
            }
            Event::InitDone => {
                for gone in std::mem::take(&mut self.unlisted) {
                    self.known.remove(&gone);
                    let metadata = ObjectMeta { namespace: gone.0, name: gone.1, ..ObjectMeta::default() };
                    self.changes.push_back(Change::Deleted(Box::new(metadata)));
                }
                (self.is_listing, self.has_listed) = (false, true);
                self.changes.push_back(Change::Synced);
            }
        }
    }
}

/// How far a watch is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Progress {
    /// It is listing, or has events in hand.
    #[default]
    Between,
    /// It has failed, and has never listed. So nothing rests on what it has said.
    Blind,
    /// It has reported `count` objects, and every change up to the version `newest`.
    At { newest: u64, count: usize },
}

#[cfg(test)]
mod tests {

    use super::*;

    fn listed(name: &str) -> Event<Raw> {
        let metadata = ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() };
        Event::InitApply(Raw { metadata, json: Box::default() })
    }

    fn deleted_by(events: impl IntoIterator<Item = Event<Raw>>) -> Vec<String> {
        let mut known_objects = KnownObjects::default();
        events.into_iter().for_each(|event| known_objects.take(event));
        let names = known_objects.changes.into_iter().filter_map(|change| match change {
            Change::Deleted(metadata) => metadata.name,
            _ => None,
        });
        names.collect()
    }

    #[test]
    fn a_relist_reports_what_vanished_once() {
        let first = [Event::Init, listed("a"), listed("b"), Event::InitDone];
        let again = || [Event::Init, listed("a"), Event::InitDone];
        assert_eq!(deleted_by(first.into_iter().chain(again()).chain(again())), ["b"]);
    }

    #[test]
    fn a_list_that_broke_off_deletes_nothing() {
        let first = [Event::Init, listed("a"), listed("b"), Event::InitDone];
        let broken = [Event::Init, listed("a")];
        let whole = [Event::Init, listed("a"), listed("b"), Event::InitDone];
        assert!(deleted_by(first.into_iter().chain(broken).chain(whole)).is_empty());
    }
}
