//! A Seed of a new name takes over what the old one had.

use serde_json::json;
use sower::{proto::names::guest_namespace, sandbox::User};

use crate::rig::{Rig, config_map, succeeded};

#[tokio::test]
async fn a_renamed_seed_takes_its_add_ons_over_in_either_order() {
    let mut rig = Rig::with_seeds(1).await;
    rig.package("app", &config_map("app", "${seed.name}")).await;
    rig.install(&["app"]).await;
    let (uid, spec) = (
        rig.seeds[0].uid("ConfigMap", "app").await,
        json!({"kubeconfig": {"secretName": "a"}, "namespace": rig.ns}),
    );

    rig.hub.put("Seed", "second", spec.clone()).await;
    rig.hub.stalled("Seed", "second", "RegisteredTwice").await;
    rig.hub.delete("Seed", "a").await;
    rig.seeds[0].holds("app", "second").await;
    rig.settled().await;

    rig.start(&["--removal-grace=1h"]).await;
    rig.hub.delete("Seed", "second").await;
    rig.hub.waits_for("Seed", "second", "grace period").await;
    rig.hub.put("Seed", "third", spec.clone()).await;
    rig.seeds[0].holds("app", "third").await;
    rig.settled().await;

    // Both edits are there at once, and the new one has not been reached.
    rig.stop().await;
    rig.hub.delete("Seed", "third").await;
    rig.hub.put("Seed", "fourth", spec).await;
    rig.start(&[]).await;
    rig.seeds[0].holds("app", "fourth").await;
    rig.settled().await;
    assert_eq!(
        (
            rig.seeds[0].uid("ConfigMap", "app").await,
            rig.seeds[0].deletes(),
            rig.hub.list("Seed").await.len()
        ),
        (uid, vec![], 1)
    );
}

#[tokio::test]
async fn it_is_waited_for_while_its_kubeconfig_is_broken_and_keeps_a_placement_s_place() {
    let mut rig = Rig::with_seeds(2).await;
    rig.package("app", &config_map("app", "${seed.name}")).await;
    rig.hub.put("Placement", "p", json!({"numberOfSeeds": 1})).await;
    rig.hub.put("Assignment", "x", json!({"placement": "p", "install": {"package": "app"}})).await;
    rig.seeds[0].holds("app", "a").await;

    rig.start(&["--removal-grace=1h"]).await;
    rig.hub.delete("Seed", "a").await;
    rig.hub.waits_for("Seed", "a", "grace period").await;
    succeeded(rig.cli(&["restore", "seed", "a"], "").await);
    rig.start(&[]).await;
    rig.settled().await;

    rig.hub.secret("z", "kubeconfig", "not one").await;
    rig.hub.put("Seed", "z", json!({"kubeconfig": {"secretName": "z"}, "namespace": rig.ns})).await;
    rig.hub.stalled("Seed", "z", "KubeconfigInvalid").await;
    rig.hub.delete("Seed", "a").await;
    rig.hub.waits_for("Seed", "a", "until Seed z is reached").await;
    rig.hub.secret("z", "kubeconfig", &rig.seeds[0].cluster.kubeconfig(User::Sower)).await;
    rig.seeds[0].holds("app", "z").await;
    assert_eq!((rig.seeds[0].deletes(), rig.seeds[1].find("ConfigMap", "app").await), (vec![], None));
}

#[tokio::test]
async fn a_new_module_set_takes_up_the_modules_that_the_seed_has_chosen() {
    let mut rig = Rig::with_seeds(1).await;
    rig.start(&["--removal-grace=1h"]).await;
    let (seed, set) = (&rig.seeds[0], json!({"selfService": true}));
    rig.publish("m", "1.0.0", json!({})).await;
    rig.subscribe("a", set.clone()).await;
    seed.ready("ModuleSet", "default").await;
    let choice = json!({"spec": {"modules": [{"name": "m"}]}}).to_string();
    succeeded(seed.kubectl(&["patch", "moduleset", "default", "--type=merge", "-p", &choice], "").await);
    rig.set_shows("a", "Ready: m 1.0.0 Ready").await;

    rig.hub.put("Seed", "z", json!({"kubeconfig": {"secretName": "a"}, "namespace": rig.ns})).await;
    rig.subscribe("z", set).await;
    rig.hub.delete("ModuleSet", "a").await;
    rig.hub.says("Seed", "z", "RegisteredTwice", "").await;
    rig.hub.delete("Seed", "a").await;
    rig.set_shows("z", "Ready: m 1.0.0 Ready").await;
    assert_eq!(seed.deletes().iter().find(|path| path.contains("/configmaps/")), None);
}

#[tokio::test]
async fn a_hosted_seed_goes_on_under_its_new_name_and_its_host_waits_for_a_confirmation() {
    let rig = Rig::with_seeds(2).await;
    let (host, on_host) = (&rig.seeds[0], |guest| format!("{}/app", guest_namespace(&rig.ns, guest)));
    rig.package("app", &config_map("app", "${seed.name}")).await;
    rig.hub.patch("Seed", "b", json!({"spec": {"hostedOn": "a"}})).await;
    rig.hub.put("Placement", "p", json!({})).await;
    rig.hub.put("Assignment", "x", json!({"placement": "p", "install": {"package": "app"}})).await;
    host.holds(&on_host("b"), "b").await;

    rig.hub.put("Seed", "z", rig.hub.get("Seed", "b").await["spec"].take()).await;
    rig.hub.delete("Seed", "b").await;
    rig.hub.ready("Seed", "z").await;
    host.holds(&on_host("z"), "z").await;
    rig.hub.stalled("Package", "app", "RemovalHeld").await;
    assert!(host.find("ConfigMap", &on_host("b")).await.is_some());
    rig.confirm(&["app"]).await;
    host.gone("ConfigMap", &on_host("b")).await;
}
