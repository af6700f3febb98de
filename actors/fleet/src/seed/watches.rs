//! Watches on what was delivered to one seed: one for each kind in use, across all namespaces.

use std::{
    collections::{HashMap, HashSet},
    mem,
    sync::Arc,
};

use kube::{Api, Client, Resource, api::DynamicObject, runtime::watcher};
use parking_lot::Mutex;
use sower_deliver::{Cluster, GroupKind, Kind, ObjectId, Observed, Watches};
use sower_proto::ObjectMeta;
use sower_runtime::{Cause, Change, Decoded, Family, Feed, Scope, Watch};
use tokio::sync::watch;

pub(crate) struct SeedWatches {
    client: Client,
    label: String,
    feed: Feed<Event>,
    table: Arc<Mutex<Table>>,
}

struct Event {
    kind: Arc<GroupKind>,
    /// Tells a watch's last events from those of its successor.
    watch: u64,
    change: Change<DynamicObject>,
}

#[derive(Clone, PartialEq, Eq)]
enum Follower {
    /// The seed actor, which follows its sower namespace.
    Seed,
    Installation(Arc<str>),
}

struct Table {
    seed: String,
    seeds: Family,
    installations: Family,
    kinds: HashMap<GroupKind, Watched>,
    followers: HashMap<ObjectId, Vec<Follower>>,
    watches_started: u64,
    /// A watch broke in a way that suggests that the cluster is gone.
    in_doubt: bool,
    home_changed: bool,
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
    pub(super) async fn start(
        scope: &Scope,
        cluster: &Cluster,
        seed: &str,
        seeds: &Family,
        installations: &Family,
    ) -> anyhow::Result<Self> {
        let table = Arc::new(Mutex::new(Table {
            seed: seed.to_owned(),
            seeds: seeds.clone(),
            installations: installations.clone(),
            kinds: HashMap::new(),
            followers: HashMap::new(),
            watches_started: 0,
            in_doubt: false,
            home_changed: false,
        }));
        let fed = table.clone();
        let feed = scope.feed(move |event| fed.lock().observe(event)).await?;
        Ok(Self { client: cluster.client().clone(), label: cluster.label().to_owned(), feed, table })
    }

    /// The watches as one Installation uses them.
    pub(crate) fn of(&self, installation: &str) -> Following<'_> {
        Following { watches: self, follower: Follower::Installation(installation.into()) }
    }

    pub(super) async fn follow_home(&self, (kind, id): (Kind, ObjectId)) {
        Following { watches: self, follower: Follower::Seed }.follow(&kind, vec![id]).await;
    }

    pub(super) fn take_doubt(&self) -> bool {
        mem::take(&mut self.table.lock().in_doubt)
    }

    pub(super) fn take_home_change(&self) -> bool {
        mem::take(&mut self.table.lock().home_changed)
    }

    fn watch(&self, table: &mut Table, kind: &Kind) -> watch::Receiver<Listing> {
        let key = kind.group_kind();
        // One version serves for all, until the cluster stops serving that one.
        let usable =
            |it: &&Watched| it.version == kind.resource.version || *it.listing.borrow() != Listing::Broken;
        if let Some(watched) = table.kinds.get(&key).filter(usable) {
            return watched.listing.subscribe();
        }
        // The followers of a watch that is replaced must wait for the new one's list too.
        if table.kinds.contains_key(&key) {
            table.wake_kind(&key, "is served in another version");
        }
        table.watches_started += 1;
        let (number, tag) = (table.watches_started, Arc::new(key.clone()));
        let api = Api::all_with(self.client.clone(), &kind.resource);
        let config = watcher::Config::default().labels(&self.label);
        let watch =
            self.feed.watch(api, config, move |change| Event { kind: tag.clone(), watch: number, change });
        let (listing, receiver) = watch::channel(Listing::Pending);
        let version = kind.resource.version.clone();
        table.kinds.insert(key, Watched { number, version, listing, objects: HashMap::new(), _watch: watch });
        receiver
    }
}

