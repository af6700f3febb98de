//! A plan's problems are what the service would refuse, and nothing else.

use serde_json::{Value, json};

use crate::rig::{Rig, canary, config_map, failed, hook, mentions, widget, widget_crd};

fn object(kind: &str, name: &str, spec: &Value) -> String {
    format!(
        "---\n{}\n",
        json!({"apiVersion": "sower.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
    )
}

impl Rig {
    /// What it prints, and its notes. It must exit with `code`.
    async fn plan_of(&self, files: &str, flags: &[&str], code: i32) -> String {
        let output = self.cli(&[&["plan", "-f", "-", "--fail-on=problems"], flags].concat(), files).await;
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(code), "{text}");
        text
    }
}

#[tokio::test]
async fn a_chart_s_refusals_are_problems_and_slips_get_hints() {
    let rig = Rig::in_waves(2).await;
    let template = r#"{{ if and .Values.monitor (not (.Capabilities.APIVersions.Has .Values.monitor)) }}{{ fail "no such API" }}{{ end }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {key: "{{ .Values.replicaCount }}"}}"#;
    let chart = rig.chart(&[
        ("templates/all.yaml", template),
        ("values.yaml", "{replicaCount: 1, monitor: ''}"),
        ("values.schema.json", r#"{"properties": {"replicaCount": {"type": "integer"}}}"#),
    ]);
    let source = rig.json(&["package", "app", chart.to_str().unwrap()], "").await["spec"]["source"].take();
    let app = |values: Value, mut spec: Value| {
        (spec["source"], spec["values"]) = (source.clone(), values);
        object("Package", "app", &spec)
    };
    rig.hub.apply(&app(json!({}), canary(json!({})))).await;
    rig.install(&["app"]).await;
    let with = |values: Value| app(values, canary(json!({})));

    mentions(
        &rig.plan_of(&with(json!({"replicaCount": "two"})), &[], 3).await,
        &["Package app on a", "schema", "Problems: 2"],
    );
    mentions(&rig.plan_of(&with(json!({"replicaCount": "two"})), &["--diff"], 3).await, &["Problems: 2"]);
    mentions(&rig.plan_of(&with(json!({"monitor": "example.com/v9"})), &[], 3).await, &["no such API"]);
    // Only the seed can show that it serves this.
    rig.plan_of(&with(json!({"monitor": "apps/v1/Deployment"})), &[], 0).await;
    let hotfix = object(
        "Seed",
        "b",
        &json!({"kubeconfig": {"secretName": "b"}, "namespace": rig.ns, "overrides": [{"name": "app", "values": {"replicaCount": "x"}}]}),
    );
    mentions(
        &rig.plan_of(&(with(json!({"replicaCount": 2})) + &hotfix), &[], 3).await,
        &["Package app on b", "Problems: 1"],
    );

    let slips = with(json!({"replicacount": 3, "replicaCount": 2}))
        + &object(
            "Configuration",
            "more",
            &json!({"seedSelector": {"matchLabels": {"wav": "1"}}, "components": []}),
        );
    let said = rig.plan_of(&slips, &[], 0).await;
    mentions(
        &said,
        &[
            "the value replicacount changes no object of app; did you mean replicaCount?",
            "no Seed matches wav=1",
            "did you mean wave?",
        ],
    );
    assert_eq!(said.matches("changes no object").count(), 1);
    let templates = chart.join("templates");
    mentions(
        &failed(rig.cli(&["package", "x", templates.to_str().unwrap()], "").await, 1),
        &["a part of the chart"],
    );

    let new_seed = object("Seed", "new", &json!({"kubeconfig": {"secretName": "absent"}}));
    let said = rig.plan_of(&(app(json!({}), json!({})) + &new_seed), &["--diff"], 0).await;
    mentions(
        &said,
        &["New Seeds: new.", "Policy of Package app: rollout is removed", "Seed new has no diff"],
    );
    assert_eq!(rig.json(&["plan", "-f", "-"], &with(json!({}))).await["policies"], json!([]));

    // After an undo, it starts from what runs.
    let good = rig.hub.get("Package", "app").await["status"]["revision"].take();
    rig.hub.apply(&with(json!({"replicaCount": 2}))).await;
    rig.newest_is(2, "Complete").await;
    rig.steer(&["undo"]).await;
    rig.rollout_says("RolledBack").await;
    mentions(
        &rig.plan_of(&with(json!({"replicaCount": 3})), &[], 0).await,
        &[&format!("1.0.0 ({}) -> 1.0.0", good.as_str().unwrap())],
    );
}

#[tokio::test]
async fn each_seed_answers_for_itself_with_its_objects_and_its_version() {
    let rig = Rig::with_seeds(2).await;
    rig.package("licence", &config_map("licence", "1")).await;
    rig.hub.patch("Seed", "a", json!({"spec": {"overrides": [{"name": "licence", "skip": true}]}})).await;
    rig.install(&["licence"]).await;
    let files = async |chart: &[(&str, &str)], values: Value| {
        let folder = rig.chart(chart);
        let mut spec = rig.json(&["package", "app", folder.to_str().unwrap()], "").await["spec"].take();
        spec["values"] = values;
        object("Package", "app", &spec)
            + &object("Configuration", "more", &json!({"components": [{"package": "app"}]}))
    };
    let template = format!(
        "{{{{ if not (tpl .Values.check .) }}}}{{{{ fail \"no licence\" }}}}{{{{ end }}}}\n{}",
        hook(&config_map("migrate", "1"), "pre-install", "")
    );
    let check =
        json!({"check": "{{ if lookup `v1` `ConfigMap` .Release.Namespace `licence` }}found{{ end }}"});
    mentions(
        &rig.plan_of(&files(&[("templates/all.yaml", &template)], check).await, &[], 3).await,
        &["Package app on a", "no licence", "Problems: 1", "pre-install ConfigMap migrate"],
    );
    let version = rig.hub.get("Seed", "a").await["status"]["kubernetesVersion"].take();
    for (sign, code) in [("=", 0), ("!=", 3)] {
        let chart = format!(
            "{{apiVersion: v2, name: app, version: 1.0.0, kubeVersion: '{sign}{}'}}",
            version.as_str().unwrap()
        );
        let all =
            files(&[("Chart.yaml", &chart), ("templates/all.yaml", &config_map("app", "1"))], json!({}))
                .await;
        assert_eq!(rig.plan_of(&all, &[], code).await.contains("kubeVersion"), code == 3);
    }
}

#[tokio::test]
async fn a_kind_that_comes_with_a_dependency_is_no_problem_and_new_objects_are_listed() {
    let rig = Rig::with_seeds(1).await;
    let user = object(
        "Package",
        "a-user",
        &json!({"source": {"manifests": widget(&rig.ns, "one")}, "dependsOn": ["provider"]}),
    );
    let all = |provided: &str| {
        let base = object(
            "Configuration",
            "base",
            &json!({"components": [{"package": "a-user"}, {"package": "provider"}]}),
        );
        [user.clone(), object("Package", "provider", &json!({"source": {"manifests": provided}})), base]
            .concat()
    };
    let listed = rig.plan_of(&all(&widget_crd(&rig.ns)), &["--diff"], 0).await;
    mentions(&listed, &["a-user: create Widget", "provider: create CustomResourceDefinition"]);
    assert!(!listed.contains("size: 1"), "{listed}");
    mentions(&rig.plan_of(&all(&widget_crd(&rig.ns)), &["--diff", "--show-new"], 0).await, &["size: 1"]);
    mentions(&rig.plan_of(&all(&config_map("none", "1")), &["--diff"], 3).await, &["serves no such kind"]);
}

#[tokio::test]
async fn removing_a_seed_says_what_goes_and_what_stays() {
    let rig = Rig::with_seeds(1).await;
    for (name, spec) in
        [("goes", json!({})), ("ejected", json!({})), ("kept", json!({"removal": {"policy": "Orphan"}}))]
    {
        rig.package_with(name, &config_map(name, "1"), spec).await;
    }
    rig.install(&["goes", "ejected", "kept"]).await;
    mentions(&rig.says("eject a ejected").await, &["`sower confirm --seed a --take-back ejected`"]);
    let stay = [
        "/ejected would stay on the cluster, as it is ejected",
        "/kept would stay on the cluster, as its removal",
        "/goes would be uninstalled",
    ];
    mentions(&rig.says("seed remove a --dry-run").await, &stay);
    mentions(
        &rig.says("seed remove a").await,
        &["/ejected left on the cluster", "/kept left on the cluster", "/goes uninstalled"],
    );
    let left = futures::future::join_all(
        ["goes", "ejected", "kept"].map(|name| rig.seeds[0].find("ConfigMap", name)),
    )
    .await;
    assert_eq!(left.iter().map(Option::is_some).collect::<Vec<_>>(), [false, true, true]);
}
