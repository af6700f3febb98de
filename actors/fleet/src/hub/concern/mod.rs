//! Stores one change in the index, and says whom it concerns.

pub(super) mod demand;
pub(super) mod modules;
pub(super) mod packages;
pub(super) mod placing;

use std::collections::BTreeSet;

use kube::{Resource, ResourceExt};
use sower_plan::{AddedObject, Assigned, Baseline, Entry, Index, Installations, OnDemand, Store};
use sower_proto::{Configuration, Installation, ObjectMeta, Registration, Reported, Seed, condition};

use super::{State, metadata};
use crate::{added, consumer::key};

/// Who must look at the index again.
#[derive(Default)]
pub(crate) struct Wake {
    pub(super) seeds: Actors,
    pub(super) packages: Actors,
    pub(super) configurations: Actors,
    pub(super) added: Actors,
    pub(super) secrets: Actors,
    pub(super) registrations: Actors,
    pub(super) consumers: Actors,
    pub(super) templates: Actors,
    pub(super) sets: Actors,
    pub(super) watchers: Actors,
    pub(super) listener: Actors,
    pub(super) credentials: Actors,
    pub(super) placements: Actors,
    pub(super) assignments: Actors,
    pub(super) strategies: Actors,
}

#[derive(Default)]
pub(super) struct Actors {
    /// Every actor that exists.
    pub(super) all: bool,
    pub(super) named: BTreeSet<String>,
}

impl Actors {
    pub(super) fn is_empty(&self) -> bool {
        !self.all && self.named.is_empty()
    }
}

impl Wake {
    /// Adds the consumers to which one of `registrations` can matter.
    fn add_consumers_of(&mut self, registrations: &[&Registration], index: &Index) {
        let concerned = index.consumers.all().filter(|(_, consumer)| {
            consumer
                .iter()
                .any(|consumer| registrations.iter().any(|it| OnDemand::concerns(it, consumer, index)))
        });
        self.consumers.named.extend(concerned.map(|(id, _)| key(id)));
    }
}

pub(crate) fn put<T>(store: &mut Store<T>, name: &str, now: Option<&Entry<T>>) -> Option<Entry<T>> {
    match now {
        Some(now) => store.insert(name.to_owned(), now.clone()),
        None => store.remove(name),
    }
}

/// Whether more than the status differs.
fn edited<K: Resource>(before: Option<&Entry<K>>, now: Option<&Entry<K>>) -> bool {
    let [before, now] = [before, now].map(|entry| entry.map(|it| edits(metadata(it))));
    before != now
}

/// What a write of the status leaves as it is.
fn edits(metadata: &ObjectMeta) -> impl PartialEq {
    let ObjectMeta { uid, generation, labels, annotations, finalizers, .. } = metadata;
    (uid, generation, labels, annotations, finalizers)
}

pub(super) fn seed(state: &mut State, name: &str, now: Option<&Entry<Seed>>) -> Wake {
    let before = put(&mut state.index.seeds, name, now);
    let mut wake = Wake::default();
    // These parts of the status are planned from.
    let [learnt_before, learnt] = [before.as_ref(), now].map(|entry| {
        entry?
            .as_ref()
            .ok()?
            .status
            .as_ref()
            .map(|status| (&status.cluster_id, &status.claims, &status.detached))
    });
    let edited = edited(before.as_ref(), now);
    // A late write of its last owner may have named that one again.
    let [owner_before, owner] =
        [before.as_ref(), now].map(|entry| entry?.as_ref().ok()?.status.as_ref()?.replica.as_ref());
    let is_renamed = owner_before.is_some() && owner_before != owner;
    let [had_labels, has_labels] =
        [before.as_ref(), now].map(|entry| Some(&entry?.as_ref().ok()?.status.as_ref()?.namespace_labels));
    wake.seeds.named.extend(
        (edited || is_renamed || had_labels != has_labels || learnt_before != learnt)
            .then(|| name.to_owned()),
    );
    let hosts = before.iter().chain(now).flatten().flat_map(|seed| &seed.spec.hosted_on);
    wake.seeds.named.extend(hosts.filter(|_| edited || learnt_before != learnt).cloned());
    if before.is_none() != now.is_none() && !state.index.assignments.is_empty() {
        // What its guests have elsewhere stays while it is missing.
        wake.seeds.all =
            state.index.seeds.values().flatten().any(|it| it.spec.hosted_on.as_deref() == Some(name));
    }
    let secrets = before.iter().chain(now).flatten().filter_map(|seed| seed.spec.kubeconfig.as_ref());
    wake.secrets.named.extend(secrets.filter(|_| edited).map(|it| it.secret_name.clone()));
    wake.configurations.all = before.as_ref() != now;
    let [was_reachable, is_reachable] = [before.as_ref(), now].map(|entry| {
        condition::find(entry?.as_ref().ok()?.conditions(), condition::REACHABLE)
            .map(|it| (&it.reason, &it.message))
    });
    let [had_taints, has_taints] =
        [before.as_ref(), now].map(|entry| Some(&entry?.as_ref().ok()?.status.as_ref()?.taints));
    wake.placements.all = had_taints != has_taints;
    // A set shows what its Seed says of its copy.
    if before.as_ref() != now {
        wake.sets.named.extend(state.index.sets.on(name).map(|(name, _)| name.clone()));
    }
    if edited || was_reachable != is_reachable || learnt_before != learnt {
        // This may be the new name of one of them.
        let deleted =
            state.index.seeds.values().flatten().filter(|it| it.metadata.deletion_timestamp.is_some());
        wake.seeds.named.extend(deleted.map(|it| it.name_any()).filter(|it| it != name));
        (wake.registrations.all, wake.templates.all) = (true, true);
        (wake.placements.all, wake.assignments.all, wake.packages.all) = (true, true, true);
        let with_objects =
            state.index.installations.on(name).values().flatten().flat_map(|it| &it.spec.consumer);
        wake.consumers.named.extend(state.index.consumers.on(name).chain(with_objects).map(key));
    }
    wake
}

