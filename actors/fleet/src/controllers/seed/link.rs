//! What a seed has while it answers: its client, its watches and its installation actors.

use crate::origin;
use sower_proto::Reported;
use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use kube::{Client, ResourceExt};
use parking_lot::Mutex;
use sower_deliver::Cluster;
use sower_plan::{Plan, Store, StoreExt};
use sower_proto::{Approval, Installation, ObjectMeta, Observe, Seed, SeedSpec, reconciling};
use sower_runtime::{Cause, Family, Scope, Supervised};

use super::{
    context::Context,
    copy::{self, Copy},
    orphans::Orphans,
    probe::{Facts, node_claims},
    self_service::SelfServiceSync,
};
use crate::{
    controllers::installation::{Installations, PlannedGeneration},
    seed_watches::SeedWatches,
    usage_watch::UsageWatch,
};

/// Dropping it ends every watch and every delivery to the seed.
pub(super) struct Link {
    pub(super) cluster: Arc<Cluster>,
    pub(super) watches: Arc<SeedWatches>,
    pub(super) facts: Facts,
    pub(super) node_claims: Vec<(&'static str, String)>,
    /// The Seed's copy, for events.
    pub(super) copy: Option<Box<ObjectMeta>>,
    installations: Family,
    /// `None` once deliveries have been stopped.
    parent: Option<Supervised>,
    planned_generations: Arc<Mutex<HashMap<String, PlannedGeneration>>>,
    /// The labels that the sower namespace was last given, and the keys of those that were taken off it.
    sower_ns: Option<(BTreeMap<String, String>, Vec<String>)>,
    /// What was last done about the copy.
    copied: Option<Copied>,
    pub(super) self_service: SelfServiceSync,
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
        client: Client,
        facts: Facts,
    ) -> anyhow::Result<Self> {
        let (name, installations, planned_generations) = (seed.name_any(), Family::default(), Arc::default());
        let pushes = seed.spec.observe == Observe::Push;
        let node_claims = node_claims(&client).await;
        let cluster = Arc::new(Cluster::new(client, &seed.spec.namespace));
        let watches =
            Arc::new(SeedWatches::start(scope, &cluster, &name, &ctx.seeds, &installations, pushes).await?);
        ctx.linked.insert(&name, &watches);
        let usage = UsageWatch::start(scope, cluster.clone(), installations.clone(), !pushes).await?;
        let actor_type = Installations::new(
            ctx.deliveries.clone(),
            name,
            facts.id.clone(),
            cluster.clone(),
            watches.clone(),
            usage,
            Arc::clone(&planned_generations),
        );
        let parent = Some(scope.spawn(&installations, actor_type).await?);
        let (copy, sower_ns, copied) = (None, None, None);
        Ok(Self {
            cluster,
            watches,
            facts,
            node_claims,
            copy,
            installations,
            parent,
            planned_generations,
            sower_ns,
            copied,
            self_service: SelfServiceSync::default(),
            orphans: Orphans::default(),
            resynced: Instant::now(),
        })
    }

    /// Takes in a probe, and wakes every installation actor if the cluster's APIs have changed.
    pub(super) async fn refresh(&mut self, facts: Facts) {
        self.facts = facts;
        self.cluster.forget_kinds();
        // If this fails, the APIs count as unchanged until the next probe.
        if self.cluster.known_apis().is_some()
            && self.cluster.capabilities().await.is_ok()
            && self.cluster.take_apis_changed()
        {
            let cause = Cause::new("the cluster's APIs changed");
            self.planned_generations.lock().keys().for_each(|name| self.installations.wake(name, &cause));
        }
    }

    /// Has everything read again if the seed has asked for that, or if it is not watched and that is due.
    /// Gives the time until it next is.
    pub(super) fn resync(&mut self, every: Duration) -> Option<Duration> {
        let is_due = self.watches.pushes() && self.resynced.elapsed() >= every;
        if self.watches.take_all_changed() || is_due {
            (self.resynced, self.sower_ns, self.copied) = (Instant::now(), None, None);
            self.self_service.forget();
            self.orphans.forget();
            let cause = Cause::new("a resync");
            self.planned_generations.lock().keys().for_each(|name| self.installations.wake(name, &cause));
        }
        self.watches.pushes().then(|| every.saturating_sub(self.resynced.elapsed()))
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
        if self.watches.take_own_change() {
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
        self.watches.follow_for_seed(self.cluster.sower_ns()).await;
        let (name, sower_ns) = (seed.name_any(), self.cluster.read_sower_namespace().await?);
        if let Some(other) =
            sower_ns.seed().filter(|other| *other != name && sower_proto::names::is_name(other))
            && let Some(Ok(other)) = ctx.hub.get::<Seed>(other).await?
            && other.spec.namespace == seed.spec.namespace
            && other.cluster_id().is_none_or(|id| id == self.facts.id)
        {
            return Ok(Some(other.name_any()));
        }
        self.cluster.ensure_sower_namespace(&sower_ns, &name, &labels, &dropped).await?;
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
            match copy::keep(&self.cluster, &self.watches, seed).await? {
                Copy::Deleted(uid) => return Ok(Some(uid)),
                Copy::Kept(metadata) => self.copy = Some(metadata),
                Copy::Itself => {}
            }
            self.copied = from;
        }
        Ok(None)
    }

    /// A Seed that `is_renamed` leaves its self-service choice for the new name.
    pub(super) async fn remove_copy(&mut self, seed: &Seed, is_renamed: bool) -> anyhow::Result<()> {
        if self.copied != Some(Copied::Removed) {
            if !is_renamed {
                self.self_service.close(&self.cluster, &self.watches, seed).await?;
            }
            copy::remove(&self.cluster, seed).await?;
            (self.copy, self.copied) = (None, Some(Copied::Removed));
        }
        Ok(())
    }

    /// Wakes the actor of each Installation that is new, changed, gone, held or no longer held.
    pub(super) fn dispatch(&self, plan: &Plan, present: &Store<Installation>) {
        let cause = Cause::new("the seed was planned");
        let mut planned_generations = self.planned_generations.lock();
        for (name, _) in planned_generations.extract_if(|name, _| !present.contains_key(name)) {
            self.installations.wake(&name, &cause);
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
            if planned_generations.insert(name.clone(), now.clone()) != Some(now) {
                // A pass for another change may be the first to see the gate's write.
                let own = origin::carried_cause(&installation.metadata, "the seed was planned")
                    .filter(|_| installation.verdict().is_none());
                self.installations.wake(name, own.as_ref().unwrap_or(&cause));
            }
        }
    }
}
