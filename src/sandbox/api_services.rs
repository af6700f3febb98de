//! Marks an APIService available while a workload behind its Service is ready. No pod answers the server's own check.

use std::time::Duration;

use k8s_openapi::api::core::v1::Service;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, PostParams},
};
use serde_json::{Value, json};

/// Its Service and workloads are not watched.
pub(super) const AGAIN_IN: Duration = Duration::from_millis(500);

fn resource(group: &str, kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind))
}

/// Keeps the API server from undoing the stand-in's statuses.
pub(super) async fn silence_the_server(client: &Client) -> anyhow::Result<()> {
    let rule = json!({"apiGroups": ["apiregistration.k8s.io"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["apiservices/status"]});
    let check =
        json!({"expression": "request.userInfo.username != 'system:apiserver' || !has(object.spec.service)"});
    for (kind, spec) in [
        (
            "ValidatingAdmissionPolicy",
            json!({"failurePolicy": "Ignore", "matchConstraints": {"resourceRules": [rule]}, "validations": [check]}),
        ),
        (
            "ValidatingAdmissionPolicyBinding",
            json!({"policyName": "sower-stand-in", "validationActions": ["Deny"]}),
        ),
    ] {
        let resource = resource("admissionregistration.k8s.io", kind);
        let object = DynamicObject::new("sower-stand-in", &resource).data(json!({"spec": spec}));
        match Api::all_with(client.clone(), &resource).create(&PostParams::default(), &object).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => {}
            made => drop(made?),
        }
    }
    Ok(())
}

/// The status that `object`, which names a Service, should be given, unless it has it.
pub(super) async fn status(client: &Client, object: &DynamicObject) -> anyhow::Result<Option<Value>> {
    let [namespace, name] =
        ["namespace", "name"].map(|key| object.data["spec"]["service"][key].as_str().unwrap_or_default());
    let service = Api::<Service>::namespaced(client.clone(), namespace).get_opt(name).await?;
    let selector = service.and_then(|service| service.spec?.selector).unwrap_or_default();
    let mut is_served = false;
    for kind in ["Deployment", "StatefulSet", "DaemonSet"].into_iter().filter(|_| !selector.is_empty()) {
        let all = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource("apps", kind));
        is_served |= all.list(&ListParams::default()).await?.iter().any(|DynamicObject { data, .. }| {
            selector.iter().all(|(key, value)| data["spec"]["template"]["metadata"]["labels"][key] == **value)
                && ["readyReplicas", "numberReady"]
                    .iter()
                    .any(|field| data["status"][field].as_i64() > Some(0))
        });
    }
    let (status, reason) = if is_served { ("True", "Passed") } else { ("False", "MissingEndpoints") };
    let conditions = json!([{"type": "Available", "status": status, "reason": reason}]);
    Ok((object.data["status"]["conditions"][0]["status"] != status)
        .then(|| json!({"conditions": conditions})))
}
