//! The actor for an Installation. It lives only while there is work. It orders each pass of the seed's executor, and
//! reports what has come of it.

mod announce;
mod answers;
mod content;
mod history;
mod report;
mod surroundings;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use kube::ResourceExt;
use parking_lot::Mutex;
use sower_deliver::{Failure, render::Reads};
use sower_plan::{EntryExt, summary};
use sower_proto::{
    ConditionReason, Installation, MetaExt, Seed,
    condition::{Phase, Verdict},
    ready,
};
use sower_runtime::{ActorType, Crash, Limiter, Next, Pass};

use self::answers::Answers;
use crate::{
    controllers::listener::Endpoint,
    hub::{Hub, Requeue, Severity, or_requeue},
    live_plan::LivePlanner,
    metrics,
    protocol::{Ending, Execute, Order, Place},
    renders::{Renders, reads},
    replica::LocalReplica,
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
    /// Limits concurrent passes, per seed.
    pub(crate) passes: Limiter,
    /// How long an unwanted Installation stays.
    pub(crate) removal_grace: Duration,
}

/// The installation actors of one seed.
pub(crate) struct Installations {
    pub(crate) ctx: Arc<Deliveries>,
    pub(crate) seed: String,
    pub(crate) cluster_id: String,
    pub(crate) executor: Arc<dyn Execute>,
    /// Whether a reporter stands in for watches.
    pub(crate) pushes: bool,
    pub(crate) by_agent: bool,
    /// Those that the executor may wake.
    pub(crate) ordered: Arc<Mutex<HashSet<String>>>,
    pub(crate) planned_generations: Arc<Mutex<HashMap<String, PlannedGeneration>>>,
}

/// The seed actor's word that it has planned one state of an Installation. Without it, no release begins.
#[derive(Clone)]
pub(crate) struct PlannedGeneration {
    of: (Option<String>, Option<i64>, BTreeMap<String, String>),
    /// Why it may not take a new release, or go.
    hold: Option<Verdict>,
    /// Each that has moved to it, and whose removal is confirmed.
    pub(crate) succeeds: Vec<Place>,
    /// The installation actor's answer: a status that says `Ready` is on the hub, or on its way there.
    pub(crate) is_ready: bool,
}

impl PlannedGeneration {
    pub(crate) fn new(installation: &Installation, hold: Option<Verdict>) -> Self {
        Self {
            of: (installation.uid(), installation.metadata.generation, installation.annotations().clone()),
            hold,
            succeeds: Vec::new(),
            is_ready: false,
        }
    }

    pub(crate) fn is_like(&self, other: &Self) -> bool {
        (&self.of, &self.hold, &self.succeeds) == (&other.of, &other.hold, &other.succeeds)
    }
}

impl ActorType for Installations {
    const NAME: &str = "installation";
    /// Whether it has given an order.
    type State = bool;

    fn queue<'a>(&'a self, _: &'a str) -> Option<(&'a Limiter, &'a str)> {
        Some((&self.ctx.passes, &self.seed))
    }

    async fn reconcile(&self, pass: &Pass, has_ordered: &mut bool) -> anyhow::Result<Next> {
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
        let Some(installation) = found else {
            let is_served = |index: &crate::Snapshot| {
                index.seed(&self.seed).is_some_and(|seed| self.ctx.replica.serves(&seed.metadata))
            };
            let again_in =
                self.executor.forget(name.to_owned(), self.ctx.hub.view(is_served) == Some(true)).await?;
            if again_in.is_none() {
                self.ordered.lock().remove(name);
            }
            return Ok(again_in.map_or(Next::Stop, |time| {
                Next::StopFor(time.clamp(Duration::from_secs(1), Duration::from_hours(1)))
            }));
        };
        installation.spec.package().inspect(|package| metrics::tag("sower.package", package));
        // Boxed, so that those that wait for a permit are small.
        or_requeue(Box::pin(self.work(installation, pass.scope().epoch(), has_ordered)).await)
    }

    async fn keeps_crashing(&self, crash: &Crash) -> anyhow::Result<()> {
        self.ctx.hub.report_crash::<Installation>(crash).await
    }
}

