//! The actor for an Installation. It lives only while there is work, and makes no choices about what belongs.

mod eject;
mod handover;
mod history;
mod purge;
mod release;
mod report;
mod uninstall;
mod usage;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::Context;
use kube::ResourceExt;
use parking_lot::Mutex;
use sower_deliver::{Cluster, Delivery, Failure, Intents, Known, Memory, Options, Outcome, Owner};
use sower_plan::{Entry, EntryExt, summary};
use sower_proto::{
    ConditionReason, Installation, MetaExt, Seed, condition::Verdict, digest, names, reconciling, stalled,
};
use sower_runtime::{ActorType, Crash, Family, Limiter, Next, Pass};
use tracing::{Instrument, Span};

use self::{release::Attempt, report::RecordFacts};
use crate::{
    controllers::listener::Endpoint,
    hub::{Hub, Requeue, or_requeue},
    live_plan::LivePlanner,
    metrics,
    renders::Renders,
    replica::LocalReplica,
    seed_watches::{Following, SeedWatches},
    usage_watch::UsageWatch,
};

/// The handles that the installation actors of all seeds use.
pub(crate) struct Deliveries {
    pub(crate) hub: Arc<Hub>,
    pub(crate) replica: Arc<LocalReplica>,
    pub(crate) live: Arc<LivePlanner>,
    pub(crate) renders: Arc<Renders>,
    pub(crate) changes: crate::release_changes::ReleaseChanges,
    /// It issues reporters' certificates, if this worker has a listener.
    pub(crate) endpoint: Option<Arc<Endpoint>>,
    pub(crate) announcements: Family,
    /// Limits concurrent passes, per seed.
    pub(crate) passes: Limiter,
    /// How long an unwanted Installation stays.
    pub(crate) removal_grace: Duration,
}

/// The installation actors of one seed.
pub(crate) struct Installations {
    ctx: Arc<Deliveries>,
    seed: String,
    cluster_id: String,
    cluster: Arc<Cluster>,
    watches: Arc<SeedWatches>,
    usage: UsageWatch,

    planned_generations: Arc<Mutex<HashMap<String, PlannedGeneration>>>,
    /// Outlives the actors. A pass takes its entry out, so a panic leaves nothing half-changed.
    memories: Mutex<HashMap<String, Memory>>,
}

/// The seed actor's word that it has planned one state of an Installation. Without it, no release begins.
#[derive(Clone, PartialEq)]
pub(crate) struct PlannedGeneration {
    of: (Option<String>, Option<i64>, BTreeMap<String, String>),
    /// Why it may not take a new release, or go.
    hold: Option<Verdict>,
    /// The namespace and the name of each that has moved to it, and whose removal is confirmed.
    pub(crate) succeeds: Vec<(String, String)>,
}

impl PlannedGeneration {
    pub(crate) fn new(installation: &Installation, hold: Option<Verdict>) -> Self {
        Self {
            of: (installation.uid(), installation.metadata.generation, installation.annotations().clone()),
            hold,
            succeeds: Vec::new(),
        }
    }
}

impl ActorType for Installations {
    const NAME: &str = "installation";
    type State = Attempt;

    fn queue<'a>(&'a self, _: &'a str) -> Option<(&'a Limiter, &'a str)> {
        Some((&self.ctx.passes, &self.seed))
    }

    async fn reconcile(&self, pass: &Pass, attempt: &mut Attempt) -> anyhow::Result<Next> {
        let name = pass.key();
        metrics::tag("sower.seed", &self.seed);
        metrics::tag("sower.installation", name);
        let found = self.ctx.hub.view(|index| {
            let serves =
                index.seeds.get(&self.seed).is_some_and(|seed| self.ctx.replica.serves(seed.metadata()));
            index.installations.on(&self.seed).get(name).filter(|_| serves)?.clone().ok()
        });
        let Some(found) = found.filter(|_| !pass.scope().is_stopping()) else {
            return Ok(Next::After(Duration::from_secs(1)));
        };
        let following = self.watches.of(name);
        let mut memory = self.memories.lock().remove(name).unwrap_or_default();
        let Some(installation) = found else {
            self.usage.keep_following(name, &[]);
            return self
                .cluster
                .secret_names()
                .out_of_spans(Box::pin(self.watch_for_late_creates(name, &following, memory)))
                .await;
        };
        installation.spec.package().inspect(|package| metrics::tag("sower.package", package));
        // Boxed, so that those that wait for a permit are small.
        let work = Box::pin(self.work(&installation, pass.scope().epoch(), &following, &mut memory, attempt));
        let next = self.cluster.secret_names().out_of_spans(work).await;
        self.memories.lock().insert(name.to_owned(), memory);
        or_requeue(next)
    }

    async fn keeps_crashing(&self, crash: &Crash) -> anyhow::Result<()> {
        self.ctx.hub.report_crash::<Installation>(crash).await
    }
}

