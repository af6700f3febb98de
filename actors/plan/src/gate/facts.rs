//! All that a Package's gate and history read of one Installation.
//!
//! Facts have no name of a seed, so that those which are alike can be decided on together. They rest on nothing but what a
//! plan does, so they hold until the seed is planned again. The time and the state of a rollout come in with the
//! [`Member`](super::member::Member).

use jiff::Timestamp;
use sower_proto::{
    Candidate, ConditionReason, Installation, InstallationSpec, MetaExt, Origin, Release, Reported, Seed,
    Version, Window,
    condition::{self, Phase, REACHABLE, READY, Verdict},
    digest, stalled,
};

use super::removal::Going;
use crate::{
    Index, PackageInfo, Plan,
    history::{Asking, Standing},
    placing::is_tenant,
    verdicts,
};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Facts {
    /// Whether its release is of this Package.
    pub(super) runs_package: bool,
    /// Whether it has a pending release, or is unwanted.
    pub(super) is_busy: bool,
    pub(super) rollout: Option<RolloutFacts>,
    /// If its removal needs the gate's approval.
    pub(super) going: Option<Going>,
    /// If it is to have what is asked of this Package.
    pub(crate) standing: Option<Standing>,
    pub(crate) asking: Option<Asking>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
#[allow(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub(super) struct RolloutFacts {
    pub(super) wave: usize,
    /// Its release, of whichever Package.
    pub(super) release: Option<ReleaseFacts>,
    pub(super) last_good: Option<ReleaseFacts>,
    /// The Package of its release, and the rollout of that which gave it.
    pub(super) trial: Option<(String, String)>,
    /// Whether it has been returned to its last good release.
    pub(super) is_rolled_back: bool,
    /// Whether its sources want this Package.
    pub(super) is_wanted: bool,
    /// Whether its plan has it at a pin, with nothing to come.
    pub(super) is_pinned: bool,
    /// Whether its plan leaves its trial as it is.
    pub(super) keeps_trial: bool,
    pub(super) next: Option<Next>,
    pub(super) progress: Progress,
    /// Unreachable, paused or unwanted.
    pub(super) is_away: bool,
    /// Why its sources cannot say what they want.
    pub(super) doubt: Option<Verdict>,
    /// Whether only tenants want it.
    pub(super) is_tenants: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct ReleaseFacts {
    /// The digest of its origin.
    pub(super) origin: String,
    pub(super) revision: String,
    /// Whether it names what it takes from that revision.
    pub(super) has_content: bool,
    pub(super) is_pinned: bool,
    /// Whether its values are those that are asked for.
    pub(super) has_asked_values: bool,
}

/// The release that its sources ask for, when that is not the one that it has.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub(super) struct Next {
    pub(super) release: ReleaseFacts,
    pub(super) known_as: Version,
    /// Whether it was given up for this Installation alone.
    pub(super) is_marked: bool,
    /// Whether it is the last good one.
    pub(super) is_last_good: bool,
    /// Whether it differs from the present one in nothing that seeds share but values.
    pub(super) keeps_revision: bool,
    /// Whether the Installation has it as its pending release.
    pub(super) is_written: bool,
    /// The dependency that it waits for.
    pub(super) awaited: Option<String>,
    /// When it may be given. None stand for any time.
    pub(super) windows: Vec<Window>,
}

/// What its status says of its present release.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Progress {
    Healthy,
    Unknown,
    Unready {
        verdict: Verdict,
        /// Since when that counts against it.
        since: Timestamp,
        /// Whether it has been so since before the deadline for its release, or for its first install.
        broke_early: bool,
    },
}

impl Facts {
    /// With the time since when it is healthy. `on` is its seed, with that one's plan.
    pub(crate) fn of(
        name: &str,
        installation: &Installation,
        on: Option<(&Seed, &Plan)>,
        index: &Index,
    ) -> (Self, Option<Timestamp>) {
        let (spec, missing) = (&installation.spec, std::cell::LazyCell::new(PackageInfo::default));
        let package = index.package(name).map_or_else(|| &*missing, |package| &**package);
        let healthy_since = installation.healthy_since().map(|time| time.0);
        let managed = on.filter(|(seed, _)| !seed.orphans());
        let member = managed.filter(|(seed, _)| !seed.is_leaving() && !installation.is_let_go());
        let (rollout, counts_from) = member
            .map(|(seed, plan)| {
                let since = counts_from(installation, seed);
                let progress = progress(installation, seed, package, healthy_since.is_some(), since);
                (RolloutFacts::of(name, package, installation, (seed, plan), progress, index), since)
            })
            .unzip();
        let facts = Self {
            runs_package: spec.package() == Some(name),
            is_busy: spec.pending.is_some() || spec.is_unwanted(),
            rollout,
            going: managed.and_then(|(_, plan)| Going::of(name, installation, plan)),
            standing: Standing::of(name, installation, healthy_since.is_some(), on, index),
            asking: Asking::of(name, installation, on.map(|(_, plan)| plan), index),
        };
        (facts, healthy_since.zip(counts_from).map(|(since, from)| since.max(from)))
    }
}

/// The release that the sources of `spec` ask for, if that is another than it has. By the Installation alone, a seed that has
/// not written its plan yet would look as if a change did not concern it.
pub(super) fn asked(spec: &InstallationSpec, planned: &InstallationSpec) -> Option<Candidate> {
    let unwritten = || (planned.release != spec.release).then(|| planned.running()).flatten();
    planned.pending.clone().or_else(unwritten)
}

