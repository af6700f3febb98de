//! Seeds that come, go, fail, and belong to other workers.

use serde_json::json;
use sower::sandbox::{Service, User};

use crate::rig::{Flow, Relay, Rig, config_map, failed, mentions, succeeded, workload};

#[tokio::test]
async fn seeds_come_and_go_while_sower_runs() {
    let rig = Rig::with_seeds(1).await;
    let [a, b, _] = &rig.seeds;
    rig.package("app", &config_map("app", "${seed.name}")).await;
    rig.install(&["app"]).await;
    rig.add_seed("b", &b.cluster.kubeconfig(User::Sower)).await;
    b.holds("app", "b").await;

    rig.hub.delete("Seed", "a").await;
    rig.hub.gone("Seed", "a").await;
    assert_eq!((a.list("ConfigMap").await, a.list("Secret").await), (vec![], vec![]));
    assert_eq!((rig.hub.list("Installation").await.len(), b.deletes().len()), (1, 0));

    rig.add_seed("a", &a.cluster.kubeconfig(User::Sower)).await;
    a.holds("app", "a").await;
}

#[tokio::test]
async fn a_dead_seed_says_how_to_finish_its_deletion_and_orphaned_objects_are_taken_up_again() {
    let rig = Rig::with_seeds(0).await;
    let (seed, relay) = (&rig.seeds[0], Relay::to(&rig.seeds[0].cluster).await);
    rig.add_seed("old", &relay.kubeconfig).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    let before = seed.get("ConfigMap", "app").await;

    relay.set(Flow::Cut);
    rig.hub.delete("Seed", "old").await;
    mentions(&rig.hub.stalled("Seed", "old", "Unreachable").await, &["the deletion waits", "Orphan"]);
    rig.hub.patch("Seed", "old", json!({"spec": {"deletionPolicy": "Orphan"}})).await;
    rig.hub.gone("Seed", "old").await;
    assert_eq!(rig.hub.list("Installation").await.len(), 0);

    rig.add_seed("new", &seed.cluster.kubeconfig(User::Sower)).await;
    rig.hub.ready("Installation", &rig.installation("new", "app")).await;
    assert_eq!(seed.get("ConfigMap", "app").await, before);
}

#[tokio::test]
async fn a_seed_has_one_connection_and_catches_up_after_an_outage() {
    let rig = Rig::with_seeds(0).await;
    let (seed, relay) = (&rig.seeds[0], Relay::to(&rig.seeds[0].cluster).await);
    rig.add_seed("a", &relay.kubeconfig).await;
    let web = workload("Deployment", "web", "web:1");
    rig.package("app", &(config_map("app", "1") + &web)).await;
    rig.package("unwanted", &config_map("unwanted", "1")).await;
    rig.install(&["app", "unwanted"]).await;
    assert!(seed.requests().iter().filter(|request| request.verb == "watch").count() >= 4);
    assert_eq!(relay.connections(), 1);

    relay.set(Flow::Cut);
    mentions(
        &rig.hub.stalled("Seed", "a", "Unreachable").await,
        &["cannot reach the cluster", "check that it is up"],
    );
    seed.delete("Deployment", "web").await;
    rig.package("app", &(config_map("app", "2") + &web)).await;
    rig.want(&["app"]).await;
    rig.hub.shows("Installation", &rig.installation("a", "unwanted"), "/spec/reasons", json!([])).await;
    mentions(&rig.hub.stalled("Configuration", "base", "Unreachable").await, &["Seed a"]);
    assert_eq!(rig.hub.deletes(), [""; 0]);

    relay.set(Flow::Open);
    seed.holds("app", "2").await;
    seed.shows("Deployment", "web", "/metadata/name", "web").await;
    seed.gone("ConfigMap", "unwanted").await;
}

