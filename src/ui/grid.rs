//! The whole fleet, small enough to send at every change.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use sower_plan::{
    Entry, Index, PackageInfo,
    why::{self, InstallationState},
};
use sower_proto::{Installation, Reported, Seed, condition::Verdict, ready, stalled};

/// So many seeds are named in each wave.
const SAMPLE: usize = 12;

fn letter(state: Option<InstallationState>) -> char {
    match state {
        None => '.',
        Some(InstallationState::Ready) => 'R',
        Some(InstallationState::Gated) => 'G',
        Some(InstallationState::Removing) => 'X',
        Some(InstallationState::Progressing) => 'P',
        Some(InstallationState::Away) => 'A',
        Some(InstallationState::Stalled) => 'S',
    }
}

/// Empty for one that has no Package, such as a Shoot's objects.
fn column(installation: &Installation) -> &str {
    installation.spec.wanted().map_or("", |it| &it.package)
}

/// Each seed has one letter for each package.
pub(super) fn fleet(index: &Index) -> Value {
    let mut cells = BTreeMap::<_, InstallationState>::new();
    for it in index.installations.all() {
        let state = why::installation_state(it, index);
        for seed in [&*it.spec.seed_name, it.spec.subject()] {
            cells.entry((seed, column(it))).and_modify(|worst| *worst = state.max(*worst)).or_insert(state);
        }
    }
    let named: BTreeSet<_> =
        index.packages.keys().map(String::as_str).chain(cells.keys().map(|it| it.1)).collect();
    let columns: Vec<_> = named.iter().filter(|it| !it.is_empty()).chain(named.get("")).copied().collect();
    let seeds = index.seeds.iter().map(|(name, entry)| {
        let mut row = heading(name, Some(entry), Seed::verdict);
        let labels = entry.iter().flat_map(|it| &it.metadata.labels).flatten();
        row["labels"] = labels.map(|(key, value)| format!("{key}={value}")).collect();
        row["cells"] = columns
            .iter()
            .map(|package| letter(cells.get(&(&**name, *package)).copied()))
            .collect::<String>()
            .into();
        row
    });
    let packages = columns.iter().map(|name| {
        let mut column = heading(name, index.packages.get(*name), PackageInfo::verdict);
        if let Some(package) = index.package(name) {
            column["revision"] = json!(package.revision.as_ref().ok());
            column["rejected"] = json!(package.gate().map(|it| &it.rejected));
            column["waves"] = waves(name, package, index).into();
        }
        column
    });
    json!({"seeds": seeds.collect::<Value>(), "packages": packages.collect::<Value>()})
}

fn heading<T>(name: &str, entry: Option<&Entry<T>>, verdict: fn(&T) -> Option<Verdict>) -> Value {
    let Verdict { phase, reason, message } = match entry {
        Some(Ok(object)) => verdict(object).unwrap_or_else(Verdict::unseen),
        Some(Err(unreadable)) => unreadable.verdict(),
        None if name.is_empty() => {
            ready!(NoPackage, "what has no Package, such as the objects of Shoots")
        }
        None => stalled!(PackageMissing, "there is no Package of this name"),
    };
    json!({"name": name, "state": format!("{phase:?}"), "reason": reason, "message": message})
}

/// Those of the present or last rollout, each with the worst of its seeds.
fn waves(name: &str, package: &PackageInfo, index: &Index) -> Vec<Value> {
    let Some(rollout) = package.gate().and_then(|it| it.rollout.as_ref()) else { return Vec::new() };
    let policy = package.policies.rollout.as_ref().map(|it| &*it.waves).unwrap_or_default();
    let mut unready = BTreeMap::<_, BTreeSet<_>>::new();
    for it in index.installations.using(name).filter(|installation| column(installation) == name) {
        let (state, Some(seed)) = (why::installation_state(it, index), index.seed(it.spec.subject())) else {
            continue;
        };

        let seeds = unready.entry(package.wave_of(seed)).or_default();
        seeds.extend(
            (state != InstallationState::Ready).then_some((std::cmp::Reverse(state), it.spec.subject())),
        );
    }
    let wave = |(place, counts): (usize, _)| {
        let worst = unready.get(&place).into_iter().flatten().take(SAMPLE);
        let worst: Value =
            worst.map(|(state, seed)| json!({"seed": seed, "letter": letter(Some(state.0))})).collect();
        let is_present = rollout.is_open() && place == rollout.passed;
        json!({"selects": why::selects(policy.get(place), place), "counts": counts, "isPresent": is_present, "worst": worst})
    };
    rollout
        .waves
        .iter()
        .enumerate()
        .filter(|(place, wave)| *place < policy.len() || wave.seeds > 0)
        .map(wave)
        .collect()
}
