//! `sower rollout undo --to`: every seed goes to one release of the history at once, and what is asked for is rejected.

use std::{collections::BTreeSet, sync::Arc};

use sower_proto::{
    Action, Candidate, Installation, Order, PackageRelease, Rollout, RolloutState, condition::Verdict, digest,
};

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
        let (mut kept, mut left, mut fault, mut all_have_it) = (BTreeSet::new(), BTreeSet::new(), None, true);
        for (member, installation, back) in self.members.iter().flat_map(|member| self.ways_back(member)) {
            match back {
                Ok(back) => {
                    all_have_it &= installation.spec.release.as_ref() == Some(&back.release)
                        && self.next(member).is_none();
                    kept.insert(back.origin().digest());
                    left.extend(
                        member
                            .origin()
                            .into_iter()
                            .chain(member.asked().map(|it| &it.release.origin))
                            .cloned(),
                    );
                }
                Err(why) => {
                    fault.get_or_insert_with(|| {
                        format!("Seed {}: {}", installation.spec.subject(), why.message)
                    });
                }
            }
        }
        if all_have_it {
            return Err(
                fault.unwrap_or_else(|| "every seed that is not pinned has that release already".to_owned())
            );
        }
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

    /// Each Installation of `member`, with what the target would give it or why it cannot. A pinned seed is left alone.
    fn ways_back(&self, member: &'a Member<'a>) -> impl Iterator<Item = WayBack<'a>> + use<'a> {
        let asked = member.asked().map(|next| &next.release).or(member.running);
        let follows =
            member.facts.is_wanted && member.running.is_some() && asked.is_some_and(|it| !it.is_pinned);
        self.target.filter(|_| follows).into_iter().flat_map(move |target| {
            let all = member.group.places().filter_map(|place| member.load(place));
            all.map(move |installation| {
                (member, installation.clone(), target.on(&installation, member.index))
            })
        })
    }

    /// The moves that `rollout`, which has a target, has yet to make. A seed that asks for something newer by now gets that.
    pub(super) fn moves_back(&self, rollout: &Rollout) -> Vec<Move> {
        let is_meant = |member: &&Member<'_>| {
            let asked = member.asked().map(|it| &it.release.origin).or(member.origin());
            asked.is_some_and(|origin| rollout.releases.contains(origin))
        };
        let is_loaded = self.target.map(|it| it.release.number) == rollout.target;
        let meant = self.members.iter().filter(|_| is_loaded).filter(is_meant);
        meant.flat_map(|member| self.ways_back(member)).filter_map(move_back).collect()
    }
}

type WayBack<'a> = (&'a Member<'a>, Arc<Installation>, Result<Candidate, Verdict>);

fn move_back((member, before, back): WayBack<'_>) -> Option<Move> {
    let (back, mut spec) = (back.ok()?, before.spec.clone());
    let asked = member.candidate(&before).or_else(|| spec.running())?;
    let (good, bad) = (digest(&back.release), digest(&asked.release));
    spec.rejected.retain(|rejected| *rejected != good);
    // In the same write, as its seed may be planned on a replica that has yet to see the Package's status.
    if good != bad && !spec.rejected.contains(&bad) {
        mark(&mut spec, &asked.release);
    }
    if spec.release.as_ref() != Some(&back.release) {
        (spec.last_good, spec.trial) = (Some(back.clone()), None);
        spec.pending = (good != bad).then_some(asked);
        spec.run(back);
    }
    (spec != before.spec).then_some((before, spec))
}
