//! `sower status` for a fleet whose Installations are too many to wait for. Its Seeds have counted them.

use std::collections::BTreeSet;

use serde_json::Value;
use sower_fleet::Mirror;
use sower_plan::{Index, StoreExt};
use sower_proto::{Counts, Reported, Seed, condition::Phase};

use super::{HubArgs, tables};
use crate::overview::{Fleet, Selection};

/// The Installations are read of so many seeds that are not ready, and of so many that have overrides.
const SAMPLE: usize = 10;

/// `None` if the fleet is not large.
pub(super) async fn of_large(hub: &HubArgs, selection: Selection<'_>) -> anyhow::Result<Option<String>> {
    let client = hub.connect().await?;
    if !Mirror::is_large(&client).await {
        return Ok(None);
    }
    let mirror = Mirror::without_installations(client, hub.namespace(), &hub.sources).await?;
    mirror.view(|index| selection.check(index))?;
    let sample = mirror.view(|index| sample(index, selection));
    mirror.add_installations(&sample).await?;
    let presence = mirror.presence().await;
    let (mut fleet, counted) =
        mirror.view(|index| (Fleet::of(index, selection, presence), count(index, selection)));
    // These would speak of all Installations.
    fleet.packages.iter_mut().for_each(|row| row.details["runs"] = Value::Null);
    fleet.overrides.retain(|row| row.details["seedName"].as_str().is_some_and(|seed| sample.contains(seed)));
    fleet.counted_by_seeds = Some(counted);
    let note = format!(
        "This fleet is large, so its Installations are counted by their Seeds, and read for only {} of those. With --package, \
         --check or --all, all are read.",
        sample.len()
    );
    Ok(Some(format!("{}\n{note}\n", tables::text(&fleet, false)?)))
}

fn selected<'a>(index: &'a Index, selection: Selection<'a>) -> impl Iterator<Item = (&'a String, &'a Seed)> {
    let all = index.seeds.readable_by_key().filter(move |(name, _)| selection.has_seed(name, index));
    all.map(|(name, seed)| (name, &**seed))
}

/// The seeds that have most to show.
fn sample(index: &Index, selection: Selection<'_>) -> BTreeSet<String> {
    let phase = |seed: &Seed| seed.verdict().map_or(Phase::Reconciling, |verdict| verdict.phase);
    let at = |wanted| selected(index, selection).filter(move |(_, seed)| phase(seed) == wanted);
    let unready = at(Phase::Stalled).chain(at(Phase::Reconciling)).take(SAMPLE);
    let overridden =
        selected(index, selection).filter(|(_, seed)| !seed.spec.overrides.is_empty()).take(SAMPLE);
    // A guest's Installations are on its host.
    let seeds = unready.chain(overridden).flat_map(|(name, seed)| seed.spec.hosted_on.iter().chain([name]));
    seeds.cloned().collect()
}

/// Those of a seed that is out of reach are not known to be ready.
fn count(index: &Index, selection: Selection<'_>) -> Counts {
    selected(index, selection).fold(Counts::default(), |all, (_, seed)| {
        let Counts { total, ready } =
            seed.status.as_ref().and_then(|it| it.installations).unwrap_or_default();
        let ready = if sower_plan::summary::out_of_reach(seed).is_none() { ready } else { 0 };
        Counts { total: all.total + total, ready: all.ready + ready }
    })
}
