//! Other systems' kinds on a hub.

use serde_json::{Value, json};

use super::{Kube, eventually};

/// Installs a CRD with a status subresource, and waits until it is served. Each of `versions` has the schemas of its
/// `spec` and `status` fields, and keeps any others. The last is stored, and is what `kind` means from now on.
pub(crate) async fn define(
    cluster: &Kube,
    group: &str,
    kind: &str,
    namespaced: bool,
    versions: &[(&str, Value, Value)],
) {
    let plural = plural(kind);
    let open = |fields: &Value| json!({"type": "object", "properties": fields, "x-kubernetes-preserve-unknown-fields": true});
    let last = versions.last().unwrap().0;
    let all = versions.iter().map(|(name, spec, status)| {
            let schema = json!({"type": "object", "properties": {"spec": open(spec), "status": open(status)}});
            json!({"name": name, "served": true, "storage": *name == last, "schema": {"openAPIV3Schema": schema}, "subresources": {"status": {}}})
        });
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": if namespaced { "Namespaced" } else { "Cluster" },
            "names": {"kind": kind, "plural": plural}, "versions": all.collect::<Value>(),
        },
    });
    cluster.apply(&crd.to_string()).await;
    eventually(async || {
        let served = cluster.client.list_api_group_resources(&format!("{group}/{last}")).await;
        served.ok().filter(|all| all.resources.iter().any(|it| it.name == plural)).ok_or(kind)
    })
    .await;
    cluster.know(&format!("{group}/{last}"), kind, namespaced);
}

/// Replaces the status of `object`, as its controller would. It has its `apiVersion` and its namespace, if any.
pub(crate) async fn set_status(cluster: &Kube, object: &Value, status: Value) {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
    let namespace = text("/metadata/namespace").map(|it| format!("namespaces/{it}/")).unwrap_or_default();
    let path =
        format!("/apis/{}/{namespace}{}", text("/apiVersion").unwrap(), plural(text("/kind").unwrap()));
    let patch = serde_json::from_value(json!([{"op": "add", "path": "/status", "value": status}])).unwrap();
    let request = kube::core::Request::new(path).patch_subresource(
        "status",
        text("/metadata/name").unwrap(),
        &kube::api::PatchParams::default(),
        &kube::api::Patch::Json::<()>(patch),
    );
    cluster.client.request_text(request.unwrap()).await.unwrap();
}

fn plural(kind: &str) -> String {
    kind.to_lowercase().replace("entry", "entrie").replace("summary", "summarie") + "s"
}
