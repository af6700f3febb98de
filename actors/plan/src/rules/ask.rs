//! What the expressions of a rule give for one object.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use serde_json::{Value, json};
use sower_proto::{Expression, Need, names};

use super::{RuleInfo, info::Program};

/// The most items that one expression may give.
const MOST: usize = 128;
const NEEDS: &str = "must give a list of maps, each with a kind and a type";

/// All that is kept of one object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ask {
    /// The Seeds that it names. An empty name stands for any, as when `seedNames` has failed.
    pub(crate) seeds: Vec<String>,
    pub(crate) needs: Vec<Need>,
    /// Needs whose type is another object's: each kind, with that object as `RULE/KEY`.
    pub(crate) borrowed: Vec<(String, String)>,
    pub(crate) shoot: Option<Box<ShootTraits>>,
    /// The field managers of the add-ons that have delivered it.
    pub(crate) delivered_by: Vec<String>,
    /// Why it may ask for more than this.
    pub(crate) fault: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ShootTraits {
    pub(crate) labels: BTreeMap<String, String>,
    /// Folded.
    pub(crate) disabled: Vec<Need>,
}

impl Ask {
    /// What the object with this key is called in statuses. A chart may have made its name from a Secret.
    pub(crate) fn shown<'a>(&self, key: &'a str) -> Cow<'a, str> {
        let Some(manager) = self.delivered_by.first() else { return key.into() };
        let named = manager.trim_start_matches(names::MANAGER_PREFIX);
        format!("of the add-on {}", named.rsplit_once('-').map_or(named, |(name, _digest)| name)).into()
    }

    /// That of an object which cannot be read at all.
    pub fn unreadable(why: &str) -> Self {
        Self {
            seeds: vec![String::new()],
            fault: Some(format!("it cannot be read ({why})")),
            ..Self::default()
        }
    }
}

impl RuleInfo {
    /// What `object` asks for. `None` if that is nothing.
    pub fn ask(&self, mut object: Value) -> Option<Ask> {
        let (program, watch) = (self.program.as_ref().ok()?, &self.rule.spec.watch);
        let delivered_by = delivered_by(&object["metadata"].as_object_mut()?.remove("managedFields").into());
        drop_nulls(&mut object);
        // A list leaves these out of its items, and a watch does not.
        (object["apiVersion"], object["kind"]) = (json!(watch.api_version), json!(watch.kind));
        if (&*watch.api_version, &*watch.kind) == ("v1", "Secret") {
            // What an expression gives is shown in statuses, and an annotation can repeat the data.
            object.as_object_mut()?.retain(|key, _| key != "data" && key != "stringData");
            object["metadata"].as_object_mut()?.remove("annotations");
        }
        let seeds =
            match program.seed_names.as_ref().map(|names| run("seedNames", names, &object, seed_names)) {
                None => Vec::new(),
                Some(Ok(seeds)) => seeds,
                Some(Err(why)) => {
                    return Some(Ask {
                        seeds: vec![String::new()],
                        fault: Some(why),
                        delivered_by,
                        ..Ask::default()
                    });
                }
            };
        let mut ask = Ask { seeds, delivered_by, ..Ask::default() };
        ask.fault = program.fill(&mut ask, &object).err();
        // One on no seed is kept only for the types that it may lend.
        if program.seed_names.is_some() && ask.seeds.is_empty() {
            ask = Ask { needs: ask.needs, fault: ask.fault, ..Ask::default() };
        }
        let asks =
            !ask.needs.is_empty() || !ask.borrowed.is_empty() || ask.shoot.is_some() || ask.fault.is_some();
        asks.then_some(ask)
    }
}