impl RolloutFacts {
    fn of(
        name: &str,
        package: &PackageInfo,
        installation: &Installation,
        (on, plan): (&Seed, &Plan),
        progress: Progress,
        index: &Index,
    ) -> Self {
        let (spec, own_name) = (&installation.spec, installation.metadata.name());
        let planned = plan.installations.get(own_name).unwrap_or(spec);
        let is_wanted = planned.is_wanted() && planned.wanted().is_some_and(|it| it.package == name);
        let (subject, asked) = (index.seed(spec.subject()).map_or(on, |it| it), asked(spec, planned));
        let asked = asked.filter(|_| is_wanted);
        let asked_values =
            asked.as_ref().map(Candidate::origin).or_else(|| spec.origin()).map(|it| it.values);
        let facts_of = |release: &Release, origin: Origin<'_>, is_pinned| ReleaseFacts {
            origin: origin.digest(),
            revision: release.revision.clone(),
            has_content: release.content.is_some(),
            is_pinned,
            has_asked_values: Some(origin.values) == asked_values,
        };
        let of_candidate = |it: &Candidate| facts_of(&it.release, it.origin(), it.pinned);
        let needs_window = package.policies.requires_downtime && spec.release.is_some();
        let next = asked.as_ref().map(|candidate| Next {
            release: of_candidate(candidate),
            known_as: index.known_as(&candidate.release),
            is_marked: !spec.rejected.is_empty() && spec.rejected.contains(&digest(&candidate.release)),
            is_last_good: spec.last_good.as_ref().is_some_and(|good| good.release == candidate.release),
            keeps_revision: keeps_revision(spec, candidate),
            is_written: spec.pending.as_ref() == Some(candidate),
            awaited: plan.awaited.get(own_name).map(|dependency| dependency.message.clone()),
            windows: if needs_window { subject.spec.maintenance.clone() } else { Vec::new() },
        });
        let is_tenants = planned.reasons.iter().all(|reason| is_tenant(reason, &index.namespace));
        let doubt = plan.held_over.contains(own_name).then(|| doubt(planned, plan));
        Self {
            wave: package.wave_of(subject),
            release: spec
                .release
                .as_ref()
                .zip(spec.origin())
                .map(|(it, origin)| facts_of(it, origin, spec.pinned)),
            last_good: spec.last_good.as_ref().map(of_candidate),
            trial: spec
                .package()
                .zip(spec.trial.as_ref())
                .map(|(of, it)| (of.to_owned(), it.rollout.clone())),
            is_rolled_back: spec.is_rolled_back(),
            is_wanted,
            is_pinned: planned.pinned && planned.pending.is_none(),
            keeps_trial: planned.trial.is_some(),
            is_away: verdicts::out_of_reach(on).is_some()
                || verdicts::paused(&installation.metadata).is_some()
                || installation.metadata.is_deleting()
                || planned.is_unwanted()
                || (is_tenants && doubt.as_ref().is_some_and(|verdict| verdict.phase == Phase::Stalled)),
            next,
            progress,
            doubt,
            is_tenants,
        }
    }
}

fn keeps_revision(spec: &InstallationSpec, next: &Candidate) -> bool {
    fn shared<'a>(release: &'a Release, origin: Origin<'a>) -> impl PartialEq {
        (
            origin.shared.unwrap_or(origin.revision),
            release.content.as_ref().map(|it| &it.source),
            origin.secrets,
        )
    }
    let running = spec.release.as_ref().zip(spec.origin());
    running.is_some_and(|(release, origin)| shared(release, origin) == shared(&next.release, next.origin()))
}

/// Time in which nobody could look at it counts neither for it nor against it.
fn counts_from(installation: &Installation, on: &Seed) -> Timestamp {
    let given = installation.spec.trial.as_ref().map_or(Timestamp::MIN, |it| it.since.0);
    let changes =
        [condition::find(installation.conditions(), READY), condition::find(on.conditions(), REACHABLE)];
    changes.into_iter().flatten().map(|it| it.last_transition_time.0).fold(given, Timestamp::max)
}

fn progress(
    installation: &Installation,
    on: &Seed,
    package: &PackageInfo,
    is_healthy: bool,
    since: Timestamp,
) -> Progress {
    let is_of_this_cluster =
        installation.status.as_ref().and_then(|it| it.cluster_id.as_deref()) == on.cluster_id();
    let verdict = installation.verdict();
    let is_unseen = |it: &Verdict| matches!(it.code(), ConditionReason::Paused | ConditionReason::HubBehind);
    if !is_of_this_cluster || verdict.as_ref().is_some_and(is_unseen) {
        return Progress::Unknown;
    }
    if is_healthy {
        return Progress::Healthy;
    }
    let verdict = verdict.filter(|verdict| verdict.phase != Phase::Ready);
    let Some((verdict, policy)) = verdict.zip(package.policies.rollout.as_ref()) else {
        return Progress::Unknown;
    };
    let given = installation.spec.trial.as_ref().map(|it| &it.since);
    let given = given.or(installation.metadata.creation_timestamp.as_ref());
    let broke_early =
        given.zip(condition::find(installation.conditions(), READY)).is_some_and(|(given, broke)| {
            broke.last_transition_time.0 <= super::after(given.0, policy.progress_deadline.get())
        });
    Progress::Unready { verdict, since, broke_early }
}

fn doubt(planned: &InstallationSpec, plan: &Plan) -> Verdict {
    let problems = plan.problems.iter().filter(|problem| planned.reasons.contains(&problem.of));
    let first = problems
        .min_by_key(|it| it.verdict.phase)
        .map(|problem| problem.verdict.about(&problem.of.to_string()));
    first.unwrap_or_else(|| stalled!(Unknown, "its source cannot say what it wants"))
}
