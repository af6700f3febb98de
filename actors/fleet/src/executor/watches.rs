//! Watches on what was delivered to one seed: one for each kind in use, across all namespaces.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Weak},
};

use kube::{Api, Client, Resource, api::DynamicObject, core::PartialObjectMeta, runtime::watcher};
use parking_lot::Mutex;
use sower_deliver::{Cluster, GroupKind, Kind, ObjectId, Observed, SecretNames, Watches};
use sower_proto::{MetaExt, ObjectMeta, push};
use sower_runtime::{Cause, Change, Decoded, Feed, Scope, Watch, from_watch_cache};
use tokio::sync::watch;

use crate::protocol::{News, Wake, Whom};

pub(crate) struct SeedWatches {
    client: Client,
    label: String,
    /// Then nothing is watched: the seed reports, and its objects are read when they are needed.
    pushes: bool,
    feed: Feed<Event>,
    table: Arc<Mutex<Table>>,
}

/// The watches of each seed that has a link, which is where its pushed events go.
#[derive(Default)]
pub(crate) struct LinkedSeeds(Mutex<HashMap<String, Weak<SeedWatches>>>);

impl LinkedSeeds {
    pub(crate) fn insert(&self, seed: &str, watches: &Arc<SeedWatches>) {
        let mut all = self.0.lock();
        if all.len() == all.capacity() {
            all.retain(|_, watches| watches.strong_count() > 0);
        }
        all.insert(seed.to_owned(), Arc::downgrade(watches));
    }

    pub(crate) fn get(&self, seed: &str) -> Option<Arc<SeedWatches>> {
        self.0.lock().get(seed)?.upgrade()
    }
}

struct Event {
    kind: Arc<GroupKind>,
    /// Tells a watch's last events from those of its successor.
    watch: u64,
    change: Change<DynamicObject>,
}

#[derive(Clone, PartialEq, Eq)]
enum Follower {
    /// The seed actor, which follows its sower namespace and the copies there.
    Seed,
    Installation(Arc<str>),
}

struct Table {
    seed: String,
    secret_names: SecretNames,
    actors: Arc<dyn Wake>,
    kinds: HashMap<GroupKind, Watched>,
    followed: HashMap<ObjectId, Followed>,
    watches_started: u64,
}

#[derive(Default)]
struct Followed {
    by: Vec<Follower>,
    /// Whether every change matters, and not only those that `Observed` shows.
    closely: bool,
    /// The object as it was when it went.
    last: Option<Box<Observed>>,
}

struct Watched {
    number: u64,
    version: String,
    listing: watch::Sender<Listing>,
    objects: HashMap<ObjectId, Observed>,
    _watch: Watch,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Listing {
    Pending,
    Complete,
    Broken,
}

impl SeedWatches {
    pub(crate) async fn start(
        scope: &Scope,
        cluster: &Cluster,
        seed: &str,
        actors: Arc<dyn Wake>,
        pushes: bool,
    ) -> anyhow::Result<Self> {
        let table = Arc::new(Mutex::new(Table {
            seed: seed.to_owned(),
            secret_names: cluster.secret_names().clone(),
            actors,
            kinds: HashMap::new(),
            followed: HashMap::new(),
            watches_started: 0,
        }));
        let fed = table.clone();
        let feed = scope.feed(move |event| fed.lock().observe(event)).await?;
        Ok(Self { client: cluster.client().clone(), label: cluster.label().to_owned(), pushes, feed, table })
    }

    pub(crate) fn pushes(&self) -> bool {
        self.pushes
    }

    /// Wakes those whom an event from the seed concerns.
    pub(crate) fn pushed(&self, push::Event { watched, kind, .. }: push::Event, cause: &Cause) {
        let kind = GroupKind { group: kind.group, kind: kind.kind };
        let id = ObjectId { kind, namespace: watched.namespace, name: watched.name };
        let table = self.table.lock();
        if id.name.is_empty() {
            table.actors.wake(Whom::Seed(News::AllChanged), cause);
        }
        let (followers, cause) = match table.followed.get(&id) {
            Some(it) => (it.by.clone(), cause.saying(table.on_seed(&format!("{id} was reported")))),
            // The seed chooses these words, so they stay out of logs and traces.
            None => (vec![Follower::Seed], cause.clone()),
        };
        table.tell_of(&followers, &cause);
    }

    /// The watches as one Installation uses them.
    pub(crate) fn of(&self, installation: &str) -> Following<'_> {
        Following { watches: self, follower: Follower::Installation(installation.into()) }
    }

