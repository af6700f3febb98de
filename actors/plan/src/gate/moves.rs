//! The changes that a rollout makes to an Installation.

use std::sync::Arc;

use jiff::Timestamp;
use sower_proto::{Installation, InstallationSpec, Release, Trial, digest};

use super::member::Member;
use crate::{aggregate::Place, to_the_second};

const MARKS: usize = 10;

pub(super) type Move = (Arc<Installation>, InstallationSpec);

pub(super) fn mark(spec: &mut InstallationSpec, release: &Release) {
    let mark = digest(release);
    spec.rejected.retain(|rejected| *rejected != mark);
    spec.rejected.insert(0, mark);
    spec.rejected.truncate(MARKS);
}

impl Member<'_> {
    fn edit(&self, place: &Place, edit: impl FnOnce(&mut InstallationSpec, &Installation)) -> Option<Move> {
        let installation = self.load(place)?;
        let mut spec = installation.spec.clone();
        edit(&mut spec, &installation);
        Some((installation, spec))
    }

    /// Gives the one at `place` its pending release, on trial.
    pub(super) fn promote(&self, place: &Place, rollout: &str, now: Timestamp) -> Option<Move> {
        self.edit(place, |spec, _| {
            if !self.is_in_doubt && (!self.has_never_worked || spec.last_good.is_none()) {
                spec.last_good = spec.running();
            }
            if let Some(pending) = spec.pending.take() {
                spec.run(pending);
            }
            spec.trial = Some(Trial { rollout: rollout.to_owned(), since: to_the_second(now) });
        })
    }

    /// Whether it has a last good release to return to, and that is another than it runs.
    pub(super) fn can_roll_back(&self) -> bool {
        self.can_return && self.facts.release.is_some()
    }

    /// Returns all to their last good release, if they can. `for_good` marks the one that they leave.
    pub(super) fn roll_back_to_good(&self, for_good: bool) -> impl Iterator<Item = Move> {
        let roll_back = move |spec: &mut InstallationSpec, _: &Installation| {
            let Some((good, bad)) = spec.last_good.clone().zip(spec.running()) else { return };
            if for_good {
                mark(spec, &bad.release);
            }
            let asked = spec.pending.take().unwrap_or(bad);
            spec.pending =
                Some(asked).filter(|candidate| candidate.release != good.release && spec.is_wanted());
            spec.run(good);
            spec.trial = None;
        };
        self.group
            .places()
            .take_while(|_| self.can_roll_back())
            .filter_map(move |place| self.edit(place, roll_back))
    }

    /// Marks the next release of the one at `place` as one that it is never given.
    pub(super) fn refuse(&self, place: &Place) -> Option<Move> {
        self.edit(place, |spec, present| {
            self.candidate(present).iter().for_each(|next| mark(spec, &next.release));
        })
    }

    /// Takes that mark off all.
    pub(super) fn unreject(&self) -> impl Iterator<Item = Move> {
        let unreject = |spec: &mut InstallationSpec, present: &Installation| {
            let mark = self.candidate(present).map(|next| digest(&next.release));
            spec.rejected.retain(|rejected| Some(rejected) != mark.as_ref());
        };
        self.group.places().filter_map(move |place| self.edit(place, unreject))
    }
}
