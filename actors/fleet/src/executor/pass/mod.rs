//! One pass over one Installation, on the seed. It makes no choices about what belongs.

mod eject;
mod handover;
mod purge;
mod release;
mod uninstall;
mod usage;

use std::{
    collections::HashSet,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use kube::ResourceExt;
use sower_deliver::{Cluster, Failure, Intents, Known, Memory, Options, Outcome, Owner};
use sower_proto::{ConditionReason, Installation, digest, names, reconciling};
use tracing::{Instrument, Span};

pub(super) use self::release::Attempt;
use super::{Executor, watches::Following};
use crate::protocol::{Converged, Ending, HubApi, Order, RecordFacts, Report};

type Delivery<'a> = sower_deliver::Delivery<'a, Following<'a>>;

pub(super) struct Pass<'a> {
    executor: &'a Executor,
    cluster: &'a Cluster,
    hub: &'a dyn HubApi,
    order: &'a Order,
    installation: &'a Installation,
    /// What other Installations would do to shared objects. The hub is asked only once that has mattered.
    others_intents: OnceLock<HashSet<String>>,
    lacks_intents: AtomicBool,
}

impl<'a> Pass<'a> {
    pub(super) fn new(executor: &'a Executor, order: &'a Order, hub: &'a dyn HubApi) -> Self {
        let (cluster, installation) = (&executor.cluster, &order.installation);
        Self {
            executor,
            cluster,
            hub,
            order,
            installation,
            others_intents: OnceLock::new(),
            lacks_intents: false.into(),
        }
    }

    pub(super) async fn run(
        &self,
        following: &Following<'_>,
        memory: &mut Memory,
        attempt: &mut Attempt,
    ) -> Result<Ending, Failure> {
        let (installation, spec) = (self.installation, &self.installation.spec);
        if installation.has_nothing_on_the_seed() {
            let waits =
                spec.pending.as_ref().map(|_| reconciling!(Pending, "its first release waits at the gate"));
            return Ok(self.report(waits.map(Failure), None, RecordFacts::default(), &[]).await);
        }
        if spec.orphan {
            return self.uninstall(None).await;
        }
        let owner = Owner {
            seed: spec.seed_name.clone(),
            name: spec.name.clone(),
            namespace: spec.namespace.clone(),
            uid: installation.uid().unwrap_or_default(),
            generation: Known(installation).generation(),
            epoch: self.order.epoch,
        };
        let is_requested = |intent: &str| {
            self.lacks_intents.store(self.others_intents.get().is_none(), Ordering::Relaxed);
            self.others_intents.get().is_some_and(|all| all.contains(intent))
        };
        let predecessors =
            self.order.succeeds.iter().map(|(namespace, name)| self.cluster.manager(namespace, name));
        let intents = Intents::new(&is_requested).succeeding(predecessors.collect());
        let delivery =
            match Delivery::open(self.cluster, following, owner, self.options(), &intents, memory).await {
                Ok(delivery) => delivery,
                Err(failure) => return Ok(self.refuse(failure).await),
            };
        if let Some(later) = delivery.later_epoch() {
            self.hub.confirm_epoch(later).await?;
        }
        if let Some(other) = delivery.other_seed()
            && let Some(rival) = self.hub.rival(other.to_owned()).await?
        {
            return if self.may_go() { self.uninstall(None).await } else { Ok(self.refuse(rival).await) };
        }
        Box::pin(self.deliver(delivery, &intents, attempt)).await
    }

    /// Does what the record, which is this Seed's, allows.
    async fn deliver(
        &self,
        mut delivery: Delivery<'_>,
        intents: &Intents<'_>,
        attempt: &mut Attempt,
    ) -> Result<Ending, Failure> {
        let (installation, Installation { metadata, spec, .. }) = (self.installation, self.installation);
        if let Err(failure) = self.eject_if_due(&mut delivery).await {
            return Ok(self.refuse(failure).await);
        }
        self.recognize_snapshots(&mut delivery).await;
        let standstill = delivery.standstill(Known(installation));
        let confirmed = names::annotation(metadata, names::CONFIRMED_ANNOTATION);
        let is_ejected = names::is_set(metadata, names::EJECT_ANNOTATION) || spec.is_unwanted();
        if let Some(standstill) = standstill
            .clone()
            .filter(|standstill| confirmed != Some(&standstill.token) || (standstill.ejected && is_ejected))
        {
            return self.stand_still(standstill).await;
        }
        self.purge(&self.purged_kinds(&delivery.crds()).await?, false).await?;
        if self.may_go() {
            return self.uninstall(Some(delivery)).await;
        }
        let is_new = self.order.hold.is_none() && spec.release.iter().any(|release| !delivery.holds(release));
        let earlier = delivery.recorded().filter(|it| it.is_package() && Some(*it) != spec.release.as_ref());
        let earlier = earlier.cloned().map(Box::new);
        let (mut refusal, mut outcome) = self.advance(&mut delivery, attempt).await;
        if self.learn_intents().await? {
            intents.forget();
            (refusal, outcome) = self.advance_again(outcome, &mut delivery, attempt).await;
        }
        match self.take_over(intents, &mut attempt.since).await {
            Ok(true) => (refusal, outcome) = self.advance_again(outcome, &mut delivery, attempt).await,
            Ok(false) => {}
            Err(wait) => {
                refusal =
                    refusal.filter(|failure| !failure.is(ConditionReason::ObjectConflict)).or(Some(wait));
            }
        }
        let refusal = refusal.or(delivery.remove_late_creates(!self.executor.watches.pushes()).await.err());
        let standstill = standstill.filter(|standstill| delivery.is_at(standstill));
        let record = RecordFacts {
            intents: intents.noted(),
            is_new,
            earlier,
            standstill,
            ..self.facts(&delivery).await
        };
        Ok(self.report(refusal, outcome, record, &delivery.crds()).await)
    }

