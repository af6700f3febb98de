//! Turns a fleet of Argo CD, Flux or Sveltos into sower's objects.
//!
//! ```text
//! files ──scan──> objects ──argo, flux, sveltos──> add-ons ──layout──> Packages and Configurations
//! ```
//!
//! Each tool's module follows that tool's rules, and gives an [`AddOn`] for each set of seeds that get the same. An error
//! there leaves out one add-on, and says why.

mod add_on;
mod argo;
mod checkout;
mod flux;
mod layout;
mod manifests;
mod overlays;
mod patches;
mod report;
mod scan;
mod secrets;
mod seeds;
mod sveltos;
mod symbol;
mod template;

use std::{collections::BTreeMap, path::PathBuf};

use serde_json::{Value, json};
use sower_proto::names;

pub(crate) use self::report::Report;
use self::{add_on::AddOn, checkout::Git, scan::Object, secrets::Secrets};
use crate::{
    input::objects::{File, Found},
    offline::API_VERSION,
};

pub(crate) struct Options<'a> {
    /// What the user has named.
    pub(crate) paths: &'a [PathBuf],
    /// Where the checkout is served.
    pub(crate) served_at: Option<&'a str>,
    /// The Seed for objects of Flux that belong to no other.
    pub(crate) seed: &'a str,
    pub(crate) sower_ns: &'a str,
}

#[derive(Default)]
pub(crate) struct Imported {
    /// By their paths in the folder for Git.
    pub(crate) files: BTreeMap<String, Vec<Value>>,
    pub(crate) credentials: Vec<Value>,
    pub(crate) report: Report,
}

/// What has come of an object, after the name of its add-on.
type Named<T> = (String, Result<T, String>);

/// A fleet in the making.
struct Fleet {
    git: Git,
    secrets: Secrets,
    add_ons: Vec<AddOn>,
    /// Seeds and Discoveries, by kind and name.
    clusters: BTreeMap<(&'static str, String), Value>,
    report: Report,
}

/// The objects in `files`, and what those of the three tools become, if there are any.
pub(crate) fn import(
    files: &[File],
    options: &Options<'_>,
) -> anyhow::Result<(Vec<Found>, Option<Imported>)> {
    if !files.iter().any(scan::mentions_a_tool) {
        let all = files.iter().map(File::objects).collect::<anyhow::Result<Vec<_>>>()?;
        return Ok((all.into_iter().flatten().collect(), None));
    }
    let (mut git, mut report) = (Git::open(options)?, Report::default());
    let (found, objects) = scan::objects(files, &git, &mut report)?;
    git.learn_urls(&objects);
    let secrets = Secrets::new(options.sower_ns);
    let mut fleet = Fleet { git, secrets, add_ons: Vec::new(), clusters: BTreeMap::new(), report };
    flux::import(&mut fleet, &objects, options.seed);
    let built = scan::built(&objects, &fleet.git, &mut fleet.report);
    argo::import(&mut fleet, &built);
    sveltos::import(&mut fleet, &built);
    let imported = layout::files(fleet)?;
    Ok((found, Some(imported).filter(|it| !it.files.is_empty() || !it.report.lines().is_empty())))
}

impl Fleet {
    /// Takes what has come of the object at `place`. `group` is what the add-on is called.
    fn add(&mut self, group: &str, place: &str, converted: Result<AddOn, String>) {
        match converted {
            Ok(add_on) => {
                self.add_ons.push(AddOn { group: name_for(group), place: place.to_owned(), ..add_on });
            }
            Err(why) => self.report.leave_out(&name_for(group), place, &why),
        }
    }

    /// Adds the Seed `name`, which Configurations can select by that. Removing it uninstalls nothing.
    fn add_seed(&mut self, name: &str, mut labels: Value, mut spec: Value) {
        (labels[names::CLUSTER_LABEL], spec["deletionPolicy"]) = (name.into(), "Orphan".into());
        let mut seed = object("Seed", name, &spec);
        seed["metadata"]["labels"] = labels;
        self.clusters.entry(("Seed", name.to_owned())).or_insert(seed);
    }
}

fn object(kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// A name for one of sower's objects, without what in `text` differs from seed to seed.
fn name_for(text: &str) -> String {
    let fixed = symbol::replace(text, |_| String::new());
    let words = fixed.split(|it: char| !it.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("-");
    sower_plan::discovery::seed_name(if name.is_empty() { "add-on" } else { &name })
}

/// `name`, or if that `is_taken`, the first such name with a number that is not.
fn unique(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2..).map(|number| name_for(&format!("{name}-{number}")));
    [name_for(name)].into_iter().chain(numbered).find(|it| !is_taken(it)).unwrap_or_default()
}

fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

/// The API group and the kind of `object`.
fn kind(object: &Value) -> (&str, &str) {
    (names::split_api_version(text(object, "/apiVersion")).0, text(object, "/kind"))
}

/// Lays `over` on `base`. Maps are merged, and all else is replaced.
fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, over) => *base = over.clone(),
    }
}
