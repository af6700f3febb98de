//! The gate, against an index that plays the hub and its seeds.

mod fleet;
mod going_back;
mod outages;
mod properties;
mod scenarios;
mod why;

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use sower_proto::Installation;

use super::{Clock, decide};
use crate::{Aggregates, Index, Plans, store::StoreExt};

pub(crate) fn aggregates(index: &Index) -> Aggregates {
    Aggregates::of(index, &Plans::default())
}

/// Makes the moves of every Package's gate, for tests that are about something else.
pub(crate) fn pass(index: &mut Index, now: Timestamp, grace: Duration) {
    let (fleet, clock) = (aggregates(index), Clock { now, started: now, grace });
    let gates = index
        .packages
        .readable_by_key()
        .map(|(name, package)| decide(name, package, &fleet, None, clock, &super::Denials::default()));
    let moves: Vec<_> = gates.flat_map(|decision| decision.moves).collect();
    for (old, spec) in moves {
        index
            .installations
            .set(&spec.object_name(), Some(Ok(Arc::new(Installation { spec, ..(*old).clone() }))));
    }
}
