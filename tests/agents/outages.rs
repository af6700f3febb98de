//! What an agent does while the hub is away.

use serde_json::json;
use sower::sandbox::{Process, Signal, User};

use super::{identity, read_json};
use crate::rig::{Flow, Kube, Relay, Rig, config_map, eventually, logs, record_in, records};

async fn drift(seed: &Kube, name: &str) {
    seed.patch("ConfigMap", name, json!({"data": {"key": "drift"}})).await;
}

#[tokio::test]
async fn without_the_hub_it_repairs_also_after_a_restart_and_deletes_nothing() {
    let mut rig = Rig::for_agents(&[]).await;
    let agent = rig.join(&rig.seeds[0]).await;
    let frozen = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "data": {"key": "1"},
        "metadata": {"name": "frozen", "annotations": {"sower.dev/recreate": "true"}},
    });
    rig.package("frozen", &frozen.to_string()).await;
    for name in ["app", "paused"] {
        rig.package(name, &config_map(name, "1")).await;
    }
    rig.install(&["app", "frozen", "paused"]).await;
    let pause = json!({"metadata": {"annotations": {"sower.dev/paused": "true"}}});
    rig.hub.patch("Installation", &rig.installation("a", "paused"), pause).await;
    let told = json!({"AllBut": [[rig.ns, "paused"]]});
    eventually(async || {
        Some(identity(&rig.seeds[0]).await["repairs"].take()).filter(|it| *it == told).ok_or("untold")
    })
    .await;

    rig.stop().await;
    let seed = &rig.seeds[0];
    seed.delete("ConfigMap", "app").await;
    seed.holds("app", "1").await;
    drop(agent);
    drift(seed, "app").await;
    drift(seed, "paused").await;
    // Only a delete could repair this one.
    seed.patch("ConfigMap", "frozen", json!({"data": {"key": "drift"}, "immutable": true})).await;
    let agent = rig.spawn_agent(rig.agent_command(seed, None));
    seed.holds("app", "1").await;
    logs(&agent, "nothing is deleted without the hub").await;
    assert_eq!(seed.get("ConfigMap", "paused").await["data"]["key"], "drift");
    assert_eq!(seed.deletes(), [""; 0]);

    rig.start(&[]).await;
    rig.seeds[0].holds("frozen", "1").await;
}

#[tokio::test]
async fn an_uninstall_that_the_hub_s_end_has_cut_short_is_not_undone() {
    let rig = Rig::for_agents(&[]).await;
    let (seed, agent) = (&rig.seeds[0], rig.join(&rig.seeds[0]).await);
    rig.package("app", &(config_map("gone", "1") + &config_map("slow", "1"))).await;
    rig.package("other", &config_map("other", "1")).await;
    rig.install(&["app", "other"]).await;
    seed.patch("ConfigMap", "slow", json!({"metadata": {"finalizers": ["example.com/never"]}})).await;
    rig.want(&["other"]).await;
    rig.hub.waits_for("Installation", &rig.installation("a", "app"), "example.com/never").await;
    let phases: Vec<_> =
        records(seed).await.iter().map(|it| record_in(it)["progress"]["phase"].take()).collect();
    assert_eq!(phases.iter().filter(|phase| **phase == "Done").count(), 1, "{phases:?}");

    rig.stop().await;
    logs(&agent, "repairing from the records").await;
    drift(seed, "other").await;
    seed.holds("other", "1").await;
    assert_eq!(seed.find("ConfigMap", "gone").await, None);
}

#[tokio::test]
async fn a_restart_of_the_hub_writes_nothing_and_a_paused_seed_is_not_repaired() {
    let mut rig = Rig::for_agents(&[]).await;
    let agent = rig.join(&rig.seeds[0]).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    rig.assert_at_rest(&[]).await;

    rig.hub.patch("Seed", "a", json!({"metadata": {"annotations": {"sower.dev/paused": "true"}}})).await;
    eventually(async || {
        Some(identity(&rig.seeds[0]).await).filter(|it| it["repairs"] == "Nothing").ok_or("untold")
    })
    .await;
    drop(agent);
    rig.stop().await;
    drift(&rig.seeds[0], "app").await;
    let agent = rig.spawn_agent(rig.agent_command(&rig.seeds[0], None));
    logs(&agent, "repairing nothing").await;
    assert_eq!(rig.seeds[0].get("ConfigMap", "app").await["data"]["key"], "drift");
}

/// An agent on the first cluster, and its way to the hub.
async fn behind_a_relay(rig: &Rig) -> (Process, Relay) {
    let (file, relay) =
        (rig.invite("a", &[]).await, Relay::to_address(rig.listener().parse().unwrap()).await);
    let mut join = read_json(&file);
    join["url"] = format!("https://{}", relay.address).into();
    std::fs::write(&file, join.to_string()).unwrap();
    (rig.spawn_agent(rig.agent_command(&rig.seeds[0], Some(&file))), relay)
}

#[tokio::test]
async fn an_agent_on_a_dead_node_holds_up_neither_other_seeds_nor_its_successor() {
    let rig = Rig::for_agents(&[]).await;
    let agents = [rig.join(&rig.seeds[0]).await, rig.join(&rig.seeds[1]).await];
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    agents[0].signal(Signal::STOP).unwrap();
    rig.package("app", &config_map("app", "2")).await;
    rig.seeds[1].holds("app", "2").await;
    let successor = rig.spawn_agent(rig.agent_command(&rig.seeds[0], None));
    rig.seeds[0].holds("app", "2").await;
    assert!(!successor.output().contains("another agent"));
}

#[tokio::test]
async fn a_hub_that_has_forgotten_an_add_on_has_it_left_alone() {
    let mut rig = Rig::for_agents(&[]).await;
    let _agent = rig.join(&rig.seeds[0]).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    rig.stop().await;
    rig.hub.wipe("Configuration", "base").await;
    rig.hub.wipe("Installation", &rig.installation("a", "app")).await;
    rig.start(&[]).await;
    rig.hub.stalled("Seed", "a", "Orphans").await;
    assert_eq!(identity(&rig.seeds[0]).await["repairs"], json!({"AllBut": [[rig.ns, "app"]]}));
    assert_eq!(rig.seeds[0].deletes(), [""; 0]);
}

#[tokio::test]
async fn an_agent_that_is_cut_off_stops_once_the_hub_dials_its_cluster() {
    let rig = Rig::for_agents(&[]).await;
    let (seed, (agent, relay)) = (&rig.seeds[0], behind_a_relay(&rig).await);
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;

    relay.set(Flow::Cut);
    rig.hub.stalled("Seed", "a", "Unreachable").await;
    logs(&agent, "repairing from the records").await;
    rig.hub.secret("direct", "kubeconfig", &seed.cluster.kubeconfig(User::Sower)).await;
    rig.hub
        .patch("Seed", "a", json!({"spec": {"agent": null, "kubeconfig": {"secretName": "direct"}}}))
        .await;
    rig.package("app", &config_map("app", "2")).await;
    seed.holds("app", "2").await;
    logs(&agent, "reaches this cluster in another way").await;
}
