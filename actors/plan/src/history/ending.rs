//! What comes of a Package's releases.

use jiff::Timestamp;
use sower_proto::{
    GateStatus, Installation, MetaExt, Outcome, PackageRelease, Reported, Rollout, RolloutState, Seed,
    condition::Phase, short_digest,
};

use super::end;
use crate::{
    Index, PackageInfo, Plan,
    aggregate::{Group, Groups},
    gate, verdicts,
};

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
    groups: &Groups,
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
    let wanting = groups.all().into_iter().filter_map(|group| Some((group, group.facts.standing.as_ref()?)));
    let fleet = Fleet { package, wanting: wanting.collect() };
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

/// How one Installation does that is to have what is asked of a Package.
#[derive(Debug, PartialEq, Eq, Hash)]
#[allow(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub(crate) struct Standing {
    /// Whether it is neither pinned nor ejected.
    follows: bool,
    /// Whether it also is within reach, and so shows how a release does.
    counts: bool,
    /// The short digest of its release's origin.
    origin: Option<String>,
    is_healthy: bool,
    is_pending: bool,
    /// Whether its pending release was rolled back.
    is_refused: bool,
    /// Whether any release was given up for it alone.
    has_marks: bool,
    /// Whether what it says is of the newest release, and not of one that its seed has yet to replace.
    is_as_planned: bool,
    /// What it says, if it is stalled.
    failure: Option<String>,
}

impl Standing {
    /// `on` is its seed, with that one's plan.
    pub(crate) fn of(
        package: &str,
        installation: &Installation,
        is_healthy: bool,
        on: Option<(&Seed, &Plan)>,
        index: &Index,
    ) -> Option<Self> {
        let (spec, name) = (&installation.spec, installation.metadata.name());
        spec.wanted().filter(|release| release.package == package && spec.is_wanted())?;
        let is_pinned = spec.pinned && spec.pending.is_none();
        let follows = !is_pinned && !installation.is_let_go();
        let planned =
            on.filter(|(_, plan)| !plan.held_over.contains(name)).and_then(|it| it.1.installations.get(name));
        Some(Self {
            follows,
            counts: follows && on.is_some_and(|(seed, _)| verdicts::out_of_reach(seed).is_none()),
            origin: spec.origin().map(|origin| short_digest(origin.digest())),
            is_healthy,
            is_pending: spec.pending.is_some(),
            is_refused: gate::held_back(spec, index).is_some_and(|it| it.phase == Phase::Stalled),
            has_marks: !spec.rejected.is_empty(),
            is_as_planned: planned
                .is_some_and(|it| (&it.release, &it.pending) == (&spec.release, &spec.pending)),
            failure: installation.verdict().filter(|it| it.phase == Phase::Stalled).map(|it| it.message),
        })
    }
}

struct Fleet<'a> {
    package: &'a PackageInfo,
    wanting: Vec<(&'a Group, &'a Standing)>,
}

impl Fleet<'_> {
    fn reached(&self) -> impl Iterator<Item = &Standing> {
        self.wanting.iter().map(|(_, standing)| *standing).filter(|it| it.counts)
    }

    /// Whether the seeds that have gone back to `release` are healthy.
    fn runs_well(&self, release: &PackageRelease) -> bool {
        let has_it =
            |it: &&Standing| it.origin.as_ref().is_some_and(|origin| release.origins.contains(origin));
        let mut all = self.reached().filter(has_it).peekable();
        all.peek().is_some() && all.all(|it| it.is_healthy)
    }

    /// Whether a seed that speaks against `release` is pinned, ejected or out of reach, so that the rest seem well.
    fn hides_failure(&self, release: &PackageRelease) -> bool {
        let mut rejected = self.package.rejected().iter().flat_map(|it| &it.releases);
        let is_rejected = rejected.any(|origin| release.origins.contains(&short_digest(origin.clone())));
        self.wanting.iter().filter(|(_, it)| !it.counts).any(|(group, it)| {
            release.failed_on.iter().any(|seed| group.has_seed(seed))
                || ((is_rejected || it.has_marks) && release.ending.outcome == Outcome::RolledBack)
        })
    }

    /// How the `newest` release stands while no rollout is open, with the cause and the seeds that have failed.
    fn outcome(&self, newest: &PackageRelease) -> Option<(Outcome, String, Vec<String>)> {
        let so_far = newest.ending.outcome;
        if matches!(so_far, Outcome::Failed | Outcome::RolledBack) && self.hides_failure(newest) {
            return None;
        }
        let plain = |outcome| Some((outcome, String::new(), Vec::new()));
        if !self.wanting.iter().any(|(_, it)| it.follows) {
            return plain(Outcome::Unused).filter(|_| so_far == Outcome::Progressing);
        }
        if self.reached().any(|it| it.is_refused) {
            if so_far == Outcome::RolledBack {
                return None;
            } else if self.reached().all(|it| it.is_refused && it.is_as_planned) {
                let cause = "it was rolled back before, and is not tried again";
                return Some((Outcome::RolledBack, cause.to_owned(), Vec::new()));
            }
        }
        let is_done =
            |it: &Standing| it.is_as_planned && (it.is_refused || (!it.is_pending && it.is_healthy));
        if self.reached().next().is_some() && self.reached().all(is_done) {
            return plain(Outcome::Complete);
        }
        let tried = self.wanting.iter().filter(|(_, it)| it.counts && !it.is_pending && it.is_as_planned);
        let failed = tried.filter_map(|(group, it)| Some((group, it.failure.as_ref()?)));
        let mut failed: Vec<_> = failed
            .flat_map(|(group, why)| group.places().take(NAMED).map(move |place| (place, why)))
            .collect();
        failed.sort_unstable();
        match failed.first() {
            Some((place, why)) => {
                let seeds = failed.iter().take(NAMED).map(|(place, _)| place.seed.to_string());
                Some((Outcome::Failed, format!("Seed {}: {why}", place.seed), seeds.collect()))
            }
            None => plain(Outcome::Progressing).filter(|_| so_far == Outcome::Unused),
        }
    }
}
