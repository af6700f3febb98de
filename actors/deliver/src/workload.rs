//! Rolls a workload when a ConfigMap or Secret that it uses changes.

use std::collections::{BTreeMap, BTreeSet};

use kube::api::DynamicObject;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sower_proto::digest;

use crate::{GroupKind, Manifest, ObjectId, object::SECRET};

pub(crate) const ANNOTATION: &str = "sower.dev/config-hash";

/// The digest of the settings that a workload uses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ConfigHash {
    digest: String,
    /// Whether it is in the pod template. It is not until it first changes, so that a workload that is
    /// taken over is not restarted.
    stamped: bool,
}

/// The hash of each workload among `manifests`, which get it in their pod templates where that is due.
pub(crate) fn stamp<'a>(
    manifests: &mut BTreeMap<ObjectId, Manifest>,
    before: impl Fn(&ObjectId) -> Option<&'a ConfigHash>,
) -> BTreeMap<ObjectId, ConfigHash> {
    let mut hashes = BTreeMap::new();
    for (id, workload) in &*manifests {
        if !matches!(id.kind.pair(), ("apps", "Deployment" | "StatefulSet" | "DaemonSet")) {
            continue;
        }
        let mut used = BTreeSet::new();
        references(&workload.json()["spec"]["template"]["spec"], &id.namespace, &mut used);
        let shipped = used.iter().filter_map(|used| Some((used, manifests.get(used)?.json())));
        let settings: Vec<_> =
            shipped.map(|(used, object)| (used, &object["data"], &object["binaryData"])).collect();
        let (digest, before) = (digest(&settings), before(id));
        let stamped = before.is_some_and(|before| before.stamped || before.digest != digest);
        hashes.insert(id.clone(), ConfigHash { digest, stamped });
    }
    for (id, hash) in hashes.iter().filter(|(_, hash)| hash.stamped) {
        manifests.entry(id.clone()).and_modify(|workload| workload.annotate_pods(ANNOTATION, &hash.digest));
    }
    hashes
}

/// Volumes, projected volumes, `env` and `envFrom` all name their object under one of these keys.
pub(crate) fn references(value: &Value, namespace: &str, found: &mut BTreeSet<ObjectId>) {
    value.as_array().into_iter().flatten().for_each(|item| references(item, namespace, found));
    for (key, field) in value.as_object().into_iter().flatten() {
        let kind = match key.as_str() {
            "configMap" | "configMapRef" | "configMapKeyRef" => ("", "ConfigMap"),
            "secret" | "secretRef" | "secretKeyRef" => SECRET,
            _ => {
                references(field, namespace, found);
                continue;
            }
        };
        let name = field["name"].as_str().or(field["secretName"].as_str());
        found.extend(name.map(|name| ObjectId::new(kind, namespace, name)));
    }
}

/// The way to the spec of a workload's pods, if that can change.
pub(crate) fn pod_path(kind: &GroupKind) -> Option<&'static [&'static str]> {
    match kind.pair() {
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet") => {
            Some(&["spec", "template", "spec"])
        }
        ("batch", "CronJob") => Some(&["spec", "jobTemplate", "spec", "template", "spec"]),
        _ => None,
    }
}

/// Repeats a pod's deprecated `serviceAccount` in `serviceAccountName`, whose old default would otherwise win.
pub(crate) fn name_account(kind: &GroupKind, workload: &mut Value) {
    let pod = pod_path(kind).and_then(|path| workload.pointer_mut(&format!("/{}", path.join("/"))));
    if let Some(pod) =
        pod.filter(|pod| pod["serviceAccount"].is_string() && pod["serviceAccountName"].is_null())
    {
        pod["serviceAccountName"] = pod["serviceAccount"].clone();
    }
}

/// The digest of what the defaults of a workload's pods depend on: their images, and whether anyone sets their account.
pub(crate) fn basis_of_defaults(kind: &GroupKind, live: &DynamicObject) -> Option<String> {
    let path = pod_path(kind)?;
    let pod = path.iter().fold(&live.data, |parent, step| &parent[step]);
    let containers =
        ["containers", "initContainers"].into_iter().filter_map(|key| pod[key].as_array()).flatten();
    let mut claims = live.metadata.managed_fields.iter().flatten().flat_map(|it| &it.fields_v1);
    let has_account = claims.any(|fields| {
        let owned = path.iter().fold(&fields.0, |parent, step| &parent[format!("f:{step}")]);
        owned["f:serviceAccountName"].is_object() || owned["f:serviceAccount"].is_object()
    });
    Some(digest(&(containers.map(|container| &container["image"]).collect::<Vec<_>>(), has_account)))
}

/// The condition that says why a workload's pods are not created, while it holds. `body` has the workload's `status`.
pub(crate) fn replica_failure(body: &Value) -> Option<&Value> {
    let mut conditions = body["status"]["conditions"].as_array()?.iter();
    conditions.find(|it| it["type"] == "ReplicaFailure" && it["status"] == "True")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_using_a_setting_is_found() {
        let pod = crate::yaml::documents(
            "volumes: [{configMap: {name: a}}, {secret: {secretName: b}}, {projected: {sources: [{secret: {name: c}}]}}]
initContainers: [{envFrom: [{configMapRef: {name: d}}, {secretRef: {name: e}}]}]
containers: [{env: [{name: x, valueFrom: {configMapKeyRef: {name: f}}}, {valueFrom: {secretKeyRef: {name: g}}}]}]
imagePullSecrets: [{name: pull}]",
        );
        let mut found = BTreeSet::new();
        references(&pod.unwrap()[0], "", &mut found);
        let found: Vec<_> = found.iter().map(ToString::to_string).collect();
        assert_eq!(
            found,
            ["ConfigMap a", "ConfigMap d", "ConfigMap f", "Secret b", "Secret c", "Secret e", "Secret g"]
        );
    }
}
