//! Taking an open rollout through its waves.

use std::collections::{BTreeMap, BTreeSet};

use sower_proto::{
    ConditionReason, MetaExt, OnFailure, Rollout, RolloutState, Wave, WaveStatus,
    condition::{Phase, Verdict},
    reconciling, stalled,
};

use super::{
    member::{Health, Member},
    rollout::RolloutStepper,
};
use crate::{
    aggregate::{Group, SeedSet},
    verdicts::seeds,
};

/// How many of the seeds that have failed are remembered.
const NAMED: usize = 10;
/// The most promotions of one decision. A failure or an order is noticed only between two.
pub(super) const AT_A_TIME: usize = 250;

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
    fn stage(&self, member: &'a Member<'a>, rollout: &Rollout) -> Stage {
        let is_on_trial = member.trial() == Some(&rollout.id);
        let doubt = member.facts.doubt.as_ref().map(|it| it.phase);
        match (self.next(member), &member.health) {
            _ if member.facts.is_away || self.is_straggler(member) => Stage::Away,
            (Some(_), _) if member.wait.is_some() || doubt.is_some() => Stage::Waiting,
            (Some(_), _) => Stage::Ready,
            (None, Health::Failed(_)) if is_on_trial => Stage::Failed,
            (None, Health::NotYet(_)) if is_on_trial => Stage::Updating,
            _ if doubt == Some(Phase::Reconciling) => Stage::Waiting,
            _ if doubt.is_some() => Stage::Away,
            _ if member.asked().is_some() => Stage::Refused,
            _ if is_on_trial => Stage::Healthy,
            _ => Stage::Unaffected,
        }
    }

    /// Takes the next step. Gives `None` once every wave has passed.
    pub(super) fn advance(&mut self, rollout: &mut Rollout) -> Option<Verdict> {
        let staged: Vec<_> =
            self.members.iter().map(|member| (member, self.stage(member, rollout))).collect();
        rollout.waves = self.count_waves(&staged, &BTreeSet::new());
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
        let promoted: BTreeSet<_> = self.out.moves.iter().map(|(it, _)| it.metadata.name()).collect();
        rollout.waves = self.count_waves(&staged, &promoted);
        // One that has failed must not stay so while the release that supersedes it waits for its turn.
        let superseded = staged.iter().filter(|(member, stage)| {
            matches!((stage, &member.health), (Stage::Ready | Stage::Waiting, Health::Failed(_)))
                && member.trial() == Some(&rollout.id)
                && self.policy.on_failure == OnFailure::Rollback
        });
        let returns = superseded.flat_map(|(member, _)| member.roll_back_to_good(false));
        let returns: Vec<_> = returns.filter(|(it, _)| !promoted.contains(it.metadata.name())).collect();
        self.out.moves.extend(returns);
        verdict
    }

    /// The Installations that are `promoted` count as updating.
    fn count_waves(&self, staged: &[(&'a Member<'a>, Stage)], promoted: &BTreeSet<&str>) -> Vec<WaveStatus> {
        (0..=self.policy.waves.len())
            .map(|wave| {
                count(staged.iter().filter(|entry| entry.0.facts.wave == wave), promoted, self.denials.len())
            })
            .collect()
    }

    /// Fails the rollout if too many seeds have failed, and otherwise returns those that go back alone.
    fn handle_failures(&mut self, rollout: &mut Rollout) -> Option<Verdict> {
        let (failures, rolls_back) = (self.failures(rollout), self.policy.on_failure == OnFailure::Rollback);
        let all = self.members.iter().map(|member| member.group).collect::<SeedSet<'_>>().len();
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
            let (origin, next) = (member.origin().cloned().unwrap_or_default(), self.next(member));
            let back = match &member.health {
                Health::NotYet(Some(due)) => {
                    self.out.wake_at(*due);
                    None
                }
                Health::Failed(why)
                    if member.is_tenants_change && rolls_back && next.is_none() && !member.facts.is_away =>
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
                && (is_in_a_hurry || (next.is_some() && member.wait.is_none()));
            let back = back.or((is_asked_back || self.is_rejected(&origin)).then_some(false));
            self.out.moves.extend(back.into_iter().flat_map(|for_good| member.roll_back_to_good(for_good)));
        }
        (!self.out.moves.is_empty())
            .then(|| reconciling!(RollingOut, "returning seeds to the last good release"))
    }

    fn walk(&mut self, rollout: &mut Rollout, staged: &[(&'a Member<'a>, Stage)]) -> Option<Verdict> {
        let (last, mut left_behind, mut kept_open) = (self.policy.waves.len(), None, None);
        for place in 0..=last {
            let wave = self.policy.waves.get(place).cloned().unwrap_or_default();
            let here: Vec<_> = staged.iter().copied().filter(|entry| entry.0.facts.wave == place).collect();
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
                member.facts.wave > place && self.next(member).is_some() && !self.is_straggler(member)
            });
            let unproven = match place == last {
                _ if rollout.catch_up => None,
                true => self.unproven(rollout, staged, false),
                false => self.unproven(rollout, &here, true),
            };
            let unproven = unproven.map(|verdict| verdict.about(&title));
            kept_open = kept_open.or_else(|| unproven.clone());
            let verdict = (unproven.filter(|_| is_followed || place == last))
                .or_else(|| Some(self.soak(rollout, &wave, &here)?.about(&title)));
            // An order passes the first wave that is open, so that is the one to name.
            let verdict =
                kept_open.clone().filter(|_| verdict.as_ref().is_some_and(asks_for_order)).or(verdict);
            if let Some(verdict) =
                waiting.or(verdict).or_else(|| left_behind.take().filter(|_| place == last))
            {
                return Some(verdict);
            }
            // A wave that has proved nothing stays open, as a later one may yet come to need the release.
            if kept_open.is_none() {
                // The last is passed by an order alone, which ends the rollout whatever it waits for.
                rollout.passed = (place + 1).min(last);
            }
        }
        None
    }

    /// Fills the wave's free slots. Gives `None` if none is taken.
    fn promote(
        &mut self,
        rollout: &Rollout,
        wave: &Wave,
        here: &[(&'a Member<'a>, Stage)],
    ) -> Option<Verdict> {
        let counts = count(here.iter(), &BTreeSet::new(), 0);
        let slots = wave.max_concurrent.as_ref().map_or(usize::MAX, |amount| amount.of(counts.seeds).max(1));
        let of = |stage| here.iter().filter(move |entry| entry.1 == stage).map(|it| it.0);
        let mut changing: SeedSet<'_> = of(Stage::Updating).map(|member| member.group).collect();
        // One that is still changing to a release that has been superseded keeps its slot.
        let keeps_slot =
            |member: &&Member<'_>| member.is_in_doubt && matches!(member.health, Health::NotYet(_));
        let superseded = of(Stage::Ready).chain(of(Stage::Waiting)).filter(keeps_slot);
        let mut taken: SeedSet<'_> =
            superseded.chain(of(Stage::Updating)).map(|member| member.group).collect();
        // Of a group, no more than these can get a slot. One that is alone may be on a seed that has one.
        let free = slots.saturating_sub(taken.len()).clamp(1, AT_A_TIME);
        let ready = of(Stage::Ready).flat_map(|member| {
            let most = if keeps_slot(&member) { AT_A_TIME } else { free };
            member.group.places().take(most + self.denials.len()).map(move |place| (member, place))
        });
        let mut ready: Vec<_> = ready.collect();
        // Those that the hub denies must leave the slots to others. Those that are unwell at an earlier release have the least to lose.
        ready.sort_by_key(|(member, place)| {
            let is_well = !member.is_in_doubt || matches!(member.health, Health::Since(_));
            (self.denials.last_at(&place.name), is_well, *place)
        });
        for (member, place) in ready {
            // More may be changing than there are slots, as one that was away held none.
            let has_room = |seeds: &SeedSet<'_>| seeds.len() < slots || seeds.contains(&place.seed);
            if has_room(&taken) && has_room(&changing) {
                taken.insert(&place.seed);
                changing.insert(&place.seed);
                self.out.moves.extend(member.promote(place, &rollout.id, self.clock.now));
            }
            if self.out.moves.len() >= AT_A_TIME {
                self.out.wake_at(self.clock.now);
                break;
            }
        }
        let (done, all) = (counts.done, seeds(counts.seeds));
        changing.first(1).first().map(|seed| {
            reconciling!(RollingOut, "{done} of {all} done; updating {}, such as {seed}", changing.len())
        })
    }

    fn waiting(&mut self, here: &[(&'a Member<'a>, Stage)]) -> Option<Verdict> {
        let waiting = here.iter().filter(|entry| entry.1 == Stage::Waiting).map(|(member, _)| {
            let (why, until) = member.wait.clone().unwrap_or_default();
            until.inspect(|at| self.out.wake_at(*at));
            let reason = if until.is_some() {
                ConditionReason::WaitingForWindow
            } else {
                ConditionReason::WaitingForSeed
            };
            let why = member.facts.doubt.as_ref().map_or(why, |it| it.message.clone());
            (Verdict::reconciling(reason, why).about(&format!("Seed {}", member.seed())), member.group.len())
        });
        Verdict::worst_among(waiting)
    }

    /// Why `members` do not show that the release works, if they do not. For a `canary` that is an error.
    fn unproven(
        &self,
        rollout: &Rollout,
        members: &[(&'a Member<'a>, Stage)],
        canary: bool,
    ) -> Option<Verdict> {
        let has = |stage| members.iter().any(|member| member.1 == stage);
        let is_affected = |member: &'a Member<'a>| {
            !member.is_tenants_change
                && !self.is_straggler(member)
                && (self.next(member).is_some() || member.trial() == Some(&rollout.id))
        };
        // A seed that has refused other values of its own, and nothing that seeds share, says nothing against this change.
        let keeps_revision = |member: &Member<'_>| member.asked().is_some_and(|next| next.keeps_revision);
        let is_bystander = |(member, stage): &(&Member<'_>, Stage)| {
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
    fn soak(&mut self, rollout: &Rollout, wave: &Wave, here: &[(&'a Member<'a>, Stage)]) -> Option<Verdict> {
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

fn asks_for_order(verdict: &Verdict) -> bool {
    verdict.phase == Phase::Stalled || verdict.code() == ConditionReason::WaitingForPromotion
}

fn count<'a>(
    members: impl Iterator<Item = &'a (&'a Member<'a>, Stage)>,
    promoted: &BTreeSet<&str>,
    denied: usize,
) -> WaveStatus {
    // Promotions go by name, so those of a group are its first, but for those that the hub has denied.
    let promoted_in = |group: &Group| {
        group.places().take(promoted.len() + denied).filter(|place| promoted.contains(&*place.name)).count()
    };
    let (mut by_seed, mut stages) = (BTreeMap::new(), Vec::new());
    for (member, stage) in members {
        let (all, updating) = (member.group.len(), promoted_in(member.group));
        if all > 1 {
            stages.extend([(Stage::Updating, updating), (*stage, all - updating)]);
        } else {
            let stage = if updating > 0 { Stage::Updating } else { *stage };
            let worst = by_seed.entry(member.seed()).or_insert(stage);
            *worst = (*worst).max(stage);
        }
    }
    let mut counts = WaveStatus::default();
    for (stage, seeds) in by_seed.into_values().map(|stage| (stage, 1)).chain(stages) {
        counts.seeds += seeds;
        *match stage {
            Stage::Unaffected | Stage::Healthy => &mut counts.done,
            Stage::Away => &mut counts.away,
            Stage::Ready | Stage::Waiting | Stage::Refused => &mut counts.waiting,
            Stage::Updating => &mut counts.updating,
            Stage::Failed => &mut counts.failed,
        } += seeds;
    }
    counts
}
