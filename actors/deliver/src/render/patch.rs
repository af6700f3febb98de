//! A Package's patches.

use serde_json::Value;
use sower_proto::{Patch, Target, Values, names};

use super::{expand, growth::Growth};
use crate::yaml::Object;

const DIRECTIVE: &str = "$patch";
/// The fields that tell the items of a list apart. The first that all of them have counts.
const IDENTITIES: [&[&str]; 7] = [
    &["mountPath"],
    &["devicePath"],
    &["containerPort", "protocol"],
    &["port", "protocol"],
    &["name"],
    &["topologyKey"],
    &["ip"],
];

/// Says what is wrong with the patches, whatever they are applied to.
pub(super) fn check(patches: &[Patch]) -> Result<(), String> {
    patches.iter().enumerate().try_for_each(|(place, patch)| match &patch.patch.0 {
        Value::Object(_) => Ok(()),
        list @ Value::Array(_) => {
            operations(list).map(drop).map_err(|why| format!("patches[{place}]: {why}"))
        }
        _ => Err(format!("patches[{place}]: patch must be a map or a list, not text")),
    })
}

/// `patch`, in the form in which placeholders are found and replaced.
pub(super) fn fields(patch: &Patch) -> Object {
    serde_json::json!(patch).as_object().cloned().unwrap_or_default()
}

/// Applies `patches` in order. `namespace` is that of objects which name none.
pub(super) fn apply(
    objects: &mut Vec<Object>,
    patches: &[Patch],
    substitutions: &Values,
    namespace: &str,
    growth: &mut Growth,
) -> Result<(), String> {
    for (place, written) in patches.iter().enumerate() {
        let about = |why: String| format!("patches[{place}]: {why}");
        let expanded = expand(&fields(written), substitutions, growth).map_err(about)?;
        let Patch { target, patch, optional } =
            serde_json::from_value(expanded.into()).map_err(|error| about(error.to_string()))?;
        let count = objects.len();
        objects.retain(|object| !(is_deletion(&patch.0) && is_target(object, &target, namespace)));
        let mut is_used = optional || objects.len() < count;
        for object in objects.iter_mut().filter(|object| is_target(object, &target, namespace)) {
            let title = format!("{} {}", target.kind, name(object));
            let mut patched = Value::Object(std::mem::take(object));
            let applied = growth.add(&patch.0, 0).and_then(|()| match &patch.0 {
                list @ Value::Array(_) => operate(&mut patched, list, growth),
                map => merge(&mut patched, map, growth),
            });
            applied.map_err(|why| about(format!("{title}: {why}")))?;
            let is_whole = ["/apiVersion", "/kind", "/metadata/name"]
                .iter()
                .all(|pointer| patched.pointer(pointer).is_some_and(Value::is_string));
            let (Value::Object(patched), true) = (patched, is_whole) else {
                return Err(about(format!("it leaves {title} without its apiVersion, kind or name")));
            };
            (*object, is_used) = (patched, true);
        }
        if !is_used {
            let of_kind = objects.iter().filter(|object| object["kind"] == *target.kind).map(name);
            let there = Some(of_kind.take(10).collect::<Vec<_>>().join(", ")).filter(|it| !it.is_empty());
            let there = there.map_or(format!("there is no {}", target.kind), |names| {
                format!("of that kind there are {names}")
            });
            return Err(about(format!("no object fits its target ({there}), and it is not optional")));
        }
    }
    Ok(())
}

fn name(object: &Object) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

fn operations(list: &Value) -> Result<json_patch::Patch, String> {
    serde_json::from_value(list.clone()).map_err(|why| format!("it is no JSON patch: {why}"))
}

/// Applies a JSON patch one operation at a time, since each may double the object's size or depth.
fn operate(object: &mut Value, list: &Value, growth: &mut Growth) -> Result<(), String> {
    for (place, operation) in operations(list)?.iter().enumerate() {
        let written = &list[place];
        let value = written["from"].as_str().and_then(|from| object.pointer(from));
        growth.add(value.unwrap_or(&written["value"]), operation.path().count())?;
        json_patch::patch(object, std::slice::from_ref(operation)).map_err(|mut why| {
            why.operation = place;
            why.to_string()
        })?;
    }
    Ok(())
}

