//! Bad input names its cause and its fix, harms only itself, and deletes nothing.

use serde_json::{Value, json};
use sower::sandbox::{Process, User};

use crate::rig::{
    Collector, Flow, Relay, Rig, config_map, eventually, failed, mentions, succeeded, write_files,
};

const MARKER: &str = "hunter2hunter2";
const MARKER_IN_BASE64: &str = "aHVudGVyMmh1bnRlcjI";

async fn with_app_installed() -> Rig {
    let rig = Rig::with_seeds(2).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    rig
}

fn assert_nothing_deleted(rig: &Rig) {
    for cluster in rig.seeds.iter().chain([&rig.hub]) {
        assert_eq!(cluster.deletes(), [""; 0]);
    }
}

async fn assert_no_marker(rig: &Rig) {
    let statuses = ["get", "seeds,installations,configurations,packages", "-o=jsonpath={..status}"];
    let mut said = succeeded(rig.hub.kubectl(&statuses, "").await) + &rig.sower().output();
    for cluster in [&rig.hub, &rig.seeds[0]] {
        said += &succeeded(cluster.kubectl(&["get", "events", "-A", "-o=json"], "").await);
    }
    assert!(
        said.contains("lastTransitionTime") && !said.contains(MARKER) && !said.contains(MARKER_IN_BASE64)
    );
}

#[tokio::test]
async fn a_bad_kubeconfig_or_a_missing_secret_stalls_that_seed_until_it_is_mended() {
    let rig = with_app_installed().await;
    let good = rig.seeds[0].cluster.kubeconfig(User::Sower);
    let with_user = |user: Value| {
        let mut kubeconfig: Value = serde_json::from_str(&good).unwrap();
        kubeconfig["users"][0]["user"] = user;
        kubeconfig.to_string()
    };
    let store = async |key: &str, text: &str| {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "other"}, "stringData": {key: text}});
        rig.hub.apply(&secret.to_string()).await;
    };
    let says = async |parts: &[&str]| {
        eventually(async || {
            let message = rig.hub.stalled("Seed", "a", "").await;
            parts.iter().all(|part| message.contains(part)).then_some(()).ok_or(message)
        })
        .await;
    };
    rig.hub.patch("Seed", "a", json!({"spec": {"kubeconfig": {"secretName": "other"}}})).await;
    says(&["there is no Secret", "/other", "create secret generic other"]).await;
    mentions(
        &rig.hub.event(&rig.hub.uid("Seed", "a").await, "SecretMissing").await,
        &["Warning: there is no Secret"],
    );
    store("config", &good).await;
    says(&["has no key kubeconfig", "spec.kubeconfig.key"]).await;

    let trace = rig.folder.join("ran");
    let exec = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "/usr/bin/touch", "args": [trace]}});
    let wrong_authority = rig.seeds[1].cluster.kubeconfig(User::Sower);
    let [theirs, ours] = [1, 0].map(|n| rig.seeds[n].cluster.address().to_string());
    for (kubeconfig, parts) in [
        (format!("token: {MARKER}: ["), ["correct the kubeconfig", "not valid YAML at line 1"]),
        (with_user(exec), ["exec would run a program", "--allow-exec"]),
        (
            with_user(json!({"client-certificate-data": MARKER, "client-key-data": MARKER})),
            ["its key", "PEM"],
        ),
        (with_user(json!({"token": MARKER})), ["refuses the kubeconfig's credentials", "working ones"]),
        (wrong_authority.replace(&theirs, &ours), ["invalid peer certificate", "certificate authority"]),
    ] {
        store("kubeconfig", &kubeconfig).await;
        says(&parts).await;
    }
    assert!(!trace.exists());
    rig.package("app", &config_map("app", "2")).await;
    rig.seeds[1].holds("app", "2").await;

    store("kubeconfig", &good).await;
    rig.seeds[0].holds("app", "2").await;
    mentions(&rig.hub.event(&rig.hub.uid("Seed", "a").await, "Installed").await, &["Normal: "]);
    assert_nothing_deleted(&rig);
    assert_no_marker(&rig).await;
}

