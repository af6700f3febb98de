//! Applying, upgrading and removing, and above all what is never deleted.

use serde_json::{Value, json};

use crate::rig::{Rig, config_map, mentions, succeeded, widget, widget_crd, workload};

#[tokio::test]
async fn the_record_comes_first_and_namespaces_and_crds_before_what_needs_them() {
    let rig = Rig::with_seeds(1).await;
    let (ns, seed) = (&rig.ns, &rig.seeds[0]);
    rig.hub.ready("Seed", "a").await;
    let earlier = seed.writes().len();
    let namespace = format!("---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: {ns}-own}}}}\n");
    let resource = widget(ns, &format!("w, namespace: {ns}-own"));
    rig.package("app", &(resource + &widget_crd(ns) + &namespace)).await;
    rig.install(&["app"]).await;

    let writes = seed.writes().split_off(earlier);
    let resource = |uri: &str| {
        ["secrets", "widgets/", "customresource", "namespaces"]
            .into_iter()
            .find(|resource| uri.contains(resource))
    };
    let mut order: Vec<_> = writes.iter().filter_map(|write| resource(&write.uri)).collect();
    order[1..3].sort_unstable();
    assert_eq!(order, ["secrets", "customresource", "namespaces", "widgets/", "secrets"]);
}

#[tokio::test]
async fn an_upgrade_writes_what_changed_and_prunes_only_what_its_record_names() {
    let rig = Rig::with_seeds(1).await;
    let (ns, seed) = (&rig.ns, &rig.seeds[0]);
    let with_extra = config_map("changes", "1").replace(r#""key""#, r#""extra":"x","key""#);
    rig.package("app", &(config_map("stays", "1") + &with_extra + &config_map("goes", "1"))).await;
    rig.install(&["app"]).await;
    let stays = seed.get("ConfigMap", "stays").await;
    let marks = seed.get("ConfigMap", "goes").await["metadata"].take();
    let metadata = json!({"name": "copy", "labels": marks["labels"], "annotations": marks["annotations"]});
    seed.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}).to_string()).await;

    rig.package("app", &(config_map("stays", "1") + &config_map("changes", "2"))).await;
    rig.settled().await;
    assert_eq!(seed.get("ConfigMap", "changes").await["data"], json!({"key": "2"}));
    assert_eq!(seed.get("ConfigMap", "stays").await, stays);
    assert_eq!(seed.deletes(), [format!("/api/v1/namespaces/{ns}/configmaps/goes")]);

    rig.want(&[]).await;
    rig.hub.gone("Installation", &rig.installation("a", "app")).await;
    let left: Vec<_> =
        seed.list("ConfigMap").await.into_iter().map(|object| object["metadata"]["name"].clone()).collect();
    assert_eq!(left, ["copy"]);
}

#[tokio::test]
async fn an_object_that_sower_did_not_make_is_neither_overwritten_nor_deleted() {
    let rig = Rig::with_seeds(1).await;
    let (seed, installation) = (&rig.seeds[0], rig.installation("a", "app"));
    rig.package("app", &config_map("ours", "1")).await;
    rig.install(&["app"]).await;
    seed.apply(&config_map("theirs", "theirs")).await;

    // So many are looked for in one list.
    let more: String = (0..10).map(|n| config_map(&format!("more-{n}"), "2")).collect();
    rig.package("app", &(config_map("ours", "2") + &config_map("theirs", "2") + &more)).await;
    mentions(
        &rig.hub.stalled("Installation", &installation, "ObjectExists").await,
        &["theirs exists", "set adopt"],
    );
    assert_eq!(seed.get("ConfigMap", "ours").await["data"]["key"], "1");
    assert_eq!(seed.find("ConfigMap", "more-0").await, None);

    rig.want(&[]).await;
    rig.hub.gone("Installation", &installation).await;
    assert_eq!(seed.get("ConfigMap", "theirs").await["data"]["key"], "theirs");
}

#[tokio::test]
async fn an_object_that_someone_has_replaced_with_their_own_is_not_pruned() {
    let mut rig = Rig::with_seeds(1).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    rig.stop().await;
    rig.seeds[0].delete("ConfigMap", "app").await;
    rig.seeds[0].apply(&config_map("app", "theirs")).await;
    rig.want(&[]).await;

    rig.start(&[]).await;
    rig.hub.gone("Installation", &rig.installation("a", "app")).await;
    assert_eq!(rig.seeds[0].get("ConfigMap", "app").await["data"]["key"], "theirs");
}

