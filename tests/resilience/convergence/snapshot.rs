//! All that sower has made on a hub and its seeds, without what differs from one run to the next.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};
use sower::proto::names::{DISCOVERED_ANNOTATION, VALUES_LABEL, WATCH_CHECK_ANNOTATION};

use crate::rig::{Rig, has, record_in};

const ON_THE_HUB: [&str; 15] = [
    "Repository",
    "Discovery",
    "DemandRule",
    "Seed",
    "Package",
    "PackageRevision",
    "Installation",
    "Configuration",
    "Registration",
    "Shoot",
    "ModuleTemplate",
    "ModuleSet",
    "Placement",
    "Assignment",
    "Strategy",
];
/// Times, counters and random names, and messages and digests that have those in them.
const INCIDENTAL: [&str; 19] = [
    "at",
    "attempt",
    "cause",
    "departures",
    "epoch",
    "generation",
    "healthy",
    "id",
    "lastTransitionTime",
    "message",
    "number",
    "observedGeneration",
    "recentRemovals",
    "recorded",
    "since",
    "started",
    "startedAt",
    "uid",
    "unwantedAt",
];
/// What tells of earlier releases and Installations.
const HISTORY: [&str; 10] = [
    "annotations",
    "earlier",
    "history",
    "kindsSince",
    "lastGood",
    "releases",
    "rollout",
    "trial",
    "upgrade",
    "config",
];

#[derive(Clone, Default)]
pub(super) struct Snapshot {
    /// By `CLUSTER KIND NAME`.
    objects: BTreeMap<String, Value>,
    uids: BTreeMap<String, Value>,
    /// The objects that sower is still working on, by their own account.
    unsettled: Vec<String>,
}

impl Snapshot {
    /// With so many of the seeds' `clusters`.
    pub(super) async fn take(rig: &Rig, clusters: usize) -> Self {
        let mut snapshot = Self::default();
        for kind in ON_THE_HUB {
            for object in rig.hub.list(kind).await {
                if has(&object, "Ready", "").or(has(&object, "Stalled", "")).is_err() {
                    snapshot
                        .unsettled
                        .push(format!("{kind} {}: {}", object["metadata"]["name"], object["status"]));
                }
                snapshot.add("hub", kind, &object);
            }
        }
        for secret in rig.hub.list("Secret").await {
            if secret["metadata"]["labels"][VALUES_LABEL].is_string() {
                snapshot.add("hub", "snapshot", &secret);
            }
        }
        let (tenant, crd) = (rig.tenant("shop"), format!("widgets.{}.example.com", rig.ns));
        for seed in &rig.seeds[..clusters] {
            let name = seed.cluster.name();
            let mut found = Vec::new();
            for kind in ["ConfigMap", "Deployment", "Job", "Secret", "Widget"] {
                found.extend(seed.list(kind).await.into_iter().map(|object| (kind, object)));
            }
            found.extend(seed.list_in("Widget", &tenant).await.into_iter().map(|object| ("Widget", object)));
            for (kind, name) in [("Namespace", &tenant), ("CustomResourceDefinition", &crd)] {
                found.extend(
                    seed.find(kind, name).await.map(|object| (kind, json!({"metadata": object["metadata"]}))),
                );
            }
            for (kind, object) in found {
                snapshot.add(name, kind, &object);
            }
        }
        snapshot
    }

    fn add(&mut self, cluster: &str, kind: &str, object: &Value) {
        let metadata = &object["metadata"];
        let id = format!("{cluster} {kind} {}", metadata["name"].as_str().unwrap());
        self.unsettled
            .extend(metadata["deletionTimestamp"].is_string().then(|| format!("{id} is being deleted")));
        let is_record = object["type"] == "sower.dev/record";
        let data = if is_record { record_in(object) } else { object["data"].clone() };
        let mut annotations = metadata["annotations"].as_object().cloned().unwrap_or_default();
        annotations.remove(WATCH_CHECK_ANNOTATION);
        if let Some(discovered) = annotations.get_mut(DISCOVERED_ANNOTATION) {
            // As JSON, so that the UID in it is left out too.
            *discovered = discovered.as_str().unwrap().parse().unwrap();
            // It only stands in for the status's, and a cluster that did not answer at first has given none.
            strip(discovered, &["clusterId"]);
        }
        let mut kept = json!({
            "labels": metadata["labels"], "finalizers": metadata["finalizers"], "annotations": annotations,
            "spec": object["spec"], "status": object["status"], "data": data,
        });
        strip(&mut kept, &INCIDENTAL);
        // A hook's manifest names the attempt.
        kept.pointer_mut("/data/hooks").into_iter().for_each(|hook| strip(hook, &["content", "fields"]));
        kept.pointer_mut("/spec/trial/rollout").map(Value::take);
        // Of a history only the end is certain: a fault can hide a release that passed quickly.
        let history = if kind == "Package" { "/status/releases" } else { "/status/history" };
        if let Some(all) = kept.pointer_mut(history) {
            *all = json!([all[0]["revision"], all[0]["outcome"]]);
        }
        self.uids.insert(id.clone(), metadata["uid"].clone());
        self.objects.insert(id, kept);
    }

    /// As a fresh install would have it.
    pub(super) fn without_history(&self) -> Self {
        let mut fresh = self.clone();
        fresh.objects.retain(|id, _| !id.starts_with("hub PackageRevision "));
        for object in fresh.objects.values_mut() {
            *object = object.to_string().replace("RolledOut", "Snapshotted").parse().unwrap();
            strip(object, &HISTORY);
            // Server-side apply drops a keyed list that it has emptied, and keeps one that was created empty.
            object.pointer_mut("/spec/modules").filter(|list| **list == json!([])).map(Value::take);
        }
        fresh
    }

    pub(super) fn get(&self, id: &str) -> &Value {
        self.objects.get(id).unwrap_or(&Value::Null)
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = &String> {
        self.objects.keys()
    }

    pub(super) fn is_settled(&self) -> Result<(), String> {
        self.unsettled.first().cloned().map_or(Ok(()), Err)
    }

    pub(super) fn equals(&self, expected: &Self) -> Result<(), String> {
        let mut found = Vec::new();
        differences("", &json!(self.objects), &json!(expected.objects), &mut found);
        found.is_empty().then_some(()).ok_or_else(|| found.join("; "))?;
        self.is_settled()
    }

    /// Checks that each of `ids` is still the object that it was `before`.
    pub(super) fn has_kept<'a>(
        &self,
        before: &Self,
        mut ids: impl Iterator<Item = &'a String>,
    ) -> Result<(), String> {
        let lost = ids.find(|id| self.uids.get(*id) != Some(&before.uids[*id]));
        lost.map_or(Ok(()), |id| Err(format!("{id} was wanted throughout, and deleted")))
    }
}

fn strip(value: &mut Value, keys: &[&str]) {
    match value {
        Value::Object(fields) => {
            fields.retain(|key, _| !keys.contains(&&**key));
            fields.values_mut().for_each(|field| strip(field, keys));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| strip(item, keys)),
        _ => {}
    }
}

fn differences(path: &str, found: &Value, expected: &Value, all: &mut Vec<String>) {
    match (found, expected) {
        (Value::Object(ours), Value::Object(theirs)) => {
            for key in [ours, theirs].into_iter().flat_map(Map::keys).collect::<BTreeSet<_>>() {
                differences(&format!("{path}/{key}"), &found[key], &expected[key], all);
            }
        }
        _ if found != expected => all.push(format!("{path} is {found}, not {expected}")),
        _ => {}
    }
}
