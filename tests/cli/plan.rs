//! `sower plan` against a live hub.

use serde_json::{Value, json};

use crate::rig::{Rig, config_map, failed, hook, mentions, succeeded, workload};

fn object(kind: &str, name: &str, spec: &Value) -> String {
    format!(
        "---\n{}\n",
        json!({"apiVersion": "sower.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
    )
}

async fn versions(rig: &Rig) -> Vec<Value> {
    let mut all =
        [rig.hub.list("Package").await, rig.hub.list("PackageRevision").await, rig.hub.list("Secret").await]
            .concat();
    all.extend([rig.seeds[0].list("ConfigMap").await, rig.seeds[0].list("Secret").await].concat());
    all.iter().map(|object| object["metadata"]["resourceVersion"].clone()).collect()
}

#[tokio::test]
async fn like_outcomes_are_said_once_and_the_exit_code_follows_fail_on() {
    let rig = Rig::with_seeds(0).await;
    rig.add_many_seeds(12, &[]).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.package("old", &config_map("old", "1")).await;
    rig.install(&["app", "old"]).await;
    let package =
        |name, value| object("Package", name, &json!({"source": {"manifests": config_map(name, value)}}));
    let base = |name| {
        object("Configuration", "base", &json!({"components": [{"package": "app"}, {"package": name}]}))
    };
    let plan =
        async |flags: &[&str], text: &str| rig.cli(&[&["plan", "-f", "-"], flags].concat(), text).await;

    let same = package("app", "1") + &base("old");
    mentions(
        &succeeded(plan(&["--fail-on=changes,problems"], &same).await),
        &["0 to create, 0 to update, 0 to delete, 24 to keep"],
    );
    let changed = package("app", "2") + &package("new", "1") + &base("new");
    let text = succeeded(plan(&["--prune"], &changed).await);
    mentions(
        &text,
        &[
            "delete old in 12 namespaces on 12 seeds: s0, s1, s10 and 9 more",
            "`sower confirm old`",
            "update app",
            " -> app-",
            "create new",
            "Counted as deleted: Package old.",
        ],
    );
    assert!(text.lines().count() < 16, "{text}");
    assert!(succeeded(plan(&["--wide"], &changed).await).lines().count() > 36);
    mentions(&failed(plan(&["--fail-on=removals"], &changed).await, 3), &["has removals"]);
    succeeded(plan(&["--fail-on=removals,problems"], &package("app", "2")).await);

    let typo = plan(&["--fail-on=problems"], &base("odl")).await;
    mentions(&String::from_utf8_lossy(&typo.stdout), &["odl", "and 11 more of PackageMissing"]);
    failed(typo, 3);
    let both = object(
        "Package",
        "app",
        &json!({"source": {"manifests": "x", "oci": {"ref": "example.invalid/a:1"}}}),
    );
    mentions(&failed(plan(&[], &both).await, 1), &["Package app: the hub would refuse it"]);
}

#[tokio::test]
async fn a_diff_shows_objects_and_hooks_masks_secret_values_and_writes_nothing() {
    let rig = Rig::with_seeds(2).await;
    let secret = |password: &str| {
        let data = json!({"values.yaml": format!("password: {password}")});
        format!(
            "---\n{}\n",
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": data})
        )
    };
    let package = async |more: &str| {
        let login = "---\n{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: '{{ .Values.password }}'}}\n";
        let template = config_map("url", "db://me:{{ .Values.password }}@host") + login + more;
        let mut package = rig
            .json(&["package", "app", rig.chart(&[("templates/all.yaml", &template)]).to_str().unwrap()], "")
            .await;
        package["spec"]["valuesFrom"] = json!([{"secretName": "login"}]);
        format!("---\n{package}\n")
    };
    rig.hub
        .apply(
            &(secret("first-password")
                + &package(&(config_map("size", "1") + &config_map("dropped", "1"))).await),
        )
        .await;
    rig.install(&["app"]).await;
    rig.seeds[0]
        .apply("{apiVersion: v1, kind: Secret, metadata: {name: other}, stringData: {key: third-password}}")
        .await;
    let before = versions(&rig).await;

    let lookup = r#"---
{apiVersion: v1, kind: ConfigMap, metadata: {name: found}, data: {key: '{{ (lookup "v1" "Secret" .Release.Namespace "other" | dig "data" "key" "") | b64dec }}'}}
"#;
    let migrate = lookup.to_owned() + &hook(&workload("Job", "migrate", "job:1"), "pre-upgrade", "");
    let files = secret("second-password")
        + &package(&(config_map("size", "2") + &config_map("added", "1") + &migrate)).await;
    let text = succeeded(rig.cli(&["plan", "--diff", "-f", "-"], &files).await);
    let ns = &rig.ns;
    mentions(
        &text,
        &[
            "other values from Secrets",
            "pre-upgrade Job migrate",
            "-  key: \"1\"\n+  key: \"2\"",
            "db://me:<secret",
            "password: <secret",
        ],
    );
    for said in [
        format!("update ConfigMap {ns}/size on 2 seeds: a, b"),
        format!("create ConfigMap {ns}/added"),
        format!("delete ConfigMap {ns}/dropped"),
    ] {
        mentions(&text, &[&said]);
    }
    let plan = rig.json(&["plan", "--diff", "--seed=a", "-f", "-"], &files).await;
    // Each password, and the start of its base64.
    assert!(
        ["-password", "Zmlyc3Qt", "c2Vjb25k"]
            .iter()
            .all(|leak| !text.contains(leak) && !plan.to_string().contains(leak)),
        "{text}"
    );
    assert_eq!(
        (plan["installations"][0]["objects"].as_array().unwrap().len(), &plan["installations"][1]["objects"]),
        (6, &Value::Null)
    );
    assert_eq!(versions(&rig).await, before);

    failed(rig.cli(&["plan", "--diff", "--fail-on=removals", "-f", "-"], &files).await, 3);

    let invalid = package(&workload("Deployment", "Bad_Name", "web:1")).await;
    let refused = rig.cli(&["plan", "--diff", "--fail-on=problems", "-f", "-"], &invalid).await;
    mentions(&String::from_utf8_lossy(&refused.stdout), &["refuse Deployment"]);
    failed(refused, 3);

    rig.hub.apply(&files).await;
    rig.seeds[0].holds("url", "db://me:second-password@host").await;
    assert_eq!(
        rig.hub.get("Installation", &rig.installation("a", "app")).await["spec"]["release"],
        plan["installations"][0]["release"]
    );
}

#[tokio::test]
async fn what_a_held_add_on_needs_is_kept_too_and_both_count_as_removals() {
    let rig = Rig::with_seeds(1).await;
    for (name, needs) in [("top", json!(["middle"])), ("middle", json!(["bottom"])), ("bottom", json!([]))] {
        rig.package_with(name, &config_map(name, "1"), json!({"dependsOn": needs})).await;
    }
    rig.install(&["top", "middle", "bottom"]).await;
    let file = object("Configuration", "base", &json!({"components": [{"package": "top"}]}));
    let plan = rig.cli(&["plan", "--fail-on=removals", "-f", "-"], &file).await;
    mentions(
        &String::from_utf8_lossy(&plan.stdout),
        &["stays until middle is gone", "0 to delete, 3 to keep"],
    );
    failed(plan, 3);
}