#[tokio::test]
async fn a_missing_or_unsound_package_keeps_what_is_installed_and_stops_no_other() {
    let rig = with_app_installed().await;
    rig.package("other", &config_map("other", "1")).await;
    rig.want(&["ap", "other"]).await;
    for (kind, name) in [("Configuration", "base"), ("Seed", "a")] {
        mentions(
            &rig.hub.stalled(kind, name, "PackageMissing").await,
            &["there is no Package ap", "sower package ap"],
        );
    }
    rig.seeds[0].holds("other", "1").await;

    rig.install(&["app", "other"]).await;
    for (source, cause) in [
        (json!({"manifests": "a: b: c"}), "line 1"),
        (json!({"manifests": "# nothing\n"}), "no object"),
        (json!({"manifests": "{apiVersion: v1, kind: ConfigMap}"}), "metadata.name is missing"),
        (json!({"helm": {"archive": "not base64!"}}), "not base64"),
        (json!({"helm": {"archive": "AAAA"}}), "not a chart's .tgz"),
    ] {
        rig.hub.put("Package", "app", json!({"source": source})).await;
        mentions(&rig.hub.stalled("Package", "app", "InvalidPackage").await, &[cause]);
        rig.hub.stalled("Seed", "b", "InvalidPackage").await;
    }
    assert_nothing_deleted(&rig);
}

#[tokio::test]
async fn a_chart_that_fails_to_render_keeps_its_old_release_running_and_in_repair() {
    let mut rig = Rig::with_seeds(1).await;
    let name = rig.installation("a", "app");
    rig.package_from("app", &rig.chart(&[("templates/all.yaml", &config_map("old", "1"))]), &[]).await;
    rig.install(&["app"]).await;
    let applied = rig.hub.get("Installation", &name).await["status"]["appliedRevision"].take();

    let template = config_map("new", "{{ required `size must be set` .Values.size }}");
    rig.package_from("app", &rig.chart(&[("templates/all.yaml", &template)]), &[]).await;
    let message = rig.hub.stalled("Installation", &name, "RenderFailed").await;
    mentions(
        &message,
        &["Package app", "templates/all.yaml", "size must be set", "correct it or its values"],
    );
    mentions(
        &rig.hub.event(&rig.hub.uid("Installation", &name).await, "RenderFailed").await,
        &["Warning", &message],
    );
    rig.hub.stalled("Configuration", "base", "RenderFailed").await;
    assert_eq!(rig.hub.get("Installation", &name).await["status"]["appliedRevision"], applied);

    rig.no_backlog().await;
    rig.stop().await;
    let before = rig.hub.writes();
    rig.start(&[]).await;
    rig.all_passed().await;
    assert_eq!(rig.hub.writes(), before);
    rig.seeds[0].delete("ConfigMap", "old").await;
    rig.seeds[0].holds("old", "1").await;
    assert_nothing_deleted(&rig);

    rig.configure(json!({"components": [{"package": "app", "values": {"size": 3}}]})).await;
    rig.seeds[0].holds("new", "3").await;
    rig.seeds[0].gone("ConfigMap", "old").await;
}

#[tokio::test]
async fn without_helm_a_chart_says_so() {
    let mut rig = Rig::with_seeds(1).await;
    let mut command = rig.command(&[]);
    command.env("PATH", &rig.folder);
    rig.start_with(command).await;
    rig.package_from("app", &rig.chart(&[("templates/all.yaml", &config_map("app", "1"))]), &[]).await;
    rig.want(&["app"]).await;
    mentions(&rig.hub.stalled("Seed", "a", "HelmMissing").await, &["PATH"]);
}

