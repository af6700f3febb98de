//! A Seed's `overrides` is one list, so applying its file would undo `sower pin`. No I/O.

use serde_json::{Value, json};
use sower_proto::{Override, Seed, names};

/// Has `body`, the file of the Seed `live`, keep the pins that the command has set there.
pub(super) fn keep(body: &mut Value, live: Option<&Seed>) {
    let has_list = body["spec"]["overrides"].is_array();
    if has_list {
        body["metadata"]["annotations"][names::SYNCED_OVERRIDES_ANNOTATION] = "true".into();
    }
    // The command has made the list its own, so Git must say so when it drops its entries.
    let had_list =
        |seed: &&Seed| has_list || names::is_set(&seed.metadata, names::SYNCED_OVERRIDES_ANNOTATION);
    let Some(live) = live.filter(had_list) else { return };
    let mut all = body["spec"]["overrides"].as_array().cloned().unwrap_or_default();
    for pin in live.spec.overrides.iter().filter(|it| it.inputs.is_some()) {
        let Override { name, namespace, package, revision, inputs, reason, .. } = pin;
        let is_same =
            |entry: &Value| entry["name"] == **name && entry["namespace"].as_str() == namespace.as_deref();
        let place = all.iter().rposition(is_same).unwrap_or_else(|| {
            // It takes the place of the entry that is for its namesakes too.
            let shared = all.iter().rfind(|it| it["name"] == **name && it["namespace"].is_null());
            let mut entry = shared.cloned().unwrap_or_else(|| json!({"name": name}));
            if namespace.is_some() {
                entry["namespace"] = json!(namespace);
            }
            all.push(entry);
            all.len() - 1
        });
        // A file that chooses a release itself, or skips the add-on, has the last word.
        if let Some(entry) = all[place]
            .as_object_mut()
            .filter(|it| !it.contains_key("revision") && it.get("skip") != Some(&json!(true)))
        {
            let pinned =
                json!({"package": package, "revision": revision, "inputs": inputs, "reason": reason});
            let fields = pinned
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(_, value)| !value.is_null() && *value != "");
            entry.extend(fields.map(|(key, value)| (key.clone(), value.clone())));
        }
    }
    if !has_list && !all.is_empty() {
        body["metadata"]["annotations"][names::SYNCED_OVERRIDES_ANNOTATION] = "true".into();
    }
    body["spec"]["overrides"] = all.into();
    // A pin that is set or taken off meanwhile must not be undone.
    body["metadata"]["resourceVersion"] = json!(live.metadata.resource_version);
}
