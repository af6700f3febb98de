//! A chart renders as under `helm install`.

use std::fs;

use serde_json::json;
use sower::sandbox::User;

use crate::rig::{
    Rig, config_map, edited, hook, serves_widgets, succeeded, widget, widget_crd, workload, write_files,
};

#[tokio::test]
async fn each_seed_counts_its_own_releases_and_shares_the_render_of_a_chart_that_does_not_ask() {
    let mut rig = Rig::with_seeds(1).await;
    let runs = rig.folder.join("runs");
    rig.start_with_helm(&format!("echo \"$*\" >> '{}'\nexec \"$HELM\" \"$@\"", runs.display())).await;
    for version in ["1", "2", "3"] {
        if version == "3" {
            rig.add_seed("b", &rig.seeds[1].cluster.kubeconfig(User::Sower)).await;
            rig.settled().await;
            fs::write(&runs, "").unwrap();
        }
        rig.chart_package(
            "app",
            &(config_map("app", "{{ tpl .Values.text . }}") + &config_map("version", version)),
        )
        .await;
        rig.chart_package("plain", &config_map("plain", version)).await;
        let app = json!({"package": "app", "values": {"text": "{{ .Release.Revision }}"}});
        rig.configure(json!({"components": [app, {"package": "plain"}]})).await;
        rig.settled().await;
    }
    assert_eq!(
        (rig.versions().await, fs::read_to_string(&runs).unwrap().matches("-- plain ").count()),
        ("3 2".into(), 2)
    );
    rig.assert_at_rest(&[]).await;
}

#[tokio::test]
async fn a_crd_that_is_there_already_stays_its_owner_s() {
    let mut rig = Rig::with_seeds(1).await;
    let (crd, name) = (widget_crd(&rig.ns), format!("widgets.{}.example.com", rig.ns));
    rig.seeds[0].apply(&crd).await;
    let before = rig.seeds[0].get("CustomResourceDefinition", &name).await["metadata"].take();
    rig.package_from(
        "app",
        &rig.chart(&[("crds/crd.yaml", &crd), ("templates/all.yaml", &widget(&rig.ns, "own"))]),
        &[],
    )
    .await;
    rig.install(&["app"]).await;
    rig.assert_at_rest(&[]).await;
    rig.install(&[]).await;
    let after = rig.seeds[0].get("CustomResourceDefinition", &name).await["metadata"].take();
    assert_eq!(
        [&after["uid"], &after["labels"], &after["annotations"]],
        [&before["uid"], &before["labels"], &before["annotations"]]
    );
}

#[tokio::test]
async fn hooks_with_only_a_generate_name_run_at_each_release() {
    let rig = Rig::with_seeds(1).await;
    let job = hook(&workload("Job", "migrate-", "job:1"), "pre-install,pre-upgrade", "");
    let job = job
        .replace("\"name\":\"migrate-\"", "\"generateName\":\"migrate-\"")
        .replace("\"migrate-\"}}", "\"x\"}}")
        .replace("\"app\":\"migrate-\"", "\"app\":\"x\"");
    let mut uids = Vec::new();
    for version in ["1", "2"] {
        rig.chart_package("app", &(job.repeat(2) + &config_map("app", version))).await;
        rig.install(&["app"]).await;
        uids.extend(rig.seeds[0].list("Job").await.iter().map(|job| job["metadata"]["uid"].to_string()));
    }
    uids.sort();
    uids.dedup();
    assert_eq!(uids.len(), 4);
}

#[tokio::test]
async fn helm_3_is_refused_by_name() {
    let mut rig = Rig::with_seeds(1).await;
    rig.start_with_helm("[ \"$1\" = version ] && echo v3.19.0+g3d8990f || exec \"$HELM\" \"$@\"").await;
    rig.chart_package("app", &config_map("app", "1")).await;
    rig.want(&["app"]).await;
    rig.hub.says("Configuration", "base", "HelmMissing", "Helm 3 (v3.19.0").await;
}

#[tokio::test]
async fn a_null_unsets_a_default_though_kubectl_drops_nulls() {
    let rig = Rig::with_seeds(1).await;
    let chart = rig.chart(&[
        ("values.yaml", "limits: {cpu: 1, memory: 2}"),
        ("templates/all.yaml", &config_map("app", "{{ keys .Values.limits }}")),
    ]);
    let values = write_files(&rig.folder, &[("values.yaml", "limits: {cpu: null}")]).join("values.yaml");
    let printed = succeeded(
        rig.cli(&["package", "app", chart.to_str().unwrap(), "-f", values.to_str().unwrap()], "").await,
    );
    for _ in 0..2 {
        succeeded(rig.hub.kubectl(&["apply", "-f", "-"], &printed).await);
        rig.install(&["app"]).await;
        assert_eq!(rig.versions().await, "[memory]");
    }
}

#[tokio::test]
async fn a_crd_may_be_in_a_chart_and_its_subchart_and_in_a_hook_too() {
    let rig = Rig::with_seeds(1).await;
    let crd =
        |short: &str| edited(&widget_crd(&rig.ns), |crd| crd["spec"]["names"]["shortNames"] = json!([short]));
    let chart = rig.chart(&[
        ("crds/crd.yaml", &crd("first")),
        ("charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}"),
        ("charts/sub/crds/crd.yaml", &crd("second")),
        ("templates/crd.yaml", &hook(&crd("third"), "pre-upgrade", "")),
    ]);
    rig.package_from("app", &chart, &[]).await;
    rig.install(&["app"]).await;
    let live = rig.seeds[0].get("CustomResourceDefinition", &format!("widgets.{}.example.com", rig.ns)).await;
    assert_eq!(live["spec"]["names"]["shortNames"], json!(["first"]));
}

#[tokio::test]
async fn a_chart_is_not_shown_a_version_that_someone_else_s_crd_lacks() {
    let rig = Rig::with_seeds(1).await;
    rig.seeds[0].apply(&widget_crd(&rig.ns)).await;
    serves_widgets(&rig.seeds[0], &rig.ns).await;
    let newer = edited(&widget_crd(&rig.ns), |crd| crd["spec"]["versions"][0]["name"] = "v2".into());
    let has = format!("{{{{ .Capabilities.APIVersions.Has `{}.example.com/v2` }}}}", rig.ns);
    let chart = rig.chart(&[("crds/crd.yaml", &newer), ("templates/all.yaml", &config_map("app", &has))]);
    rig.package_from("app", &chart, &[]).await;
    rig.install(&["app"]).await;
    rig.seeds[0].holds("app", "false").await;
}

#[tokio::test]
async fn values_that_ask_about_apis_are_rendered_for_each_seed_s_own() {
    let rig = Rig::with_seeds(2).await;
    rig.seeds[0].apply(&widget_crd(&rig.ns)).await;
    serves_widgets(&rig.seeds[0], &rig.ns).await;
    rig.chart_package("app", &config_map("app", "{{ tpl .Values.text . }}")).await;
    let text = format!("{{{{ .Capabilities.APIVersions.Has `{}.example.com/v1` }}}}", rig.ns);
    rig.hub
        .put("Configuration", "all", json!({"components": [{"package": "app", "values": {"text": text}}]}))
        .await;
    rig.seeds[0].holds("app", "true").await;
    rig.seeds[1].holds("app", "false").await;
}
