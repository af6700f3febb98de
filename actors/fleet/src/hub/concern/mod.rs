//! Stores one change in the index, and says whom it concerns.

pub(super) mod demand;
pub(super) mod modules;

use std::{collections::BTreeSet, sync::Arc};

use kube::{Resource, ResourceExt};
use sower_plan::{Baseline, Entry, Index, Installations, OnDemand, PackageInfo, RevisionInfo, Store};
use sower_proto::{Configuration, Installation, ObjectMeta, Registration, Reported, Seed, condition};

use super::{State, metadata};
use crate::{consumer::key, listener};

/// Who must look at the index again.
#[derive(Default)]
pub(super) struct Wake {
    pub(super) seeds: Actors,
    pub(super) packages: Actors,
    pub(super) configurations: Actors,
    pub(super) secrets: Actors,
    pub(super) registrations: Actors,
    pub(super) consumers: Actors,
    pub(super) templates: Actors,
    pub(super) sets: Actors,
    pub(super) watchers: Actors,
    pub(super) listener: Actors,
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

fn put<T>(store: &mut Store<T>, name: &str, now: Option<&Entry<T>>) -> Option<Entry<T>> {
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
    wake.seeds.named.extend((edited || learnt_before != learnt).then(|| name.to_owned()));
    let secrets = before.iter().chain(now).flatten().filter_map(|seed| seed.spec.kubeconfig.as_ref());
    wake.secrets.named.extend(secrets.filter(|_| edited).map(|it| it.secret_name.clone()));
    wake.configurations.all = before.as_ref() != now;
    let [was_reachable, is_reachable] = [before.as_ref(), now].map(|entry| {
        condition::find(entry?.as_ref().ok()?.conditions(), condition::REACHABLE)
            .map(|it| (&it.reason, &it.message))
    });
    // A set shows what its Seed says of its copy.
    if before.as_ref() != now {
        wake.sets.named.extend(state.index.sets.on(name).map(|(name, _)| name.clone()));
    }
    if edited || was_reachable != is_reachable || learnt_before != learnt {
        (wake.registrations.all, wake.templates.all) = (true, true);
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

pub(super) fn package(state: &mut State, name: &str, now: Option<&Entry<PackageInfo>>) -> Wake {
    let mut wake = Wake::default();
    if put(&mut state.index.packages, name, now).as_ref() != now {
        wake = users_of(name, &state.index);
        wake.packages.named.insert(name.to_owned());
    }
    wake
}

/// Whom it concerns that `package` has another revision, or none.
fn users_of(package: &str, index: &Index) -> Wake {
    let mut wake = Wake::default();
    (wake.seeds.all, wake.configurations.all) = (true, true);
    let all = index.registrations.values().flatten().map(|it| &it.registration);
    let users: Vec<_> = all.filter(|it| it.spec.install.iter().any(|it| it.package == package)).collect();
    wake.registrations.named.extend(users.iter().map(|it| it.name_any()));
    wake.add_consumers_of(&users, index);
    for template in index.templates.values().flatten().filter(|it| it.spec.install.package == package) {
        wake.templates.named.insert(template.name_any());
        wake.sets.named.extend(index.sets.asking_for(&template.spec.module).cloned());
    }
    wake
}

pub(super) fn revision(state: &mut State, name: &str, now: Option<&Entry<RevisionInfo>>) -> Wake {
    let before = put(&mut state.index.revisions, name, now);
    let mut wake = Wake::default();
    if before.as_ref() != now {
        let is_current =
            |package: &Entry<PackageInfo>| package.iter().any(|it| it.revision.as_deref() == Ok(name));
        if let Some((package, _)) = state.index.packages.iter().find(|(_, package)| is_current(package)) {
            wake = users_of(package, &state.index);
        }
        wake.packages.named.extend(before.iter().chain(now).flatten().map(|it| it.package.clone()));
    }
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
    wake.configurations
        .named
        .extend(reasons.filter(|it| it.kind == Baseline::KIND).map(|it| it.name.clone()));
    let [said, says] =
        [before.as_ref(), now].map(|entry| entry?.as_ref().ok().map(|it| (it.verdict(), &it.spec.reasons)));
    for spec in before.iter().chain(now).flatten().map(|it| &it.spec) {
        let registrations: Vec<_> = spec.extensions.iter().map(|it| &*it.registration).collect();
        wake.registrations.named.extend(registrations.iter().map(|it| (*it).to_owned()));
        wake.consumers.named.extend(spec.consumer.iter().map(key));
        wake.sets.named.extend(spec.module.iter().map(|module| module.set.clone()));
        wake.templates.named.extend(spec.as_module().map(|module| module.template.clone()));
        // A bucket that is being deleted may have waited for this.
        let consumer =
            spec.consumer.as_ref().and_then(|id| state.index.consumers.get(id)).filter(|_| now.is_none());
        if let Some(bucket) = consumer.into_iter().flatten().find_map(|entry| entry.bucket()) {
            wake.seeds
                .named
                .extend(state.index.installations.of(&bucket).map(|it| it.spec.seed_name.clone()));
        }
        if let Some(Ok(seed)) =
            state.index.seeds.get(&spec.seed_name).filter(|_| said != says && !registrations.is_empty())
        {
            let dependents = OnDemand::dependents(seed, &registrations, &state.index);
            wake.consumers.named.extend(dependents.into_iter().map(|(id, _)| key(id)));
        }
    }
    let [left, used] = [before.as_ref(), now].map(|entry| entry?.as_ref().ok()?.spec.release.as_ref());
    // Its Package may be waiting for it, or keeping a revision for it.
    let left = left
        .filter(|left| !left.package.is_empty() && used.is_none_or(|used| used.revision != left.revision));
    wake.packages.named.extend(left.map(|release| release.package.clone()));
    wake
}

pub(super) fn secret(state: &mut State, name: &str, now: Option<&Entry<ObjectMeta>>) -> Wake {
    let mut wake = Wake::default();
    if put(&mut state.secrets, name, now).as_ref() != now && state.is_complete() {
        let uses = |seed: &&Arc<Seed>| seed.spec.kubeconfig.as_ref().is_some_and(|it| it.secret_name == name);
        wake.seeds
            .named
            .extend(state.index.seeds.values().flatten().filter(uses).map(|seed| seed.name_any()));
        wake.listener.all = name == listener::AUTHORITY;
        let is_held = now.is_some_and(|it| it.as_ref().is_ok_and(|it| it.finalizers.is_some()));
        wake.secrets.named.extend((is_held || !wake.seeds.is_empty()).then(|| name.to_owned()));
    }
    wake
}