#[tokio::test]
async fn an_object_that_the_seed_rejects_prunes_nothing_and_a_secrets_values_are_not_repeated() {
    let rig = with_app_installed().await;
    let name = rig.installation("a", "app");
    rig.package("app", &config_map("new", "1").replace(r#""data""#, r#""daat""#)).await;
    mentions(&rig.hub.stalled("Installation", &name, "Rejected").await, &["ConfigMap", "daat"]);
    for (data, reason, cause) in [
        (format!("{{key: '{MARKER}!'}}"), "RenderFailed", "data.key is not base64"),
        (format!("{{key: [{MARKER}]}}"), "Rejected", "does not fit the schema"),
    ] {
        rig.package("app", &format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, data: {data}}}"))
            .await;
        mentions(&rig.hub.stalled("Installation", &name, reason).await, &["Secret", cause]);
    }
    assert_nothing_deleted(&rig);
    assert_no_marker(&rig).await;
}

#[tokio::test]
async fn an_unreachable_hub_at_start_ends_with_its_address_and_the_fix() {
    let rig = Rig::idle().await;
    let relay = Relay::to(&rig.hub.cluster).await;
    relay.set(Flow::Cut);
    let file = rig.folder.join("kubeconfig");
    for (kubeconfig, parts) in [
        (relay.kubeconfig.clone(), ["cannot reach the hub at https://127.0.0.1:", "check that it is up"]),
        (format!("users: {MARKER}: ["), ["not a kubeconfig", "--kubeconfig"]),
    ] {
        std::fs::write(&file, kubeconfig).unwrap();
        let error = failed(
            rig.cli(&["run", "--http=127.0.0.1:0", "--kubeconfig", file.to_str().unwrap()], "").await,
            1,
        );
        mentions(&error, &parts);
        assert!(!error.contains(MARKER));
    }
}

#[tokio::test]
async fn an_undecodable_object_harms_only_itself_and_keeps_what_it_had() {
    let mut rig = with_app_installed().await;
    // The hub stores this, and it is deeper than sower's decoder goes.
    let deep = (0..200).fold(json!(1), |inner, _| json!({"a": inner}));
    rig.hub
        .patch("Configuration", "base", json!({"spec": {"components": [{"package": "x", "values": deep}]}}))
        .await;
    let wait = ["wait", "--for=condition=Stalled", "--timeout=3m", "configuration/base"];
    succeeded(rig.hub.kubectl(&wait, "").await);

    // Now it is in the first list too.
    rig.start(&[]).await;
    rig.package("other", &config_map("other", "1")).await;
    rig.hub.put("Configuration", "other", json!({"components": [{"package": "other"}]})).await;
    rig.hub.ready("Configuration", "other").await;
    mentions(&rig.hub.stalled("Seed", "a", "Undecodable").await, &["Configuration base", "recursion limit"]);
    assert_nothing_deleted(&rig);

    // What it names may be about to pass to it.
    let components = json!([{"package": "other", "values": deep}]);
    rig.hub.patch("Configuration", "base", json!({"spec": {"components": components}})).await;
    rig.hub.delete("Configuration", "other").await;
    eventually(async || {
        let mut held = rig.hub.get("Installation", &rig.installation("a", "other")).await;
        held["status"]["unwantedAt"].take().as_i64().ok_or("still wanted")
    })
    .await;
    mentions(&succeeded(rig.cli(&["why", "a", "other"], "").await), &["it stays until Configuration base"]);
    assert_nothing_deleted(&rig);
}

/// Lets an account of this test do everything on the hub, but only `verbs` with `resource`.
async fn restrict(rig: &Rig, resource: &str, verbs: &str) {
    let all =
        sower::proto::crds().into_iter().map(|crd| crd.spec.names.plural).chain(["'*/status'".to_owned()]);
    let (ns, others) = (&rig.ns, all.filter(|other| other != resource).collect::<Vec<_>>().join(","));
    rig.hub
        .apply(&format!(
            "{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: {ns}}}, rules: [
               {{apiGroups: ['', coordination.k8s.io, events.k8s.io, apiextensions.k8s.io], resources: ['*'], verbs: ['*']}},
               {{apiGroups: [sower.dev], resources: [{others}], verbs: ['*']}},
               {{apiGroups: [sower.dev], resources: [{resource}], verbs: [{verbs}]}}]}}
---
{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {{name: {ns}}},
  roleRef: {{kind: ClusterRole, name: {ns}}}, subjects: [{{kind: User, name: {ns}}}]}}"
        ))
        .await;
    for verb in ["list", "watch"] {
        let (asks, expected) = (["auth", "can-i", verb, resource, "--as", ns], verbs.contains(verb));
        eventually(async || {
            (rig.hub.kubectl(&asks, "").await.status.success() == expected).then_some(()).ok_or(verb)
        })
        .await;
    }
}

/// The hub's kubeconfig for that account.
fn restricted(rig: &Rig) -> String {
    let mut kubeconfig: Value = serde_json::from_str(&rig.hub.cluster.kubeconfig(User::Sower)).unwrap();
    kubeconfig["users"][0]["user"]["as"] = rig.ns.clone().into();
    kubeconfig.to_string()
}

#[tokio::test]
async fn nothing_is_removed_while_the_plan_cannot_be_checked_against_live_reads() {
    let mut rig = with_app_installed().await;
    restrict(&rig, "configurations", "get, list, watch").await;
    rig.start_against(&restricted(&rig)).await;
    rig.all_passed().await;

    // The watch goes on, so the index shows the component as unwanted.
    restrict(&rig, "configurations", "get, watch").await;
    rig.want(&[]).await;
    mentions(&rig.hub.stalled("Seed", "a", "HubRequestFailed").await, &["cannot list configurations"]);
    assert_nothing_deleted(&rig);

    restrict(&rig, "configurations", "get, list, watch").await;
    rig.seeds[0].gone("ConfigMap", "app").await;
}

#[tokio::test]
async fn a_failed_list_of_seeds_is_not_taken_for_no_seeds() {
    let rig = with_app_installed().await;
    rig.stop().await;
    restrict(&rig, "seeds", "get, patch, watch").await;
    let file = write_files(&rig.folder, &[("hub", &restricted(&rig))]).join("hub");
    let command = rig.command(&["--http=127.0.0.1:0", "--kubeconfig", file.to_str().unwrap()]);
    let _sower = Process::spawn(command, &rig.folder.join("restarted.log")).unwrap();
    mentions(&rig.hub.stalled("Configuration", "base", "InputUnknown").await, &["cannot list Seeds"]);

    restrict(&rig, "seeds", "get, patch, list, watch").await;
    rig.settled().await;
    assert_nothing_deleted(&rig);
}

