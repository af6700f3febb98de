//! Which fields of an object are ours, and which are left to others.
//!
//! The API server takes a field away from its manager when anyone else changes or removes it. So the
//! digest of our set of fields shows drift, with no dry run and no guessing at defaults.

use serde_json::{Value, json};
use sower_proto::{digest, names};

/// Watched by itself, because an autoscaler may take it.
pub(crate) const REPLICAS: &str = "/spec/replicas";

/// The digest of `claim`, a `fieldsV1` set on `object`, without replicas and without the `ignored` paths.
pub(crate) fn fingerprint(claim: &Value, object: &Value, ignored: &[String]) -> String {
    let mut claim = claim.clone();
    for path in ignored.iter().map(String::as_str).chain([REPLICAS]) {
        strike(&mut claim, object, &steps(path));
    }
    digest(&claim)
}

/// What Installations that ship one manifest hold between them, without the labels that tell their seeds apart.
///
/// A value that the server does not store, such as `initialDelaySeconds: 0`, looks like a change at each apply, and so
/// passes to whoever applied last. The others must not take that for drift.
pub(crate) fn joint<'a>(claims: impl Iterator<Item = &'a Value>) -> Value {
    let mut all = json!({});
    claims.for_each(|claim| unite(&mut all, claim));
    if let Some(labels) = all.pointer_mut("/f:metadata/f:labels").and_then(Value::as_object_mut) {
        labels.retain(|key, _| !key.starts_with(&format!("f:{}", names::delivered_label(""))));
    }
    all
}

/// Adds the fields of `other` to `claim`.
pub(crate) fn unite(claim: &mut Value, other: &Value) {
    let Some(own) = claim.as_object_mut() else { return };
    for (key, below) in other.as_object().into_iter().flatten() {
        unite(own.entry(key).or_insert_with(|| json!({})), below);
    }
}

/// The JSON pointer to the field in `claim`, which has no more than one.
pub(crate) fn only_path(claim: &Value) -> Option<String> {
    let (name, below) =
        claim.as_object()?.iter().find_map(|(key, value)| Some((key.strip_prefix("f:")?, value)))?;
    Some(format!("/{name}{}", only_path(below).unwrap_or_default()))
}

/// Gives the `ignored` paths of `body` the values that they have in `live`.
pub(crate) fn carry_over<'a>(body: &mut Value, live: &Value, ignored: impl IntoIterator<Item = &'a str>) {
    for path in ignored {
        carry(body, live, &steps(path));
    }
}

/// The JSON pointers to where `a` and `b` differ.
pub(crate) fn differences(a: &Value, b: &Value) -> Vec<String> {
    let below = |step: String, a, b| differences(a, b).into_iter().map(move |rest| format!("/{step}{rest}"));
    match (a, b) {
        _ if a == b => Vec::new(),
        (Value::Object(ours), Value::Object(theirs)) => {
            let keys = ours.keys().chain(theirs.keys().filter(|key| !ours.contains_key(*key)));
            keys.flat_map(|key| below(jsonptr::Token::new(key).encoded().to_owned(), &a[key], &b[key]))
                .collect()
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            (0..ours.len()).flat_map(|place| below(place.to_string(), &a[place], &b[place])).collect()
        }
        _ => vec![String::new()],
    }
}

fn steps(pointer: &str) -> Vec<String> {
    pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect()
}

fn chooses(step: &str, place: usize) -> bool {
    step == "*" || step.parse() == Ok(place)
}

/// Removes a path, and each parent that has nothing else. A path into a value that is owned as a whole
/// removes that whole.
fn strike(claim: &mut Value, object: &Value, path: &[String]) {
    let (Some(children), Some((step, rest))) = (claim.as_object_mut(), path.split_first()) else { return };
    children.retain(|key, child| {
        let below = match key.split_once(':') {
            Some(("f", name)) if name == step => Some(&object[name]),
            Some(("k", identity)) => {
                let identity: Value = serde_json::from_str(identity).unwrap_or_default();
                let is_it = |item: &Value| {
                    identity.as_object().is_some_and(|keys| keys.iter().all(|(k, v)| item[k] == *v))
                };
                let mut items = object.as_array().into_iter().flatten().enumerate();
                let item =
                    items.find(|(place, item)| chooses(step, *place) && is_it(item)).map(|(_, item)| item);
                item.or((step == "*").then_some(&Value::Null))
            }
            _ => None,
        };
        let Some(below) = below else { return true };
        strike(child, below, rest);
        !rest.is_empty() && child.as_object().is_some_and(|left| !left.is_empty())
    });
}

fn carry(body: &mut Value, live: &Value, path: &[String]) {
    let Some((step, rest)) = path.split_first() else { return body.clone_from(live) };
    match (body, live) {
        (Value::Object(fields), Value::Object(live)) => match (fields.get_mut(step), live.get(step)) {
            (Some(field), Some(live)) => carry(field, live, rest),
            // Inside a list that is replaced as a whole, leaving it out would remove it.
            (None, Some(live)) if rest.is_empty() => drop(fields.insert(step.clone(), live.clone())),
            _ => {}
        },
        (Value::Array(items), Value::Array(live)) => {
            for (place, item) in items.iter_mut().enumerate().filter(|(place, _)| chooses(step, *place)) {
                let same = match item.get("name") {
                    Some(name) => live.iter().find(|other| other["name"] == *name),
                    None => live.get(place),
                };
                if let Some(live) = same {
                    carry(item, live, rest);
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn losing_an_ignored_field_is_no_drift_and_losing_another_is() {
        let object = json!({"data": {"a/b": 1}, "hooks": [{"name": "x"}, {"name": "y"}]});
        let item =
            |fields: &[&str]| fields.iter().map(|field| ((*field).to_owned(), json!({}))).collect::<Value>();
        let claim = |data: bool, x: &[&str], y: &[&str]| {
            let mut claim = json!({"f:hooks": {r#"k:{"name":"x"}"#: item(x), r#"k:{"name":"y"}"#: item(y)}});
            if data {
                claim["f:data"] = item(&["f:a/b"]);
            }
            fingerprint(&claim, &object, &["/data/a~1b".into(), "/hooks/1/ca".into(), "/hooks/*/url".into()])
        };
        let all = [".", "f:ca", "f:url"];
        assert_eq!(claim(false, &[".", "f:ca"], &["."]), claim(true, &all, &all));
        assert_ne!(claim(true, &[".", "f:url"], &all), claim(true, &all, &all));
    }

    #[test]
    fn ignored_fields_keep_their_live_values() {
        let mut body =
            json!({"n": 1, "new": 1, "other": 1, "list": [{"name": "a", "ca": ""}, {"name": "b"}]});
        let live = json!({"n": 5, "other": 5, "list": [{"name": "b", "ca": "B"}, {"name": "a", "ca": "A"}]});
        carry_over(&mut body, &live, ["/n", "/new", "/list/*/ca", "/absent/x"]);
        assert_eq!(
            body,
            json!({"n": 5, "new": 1, "other": 1, "list": [{"name": "a", "ca": "A"}, {"name": "b", "ca": "B"}]})
        );
    }
}
