//! Taking an open rollout through its waves.

use std::collections::{BTreeMap, BTreeSet};

use sower_proto::{
    ConditionReason, OnFailure, Rollout, RolloutState, Wave, WaveStatus,
    condition::{Phase, Verdict},
    reconciling, stalled,
};

use super::{
    member::{Health, Member},
    rollout::RolloutStepper,
};
use crate::verdicts::seeds;

/// How many of the seeds that have failed are remembered.
const NAMED: usize = 10;

/// Where one member is in a rollout. A seed with several is where the last in this order is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    /// The rollout has nothing for it.
    Unaffected,
    /// It is on trial, and healthy.
    Healthy,
    /// It shows nothing about the rollout, and holds nothing up.
    Away,
    /// Its next release is rejected.
    Refused,
    /// It needs only a slot.
    Ready,
    /// It cannot be given its next release now, or that is not known yet.
    Waiting,
    Updating,
    Failed,
}

impl<'a> RolloutStepper<'a> {
    fn stage(&self, member: &'a Member, rollout: &Rollout) -> Stage {
        let is_on_trial = member.trial() == Some(&rollout.id);
        let doubt = member.doubt.as_ref().map(|it| it.phase);
        match (self.next(member), &member.health) {
            _ if member.is_away || self.is_straggler(member) => Stage::Away,
            (Some(next), _) if next.wait.is_some() || doubt.is_some() => Stage::Waiting,
            (Some(_), _) => Stage::Ready,
            (None, Health::Failed(_)) if is_on_trial => Stage::Failed,
            (None, Health::NotYet(_)) if is_on_trial => Stage::Updating,
            _ if doubt == Some(Phase::Reconciling) => Stage::Waiting,
            _ if doubt.is_some() => Stage::Away,
            _ if member.next.is_some() => Stage::Refused,
            _ if is_on_trial => Stage::Healthy,
            _ => Stage::Unaffected,
        }
    }

    /// Takes the next step. Gives `None` once every wave has passed.
    pub(super) fn advance(&mut self, rollout: &mut Rollout) -> Option<Verdict> {
        let staged: Vec<_> =
            self.members.iter().map(|member| (member, self.stage(member, rollout))).collect();
        rollout.waves = self.count_waves(&staged);
        if self.package.is_paused() {
            return Some(reconciling!(
                Paused,
                "the rollout is paused; `sower rollout resume {}` goes on",
                self.name
            ));
        }
        if let Some(verdict) = self.handle_failures(rollout) {
            return Some(verdict);
        }
        // Everything that it carried has been taken back.
        if staged.iter().all(|(member, _)| {
            member.trial() != Some(&rollout.id) && (self.next(member).is_none() || self.is_straggler(member))
        }) {
            return None;
        }
        if rollout.state == RolloutState::Failed {
            let fix = format!(
                "publish another release, or run `sower rollout resume {0}` or `sower rollout undo {0}`",
                self.name
            );
            return Some(stalled!(RolloutFailed, "{}; the rollout has stopped; {fix}", rollout.cause));
        }
        let verdict = self.walk(rollout, &staged);
        let promoted: BTreeSet<_> = self.out.moves.iter().map(|(it, _)| &it.metadata.name).collect();
        let now = staged.iter().map(|&(member, stage)| {
            (
                member,
                if promoted.contains(&member.installation.metadata.name) { Stage::Updating } else { stage },
            )
        });
        rollout.waves = self.count_waves(&now.collect::<Vec<_>>());
        // One that has failed must not stay so while the release that supersedes it waits for its turn.
        let superseded = staged.iter().filter(|(member, stage)| {
            matches!((stage, &member.health), (Stage::Ready | Stage::Waiting, Health::Failed(_)))
                && member.trial() == Some(&rollout.id)
                && self.policy.on_failure == OnFailure::Rollback
                && self
                    .out
                    .moves
                    .iter()
                    .all(|(moved, _)| moved.metadata.name != member.installation.metadata.name)
        });
        let returns: Vec<_> = superseded.filter_map(|(member, _)| member.roll_back_to_good(false)).collect();
        self.out.moves.extend(returns);
        verdict
    }

