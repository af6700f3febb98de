//! The one reader of YAML and JSON text.

use std::{ffi::OsStr, path::Path};

use serde_json::{Map, Value};
use serde_saphyr::DuplicateKeyPolicy;

/// A JSON object.
pub type Object = Map<String, Value>;

/// An error about nesting, aliases or size begins with this.
pub(crate) const OVER_LIMIT: &str = "the YAML is over a limit";

pub(crate) const DEEPEST: usize = 100;
const STACK: usize = 16 << 20;

/// Whether a file in a folder or an archive is read as manifests.
pub fn is_manifest_file(path: &Path) -> bool {
    let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let known = |ending: &OsStr| ["yaml", "yml", "json"].iter().any(|it| ending.eq_ignore_ascii_case(it));
    !hidden && path.extension().is_some_and(known)
}

/// Decodes a file as kubectl does: UTF-8, or UTF-16 after a byte-order mark.
pub fn text(bytes: &[u8]) -> Result<String, String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = bytes.as_chunks();
        let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>();
        text.ok().filter(|_| odd.is_empty()).ok_or_else(|| "it is not valid UTF-16 text".to_owned())
    };
    match bytes {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => str::from_utf8(rest).map(str::to_owned).map_err(|error| {
            let line = rest[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
            format!("line {line} is not UTF-8 text; save the file as UTF-8")
        }),
    }
}

/// Every document that is not empty. No error quotes a line of the input.
pub fn documents(text: &str) -> Result<Vec<Value>, serde_saphyr::Error> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        // Long runs of comments would pass the parser's limit on what it buffers.
        emit_comments: false,
        // As in kubectl. Charts rely on both: they repeat labels, and write file modes as 0644.
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        legacy_octal_numbers: true,
        budget: serde_saphyr::budget! {
            max_depth: DEEPEST,
            max_documents: 20_000,
            max_nodes: 2_000_000,
            max_events: 4_000_000,
        },
    };
    with_room(|| serde_saphyr::from_str_multiple_with_options(text, options))
}

/// Runs a parser on a stack that holds the deepest YAML that is allowed. A thread's usual one does not.
pub(crate) fn with_room<T>(parse: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(STACK, STACK, parse)
}

/// The Kubernetes objects in `text`, with the items of each `List` in its place.
pub fn objects(text: &str) -> Result<Vec<Object>, String> {
    let mut objects = Vec::new();
    for (place, document) in documents(text).map_err(|error| describe(&error))?.into_iter().enumerate() {
        flatten(document, &mut objects).map_err(|why| format!("document {}: {why}", place + 1))?;
    }
    Ok(objects)
}

fn describe(error: &serde_saphyr::Error) -> String {
    let words = error.to_string();
    if ["budget", "limit exceeded"].iter().any(|it| words.contains(it)) {
        return format!("{OVER_LIMIT} on nesting, aliases or size ({words})");
    }
    words
}

fn flatten(document: Value, objects: &mut Vec<Object>) -> Result<(), String> {
    let Value::Object(mut object) = document else { return Err("it is not a map of fields".into()) };
    let is_list = object.get("kind").and_then(Value::as_str).is_some_and(|kind| kind.ends_with("List"));
    if let (true, Some(items)) = (is_list, object.get_mut("items")) {
        return match items.take() {
            Value::Array(items) => items.into_iter().try_for_each(|item| flatten(item, objects)),
            Value::Null => Ok(()),
            _ => Err("items is not a list".into()),
        };
    }
    let text = |value: Option<&Value>| value.and_then(Value::as_str).is_some_and(|text| !text.is_empty());
    let name = object.get("metadata").and_then(|metadata| metadata.get("name"));
    for (field, value) in
        [("apiVersion", object.get("apiVersion")), ("kind", object.get("kind")), ("metadata.name", name)]
    {
        if !text(value) {
            return Err(format!("{field} is missing, or is not a string"));
        }
    }
    objects.push(object);
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const THING: &str = "{apiVersion: v1, kind: Thing, metadata: {name: a}}";

    #[test]
    fn scalars_mean_what_they_mean_to_kubectl() {
        let read =
            documents("{mode: 0644, on1: yes, quoted: 'no', eq: =, 80: http, twice: 1, twice: 2}").unwrap();
        assert_eq!(
            read,
            [json!({"mode": 420, "on1": true, "quoted": "no", "eq": "=", "80": "http", "twice": 2})]
        );
    }

    #[test]
    fn lists_are_opened_and_empty_documents_skipped() {
        let text =
            format!("---\n# note\n---\n{THING}\n---\n{{kind: List, items: [{THING}, {THING}]}}\n---\n");
        assert_eq!(objects(&text).unwrap().len(), 3);
    }

    #[test]
    fn any_number_of_comments_may_stand_anywhere() {
        let text = format!("a:\n{0}  b:\n{0}  - c\n{0}", "  # note\n".repeat(500));
        assert_eq!(documents(&text).unwrap(), [json!({"a": {"b": ["c"]}})]);
    }

    #[test]
    fn an_error_says_where_and_does_not_quote_the_line() {
        let nameless = objects(&format!("{THING}\n---\n{{apiVersion: v1, kind: Thing}}")).unwrap_err();
        assert_eq!(nameless, "document 2: metadata.name is missing, or is not a string");
        let broken = objects("a: b\npassword: hunter2: x\n").unwrap_err();
        assert!(broken.contains("line 2") && !broken.contains("hunter2"), "{broken}");
    }

    #[test]
    fn nesting_and_aliases_are_bounded() {
        let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9));
        let laughs = format!("a0: &a0 x\n{}", (1..12).map(level).collect::<String>());
        let one_big_string = format!("a: &a {}\nb: [{}]", "x".repeat(500_000), "*a, ".repeat(40_000));
        for text in
            ["a: ".to_owned() + &"[".repeat(200) + &"]".repeat(200), "- ".repeat(200), laughs, one_big_string]
        {
            let error = objects(&text).unwrap_err();
            assert!(error.starts_with(OVER_LIMIT), "{error}");
        }
    }

    #[test]
    fn byte_order_marks_choose_the_encoding() {
        for bytes in [&b"\xEF\xBB\xBF\xC3\xA9"[..], b"\xFF\xFE\xE9\x00", b"\xFE\xFF\x00\xE9"] {
            assert_eq!(text(bytes).unwrap(), "é");
        }
        assert!(text(b"a\n\xE9").unwrap_err().starts_with("line 2"));
    }
}
