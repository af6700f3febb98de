//! Puts each watch event into the index, and wakes those whom it concerns.

use k8s_openapi::api::core::v1::Secret;
use kube::{Resource, ResourceExt, core::PartialObjectMeta, runtime::watcher};
use sower_deliver::explain;
use sower_plan::{Consumer, Entry, PackageInfo, RegistrationInfo, RevisionInfo};
use sower_proto::{ObjectMeta, Reason};
use sower_runtime::{Cause, Change};

use super::{
    KINDS, State,
    concern::{Wake, configuration, demand, installation, modules, packages, placing, seed},
    read::{entry, slim},
    wake::{everyone, send, sweep},
    watcher::Event,
};
use crate::Shared;

/// So many deletes.
const SWEEP_AFTER: usize = 1000;

pub(super) fn observe(shared: &Shared, event: Event) {
    match event {
        Event::Seed(change) => take(shared, *change, slim, seed),
        Event::Configuration(change) => take(shared, *change, slim, configuration),
        Event::Package(change) => {
            take(shared, *change, |package| PackageInfo::from(&package), packages::package);
        }
        Event::Revision(change) => {
            take(shared, *change, |revision| RevisionInfo::from(&revision), packages::revision);
        }
        Event::Installation(change) => take(shared, *change, slim, installation),
        Event::Registration(change) => take(shared, *change, RegistrationInfo::from, demand::registration),
        Event::Shoot(change) => take_consumer(shared, *change),
        Event::Bucket(change) => take_consumer(shared, *change),
        Event::Entry(change) => take_consumer(shared, *change),
        Event::Template(change) => take(shared, *change, slim, modules::template),
        Event::Set(change) => take(shared, *change, slim, modules::set),
        Event::Watcher(change) => take(shared, *change, slim, modules::watcher),
        Event::Placement(change) => take_namespaced(shared, *change, placing::placement),
        Event::Assignment(change) => take_namespaced(shared, *change, placing::assignment),
        Event::Strategy(change) => take_namespaced(shared, *change, placing::strategy),
        Event::Inquiry(change) => match *change {
            Change::Applied(inquiry) if shared.is_unnamed() => {
                let name = inquiry.name_any();
                shared.inquiries.wake(&name, &Cause::observed(format!("Inquiry {name} changed")));
            }
            Change::Deleted(gone) if shared.is_unnamed() => {
                let name = gone.name.unwrap_or_default();
                shared.inquiries.retain_dormant(|key| key != name);
                if shared.inquiries.stats(&name).is_some() {
                    shared.inquiries.wake(&name, &Cause::observed(format!("Inquiry {name} was deleted")));
                }
            }
            Change::Failed(error) => {
                tracing::warn!(kind = "Inquiry", %error, "a watch on the hub broke; it lists again");
            }
            _ => {}
        },
        Event::Secret(change) => {
            let project = |secret| {
                let mut metadata = slim::<PartialObjectMeta<Secret>>(secret).metadata;
                // Another's annotation, such as kubectl's, can repeat the data.
                metadata
                    .annotations
                    .iter_mut()
                    .for_each(|all| all.retain(|key, _| key.starts_with("sower.dev/")));
                metadata
            };
            take(shared, *change, project, packages::secret);
        }
    }
}

fn namespace<K: Resource>(change: &Change<K>) -> Option<String> {
    match change {
        Change::Applied(object) => object.meta().namespace.clone(),
        Change::Deleted(metadata) => metadata.namespace.clone(),
        Change::Synced | Change::Failed(_) => None,
    }
}

/// `update` is given the namespace and the name.
fn take_namespaced<K: Resource<DynamicType = ()>>(
    shared: &Shared,
    change: Change<K>,
    update: fn(&mut State, &str, &str, Option<&Entry<K>>) -> Wake,
) {
    let namespace = namespace(&change).unwrap_or_default();
    take(shared, change, slim, |state, name, now| update(state, &namespace, name, now));
}

fn take_consumer<K: Resource<DynamicType = ()> + Into<Consumer>>(shared: &Shared, change: Change<K>) {
    let namespace = namespace(&change);
    take(shared, change, K::into, |state, name, now| {
        demand::consumer(state, &Reason { namespace, ..Reason::new(&K::kind(&()), name) }, now)
    });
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
                wake_sources(shared, &state, "a list was refused");
            }
            return;
        }
    };
    let (name, what) = (name.unwrap_or_default(), if now.is_some() { "changed" } else { "was deleted" });
    let mut state = shared.hub.state.write();
    let wake = update(&mut state, &name, now.as_ref());
    if state.is_complete() {
        send(shared, &state.index, wake, || format!("{kind} {name} {what}"));
        state.deleted += usize::from(now.is_none());
        if state.deleted >= SWEEP_AFTER {
            state.deleted = 0;
            sweep(shared, &state.index);
        }
    }
    drop(state);
    if let Some(version) = resource_version.and_then(|version| version.parse().ok()) {
        shared.hub.newest[kind].send_modify(|newest| *newest = (*newest).max(version));
    }
}

fn listed(shared: &Shared, kind: &'static str) {
    let mut state = shared.hub.state.write();
    if state.refused.remove(kind).is_some() {
        wake_sources(shared, &state, "a list works again");
    }
    state.listed_at = jiff::Timestamp::now();
    if state.listed.insert(kind, true).is_some() || !state.is_complete() {
        return;
    }
    tracing::info!(seeds = state.index.seeds.len(), "read the hub");
    send(shared, &state.index, everyone(&state.index), || "the hub was read".to_owned());
    shared.membership.get().inspect(|it| it.look());
}

/// They say when the hub cannot be read.
fn wake_sources(shared: &Shared, state: &State, why: &str) {
    let mut wake = Wake::default();
    wake.configurations.named.extend(state.index.configurations.keys().cloned());
    wake.registrations.named.extend(state.index.registrations.keys().cloned());
    send(shared, &state.index, wake, || why.to_owned());
}