    fn count_waves(&self, staged: &[(&'a Member, Stage)]) -> Vec<WaveStatus> {
        (0..=self.policy.waves.len())
            .map(|wave| count(staged.iter().filter(|entry| entry.0.wave == wave)))
            .collect()
    }

    /// Fails the rollout if too many seeds have failed, and otherwise returns those that go back alone.
    fn handle_failures(&mut self, rollout: &mut Rollout) -> Option<Verdict> {
        let (failures, rolls_back) = (self.failures(rollout), self.policy.on_failure == OnFailure::Rollback);
        let all = self.members.iter().map(Member::seed).collect::<BTreeSet<_>>().len();
        let allowed = self
            .policy
            .max_failures
            .as_ref()
            .map_or(0, |amount| amount.of(all))
            .max(rollout.accepted_failures);
        if let Some((seed, why)) = failures
            .first()
            .filter(|_| failures.len() > allowed && rollout.state == RolloutState::Progressing)
        {
            let others = if failures.len() > 1 {
                format!(" (and {} more)", failures.len() - 1)
            } else {
                String::new()
            };
            let cause = format!("Seed {seed}{others}: {why}");
            rollout.failed_on = failures.iter().take(NAMED).map(|(seed, _)| (*seed).to_owned()).collect();
            if rolls_back {
                self.fail(rollout, &cause);
                return self.roll_back(rollout).or_else(|| Some(reconciling!(RollingBack, "{cause}")));
            }
            (rollout.state, rollout.cause) = (RolloutState::Failed, cause);
        }
        for member in self.members.iter().filter(|member| member.trial() == Some(&rollout.id)) {
            let (origin, next) = (member.running.clone().unwrap_or_default(), self.next(member));
            let back = match &member.health {
                Health::NotYet(Some(due)) => {
                    self.out.wake_at(*due);
                    None
                }
                Health::Failed(why)
                    if member.is_tenants_change && rolls_back && next.is_none() && !member.is_away =>
                {
                    self.reject(
                        Vec::from_iter((!self.proven.contains(&origin)).then(|| origin.clone())),
                        why,
                    );
                    Some(true)
                }
                _ => None,
            };
            let is_in_a_hurry = !matches!(member.health, Health::Since(_));
            let is_asked_back = member.is_asked_back(&rollout.id)
                && (is_in_a_hurry || next.is_some_and(|it| it.wait.is_none()));
            let back = back.or((is_asked_back || self.is_rejected(&origin)).then_some(false));
            self.out.moves.extend(back.and_then(|for_good| member.roll_back_to_good(for_good)));
        }
        (!self.out.moves.is_empty())
            .then(|| reconciling!(RollingOut, "returning seeds to the last good release"))
    }

    fn walk(&mut self, rollout: &mut Rollout, staged: &[(&'a Member, Stage)]) -> Option<Verdict> {
        let (last, mut left_behind) = (self.policy.waves.len(), None);
        for place in 0..=last {
            let wave = self.policy.waves.get(place).cloned().unwrap_or_default();
            let here: Vec<_> = staged.iter().copied().filter(|entry| entry.0.wave == place).collect();
            let title = if place < last {
                format!("wave {}", place + 1)
            } else if last > 0 {
                "the last wave".to_owned()
            } else {
                "the rollout".to_owned()
            };
            let waiting = self.waiting(&here).map(|verdict| verdict.about(&title));
            if let Some(verdict) = self.promote(rollout, &wave, &here) {
                return Some(verdict.about(&title));
            }
            if place < rollout.passed {
                left_behind = left_behind.or(waiting);
                continue;
            }
            let is_followed = staged.iter().any(|(member, _)| {
                member.wave > place && self.next(member).is_some() && !self.is_straggler(member)
            });
            let unproven = || match place == last {
                _ if rollout.catch_up => None,
                true => self.unproven(rollout, staged, false),
                false => self.unproven(rollout, &here, true).filter(|_| is_followed),
            };
            let verdict =
                unproven().or_else(|| self.soak(rollout, &wave, &here)).map(|verdict| verdict.about(&title));
            if let Some(verdict) =
                waiting.or(verdict).or_else(|| left_behind.take().filter(|_| place == last))
            {
                return Some(verdict);
            }
            // The last is passed by an order alone, which ends the rollout whatever it waits for.
            rollout.passed = (place + 1).min(last);
        }
        None
    }

    /// Fills the wave's free slots. Gives `None` if none is taken.
    fn promote(&mut self, rollout: &Rollout, wave: &Wave, here: &[(&'a Member, Stage)]) -> Option<Verdict> {
        let counts = count(here.iter());
        let slots = wave.max_concurrent.as_ref().map_or(usize::MAX, |amount| amount.of(counts.seeds).max(1));
        let of = |stage| here.iter().filter(move |entry| entry.1 == stage).map(|it| it.0);
        let mut changing: BTreeSet<_> = of(Stage::Updating).map(Member::seed).collect();
        let mut ready: Vec<_> = of(Stage::Ready).collect();
        // Those that are unwell at an earlier release have the least to lose.
        ready.sort_by_key(|member| {
            (!member.is_in_doubt || matches!(member.health, Health::Since(_)), member.seed())
        });
        // One that is still changing to a release that has been superseded keeps its slot.
        let superseded = of(Stage::Ready).chain(of(Stage::Waiting));
        let superseded =
            superseded.filter(|member| member.is_in_doubt && matches!(member.health, Health::NotYet(_)));
        let mut taken: BTreeSet<_> = superseded.map(Member::seed).chain(changing.clone()).collect();
        for member in ready {
            if taken.contains(member.seed()) || taken.len() < slots {
                taken.insert(member.seed());
                changing.insert(member.seed());
                self.out.moves.push(member.promote(&rollout.id, self.clock.now));
            }
        }
        let (done, all) = (counts.done, seeds(counts.seeds));
        changing.first().map(|seed| {
            reconciling!(RollingOut, "{done} of {all} done; updating {}, such as {seed}", changing.len())
        })
    }

    fn waiting(&mut self, here: &[(&'a Member, Stage)]) -> Option<Verdict> {
        let waiting = here.iter().filter(|entry| entry.1 == Stage::Waiting).map(|(member, _)| {
            let (why, until) = member.next.as_ref().and_then(|it| it.wait.clone()).unwrap_or_default();
            until.inspect(|at| self.out.wake_at(*at));
            let reason = if until.is_some() {
                ConditionReason::WaitingForWindow
            } else {
                ConditionReason::WaitingForSeed
            };
            Verdict::reconciling(reason, member.doubt.as_ref().map_or(why, |it| it.message.clone()))
                .about(&format!("Seed {}", member.seed()))
        });
        Verdict::worst(waiting.collect::<Vec<_>>())
    }

    /// Why `members` do not show that the release works, if they do not. For a `canary` that is an error.
    fn unproven(&self, rollout: &Rollout, members: &[(&'a Member, Stage)], canary: bool) -> Option<Verdict> {
        let has = |stage| members.iter().any(|member| member.1 == stage);
        let is_affected = |member: &'a Member| {
            !member.is_tenants_change
                && !self.is_straggler(member)
                && (self.next(member).is_some() || member.trial() == Some(&rollout.id))
        };
        // A seed that has refused other values of its own, and nothing that seeds share, says nothing against this change.
        let keeps_revision = |member: &Member| {
            let both = member.next.as_ref().zip(member.installation.spec.running());
            both.is_some_and(|(next, running)| {
                let [next, running] = [&next.candidate, &running].map(|it| {
                    let (origin, source) =
                        (it.origin(), it.release.content.as_ref().map(|content| &content.source));
                    (origin.shared.unwrap_or(origin.revision), source, origin.secrets)
                });
                next == running
            })
        };
        let is_bystander = |(member, stage): &(&Member, Stage)| {
            *stage == Stage::Unaffected || (*stage == Stage::Refused && keeps_revision(member))
        };
        if has(Stage::Healthy)
            || (!members.iter().any(|member| is_affected(member.0))
                && (!canary || members.iter().any(is_bystander)))
        {
            return None;
        }
        let (reason, why) = match members {
            [] => (
                ConditionReason::WaveEmpty,
                "it has no seed with this package that is not pinned or ejected, so nothing has tried the release",
            ),
            _ if has(Stage::Failed) => {
                (ConditionReason::WaveFailed, "no seed in it is healthy at the release")
            }
            _ if has(Stage::Refused) => {
                (ConditionReason::WaveFailed, "its seeds have rolled the release back")
            }
            _ if !canary => {
                return Some(reconciling!(
                    WaitingForSeed,
                    "no seed that needs the release can be given it now"
                ));
            }
            _ => (
                ConditionReason::WaveUnreachable,
                "no seed in it can try the release, as they are unreachable, paused or cannot be planned",
            ),
        };
        Some(Verdict::stalled(
            reason,
            format!("{why}; to go on all the same, run `sower rollout promote {}`", self.name),
        ))
    }

    /// What a wave that has taken the release still waits for.
    fn soak(&mut self, rollout: &Rollout, wave: &Wave, here: &[(&'a Member, Stage)]) -> Option<Verdict> {
        let healthy =
            here.iter().filter(|entry| entry.1 == Stage::Healthy && !rollout.catch_up).filter_map(|entry| {
                match entry.0.health {
                    Health::Since(since) => Some(since),
                    _ => None,
                }
            });
        let since = healthy.max()?;
        if let Some(until) = wave
            .soak
            .as_ref()
            .map(|soak| self.clock.due(since, soak.get()))
            .filter(|time| *time > self.clock.now)
        {
            self.out.wake_at(until);
            return Some(reconciling!(Soaking, "it is healthy, and soaks until {until}"));
        }
        let fix = format!("it is healthy; `sower rollout promote {}` goes on", self.name);
        wave.manual.then(|| reconciling!(WaitingForPromotion, "{fix}"))
    }
}

fn count<'a>(members: impl Iterator<Item = &'a (&'a Member, Stage)>) -> WaveStatus {
    let mut by_seed = BTreeMap::new();
    for (member, stage) in members {
        let worst = by_seed.entry(member.seed()).or_insert(*stage);
        *worst = (*worst).max(*stage);
    }
    let mut counts = WaveStatus { seeds: by_seed.len(), ..WaveStatus::default() };
    for stage in by_seed.into_values() {
        *match stage {
            Stage::Unaffected | Stage::Healthy => &mut counts.done,
            Stage::Away => &mut counts.away,
            Stage::Ready | Stage::Waiting | Stage::Refused => &mut counts.waiting,
            Stage::Updating => &mut counts.updating,
            Stage::Failed => &mut counts.failed,
        } += 1;
    }
    counts
}