impl Installations {
    async fn work(
        &self,
        installation: Arc<Installation>,
        epoch: u64,
        has_ordered: &mut bool,
    ) -> anyhow::Result<Next> {
        let (hub, name, Installation { metadata, spec, .. }) =
            (&self.ctx.hub, installation.name_any(), &*installation);
        let cleared = self
            .planned_generations
            .lock()
            .get(&name)
            .filter(|planned| planned.of == PlannedGeneration::new(&installation, None).of)
            .cloned();
        // The seed actor is about to look at this state of it, and wakes this actor then.
        let Some(PlannedGeneration { hold, succeeds, .. }) = cleared else {
            return Ok(Next::After(Duration::from_secs(5)));
        };
        if let Some(paused) = summary::paused(metadata) {
            return hub.report_by_key::<Installation>(&name, &paused).await.map(|()| Next::Stop);
        }
        match (installation.has_nothing_on_the_seed(), spec.orphan) {
            (false, true) if !metadata.is_deleting() => {
                if let Some(hold) = hold.filter(|it| it.reason == ConditionReason::MayBeWanted) {
                    hub.report_by_key::<Installation>(&name, &hold).await?;
                }
                return Ok(Next::Stop);
            }
            (false, false) => {
                hub.add_finalizer::<Installation>(metadata).await?;
                if installation.is_wanted_again() {
                    // Before the record shows that, or a crash would leave the record ahead of the status.
                    hub.set_status_field::<Installation>(metadata, "unwantedAt", &()).await?;
                }
            }
            _ => {}
        }
        let order = hub.view(|index| Order {
            installation: installation.clone(),
            epoch,
            hold,
            succeeds,
            reads: spec.release.as_ref().map_or(Reads::ALL, |release| reads(release, index)),
            version: spec.release.as_ref().and_then(|release| index.version_of(release)),
            usage: surroundings::usage(spec, index),
            asks_pods: report::has_lasted(&installation, false) >= report::ASKS_PODS_AFTER,
            goes_on: std::mem::replace(has_ordered, true),
            removal_grace: self.ctx.removal_grace,
            by_agent: self.by_agent,
        });
        self.ordered.lock().insert(name.clone());
        let answers = Answers::new(self, &installation, epoch);
        let ending = self.executor.deliver(order.ok_or(Requeue::NotSynced)?, &answers).await;
        let (error, live) = (answers.error.into_inner(), answers.confirmed.into_inner());
        if let Err(Failure(why)) = &ending
            && why.phase == Phase::Stalled
            && error.is_none()
        {
            hub.report_by_key::<Installation>(&name, why).await?;
        }
        match ending.map_err(|failure| error.unwrap_or(failure.into()))? {
            Ending::Reported(report) => {
                self.report(live.as_ref().unwrap_or(&installation), report.bounded(self.pushes)).await
            }
            Ending::Removed { kept } => {
                let live = live.context("the seed has reported a removal that the hub has not ordered")?;
                self.finalize(&live, &kept).await.map(|()| Next::Stop)
            }
        }
    }

    fn note_ready(&self, installation: &Installation, is_ready: bool) {
        let (reported, all) =
            (PlannedGeneration::new(installation, None), &mut self.planned_generations.lock());
        if let Some(planned) = all.get_mut(installation.metadata.name()).filter(|it| it.of == reported.of) {
            planned.is_ready = is_ready;
        }
    }

    /// Lets go of an Installation that is off the seed, but for the objects that are `kept`.
    async fn finalize(
        &self,
        Installation { metadata, spec, .. }: &Installation,
        kept: &str,
    ) -> anyhow::Result<()> {
        let (hub, name, namespace) = (&self.ctx.hub, &spec.name, &spec.namespace);
        hub.remove_finalizer::<Installation>(metadata).await?;
        // The Installation is gone, so the event goes on its Seed.
        if let Some(Some(seed)) = hub.view(|index| index.seeds.get(&self.seed).cloned()) {
            let event = match (spec.orphan, kept) {
                (true, _) => ready!(Orphaned, "left {name} in {namespace}, with its record"),
                (false, "") => ready!(Uninstalled, "removed {name} from {namespace}"),
                (false, _) => ready!(Uninstalled, "removed {name} from {namespace}; kept {kept}"),
            };
            hub.emit_event::<Seed>(seed.metadata(), Severity::Normal, &event).await;
        }
        Ok(())
    }
}
