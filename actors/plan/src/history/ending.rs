//! What comes of a Package's releases.

use std::sync::Arc;

use jiff::Timestamp;
use sower_proto::{
    GateStatus, Installation, Outcome, PackageRelease, Reported, Rollout, RolloutState, Seed,
    condition::Phase, short_digest,
};

use super::end;
use crate::{Index, PackageInfo, Plan, gate, verdicts};

const NAMED: usize = 10;

/// Makes `entry` the newest of `releases`, of which `limit` are kept.
pub fn push(releases: &mut Vec<PackageRelease>, entry: PackageRelease, limit: usize) {
    if let Some(last) = releases.first_mut().filter(|it| it.ending.outcome == Outcome::Progressing) {
        end(&mut last.ending, Outcome::Superseded, "", entry.at.0);
    }
    releases.insert(0, entry);
    releases.truncate(limit);
}

/// The releases of `package`, once its gate has come to `gate`.
pub fn conclude(
    package: &PackageInfo,
    gate: &GateStatus,
    installations: &[Arc<Installation>],
    index: &Index,
    plan_of: &dyn Fn(&Seed) -> Arc<Plan>,
    now: Timestamp,
) -> Vec<PackageRelease> {
    let mut releases = package.releases().to_vec();
    releases.truncate(package.policies.history_limit());
    let before = package.gate().and_then(|it| it.rollout.as_ref());
    let has_just_turned = |rollout: &&Rollout| {
        rollout.is_taken_back() && !before.is_some_and(|it| it.is_taken_back() && it.id == rollout.id)
    };
    if let Some(rollout) = gate.rollout.as_ref().filter(has_just_turned) {
        take_back(&mut releases, rollout, before, now);
        return releases;
    }
    let fleet = Fleet { package, installations, index, plan_of };
    let returned_to = gate.rollout.as_ref().filter(|it| !it.is_open()).and_then(|it| it.target);
    let is_held = releases.first().is_some_and(|it| it.ending.outcome == Outcome::RolledBack);
    if let Some(target) = releases.iter_mut().find(|it| Some(it.number) == returned_to && is_held)
        && target.ending.outcome != Outcome::Complete
        && fleet.runs_well(target)
    {
        end(&mut target.ending, Outcome::Complete, "", now);
    }
    let Some(newest) = releases.first_mut().filter(|it| package.revision.as_ref() == Ok(&it.revision)) else {
        return releases;
    };
    let found = match (newest.ending.outcome, gate.rollout.as_ref().filter(|it| it.is_open())) {
        (Outcome::Complete, _) => None,
        (_, Some(rollout)) => match rollout.state {
            RolloutState::Failed => Some((Outcome::Failed, rollout.cause.clone(), rollout.failed_on.clone())),
            RolloutState::Progressing => Some((Outcome::Progressing, String::new(), Vec::new())),
            _ => None,
        },
        (_, None) => fleet.outcome(newest),
    };
    if let Some((outcome, cause, failed_on)) = found.filter(|it| it.0 != newest.ending.outcome) {
        end(&mut newest.ending, outcome, &cause, now);
        newest.failed_on = failed_on;
    }
    releases
}

fn take_back(releases: &mut [PackageRelease], rollout: &Rollout, before: Option<&Rollout>, now: Timestamp) {
    let newer =
        rollout.target.map_or(1, |target| releases.iter().take_while(|it| it.number > target).count());
    // A rollout for a change of one Seed's labels says nothing against a release that is complete.
    let is_by_hand = rollout.target.is_some()
        || before.is_some_and(|it| !it.is_open() || it.catch_up) && rollout.failed_on.is_empty();
    for (place, release) in releases.iter_mut().take(newer).enumerate() {
        if if release.ending.outcome == Outcome::Complete { is_by_hand } else { place == 0 } {
            end(&mut release.ending, Outcome::RolledBack, &rollout.cause, now);
            if !rollout.failed_on.is_empty() {
                release.failed_on.clone_from(&rollout.failed_on);
            }
        }
    }
}

struct Fleet<'a> {
    package: &'a PackageInfo,
    installations: &'a [Arc<Installation>],
    index: &'a Index,
    plan_of: &'a dyn Fn(&Seed) -> Arc<Plan>,
}

