//! The index and the plans, and how far the watches that feed them can be trusted.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Deref,
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use kube::api::ApiResource;
use parking_lot::RwLock;
use sower_deliver::explain;
use sower_plan::{
    Aggregates, Definitions, Index, Installations, Plan, Plans, Secrets, SeedInput, Store, planner,
};
use sower_proto::{ObjectMeta, Seed, Time, condition::Verdict, push::Reporter, stalled};
use sower_runtime::{Cause, trace};
use tokio::sync::watch;

use super::kind::{HubKind, Update};
use crate::{
    entry::key,
    origin::TraceOrigins,
    requests::{Actor, Requests},
};

/// How long a write waits to be seen in the cache.
const CATCH_UP: Duration = Duration::from_secs(5);
/// After so many deletes, the keys that wait for other replicas' shards are swept.
pub(crate) const SWEEP_AFTER: usize = 1000;

/// The hub at one moment. Reading it takes no lock, and holds up no watch.
#[derive(Clone)]
pub struct Snapshot {
    /// Its objects.
    pub index: Index,
    /// The plan of each of its seeds.
    pub plans: Plans,
}

impl Snapshot {
    pub(super) fn new(index: Index) -> Self {
        Self { plans: Plans::default(), index }
    }

    /// The published plan of `seed`.
    pub fn plan(&self, seed: &Seed) -> Arc<Plan> {
        self.plans.of(seed, &self.index)
    }

    /// The fleet added up, all at once.
    pub fn aggregates(&self) -> Aggregates {
        Aggregates::of(&self.index, &self.plans)
    }

    /// The plan of `seed`: the published one, unless that rests on what other seeds ran when it was made.
    pub(crate) fn plan_to_write(&self, seed: &Seed) -> Arc<Plan> {
        let published = self.plan(seed);
        if published.reads_fleet {
            planner::plan(&SeedInput::new(seed, &self.index)).into()
        } else {
            published
        }
    }

    /// Stores `update`, and forgets the plans of the seeds that it wakes.
    pub(super) fn apply(&mut self, update: &Update) -> Requests {
        let mut requests = update.apply(&mut self.index);
        // An Installation's mapper knows better whom its many changes concern.
        if update.id.kind != "Installation" {
            requests.add_readers_of_plans(&self.index);
        }
        if requests[Actor::Seed].all {
            self.plans.invalidate_all();
        }
        requests[Actor::Seed].named.iter().for_each(|seed| self.plans.invalidate(seed, &self.index));
        requests
    }
}

impl Deref for Snapshot {
    type Target = Index;

    fn deref(&self) -> &Index {
        &self.index
    }
}

pub(crate) struct Cache {
    /// Those that are watched: the built-in kinds, and then the added sources.
    pub(crate) kinds: Vec<HubKind>,
    pub(crate) state: RwLock<State>,
    /// The newest `resourceVersion` that has been stored, by kind.
    newest: HashMap<&'static str, watch::Sender<u64>>,
}

pub(crate) struct State {
    pub(crate) snapshot: Arc<Snapshot>,
    /// How many kinds go into the index.
    indexed: usize,
    /// The kinds that have been listed in full, and whether their watch still works.
    pub(crate) listed: HashMap<&'static str, bool>,
    /// The kinds whose list the hub refuses.
    pub(crate) refused: BTreeMap<&'static str, ListError>,
    /// Why a list has last failed, also if it was not refused.
    pub(crate) last_failure: Option<String>,
    /// When a list last ended. Statuses from before that may be out of date.
    listed_at: Timestamp,
    pub(crate) origins: TraceOrigins,
    /// By seed. An actor that is ending may overlap with the next.
    holds: HashMap<String, usize>,
}

/// See [`Cache::hold`].
pub(crate) struct Held(Arc<Cache>, String);

impl Drop for Held {
    fn drop(&mut self) {
        let (state, seed) = (&mut *self.0.state.write(), &self.1);
        if let Some(others @ 1..) = state.holds.remove(seed).map(|count| count - 1) {
            state.holds.insert(seed.clone(), others);
        } else {
            Arc::make_mut(&mut state.snapshot).index.installations.keep_whole(seed, false);
        }
    }
}

