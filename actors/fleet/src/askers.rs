//! Reads the objects of one DemandRule, on the hub or on a seed. Nothing is written to them.

use std::{collections::BTreeSet, sync::Arc};

use kube::{
    Api, Client, Resource,
    api::{ApiResource, DynamicObject, ListParams},
    runtime::watcher,
};
use parking_lot::Mutex;
use serde_json::json;
use sower_deliver::{Failure, lasting_kind};
use sower_plan::rules::{Ask, Askers, RuleInfo};
use sower_proto::{
    WatchedKind, Where,
    condition::{Phase, Verdict},
    names, stalled,
};
use sower_runtime::{Change, Decoded, Feed, Scope, Watch, list_each};

use crate::entry::key;

/// These objects may be large, and a page is held whole.
const PAGE: u32 = 200;

/// Where the objects of `rule` are served. An error that is `Stalled` will not pass by itself.
async fn find(client: &Client, rule: &RuleInfo) -> Result<ApiResource, Verdict> {
    let WatchedKind { api_version, kind, .. } = &rule.rule.spec.watch;
    let (group, version) = names::split_api_version(api_version);
    lasting_kind(client, group, &[version], kind).await.map_err(|failure| failure.0)
}

fn ask(rule: &RuleInfo, object: Decoded<DynamicObject>) -> (String, Option<Ask>) {
    (
        key(object.meta()),
        object.0.map_or_else(|bad| Some(Ask::unreadable(&bad.error)), |it| rule.ask(json!(it))),
    )
}

fn list_failed(rule: &RuleInfo, resource: &ApiResource, error: &kube::Error) -> Verdict {
    let why = Failure::request(&format!("list {}", resource.plural), error).0;
    match (why.code(), rule.rule.spec.where_) {
        (sower_proto::ConditionReason::Forbidden, Where::Hub) => {
            stalled!(Forbidden, "{}; the chart's rbac.demand grants that", why.message)
        }
        _ => Verdict::stalled(why.reason, why.message),
    }
}

/// The objects as they are now.
pub(crate) async fn read(client: &Client, rule: &RuleInfo) -> Askers {
    let mut askers = Askers::new(rule);
    let listed = async {
        let resource = find(client, rule).await?;
        let params = ListParams::default().labels(&rule.rule.spec.watch.selector.to_string()).limit(PAGE);
        let add = |object| {
            let (key, ask) = ask(rule, object);
            askers.set(&key, ask);
        };
        let listed = list_each(&Api::all_with(client.clone(), &resource), params, add).await;
        listed.map_err(|error| list_failed(rule, &resource, &error))?;
        // The objects may have gone with their CRD meanwhile.
        find(client, rule).await
    };
    askers.unknown = listed.await.err();
    askers
}

/// How the objects have changed.
pub(crate) enum Changed<'a> {
    All,
    /// The one with this key, and whether it still exists.
    One(&'a str, bool),
    /// Not yet: one has gone, perhaps with its CRD. It counts until [`AskerWatch::check`] has looked.
    CheckDue,
}

