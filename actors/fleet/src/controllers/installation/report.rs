//! An Installation's status and events.

use std::time::Duration;

use jiff::Timestamp;
use sower_deliver::Failure;
use sower_plan::to_the_second;
use sower_proto::{
    ConditionReason, HealthySince, Installation, InstallationStatus, Reported,
    condition::{self, APPLIED, HEALTHY, Phase, READY, REQUIRED, Verdict},
    digest, ready, reconciling,
};
use sower_runtime::{Next, trace};

use super::{Installations, announce::announce};
use crate::{
    hub::{Severity, StatusUpdate},
    protocol::{Converged, MOST_NAMES, RecordFacts, Report},
};

/// Pods that start sooner than this cost no request.
pub(super) const ASKS_PODS_AFTER: Duration = Duration::from_secs(3);
/// How often a wait for an object that may move between add-ons is looked at.
const HANDOVER_AGAIN_IN: Duration = Duration::from_millis(500);

/// For how long the status of this generation has said that it is ready, or that it is not.
pub(super) fn has_lasted(installation: &Installation, is_ready: bool) -> Duration {
    let ready = condition::find(installation.conditions(), READY)
        .filter(|condition| condition.observed_generation == installation.metadata.generation);
    let Some(same) = ready.filter(|condition| (condition.status == "True") == is_ready) else {
        return Duration::ZERO;
    };
    let unwanted = installation.spec.unwanted_since.iter();
    let since = unwanted.map(|it| it.0).fold(same.last_transition_time.0, Timestamp::max);
    since.duration_until(Timestamp::now()).unsigned_abs()
}

impl RecordFacts {
    fn note_record(&self, installation: &Installation, status: &mut InstallationStatus) {
        if installation.spec.is_unwanted() {
            status.unwanted_at = status.unwanted_at.or(installation.metadata.generation);
        } else {
            status.unwanted_at = None;
        }
        if self.is_read {
            status.standstill.clone_from(&self.standstill);
        }
        if self.is_read && self.standstill.is_none() {
            status.recorded.clone_from(&self.recorded);
        }
    }
}

