//! Builds documents from a parser's events, within limits and without recursion.

use std::{
    collections::HashMap,
    ops::AddAssign,
    panic::{AssertUnwindSafe, catch_unwind},
};

use libyaml_safer::{ErrorKind, EventData as Event, Mark, Parser, ScalarStyle};
use serde_json::Value;

use super::{DEEPEST, Error, Lines, OVER_LIMIT, Object, scalar::Scalar};

const DOCUMENTS: usize = 20_000;
/// With all that anchors keep and aliases repeat.
const NODES: usize = 2_000_000;
const BYTES: usize = 64 << 20;
/// Go's port of libyaml also takes the escape `\'`, and `[host:]`. This is put between the two characters, where it reads
/// as an escape that libyaml has or else as text, and is taken out of each scalar again.
const FILLER: &str = "/\u{10fffd}";

#[derive(Clone, Copy, Default)]
struct Size {
    nodes: usize,
    bytes: usize,
    depth: usize,
}

impl AddAssign for Size {
    fn add_assign(&mut self, other: Self) {
        self.nodes += other.nodes;
        self.bytes += other.bytes;
        self.depth = self.depth.max(other.depth);
    }
}

#[derive(Clone)]
enum Content {
    Scalar(Scalar),
    /// The key `<<`.
    Merge,
    List(Vec<Value>),
    Map(Object),
}

impl Content {
    fn into_value(self) -> Result<Value, String> {
        match self {
            Self::Scalar(scalar) => scalar.into_value(),
            Self::Merge => Ok("<<".into()),
            Self::List(items) => Ok(items.into()),
            Self::Map(fields) => Ok(fields.into()),
        }
    }
}

#[derive(Clone)]
struct Node {
    content: Content,
    lines: Lines,
    size: Size,
}

/// A list or a map whose end is still to come.
struct Open {
    node: Node,
    anchor: Option<String>,
    key: Option<Node>,
}

#[derive(Default)]
struct Builder {
    with_lines: bool,
    is_over_limit: bool,
    open: Vec<Open>,
    anchors: HashMap<String, Node>,
    spent: Size,
    documents: Vec<(Value, Lines)>,
}

/// The documents that are not empty. Without `with_lines`, each has only the line on which it begins.
pub(super) fn documents(
    text: &str,
    first_line: usize,
    with_lines: bool,
) -> Result<Vec<(Value, Lines)>, Error> {
    let mut builder = Builder { with_lines, ..Builder::default() };
    let (mut text, mut parser) = (text.to_owned(), Parser::new());
    for pair in ["\\'", ":,", ":]", ":}"] {
        if text.contains(pair) {
            text = text.replace(pair, &format!("{}{FILLER}{}", &pair[..1], &pair[1..]));
        }
    }
    // The parser panics at an end in the middle of a line.
    if !text.ends_with('\n') {
        text.push('\n');
    }
    parser.set_input(text.as_bytes());
    let line_of = |mark: Mark| first_line + usize::try_from(mark.line).unwrap_or_default();
    let mut line = first_line;
    // It also panics at a comma just after a tag.
    let unreadable = |line| Error {
        line,
        why: "found a tag with a comma after it; put the value in quotes".to_owned(),
        is_over_limit: false,
    };
    while let Some(event) = catch_unwind(AssertUnwindSafe(|| parser.next())).map_err(|_| unreadable(line))? {
        let event = event.map_err(|error| {
            let control =
                || text.lines().position(|line| line.contains(|c: char| c.is_control() && c != '\t'));
            let line = error.problem_mark().filter(|_| error.kind() != ErrorKind::Reader).map(line_of);
            // What was never closed shows only at the end.
            let line = line.map(|number| number.min(first_line + text.lines().count().saturating_sub(1)));
            let line = line.unwrap_or_else(|| first_line + control().unwrap_or(0));
            let near: Vec<_> = text.lines().skip((line - first_line).saturating_sub(1)).take(2).collect();
            Error { line, why: format!("{}{}", error.problem(), hint(&near)), is_over_limit: false }
        })?;
        line = line_of(event.start_mark);
        builder.take(event.data, line).map_err(|why| Error {
            line,
            why,
            is_over_limit: builder.is_over_limit,
        })?;
    }
    Ok(builder.documents)
}

