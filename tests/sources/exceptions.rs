//! Overrides, overlays, patches and copied Secrets.

use serde_json::{Value, json};

use crate::rig::{Rig, canary, config_map, hook, mentions, succeeded, workload};

async fn set_overrides(rig: &Rig, seed: &str, overrides: Value) {
    rig.hub.patch("Seed", seed, json!({"spec": {"overrides": overrides}})).await;
}

async fn revision(rig: &Rig) -> Value {
    rig.hub.get("Package", "app").await["status"]["revision"].take()
}

#[tokio::test]
async fn a_pinned_seed_is_repaired_holds_no_rollout_up_and_comes_back_through_the_gate() {
    let mut rig = Rig::in_waves(2).await;
    let policies = canary(json!({}));
    rig.release("1", &policies).await;
    rig.install(&["app"]).await;
    let first = revision(&rig).await;
    set_overrides(&rig, "b", json!([{"name": "app", "revision": first}, {"name": "apq", "skip": true}]))
        .await;
    rig.hub.shows("Installation", &rig.installation("b", "app"), "/spec/pinned", true).await;

    // More revisions than a Package remembers.
    for version in 2..=12 {
        rig.release(&version.to_string(), &policies).await;
        rig.seeds[0].holds("app", &version.to_string()).await;
    }
    rig.hub.ready("Package", "app").await;
    rig.seeds[1].delete("ConfigMap", "app").await;
    rig.seeds[1].holds("app", "1").await;
    rig.hub.ready("Configuration", "base").await;
    let pin = format!("pins it to {}", first.as_str().unwrap());
    mentions(&succeeded(rig.cli(&["why", "b", "app"], "").await), &[&pin]);
    mentions(
        &succeeded(rig.cli(&["status"], "").await),
        &["OVERRIDE", &pin, "no effect", "did you mean app?"],
    );
    rig.assert_at_rest(&[]).await;

    set_overrides(&rig, "b", json!([{"name": "app", "revision": "app-absent"}])).await;
    rig.hub.says("Seed", "b", "RevisionMissing", "the override of app").await;
    rig.steer(&["pause"]).await;
    set_overrides(&rig, "b", Value::Null).await;
    rig.hub
        .shows("Installation", &rig.installation("b", "app"), "/spec/pending/revision", revision(&rig).await)
        .await;
    assert_eq!(rig.versions().await, "12 1");
    rig.steer(&["resume"]).await;
    rig.seeds[1].holds("app", "12").await;
    rig.settled().await;
}

#[tokio::test]
async fn a_hotfix_passes_a_closed_gate_and_a_broken_source_and_a_skip_uninstalls() {
    let rig = Rig::with_seeds(2).await;
    rig.chart_package("app", &config_map("app", "one-{{ .Values.a }}-{{ .Values.b }}")).await;
    rig.configure(json!({"components": [{"package": "app", "values": {"a": "x", "b": "y"}}]})).await;
    rig.settled().await;
    rig.steer(&["pause"]).await;
    rig.chart_package("app", &config_map("app", "two-{{ .Values.a }}-{{ .Values.b }}")).await;
    rig.hub.waits_for("Configuration", "base", "gate").await;

    // It gets its values, and not the release that waits.
    set_overrides(&rig, "a", json!([{"name": "app", "values": {"a": "${seed.name}"}}])).await;
    rig.seeds[0].holds("app", "one-a-y").await;
    rig.seeds[0].patch("ConfigMap", "app", json!({"data": {"key": "drift"}})).await;
    rig.seeds[0].holds("app", "one-a-y").await;
    rig.steer(&["resume"]).await;
    rig.settled().await;
    assert_eq!(rig.versions().await, "two-a-y two-x-y");

    let uid = rig.seeds[0].uid("ConfigMap", "app").await;
    rig.chart_package("fix", &config_map("app", "fix-{{ .Values.a }}")).await;
    rig.hub.put("Package", "app", json!({"source": {"manifests": "a: b: c"}})).await;
    rig.hub.stalled("Seed", "a", "InvalidPackage").await;
    set_overrides(&rig, "a", json!([{"name": "app", "package": "fix"}])).await;
    rig.seeds[0].holds("app", "fix-x").await;
    assert_eq!(rig.seeds[0].uid("ConfigMap", "app").await, uid);

    set_overrides(&rig, "b", json!([{"name": "app", "skip": true}])).await;
    rig.hub.gone("Installation", &rig.installation("b", "app")).await;
    assert_eq!(rig.versions().await, "fix-x");
    assert_eq!(rig.json(&["why", "b", "app"], "").await["addOns"][0]["conclusion"]["reason"], "Skipped");
}

