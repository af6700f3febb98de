//! What the page shows of one Package's rollout: the waves of one that is under way, or else how the last release ended.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use sower_plan::{
    Index, PackageInfo,
    why::{self, InstallationState},
};
use sower_proto::Rollout;

use super::{
    cells::{Cell, Cells},
    grid::letter,
};

/// So many seeds are named in each wave.
const SAMPLE: usize = 12;

/// Null for a Package that has no gate, and has never had a rollout.
pub(super) fn of(name: &str, package: &PackageInfo, index: &Index, cells: &Cells) -> Value {
    let rollout = package.gate().and_then(|it| it.rollout.as_ref());
    if rollout.is_none() && !package.is_gated() {
        return Value::Null;
    }
    let selectors = package.policies.rollout.clone().unwrap_or_default().selectors();
    let open = rollout.filter(|it| it.is_open() && !it.is_taken_back() && it.selectors == selectors);
    let last = package.releases().first().filter(|_| rollout.is_some() && open.is_none());
    let rejected = package.gate().into_iter().flat_map(|it| &it.rejected);
    json!({
        "waves": open.map(|it| waves(cells.of(name), package, it, index)).unwrap_or_default(),
        "last": last.map(|it| json!({"version": it.known_as().to_string(), "outcome": it.ending.outcome, "at": it.ending.ended_at, "failedOn": it.failed_on})),
        "rejected": rejected.map(|it| json!({"version": index.revision_known_as(&it.revision).to_string(), "at": it.at, "cause": it.cause})).collect::<Value>(),
    })
}

/// Each with the worst of its seeds.
fn waves<'a>(
    cells: impl Iterator<Item = &'a Cell>,
    package: &PackageInfo,
    rollout: &Rollout,
    index: &Index,
) -> Vec<Value> {
    let policy = package.policies.rollout.as_ref().map(|it| &*it.waves).unwrap_or_default();
    let mut unready = BTreeMap::<_, BTreeSet<_>>::new();
    for cell in cells.filter(|cell| cell.state != InstallationState::Ready) {
        if let Some(seed) = index.seed(&cell.seed) {
            unready
                .entry(package.wave_of(seed))
                .or_default()
                .insert((std::cmp::Reverse(cell.state), &cell.seed));
        }
    }
    let wave = |(place, counts): (usize, _)| {
        let worst = unready.get(&place).into_iter().flatten().take(SAMPLE);
        let worst: Value =
            worst.map(|(state, seed)| json!({"seed": seed, "letter": letter(Some(state.0))})).collect();
        json!({"selects": why::selects(policy.get(place), place), "counts": counts, "isPresent": place == rollout.passed, "worst": worst})
    };
    rollout
        .waves
        .iter()
        .enumerate()
        .filter(|(place, wave)| *place < policy.len() || wave.seeds > 0)
        .map(wave)
        .collect()
}
