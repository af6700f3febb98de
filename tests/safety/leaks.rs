//! No value from a Secret reaches a status, an event, a log or a diff, however short or transformed.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sower::{proto::digest, sandbox::User};

use crate::rig::{Rig, config_map, edited, hook, mentions, succeeded, widget, widget_crd, workload};

/// Short, and in no word that sower or a server says.
const PIN: &str = "qzj";

async fn with_login(rig: &Rig, template: &str, values: &str) {
    rig.hub.secret("login", "values.yaml", values).await;
    rig.hub.apply(&package(rig, template, true).await).await;
}

async fn package(rig: &Rig, template: &str, has_login: bool) -> String {
    let chart = rig.chart(&[("templates/all.yaml", template)]);
    let printed = succeeded(rig.cli(&["package", "app", chart.to_str().unwrap()], "").await);
    edited(&printed, |object| {
        object["spec"]["valuesFrom"] = if has_login { json!([{"secretName": "login"}]) } else { json!([]) }
    })
}

/// Checks the hub's statuses and events, and the log.
async fn assert_unsaid(rig: &Rig, secrets: &[&str]) {
    let mut said = rig.sower().output()
        + &json!(
            rig.hub.list_everywhere("Event").await.iter().map(|event| &event["message"]).collect::<Vec<_>>()
        )
        .to_string();
    for kind in ["Package", "Installation", "Configuration", "Seed"] {
        said.extend(rig.hub.list(kind).await.iter().map(|object| object["status"].to_string()));
    }
    for secret in secrets {
        assert_eq!(said.lines().find(|line| line.contains(secret)), None, "{secret}");
    }
}

#[tokio::test]
async fn helm_s_errors_say_where_and_quote_no_secret() {
    let rig = Rig::with_seeds(1).await;
    rig.seeds[0].create_namespace(&rig.ns).await;
    rig.seeds[0].secret("theirs", "pin", PIN).await;
    let applied = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "applied"}, "stringData": {"pin": PIN}});
    succeeded(rig.seeds[0].kubectl(&["apply", "-f", "-"], &applied.to_string()).await);
    rig.want(&["app"]).await;
    let looked_up = "(lookup `v1` `Secret` .Release.Namespace `theirs`).data.pin";
    for (template, expected) in [
        ("{{ fail (printf `bad %s` .Values.pin) }}".to_owned(), "bad [value]"),
        ("{{ fail (upper .Values.pin) }}".to_owned(), "templates/all.yaml:1"),
        ("{{ if eq (len .Values.pin) 3 }}{{ fail .Values.pin }}{{ end }}".to_owned(), "the rest is withheld"),
        ("{{ fail (toString .Values.code) }}".to_owned(), "templates/all.yaml:1"),
        (format!("{{{{ with {looked_up} }}}}{{{{ fail (b64dec .) }}}}{{{{ end }}}}"), "[value]"),
        (
            "{{ fail (toString (lookup `v1` `Secret` .Release.Namespace `applied`)) }}".to_owned(),
            "name:applied",
        ),
        ("{{ required `give it a host` .Values.host }}".to_owned(), "give it a host; correct"),
    ] {
        with_login(&rig, &template, &format!("{{pin: {PIN}, code: 987123}}")).await;
        super::appears(&rig.hub, "Installation", &rig.installation("a", "app")).await;
        rig.has_seen_newest().await;
        rig.hub.says("Installation", &rig.installation("a", "app"), "RenderFailed", expected).await;
        assert_unsaid(&rig, &[PIN, "QZJ", "toString 987123", ": 987123"]).await;
    }
}

