//! The shards that this replica has been granted, from the grant until another has them.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;

use super::shard_table::{Grant, ShardTable};
use crate::{shard_lease::ShardLease, shards::Shards};

/// How long the passes of a shard that is to move may keep its other actors waiting.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct OwnedShards(BTreeMap<usize, Held>);

struct Held {
    grant: Grant,
    shard_lease: ShardLease,
    closed: Option<Instant>,
    /// Until then, a write of a pass that was cut short may still arrive.
    quiet_from: Instant,
}

impl OwnedShards {
    pub(super) fn count(&self) -> usize {
        self.0.values().filter(|it| !it.shard_lease.is_closed()).count()
    }

    pub(super) fn shard_leases(&self) -> Vec<ShardLease> {
        self.0.values().map(|it| it.shard_lease.clone()).collect()
    }

    /// Lets no more passes begin in the shards that do not `stay`. Gives the shard leases that it has closed.
    pub(super) fn close(&mut self, stays: impl Fn(usize) -> bool) -> Vec<ShardLease> {
        let going = self.0.iter_mut().filter(|(shard, held)| !stays(**shard) && held.closed.is_none());
        let close = |(_, held): (_, &mut Held)| {
            held.closed = Some(Instant::now());
            held.shard_lease.close();
            held.shard_lease.clone()
        };
        going.map(close).collect()
    }

    /// Ends the passes that take too long to drain. No write outlasts `lease`.
    pub(super) fn revoke_slow(&mut self, shards: &Shards, lease: Duration) {
        for held in self.0.values_mut() {
            if held.closed.is_some_and(|at| at.elapsed() > PATIENCE)
                && !held.shard_lease.is_drained()
                && !held.shard_lease.is_revoked()
            {
                held.quiet_from = Instant::now() + lease;
                shards.revoke([&held.shard_lease]);
            }
        }
    }

    /// Whether nothing more is written under `grant`. That is for good: to go on takes a new grant.
    pub(super) fn is_released(&self, shard: usize, grant: &Grant) -> bool {
        self.0.get(&shard).is_some_and(|held| {
            held.grant == *grant && held.shard_lease.is_drained() && held.quiet_from <= Instant::now()
        })
    }

    /// Forgets what `table` no longer grants, and gives those shard leases.
    pub(super) fn lose(&mut self, table: &ShardTable) -> Vec<ShardLease> {
        let lost = self.0.extract_if(.., |shard, held| table.0[*shard].as_ref() != Some(&held.grant));
        lost.map(|(_, it)| it.shard_lease).collect()
    }

    /// Gives a shard lease for each shard that `table` newly grants to `holder`.
    pub(super) fn gain(&mut self, table: &ShardTable, holder: &str) -> Vec<(usize, ShardLease)> {
        let mut gained = Vec::new();
        for (shard, grant) in table.0.iter().enumerate() {
            if let Some(grant) =
                grant.clone().filter(|grant| grant.holder == holder && !self.0.contains_key(&shard))
            {
                let shard_lease = ShardLease::new(grant.epoch);
                gained.push((shard, shard_lease.clone()));
                self.0.insert(shard, Held { grant, shard_lease, closed: None, quiet_from: Instant::now() });
            }
        }
        gained
    }
}
