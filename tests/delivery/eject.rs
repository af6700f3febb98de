//! `sower eject`, and the way in and out with real charts.

use serde_json::{Value, json};

use crate::{
    delivery::adoption::{chart, vitals},
    rig::{Kube, Rig, config_map, data, failed, mentions, succeeded},
};

#[tokio::test]
async fn what_is_ejected_is_helms_until_it_is_confirmed_even_on_a_hub_that_has_forgotten() {
    let mut rig = Rig::with_seeds(1).await;
    let (folder, name) = (rig.chart(&[("templates/all.yaml", &chart())]), rig.installation("a", "app"));
    rig.package_from("app", &folder, &[]).await;
    rig.hub
        .patch(
            "Package",
            "app",
            json!({"spec": {"values": {"data": {"key": "1", "old": "1"}, "extra": true}}}),
        )
        .await;
    rig.install(&["app"]).await;
    let before = vitals(&rig.seeds[0]).await;
    mentions(&failed(rig.cli(&["eject", "a", "apq"], "").await, 1), &["did you mean app?"]);
    mentions(&succeeded(rig.cli(&["eject", "a", "app"], "").await), &["app is ejected"]);
    let (seed, namespace) = (&rig.seeds[0], &*format!("--namespace={}", rig.ns));
    assert_eq!((vitals(seed).await, seed.deletes()), (before, vec![]));
    assert!(!json!(seed.list("ConfigMap").await).to_string().contains("sower"));
    mentions(&rig.helm(seed, &["get", "values", "app", namespace]).await, &["extra: true"]);

    // Fields and objects that sower had applied are helm's to change and to remove.
    rig.helm(seed, &["upgrade", "app", folder.to_str().unwrap(), namespace, "--set-string=data.key=helm"])
        .await;
    assert_eq!(
        (seed.get("ConfigMap", "app").await["data"].take(), seed.find("ConfigMap", "extra").await),
        (json!({"key": "helm"}), None)
    );
    let (writes, before) = (seed.writes(), vitals(seed).await);
    rig.hub.patch("Package", "app", json!({"spec": {"values": {"data": {"key": "2"}}}})).await;
    rig.hub.ready("Package", "app").await;
    mentions(&succeeded(rig.cli(&["status"], "").await), &["ejected"]);
    rig.stop().await;
    rig.hub.wipe("Installation", &name).await;
    rig.start(&[]).await;
    rig.hub.condition("Installation", &name, "Ready", "Ejected").await;
    rig.hub.ready("Configuration", "base").await;
    let seed = &rig.seeds[0];
    assert_eq!(seed.writes(), writes);

    mentions(&rig.confirm(&["--seed", "a"]).await, &["taken back"]);
    seed.holds("app", "2").await;
    rig.settled().await;
    assert_eq!(
        (vitals(seed).await, rig.helm(seed, &["list", "-q", namespace]).await),
        (before, String::new())
    );
    succeeded(rig.cli(&["eject", "a", "app"], "").await);
    assert_eq!(rig.helm(seed, &["list", "-q", namespace]).await, "app\n");
}

#[tokio::test]
async fn an_ejected_seed_gets_nothing_new_and_loses_nothing_when_it_is_removed() {
    let rig = Rig::with_seeds(1).await;
    rig.package("plain", &(config_map("plain", "1") + &config_map("shared", "1"))).await;
    rig.package("other", &config_map("shared", "1")).await;
    rig.package("late", &config_map("late", "1")).await;
    rig.install(&["plain", "other"]).await;
    let seed = &rig.seeds[0];
    succeeded(rig.cli(&["eject", "a", "plain"], "").await);
    rig.want(&["plain"]).await;
    rig.hub.gone("Installation", &rig.installation("a", "other")).await;
    seed.holds("shared", "1").await;
    succeeded(seed.kubectl(&["apply", "--server-side", "-f", "-"], &config_map("plain", "mine")).await);

    succeeded(rig.cli(&["eject", "a"], "").await);
    rig.want(&["plain", "late"]).await;
    rig.hub.ready("Configuration", "base").await;
    mentions(&succeeded(rig.cli(&["why", "a", "late"], "").await), &["ejected"]);
    succeeded(rig.cli(&["seed", "remove", "a"], "").await);
    assert_eq!(
        (seed.get("ConfigMap", "plain").await["data"]["key"].take(), seed.find("ConfigMap", "late").await),
        (json!("mine"), None)
    );
}

#[tokio::test]
async fn secrets_go_along_and_what_was_never_sowers_is_not_taken_back() {
    let rig = Rig::with_seeds(1).await;
    let (seed, namespace) = (&rig.seeds[0], &*format!("--namespace={}", rig.ns));
    rig.chart_package("app", &config_map("app", "{{ .Values.token }}")).await;
    rig.hub.secret("login", "values.yaml", "token: hidden").await;
    rig.hub
        .patch(
            "Package",
            "app",
            json!({"spec": {"valuesFrom": [{"secretName": "login"}], "secrets": [{"from": "login"}]}}),
        )
        .await;
    rig.install(&["app"]).await;
    seed.apply(&config_map("theirs", "theirs")).await;
    rig.package("late", &config_map("theirs", "ours")).await;
    rig.want(&["app", "late"]).await;
    rig.hub.stalled("Seed", "a", "ObjectExists").await;

    succeeded(rig.cli(&["eject", "a"], "").await);
    rig.helm(seed, &["upgrade", "app", rig.chart(&[]).to_str().unwrap(), namespace]).await;
    assert_eq!(
        (&seed.get("ConfigMap", "app").await["data"]["key"], seed.find("Secret", "login").await.is_some()),
        (&json!("hidden"), true)
    );
    rig.confirm(&["--seed", "a", "--take-back"]).await;
    rig.hub.condition("Installation", &rig.installation("a", "app"), "Ready", "Installed").await;
    rig.hub.stalled("Seed", "a", "ObjectExists").await;
    seed.holds("theirs", "theirs").await;
}

