//! What a release's own admission webhooks need in order to answer. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{
    api::DynamicObject,
    core::{Selector, SelectorExt},
};
use serde_json::Value;

use crate::{Manifest, ObjectId, failure::down_webhook, object::SERVICE, workload};

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The names of the webhooks of a configuration.
pub(crate) fn names(configuration: &Value) -> Vec<&str> {
    items(&configuration["webhooks"]).filter_map(|webhook| webhook["name"].as_str()).collect()
}

/// The Service that `webhook` calls, if the release has it.
fn service<'a>(manifests: &'a [Manifest], webhook: &Value) -> Option<&'a Manifest> {
    let field = |name: &str| webhook["clientConfig"]["service"][name].as_str();
    let id = ObjectId::new(SERVICE, field("namespace")?, field("name")?);
    manifests.iter().find(|manifest| manifest.id() == id)
}

fn workloads_behind<'a>(manifests: &'a [Manifest], service: &Manifest) -> Vec<&'a Manifest> {
    let selector = service.json()["spec"]["selector"].as_object().filter(|pairs| !pairs.is_empty());
    let is_behind = |workload: &&Manifest| {
        let labels = &workload.json()["spec"]["template"]["metadata"]["labels"];
        selector.is_some_and(|pairs| pairs.iter().all(|(key, value)| labels[key] == *value))
            && workload.id().namespace == service.id().namespace
    };
    manifests.iter().filter(is_behind).collect()
}

/// The webhooks' Services, the workloads behind those, the settings that these use, and all accounts and roles.
pub(crate) fn backends(manifests: &[Manifest]) -> BTreeSet<ObjectId> {
    let is_access =
        |id: &ObjectId| matches!(id.kind.pair(), ("rbac.authorization.k8s.io", _) | ("", "ServiceAccount"));
    let mut found: BTreeSet<_> = manifests.iter().map(Manifest::id).filter(is_access).collect();
    let configurations = manifests.iter().filter(|manifest| manifest.id().kind.is_webhook());
    let webhooks = configurations.flat_map(|configuration| items(&configuration.json()["webhooks"]));
    for service in webhooks.filter_map(|webhook| service(manifests, webhook)) {
        found.insert(service.id());
        for backend in workloads_behind(manifests, service) {
            found.insert(backend.id());
            workload::references(
                &backend.json()["spec"]["template"]["spec"],
                &service.id().namespace,
                &mut found,
            );
        }
    }
    found
}

/// The workloads that answer for a webhook of `configuration`, and whose own pods it must admit.
pub(crate) fn covered_backends(manifests: &[Manifest], configuration: &ObjectId) -> BTreeSet<ObjectId> {
    let configuration = manifests.iter().filter(|manifest| manifest.id() == *configuration);
    let mut found = BTreeSet::new();
    for webhook in configuration.flat_map(|configuration| items(&configuration.json()["webhooks"])) {
        let behind = service(manifests, webhook).map(|service| workloads_behind(manifests, service));
        let covered = behind.into_iter().flatten().filter(|backend| covers_pods_of(webhook, backend));
        found.extend(covered.map(Manifest::id).filter(|id| id.kind.group == "apps"));
    }
    found
}

/// Of the Namespace's labels, only its name is known here.
fn covers_pods_of(webhook: &Value, workload: &Manifest) -> bool {
    let has_any = |list: &Value, words: &[&str]| {
        items(list).filter_map(Value::as_str).any(|word| words.contains(&word))
    };
    let is_for_pods = |rule: &Value| {
        has_any(&rule["operations"], &["CREATE", "*"])
            && has_any(&rule["apiGroups"], &["", "apps", "*"])
            && has_any(&rule["resources"], &["pods", "replicasets", "*", "*/*"])
    };
    let selects = |selector: &Value, labels: BTreeMap<String, String>| {
        let selector: LabelSelector = serde_json::from_value(selector.clone()).unwrap_or_default();
        Selector::try_from(selector).is_ok_and(|selector| selector.matches(&labels))
    };
    let labels = workload.json()["spec"]["template"]["metadata"]["labels"].clone();
    webhook["failurePolicy"] != "Ignore"
        && items(&webhook["rules"]).any(is_for_pods)
        && selects(&webhook["objectSelector"], serde_json::from_value(labels).unwrap_or_default())
        && selects(
            &webhook["namespaceSelector"],
            [("kubernetes.io/metadata.name".into(), workload.id().namespace)].into(),
        )
}

