//! Puts each watch event into the index, and wakes those whom it concerns.

use std::{collections::BTreeSet, sync::Arc};

use kube::{Resource, ResourceExt, runtime::watcher};
use sower_deliver::explain;
use sower_plan::{Baseline, Entry, Index, Installations, PackageInfo, RevisionInfo, Store};
use sower_proto::{Configuration, Installation, ObjectMeta, Seed};
use sower_runtime::{Cause, Change, Family};

use super::{
    KINDS, State, metadata,
    read::{entry, slim},
    watcher::Event,
};
use crate::Shared;

/// Who must look at the index again.
#[derive(Default)]
struct Wake {
    seeds: Actors,
    packages: Actors,
    configurations: Actors,
    secrets: Actors,
}

#[derive(Default)]
struct Actors {
    all: bool,
    named: BTreeSet<String>,
}

impl Actors {
    fn is_empty(&self) -> bool {
        !self.all && self.named.is_empty()
    }

    fn wake(&self, family: &Family, cause: &Cause) {
        if self.all {
            family.enqueue_all(cause);
        }
        for name in &self.named {
            family.wake(name, cause);
        }
    }
}

pub(super) fn observe(shared: &Shared, event: Event) {
    match event {
        Event::Seed(change) => take(shared, *change, slim, seed),
        Event::Configuration(change) => take(shared, *change, slim, configuration),
        Event::Package(change) => take(shared, *change, |package| PackageInfo::from(&package), package),
        Event::Revision(change) => take(shared, *change, |revision| RevisionInfo::from(&revision), revision),
        Event::Installation(change) => take(shared, *change, slim, installation),
        Event::Secret(change) => {
            take(shared, *change, |secret| ObjectMeta { annotations: None, ..slim(secret).metadata }, secret)
        }
    }
}

/// `update` stores the projection of an object, or `None` for one that is gone.
fn take<K: Resource<DynamicType = ()>, T>(
    shared: &Shared,
    change: Change<K>,
    project: impl FnOnce(K) -> T,
    update: impl FnOnce(&mut State, &str, Option<&Entry<T>>) -> Wake,
) {
    let Some(kind) = KINDS.into_iter().find(|kind| *kind == K::kind(&())) else { return };
    let (ObjectMeta { name, resource_version, .. }, now) = match change {
        Change::Applied(object) => {
            let ObjectMeta { name, resource_version, .. } = object.meta();
            let (name, resource_version) = (name.clone(), resource_version.clone());
            (ObjectMeta { name, resource_version, ..ObjectMeta::default() }, Some(entry(object, project)))
        }
        Change::Deleted(metadata) => (*metadata, None),
        Change::Synced => return listed(shared, kind),
        Change::Failed(error) => {
            tracing::warn!(kind, %error, "a watch on the hub broke; it lists again");
            let mut state = shared.hub.state.write();
            state.listed.entry(kind).and_modify(|works| *works = false);
            if let watcher::Error::InitialListFailed(error @ kube::Error::Api(_)) = &error {
                state.refused.insert(kind, explain(error));
                wake_configurations(shared, &state, "a list was refused");
            }
            return;
        }
    };
    let (name, what) = (name.unwrap_or_default(), if now.is_some() { "changed" } else { "was deleted" });
    let mut state = shared.hub.state.write();
    let wake = update(&mut state, &name, now.as_ref());
    if state.is_complete() {
        send(shared, &state.index, wake, || format!("{kind} {name} {what}"));
    }
    drop(state);
    if let Some(version) = resource_version.and_then(|version| version.parse().ok()) {
        shared.hub.newest[kind].send_modify(|newest| *newest = (*newest).max(version));
    }
}

fn listed(shared: &Shared, kind: &'static str) {
    let mut state = shared.hub.state.write();
    if state.refused.remove(kind).is_some() {
        wake_configurations(shared, &state, "a list works again");
    }
    if state.listed.insert(kind, true).is_some() || !state.is_complete() {
        return;
    }
    tracing::info!(seeds = state.index.seeds.len(), "read the hub");
    let Index { seeds, configurations, packages, revisions, installations } = &state.index;
    // `all` reaches the actors whose objects went while the index was being built anew.
    let everyone =
        |named: &mut dyn Iterator<Item = &String>| Actors { all: true, named: named.cloned().collect() };
    let wake = Wake {
        seeds: everyone(&mut seeds.keys().chain(installations.all().map(|it| &it.spec.seed_name))),
        packages: everyone(&mut packages.keys().chain(revisions.values().flatten().map(|it| &it.package))),
        configurations: everyone(&mut configurations.keys()),
        secrets: everyone(&mut state.secrets.keys()),
    };
    send(shared, &state.index, wake, || "the hub was read".to_owned());
}

