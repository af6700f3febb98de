//! The index, for a program that only looks.

mod partial;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::bail;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use sower_deliver::{cloud::CloudIdentity, git::Tree};
use sower_plan::{
    Index, StoreExt,
    rules::{Askers, RuleInfo},
};
use sower_proto::{
    DemandRule, Installation, Package, PackageRevisionSpec, Reason, Release, Where, push::Reporter,
};
use sower_runtime::{Cause, Family, Presence, Runtime};
use tokio::{
    sync::{Mutex, watch},
    time::Instant,
};

use crate::{
    cache::{Cache, Event, EventHandler, HubKind, Informer, ListError, Snapshot, State},
    checkouts::Checkouts,
    controllers::{
        package::{snapshot, sources::Planned},
        repository::folder::{Folder, SyncedKind},
    },
    credentials::SecretReader,
    hub::Hub,
    release_changes::ReleaseChanges,
};

const SECRET: &str = "Secret";
/// A hub of format 1 lacks these kinds, and a role from then lacks the right to list them.
const LATER_KINDS: [&str; 3] = ["Repository", "Discovery", DemandRule::KIND];
const PATIENCE: Duration = Duration::from_mins(2);
const PATIENCE_IF_LARGE: Duration = Duration::from_mins(15);
/// How long an answer about the replicas is waited for, and then kept.
const PRESENCE_FOR: Duration = Duration::from_secs(2);

/// A live copy of what sower plans from. It writes nothing.
pub struct Mirror {
    hub: Hub,
    changes: Arc<Changes>,
    _runtime: Runtime,
    checkouts: Checkouts,
    /// When the Leases were last asked for, and the last answer.
    presence: Mutex<(Option<Instant>, Option<Presence>)>,
}

/// Counts the changes.
struct Changes(watch::Sender<u64>);

impl EventHandler for Changes {
    fn on_event(&self, state: &mut State, event: Event) {
        for kind in LATER_KINDS.into_iter().chain([SECRET]) {
            if state.refused.get(kind).is_some_and(ListError::is_final) {
                state.refused.remove(kind);
                state.edit(|index| {
                    index.secrets.take_if(|_| kind == SECRET);
                    index.rules.are_hidden |= kind == DemandRule::KIND;
                });
                state.mark_listed(kind);
            }
        }
        let may_show_it = match &event {
            Event::Changed { id, exists: true, .. } => {
                state.snapshot.installations.load(&id.name).as_deref().and_then(reporter).is_some()
            }
            Event::Changed { exists: false, .. } => state.snapshot.listener.is_some(),
            Event::Synced | Event::AccessChanged(_) => true,
            Event::Asked { .. } | Event::Listed => false,
            Event::CrdInDoubt(_) => return,
        };
        if may_show_it {
            find_listener(state);
        }
        self.0.send_modify(|count| *count += 1);
    }
}

/// Only the service knows how its listener is run, but each reporter's release shows that.
fn find_listener(state: &mut State) {
    let index = &state.snapshot;
    let pushing = index.seeds.readable_by_key().filter(|(_, seed)| seed.pushes());
    let present = pushing.flat_map(|(name, _)| index.installations.load_seed(name));
    let listener = present.filter_map(|(_, entry)| entry.ok()).find_map(|it| reporter(&it));
    if listener != index.listener {
        state.edit(|index| index.listener = listener);
    }
}

fn reporter(installation: &Installation) -> Option<Reporter> {
    installation.spec.release.as_ref()?.reporter.clone()
}

fn has_all_askers(index: &Index) -> bool {
    index.rules.all.readable().all(|rule| !rule.reads(Where::Hub) || index.rules.askers_of(rule).is_some())
}

impl Mirror {
    /// Returns once the hub has been read. Without the right to list the Secrets in sower's `namespace`,
    /// the index has none.
    pub async fn start(hub: Client, namespace: &str, sources: &[HubKind]) -> anyhow::Result<Self> {
        Self::watch(hub, namespace, HubKind::built_in(), sources, &[]).await
    }