impl Fleet<'_> {
    /// The Installations that are to have what is asked for.
    fn wanting(&self) -> impl Iterator<Item = &Arc<Installation>> + Clone {
        let name = self.package.metadata.name.as_deref();
        self.installations
            .iter()
            .filter(move |it| it.spec.is_wanted() && it.spec.wanted().map(|it| &*it.package) == name)
    }

    fn follows(installation: &Installation) -> bool {
        let is_pinned = installation.spec.pinned && installation.spec.pending.is_none();
        !is_pinned && !installation.is_let_go()
    }

    /// Whether it shows how a release does.
    fn counts(&self, installation: &Installation) -> bool {
        let seed = self.index.seed(&installation.spec.seed_name);
        Self::follows(installation) && seed.is_some_and(|seed| verdicts::out_of_reach(seed).is_none())
    }

    /// Whether the seeds that have gone back to `release` are healthy.
    fn runs_well(&self, release: &PackageRelease) -> bool {
        let has_it = |it: &&Arc<Installation>| {
            it.spec.origin().is_some_and(|origin| release.origins.contains(&short_digest(origin.digest())))
        };
        let mut all = self.wanting().filter(|it| self.counts(it)).filter(has_it).peekable();
        all.peek().is_some() && all.all(|it| it.healthy_since().is_some())
    }

    /// Whether a seed that speaks against `release` is pinned, ejected or out of reach, so that the rest seem well.
    fn hides_failure(&self, release: &PackageRelease) -> bool {
        let mut rejected = self.package.rejected().iter().flat_map(|it| &it.releases);
        let is_rejected = rejected.any(|origin| release.origins.contains(&short_digest(origin.clone())));
        self.wanting().filter(|it| !self.counts(it)).any(|it| {
            let is_taken_back = is_rejected || !it.spec.rejected.is_empty();
            release.failed_on.iter().any(|seed| seed == it.spec.subject())
                || (is_taken_back && release.ending.outcome == Outcome::RolledBack)
        })
    }

    /// How the `newest` release stands while no rollout is open, with the cause and the seeds that have failed.
    fn outcome(&self, newest: &PackageRelease) -> Option<(Outcome, String, Vec<String>)> {
        let (index, so_far) = (self.index, newest.ending.outcome);
        if matches!(so_far, Outcome::Failed | Outcome::RolledBack) && self.hides_failure(newest) {
            return None;
        }
        let reached: Vec<_> = self.wanting().filter(|it| self.counts(it)).collect();
        let is_refused =
            |it: &Installation| gate::held_back(&it.spec, index).is_some_and(|it| it.phase == Phase::Stalled);
        let plain = |outcome| Some((outcome, String::new(), Vec::new()));
        if !self.wanting().any(|it| Self::follows(it)) {
            return plain(Outcome::Unused).filter(|_| so_far == Outcome::Progressing);
        }
        if reached.iter().any(|it| is_refused(it)) {
            if so_far == Outcome::RolledBack {
                return None;
            } else if reached.iter().all(|it| is_refused(it) && self.is_as_planned(it)) {
                return Some((
                    Outcome::RolledBack,
                    "it was rolled back before, and is not tried again".to_owned(),
                    Vec::new(),
                ));
            }
        }
        let is_done =
            |it: &Installation| is_refused(it) || (it.spec.pending.is_none() && it.healthy_since().is_some());
        if !reached.is_empty()
            && reached.iter().all(|it| is_done(it))
            && reached.iter().all(|it| self.is_as_planned(it))
        {
            return plain(Outcome::Complete);
        }
        let failed = reached.iter().filter(|it| it.spec.pending.is_none()).filter_map(|it| {
            let verdict =
                it.verdict().filter(|verdict| verdict.phase == Phase::Stalled && self.is_as_planned(it))?;
            Some((it.spec.subject().to_owned(), verdict.message))
        });
        let failed: Vec<_> = failed.take(NAMED).collect();
        match failed.first() {
            Some((seed, why)) => Some((
                Outcome::Failed,
                format!("Seed {seed}: {why}"),
                failed.iter().map(|it| it.0.clone()).collect(),
            )),
            None => plain(Outcome::Progressing).filter(|_| so_far == Outcome::Unused),
        }
    }

    /// Whether what it says is of the newest release, and not of one that its seed has yet to replace.
    fn is_as_planned(&self, installation: &Installation) -> bool {
        let (spec, name) = (&installation.spec, installation.spec.object_name());
        self.index.seed(&spec.seed_name).is_some_and(|seed| {
            let plan = (self.plan_of)(seed);
            let is_same = |it: &sower_proto::InstallationSpec| {
                (&it.release, &it.pending) == (&spec.release, &spec.pending)
            };
            !plan.held_over.contains(&name) && plan.installations.get(&name).is_some_and(is_same)
        })
    }
}
