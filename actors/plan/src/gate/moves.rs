//! The changes that a rollout makes to an Installation.

use std::sync::Arc;

use jiff::Timestamp;
use sower_proto::{Installation, InstallationSpec, Release, Trial, digest};

use super::member::Member;
use crate::to_the_second;

const MARKS: usize = 10;

pub(super) type Move = (Arc<Installation>, InstallationSpec);

pub(super) fn mark(spec: &mut InstallationSpec, release: &Release) {
    let mark = digest(release);
    spec.rejected.retain(|rejected| *rejected != mark);
    spec.rejected.insert(0, mark);
    spec.rejected.truncate(MARKS);
}

impl Member {
    pub(super) fn edit(&self, edit: impl FnOnce(&mut InstallationSpec)) -> Move {
        let mut spec = self.installation.spec.clone();
        edit(&mut spec);
        (self.installation.clone(), spec)
    }

    /// Gives it its pending release, on trial.
    pub(super) fn promote(&self, rollout: &str, now: Timestamp) -> Move {
        self.edit(|spec| {
            if !self.is_in_doubt && (!self.has_never_worked || spec.last_good.is_none()) {
                spec.last_good = spec.running();
            }
            if let Some(pending) = spec.pending.take() {
                spec.run(pending);
            }
            spec.trial = Some(Trial { rollout: rollout.to_owned(), since: to_the_second(now) });
        })
    }

    /// Returns it to its last good release, if it has another than it runs. `for_good` marks the one that it leaves.
    pub(super) fn roll_back_to_good(&self, for_good: bool) -> Option<Move> {
        let spec = &self.installation.spec;
        let (good, bad) = (spec.last_good.clone().filter(|_| self.can_return)?, spec.running()?);
        Some(self.edit(|spec| {
            if for_good {
                mark(spec, &bad.release);
            }
            let asked = spec.pending.take().unwrap_or(bad);
            spec.pending =
                Some(asked).filter(|candidate| candidate.release != good.release && spec.is_wanted());
            spec.run(good);
            spec.trial = None;
        }))
    }

    /// Marks its next release as one that it is never given.
    pub(super) fn refuse(&self) -> Move {
        self.edit(|spec| self.next.iter().for_each(|next| mark(spec, &next.candidate.release)))
    }

    /// Takes that mark off.
    pub(super) fn unreject(&self) -> Move {
        let mark = self.next.as_ref().map(|next| digest(&next.candidate.release));
        self.edit(|spec| spec.rejected.retain(|rejected| Some(rejected) != mark.as_ref()))
    }
}
