//! The life of a rollout: when it begins, what it carries, and the orders that steer it.

use std::collections::BTreeSet;

use sower_proto::{
    Action, Order, Receipt, Rollout, RolloutPolicy, RolloutState, Time, condition::Verdict, digest, names,
    ready, reconciling, stalled,
};

use super::{
    Clock, Decision, Denials,
    facts::Next,
    member::{Health, Member},
};
use crate::{PackageInfo, aggregate::SeedSet, history::Target, verdicts::seeds};

/// How many seeds are remembered as behind. Any others get a rollout of their own.
const BEHIND: usize = 100;

/// One look at one Package's rollout.
pub(super) struct RolloutStepper<'a> {
    pub(super) name: &'a str,
    pub(super) package: &'a PackageInfo,
    /// That of a Package without one has a single wave.
    pub(super) policy: RolloutPolicy,
    pub(super) members: &'a [Member<'a>],
    /// The origins that some member has as its good one.
    pub(super) proven: BTreeSet<&'a String>,
    /// The origins that have been through every wave, though the seeds that ask for them were away.
    pub(super) passed: Vec<String>,
    pub(super) target: Option<&'a Target>,
    pub(super) clock: Clock,
    pub(super) denials: &'a Denials,
    pub(super) out: &'a mut Decision,
}

/// The annotation with an order that has no receipt.
pub(super) fn order(package: &PackageInfo) -> Option<&str> {
    let last = package.gate().and_then(|it| it.last_order.as_ref());
    names::annotation(&package.metadata, names::ORDER_ANNOTATION)
        .filter(|text| last.is_none_or(|receipt| receipt.order != digest(text)))
}

pub(super) fn decide<'a>(
    name: &str,
    package: &PackageInfo,
    members: &'a [Member<'a>],
    target: Option<&Target>,
    clock: Clock,
    denials: &Denials,
    out: &mut Decision,
) {
    let policy = package.policies.rollout.clone().unwrap_or_default();
    let proven = members
        .iter()
        .filter(|member| member.is_in_doubt || !member.has_never_worked)
        .filter_map(|it| it.good)
        .collect();
    let mut rollout = out.status.rollout.take();
    let passed = rollout.iter().filter(|rollout| rollout.state == RolloutState::Complete || rollout.catch_up);
    let passed = passed.flat_map(|it| it.releases.clone()).collect();
    let verdict =
        RolloutStepper { name, package, policy, members, proven, passed, target, clock, denials, out }
            .step(&mut rollout);
    (out.status.rollout, out.verdict) = (rollout, verdict);
}

impl<'a> RolloutStepper<'a> {
    fn step(&mut self, rollout: &mut Option<Rollout>) -> Option<Verdict> {
        self.execute_order(rollout);
        if !self.out.moves.is_empty() {
            return Some(reconciling!(RollingOut, "the rejected release is about to be tried again"));
        }
        if let Some(going_back) = rollout.as_mut().and_then(|rollout| self.roll_back(rollout)) {
            return Some(going_back);
        }
        let broken = self
            .policy
            .waves
            .iter()
            .enumerate()
            .find_map(|(place, wave)| Some((place, wave.seed_selector.check().err()?)));
        if let Some((place, why)) = broken {
            let why = format!(
                "rollout.waves[{place}].seedSelector: {why}; no seed gets another release until that is corrected"
            );
            return Some(stalled!(InvalidSelector, "{why}"));
        }
        if rollout.as_ref().is_none_or(|it| !it.is_open())
            && self.members.iter().any(|member| self.calls_for_rollout(member))
        {
            let begun = self.begin(rollout.as_ref());
            if !begun.catch_up {
                self.passed.clear();
            }
            *rollout = Some(begun);
        }
        if let Some(open) = rollout.as_mut().filter(|it| it.is_open()) {
            self.note_releases(open);
            if let Some(verdict) = self.advance(open) {
                return Some(verdict);
            }
            let behind = self.behind().first(BEHIND).into_iter().map(str::to_owned).collect();
            (open.state, open.behind) = (RolloutState::Complete, behind);
        }
        self.at_rest(rollout.as_ref())
    }

