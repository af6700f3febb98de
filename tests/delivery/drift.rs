//! What was delivered stays.

use serde_json::{Value, json};

use crate::rig::{Flow, Relay, Rig, config_map, eventually, mentions, records, widget, widget_crd, workload};

#[tokio::test]
async fn an_edited_or_deleted_object_comes_back_wherever_it_is_and_only_it_is_written() {
    let rig = Rig::with_seeds(1).await;
    let (ns, seed) = (&rig.ns, &rig.seeds[0]);
    let others = format!(
        "---
{{apiVersion: v1, kind: Secret, metadata: {{name: {ns}, namespace: kube-system}}, stringData: {{key: '1'}}}}
---
{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: {ns}}},
  rules: [{{apiGroups: [''], resources: [pods], verbs: [get]}}]}}\n"
    );
    let manifests = [
        config_map("app", "1"),
        workload("Deployment", "web", "web:1"),
        widget_crd(ns),
        widget(ns, "w"),
        others,
    ];
    rig.package("app", &manifests.concat()).await;
    rig.install(&["app"]).await;

    let (secret, label) = (format!("kube-system/{ns}"), format!("/metadata/labels/seed.sower.dev~1{ns}"));
    let image = json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "evil"}]}}}});
    for (kind, name, edit, at, value) in [
        ("ConfigMap", "app", json!({"data": {"key": "2"}}), "/data/key", json!("1")),
        ("ConfigMap", "app", json!({"data": null}), "/data/key", json!("1")),
        (
            "ConfigMap",
            "app",
            json!({"metadata": {"labels": null, "annotations": null}}),
            &label,
            json!("true"),
        ),
        ("Secret", &secret, json!({"data": {"key": "Mg=="}}), "/data/key", json!("MQ==")),
        ("ClusterRole", ns, json!({"rules": []}), "/rules/0/verbs", json!(["get"])),
        ("Deployment", "web", image, "/spec/template/spec/containers/0/image", json!("web:1")),
        ("Widget", "w", json!({"spec": {"size": 2}}), "/spec/size", json!(1)),
    ] {
        let earlier = seed.writes().len();
        seed.patch(kind, name, edit).await;
        seed.shows(kind, name, at, value.clone()).await;
        seed.delete(kind, name).await;
        seed.shows(kind, name, at, value).await;
        let written = seed.writes().split_off(earlier);
        let path = format!("/{}s/{}?", kind.to_lowercase(), name.rsplit('/').next().unwrap());
        // A repair is refused and sent again if the stand-in has written a status in between, or if the
        // object has only left the watch.
        let most = if kind == "Deployment" || at == label { 3 } else { 2 };
        assert!(
            (2..=most).contains(&written.len()) && written.iter().all(|write| write.uri.contains(&path)),
            "{written:?}"
        );
    }
    let installation = rig.hub.uid("Installation", &rig.installation("a", "app")).await;
    mentions(&rig.hub.event(&installation, "DriftRepaired").await, &["Normal: restored: "]);
}

#[tokio::test]
async fn a_repair_leaves_alone_what_has_taken_a_deleted_objects_name() {
    let rig = Rig::with_seeds(0).await;
    let (seed, relay) = (&rig.seeds[0], Relay::to(&rig.seeds[0].cluster).await);
    rig.add_seed("a", &relay.kubeconfig).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;

    // The watch shows the delete, and never the new object. That has no field for an apply to conflict with.
    relay.set(Flow::Frozen);
    seed.delete("ConfigMap", "app").await;
    seed.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {theirs: '1'}}").await;
    let theirs = seed.get("ConfigMap", "app").await;
    relay.set(Flow::Open);
    rig.hub.stalled("Installation", &rig.installation("a", "app"), "ObjectExists").await;
    assert_eq!(seed.get("ConfigMap", "app").await, theirs);
}

#[tokio::test]
async fn an_edit_that_clashes_with_the_manifest_is_undone_too() {
    let rig = Rig::with_seeds(1).await;
    let seed = &rig.seeds[0];
    let service = |more: &str| {
        format!(
            "{{apiVersion: v1, kind: Service, metadata: {{name: web}}, spec: {{ports: [{{name: http, port: 80}}]{more}}}}}"
        )
    };
    rig.package("app", &service(", selector: {app: web}")).await;
    rig.install(&["app"]).await;
    seed.patch(
        "Service",
        "web",
        json!({"spec": {"ports": [{"name": "http", "port": 81}], "selector": null}}),
    )
    .await;
    seed.shows("Service", "web", "/spec/ports/0/port", 80).await;

    // The repair must leave no claim that would keep this field.
    rig.package("app", &service("")).await;
    seed.shows("Service", "web", "/spec/selector", Value::Null).await;
}

