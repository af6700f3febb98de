//! The keys by which patches merge lists, against the API server's own schema.

use serde_json::Value;
use sower_deliver::render::{MergeKey, merge_key};

use crate::rig::{Rig, succeeded};

/// Each list below `schema`, with the key that it merges by: empty for plain values, and `None` if it is replaced.
fn lists<'a>(
    all: &'a Value,
    schema: &'a Value,
    path: &[&'a str],
    found: &mut Vec<(Vec<&'a str>, Option<&'a str>)>,
) {
    let schema =
        schema["$ref"].as_str().map_or(schema, |name| &all[name.trim_start_matches("#/definitions/")]);
    for (name, field) in schema["properties"].as_object().into_iter().flatten().filter(|it| it.0 != "status")
    {
        let path = [path, &[name]].concat();
        let merges = field["x-kubernetes-patch-strategy"].as_str().is_some_and(|it| it.contains("merge"));
        if field["type"] == "array" {
            found.push((
                path.clone(),
                merges.then(|| field["x-kubernetes-patch-merge-key"].as_str().unwrap_or_default()),
            ));
        }
        // Nothing is left to merge with below a list that is replaced.
        if merges || field["type"] != "array" {
            lists(all, field.get("items").unwrap_or(field), &path, found);
        }
    }
}

#[tokio::test]
async fn every_list_of_every_built_in_kind_has_the_merge_key_that_the_server_publishes() {
    let rig = Rig::idle().await;
    let schema: Value =
        succeeded(rig.hub.kubectl(&["get", "--raw", "/openapi/v2"], "").await).parse().unwrap();
    let (all, mut keyed) = (&schema["definitions"], 0);
    for (_, definition) in all.as_object().unwrap().iter().filter(|it| it.0.starts_with("io.k8s.")) {
        let Some(kind) = definition["x-kubernetes-group-version-kind"][0]["kind"].as_str() else { continue };
        let mut found = Vec::new();
        lists(all, definition, &[], &mut found);
        for (path, published) in found.into_iter().filter(|_| kind != "ComponentStatus") {
            let own = merge_key(kind, &path)
                .map(|key| if let MergeKey::Fields(fields) = key { fields[0] } else { "" });
            assert_eq!(own, published, "{kind} {path:?}");
            keyed += usize::from(own.is_some());
        }
    }
    assert!(keyed > 200, "{keyed}");
}