    /// The seeds that have yet to get a release.
    fn behind(&self) -> SeedSet<'a> {
        self.members.iter().filter(|member| self.next(member).is_some()).map(|member| member.group).collect()
    }

    /// Its next release, unless that is rejected.
    pub(super) fn next(&self, member: &'a Member<'a>) -> Option<&'a Next> {
        member.asked().filter(|next| !next.is_marked && !self.is_rejected(&next.release.origin))
    }

    pub(super) fn is_rejected(&self, origin: &String) -> bool {
        self.out.status.rejected.iter().any(|rejection| rejection.releases.contains(origin))
    }

    /// Whether it has missed a change that others have proven, and cannot take it now either.
    pub(super) fn is_straggler(&self, member: &'a Member<'a>) -> bool {
        (member.facts.is_away || member.facts.doubt.is_some())
            && self.next(member).is_some_and(|next| {
                self.proven.contains(&next.release.origin) || self.passed.contains(&next.release.origin)
            })
    }

    fn calls_for_rollout(&self, member: &'a Member<'a>) -> bool {
        self.next(member).is_some() && !self.is_straggler(member)
    }

    pub(super) fn begin(&self, last: Option<&Rollout>) -> Rollout {
        let has_missed = |last: &&Rollout| {
            let mut waiting = self.members.iter().filter(|member| self.calls_for_rollout(member));
            last.state == RolloutState::Complete
                && waiting.all(|member| {
                    member.group.places().all(|place| last.behind.iter().any(|seed| **seed == *place.seed))
                        && member.asked().iter().all(|next| {
                            last.releases.contains(&next.release.origin)
                                && member.origin() != Some(&next.release.origin)
                        })
                })
        };
        let missed = last.filter(has_missed);
        let own = &digest(&(self.clock.now, last.map(|it| &it.id)))[..10];
        Rollout {
            // An undo covers a rollout together with those that caught up with it.
            id: missed.map_or_else(|| own.to_owned(), |last| format!("{}+{own}", family(&last.id))),
            state: RolloutState::Progressing,
            started_at: self.second(),
            releases: missed.map(|it| it.releases.clone()).unwrap_or_default(),
            revisions: missed.map(|it| it.revisions.clone()).unwrap_or_default(),
            selectors: self.selectors(),
            passed: 0,
            waves: Vec::new(),
            catch_up: missed.is_some(),
            behind: last.map(|it| it.behind.clone()).unwrap_or_default(),
            accepted_failures: 0,
            failed_on: Vec::new(),
            target: None,
            cause: String::new(),
        }
    }

    pub(super) fn second(&self) -> Time {
        crate::history::second(self.clock.now)
    }

    fn selectors(&self) -> String {
        self.policy.selectors()
    }

    /// Notes what the rollout carries now. Anything new begins at the first wave.
    fn note_releases(&self, rollout: &mut Rollout) {
        let carried = self.members.iter().filter_map(|member| {
            let Some(next) = self.next(member) else {
                return member.running.filter(|_| member.trial() == Some(&rollout.id));
            };
            (!member.is_asked_back(&rollout.id) && !self.is_straggler(member)).then_some(&next.release)
        });
        let (carried, revisions): (BTreeSet<_>, BTreeSet<_>) = carried
            .map(|release| (&release.origin, release.has_content.then_some(&release.revision)))
            .unzip();
        let is_new = carried.iter().any(|release| !rollout.releases.contains(release))
            || revisions.iter().flatten().any(|revision| !rollout.revisions.contains(revision));
        if is_new {
            *rollout = Rollout { id: rollout.id.clone(), behind: rollout.behind.clone(), ..self.begin(None) };
        }
        if rollout.selectors != self.selectors() {
            (rollout.passed, rollout.selectors) = (0, self.selectors());
        }
        if !rollout.catch_up {
            rollout.releases = carried.into_iter().cloned().collect();
            rollout.revisions = revisions.into_iter().flatten().cloned().collect();
        }
    }

    /// The seeds that have failed at what `rollout` gave them, each with the cause. A tenant's own change is not counted.
    pub(super) fn failures(&self, rollout: &Rollout) -> Vec<(&'a str, &'a String)> {
        let tried =
            self.members.iter().filter(|member| member.trial() == Some(&rollout.id) && !member.facts.is_away);
        let failed = tried
            .filter(|member| self.next(member).is_none() && !member.is_tenants_change)
            .filter_map(|member| match &member.health {
                Health::Failed(why) => Some(member.group.places().map(move |place| (&*place.seed, why))),
                _ => None,
            });
        failed.flatten().collect::<std::collections::BTreeMap<_, _>>().into_iter().collect()
    }

    fn execute_order(&mut self, rollout: &mut Option<Rollout>) {
        let Some(text) = order(self.package) else { return };
        let result = match (serde_json::from_str::<Order>(text), &mut *rollout) {
            (Err(_), _) => Err("it is not an order of `sower rollout`".to_owned()),
            (Ok(order @ Order { action: Action::UndoTo(_), .. }), last) => {
                self.go_back(&order, last.as_ref()).map(|begun| *last = Some(begun))
            }
            (Ok(order), Some(rollout)) if order.rollout == rollout.identity() => {
                self.carry_out(&order, rollout).map_err(str::to_owned)
            }
            _ => Err("the rollout has changed since".to_owned()),
        };
        // Until its moves are made, it is carried out again.
        if self.out.moves.is_empty() {
            self.out.status.last_order = Some(Receipt { order: digest(&text), refused: result.err() });
        }
    }

    fn carry_out(&mut self, order: &Order, rollout: &mut Rollout) -> Result<(), &'static str> {
        match (order.action, rollout.state) {
            (Action::Resume, RolloutState::Failed) => {
                (rollout.state, rollout.accepted_failures) =
                    (RolloutState::Progressing, self.failures(rollout).len());
                rollout.cause.clear();
                rollout.failed_on.clear();
            }
            (Action::Resume, _) => return Err("the rollout has not stopped at a failure"),
            (Action::Promote, _) if self.package.is_paused() => {
                return Err("the rollout is paused; resume it first");
            }
            (Action::Promote, RolloutState::Progressing) if order.passed == rollout.passed => {
                rollout.passed = (rollout.passed + 1).min(self.policy.waves.len() + 1);
            }
            (Action::Promote, RolloutState::Progressing) => return Err("that wave has passed meanwhile"),
            (Action::Promote, RolloutState::Failed) => {
                return Err("the rollout has failed; resume or undo it");
            }
            (Action::Promote, _) => return Err("no rollout is under way"),
            (Action::Undo | Action::UndoTo(_), _) => return self.undo(order, rollout),
            (Action::Retry, RolloutState::RollingBack | RolloutState::Undoing) => {
                return Err("the rollback is not over yet");
            }
            (Action::Retry, _) => self.retry(),
        }
        Ok(())
    }

    /// What the Package says while no rollout is open.
    fn at_rest(&self, last: Option<&Rollout>) -> Option<Verdict> {
        let mut refused =
            self.members.iter().filter(|member| !member.is_tenants_change && self.next(member).is_none());
        if let Some(next) = refused.find_map(Member::asked) {
            let rejection = self
                .out
                .status
                .rejected
                .iter()
                .find(|rejection| rejection.releases.contains(&next.release.origin));
            let cause =
                rejection.map(|it| &it.cause).or(last.map(|it| &it.cause)).filter(|it| !it.is_empty());
            let revision = &next.known_as;
            let cause = cause.map(|text| format!(": {text}")).unwrap_or_default();
            let fix = format!("publish another release, or run `sower rollout resume {} --retry`", self.name);
            return Some(stalled!(
                RolledBack,
                "the release of {revision} that is asked for was rolled back{cause}; {fix}"
            ));
        }
        let last =
            last.filter(|rollout| rollout.state == RolloutState::Complete && self.package.is_gated())?;
        let notes = [(self.behind().len(), "to catch up"), (self.failures(last).len(), "unhealthy")];
        let notes =
            notes.iter().filter(|note| note.0 > 0).map(|(count, what)| format!("; {} {what}", seeds(*count)));
        Some(ready!(RolledOut, "the rollout is complete{}", notes.collect::<String>()))
    }
}

/// What the ID of a rollout has in common with those of the rollouts that catch up with it.
pub(super) fn family(id: &str) -> &str {
    id.split('+').next().unwrap_or(id)
}
