//! The variables of a Kustomization's `postBuild`.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::{Captures, Regex};
use serde_json::Value;
use sower_deliver::yaml;

use super::{Applied, Flux};
use crate::import::peers::{entries, items, secrets, text};

/// How much text the variables may add to one object.
const MOST: usize = 16 << 20;

#[derive(Clone)]
enum Variable {
    Known {
        value: String,
        is_secret: bool,
    },
    /// With the Secret or the ConfigMap that has it, or may.
    Unknown(String),
}

#[derive(Default)]
pub(super) struct Variables {
    all: BTreeMap<String, Variable>,
    /// A source that is not among the files, and so may have any other.
    missing: Option<String>,
}

impl Variables {
    /// The later source wins, and `substitute` over all.
    pub(super) fn of(flux: &Flux, kustomization: &Applied) -> Result<Self, String> {
        let (post, mut variables) = (&kustomization.spec()["postBuild"], Self::default());
        for reference in items(&post["substituteFrom"]) {
            let (kind, title) = (
                text(reference, "/kind"),
                format!("{} {}", text(reference, "/kind"), text(reference, "/name")),
            );
            let Some(source) = flux.find(kind, reference, kustomization) else {
                variables.missing = Some(title);
                continue;
            };
            let is_known = source.lacks.is_none() && !secrets::is_encrypted(&source.value);
            let is_secret = kind == "Secret" || !source.secret_at.is_empty();
            let variable = |value| {
                if is_known { Variable::Known { value, is_secret } } else { Variable::Unknown(title.clone()) }
            };
            variables.all.extend(
                secrets::data(&source.value).into_iter().map(|(name, value)| (name, variable(value))),
            );
        }
        for (name, value) in entries(&post["substitute"]) {
            let value = value.as_str().ok_or_else(|| {
                format!("spec.postBuild.substitute.{name} must be a string; put it in quotes")
            })?;
            let is_secret = kustomization.secret_at.contains(&format!("/spec/postBuild/substitute/{name}"));
            variables.all.insert(name.clone(), Variable::Known { value: value.to_owned(), is_secret });
        }
        Ok(variables)
    }

    pub(super) fn fill(&self, value: Value) -> Result<Applied, String> {
        let mut applied = Applied { value, ..Applied::default() };
        if (!self.all.is_empty() || self.missing.is_some()) && !applied.has_mark("substitute", "disabled") {
            let mut value = applied.value.take();
            self.fill_at(&mut value, "", &mut applied, &mut 0)?;
            applied.value = value;
        }
        Ok(applied)
    }