    /// Ends the seed actor's interest in the objects that are not `wanted`.
    pub(crate) fn retain_for_seed(&self, wanted: &dyn Fn(&ObjectId) -> bool) {
        Following { watches: self, follower: Follower::Seed }.retain(wanted);
    }

    pub(crate) async fn follow_for_seed(&self, (kind, id): (Kind, ObjectId)) {
        let following = Following { watches: self, follower: Follower::Seed };
        following.follow(&kind, vec![id.clone()]).await;
        following.follow_closely(&id);
    }

    /// Has the seed actor look at the cluster's APIs.
    pub(crate) fn apis_changed(&self) {
        self.table
            .lock()
            .actors
            .wake(Whom::Seed(News::ApisChanged), &Cause::new("a CRD or an APIService was written"));
    }

    fn watch(&self, table: &mut Table, kind: &Kind) -> watch::Receiver<Listing> {
        let key = kind.group_kind();
        // One version serves for all, until the cluster stops serving that one.
        let usable = |watched: &&Watched| {
            watched.version == kind.resource.version || *watched.listing.borrow() != Listing::Broken
        };
        if let Some(watched) = table.kinds.get(&key).filter(usable) {
            return watched.listing.subscribe();
        }
        // The followers of a watch that is replaced must wait for the new one's list too.
        if table.kinds.contains_key(&key) {
            table.wake_kind(&key, "is served in another version");
        }
        table.watches_started += 1;
        let (number, tag) = (table.watches_started, Arc::new(key.clone()));
        let (client, config) = (self.client.clone(), from_watch_cache().labels(&self.label));
        let event = move |change| Event { kind: tag.clone(), watch: number, change };
        let watch = match key.is_plain_data() {
            true => {
                self.feed.watch(Api::all_with(client, &kind.resource), config, move |change: Change<_>| {
                    event(change.map(bare))
                })
            }
            false => self.feed.watch(Api::all_with(client, &kind.resource), config, event),
        };
        let (listing, receiver) = watch::channel(Listing::Pending);
        let version = kind.resource.version.clone();
        table.kinds.insert(key, Watched { number, version, listing, objects: HashMap::new(), _watch: watch });
        receiver
    }
}

fn bare(PartialObjectMeta { metadata, .. }: PartialObjectMeta<DynamicObject>) -> DynamicObject {
    DynamicObject { types: None, metadata, data: serde_json::Value::Null }
}

impl Table {
    fn observe(&mut self, Event { kind, watch, change }: Event) {
        let Some(watched) = self.kinds.get_mut(&kind).filter(|watched| watched.number == watch) else {
            return;
        };
        let id = |metadata: &ObjectMeta| ObjectId {
            kind: (*kind).clone(),
            namespace: metadata.namespace.clone().unwrap_or_default(),
            name: metadata.name().to_owned(),
        };
        match change {
            Change::Applied(Decoded(Ok(object))) => {
                let (id, now) = (id(&object.metadata), Observed::new(&kind, &object));
                let matters = watched.objects.get(&id).is_none_or(|before| now.differs_from(before));
                let is_echo = now.is_new_content(watched.objects.get(&id));
                watched.objects.insert(id.clone(), now);
                self.followed.entry(id.clone()).and_modify(|followed| followed.last = None);
                // Whoever follows it is still waiting for the first list, and reads it then.
                let is_pending = *watched.listing.borrow() == Listing::Pending;
                match (is_pending, is_echo) {
                    (true, _) => {}
                    (_, true) => self.echo(&id),
                    _ => self.wake(&id, matters, "changed"),
                }
            }
            Change::Applied(unreadable) => {
                watched.objects.remove(&id(unreadable.meta()));
                self.wake(&id(unreadable.meta()), true, "changed");
            }
            Change::Deleted(metadata) => {
                let id = id(&metadata);
                // After a relist, what was last seen of it may be old.
                let last = watched.objects.remove(&id).filter(|_| metadata.resource_version.is_some());
                self.followed.entry(id.clone()).and_modify(|followed| followed.last = last.map(Box::new));
                self.wake(&id, true, "was deleted");
            }
            Change::Synced => {
                if watched.listing.send_replace(Listing::Complete) == Listing::Broken {
                    self.wake_kind(&kind, "can be watched again");
                }
            }
            Change::Failed(error) => {
                watched.listing.send_replace(Listing::Broken);
                self.broke(&kind, &error);
            }
        }
    }

