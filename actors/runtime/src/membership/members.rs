//! What the Leases say.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{ResourceExt, api::ObjectMeta};
use sha2::{Digest, Sha256};

use super::{Replica, shard_table::ShardTable};
use crate::membership::replica_lease::{Peer, ReplicaLease, Role};

/// On every Lease of ours: `replica` or `shards`.
pub(super) const KIND: &str = "sower.dev/lease";
const WORKER: &str = "sower.dev/worker-name";
const ROLE: &str = "sower.dev/role";
const ADDRESS: &str = "sower.dev/mesh";
const SHARDS: &str = "sower.dev/shards";

/// All Leases, from one list.
#[derive(Default)]
pub(super) struct Members {
    /// By name.
    pub(super) replica_leases: Vec<ReplicaLease>,
    /// By worker, each with its Lease.
    pub(super) tables: BTreeMap<String, (ShardTable, Lease)>,
}

impl Members {
    pub(super) fn new(leases: Vec<Lease>) -> Self {
        let mut members = Self::default();
        for lease in leases {
            members.put(lease);
        }
        members
    }

    pub(super) fn put(&mut self, lease: Lease) {
        let text = |of: &BTreeMap<String, String>, key| of.get(key).cloned().unwrap_or_default();
        let (id, worker) = (lease.name_any(), text(lease.labels(), WORKER));
        if id == table_name(&worker) {
            self.tables.insert(worker, (table_in(&lease), lease));
        } else if let Some(name) = id.strip_prefix(&lease_name(&worker, "")).map(str::to_owned) {
            let role = [Role::Ready, Role::Leaving]
                .into_iter()
                .find(|role| format!("{role:?}") == text(lease.annotations(), ROLE));
            let peer = Peer {
                id,
                name,
                worker,
                address: text(lease.annotations(), ADDRESS),
                role: role.unwrap_or_default(),
            };
            let spec = lease.spec.clone().unwrap_or_default();
            let length =
                Duration::from_secs(spec.lease_duration_seconds.unwrap_or_default().unsigned_abs().into());
            self.replica_leases.retain(|lease| lease.peer.id != peer.id);
            self.replica_leases.push(ReplicaLease {
                peer,
                holder: spec.holder_identity.unwrap_or_default(),
                length,
                lease,
            });
            self.replica_leases.sort_by(|a, b| a.peer.id.cmp(&b.peer.id));
        }
    }

    pub(super) fn table(&self, worker: &str) -> ShardTable {
        self.tables.get(worker).map_or_else(|| ShardTable::read(""), |it| it.0.clone())
    }

    /// The Lease that holds `table`, to replace the one that was listed.
    pub(super) fn table_lease(&self, worker: &str, table: &ShardTable) -> Lease {
        let before = self.tables.get(worker).map(|it| &it.1);
        Lease {
            metadata: metadata(before, table_name(worker), "shards", worker, [(SHARDS, table.text())]),
            spec: None,
        }
    }
}

pub(super) fn table_in(lease: &Lease) -> ShardTable {
    ShardTable::read(lease.annotations().get(SHARDS).map_or("", String::as_str))
}

/// A worker's name may have letters that a Lease's may not.
fn prefix(worker: &str) -> String {
    match worker {
        "" => "sower".to_owned(),
        _ => format!("sower-{}", hex::encode(&Sha256::digest(worker)[..5])),
    }
}

pub(super) fn lease_name(worker: &str, replica: &str) -> String {
    format!("{}.{replica}", prefix(worker))
}

pub(super) fn table_name(worker: &str) -> String {
    format!("{}-shards", prefix(worker))
}

/// The Lease of `replica` as of now, to replace the one from `before`.
pub(super) fn renewed_lease(
    before: Option<&ReplicaLease>,
    replica: &Replica,
    holder: &str,
    role: Role,
) -> Lease {
    let (name, now) = (lease_name(&replica.worker, &replica.name), MicroTime(Timestamp::now()));
    let annotations = [(ROLE, format!("{role:?}")), (ADDRESS, replica.address.clone())];
    let acquired = before
        .filter(|lease| lease.holder == holder)
        .and_then(|lease| lease.lease.spec.clone()?.acquire_time);
    Lease {
        metadata: metadata(before.map(|it| &it.lease), name, "replica", &replica.worker, annotations),
        spec: Some(LeaseSpec {
            holder_identity: Some(holder.to_owned()),
            lease_duration_seconds: Some(
                replica.lease.as_millis().div_ceil(1000).try_into().unwrap_or(i32::MAX),
            ),
            acquire_time: acquired.or(Some(now.clone())),
            renew_time: Some(now),
            ..LeaseSpec::default()
        }),
    }
}

fn metadata<const N: usize>(
    before: Option<&Lease>,
    name: String,
    kind: &str,
    worker: &str,
    annotations: [(&str, String); N],
) -> ObjectMeta {
    let mut metadata = before.map(|it| it.metadata.clone()).unwrap_or_default();
    metadata.name = Some(name);
    metadata
        .labels
        .get_or_insert_default()
        .extend([(KIND, kind), (WORKER, worker)].map(|(key, value)| (key.into(), value.into())));
    metadata.annotations.get_or_insert_default().extend(annotations.map(|(key, value)| (key.into(), value)));
    metadata
}
