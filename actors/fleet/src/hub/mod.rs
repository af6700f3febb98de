//! The hub: its index, the watches that feed it, and writes to it.

mod concern;
mod events;
mod mirror;
pub(crate) mod origin;
mod read;
mod route;
mod setup;
mod wake;
mod watcher;
mod write;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use kube::{Client, Resource};
use parking_lot::RwLock;
use sower_plan::{Definitions, Entry, Index};
use sower_proto::{ObjectMeta, Time, condition::Verdict, push::Reporter};
use sower_runtime::{Cause, Limiter, trace};
use tokio::sync::watch;

pub use self::mirror::Mirror;
pub(crate) use self::{
    concern::put,
    events::{Severity, record_event},
    read::{entry, key, slim},
    route::take_added,
    setup::{install_crd, prepare},
    wake::SWEEP_AFTER,
    watcher::{Event, Watcher},
    write::{Stale, by_sower, crashing, finalizer_patch, is_stale, posted_by_sower, refusal, unless_stale},
};
use crate::AddedSource;

/// The kinds that are watched, besides the added sources.
pub(crate) const KINDS: [&str; 16] = [
    "Seed",
    "Configuration",
    "Package",
    "PackageRevision",
    "Installation",
    "Secret",
    "Registration",
    "Shoot",
    "BackupBucket",
    "BackupEntry",
    "ModuleTemplate",
    "ModuleSet",
    "Watcher",
    "Placement",
    "Assignment",
    "Strategy",
];
/// How long a write waits to be seen in the index.
const CATCH_UP: Duration = Duration::from_secs(5);

pub(crate) struct Hub {
    pub(crate) client: Client,
    pub(crate) sources: Vec<AddedSource>,
    state: RwLock<State>,
    /// Turns at writing a status, by kind. With one in flight for every seed, most would pass their deadline.
    statuses: Limiter,
    /// The newest `resourceVersion` in the index, by kind.
    newest: HashMap<&'static str, watch::Sender<u64>>,
}

#[derive(Default)]
pub(crate) struct State {
    index: Index,

    /// The kinds that have been listed in full, and whether their watch still works.
    listed: HashMap<&'static str, bool>,
    /// The kinds whose list the hub refuses, and why.
    refused: BTreeMap<&'static str, String>,
    /// When a list last ended. Statuses from before that may be out of date.
    listed_at: Timestamp,
    /// How many objects have been deleted since the keys of other replicas were last swept.
    deleted: usize,
    origins: origin::Origins,
}

impl State {
    fn is_complete(&self) -> bool {
        self.listed.len() == KINDS.len() + self.index.added.len()
    }
}

impl Hub {
    pub(crate) fn new(client: Client, sources: &[AddedSource]) -> Self {
        let kinds = KINDS.into_iter().chain(sources.iter().map(AddedSource::kind));
        Self {
            client,
            sources: sources.to_vec(),
            state: RwLock::default(),
            statuses: Limiter::new(48, 24),
            newest: kinds.map(|kind| (kind, watch::Sender::new(0))).collect(),
        }
    }

    /// Reads the index. Gives `None` until every kind has been listed, as absence means nothing before
    /// that; all actors are woken when it has.
    pub(crate) fn view<R>(&self, read: impl FnOnce(&Index) -> R) -> Option<R> {
        let state = self.state.read();
        state.is_complete().then(|| read(&state.index))
    }

    /// Returns whether that is a change.
    pub(crate) fn set_listener(&self, listener: Reporter) -> bool {
        self.state.write().index.listener.replace(listener.clone()) != Some(listener)
    }

    pub(crate) fn definitions(&self) -> Definitions {
        self.state.read().index.definitions.clone()
    }

    pub(crate) fn set_definition(&self, kind: &str, made_at: Option<Time>) {
        self.state.write().index.definitions.0.insert(kind.to_owned(), made_at);
    }

    pub(crate) fn secret(&self, name: &str) -> Option<Arc<ObjectMeta>> {
        self.state.read().index.secrets.as_ref()?.all().get(name)?.clone().ok()
    }

    /// What cannot be known for now, if the hub refuses to list a kind.
    pub(crate) fn blind_spot(&self) -> Option<Verdict> {
        let state = self.state.read();
        let (kind, why) = state.refused.first_key_value()?;
        let message = format!("cannot list {kind}s on the hub: {why}; nothing is removed until sower can");
        Some(Verdict::stalled("InputUnknown", message))
    }

    /// Since when every watch has been working; `None` while one is not.
    pub(crate) fn current_since(&self) -> Option<Timestamp> {
        self.is_current().then(|| self.state.read().listed_at)
    }

    pub(crate) fn is_current(&self) -> bool {
        let state = self.state.read();
        state.is_complete() && state.listed.values().all(|works| *works)
    }

    /// Whether a watch has broken, and its kind is about to be listed again.
    pub(crate) fn is_relisting(&self) -> bool {
        let state = self.state.read();
        state.listed.iter().any(|(kind, works)| !works && !state.refused.contains_key(kind))
    }

    /// The cause for a change that the watches of the actor type `observer` have seen.
    pub(crate) fn cause(&self, observer: &str, kind: &str, of: &ObjectMeta, exists: bool) -> Cause {
        let what = change_of(kind, &key(of), exists);
        if !trace::is_on() {
            return Cause::untraced(&what);
        }
        let origins = &mut self.state.write().origins;
        let origin = origins.trace(&format!("{observer}/{kind}"), of, None, exists);
        origins.cause(origin, what)
    }

    /// Waits for the index to show a write, so that the next pass does not make it again.
    pub(crate) async fn catch_up<K: Resource<DynamicType = ()>>(&self, version: Option<&str>) {
        let version = version.and_then(|version| version.parse::<u64>().ok());
        // Another group may have a kind of the same name.
        let is_watched = ["", "sower.dev"].contains(&&*K::group(&())) || !KINDS.contains(&&*K::kind(&()));
        if let Some((version, newest)) = version.zip(self.newest.get(&*K::kind(&()))).filter(|_| is_watched) {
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

fn change_of(kind: &str, name: &str, exists: bool) -> String {
    format!("{kind} {name} {}", if exists { "changed" } else { "was deleted" })
}