    fn broke(&self, kind: &GroupKind, error: &watcher::Error) {
        use watcher::Error::{InitialListFailed, WatchError, WatchStartFailed};
        let code = match error {
            InitialListFailed(kube::Error::Api(status))
            | WatchStartFailed(kube::Error::Api(status))
            | WatchError(status) => status.code,
            _ => 0,
        };
        match code {
            // Its version expired, which is routine.
            410 => {}
            // The kind cannot be watched. Its followers read it instead, at the pace of the retries.
            403..=405 => {
                tracing::warn!(seed = self.seed, kind = kind.kind, %error, "cannot watch a kind; polling it");
                self.wake_kind(kind, "cannot be watched");
            }
            _ => {
                tracing::debug!(seed = self.seed, kind = kind.kind, %error, "a watch broke");
                self.actors.wake(
                    Whom::Seed(News::InDoubt),
                    &Cause::observed(format!("a watch on {} broke", self.seed)),
                );
            }
        }
    }

    fn wake_kind(&self, kind: &GroupKind, what: &str) {
        let followed = self.followed.iter().filter(|(id, _)| id.kind == *kind);
        let followers: Vec<_> = followed.flat_map(|(_, followed)| followed.by.clone()).collect();
        self.tell(&followers, || format!("{} {what}", kind.kind));
    }

    fn wake(&self, id: &ObjectId, matters: bool, what: &str) {
        let followed = self.followed.get(id).filter(|followed| matters || followed.closely);
        self.tell(&followed.map(|followed| followed.by.clone()).unwrap_or_default(), || {
            format!("{id} {what}")
        });
    }

    /// Passes on what is most likely sower's own write. That has its span already, and needs no trace of its own.
    fn echo(&self, id: &ObjectId) {
        let followers = self.followed.get(id).map(|it| it.by.clone()).unwrap_or_default();
        self.tell_of(&followers, &Cause::untraced(&self.on_seed(&format!("{id} was applied"))));
    }

    fn tell(&self, followers: &[Follower], what: impl FnOnce() -> String) {
        if !followers.is_empty() {
            self.tell_of(followers, &Cause::observed(self.on_seed(&what())));
        }
    }

    /// The words of a cause, which go into logs and spans.
    fn on_seed(&self, what: &str) -> String {
        format!("{} on {}", self.secret_names.conceal(what), self.seed)
    }

    fn tell_of(&self, followers: &[Follower], cause: &Cause) {
        for follower in followers {
            let whom = match follower {
                Follower::Installation(name) => Whom::Installation(name.clone()),
                Follower::Seed => Whom::Seed(News::OwnChanged),
            };
            self.actors.wake(whom, cause);
        }
    }
}

/// One follower's use of a seed's watches.
pub(crate) struct Following<'a> {
    watches: &'a SeedWatches,
    follower: Follower,
}

impl Watches for Following<'_> {
    async fn follow(&self, kind: &Kind, objects: Vec<ObjectId>) {
        let mut listing = {
            let mut table = self.watches.table.lock();
            for id in objects {
                let followers = &mut table.followed.entry(id).or_default().by;
                if !followers.contains(&self.follower) {
                    followers.push(self.follower.clone());
                }
            }
            if self.watches.pushes {
                return;
            }
            self.watches.watch(&mut table, kind)
        };
        // An error means that the watch was replaced; `get` then says nothing, which is safe.
        let _ = listing.wait_for(|listing| *listing != Listing::Pending).await;
    }

    fn follow_closely(&self, id: &ObjectId) {
        self.watches.table.lock().followed.entry(id.clone()).and_modify(|followed| followed.closely = true);
    }

    fn last(&self, id: &ObjectId) -> Option<Observed> {
        self.watches.table.lock().followed.get(id)?.last.as_deref().cloned()
    }

    fn retain(&self, wanted: &dyn Fn(&ObjectId) -> bool) {
        let Table { followed, kinds, .. } = &mut *self.watches.table.lock();
        followed.retain(|id, Followed { by, .. }| {
            by.retain(|follower| *follower != self.follower || wanted(id));
            !by.is_empty()
        });
        let used: HashSet<_> = followed.keys().map(|id| &id.kind).collect();
        kinds.retain(|kind, _| used.contains(kind));
    }

    fn get(&self, id: &ObjectId) -> Option<Observed> {
        let table = self.watches.table.lock();
        let watched =
            table.kinds.get(&id.kind).filter(|watched| *watched.listing.borrow() == Listing::Complete)?;
        watched.objects.get(id).cloned()
    }
}