impl Installations {
    pub(crate) fn new(
        ctx: Arc<Deliveries>,
        seed: String,
        cluster_id: String,
        cluster: Arc<Cluster>,
        watches: Arc<SeedWatches>,
        usage: UsageWatch,
        planned_generations: Arc<Mutex<HashMap<String, PlannedGeneration>>>,
    ) -> Self {
        Self {
            ctx,
            seed,
            cluster_id,
            cluster,
            watches,
            usage,
            planned_generations,
            memories: Mutex::default(),
        }
    }

    async fn work(
        &self,
        installation: &Installation,
        epoch: u64,
        following: &Following<'_>,
        memory: &mut Memory,
        attempt: &mut Attempt,
    ) -> anyhow::Result<Next> {
        let (hub, name, metadata) = (&self.ctx.hub, installation.name_any(), &installation.metadata);
        let cleared = self
            .planned_generations
            .lock()
            .get(&name)
            .filter(|planned| planned.of == PlannedGeneration::new(installation, None).of)
            .cloned();
        // The seed actor is about to look at this state of it, and wakes this actor then.
        let Some(PlannedGeneration { hold, succeeds, .. }) = cleared else {
            return Ok(Next::After(Duration::from_secs(5)));
        };
        if let Some(paused) = summary::paused(metadata) {
            return hub.report_by_key::<Installation>(&name, &paused).await.map(|()| Next::Stop);
        }
        // A release is never taken away, so one without has nothing on the seed.
        if installation.spec.release.is_none() && !installation.is_let_go() {
            let waits = installation
                .spec
                .pending
                .as_ref()
                .map(|_| Failure(reconciling!(Pending, "its first release waits at the gate")));
            return self.report(installation, waits, None, &RecordFacts::default()).await;
        }
        if installation.spec.orphan {
            return match metadata.deletion_timestamp {
                Some(_) => self.uninstall(installation, None).await,
                None => Ok(Next::Stop),
            };
        }
        hub.add_finalizer::<Installation>(metadata).await?;
        if options(installation).is_wanted_again {
            // Before the record shows that, or a crash would leave the record ahead of the status.
            hub.set_status_field::<Installation>(metadata, "unwantedAt", &()).await?;
        }
        let owner = Owner {
            seed: self.seed.clone(),
            name: installation.spec.name.clone(),
            namespace: installation.spec.namespace.clone(),
            uid: installation.uid().unwrap_or_default(),
            generation: Known(installation).generation(),
            epoch,
        };
        let requested = OnceLock::new();
        let is_requested = |intent: &str| requested.get_or_init(|| self.intents()).contains(intent);
        let predecessors = succeeds.iter().map(|(namespace, name)| self.cluster.manager(namespace, name));
        let intents = Intents::new(&is_requested).succeeding(predecessors.collect());
        let options = options(installation);
        let delivery = match Delivery::open(&self.cluster, following, owner, options, &intents, memory).await
        {
            Ok(delivery) => delivery,
            Err(failure) => {
                return self.report(installation, Some(failure), None, &RecordFacts::default()).await;
            }
        };
        if let Some(later) = delivery.later_epoch() {
            let context = || format!("its record has the epoch {later}, and this replica only {epoch}");
            self.confirm(epoch).await.with_context(context)?;
        }
        if let Some(rival) = self.rival(&delivery).await? {
            return match is_going(installation) && hold.is_none() {
                true => self.uninstall(installation, None).await,
                false => self.report(installation, Some(rival), None, &RecordFacts::default()).await,
            };
        }
        Box::pin(self.deliver(installation, hold, delivery, &intents, attempt)).await
    }