#[derive(Clone)]
pub(crate) struct ListError {
    pub(crate) code: u16,
    pub(crate) message: String,
}

impl ListError {
    /// `None` if the hub is only busy or starting, or the list has outlasted its version.
    pub(super) fn of(error: &kube::Error) -> Option<Self> {
        let kube::Error::Api(status) = error else { return None };
        let passes = matches!(status.code, 408 | 410 | 429 | 502..=504);
        (!passes).then(|| Self { code: status.code, message: explain(error) })
    }

    /// Whether the right to list the kind is lacking, or its CRD. Another try will not help then.
    pub(crate) fn is_final(&self) -> bool {
        matches!(self.code, 403 | 404)
    }
}

impl State {
    fn new(index: Index, indexed: usize) -> Self {
        let (listed, refused, last_failure, listed_at, origins, holds) = Default::default();
        let snapshot = Arc::new(Snapshot::new(index));
        Self { snapshot, indexed, listed, refused, last_failure, listed_at, origins, holds }
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.listed.len() == self.indexed
    }

    pub(crate) fn apply(&mut self, update: &Update) -> Requests {
        let (is_complete, snapshot) = (self.is_complete(), Arc::make_mut(&mut self.snapshot));
        if is_complete { snapshot.apply(update) } else { update.apply(&mut snapshot.index) }
    }

    /// Changes what every seed is planned from.
    pub(crate) fn edit(&mut self, edit: impl FnOnce(&mut Index)) {
        let Snapshot { index, plans } = Arc::make_mut(&mut self.snapshot);
        edit(index);
        plans.invalidate_all();
    }

    /// Returns whether that completes the cache.
    pub(crate) fn mark_listed(&mut self, kind: &'static str) -> bool {
        self.listed_at = Timestamp::now();
        let completes = self.listed.insert(kind, true).is_none() && self.is_complete();
        if completes {
            self.edit(|_| {});
        }
        completes
    }
}

impl Cache {
    /// Watches `built_in` and `sources`. `sower_ns` is sower's namespace.
    pub(crate) fn new(sower_ns: &str, built_in: Vec<HubKind>, sources: &[HubKind]) -> Self {
        let (kinds, mut index) = ([built_in, sources.to_vec()].concat(), Index::new(sower_ns));
        index.added = sources.iter().map(|source| (source.name, Store::new())).collect();
        Self {
            state: State::new(index, kinds.iter().filter(|kind| kind.is_indexed).count()).into(),
            newest: kinds.iter().map(|kind| (kind.name, watch::Sender::new(0))).collect(),
            kinds,
        }
    }

    /// Has it keep Installations packed, but for those of the seeds that are [held](Self::hold).
    pub(crate) fn packed(self) -> Self {
        self.state.write().edit(|index| index.installations = Installations::packed());
        self
    }

    /// Keeps the Installations of `seed` whole, and its plan, for as long as the value lives.
    pub(crate) fn hold(self: &Arc<Self>, seed: &str) -> Held {
        let state = &mut *self.state.write();
        *state.holds.entry(seed.to_owned()).or_default() += 1;
        Arc::make_mut(&mut state.snapshot).index.installations.keep_whole(seed, true);
        Held(self.clone(), seed.to_owned())
    }

    /// Drops what has been unpacked or planned of the seeds that are not held.
    pub(crate) fn sweep(&self) {
        let seen = self.state.read().snapshot.clone();
        seen.plans.retain(|seed| seen.installations.is_whole(seed));
        for seed in seen.installations.unpacked() {
            Arc::make_mut(&mut self.state.write().snapshot).index.installations.sweep(seed);
        }
    }

    pub(crate) fn kind(&self, name: &str) -> Option<&HubKind> {
        self.kinds.iter().find(|kind| kind.name == name)
    }

    /// Forgets all that the watches have told, and gives sower's namespace.
    pub(super) fn reset(&self) -> String {
        let mut state = self.state.write();
        let (known, mut index) = (&state.snapshot, state.snapshot.emptied());
        (index.listener, index.definitions) = (known.listener.clone(), known.definitions.clone());
        index.secrets = Some(Secrets::default());
        index.installations = known.installations.emptied();
        *state = State { holds: std::mem::take(&mut state.holds), ..State::new(index, state.indexed) };
        state.snapshot.namespace.clone()
    }

