//! Which Seed stands for a cluster.

use std::sync::Arc;

use sower_proto::{
    ConditionReason, Discovery, DiscoverySpec, Inventory, MetaExt, Seed, condition::Verdict, digest, names,
    stalled,
};

use super::{Access, Cluster, Discovered};
use crate::{Has, Index, verdicts};

/// For a cluster that has no Seed of its own.
#[derive(Debug, PartialEq)]
pub enum Place {
    /// A Seed of this name is to be made.
    New(String),
    /// This Seed is of the same cluster.
    Shared(String),
    /// This Seed has its name, and may be of the same cluster.
    Taken(String, Verdict),
}

/// The Seed that was made for the object `key` of `from`. Of several, it is the one called `name`.
pub fn own_seed<'a>(from: Inventory, key: &str, name: &str, index: &'a Index) -> Option<&'a Arc<Seed>> {
    let all = index.seeds.with(&Has::DiscoveredAs(key.to_owned()));
    let own = all.filter(|seed| Discovered::of(&seed.metadata).is_some_and(|it| it.from == from));
    own.min_by_key(|seed| seed.metadata.name() != name)
}

/// Whether `seed`, which was made for `cluster`, is another Discovery's than `ours`. It passes on once that is gone, or no
/// longer selects the cluster.
pub fn is_kept_by_another(seed: &Seed, ours: &Discovery, cluster: &Cluster, index: &Index) -> bool {
    let keeper = Discovered::keeper(&seed.metadata).filter(|name| *name != ours.metadata.name());
    keeper.and_then(|name| index.discoveries.get(name)).is_some_and(|entry| {
        entry.as_ref().map_or(true, |it| it.spec.from == ours.spec.from && cluster.is_selected_by(&it.spec))
    })
}

/// Whether `seed` does nothing, as another Seed had its cluster and namespace first.
pub fn is_registered_twice(seed: &Seed) -> bool {
    verdicts::out_of_reach(seed).is_some_and(|why| why.reason == ConditionReason::RegisteredTwice)
}

/// Whether `other` is that Seed, has been reached, and stays. One that is being deleted hands its add-ons over to `seed`.
pub fn makes_spare(other: &Seed, seed: &Seed) -> bool {
    (other.cluster_id(), &other.spec.namespace) == (seed.cluster_id(), &seed.spec.namespace)
        && seed.cluster_id().is_some()
        && is_registered_twice(seed)
        && !is_registered_twice(other)
        && !other.metadata.is_deleting()
}

fn id_of(seed: &Seed) -> Option<String> {
    seed.cluster_id().map(str::to_owned).or_else(|| Discovered::of(&seed.metadata)?.cluster_id)
}

/// `id` is the cluster's, if it has answered. Of the clusters of one name only the oldest `is_first`, and gets that name, so
/// that the names do not depend on which answers first.
pub fn place(
    discovery: &DiscoverySpec,
    cluster: &Cluster,
    id: Option<&str>,
    is_first: bool,
    index: &Index,
) -> Place {
    let namespace = discovery.template.spec.0.get("namespace").and_then(|it| it.as_str());
    let is_same = |seed: &&Arc<Seed>| {
        !seed.metadata.is_deleting()
            && seed.spec.namespace == namespace.unwrap_or(names::DEFAULT_NAMESPACE)
            && ((seed.spec.hub && cluster.access == Access::Hub)
                || (id.is_some() && id_of(seed).as_deref() == id))
    };
    let keys =
        id.into_iter().flat_map(|id| [Has::ClusterId(id.to_owned()), Has::DiscoveredId(id.to_owned())]);
    let alike = keys.chain([Has::Hub]).flat_map(|key| index.seeds.with(&key));
    if let Some(same) = alike.filter(is_same).min_by_key(|seed| &seed.metadata.name) {
        return Place::Shared(same.metadata.name().to_owned());
    }
    let is_another = |holder: &Arc<Seed>| {
        !holder.metadata.is_deleting()
            && ((id.is_some() && id_of(holder).is_some())
                || Discovered::of(&holder.metadata).is_some_and(|it| it.from == discovery.from))
    };
    let name = match index.seeds.get(&cluster.name) {
        None if is_first => return Place::New(cluster.name.clone()),
        Some(holder) if !holder.iter().any(is_another) => cluster.name.clone(),
        _ => names::derived(&cluster.name, &digest(&(discovery.from, &cluster.key))),
    };
    if !index.seeds.contains_key(&name) {
        return Place::New(name);
    }
    let fix = "it gets a Seed once both are known to be different clusters, or that one is gone";
    let why = stalled!(NameTaken, "Seed {name} has its name, and is left alone; {fix}");
    Place::Taken(name, why)
}
