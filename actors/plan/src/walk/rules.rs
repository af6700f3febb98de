//! What must hold of each write, and of each fleet at rest. All is judged by the users' [intent](super::intent).

use std::collections::BTreeSet;

use sower_proto::{Approval, Installation, InstallationSpec};

use super::{
    hub::{GRACE, Hub, package_of, version_of},
    intent::{APP, BASE, Life, PACKAGES, SECOND_WAVE, SEEDS, Want, is_bad},
};
use crate::{Step, gate::Decision};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Rule {
    /// An Installation loses a reason only if that source says no, and goes only if all that name it say no.
    UnknownIsNotUnwanted,
    /// It goes only once it has been unwanted for the grace period.
    Grace,
    /// It is uninstalled only if its Package's policy and the gate allow that.
    RemovalPolicy,
    /// No more seeds than `holdAbove` lose a Package within ten minutes, unless someone confirms.
    Brake,
    /// What others depend on goes after them.
    DependentsFirst,
    /// Nothing goes from under a record that is ahead of the hub.
    HubBehindHolds,
    /// Nothing is uninstalled from a cluster that a Seed of another name has taken over.
    RenameKeeps,
    /// A later wave gets no release that the first has not got, nor one that is bad there.
    WavesInOrder,
    /// No more seeds of a wave change at once than it allows.
    Slots,
    /// A release that was rolled back is given to no seed.
    RejectedStaysOut,
    /// A broken object keeps no sound one from its seeds.
    FaultsStayApart,
    /// Once changes stop, the fleet comes to match them, whichever passes were cut short. Every deletion finishes.
    Converges,
    /// Then nothing is written.
    Rests,
}

pub(super) struct Broken {
    pub(super) rule: Rule,
    pub(super) what: String,
}

impl Rule {
    pub(super) const ALL: [Self; 13] = [
        Self::UnknownIsNotUnwanted,
        Self::Grace,
        Self::RemovalPolicy,
        Self::Brake,
        Self::DependentsFirst,
        Self::HubBehindHolds,
        Self::RenameKeeps,
        Self::WavesInOrder,
        Self::Slots,
        Self::RejectedStaysOut,
        Self::FaultsStayApart,
        Self::Converges,
        Self::Rests,
    ];

    pub(super) fn check(self, holds: bool, what: impl FnOnce() -> String) -> Result<(), Broken> {
        if holds { Ok(()) } else { Err(Broken { rule: self, what: what() }) }
    }
}

/// Before the actor of `seed` takes `step`.
pub(super) fn of_step(hub: &Hub, seed: usize, step: &Step) -> Result<(), Broken> {
    let (Step::Update(present, _) | Step::Remove(present)) = step else { return Ok(()) };
    let (spec, package) = (&present.spec, package_of(&present.spec));
    let what = || format!("{} on s{seed}", spec.name);
    if let Step::Update(_, planned) = step {
        let mut lost = spec.reasons.iter().filter(|reason| !planned.reasons.contains(reason));
        let are_no = lost.all(|it| hub.intent.answer((&it.kind, &it.name), seed, package) == Want::No);
        return Rule::UnknownIsNotUnwanted.check(are_no, what);
    }
    Rule::UnknownIsNotUnwanted.check(spec.is_unwanted() && !hub.intent.may_want(seed, package), what)?;
    // Otherwise nothing is taken off the seed.
    if spec.orphan || spec.release.is_none() {
        return Ok(());
    }
    Rule::Grace.check(hub.unwanted_since[&spec.object_name()] + GRACE <= hub.second, what)?;
    let is_allowed =
        hub.intent.packages[package].policy != "Orphan" && spec.removal == Some(Approval::Approved);
    Rule::RemovalPolicy.check(is_allowed, what)?;
    let depends =
        |it: &std::sync::Arc<Installation>| package_of(&it.spec) == APP && it.spec.release.is_some();
    Rule::DependentsFirst.check(package != BASE || !hub.on(seed).iter().any(depends), what)?;
    Rule::RenameKeeps.check(!hub.intent.has_successor(seed), what)?;
    Rule::HubBehindHolds.check(present.last_standstill().is_none(), what)
}

