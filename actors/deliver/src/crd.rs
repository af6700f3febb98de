//! Keeps a change to a CRD from dropping what is stored. The server prunes, from every object, each field that the
//! schema lacks. No I/O.

use std::collections::HashSet;

use kube::core::Version;
use serde_json::{Value, json};

/// On a CRD's manifest: it may drop fields and versions.
pub(crate) const MAY_DROP: &str = "sower.dev/drop-fields";
const OPEN: &str = "x-kubernetes-preserve-unknown-fields";
const REMEMBERED: usize = 10;

/// The newest of a CRD's `contents`, each at its first place.
pub(crate) fn history<'a>(contents: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut seen = HashSet::new();
    let mut all: Vec<_> = contents.filter(|content| seen.insert(*content)).cloned().collect();
    all.split_off(all.len().saturating_sub(REMEMBERED))
}

/// Gives the spec `new` the versions and fields that only `live` has, and names them. If it lacks any and is an earlier
/// CRD, as `goes_back` or its versions tell, it gets the versions of `live` as they are.
pub(crate) fn keep_stored(new: &mut Value, live: &Value, goes_back: bool) -> Vec<String> {
    let (old, stored) = (&live["spec"], &live["status"]["storedVersions"]);
    let brings_more = !widen_versions(&mut old.clone(), new, |_| true).is_empty();
    let own = versions(new).count();
    let priority =
        |version: &Value| Version::parse(version["name"].as_str().unwrap_or_default()).generation();
    let newest = versions(new).map(priority).max();
    // Retiring an old version in which nothing is stored loses nothing.
    let is_needed = |version: &Value| {
        stored.as_array().is_some_and(|all| all.contains(&version["name"]))
            || Some(priority(version)) > newest
    };
    let goes_back = goes_back || versions(old).map(priority).max() > newest;
    let kept = widen_versions(new, old, is_needed);
    if !kept.is_empty() && goes_back && !brings_more {
        new["versions"] = old["versions"].clone();
    }
    // A version that it does not know of may need converting.
    if versions(new).count() > own && new["conversion"]["strategy"] != "Webhook" {
        new["conversion"] = old["conversion"].clone();
    }
    kept
}

fn versions(spec: &Value) -> impl Iterator<Item = &Value> {
    spec["versions"].as_array().into_iter().flatten()
}

fn widen_versions(new: &mut Value, old: &Value, is_needed: impl Fn(&Value) -> bool) -> Vec<String> {
    const SCHEMA: &str = "/schema/openAPIV3Schema";
    let (mut added, Some(own)) = (Vec::new(), new.get_mut("versions").and_then(Value::as_array_mut)) else {
        return Vec::new();
    };
    for version in versions(old) {
        let name = version["name"].as_str().unwrap_or_default();
        if let Some(same) = own.iter_mut().find(|version| version["name"] == name) {
            if let Some((schema, before)) = same.pointer_mut(SCHEMA).zip(version.pointer(SCHEMA)) {
                widen(schema, before, name, &mut added);
            }
        } else if is_needed(version) {
            own.push_mut(version.clone())["storage"] = false.into();
            added.push(name.to_owned());
        }
    }
    added
}