    /// Takes on the release that is due, and brings the seed to the record. Also gives why a release was not taken on.
    async fn advance(
        &self,
        delivery: &mut Delivery<'_>,
        attempt: &mut Attempt,
    ) -> (Option<Failure>, Option<Outcome>) {
        let refusal = match self.order.hold.clone().filter(|_| self.installation.is_going()) {
            Some(hold) => Some(Failure(hold)),
            None => self.stage_release(delivery, attempt).await.err(),
        };
        let leaving = delivery.leaving(false);
        delivery.leave(self.awaited_by_others(&leaving, &mut attempt.since).await);
        // Whatever became of a new release, the one in the record is kept in repair.
        let outcome = delivery.converge().instrument(self.span("apply")).await;
        if outcome.as_ref().is_some_and(|outcome| outcome.apis_changed) {
            self.executor.watches.apis_changed();
        }
        (refusal, outcome)
    }

    /// The repairs of the `first` try are still told of.
    async fn advance_again(
        &self,
        first: Option<Outcome>,
        delivery: &mut Delivery<'_>,
        attempt: &mut Attempt,
    ) -> (Option<Failure>, Option<Outcome>) {
        let (refusal, mut outcome) = Box::pin(self.advance(delivery, attempt)).await;
        if let Some((outcome, first)) = outcome.as_mut().zip(first) {
            outcome.repaired.extend(first.repaired);
        }
        (refusal, outcome)
    }

    /// Whether a shared object was refused for want of others' intents, and there are some.
    async fn learn_intents(&self) -> Result<bool, Failure> {
        if !self.lacks_intents.load(Ordering::Relaxed) {
            return Ok(false);
        }
        let all = self.hub.intents().await?;
        Ok(!self.others_intents.get_or_init(|| all).is_empty())
    }

    fn may_go(&self) -> bool {
        self.installation.is_going() && self.order.hold.is_none()
    }

    fn options(&self) -> Options {
        let Installation { metadata, spec, .. } = self.installation;
        Options {
            asks_pods: self.order.asks_pods,
            marks_removal: self.order.by_agent,
            skip_hooks: names::is_set(metadata, names::SKIP_HOOKS_ANNOTATION),
            adopt: spec.adopt,
            is_wanted_again: self.installation.is_wanted_again(),
            retain: spec.retain,
            rollback: spec.is_rolled_back(),
            secret_values: spec.releases().any(|it| !it.values_from.is_empty()),
            takes_claims_along: spec.consumer.is_some(),
            render_anew: names::annotation(metadata, names::CONFIRMED_ANNOTATION) == Some("render"),
        }
    }

    async fn facts(&self, delivery: &Delivery<'_>) -> RecordFacts {
        RecordFacts {
            recorded: delivery.recorded().map(digest),
            standstill: delivery.standstill(Known(self.installation)),
            is_read: true,
            has_unwatched: delivery.has_unwatched(),
            // If this fails, the status keeps what it has.
            delivered: if self.executor.watches.pushes() {
                delivery.subjects().await.ok()
            } else {
                Some(Vec::new())
            },
            renew_at: delivery.renew_at(),
            ..RecordFacts::default()
        }
    }

    /// For a pass that has not got to its record.
    async fn refuse(&self, failure: Failure) -> Ending {
        self.report(Some(failure), None, RecordFacts::default(), &[]).await
    }

    /// `crds` are the names of those in the record.
    async fn report(
        &self,
        refusal: Option<Failure>,
        outcome: Option<Outcome>,
        record: RecordFacts,
        crds: &[String],
    ) -> Ending {
        let verdict = |verdict| self.executor.conceal(verdict);
        let failure = |Failure(why)| Failure(verdict(why));
        let text = |text: &str| self.cluster.secret_names().conceal(text);
        let converged = outcome.map(|outcome| Converged {
            applied: verdict(outcome.applied),
            healthy: verdict(outcome.healthy),
            revision: outcome.revision,
            depends_on: outcome.depends_on,
            version: outcome.version,
            repaired: outcome.repaired.iter().map(|id| text(&id.to_string())).collect(),
            kept: outcome.kept.iter().map(|kept| text(kept)).collect(),
            waits_for_pods: outcome.waits_for_pods,
        });
        let required = Box::pin(self.required(crds, false)).await.map(|it| it.map(verdict)).map_err(failure);
        Ending::Reported(Box::new(Report { refusal: refusal.map(failure), converged, record, required }))
    }

    /// For one step.
    fn span(&self, step: &'static str) -> Span {
        let Installation { metadata, spec, .. } = self.installation;
        tracing::info_span!(
            "step",
            otel.name = step,
            sower.seed = spec.seed_name,
            sower.installation = metadata.name,
            sower.package = spec.package(),
            k8s.namespace.name = spec.namespace,
        )
    }
}
