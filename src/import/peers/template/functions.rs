//! Those functions of Go's templates, Sprig and Argo CD that fleets are written with.

use serde_json::Value;

use super::{OPEN_KEY, check_length, field, symbol};
use crate::document::document;

/// `value`, unless it depends on the cluster.
pub(super) fn known(value: &Value) -> Result<&Value, String> {
    if value.as_str().is_some_and(symbol::is_in) || value.get(OPEN_KEY).is_some() {
        return Err(
            "a template computes with a cluster's name, labels or annotations, which a placeholder cannot; \
            put the result into an annotation, or select by a label"
                .to_owned(),
        );
    }
    Ok(value)
}

pub(super) fn is_true(value: &Value) -> Result<bool, String> {
    Ok(match known(value)? {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    })
}

pub(super) fn print(value: &Value) -> Result<String, String> {
    match value {
        Value::Null => Ok("<no value>".to_owned()),
        Value::String(text) => Ok(text.clone()),
        Value::Array(_) | Value::Object(_) => {
            Err("a template prints a list or a map as Go does; use toJson".to_owned())
        }
        other => Ok(other.to_string()),
    }
}

pub(super) fn call(name: &str, arguments: &[Value]) -> Result<Value, String> {
    let result = match (name, arguments) {
        ("default", [default, value]) => or_default(value, default)?,
        ("index" | "get", [map, keys @ ..]) => {
            keys.iter().try_fold(map.clone(), |map, key| item(&map, key))?.take()
        }
        ("dig", [keys @ .., default, map]) => {
            match keys.iter().try_fold(map.clone(), |map, key| item(&map, key))? {
                found if found.is_null() || known(&found).is_err() => or_default(&found, default)?,
                found => found,
            }
        }
        ("toString", [value]) => print(value)?.into(),
        ("quote" | "squote", [Value::Null]) => "".into(),
        ("quote", [value]) => Value::from(print(value)?).to_string().into(),
        ("squote", [value]) => format!("'{}'", print(value)?).into(),
        ("printf", [Value::String(format), rest @ ..]) => printf(format, rest)?.into(),
        // A Seed's name has been through both.
        ("lower" | "normalize", [Value::String(text)]) if symbol::whole(text) == Some("name") => {
            text.clone().into()
        }
        _ => of_known(name, &arguments.iter().map(known).collect::<Result<Vec<_>, _>>()?)?,
    };
    check_length(result.as_str().unwrap_or_default())?;
    // A map of text gives empty text for a key that it lacks.
    let is_of_texts = |map: &Value| map.as_object().is_some_and(|it| it.values().all(Value::is_string));
    Ok(match (name, arguments) {
        ("index", [map, _]) if result.is_null() && is_of_texts(map) => "".into(),
        ("get", _) if result.is_null() => "".into(),
        ("index" | "get", [map, _]) if map[OPEN_KEY].is_string() => {
            symbol::with_default(&print(&result)?, "").into()
        }
        _ => result,
    })
}

fn item(of: &Value, key: &Value) -> Result<Value, String> {
    Ok(match known(key)? {
        Value::String(key) => field(of, key)?,
        place => place.as_u64().and_then(|it| of.get(usize::try_from(it).ok()?)).cloned(),
    }
    .unwrap_or_default())
}

fn or_default(value: &Value, default: &Value) -> Result<Value, String> {
    match value.as_str().filter(|it| symbol::whole(it).is_some()) {
        Some(text) if !print(known(default)?)?.contains(['}', '|']) => Ok(symbol::with_default(
            &symbol::replace(text, |it| symbol::of(it.trim_end_matches(":-"))),
            &print(default)?,
        )
        .into()),
        _ => Ok(if is_true(value)? { value } else { default }.clone()),
    }
}

fn printf(format: &str, arguments: &[Value]) -> Result<String, String> {
    let (mut parts, mut arguments) = (format.split('%'), arguments.iter());
    let first = parts.next().unwrap_or_default().to_owned();
    parts.try_fold(first, |done, part| {
        let (rest, value) = part
            .strip_prefix(['s', 'v', 'd'])
            .zip(arguments.next())
            .ok_or("sower knows only %s, %v and %d of printf")?;
        Ok(done + &print(value)? + rest)
    })
}

