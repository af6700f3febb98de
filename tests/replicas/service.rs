//! `sower run` as a process: its start, its routes and its stop.

use serde_json::json;
use sower::sandbox::{Signal, User};

use crate::rig::{Flow, Relay, Rig, config_map, eventually};

#[tokio::test]
async fn crds_are_installed_and_upgraded_but_never_written_over_newer_ones() {
    let mut rig = Rig::idle().await;
    let kubeconfig = rig.seeds[2].cluster.kubeconfig(User::Sower);
    assert_eq!(rig.seeds[2].find("CustomResourceDefinition", "packages.sower.dev").await, None);
    rig.start_against(&kubeconfig).await;
    rig.seeds[2].get("Namespace", &rig.ns).await;
    let stamp = |version: &str| json!({"sower.dev/version": version, "sower.dev/schema": "another"});
    for (crd, version) in [("installations.sower.dev", "99.0.0"), ("packages.sower.dev", "0.0.1")] {
        rig.seeds[2]
            .patch("CustomResourceDefinition", crd, json!({"metadata": {"annotations": stamp(version)}}))
            .await;
    }

    rig.start_against(&kubeconfig).await;
    for ours in sower::proto::crds() {
        let name = ours.metadata.name.unwrap();
        let expected = if name == "installations.sower.dev" {
            stamp("99.0.0")
        } else {
            json!(ours.metadata.annotations)
        };
        assert_eq!(
            rig.seeds[2].get("CustomResourceDefinition", &name).await["metadata"]["annotations"],
            expected
        );
    }
}

#[tokio::test]
async fn readiness_follows_the_hub_and_what_changed_meanwhile_is_caught_up() {
    let mut rig = Rig::with_seeds(1).await;
    let relay = Relay::to(&rig.hub.cluster).await;
    rig.start_against(&relay.kubeconfig).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    let readyz = async |code| {
        eventually(async || rig.sower().get("/readyz").await.filter(|answer| *answer == code).ok_or(code))
            .await
    };

    relay.set(Flow::Cut);
    readyz(503).await;
    assert_eq!(rig.sower().get("/healthz").await, Some(200));
    rig.hub.delete("Configuration", "base").await;
    relay.set(Flow::Open);
    readyz(200).await;
    rig.seeds[0].gone("ConfigMap", "app").await;
}

/// Leaves sower with a delivery in flight to a frozen seed.
async fn in_mid_delivery(drain_timeout: &str) -> (Rig, Relay) {
    let mut rig = Rig::idle().await;
    rig.start(&["--drain-timeout", drain_timeout]).await;
    let relay = Relay::to(&rig.seeds[0].cluster).await;
    rig.add_seed("a", &relay.kubeconfig).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    let begun = || rig.log().into_iter().filter(|line| line["message"] == "preparing a release").count();
    let before = begun();
    relay.set(Flow::Frozen);
    rig.package("app", &config_map("app", "2")).await;
    eventually(async || (begun() > before).then_some(()).ok_or("not begun")).await;
    (rig, relay)
}

#[tokio::test]
async fn sigterm_lets_the_work_in_flight_finish() {
    let (rig, relay) = in_mid_delivery("1h").await;
    rig.sower().signal(Signal::TERM).unwrap();
    eventually(async || rig.sower().get("/readyz").await.filter(|code| *code == 503).ok_or("ready")).await;
    relay.set(Flow::Open);
    rig.stop().await;
    assert_eq!(rig.log().pop().unwrap()["finished"], true);
    assert_eq!(rig.seeds[0].get("ConfigMap", "app").await["data"]["key"], "2");
}

#[tokio::test]
async fn the_drain_has_a_deadline_and_the_next_start_finishes_the_work() {
    let (mut rig, relay) = in_mid_delivery("100ms").await;
    rig.stop().await;
    assert_eq!(rig.log().iter().rfind(|line| line["message"] == "stopped").unwrap()["finished"], false);
    relay.set(Flow::Open);
    rig.start(&[]).await;
    rig.seeds[0].holds("app", "2").await;
}