#[tokio::test]
async fn what_may_hold_data_outlives_its_installation_and_is_taken_up_again() {
    let rig = Rig::with_seeds(1).await;
    let (ns, seed) = (&rig.ns, &rig.seeds[0]);
    let claim = "kind: PersistentVolumeClaim, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
    let manifests = format!(
        "{{apiVersion: v1, kind: Namespace, metadata: {{name: {ns}-kept}}}}
---
{{apiVersion: v1, kind: Namespace, metadata: {{name: {ns}-goes, annotations: {{sower.dev/delete: 'true'}}}}}}
---
{{apiVersion: v1, kind: Namespace, metadata: {{name: {ns}-theirs, annotations: {{sower.dev/delete: 'true'}}}}}}
---
{{apiVersion: v1, metadata: {{name: data}}, {claim}}}
---
{{apiVersion: v1, kind: ConfigMap, metadata: {{name: kept, annotations: {{sower.dev/keep: 'true'}}}}}}
{}",
        widget_crd(ns)
    );
    seed.create_namespace(&format!("{ns}-theirs")).await;
    rig.package("app", &manifests).await;
    rig.want(&["app"]).await;
    let installation = rig.installation("a", "app");
    rig.hub.condition("Installation", &installation, "Applied", "").await;
    seed.shows(
        "CustomResourceDefinition",
        &format!("widgets.{ns}.example.com"),
        "/status/acceptedNames/kind",
        "Widget",
    )
    .await;
    succeeded(
        seed.kubectl(&["wait", "--for=condition=Established", &format!("crd/widgets.{ns}.example.com")], "")
            .await,
    );
    seed.apply(&widget(ns, "users")).await;

    rig.want(&[]).await;
    let news = rig.hub.event(&rig.hub.uid("Seed", "a").await, "Uninstalled").await;
    mentions(
        &news,
        &["-kept (it may hold data)", "/data (it may", "/kept (it is annotated", "it still has objects"],
    );
    let deletes = seed.deletes();
    assert!(
        deletes.len() == 2 && deletes[0].ends_with("-goes") && deletes[1].contains("/secrets/sower.app-"),
        "{deletes:?}"
    );

    rig.want(&["app"]).await;
    rig.hub.condition("Installation", &installation, "Applied", "").await;
}

#[tokio::test]
async fn removal_goes_in_reverse_and_says_what_it_waits_for() {
    let rig = Rig::with_seeds(1).await;
    let (ns, seed, installation) = (&rig.ns, &rig.seeds[0], rig.installation("a", "app"));
    rig.package("app", &(widget_crd(ns) + &workload("Deployment", "operator", "op:1") + &widget(ns, "w")))
        .await;
    rig.install(&["app"]).await;
    seed.patch("Widget", "w", json!({"metadata": {"finalizers": ["example.com/tidy"]}})).await;

    rig.want(&[]).await;
    let waiting = rig.hub.condition("Installation", &installation, "Reconciling", "Removing").await;
    mentions(&waiting, &["Widget", "example.com/tidy"]);
    assert_eq!(seed.deletes().len(), 1);

    seed.patch("Widget", "w", json!({"metadata": {"finalizers": null}})).await;
    rig.hub.gone("Installation", &installation).await;
    let mut deleted: Vec<_> =
        seed.deletes().iter().map(|path| path.rsplit('/').nth(1).unwrap().to_owned()).collect();
    deleted.dedup();
    assert_eq!(deleted, ["widgets", "deployments", "customresourcedefinitions", "secrets"]);
}

#[tokio::test]
async fn an_object_that_two_packages_ship_outlives_the_first_and_a_third_that_differs_is_refused() {
    let rig = Rig::with_seeds(1).await;
    let seed = &rig.seeds[0];
    for (package, value) in [("one", "same"), ("two", "same"), ("odd", "different")] {
        rig.package(package, &config_map("shared", value)).await;
    }
    rig.install(&["one", "two"]).await;
    let uid = seed.uid("ConfigMap", "shared").await;

    rig.want(&["two", "odd"]).await;
    rig.hub.gone("Installation", &rig.installation("a", "one")).await;
    mentions(
        &rig.hub.stalled("Installation", &rig.installation("a", "odd"), "ObjectConflict").await,
        &["both odd-"],
    );
    let shared = seed.get("ConfigMap", "shared").await;
    assert_eq!((&shared["metadata"]["uid"], &shared["data"]["key"]), (&uid, &"same".into()));

    rig.want(&[]).await;
    seed.gone("ConfigMap", "shared").await;
}

