//! `${seed...}` placeholders. They are replaced in parsed data, so what they stand for stays text.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

const OPEN: &str = "${seed.";

/// One placeholder, such as `${seed.labels.env:-dev}`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Placeholder<'a> {
    /// As written.
    pub text: &'a str,
    /// What it asks for.
    pub variable: Variable<'a>,
    /// What follows `:-`.
    pub default: Option<&'a str>,
    /// What follows `|`.
    pub filter: Option<Filter>,
}

/// How text becomes a number, a boolean, a list or a map.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Filter {
    /// It must be JSON.
    Json,
    /// As if it stood in a YAML file without quotes.
    Yaml,
    /// As `helm --set` reads a value.
    Set,
}

impl Filter {
    /// What `text` stands for.
    pub fn read(self, text: &str) -> Result<Value, String> {
        match self {
            Self::Json => serde_json::from_str(text).map_err(|error| format!("is not JSON: {error}")),
            Self::Yaml => crate::yaml::documents(text)
                .map(|mut all| all.pop().unwrap_or_default())
                .map_err(|error| format!("is not YAML: {error}")),
            Self::Set => Ok(match text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
                Some(items) => items.split(',').map(set_scalar).collect(),
                None => set_scalar(text),
            }),
        }
    }
}

/// Helm knows no fractions there, and takes a number with a leading zero for text.
fn set_scalar(text: &str) -> Value {
    match (&*text.to_ascii_lowercase(), text.parse::<i64>()) {
        ("true", _) => true.into(),
        ("false", _) => false.into(),
        ("null", _) => Value::Null,
        (_, Ok(number)) if text == "0" || !text.starts_with('0') => number.into(),
        _ => text.into(),
    }
}

/// A fact about a seed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variable<'a> {
    /// The Seed's name.
    Name,
    /// Its `spec.namespace`.
    Namespace,
    /// One of its labels.
    Label(&'a str),
    /// One of its claims.
    Claim(&'a str),
}

impl<'a> Placeholder<'a> {
    /// The placeholder that `text` begins with, if it does.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (inner, _) = text.strip_prefix(OPEN)?.split_once('}')?;
        let text = &text[..=OPEN.len() + inner.len()];
        let filtered =
            inner.rsplit_once('|').and_then(|(inner, name)| Some((inner, Some(name.parse().ok()?))));
        let (inner, filter) = filtered.unwrap_or((inner, None));
        let (path, default) = inner.split_once(":-").map_or((inner, None), |(path, rest)| (path, Some(rest)));
        let variable = match (path, path.split_once('.')) {
            ("name", _) => Variable::Name,
            ("namespace", _) => Variable::Namespace,
            (_, Some(("labels", key))) => Variable::Label(key),
            (_, Some(("claims", key))) => Variable::Claim(key),
            _ => return None,
        };
        Some(Self { text, variable, default, filter })
    }
}

/// Whether `text` may hold a placeholder.
pub fn is_in(text: &str) -> bool {
    text.contains(OPEN)
}

