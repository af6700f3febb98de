//! Fills in the templates of Argo CD and Sveltos.
//!
//! No library would do: a cluster's labels are not known at import, and pass through as [symbols](super::symbol). A template that
//! computes with one is an error, as no placeholder could say the same.

mod functions;
mod go;
mod parse;

use serde_json::{Value, json};

pub(super) use self::functions::normalize;
use super::symbol;

/// A map with this key has further keys that are not known. Its value is the start of their variables, or null.
const OPEN_KEY: &str = "\u{e002}";
/// How long a filled-in template may be.
const LONGEST: usize = 4 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    /// `{{a.b}}`, which stays as it is if there is no such parameter.
    Plain,
    /// Go's. Unless it is strict, what is missing prints as `<no value>`.
    Go { is_strict: bool },
}

/// A cluster's `metadata`, with any label and annotation.
pub(super) fn any_metadata() -> Value {
    json!({"labels": {OPEN_KEY: "labels"}, "annotations": {OPEN_KEY: "claims"}})
}

/// `map`, of which any other key is an error.
pub(super) fn partial(mut map: Value) -> Value {
    map[OPEN_KEY] = Value::Null;
    map
}

fn field(map: &Value, key: &str) -> Result<Option<Value>, String> {
    match (map.get(key), map.get(OPEN_KEY)) {
        (Some(value), _) => Ok(Some(value.clone())),
        (_, Some(Value::String(start))) if !key.contains(['}', '|', ':']) => {
            Ok(Some(symbol::of(&format!("{start}.{key}")).into()))
        }
        (_, Some(_)) => Err(format!(
            "a template reads {key}, which a Seed does not have; use a label or an annotation of the cluster"
        )),
        (_, None) => Ok(None),
    }
}

/// The parameter at `path`. Dots part its steps, but may also be within one.
pub(super) fn parameter(params: &Value, path: &str) -> Option<Value> {
    let below = |(at, _): (usize, &str)| {
        let (key, rest) = (&path[..at], &path[at + 1..]);
        parameter(params.get(key).or_else(|| params.get(key.parse::<usize>().ok()?))?, rest)
    };
    let own =
        || field(params, path).ok().flatten().or_else(|| params.get(path.parse::<usize>().ok()?).cloned());
    params.get(path).cloned().or_else(|| path.match_indices('.').find_map(below)).or_else(own)
}

/// That as text, if it is no list or map.
pub(super) fn parameter_text(params: &Value, path: &str) -> Option<String> {
    parameter(params, path)
        .filter(|it| !it.is_object() && !it.is_array())
        .and_then(|it| functions::print(&it).ok())
}

pub(super) fn render(text: &str, params: &Value, dialect: Dialect) -> Result<String, String> {
    if let Dialect::Go { is_strict } = dialect {
        return go::render(text, params, is_strict);
    }
    let (mut done, mut rest) = (String::new(), text);
    while let Some((before, (tag, after))) =
        rest.split_once("{{").and_then(|(before, it)| Some((before, it.split_once("}}")?)))
    {
        done =
            done + before + &parameter_text(params, tag.trim()).unwrap_or_else(|| format!("{{{{{tag}}}}}"));
        rest = after;
        check_length(&done)?;
    }
    Ok(done + rest)
}

/// `value`, with each key and string filled in.
pub(super) fn render_all(value: &Value, params: &Value, dialect: Dialect) -> Result<Value, String> {
    let mut rendered = value.clone();
    symbol::each_text(&mut rendered, &mut |text| render(text, params, dialect)).map(|()| rendered)
}

fn check_length(text: &str) -> Result<(), String> {
    if text.len() > LONGEST {
        Err("a template gives more than the limit of 4 MiB".to_owned())
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(text: &str, dialect: Dialect) -> Result<String, String> {
        let params = json!({
            "name": symbol::of("name"), "metadata": any_metadata(), "env": "Prod_1", "on": true,
            "path": {"segments": ["a", "b"]}, "a.b": {"c": 1}, "map": {"x": 1, "y": 2},
        });
        render(text, &params, dialect).map(|it| symbol::as_placeholders(&it))
    }

    #[test]
    fn plain_parameters_are_found_by_their_flat_names_or_stay() {
        let text = "{{ name }} {{metadata.labels.a.io/b}} {{a.b.c}} {{path.segments.1}} {{nothing}} {{";
        assert_eq!(
            filled(text, Dialect::Plain).unwrap(),
            "${seed.name} ${seed.labels.a.io/b} 1 b {{nothing}} {{"
        );
    }

    #[test]
    fn go_s_templates_give_what_go_gives() {
        for (text, wanted) in [
            ("{{ .env | normalize }}-{{ .env | lower | replace \"_\" \".\" | quote }}", "prod-1-\"prod.1\""),
            ("a {{- /* }} */ -}} b {{ \"}}\" }} {{`{{ x }}`}}", "ab }} {{ x }}"),
            ("{{ if not .on }}1{{ else if eq .env \"x\" \"Prod_1\" }}2{{ else }}3{{ end }}", "2"),
            ("{{ range $key, $it := .map }}{{ $key }}={{ . }}{{ $.env | trunc 1 }},{{ end }}", "x=1P,y=2P,"),
            ("{{ $p := index .path.segments 1 }}{{ with .map }}{{ printf \"%s-%d\" $p .x }}{{ end }}", "b-1"),
            ("{{ .nothing }} {{ .nothing | default \"d\" }} {{ (index . \"a.b\").c }}", "<no value> d 1"),
            (
                "{{ default \"x\" .metadata.annotations.a }} {{ index .metadata.labels \"a/b\" }}",
                "${seed.claims.a:-x} ${seed.labels.a/b:-}",
            ),
            ("{{ .name | normalize }} {.{name}}", "${seed.name} {.{name}}"),
        ] {
            assert_eq!(filled(text, Dialect::Go { is_strict: false }).as_deref(), Ok(wanted), "{text}");
        }
    }

    #[test]
    fn what_no_placeholder_can_say_is_an_error() {
        let deep = format!("{{{{ {}1{} }}}}", "(".repeat(500), ")".repeat(500));
        let endless = "{{ range $.map }}".repeat(30) + &"{{ end }}".repeat(30);
        for (text, cause) in [
            ("{{ if .metadata.labels.a }}{{ end }}", "computes with"),
            ("{{ eq .name \"a\" }}", "computes with"),
            ("{{ .metadata.labels.a | upper }}", "computes with"),
            ("{{ range .metadata.labels }}{{ end }}", "computes with"),
            ("{{ now }}", "now"),
            ("{{ .nothing }}", "nothing"),
            ("{{ if .on }}", "end"),
            (&deep, "limit"),
            (&endless, "limit"),
        ] {
            let why = filled(text, Dialect::Go { is_strict: true }).unwrap_err();
            assert!(why.contains(cause), "{text}: {why}");
        }
    }
}