#[tokio::test]
async fn health_follows_the_workloads() {
    let rig = Rig::with_seeds(1).await;
    let installation = rig.installation("a", "app");
    let others = ["StatefulSet", "DaemonSet", "Job"].map(|kind| workload(kind, "other", "other:1")).concat();
    rig.package("app", &(workload("Deployment", "web", "web:broken") + &others)).await;
    rig.want(&["app"]).await;
    let unready = format!("Deployment {}/web: 0 of 1 replicas are available", rig.ns);
    rig.hub.shows("Installation", &installation, "/status/conditions/0/message", &*unready).await;
    rig.hub.condition("Installation", &installation, "Applied", "").await;
    rig.hub.shows("Seed", "a", "/status/conditions/0/message", format!("app: {unready}")).await;
    rig.hub.shows("Configuration", "base", "/status/seeds", json!({"total": 1, "ready": 0})).await;

    rig.package("app", &(workload("Deployment", "web", "web:2") + &others)).await;
    rig.settled().await;
    assert_eq!(rig.hub.condition("Installation", &installation, "Healthy", "").await, "4 objects healthy");
}

#[tokio::test]
async fn a_chart_gets_its_values_in_order_and_the_seeds_capabilities() {
    let rig = Rig::with_seeds(1).await;
    let facts = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: facts}
data:
  values: {{ toJson .Values | quote }}
  release: {{ .Release.Namespace }}/{{ .Release.Name }}
  version: {{ .Capabilities.KubeVersion.Version }}
  apis: {{ .Capabilities.APIVersions.Has "apps/v1/Deployment" }} {{ .Capabilities.APIVersions.Has "none.example.com/v1" }}
"#;
    let hook =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: pre-delete}}}";
    let chart = rig.chart(&[
        ("values.yaml", "{a: chart, b: chart, c: chart, dropped: chart}"),
        ("templates/facts.yaml", facts),
        ("templates/hook.yaml", hook),
        ("templates/widget.yaml", &widget(&rig.ns, "w")),
        ("crds/widget.yaml", &widget_crd(&rig.ns)),
        ("../values.yaml", "{b: 'package on ${seed.name}', c: package}"),
    ]);
    let (target, values) = (format!("{}-target", rig.ns), chart.join("../values.yaml"));
    rig.package_from("app", &chart, &["-f", values.to_str().unwrap(), "--target-namespace", &target]).await;
    rig.hub.patch("Seed", "a", json!({"spec": {"claims": {"n": "3"}}})).await;
    let values =
        json!({"c": "install", "dropped": null, "n": "${seed.claims.n|json}", "text": "${seed.claims.n}"});
    rig.configure(json!({"components": [{"package": "app", "name": "mine", "values": values}]})).await;
    rig.settled().await;

    let mut facts = rig.seeds[0].get("ConfigMap", &format!("{target}/facts")).await["data"].take();
    facts["values"] = serde_json::from_str::<Value>(facts["values"].as_str().unwrap()).unwrap();
    let expected = json!({
        "values": {"a": "chart", "b": "package on a", "c": "install", "n": 3, "text": "3"},
        "release": format!("{target}/mine"),
        "version": rig.hub.get("Seed", "a").await["status"]["kubernetesVersion"],
        "apis": "true false",
    });
    assert_eq!(facts, expected);
    rig.seeds[0].get("Widget", &format!("{target}/w")).await;
    assert_eq!(rig.seeds[0].find("ConfigMap", &format!("{target}/hook")).await, None);
}

#[tokio::test]
async fn a_kind_that_another_package_brings_is_waited_for() {
    let rig = Rig::with_seeds(1).await;
    rig.package("user", &widget(&rig.ns, "w")).await;
    rig.package("provider", &widget_crd(&rig.ns)).await;
    rig.want(&["user"]).await;
    mentions(
        &rig.hub.stalled("Installation", &rig.installation("a", "user"), "UnknownKind").await,
        &["install its CRD"],
    );
    rig.install(&["user", "provider"]).await;
    rig.seeds[0].get("Widget", "w").await;
}
