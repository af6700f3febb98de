//! `sower why`. The waits at the gate are each tested in `sower-plan`.

use serde_json::json;
use sower::proto::names;

use crate::rig::{
    Flow, Relay, Rig, canary, config_map, eventually, failed, hook, mentions, succeeded, workload,
};

/// Waits until the explanation of `name` on `seed` comes to `reason`, in `words`.
async fn says(rig: &Rig, seed: &str, name: &str, reason: &str, words: &str) {
    eventually(async || {
        let told = rig.cli(&["why", seed, name, "-o", "json"], "").await;
        let told: serde_json::Value =
            serde_json::from_slice(&told.stdout).map_err(|_| format!("{told:?}"))?;
        let is_it = |explanation: &serde_json::Value| {
            explanation["conclusion"]["reason"] == reason
                && explanation["conclusion"]["message"].as_str().unwrap().contains(words)
        };
        told["addOns"].as_array().unwrap().iter().any(is_it).then_some(()).ok_or(format!("{reason}: {told}"))
    })
    .await;
}

#[tokio::test]
async fn what_is_not_there_is_explained_for_each_source() {
    let rig = Rig::with_seeds(2).await;
    rig.hub.label("Seed", "a", json!({"env": "dev"})).await;
    for name in ["prod-only", "gated", "placed", "unused"] {
        rig.package(name, &config_map(name, "1")).await;
    }
    let selector = json!({"matchLabels": {"env": "prod"}});
    rig.hub
        .put(
            "Configuration",
            "prod",
            json!({"seedSelector": selector, "components": [{"package": "prod-only"}]}),
        )
        .await;
    let components = json!([{"package": "gated", "featureGate": "New"}, {"package": "absent"}]);
    rig.configure(json!({"featureGates": {"New": false}, "components": components})).await;
    rig.offer_widgets(json!({})).await;
    rig.publish("mesh", "1.0.0", json!({})).await;
    rig.hub.put("Assignment", "placed", json!({"placement": "some", "install": {"package": "placed"}})).await;
    for (name, reason, words) in [
        ("prod-only", "NotWanted", "asks for env=prod, and the Seed has env=dev"),
        ("gated", "NotWanted", "feature gate New is off"),
        ("absent", "PackageMissing", "absent"),
        ("unused", "NotWanted", "no Configuration"),
        ("widgets", "NotWanted", "nothing on the seed requires Widget/small"),
        ("mesh", "NotWanted", "no ModuleSet"),
        ("placed", "NotWanted", "no Placement some"),
    ] {
        says(&rig, "a", name, reason, words).await;
    }
    rig.subscribe("a", json!({"channel": "fast", "modules": [{"name": "mesh"}]})).await;
    says(&rig, "a", "mesh", "NoTemplate", "channel fast").await;
    rig.hub.patch("Seed", "b", json!({"spec": {"taints": [{"key": "gpu", "effect": "NoSelect"}]}})).await;
    rig.hub.put("Placement", "some", json!({"predicates": [{"labelSelector": {"matchExpressions": [{"key": "env", "operator": "DoesNotExist"}]}}]})).await;
    says(&rig, "a", "placed", "NotWanted", "Placement some asks for !env").await;
    says(&rig, "b", "placed", "NotWanted", "does not tolerate the taint gpu").await;

    rig.ask_for_widget("shop", "a", 1).await;
    says(&rig, "a", "widgets", "Installed", "").await;
    mentions(
        &succeeded(rig.cli(&["why", "a", "widgets"], "").await),
        &["on a: Ready", "shop requires Widget/small", "asks for widgets-", "healthy"],
    );
    mentions(
        &succeeded(rig.cli(&["why", "a"], "").await),
        &["Configuration prod: its seedSelector", "Registration widgets: "],
    );
    mentions(&failed(rig.cli(&["why", "aa"], "").await, 1), &["no Seed aa; did you mean a?"]);
}

