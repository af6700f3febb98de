//! Reads manifests, values and kubeconfigs, as kubectl does.

mod build;
mod lines;
mod scalar;

use std::{ffi::OsStr, fmt, path::Path};

use serde_json::{Map, Value};

pub use self::lines::Lines;

/// The annotation that makes an object a Helm hook.
pub const HOOK_ANNOTATION: &str = "helm.sh/hook";
/// Likewise for Argo CD.
pub const ARGO_HOOK_ANNOTATION: &str = "argocd.argoproj.io/hook";

/// A JSON object.
pub type Object = Map<String, Value>;

/// An error about nesting, aliases or size has these words.
pub const OVER_LIMIT: &str = "the YAML is over a limit";

/// How many levels YAML may have.
pub const DEEPEST: usize = 100;

/// Whether a file in a folder or an archive is read as manifests.
pub fn is_manifest_file(path: &Path) -> bool {
    let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let known = |ending: &OsStr| {
        ["yaml", "yml", "json"].iter().any(|extension| ending.eq_ignore_ascii_case(extension))
    };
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

/// Why text cannot be read. It quotes none of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// Where, from 1.
    pub line: usize,
    why: String,
    /// Whether the text is past a limit on nesting, aliases or size.
    pub is_over_limit: bool,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.why)
    }
}

impl std::error::Error for Error {}

/// Every document that is not empty.
pub fn documents(text: &str) -> Result<Vec<Value>, Error> {
    Ok(read(text, false)?.into_iter().map(|(document, _)| document).collect())
}

fn read(text: &str, with_lines: bool) -> Result<Vec<(Value, Lines)>, Error> {
    // Files that were joined each bring their byte-order mark.
    let unmarked = text.contains("\n\u{feff}").then(|| text.replace("\n\u{feff}", "\n"));
    let text = unmarked.as_deref().unwrap_or(text);
    if let Some(documents) = json_stream(text, with_lines) {
        return Ok(documents);
    }
    // An alias copies its anchor's lines too, which makes the way to the limit several times as long.
    if with_lines && text.contains('*') {
        build::documents(text, 1, false)?;
    }
    build::documents(text, 1, with_lines)
}

/// JSON objects may follow one another with nothing between them, which is not YAML.
fn json_stream(text: &str, with_lines: bool) -> Option<Vec<(Value, Lines)>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Object>();
    let (mut documents, mut done, mut line) = (Vec::new(), 0, 1);
    while let Some(object) = stream.next() {
        let (mut document, own) = (Value::Object(object.ok()?), &text[done..stream.byte_offset()]);
        shorten_numbers(&mut document);
        let found = with_lines.then(|| build::documents(own, line, true).ok()?.pop()).flatten();
        let first = line + own.chars().take_while(|char| *char != '{').filter(|char| *char == '\n').count();
        documents.push((document, found.map_or(Lines { line: first, ..Lines::default() }, |it| it.1)));
        (done, line) = (stream.byte_offset(), line + own.matches('\n').count());
    }
    Some(documents)
}

fn shorten_numbers(value: &mut Value) {
    match value {
        Value::Number(number) if !number.is_i64() => {
            number.as_f64().and_then(scalar::shortest).into_iter().for_each(|shortest| *number = shortest);
        }
        Value::Array(items) => items.iter_mut().for_each(shorten_numbers),
        Value::Object(fields) => fields.values_mut().for_each(shorten_numbers),
        _ => {}
    }
}

/// The Kubernetes objects in `text`, with the items of each `List` in its place.
pub fn objects(text: &str) -> Result<Vec<Object>, String> {
    try_objects(text).map_err(|error| error.to_string())
}

/// Likewise, with an error that says whether a limit was passed.
pub fn try_objects(text: &str) -> Result<Vec<Object>, Error> {
    Ok(flat(text, false)?.into_iter().map(|(object, _)| object).collect())
}

/// Likewise, each with the lines of its fields.
pub fn located(text: &str) -> Result<Vec<(Object, Lines)>, String> {
    flat(text, true).map_err(|error| error.to_string())
}

fn flat(text: &str, with_lines: bool) -> Result<Vec<(Object, Lines)>, Error> {
    let mut objects = Vec::new();
    let flattened = read(text, with_lines).and_then(|all| {
        all.into_iter().try_for_each(|(document, lines)| flatten(document, lines, &mut objects))
    });
    flattened.map(|()| objects)
}

