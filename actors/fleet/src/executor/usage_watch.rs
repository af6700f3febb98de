//! The objects on a seed that may keep an extension or a module in use.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use kube::{
    Api, Resource, ResourceExt,
    api::{DynamicObject, ListParams},
    runtime::watcher,
};
use parking_lot::Mutex;
use sower_deliver::{Cluster, Failure, GroupKind, Kind, ObjectId};
use sower_proto::{MetaExt, Need, ObjectMeta, names::TYPE_LABEL};
use sower_runtime::{Cause, Change, Decoded, Feed, Scope, Watch, list_each};

use crate::protocol::{Wake, Whom};

/// One watch for each kind that an extension on the seed provides, or a module that is going. Unlike the watches on what was
/// delivered, they see everyone's objects.
pub(super) struct UsageWatch {
    cluster: Arc<Cluster>,
    feed: Feed<Event>,
    table: Arc<Mutex<Table>>,
    watches: bool,
}

/// The number of a watch, and what it saw.
type Event = (u64, Change<DynamicObject>);
pub(super) type Users = BTreeMap<ObjectId, User>;

#[derive(Default)]
struct Table {
    watches: HashMap<u64, Counted>,
    started: u64,
}

struct Counted {
    kind: Arc<Kind>,
    followers: HashSet<String>,
    is_complete: bool,
    users: Users,
    _watch: Watch,
}

#[derive(Clone, PartialEq)]
pub(super) struct User {
    pub(super) uid: Option<String>,
    /// As `Need::type_name` has it.
    pub(super) type_: Option<String>,
    /// Whether that is from its label, and not from a `spec.type` that may mean something else.
    pub(super) is_labelled: bool,
    /// The field managers that have applied it.
    pub(super) appliers: Vec<String>,
    pub(super) finalizers: Vec<String>,
    pub(super) is_owned: bool,
    pub(super) is_deleting: bool,
}

impl UsageWatch {
    pub(super) async fn start(
        scope: &Scope,
        cluster: Arc<Cluster>,
        actors: Arc<dyn Wake>,
        watches: bool,
    ) -> anyhow::Result<Self> {
        let table = Arc::new(Mutex::new(Table::default()));
        let fed = table.clone();
        let feed = scope.feed(move |event| fed.lock().observe(event, &*actors)).await?;
        Ok(Self { cluster, feed, table, watches })
    }

    /// What `read` makes of the objects of `kind`. `installation` is woken when they change, unless the
    /// seed is not watched. With `afresh`, they come from a live read.
    pub(super) async fn count<R>(
        &self,
        installation: &str,
        kind: &Arc<Kind>,
        afresh: bool,
        read: impl Fn(&Users) -> R,
    ) -> Result<R, Failure> {
        match self.watches.then(|| self.follow(installation, kind, &read)).flatten().filter(|_| !afresh) {
            Some(watched) => Ok(watched),
            None => Ok(read(&self.list(kind).await?)),
        }
    }

    /// Ends the watches that only `installation` had, but for those on `kinds`.
    pub(super) fn keep_following(&self, installation: &str, kinds: &[Arc<Kind>]) {
        self.table.lock().watches.retain(|_, counted| {
            if !kinds.contains(&counted.kind) {
                counted.followers.remove(installation);
            }
            !counted.followers.is_empty()
        });
    }

    /// Gives `None` unless the watch on `kind` has listed it, and works.
    fn follow<R>(&self, installation: &str, kind: &Arc<Kind>, read: impl FnOnce(&Users) -> R) -> Option<R> {
        let Table { watches, started } = &mut *self.table.lock();
        let known = watches.iter().find(|(_, counted)| counted.kind == *kind).map(|(number, _)| *number);
        *started += u64::from(known.is_none());
        let number = known.unwrap_or(*started);
        let counted = watches.entry(number).or_insert_with(|| {
            let config = watcher::Config::default().labels(selector(kind));
            let watch = self.feed.watch(self.api(kind), config, move |change| (number, change));
            let (followers, users) = Default::default();
            Counted { kind: kind.clone(), followers, is_complete: false, users, _watch: watch }
        });
        counted.followers.insert(installation.to_owned());
        counted.is_complete.then(|| read(&counted.users))
    }

    async fn list(&self, kind: &Kind) -> Result<Users, Failure> {
        let mut users = Users::new();
        let add =
            |object: Decoded<_>| drop(users.insert(id(kind.group_kind(), object.meta()), User::new(&object)));
        let listed = list_each(&self.api(kind), ListParams::default().labels(selector(kind)), add).await;
        listed
            .map(|()| users)
            .map_err(|error| Failure::request(&format!("list {}", kind.resource.plural), &error))
    }

    fn api(&self, kind: &Kind) -> Api<Decoded<DynamicObject>> {
        Api::all_with(self.cluster.client().clone(), &kind.resource)
    }
}

/// Every cluster has objects of the built-in kinds, so of those only the labelled ones count.
fn selector(kind: &Kind) -> &'static str {
    if kind.group_kind().is_custom() { "" } else { TYPE_LABEL }
}

fn id(kind: GroupKind, metadata: &ObjectMeta) -> ObjectId {
    let [namespace, name] = [&metadata.namespace, &metadata.name].map(|it| it.clone().unwrap_or_default());
    ObjectId { kind, namespace, name }
}

impl Table {
    fn observe(&mut self, (number, change): Event, actors: &dyn Wake) {
        let Some(counted) = self.watches.get_mut(&number) else { return };
        let kind = counted.kind.group_kind();
        let matters = match change {
            Change::Applied(object) => {
                let user = User::new(&object);
                counted.users.insert(id(kind, object.meta()), user.clone()) != Some(user)
                    && counted.is_complete
            }
            Change::Deleted(metadata) => {
                counted.users.remove(&id(kind, &metadata)).is_some() && counted.is_complete
            }
            // While it fails, its followers list instead, at the pace of its retries.
            Change::Synced | Change::Failed(_) => {
                counted.is_complete = matches!(change, Change::Synced);
                true
            }
        };
        if matters {
            let cause = Cause::observed(format!("the {} on the seed changed", counted.kind.resource.plural));
            counted
                .followers
                .iter()
                .for_each(|name| actors.wake(Whom::Installation(name.as_str().into()), &cause));
        }
    }
}

impl User {
    fn new(object: &Decoded<DynamicObject>) -> Self {
        let in_spec = object.0.as_ref().ok().and_then(|object| object.data["spec"]["type"].as_str());
        let type_ = object.labels().get(TYPE_LABEL).map(String::as_str).or(in_spec);
        let applied =
            object.managed_fields().iter().filter(|managed| managed.operation.as_deref() == Some("Apply"));
        Self {
            type_: type_.map(|name| Need::new("", name).type_name()),
            uid: object.uid(),
            finalizers: object.finalizers().to_vec(),
            is_owned: !object.owner_references().is_empty(),
            is_deleting: object.meta().is_deleting(),
            is_labelled: object.labels().contains_key(TYPE_LABEL),
            appliers: applied.filter_map(|it| it.manager.clone()).collect(),
        }
    }
}
