//! Checks an object against its CRD, as the hub would. Rules in CEL are left to the hub.

use std::{collections::HashMap, sync::LazyLock};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use regex::Regex;
use serde_json::{Value, json};

use crate::suggest;

const TOP: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];
const METADATA: [&str; 15] = [
    "name",
    "namespace",
    "labels",
    "annotations",
    "finalizers",
    "ownerReferences",
    "generateName",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];

/// By kind.
static SCHEMAS: LazyLock<HashMap<String, Value>> =
    LazyLock::new(|| CRDS.iter().map(|crd| (crd.spec.names.kind.clone(), of(crd))).collect());
static CRDS: LazyLock<Vec<CustomResourceDefinition>> = LazyLock::new(sower_proto::crds);
static PATTERNS: LazyLock<parking_lot::Mutex<HashMap<String, Option<Regex>>>> =
    LazyLock::new(Default::default);

pub(super) fn is_namespaced(kind: &str) -> bool {
    CRDS.iter().any(|crd| crd.spec.names.kind == kind && crd.spec.scope == "Namespaced")
}

pub(super) fn has_short_names(kind: &str) -> bool {
    let mut rules = SCHEMAS
        .get(kind)
        .and_then(|schema| schema["x-kubernetes-validations"].as_array())
        .into_iter()
        .flatten();
    rules.any(|validation| validation["rule"] == sower_proto::names::SHORT_NAME_RULE)
}

pub(super) fn of(crd: &CustomResourceDefinition) -> Value {
    json!(crd.spec.versions[0].schema)["openAPIV3Schema"].take()
}

/// Says what is wrong with the spec of `object`, and drops the nulls in it as the hub does.
pub(crate) fn check(object: &mut Value) -> Result<(), String> {
    let kind = object["kind"].as_str().unwrap_or_default();
    let schema = SCHEMAS.get(kind).ok_or_else(|| {
        format!(
            "sower has no kind {kind}; {}",
            suggest::or(kind, SCHEMAS.keys(), "`sower crds` prints its kinds")
        )
    })?;
    check_against(object, schema)
}

/// Likewise for a kind with this `schema`.
pub(crate) fn check_against(object: &mut Value, schema: &Value) -> Result<(), String> {
    for (path, fields, known) in [("", &*object, &TOP[..]), ("metadata.", &object["metadata"], &METADATA)] {
        if let Some((key, _)) =
            fields.as_object().into_iter().flatten().find(|field| !known.contains(&&**field.0))
        {
            return Err(unknown(path, key, known.iter().copied()));
        }
    }
    if object["spec"].is_null() {
        object["spec"] = json!({});
    }
    walk("spec", &mut object["spec"], &schema["properties"]["spec"])
}

fn unknown<'a>(above: &str, key: &str, known: impl Iterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.collect();
    let all = format!("the fields there are {}", known.join(", "));
    format!("there is no field {above}{key}; {}", suggest::or(key, known, &all))
}

fn walk(path: &str, value: &mut Value, schema: &Value) -> Result<(), String> {
    let size = match (schema["type"].as_str().unwrap_or_default(), &mut *value) {
        ("object", Value::Object(_)) if schema["x-kubernetes-preserve-unknown-fields"] == true => 0,
        ("object", Value::Object(fields)) => {
            fields.retain(|_, field| !field.is_null());
            let known = || schema["properties"].as_object().into_iter().flatten().map(|it| &**it.0);
            for (key, field) in &mut *fields {
                let below = schema["properties"].get(key).or(schema.get("additionalProperties"));
                walk(
                    &format!("{path}.{key}"),
                    field,
                    below.ok_or_else(|| unknown(&format!("{path}."), key, known()))?,
                )?;
            }
            let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            if let Some(missing) = required.find(|key| !fields.contains_key(*key)) {
                return Err(format!("{path}.{missing} is missing"));
            }
            fields.len()
        }
        ("array", Value::Array(items)) => {
            for (place, item) in items.iter_mut().enumerate() {
                walk(&format!("{path}[{place}]"), item, &schema["items"])?;
            }
            items.len()
        }
        ("string" | "", Value::String(text)) => {
            if let Some(pattern) = schema["pattern"].as_str().filter(|pattern| !fits(pattern, text)) {
                return Err(format!("{path} must match {pattern}"));
            }
            text.chars().count()
        }
        ("integer" | "number" | "", Value::Number(number)) => match schema["minimum"].as_f64() {
            Some(least) if number.as_f64() < Some(least) => {
                return Err(format!("{path} must be at least {least}"));
            }
            _ => 0,
        },
        ("boolean", Value::Bool(_)) | ("", _) => 0,
        ("string", _) => return Err(format!("{path} must be a string; put it in quotes")),
        (type_, _) => return Err(format!("{path} must be of type {type_}")),
    };
    if let Some(allowed) = schema["enum"].as_array().filter(|allowed| !allowed.contains(value)) {
        return Err(format!("{path} must be one of {}", json!(allowed)));
    }
    let bound = |keys: [&str; 3]| keys.iter().find_map(|key| usize::try_from(schema[key].as_u64()?).ok());
    match (
        bound(["minLength", "minItems", "minProperties"]),
        bound(["maxLength", "maxItems", "maxProperties"]),
    ) {
        (Some(least), _) if size < least => Err(format!("{path} must have a length of at least {least}")),
        (_, Some(most)) if size > most => Err(format!("{path} may have a length of at most {most}")),
        _ => Ok(()),
    }
}

fn fits(pattern: &str, text: &str) -> bool {
    let mut patterns = PATTERNS.lock();
    let regex = patterns.entry(pattern.to_owned()).or_insert_with(|| Regex::new(pattern).ok());
    regex.as_ref().is_some_and(|regex| regex.is_match(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_hub_would_refuse_is_named_by_its_path() {
        let check = |spec| check(&mut json!({"kind": "Registration", "spec": spec}));
        assert_eq!(
            check(json!({"install": {"package": "a", "values": {"any": [1]}}, "resources": null})),
            Ok(())
        );
        for (spec, error) in [
            (json!({"seedSelecter": {}}), "there is no field spec.seedSelecter; did you mean seedSelector?"),
            (json!({"resources": [{"kind": "A"}]}), "spec.resources[0].type is missing"),
            (json!({"resources": [{"kind": "A", "type": 1}]}), "must be a string"),
            (json!({"resources": [{"kind": "A", "type": ""}]}), "at least 1"),
            (json!({"resources": [{"kind": "A b", "type": "a"}]}), "must match"),
            (json!({"policy": "always"}), "must be one of"),
        ] {
            assert!(check(spec.clone()).unwrap_err().contains(error), "{spec}");
        }
    }
}
