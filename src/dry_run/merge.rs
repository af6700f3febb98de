//! What applying a file makes of an object that the hub has. It is worked out here, so that a plan needs no
//! right to write.

use serde_json::{Map, Value, json};
use sower_proto::names;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// `live` with `file` applied by whoever applied it last: what that one set and `file` lacks goes, and what
/// others have set, as with `kubectl label`, stays.
pub(super) fn apply(live: &Value, file: &Value) -> Value {
    let managers = || {
        live["metadata"]["managedFields"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|entry| entry["subresource"].is_null())
    };
    // Another program may apply labels of its own.
    let has_content = |entry: &Value| {
        ["f:spec", "f:data", "f:stringData"].iter().any(|key| entry["fieldsV1"][key].is_object())
    };
    let is_applier = |entry: &&Value| {
        entry["operation"] == "Apply"
            && entry["manager"] != names::MANAGER
            && (entry["manager"] == "kubectl" || has_content(entry))
    };
    let last = live["metadata"]["annotations"][LAST_APPLIED]
        .as_str()
        .and_then(|it| it.parse().ok())
        .map(|last| fields(&last));
    // Apply on the client takes away what it last set, whoever has set that since.
    let on_the_client = last.as_ref().filter(|_| !managers().any(|entry| is_applier(&entry)));
    let applied: Vec<_> =
        managers().filter(is_applier).map(|entry| &entry["fieldsV1"]).chain(on_the_client).collect();
    let others: Vec<_> = managers()
        .filter(|entry| !is_applier(entry) && on_the_client.is_none())
        .map(|entry| &entry["fieldsV1"])
        .collect();

    let mut merged = live.clone();
    for path in [&["metadata", "labels"][..], &["metadata", "annotations"], &["spec"], &["data"]] {
        let owners = |all: &[&'_ Value]| -> Vec<Value> {
            path.iter().fold(all.to_vec(), |all, key| below(&all, key)).into_iter().cloned().collect()
        };
        let (applied, others) = (owners(&applied), owners(&others));
        let [was, given] = [live, file].map(|object| path.iter().fold(object, |parent, key| &parent[key]));
        let is_dropped = on_the_client.is_some()
            && given.is_null()
            && !applied.is_empty()
            && path.last() == Some(&"labels");
        if is_dropped {
            merged["metadata"]["labels"] = json!({});
        } else if was.is_object() || given.is_object() {
            *path.iter().fold(&mut merged, |parent, key| &mut parent[key]) =
                merge(was, given, &Vec::from_iter(&applied), &Vec::from_iter(&others));
        }
    }
    merged
}

/// `value` in the form of managed fields.
fn fields(value: &Value) -> Value {
    Value::Object(
        value
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, below)| (format!("f:{key}"), fields(below)))
            .collect(),
    )
}

fn below<'a>(owners: &[&'a Value], key: &str) -> Vec<&'a Value> {
    owners.iter().filter_map(|owner| owner.get(format!("f:{key}"))).collect()
}

fn merge(live: &Value, file: &Value, applied: &[&Value], others: &[&Value]) -> Value {
    let mut merged = Map::new();
    for (key, was) in live.as_object().into_iter().flatten() {
        let (applied, others) = (below(applied, key), below(others, key));
        // A manager owns an atomic map, such as a selector, as one field.
        let is_whole = was
            .as_object()
            .is_none_or(|fields| !fields.is_empty() && applied.iter().any(|set| **set == json!({})));
        let now = match file.get(key) {
            Some(Value::Null) => None,
            Some(given) if is_whole || !given.is_object() => Some(given.clone()),
            Some(given) => Some(merge(was, given, &applied, &others)),
            None if applied.is_empty() => Some(was.clone()),
            None if others.is_empty() => None,
            None if is_whole => Some(was.clone()),
            None => Some(merge(was, &Value::Null, &applied, &others)),
        };
        merged.extend(now.map(|value| (key.clone(), value)));
    }
    let new = file
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, below)| live.get(key).is_none() && !below.is_null());
    merged.extend(new.map(|(key, below)| (key.clone(), below.clone())));
    merged.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_applier_drops_goes_and_what_others_set_stays() {
        let last = json!({"metadata": {"labels": {"old": "1"}}, "spec": {"rollout": {"waves": []}, "values": {"a": 1, "b": 1}}});
        let by_hand = json!({"operation": "Update", "fieldsV1": {"f:spec": {"f:values": {"f:hand": {}}}}});
        let live = |mut metadata: Value| {
            metadata["labels"] = json!({"old": "1", "hand": "1"});
            json!({"metadata": metadata, "spec": {"rollout": {"waves": [], "maxFailures": 0}, "values": {"a": 1, "b": 1, "hand": 1}}})
        };
        let on_the_server =
            live(json!({"managedFields": [by_hand, {"operation": "Apply", "fieldsV1": fields(&last)}]}));
        let on_the_client =
            live(json!({"managedFields": [by_hand], "annotations": {LAST_APPLIED: last.to_string()}}));
        for live in [on_the_server, on_the_client] {
            let merged =
                apply(&live, &json!({"metadata": {"labels": {"new": "1"}}, "spec": {"values": {"a": 2}}}));
            assert_eq!(merged["metadata"]["labels"], json!({"hand": "1", "new": "1"}));
            assert_eq!(merged["spec"], json!({"values": {"a": 2, "hand": 1}}));
        }
    }

    #[test]
    fn a_label_that_another_has_taken_over_goes_only_with_apply_on_the_client() {
        let last = json!({"metadata": {"labels": {"env": "dev"}}});
        let labels = |operation, annotations: Value, file: Value| {
            let other = json!({"operation": operation, "manager": "other", "fieldsV1": fields(&last)});
            let live = json!({"metadata": {"labels": {"env": "prod", "hand": "1"}, "managedFields": [other], "annotations": annotations}});
            apply(&live, &json!({"metadata": {"labels": file}}))["metadata"]["labels"].take()
        };
        assert_eq!(labels("Apply", json!({}), json!({})), json!({"env": "prod", "hand": "1"}));
        assert_eq!(
            labels("Update", json!({LAST_APPLIED: last.to_string()}), json!({})),
            json!({"hand": "1"})
        );
        assert_eq!(labels("Update", json!({LAST_APPLIED: last.to_string()}), Value::Null), json!({}));
    }
}
