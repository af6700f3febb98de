//! Taking over what helm, kubectl or Argo CD has installed.

use serde_json::{Value, json};

use crate::rig::{Kube, Rig, config_map, hook, mentions, records, succeeded, workload};

/// A chart that generates a password and never looks it up, with a hook for each event.
pub(crate) fn chart() -> String {
    let secret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: '{{ randAlphaNum 20 }}'}}\n";
    let settings =
        "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {{ toJson .Values.data }} }\n";
    let hooks = ["pre-install", "pre-upgrade", "pre-delete"]
        .map(|event| hook(&config_map(event, "ran"), event, ""))
        .concat();
    let extra = format!("{{{{ if .Values.extra }}}}\n{}{{{{ end }}}}\n", config_map("extra", "1"));
    [secret, settings, &workload("Deployment", "app", "app"), &hooks, &extra].concat()
}

/// What must not change: the password, and the Deployment, whose pods would restart.
pub(crate) async fn vitals(seed: &Kube) -> Value {
    let (secret, deployment) = (seed.get("Secret", "login").await, seed.get("Deployment", "app").await);
    json!([secret["data"], secret["metadata"]["uid"], deployment["metadata"]["uid"], deployment["spec"]])
}

async fn set_package(rig: &Rig, spec: Value) {
    rig.hub.patch("Package", "app", json!({"spec": spec})).await;
}

async fn helm_install(rig: &Rig, more: &[&str]) {
    let folder = rig.chart(&[("templates/all.yaml", &chart())]);
    let install =
        ["install", "app", folder.to_str().unwrap(), "-n", &rig.ns, "--set-string=data.key=1,data.old=1"];
    rig.seeds[0].create_namespace(&rig.ns).await;
    rig.helm(&rig.seeds[0], &[&install, more].concat()).await;
    rig.seeds[0].delete("ConfigMap", "pre-install").await;
    rig.package_from("app", &folder, &[]).await;
}

#[tokio::test]
async fn a_helm_release_is_taken_over_in_place_once_nothing_would_change() {
    let mut rig = Rig::with_seeds(1).await;
    // As Helm 3 would have installed it.
    helm_install(&rig, &["--server-side=false"]).await;
    let (seed, name) = (&rig.seeds[0], rig.installation("a", "app"));
    succeeded(seed.kubectl(&["rollout", "restart", "deployment/app"], "").await);
    let before = vitals(seed).await;
    set_package(&rig, json!({"values": {"data": {"key": "2"}}})).await;
    rig.want(&["app"]).await;
    rig.hub.says("Installation", &name, "ObjectExists", "set adopt").await;

    let mut package = rig.hub.get("Package", "app").await;
    package["spec"]["adopt"] = "Always".into();
    let file = json!({"apiVersion": package["apiVersion"], "kind": "Package", "metadata": {"name": "app"}, "spec": package["spec"]});
    let planned = succeeded(rig.cli(&["plan", "--diff", "-f", "-"], &file.to_string()).await);
    mentions(
        &planned,
        &[
            "adopt ConfigMap",
            "-  old: ",
            "+  key: ",
            "app on a (unchanged)",
            "pre-upgrade ConfigMap",
            "helm forgets",
        ],
    );
    assert!(!planned.contains("pre-install"), "{planned}");

    set_package(&rig, json!({"adopt": "IfUnchanged"})).await;
    let refusal = rig.hub.stalled("Installation", &name, "AdoptionRefused").await;
    mentions(&refusal, &["/app at /data/key, /data/old"]);
    assert!(!refusal.contains("Secret") && !refusal.contains("Deployment"), "{refusal}");
    assert_eq!(
        seed.get("ConfigMap", "app").await["metadata"]["annotations"]["sower.dev/content"],
        Value::Null
    );

    set_package(&rig, json!({"values": {"data": {"key": "1", "old": "1"}}})).await;
    rig.settled().await;
    assert_eq!(vitals(seed).await, before);
    assert_eq!(
        (seed.find("ConfigMap", "pre-upgrade").await.is_some(), seed.find("ConfigMap", "pre-install").await),
        (true, None)
    );
    assert_eq!(rig.helm(seed, &["list", "-q", "-n", &rig.ns]).await, "");
    assert!(seed.list("Secret").await.iter().any(|secret| secret["type"] == "sower.dev/helm-release"));
    rig.assert_at_rest(&[]).await;

    let seed = &rig.seeds[0];
    set_package(&rig, json!({"values": {"data": {"old": null}}})).await;
    seed.shows("ConfigMap", "app", "/data", json!({"key": "1"})).await;
    rig.want(&[]).await;
    rig.no_installations().await;
    assert_eq!(records(seed).await, [Value::Null; 0]);
}

