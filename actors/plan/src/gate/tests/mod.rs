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
use crate::{Index, store::StoreExt};

/// Makes the moves of every Package's gate, for tests that are about something else.
pub(crate) fn pass(index: &mut Index, now: Timestamp, grace: Duration) {
    let mut moves = Vec::new();
    for (name, package) in index.packages.readable_by_key() {
        let users: Vec<_> = index.installations.using(name).cloned().collect();
        moves.extend(
            decide(
                name,
                package,
                &users,
                index,
                &|seed| crate::Plans::new(index).of(seed, index),
                None,
                Clock { now, started: now, grace },
            )
            .moves,
        );
    }
    for (old, spec) in moves {
        index
            .installations
            .set(&spec.object_name(), Some(Ok(Arc::new(Installation { spec, ..(*old).clone() }))));
    }
}
