//! The whole fleet, small enough to send at every change.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::{Value, json};
use sower_fleet::Snapshot;
use sower_plan::{
    Entry, PackageInfo, StoreExt,
    versions::{Running, Spread, counted},
    why::{self, InstallationState},
};
use sower_proto::{
    Installation, Reported, Seed,
    condition::{Phase, Verdict},
    ready, stalled,
};

use super::rollouts;
use crate::overview::Fleet;

/// So many stalled sources are listed.
const MOST_PROBLEMS: usize = 50;

pub(super) fn letter(state: Option<InstallationState>) -> char {
    match state {
        None => '.',
        Some(InstallationState::Ready) => 'R',
        Some(InstallationState::Gated) => 'G',
        Some(InstallationState::Removing) => 'X',
        Some(InstallationState::Progressing) => 'P',
        Some(InstallationState::Away) => 'A',
        Some(InstallationState::HeldBack) => 'H',
        Some(InstallationState::Stalled) => 'S',
    }
}

/// Empty for one that has no Package, such as a Shoot's objects.
pub(super) fn column(installation: &Installation) -> &str {
    installation.spec.wanted().map_or("", |it| &it.package)
}

/// One package on one seed: the worst of its Installations there.
#[derive(Default)]
struct Cell {
    state: Option<InstallationState>,
    running: Option<Running>,
}

/// By seed and package.
fn cells(index: &Snapshot) -> BTreeMap<(&str, String), Cell> {
    let mut cells = BTreeMap::<_, Cell>::new();
    for it in index.installations.all() {
        let state = Some(why::installation_state(it, index));
        for seed in BTreeSet::from([&*it.spec.seed_name, it.spec.subject()]) {
            let cell = cells.entry((seed, column(it).to_owned())).or_default();
            if state > cell.state {
                *cell = Cell { state, running: it.spec.package().map(|_| Running::of(it, index)) };
            }
        }
    }
    // A fault of a source shows in no Installation. The cell says what its panel does.
    for (name, seed) in index.seeds.readable_by_key() {
        let plan = index.plan(seed);
        let verdicts = plan
            .problems
            .iter()
            .map(|it| &it.verdict)
            .chain(plan.holds.values())
            .chain(plan.awaited.values());
        if verdicts.into_iter().all(|it| it.phase != Phase::Stalled) {
            continue;
        }
        for it in why::explanations(seed, index, &index.plans, Timestamp::now()) {
            let is_own = !["seed", "applied", "healthy"].contains(&it.conclusion.stage)
                && it.conclusion.reason != sower_proto::ConditionReason::ReleaseRejected;
            if it.conclusion.state == why::State::Stalled && is_own {
                cells.entry((name, it.package)).or_default().state = Some(InstallationState::Stalled);
            }
        }
    }
    cells
}

/// Each seed has one letter for each package, one more for whether it lags or is pinned, and the place of its version.
pub(super) fn fleet(index: &Snapshot) -> Value {
    let cells = cells(index);
    let named: BTreeSet<_> =
        index.packages.keys().chain(cells.keys().map(|it| &it.1)).map(String::as_str).collect();
    let columns: Vec<_> = named.iter().filter(|it| !it.is_empty()).chain(named.get("")).copied().collect();
    let mut versions = BTreeMap::new();
    let mut row = |(name, entry): (&String, &Entry<Seed>)| {
        let mut row = heading(name, Some(entry), Seed::verdict);
        let labels = entry.iter().flat_map(|it| &it.metadata.labels).flatten();
        row["labels"] = labels.map(|(key, value)| format!("{key}={value}")).collect();
        let own: Vec<_> =
            columns.iter().map(|package| cells.get(&(&**name, (*package).to_owned()))).collect();
        row["cells"] = own.iter().map(|cell| letter(cell.and_then(|it| it.state))).collect::<String>().into();
        let running = own.iter().map(|cell| cell.and_then(|it| it.running.as_ref()));
        let note = |it: Option<&Running>| match it {
            Some(it) if it.pinned => 'p',
            Some(it) if it.lags && it.runs.is_some() => 'l',
            _ => '.',
        };
        row["notes"] = running.clone().map(note).collect::<String>().into();
        let mut place = |version: &str| {
            let next = versions.len();
            *versions.entry(version.to_owned()).or_insert(next)
        };
        row["runs"] =
            running.map(|it| json!(it.and_then(|it| it.runs.as_ref()).map(|it| place(it.short())))).collect();
        row
    };
    let seeds: Value = index.seeds.iter().map(&mut row).collect();
    let mut versions = Vec::from_iter(versions);
    versions.sort_by_key(|it| it.1);
    let packages = columns.iter().map(|name| {
        let mut column = heading(name, index.packages.get(*name), PackageInfo::verdict);
        if let Some(package) = index.package(name) {
            column["runs"] = json!(counted(&Spread::of(name, index).runs, 3));
            column["wanted"] =
                json!(package.revision.as_ref().ok().map(|it| index.revision_known_as(it).to_string()));
            column["rollout"] = rollouts::of(name, package, index);
        }
        column
    });
    let problems = Fleet::stalled_sources(index);
    let listed = problems
        .iter()
        .take(MOST_PROBLEMS)
        .map(|(kind, row)| json!({"name": format!("{kind} {}", row.name), "message": row.message}));
    json!({
        "seeds": seeds, "packages": packages.collect::<Value>(), "versions": versions.into_iter().map(|it| it.0).collect::<Value>(),
        "problems": listed.collect::<Value>(), "problemCount": problems.len(),
    })
}

fn heading<T>(name: &str, entry: Option<&Entry<T>>, verdict: fn(&T) -> Option<Verdict>) -> Value {
    let Verdict { phase, reason, message } = match entry {
        Some(Ok(object)) => verdict(object).unwrap_or_else(Verdict::unseen),
        Some(Err(unreadable)) => unreadable.verdict(),
        None if name.is_empty() => ready!(NoPackage, "what has no Package, such as the objects of Shoots"),
        None => stalled!(PackageMissing, "there is no Package of this name"),
    };
    json!({"name": name, "state": format!("{phase:?}"), "reason": reason, "message": message})
}