    /// Does what the record, which is this Seed's, allows.
    async fn deliver(
        &self,
        installation: &Installation,
        hold: Option<Verdict>,
        mut delivery: Delivery<'_, Following<'_>>,
        intents: &Intents<'_>,
        attempt: &mut Attempt,
    ) -> anyhow::Result<Next> {
        if let Err(failure) = self.eject_if_due(installation, &mut delivery).await {
            return self.report(installation, Some(failure), None, &RecordFacts::default()).await;
        }
        self.recognize_snapshots(installation, &mut delivery).await;
        let standstill = delivery.standstill(Known(installation));
        let confirmed = names::annotation(&installation.metadata, names::CONFIRMED_ANNOTATION);
        let is_ejected =
            names::is_set(&installation.metadata, names::EJECT_ANNOTATION) || installation.spec.is_unwanted();
        if let Some(standstill) = standstill
            .clone()
            .filter(|standstill| confirmed != Some(&standstill.token) || (standstill.ejected && is_ejected))
        {
            return self.report_standstill(installation, standstill).await;
        }
        self.purge(installation, &self.purged_kinds(installation, &delivery.crds()).await?, false).await?;
        let going = is_going(installation);
        if going && hold.is_none() {
            return self.uninstall(installation, Some(delivery)).await;
        }
        let is_new =
            hold.is_none() && installation.spec.release.iter().any(|release| !delivery.holds(release));
        let earlier = delivery
            .recorded()
            .filter(|it| it.is_package() && Some(*it) != installation.spec.release.as_ref())
            .cloned();
        let (mut refusal, mut outcome) =
            self.advance(installation, hold.clone(), &mut delivery, attempt).await;
        match self.take_over(installation, intents, &mut attempt.since).await {
            Ok(true) => (refusal, outcome) = self.advance(installation, hold, &mut delivery, attempt).await,
            Ok(false) => {}
            Err(wait) => {
                refusal =
                    refusal.filter(|failure| !failure.is(ConditionReason::ObjectConflict)).or(Some(wait));
            }
        }
        let refusal = refusal.or(delivery.remove_late_creates(!self.watches.pushes()).await.err());
        let standstill = standstill.filter(|standstill| delivery.is_at(standstill));
        let changes = self.changes_since(earlier.as_ref(), installation).await;
        let seen = RecordFacts {
            intents: intents.noted(),
            is_new,
            changes,
            standstill,
            ..self.seen(installation, &delivery).await
        };
        self.report(installation, refusal, outcome, &seen).await
    }

    /// Takes on the release that is due, and brings the seed to the record. Also gives why a release was not taken on.
    async fn advance(
        &self,
        installation: &Installation,
        hold: Option<Verdict>,
        delivery: &mut Delivery<'_, Following<'_>>,
        attempt: &mut Attempt,
    ) -> (Option<Failure>, Option<Outcome>) {
        let refusal = match hold.clone().filter(|_| is_going(installation)) {
            Some(hold) => Some(Failure(hold)),
            None => self.stage_release(installation, hold, delivery, attempt).await.err(),
        };
        let leaving = delivery.leaving(false);
        delivery.leave(self.awaited_by_others(installation, &leaving, &mut attempt.since).await);
        // Whatever became of a new release, the one in the record is kept in repair.
        let outcome = delivery.converge().instrument(span("apply", installation)).await;
        if outcome.as_ref().is_some_and(|outcome| outcome.apis_changed) {
            self.watches.apis_changed();
        }
        (refusal, outcome)
    }

