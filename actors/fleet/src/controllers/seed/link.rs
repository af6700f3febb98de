//! What a seed has while it answers: its executor and its installation actors.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use kube::ResourceExt;
use parking_lot::Mutex;
use sower_plan::{Plan, Store, StoreExt};
use sower_proto::{Approval, Installation, ObjectMeta, Reported, Seed, SeedSpec, names, reconciling};
use sower_runtime::{Cause, Scope, Supervised};

use super::{
    context::Context, copy, demand::DemandSync, orphans::Orphans, route::Route,
    self_service::SelfServiceSync, signals::Signals,
};
use crate::{
    controllers::installation::{Installations, PlannedGeneration},
    origin,
    protocol::{Execute, Facts, NamespaceClaim, News, SeedCopy},
};

/// Dropping it ends every watch and every delivery to the seed.
pub(super) struct Link {
    pub(super) route: Route,
    pub(super) executor: Arc<dyn Execute>,
    pub(super) signals: Arc<Signals>,
    /// Whether a reporter stands in for watches.
    pub(super) pushes: bool,
    pub(super) facts: Facts,
    /// The platform and the region of one node.
    pub(super) node_facts: [Option<String>; 2],
    /// The Seed's copy, for events.
    pub(super) copy: Option<Box<ObjectMeta>>,

    /// `None` once deliveries have been stopped.
    parent: Option<Supervised>,
    planned_generations: Arc<Mutex<HashMap<String, PlannedGeneration>>>,
    /// The labels that the sower namespace was last given, and the keys of those that were taken off it.
    sower_ns: Option<(BTreeMap<String, String>, Vec<String>)>,
    /// What was last done about the copy.
    copied: Option<Copied>,
    pub(super) self_service: SelfServiceSync,
    pub(super) demand: DemandSync,
    pub(super) orphans: Orphans,
    /// When everything was last read.
    resynced: Instant,
}

#[derive(PartialEq)]
enum Copied {
    /// From this spec and these labels.
    From(Box<SeedSpec>, BTreeMap<String, String>),
    Removed,
}

impl Link {
    pub(super) async fn open(
        ctx: &Context,
        scope: &Scope,
        seed: &Seed,
        route: Route,
        facts: Facts,
    ) -> anyhow::Result<Self> {
        let signals = Arc::new(Signals::new(seed.name_any(), ctx.seeds.clone()));
        let (executor, planned_generations) = (route.open(ctx, scope, seed, &signals).await?, Arc::default());
        let node_facts = executor.node_facts().await?;
        let actor_type = Installations {
            ctx: ctx.deliveries.clone(),
            seed: seed.name_any(),
            cluster_id: facts.id.clone(),
            executor: executor.clone(),
            pushes: seed.pushes(),
            planned_generations: Arc::clone(&planned_generations),
            ordered: signals.ordered.clone(),
            by_agent: seed.spec.agent.is_some(),
        };
        let parent = Some(scope.spawn(&signals.installations, actor_type).await?);
        let (copy, sower_ns, copied) = (None, None, None);
        Ok(Self {
            route,
            executor,
            signals,
            pushes: seed.pushes(),
            facts,
            node_facts,
            copy,
            parent,
            planned_generations,
            sower_ns,
            copied,
            self_service: SelfServiceSync::default(),
            demand: DemandSync::default(),
            orphans: Orphans::default(),
            resynced: Instant::now(),
        })
    }

    /// Takes in a probe, and wakes every installation actor if the cluster's APIs have changed.
    pub(super) async fn refresh(&mut self, facts: Facts) {
        self.facts = facts;
        // A rule's kind may have begun to be served.
        self.demand.retry();
        // If this fails, the APIs count as unchanged until the next probe.
        if self.executor.refresh_apis().await == Ok(true) {
            let cause = Cause::new("the cluster's APIs changed");
            self.planned_generations
                .lock()
                .keys()
                .for_each(|name| self.signals.installations.wake(name, &cause));
        }
    }

    /// Has everything read again if the seed has asked for that, or if it is not watched and that is due.
    /// Gives the time until it next is.
    pub(super) fn resync(&mut self, every: Duration) -> Option<Duration> {
        let is_due = self.pushes && self.resynced.elapsed() >= every;
        if self.signals.take(News::AllChanged) || is_due {
            (self.resynced, self.sower_ns, self.copied) = (Instant::now(), None, None);
            self.self_service.forget();
            self.orphans.forget();
            self.demand.forget();
            let cause = Cause::new("a resync");
            self.planned_generations
                .lock()
                .keys()
                .for_each(|name| self.signals.installations.wake(name, &cause));
        }
        if self.signals.take(News::DemandChanged) {
            self.demand.forget();
        }
        self.pushes.then(|| every.saturating_sub(self.resynced.elapsed()))
    }

    /// Ends every delivery at once, for good.
    pub(super) fn stop_deliveries(&mut self) {
        self.parent = None;
    }

    pub(super) fn delivers(&self) -> bool {
        self.parent.is_some()
    }

