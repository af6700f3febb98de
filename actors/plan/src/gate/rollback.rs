//! Giving a release up: remembering it, and returning the seeds that have it.

use std::collections::BTreeSet;

use sower_proto::{Order, Rejection, Rollout, RolloutState, condition::Verdict, reconciling};

use super::{
    facts::ReleaseFacts,
    member::Member,
    moves::Move,
    rollout::{RolloutStepper, family},
};
use crate::verdicts::seeds;

/// Besides those that are still asked for.
const REMEMBERED: usize = 20;

/// The cause of a rollback that `order` asks for.
pub(super) fn undone(order: &Order) -> String {
    let by = (!order.by.is_empty()).then(|| format!(" ({})", sower_proto::changes::shortened(&order.by)));
    format!("it was undone by hand{}", by.unwrap_or_default())
}

impl<'a> RolloutStepper<'a> {
    /// Gives up all that `rollout` carries.
    pub(super) fn fail(&mut self, rollout: &mut Rollout, cause: &str) {
        rollout.state = RolloutState::RollingBack;
        cause.clone_into(&mut rollout.cause);
        // What works elsewhere is marked on the Installations that waited for it, and on no others.
        let unproven =
            rollout.releases.iter().filter(|release| !self.proven.contains(release)).cloned().collect();
        self.reject(unproven, cause);
    }

    pub(super) fn undo(&mut self, order: &Order, rollout: &mut Rollout) -> Result<(), &'static str> {
        let cause = &undone(order);
        match rollout.state {
            RolloutState::RollingBack | RolloutState::Undoing => return Ok(()),
            RolloutState::RolledBack => {
                return Err("the last rollout has been rolled back already; --to goes further back");
            }
            _ if rollout.is_open() && !rollout.catch_up => {
                self.fail(rollout, cause);
                return Ok(());
            }
            _ => {}
        }
        let undoing = Rollout {
            state: RolloutState::Undoing,
            cause: cause.clone(),
            failed_on: Vec::new(),
            ..rollout.clone()
        };
        let before =
            self.touched(&undoing).filter(|it| it.can_return).filter_map(|it| it.facts.last_good.as_ref());
        let before: BTreeSet<_> = before.map(|it| it.origin.clone()).collect();
        if before.is_empty() {
            return Err("no seed has a release to return to");
        }
        *rollout = undoing;
        self.reject(
            rollout.releases.iter().filter(|release| !before.contains(*release)).cloned().collect(),
            cause,
        );
        Ok(())
    }

    /// Remembers these origins, so that no seed is given them. Gives the entry, if any of them is new.
    pub(super) fn reject(&mut self, mut releases: Vec<String>, cause: &str) -> Option<&mut Rejection> {
        releases.retain(|release| !self.is_rejected(release));
        let example = self.members.iter().find_map(|member| {
            let (facts, is_meant) = (member.facts, |it: &&ReleaseFacts| releases.contains(&it.origin));
            let tried = member.running.filter(is_meant).map(|tried| (Some(tried), facts.last_good.as_ref()));
            let next = member.asked().map(|next| &next.release).filter(is_meant);
            tried.or(next.map(|next| (Some(next), facts.release.as_ref())))
        });
        let both = example?;
        let [revision, good_revision] =
            <[_; 2]>::from(both).map(|release| release.map(|it| it.revision.clone()).unwrap_or_default());
        let (at, cause) = (self.second(), Verdict::stalled("", cause).message);
        let asked: BTreeSet<_> =
            self.members.iter().filter_map(Member::asked).map(|it| &it.release.origin).collect();
        let rejected = &mut self.out.status.rejected;
        rejected.insert(0, Rejection { revision, good_revision, releases, at, cause });
        let mut place = 0..;
        rejected.retain(|rejection| {
            place.next() < Some(REMEMBERED)
                || rejection.releases.iter().any(|release| asked.contains(release))
        });
        rejected.first_mut()
    }

    /// Forgets the rejections of what is asked for: first on the Installations, then on the Package.
    pub(super) fn retry(&mut self) {
        let marked = self.members.iter().filter(|member| member.asked().is_some_and(|it| it.is_marked));
        self.out.moves.extend(marked.flat_map(Member::unreject));
        if self.out.moves.is_empty() {
            let asked: BTreeSet<_> =
                self.members.iter().filter_map(Member::asked).map(|it| &it.release.origin).collect();
            self.out.status.rejected.retain_mut(|rejection| {
                rejection.releases.retain(|release| !asked.contains(release));
                !rejection.releases.is_empty()
            });
        }
    }

    fn touched(&self, rollout: &Rollout) -> impl Iterator<Item = &'a Member<'a>> {
        self.members.iter().filter(move |member| match (member.trial(), rollout.state) {
            (Some(trial), RolloutState::Undoing) => {
                family(trial) == family(&rollout.id)
                    && member.origin().is_some_and(|release| rollout.releases.contains(release))
            }
            (trial, _) => trial == Some(&rollout.id),
        })
    }

    /// Takes the next step of a rollback. Gives `None` if there is none, or once it is over.
    pub(super) fn roll_back(&mut self, rollout: &mut Rollout) -> Option<Verdict> {
        if !matches!(rollout.state, RolloutState::RollingBack | RolloutState::Undoing) {
            return None;
        }
        self.out.moves =
            if rollout.target.is_some() { self.moves_back(rollout) } else { self.returns(rollout) };
        if self.out.moves.is_empty() {
            rollout.state = RolloutState::RolledBack;
            return None;
        }
        let returning = self.out.moves.iter().filter(|(before, spec)| before.spec.release != spec.release);
        let returning = seeds(returning.map(|(_, spec)| spec.subject()).collect::<BTreeSet<_>>().len());
        Some(reconciling!(RollingBack, "{}; returning {returning} to the last good release", rollout.cause))
    }

    /// Returns the seeds that `rollout` has touched, and marks its release on those that waited for it.
    fn returns(&self, rollout: &Rollout) -> Vec<Move> {
        let needs_mark = |origin: &String| rollout.releases.contains(origin) && !self.is_rejected(origin);
        let returning: Vec<_> = self.touched(rollout).filter(|member| member.can_roll_back()).collect();
        let returns =
            returning.iter().flat_map(|it| it.roll_back_to_good(it.origin().is_some_and(needs_mark)));
        let waiting = self.members.iter().filter(|member| {
            self.next(member).is_some_and(|next| needs_mark(&next.release.origin))
                && returning.iter().all(|other| !std::ptr::eq(*other, *member))
        });
        // Another seed's failure says nothing against a proven release that this one has only missed.
        let is_spared = |member: &'a Member<'a>, seed: &str| {
            let is_behind = self.is_straggler(member) && rollout.behind.iter().any(|behind| behind == seed);
            rollout.state == RolloutState::RollingBack && (rollout.catch_up || is_behind)
        };
        let marks = waiting.flat_map(|member| {
            let places = member.group.places().filter(move |place| !is_spared(member, &place.seed));
            places.filter_map(|place| member.refuse(place))
        });
        returns.chain(marks).collect()
    }
}
