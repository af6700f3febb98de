//! One Installation, as a rollout sees it.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use sower_proto::{
    Candidate, ConditionReason, Installation, InstallationSpec, MetaExt, Reported, RolloutPolicy, Seed,
    Version,
    condition::{self, Phase, REACHABLE, READY, Verdict},
    digest, stalled,
};

use super::{
    Clock,
    admit::{good, is_on_trial},
    window,
};
use crate::{Index, PackageInfo, Plan, history::Target, placing::is_tenant, verdicts};

/// An object that says it has failed may still be speaking of the release before.
const UNHEALTHY_FOR: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
#[allow(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub(super) struct Member {
    pub(super) installation: Arc<Installation>,
    pub(super) wave: usize,
    /// The origin of its release, if that is of this Package.
    pub(super) running: Option<String>,
    /// The origin of its last release that is not in doubt.
    pub(super) good: Option<String>,
    /// Whether an open rollout, of any Package, gave it its release.
    pub(super) is_in_doubt: bool,
    /// Whether it has a last good release, and the hub still has that revision.
    pub(super) can_return: bool,
    pub(super) next: Option<Next>,
    /// What `undo --to` would give it, or why it cannot. A pinned seed is left alone.
    pub(super) back: Option<Result<Candidate, Verdict>>,
    pub(super) health: Health,
    /// Whether it has been failing since the deadline for its release, or since its first install.
    pub(super) has_never_worked: bool,
    /// Unreachable, paused or unwanted.
    pub(super) is_away: bool,
    /// Why its sources cannot say what they want.
    pub(super) doubt: Option<Verdict>,
    /// Whether only tenants want it, and have changed its values. Then its failure is their own.
    pub(super) is_tenants_change: bool,
}

/// The release that its sources ask for, when that is not the one that it has.
#[derive(Clone, Debug)]
pub(super) struct Next {
    pub(super) candidate: Candidate,
    pub(super) origin: String,
    pub(super) known_as: Version,
    /// Whether it was given up for this Installation alone.
    pub(super) is_marked: bool,
    /// Why it cannot be given now, and until when if that is known.
    pub(super) wait: Option<(String, Option<Timestamp>)>,
}

/// How it does at its present release.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Health {
    Since(Timestamp),
    /// With the time at which that becomes a failure, once its seed has reported on the release.
    NotYet(Option<Timestamp>),
    Failed(String),
}

/// What all members of one Package are judged by.
pub(super) struct MemberBuilder<'a> {
    pub(super) name: &'a str,
    pub(super) package: &'a PackageInfo,
    pub(super) index: &'a Index,
    pub(super) target: Option<&'a Target>,
    pub(super) clock: Clock,
}

impl Member {
    pub(super) fn seed(&self) -> &str {
        self.installation.spec.subject()
    }

    /// Whether `rollout` gave it its release, and its sources ask for what it had before.
    pub(super) fn is_asked_back(&self, rollout: &str) -> bool {
        let both = self.next.as_ref().zip(self.installation.spec.last_good.as_ref());
        self.trial() == Some(rollout)
            && both.is_some_and(|(next, good)| next.candidate.release == good.release)
    }

    pub(super) fn trial(&self) -> Option<&str> {
        self.installation.spec.trial.as_ref().filter(|_| self.running.is_some()).map(|it| &*it.rollout)
    }
}