fn flatten(document: Value, mut lines: Lines, objects: &mut Vec<(Object, Lines)>) -> Result<(), Error> {
    let line = lines.line;
    let fault = |why: &str| Err(Error { line, why: why.to_owned(), is_over_limit: false });
    let Value::Object(mut object) = document else { return fault("it is not a map of fields") };
    let of_items = object.get("kind").and_then(Value::as_str).and_then(|kind| kind.strip_suffix("List"));
    // The API server leaves them out of the items of a typed list.
    let type_ = of_items
        .map(|kind| [("kind", kind.into()), ("apiVersion", object.get("apiVersion").cloned().into())]);
    if let (Some(type_), Some(items)) = (type_, object.get_mut("items")) {
        let mut lines = lines.take("items");
        return match items.take() {
            Value::Array(items) => items.into_iter().enumerate().try_for_each(|(place, mut item)| {
                if let Some(fields) = item
                    .as_object_mut()
                    .filter(|keys| !keys.contains_key("kind") && !keys.contains_key("apiVersion"))
                {
                    fields.extend(type_.clone().map(|(key, value)| (key.to_owned(), value)));
                }
                flatten(item, lines.take(&format!("[{place}]")), objects)
            }),
            Value::Null => Ok(()),
            _ => fault("items is not a list"),
        };
    }
    let text = |value: Option<&Value>| value.and_then(Value::as_str).is_some_and(|text| !text.is_empty());
    // A hook may leave its name to whoever runs it.
    let generated = |metadata: &'_ Value| {
        let is_hook = [HOOK_ANNOTATION, ARGO_HOOK_ANNOTATION]
            .iter()
            .any(|key| metadata["annotations"][key].is_string());
        is_hook && metadata["name"].is_null()
    };
    let name = object
        .get("metadata")
        .and_then(|metadata| metadata.get(if generated(metadata) { "generateName" } else { "name" }));
    for (field, value) in
        [("apiVersion", object.get("apiVersion")), ("kind", object.get("kind")), ("metadata.name", name)]
    {
        if !text(value) {
            return fault(&format!("{field} is missing, or is not a string"));
        }
    }
    objects.push((object, lines));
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
    fn what_go_s_parser_lets_pass_is_read_as_there() {
        for (text, value) in [
            ("v: \"x\"# c", json!("x")),
            ("v: [a]# c", json!(["a"])),
            (r#"v: "it\'s \\'""#, json!("it's \\'")),
            (r"v: ['a\', b\'c]", json!(["a\\", "b\\'c"])),
            ("v: a\"#b", json!("a\"#b")),
            ("v: \"a\nb\"", json!("a b")),
            ("v: [\na,\n]", json!(["a"])),
            ("v: [--listen=localhost:, 'a:,', host:]", json!(["--listen=localhost:", "a:,", "host:"])),
            ("v: {\"a\":, b: c:}", json!({"a": null, "b": "c:"})),
            ("v: |\n  a", json!("a\n")),
        ] {
            assert_eq!(documents(text).unwrap(), [json!({"v": value})], "{text}");
        }
    }

    #[test]
    fn a_slip_of_typing_or_pasting_is_named() {
        for (text, slip) in
            [("a:\n\tb: c", "tabs"), ("a:\u{a0}b\nc: d", "no-break"), ("```yaml\na: b\n```", "fence")]
        {
            assert!(documents(text).unwrap_err().to_string().contains(slip), "{text}");
        }
    }

    #[test]
    fn no_text_makes_the_parser_panic() {
        let parts = [
            "a", " ", "\n", "\r", "\t", ": ", "- ", "? ", "[", "]", "{", "}", ",", "\"", "'", "\\", "#", "|",
            ">", "&", "*", "!", "%", "<", "+", "2", "---", "...", "\\u", "\\x", "d800", "é", "\0", "\u{85}",
            "\u{feff}", "%YAML ", "%TAG ", "%c3",
        ];
        let mut state = 1_usize;
        let mut next = || {
            state = state.wrapping_mul(1_103_515_245).wrapping_add(12_345);
            (state >> 16) % parts.len()
        };
        for _ in 0..100_000 {
            let text: String = (0..=next() % 8).map(|_| parts[next()]).collect();
            let read = std::panic::catch_unwind(|| documents(&text)).unwrap_or_else(|_| panic!("{text:?}"));
            assert!(read.err().is_none_or(|error| error.line >= 1), "{text:?}");
        }
    }

    #[test]
    fn lists_are_opened_and_empty_documents_skipped() {
        let text =
            format!("---\n# note\n---\n{THING}\n---\n{{kind: List, items: [{THING}, {THING}]}}\n---\n");
        assert_eq!(objects(&text).unwrap().len(), 3);
        let typed = format!(
            "{THING}\n---\n\u{feff}{{apiVersion: v1, kind: ThingList, items: [{{metadata: {{name: a}}}}]}}"
        );
        assert_eq!(objects(&typed), objects(&format!("{THING}\n---\n{THING}")));
    }

    #[test]
    fn any_number_of_comments_may_stand_anywhere() {
        let text = format!("a:\n{0}  b:\n{0}  - c\n{0}", "  # note\n".repeat(500));
        assert_eq!(documents(&text).unwrap(), [json!({"a": {"b": ["c"]}})]);
    }

    #[test]
    fn an_error_says_where_and_does_not_quote_the_line() {
        let nameless = objects(&format!("{THING}\n---\n{{apiVersion: v1, kind: Thing}}")).unwrap_err();
        assert_eq!(nameless, "line 3: metadata.name is missing, or is not a string");
        let broken = objects("a: b\npassword: hunter2: x\n").unwrap_err();
        assert!(broken.contains("line 2") && !broken.contains("hunter2"), "{broken}");
    }

    #[test]
    fn a_field_is_found_in_its_line_in_yaml_and_in_json() {
        let yaml = "kind: List\nitems:\n- apiVersion: v1\n  kind: A\n  metadata:\n    name: a\n    labels:\n      a: x\n      a.io/b: y";
        let json = "{\"kind\": \"List\", \"items\": []}\n{\"kind\": \"List\", \"items\": [\n{\"apiVersion\": \"v1\",\n\t\"kind\": \"A\",\n\"metadata\": {\n\"name\": \"a\",\n\"labels\": {\n\"a\": \"x\",\n\"a.io/b\": \"y\"}}}]}";
        for text in [yaml, json] {
            let (_, lines) = located(text).unwrap().remove(0);
            let found = ["metadata.labels.a.io/b", "metadata.labels.a", "metadata.absent", "spec"]
                .map(|path| lines.find(path));
            assert_eq!((lines.line, found), (3, [Some(9), Some(8), Some(5), None]));
        }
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
            assert!(error.contains(OVER_LIMIT), "{error}");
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
