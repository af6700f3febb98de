//! The actor types that run a sower fleet, and the cache and the hub client that they share.
//!
//! ```text
//! root
//! ├─ hub             one watch per kind feeds the index, and wakes those whom a change concerns
//! │  └─ askers/NAME  the watch on the hub's objects of one DemandRule
//! ├─ definitions     definition/KIND, while its CRD is in doubt: puts back one that was deleted
//! ├─ membership      this replica's Lease and shards
//! ├─ mesh            calls between replicas; credentials keeps its certificate
//! ├─ inquiries       inquiry/NAME answers `sower tree` and `sower requeue`
//! ├─ seeds           fans out EnqueueAllSeeds
//! │  └─ seed/NAME    plans, and writes Installations. While the cluster answers it has a link:
//! │     ├─ an executor, with watches on everything delivered there. For a seed with an agent it runs in that
//! │     └─ installation/NAME, while there is work for it: renders, applies, prunes
//! ├─ discoveries     discovery/NAME watches another system's clusters
//! │  └─ cluster/NS/NAME, while there is work for it: keeps one Seed and its kubeconfig
//! ├─ repositories    repository/NAME polls Git, checks a commit, and applies its `sync` folder
//! ├─ packages        package/NAME makes revisions, and is the gate: rollouts, rollbacks, removals
//! ├─ secrets         secret/NAME, while there is work for it: holds a kubeconfig for its Seed
//! ├─ registrations   registration/NAME sums up its seeds, and lets go after its last Installation
//! ├─ demand rules    demandrule/NAME sums up its seeds
//! ├─ consumers       one for a Shoot, bucket or entry while there is work for it: its status and finalizer
//! ├─ sweeper         gives back the memory of other replicas' seeds
//! ├─ templates       moduletemplate/NAME sums up its seeds, and lets go after its last Installation
//! ├─ module sets     moduleset/NAME, while there is work for it: its status and finalizer
//! ├─ placements      placement/NS/NAME chooses seeds
//! ├─ assignments     assignment/NS/NAME keeps its Strategies, and sums up its seeds
//! ├─ strategies      strategy/NS/NAME keeps its derived Placement
//! ├─ watchers        watcher/NAME keeps its route
//! ├─ listener        takes pushed events and agents' connections, and keeps their certificate authority
//! ├─ configurations  configuration/NAME sums up its seeds
//! └─ what the program adds: source/KIND/NAME sums up its seeds, and each actor type has a watch
//! ```

mod added;
mod agent;
mod askers;
mod attention;
mod authority;
mod cache;
mod checkouts;
mod controllers;
mod crds;
mod credentials;
mod dispatch;
mod entry;
mod executor;
mod fleet;
mod hub;
mod in_flight;
mod live_plan;
mod mesh_server;
mod metrics;
mod mirror;
mod origin;
mod protocol;
mod release_changes;
mod renders;
mod replica;
mod requests;
mod seed_access;
mod sessions;
mod settings;

pub use crate::{
    added::{Additions, Objects, Watched},
    agent::{Agent, AgentSettings},
    cache::{Author, HubKind, Snapshot, Update},
    controllers::{
        listener::Listen,
        package::{
            history::read_target,
            naming::SnapshotKey,
            sources::Planned,
            values::{snapshot_values, values_snapshot},
        },
        repository::{SYNC_MANAGER, folder::is_prunable},
    },
    entry::Kind,
    fleet::Fleet,
    mirror::Mirror,
    release_changes::ReleaseChanges,
    renders::reads,
    seed_access::SeedAccess,
    settings::Settings,
};