/// The usual slips of typing and pasting, which the parser's own words do not name. `near` are the lines around the fault.
fn hint(near: &[&str]) -> &'static str {
    let any = |has: fn(&str) -> bool| near.iter().any(|line| has(line));
    match () {
        () if any(|line| line.trim_start_matches(' ').starts_with('\t')) => "; indent with spaces, not tabs",
        () if any(|line| line.contains('\u{a0}')) => {
            "; there is a no-break space where a plain one may be meant"
        }
        () if any(|line| line.starts_with("```")) => "; take the Markdown fence out",
        () => "",
    }
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&str>) -> Result<Content, String> {
    Ok(match tag.map(|given| given.strip_prefix("tag:yaml.org,2002:")) {
        None if style == ScalarStyle::Plain && text == "<<" => Content::Merge,
        None if style == ScalarStyle::Plain => Content::Scalar(Scalar::plain(text)),
        Some(Some(tag)) if tag == "merge" && text == "<<" => Content::Merge,
        Some(Some(tag)) => Content::Scalar(Scalar::tagged(text, tag)?),
        _ => Content::Scalar(Scalar::Text(text.to_owned())),
    })
}

impl Builder {
    fn over_limit(&mut self) -> String {
        self.is_over_limit = true;
        format!("{OVER_LIMIT} on nesting, aliases or size")
    }
    fn take(&mut self, event: Event, line: usize) -> Result<(), String> {
        let node = |content, bytes| Node {
            content,
            lines: Lines { line, ..Lines::default() },
            size: Size { nodes: 1, bytes, depth: 0 },
        };
        match event {
            Event::Scalar { value, style, anchor, tag, .. } => {
                let text = if value.contains(FILLER) { value.replace(FILLER, "") } else { value };
                let node = node(scalar(&text, style, tag.as_deref())?, text.len());
                self.spend(node.size)?;
                self.finish(node, anchor)
            }
            Event::Alias { anchor } => {
                let size = self.anchors.get(&anchor).ok_or("an alias has no anchor before it")?.size;
                self.spend(size)?;
                let mut node = self.anchors[&anchor].clone();
                node.lines.line = line;
                self.finish(node, None)
            }
            Event::SequenceStart { anchor, .. } => self.begin(node(Content::List(Vec::new()), 0), anchor),
            Event::MappingStart { anchor, .. } => self.begin(node(Content::Map(Object::new()), 0), anchor),
            Event::SequenceEnd | Event::MappingEnd => {
                let Open { mut node, anchor, .. } = self.open.pop().ok_or("nothing is open")?;
                node.size.depth += 1;
                self.finish(node, anchor)
            }
            _ => Ok(()),
        }
    }

    fn spend(&mut self, size: Size) -> Result<(), String> {
        self.spent += size;
        let is_within = self.spent.nodes <= NODES
            && self.spent.bytes <= BYTES
            && self.open.len() + size.depth <= DEEPEST
            && self.documents.len() < DOCUMENTS;
        is_within.then_some(()).ok_or_else(|| self.over_limit())
    }

    fn begin(&mut self, node: Node, anchor: Option<String>) -> Result<(), String> {
        self.spend(Size { depth: 1, ..node.size })?;
        self.open.push(Open { node, anchor, key: None });
        Ok(())
    }

    /// Puts a whole node in its place.
    fn finish(&mut self, node: Node, anchor: Option<String>) -> Result<(), String> {
        if let Some(anchor) = anchor {
            self.spend(node.size)?;
            self.anchors.insert(anchor, node.clone());
        }
        let Some(Open { node: parent, key, .. }) = self.open.last_mut() else {
            let value = node.content.into_value()?;
            self.documents.extend((!value.is_null()).then_some((value, node.lines)));
            return Ok(());
        };
        parent.size += node.size;
        let below = &mut parent.lines.below;
        match (&mut parent.content, key.take()) {
            (Content::List(items), _) => {
                below.extend(self.with_lines.then(|| (format!("[{}]", items.len()), node.lines)));
                items.push(node.content.into_value()?);
            }
            (Content::Map(fields), Some(Node { content: Content::Scalar(key), lines, .. })) => {
                let key = key.into_key()?;
                below
                    .extend(self.with_lines.then(|| (key.clone(), Lines { line: lines.line, ..node.lines })));
                // The last wins. Charts rely on that: they repeat labels.
                fields.insert(key, node.content.into_value()?);
            }
            (Content::Map(fields), Some(Node { content: Content::Merge, .. })) => {
                for (map, lines) in merged(node)? {
                    fields.extend(map);
                    below.extend(lines.below);
                }
            }
            (_, Some(_)) => return Err("a key may not be a list or a map".to_owned()),
            (_, None) => *key = Some(node),
        }
        Ok(())
    }
}

/// The maps that `<<` names, the one that wins last.
fn merged(Node { content, mut lines, .. }: Node) -> Result<Vec<(Object, Lines)>, String> {
    let wrong = || "<< takes a map, or a list of maps".to_owned();
    match content {
        Content::Map(map) => Ok(vec![(map, lines)]),
        Content::List(items) => (items.into_iter().enumerate().rev())
            .map(|(place, item)| match item {
                Value::Object(map) => Ok((map, lines.take(&format!("[{place}]")))),
                _ => Err(wrong()),
            })
            .collect(),
        _ => Err(wrong()),
    }
}
