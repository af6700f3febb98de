//! Which objects on a seed keep an extension in use.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use kube::{
    Api, Resource, ResourceExt,
    api::{DynamicObject, ListParams},
    runtime::watcher,
};
use parking_lot::Mutex;
use sower_deliver::{Cluster, Failure, GroupKind, Kind, ObjectId};
use sower_proto::{Installation, Need, ObjectMeta, Provided, condition::Verdict, names::TYPE_LABEL};
use sower_runtime::{Cause, Change, Decoded, Family, Feed, Scope, Watch};

/// One watch for each kind that an extension on the seed provides. Unlike the watches on what was
/// delivered, they see everyone's objects.
pub(crate) struct Census {
    cluster: Arc<Cluster>,
    feed: Feed<Event>,
    table: Arc<Mutex<Table>>,
}

/// The number of a watch, and what it saw.
type Event = (u64, Change<DynamicObject>);
type Users = BTreeMap<ObjectId, User>;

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
struct User {
    /// As `Need::type_name` has it.
    type_: Option<String>,
    /// Whether that is from its label, and not from a `spec.type` that may mean something else.
    is_labelled: bool,
    /// The field managers that have applied it.
    appliers: Vec<String>,
}

impl Census {
    pub(super) async fn start(
        scope: &Scope,
        cluster: Arc<Cluster>,
        installations: Family,
    ) -> anyhow::Result<Self> {
        let table = Arc::new(Mutex::new(Table::default()));
        let fed = table.clone();
        let feed = scope.feed(move |event| fed.lock().observe(event, &installations)).await?;
        Ok(Self { cluster, feed, table })
    }

    /// The `Required` condition of `installation`, which is woken when that may have changed.
    /// With `afresh`, it comes from live reads alone. `registered` is all that any Registration provides.
    pub(crate) async fn required(
        &self,
        installation: &Installation,
        registered: &[Need],
        afresh: bool,
    ) -> Result<Verdict, Failure> {
        let (spec, name) = (&installation.spec, installation.name_any());
        let own = self.cluster.manager(&spec.namespace, &spec.name);
        let (mut holders, mut kinds) = (BTreeSet::new(), Vec::new());
        for provided in spec.provides() {
            for kind in self.cluster.kinds_of(provided, afresh && kinds.is_empty()).await? {
                let holding = |users: &Users| {
                    let holding = users.iter().filter(|(_, user)| user.holds(provided, registered, &own));
                    holding.map(|(id, _)| id.clone()).collect::<Vec<_>>()
                };
                let watched = self.follow(&name, &kind, holding).filter(|_| !afresh);
                holders.extend(match watched {
                    Some(watched) => watched,
                    None => holding(&self.list(&kind).await?),
                });
                kinds.push(kind);
            }
        }
        self.keep_following(&name, &kinds);
        Ok(match (holders.first(), holders.len()) {
            (None, _) => {
                Verdict::reconciling("Unused", "the seed has no object of a kind and type that it provides")
            }
            (Some(only), 1) => Verdict::ready("InUse", format!("{only} needs it")),
            (Some(first), all) => Verdict::ready("InUse", format!("{first} and {} more need it", all - 1)),
        })
    }

    /// Ends the watches that only `installation` had, but for those on `kinds`.
    pub(crate) fn keep_following(&self, installation: &str, kinds: &[Arc<Kind>]) {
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
        let (mut users, mut page) = (Users::new(), ListParams::default().labels(selector(kind)).limit(500));
        loop {
            let listed = self.api(kind).list(&page).await;
            let listed = listed
                .map_err(|error| Failure::request(&format!("list {}", kind.resource.plural), &error))?;
            users.extend(
                listed.iter().map(|object| (id(kind.group_kind(), object.meta()), User::new(object))),
            );
            page.continue_token = listed.metadata.continue_.filter(|token| !token.is_empty());
            if page.continue_token.is_none() {
                return Ok(users);
            }
        }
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
    fn observe(&mut self, (number, change): Event, installations: &Family) {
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
            counted.followers.iter().for_each(|name| installations.wake(name, &cause));
        }
    }
}

impl User {
    fn new(object: &Decoded<DynamicObject>) -> Self {
        let in_spec = object.0.as_ref().ok().and_then(|it| it.data["spec"]["type"].as_str());
        let type_ = object.labels().get(TYPE_LABEL).map(String::as_str).or(in_spec);
        let applied = object.managed_fields().iter().filter(|it| it.operation.as_deref() == Some("Apply"));
        Self {
            type_: type_.map(|it| Need::new("", it).type_name()),
            is_labelled: object.labels().contains_key(TYPE_LABEL),
            appliers: applied.filter_map(|it| it.manager.clone()).collect(),
        }
    }

    /// One that is not known to be of another type counts, unless its kind was only guessed from its name.
    /// What the extension ships itself, as the manager `own`, does not.
    fn holds(&self, provided: &Provided, registered: &[Need], own: &str) -> bool {
        let is_of = |need: &Need| need.kind == provided.need.kind && self.type_ == Some(need.type_name());
        let is_another = self.is_labelled || registered.iter().any(is_of);
        let fits = is_of(&provided.need) || (provided.api_version.is_some() && !is_another);
        fits && !self.appliers.iter().any(|it| it == own)
    }
}
