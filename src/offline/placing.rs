//! Does in memory what the actors of Assignments, Strategies and Placements would do on a hub.

use std::sync::Arc;

use jiff::Timestamp;
use kube::ResourceExt;
use sower_plan::{
    Index, StoreExt,
    placing::{self, PlacementWrite},
};
use sower_proto::{MetaExt, ObjectMeta, PlacementStatus, StrategyStatus, condition::conditions};

fn key(metadata: &ObjectMeta) -> String {
    placing::key(metadata.namespace(), metadata.name())
}

pub(crate) fn settle(index: &mut Index, now: Timestamp) {
    let strategies = std::mem::take(&mut index.strategies).into_iter();
    index.strategies = strategies
        .filter(|(_, entry)| entry.iter().all(|strategy| placing::owner(&strategy.metadata).is_none()))
        .collect();
    for (name, entry) in &mut index.assignments {
        let Some(assignment) = entry.as_mut().ok().filter(|it| !it.metadata.is_deleting()) else {
            continue;
        };
        Arc::make_mut(assignment).metadata.uid.get_or_insert_with(|| name.clone());
        for mut strategy in
            assignment.spec.strategies.iter().map(|strategy| placing::new_strategy(assignment, *strategy))
        {
            strategy.metadata.uid = Some(key(&strategy.metadata));
            index.strategies.entry(key(&strategy.metadata)).or_insert(Ok(strategy.into()));
        }
    }
    derive(index, now);
    // Each round settles at least one more link of every chain of `within`.
    for _ in 0..=index.placements.len() {
        if !schedule(index, now) {
            break;
        }
    }
    derive(index, now);
}

fn derive(index: &mut Index, now: Timestamp) {
    for mut strategy in index.strategies.readable().cloned().collect::<Vec<_>>() {
        let placing::Derivation { writes, placement, verdict } = placing::derive(&strategy, index);
        for write in writes {
            match write {
                PlacementWrite::Create(it) | PlacementWrite::Replace(it) => {
                    index.placements.insert(key(&it.metadata), Ok(it.into()))
                }
                PlacementWrite::Delete(it) => index.placements.remove(&key(&it.metadata)),
            };
        }
        let conditions = conditions(&verdict, &[], &[], strategy.metadata.generation, now);
        Arc::make_mut(&mut strategy).status =
            Some(StrategyStatus { conditions, placement, ..StrategyStatus::default() });
        index.strategies.insert(key(&strategy.metadata), Ok(strategy));
    }
}

/// Returns whether any Placement has changed.
fn schedule(index: &mut Index, now: Timestamp) -> bool {
    let mut changed = false;
    let mut all: Vec<_> = index.placements.readable().cloned().collect();
    all.sort_by_key(|placement| (placement.spec.within.is_some(), placement.name_any()));
    for mut placement in all {
        let placing::Schedule { decisions, verdict, .. } = placing::schedule(&placement, index, now);
        let conditions = conditions(&verdict, &[], &[], placement.metadata.generation, now);
        let status = Some(PlacementStatus { conditions, decisions, ..PlacementStatus::default() });
        changed |= status != placement.status;
        Arc::make_mut(&mut placement).status = status;
        index.placements.insert(key(&placement.metadata), Ok(placement));
    }
    changed
}
