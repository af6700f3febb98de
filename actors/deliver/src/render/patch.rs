//! A Package's patches.

use serde_json::Value;
use sower_proto::{LabelSelector, Patch, Target, Values, names, placeholder};

use super::{
    expand,
    growth::Growth,
    strategic_merge::{is_deletion, merge},
};
use crate::yaml::Object;

/// Says what is wrong with the patches, whatever they are applied to.
pub(crate) fn check(patches: &[Patch]) -> Result<(), String> {
    let check = |Patch { target, patch, .. }: &Patch| {
        if target.kind.is_empty() && target.label_selector.is_none() {
            return Err("its target needs a kind or a labelSelector".to_owned());
        }
        if !target.label_selector.as_deref().is_some_and(placeholder::is_in) {
            selector(target)?;
        }
        match &patch.0 {
            Value::Object(_) => Ok(()),
            list @ Value::Array(_) => operations(list).map(drop),
            _ => Err("patch must be a map or a list, not text".to_owned()),
        }
    };
    patches
        .iter()
        .enumerate()
        .try_for_each(|(place, patch)| check(patch).map_err(|why| format!("patches[{place}]: {why}")))
}

fn selector(target: &Target) -> Result<LabelSelector, String> {
    let parsed = target.label_selector.as_ref().map(|text| text.parse()).transpose();
    parsed.map(Option::unwrap_or_default).map_err(|why| format!("labelSelector: {why}"))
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
        let expanded = expand(&written.fields(), substitutions, growth).map_err(about)?;
        let Patch { target, patch, optional } =
            serde_json::from_value(expanded.into()).map_err(|error| about(error.to_string()))?;
        let (count, labels) = (objects.len(), selector(&target).map_err(about)?);
        objects.retain(|object| !(is_deletion(&patch.0) && is_target(object, &target, &labels, namespace)));
        let mut is_used = optional || objects.len() < count;
        for object in objects.iter_mut().filter(|object| is_target(object, &target, &labels, namespace)) {
            let title = format!("{} {}", object["kind"].as_str().unwrap_or_default(), name(object));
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
            let there = match there {
                Some(names) => format!("of that kind there are {names}"),
                None if target.kind.is_empty() => format!("none has the labels {labels}"),
                None => format!("there is no {}", target.kind),
            };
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

fn is_target(object: &Object, target: &Target, labels: &LabelSelector, default: &str) -> bool {
    let group = names::split_api_version(object["apiVersion"].as_str().unwrap_or_default()).0;
    let namespace = object["metadata"]["namespace"].as_str().filter(|it| !it.is_empty()).unwrap_or(default);
    let parts = [(&target.group, group), (&target.name, name(object)), (&target.namespace, namespace)];
    let label = |key: &str| match &object["metadata"]["labels"][key] {
        Value::String(value) => Some(value),
        _ => None,
    };
    (target.kind.is_empty() || object["kind"] == *target.kind)
        && labels.accepts(label)
        && parts.iter().all(|(wanted, is)| wanted.as_ref().is_none_or(|given| given == is))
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
    fn a_list_without_a_merge_key_is_replaced_whatever_its_items_are_called() {
        let lists = json!({"containers": [{"name": "b"}], "tolerations": [{"name": "b"}]});
        for (api_version, containers) in [("v1", 2), ("example.com/v1", 1)] {
            let spec = json!({"containers": [{"name": "a"}], "tolerations": [{"name": "a"}]});
            let pod =
                json!({"apiVersion": api_version, "kind": "Pod", "metadata": {"name": "a"}, "spec": spec});
            let mut objects = crate::yaml::objects(&pod.to_string()).unwrap();
            let patch =
                serde_json::from_value(json!({"target": {"kind": "Pod"}, "patch": {"spec": lists}})).unwrap();
            apply(&mut objects, &[patch], &Values::default(), "ns", &mut Growth::default()).unwrap();
            assert_eq!(objects[0]["spec"]["containers"].as_array().unwrap().len(), containers);
            assert_eq!(objects[0]["spec"]["tolerations"], lists["tolerations"]);
        }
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
                "spec.containers has no name",
            ),
        ] {
            let error = patched(json!({"target": target, "patch": patch})).unwrap_err();
            assert!(error.starts_with("patches[0]") && error.contains(why), "{error}");
        }
    }
}
