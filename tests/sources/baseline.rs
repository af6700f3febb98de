//! Configurations: what they select, and what follows when they change.

use serde_json::{Value, json};

use crate::rig::{Rig, config_map, mentions, records, succeeded, widget_crd, workload};

#[tokio::test]
async fn a_baseline_reaches_the_seeds_that_it_selects_and_follows_their_labels() {
    let rig = Rig::with_seeds(3).await;
    let [a, b, c] = &rig.seeds;
    for (seed, labels) in [("a", json!({"env": "prod", "zone": "z1"})), ("b", json!({"env": "prod"}))] {
        rig.hub.label("Seed", seed, labels).await;
    }
    rig.hub.patch("Seed", "a", json!({"spec": {"claims": {"note": "x\"\nkind: Secret"}}})).await;
    let text = "${seed.name} ${seed.namespace} ${seed.labels.zone:-none} ${seed.claims.note:-} $${seed.name} ${HOME}";
    rig.package("app", &config_map("app", text)).await;
    rig.configure(
        json!({"seedSelector": {"matchLabels": {"env": "prod"}}, "components": [{"package": "app"}]}),
    )
    .await;

    let ns = &rig.ns;
    a.holds("app", &format!("a {ns} z1 x\"\nkind: Secret ${{seed.name}} ${{HOME}}")).await;
    b.holds("app", &format!("b {ns} none  ${{seed.name}} ${{HOME}}")).await;
    rig.settled().await;
    assert_eq!(c.find("ConfigMap", "app").await, None);
    assert_eq!(
        rig.hub.get("Configuration", "base").await["status"]["seeds"],
        json!({"total": 2, "ready": 2})
    );
    let installation = rig.hub.get("Installation", &rig.installation("a", "app")).await;
    assert_eq!(installation["spec"]["reasons"], json!([{"kind": "Configuration", "name": "base"}]));

    for (seed, labels) in
        [("a", json!({"env": "dev"})), ("b", json!({"zone": "z2"})), ("c", json!({"env": "prod"}))]
    {
        rig.hub.label("Seed", seed, labels).await;
    }
    a.gone("ConfigMap", "app").await;
    b.holds("app", &format!("b {ns} z2  ${{seed.name}} ${{HOME}}")).await;
    c.shows("ConfigMap", "app", "/metadata/name", "app").await;
}

#[tokio::test]
async fn turning_a_feature_gate_off_removes_its_component_and_no_other() {
    let rig = Rig::with_seeds(1).await;
    let (seed, name) = (&rig.seeds[0], format!("kube-system/{}", rig.ns));
    rig.package("always", &config_map("always", "1")).await;
    rig.package("gated", &config_map(&rig.ns, "1")).await;
    let components =
        json!([{"package": "always"}, {"package": "gated", "namespace": "kube-system", "featureGate": "G"}]);
    rig.configure(json!({"featureGates": {"G": true}, "components": components})).await;
    seed.holds(&name, "1").await;

    rig.configure(json!({"featureGates": {"G": false}, "components": components})).await;
    mentions(
        &rig.hub.event(&rig.hub.uid("Seed", "a").await, "Uninstalled").await,
        &["gated from kube-system"],
    );
    rig.settled().await;
    assert_eq!(seed.find("ConfigMap", &name).await, None);
    assert_eq!((seed.list("ConfigMap").await.len(), records(seed).await.len()), (1, 1));
}

#[tokio::test]
async fn what_is_wanted_again_within_the_grace_period_is_never_touched() {
    let mut rig = Rig::with_seeds(1).await;
    rig.start(&["--removal-grace=1h"]).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    let before = rig.seeds[0].writes();

    rig.hub.delete("Configuration", "base").await;
    mentions(&rig.hub.condition("Seed", "a", "Reconciling", "Removing").await, &["grace period"]);
    rig.hub.put("Configuration", "renamed", json!({"components": [{"package": "app"}]})).await;
    rig.settled().await;
    let since = &rig.seeds[0].writes()[before.len()..];
    assert!(
        since.iter().all(|request| request.uri.contains("/secrets/sower.app")),
        "only its record is written: {since:?}"
    );

    rig.start(&["--removal-grace=1s"]).await;
    rig.hub.delete("Configuration", "renamed").await;
    rig.seeds[0].gone("ConfigMap", "app").await;
}

