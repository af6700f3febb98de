//! One replica's Lease, as it was read.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;

#[derive(Clone, Debug, Default)]
pub(crate) struct ReplicaLease {
    pub(super) peer: Peer,
    pub(super) holder: String,
    pub(super) length: Duration,
    pub(super) lease: Lease,
}

/// A replica, of any worker, that has a Lease.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Peer {
    /// The name of its Lease.
    pub id: String,
    /// Its name.
    pub name: String,
    /// The worker that it is a replica of.
    pub worker: String,
    /// Where its mesh is reached.
    pub address: String,
    /// What it is doing.
    pub role: Role,
}

/// What a replica says that it is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// It keeps its shards, and is given more only if no other can be.
    #[default]
    Waiting,
    /// It takes its share.
    Ready,
    /// It is handing its shards over.
    Leaving,
}