type OnChange = Box<dyn Fn(&Askers, Changed<'_>) + Send>;

/// Keeps the objects of one rule up to date, until it is dropped.
pub(crate) struct AskerWatch {
    pub(crate) rule: Arc<RuleInfo>,
    table: Arc<Mutex<Table>>,
    feed: Feed<(u64, Event)>,
    watch: Option<Watch>,
}

enum Event {
    Applied(String, Option<Ask>),
    Deleted(String),
    Synced,
    ListFailed(Verdict),
    /// A watch has broken, which is routine.
    Relisting,
}

struct Table {
    /// Tells a watch's last events from those of its successor.
    number: u64,
    /// `None` until the first list has ended or failed.
    known: Option<Askers>,
    /// What a new watch has listed so far.
    listing: Option<Askers>,
    /// Those that have been deleted since the last check began.
    gone: BTreeSet<String>,
    /// Those that had been before.
    checking: BTreeSet<String>,
    on_change: OnChange,
}

impl AskerWatch {
    /// `on_change` is called only when an expression's result has changed. The watch begins at the first check.
    pub(crate) async fn new(scope: &Scope, rule: Arc<RuleInfo>, on_change: OnChange) -> anyhow::Result<Self> {
        let (number, known, listing, gone, checking) = Default::default();
        let table = Arc::new(Mutex::new(Table { number, known, listing, gone, checking, on_change }));
        let (fed, of) = (table.clone(), rule.clone());
        let feed = scope.feed(move |(number, event)| fed.lock().take(&of, number, event)).await?;
        // A kind that cannot be listed must not keep shards from changing hands.
        Ok(Self { rule, table, feed: feed.without_freshness(), watch: None })
    }

    /// Asks whether the kind is served, and starts or ends the watch. Returns whether there is one.
    pub(crate) async fn check(&mut self, client: &Client) -> bool {
        self.table.lock().begin_check();
        let found = find(client, &self.rule).await;
        let gone = std::mem::take(&mut self.table.lock().checking);
        match found {
            Ok(resource) if self.watch.is_none() => self.watch = Some(self.start(client, resource)),
            Ok(_) => gone.iter().for_each(|key| self.table.lock().set(key, None, false)),
            Err(why) if why.phase == Phase::Stalled || self.watch.is_none() || !gone.is_empty() => {
                let mut table = self.table.lock();
                (self.watch, table.number, table.gone) = (None, table.number + 1, BTreeSet::new());
                table.set_unknown(&self.rule, Some(Verdict::stalled(why.reason, why.message)));
            }
            Err(_) => {}
        }
        self.watch.is_some()
    }

    pub(crate) fn known(&self) -> Option<Askers> {
        self.table.lock().known.clone()
    }

    fn start(&self, client: &Client, resource: ApiResource) -> Watch {
        let (rule, mut table) = (self.rule.clone(), self.table.lock());
        table.listing = Some(Askers::new(&rule));
        let (number, api) = (table.number, Api::all_with(client.clone(), &resource));
        let config =
            watcher::Config::default().labels(&rule.rule.spec.watch.selector.to_string()).page_size(PAGE);
        self.feed.watch(api, config, move |change| {
            let event = match change {
                Change::Applied(object) => {
                    let (key, ask) = ask(&rule, object);
                    Event::Applied(key, ask)
                }
                Change::Deleted(metadata) => Event::Deleted(key(&metadata)),
                Change::Synced => Event::Synced,
                Change::Failed(watcher::Error::InitialListFailed(error)) => {
                    Event::ListFailed(list_failed(&rule, &resource, &error))
                }
                Change::Failed(_) => Event::Relisting,
            };
            (number, event)
        })
    }
}

impl Table {
    fn take(&mut self, rule: &RuleInfo, number: u64, event: Event) {
        match event {
            _ if number != self.number => {}
            Event::Applied(key, ask) => {
                self.gone.remove(&key);
                self.checking.remove(&key);
                self.set(&key, ask, true);
            }
            Event::Deleted(key) => match self.known.as_ref().filter(|_| self.listing.is_none()) {
                Some(known) if known.has(&key) => {
                    self.gone.insert(key);
                    (self.on_change)(known, Changed::CheckDue);
                }
                _ => self.set(&key, None, false),
            },
            Event::Synced => match self.listing.take() {
                Some(listed) => (self.on_change)(self.known.insert(listed), Changed::All),
                None => self.set_unknown(rule, None),
            },
            Event::ListFailed(why) => self.set_unknown(rule, Some(why)),
            Event::Relisting => {}
        }
    }

    fn begin_check(&mut self) {
        self.checking.append(&mut self.gone);
    }

    fn set(&mut self, key: &str, ask: Option<Ask>, exists: bool) {
        if let Some(listing) = &mut self.listing {
            listing.set(key, ask);
        } else if let Some(known) = &mut self.known
            && known.set(key, ask)
        {
            (self.on_change)(known, Changed::One(key, exists));
        }
    }

    /// What was known to ask goes on asking.
    fn set_unknown(&mut self, rule: &RuleInfo, why: Option<Verdict>) {
        let known = self.known.get_or_insert_with(|| Askers::new(rule));
        if known.unknown != why {
            known.unknown = why;
            (self.on_change)(known, Changed::All);
        }
    }
}
