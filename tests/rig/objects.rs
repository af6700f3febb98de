//! Small manifests. Each begins a YAML document, so that they can be joined.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

pub(crate) fn config_map(name: &str, value: &str) -> String {
    format!(
        "---\n{}\n",
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"key": value}})
    )
}

/// A workload of `kind` with one container.
pub(crate) fn workload(kind: &str, name: &str, image: &str) -> String {
    let pod = json!({"containers": [{"name": "main", "image": image}]});
    let mut object = json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": {
        "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
    }});
    if kind == "Job" {
        object["apiVersion"] = "batch/v1".into();
        object["spec"]["template"]["spec"]["restartPolicy"] = "Never".into();
    } else {
        object["spec"]["selector"] = json!({"matchLabels": {"app": name}});
    }
    format!("---\n{object}\n")
}

/// The CRD of the namespaced kind `Widget`, in a group that only the test with namespace `ns` has.
pub(crate) fn widget_crd(ns: &str) -> String {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("widgets.{ns}.example.com")},
        "spec": {
            "group": format!("{ns}.example.com"),
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    format!("---\n{crd}\n")
}

pub(crate) fn widget(ns: &str, name: &str) -> String {
    format!(
        "---\n{{apiVersion: {ns}.example.com/v1, kind: Widget, metadata: {{name: {name}}}, spec: {{size: 1}}}}\n"
    )
}

/// `manifest`, which has one object, after `change`.
pub(crate) fn edited(manifest: &str, change: impl FnOnce(&mut Value)) -> String {
    let mut object = sower_deliver::yaml::objects(manifest).unwrap().remove(0).into();
    change(&mut object);
    format!("---\n{object}\n")
}

/// Makes `manifest` a Helm hook. `more` are further annotations, as JSON fields with a comma before each.
pub(crate) fn hook(manifest: &str, events: &str, more: &str) -> String {
    let mut object = sower_deliver::yaml::objects(manifest).unwrap().remove(0);
    object["metadata"]["annotations"] =
        serde_json::from_str(&format!(r#"{{"helm.sh/hook": "{events}"{more}}}"#)).unwrap();
    format!("---\n{}\n", json!(object))
}

/// The record that `secret` holds.
pub(crate) fn record_in(secret: &Value) -> Value {
    let packed = BASE64_STANDARD.decode(secret["data"]["record.json.gz"].as_str().unwrap()).unwrap();
    serde_json::from_reader(flate2::read::GzDecoder::new(&*packed)).unwrap()
}

/// Waits until discovery lists the Widget of [`widget_crd`] for `ns`.
pub(crate) async fn serves_widgets(cluster: &super::Kube, ns: &str) {
    let kind = format!("widgets.{ns}.example.com");
    super::eventually(async || {
        Some(cluster.kubectl(&["get", &kind], "").await).filter(|got| got.status.success()).ok_or(&kind)
    })
    .await;
}