#[tokio::test]
async fn a_seed_that_refuses_and_one_that_is_frozen_hold_up_none_of_the_other_eighteen() {
    let mut rig = Rig::with_seeds(0).await;
    let relays = [Relay::to(&rig.seeds[0].cluster).await, Relay::to(&rig.seeds[1].cluster).await];
    rig.add_many_seeds(18, &relays).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;

    relays[0].set(Flow::Cut);
    relays[1].set(Flow::Frozen);
    rig.package("app", &config_map("app", "2")).await;
    rig.many_hold(18, "app", "2").await;
    // The frozen one's calls are still open, so the others did not wait for it to give up.
    assert_eq!(rig.hub.get("Seed", "s19").await["status"]["conditions"][3]["reason"], "Connected");

    rig.start(&[]).await;
    for value in ["3", "4"] {
        rig.package("app", &config_map("app", value)).await;
        rig.many_hold(18, "app", value).await;
    }
    for seed in ["s18", "s19"] {
        rig.hub.stalled("Seed", seed, "Unreachable").await;
    }
    assert_eq!(rig.hub.get("Seed", "s0").await["status"]["installations"]["total"], 1);
}

#[tokio::test]
async fn the_hub_may_be_its_own_seed() {
    let rig = Rig::with_seeds(0).await;
    rig.grant(&["hubIsSeed"]).await;
    rig.hub.put("Seed", "hub", json!({"hub": true, "namespace": rig.ns})).await;
    rig.package("app", &config_map("app", "${seed.name}")).await;
    rig.install(&["app"]).await;
    assert_eq!(rig.hub.get("ConfigMap", "app").await["data"]["key"], "hub");
}

#[tokio::test]
async fn a_cluster_registered_twice_loses_nothing_when_the_second_seed_goes() {
    let rig = Rig::with_seeds(1).await;
    rig.package("app", &config_map("app", "${seed.name}")).await;
    rig.install(&["app"]).await;
    let before = rig.seeds[0].writes();
    rig.add_seed("twin", &rig.seeds[0].cluster.kubeconfig(User::Sower)).await;
    mentions(&rig.hub.stalled("Seed", "twin", "RegisteredTwice").await, &["Seed a has the same cluster"]);
    rig.hub.delete("Seed", "twin").await;
    rig.hub.gone("Seed", "twin").await;
    assert_eq!(rig.seeds[0].writes(), before);
}

#[tokio::test]
async fn installations_whose_seed_was_forced_away_stay_until_they_are_deleted() {
    let mut rig = Rig::with_seeds(1).await;
    let name = rig.installation("a", "app");
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    rig.stop().await;
    rig.hub.patch("Seed", "a", json!({"metadata": {"finalizers": null}})).await;
    rig.hub.delete("Seed", "a").await;

    rig.start(&[]).await;
    mentions(&rig.hub.stalled("Installation", &name, "SeedMissing").await, &["add it again"]);
    rig.hub.delete("Installation", &name).await;
    rig.hub.gone("Installation", &name).await;
    assert_eq!(rig.seeds[0].deletes(), [""; 0]);
}

