//! `dependsOn`, health rules, and what one add-on's removal may do to another.

use serde_json::json;

use crate::rig::{Rig, config_map, mentions, succeeded, widget, widget_crd, workload};

#[tokio::test]
async fn a_dependency_is_healthy_first_at_install_and_upgrade_and_is_removed_last() {
    let rig = Rig::with_seeds(1).await;
    let (seed, app) = (&rig.seeds[0], rig.installation("a", "app"));
    let publish = async |image, version| {
        rig.package("base", &workload("Deployment", "base", image)).await;
        rig.package_with("app", &config_map("app", version), json!({"dependsOn": ["base"]})).await;
        rig.hub.ready("Package", "app").await;
        let revision = rig.hub.get("Package", "app").await["status"]["revision"].take();
        rig.hub.shows("Installation", &app, "/spec/release/revision", revision).await;
    };
    rig.want(&["app"]).await;
    publish("base:broken", "1").await;
    mentions(&rig.hub.stalled("Installation", &app, "DependencyMissing").await, &["depends on base"]);
    rig.want(&["app", "base"]).await;
    rig.hub.condition("Installation", &rig.installation("a", "base"), "Applied", "").await;
    rig.hub.condition("Installation", &app, "Reconciling", "WaitingForDependency").await;
    assert_eq!(seed.find("ConfigMap", "app").await, None);
    publish("base:1", "1").await;
    rig.settled().await;

    publish("base:broken", "2").await;
    rig.hub.condition("Installation", &app, "Reconciling", "WaitingForDependency").await;
    seed.delete("ConfigMap", "app").await;
    seed.holds("app", "1").await;
    publish("base:2", "2").await;
    seed.holds("app", "2").await;

    rig.want(&["app"]).await;
    mentions(
        &rig.hub.condition("Seed", "a", "Reconciling", "Required").await,
        &["base: nothing wants it", "until app is gone"],
    );
    seed.patch("ConfigMap", "app", json!({"metadata": {"finalizers": ["example.com/slow"]}})).await;
    rig.hub.delete("Seed", "a").await;
    rig.hub.condition("Installation", &app, "Reconciling", "Removing").await;
    assert_eq!(seed.deletes().len(), 1);
    seed.patch("ConfigMap", "app", json!({"metadata": {"finalizers": null}})).await;
    rig.hub.gone("Seed", "a").await;
    assert_eq!(seed.find("Deployment", "base").await, None);
}

#[tokio::test]
async fn a_circle_of_dependencies_is_refused_by_name() {
    let rig = Rig::with_seeds(1).await;
    for (name, needs) in [("one", "two"), ("two", "one")] {
        rig.package_with(name, &config_map(name, "1"), json!({"dependsOn": [needs]})).await;
    }
    rig.want(&["one", "two"]).await;
    mentions(
        &rig.hub.stalled("Installation", &rig.installation("a", "one"), "DependencyCycle").await,
        &["one -> two -> one"],
    );
    assert_eq!(rig.seeds[0].list("ConfigMap").await.len(), 0);
    rig.install(&[]).await;
}

#[tokio::test]
async fn a_packages_own_rule_decides_health() {
    let rig = Rig::with_seeds(1).await;
    let (seed, name, manifests) =
        (&rig.seeds[0], rig.installation("a", "app"), widget_crd(&rig.ns) + &widget(&rig.ns, "w"));
    rig.package_with("app", &manifests, json!({"health": [{"kind": "Widget", "ready": "status.phase = 1"}]}))
        .await;
    mentions(
        &rig.hub.stalled("Package", "app", "InvalidPackage").await,
        &["health of Widget", "not valid CEL"],
    );

    let rule = json!({"kind": "Widget", "ready": "status.made == spec.size", "failed": "status.made < 0"});
    rig.package_with("app", &manifests, json!({"health": [rule]})).await;
    rig.want(&["app"]).await;
    let unready = format!("Widget {}/w: `status.made == spec.size` is not true", rig.ns);
    rig.hub.shows("Installation", &name, "/status/conditions/0/message", unready).await;
    seed.patch("Widget", "w", json!({"status": {"made": -1}})).await;
    rig.hub.stalled("Installation", &name, "Unhealthy").await;
    seed.patch("Widget", "w", json!({"status": {"made": 1}})).await;
    rig.settled().await;
}

