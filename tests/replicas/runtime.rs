//! The actor runtime, fed by real watches.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, CustomResource, ResourceExt, runtime::watcher};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sower::{
    Selection, SourceKind, Status,
    proto::{Install, Seed},
    sandbox::User,
};
use sower_deliver::connect::{self, Allowed, seed_client};
use sower_fleet::{Additions, Fleet, Settings};
use sower_runtime::{ActorType, Cause, Change, Family, Feed, Next, Pass, Runtime, Watch};
use tokio::sync::{Semaphore, watch};

use crate::rig::{Flow, Relay, Rig, config_map, eventually, mentions};

/// Hands each change of a namespace's ConfigMaps to `observe`.
struct Watching {
    client: Client,
    namespace: String,
    observe: Arc<dyn Fn(Change<ConfigMap>) + Send + Sync>,
}

impl ActorType for Watching {
    const NAME: &str = "watching";
    type State = Option<(Watch, Feed<Change<ConfigMap>>)>;

    async fn reconcile(&self, pass: &Pass, state: &mut Self::State) -> anyhow::Result<Next> {
        let observe = self.observe.clone();
        let feed = pass.scope().feed(move |change| observe(change)).await?;
        let api = Api::namespaced(self.client.clone(), &self.namespace);
        *state = Some((feed.watch(api, watcher::Config::default(), |change| change), feed));
        Ok(Next::Idle)
    }
}

async fn watch_with(
    client: Client,
    namespace: &str,
    observe: impl Fn(Change<ConfigMap>) + Send + Sync + 'static,
) -> Runtime {
    let (runtime, family) = (Runtime::start().await.unwrap(), Family::default());
    let watching = Watching { client, namespace: namespace.to_owned(), observe: Arc::new(observe) };
    runtime.register(&family, watching).await.unwrap();
    family.wake("it", &Cause::new("start"));
    runtime
}

/// Each pass takes one permit, and counts the wake-ups that were folded into it.
struct Slow(Arc<Semaphore>, Arc<AtomicU64>);

impl ActorType for Slow {
    const NAME: &str = "slow";
    type State = ();

