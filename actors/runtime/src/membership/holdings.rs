//! The shards that this replica has been granted, from the grant until another has them.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;

use super::table::{Grant, Table};
use crate::{shards::Shards, tenure::Tenure};

/// How long the passes of a shard that is to move may keep its other actors waiting.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Holdings(BTreeMap<usize, Held>);

struct Held {
    grant: Grant,
    tenure: Tenure,
    closed: Option<Instant>,
    /// Until then, a write of a pass that was cut short may still arrive.
    quiet_from: Instant,
}

impl Holdings {
    pub(super) fn count(&self) -> usize {
        self.0.values().filter(|it| !it.tenure.is_closed()).count()
    }

    pub(super) fn tenures(&self) -> Vec<Tenure> {
        self.0.values().map(|it| it.tenure.clone()).collect()
    }

    /// Lets no more passes begin in the shards that do not `stay`. Gives the tenures that it has closed.
    pub(super) fn close(&mut self, stays: impl Fn(usize) -> bool) -> Vec<Tenure> {
        let going = self.0.iter_mut().filter(|(shard, it)| !stays(**shard) && it.closed.is_none());
        let close = |(_, held): (_, &mut Held)| {
            held.closed = Some(Instant::now());
            held.tenure.close();
            held.tenure.clone()
        };
        going.map(close).collect()
    }

    /// Ends the passes that take too long to drain. No write outlasts `lease`.
    pub(super) fn cut_slow(&mut self, shards: &Shards, lease: Duration) {
        for held in self.0.values_mut() {
            if held.closed.is_some_and(|at| at.elapsed() > PATIENCE)
                && !held.tenure.is_drained()
                && !held.tenure.is_cut()
            {
                held.quiet_from = Instant::now() + lease;
                shards.cut([&held.tenure]);
            }
        }
    }

    /// Whether nothing more is written under `grant`. That is for good: to go on takes a new grant.
    pub(super) fn is_released(&self, shard: usize, grant: &Grant) -> bool {
        self.0
            .get(&shard)
            .is_some_and(|it| it.grant == *grant && it.tenure.is_drained() && it.quiet_from <= Instant::now())
    }

    /// Forgets what `table` no longer grants, and gives those tenures.
    pub(super) fn lose(&mut self, table: &Table) -> Vec<Tenure> {
        let lost = self.0.extract_if(.., |shard, it| table.0[*shard].as_ref() != Some(&it.grant));
        lost.map(|(_, it)| it.tenure).collect()
    }

    /// Gives a tenure for each shard that `table` newly grants to `holder`.
    pub(super) fn gain(&mut self, table: &Table, holder: &str) -> Vec<(usize, Tenure)> {
        let mut gained = Vec::new();
        for (shard, grant) in table.0.iter().enumerate() {
            if let Some(grant) =
                grant.clone().filter(|it| it.holder == holder && !self.0.contains_key(&shard))
            {
                let tenure = Tenure::new(grant.epoch);
                gained.push((shard, tenure.clone()));
                self.0.insert(shard, Held { grant, tenure, closed: None, quiet_from: Instant::now() });
            }
        }
        gained
    }
}
