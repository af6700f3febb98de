//! Users' rules in CEL.

mod cost;

use std::sync::{Arc, LazyLock};

use cel::{Context, Env, ExecutionError, IdedExpr, Value as Cel, objects::Key};
use serde_json::{Value, json};

pub use self::cost::TooCostly;

const DEEPEST: usize = 12;
/// The parser and the interpreter recurse, and a thread's usual stack does not hold the longest rule.
const STACK: usize = 64 << 20;
/// What the interpreter may need of it for each level of a rule.
const STACK_PER_LEVEL: usize = 64 << 10;
const VARIABLES: [&str; 4] = ["metadata", "spec", "status", "self"];

/// Declaring the standard library takes far longer than most rules do.
static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| Arc::new(Env::stdlib()));

/// A compiled rule about one object, which it sees as `self`, `metadata`, `spec` and `status`.
#[derive(Debug)]
pub struct Expression {
    metered: IdedExpr,
    /// Those that it reads. The others are not converted.
    variables: Vec<&'static str>,
    stack: usize,
    text: String,
}

impl Expression {
    /// An error says what is wrong with `text`, and quotes it.
    pub fn compile(text: &str) -> Result<Self, String> {
        if depth(text) > DEEPEST {
            return Err(format!("`{text}` nests more than {DEEPEST} brackets"));
        }
        stacker::maybe_grow(STACK, STACK, || {
            let program = ENV.compile(text).map_err(|error| {
                format!("`{text}` is not valid CEL: {}", error.to_string().lines().next().unwrap_or_default())
            })?;
            Ok(Self {
                metered: cost::metered(program.expression().clone(), &VARIABLES),
                variables: VARIABLES.into_iter().filter(|name| text.contains(name)).collect(),
                text: text.to_owned(),
                // Each level takes an operator or a bracket.
                stack: (text.bytes().filter(u8::is_ascii_punctuation).count() + 8) * STACK_PER_LEVEL,
            })
        })
    }

    /// Whether it is true of `object`. What cannot be worked out, as when a field is missing, is not true.
    pub fn holds(&self, object: &Value) -> Result<bool, TooCostly> {
        self.run(object).map(|result| matches!(result, Ok(Cel::Bool(true))))
    }

    /// What it gives for `object`. An error is the end of a sentence about the rule, and quotes no value.
    pub fn value(&self, object: &Value) -> Result<Value, String> {
        let result = self.run(object).map_err(|why| why.to_string())?;
        to_json(&result.map_err(|error| match error {
            // A key that the rule does not spell is one of the object's values.
            ExecutionError::NoSuchKey(key) if !self.text.contains(key.as_str()) => {
                "looks up a key that is not there; test for it with `in`".to_owned()
            }
            ExecutionError::NoSuchKey(key) => {
                format!(
                    "reads the field {key}, which is not there; test for it with has(), or read it by `.?`"
                )
            }
            ExecutionError::NoSuchOverload(_)
            | ExecutionError::UndeclaredReference(_)
            | ExecutionError::UnexpectedType { .. } => format!("fails: {error}"),
            ExecutionError::IndexOutOfBounds(_) => "reads past the end of a list".to_owned(),
            ExecutionError::FunctionError { function, .. } => format!("fails in {function}"),
            _ => "fails, as a value does not suit its operator".to_owned(),
        })?)
    }

    fn run(&self, object: &Value) -> Result<Result<Cel, ExecutionError>, TooCostly> {
        let (mut context, empty) = (Context::with_env(ENV.clone()), json!({}));
        for &name in &self.variables {
            let value = if name == "self" { object } else { &object[name] };
            // JSON always converts.
            let _ = context.add_variable(name, if value.is_null() { &empty } else { value });
        }
        let budget = cost::Budget::install(&mut context);
        let result = stacker::maybe_grow(self.stack, self.stack, || context.resolve(&self.metered));
        budget.check().map(|()| result)
    }
}

fn to_json(value: &Cel) -> Result<Value, String> {
    let entry = |(key, value): (&Key, &Cel)| match key {
        Key::String(key) => Ok((key.to_string(), to_json(value)?)),
        _ => Err("gives a map whose keys are not strings".to_owned()),
    };
    match value {
        Cel::List(items) => items.iter().map(to_json).collect(),
        Cel::Map(map) => map.map.iter().map(entry).collect(),
        Cel::String(text) => Ok(text.as_str().into()),
        Cel::Null => Ok(Value::Null),
        Cel::Opaque(_) => {
            Err("gives an optional; end it with orValue(), or begin the item with `?`".to_owned())
        }
        _ => Err("gives a value that is no string, list or map".to_owned()),
    }
}

/// How deeply brackets nest, outside strings and comments.
fn depth(text: &str) -> usize {
    let (mut rest, mut open, mut deepest, mut is_raw) = (text, 0_usize, 0, false);
    while let Some(c) = rest.chars().next() {
        rest = match c {
            '/' if rest.starts_with("//") => rest.split_once('\n').map_or("", |(_, after)| after),
            '"' | '\'' => after_string(rest, is_raw),
            _ => &rest[c.len_utf8()..],
        };
        open = (open + usize::from("([{".contains(c))).saturating_sub(usize::from(")]}".contains(c)));
        (deepest, is_raw) = (deepest.max(open), matches!(c, 'r' | 'R'));
    }
    deepest
}

