//! The hub: its index, the watches that feed it, and writes to it.

mod events;
mod read;
mod route;
mod setup;
mod watcher;
mod write;

use std::{collections::HashMap, time::Duration};

use kube::{Client, Resource};
use parking_lot::RwLock;
use sower_plan::{Entry, Index};
use sower_proto::ObjectMeta;
use tokio::sync::watch;

pub(crate) use self::{
    events::Severity,
    setup::prepare,
    watcher::Watcher,
    write::{Stale, is_stale, unless_stale},
};

/// The kinds that are watched.
const KINDS: [&str; 6] = ["Seed", "Configuration", "Package", "PackageRevision", "Installation", "Secret"];
/// How long a write waits to be seen in the index.
const CATCH_UP: Duration = Duration::from_secs(5);

pub(crate) struct Hub {
    pub(crate) client: Client,
    state: RwLock<State>,
    /// The newest `resourceVersion` in the index, by kind.
    newest: HashMap<&'static str, watch::Sender<u64>>,
}

#[derive(Default)]
struct State {
    index: Index,
    /// The `resourceVersion` of each Secret in sower's namespace. Their data is never watched.
    secrets: HashMap<String, String>,
    /// The kinds that have been listed in full, and whether their watch still works.
    listed: HashMap<&'static str, bool>,
}

impl State {
    fn is_complete(&self) -> bool {
        self.listed.len() == KINDS.len()
    }
}

impl Hub {
    pub(crate) fn new(client: Client) -> Self {
        Self {
            client,
            state: RwLock::default(),
            newest: KINDS.map(|kind| (kind, watch::Sender::new(0))).into(),
        }
    }

    /// Reads the index. Gives `None` until every kind has been listed, as absence means nothing before
    /// that; all actors are woken when it has.
    pub(crate) fn view<R>(&self, read: impl FnOnce(&Index) -> R) -> Option<R> {
        let state = self.state.read();
        state.is_complete().then(|| read(&state.index))
    }

    pub(crate) fn secret_version(&self, name: &str) -> Option<String> {
        self.state.read().secrets.get(name).cloned()
    }

    pub(crate) fn is_current(&self) -> bool {
        let state = self.state.read();
        state.is_complete() && state.listed.values().all(|works| *works)
    }

    /// Waits for the index to show a write, so that the next pass does not make it again.
    async fn catch_up<K: Resource<DynamicType = ()>>(&self, version: Option<&str>) {
        let version = version.and_then(|version| version.parse::<u64>().ok());
        if let Some((version, newest)) = version.zip(self.newest.get(&*K::kind(&()))) {
            let mut newest = newest.subscribe();
            // A late index costs a refused write at worst: each carries a precondition.
            let _ = tokio::time::timeout(CATCH_UP, newest.wait_for(|newest| *newest >= version)).await;
        }
    }
}

/// The metadata of an object, whether or not the rest could be read.
pub(crate) fn metadata<K: Resource>(entry: &Entry<K>) -> &ObjectMeta {
    entry.as_ref().map_or_else(|unreadable| &unreadable.metadata, |object| object.meta())
}