#[tokio::test]
async fn a_broken_aggregated_api_blocks_nothing_else_and_is_not_taken_for_gone() {
    let rig = Rig::with_seeds(1).await;
    let (ns, seed) = (&rig.ns, &rig.seeds[0]);
    let service = format!("v1.{ns}.example.com");
    rig.package("widgets", &widget(ns, "w")).await;
    seed.apply(&widget_crd(ns)).await;
    rig.install(&["widgets"]).await;
    // The group now leads to a Service that does not exist.
    let broken = json!({"service": {"namespace": ns, "name": "none"}, "insecureSkipTLSVerify": true});
    seed.patch("APIService", &service, json!({"metadata": {"labels": null}, "spec": broken})).await;
    succeeded(
        seed.kubectl(&["wait", "--for=condition=Available=false", &format!("apiservice/{service}")], "")
            .await,
    );

    for version in ["1", "2"] {
        rig.chart_package("app", &config_map("app", version)).await;
        rig.want(&["app"]).await;
        seed.holds("app", version).await;
    }
    rig.want(&[]).await;
    seed.gone("ConfigMap", "app").await;
    let widgets = rig.installation("a", "widgets");
    mentions(&rig.hub.condition("Installation", &widgets, "Reconciling", "RequestFailed").await, &["503"]);

    seed.delete("APIService", &service).await;
    rig.hub.gone("Installation", &widgets).await;
    assert!(seed.deletes().iter().any(|path| path.ends_with("/widgets/w")));
}

#[tokio::test]
async fn a_namespace_that_may_be_deleted_stays_while_another_add_on_is_in_it() {
    let rig = Rig::with_seeds(1).await;
    let shared = format!("{}-shared", rig.ns);
    let namespace = format!(
        "{{apiVersion: v1, kind: Namespace, metadata: {{name: {shared}, annotations: {{sower.dev/delete: 'true'}}}}}}"
    );
    rig.package("owner", &namespace).await;
    rig.package_with("guest", &config_map("guest", "1"), json!({"namespace": shared})).await;
    rig.install(&["owner"]).await;
    rig.install(&["owner", "guest"]).await;
    rig.install(&["guest"]).await;
    assert!(rig.seeds[0].deletes().iter().all(|path| path.contains("/secrets/")));
}

#[tokio::test]
async fn an_add_on_that_moves_stays_until_it_works_in_its_new_place() {
    let rig = Rig::with_seeds(1).await;
    let (seed, new) = (&rig.seeds[0], format!("{}-new", rig.ns));
    rig.chart_package("app", &config_map("app", "{{ required `v is needed` .Values.v }}")).await;
    rig.configure(json!({"components": [{"package": "app", "values": {"v": 1}}]})).await;
    rig.settled().await;
    rig.configure(json!({"components": [{"package": "app", "namespace": new}]})).await;
    rig.hub.stalled("Seed", "a", "RenderFailed").await;
    rig.confirm_move("app").await;
    rig.hub.shows("Installation", &rig.installation("a", "app"), "/spec/removal", "Approved").await;
    assert_eq!(rig.hub.deletes(), [""; 0]);
    rig.configure(json!({"components": [{"package": "app", "namespace": new, "values": {"v": 2}}]})).await;
    seed.gone("ConfigMap", "app").await;
    seed.holds(&format!("{new}/app"), "2").await;
}

#[tokio::test]
async fn the_longest_names_and_names_that_join_alike_all_install() {
    let rig = Rig::with_seeds(0).await;
    let long = |last: char| format!("{}{last}", "x".repeat(62));
    for (seed, name) in rig.seeds.iter().zip(["a-b".to_owned(), "a".to_owned(), long('s')]) {
        rig.add_seed(&name, &seed.cluster.kubeconfig(sower::sandbox::User::Sower)).await;
    }
    let packages = ["c".to_owned(), "b-c".to_owned(), long('1'), long('2')];
    for name in &packages {
        rig.package(name, &config_map(name, "1")).await;
    }
    rig.install(&packages.each_ref().map(String::as_str)).await;
    assert_eq!(rig.hub.list("Installation").await.len(), 12);
    for seed in &rig.seeds {
        assert_eq!(seed.list("ConfigMap").await.len(), 4);
    }
}
