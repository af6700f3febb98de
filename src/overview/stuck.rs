//! What is stalled for good: no retry ends it, only a change on the hub or an order.
//!
//! It is worked out from the objects themselves. A status could be from before the correction that was just applied.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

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

use tokio::time::Instant;

use super::{Fleet, Selection};

/// For so long a refusal is waited out. What is in the way may just have been removed, and a retry shows that.
const RETRIES_FOR: Duration = Duration::from_secs(30);

fn needs_an_edit(verdict: &Verdict) -> bool {
    use ConditionReason as Is;
    verdict.phase == Phase::Stalled
        && matches!(
            verdict.code(),
            Is::ConflictingWants
                | Is::DependencyCycle
                | Is::DuplicateObject
                | Is::HubBehind
                | Is::InvalidInstall
                | Is::InvalidNamespaceLabel
                | Is::InvalidOverride
                | Is::InvalidPackage
                | Is::InvalidPlacement
                | Is::InvalidRepository
                | Is::InvalidRule
                | Is::InvalidSecret
                | Is::InvalidTemplate
                | Is::InvalidWindow
                | Is::NoCluster
                | Is::InvalidSelector
                | Is::PackageDeleting
                | Is::PackageMissing
                | Is::ReleaseRejected
                | Is::RemovalHeld
                | Is::RevisionMissing
                | Is::RolloutFailed
                | Is::SubstitutionFailed
                | Is::TooLarge
                | Is::Undecodable
                | Is::UnknownFeatureGate
                | Is::WaveEmpty
                | Is::WaveFailed
        )
}

/// Since when each refusal has been seen.
#[derive(Default)]
pub(crate) struct Refusals(BTreeMap<String, Instant>);

impl Refusals {
    /// The first thing in `selection` that is stalled for good, in words.
    pub(crate) fn find(&mut self, index: &Snapshot, selection: Selection<'_>) -> Option<String> {
        if !is_up_to_date(index, selection) {
            return None;
        }
        let selected = index.installations.all().filter(|it| selection.has(&it.spec, index)).filter(|it| {
            index.seed(&it.spec.seed_name).is_some_and(|seed| summary::out_of_reach(seed).is_none())
        });
        let own = selected.into_iter().find_map(|it| self.of_installation(it, index));
        own.or_else(|| of_sources(index, selection))
            .or_else(|| of_packages(index, selection))
            .or_else(|| self.of_statuses(index, selection))
            .map(|it| it.message)
    }

    fn has_lasted(&mut self, refusal: String) -> bool {
        self.0.entry(refusal).or_insert_with(Instant::now).elapsed() >= RETRIES_FOR
    }

    fn of_installation(&mut self, installation: &Installation, index: &Snapshot) -> Option<Verdict> {
        let (name, spec) = (installation.metadata.name(), &installation.spec);
        let verdict = gate::held_back(spec, index).or_else(|| installation.verdict())?;
        // Another add-on may bring the API or the object that this one lacks.
        let mut others = index
            .installations
            .on(&spec.seed_name)
            .readable()
            .filter(|it| it.metadata.name() != name)
            .peekable();
        let is_alone = others.peek().is_none();
        let is_final = needs_an_edit(&verdict)
            || (verdict.code() == ConditionReason::RenderFailed && is_alone)
            || (verdict.phase == Phase::Stalled
                && verdict.code().is_terminal()
                && !others.any(|it| {
                    it.verdict()
                        .is_none_or(|it| it.code().is_progress() || it.code() == ConditionReason::HookRunning)
                })
                && self.has_lasted(format!("{name} {:?}", installation.metadata.generation)));
        is_final.then(|| verdict.about(name))
    }

    /// What no seed's plan shows, such as a fault in a source that selects none.
    fn of_statuses(&mut self, index: &Snapshot, selection: Selection<'_>) -> Option<Verdict> {
        use ConditionReason as Is;
        let all = (selection.package.is_none() && selection.seeds.is_none())
            .then(|| Fleet::stalled_sources(index))?;
        all.into_iter().find_map(|(kind, row)| {
            let verdict = Verdict::stalled(row.reason, row.message).about(&format!("{kind} {}", row.name));
            let counts = needs_an_edit(&verdict) || matches!(verdict.code(), Is::ForcedPush | Is::SyncFailed);
            (counts && self.has_lasted(verdict.message.clone())).then_some(verdict)
        })
    }
}

/// Whether sower has acted on all that was applied.
fn is_up_to_date(index: &Snapshot, selection: Selection<'_>) -> bool {
    let is_busy = |(name, it): (&String, &Arc<PackageInfo>)| {
        selection.package.is_none_or(|own| own == name)
            && (it.revision.as_ref().is_err_and(PackageInfo::is_being_made) || gate::has_order(it))
    };
    !index.packages.readable_by_key().any(is_busy)
        && !(index.repositories.readable())
            .any(|it| it.is_in_transition() && it.verdict().is_none_or(|it| it.phase != Phase::Stalled))
        && selection.has_acted(index)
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
    let fleet = std::cell::LazyCell::new(|| index.aggregates());
    let selected =
        index.packages.readable_by_key().filter(|(name, _)| selection.package.is_none_or(|own| own == *name));
    selected.filter(|_| selection.seeds.is_none()).find_map(|(name, package)| {
        let said = package.verdict().filter(needs_an_edit)?;
        let now = Timestamp::now();
        let clock = Clock { now, started: now, grace: Duration::MAX };
        let is_still_so = || {
            let decision = gate::decide(name, package, &fleet, None, clock, &gate::Denials::default());
            let is_confirmed = decision.status.held_removals != package.gate()?.held_removals;
            decision
                .verdict
                .filter(|it| it.reason == said.reason && decision.moves.is_empty() && !is_confirmed)
        };
        package.revision.clone().err().or_else(is_still_so).map(|it| it.about(&format!("Package {name}")))
    })
}
