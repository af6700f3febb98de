//! Defaults that the server chose by a sibling field. An apply leaves them when that changes, as nobody owns them. No I/O.

use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};
use sower_proto::stalled;

use crate::{Failure, ObjectId, Observed, ownership, render, workload};

/// Adds to the merge `patch` the removal of `fields`, such as `spec.strategy.rollingUpdate`, with what `body` has beside
/// them. Gives whether there are any, and `body` itself has none of them.
pub(super) fn remove_all(patch: &mut Value, body: &Value, fields: &[String]) -> bool {
    let removed = fields.iter().filter(|field| remove(patch, body, field)).count();
    removed > 0 && removed == fields.len()
}

fn remove(patch: &mut Value, body: &Value, field: &str) -> bool {
    let steps: Vec<_> = field.split('.').collect();
    let Some((last, above)) = steps.split_last().filter(|split| !split.1.is_empty() && !field.contains('['))
    else {
        return false;
    };
    let Some(siblings) = above
        .iter()
        .fold(body, |parent, step| &parent[step])
        .as_object()
        .filter(|object| object.get(*last).is_none_or(Value::is_null))
    else {
        return false;
    };
    let parent = above.iter().fold(patch, |parent, step| &mut parent[step]);
    for (key, value) in siblings.iter().filter(|sibling| !sibling.1.is_object() && !sibling.1.is_array()) {
        parent[key] = value.clone();
    }
    parent[last] = Value::Null;
    true
}

/// A strategic merge patch that gives the workload `live` the defaults that a new one would get, unless it has them. Its
/// pods are left alone if their images and account are as `before`.
pub(super) fn renewal(id: &ObjectId, live: &DynamicObject, before: &Observed) -> Option<Value> {
    let pod = workload::pod_path(&id.kind)?;
    let (all_owned, mut own) = (ownership::union(live.managed_fields()), json!({}));
    let spec = pod.iter().fold(&live.data, |parent, step| &parent[step]);
    let owned = pod.iter().fold(&all_owned, |parent, step| &parent[format!("f:{step}")]);
    // Each is the other's default.
    let accounts = ["serviceAccount", "serviceAccountName"];
    if accounts.iter().all(|key| spec[key].is_string() && owned[format!("f:{key}")].is_null()) {
        own = accounts.into_iter().map(|key| (key, Value::Null)).collect();
    }
    for list in ["containers", "initContainers"] {
        let is_stale = |container: &&Value| {
            let owned = &owned[format!("f:{list}")][format!("k:{}", json!({"name": container["name"]}))];
            owned["f:image"].is_object()
                && owned["f:imagePullPolicy"].is_null()
                && container["imagePullPolicy"] != pull_policy(container)
        };
        let stale = spec[list].as_array().into_iter().flatten().filter(is_stale);
        let stale: Vec<_> = stale
            .map(|container| json!({"name": container["name"], "imagePullPolicy": pull_policy(container)}))
            .collect();
        if !stale.is_empty() {
            own[list] = stale.into();
        }
    }
    let mut patch = json!({});
    if own != patch && workload::basis_of_defaults(&id.kind, live) != before.basis_of_defaults {
        *pod.iter().fold(&mut patch, |parent, step| &mut parent[step]) = own;
    }
    let strategy = &live.data["spec"]["updateStrategy"];
    let is_owned = all_owned["f:spec"]["f:updateStrategy"]["f:rollingUpdate"].is_object();
    if strategy["type"] == "OnDelete" && strategy["rollingUpdate"].is_object() && !is_owned {
        patch["spec"]["updateStrategy"]["rollingUpdate"] = Value::Null;
    }
    (patch != json!({})).then_some(patch)
}

/// What its [`renewal`] would make of `live`.
pub(super) fn renewed(id: &ObjectId, live: &DynamicObject, before: &Observed) -> Value {
    let mut object = json!(live);
    if let Some(patch) = renewal(id, live, before) {
        render::merge_own(&id.kind, &mut object, &patch);
    }
    object
}

fn pull_policy(container: &Value) -> &'static str {
    let image = container["image"].as_str().unwrap_or_default();
    let (name, digest) = image.split_once('@').unwrap_or((image, ""));
    match name.rsplit('/').next().and_then(|part| part.split_once(':')) {
        Some((_, "latest")) => "Always",
        None if digest.is_empty() => "Always",
        _ => "IfNotPresent",
    }
}

/// An error if `body` would give the headless Service `live` an address. The server would keep it headless, in silence.
pub(super) fn check_headless(id: &ObjectId, body: &Value, live: &Observed) -> Result<(), Failure> {
    let spec = &body["spec"];
    let is_unset = |value: &Value| value.as_str().is_none_or(str::is_empty);
    if live.is_headless
        && is_unset(&spec["clusterIP"])
        && is_unset(&spec["clusterIPs"][0])
        && spec["type"] != "ExternalName"
    {
        let fix = "put that back, or annotate the object sower.dev/recreate to have it deleted and made anew";
        return Err(Failure(stalled!(
            ImmutableField,
            "{id} has `clusterIP: None`, which is immutable; {fix}"
        )));
    }
    Ok(())
}
