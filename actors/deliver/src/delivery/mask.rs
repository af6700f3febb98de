//! Hides Secret values in objects that are shown to people. Each value has a number, so a change still shows.

use std::{cmp::Reverse, collections::BTreeSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use sower_proto::Values;

use crate::{secret_fields, secret_fields::SecretFields, workload};

/// A shorter value is hidden only where it is a whole field.
const SHORTEST: usize = 4;
const TOKEN: &str = "<secret ";

pub(super) struct Mask {
    /// The longest first.
    secrets: Vec<String>,
    /// In the order of their numbers.
    seen: Vec<String>,
}

fn is_secret(object: &Value) -> bool {
    object["kind"] == "Secret" && object["apiVersion"] == "v1"
}

fn leaves(value: &Value, found: &mut Vec<String>) {
    match value {
        Value::String(text) => found.push(text.clone()),
        Value::Number(number) => found.push(number.to_string()),
        Value::Array(items) => items.iter().for_each(|item| leaves(item, found)),
        Value::Object(fields) => fields.values().for_each(|field| leaves(field, found)),
        Value::Null | Value::Bool(_) => {}
    }
}

impl Mask {
    /// For `values`, what a chart has `looked_up`, and the data of the Secrets among `objects`, wherever a chart may have put them.
    pub(super) fn new<'a>(
        values: &[Values],
        looked_up: &[String],
        objects: impl Iterator<Item = &'a Value>,
    ) -> Self {
        let mut whole = looked_up.to_vec();
        values.iter().flat_map(|it| it.0.values()).for_each(|value| leaves(value, &mut whole));
        let data = objects
            .filter(|object| is_secret(object))
            .filter_map(|object| object["data"].as_object())
            .flat_map(|it| it.values());
        whole.extend(
            data.filter_map(|encoded| {
                String::from_utf8(BASE64_STANDARD.decode(encoded.as_str()?).ok()?).ok()
            }),
        );
        let forms = |text: &String| {
            let quoted = Value::from(&**text).to_string().trim_matches('"').to_owned();
            let lines =
                text.lines().map(str::trim).filter(|line| line.len() >= 2 * SHORTEST).map(str::to_owned);
            [text.clone(), BASE64_STANDARD.encode(text), quoted].into_iter().chain(lines).collect::<Vec<_>>()
        };
        let mut secrets: Vec<_> = whole.iter().flat_map(forms).filter(|it| !it.is_empty()).collect();
        secrets.sort_by_cached_key(|secret| (Reverse(secret.len()), secret.clone()));
        secrets.dedup();
        Self { secrets, seen: Vec::new() }
    }

    /// Hides all that `object` has at the paths of `fields`, unless it is known to be public. A Secret's data is hidden anyway.
    pub(super) fn hide_at(&mut self, object: &mut Value, fields: &SecretFields) {
        let (has_data, paths) = (is_secret(object), &fields.paths);
        let is_unknown = |path: &str, text: &str| {
            let is_data = has_data && path.starts_with("/data/") && !secret_fields::is_key(path);
            !(is_data || text.is_empty() || fields.public.contains(&(path.to_owned(), text.to_owned())))
        };
        // The server copies some fields to others, as a Job's name to its labels.
        let mut hidden = BTreeSet::new();
        secret_fields::replace_atoms(object, "", &mut |path, text| {
            let is_suspect = paths.contains(path)
                || (paths.contains(secret_fields::EVERYWHERE) && !secret_fields::is_key(path));
            hidden.extend((is_suspect && is_unknown(path, text)).then(|| text.to_owned()));
            None
        });
        secret_fields::replace_atoms(object, "", &mut |path, text| {
            (path.ends_with(workload::ANNOTATION) || (hidden.contains(text) && is_unknown(path, text))).then(
                || {
                    let [start, secret, end] = fields.split(path, text);
                    [start, &self.token(secret), end].concat()
                },
            )
        });
    }

    /// A field that will hold a secret may now hold an earlier one, which nothing remembers.
    pub(super) fn hide_change(&mut self, before: &mut Value, after: &mut Value) {
        self.hide(before);
        self.hide(after);
        self.align(before, after);
    }

    fn align(&mut self, before: &mut Value, after: &Value) {
        match (&mut *before, after) {
            (Value::Object(fields), _) => {
                fields.iter_mut().for_each(|(key, field)| self.align(field, &after[key]));
            }
            (Value::Array(items), _) => {
                items.iter_mut().enumerate().for_each(|(place, item)| self.align(item, &after[place]));
            }
            (Value::String(was), Value::String(now))
                if was.matches(TOKEN).count() < now.matches(TOKEN).count() =>
            {
                *was = self.token(was);
            }
            (Value::Number(was), Value::String(now)) if now.contains(TOKEN) => {
                *before = self.token(&was.to_string()).into();
            }
            _ => {}
        }
    }

    fn hide(&mut self, object: &mut Value) {
        let data = is_secret(object).then(|| object.as_object_mut()?.remove("data")).flatten();
        self.walk(object);
        if let Some(Value::Object(data)) = data {
            object["data"] = data
                .into_iter()
                .map(|(key, value)| (self.text(&key), self.token(&value.to_string())))
                .collect();
            object.sort_all_objects();
        }
    }

    fn walk(&mut self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(text),
            Value::Number(number) if self.secrets.contains(&number.to_string()) => {
                *value = self.token(&number.to_string()).into();
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.walk(item)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.walk(field));
                *fields =
                    std::mem::take(fields).into_iter().map(|(key, value)| (self.text(&key), value)).collect();
            }
            _ => {}
        }
    }

    pub(super) fn text(&mut self, text: &str) -> String {
        let is_in_it =
            |secret: &&String| *secret == text || (secret.len() >= SHORTEST && text.contains(*secret));
        let Some(secret) = self.secrets.iter().find(is_in_it).cloned() else { return text.to_owned() };
        let parts: Vec<_> = text.split(&secret).map(|part| self.text(part)).collect();
        parts.join(&self.token(&secret))
    }

    fn token(&mut self, secret: &str) -> String {
        if self.seen.iter().all(|seen| seen != secret) {
            self.seen.push(secret.to_owned());
        }
        format!("{TOKEN}{}>", self.seen.iter().take_while(|seen| *seen != secret).count() + 1)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_hidden_whole_in_part_and_encoded_and_equal_ones_look_alike() {
        let values = [serde_json::from_value(json!({"pin": 12, "login": {"password": "hunter2"}})).unwrap()];
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "bWFkZS11cA==", "b": "bWFkZS11cA==", "c": "/w=="}});
        let other = json!({"spec": ["db://u:hunter2@h", "aHVudGVyMg==", 12, "12", "port 1234", "made-up"]});
        let mut mask = Mask::new(&values, &[], [&secret, &other].into_iter());
        let [secret, other] = [secret, other].map(|mut object| {
            mask.hide(&mut object);
            object
        });
        assert_eq!(secret["data"], json!({"a": "<secret 1>", "b": "<secret 1>", "c": "<secret 2>"}));
        let expected =
            ["db://u:<secret 3>@h", "<secret 4>", "<secret 5>", "<secret 5>", "port 1234", "<secret 6>"];
        assert_eq!(other["spec"], json!(expected));
    }

    #[test]
    fn so_is_one_that_was_looked_up_one_in_a_key_and_the_one_that_it_replaces() {
        let mut before = json!({"env": ["u:forgotten"], "size": 1});
        let mut after = json!({"env": ["u:hunter2"], "hunter2": "admin", "size": 2});
        Mask::new(&[], &["hunter2".to_owned()], [].into_iter()).hide_change(&mut before, &mut after);
        assert_eq!(before, json!({"env": ["<secret 2>"], "size": 1}));
        assert_eq!(after, json!({"env": ["u:<secret 1>"], "<secret 1>": "admin", "size": 2}));
    }
}
