//! Giving a release up: remembering it, and returning the seeds that have it.

use std::collections::BTreeSet;

use sower_proto::{ConditionReason, Rejection, Rollout, RolloutState, condition::Verdict};

use super::{
    member::Member,
    rollout::{RolloutStepper, family},
};
use crate::verdicts::seeds;

/// Besides those that are still asked for.
const REMEMBERED: usize = 20;

impl<'a> RolloutStepper<'a> {
    /// Gives up all that `rollout` carries.
    pub(super) fn fail(&mut self, rollout: &mut Rollout, cause: &str) {
        rollout.state = RolloutState::RollingBack;
        cause.clone_into(&mut rollout.cause);
        // What works elsewhere is marked on the Installations that waited for it, and on no others.
        let unproven = rollout.releases.iter().filter(|it| !self.proven.contains(it)).cloned().collect();
        self.reject(unproven, cause);
    }

    pub(super) fn undo(&mut self, rollout: &mut Rollout) -> Result<(), &'static str> {
        const CAUSE: &str = "it was undone by hand";
        match rollout.state {
            RolloutState::RollingBack | RolloutState::Undoing => return Ok(()),
            RolloutState::RolledBack => return Err("the last rollout has been rolled back already"),
            _ if rollout.is_open() && !rollout.catch_up => {
                self.fail(rollout, CAUSE);
                return Ok(());
            }
            _ => {}
        }
        let undoing = Rollout { state: RolloutState::Undoing, cause: CAUSE.to_owned(), ..rollout.clone() };
        let before = self
            .touched(&undoing)
            .filter(|it| it.can_return)
            .filter_map(|it| it.installation.spec.last_good.as_ref());
        let before: BTreeSet<_> = before.map(|it| it.origin().digest()).collect();
        if before.is_empty() {
            return Err("no seed has a release to return to");
        }
        *rollout = undoing;
        self.reject(rollout.releases.iter().filter(|it| !before.contains(*it)).cloned().collect(), CAUSE);
        Ok(())
    }

    /// Remembers these origins, so that no seed is given them.
    pub(super) fn reject(&mut self, mut releases: Vec<String>, cause: &str) {
        releases.retain(|it| !self.is_rejected(it));
        let example = self.members.iter().find_map(|it| {
            let spec = &it.installation.spec;
            let tried = it
                .running
                .as_ref()
                .filter(|it| releases.contains(it))
                .map(|_| (spec.release.as_ref(), spec.last_good.as_ref().map(|it| &it.release)));
            tried.or_else(|| {
                it.next
                    .as_ref()
                    .filter(|it| releases.contains(&it.origin))
                    .map(|it| (Some(&it.candidate.release), spec.release.as_ref()))
            })
        });
        let Some(both) = example else { return };
        let [revision, good_revision] =
            <[_; 2]>::from(both).map(|it| it.map(|it| it.revision.clone()).unwrap_or_default());
        let (at, cause) = (self.second(), Verdict::stalled("", cause).message);
        let asked: BTreeSet<_> = self.members.iter().flat_map(|it| &it.next).map(|it| &it.origin).collect();
        let rejected = &mut self.out.status.rejected;
        rejected.insert(0, Rejection { revision, good_revision, releases, at, cause });
        let mut place = 0..;
        rejected
            .retain(|it| place.next() < Some(REMEMBERED) || it.releases.iter().any(|it| asked.contains(it)));
    }

    /// Forgets the rejections of what is asked for: first on the Installations, then on the Package.
    pub(super) fn retry(&mut self) {
        let marked = self.members.iter().filter(|it| it.next.as_ref().is_some_and(|it| it.is_marked));
        self.out.moves.extend(marked.map(Member::unreject));
        if self.out.moves.is_empty() {
            let asked: BTreeSet<_> =
                self.members.iter().flat_map(|it| &it.next).map(|it| &it.origin).collect();
            self.out.status.rejected.retain_mut(|it| {
                it.releases.retain(|it| !asked.contains(it));
                !it.releases.is_empty()
            });
        }
    }

    fn touched(&self, rollout: &Rollout) -> impl Iterator<Item = &'a Member> {
        self.members.iter().filter(move |it| match (it.trial(), rollout.state) {
            (Some(trial), RolloutState::Undoing) => {
                family(trial) == family(&rollout.id)
                    && it.running.iter().any(|it| rollout.releases.contains(it))
            }
            (trial, _) => trial == Some(&rollout.id),
        })
    }

    /// Takes the next step of a rollback. Gives `None` if there is none, or once it is over.
    pub(super) fn roll_back(&mut self, rollout: &mut Rollout) -> Option<Verdict> {
        if !matches!(rollout.state, RolloutState::RollingBack | RolloutState::Undoing) {
            return None;
        }
        let needs_mark = |origin: &String| rollout.releases.contains(origin) && !self.is_rejected(origin);
        let returns: Vec<_> = self
            .touched(rollout)
            .filter_map(|it| it.roll_back_to_good(it.running.iter().any(needs_mark)))
            .collect();
        let is_behind =
            |it: &'a Member| self.is_straggler(it) && rollout.behind.iter().any(|seed| seed == it.seed());
        let marks = self.members.iter().filter(|it| {
            self.next(it).is_some_and(|next| needs_mark(&next.origin))
                && returns.iter().all(|(returned, _)| returned.metadata.name != it.installation.metadata.name)
                // Another seed's failure says nothing against a proven release that this one has only missed.
                && !(rollout.state == RolloutState::RollingBack && (rollout.catch_up || is_behind(it)))
        });
        let marks: Vec<_> = marks.map(Member::refuse).collect();
        let returning = returns.iter().map(|(it, _)| it.spec.subject()).collect::<BTreeSet<_>>().len();
        self.out.moves.extend(returns.into_iter().chain(marks));
        if self.out.moves.is_empty() {
            rollout.state = RolloutState::RolledBack;
            return None;
        }
        Some(Verdict::reconciling(
            ConditionReason::RollingBack,
            format!("{}; returning {} to the last good release", rollout.cause, seeds(returning)),
        ))
    }
}
