//! `sower status` for a fleet whose Installations are too many to wait for. Its Seeds have counted them.

use std::collections::BTreeSet;

use serde_json::Value;
use sower_fleet::Mirror;
use sower_plan::{Index, StoreExt};
use sower_proto::{Counts, Reported, Seed, condition::Phase};

use super::{HubArgs, tables};
use crate::overview::{Fleet, Row, Selection, State};

/// The Installations are read of so many seeds that are not ready, and of so many that have overrides.
const SAMPLE: usize = 10;

/// `None` if the fleet is not large.
pub(super) async fn of_large(hub: &HubArgs) -> anyhow::Result<Option<String>> {
    let client = hub.connect().await?;
    if !Mirror::is_large(&client).await {
        return Ok(None);
    }
    let mirror = Mirror::without_installations(client, hub.namespace(), &hub.sources).await?;
    let sample = mirror.view(|index| sample(index));
    mirror.add_installations(&sample).await?;
    let presence = mirror.presence().await;
    let (mut fleet, counted) = mirror
        .view(|index| (Fleet::of(index, Selection { seeds: None, package: None }, presence), count(index)));
    // These would speak of all Installations.
    fleet.packages.iter_mut().for_each(|row| row.details["runs"] = Value::Null);
    let is_read = |row: &Row| row.details["seedName"].as_str().is_some_and(|seed| sample.contains(seed));
    fleet.overrides.retain(|row| row.state != State::Ready || is_read(row));
    fleet.counted_by_seeds = Some(counted);
    let note = format!(
        "This fleet is large, so Installations, sound overrides and ejected add-ons are shown for {} seeds only. The count is the \
         Seeds' own: it lacks consumers' objects, and what the gate holds back is ready in it. --all reads everything.",
        sample.len()
    );
    Ok(Some(format!("{}\n{note}\n", tables::text(&fleet, false)?)))
}

/// The seeds that have most to show.
fn sample(index: &Index) -> BTreeSet<String> {
    let phase = |seed: &Seed| seed.verdict().map_or(Phase::Reconciling, |verdict| verdict.phase);
    let at = |wanted| index.seeds.readable_by_key().filter(move |(_, seed)| phase(seed) == wanted);
    let unready = at(Phase::Stalled).chain(at(Phase::Reconciling)).take(SAMPLE);
    let overridden =
        index.seeds.readable_by_key().filter(|(_, seed)| !seed.spec.overrides.is_empty()).take(SAMPLE);
    // A guest's Installations are on its host.
    let seeds = unready.chain(overridden).flat_map(|(name, seed)| seed.spec.hosted_on.iter().chain([name]));
    seeds.cloned().collect()
}

/// Those of a seed that is out of reach are not known to be ready.
fn count(index: &Index) -> Counts {
    index.seeds.readable_by_key().fold(Counts::default(), |all, (_, seed)| {
        let Counts { total, ready } =
            seed.status.as_ref().and_then(|it| it.installations).unwrap_or_default();
        let ready = if sower_plan::summary::out_of_reach(seed).is_none() { ready } else { 0 };
        Counts { total: all.total + total, ready: all.ready + ready }
    })
}