/// Whether the controller of `workload` has made a pod of its present template, or will make none.
pub(crate) fn has_made_a_pod(workload: &DynamicObject) -> bool {
    let (spec, status) = (&workload.data["spec"], &workload.data["status"]);
    let is_some = |field: &str| status[field].as_i64() > Some(0);
    let strategy = &spec["updateStrategy"];
    let makes_none = spec["replicas"] == 0
        || status["desiredNumberScheduled"] == 0
        || spec["paused"] == true
        || ((strategy["type"] == "OnDelete" || strategy["rollingUpdate"]["partition"].as_i64() > Some(0))
            && (is_some("replicas") || is_some("currentNumberScheduled")));
    let has_one =
        ["updatedReplicas", "updatedNumberScheduled", "fullyLabeledReplicas"].into_iter().any(is_some);
    status["observedGeneration"].as_i64() >= workload.metadata.generation && (makes_none || has_one)
}

/// The webhook that does not answer for the pods of `workload`, if its status names one.
pub(crate) fn refusing_pods(workload: &DynamicObject) -> Option<&str> {
    down_webhook(workload::replica_failure(&workload.data)?["message"].as_str()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two Deployments, and a webhook for pods that calls one of them and has `more` fields.
    fn release(more: &str) -> Vec<Manifest> {
        let deployment = |name: &str| {
            format!(
                "---\n{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {name}, namespace: ns}}, spec: {{template: \
                 {{metadata: {{labels: {{app: {name}}}}}, spec: {{volumes: [{{secret: {{secretName: {name}-tls}}}}]}}}}}}}}\n"
            )
        };
        let text = deployment("hook")
            + &deployment("other")
            + "---\n{apiVersion: v1, kind: Service, metadata: {name: front, namespace: ns}, spec: {selector: {app: hook}}}\n\
               ---\n{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, \
               metadata: {name: check}, webhooks: [{clientConfig: {service: {namespace: ns, name: front}}, \
               rules: [{operations: [CREATE], apiGroups: [''], resources: [pods]}], "
            + more
            + "}]}";
        crate::yaml::objects(&text)
            .unwrap()
            .into_iter()
            .map(|object| Manifest::new(object).unwrap())
            .collect()
    }

    #[test]
    fn a_webhook_needs_what_is_behind_its_service_and_nothing_else() {
        let names: BTreeSet<_> = backends(&release("")).into_iter().map(|id| id.name).collect();
        assert_eq!(names, ["front", "hook", "hook-tls"].map(str::to_owned).into());
    }

    #[test]
    fn a_pod_of_the_template_before_does_not_end_the_wait() {
        let with = |status: Value| -> DynamicObject {
            serde_json::from_value(serde_json::json!({"metadata": {"generation": 2}, "status": status}))
                .unwrap()
        };
        let message =
            "Internal error occurred: failed calling webhook \"old.example.com\": connection refused";
        let refused = with(serde_json::json!({"observedGeneration": 2, "readyReplicas": 1,
            "conditions": [{"type": "ReplicaFailure", "status": "True", "message": message}]}));
        assert_eq!((has_made_a_pod(&refused), refusing_pods(&refused)), (false, Some("old.example.com")));
        for generation in [1, 2] {
            let updated = with(serde_json::json!({"observedGeneration": generation, "updatedReplicas": 1}));
            assert_eq!(has_made_a_pod(&updated), generation == 2);
        }
    }

    #[test]
    fn only_a_webhook_that_would_refuse_its_own_pods_waits_for_them() {
        let awaited = |more: &str| {
            let manifests = release(more);
            covered_backends(&manifests, &manifests[3].id()).into_iter().map(|id| id.name).collect::<Vec<_>>()
        };
        assert_eq!(awaited(""), ["hook"]);
        for exemption in [
            "failurePolicy: Ignore",
            "objectSelector: {matchLabels: {app: other}}",
            "namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [ns]}]}",
        ] {
            assert_eq!(awaited(exemption), [""; 0], "{exemption}");
        }
    }
}