/// Before the gate of `package` gives `present` the spec `moved`, as a part of `decision`.
pub(super) fn of_move(
    hub: &Hub,
    package: usize,
    decision: &Decision,
    present: &Installation,
    moved: &InstallationSpec,
) -> Result<(), Broken> {
    let (own, what) = (hub.intent.packages[package], || format!("{} on {}", moved.name, moved.seed_name));
    if present.spec.removal.is_none() && moved.removal == Some(Approval::Approved) {
        let lately = hub
            .approvals
            .iter()
            .filter(|(at, of, _)| *of == package && hub.second < at + 600)
            .map(|it| &it.2);
        let now = decision
            .moves
            .iter()
            .filter(|(it, spec)| it.spec.removal.is_none() && spec.removal == moved.removal);
        let seeds: BTreeSet<_> = lately.chain(now.map(|(_, spec)| &spec.seed_name)).collect();
        Rule::RemovalPolicy.check(own.policy == "Delete", what)?;
        return Rule::Brake.check(seeds.len() <= own.hold_above, what);
    }
    let is_promotion =
        |it: &Installation, spec: &InstallationSpec| spec.trial.is_some() && spec.release != it.spec.release;
    if !is_promotion(present, moved) {
        return Ok(());
    }
    let origin = moved.origin().map(|origin| origin.digest());
    // An order to retry lifts a rejection in the same decision.
    let mut rejected =
        hub.index.package(PACKAGES[package]).into_iter().flat_map(|it| match crate::gate::has_order(it) {
            true => &*decision.status.rejected,
            false => it.rejected(),
        });
    Rule::RejectedStaysOut
        .check(!rejected.any(|it| origin.iter().any(|own| it.releases.contains(own))), what)?;

    let is_first = |spec: &InstallationSpec| spec.seed_name[1..].parse::<usize>().unwrap() < SECOND_WAVE;
    let first: Vec<_> =
        (0..SECOND_WAVE).flat_map(|seed| hub.on(seed)).filter(|it| package_of(&it.spec) == package).collect();
    if !is_first(moved) {
        // The seed that has proved a release may have gone since.
        let is_proved = version_of(moved).is_some_and(|version| hub.proved.contains(&(package, version)));
        // One that a seed has begun with, for lack of any other, has passed no gate.
        let was_there_first =
            first.iter().any(|it| it.spec.release == moved.release && it.spec.trial.is_none());
        let has_passed = decision.status.rollout.as_ref().is_some_and(|it| it.passed > 0 || it.catch_up);
        let is_ordered = hub.is_hurried && !version_of(moved).is_some_and(is_bad);
        return Rule::WavesInOrder.check(has_passed && (is_proved || was_there_first || is_ordered), what);
    }
    let is_changing = |it: &&std::sync::Arc<Installation>| {
        let seed = it.spec.seed_name[1..].parse::<usize>().unwrap();
        let is_asked =
            hub.intent.wants(seed, package) == Want::Yes && version_of(&it.spec) == Some(own.version);
        let is_on_trial =
            it.spec.trial.as_ref().map(|it| &it.rollout) == moved.trial.as_ref().map(|it| &it.rollout);
        let is_here = hub.intent.seeds[seed].answers && hub.intent.seeds[seed].life == Life::Present;
        it.spec.seed_name != moved.seed_name
            && is_asked
            && is_on_trial
            && is_here
            && it.healthy_since().is_none()
    };
    let promoted =
        decision.moves.iter().filter(|(it, spec)| is_promotion(it, spec) && is_first(spec)).count();
    Rule::Slots.check(promoted + first.iter().filter(is_changing).count() <= 1, what)
}

/// Each a seed, a Package, and the Installation of that there.
fn places(hub: &Hub) -> impl Iterator<Item = (usize, usize, Option<InstallationSpec>)> {
    (0..SEEDS).flat_map(move |seed| {
        let own = move |package| {
            hub.on(seed).iter().map(|it| &it.spec).find(|it| package_of(it) == package).cloned()
        };
        (0..PACKAGES.len()).map(move |package| (seed, package, own(package)))
    })
}

pub(super) fn faults_harm_only_themselves(hub: &Hub) -> Result<(), Broken> {
    places(hub).try_for_each(|(seed, package, spec)| {
        let own = hub.intent.packages[package];
        let is_due = hub.intent.wants(seed, package) == Want::Yes
            && hub.intent.seeds[seed].life == Life::Present
            && own.fault.is_none()
            && !own.has_waves;
        let has_it = spec.as_ref().and_then(version_of) == Some(own.version);
        Rule::FaultsStayApart
            .check(!is_due || has_it, || format!("{} on s{seed}: {spec:?}", PACKAGES[package]))
    })
}

pub(super) fn fleet_matches(hub: &Hub) -> Result<(), Broken> {
    Rule::Converges
        .check(hub.intent.seeds.iter().all(|it| it.life != Life::Deleted), || "a Seed stays".to_owned())?;
    places(hub).try_for_each(|(seed, package, spec)| {
        let is_wanted =
            hub.intent.seeds[seed].life == Life::Present && hub.intent.wants(seed, package) == Want::Yes;
        let expected = is_wanted.then_some(Some(hub.intent.packages[package].version));
        let what = || format!("{} on s{seed}: {spec:?}", PACKAGES[package]);
        Rule::Converges.check(spec.as_ref().map(version_of) == expected, what)
    })
}

pub(super) fn nothing_follows(hub: &mut Hub) -> Result<(), Broken> {
    let before = hub.writes;
    hub.wait(3600);
    hub.settle()?;
    Rule::Rests.check(hub.writes == before, || "a write follows".to_owned())
}
