//! The shards that this replica serves.

use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use sha2::{Digest, Sha256};

use crate::{Family, shard_lease::ShardLease};

/// Replicas of different versions must agree on this, and on `shard_of`.
pub(crate) const SHARDS: usize = 256;

pub(crate) fn shard_of(key: &str) -> usize {
    Sha256::digest(key)[0].into()
}

pub(crate) struct Shards {
    served: RwLock<Vec<Option<ShardLease>>>,
    families: Mutex<Vec<Family>>,
}

impl Shards {
    /// All of them, as for a runtime that has joined no others.
    pub(crate) fn all() -> Self {
        Self { served: RwLock::new(vec![Some(ShardLease::default()); SHARDS]), families: Mutex::default() }
    }

    pub(crate) fn govern(&self, family: &Family) {
        self.families.lock().push(family.clone());
    }

    /// The shard lease in which the actor for `key` may start now, if there is one.
    pub(crate) fn shard_lease(&self, key: &str) -> Option<ShardLease> {
        self.served.read()[shard_of(key)].clone().filter(|it| !it.is_closed())
    }

    pub(crate) fn shard_leases(&self) -> Vec<ShardLease> {
        self.served.read().iter().flatten().cloned().collect()
    }

    /// Starts the actors of the keys that have waited for these shards.
    pub(crate) fn serve(&self, gained: &[(usize, ShardLease)]) {
        let mut served = self.served.write();
        let gained: Vec<_> = gained.iter().filter(|(_, shard_lease)| !shard_lease.is_closed()).collect();
        for (shard, shard_lease) in &gained {
            served[*shard] = Some(shard_lease.clone());
        }
        drop(served);
        for family in &*self.families.lock() {
            family.revive(gained.iter().map(|it| it.0));
        }
    }

    /// Ends these shard leases and their actors at once.
    pub(crate) fn revoke<'a>(&self, shard_leases: impl IntoIterator<Item = &'a ShardLease>) {
        let valid: Vec<_> = shard_leases.into_iter().filter(|it| !it.is_revoked()).collect();
        for shard_lease in &valid {
            shard_lease.revoke();
        }
        if !valid.is_empty() {
            self.families.lock().iter().for_each(Family::evict);
        }
    }
}

/// Where the actors of a family get their shard lease.
pub(crate) enum Sharding {
    Fixed(ShardLease),
    Sharded(Arc<Shards>),
}

impl Sharding {
    /// The shard lease in which the actor for `shard_key` may start now, if any, and its shard.
    pub(crate) fn of(&self, shard_key: &str) -> (Option<ShardLease>, usize) {
        match self {
            Self::Fixed(shard_lease) => (Some(shard_lease.clone()), 0),
            Self::Sharded(shards) => (shards.shard_lease(shard_key), shard_of(shard_key)),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_key_is_in_the_shard_of_the_first_byte_of_its_sha256() {
        assert_eq!(["", "abc"].map(super::shard_of), [0xe3, 0xba]);
    }
}
