//! Objects that move between packages, and a create that arrives late.

use serde_json::json;

use crate::rig::{Rig, canary, config_map, succeeded};

#[tokio::test]
async fn an_object_moves_to_another_package_in_one_change_in_either_order_and_with_other_content() {
    let mut rig = Rig::with_seeds(1).await;
    rig.start(&["--removal-grace=3s"]).await;
    let publish = async |name: &str, moving: Option<&str>| {
        let manifests =
            config_map(name, "1") + &moving.map(|value| config_map("moving", value)).unwrap_or_default();
        let needs = if name == "app" { json!(["base"]) } else { json!([]) };
        rig.package_with(name, &manifests, json!({"dependsOn": needs, "rollout": {}})).await;
    };
    publish("base", Some("1")).await;
    publish("app", None).await;
    rig.install(&["app", "base"]).await;
    let uid = rig.seeds[0].uid("ConfigMap", "moving").await;
    for (edits, value) in [
        ([("base", None), ("app", Some("1"))], "1"),
        ([("base", Some("2")), ("app", None)], "2"),
        ([("app", Some("3")), ("base", None)], "3"),
        ([("app", None), ("base", Some("4"))], "4"),
    ] {
        for (name, moving) in edits {
            publish(name, moving).await;
        }
        rig.settled().await;
        rig.seeds[0].holds("moving", value).await;
        assert_eq!(
            (rig.seeds[0].uid("ConfigMap", "moving").await, rig.seeds[0].deletes()),
            (uid.clone(), vec![]),
            "{value}"
        );
    }
    publish("base", None).await;
    rig.seeds[0].gone("ConfigMap", "moving").await;
}

#[tokio::test]
async fn it_stays_for_a_release_that_waits_at_the_gate_and_for_the_add_on_that_replaces_its_own() {
    let rig = Rig::in_waves(2).await;
    let (seed, policy) = (&rig.seeds[1], canary(json!({"manual": true})));
    rig.package("old", &(config_map("old", "1") + &config_map("moving", "1"))).await;
    rig.package_with("app", &config_map("app", "1"), policy.clone()).await;
    rig.install(&["app", "old"]).await;
    let uid = seed.uid("ConfigMap", "moving").await;
    rig.package_with("app", &(config_map("app", "2") + &config_map("moving", "1")), policy).await;
    rig.rollout_says("WaitingForPromotion").await;
    rig.want(&["app"]).await;
    seed.gone("ConfigMap", "old").await;
    rig.steer(&["promote"]).await;
    rig.settled().await;
    assert_eq!(seed.uid("ConfigMap", "moving").await, uid);

    rig.package("new", &config_map("moving", "2")).await;
    rig.install(&["new"]).await;
    seed.holds("moving", "2").await;
    assert_eq!(seed.uid("ConfigMap", "moving").await, uid);
}

#[tokio::test]
async fn a_create_that_arrives_after_the_prune_or_the_uninstall_is_removed_again() {
    let mut rig = Rig::with_seeds(1).await;
    rig.package("app", &(config_map("app", "1") + &config_map("pruned", "1"))).await;
    rig.install(&["app"]).await;
    let sent = rig.seeds[0].cluster.applied_config_maps(rig.seeds[0].earlier).unwrap();
    let manager =
        rig.seeds[0].get("ConfigMap", "app").await["metadata"]["managedFields"][0]["manager"].take();
    rig.start(&[]).await;
    let seed = &rig.seeds[0];
    // The request of the process before, as it was sent.
    let arrive = async |name: &str, manager: &str| {
        let body = sent.iter().find(|object| object["metadata"]["name"] == name).unwrap().to_string();
        succeeded(
            seed.kubectl(&["apply", "--server-side", "--field-manager", manager, "-f", "-"], &body).await,
        );
    };
    rig.package("app", &config_map("app", "1")).await;
    rig.settled().await;
    arrive("pruned", manager.as_str().unwrap()).await;
    seed.gone("ConfigMap", "pruned").await;

    rig.install(&[]).await;
    arrive("pruned", "someone").await;
    arrive("app", manager.as_str().unwrap()).await;
    seed.gone("ConfigMap", "app").await;
    assert!(seed.find("ConfigMap", "pruned").await.is_some());
}