    /// It does not wait for the kinds that may come `later`. If there are any, it keeps Installations packed.
    async fn watch(
        hub: Client,
        namespace: &str,
        built_in: Vec<HubKind>,
        sources: &[HubKind],
        later: &[&str],
    ) -> anyhow::Result<Self> {
        let indexed = built_in.into_iter().filter(|kind| kind.is_indexed).collect();
        let cache = Cache::new(namespace, indexed, sources);
        let hub = Hub::new(hub, namespace, if later.is_empty() { cache } else { cache.packed() });
        let (runtime, family, changes) =
            (Runtime::start().await?, Family::default(), Arc::new(Changes(watch::Sender::new(0))));
        let (cache, mut changed) = (&hub.cache, changes.0.subscribe());
        let informer = Informer {
            client: hub.client.clone(),
            cache: cache.clone(),
            worker: String::new(),
            handler: changes.clone(),
        };
        runtime.register_local(&family, informer).await?;
        family.wake("hub", &Cause::new("a command started"));
        let refusal = || cache.state.read().refused.clone().pop_first();
        let unlisted = || {
            let (state, mut kinds) = (cache.state.read(), cache.kinds.iter().map(|kind| kind.name));
            kinds.find(|kind| !state.listed.contains_key(kind) && !later.contains(kind))
        };
        let is_read =
            || unlisted().is_none() && (!later.is_empty() || has_all_askers(&cache.state.read().snapshot));
        let mut waited = Duration::ZERO;
        for patience in [PATIENCE, PATIENCE_IF_LARGE] {
            let read =
                async { while !is_read() && refusal().is_none() && changed.changed().await.is_ok() {} };
            let is_over = tokio::time::timeout(patience, read).await.is_ok();
            waited += patience;
            if is_over || !Self::is_large(&hub.client).await {
                break;
            }
        }
        match refusal() {
            Some((kind, error)) if error.code == 404 && sources.iter().any(|source| source.name == kind) => {
                bail!("the hub has no CRD for {kind}; start this program's `run` there")
            }
            Some((_, error)) if error.code == 404 => {
                bail!(
                    "this cluster has no sower CRDs; start `sower run` there, or name the hub with --context"
                )
            }
            Some((kind, error)) => bail!("cannot list the {kind} objects: {}", error.message),
            None if let Some(kind) = unlisted() => {
                let why = cache.state.read().last_failure.clone().unwrap_or("it is too slow".to_owned());
                bail!("the hub has not listed the {kind} objects within {waited:?}: {why}")
            }
            None => Ok(Self {
                hub,
                changes,
                _runtime: runtime,
                checkouts: Checkouts::default(),
                presence: Mutex::default(),
            }),
        }
    }

    /// Reads the hub as it is now.
    pub fn view<R>(&self, read: impl FnOnce(&Snapshot) -> R) -> R {
        let snapshot = self.hub.cache.state.read().snapshot.clone();
        read(&snapshot)
    }

    /// Whether it has read all that it watches. Only a [gradual](Self::gradual) one begins without that.
    pub fn is_complete(&self) -> bool {
        self.hub.cache.state.read().is_complete()
    }

    /// Gives back the memory that views have taken to unpack and plan seeds.
    pub fn sweep(&self) {
        self.hub.cache.sweep();
    }

    /// It grows with each change.
    pub fn version(&self) -> watch::Receiver<u64> {
        self.changes.0.subscribe()
    }

    /// Whether every watch works. If not, the index may be out of date.
    pub fn is_current(&self) -> bool {
        self.hub
            .cache
            .state
            .read()
            .listed
            .iter()
            .all(|(kind, works)| *works || *kind == SECRET || LATER_KINDS.contains(kind))
    }

    /// Has it fetch from the clouds' registries as `identity`.
    #[must_use]
    pub fn fetching_as(mut self, identity: CloudIdentity) -> Self {
        self.hub.cloud = identity;
        self
    }

    /// The revision that sower would make of `package`, with its source fetched if that has changed. An error
    /// that is a [`Failure`](sower_deliver::Failure) is the Package's own. `secrets` stand in for the hub's.
    pub async fn revision(
        &self,
        package: &Package,
        secrets: &BTreeMap<String, Secret>,
        planned: Planned<'_>,
    ) -> anyhow::Result<PackageRevisionSpec> {
        let secrets = SecretReader { hub: &self.hub, planned: secrets };
        Ok(snapshot::draft(secrets, &self.checkouts, Some(planned), package, snapshot::Source::Edit)
            .await?
            .spec)
    }

    /// The objects that the `sync` of the Repository `name` finds in the folder `path` of `tree`, or why it would refuse all.
    pub fn synced(&self, name: &str, tree: &Tree, path: &str) -> Result<Vec<Reason>, String> {
        let kinds: Vec<_> = self.kinds().iter().filter_map(SyncedKind::of).collect();
        Ok(Folder::read(tree, path, &kinds, name)?.objects.into_keys().collect())
    }

    /// Whether any replica runs, as the hub has last said. `None` if it never has.
    pub async fn presence(&self) -> Option<Presence> {
        let mut last = self.presence.lock().await;
        if last.0.is_none_or(|asked| asked.elapsed() >= PRESENCE_FOR) {
            let read = tokio::time::timeout(PRESENCE_FOR, Presence::read(self.client(), &self.hub.namespace));
            let answer = read.await.ok().flatten();
            *last = (Some(Instant::now()), answer.or(last.1));
        }
        last.1
    }

    /// Since when no replica has run, if none does.
    pub async fn stopped_since(&self) -> Option<Timestamp> {
        if let Presence::Stopped(since) = self.presence().await? { Some(since) } else { None }
    }

    /// How the release `after` differs from `before`, in words. `known` spares reads.
    pub async fn changes(&self, known: &ReleaseChanges, before: &Release, after: &Release) -> Vec<String> {
        known.between(&self.hub, before, after).await
    }

    /// The hub's objects that would ask under `rule`.
    pub async fn askers(&self, rule: &RuleInfo) -> Askers {
        crate::askers::read(self.client(), rule).await
    }

    /// The kinds that it watches.
    pub fn kinds(&self) -> &[HubKind] {
        &self.hub.cache.kinds
    }

    /// The connection.
    pub fn client(&self) -> &Client {
        &self.hub.client
    }
}
