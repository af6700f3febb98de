//! Kustomize's patches and ignored fields, as Flux and Sveltos take them for a chart's objects.

use serde_json::{Value, json};

use super::{kind, symbol, text};
use crate::import::fields::Field;

/// The entries of a Package's `patches` for one of Kustomize's, with `patch` and `target`.
pub(super) fn convert(entry: &Field<'_>) -> Result<Vec<Value>, String> {
    let (patch, given) = (entry.at("patch"), entry.at("target"));
    let documents = match patch.take() {
        Value::String(text) => symbol::documents(text).map_err(|why| format!("{}: {why}", patch.path()))?,
        other => vec![other.clone()],
    };
    let each = documents.into_iter().map(|patch| match given.peek() {
        Value::Null => by_its_name(&patch),
        _ => Ok(json!({"target": target(&given)?, "patch": without_identity(patch), "optional": true})),
    });
    each.collect()
}

/// The entry for a patch that names its own object.
pub(super) fn by_its_name(patch: &Value) -> Result<Value, String> {
    let mut target = json!({"kind": kind(patch).1, "name": text(patch, "/metadata/name")});
    if kind(patch).1.is_empty() || target["name"] == "" {
        return Err("a patch has no target, and names no object".to_owned());
    }
    patch["metadata"]["namespace"].as_str().inspect(|it| target["namespace"] = (*it).into());
    Ok(json!({"target": target, "patch": without_identity(patch.clone())}))
}

/// Kustomize renames nothing by a patch.
fn without_identity(mut patch: Value) -> Value {
    if let Some(Value::Object(metadata)) = patch.get_mut("metadata") {
        metadata.retain(|key, _| key != "name" && key != "namespace");
    }
    if let Value::Object(fields) = &mut patch {
        fields.retain(|key, value| {
            key != "apiVersion" && key != "kind" && (key != "metadata" || *value != json!({}))
        });
    }
    patch
}

fn target(given: &Field<'_>) -> Result<Value, String> {
    given.at("annotationSelector").refuse("sower selects by labels; name the objects")?;
    given.at("version").take();
    let mut target = json!({});
    for key in ["group", "kind", "name", "namespace"] {
        let field = given.at(key);
        match field.text()? {
            None | Some(".*") => {}
            Some(pattern) if pattern.contains(['*', '+', '?', '|', '(', '[', '^', '$', '\\']) => {
                return Err(format!(
                    "{} is a regular expression; name each object, or use a labelSelector",
                    field.path()
                ));
            }
            Some(text) => target[key] = text.into(),
        }
    }
    match given.at("labelSelector").text()? {
        None if target["kind"].is_string() => {}
        labels => target["labelSelector"] = labels.unwrap_or_default().into(),
    }
    Ok(target)
}

/// The entry of a Package's `ignore` for one with `paths` and `target`.
pub(super) fn ignored(entry: &Field<'_>) -> Result<Value, String> {
    let (target, paths) = (target(&entry.at("target"))?, entry.at("paths").texts()?);
    if target["labelSelector"].is_string() || paths.len() < entry.at("paths").items()?.len() {
        return Err(format!(
            "{}: sower ignores fields of one kind, and no whole object; give it a kind and paths",
            entry.path()
        ));
    }
    let mut rule = json!({"kind": target["kind"], "paths": paths});
    target.get("name").inspect(|name| rule["name"] = (*name).clone());
    Ok(rule)
}
