//! The whole fleet, small enough to send at every change.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use sower_fleet::Snapshot;
use sower_plan::{
    Entry, PackageInfo,
    versions::{Share, counted},
    why::InstallationState,
};
use sower_proto::{Reported, Seed, condition::Verdict, ready, stalled};

use super::{
    cells::{Cell, Cells},
    rollouts,
};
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

/// By seed and package: the worst state there, and the worst of its Installations.
type Worst<'a> = BTreeMap<(&'a str, &'a str), (InstallationState, &'a Cell)>;

fn worst(cells: &Cells) -> Worst<'_> {
    let mut worst = Worst::new();
    let (faults, installations): (Vec<_>, Vec<_>) = cells.all().partition(|it| it.1.is_fault_of_source);
    for (host, cell) in installations.into_iter().chain(faults) {
        for seed in [host, &cell.seed] {
            let (state, shown) = worst.entry((seed, &cell.package)).or_insert((cell.state, cell));
            if cell.state > *state {
                (*state, *shown) = (cell.state, if cell.is_fault_of_source { *shown } else { cell });
            }
        }
    }
    worst
}

/// Each seed has one letter for each package, one more for whether it lags or is pinned, and the place of its version.
pub(super) fn fleet(index: &Snapshot, cells: &Cells) -> Value {
    let worst = worst(cells);
    let named: BTreeSet<_> =
        index.packages.keys().map(String::as_str).chain(worst.keys().map(|it| it.1)).collect();
    let columns: Vec<_> = named.iter().filter(|it| !it.is_empty()).chain(named.get("")).copied().collect();
    let mut versions = BTreeMap::new();
    let mut row = |(name, entry): (&String, &Entry<Seed>)| {
        let mut row = heading(name, Some(entry), Seed::verdict);
        let labels = entry.iter().flat_map(|it| &it.metadata.labels).flatten();
        row["labels"] = labels.map(|(key, value)| format!("{key}={value}")).collect();
        let own: Vec<_> = columns.iter().map(|package| worst.get(&(&**name, *package)).copied()).collect();
        row["cells"] = own.iter().map(|it| letter(it.map(|it| it.0))).collect::<String>().into();
        row["notes"] = own.iter().map(|it| it.map_or('.', |it| it.1.note)).collect::<String>().into();
        let mut place = |version: &str| {
            let next = versions.len();
            *versions.entry(version.to_owned()).or_insert(next)
        };
        row["runs"] =
            own.iter().map(|it| json!(it.and_then(|it| it.1.runs.as_deref()).map(&mut place))).collect();
        row
    };
    let seeds: Value = index.seeds.iter().map(&mut row).collect();
    let mut versions = Vec::from_iter(versions);
    versions.sort_by_key(|it| it.1);
    let packages = columns.iter().map(|name| {
        let mut column = heading(name, index.packages.get(*name), PackageInfo::verdict);
        if let Some(package) = index.package(name) {
            let runs = cells
                .of(name)
                .filter(|it| it.is_seen)
                .filter_map(|it| Some((it.runs.as_deref()?, &*it.seed)));
            column["runs"] = json!(counted(&Share::all(runs), 3));
            column["wanted"] =
                json!(package.revision.as_ref().ok().map(|it| index.revision_known_as(it).to_string()));
            column["rollout"] = rollouts::of(name, package, index, cells);
        }
        column
    });
    let problems = Fleet::stalled_sources(index);
    let listed = problems
        .iter()
        .take(MOST_PROBLEMS)
        .map(|(kind, row)| json!({"name": format!("{kind} {}", row.name), "message": row.message}));
    let mut fleet = json!({
        "packages": packages.collect::<Value>(), "versions": versions.into_iter().map(|it| it.0).collect::<Value>(),
        "problems": listed.collect::<Value>(), "problemCount": problems.len(),
    });
    // The macro would copy them.
    fleet["seeds"] = seeds;
    fleet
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