    /// Asks the hub whether the seed is still this replica's. It can be, under a record of a later epoch, if
    /// it has come from another worker or the hub has been restored.
    async fn confirm(&self, epoch: u64) -> anyhow::Result<()> {
        let ctx = &self.ctx;
        ctx.replica.membership.get().ok_or(Requeue::NotSynced)?.confirm(&self.seed, epoch).await?;
        let seed = ctx.hub.get::<Seed>(&self.seed).await?;
        Ok(seed.filter(|entry| ctx.replica.serves(entry.metadata())).map(drop).ok_or(Requeue::NotSynced)?)
    }

    /// What the Installations on this cluster, of whichever Seed and replica, would do to the objects that they share.
    fn intents(&self) -> HashSet<String> {
        let all = self.ctx.hub.view(|index| {
            let current = index.installations.all().filter_map(|installation| {
                installation
                    .status
                    .as_ref()
                    .filter(|status| status.observed_generation == installation.metadata.generation)
            });
            let here = current.filter(|status| status.cluster_id.as_ref() == Some(&self.cluster_id));
            here.flat_map(|it| it.intents.clone()).collect()
        });
        all.unwrap_or_default()
    }

    /// Refuses a record that another Seed, which still exists, has written.
    async fn rival(&self, delivery: &Delivery<'_, Following<'_>>) -> anyhow::Result<Option<Failure>> {
        let Some(other) = delivery.other_seed() else { return Ok(None) };
        let fix = "remove one of the two with `sower seed remove --orphan`";
        let message = format!("Seed {other} has the same cluster and namespace, and installed this; {fix}");
        let (ours, theirs) =
            futures::try_join!(self.ctx.hub.get::<Seed>(&self.seed), self.ctx.hub.get::<Seed>(other))?;
        let place = |seed: Option<Entry<Seed>>| {
            seed?.ok().map(|seed| (seed.cluster_id().map(str::to_owned), seed.spec.namespace.clone()))
        };
        let exists = place(theirs).is_some_and(|theirs| Some(theirs) == place(ours));
        Ok(exists.then(|| Failure(stalled!(RegisteredTwice, "{message}"))))
    }

    async fn seen(&self, installation: &Installation, delivery: &Delivery<'_, Following<'_>>) -> RecordFacts {
        RecordFacts {
            crds: delivery.crds(),
            intents: Vec::new(),
            is_new: false,
            changes: Vec::new(),
            recorded: delivery.recorded().map(digest),
            standstill: delivery.standstill(Known(installation)),
            is_read: true,
            has_unwatched: delivery.has_unwatched(),
            // If this fails, the status keeps what it has.
            delivered: if self.watches.pushes() { delivery.subjects().await.ok() } else { Some(Vec::new()) },
            renew_at: delivery.renew_at(),
        }
    }
}

/// One that was deleted while it has reasons is still wanted: the seed actor makes it anew.
fn is_going(installation: &Installation) -> bool {
    installation.metadata.is_deleting() && installation.spec.is_unwanted()
}

fn options(installation: &Installation) -> Options {
    let Installation { metadata, spec, status } = installation;
    Options {
        asks_pods: report::has_lasted(installation, false) >= report::ASKS_PODS_AFTER,
        skip_hooks: names::is_set(metadata, names::SKIP_HOOKS_ANNOTATION),
        adopt: spec.adopt,
        is_wanted_again: spec.is_wanted() && status.as_ref().is_some_and(|it| it.unwanted_at.is_some()),
        retain: spec.retain,
        rollback: spec.is_rolled_back(),
        secret_values: spec.releases().any(|it| !it.values_from.is_empty()),
        takes_claims_along: spec.consumer.is_some(),
        render_anew: names::annotation(metadata, names::CONFIRMED_ANNOTATION) == Some("render"),
    }
}

/// For one step of a pass.
fn span(step: &'static str, installation: &Installation) -> Span {
    tracing::info_span!(
        "step",
        otel.name = step,
        sower.seed = installation.spec.seed_name,
        sower.installation = installation.metadata.name,
        sower.package = installation.spec.package(),
        k8s.namespace.name = installation.spec.namespace,
    )
}