/// What follows the string literal that `text` begins with.
fn after_string(text: &str, is_raw: bool) -> &str {
    let quote = ["\"\"\"", "'''"].into_iter().find(|quote| text.starts_with(quote)).unwrap_or(&text[..1]);
    let mut chars = text[quote.len()..].chars();
    while !chars.as_str().starts_with(quote) {
        match chars.next() {
            None => return "",
            Some('\\') if !is_raw => drop(chars.next()),
            Some(_) => {}
        }
    }
    &chars.as_str()[quote.len()..]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(text: &str, object: &Value) -> Result<bool, TooCostly> {
        Expression::compile(text).unwrap().holds(object)
    }

    #[test]
    fn brackets_in_strings_and_comments_neither_nest_nor_make_up_for_those_that_do() {
        for opener in ["(", "(//)\n", "(')'+", "(r'\\'+')'+", "('''')'''+"] {
            let deep = format!("{}true{}", opener.repeat(168), ")".repeat(168));
            assert!(Expression::compile(&deep).unwrap_err().contains("nests more than 12"), "{opener}");
        }
        assert_eq!(holds(&format!("'{0}' != '' // {0}", "(".repeat(20)), &json!({})), Ok(true));
    }

    #[test]
    fn what_is_no_cel_is_refused_and_the_longest_chains_do_not_overflow_the_stack() {
        assert!(Expression::compile("status.phase = 1").unwrap_err().contains("not valid CEL"));
        for (link, end) in [("!", "1"), ("-", "1"), ("1+", "1"), ("a.", "a"), ("a?a:", "a"), ("a||", "a")] {
            for length in [90, 1020 / link.len(), 4090 / link.len()] {
                let compiled = Expression::compile(&(link.repeat(length) + end));
                assert!(!compiled.is_ok_and(|expression| expression.holds(&json!({})) == Ok(true)), "{link}");
            }
        }
    }

    #[test]
    fn a_rule_is_stopped_at_its_limit_whatever_makes_it_costly() {
        let nested = |verb: &str, body: &str| {
            format!("[0,1,2,3,4,5,6,7,8,9].{verb}(x,").repeat(10) + body + &")".repeat(10)
        };
        let object = json!({"spec": {"many": vec![1; 5000]}});
        for rule in [
            nested("all", "true"),
            nested("exists", "1/0 == 1"),
            nested("all", "true") + " || true",
            format!("['xxxxxxxx']{} == []", ".map(a,a+a)".repeat(40)),
            format!("[1]{} == []", ".map(a,[a,a])".repeat(40)),
            format!("[1]{} == []", ".map(a,{1:a,2:a})".repeat(40)),
            "spec.many.all(a, spec.many.all(b, a == b))".to_owned(),
            "[1,2,3,4,5,6,7,8,9].all(n, !''.matches('\\\\pL{5' + string(n) + '}'))".to_owned(),
        ] {
            assert_eq!(holds(&rule, &object), Err(TooCostly), "{rule}");
        }
    }

    #[test]
    fn a_value_comes_as_json_and_an_error_quotes_none() {
        let object = json!({"spec": {"engine": "MARKER", "pools": [{"os": "a"}, {}]}});
        let value = |text: &str| Expression::compile(text).unwrap().value(&object);
        assert_eq!(value("[?self.spec.?engine, ?self.?status.?engine]"), Ok(json!(["MARKER"])));
        assert_eq!(
            value("spec.pools.map(it, {'type': it.?os.orValue('b')})"),
            Ok(json!([{"type": "a"}, {"type": "b"}]))
        );
        for (text, named) in [
            ("[self.spec.size]", "the field size"),
            ("[{'a': 'b'}[spec.engine]]", "a key"),
            ("[spec.engine - 1]", "fails"),
            ("[int(spec.engine)]", "fails"),
            ("[spec.pools[2]]", "past the end"),
            ("[spec.?engine]", "optional"),
            ("[1]", "no string"),
        ] {
            let error = value(text).unwrap_err();
            assert!(error.contains(named) && !error.contains("MARKER"), "{text}: {error}");
        }
    }

    #[test]
    fn metering_changes_no_result() {
        let nodes: Vec<_> = (0..1000).map(|n| json!({"name": format!("node-{n}"), "n": n})).collect();
        let object = json!({"metadata": {"name": "a"}, "status": {"nodes": nodes}});
        for (rule, expected) in [
            ("status.nodes.all(it, it.name.matches('^node-[0-9]+$') && it.n < size(status.nodes))", true),
            ("status.nodes.filter(it, it.n < 3).map(it, it.n) == [0, 1, 2]", true),
            ("has(self.status.nodes) && !has(status.phase) && type(metadata.name) == string", true),
            ("matches(metadata.name, '^\\\\w{1,63}$') && status.nodes[1].n == 1", true),
            ("status.nodes.exists_one(it, it.n == 5) && 'name' in metadata", true),
            ("status.phase == 'Ready' || metadata.name.startsWith('a')", true),
            ("metadata.name.matches('(')", false),
            ("status.phase == 'Ready'", false),
        ] {
            assert_eq!(holds(rule, &object), Ok(expected), "{rule}");
        }
    }
}