impl Program {
    fn fill(&self, ask: &mut Ask, object: &Value) -> Result<(), String> {
        let may_borrow = self.seed_names.is_some();
        (ask.needs, ask.borrowed) =
            run("requires", &self.requires, object, |given| needs(given, may_borrow))?;
        if let Some([labels, disabled]) = &self.as_shoot {
            let labels = run("asShoot.labels", labels, object, |given| {
                serde_json::from_value(given).map_err(|_| "must give a map of strings".to_owned())
            })?;
            let (disabled, _) = run("asShoot.disabled", disabled, object, |given| needs(given, false))?;
            ask.shoot =
                Some(ShootTraits { labels, disabled: disabled.iter().map(Need::folded).collect() }.into());
        }
        Ok(())
    }
}

fn run<T>(
    field: &str,
    expression: &Expression,
    object: &Value,
    read: impl FnOnce(Value) -> Result<T, String>,
) -> Result<T, String> {
    expression.value(object).and_then(read).map_err(|why| format!("{field} {why}"))
}

/// A null field is a missing one, whether or not the kind's schema has had it pruned.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

fn delivered_by(managed_fields: &Value) -> Vec<String> {
    let managers =
        managed_fields.as_array().into_iter().flatten().filter_map(|entry| entry["manager"].as_str());
    let ours: BTreeSet<_> = managers.filter(|manager| manager.starts_with(names::MANAGER_PREFIX)).collect();
    ours.into_iter().map(str::to_owned).collect()
}

/// The items of `list`, and of the lists in it, as `map` inside `map` gives those.
fn items(list: Value, must: &str) -> Result<Vec<Value>, String> {
    let Value::Array(mut open) = list else { return Err(must.to_owned()) };
    let mut all = Vec::new();
    while let Some(item) = open.pop() {
        match item {
            Value::Array(inner) => open.extend(inner),
            item => all.push(item),
        }
    }
    Ok(all)
}

fn distinct<T: Ord>(mut all: Vec<T>) -> Result<Vec<T>, String> {
    all.sort();
    all.dedup();
    all.shrink_to_fit();
    if all.len() > MOST { Err(format!("gives more than {MOST} items")) } else { Ok(all) }
}

fn seed_names(given: Value) -> Result<Vec<String>, String> {
    const MUST: &str = "must give a list of names";
    let names = items(given, MUST)?.into_iter().map(|name| match name {
        Value::String(name) if name.len() <= 253 => Ok(name),
        _ => Err(MUST.to_owned()),
    });
    let mut names = names.collect::<Result<Vec<_>, _>>()?;
    // Many kinds have an empty name until they are scheduled.
    names.retain(|name| !name.is_empty());
    distinct(names)
}

type Borrowed = (String, String);

fn needs(given: Value, may_borrow: bool) -> Result<(Vec<Need>, Vec<Borrowed>), String> {
    let (mut needs, mut borrowed) = (Vec::new(), Vec::new());
    for item in items(given, NEEDS)? {
        let has_two = item.as_object().is_some_and(|fields| fields.len() == 2);
        match (item["kind"].as_str().filter(|_| has_two), item["type"].as_str(), item["typeFrom"].as_str()) {
            (Some(kind), Some(type_), _) => needs.push(checked(Need::new(kind, type_))?),
            (Some(kind), _, Some(other)) if may_borrow && other.contains('/') && other.len() <= 381 => {
                borrowed.push((checked(Need::new(kind, "any"))?.kind, other.to_owned()));
            }
            _ => return Err(NEEDS.to_owned()),
        }
    }
    Ok((distinct(needs)?, distinct(borrowed)?))
}

/// As a Registration's schema has it.
pub(super) fn checked(need: Need) -> Result<Need, String> {
    let Need { kind, type_ } = &need;
    let is_kind = kind.len() <= 63
        && kind.starts_with(|c: char| c.is_ascii_alphabetic())
        && kind.chars().all(|c| c.is_ascii_alphanumeric());
    match (is_kind, (1..=253).contains(&type_.len())) {
        (true, true) => Ok(need),
        (false, _) => Err("gives a kind that is not one word of at most 63 letters and digits".to_owned()),
        (_, false) => Err("gives a type that is empty, or over 253 bytes".to_owned()),
    }
}