/// Makes the schema `new` hold all that `old` does.
fn widen(new: &mut Value, old: &Value, path: &str, added: &mut Vec<String>) {
    let is_nested = old["type"] == "object" || old["type"] == "array";
    if !new.is_object() || (new[OPEN] == true && new["type"].is_null()) {
        return;
    }
    if is_nested && new["type"] != old["type"] {
        new.clone_from(old);
        return added.push(path.to_owned());
    }
    let others = &old["additionalProperties"];
    let is_open = old[OPEN] == true || others.is_object() || *others == true;
    // What `old` took without naming it may have held anything.
    let unnamed = if others.is_object() { others.clone() } else { json!({OPEN: is_open}) };
    if let Some(own) = new.get_mut("additionalProperties") {
        let named = old["properties"].as_object().into_iter().flat_map(|all| all.values());
        return named.chain([&unnamed]).for_each(|below| widen(own, below, &format!("{path}.*"), added));
    }
    if let Some(items) = new.get_mut("items") {
        return widen(items, old.get("items").unwrap_or(&unnamed), &format!("{path}[]"), added);
    }
    if is_open && new["type"] == "object" && new[OPEN] != true {
        new[OPEN] = true.into();
        added.push(format!("{path}.*"));
    }
    for (name, field) in new.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        // The server has its own schema for an object's metadata.
        if name != "metadata" || path.contains('.') {
            widen(field, old["properties"].get(name).unwrap_or(&unnamed), &format!("{path}.{name}"), added);
        }
    }
    for (name, field) in old["properties"].as_object().into_iter().flatten() {
        let is_implied = !path.contains('.') && ["apiVersion", "kind", "metadata"].contains(&&**name);
        if new[OPEN] != true && new["properties"].get(name).is_none() && !is_implied {
            new["properties"][name] = field.clone();
            added.push(format!("{path}.{name}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(fields: &Value) -> Value {
        json!({"type": "object", "properties": fields})
    }

    fn spec(versions: &[(&str, &Value)]) -> Value {
        let version = |(name, fields): &(&str, &Value)| json!({"name": name, "storage": true, "schema": {"openAPIV3Schema": object(fields)}});
        json!({"versions": versions.iter().map(version).collect::<Value>(), "conversion": {"strategy": "None"}})
    }

    fn change(live: &Value, stored: &[&str], mut new: Value) -> (Value, Vec<String>) {
        let kept = keep_stored(&mut new, &json!({"spec": live, "status": {"storedVersions": stored}}), true);
        (new, kept)
    }

    #[test]
    fn a_later_one_that_drops_a_field_still_makes_its_other_changes() {
        let of = |colors: &[&str]| json!({"type": "string", "enum": colors});
        let live = spec(&[("v1", &json!({"color": of(&["red"]), "old": of(&["x"])}))]);
        let mut new = spec(&[("v1", &json!({"color": of(&["red", "blue"])}))]);
        assert_eq!(keep_stored(&mut new, &json!({"spec": live}), false), ["v1.old"]);
        assert_eq!(new, spec(&[("v1", &json!({"color": of(&["red", "blue"]), "old": of(&["x"])}))]));
        assert_eq!(history(["a", "b", "a"].map(String::from).iter()), ["a", "b"]);
    }

    #[test]
    fn going_back_leaves_it_and_going_on_keeps_what_would_be_dropped() {
        let text = json!({"type": "string"});
        let with = |names: [&str; 2]| json!({"list": {"type": "array", "items": object(&json!({names[0]: text, names[1]: text}))}});
        let (first, live) = (spec(&[("v1", &with(["a", "a"]))]), spec(&[("v1", &with(["a", "b"]))]));
        assert_eq!(change(&live, &["v1"], first.clone()), (live.clone(), vec!["v1.list[].b".to_owned()]));
        assert_eq!(change(&first, &["v1"], live.clone()), (live.clone(), vec![]));
        let (merged, _) = change(&live, &["v1"], spec(&[("v1", &with(["a", "c"]))]));
        let items = merged.pointer("/versions/0/schema/openAPIV3Schema/properties/list/items");
        assert_eq!(items, Some(&object(&json!({"a": text, "b": text, "c": text}))));
    }

    #[test]
    fn only_an_older_version_with_nothing_stored_may_go() {
        let none = json!({});
        let (live, only) = (spec(&[("v1beta1", &none), ("v1", &none)]), |name| spec(&[(name, &none)]));
        assert_eq!(change(&live, &["v1"], only("v1")), (only("v1"), vec![]));
        assert_eq!(change(&live, &["v1beta1", "v1"], only("v1")).1, ["v1beta1"]);
        assert_eq!(change(&live, &["v1beta1"], only("v1beta1")), (live.clone(), vec!["v1".to_owned()]));
    }

    #[test]
    fn what_took_any_field_still_does_at_every_depth() {
        let of = |schema: Value| spec(&[("v1", &json!({"spec": schema}))]);
        let open = of(json!({"type": "object", OPEN: true}));
        let strict = of(object(&json!({"a": object(&json!({}))})));
        assert_eq!(change(&open, &["v1"], strict.clone()).1, ["v1.spec.*", "v1.spec.a.*"]);
        assert_eq!(change(&strict, &["v1"], open).1, [""; 0]);
        assert_eq!(change(&strict, &["v1"], of(json!({"type": "string"}))).0, strict);
    }
}
