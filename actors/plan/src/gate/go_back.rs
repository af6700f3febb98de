//! `sower rollout undo --to`: every seed goes to one release of the history at once, and what is asked for is rejected.

use std::collections::BTreeSet;

use sower_proto::{Action, Candidate, Order, PackageRelease, Rollout, RolloutState, digest};

use super::{
    member::Member,
    moves::{Move, mark},
    rollout::{RolloutStepper, order},
};
use crate::PackageInfo;

/// The release that an order, or a rollback that is under way, takes the seeds of `package` to.
pub fn target(package: &PackageInfo) -> Option<&PackageRelease> {
    let ordered = match order(package).and_then(|text| serde_json::from_str(text).ok()) {
        Some(Order { action: Action::UndoTo(number), .. }) => Some(number),
        _ => None,
    };
    let number = ordered.or_else(|| package.gate()?.rollout.as_ref().filter(|it| it.is_open())?.target)?;
    package.releases().iter().find(|release| release.number == number)
}

impl<'a> RolloutStepper<'a> {
    /// The rollout that carries out `order`, in place of `last`.
    pub(super) fn go_back(&mut self, order: &Order, last: Option<&Rollout>) -> Result<Rollout, String> {
        let newest = self.package.releases().first().map(|release| release.number);
        if newest.is_none_or(|number| number.to_string() != order.rollout) {
            return Err("another release has come since".to_owned());
        }
        let target = &self.target.ok_or("the history no longer has that release, or its values")?.release;
        if Some(target.number) == newest {
            return Err("that is the release that is asked for; `resume --retry` tries it again, and `promote` hurries it".to_owned());
        }
        let able =
            || self.members.iter().filter_map(|member| Some((member, member.back.as_ref()?.as_ref().ok()?)));
        let has_it = |(member, back): (&'a Member, &Candidate)| {
            member.installation.spec.release.as_ref() == Some(&back.release) && self.next(member).is_none()
        };
        if able().all(has_it) {
            let fault = self
                .members
                .iter()
                .find_map(|member| Some((member.seed(), member.back.as_ref()?.as_ref().err()?)));
            return Err(match fault {
                Some((seed, why)) => format!("Seed {seed}: {}", why.message),
                None => "every seed that is not pinned has that release already".to_owned(),
            });
        }
        let kept: BTreeSet<_> = able().map(|(_, back)| back.origin().digest()).collect();
        let left = able()
            .flat_map(|(member, _)| member.running.iter().chain(member.next.iter().map(|it| &it.origin)));
        let left: BTreeSet<_> = left.cloned().collect();
        self.out.status.rejected.retain_mut(|rejection| {
            rejection.releases.retain(|release| !kept.contains(release));
            !rejection.releases.is_empty()
        });
        let cause = format!("{}, back to {}", super::rollback::undone(order), target.known_as().short());
        if let Some(rejection) = self.reject(left.difference(&kept).cloned().collect(), &cause) {
            rejection.good_revision.clone_from(&target.revision);
        }
        Ok(Rollout {
            state: RolloutState::Undoing,
            releases: left.into_iter().collect(),
            target: Some(target.number),
            behind: last.map(|it| it.behind.clone()).unwrap_or_default(),
            cause,
            ..self.begin(None)
        })
    }

    /// The moves that `rollout`, which has a target, has yet to make. A seed that asks for something newer by now gets that.
    pub(super) fn moves_back(&self, rollout: &Rollout) -> Vec<Move> {
        let is_meant = |member: &&Member| {
            let asked = member.next.as_ref().map(|it| &it.origin).or(member.running.as_ref());
            asked.is_some_and(|origin| rollout.releases.contains(origin))
        };
        let is_loaded = self.target.map(|it| it.release.number) == rollout.target;
        self.members.iter().filter(|_| is_loaded).filter(is_meant).filter_map(Member::go_back).collect()
    }
}

impl Member {
    fn go_back(&self) -> Option<Move> {
        let (back, running) = (self.back.clone()?.ok()?, self.installation.spec.running()?);
        let asked = self.next.as_ref().map_or(running, |next| next.candidate.clone());
        let (before, spec) = self.edit(|spec| {
            let (good, bad) = (digest(&back.release), digest(&asked.release));
            spec.rejected.retain(|rejected| *rejected != good);
            // In the same write, as its seed may be planned on a replica that has yet to see the Package's status.
            if good != bad && !spec.rejected.contains(&bad) {
                mark(spec, &asked.release);
            }
            if spec.release.as_ref() != Some(&back.release) {
                (spec.last_good, spec.trial) = (Some(back.clone()), None);
                spec.pending = (good != bad).then_some(asked);
                spec.run(back);
            }
        });
        (spec != before.spec).then_some((before, spec))
    }
}
