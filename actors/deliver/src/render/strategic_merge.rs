//! Strategic merge patches.

use serde_json::Value;
use sower_proto::names;

use super::{
    growth::Growth,
    merge_keys::{MergeKey, merge_key},
};
use crate::{GroupKind, yaml::Object};

const DIRECTIVE: &str = "$patch";

pub(super) fn is_deletion(patch: &Value) -> bool {
    patch.is_null() || patch[DIRECTIVE] == "delete"
}

/// Lays `patch` on `object`.
pub(super) fn merge(object: &mut Value, patch: &Value, growth: &mut Growth) -> Result<(), String> {
    let text = |field: &str| object[field].as_str().unwrap_or_default();
    let kind = GroupKind::new((names::split_api_version(text("apiVersion")).0, text("kind")));
    Merger { kind, path: Vec::new(), growth }.value(object, patch)
}

/// Applies a patch that sower has made itself, and that therefore passes no limit.
pub(crate) fn merge_own(kind: &GroupKind, object: &mut Value, patch: &Value) {
    let mut merger = Merger { kind: kind.clone(), path: Vec::new(), growth: &mut Growth::default() };
    merger.value(object, patch).unwrap_or_default();
}

struct Merger<'a> {
    kind: GroupKind,
    /// The fields above the value at hand.
    path: Vec<&'a str>,
    growth: &'a mut Growth,
}

impl<'a> Merger<'a> {
    fn value(&mut self, target: &mut Value, patch: &'a Value) -> Result<(), String> {
        match patch {
            Value::Object(fields) => {
                if !target.is_object() || patch[DIRECTIVE] == "replace" {
                    *target = Object::new().into();
                }
                for (key, field) in fields.iter().filter(|field| field.0 != DIRECTIVE) {
                    self.path.push(key);
                    match target.as_object_mut().filter(|_| is_deletion(field)) {
                        Some(own) => drop(own.remove(key)),
                        None => self.value(&mut target[key], field)?,
                    }
                    self.path.pop();
                }
            }
            Value::Array(items) => *target = self.list(target.take(), items)?.into(),
            scalar => scalar.clone_into(target),
        }
        Ok(())
    }

    fn list(&mut self, target: Value, patch: &'a [Value]) -> Result<Vec<Value>, String> {
        let is_marker = |item: &Value| {
            item[DIRECTIVE] == "replace" && item.as_object().is_some_and(|fields| fields.len() == 1)
        };
        // As for Kustomize, the lists of a custom resource have no keys.
        let key = merge_key(&self.kind.kind, &self.path).filter(|_| !self.kind.is_custom());
        let mut list = match target {
            Value::Array(list) if key.is_some() && !patch.is_empty() && !patch.iter().any(is_marker) => list,
            _ => Vec::new(),
        };
        for item in patch.iter().filter(|item| !is_marker(item)) {
            self.growth.spend(key.map_or(0, |_| 16 * list.len()))?;
            let place = match key {
                Some(MergeKey::Fields([first, ..])) if item[first].is_null() => {
                    return Err(format!(
                        "an item of {} has no {first}, by which that list is merged",
                        self.path.join(".")
                    ));
                }
                Some(key) => list.iter().position(|present| is_same(key, present, item)),
                None if item[DIRECTIVE] == "delete" => {
                    return Err(format!(
                        "{} has no merge key, so no item of it can be deleted; use a JSON patch",
                        self.path.join(".")
                    ));
                }
                None => None,
            };
            match place {
                Some(place) if is_deletion(item) => drop(list.remove(place)),
                Some(place) => self.value(&mut list[place], item)?,
                None if is_deletion(item) => {}
                None => self.value(list.push_mut(Value::Null), item)?,
            }
        }
        Ok(list)
    }
}

/// A protocol that is left out is TCP. Any other second key that the patch leaves out fits every item.
fn is_same(key: MergeKey, present: &Value, patch: &Value) -> bool {
    let MergeKey::Fields(fields) = key else { return present == patch };
    fields.iter().all(|field| match *field {
        "protocol" => present[field].as_str().unwrap_or("TCP") == patch[field].as_str().unwrap_or("TCP"),
        _ => patch[field].is_null() || present[field] == patch[field],
    })
}