#[tokio::test]
async fn namespace_labels_are_kept_true_and_those_of_others_are_left_alone() {
    let rig = Rig::with_seeds(1).await;
    let seed = &rig.seeds[0];
    let label = async |key: &str, value: Value| {
        seed.shows("Namespace", &rig.ns, &format!("/metadata/labels/{key}"), value).await;
    };
    rig.configure(json!({"namespaceLabels": {"team": "platform", "seed": "${seed.name}"}})).await;
    label("seed", "a".into()).await;

    seed.label("Namespace", &rig.ns, json!({"team": "other", "seed": null, "theirs": "x"})).await;
    label("team", "platform".into()).await;
    label("seed", "a".into()).await;

    rig.configure(json!({"namespaceLabels": {"team": "core"}})).await;
    label("team", "core".into()).await;
    label("seed", Value::Null).await;
    label("theirs", "x".into()).await;
}

#[tokio::test]
async fn a_configuration_wakes_all_seeds_and_a_seed_or_its_objects_wake_only_that_one() {
    let rig = Rig::with_seeds(2).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    let of_b = rig.installation("b", "app");
    let deleted = format!("ConfigMap {}/app was deleted on a", rig.ns);

    rig.hub.label("Seed", "a", json!({"x": "y"})).await;
    rig.seeds[0].delete("ConfigMap", "app").await;
    rig.passed("installation", &rig.installation("a", "app"), &deleted).await;
    rig.hub.put("Configuration", "other", json!({})).await;
    for seed in ["a", "b"] {
        rig.passed("seed", seed, "Configuration other changed").await;
    }
    let woken_by_a: Vec<_> =
        rig.passes("seed").into_iter().filter(|pass| pass.1.contains("Seed a changed")).collect();
    assert!(!woken_by_a.is_empty() && woken_by_a.iter().all(|(key, _)| key == "a"), "{woken_by_a:?}");
    let mut passes = rig.passes("seed").into_iter().chain(rig.passes("installation"));
    assert!(!passes.any(|(key, causes)| (key == "b" || key == of_b) && causes.contains(&deleted)));
}

#[tokio::test]
async fn at_rest_and_across_a_restart_nothing_is_written() {
    let mut rig = Rig::with_seeds(3).await;
    let secret =
        "{apiVersion: v1, kind: Secret, metadata: {name: made-up}, stringData: {key: '{{ randAlpha 20 }}'}}";
    rig.package_from("chart", &rig.chart(&[("templates/secret.yaml", secret)]), &[]).await;
    // The server rewrites the quantity, and adds defaults to all of it.
    let web = workload("Deployment", "web", "web:1")
        .replace(r#""image""#, r#""resources":{"limits":{"cpu":"1000m"}},"image""#);
    rig.package("plain", &(web + &widget_crd(&rig.ns) + &workload("Job", "once", "job:1"))).await;
    let components = json!([{"package": "chart", "values": {"gone": null, "n": 1.5}}, {"package": "plain"}]);
    rig.configure(json!({"namespaceLabels": {"team": "x"}, "components": components})).await;
    rig.settled().await;
    assert!(rig.writes().iter().all(|writes| !writes.is_empty()));
    rig.assert_at_rest(&[]).await;

    let before = rig.writes();
    rig.all_passed().await;
    rig.hub.label("Configuration", "base", json!({"means": "nothing"})).await;
    for seed in ["a", "b", "c"] {
        rig.passed("seed", seed, "Configuration base changed").await;
    }
    rig.passed("configuration", "base", "Configuration base changed").await;
    rig.stop().await;
    assert_eq!(rig.writes(), before);
}

#[tokio::test]
async fn a_wrong_status_that_arrives_late_is_corrected() {
    let rig = Rig::with_seeds(1).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    // As a replica's would that has just lost its shard.
    let late = r#"[{"op": "replace", "path": "/status/conditions", "value": []}]"#;
    for (kind, name) in [("Configuration", "base"), ("Seed", "a")] {
        rig.no_backlog().await;
        succeeded(
            rig.hub
                .kubectl(&["patch", kind, name, "--subresource=status", "--type=json", "-p", late], "")
                .await,
        );
        rig.hub.ready(kind, name).await;
    }
}
