//! Puts each watch event into the index, and tells those whom it concerns.

use k8s_openapi::api::core::v1::Secret;
use kube::{Resource, core::PartialObjectMeta, runtime::watcher};
use sower_deliver::explain;
use sower_plan::{AddedObject, Consumer, Entry, PackageInfo, RegistrationInfo, RevisionInfo};
use sower_proto::{Inquiry, ObjectMeta, Reason, Reported};
use sower_runtime::{Change, trace};

use super::{
    Hub, State, change_of,
    concern::{Wake, added, configuration, demand, installation, modules, packages, placing, seed},
    origin::Origin,
    read::{entry, slim},
    watcher::Event,
};

/// Whom the watches on the hub serve.
pub(crate) trait Audience: Send + Sync + 'static {
    fn hub(&self) -> &Hub;

    /// sower's namespace, and the name of the worker whose Seeds are watched. An empty one stands for all.
    fn scope(&self) -> (&str, &str);

    fn hear(&self, state: &mut State, news: News);
}

pub(crate) enum News {
    /// An object has changed or gone, in an index that is complete.
    Changed {
        wake: Box<Wake>,
        origin: Origin,
        what: String,
        is_gone: bool,
    },
    /// The index has just become complete.
    Read,
    /// The hub has refused a list, or no longer does.
    Access(&'static str),
    /// An object of this kind is going, or its watch has broken. Either may be because its CRD was deleted.
    Loss(&'static str),
    Inquiry(Box<Change<PartialObjectMeta<Inquiry>>>),
}

pub(super) fn observe(to: &dyn Audience, event: Event) {
    match event {
        Event::Seed(change) => take_own(to, *change, slim, seed),
        Event::Configuration(change) => take_own(to, *change, slim, configuration),
        Event::Package(change) => take_own(to, *change, |it| PackageInfo::from(&it), packages::package),
        Event::Revision(change) => take_own(to, *change, |it| RevisionInfo::from(&it), packages::revision),
        Event::Installation(change) => take_own(to, *change, slim, installation),
        Event::Registration(change) => take_own(to, *change, RegistrationInfo::from, demand::registration),
        Event::Shoot(change) => take_consumer(to, *change),
        Event::Bucket(change) => take_consumer(to, *change),
        Event::Entry(change) => take_consumer(to, *change),
        Event::Template(change) => take_own(to, *change, slim, modules::template),
        Event::Set(change) => take_own(to, *change, slim, modules::set),
        Event::Watcher(change) => take_own(to, *change, slim, modules::watcher),
        Event::Placement(change) => take_namespaced(to, *change, placing::placement),
        Event::Assignment(change) => take_namespaced(to, *change, placing::assignment),
        Event::Strategy(change) => take_namespaced(to, *change, placing::strategy),
        Event::Added(take) => take(to),
        Event::Inquiry(change) => to.hear(&mut to.hub().state.write(), News::Inquiry(change)),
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
            take(to, *change, |_| None, project, packages::secret);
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
fn take_namespaced<K: Reported>(
    to: &dyn Audience,
    change: Change<K>,
    update: fn(&mut State, &str, &str, Option<&Entry<K>>) -> Wake,
) {
    let namespace = namespace(&change).unwrap_or_default();
    take_own(to, change, slim, |state, name, now| update(state, &namespace, name, now));
}

fn take_consumer<K: Reported + Into<Consumer>>(to: &dyn Audience, change: Change<K>) {
    let namespace = namespace(&change);
    take_own(to, change, K::into, |state, name, now| {
        demand::consumer(state, &Reason { namespace, ..Reason::new(&K::kind(&()), name) }, now)
    });
}

pub(crate) fn take_added<K: Reported>(to: &dyn Audience, change: Change<K>, project: fn(K) -> AddedObject) {
    take_own(to, change, project, |state, name, now| added(state, &K::kind(&()), name, now));
}

fn take_own<K: Reported, T>(
    to: &dyn Audience,
    change: Change<K>,
    project: impl FnOnce(K) -> T,
    update: impl FnOnce(&mut State, &str, Option<&Entry<T>>) -> Wake,
) {
    take(to, change, K::trace, project, update);
}

/// `update` stores the projection of an object, or `None` for one that is gone.
fn take<K: Resource<DynamicType = ()>, T>(
    to: &dyn Audience,
    change: Change<K>,
    status_trace: fn(&K) -> Option<&str>,
    project: impl FnOnce(K) -> T,
    update: impl FnOnce(&mut State, &str, Option<&Entry<T>>) -> Wake,
) {
    let hub = to.hub();
    let Some((&kind, newest)) = hub.newest.get_key_value(&*K::kind(&())) else { return };
    let identify = |metadata: &ObjectMeta, of_status: Option<&str>, exists| {
        let origin =
            trace::is_on().then(|| hub.state.write().origins.trace(kind, metadata, of_status, exists));
        (
            metadata.name.clone().unwrap_or_default(),
            metadata.resource_version.clone(),
            origin.unwrap_or_default(),
        )
    };
    let is_loss = match &change {
        Change::Applied(object) => object.meta().deletion_timestamp.is_some(),
        Change::Deleted(_) | Change::Failed(_) => true,
        Change::Synced => false,
    };
    if is_loss {
        to.hear(&mut hub.state.write(), News::Loss(kind));
    }
    let ((name, version, origin), now) = match change {
        Change::Applied(object) => {
            let identity = identify(object.meta(), object.0.as_ref().ok().and_then(status_trace), true);
            (identity, Some(entry(object, project)))
        }
        Change::Deleted(metadata) => (identify(&metadata, None, false), None),
        Change::Synced => return listed(to, kind),
        Change::Failed(error) => {
            tracing::warn!(kind, %error, "a watch on the hub broke; it lists again");
            let mut state = hub.state.write();
            state.listed.entry(kind).and_modify(|works| *works = false);
            if let watcher::Error::InitialListFailed(error @ kube::Error::Api(_)) = &error {
                state.refused.insert(kind, explain(error));
                to.hear(&mut state, News::Access("a list was refused"));
            }
            return;
        }
    };
    let mut state = hub.state.write();
    let wake = update(&mut state, &name, now.as_ref()).into();
    if state.is_complete() {
        let what = change_of(kind, &name, now.is_some());
        to.hear(&mut state, News::Changed { wake, origin, what, is_gone: now.is_none() });
    }
    drop(state);
    if let Some(version) = version.and_then(|version| version.parse().ok()) {
        newest.send_modify(|newest| *newest = (*newest).max(version));
    }
}

fn listed(to: &dyn Audience, kind: &'static str) {
    let mut state = to.hub().state.write();
    if state.refused.remove(kind).is_some() {
        to.hear(&mut state, News::Access("a list works again"));
    }
    state.listed_at = jiff::Timestamp::now();
    if state.listed.insert(kind, true).is_none() && state.is_complete() {
        to.hear(&mut state, News::Read);
    }
}
