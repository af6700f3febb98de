//! What all actors of one process share.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock, Weak},
    time::{Duration, Instant},
};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Config;
use parking_lot::Mutex;
use sower_deliver::{connect, explain, render::Renderer};
use sower_proto::{
    Installation, InstallationSpec, ObjectMeta, PackageRevision, Reported,
    condition::{Phase, Verdict},
    names,
    push::Event,
};
use sower_runtime::{Branch, Cause, Family, Fence, Limiter, Membership, Mesh, Peer, Pruning, Runtime};

use crate::{
    Settings, definition,
    hub::{Hub, Stale},
    listener,
    pace::{Load, Lull, Rush},
    renders::Renders,
    seed::watches::SeedWatches,
};

/// For how long a plan that another replica has made from an older state of the hub may be on its way.
const PLANS_IN_FLIGHT: Duration = Duration::from_secs(2);

type Inspector = dyn Fn(Pruning<'_>) -> Vec<Branch> + Send + Sync;

pub(crate) struct Shared {
    pub(crate) settings: Settings,
    pub(crate) hub: Hub,
    pub(crate) seeds: Family,
    pub(crate) packages: Family,
    pub(crate) configurations: Family,
    pub(crate) added: Family,
    pub(crate) secrets: Family,
    pub(crate) registrations: Family,
    pub(crate) consumers: Family,
    pub(crate) announcements: Family,
    pub(crate) templates: Family,
    pub(crate) sets: Family,
    pub(crate) watchers: Family,
    pub(crate) listener: Family,
    pub(crate) placements: Family,
    pub(crate) assignments: Family,
    pub(crate) strategies: Family,
    pub(crate) inquiries: Family,
    pub(crate) credentials: Family,
    pub(crate) definitions: Family,
    /// Those of the kinds that seeds are planned from.
    pub(crate) crds: Vec<CustomResourceDefinition>,
    /// Set while this worker has a listener.
    pub(crate) listener_tls: Mutex<Option<Arc<listener::Tls>>>,
    /// Every client passes its writes through it.
    pub(crate) fence: Fence,
    /// Both are set before any actor is woken.
    pub(crate) membership: OnceLock<Membership>,
    pub(crate) mesh: OnceLock<Mesh>,
    pub(crate) inspector: Box<Inspector>,
    pub(crate) renderer: Renderer,
    /// The last that this replica has made. Its seeds are about to need it, and a revision never changes.
    pub(crate) newest_revision: Mutex<Option<Arc<PackageRevision>>>,
    /// Turns at delivering an Installation, by seed.
    pub(crate) deliveries: Limiter,
    pub(crate) renders: Renders,
    /// Turns at writing Installations to the hub, by seed.
    pub(crate) hub_writes: Limiter,
    /// Turns at writing consumers' statuses, by their namespace. They hold up no Installation.
    pub(crate) reports: Limiter,
    /// Turns at telling an extension's consumers of it.
    pub(crate) announcing: Limiter,
    /// Turns at looking at a consumer, by its namespace.
    pub(crate) consuming: Limiter,
    /// Turns at looking at a kubeconfig Secret.
    pub(crate) holding: Limiter,
    lull: Lull,
    /// Its own, so that summaries show progress while a crowd waits.
    summaries: Lull,
    rush: Rush,
    /// A seed reads it from its plan until that is written. Whoever writes it knows that, here, no Installation
    /// is about to be made from an older state of the hub.
    pub(crate) planning: tokio::sync::RwLock<()>,
    /// By UID: when an object that is being deleted was first found ready to go.
    ending: Mutex<HashMap<Option<String>, Instant>>,
    /// By Seed: where its pushed events go.
    links: Mutex<HashMap<String, Weak<SeedWatches>>>,
}

impl Shared {
    pub(crate) fn new(runtime: &Runtime, hub: Config, settings: Settings) -> anyhow::Result<Self> {
        let fence = Fence::default();
        let hub =
            connect::guarded_client(hub, guard(&fence)).map_err(|error| anyhow::anyhow!(explain(&error)))?;

        Ok(Self {
            hub: Hub::new(hub, settings.additions.sources()),
            added: Family::default(),
            renderer: Renderer::new(settings.helm.clone()),
            crds: definition::crds(&settings),
            definitions: Family::default(),
            settings,
            secrets: Family::default(),
            seeds: Family::default(),
            templates: Family::default(),
            sets: Family::default(),
            watchers: Family::default(),
            listener: Family::default(),
            placements: Family::default(),
            assignments: Family::default(),
            strategies: Family::default(),
            inquiries: Family::default(),
            credentials: Family::default(),
            listener_tls: Mutex::default(),
            newest_revision: Mutex::default(),
            fence,
            membership: OnceLock::new(),
            mesh: OnceLock::new(),
            inspector: Box::new(runtime.inspector()),
            ending: Mutex::default(),
            links: Mutex::default(),
            registrations: Family::default(),
            consumers: Family::default(),
            packages: Family::default(),
            configurations: Family::default(),
            // A frozen seed holds its turns until their deadlines.
            deliveries: Limiter::new(64, 4).with_one_for_each_key(),
            renders: Renders::default(),
            hub_writes: Limiter::new(64, 8),
            reports: Limiter::new(16, 8),
            announcing: Limiter::new(4, 4),
            consuming: Limiter::new(256, 128),
            holding: Limiter::new(64, 64),
            lull: Lull::default(),
            summaries: Lull::default(),
            rush: Rush::default(),
            announcements: Family::default(),
            planning: tokio::sync::RwLock::default(),
        })
    }

    pub(crate) fn introduce(&self, seed: &str, watches: &Arc<SeedWatches>) {
        let mut all = self.links.lock();
        if all.len() == all.capacity() {
            all.retain(|_, watches| watches.strong_count() > 0);
        }
        all.insert(seed.to_owned(), Arc::downgrade(watches));
    }

    /// How long `object`, which has `said` something, should wait before its status says `now`.
    pub(crate) fn lull(
        &self,
        object: &ObjectMeta,
        said: Option<&Verdict>,
        now: &Verdict,
    ) -> Option<Duration> {
        self.lull.wait(object, said, now, self.load())
    }

    /// Likewise for an object that sums up the fleet. Pipelines wait for those, so one that is no longer ready says so.
    pub(crate) fn lull_of_summary(
        &self,
        object: &ObjectMeta,
        said: Option<&Verdict>,
        now: &Verdict,
    ) -> Option<Duration> {
        let wait = self.summaries.wait(object, said, now, self.load());
        wait.filter(|_| said.is_none_or(|it| it.phase != Phase::Ready))
    }

    fn load(&self) -> Load {
        let is_busy =
            [&self.hub_writes, &self.deliveries].iter().any(|it| it.was_full(Duration::from_secs(5)));
        match (is_busy, self.deliveries.is_in_use()) {
            (true, _) => Load::Busy,
            (_, true) => Load::Delivering,
            _ => Load::Idle,
        }
    }

    pub(crate) fn is_rushed(&self) -> bool {
        self.rush.is_on(self.hub_writes.was_full(Duration::from_millis(750)))
    }

    /// Waits for a [`Rush`] to end, or until something else `is_due`.
    pub(crate) async fn give_way(&self, is_due: impl Fn() -> bool) {
        while self.is_rushed() && !is_due() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// A seed without a link loses nothing by this: a new link reads everything.
    pub(crate) fn pushed(&self, seed: &str, event: Event, cause: &Cause) {
        let watches = self.links.lock().get(seed).and_then(Weak::upgrade);
        match watches {
            Some(watches) => watches.pushed(event, cause),
            None => self.seeds.wake(seed, cause),
        }
    }

    /// Takes the finalizer off an object, unless one of the Installations that match `fields` is its own.
    pub(crate) async fn release_after_last<K: Reported>(
        &self,
        object: &ObjectMeta,
        fields: &str,
        is_own: impl Fn(&InstallationSpec) -> bool,
    ) -> anyhow::Result<()> {
        if !names::is_held(object) {
            return Ok(());
        }
        if let Some(wait) = self.others_plans() {
            let mut ending = self.ending.lock();
            if ending.len().is_power_of_two() {
                ending.retain(|_, since| since.elapsed() < Duration::from_mins(10));
            }
            if ending.entry(object.uid.clone()).or_insert_with(Instant::now).elapsed() < wait {
                return Err(Stale.into());
            }
        }
        let _no_plan_in_flight = self.planning.write().await;
        // Of one that cannot be read, only the hub's own selection says whose it is.
        let matching = self.hub.list::<Installation>(fields).await?;
        if matching.values().any(|it| it.as_ref().map_or(!fields.is_empty(), |it| is_own(&it.spec))) {
            return Err(Stale.into());
        }
        self.ending.lock().remove(&object.uid);
        self.hub.release::<K>(object).await
    }

    /// How long to allow for the plans of other replicas, if there are any. No lock reaches them. One that
    /// is later still makes an Installation that the next plan corrects.
    pub(crate) fn others_plans(&self) -> Option<Duration> {
        (self.peers().len() > 1).then_some(PLANS_IN_FLIGHT)
    }

    /// What `/readyz` and the metric of readiness both say.
    pub(crate) fn check(&self) -> Result<(), &'static str> {
        match (self.fence.is_open(), self.hub.is_current()) {
            (false, _) => Err("the Lease of this replica has run out"),
            (_, false) => Err("the watches on the hub are not current"),
            _ => Ok(()),
        }
    }

    pub(crate) fn peers(&self) -> Vec<Peer> {
        self.membership.get().map(Membership::peers).unwrap_or_default()
    }

    pub(crate) fn owner(&self, worker: &str, seed: &str) -> Option<Peer> {
        self.membership.get()?.owner(worker, seed)
    }

    /// Whether the Seed with this metadata is this worker's.
    pub(crate) fn serves(&self, seed: &ObjectMeta) -> bool {
        let label = seed.labels.as_ref().and_then(|labels| labels.get(names::WORKER_LABEL));
        label.map_or("", String::as_str) == self.settings.worker_name
    }

    /// Whether this worker looks after what belongs to no seed.
    pub(crate) fn is_unnamed(&self) -> bool {
        self.settings.worker_name.is_empty()
    }
}

pub(crate) fn guard(fence: &Fence) -> connect::Guard {
    let fence = fence.clone();
    Arc::new(move || {
        let fence = fence.clone();
        Box::pin(async move { fence.admit().await })
    })
}
