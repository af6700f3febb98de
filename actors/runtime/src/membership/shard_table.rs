//! Who has each shard. One Lease holds this for all replicas of a worker, and is replaced whole.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{membership::replica_lease::ReplicaLease, shards::SHARDS};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct ShardTable(pub(super) Vec<Option<Grant>>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Grant {
    pub(super) replica: String,
    /// The holder of that replica's Lease. It is never used again once the Lease has gone or been taken.
    pub(super) holder: String,
    pub(super) epoch: u64,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    #[serde(flatten)]
    grant: Grant,
    shards: Vec<usize>,
}

impl ShardTable {
    /// One that is missing or cannot be read gives nothing to anyone, and so is written anew.
    pub(super) fn read(text: &str) -> Self {
        let mut grants = vec![None; SHARDS];
        for Stored { grant, shards } in serde_json::from_str::<Vec<_>>(text).unwrap_or_default() {
            shards
                .into_iter()
                .filter(|shard| *shard < SHARDS)
                .for_each(|shard| grants[shard] = Some(grant.clone()));
        }
        Self(grants)
    }

    pub(super) fn text(&self) -> String {
        let mut by_grant = BTreeMap::<_, Vec<_>>::new();
        for (shard, grant) in self.0.iter().enumerate() {
            grant.as_ref().inspect(|grant| by_grant.entry((*grant).clone()).or_default().push(shard));
        }
        let stored: Vec<_> = by_grant.into_iter().map(|(grant, shards)| Stored { grant, shards }).collect();
        serde_json::to_string(&stored).expect("it is plain data")
    }

    /// The place in `replica_leases` of each shard's owner. A replica that has restarted still has its own.
    pub(super) fn owners(&self, replica_leases: &[&ReplicaLease]) -> Vec<Option<usize>> {
        let place = |grant: &Grant| replica_leases.iter().position(|lease| lease.peer.name == grant.replica);
        self.0.iter().map(|grant| place(grant.as_ref()?)).collect()
    }

    /// Gives each shard that is free to its target. One is free if its holder has no Lease, or has `released` it.
    ///
    /// The epoch follows the clock, so that it grows even if the table is lost or a key changes its worker.
    pub(super) fn next(
        &self,
        replica_leases: &[&ReplicaLease],
        targets: &[Option<usize>],
        released: impl Fn(usize, &Grant) -> bool,
        milliseconds: u64,
    ) -> Self {
        let epoch =
            self.0.iter().flatten().map(|grant| grant.epoch.saturating_add(1)).fold(milliseconds, u64::max);
        let next = self.0.iter().enumerate().map(|(shard, grant)| match grant {
            Some(grant)
                if replica_leases.iter().any(|lease| lease.holder == grant.holder)
                    && !released(shard, grant) =>
            {
                Some(grant.clone())
            }
            _ => targets[shard].map(|place| Grant {
                replica: replica_leases[place].peer.name.clone(),
                holder: replica_leases[place].holder.clone(),
                epoch,
            }),
        });
        Self(next.collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Peer;

    #[test]
    fn a_shard_changes_hands_only_once_its_holder_has_released_it_or_is_gone() {
        let stored = r#"[{"replica":"a","holder":"a_1","epoch":7,"shards":[0,1]},{"replica":"b","holder":"b_1","epoch":9,"shards":[2]},{"replica":"c","holder":"c_1","epoch":9,"shards":[3]}]"#;
        let table = ShardTable::read(stored);
        assert_eq!(table.text(), stored);

        let replica_leases = [("a", "a_1"), ("b", "b_2")].map(|(name, holder)| ReplicaLease {
            peer: Peer { name: name.into(), ..Peer::default() },
            holder: holder.into(),
            ..ReplicaLease::default()
        });
        let replica_leases: Vec<_> = replica_leases.iter().collect();
        assert_eq!(table.owners(&replica_leases)[..4], [Some(0), Some(0), Some(1), None]);
        let next = table.next(&replica_leases, &[Some(1); SHARDS], |shard, _| shard == 1, 0);
        let holders: Vec<_> =
            next.0[..4].iter().flatten().map(|grant| (&*grant.holder, grant.epoch)).collect();
        assert_eq!(holders, [("a_1", 7), ("b_2", 10), ("b_2", 10), ("b_2", 10)]);
    }
}