impl Table {
    fn observe(&mut self, Event { kind, watch, change }: Event) {
        let Some(watched) = self.kinds.get_mut(&kind).filter(|watched| watched.number == watch) else {
            return;
        };
        let id = |metadata: &ObjectMeta| ObjectId {
            kind: (*kind).clone(),
            namespace: metadata.namespace.clone().unwrap_or_default(),
            name: metadata.name.clone().unwrap_or_default(),
        };
        match change {
            Change::Applied(Decoded(Ok(object))) => {
                let (id, now) = (id(&object.metadata), Observed::new(&kind, &object));
                let matters = watched.objects.get(&id).is_none_or(|before| now.differs_from(before));
                watched.objects.insert(id.clone(), now);
                // Whoever follows it is still waiting for the first list, and reads it then.
                if *watched.listing.borrow() != Listing::Pending {
                    self.wake(&id, matters, "changed");
                }
            }
            Change::Applied(unreadable) => self.forget(&id(unreadable.meta()), "changed"),
            Change::Deleted(metadata) => self.forget(&id(&metadata), "was deleted"),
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

    fn broke(&mut self, kind: &GroupKind, error: &watcher::Error) {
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
                self.in_doubt = true;
                self.seeds.wake(&self.seed, &Cause::observed(format!("a watch on {} broke", self.seed)));
            }
        }
    }

    fn forget(&mut self, id: &ObjectId, what: &str) {
        self.kinds.get_mut(&id.kind).map(|watched| watched.objects.remove(id));
        self.wake(id, true, what);
    }

    fn wake_kind(&mut self, kind: &GroupKind, what: &str) {
        let mut followers: Vec<_> =
            self.followers.iter().filter(|(id, _)| id.kind == *kind).flat_map(|(_, it)| it.clone()).collect();
        followers.dedup();
        self.tell(&followers, || format!("{} {what}", kind.kind));
    }

    /// The seed actor cares for labels, which `matters` does not cover.
    fn wake(&mut self, id: &ObjectId, matters: bool, what: &str) {
        let followers = self.followers.get(id).into_iter().flatten();
        let followers: Vec<_> = followers.filter(|it| matters || **it == Follower::Seed).cloned().collect();
        self.tell(&followers, || format!("{id} {what}"));
    }

    fn tell(&mut self, followers: &[Follower], what: impl FnOnce() -> String) {
        if followers.is_empty() {
            return;
        }
        let cause = Cause::observed(format!("{} on {}", what(), self.seed));
        for follower in followers {
            match follower {
                Follower::Installation(name) => self.installations.wake(name, &cause),
                Follower::Seed => {
                    self.home_changed = true;
                    self.seeds.wake(&self.seed, &cause);
                }
            }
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
                let followers = table.followers.entry(id).or_default();
                if !followers.contains(&self.follower) {
                    followers.push(self.follower.clone());
                }
            }
            self.watches.watch(&mut table, kind)
        };
        // An error means that the watch was replaced; `get` then says nothing, which is safe.
        let _ = listing.wait_for(|listing| *listing != Listing::Pending).await;
    }

    fn retain(&self, wanted: &dyn Fn(&ObjectId) -> bool) {
        let Table { followers, kinds, .. } = &mut *self.watches.table.lock();
        followers.retain(|id, followers| {
            followers.retain(|follower| *follower != self.follower || wanted(id));
            !followers.is_empty()
        });
        let used: HashSet<_> = followers.keys().map(|id| &id.kind).collect();
        kinds.retain(|kind, _| used.contains(kind));
    }

    fn get(&self, id: &ObjectId) -> Option<Observed> {
        let table = self.watches.table.lock();
        let watched = table.kinds.get(&id.kind).filter(|it| *it.listing.borrow() == Listing::Complete)?;
        watched.objects.get(id).cloned()
    }
}
