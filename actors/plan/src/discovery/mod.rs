//! The Seeds that a Discovery keeps.
//!
//! ```text
//! another system's object ──Cluster::read──> Cluster ──place──> a name ──seed──> Seed
//! ```

mod argo_cd;
mod cluster;
mod place;
mod seed;
#[cfg(test)]
mod tests;

use sower_proto::Inventory;

pub use self::{
    argo_cd::{
        NAME_CLAIM as ARGO_NAME_CLAIM, OWN_CLUSTER as ARGO_OWN_CLUSTER, SERVER_CLAIM as ARGO_SERVER_CLAIM,
    },
    cluster::{Access, Cluster, seed_name},
    place::{Place, is_kept_by_another, is_registered_twice, makes_spare, own_seed, place},
    seed::{Discovered, Findings, seed, takes_away},
};

/// Where a system lists its clusters.
pub struct Listed {
    /// The group of its objects.
    pub group: &'static str,
    /// The versions that sower reads, the preferred first.
    pub versions: &'static [&'static str],
    /// Their kind.
    pub kind: &'static str,
    /// A label selector for those that are clusters.
    pub labels: &'static str,
    /// The chart's value that grants the rights, below `rbac.discovery`.
    pub right: &'static str,
}

impl Listed {
    /// That of `inventory`.
    pub fn by(inventory: Inventory) -> Self {
        let (group, versions, kind, labels, right): (_, &[_], _, _, _) = match inventory {
            Inventory::ClusterApi => {
                ("cluster.x-k8s.io", &["v1beta2", "v1beta1"], "Cluster", "", "clusterAPI")
            }
            Inventory::ClusterProfile => {
                ("multicluster.x-k8s.io", &["v1alpha2", "v1alpha1"], "ClusterProfile", "", "clusterProfile")
            }
            Inventory::ArgoCd => ("", &["v1"], "Secret", "argocd.argoproj.io/secret-type=cluster", "argoCD"),
            Inventory::Gardener => ("core.gardener.cloud", &["v1beta1"], "Shoot", "", "gardener"),
        };
        Self { group, versions, kind, labels, right }
    }
}