    /// Keeps the seed's sower namespace, and its labels, as planned. Gives the name of another Seed if
    /// that one has claimed the namespace first.
    pub(super) async fn ensure_sower_namespace(
        &mut self,
        ctx: &Context,
        seed: &Seed,
        plan: &Plan,
    ) -> anyhow::Result<Option<String>> {
        if self.signals.take(News::OwnChanged) {
            (self.sower_ns, self.copied) = (None, None);
            self.self_service.forget();
        }
        // A label is in the status before it is set, so that no crash leaves one that is never removed.
        let own = seed.status.as_ref().map(|it| &*it.namespace_labels).unwrap_or_default();
        let mut labels = plan.namespace_labels.clone();
        let may_drop = !plan.keep_other_labels && !seed.is_leaving();
        let dropped: Vec<_> =
            own.iter().filter(|key| may_drop && !labels.contains_key(*key)).cloned().collect();
        labels.retain(|key, _| own.contains(key));
        if self.sower_ns.as_ref().is_some_and(|sower_ns| {
            sower_ns.0 == labels && dropped.iter().all(|key| sower_ns.1.contains(key))
        }) {
            return Ok(None);
        }
        if !dropped.is_empty() {
            ctx.live.crds.confirm().await?;
        }
        self.sower_ns = None;
        let by_agent = seed.spec.agent.is_some();
        let mut claim =
            NamespaceClaim { labels: labels.clone(), dropped: dropped.clone(), overrules: None, by_agent };
        if let Some(holder) = self.executor.claim_namespace(claim.clone()).await? {
            anyhow::ensure!(
                names::is_name(&holder),
                "its sower namespace is claimed under a name that no Seed can have"
            );
            if let Some(Ok(other)) = ctx.hub.get::<Seed>(&holder).await?
                && other.spec.namespace == seed.spec.namespace
                && other.cluster_id().is_none_or(|id| id == self.facts.id)
            {
                return Ok(Some(holder));
            }
            claim.overrules = Some(holder);
            anyhow::ensure!(
                self.executor.claim_namespace(claim).await?.is_none(),
                crate::hub::Requeue::Conflict
            );
        }
        self.sower_ns = Some((labels, dropped));
        Ok(None)
    }

    pub(super) fn has_dropped(&self, label: &String) -> bool {
        self.sower_ns.as_ref().is_some_and(|sower_ns| sower_ns.1.contains(label))
    }

    /// Keeps the Seed's copy. Gives its UID if someone has deleted it.
    pub(super) async fn ensure_copy(&mut self, seed: &Seed) -> anyhow::Result<Option<String>> {
        let from = Some(Copied::From(seed.spec.clone().into(), seed.labels().clone()));
        if self.copied != from {
            let confirmed = names::annotation(&seed.metadata, names::CONFIRMED_ANNOTATION).map(str::to_owned);
            match self.executor.keep_copy(copy::of(seed), seed.name_any(), confirmed).await? {
                SeedCopy::Deleted(uid) => return Ok(Some(super::claims::short(&uid))),
                SeedCopy::Kept(metadata) => self.copy = Some(metadata),
                SeedCopy::Itself => {}
            }
            self.copied = from;
        }
        Ok(None)
    }

    /// A Seed that `is_renamed` leaves its self-service choice for the new name.
    pub(super) async fn remove_copy(&mut self, seed: &Seed, is_renamed: bool) -> anyhow::Result<()> {
        if self.copied != Some(Copied::Removed) {
            if !is_renamed {
                self.self_service.close(&*self.executor).await?;
            }
            self.executor.remove_copy(copy::of(seed)).await?;
            (self.copy, self.copied) = (None, Some(Copied::Removed));
        }
        Ok(())
    }

    /// A check of whether all Installations of these `names` have been found ready, though the hub may not have that yet.
    pub(super) fn have_been_delivered(&self, names: Vec<String>) -> impl Fn() -> bool + use<> {
        let planned_generations = Arc::downgrade(&self.planned_generations);
        move || {
            planned_generations.upgrade().is_some_and(|all| {
                let all = all.lock();
                names.iter().all(|name| all.get(name).is_some_and(|planned| planned.is_ready))
            })
        }
    }

    /// Wakes the actor of each Installation that is new, changed, gone, held or no longer held.
    pub(super) fn dispatch(&self, plan: &Plan, present: &Store<Installation>) {
        let cause = Cause::new("the seed was planned");
        let mut planned_generations = self.planned_generations.lock();
        for (name, _) in planned_generations.extract_if(|name, _| !present.contains_key(name)) {
            self.signals.installations.wake(&name, &cause);
        }
        let any_moves = plan.installations.values().any(|it| it.moved_to.is_some());
        for (name, installation) in present.readable_by_key() {
            // One whose update is still to be written would deliver a release that is out of date.
            let outdated = plan.installations.get(name).is_some_and(|spec| {
                spec.release != installation.spec.release
                    || spec.orphan != installation.spec.orphan
                    || spec.is_unwanted() != installation.spec.is_unwanted()
            });
            let pending = outdated.then(|| reconciling!(Pending, "a newer release is on its way"));
            let mut now =
                PlannedGeneration::new(installation, pending.or_else(|| plan.holds.get(name).cloned()));
            if any_moves {
                let going = plan
                    .predecessors(&installation.spec)
                    .filter(|former| former.1.removal == Some(Approval::Approved));
                now.succeeds = going.map(|(_, spec)| (spec.namespace.clone(), spec.name.clone())).collect();
            }
            if planned_generations.get(name).is_none_or(|before| !before.is_like(&now)) {
                planned_generations.insert(name.clone(), now);
                // A pass for another change may be the first to see the gate's write.
                let own = origin::carried_cause(&installation.metadata, "the seed was planned")
                    .filter(|_| installation.verdict().is_none());
                self.signals.installations.wake(name, own.as_ref().unwrap_or(&cause));
            }
        }
    }
}