    /// `None` until every kind has been listed, as absence means nothing before that. All actors are woken when it has.
    pub(crate) fn snapshot(&self) -> Option<Arc<Snapshot>> {
        let state = self.state.read();
        state.is_complete().then(|| state.snapshot.clone())
    }

    /// Returns whether that is a change.
    pub(crate) fn set_listener(&self, listener: Reporter) -> bool {
        let mut state = self.state.write();
        let is_change = state.snapshot.listener.as_ref() != Some(&listener);
        if is_change {
            state.edit(|index| index.listener = Some(listener));
        }
        is_change
    }

    pub(crate) fn definitions(&self) -> Definitions {
        self.state.read().snapshot.definitions.clone()
    }

    pub(crate) fn set_definition(&self, kind: &str, made_at: Option<Time>) {
        self.state.write().edit(|index| _ = index.definitions.0.insert(kind.to_owned(), made_at));
    }

    pub(crate) fn secret(&self, name: &str) -> Option<Arc<ObjectMeta>> {
        self.state.read().snapshot.secrets.as_ref()?.all().get(name)?.clone().ok()
    }

    /// What a rollup says while the hub refuses to list a kind.
    pub(crate) fn list_error(&self) -> Option<Verdict> {
        let state = self.state.read();
        let (kind, error) = state.refused.first_key_value()?;
        let (why, held) = (&error.message, if error.is_final() { "removed" } else { "added or removed" });
        Some(stalled!(
            InputUnknown,
            "cannot list {kind}s on the hub: {why}; nothing is {held} until sower can"
        ))
    }

    /// Since when every watch has been working; `None` while one is not.
    pub(crate) fn current_since(&self) -> Option<Timestamp> {
        let state = self.state.read();
        (state.is_complete() && state.listed.values().all(|works| *works)).then_some(state.listed_at)
    }

    pub(crate) fn is_current(&self) -> bool {
        self.current_since().is_some()
    }

    /// Whether a watch has broken, and its kind is about to be listed again.
    pub(crate) fn is_relisting(&self) -> bool {
        let state = self.state.read();
        state
            .listed
            .iter()
            .any(|(kind, works)| !works && !state.refused.get(kind).is_some_and(ListError::is_final))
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

    pub(super) fn saw(&self, kind: &str, version: Option<&str>) {
        if let Some(version) = version.and_then(|version| version.parse().ok()) {
            self.newest[kind].send_modify(|newest| *newest = (*newest).max(version));
        }
    }

    /// The watch of `kind` has broken. The next list may be of a restored hub, whose versions are lower.
    pub(super) fn forget_version(&self, kind: &str) {
        self.newest[kind].send_replace(0);
    }

    /// Waits for the cache to show a write, so that the next pass does not make it again. Returns whether it does.
    /// If not, that pass costs a refused write at worst, as each carries a precondition.
    pub(crate) async fn catch_up(&self, written: &ApiResource, version: Option<&str>) -> bool {
        // Another group may have a kind of the same name.
        let kind =
            self.kind(&written.kind).filter(|kind| kind.is_indexed && kind.resource.group == written.group);
        let Some((kind, version)) = kind.zip(version.and_then(|version| version.parse::<u64>().ok())) else {
            return false;
        };
        let mut newest = self.newest[kind.name].subscribe();
        tokio::time::timeout(CATCH_UP, newest.wait_for(|newest| *newest >= version)).await.is_ok()
    }
}

/// The words of a cause.
pub(crate) fn change_of(kind: &str, name: &str, exists: bool) -> String {
    format!("{kind} {name} {}", if exists { "changed" } else { "was deleted" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_hub_has_refused_no_list_and_only_a_missing_right_or_crd_is_final() {
        let is_final = |code| {
            let status = kube::core::Status::failure("no", "").with_code(code);
            ListError::of(&kube::Error::Api(status.boxed())).map(|it| it.is_final())
        };
        assert_eq!([410, 429, 503, 504].map(is_final), [None; 4]);
        assert_eq!([401, 403, 404, 500].map(is_final), [false, true, true, false].map(Some));
    }
}
