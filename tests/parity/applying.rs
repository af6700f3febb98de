//! What `kubectl apply` accepts is delivered, and ends as on a new seed.

use serde_json::{Value, json};

use crate::rig::{Rig, config_map, edited, eventually, mentions, succeeded, widget, widget_crd, workload};

const POD: &str = "/spec/template/spec";

#[tokio::test]
async fn a_default_gives_way_when_its_sibling_changes_or_is_changed_back() {
    let mut rig = Rig::with_seeds(1).await;
    let kinds = [
        ("Deployment", "strategy", "Recreate"),
        ("StatefulSet", "updateStrategy", "OnDelete"),
        ("DaemonSet", "updateStrategy", "OnDelete"),
    ];
    let first = |kind| {
        edited(&workload(kind, "app", "app:1"), |object| {
            object["spec"]["template"]["spec"]["serviceAccountName"] = "old".into();
        })
    };
    let second = |name: &str| {
        kinds
            .map(|(kind, field, type_)| {
                edited(&workload(kind, "app", "app:latest"), |object| {
                    (object["metadata"]["name"], object["spec"][field]["type"]) = (name.into(), type_.into());
                })
            })
            .concat()
    };
    let first = kinds.map(|row| first(row.0)).concat();
    rig.package("app", &first).await;
    rig.install(&["app"]).await;
    let before = rig.seeds[0].get("Deployment", "app").await["spec"].take();
    let package = json!({"apiVersion": "sower.dev/v1alpha1", "kind": "Package", "metadata": {"name": "app"}, "spec": {"source": {"manifests": second("app")}}});
    mentions(
        &succeeded(rig.cli(&["plan", "--diff", "--fail-on=problems", "-f", "-"], &package.to_string()).await),
        &["type: Recreate", "imagePullPolicy: Always"],
    );
    rig.package("app", &(second("app") + &second("new"))).await;
    rig.settled().await;
    let spec = async |rig: &Rig, kind, name| {
        let mut spec = rig.seeds[0].get(kind, name).await["spec"].take();
        spec["template"]["metadata"].take();
        spec
    };
    for (kind, ..) in kinds {
        assert_eq!(spec(&rig, kind, "app").await, spec(&rig, kind, "new").await, "{kind}");
    }
    rig.seeds[0]
        .patch(
            "Deployment",
            "app",
            json!({"spec": {"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 3}}}}),
        )
        .await;
    rig.seeds[0].shows("Deployment", "app", "/spec/strategy", json!({"type": "Recreate"})).await;
    rig.settled().await;
    rig.assert_at_rest(&[]).await;
    rig.package("app", &first).await;
    rig.seeds[0].shows("Deployment", "app", "/spec", before).await;
}

#[tokio::test]
async fn what_a_pod_lists_twice_is_delivered_and_still_found_by_its_name() {
    let rig = Rig::with_seeds(1).await;
    let deployment = edited(&workload("Deployment", "app", "app:1"), |object| {
        let pod = object.pointer_mut(POD).unwrap();
        pod["imagePullSecrets"] = json!([{"name": "a"}, {"name": "a"}]);
        pod["hostAliases"] =
            json!([{"ip": "192.0.2.1", "hostnames": ["a"]}, {"ip": "192.0.2.1", "hostnames": ["b"]}]);
        pod["containers"][0]["env"] = json!([{"name": "MODE", "value": "a"}, {"name": "MODE", "value": "b"}]);
        pod["containers"][0]["ports"] = json!([{"name": "web", "containerPort": 80}, {"name": "metrics", "containerPort": 80, "protocol": "TCP", "hostPort": 8}]);
    });
    let service = "---\n{apiVersion: v1, kind: Service, metadata: {name: app}, spec: {selector: {app: app}, ports: [{port: 1, targetPort: metrics}]}}";
    rig.package("app", &(deployment + service)).await;
    rig.install(&["app"]).await;
    let pod = rig.seeds[0].get("Deployment", "app").await.pointer_mut(POD).unwrap().take();
    assert_eq!(
        [&pod["containers"][0]["env"], &pod["hostAliases"][0]["hostnames"]],
        [&json!([{"name": "MODE", "value": "b"}]), &json!(["a", "b"])]
    );
    assert_eq!(rig.seeds[0].get("Service", "app").await["spec"]["ports"][0]["targetPort"], 80);
    assert_eq!(pod["containers"][0]["ports"][0]["hostPort"], 8);
}

#[tokio::test]
async fn a_status_is_stored_unless_it_is_a_subresource() {
    for (subresources, stored) in [(json!({}), json!({"mode": "a"})), (json!({"status": {}}), Value::Null)] {
        let mut rig = Rig::with_seeds(1).await;
        let crd = edited(&widget_crd(&rig.ns), |object| {
            object["spec"]["versions"][0]["subresources"] = subresources;
        });
        rig.package(
            "app",
            &(crd + &edited(&widget(&rig.ns, "own"), |object| object["status"] = json!({"mode": "a"}))),
        )
        .await;
        rig.install(&["app"]).await;
        assert_eq!(rig.seeds[0].get("Widget", "own").await["status"], stored);
        rig.seeds[0].patch("Widget", "own", json!({"status": {"mode": "the controller's"}})).await;
        rig.assert_at_rest(&[]).await;
        assert_ne!(rig.seeds[0].get("Widget", "own").await["status"]["mode"], "a");
    }
}

#[tokio::test]
async fn a_status_is_stored_once_it_is_no_subresource_any_more() {
    let rig = Rig::with_seeds(1).await;
    let own = |mode| edited(&widget(&rig.ns, "own"), |object| object["status"] = json!({"mode": mode}));
    let crd = edited(&widget_crd(&rig.ns), |object| {
        object["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    });
    rig.seeds[0].apply(&crd).await;
    rig.package("app", &own("a")).await;
    rig.install(&["app"]).await;
    let mut versions =
        serde_json::from_str::<Value>(crd.trim_start_matches("---")).unwrap()["spec"]["versions"].take();
    versions[0]["subresources"].take();
    let (name, path) =
        (format!("widgets.{}.example.com", rig.ns), format!("/apis/{}.example.com/v1", rig.ns));
    rig.seeds[0].patch("CustomResourceDefinition", &name, json!({"spec": {"versions": versions}})).await;
    eventually(async || {
        let served = succeeded(rig.seeds[0].kubectl(&["get", "--raw", &path], "").await);
        (!served.contains("widgets/status")).then_some(()).ok_or(served)
    })
    .await;
    rig.package("app", &own("b")).await;
    rig.seeds[0].shows("Widget", "own", "/status/mode", json!("b")).await;
}

#[tokio::test]
async fn a_plain_job_without_labels_gets_those_of_its_pods() {
    let rig = Rig::with_seeds(1).await;
    let job = edited(&workload("Job", "once", "job:1"), |object| {
        object["metadata"]["labels"].take();
        object["spec"]["template"]["metadata"]["labels"] = json!({"team": "a"});
    });
    rig.package("app", &job).await;
    rig.install(&["app"]).await;
    let labels = rig.seeds[0].get("Job", "once").await["metadata"]["labels"].take();
    assert_eq!([&labels["team"], &labels["job-name"]], ["a", "once"]);
}

#[tokio::test]
async fn a_null_in_a_custom_resource_is_left_out_unless_its_schema_allows_it() {
    let rig = Rig::with_seeds(1).await;
    let list = json!({"type": "array", "items": {"type": "string"}});
    let fields =
        json!({"volumes": list, "unset": {"type": "string", "nullable": true}, "size": {"type": "integer"}});
    let crd = edited(&widget_crd(&rig.ns), |crd| {
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] =
            json!({"spec": {"type": "object", "properties": fields}});
    });
    rig.package(
        "app",
        &(crd + &widget(&rig.ns, "own").replace("size: 1", "size: 1, volumes: null, unset: null")),
    )
    .await;
    rig.install(&["app"]).await;
    assert_eq!(rig.seeds[0].get("Widget", "own").await["spec"], json!({"size": 1, "unset": null}));
}

#[tokio::test]
async fn pods_follow_a_change_of_the_deprecated_account_field() {
    let rig = Rig::with_seeds(1).await;
    for account in ["a", "b"] {
        let set =
            |workload: &mut Value| workload["spec"]["template"]["spec"]["serviceAccount"] = account.into();
        rig.package("app", &edited(&workload("Deployment", "app", "app:1"), set)).await;
        rig.install(&["app"]).await;
        rig.seeds[0].shows("Deployment", "app", &format!("{POD}/serviceAccountName"), json!(account)).await;
    }
}

#[tokio::test]
async fn two_host_ports_for_one_port_are_refused_and_not_merged() {
    let rig = Rig::with_seeds(1).await;
    let ports = json!([{"containerPort": 80, "hostPort": 80}, {"containerPort": 80, "hostPort": 8080}]);
    let set = |workload: &mut Value| workload["spec"]["template"]["spec"]["containers"][0]["ports"] = ports;
    rig.package("app", &edited(&workload("Deployment", "app", "app:1"), set)).await;
    rig.hub.put("Configuration", "all", json!({"components": [{"package": "app"}]})).await;
    rig.hub.says("Seed", "a", "Rejected", "containerPort=80").await;
}

#[tokio::test]
async fn a_blank_key_that_is_filled_through_string_data_outlasts_an_upgrade() {
    let mut rig = Rig::with_seeds(1).await;
    let secret =
        |rest: &str| format!("---\n{{apiVersion: v1, kind: Secret, metadata: {{name: app}}, {rest}}}");
    rig.package("app", &secret("data: {token: '', version: MQ==}")).await;
    rig.install(&["app"]).await;
    succeeded(
        rig.seeds[0].kubectl(&["apply", "--server-side", "-f", "-"], &secret("stringData: {token: x}")).await,
    );
    rig.package("app", &secret("data: {token: '', version: Mg==}")).await;
    rig.seeds[0].shows("Secret", "app", "/data", json!({"token": "eA==", "version": "Mg=="})).await;
    rig.settled().await;
    rig.assert_at_rest(&[]).await;
}

#[tokio::test]
async fn a_service_stops_being_headless_only_by_being_made_anew() {
    let rig = Rig::with_seeds(1).await;
    let service = |metadata: &str, spec: &str| {
        format!(
            "{{apiVersion: v1, kind: Service, metadata: {{name: app, {metadata}}}, spec: {{ports: [{{port: 1}}], {spec}}}}}"
        )
    };
    rig.package("app", &service("", "clusterIP: None")).await;
    rig.install(&["app"]).await;
    rig.package("app", &service("", "")).await;
    rig.hub.says("Installation", &rig.installation("a", "app"), "ImmutableField", "clusterIP").await;
    rig.package("app", &service("annotations: {sower.dev/recreate: 'true'}", "")).await;
    rig.settled().await;
    assert_ne!(rig.seeds[0].get("Service", "app").await["spec"]["clusterIP"], "None");
}

#[tokio::test]
async fn a_secret_that_is_applied_over_through_string_data_is_repaired_each_time() {
    let mut rig = Rig::with_seeds(1).await;
    let secret = |data: &str| {
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: app}}, stringData: {{{data}}}}}")
    };
    rig.package("app", &secret("key: a")).await;
    rig.install(&["app"]).await;
    for value in ["b", "c"] {
        succeeded(
            rig.seeds[0]
                .kubectl(
                    &["apply", "--server-side", "-f", "-"],
                    &format!("---\n{}", secret(&format!("key: {value}, own: x"))),
                )
                .await,
        );
        rig.seeds[0].shows("Secret", "app", "/data", json!({"key": "YQ==", "own": "eA=="})).await;
        rig.all_passed().await;
    }
    rig.assert_at_rest(&[]).await;
}

#[tokio::test]
async fn one_confirmation_moves_a_chart_with_a_cluster_role_binding() {
    let rig = Rig::with_seeds(1).await;
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": rig.ns},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"},
        "subjects": [{"kind": "ServiceAccount", "name": "app", "namespace": "{{ .Release.Namespace }}"}],
    });
    rig.chart_package("app", &format!("{binding}\n{}", config_map("app", "1"))).await;
    rig.install(&["app"]).await;
    let (seed, new) = (&rig.seeds[0], format!("{}-new", rig.ns));
    let uid = seed.uid("ClusterRoleBinding", &rig.ns).await;
    rig.configure(json!({"components": [{"package": "app", "namespace": new}]})).await;
    let name = sower::proto::names::installation("a", &new, "app");
    rig.hub.says("Installation", &name, "ObjectConflict", "`sower confirm app`").await;
    rig.confirm(&["app"]).await;
    seed.gone("ConfigMap", "app").await;
    rig.settled().await;
    let binding = seed.get("ClusterRoleBinding", &rig.ns).await;
    assert_eq!([&binding["metadata"]["uid"], &binding["subjects"][0]["namespace"]], [&uid, &json!(new)]);
}

#[tokio::test]
async fn a_seed_whose_webhook_hangs_takes_writes_and_delays_no_other() {
    let rig = Rig::with_seeds(2).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    // It takes connections, and never answers.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let webhook = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": rig.ns}, "webhooks": [{
        "name": "hangs.example.com", "failurePolicy": "Ignore", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": format!("https://{}", silent.local_addr().unwrap())},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": rig.ns}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["configmaps"]}],
    }]});
    succeeded(rig.seeds[0].kubectl(&["create", "-f", "-"], &webhook.to_string()).await);
    silent.set_nonblocking(true).unwrap();
    let mut calls = Vec::new();
    eventually(async || {
        let probe = ["annotate", "configmap", "app", "probe=1", "--dry-run=server", "--request-timeout=1s"];
        rig.seeds[0].kubectl(&probe, "").await;
        silent.accept().map(|call| calls.push(call))
    })
    .await;
    rig.package("app", &config_map("app", "2")).await;
    rig.seeds[1].holds("app", "2").await;
    assert_eq!(rig.versions().await, "1 2");
    rig.seeds[0].holds("app", "2").await;
}