#[tokio::test]
async fn each_wait_on_the_way_in_is_explained() {
    let rig = Rig::in_waves(1).await;
    let relay = Relay::to(&rig.seeds[1].cluster).await;
    rig.add_seed("b", &relay.kubeconfig).await;
    rig.release("1", &canary(json!({"manual": true}))).await;
    rig.package("base", &workload("Deployment", "base", "base:broken")).await;
    rig.package_with("top", &config_map("top", "1"), json!({"dependsOn": ["base"]})).await;
    rig.package_with("lonely", &config_map("lonely", "1"), json!({"dependsOn": ["nothing"]})).await;
    rig.chart_package("hooked", &hook(&workload("Job", "migrate", "job:broken"), "pre-install", "")).await;
    rig.chart_package("unrendered", r#"{{ fail "no licence" }}"#).await;
    rig.package("blocked", &config_map("theirs", "1")).await;
    rig.seeds[0].create_namespace(&rig.ns).await;
    rig.seeds[0].apply(&config_map("theirs", "0")).await;
    rig.chart_package("secret", &config_map("secret", "1")).await;
    rig.hub.patch("Package", "secret", json!({"spec": {"valuesFrom": [{"secretName": "login"}]}})).await;
    rig.want(&["app", "base", "top", "lonely", "hooked", "unrendered", "blocked", "secret"]).await;
    for (name, reason, words) in [
        ("app", "Installed", "healthy"),
        ("base", "Progressing", "0 of 1 replicas"),
        ("top", "WaitingForDependency", "waiting for base"),
        ("lonely", "DependencyMissing", "nothing"),
        ("hooked", "HookRunning", "migrate"),
        ("unrendered", "RenderFailed", "no licence"),
        ("blocked", "ObjectExists", "theirs"),
        ("secret", "SecretMissing", "login"),
    ] {
        says(&rig, "a", name, reason, words).await;
    }

    says(&rig, "b", "app", "Installed", "").await;
    rig.release("2", &canary(json!({"manual": true}))).await;
    says(&rig, "b", "app", "WaitingForWave", "sower rollout promote app").await;
    let pause = json!({"metadata": {"annotations": {names::PAUSED_ANNOTATION: "true"}}});
    rig.hub.patch("Installation", &rig.installation("a", "app"), pause.clone()).await;
    says(&rig, "a", "app", "Paused", "until the annotation").await;
    rig.hub.patch("Seed", "a", pause).await;
    says(&rig, "a", "base", "Paused", "until the annotation").await;
    relay.set(Flow::Cut);
    says(&rig, "b", "top", "Unreachable", "").await;
    rig.stop().await;
    rig.package("base", &config_map("base", "2")).await;
    mentions(
        &succeeded(rig.cli(&["why", "a", "base"], "").await),
        &["waiting for the sower without --worker-name to snapshot it"],
    );
}

#[tokio::test]
async fn each_wait_on_the_way_out_is_explained() {
    let rig = Rig::with_seeds(1).await;
    let sticky = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "sticky", "finalizers": ["example.com/hold"]}});
    rig.package("sticky", &sticky.to_string()).await;
    rig.package("base", &config_map("base", "1")).await;
    rig.package_with(
        "top",
        &config_map("top", "1"),
        json!({"dependsOn": ["base"], "removal": {"policy": "Confirm"}}),
    )
    .await;
    rig.install(&["base", "top", "sticky"]).await;
    rig.offer_widgets(json!({"retain": true})).await;
    rig.ask_for_widget("shop", "a", 1).await;
    rig.seeds[0].shows("Widget", &format!("{}/w", rig.tenant("shop")), "/spec/size", 1).await;

    rig.want(&[]).await;
    rig.hub.delete("Shoot", "shop").await;
    for (name, reason, words) in [
        ("top", "RemovalHeld", "sower confirm top"),
        ("base", "Required", "until top is gone"),
        ("sticky", "Removing", "example.com/hold"),
        ("widgets", "Required", "Widget"),
    ] {
        says(&rig, "a", name, reason, words).await;
    }
}