#[tokio::test]
async fn names_that_are_made_from_a_secret_and_a_controller_s_words_are_withheld() {
    let rig = Rig::with_seeds(1).await;
    let (name, seed) = (rig.installation("a", "app"), &rig.seeds[0]);
    let template = widget_crd(&rig.ns)
        + &widget(&rig.ns, "db")
        + &workload("Deployment", "x-{{ .Values.pin }}", "app:broken");
    with_login(&rig, &template, &format!("pin: {PIN}")).await;
    rig.want(&["app"]).await;
    rig.hub.waits_for("Installation", &name, "Deployment").await;
    seed.delete("Deployment", &format!("x-{PIN}")).await;
    mentions(
        &rig.hub.event(&rig.hub.uid("Installation", &name).await, "DriftRepaired").await,
        &["[withheld]"],
    );
    let stalled =
        json!({"type": "Stalled", "status": "True", "message": format!("cannot log in with {PIN}x")});
    seed.patch("Widget", "db", json!({"status": {"conditions": [stalled]}})).await;
    rig.hub.says("Installation", &name, "Unhealthy", "Widget").await;
    assert_unsaid(&rig, &[PIN]).await;
}

#[tokio::test]
async fn a_diff_shows_no_transformed_value_and_none_that_a_secret_held_before() {
    let rig = Rig::with_seeds(1).await;
    // The server copies the account's name to another field.
    let pod = edited(&workload("Deployment", "app", "app:1"), |object| {
        object["spec"]["template"]["spec"]["serviceAccountName"] = "x-{{ .Values.pin }}".into();
    });
    let chart = |image: &str, fields: &str| {
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: app}}, data: {{image: '{image}', {fields}}}}}\n"
        ) + if fields.contains("pin") { &pod } else { "" }
    };
    let fields = "upper: '{{ upper .Values.pin }}', part: 'u:{{ .Values.pin }}@h', twice: '{{ .Values.pin | b64enc | b64enc }}', cut: 'n{{ .Values.code | toString | trunc 4 }}'";
    with_login(&rig, &chart("app:1", fields), &format!("{{pin: {PIN}, code: 987123}}")).await;
    rig.install(&["app"]).await;
    let twice = |text: &str| BASE64_STANDARD.encode(BASE64_STANDARD.encode(text));
    let rotated = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"values.yaml": "{pin: zqx, code: 555123}"}});
    for files in [
        package(&rig, &chart("app:2", fields), true).await + &format!("---\n{rotated}"),
        package(&rig, &chart("app:2", "other: x"), false).await,
    ] {
        let diff = succeeded(rig.cli(&["plan", "-f", "-", "--diff"], &files).await);
        mentions(&diff, &["app:1", "app:2", "upper: <secret"]);
        for secret in [PIN, "QZJ", &twice(PIN), "zqx", "ZQX", &twice("zqx"), "n9871", "n5551"] {
            assert!(!diff.contains(secret), "{secret} is in {diff}");
        }
    }
}

async fn snapshot(rig: &Rig) -> Value {
    rig.hub.get("Installation", &rig.installation("a", "app")).await["spec"]["release"]["valuesFrom"][0]["snapshot"].take()
}

#[tokio::test]
async fn a_snapshot_s_name_is_keyed_and_a_hub_with_another_key_changes_nothing() {
    let mut rig = Rig::with_seeds(1).await;
    let template = config_map("app", "{{ randAlpha 9 }}")
        + &hook(&workload("Job", "migrate", "job:1"), "pre-upgrade", "");
    let mut names = Vec::new();
    for _ in 0..2 {
        with_login(&rig, &template, &format!("pin: {PIN}")).await;
        rig.install(&["app"]).await;
        names.push((snapshot(&rig).await, rig.versions().await));
        rig.stop().await;
        rig.empty_hub().await;
        for secret in rig.hub.list("Secret").await {
            rig.hub.wipe("Secret", secret["metadata"]["name"].as_str().unwrap()).await;
        }
        rig.start(&[]).await;
        rig.add_seed("a", &rig.seeds[0].cluster.kubeconfig(User::Sower)).await;
    }
    let guess = digest(&("login", "values.yaml", json!({"Ok": {"pin": PIN}})));
    assert!(names[0].0 != names[1].0 && !names[0].0.to_string().contains(&guess), "{names:?}");
    assert_eq!((&names[0].1, rig.seeds[0].find("Job", "migrate").await), (&names[1].1, None));
}
