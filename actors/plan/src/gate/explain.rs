//! Where one Installation stands at the gate, in words.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use sower_proto::{
    ConditionReason, Installation, MetaExt, RolloutState, Seed,
    condition::{Phase, Verdict},
    ready, reconciling, stalled,
};

use super::{Clock, Facts, admit, member::MemberBuilder, window};
use crate::{
    Index, Plan, Plans,
    aggregate::{Group, Place},
    verdicts,
    verdicts::seeds,
    why,
};

/// `None` if the gate has nothing to do with it now. `plan` is that of its seed, `on`.
pub(crate) fn explain(
    installation: &Arc<Installation>,
    on: &Seed,
    plan: &Plan,
    index: &Index,
    now: Timestamp,
) -> Option<Verdict> {
    let planned = plan.installations.get(installation.metadata.name.as_ref()?)?;
    let name = &planned.wanted()?.package;
    let (package, clock) = (index.package(name)?, Clock { now, started: now, grace: Duration::ZERO });
    let (facts, healthy_since) = Facts::of(name, installation, Some((on, plan)), index);
    let place = Place { seed: planned.subject().into(), name: installation.metadata.name().into() };
    let (group, plans) = (Group::of(facts.into(), place, healthy_since), &Plans::default());
    let member = MemberBuilder { package, index, plans, clock }.member(&group)?;
    let wave = package.policies.rollout.as_ref().and_then(|policy| policy.waves.get(member.facts.wave));
    let place = format!("wave {} ({})", member.facts.wave + 1, why::selects(wave, member.facts.wave));
    let rollout = package.gate().and_then(|it| it.rollout.as_ref()).filter(|it| it.is_open());
    let says = package.verdict();
    let Some(next) = member.asked() else {
        return member.is_in_doubt.then(|| ready!(OnTrial, "it has the new release, in {place}"));
    };
    let (revision, says) = (&next.known_as, says.map(|it| it.message).unwrap_or_default());
    let waits = |reason, why: String| Some(Verdict::reconciling(reason, format!("{revision} waits {why}")));
    if admit::held_back(planned, index).is_some_and(|verdict| verdict.phase == Phase::Stalled) {
        let cause = package
            .rejected()
            .iter()
            .find(|rejection| rejection.releases.contains(&next.release.origin))
            .map(|it| &it.cause);
        let cause = cause
            .or(package.gate().and_then(|gate| Some(&gate.rollout.as_ref()?.cause)))
            .cloned()
            .unwrap_or_default();
        let fix = format!("publish another release, or run `sower rollout resume {name} --retry`");
        return Some(stalled!(ReleaseRejected, "{revision} was rolled back: {cause}; {fix}"));
    }
    let awaited = plan.awaited.get(installation.metadata.name.as_ref()?);
    let subject = index.seed(planned.subject()).map_or(on, |it| it);
    let never = window::fault(subject).map(|it| it.verdict).filter(|_| package.policies.requires_downtime);
    if let Some(fault) = awaited.filter(|verdict| verdict.phase == Phase::Stalled).cloned().or(never) {
        return Some(fault);
    }
    match (rollout, &member.wait) {
        _ if package.is_paused() => {
            waits(ConditionReason::Paused, format!("for `sower rollout resume {name}`"))
        }
        _ if verdicts::out_of_reach(on).is_some() => waits(
            ConditionReason::WaitingForSeed,
            "for the seed, which catches up when it is back".to_owned(),
        ),
        (Some(rollout), _) if rollout.state != RolloutState::Progressing => {
            waits(ConditionReason::WaitingForRollout, format!("while the rollout has stopped: {says}"))
        }
        (Some(rollout), _) if member.facts.wave > rollout.passed => {
            waits(ConditionReason::WaitingForWave, format!("in {place}, behind {says}"))
        }
        (_, Some((why, Some(_)))) => Some(reconciling!(WaitingForWindow, "{revision} is {why}")),
        _ if awaited.is_some() => awaited.cloned(),
        (_, Some((why, None))) => Some(reconciling!(WaitingForRollout, "{revision}: {why}")),
        (Some(rollout), None) => {
            let updating = rollout.waves.get(member.facts.wave).map_or(0, |it| it.updating);
            waits(
                ConditionReason::WaitingForSlot,
                format!("for a slot in {place}, which is updating {}", seeds(updating)),
            )
        }
        (None, None) => waits(ConditionReason::WaitingForRollout, "for its rollout to begin".to_owned()),
    }
}