pub(super) fn configuration(state: &mut State, name: &str, now: Option<&Entry<Configuration>>) -> Wake {
    let before = put(&mut state.index.configurations, name, now);
    let mut wake = Wake::default();
    if edited(before.as_ref(), now) {
        // It may conflict with any other.
        (wake.seeds.all, wake.configurations.all) = (true, true);
        wake.configurations.named.insert(name.to_owned());
    }
    wake
}

pub(super) fn added(state: &mut State, kind: &str, name: &str, now: Option<&Entry<AddedObject>>) -> Wake {
    let (before, mut wake) =
        (state.index.added.get_mut(kind).and_then(|all| put(all, name, now)), Wake::default());
    let [was, is] = [before.as_ref(), now]
        .map(|entry| entry.map(|it| edits(it.as_ref().map_or_else(|bad| &bad.metadata, |it| &it.metadata))));
    if was != is {
        (wake.seeds.all, wake.configurations.all) = (true, true);
    }
    // The status that it was summed up with may have been an old one.
    wake.added.named.insert(added::key(kind, name));
    wake
}

pub(super) fn installation(state: &mut State, name: &str, now: Option<&Entry<Installation>>) -> Wake {
    let before = state.index.installations.set(name, now.cloned());
    let mut wake = Wake::default();
    if before.as_ref() == now {
        return wake;
    }
    wake.seeds.named.extend(before.iter().chain(now).filter_map(Installations::seed_of).cloned());
    let reasons = before.iter().chain(now).flatten().flat_map(|it| &it.spec.reasons);
    for reason in reasons {
        match (&*reason.kind, &reason.namespace) {
            (Baseline::KIND, _) => wake.configurations.named.insert(reason.name.clone()),
            (Assigned::KIND, Some(namespace)) => {
                wake.assignments.named.insert(sower_plan::placing::key(namespace, &reason.name))
            }
            (kind, _) => {
                state.index.added.contains_key(kind)
                    && wake.added.named.insert(added::key(kind, &reason.name))
            }
        };
    }
    let [said, says] =
        [before.as_ref(), now].map(|entry| entry?.as_ref().ok().map(|it| (it.verdict(), &it.spec.reasons)));
    // To a consumer, one that has just been made is as pending as one that is still to be.
    let is_news = said != says && !(before.is_none() && says.as_ref().is_some_and(|it| it.0.is_none()));
    for spec in before.iter().chain(now).flatten().map(|it| &it.spec) {
        let registrations: Vec<_> = spec.extensions.iter().map(|it| &*it.registration).collect();
        wake.registrations.named.extend(registrations.iter().map(|it| (*it).to_owned()));
        wake.consumers.named.extend(spec.consumer.iter().map(key));
        wake.sets.named.extend(spec.module.iter().map(|module| module.set.clone()));
        wake.templates.named.extend(spec.as_module().map(|module| module.template.clone()));
        // A Package's gate may be waiting for it, or the Package keeping a revision for it.
        wake.packages.named.extend(spec.releases().map(|it| it.package.clone()).filter(|it| !it.is_empty()));
        wake.seeds
            .named
            .extend(spec.guest.clone().filter(|it| state.index.seed(it).is_some_and(|it| it.is_leaving())));
        // So may the gates of its dependents.
        let beside = state.index.installations.on(&spec.seed_name).values().flatten();
        let pending = beside.filter_map(|it| Some(&it.spec.pending.as_ref()?.release));
        wake.packages
            .named
            .extend(pending.filter(|it| it.depends_on.contains(&spec.name)).map(|it| it.package.clone()));
        // A Seed that is leaving keeps its places until its add-ons may go.
        wake.placements.all |= state.index.seed(spec.subject()).is_none_or(|it| it.is_leaving());
        // A bucket that is being deleted may have waited for this.
        let consumer =
            spec.consumer.as_ref().and_then(|id| state.index.consumers.get(id)).filter(|_| now.is_none());
        if let Some(bucket) = consumer.into_iter().flatten().find_map(|entry| entry.bucket()) {
            wake.seeds
                .named
                .extend(state.index.installations.of(&bucket).map(|it| it.spec.seed_name.clone()));
        }
        if let Some(Ok(seed)) =
            state.index.seeds.get(&spec.seed_name).filter(|_| is_news && !registrations.is_empty())
        {
            let dependents = OnDemand::dependents(seed, &registrations, &state.index);
            wake.consumers.named.extend(dependents.into_iter().map(|(id, _)| key(id)));
        }
    }
    wake
}
