//! `valuesFrom`.

use serde_json::json;

use crate::rig::{Rig, canary, config_map, eventually, mentions, workload};

async fn secret(rig: &Rig, name: &str, values: &str) {
    rig.hub.secret(name, "values.yaml", values).await;
}

#[tokio::test]
async fn a_rollback_brings_back_the_secret_values_and_a_new_seed_gets_those() {
    let mut rig = Rig::in_waves(2).await;
    rig.chart_package(
        "app",
        &(config_map("app", "{{ .Values.password }}")
            + &workload("Deployment", "app", "app:{{ .Values.tag }}")),
    )
    .await;
    let mut spec = canary(json!({}));
    spec["valuesFrom"] = json!([{"secretName": "login"}]);
    rig.hub.patch("Package", "app", json!({"spec": spec})).await;
    secret(&rig, "login", "{password: first-marker, tag: ok}").await;
    rig.install(&["app"]).await;

    secret(&rig, "login", "{password: second-marker, tag: broken}").await;
    rig.seeds[0].holds("app", "second-marker").await;
    rig.hub.patch("Package", "app", json!({"spec": {"rollout": {"progressDeadline": "1s"}}})).await;
    rig.hub.stalled("Package", "app", "RolledBack").await;
    rig.seeds[0].holds("app", "first-marker").await;
    assert!(!rig.sower().output().contains("-marker"));

    // Made anew from Git, it is the same release.
    rig.stop().await;
    rig.hub.delete("Secret", "login").await;
    secret(&rig, "login", "# again\ntag: broken\npassword: second-marker\n").await;
    rig.start(&[]).await;
    rig.add_seed("c", &rig.seeds[2].cluster.kubeconfig(sower::sandbox::User::Sower)).await;
    rig.seeds[2].holds("app", "first-marker").await;
    rig.hub.stalled("Package", "app", "RolledBack").await;
    assert_eq!(rig.versions().await, "first-marker first-marker first-marker");
    for kind in ["Package", "PackageRevision", "Installation", "Configuration", "Seed"] {
        assert!(!json!(rig.hub.list(kind).await).to_string().contains("-marker"), "{kind}");
    }

    rig.hub.delete("Configuration", "base").await;
    rig.hub.delete("Package", "app").await;
    rig.hub.gone("Package", "app").await;
    assert!(rig.hub.list("Secret").await.iter().all(|secret| secret["type"] != "sower.dev/values"));
}

#[tokio::test]
async fn each_seed_reads_its_own_secret_and_a_faulty_one_changes_nothing() {
    let mut rig = Rig::with_seeds(2).await;
    rig.chart_package("app", &config_map("app", "{{ .Values.a }}-{{ .Values.b }}-{{ .Values.c }}{{ if .Values.stop }}{{ fail .Values.stop }}{{ end }}")).await;
    let from = json!([{"secretName": "of-${seed.name}"}, {"secretName": "absent", "optional": true}]);
    rig.hub
        .patch(
            "Package",
            "app",
            json!({"spec": {"values": {"a": "package", "b": "package"}, "valuesFrom": from, "historyLimit": 2}}),
        )
        .await;
    rig.configure(json!({"components": [{"package": "app", "values": {"c": "install"}}]})).await;
    secret(&rig, "of-a", "{b: one, c: secret}").await;
    mentions(&rig.hub.stalled("Seed", "b", "SecretMissing").await, &["of-b"]);
    secret(&rig, "of-b", "b: two").await;
    rig.settled().await;
    assert_eq!(rig.versions().await, "package-one-install package-two-install");

    let before = rig.seeds[1].writes();
    for (values, reason) in [("b: [hidden-marker", "InvalidSecret"), ("stop: hidden-marker", "RenderFailed")]
    {
        secret(&rig, "of-a", values).await;
        assert!(!rig.hub.stalled("Seed", "a", reason).await.contains("marker"));
        assert_eq!(rig.versions().await, "package-one-install package-two-install");
    }
    secret(&rig, "of-a", "b: three").await;
    rig.seeds[0].holds("app", "package-three-install").await;
    assert!(rig.seeds[1].writes() == before && !rig.sower().output().contains("marker"));
    eventually(async || {
        let snapshots =
            rig.hub.list("Secret").await.iter().filter(|secret| secret["type"] == "sower.dev/values").count();
        // That of each seed, and the one before it in the history of `a`.
        (snapshots == 3).then_some(()).ok_or(snapshots)
    })
    .await;
    rig.settled().await;
    rig.assert_at_rest(&[]).await;
}

#[tokio::test]
async fn a_seed_that_refuses_a_secret_value_is_not_quoted() {
    let rig = Rig::with_seeds(1).await;
    let labelled =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: app, labels: {key: '{{ .Values.password }}'}}}";
    rig.chart_package("app", labelled).await;
    rig.hub.patch("Package", "app", json!({"spec": {"valuesFrom": [{"secretName": "login"}]}})).await;
    secret(&rig, "login", "password: not a label-marker").await;
    rig.want(&["app"]).await;
    let message = rig.hub.stalled("Installation", &rig.installation("a", "app"), "Rejected").await;
    mentions(&message, &["ConfigMap", "metadata.labels"]);
    assert!(!message.contains("-marker") && !rig.sower().output().contains("-marker"));
}
