//! The syntax of Go's templates.

use std::{iter::Peekable, sync::LazyLock, vec};

use regex::Regex;
use serde_json::Value;

const DEEPEST: usize = 40;
const TOO_DEEP: &str = "a template is nested past the limit of 40 levels";

pub(super) enum Node {
    Text(String),
    /// With a variable, the value goes there and is not printed.
    Action(Option<String>, Pipeline),
    /// `if`, `with` or `range`, with the variables that it sets.
    Block {
        keyword: String,
        variables: Vec<String>,
        of: Pipeline,
        body: Vec<Self>,
        otherwise: Vec<Self>,
    },
}

/// Commands, each of which gets the result of the one before as its last argument.
pub(super) type Pipeline = Vec<Vec<Term>>;

pub(super) enum Term {
    Literal(Value),
    /// A function, a variable or the dot, with the fields that are read from it.
    Word(String),
    /// Likewise in brackets.
    Group(Pipeline, String),
}

enum Piece {
    Text(String),
    Action(Vec<String>),
}

type Tokens = Peekable<vec::IntoIter<String>>;

pub(super) fn parse(text: &str) -> Result<Vec<Node>, String> {
    match nodes(&mut pieces(text)?.into_iter(), 0)? {
        (nodes, None) => Ok(nodes),
        (_, Some(_)) => Err("a template has an end or an else too many".to_owned()),
    }
}

fn pieces(mut rest: &str) -> Result<Vec<Piece>, String> {
    static TOKEN: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        Regex::new(
            r#"^(?:\s+-\}\}\s*|\s*(?:\}\}|(?s:/\*.*?\*/)|"(?:[^"\\]|\\.)*"|`[^`]*`|:=|[|(,]|\)[.\w]*|-?[$.\w]+))"#,
        )
    });
    let (token, mut all) = (TOKEN.as_ref().map_err(ToString::to_string)?, Vec::new());
    while let Some((before, inside)) = rest.split_once("{{") {
        let trimmed = inside.strip_prefix('-').filter(|it| it.starts_with(char::is_whitespace));
        all.push(Piece::Text(if trimmed.is_some() { before.trim_end() } else { before }.to_owned()));
        rest = trimmed.unwrap_or(inside);
        let mut tokens = Vec::new();
        loop {
            let next = token.find(rest).ok_or("a template has an action that sower cannot read")?.as_str();
            rest = &rest[next.len()..];
            match next.trim() {
                "}}" | "-}}" => break,
                comment if comment.starts_with("/*") => {}
                other => tokens.push(other.to_owned()),
            }
        }
        all.extend((!tokens.is_empty()).then_some(Piece::Action(tokens)));
    }
    all.push(Piece::Text(rest.to_owned()));
    Ok(all)
}

/// Up to an `end` or an `else`, whose tokens are given too.
fn nodes(
    pieces: &mut vec::IntoIter<Piece>,
    depth: usize,
) -> Result<(Vec<Node>, Option<Vec<String>>), String> {
    let mut all = Vec::new();
    while let Some(piece) = pieces.next() {
        all.push(match piece {
            Piece::Text(text) => Node::Text(text),
            Piece::Action(tokens) => match &*tokens[0] {
                "end" | "else" => return Ok((all, Some(tokens))),
                "if" | "with" | "range" => block(&tokens, pieces, depth + 1)?,
                _ => declared(&tokens).map(|(mut variables, of)| Node::Action(variables.pop(), of))?,
            },
        });
    }
    Ok((all, None))
}

fn block(tokens: &[String], pieces: &mut vec::IntoIter<Piece>, depth: usize) -> Result<Node, String> {
    const OPEN: &str = "a template lacks an end";
    if depth > DEEPEST {
        return Err(TOO_DEEP.to_owned());
    }
    let ((variables, of), (body, end)) = (declared(&tokens[1..])?, nodes(pieces, depth)?);
    let otherwise = match &*end.ok_or(OPEN)? {
        [only] if only == "end" => Vec::new(),
        [_] => Some(nodes(pieces, depth)?).filter(|it| it.1.iter().any(|end| end == &["end"])).ok_or(OPEN)?.0,
        chained => vec![block(&chained[1..], pieces, depth + 1)?],
    };
    Ok(Node::Block { keyword: tokens[0].clone(), variables, of, body, otherwise })
}

/// The variables before `:=`, and the pipeline.
fn declared(tokens: &[String]) -> Result<(Vec<String>, Pipeline), String> {
    let start = tokens.iter().position(|it| it == ":=").map_or(0, |place| place + 1);
    let mut rest = Vec::from(&tokens[start..]).into_iter().peekable();
    let of = pipeline(&mut rest, 0)?;
    let variables = tokens[..start].iter().filter(|it| it.starts_with('$')).cloned().collect();
    rest.next().map_or(Ok((variables, of)), |_| Err("a template has a bracket too many".to_owned()))
}

fn pipeline(tokens: &mut Tokens, depth: usize) -> Result<Pipeline, String> {
    if depth > DEEPEST {
        return Err(TOO_DEEP.to_owned());
    }
    let (mut commands, mut terms) = (Vec::new(), Vec::new());
    while let Some(token) = tokens.next_if(|it| !it.starts_with(')')) {
        match &*token {
            "|" => commands.push(std::mem::take(&mut terms)),
            "(" => {
                let inner = pipeline(tokens, depth + 1)?;
                terms.push(Term::Group(
                    inner,
                    tokens.next().ok_or("a template lacks a bracket")?[1..].to_owned(),
                ));
            }
            raw if raw.starts_with('`') => terms.push(Term::Literal(raw.trim_matches('`').into())),
            "nil" => terms.push(Term::Literal(Value::Null)),
            _ => terms.push(token.parse().map_or(Term::Word(token), Term::Literal)),
        }
    }
    commands.push(terms);
    Ok(commands)
}