fn is_target(object: &Object, target: &Target, default: &str) -> bool {
    let group = names::split_api_version(object["apiVersion"].as_str().unwrap_or_default()).0;
    let namespace = object["metadata"]["namespace"].as_str().filter(|it| !it.is_empty()).unwrap_or(default);
    let parts = [(&target.group, group), (&target.name, name(object)), (&target.namespace, namespace)];
    object["kind"] == *target.kind
        && parts.iter().all(|(wanted, is)| wanted.as_ref().is_none_or(|given| given == is))
}

fn is_deletion(patch: &Value) -> bool {
    patch.is_null() || patch[DIRECTIVE] == "delete"
}

/// Applies a strategic merge patch that sower has made itself, and that therefore passes no limit.
pub(crate) fn merge_own(target: &mut Value, patch: &Value) {
    merge(target, patch, &mut Growth::default()).unwrap_or_default();
}

fn merge(target: &mut Value, patch: &Value, growth: &mut Growth) -> Result<(), String> {
    match patch {
        Value::Object(fields) => {
            if !target.is_object() || patch[DIRECTIVE] == "replace" {
                *target = Object::new().into();
            }
            for (key, field) in fields.iter().filter(|field| field.0 != DIRECTIVE) {
                match target.as_object_mut().filter(|_| is_deletion(field)) {
                    Some(own) => drop(own.remove(key)),
                    None => merge(&mut target[key], field, growth)?,
                }
            }
        }
        Value::Array(items) => *target = merge_list(target.take(), items, growth)?.into(),
        scalar => scalar.clone_into(target),
    }
    Ok(())
}