fn of_known(name: &str, arguments: &[&Value]) -> Result<Value, String> {
    let holds = |value: &&&Value| is_true(value) == Ok(true);
    let last = || arguments.last().map_or(Value::Null, |it| (*it).clone());
    Ok(match (name, arguments) {
        ("eq", [first, others @ ..]) => others.contains(first).into(),
        ("ne", [a, b]) => (a != b).into(),
        ("not" | "empty", [value]) => (!holds(&value)).into(),
        ("and", _) => arguments.iter().find(|it| !holds(it)).map_or_else(last, |it| (*it).clone()),
        ("or" | "coalesce", _) => arguments.iter().find(holds).map_or_else(last, |it| (*it).clone()),
        ("ternary", [yes, no, Value::Bool(flag)]) => (*if *flag { yes } else { no }).clone(),
        ("hasKey", [map, Value::String(key)]) => map.get(key).is_some().into(),
        ("toYaml", [value])
            if !value.to_string().contains(OPEN_KEY) && !symbol::is_in(&value.to_string()) =>
        {
            document(value).map_err(|it| it.to_string())?.trim_start_matches("---\n").trim_end().into()
        }
        // JSON is YAML too, in which a symbol keeps its quotes and so stays text.
        ("toJson" | "toYaml", [value]) if !value.to_string().contains(OPEN_KEY) => value.to_string().into(),
        ("join", [Value::String(between), Value::Array(items)]) => {
            items.iter().map(print).collect::<Result<Vec<_>, _>>()?.join(between).into()
        }
        ("indent" | "nindent" | "trunc", [Value::Number(count), Value::String(text)])
            if let Some(count) = count.as_u64().and_then(|it| u8::try_from(it).ok()).map(usize::from) =>
        {
            let indented = format!("\n{text}").replace('\n', &format!("\n{}", " ".repeat(count)));
            match name {
                "trunc" => text.chars().take(count).collect::<String>().into(),
                "indent" => indented[1..].into(),
                _ => indented.into(),
            }
        }
        _ => {
            let texts = arguments.iter().map(|it| it.as_str()).collect::<Option<Vec<_>>>();
            texts.and_then(|texts| of_texts(name, &texts)).ok_or_else(|| {
                format!("a template calls {name} in a way that sower does not know; write out its result")
            })?
        }
    })
}

fn of_texts(name: &str, arguments: &[&str]) -> Option<Value> {
    Some(match (name, arguments) {
        ("lower", [text]) => text.to_lowercase().into(),
        ("upper", [text]) => text.to_uppercase().into(),
        ("trim", [text]) => text.trim().into(),
        ("normalize", [text]) => normalize(text).into(),
        ("base", [path]) => path.trim_end_matches('/').rsplit('/').next()?.into(),
        ("dir", [path]) => path.rsplit_once('/').map_or(".", |it| it.0).into(),
        ("trimPrefix", [part, text]) => text.strip_prefix(part).unwrap_or(text).into(),
        ("trimSuffix", [part, text]) => text.strip_suffix(part).unwrap_or(text).into(),
        ("replace", [old, new, text]) if new.len().saturating_mul(text.len()) < 1 << 26 => {
            text.replace(old, new).into()
        }
        ("contains", [part, text]) => text.contains(part).into(),
        ("hasPrefix", [part, text]) => text.starts_with(part).into(),
        ("hasSuffix", [part, text]) => text.ends_with(part).into(),
        ("splitList", [between, text]) => text.split(between).collect(),
        ("print", parts) => parts.concat().into(),
        _ => return None,
    })
}

/// As Argo CD makes a name of any text.
pub(in super::super) fn normalize(text: &str) -> String {
    let name = text.to_lowercase().replace(|it: char| !it.is_ascii_alphanumeric() && it != '.', "-");
    name.trim_matches(['-', '.']).to_owned()
}