#[tokio::test]
async fn always_changes_and_prunes_as_an_upgrade_would_but_takes_nothing_from_another_release() {
    let rig = Rig::with_seeds(1).await;
    helm_install(&rig, &["--set=extra=true"]).await;
    let (seed, before) = (&rig.seeds[0], vitals(&rig.seeds[0]).await);
    set_package(&rig, json!({"adopt": "Always", "values": {"data": {"key": "2"}}})).await;
    rig.configure(json!({"components": [{"package": "app", "name": "other"}]})).await;
    rig.hub.says("Seed", "a", "AdoptionRefused", "is of the Helm release app").await;
    rig.want(&[]).await;
    rig.no_installations().await;

    seed.label("Secret", "sh.helm.release.v1.app.v1", json!({"status": "pending-upgrade"})).await;
    rig.want(&["app"]).await;
    rig.hub.says("Seed", "a", "AdoptionRefused", "pending-upgrade").await;
    assert_eq!(seed.deletes(), [""; 0]);
    seed.label("Secret", "sh.helm.release.v1.app.v1", json!({"status": "deployed"})).await;
    succeeded(rig.cli(&["requeue", "a"], "").await);
    rig.settled().await;
    assert_eq!(seed.get("ConfigMap", "app").await["data"], json!({"key": "2"}));
    assert_eq!((vitals(seed).await, seed.find("ConfigMap", "extra").await), (before, None));
}

#[tokio::test]
async fn an_adoption_that_has_not_finished_deletes_nothing() {
    let rig = Rig::with_seeds(1).await;
    helm_install(&rig, &[]).await;
    let (seed, before) = (&rig.seeds[0], vitals(&rig.seeds[0]).await);
    let invalid = json!([{"target": {"kind": "Deployment"}, "patch": {"spec": {"replicas": -1}}}]);
    set_package(&rig, json!({"adopt": "Always", "values": {"data": {"key": "2"}}, "patches": invalid})).await;
    rig.want(&["app"]).await;
    rig.hub.stalled("Seed", "a", "Rejected").await;
    // An attempt to mend it still keeps the password.
    set_package(&rig, json!({"values": {"data": {"key": "3"}}})).await;
    seed.holds("app", "3").await;
    rig.want(&[]).await;
    rig.no_installations().await;
    assert_eq!((vitals(seed).await, seed.find("ConfigMap", "pre-delete").await), (before, None));
    assert_eq!(rig.helm(seed, &["list", "-q", "-n", &rig.ns]).await, "app\n");
}

#[tokio::test]
async fn what_kubectl_or_argo_cd_has_applied_is_taken_over_and_fields_can_then_be_removed() {
    let rig = Rig::with_seeds(1).await;
    let seed = &rig.seeds[0];
    let ways: [(&str, &[&str]); 4] = [
        ("client", &["apply"]),
        ("server", &["apply", "--server-side"]),
        ("created", &["create"]),
        ("argo", &["apply", "--field-manager=argocd-controller"]),
    ];
    let manifest = |name: &str, more: &str| {
        workload("Deployment", name, "app").replace(r#""image":"app""#, &format!(r#""image":"app"{more}"#))
    };
    let (arguments, mut before) = (r#","args":["-v"],"env":[{"name":"A","value":"1"}]"#, Vec::new());
    seed.create_namespace(&rig.ns).await;
    for (name, way) in ways {
        succeeded(seed.kubectl(&[way, &["-f", "-"]].concat(), &manifest(name, arguments)).await);
        before.push(seed.get("Deployment", name).await);
    }
    let tracking = [
        "annotate",
        "deployment/argo",
        "argocd.argoproj.io/tracking-id=x",
        "--field-manager=argocd-controller",
    ];
    succeeded(seed.kubectl(&tracking, "").await);
    seed.label("Deployment", "client", json!({"by-hand": "stays"})).await;

    let all = |more| ways.map(|(name, _)| manifest(name, more)).concat();
    rig.package_with("app", &all(arguments), json!({"adopt": "IfUnchanged"})).await;
    rig.install(&["app"]).await;
    for ((name, _), before) in ways.into_iter().zip(before) {
        let now = seed.get("Deployment", name).await;
        assert_eq!((&now["metadata"]["uid"], &now["spec"]), (&before["metadata"]["uid"], &before["spec"]));
        assert_eq!(
            now["metadata"]["annotations"].as_object().unwrap().keys().collect::<Vec<_>>(),
            ["sower.dev/content"]
        );
    }
    rig.package("app", &all("")).await;
    for (name, _) in ways {
        seed.shows("Deployment", name, "/spec/template/spec/containers/0/args", Value::Null).await;
        seed.shows("Deployment", name, "/spec/template/spec/containers/0/env", Value::Null).await;
    }
    assert_eq!(seed.get("Deployment", "client").await["metadata"]["labels"]["by-hand"], "stays");
}
