//! An actor type of another program's, which has no code for shards.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, ResourceExt, runtime::watcher};
use sower_deliver::connect::{Allowed, seed_client};
use sower_runtime::{
    ActorType, Cause, Change, Family, Feed, Fence, Membership, Next, Pass, Replica, Runtime, Watch,
};

use crate::rig::{Flow, Relay, Rig, config_map, eventually, mentions};

const CHECK: &str = "example.com/check";

type Names = Arc<Mutex<Vec<String>>>;

/// Keeps the names of the ConfigMaps in a namespace.
struct Indexer(Client, String, Names);

impl ActorType for Indexer {
    const NAME: &str = "indexer";
    type State = Option<(Feed<Change<ConfigMap>>, Watch)>;

    async fn reconcile(&self, pass: &Pass, state: &mut Self::State) -> anyhow::Result<Next> {
        let names = self.2.clone();
        let observe = move |change| match change {
            Change::<ConfigMap>::Applied(object) => names.lock().unwrap().push(object.name_any()),
            Change::Synced => names.lock().unwrap().push("synced".into()),
            _ => {}
        };
        let feed = pass.scope().feed(observe).await?;
        let watch = feed.watch(Api::namespaced(self.0.clone(), &self.1), watcher::Config::default(), |it| it);
        *state = Some((feed, watch.checked_by_annotation(CHECK)));
        Ok(Next::Idle)
    }
}

/// An epoch, and the names in the index.
type Seen = (u64, Vec<String>);

/// Notes its epoch and what the index has, and then never ends its pass.
#[derive(Clone, Default)]
struct Stuck {
    index: Names,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl ActorType for Stuck {
    const NAME: &str = "stuck";
    type State = ();

    async fn reconcile(&self, pass: &Pass, (): &mut ()) -> anyhow::Result<Next> {
        self.seen.lock().unwrap().push((pass.scope().epoch(), self.index.lock().unwrap().clone()));
        std::future::pending().await
    }
}

async fn join(rig: &Rig, runtime: &Runtime, name: &str, stuck: &Stuck) -> (Membership, Family) {
    let replica = Replica {
        hub: rig.config(),
        namespace: rig.ns.clone(),
        name: name.into(),
        worker: String::new(),
        address: String::new(),
        lease: Duration::from_secs(5),
        fence: Fence::default(),
        load: Box::new(|| Some(vec!["x".into(), "y".into()])),
    };
    let (membership, family) = (runtime.join(replica).await.unwrap(), Family::default());
    runtime.register(&family, stuck.clone()).await.unwrap();
    for key in ["x", "y"] {
        family.wake(key, &Cause::new("a test"));
    }
    (membership, family)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pass_that_never_ends_is_cut_short_and_its_heir_begins_only_with_watches_that_have_caught_up() {
    let rig = Rig::idle().await;
    hand_over(&rig).await;
    assert_eq!(requests_for_config_maps(&rig), (0, true));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_heir_checks_its_watch_of_many_objects_by_a_write_and_not_by_a_list() {
    let rig = Rig::idle().await;
    let many: Vec<_> = (0..510).map(|number| config_map(&format!("c{number}"), "1")).collect();
    futures::future::join_all(many.chunks(50).map(async |some| rig.hub.apply(&some.join("\n---\n")).await))
        .await;
    hand_over(&rig).await;
    assert!(matches!(requests_for_config_maps(&rig), (1.., false)));
    let first = rig.hub.get("ConfigMap", "c0").await;
    assert!(first["metadata"]["annotations"][CHECK].is_string(), "{first}");
}

/// How many were writes, and whether any was a list by which a watch is checked.
fn requests_for_config_maps(rig: &Rig) -> (usize, bool) {
    let mut all = rig.hub.requests();
    all.retain(|request| request.uri.contains("/configmaps"));
    (all.iter().filter(|it| it.is_write()).count(), all.iter().any(|it| it.uri.contains("limit=400")))
}

/// Has a second replica take a stuck actor from the first, while its watch lacks a change.
async fn hand_over(rig: &Rig) {
    let (first, old) = (Runtime::start().await.unwrap(), Stuck::default());
    let (of_first, family) = join(rig, &first, "first", &old).await;
    eventually(async || (old.seen.lock().unwrap().len() == 2).then_some(()).ok_or("not begun")).await;

    let (second, heir, relay) =
        (Runtime::start().await.unwrap(), Stuck::default(), Relay::to(&rig.hub.cluster).await);
    let (indexers, client) =
        (Family::default(), seed_client(relay.kubeconfig.as_bytes(), &Allowed::default()).unwrap());
    second.register_local(&indexers, Indexer(client, rig.ns.clone(), heir.index.clone())).await.unwrap();
    indexers.wake("index", &Cause::new("a test"));
    eventually(async || heir.index.lock().unwrap().contains(&"synced".into()).then_some(()).ok_or("listing"))
        .await;
    relay.set(Flow::Frozen);
    rig.hub.apply(&config_map("late", "1")).await;

    let (of_second, _) = join(rig, &second, "second", &heir).await;
    let is_moved = |key: &&str| of_second.owner("", key).is_some_and(|peer| peer.name == "second");
    let moved = eventually(async || ["x", "y"].into_iter().find(is_moved).ok_or("not moved")).await;
    assert_eq!((family.stats(moved), family.count()), (None, 1));
    let renewed = async || rig.hub.get("Lease", "sower.second").await["spec"]["renewTime"].take();
    let before = renewed().await;
    eventually(async || (renewed().await != before).then_some(()).ok_or("not renewed")).await;
    relay.set(Flow::Open);

    let (epoch, index) = eventually(async || heir.seen.lock().unwrap().pop().ok_or("not begun")).await;
    let earlier = old.seen.lock().unwrap()[0].0;
    assert!(index.contains(&"late".into()) && epoch > earlier, "{index:?}");
    of_second.confirm(moved, epoch).await.unwrap();
    mentions(&of_first.confirm(moved, earlier).await.unwrap_err().to_string(), &["no longer has the shard"]);
}
