//! What the grid shows of each Installation. Only the seeds that have changed are looked at again.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use sower_fleet::{Mirror, Snapshot};
use sower_plan::{
    Position, StoreExt,
    versions::Running,
    why::{self, InstallationState},
};
use sower_proto::{ConditionReason, Installation, Seed, condition::Phase, digest};

/// So many seeds are unpacked and planned at a time.
const AT_A_TIME: usize = 100;

/// One Installation, or one fault of a source.
pub(super) struct Cell {
    /// The Seed that it is for.
    pub(super) seed: String,
    /// Empty for one that has no Package, such as a Shoot's objects.
    pub(super) package: String,
    pub(super) state: InstallationState,
    /// The version that was last applied.
    pub(super) runs: Option<String>,
    /// Whether that is known to be there still.
    pub(super) is_seen: bool,
    /// A letter for whether it is pinned or lags.
    pub(super) note: char,
    pub(super) is_fault_of_source: bool,
}

#[derive(Default)]
pub(super) struct Cells {
    /// The digest of how the Packages' releases have ended, and of which revisions there are.
    releases: String,
    /// The digest of the Packages' whole statuses.
    statuses: String,
    by_host: BTreeMap<String, OnHost>,
}

/// The cells of one seed, with those for its guests.
struct OnHost {
    cells: Vec<Cell>,
    /// The seed's change that they follow. `None` if they rest on another seed too.
    at: Option<Position>,
    /// Then they rest on the statuses of Packages.
    is_stalled: bool,
}

impl Cells {
    /// Brings them up to what `mirror` has.
    pub(super) fn follow(&mut self, mirror: &Mirror) {
        for hosts in mirror.view(|index| self.outdated(index)).chunks(AT_A_TIME) {
            mirror.view(|index| self.by_host.extend(hosts.iter().map(|it| (it.clone(), on_host(it, index)))));
            mirror.sweep();
        }
    }

    /// Each with the seed that has it.
    pub(super) fn all(&self) -> impl Iterator<Item = (&str, &Cell)> {
        self.by_host.iter().flat_map(|(host, own)| own.cells.iter().map(|cell| (&**host, cell)))
    }

    /// Those of the Installations of `package`.
    pub(super) fn of<'a>(&'a self, package: &'a str) -> impl Iterator<Item = &'a Cell> {
        self.all()
            .map(|(_, cell)| cell)
            .filter(move |cell| cell.package == package && !cell.is_fault_of_source)
    }

    /// Drops the cells that no longer hold, and gives the seeds that lack theirs.
    fn outdated(&mut self, index: &Snapshot) -> Vec<String> {
        let releases = index.packages.readable().flat_map(|package| package.releases());
        let endings: Vec<_> = releases.map(|it| (&it.revision, it.ending.outcome, &it.failed_on)).collect();
        let releases = digest(&(endings, index.revisions.keys().collect::<Vec<_>>()));
        let statuses = digest(&index.packages.readable().map(|it| &it.status).collect::<Vec<_>>());
        self.by_host.retain(|host, own| {
            own.at == Some(index.plans.journal().of(host))
                && releases == self.releases
                && (!own.is_stalled || statuses == self.statuses)
        });
        (self.releases, self.statuses) = (releases, statuses);
        let hosts: BTreeSet<_> = index.seeds.keys().chain(index.installations.seeds()).collect();
        hosts.into_iter().filter(|host| !self.by_host.contains_key(*host)).cloned().collect()
    }
}

fn on_host(host: &str, index: &Snapshot) -> OnHost {
    let at = Some(index.plans.journal().of(host));
    let mut cells: Vec<_> = index.installations.on(host).readable().map(|it| cell(it, index)).collect();
    let Some(seed) = index.seed(host).filter(|seed| has_stalled_plan(seed, index)) else {
        return OnHost { cells, at, is_stalled: false };
    };
    // A fault of a source shows in no Installation. The cell says what its panel does.
    let faults = why::explanations(seed, index, &index.plans, Timestamp::now()).into_iter().filter(|it| {
        it.conclusion.state == why::State::Stalled
            && !["seed", "applied", "healthy"].contains(&it.conclusion.stage)
            && it.conclusion.reason != ConditionReason::ReleaseRejected
    });
    cells.extend(faults.map(|fault| Cell {
        seed: host.to_owned(),
        package: fault.package,
        state: InstallationState::Stalled,
        runs: None,
        is_seen: false,
        note: '.',
        is_fault_of_source: true,
    }));
    let is_guest = seed.spec.hosted_on.is_some() || index.installations.hosts_of(host).next().is_some();
    OnHost { cells, at: at.filter(|_| !is_guest), is_stalled: true }
}

fn has_stalled_plan(seed: &Seed, index: &Snapshot) -> bool {
    let plan = index.plan(seed);
    let problems = plan.problems.iter().map(|it| &it.verdict);
    problems.chain(plan.holds.values()).chain(plan.awaited.values()).any(|it| it.phase == Phase::Stalled)
}

fn cell(installation: &Installation, index: &Snapshot) -> Cell {
    let spec = &installation.spec;
    let running = spec.package().map(|_| Running::of(installation, index));
    Cell {
        seed: spec.subject().to_owned(),
        package: spec.wanted().map(|it| it.package.clone()).unwrap_or_default(),
        state: why::installation_state(installation, index),
        runs: running.as_ref().and_then(|it| Some(it.runs.as_ref()?.short().to_owned())),
        is_seen: running.as_ref().is_some_and(|it| it.unknown.is_none()),
        note: match running {
            Some(it) if it.pinned => 'p',
            Some(it) if it.lags && it.runs.is_some() => 'l',
            _ => '.',
        },
        is_fault_of_source: false,
    }
}