/// Says what a placeholder stands for.
pub trait Resolve: FnMut(&Placeholder<'_>) -> Result<Value, String> {}
impl<F: FnMut(&Placeholder<'_>) -> Result<Value, String>> Resolve for F {}

/// Replaces the placeholders in `text`. What they stand for is not searched again.
pub fn expand_text(text: &str, resolve: &mut impl Resolve) -> Result<String, String> {
    let (mut done, mut rest) = (String::new(), text);
    while let Some(start) = rest.find(OPEN) {
        let (before, from_open) = rest.split_at(start);
        let escaped = before.strip_suffix('$');
        done.push_str(escaped.unwrap_or(before));
        let Some(placeholder) = Placeholder::parse(from_open).filter(|_| escaped.is_none()) else {
            done.push_str(OPEN);
            rest = &from_open[OPEN.len()..];
            continue;
        };
        if placeholder.filter.is_some() {
            return Err(format!(
                "{} must be a whole value; drop the part from | to use it as text",
                placeholder.text
            ));
        }
        done.push_str(resolve(&placeholder)?.as_str().unwrap_or_default());
        rest = &from_open[placeholder.text.len()..];
    }
    Ok(done + rest)
}

/// Replaces the placeholders in every key and string of `object`.
pub fn expand(object: &Map<String, Value>, resolve: &mut impl Resolve) -> Result<Map<String, Value>, String> {
    let mut expanded = Map::new();
    for (key, value) in object {
        let key = expand_text(key, resolve)?;
        if expanded.insert(key.clone(), expand_value(value, resolve)?).is_some() {
            return Err(format!("two keys of one map both become {key:?}"));
        }
    }
    Ok(expanded)
}

fn expand_value(value: &Value, resolve: &mut impl Resolve) -> Result<Value, String> {
    match value {
        Value::String(text) => match Placeholder::parse(text) {
            Some(whole) if whole.text == text => resolve(&whole),
            _ => expand_text(text, resolve).map(Value::String),
        },
        Value::Array(items) => items.iter().map(|item| expand_value(item, resolve)).collect(),
        Value::Object(object) => expand(object, resolve).map(Value::Object),
        other => Ok(other.clone()),
    }
}

/// The distinct placeholders in `objects`, sorted.
pub fn find<'a>(objects: impl IntoIterator<Item = &'a Map<String, Value>>) -> Result<Vec<String>, String> {
    let mut found = BTreeSet::new();
    for object in objects {
        expand(object, &mut |placeholder: &Placeholder<'_>| {
            found.insert(placeholder.text.to_owned());
            Ok(placeholder.text.into())
        })?;
    }
    Ok(found.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn text(text: &str) -> Result<String, String> {
        expand_text(text, &mut |p: &Placeholder<'_>| Ok(format!("<{:?} {:?}>", p.variable, p.default).into()))
    }

    #[test]
    fn known_placeholders_are_replaced_and_all_else_is_left_alone() {
        assert_eq!(text("a${seed.name}é${seed.namespace}").unwrap(), "a<Name None>é<Namespace None>");
        assert_eq!(text("${seed.labels.a.io/b:-x:-y}").unwrap(), r#"<Label("a.io/b") Some("x:-y")>"#);
        assert_eq!(text("$${seed.name} ${seed.name}").unwrap(), "${seed.name} <Name None>");
        for alone in ["${HOME}", "$${HOME}", "${seed.other}", "${seed.name", "$seed.name", "${seed}"] {
            assert_eq!(text(alone).unwrap(), alone);
        }
    }

    #[test]
    fn what_a_placeholder_stands_for_is_not_expanded_again() {
        let expanded =
            expand_text("${seed.name}$", &mut |_: &Placeholder<'_>| Ok("${seed.namespace}".into()));
        assert_eq!(expanded.unwrap(), "${seed.namespace}$");
    }

    #[test]
    fn each_filter_reads_text_as_its_tool_does() {
        for (text, yaml, set) in [
            ("web", json!("web"), json!("web")),
            ("3", json!(3), json!(3)),
            ("1.28", json!(1.28), json!("1.28")),
            ("010", json!(8), json!("010")),
            ("no", json!(false), json!("no")),
            ("True", json!(true), json!(true)),
            ("[a, b]", json!(["a", "b"]), json!("[a, b]")),
            ("{a,1}", json!({"a": null, "1": null}), json!(["a", 1])),
            ("", Value::Null, json!("")),
        ] {
            assert_eq!([Filter::Yaml.read(text), Filter::Set.read(text)], [Ok(yaml), Ok(set)], "{text}");
        }
    }

    #[test]
    fn json_is_for_whole_values_only() {
        let object = json!({"${seed.name}": ["${seed.claims.n|json}", 1], "b": "x${seed.name}"});
        assert_eq!(find([object.as_object().unwrap()]).unwrap(), ["${seed.claims.n|json}", "${seed.name}"]);
        assert!(text("n=${seed.claims.n|json}").unwrap_err().contains("whole value"));
    }
}