/// The UID of everything in `namespace` that a chart has made, with each Secret's data and each Deployment's spec.
async fn state(cluster: &Kube, namespace: &str) -> Value {
    let mut all = Vec::new();
    for kind in ["Deployment", "Service", "ConfigMap", "Secret", "ServiceAccount"] {
        let own = cluster
            .list_in(kind, namespace)
            .await
            .into_iter()
            .filter(|object| object["type"] != "helm.sh/release.v1");
        all.extend(own.map(|object| {
            json!([object["metadata"]["name"], object["metadata"]["uid"], object["data"], object["spec"]])
        }));
    }
    all.into()
}

#[tokio::test]
#[ignore = "needs SOWER_TEST_DATA"]
async fn real_helm_releases_move_in_and_out_again_without_a_restart() {
    let rig = Rig::with_seeds(0).await;
    let cluster = rig.own_cluster("moving").await;
    rig.add_seed("moving", &cluster.cluster.kubeconfig(sower::sandbox::User::Sower)).await;
    // Each with its values, and one that takes a number.
    let charts = [
        ("grafana", "10.5.15", json!({"podLabels": {"old": "x"}}), "replicas"),
        (
            "cert-manager",
            "v1.21.1",
            json!({"podLabels": {"old": "x"}, "crds": {"enabled": true}}),
            "replicaCount",
        ),
        ("external-dns", "1.21.1", json!({"podLabels": {"old": "x"}}), "revisionHistoryLimit"),
    ];
    let file = |name, version| data(&format!("addons/charts/{name}-{version}.tgz")).display().to_string();
    let mut before = Vec::new();
    for (name, version, values, _) in &charts {
        let (chart, values_flag) = (file(name, version), format!("--set-json={values}"));
        rig.helm(&cluster, &["install", name, &chart, "-n", name, "--create-namespace", &values_flag]).await;
        before.push(state(&cluster, name).await);
        rig.package_from(name, chart.as_ref(), &["--adopt=IfUnchanged"]).await;
        rig.hub.patch("Package", name, json!({"spec": {"namespace": name, "values": values}})).await;
    }
    rig.install(&charts.each_ref().map(|it| it.0)).await;
    for ((name, ..), before) in charts.iter().zip(&before) {
        assert_eq!(state(&cluster, name).await, *before);
    }
    assert_eq!(rig.helm(&cluster, &["list", "-Aq"]).await, "");
    assert!(
        cluster.writes().iter().all(|request| !request.uri.contains("startupapicheck")),
        "an install hook has run"
    );

    // cert-manager's schema takes only a number.
    rig.hub.patch("Seed", "moving", json!({"spec": {"claims": {"size": "3"}}})).await;
    rig.hub
        .patch(
            "Package",
            "cert-manager",
            json!({"spec": {"values": {"replicaCount": "${seed.claims.size}"}}}),
        )
        .await;
    rig.hub.says("Seed", "moving", "RenderFailed", "replicaCount").await;
    for (name, _, _, number) in &charts {
        rig.hub
            .patch(
                "Package",
                name,
                json!({"spec": {"values": {"podLabels": null, *number: "${seed.claims.size|json}"}}}),
            )
            .await;
        cluster
            .shows("Deployment", &format!("{name}/{name}"), "/spec/template/metadata/labels/old", Value::Null)
            .await;
    }
    rig.settled().await;
    let password = cluster.get("Secret", "grafana/grafana").await["data"].take();
    assert!(before[0].to_string().contains(&password.to_string()));

    let before = futures::future::join_all(charts.iter().map(|chart| state(&cluster, chart.0))).await;
    succeeded(rig.cli(&["eject", "moving"], "").await);
    for ((name, version, _, number), before) in charts.iter().zip(before) {
        let upgrade = ["upgrade", name, &file(name, version), "-n", name];
        rig.helm(&cluster, &upgrade).await;
        assert_eq!(state(&cluster, name).await, before);
        rig.helm(&cluster, &[&upgrade[..], &["--reuse-values", &format!("--set={number}=2")]].concat()).await;
        let spec = cluster.get("Deployment", &format!("{name}/{name}")).await["spec"].take();
        assert!(spec["replicas"] == 2 || spec["revisionHistoryLimit"] == 2, "{spec}");
    }
    cluster.get("CustomResourceDefinition", "dnsendpoints.externaldns.k8s.io").await;
    rig.helm(&cluster, &["uninstall", "grafana", "-n", "grafana"]).await;
    assert_eq!(cluster.find("Deployment", "grafana/grafana").await, None);
}