fn wake_configurations(shared: &Shared, state: &State, why: &str) {
    let configurations = Actors { all: false, named: state.index.configurations.keys().cloned().collect() };
    send(shared, &state.index, Wake { configurations, ..Wake::default() }, || why.to_owned());
}

/// Wakes only what is this worker's.
fn send(shared: &Shared, index: &Index, mut wake: Wake, what: impl FnOnce() -> String) {
    wake.seeds.named.retain(|name| {
        let serves = index.seeds.get(name).map_or(shared.is_unnamed(), |seed| shared.serves(metadata(seed)));
        // An actor that runs must learn that its Seed has gone, or gone to another worker.
        serves || shared.seeds.stats(name).is_some()
    });
    if !shared.is_unnamed() {
        wake = Wake { seeds: wake.seeds, ..Wake::default() };
    }
    let all = [
        (wake.seeds, &shared.seeds),
        (wake.packages, &shared.packages),
        (wake.configurations, &shared.configurations),
        (wake.secrets, &shared.secrets),
    ];
    if all.iter().any(|(actors, _)| !actors.is_empty()) {
        let cause = Cause::observed(what());
        all.iter().for_each(|(actors, family)| actors.wake(family, &cause));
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
    let [before, now] = [before, now].map(|entry| {
        let ObjectMeta { uid, generation, labels, annotations, finalizers, .. } = metadata(entry?);
        Some((uid, generation, labels, annotations, finalizers))
    });
    before != now
}

fn seed(state: &mut State, name: &str, now: Option<&Entry<Seed>>) -> Wake {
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
    wake
}

fn configuration(state: &mut State, name: &str, now: Option<&Entry<Configuration>>) -> Wake {
    let before = put(&mut state.index.configurations, name, now);
    let mut wake = Wake::default();
    if edited(before.as_ref(), now) {
        // It may conflict with any other.
        (wake.seeds.all, wake.configurations.all) = (true, true);
        wake.configurations.named.insert(name.to_owned());
    }
    wake
}

fn package(state: &mut State, name: &str, now: Option<&Entry<PackageInfo>>) -> Wake {
    let mut wake = Wake::default();
    if put(&mut state.index.packages, name, now).as_ref() != now {
        (wake.seeds.all, wake.configurations.all) = (true, true);
        wake.packages.named.insert(name.to_owned());
    }
    wake
}

fn revision(state: &mut State, name: &str, now: Option<&Entry<RevisionInfo>>) -> Wake {
    let before = put(&mut state.index.revisions, name, now);
    let mut wake = Wake::default();
    if before.as_ref() != now {
        let is_current = |package: &Arc<PackageInfo>| package.revision.as_deref() == Ok(name);
        let current = state.index.packages.values().flatten().any(is_current);
        (wake.seeds.all, wake.configurations.all) = (current, current);
        wake.packages.named.extend(before.iter().chain(now).flatten().map(|it| it.package.clone()));
    }
    wake
}

fn installation(state: &mut State, name: &str, now: Option<&Entry<Installation>>) -> Wake {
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
    let [left, used] = [before.as_ref(), now].map(|entry| entry?.as_ref().ok()?.spec.release.as_ref());
    // Its Package may be waiting for it, or keeping a revision for it.
    let left = left.filter(|left| used.is_none_or(|used| used.revision != left.revision));
    wake.packages.named.extend(left.map(|release| release.package.clone()));
    wake
}

fn secret(state: &mut State, name: &str, now: Option<&Entry<ObjectMeta>>) -> Wake {
    let mut wake = Wake::default();
    if put(&mut state.secrets, name, now).as_ref() != now && state.is_complete() {
        let uses = |seed: &&Arc<Seed>| seed.spec.kubeconfig.as_ref().is_some_and(|it| it.secret_name == name);
        wake.seeds
            .named
            .extend(state.index.seeds.values().flatten().filter(uses).map(|seed| seed.name_any()));
        let is_held = now.is_some_and(|it| it.as_ref().is_ok_and(|it| it.finalizers.is_some()));
        wake.secrets.named.extend((is_held || !wake.seeds.is_empty()).then(|| name.to_owned()));
    }
    wake
}
