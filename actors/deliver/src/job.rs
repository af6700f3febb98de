//! Jobs and Pods that run to an end. No I/O.

use jiff::{SignedDuration, Timestamp};
use kube::api::DynamicObject;
use serde_json::Value;
use sower_proto::names;

use crate::{
    Manifest,
    object::{GroupKind, JOB, POD},
};

/// On a Job: its `ttlSecondsAfterFinished`, which it is given once the record says how it has ended.
pub(crate) const TTL_ANNOTATION: &str = "sower.dev/ttl";
pub(crate) const TTL: &str = "ttlSecondsAfterFinished";
/// As helm's own timeout.
pub(crate) const SLOW_AFTER: SignedDuration = SignedDuration::from_mins(5);

/// Takes the TTL off a Job that is about to be applied, so that it cannot end and go unseen.
pub(crate) fn withhold_ttl(job: &mut Value) {
    if let Some(ttl) = job["spec"].as_object_mut().and_then(|spec| spec.remove(TTL)) {
        job["metadata"]["annotations"][TTL_ANNOTATION] = ttl.to_string().into();
    }
}

/// The TTL that `job` has yet to be given.
pub(crate) fn withheld_ttl(job: &DynamicObject) -> Option<u32> {
    names::annotation(&job.metadata, TTL_ANNOTATION).filter(|_| job.data["spec"][TTL].is_null())?.parse().ok()
}

/// Whether it has succeeded or failed. One that is suspended, or merely ready, has not.
pub(crate) fn has_ended(kind: &GroupKind, object: &DynamicObject) -> bool {
    let status = &object.data["status"];
    let is_final = |condition: &Value| {
        (condition["type"] == "Complete" || condition["type"] == "Failed") && condition["status"] == "True"
    };
    match kind.pair() {
        JOB => status["conditions"].as_array().into_iter().flatten().any(is_final),
        POD => status["phase"] == "Succeeded" || status["phase"] == "Failed",
        _ => false,
    }
}

/// Whether it is within its own deadline, or without one is not yet slow.
pub(crate) fn is_in_time(object: &DynamicObject, now: Timestamp) -> bool {
    let allowed =
        object.data["spec"]["activeDeadlineSeconds"].as_i64().map_or(SLOW_AFTER, SignedDuration::from_secs);
    object.metadata.creation_timestamp.as_ref().is_none_or(|made| made.0.duration_until(now) < allowed)
}

/// Whether any container of `pod` runs.
pub(crate) fn is_executing(pod: &DynamicObject) -> bool {
    let lists = ["initContainerStatuses", "containerStatuses"].map(|key| pod.data["status"][key].as_array());
    lists.into_iter().flatten().flatten().any(|container| container["state"]["running"].is_object())
}

/// The server gives a Job without labels those of its pods. sower's own label on `body` would keep it from that.
pub(crate) fn default_labels(body: &mut Value, manifest: &Manifest) {
    let (id, job) = (manifest.id(), manifest.json());
    let is_bare =
        id.kind.pair() == JOB && job["metadata"]["labels"].as_object().is_none_or(serde_json::Map::is_empty);
    if let Some(of_pods) = job["spec"]["template"]["metadata"]["labels"].as_object().filter(|_| is_bare) {
        let names = ["job-name", "batch.kubernetes.io/job-name"]
            .map(|label| (label.to_owned(), id.name.clone().into()));
        for (key, value) in names.into_iter().chain(of_pods.clone()) {
            body["metadata"]["labels"][key] = value;
        }
    }
}
