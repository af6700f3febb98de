//! Giving a release up: remembering it, and returning the seeds that have it.

use std::collections::BTreeSet;

use sower_proto::{Order, Rejection, Rollout, RolloutState, condition::Verdict, reconciling};

use super::{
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
        let before = self
            .touched(&undoing)
            .filter(|it| it.can_return)
            .filter_map(|it| it.installation.spec.last_good.as_ref());
        let before: BTreeSet<_> = before.map(|it| it.origin().digest()).collect();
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
            let spec = &member.installation.spec;
            let tried = member
                .running
                .as_ref()
                .filter(|running| releases.contains(running))
                .map(|_| (spec.release.as_ref(), spec.last_good.as_ref().map(|it| &it.release)));
            tried.or_else(|| {
                member
                    .next
                    .as_ref()
                    .filter(|next| releases.contains(&next.origin))
                    .map(|next| (Some(&next.candidate.release), spec.release.as_ref()))
            })
        });
        let both = example?;
        let [revision, good_revision] =
            <[_; 2]>::from(both).map(|release| release.map(|it| it.revision.clone()).unwrap_or_default());
        let (at, cause) = (self.second(), Verdict::stalled("", cause).message);
        let asked: BTreeSet<_> = self.members.iter().flat_map(|it| &it.next).map(|it| &it.origin).collect();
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
        let marked = self.members.iter().filter(|member| member.next.as_ref().is_some_and(|it| it.is_marked));
        self.out.moves.extend(marked.map(Member::unreject));
        if self.out.moves.is_empty() {
            let asked: BTreeSet<_> =
                self.members.iter().flat_map(|it| &it.next).map(|it| &it.origin).collect();
            self.out.status.rejected.retain_mut(|rejection| {
                rejection.releases.retain(|release| !asked.contains(release));
                !rejection.releases.is_empty()
            });
        }
    }

    fn touched(&self, rollout: &Rollout) -> impl Iterator<Item = &'a Member> {
        self.members.iter().filter(move |member| match (member.trial(), rollout.state) {
            (Some(trial), RolloutState::Undoing) => {
                family(trial) == family(&rollout.id)
                    && member.running.iter().any(|release| rollout.releases.contains(release))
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
        let returns: Vec<_> = self
            .touched(rollout)
            .filter_map(|member| member.roll_back_to_good(member.running.iter().any(needs_mark)))
            .collect();
        let is_behind = |member: &'a Member| {
            self.is_straggler(member) && rollout.behind.iter().any(|seed| seed == member.seed())
        };
        let marks = self.members.iter().filter(|member| {
            self.next(member).is_some_and(|next| needs_mark(&next.origin))
                && returns.iter().all(|(returned, _)| returned.metadata.name != member.installation.metadata.name)
                // Another seed's failure says nothing against a proven release that this one has only missed.
                && !(rollout.state == RolloutState::RollingBack && (rollout.catch_up || is_behind(member)))
        });
        let marks: Vec<_> = marks.map(Member::refuse).collect();
        [returns, marks].concat()
    }
}
