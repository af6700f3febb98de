//! A Seed cannot be renamed, so Git deletes it and makes another for the same cluster and namespace. That one takes the
//! add-ons over where they are.

use jiff::SignedDuration;
use sower_proto::{
    MetaExt, Reported, Seed,
    condition::{self, REACHABLE, Verdict},
    names, reconciling,
};

use crate::{Index, store::StoreExt, verdicts};

/// A Seed that was made so long before another was deleted may be of the same change.
const SAME_CHANGE: SignedDuration = SignedDuration::from_mins(10);

fn candidates<'a>(old: &Seed, seeds: impl IntoIterator<Item = &'a Seed>) -> impl Iterator<Item = &'a Seed> {
    let is_deleted = old.metadata.is_deleting() && old.cluster_id().is_some();
    let others = is_deleted.then_some(seeds).into_iter().flatten();
    others.filter(|seed| !seed.is_leaving() && seed.spec.namespace == old.spec.namespace && !is_copy(seed))
}

fn is_copy(seed: &Seed) -> bool {
    seed.metadata.labels.as_ref().is_some_and(|labels| labels.contains_key(names::COPY_LABEL))
}

/// The name of the one among `seeds` that stands for the cluster and namespace of `old`, if that is deleted.
pub fn successor<'a>(old: &Seed, seeds: impl IntoIterator<Item = &'a Seed>) -> Option<&'a str> {
    candidates(old, seeds).find(|seed| seed.cluster_id() == old.cluster_id())?.metadata.name.as_deref()
}

/// Why the add-ons of `old` stay: it has a successor, or a Seed that has not been reached yet may turn out to be that.
pub(crate) fn hold(old: &Seed, index: &Index) -> Option<Verdict> {
    let seeds = || index.seeds.readable().map(|it| &**it);
    if let Some(new) = successor(old, seeds()) {
        return Some(reconciling!(Renamed, "it stays for Seed {new}, which has the same cluster"));
    }
    let worker = |seed: &Seed| seed.metadata.labels.as_ref()?.get(names::WORKER_LABEL).cloned();
    let may_be = |new: &&Seed| {
        let made = new.metadata.creation_timestamp.as_ref().zip(old.metadata.deletion_timestamp.as_ref());
        let is_recent = made.is_none_or(|(made, deleted)| made.0.duration_until(deleted.0) < SAME_CHANGE);
        // Two Seeds with agents have nothing in common that would show.
        let is_alike = new.spec.kubeconfig == old.spec.kubeconfig
            && new.spec.agent.is_none()
            && old.spec.agent.is_none();
        let is_untried = condition::find(new.conditions(), REACHABLE).is_none()
            && worker(new) == worker(old)
            && verdicts::paused(&new.metadata).is_none();
        match verdicts::no_cluster(new) {
            // The hub's own Seed may be from before it had to say so.
            Some(_) => is_alike && is_recent && !old.is_removal_confirmed(),
            None => is_untried || ((is_alike || is_recent) && !old.is_removal_confirmed()),
        }
    };
    let new = candidates(old, seeds())
        .filter(|it| it.cluster_id().is_none())
        .find(may_be)?
        .metadata
        .name
        .as_deref()?;
    Some(reconciling!(Renamed, "it stays until Seed {new} is reached, which may be the same cluster"))
}