#[tokio::test]
async fn a_deleted_namespace_or_crd_comes_back_with_all_that_was_in_it() {
    let rig = Rig::with_seeds(1).await;
    let (ns, seed) = (&rig.ns, &rig.seeds[0]);
    rig.package("app", &[config_map("app", "1"), widget_crd(ns), widget(ns, "w")].concat()).await;
    rig.install(&["app"]).await;
    for (kind, name) in
        [("CustomResourceDefinition", format!("widgets.{ns}.example.com")), ("Namespace", ns.clone())]
    {
        let (before, widget) = (seed.uid(kind, &name).await, seed.uid("Widget", "w").await);
        seed.delete(kind, &name).await;
        for (kind, name, before) in [(kind, &*name, before), ("Widget", "w", widget)] {
            eventually(async || {
                seed.find(kind, name).await.filter(|object| object["metadata"]["uid"] != before).ok_or(kind)
            })
            .await;
        }
    }
    seed.holds("app", "1").await;
    eventually(async || seed.list("Secret").await.pop().ok_or("no record")).await;
}

#[tokio::test]
async fn drift_while_sower_was_down_is_repaired_from_the_record_without_a_second_render() {
    let mut rig = Rig::with_seeds(1).await;
    let chart = rig.chart(&[(
        "templates/all.yaml",
        &(config_map("made-up", "{{ randAlpha 20 }}") + &config_map("edited", "1")),
    )]);
    rig.package_from("app", &chart, &[]).await;
    rig.install(&["app"]).await;
    let generated = rig.seeds[0].get("ConfigMap", "made-up").await["data"]["key"].take();
    rig.stop().await;
    rig.seeds[0].delete("ConfigMap", "made-up").await;
    rig.seeds[0].patch("ConfigMap", "edited", json!({"data": {"key": "2"}})).await;

    rig.start(&[]).await;
    rig.seeds[0].holds("made-up", generated.as_str().unwrap()).await;
    rig.seeds[0].holds("edited", "1").await;
}

#[tokio::test]
async fn a_wanted_installation_that_is_deleted_comes_back_and_its_objects_are_not_touched() {
    let rig = Rig::with_seeds(1).await;
    let name = rig.installation("a", "app");
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    let (uid, before) = (rig.hub.uid("Installation", &name).await, rig.seeds[0].writes());

    rig.hub.delete("Installation", &name).await;
    let is_new = |found: &serde_json::Value| found["metadata"]["uid"] != uid;
    eventually(async || rig.hub.find("Installation", &name).await.filter(is_new).ok_or("it is not back"))
        .await;
    rig.hub.ready("Installation", &name).await;
    let since = &rig.seeds[0].writes()[before.len()..];
    assert!(
        since.iter().all(|request| request.uri.contains("/secrets/sower.app")),
        "only its record is written: {since:?}"
    );
}

#[tokio::test]
async fn a_deleted_record_is_written_again_and_a_damaged_one_deletes_nothing() {
    let mut rig = Rig::with_seeds(1).await;
    rig.package("app", &(config_map("one", "1") + &config_map("two", "1"))).await;
    rig.install(&["app"]).await;
    let record = records(&rig.seeds[0]).await.remove(0);
    let name = record["metadata"]["name"].as_str().unwrap();
    rig.seeds[0].delete("Secret", name).await;
    rig.seeds[0].shows("Secret", name, "/data", record["data"].clone()).await;

    rig.stop().await;
    rig.seeds[0].patch("Secret", name, json!({"data": {"record.json.gz": "AAAA"}})).await;
    rig.package("app", &config_map("one", "2")).await;
    rig.start(&[]).await;
    mentions(
        &rig.hub.stalled("Installation", &rig.installation("a", "app"), "RecordDamaged").await,
        &[name, "delete it"],
    );
    assert_eq!(rig.seeds[0].deletes(), [""; 0]);
    rig.seeds[0].delete("Secret", name).await;
    rig.seeds[0].holds("one", "2").await;
}

#[tokio::test]
async fn those_that_ship_one_object_do_not_fight_over_a_value_that_the_server_drops() {
    let mut rig = Rig::with_seeds(1).await;
    let mut shared = json!(sower_deliver::yaml::objects(&workload("Deployment", "app", "app:1")).unwrap()[0]);
    (shared["metadata"]["namespace"], shared["spec"]["minReadySeconds"]) = (rig.ns.clone().into(), 0.into());
    rig.add_many_seeds(1, &[]).await;
    for package in ["one", "two"] {
        rig.package(package, &shared.to_string()).await;
    }
    rig.install(&["one", "two"]).await;
    rig.assert_at_rest(&[]).await;
    rig.seeds[0].patch("Deployment", "app", json!({"spec": {"minReadySeconds": 5}})).await;
    rig.seeds[0].shows("Deployment", "app", "/spec/minReadySeconds", Value::Null).await;
}
