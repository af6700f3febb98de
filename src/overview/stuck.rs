//! What is stalled for good: no retry ends it, only a change on the hub or an order.
//!
//! It is worked out from the objects themselves. A status could be from before the correction that was just applied.

use std::time::Duration;

use jiff::Timestamp;
use sower_fleet::Snapshot;
use sower_plan::{
    PackageInfo, StoreExt,
    gate::{self, Clock},
    summary,
};
use sower_proto::{
    ConditionReason, Installation, MetaExt, Reported,
    condition::{Phase, Verdict},
};

use super::Selection;

/// For so long a refusal by the seed is waited out. What is in the way may just have been removed, and a retry shows that.
pub(crate) const RETRIES_FOR: Duration = Duration::from_secs(30);

fn needs_an_edit(verdict: &Verdict) -> bool {
    use ConditionReason as Is;
    verdict.phase == Phase::Stalled
        && matches!(
            verdict.code(),
            Is::ConflictingWants
                | Is::DependencyCycle
                | Is::DuplicateObject
                | Is::HubBehind
                | Is::ImmutableField
                | Is::InvalidInstall
                | Is::InvalidNamespaceLabel
                | Is::InvalidOverride
                | Is::InvalidPackage
                | Is::InvalidSecret
                | Is::InvalidSelector
                | Is::PackageDeleting
                | Is::PackageMissing
                | Is::ReleaseRejected
                | Is::RemovalHeld
                | Is::RenderFailed
                | Is::RevisionMissing
                | Is::RolloutFailed
                | Is::SubstitutionFailed
                | Is::TooLarge
                | Is::WaveEmpty
                | Is::WaveFailed
        )
}

/// The first such thing in `selection`, in words. With `has_retried`, what a seed still refuses counts too.
pub(crate) fn find(index: &Snapshot, selection: Selection<'_>, has_retried: bool) -> Option<String> {
    let is_being_made = |it: &PackageInfo| it.revision.as_ref().is_err_and(PackageInfo::is_being_made);
    let has_order = |it: &PackageInfo| gate::has_order(it);
    if index.packages.readable().any(|it| is_being_made(it) || has_order(it))
        || index
            .repositories
            .readable()
            .any(|it| it.is_in_transition() && it.verdict().is_none_or(|it| it.phase != Phase::Stalled))
        || !selection.has_acted(index)
    {
        return None;
    }
    let own = |installation: &Installation| {
        let is_final = |it: &Verdict| {
            needs_an_edit(it) || (has_retried && it.phase == Phase::Stalled && it.code().is_terminal())
        };
        let verdict =
            gate::held_back(&installation.spec, index).or_else(|| installation.verdict()).filter(is_final)?;
        Some(verdict.about(installation.metadata.name()))
    };
    let selected = index.installations.all().filter(|it| selection.has(&it.spec, index));
    let found = selected.filter(|it| {
        index.seed(&it.spec.seed_name).is_some_and(|seed| summary::out_of_reach(seed).is_none())
    });
    let found = found.into_iter().find_map(|it| own(it));
    found
        .or_else(|| of_sources(index, selection))
        .or_else(|| of_packages(index, selection))
        .map(|it| it.message)
}

fn of_sources(index: &Snapshot, selection: Selection<'_>) -> Option<Verdict> {
    let seeds = index
        .seeds
        .readable()
        .filter(|it| selection.package.is_none() && selection.has_seed(it.metadata.name(), index));
    // The claims of one that has not been reached are not known yet.
    seeds.filter(|seed| summary::out_of_reach(seed).is_none()).find_map(|seed| {
        let plan = index.plan(seed);
        // With a selector, what a tenant has got wrong keeps nothing that is selected from being ready.
        let counts = |it: &&sower_plan::Problem| selection.seeds.is_none() || it.of.namespace.is_none();
        let problem = plan.problems.iter().filter(counts).find(|it| needs_an_edit(&it.verdict))?;
        Some(problem.verdict.about(&problem.of.to_string()))
    })
}

fn of_packages(index: &Snapshot, selection: Selection<'_>) -> Option<Verdict> {
    let selected =
        index.packages.readable_by_key().filter(|(name, _)| selection.package.is_none_or(|own| own == *name));
    selected.filter(|_| selection.seeds.is_none()).find_map(|(name, package)| {
        let said = package.verdict().filter(needs_an_edit)?;
        let (now, users) = (Timestamp::now(), index.installations.using(name).cloned().collect::<Vec<_>>());
        let clock = Clock { now, started: now, grace: Duration::MAX };
        let is_still_so = || {
            let decision = gate::decide(name, package, &users, index, &|seed| index.plan(seed), None, clock);
            let is_confirmed = decision.status.held_removals != package.gate()?.held_removals;
            decision
                .verdict
                .filter(|it| it.reason == said.reason && decision.moves.is_empty() && !is_confirmed)
        };
        package.revision.clone().err().or_else(is_still_so).map(|it| it.about(&format!("Package {name}")))
    })
}
