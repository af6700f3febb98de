//! One kind on the hub, without its Rust type: how its objects get from a watch, a list or a file into an index.

use std::{borrow::Cow, sync::Arc};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client, CustomResourceExt, Resource,
    api::{ApiResource, PartialObjectMeta},
    core::NamespaceResourceScope,
    runtime::watcher,
};
use sower_plan::{Entry, Index, rules::Askers};
use sower_proto::{DemandRule, ObjectMeta, Reason, Reported, names};
use sower_runtime::{Change, Decoded, Feed, Watch, from_watch_cache};

use super::mappers::demand;
use crate::{
    entry::{Kind, entry},
    requests::{Actor, Requests},
};

/// Stores one object in the index, or with `None` removes it, and says who must reconcile.
type Mapper<T> = fn(&mut Index, &Reason, Option<&Entry<T>>) -> Requests;

/// Who writes the objects of a kind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Author {
    /// `sower plan --prune` always covers such a kind.
    Users,
    /// It covers such a kind only if the files have one of its objects.
    UsersOrPrograms,
    /// It never does.
    UsersOrSower,
    /// A plan against the hub leaves such objects out of its files.
    Sower,
}

/// A kind that sower watches on the hub, built in or added.
#[derive(Clone)]
#[allow(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct HubKind {
    /// Its `kind`.
    pub name: &'static str,
    /// Where the hub serves it.
    pub resource: ApiResource,
    /// Its definition, if it is a custom kind that seeds are planned from.
    pub crd: Option<fn() -> CustomResourceDefinition>,
    /// Who writes its objects.
    pub author: Author,
    /// Whether each object is about one seed or one tenant, so that a fleet has many that are alike.
    pub is_of_one_seed: bool,
    /// Whether a deleted object waits for nothing that a plan shows.
    pub is_gone_at_once: bool,
    /// Whether its objects go into the index, which is complete only with them.
    pub(crate) is_indexed: bool,
    /// Whether its status is more than a summary, so that one from an old read must not replace it.
    pub(crate) keeps_state_in_status: bool,
    /// The actor that keeps its status, unless the mapper wakes that at every change.
    pub(crate) status_actor: Option<Actor>,
    pub(crate) page_size: u32,
    /// The field selector of its watch, which may be empty.
    pub(crate) fields: String,
    /// Whether its list may come from the hub's watch cache, which is quicker and may be a moment behind.
    pub(crate) may_lag: bool,
    is_by_worker: bool,
    typed: Arc<dyn Typed>,
}

/// What a watch on one kind reports.
pub(crate) enum WatchEvent {
    Changed(Box<Update>),
    Synced,
    Failed(watcher::Error),
}

/// With the name of its kind.
pub(crate) struct KindEvent(pub(super) &'static str, pub(super) WatchEvent);

/// One object's new state, on its way into an index.
pub struct Update {
    pub(crate) id: Reason,
    pub(crate) metadata: ObjectMeta,
    pub(crate) exists: bool,
    /// The `traceparent` in its status.
    pub(crate) status_trace: Option<String>,
    /// Why the object does not fit its type, if it does not.
    pub error: Option<String>,
    store: Box<Store>,
}

type Store = dyn Fn(&mut Index, &Reason) -> Requests + Send;

impl Update {
    /// The hub's objects that ask under the DemandRule `rule`. `changed` is the key of the only one that is new in them.
    pub(crate) fn askers(rule: &str, askers: Option<&Askers>, changed: Option<&str>) -> Self {
        let (askers, changed) = (askers.cloned(), changed.map(str::to_owned));
        Self {
            id: Reason::new(DemandRule::KIND, rule),
            metadata: ObjectMeta::default(),
            exists: askers.is_some(),
            status_trace: None,
            error: None,
            store: Box::new(move |index, id| {
                demand::askers(index, &id.name, askers.as_ref(), changed.as_deref())
            }),
        }
    }

    /// Puts it into an index that no actor reads.
    pub fn store(&self, index: &mut Index) {
        self.apply(index);
    }

    pub(crate) fn apply(&self, index: &mut Index) -> Requests {
        (self.store)(index, &self.id)
    }
}

impl HubKind {
    /// A custom kind, in all namespaces. The index keeps of each object what `project` makes of it.
    pub(super) fn new<K: Kind + Reported + CustomResourceExt, T: Send + Sync + 'static>(
        project: fn(K) -> T,
        mapper: Mapper<T>,
    ) -> Self {
        let api = |hub, _: &str| Api::all(hub);
        Self { crd: Some(K::crd), ..Self::of(Projection { api, project, mapper, status_trace: K::trace }) }
    }

    /// A kind of which only the metadata is read, and only in sower's namespace.
    pub(super) fn metadata_in_own_namespace<
        K: Kind<Scope = NamespaceResourceScope>,
        T: Send + Sync + 'static,
    >(
        project: fn(PartialObjectMeta<K>) -> T,
        mapper: Mapper<T>,
    ) -> Self {
        Self::of(Projection { api: Api::namespaced, project, mapper, status_trace: |_| None })
    }

    fn of<K: Kind, T: Send + Sync + 'static>(projection: Projection<K, T>) -> Self {
        let name = match K::kind(&()) {
            Cow::Borrowed(name) => name,
            Cow::Owned(name) => name.leak(),
        };
        let (resource, typed) = (ApiResource::erase::<K>(&()), Arc::new(projection));
        Self {
            name,
            resource,
            crd: None,
            author: Author::Users,
            is_of_one_seed: false,
            is_gone_at_once: false,
            is_indexed: true,
            keeps_state_in_status: false,
            status_actor: None,
            page_size: 500,
            fields: String::new(),
            may_lag: false,
            is_by_worker: false,
            typed,
        }
    }

    /// Its objects carry whole charts, and are listed in small pages.
    pub(super) fn bulky(self) -> Self {
        Self { page_size: 20, ..self }
    }

    /// A worker with a name watches only the objects that have its label.
    pub(super) fn by_worker(self) -> Self {
        Self { is_by_worker: true, ..self }
    }

    /// `actor` keeps its status, and is woken when that changes: it may have compared its own with an older one.
    pub(super) fn status_by(self, actor: Actor) -> Self {
        Self { status_actor: Some(actor), ..self }
    }

    pub(super) fn written_by(self, author: Author) -> Self {
        Self { author, ..self }
    }

    pub(super) fn of_one_seed(self) -> Self {
        Self { is_of_one_seed: true, ..self }
    }

    pub(super) fn gone_at_once(self) -> Self {
        Self { is_gone_at_once: true, ..self }
    }

    pub(super) fn with_state_in_status(self) -> Self {
        Self { keeps_state_in_status: true, ..self }
    }

    /// Its objects only wake actors.
    pub(super) fn unindexed(self) -> Self {
        Self { is_indexed: false, ..self }
    }

    /// The label selector for the objects that `worker` reads. Seeds' copies are there if the hub is another hub's seed.
    pub(crate) fn labels(&self, worker: &str) -> String {
        match (self.is_by_worker, worker) {
            (false, _) => String::new(),
            // No selector can say "absent or empty", and the unnamed worker sums up all seeds anyway.
            (true, "") => format!("!{}", names::COPY_LABEL),
            (true, _) => format!("{}={worker},!{}", names::WORKER_LABEL, names::COPY_LABEL),
        }
    }

    /// `sower_ns` is sower's namespace.
    pub(super) fn watch(&self, feed: &Feed<KindEvent>, hub: Client, sower_ns: &str, worker: &str) -> Watch {
        let mut config = if self.may_lag {
            from_watch_cache()
        } else {
            watcher::Config::default().page_size(self.page_size)
        };
        config.label_selector = Some(self.labels(worker)).filter(|labels| !labels.is_empty());
        config.field_selector = Some(self.fields.clone()).filter(|fields| !fields.is_empty());
        let watch = self.typed.watch(self.name, feed, hub, sower_ns, config);
        if self.name == "Installation" {
            watch.checked_by_annotation(names::WATCH_CHECK_ANNOTATION)
        } else {
            watch
        }
    }

    /// Reads one object from its JSON. Only one without sound metadata is an error.
    pub fn decode(&self, json: &str) -> serde_json::Result<Update> {
        self.typed.decode(json)
    }

    /// The deletion of the object `id`.
    pub fn deletion(&self, id: &Reason) -> Update {
        self.typed.deletion(ObjectMeta {
            name: Some(id.name.clone()),
            namespace: id.namespace.clone(),
            ..ObjectMeta::default()
        })
    }
}

