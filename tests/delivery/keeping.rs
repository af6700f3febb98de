//! Ways in which one removal could take along what is meant to stay.

use serde_json::json;
use sower::{proto::names, sandbox::User};

use crate::rig::{Rig, config_map, hook, mentions, succeeded, widget_crd, workload};

fn kept(name: &str, namespace: &str, value: &str) -> String {
    let metadata = json!({"name": name, "namespace": namespace, "annotations": {"sower.dev/keep": "true"}});
    format!(
        "---\n{}\n",
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {value: "x"}})
    )
}

#[tokio::test]
async fn a_kept_object_that_is_taken_up_is_upgraded_and_is_kept_whole_again() {
    let rig = Rig::with_seeds(1).await;
    let crd = widget_crd(&rig.ns).replacen(
        r#""metadata":{"#,
        r#""metadata":{"annotations":{"sower.dev/keep":"true"},"#,
        1,
    );
    for name in ["old", "new"] {
        rig.package(name, &(kept("kept", &rig.ns, name) + &crd)).await;
    }
    rig.install(&["old"]).await;
    let uid = rig.seeds[0].uid("ConfigMap", "kept").await;
    for wanted in [&[][..], &["new"], &[]] {
        rig.install(wanted).await;
    }
    let left = rig.seeds[0].get("ConfigMap", "kept").await;
    assert_eq!((&left["metadata"]["uid"], &left["data"]), (&uid, &json!({"new": "x"})));
}

#[tokio::test]
async fn a_namespace_stays_for_an_object_that_an_earlier_release_has_kept() {
    let rig = Rig::with_seeds(1).await;
    let name = format!("{}-own", rig.ns);
    let namespace = format!(
        "{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}, annotations: {{sower.dev/delete: 'true'}}}}}}\n"
    );
    for manifests in [namespace.clone() + &kept("kept", &name, "v"), namespace] {
        rig.package("app", &manifests).await;
        rig.install(&["app"]).await;
    }
    rig.install(&[]).await;
    assert!(rig.seeds[0].get("Namespace", &name).await["metadata"]["deletionTimestamp"].is_null());
}

#[tokio::test]
async fn what_an_install_hook_has_made_outlasts_upgrades_and_uninstalls_and_may_be_shared() {
    let rig = Rig::with_seeds(1).await;
    let password = hook(&config_map("password", "p"), "pre-install", "");
    let chart = |version| {
        format!(
            "{}{{{{ if .Release.IsInstall }}}}\n{password}{{{{ end }}}}",
            config_map("{{ .Release.Name }}", version)
        )
    };
    rig.chart_package("other", &chart("1")).await;
    for version in ["1", "2", "3"] {
        rig.chart_package("app", &chart(version)).await;
        rig.install(&["app", "other"]).await;
    }
    rig.install(&["app"]).await;
    assert_eq!(rig.seeds[0].deletes().iter().find(|path| path.ends_with("/password")), None);
    rig.install(&[]).await;
    rig.seeds[0].holds("password", "p").await;
}

#[tokio::test]
async fn a_lost_record_does_not_cost_what_the_chart_generated_until_that_is_confirmed() {
    let mut rig = Rig::with_seeds(1).await;
    let name = rig.installation("a", "app");
    rig.chart_package("app", &config_map("password", "{{ randAlpha 20 }}")).await;
    rig.install(&["app"]).await;
    let password = async |rig: &Rig| rig.seeds[0].get("ConfigMap", "password").await["data"].take();
    let before = password(&rig).await;
    rig.stop().await;
    succeeded(
        rig.seeds[0].kubectl(&["delete", "secrets", "--field-selector=type=sower.dev/record"], "").await,
    );
    rig.start(&[]).await;
    mentions(&rig.hub.stalled("Installation", &name, "RecordLost").await, &["password", "confirmed=render"]);
    assert_eq!(password(&rig).await, before);

    succeeded(rig.hub.kubectl(&["annotate", "installation", &name, "sower.dev/confirmed=render"], "").await);
    rig.hub.ready("Installation", &name).await;
    assert_ne!(password(&rig).await, before);
}

#[tokio::test]
async fn a_dependency_stays_for_the_release_that_runs_and_can_move_under_it() {
    let rig = Rig::with_seeds(1).await;
    let moved = format!("{}-new", rig.ns);
    rig.package("base", &workload("Deployment", "base", "base:1")).await;
    rig.package_with("app", &config_map("app", "1"), json!({"dependsOn": ["base"]})).await;
    rig.install(&["app", "base"]).await;
    rig.configure(json!({"components": [{"package": "app"}, {"package": "base", "namespace": moved}]})).await;
    rig.confirm_move("base").await;
    rig.hub.gone("Installation", &rig.installation("a", "base")).await;

    rig.chart_package("app", "{{ fail `not yet` }}").await;
    rig.hub.stalled("Installation", &rig.installation("a", "app"), "RenderFailed").await;
    rig.want(&["app"]).await;
    let base = names::installation("a", &moved, "base");
    rig.hub.shows("Installation", &base, "/spec/reasons", json!([])).await;
    rig.hub.ready("Installation", &base).await;
    rig.package("app", &config_map("app", "2")).await;
    rig.hub.gone("Installation", &base).await;
    let writes = rig.seeds[0].writes();
    let last = |part: &str| writes.iter().rposition(|request| request.uri.contains(part)).unwrap();
    assert!(last("/configmaps/app") < last("/deployments/base"));
}

#[tokio::test]
async fn two_seeds_on_one_cluster_upgrade_what_they_share() {
    let rig = Rig::with_seeds(1).await;
    let second = format!("--seed-namespace={}-b", rig.ns);
    succeeded(
        rig.cli(&["seed", "add", "b", "--from=-", &second], &rig.seeds[0].cluster.kubeconfig(User::Sower))
            .await,
    );
    for version in ["1", "2"] {
        let metadata = json!({"name": rig.ns, "labels": {"version": version}});
        let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata});
        rig.package("app", &role.to_string()).await;
        rig.install(&["app"]).await;
        rig.seeds[0].shows("ClusterRole", &rig.ns, "/metadata/labels/version", version).await;
    }
}