#[tokio::test]
async fn a_skipped_module_goes_with_its_default_resource_and_its_set_is_ready() {
    let rig = Rig::with_seeds(1).await;
    rig.publish_widgets("1.0.0", 1).await;
    rig.subscribe("a", json!({"modules": [{"name": "widgets"}]})).await;
    rig.set_shows("a", "Ready: widgets 1.0.0 Ready").await;
    set_overrides(&rig, "a", json!([{"name": "widgets", "revision": rig.hub.get("Package", "widgets-1.0.0").await["status"]["revision"]}])).await;
    rig.hub.shows("Installation", &rig.installation("a", "widgets"), "/spec/pinned", true).await;
    rig.publish_widgets("2.0.0", 1).await;
    rig.hub
        .shows("Installation", &rig.installation("a", "widgets"), "/spec/module/template", "widgets-2.0.0")
        .await;
    rig.all_ready().await;
    rig.set_shows("a", "Ready: widgets 1.0.0 Ready").await;
    set_overrides(&rig, "a", json!([{"name": "widgets", "skip": true}])).await;
    rig.no_installations().await;
    rig.set_shows("a", "Ready: widgets - Unmanaged").await;
    assert_eq!(rig.seeds[0].find("Deployment", "operator").await, None);
}

#[tokio::test]
async fn values_come_in_their_order_and_a_rotated_secret_reaches_only_the_seeds_that_read_it() {
    let mut rig = Rig::with_seeds(2).await;
    rig.hub
        .patch(
            "Seed",
            "a",
            json!({"metadata": {"labels": {"env": "prod"}}, "spec": {"claims": {"size": "3"}}}),
        )
        .await;
    set_overrides(&rig, "a", json!([{"name": "app", "values": {"e": "override"}}])).await;
    let job = hook(&workload("Job", "migrate", "old"), "pre-install", "");
    let deployment = workload("Deployment", "app", "app")
        .replace(r#""image":"app""#, r#""image":"app","envFrom":[{"secretRef":{"name":"pull"}}]"#);
    let shown = config_map(
        "app",
        "{{ .Values.a }} {{ .Values.b }} {{ .Values.c }} {{ .Values.d }} {{ .Values.e }} {{ kindOf .Values.size }}",
    );
    rig.chart_package("app", &(shown + &job + &deployment)).await;
    let from = |first: usize, source: &str| {
        ["a", "b", "c", "d", "e"][first..]
            .iter()
            .map(|seed| ((*seed).to_owned(), json!(source)))
            .collect::<Value>()
    };
    let mut overlay = from(1, "overlay");
    overlay["size"] = "${seed.claims.size|json}".into();
    let spec = json!({
        "values": from(0, "package"),
        "overlays": [{"seedSelector": {"matchLabels": {"env": "prod"}}, "values": overlay}],
        "valuesFrom": [{"secretName": "values-${seed.name}", "optional": true}],
        "secrets": [{"from": "pull-${seed.name}", "name": "pull"}],
        "patches": [
            {"target": {"kind": "Job"}, "patch": {"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "${seed.name}/new"}]}}}}},
            {"target": {"kind": "Deployment", "name": "app"}, "patch": [{"op": "add", "path": "/spec/minReadySeconds", "value": 7}]},
        ],
    });
    rig.hub.patch("Package", "app", json!({"spec": spec})).await;
    rig.hub.secret("values-a", "values.yaml", &from(2, "secret").to_string()).await;
    rig.hub.secret("pull-a", "token", "first-marker").await;
    rig.configure(json!({"components": [{"package": "app", "values": from(3, "install")}]})).await;
    rig.hub.says("Seed", "b", "SecretMissing", "secrets: there is no Secret").await;
    rig.hub.secret("pull-b", "token", "other-marker").await;
    rig.settled().await;
    rig.seeds[0].holds("app", "package overlay secret install override float64").await;
    rig.seeds[1].holds("app", "package package package install install invalid").await;
    rig.seeds[1].shows("Job", "migrate", "/spec/template/spec/containers/0/image", "b/new").await;
    rig.seeds[1].shows("Deployment", "app", "/spec/minReadySeconds", 7).await;
    let writes = rig.seeds[1].writes();
    let place = |path: &str| writes.iter().position(|request| request.uri.contains(path)).unwrap();
    assert!(place("/secrets/pull") < place("/jobs/migrate"), "the hook needs the Secret");

    rig.hub.secret("pull-a", "token", "second-marker").await;
    rig.seeds[0].shows("Secret", "pull", "/data/token", "c2Vjb25kLW1hcmtlcg==").await;
    rig.seeds[0].shows("Deployment", "app", "/metadata/generation", 2).await;
    rig.settled().await;
    assert_eq!(rig.seeds[1].writes(), writes);
    let hub = json!([rig.hub.list("Installation").await, rig.hub.list("PackageRevision").await]).to_string();
    assert!(
        ["marker", "c2Vjb25kLW1hcmtlcg"]
            .iter()
            .all(|leak| !hub.contains(leak) && !rig.sower().output().contains(leak))
    );
    rig.assert_at_rest(&[]).await;

    // Neither of these reaches a seed.
    rig.hub
        .patch(
            "Package",
            "app",
            json!({"spec": {"patches": [{"target": {"kind": "Deployment", "name": "apq"}, "patch": {}}]}}),
        )
        .await;
    rig.hub.says("Seed", "b", "RenderFailed", "of that kind there are app").await;
    rig.hub.patch("Package", "app", json!({"spec": {"secrets": [{"from": "a"}]}})).await;
    rig.hub.says("Seed", "b", "InvalidSecret", "never copied").await;
    assert!(rig.seeds[1].writes()[writes.len()..].iter().all(|request| request.uri.contains("/events")));

    rig.want(&[]).await;
    rig.seeds[1].gone("Secret", "pull").await;
}