impl MemberBuilder<'_> {
    /// `installation` as a member, if it is one. `plan` is that of its seed, `on`.
    pub(super) fn member(&self, installation: &Arc<Installation>, on: &Seed, plan: &Plan) -> Option<Member> {
        let (index, spec, name) = (self.index, &installation.spec, installation.metadata.name.as_ref()?);
        let planned = plan.installations.get(name).unwrap_or(spec);
        let is_in_doubt = is_on_trial(spec, index);
        let running = spec.origin().filter(|origin| origin.package == self.name).map(|it| it.digest());
        let asked = planned.pending.clone().or_else(|| {
            planned.running().filter(|candidate| Some(&candidate.release) != spec.release.as_ref())
        });
        let is_wanted =
            planned.is_wanted() && planned.wanted().is_some_and(|release| release.package == self.name);
        let is_on_trial = is_in_doubt && running.is_some();
        let is_pinned =
            planned.pinned && planned.pending.is_none() && !(is_on_trial && planned.trial.is_some());
        if (!is_wanted && !is_on_trial) || is_pinned || installation.is_let_go() {
            return None;
        }
        let subject = index.seed(spec.subject()).map_or(on, |it| it);
        let is_seen = index.installations.get(name).is_some_and(|installation| installation.spec == *spec);
        let next = asked.filter(|_| is_wanted).map(|candidate| Next {
            origin: candidate.origin().digest(),
            known_as: index.known_as(&candidate.release),
            is_marked: spec.rejected.contains(&digest(&candidate.release)),
            wait: match (is_seen && spec.pending.as_ref() == Some(&candidate), plan.awaited.get(name)) {
                (false, _) => Some(("waiting for its seed to be planned".to_owned(), None)),
                (true, Some(dependency)) => Some((dependency.message.clone(), None)),
                (true, None) => spec.release.as_ref().and_then(|_| self.closed(subject)),
            },
            candidate,
        });
        let good = good(spec, index);
        let asked = next.as_ref().map(|it| it.candidate.origin()).or_else(|| spec.origin());
        let is_tenants = planned.reasons.iter().all(|reason| is_tenant(reason, &index.namespace));
        let doubt = plan.held_over.contains(name).then(|| doubt(planned, plan));
        let health = self.health(installation, on);
        let is_held = next.as_ref().map_or(spec.pinned, |it| it.candidate.pinned);
        let target = self.target.filter(|_| is_wanted && running.is_some() && !is_held);
        Some(Member {
            has_never_worked: matches!(health, Health::Failed(_)) && self.broke_early(installation),
            wave: self.package.wave_of(subject),
            back: target.map(|target| target.on(installation, index)),
            is_tenants_change: is_tenants && good.as_ref().map(|it| it.values) != asked.map(|it| it.values),
            is_away: verdicts::out_of_reach(on).is_some()
                || verdicts::paused(&installation.metadata).is_some()
                || installation.metadata.is_deleting()
                || planned.is_unwanted()
                || (is_tenants && doubt.as_ref().is_some_and(|verdict| verdict.phase == Phase::Stalled)),
            good: good.map(|it| it.digest()),
            can_return: !spec.is_rolled_back()
                && spec
                    .last_good
                    .iter()
                    .any(|candidate| index.revisions.contains_key(&candidate.release.revision)),
            health,
            installation: installation.clone(),
            running,
            is_in_doubt,
            next,
            doubt,
        })
    }

    fn closed(&self, seed: &Seed) -> Option<(String, Option<Timestamp>)> {
        match window::opens(&seed.spec.maintenance, self.clock.now) {
            _ if !self.package.policies.requires_downtime => None,
            Some(at) if at <= self.clock.now => None,
            Some(at) => Some((format!("waiting for its maintenance window, at {at}"), Some(at))),
            None => Some(("its maintenance windows never open; see the Seed's status".to_owned(), None)),
        }
    }

    fn broke_early(&self, installation: &Installation) -> bool {
        let given = installation
            .spec
            .trial
            .as_ref()
            .map(|it| &it.since)
            .or(installation.metadata.creation_timestamp.as_ref());
        let deadline =
            self.package.policies.rollout.as_ref().map(|it| it.progress_deadline.get()).unwrap_or_default();
        let broke = condition::find(installation.conditions(), READY);
        given
            .zip(broke)
            .is_some_and(|(given, broke)| broke.last_transition_time.0 <= super::after(given.0, deadline))
    }

    fn health(&self, installation: &Installation, on: &Seed) -> Health {
        let given = installation.spec.trial.as_ref().map_or(Timestamp::MIN, |it| it.since.0);
        let is_of_this_cluster =
            installation.status.as_ref().and_then(|it| it.cluster_id.as_deref()) == on.cluster_id();
        let changes =
            [condition::find(installation.conditions(), READY), condition::find(on.conditions(), REACHABLE)];
        // Time in which nobody could look at it counts neither for it nor against it.
        let from =
            changes.into_iter().flatten().map(|it| it.last_transition_time.0).fold(given, Timestamp::max);
        let verdict = installation.verdict();
        if !is_of_this_cluster
            || verdict.as_ref().is_some_and(|verdict| {
                matches!(verdict.code(), ConditionReason::Paused | ConditionReason::HubBehind)
            })
        {
            return Health::NotYet(None);
        }
        if let Some(since) = installation.healthy_since() {
            return Health::Since(since.0.max(from));
        }
        let verdict = verdict.filter(|verdict| verdict.phase != Phase::Ready);
        let Some((verdict, RolloutPolicy { progress_deadline, .. })) =
            verdict.zip(self.package.policies.rollout.as_ref())
        else {
            return Health::NotYet(None);
        };
        if verdict.phase == Phase::Stalled && verdict.code().is_terminal() {
            return Health::Failed(verdict.message);
        }
        let says_so = verdict.reason == ConditionReason::Unhealthy;
        let patience = progress_deadline.get().min(if says_so { UNHEALTHY_FOR } else { Duration::MAX });
        let due = self.clock.due(from, patience);
        match (due <= self.clock.now, says_so) {
            (false, _) => Health::NotYet(Some(due)),
            (true, true) => Health::Failed(verdict.message),
            (true, false) => {
                Health::Failed(format!("not healthy within {progress_deadline}: {}", verdict.message))
            }
        }
    }
}

fn doubt(planned: &InstallationSpec, plan: &Plan) -> Verdict {
    let problems = plan.problems.iter().filter(|problem| planned.reasons.contains(&problem.of));
    let first = problems
        .min_by_key(|it| it.verdict.phase)
        .map(|problem| problem.verdict.about(&problem.of.to_string()));
    first.unwrap_or_else(|| stalled!(Unknown, "its source cannot say what it wants"))
}