    async fn reconcile(&self, pass: &Pass, (): &mut ()) -> anyhow::Result<Next> {
        self.0.acquire().await?.forget();
        self.1.fetch_add(pass.causes().count(), Ordering::SeqCst);
        Ok(Next::Idle)
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn ten_thousand_watch_events_for_one_actor_cause_a_handful_of_passes() {
    const EVENTS: u64 = 10_000;
    let rig = Rig::idle().await;
    let cluster = &rig.seeds[0];
    cluster.create_namespace(&rig.ns).await;
    let (family, permits, causes) =
        (Family::default(), Arc::new(Semaphore::new(0)), Arc::new(AtomicU64::new(0)));
    let (woken, seen, synced) = (family.clone(), watch::Sender::new(0), watch::Sender::new(false));
    let (mut seen_so_far, mut is_synced) = (seen.subscribe(), synced.subscribe());
    let runtime =
        watch_with(cluster.cluster.client(User::Admin).unwrap(), &rig.ns, move |change| match change {
            Change::Applied(_) => {
                woken.wake("one", &Cause::new("a ConfigMap changed"));
                seen.send_modify(|seen| *seen += 1);
            }
            _ => drop(synced.send_replace(true)),
        })
        .await;
    runtime.register(&family, Slow(permits.clone(), causes.clone())).await.unwrap();
    is_synced.wait_for(|synced| *synced).await.unwrap();

    // Each object is new, so none is lost even if the watch has to list again. The actor ends one pass
    // for each 2,500 of them.
    for batch in 0..4 {
        let writes = futures::stream::iter(0..EVENTS / 4);
        writes
            .for_each_concurrent(32, async |n| cluster.apply(&config_map(&format!("c{batch}-{n}"), "")).await)
            .await;
        permits.add_permits(1);
    }
    seen_so_far.wait_for(|seen| *seen >= EVENTS).await.unwrap();
    permits.add_permits(1_000_000);
    let stats = eventually(async || family.stats("one").filter(|stats| !stats.busy).ok_or("busy")).await;
    assert!(causes.load(Ordering::SeqCst) >= EVENTS && stats.passes <= 6, "{stats:?}");
}

#[tokio::test]
async fn a_delete_that_the_watch_missed_is_reported_after_the_relist() {
    let rig = Rig::idle().await;
    let (cluster, relay) = (&rig.seeds[0], Relay::to(&rig.seeds[0].cluster).await);
    cluster.create_namespace(&rig.ns).await;
    cluster.apply(&(config_map("goes", "") + &config_map("stays", ""))).await;
    let log = Arc::new(Mutex::new(Vec::new()));
    let seen = log.clone();
    let _runtime = watch_with(
        seed_client(relay.kubeconfig.as_bytes(), &Allowed::default()).unwrap(),
        &rig.ns,
        move |change| {
            seen.lock().unwrap().push(match change {
                Change::Applied(object) => format!("+{}", object.name_any()),
                Change::Deleted(metadata) => format!("-{}", metadata.name.unwrap()),
                Change::Synced => "synced".to_owned(),
                Change::Failed(_) => "failed".to_owned(),
            });
        },
    )
    .await;
    let last_is = async |what: &str| {
        eventually(async || log.lock().unwrap().last().filter(|last| *last == what).map(drop).ok_or(what))
            .await;
    };
    last_is("synced").await;
    relay.set(Flow::Cut);
    last_is("failed").await;
    cluster.delete("ConfigMap", "goes").await;
    relay.set(Flow::Open);
    last_is("synced").await;

    let mut log = log.lock().unwrap().clone();
    log.dedup();
    assert_eq!(log, ["+goes", "+stays", "synced", "failed", "+stays", "-goes", "synced"]);
}

#[tokio::test]
async fn a_call_to_a_frozen_server_ends_at_its_deadline() {
    let rig = Rig::idle().await;
    let relay = Relay::to(&rig.seeds[0].cluster).await;
    let kubeconfig = kube::config::Kubeconfig::from_yaml(&relay.kubeconfig).unwrap();
    let client = connect::client(kubeconfig.try_into().unwrap(), Duration::from_secs(1)).unwrap();
    eventually(async || client.apiserver_version().await).await;
    relay.set(Flow::Frozen);
    let error = client.apiserver_version().await.unwrap_err();
    assert_eq!(sower_deliver::explain(&error), "no answer within 1s");
}

/// A source with a bug that only seed `a` meets.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Bug", status = "Status")]
struct BugSpec {}

/// The planner contains a source's panic. This payload panics again when it is dropped, which reaches the actor.
struct Uncontained;

impl Drop for Uncontained {
    fn drop(&mut self) {
        panic!("a planted bug");
    }
}

impl SourceKind for Bug {
    fn selects(&self, seed: &Seed) -> Selection {
        if seed.name_any() == "a" {
            std::panic::panic_any(Uncontained);
        }
        Selection::No("it wants nothing".to_owned())
    }

    fn installs(&self, _: &Seed) -> Vec<Install> {
        Vec::new()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_panic_in_one_seeds_actor_restarts_it_and_no_other() {
    let rig = Rig::idle().await;
    let [a, b, _] = &rig.seeds;
    let (runtime, mut additions) = (Runtime::start().await.unwrap(), Additions::default());
    additions.add_source::<Bug>();
    let settings = Settings { namespace: rig.ns.clone(), additions, ..Settings::default() };
    let fleet = Fleet::start(&runtime, rig.config(), settings).await.unwrap();
    let relay = Relay::to(&b.cluster).await;
    rig.add_seed("a", &a.cluster.kubeconfig(User::Sower)).await;
    rig.add_seed("b", &relay.kubeconfig).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;

    rig.hub.know("example.com/v1", "Bug", false);
    rig.hub.apply("{apiVersion: example.com/v1, kind: Bug, metadata: {name: bug}, spec: {}}").await;
    assert_eq!(fleet.enqueue_all_seeds("a test").await, 2);
    mentions(&rig.hub.stalled("Seed", "a", "ActorCrashing").await, &["a planted bug"]);
    rig.package("app", &config_map("app", "2")).await;
    b.holds("app", "2").await;

    rig.hub.stalled("Bug", "bug", "ActorCrashing").await;
    rig.hub.delete("Bug", "bug").await;
    a.holds("app", "2").await;
    rig.hub.ready("Seed", "a").await;
    a.patch("ConfigMap", "app", json!({"data": {"key": "drift"}})).await;
    a.holds("app", "2").await;
    let [of_a, of_b] = ["a", "b"].map(|seed| fleet.seeds().stats(seed).unwrap().restarts);
    assert!(of_a >= 3 && of_b == 0, "{of_a} {of_b}");
    assert_eq!((relay.connections(), a.deletes().len()), (1, 0));
    assert!(runtime.drain(Duration::from_mins(1)).await);
}
