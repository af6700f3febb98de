//! A group of Installations that are alike, as a rollout sees it now.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use sower_proto::{
    Candidate, ConditionReason, Installation,
    condition::{Phase, Verdict},
};

use super::{
    Clock,
    facts::{self, Next, Progress, ReleaseFacts, RolloutFacts},
    window,
};
use crate::{
    Index, PackageInfo, Plans,
    aggregate::{Group, Place},
};

/// An object that says it has failed may still be speaking of the release before.
const UNHEALTHY_FOR: Duration = Duration::from_secs(30);

#[allow(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub(super) struct Member<'a> {
    pub(super) group: &'a Group,
    pub(super) facts: &'a RolloutFacts,
    /// Its release, if that is of this Package.
    pub(super) running: Option<&'a ReleaseFacts>,
    /// The origin of its last release that is not in doubt.
    pub(super) good: Option<&'a String>,
    /// Whether an open rollout, of any Package, gave it its release.
    pub(super) is_in_doubt: bool,
    /// Whether it has a last good release, and the hub still has that revision.
    pub(super) can_return: bool,
    /// Why it cannot be given its next release now, and until when if that is known.
    pub(super) wait: Option<(String, Option<Timestamp>)>,
    pub(super) health: Health,
    /// Whether it has been failing since the deadline for its release, or since its first install.
    pub(super) has_never_worked: bool,
    /// Whether only tenants want it, and have changed its values. Then its failure is their own.
    pub(super) is_tenants_change: bool,
    pub(super) index: &'a Index,
    plans: &'a Plans,
}

/// How it does at its present release.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Health {
    /// When the last of the group became healthy.
    Since(Timestamp),
    /// With the time at which that becomes a failure, once its seed has reported on the release.
    NotYet(Option<Timestamp>),
    Failed(String),
}

/// What all members of one Package are judged by.
pub(super) struct MemberBuilder<'a> {
    pub(super) package: &'a PackageInfo,
    pub(super) index: &'a Index,
    pub(super) plans: &'a Plans,
    pub(super) clock: Clock,
}

impl<'a> Member<'a> {
    /// The first of its seeds.
    pub(super) fn seed(&self) -> &'a str {
        &self.group.first().seed
    }

    /// The release that its sources ask for, when that is not the one that it has.
    pub(super) fn asked(&self) -> Option<&'a Next> {
        self.facts.next.as_ref()
    }

    /// The origin of its release, if that is of this Package.
    pub(super) fn origin(&self) -> Option<&'a String> {
        self.running.map(|release| &release.origin)
    }

    /// Whether `rollout` gave it its release, and its sources ask for what it had before.
    pub(super) fn is_asked_back(&self, rollout: &str) -> bool {
        self.trial() == Some(rollout) && self.asked().is_some_and(|next| next.is_last_good)
    }

    pub(super) fn trial(&self) -> Option<&'a str> {
        self.facts.trial.as_ref().filter(|_| self.running.is_some()).map(|(_, rollout)| &**rollout)
    }

    pub(super) fn load(&self, place: &Place) -> Option<Arc<Installation>> {
        self.index.installations.load(&place.name)
    }

    /// What [`asked`](Self::asked) is for one of its Installations.
    pub(super) fn candidate(&self, Installation { metadata, spec, .. }: &Installation) -> Option<Candidate> {
        if self.asked()?.is_written {
            return spec.pending.clone();
        }
        let plan = self.plans.of(self.index.seed(&spec.seed_name)?, self.index);
        facts::asked(spec, plan.installations.get(metadata.name.as_ref()?)?)
    }
}

impl<'a> MemberBuilder<'a> {
    /// `group` as a member, if it is one.
    pub(super) fn member(&self, group: &'a Group) -> Option<Member<'a>> {
        let (index, facts) = (self.index, group.facts.rollout.as_ref()?);
        let is_in_doubt = facts
            .trial
            .as_ref()
            .is_some_and(|(package, rollout)| super::admit::is_open(package, rollout, index));
        let running = facts.release.as_ref().filter(|_| group.facts.runs_package);
        let is_on_trial = is_in_doubt && running.is_some();
        if (!facts.is_wanted && !is_on_trial) || (facts.is_pinned && !(is_on_trial && facts.keeps_trial)) {
            return None;
        }
        // A release that it was pinned to has passed no gate.
        let good = if is_in_doubt { &facts.last_good } else { &facts.release };
        let good = good.as_ref().filter(|release| !release.is_pinned);
        let asks_for_any = facts.next.is_some() || facts.release.is_some();
        let health = self.health(group, &facts.progress);
        let broke_early = matches!(facts.progress, Progress::Unready { broke_early: true, .. });
        Some(Member {
            group,
            facts,
            running,
            good: good.map(|release| &release.origin),
            is_in_doubt,
            can_return: !facts.is_rolled_back
                && facts.last_good.as_ref().is_some_and(|it| index.revisions.contains_key(&it.revision)),
            wait: facts.next.as_ref().and_then(|next| self.wait(next)),
            has_never_worked: matches!(health, Health::Failed(_)) && broke_early,
            health,
            is_tenants_change: facts.is_tenants && good.map_or(asks_for_any, |it| !it.has_asked_values),
            index,
            plans: self.plans,
        })
    }

    fn wait(&self, next: &Next) -> Option<(String, Option<Timestamp>)> {
        if !next.is_written {
            return Some(("waiting for its seed to be planned".to_owned(), None));
        }
        if let Some(dependency) = &next.awaited {
            return Some((dependency.clone(), None));
        }
        match window::opens(&next.windows, self.clock.now) {
            Some(at) if at <= self.clock.now => None,
            Some(at) => Some((format!("waiting for its maintenance window, at {at}"), Some(at))),
            None => Some(("its maintenance windows never open; see the Seed's status".to_owned(), None)),
        }
    }

    fn health(&self, group: &Group, progress: &Progress) -> Health {
        let (Verdict { phase, message, .. }, code, since, deadline) =
            match (progress, &self.package.policies.rollout) {
                (Progress::Healthy, _) => {
                    return group.healthy_since().map_or(Health::NotYet(None), Health::Since);
                }
                (Progress::Unready { verdict, since, .. }, Some(policy)) => {
                    (verdict, verdict.code(), *since, &policy.progress_deadline)
                }
                _ => return Health::NotYet(None),
            };
        if *phase == Phase::Stalled && code.is_terminal() {
            return Health::Failed(message.clone());
        }
        let says_so = code == ConditionReason::Unhealthy;
        let due =
            self.clock.due(since, deadline.get().min(if says_so { UNHEALTHY_FOR } else { Duration::MAX }));
        match (due <= self.clock.now, says_so) {
            (false, _) => Health::NotYet(Some(due)),
            (true, true) => Health::Failed(message.clone()),
            (true, false) => Health::Failed(format!("not healthy within {deadline}: {message}")),
        }
    }
}