fn merge_list(target: Value, patch: &[Value], growth: &mut Growth) -> Result<Vec<Value>, String> {
    let is_marker = |item: &&Value| {
        item[DIRECTIVE] == "replace" && item.as_object().is_some_and(|fields| fields.len() == 1)
    };
    let mut list = if let Value::Array(list) = target { list } else { Vec::new() };
    let is_had = |keys: &&[&str]| list.iter().chain(patch).all(|item| !item[keys[0]].is_null());
    let identity = IDENTITIES.into_iter().find(is_had).filter(|_| !patch.is_empty());
    // A protocol that is left out is TCP.
    let is_same = |keys: &[&str], a: &Value, b: &Value| {
        keys.iter().all(|key| {
            [a, b]
                .map(|item| item.get(key).cloned().unwrap_or("TCP".into()))
                .windows(2)
                .all(|pair| pair[0] == pair[1])
        })
    };
    if identity.is_none() {
        if patch.iter().any(|item| item[DIRECTIVE] == "delete") {
            return Err(
                "an item is to be deleted from a list whose items have no name; use a JSON patch".to_owned()
            );
        }
        list.clear();
    }
    for item in patch.iter().filter(|item| !is_marker(item)) {
        growth.spend(identity.map_or(0, |_| 16 * list.len()))?;
        match identity.and_then(|keys| list.iter().position(|present| is_same(keys, present, item))) {
            Some(place) if is_deletion(item) => drop(list.remove(place)),
            Some(place) => merge(&mut list[place], item, growth)?,
            None if is_deletion(item) => {}
            None => merge(list.push_mut(Value::Null), item, growth)?,
        }
    }
    Ok(list)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn patched(patch: Value) -> Result<Value, String> {
        let pod = "{apiVersion: v1, kind: Pod, metadata: {name: a, labels: {old: x}}, spec: {containers: [
            {name: main, image: one, args: [a], ports: [{containerPort: 53, protocol: UDP}, {containerPort: 53}]}, {name: side}]}}";
        let mut objects = crate::yaml::objects(pod).unwrap();
        let patches = [serde_json::from_value(patch).unwrap()];
        let substitutions = serde_json::from_value(json!({"${seed.name}": "eu"})).unwrap();
        check(&patches)
            .and_then(|()| apply(&mut objects, &patches, &substitutions, "ns", &mut Growth::default()))
            .map(|()| objects.pop().into())
    }

    #[test]
    fn a_patch_that_multiplies_its_object_or_its_depth_is_over_the_limit() {
        let copy = |path: String| json!({"op": "copy", "from": "/x", "path": path});
        let wide = (0..30).map(|n| copy(format!("/x/k{n}"))).collect::<Vec<_>>();
        let deep = (0..12).map(|n| copy(format!("/x{}", "/a".repeat(1 << n)))).collect();
        for (value, copies) in [(json!({"a": "x".repeat(100_000)}), wide), (json!({}), deep)] {
            let patch = [vec![json!({"op": "add", "path": "/x", "value": value})], copies].concat();
            let why = patched(json!({"target": {"kind": "Pod"}, "patch": patch})).unwrap_err();
            assert!(why.contains(crate::yaml::OVER_LIMIT), "{why}");
        }
    }

    #[test]
    fn a_map_merges_and_lists_of_named_items_merge_by_name() {
        let containers = json!([
            {"name": "main", "image": "${seed.name}", "args": ["b"], "ports": [{"containerPort": 53, "protocol": "TCP", "name": "dns"}]},
            {"name": "side", "$patch": "delete"},
            {"name": "new"},
        ]);
        let patch = json!({"metadata": {"labels": {"old": null}}, "spec": {"containers": containers}});
        let pod = patched(json!({"target": {"kind": "Pod", "namespace": "ns"}, "patch": patch})).unwrap();
        let ports = json!([{"containerPort": 53, "protocol": "UDP"}, {"containerPort": 53, "protocol": "TCP", "name": "dns"}]);
        assert_eq!(
            pod["spec"]["containers"],
            json!([{"name": "main", "image": "eu", "args": ["b"], "ports": ports}, {"name": "new"}])
        );
        assert_eq!(pod["metadata"]["labels"], json!({}));

        assert_eq!(
            patched(json!({"target": {"kind": "Pod"}, "patch": {"$patch": "delete"}})),
            Ok(Value::Null)
        );
        let patch = json!({"spec": {"containers": [{"$patch": "replace"}, {"name": "only"}]}});
        let pod = patched(json!({"target": {"kind": "Pod"}, "patch": patch})).unwrap();
        assert_eq!(pod["spec"]["containers"], json!([{"name": "only"}]));
    }

    #[test]
    fn a_patch_that_does_not_fit_says_why() {
        let remove = |path| json!([{"op": "remove", "path": path}]);
        assert!(
            patched(json!({"target": {"kind": "Pod"}, "patch": remove("/spec")})).unwrap()["spec"].is_null()
        );
        assert!(patched(json!({"target": {"kind": "Job"}, "patch": {}, "optional": true})).is_ok());
        for (target, patch, why) in [
            (json!({"kind": "Pod", "name": "b"}), json!({}), "of that kind there are a"),
            (json!({"kind": "Pod", "group": "apps"}), json!({}), "no object fits"),
            (json!({"kind": "Pod"}), remove("/spec/absent"), "/spec/absent"),
            (json!({"kind": "Pod"}), remove("/metadata"), "without its"),
            (json!({"kind": "Pod"}), json!([{"op": "drop"}]), "no JSON patch"),
            (json!({"kind": "Pod"}), json!("a: b"), "not text"),
            (
                json!({"kind": "Pod"}),
                json!({"spec": {"containers": [{"image": "one", "$patch": "delete"}]}}),
                "have no name",
            ),
        ] {
            let error = patched(json!({"target": target, "patch": patch})).unwrap_err();
            assert!(error.starts_with("patches[0]") && error.contains(why), "{error}");
        }
    }
}