    /// Flux fills in the YAML that Kustomize prints, where text has quotes only if it needs them. So `"${count}"` may become a number.
    fn fill_at(
        &self,
        value: &mut Value,
        pointer: &str,
        facts: &mut Applied,
        size: &mut usize,
    ) -> Result<(), String> {
        match value {
            Value::String(written) if written.contains("${") || written.contains("$$") => {
                let scalar =
                    |text: &str| yaml::documents(&format!("key: {text}")).ok()?.pop()?.get("key").cloned();
                let is_bare = !written.contains('\n') && scalar(written).is_some_and(|it| it == **written);
                let filled = self.text(written, pointer, facts, size)?;
                *value = match is_bare && facts.lacks.is_none() {
                    true => scalar(&filled)
                        .ok_or_else(|| format!("{pointer} is no YAML once its variables are filled in"))?,
                    false => filled.into(),
                };
            }
            Value::Array(all) => {
                all.iter_mut().enumerate().try_for_each(|(place, it)| {
                    self.fill_at(it, &format!("{pointer}/{place}"), facts, size)
                })?;
            }
            Value::Object(fields) => {
                for (key, mut field) in std::mem::take(fields) {
                    self.fill_at(&mut field, &format!("{pointer}/{key}"), facts, size)?;
                    fields.insert(self.text(&key, pointer, facts, size)?, field);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn text(
        &self,
        written: &str,
        pointer: &str,
        facts: &mut Applied,
        size: &mut usize,
    ) -> Result<String, String> {
        static USE: LazyLock<Result<Regex, regex::Error>> =
            LazyLock::new(|| Regex::new(r"\$\$|\$\{(#?)(\w*)((?:\$\{[^{}]*\}|[^}])*)\}"));
        let (mut done, mut from) = (String::new(), 0);
        for found in USE.as_ref().map_err(ToString::to_string)?.captures_iter(written) {
            let whole = found.get_match();
            done = done + &written[from..whole.start()] + &self.expand(&found, pointer, facts, size)?;
            from = whole.end();
        }
        Ok(done + &written[from..])
    }

    fn expand(
        &self,
        found: &Captures<'_>,
        pointer: &str,
        facts: &mut Applied,
        size: &mut usize,
    ) -> Result<String, String> {
        if &found[0] == "$$" {
            return Ok("$".to_owned());
        }
        let value = match self.all.get(&found[2]).cloned().or(self.missing.clone().map(Variable::Unknown)) {
            Some(Variable::Known { value, is_secret }) => {
                facts.secret_at.extend(is_secret.then(|| pointer.to_owned()));
                value.replace('\n', "")
            }
            Some(Variable::Unknown(source)) => {
                facts.lacks = Some(source);
                return Ok(found[0].to_owned());
            }
            None => String::new(),
        };
        let operation = self.text(&found[3], pointer, facts, size)?;
        let result =
            if found[1].is_empty() { operate(&value, &operation) } else { Some(value.len().to_string()) };
        let result = result.filter(|_| !found[2].is_empty());
        *size += result.as_ref().map_or(0, String::len);
        match result {
            _ if *size > MOST => {
                Err("its variables add more than the limit of 16 MiB to one object".to_owned())
            }
            Some(result) => Ok(result),
            None => Err(format!(
                "{pointer} uses the variable {} in a way that sower does not know; write out its value",
                &found[2]
            )),
        }
    }
}

/// What follows a variable's name, as in Bash.
fn operate(value: &str, operation: &str) -> Option<String> {
    let after = |starts: &[&str]| starts.iter().find_map(|it| operation.strip_prefix(it));
    let literal = |pattern: &str| Some(pattern.to_owned()).filter(|it| !it.contains(['*', '?', '[', '\\']));
    let first = value.char_indices().nth(1).map_or(value.len(), |it| it.0);
    Some(match operation {
        "" => value.to_owned(),
        "^^" => value.to_uppercase(),
        ",," => value.to_lowercase(),
        "^" => value[..first].to_uppercase() + &value[first..],
        "," => value[..first].to_lowercase() + &value[first..],
        _ if let Some(default) = after(&[":=", ":-", "="]) => {
            if value.is_empty() { default } else { value }.to_owned()
        }
        _ if let Some(start) = after(&["##", "#"]) => {
            value.strip_prefix(&literal(start)?).unwrap_or(value).to_owned()
        }
        _ if let Some(end) = after(&["%%", "%"]) => {
            value.strip_suffix(&literal(end)?).unwrap_or(value).to_owned()
        }
        _ if let Some(rest) = after(&["//", "/"]).filter(|it| !it.starts_with(['#', '%'])) => {
            let (old, new) = rest.split_once('/').filter(|it| !it.0.is_empty() && it.1.len() < 1024)?;
            value.replacen(
                &literal(old)?,
                &literal(new)?,
                if operation.starts_with("//") { usize::MAX } else { 1 },
            )
        }
        _ => {
            let mut numbers = after(&[":"])?.split(':').map(|it| it.parse::<usize>().ok());
            let (start, count) = (numbers.next()??, numbers.next().unwrap_or(Some(usize::MAX))?);
            value.chars().skip(start).take(count).collect()
        }
    })
}