impl Installations {
    /// Writes the status. What went wrong is an error too, so that it is tried again.
    pub(super) async fn report(
        &self,
        installation: &Installation,
        Report { refusal, converged: outcome, record: seen, required: checked }: Report,
    ) -> anyhow::Result<Next> {
        let hub = &self.ctx.hub;
        let cluster_id = Some(self.cluster_id.clone());
        let before = installation.status.clone().filter(|status| status.cluster_id == cluster_id);
        let mut fields =
            InstallationStatus { cluster_id, intents: seen.intents.clone(), ..before.unwrap_or_default() };
        let mut applied = ready!(NothingToApply, "it has no release on the seed");
        let mut healthy = reconciling!(NotApplied, "its objects were not checked");
        let waits_for_pods = outcome.as_ref().is_some_and(|outcome| outcome.waits_for_pods);
        match outcome {
            Some(outcome) => {
                self.announce_changes(installation, &outcome).await;
                if outcome.applied.phase == Phase::Ready {
                    fields.depends_on.clear();
                    fields.applied_revision = Some(outcome.revision).filter(|it| !it.is_empty());
                }
                fields.version = outcome.version;
                fields.depends_on.extend(outcome.depends_on);
                fields.depends_on.sort();
                fields.depends_on.dedup();
                fields.depends_on.truncate(MOST_NAMES);
                (applied, healthy) = (outcome.applied, outcome.healthy);
            }
            None if refusal.is_none() => healthy = applied.clone(),
            None if let Some(Failure(ejected)) =
                refusal.as_ref().filter(|failure| failure.is(ConditionReason::Ejected)) =>
            {
                (healthy, fields.applied_revision) = (ejected.clone(), None);
            }
            None => {}
        }
        let applied = refusal.map_or(applied, |Failure(refusal)| refusal);
        let overall = match (applied.phase, healthy.phase) {
            _ if applied.reason == ConditionReason::Ejected => applied.clone(),
            (Phase::Ready, Phase::Ready) => Verdict::ready(ConditionReason::Installed, &applied.message),
            (Phase::Ready, _) => healthy.clone(),
            _ => applied.clone(),
        };
        seen.note_record(installation, &mut fields);
        let changes = self.changes_since(seen.earlier.as_deref(), installation).await;
        let overall = self.note_history(installation, overall, &applied, &seen, &changes, &mut fields);
        let wanted = installation
            .spec
            .release
            .as_ref()
            .filter(|release| release.is_package() && installation.spec.is_wanted());
        fields.healthy = wanted
            .filter(|_| overall.phase == Phase::Ready && seen.standstill.is_none())
            .map(digest)
            .map(|release| {
                let unbroken = fields.healthy.take().filter(|healthy_since| healthy_since.release == release);
                unbroken.unwrap_or_else(|| HealthySince { release, since: to_the_second(Timestamp::now()) })
            });
        let required = checked.clone().unwrap_or_else(|failure| {
            Some(ready!(MayBeInUse, "it is not known whether it is in use: {failure}"))
        });
        let mut parts = vec![(APPLIED, &applied), (HEALTHY, &healthy)];
        parts.extend(required.iter().map(|required| (REQUIRED, required)));
        if let Some(delivered) = &seen.delivered {
            fields.delivered.clone_from(delivered);
        }
        let announced = match overall.phase {
            Phase::Ready => announce(hub, installation, &mut fields.announced).await,
            _ => Ok(()),
        };
        let (generation, before) = (installation.metadata.generation, installation.status.as_ref());
        let conditions =
            condition::conditions(&overall, &parts, installation.conditions(), generation, Timestamp::now());
        Installation::observe(&mut fields, generation, conditions);
        // Each retry has a trace of its own, which is not worth a write.
        if seen.is_new && before != Some(&fields) {
            fields.trace_id = trace::current_id();
        }
        // A busy hub may take longer over this than a Seed waits before it says that it is not ready.
        self.note_ready(installation, overall.phase == Phase::Ready);
        let update = StatusUpdate::to::<Installation>(&installation.metadata, before, fields);
        hub.write_status(update).await.inspect_err(|_| self.note_ready(installation, false))?;
        announced?;
        checked?;
        let timer = self.timer(installation, &overall, &seen, waits_for_pods);
        match Failure(applied) {
            Failure(applied) if applied.phase == Phase::Ready => Ok(timer.map_or(Next::Stop, Next::After)),
            // The timer is for a watch that is refused.
            failure if failure.0.code().ends_with_an_event() => {
                let longest = if failure.is(ConditionReason::HandingOver) {
                    HANDOVER_AGAIN_IN
                } else {
                    Duration::from_mins(1)
                };
                Ok(Next::After(timer.unwrap_or(Duration::MAX).min(longest)))
            }
            failure => Err(failure.into()),
        }
    }

    /// How long until something is due that no watch will tell of.
    fn timer(
        &self,
        installation: &Installation,
        overall: &Verdict,
        seen: &RecordFacts,
        waits_for_pods: bool,
    ) -> Option<Duration> {
        let (spec, now) = (&installation.spec, Timestamp::now());
        let purge = spec.as_module().and_then(|module| module.purge.as_ref()).map(|purge| purge.at.0);
        let due = purge
            .into_iter()
            .chain(seen.renew_at)
            .filter(|at| *at > now)
            .map(|at| now.duration_until(at).unsigned_abs());
        let is_unsettled = overall.phase != Phase::Ready || spec.is_unwanted();
        // The longer a wait has lasted, the less often it is looked at.
        let poll = |soonest| {
            (has_lasted(installation, overall.phase == Phase::Ready) / 4)
                .clamp(soonest, Duration::from_mins(1))
        };
        // The reporter may not run yet, or no longer.
        let is_unwatched = seen.has_unwatched || (self.pushes && is_unsettled);
        let objects = is_unwatched.then(|| poll(Duration::from_millis(500)));
        due.chain(objects).chain(waits_for_pods.then(|| poll(ASKS_PODS_AFTER))).min()
    }

    async fn announce_changes(&self, installation: &Installation, outcome: &Converged) {
        crate::metrics::repaired(outcome.repaired.len());
        for (reason, what, objects) in
            [("DriftRepaired", "restored", &outcome.repaired), ("Kept", "left in place", &outcome.kept)]
        {
            if !objects.is_empty() {
                let event = Verdict::ready(reason, format!("{what}: {}", objects.join(", ")));
                self.ctx
                    .hub
                    .emit_event::<Installation>(&installation.metadata, Severity::Normal, &event)
                    .await;
            }
        }
    }
}