#[tokio::test]
async fn each_worker_serves_its_own_seeds_and_hands_them_over() {
    let rig = Rig::with_seeds(2).await;
    let [a, b, _] = &rig.seeds;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    let worker =
        async |seed, name: &str| rig.hub.label("Seed", seed, json!({"sower.dev/worker-name": name})).await;

    worker("a", "").await;
    worker("b", "dev").await;
    rig.package("app", &config_map("app", "2")).await;
    a.holds("app", "2").await;
    let before = b.writes();
    b.delete("ConfigMap", "app").await;
    rig.package("app", &config_map("app", "3")).await;
    a.holds("app", "3").await;
    assert_eq!(b.writes(), before);
    assert_eq!(rig.hub.get("Installation", &rig.installation("b", "app")).await["metadata"]["generation"], 1);

    let dev = Service::start(rig.command(&["--worker-name=dev"]), &rig.folder.join("dev.log")).await.unwrap();
    b.holds("app", "3").await;
    let selects = |uri: &str| uri.contains("/seeds?") && uri.contains("worker-name%3Ddev");
    assert!(rig.hub.requests().iter().any(|request| request.verb == "watch" && selects(&request.uri)));
    let log = dev.output();
    assert!(
        log.contains(r#""key":"b""#) && !log.contains(r#""key":"a"#) && !log.contains(r#""key":"base""#),
        "{log}"
    );
}

#[tokio::test]
async fn a_paused_seed_or_installation_is_left_alone_and_says_that_its_deletion_waits() {
    let rig = Rig::with_seeds(3).await;
    let [a, b, c] = &rig.seeds;
    let of_b = rig.installation("b", "app");
    let pause = async |kind, name: &str, value: Option<&str>| {
        rig.hub.patch(kind, name, json!({"metadata": {"annotations": {"sower.dev/paused": value}}})).await;
    };
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    for (kind, name) in [("Seed", "a"), ("Installation", &of_b)] {
        pause(kind, name, Some("true")).await;
        rig.hub.condition(kind, name, "Reconciling", "Paused").await;
    }
    pause("Seed", "c", Some("false")).await;
    let before = [a.writes(), b.writes()];
    a.delete("ConfigMap", "app").await;
    b.delete("ConfigMap", "app").await;
    rig.package("app", &config_map("app", "2")).await;
    c.holds("app", "2").await;
    rig.hub.delete("Seed", "a").await;
    mentions(&rig.hub.condition("Seed", "a", "Reconciling", "Paused").await, &["its deletion waits"]);
    assert_eq!([a.writes(), b.writes()], before);

    pause("Seed", "a", None).await;
    pause("Installation", &of_b, None).await;
    rig.hub.gone("Seed", "a").await;
    b.holds("app", "2").await;
}

#[tokio::test]
async fn a_seed_and_its_secret_can_be_deleted_in_either_order() {
    let rig = Rig::with_seeds(2).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    for (seed, order) in rig.seeds.iter().zip([["Secret", "Seed"], ["Seed", "Secret"]]) {
        let name = seed.cluster.name();
        rig.hub.shows("Secret", name, "/metadata/finalizers", json!(["sower.dev/cleanup"])).await;
        for kind in order {
            rig.hub.delete(kind, name).await;
        }
        rig.hub.gone("Secret", name).await;
        assert_eq!((rig.hub.find("Seed", name).await, seed.find("ConfigMap", "app").await), (None, None));
    }
}

#[tokio::test]
async fn seed_remove_uninstalls_and_with_orphan_finishes_on_a_dead_cluster() {
    let rig = Rig::with_seeds(1).await;
    let relay = Relay::to(&rig.seeds[1].cluster).await;
    rig.add_seed("b", &relay.kubeconfig).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    let remove = async |arguments: &[&str]| rig.cli(&[&["seed", "remove"], arguments].concat(), "").await;

    mentions(&succeeded(remove(&["a", "--dry-run"]).await), &["/app would be uninstalled", "Secret"]);
    assert_eq!(rig.hub.get("Seed", "a").await["metadata"].get("deletionTimestamp"), None);
    mentions(&succeeded(remove(&["a"]).await), &["Seed a deleted", "/app uninstalled"]);
    assert_eq!((rig.seeds[0].find("ConfigMap", "app").await, rig.copy(0).await), (None, None));
    mentions(&failed(remove(&["a"]).await, 1), &["no Seed a"]);

    relay.set(Flow::Cut);
    let uid = rig.hub.uid("Seed", "b").await;
    rig.hub.stalled("Seed", "b", "Unreachable").await;
    mentions(&failed(remove(&["b", "--timeout=0s"]).await, 1), &["not gone yet"]);
    rig.hub.delete("Secret", "b").await;
    mentions(&rig.hub.stalled("Seed", "b", "Unreachable").await, &["sower seed remove b --orphan"]);
    mentions(&succeeded(remove(&["b", "--orphan"]).await), &["left on the cluster"]);
    mentions(&rig.hub.event(&uid, "Orphaned").await, &[&format!("app in {}", rig.ns)]);
    for secret in ["a", "b"] {
        rig.hub.gone("Secret", secret).await;
    }
    rig.seeds[1].get("ConfigMap", "app").await;
}

#[tokio::test]
async fn a_seed_that_was_never_reached_can_simply_be_deleted() {
    let rig = Rig::with_seeds(0).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.want(&["app"]).await;
    rig.hub.put("Seed", "typo", json!({"kubeconfig": {"secretName": "none"}})).await;
    rig.hub.shows("Seed", "typo", "/status/installations/total", 1).await;
    rig.hub.delete("Seed", "typo").await;
    rig.hub.gone("Seed", "typo").await;
}