/// All that needs the kind's type.
trait Typed: Send + Sync {
    fn watch(
        &self,
        name: &'static str,
        feed: &Feed<KindEvent>,
        hub: Client,
        sower_ns: &str,
        config: watcher::Config,
    ) -> Watch;
    fn decode(&self, json: &str) -> serde_json::Result<Update>;
    fn deletion(&self, metadata: ObjectMeta) -> Update;
}

struct Projection<K, T> {
    api: fn(Client, &str) -> Api<Decoded<K>>,
    project: fn(K) -> T,
    mapper: Mapper<T>,
    status_trace: fn(&K) -> Option<&str>,
}

impl<K: Kind, T: Send + Sync + 'static> Projection<K, T> {
    fn applied(&self, mut object: Decoded<K>) -> Update {
        let metadata = object.meta_mut();
        metadata.managed_fields = None;
        metadata
            .annotations
            .take_if(|all| all.remove(names::WATCH_CHECK_ANNOTATION).is_some() && all.is_empty());
        let status_trace = object.0.as_ref().ok().and_then(self.status_trace).map(str::to_owned);
        let (metadata, entry) = (object.meta().clone(), entry(object, self.project));
        Update { status_trace, ..self.update(metadata, Some(entry)) }
    }

    fn update(&self, metadata: ObjectMeta, now: Option<Entry<T>>) -> Update {
        let mapper = self.mapper;
        Update {
            id: Reason::of::<K>(&metadata),
            metadata,
            exists: now.is_some(),
            status_trace: None,
            error: now.as_ref().and_then(|entry| Some(entry.as_ref().err()?.error.clone())),
            store: Box::new(move |index, id| mapper(index, id, now.as_ref())),
        }
    }
}

impl<K: Kind, T: Send + Sync + 'static> Typed for Projection<K, T> {
    fn watch(
        &self,
        name: &'static str,
        feed: &Feed<KindEvent>,
        hub: Client,
        sower_ns: &str,
        config: watcher::Config,
    ) -> Watch {
        let projection = Self { ..*self };
        feed.watch((self.api)(hub, sower_ns), config, move |change| {
            let event = match change {
                Change::Applied(object) => WatchEvent::Changed(projection.applied(object).into()),
                Change::Deleted(metadata) => WatchEvent::Changed(projection.deletion(*metadata).into()),
                Change::Synced => WatchEvent::Synced,
                Change::Failed(error) => WatchEvent::Failed(error),
            };
            KindEvent(name, event)
        })
    }

    fn decode(&self, json: &str) -> serde_json::Result<Update> {
        serde_json::from_str(json).map(|object| self.applied(object))
    }

    fn deletion(&self, metadata: ObjectMeta) -> Update {
        self.update(metadata, None)
    }
}
