//! Runs Go's templates.

use serde_json::Value;

use super::{
    check_length, field,
    functions::{self, is_true, known, print},
    parse::{Node, Pipeline, Term, parse},
};

const MOST_STEPS: usize = 100_000;

struct Run {
    is_strict: bool,
    /// The innermost come last.
    variables: Vec<(String, Value)>,
    steps: usize,
    done: String,
}

pub(super) fn render(text: &str, params: &Value, is_strict: bool) -> Result<String, String> {
    if !text.contains("{{") {
        return Ok(text.to_owned());
    }
    let mut run =
        Run { is_strict, variables: vec![("$".to_owned(), params.clone())], steps: 0, done: String::new() };
    run.nodes(&parse(text)?, params, Vec::new()).map(|()| run.done)
}

impl Run {
    /// `own` are the variables of the block that `nodes` are in.
    fn nodes(&mut self, nodes: &[Node], dot: &Value, own: Vec<(String, Value)>) -> Result<(), String> {
        let outer = self.variables.len();
        self.variables.extend(own);
        for node in nodes {
            self.steps += 1;
            if self.steps > MOST_STEPS {
                return Err(format!("a template takes more than the limit of {MOST_STEPS} steps"));
            }
            self.node(node, dot)?;
            check_length(&self.done)?;
        }
        self.variables.truncate(outer);
        Ok(())
    }

    fn node(&mut self, node: &Node, dot: &Value) -> Result<(), String> {
        match node {
            Node::Text(text) => self.done += text,
            Node::Action(None, of) => self.done += &print(&self.pipeline(of, dot)?)?,
            Node::Action(Some(variable), of) => {
                self.variables.push((variable.clone(), self.pipeline(of, dot)?));
            }
            Node::Block { keyword, variables, of, body, otherwise } => {
                let value = self.pipeline(of, dot)?;
                // One variable gets the value, and of two the first gets its key.
                let bound = |key: Value, value: &Value| {
                    variables.iter().rev().cloned().zip([value.clone(), key]).collect()
                };
                match (&**keyword, known(&value)?) {
                    _ if !is_true(&value)? => self.nodes(otherwise, dot, Vec::new())?,
                    ("if", _) => self.nodes(body, dot, bound(Value::Null, &value))?,
                    ("with", _) => self.nodes(body, &value, bound(Value::Null, &value))?,
                    ("range", Value::Array(items)) => {
                        items
                            .iter()
                            .enumerate()
                            .try_for_each(|(place, it)| self.nodes(body, it, bound(place.into(), it)))?;
                    }
                    ("range", Value::Object(fields)) => {
                        fields
                            .iter()
                            .try_for_each(|(key, it)| self.nodes(body, it, bound(key.clone().into(), it)))?;
                    }
                    _ => return Err(format!("a template has a {keyword} that sower cannot follow")),
                }
            }
        }
        Ok(())
    }

    fn pipeline(&self, commands: &Pipeline, dot: &Value) -> Result<Value, String> {
        let mut last = None;
        for command in commands {
            let (first, rest) = command.split_first().ok_or("a template has an empty command")?;
            let arguments = rest.iter().map(|term| self.term(term, dot)).chain(last.map(Ok));
            let arguments = arguments.collect::<Result<Vec<_>, _>>()?;
            last = Some(match first {
                Term::Word(name) if !name.starts_with(['.', '$']) => functions::call(name, &arguments)?,
                _ if arguments.is_empty() => self.term(first, dot)?,
                _ => return Err("a template gives arguments to what is no function".to_owned()),
            });
        }
        Ok(last.unwrap_or_default())
    }

    fn term(&self, term: &Term, dot: &Value) -> Result<Value, String> {
        let (start, path) = match term {
            Term::Literal(value) => return Ok(value.clone()),
            Term::Group(inner, path) => (self.pipeline(inner, dot)?, &**path),
            Term::Word(word) if word.starts_with('.') => (dot.clone(), &**word),
            Term::Word(word) => {
                let (name, path) = word.split_once('.').unwrap_or((word, ""));
                let variable = self.variables.iter().rev().find(|it| it.0 == name);
                (variable.map_or_else(|| functions::call(name, &[]), |it| Ok(it.1.clone()))?, path)
            }
        };
        path.split('.').filter(|key| !key.is_empty()).try_fold(start, |map, key| match field(&map, key)? {
            None if self.is_strict => Err(format!("a template reads {key}, which is not there")),
            found => Ok(found.unwrap_or_default()),
        })
    }
}