#[tokio::test]
async fn an_undecodable_package_or_installation_holds_up_no_deletion() {
    let rig = with_app_installed().await;
    let deep = (0..200).fold(json!(1), |inner, _| json!({"a": inner}));
    rig.package("odd", &config_map("odd", "1")).await;
    rig.hub.ready("Package", "odd").await;
    rig.hub.patch("Package", "odd", json!({"spec": {"values": deep}})).await;
    succeeded(rig.hub.kubectl(&["delete", "package", "odd", "--timeout=2m"], "").await);

    rig.hub
        .patch("Installation", &rig.installation("a", "app"), json!({"spec": {"release": {"values": deep}}}))
        .await;
    rig.hub.stalled("Seed", "a", "Undecodable").await;
    succeeded(rig.cli(&["seed", "remove", "a", "--orphan"], "").await);
    rig.seeds[0].get("ConfigMap", "app").await;
}

#[tokio::test]
async fn one_add_on_with_bad_values_holds_up_no_other_and_no_value_is_repeated() {
    let rig = Rig::with_seeds(1).await;
    let schema = r#"{"properties": {"password": {"pattern": "^[0-9]+$"}}}"#;
    let chart = rig.chart(&[
        ("templates/all.yaml", &config_map("{{ .Release.Name }}", "{{ .Values.v }}")),
        ("values.schema.json", schema),
    ]);
    rig.package_from("app", &chart, &[]).await;
    let all = |v: u8, password: &str| {
        let values = |name| json!({"v": v, "password": if name == "first" { password } else { "1" }});
        json!({"components": (["first", "second", "third"].map(|name| json!({"package": "app", "name": name, "values": values(name)})))})
    };
    rig.configure(all(1, "1")).await;
    rig.settled().await;
    rig.configure(all(2, MARKER)).await;
    mentions(
        &rig.hub.stalled("Installation", &rig.installation("a", "first"), "RenderFailed").await,
        &["schema", "password"],
    );
    for name in ["second", "third"] {
        rig.seeds[0].holds(name, "2").await;
    }
    assert_eq!(rig.seeds[0].get("ConfigMap", "first").await["data"]["key"], "1");
}

#[tokio::test]
async fn a_marker_in_secrets_values_and_a_kubeconfig_is_in_no_status_event_log_or_span() {
    let (mut rig, collector) = (Rig::with_seeds(2).await, Collector::start().await);
    let mut command = rig.command(&[]);
    command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.endpoint);
    rig.start_with(command).await;
    let secret = |name: &str, rest: &str| {
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}, {rest}}}")
    };
    rig.hub.ready("Seed", "a").await;
    rig.seeds[0].apply(&secret("found", &format!("stringData: {{key: {MARKER}}}"))).await;
    rig.hub.patch("Secret", "b", json!({"stringData": {"kubeconfig": format!("token: {MARKER}: [")}})).await;

    rig.package("unfit", &secret("unfit", &format!("data: {{key: [{MARKER}]}}"))).await;
    rig.package(
        "invalid",
        &secret(
            "invalid",
            &format!("type: kubernetes.io/dockerconfigjson, stringData: {{.dockerconfigjson: {MARKER}}}"),
        ),
    )
    .await;
    rig.chart_package("value", "{{ fail (print .Values.password (b64enc .Values.password)) }}").await;
    let found = "(lookup `v1` `Secret` .Release.Namespace `found`)";
    rig.chart_package(
        "lookup",
        &format!("{{{{ with {found} }}}}{{{{ fail (print .data.key (b64dec .data.key)) }}}}{{{{ end }}}}"),
    )
    .await;
    let value = json!({"package": "value", "values": {"password": MARKER}});
    rig.configure(
        json!({"components": [{"package": "unfit"}, {"package": "invalid"}, {"package": "lookup"}, value]}),
    )
    .await;
    for (name, reason) in [
        ("unfit", "Rejected"),
        ("invalid", "Rejected"),
        ("value", "RenderFailed"),
        ("lookup", "RenderFailed"),
    ] {
        rig.hub.stalled("Installation", &rig.installation("a", name), reason).await;
    }
    rig.hub.stalled("Seed", "b", "KubeconfigInvalid").await;
    rig.stop().await;

    let spans = format!("{:?}", collector.spans());
    assert!(
        spans.contains("does not render") && !spans.contains(MARKER) && !spans.contains(MARKER_IN_BASE64)
    );
    assert_no_marker(&rig).await;
}
