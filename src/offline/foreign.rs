//! Other systems' objects in files: the clusters that a Discovery reads, and the objects that a DemandRule does.

use std::{collections::HashSet, sync::Arc};

use serde_json::{Value, json};
use sower_plan::{
    Index, StoreExt,
    discovery::{self, Cluster, Listed, Place},
    rules::{Ask, Askers, RuleInfo, on_seed},
};
use sower_proto::{DemandRule, Discovery, MetaExt, Reason, Seed, Where, condition::Verdict, names, stalled};

use crate::input::objects::Found;

/// The objects in the files that are of a kind which some rule or Discovery reads.
pub(crate) struct Foreign {
    objects: Vec<Value>,
    /// Where each was read.
    places: HashSet<String>,
}

impl Foreign {
    /// Takes them from `all`, by the rules and Discoveries there and on the `hub`. In a checkout that the hub follows, an
    /// object may be part of an add-on, so one for a seed counts only if it says which.
    pub(crate) fn among(all: &[Found], hub: Option<&Index>, follows_git: bool) -> Self {
        let given = |kind| {
            all.iter().filter(move |it| it.kind() == ("sower.dev", kind)).map(|it| it.object["spec"].clone())
        };
        let rules = hub.iter().flat_map(|hub| hub.rules.all.readable()).map(|it| json!(it.rule.spec));
        let rules: Vec<_> = rules.chain(given(DemandRule::KIND)).collect();
        let discoveries = hub.iter().flat_map(|hub| hub.discoveries.readable()).map(|it| json!(it.spec));
        let systems = discoveries
            .chain(given("Discovery"))
            .filter_map(|spec| serde_json::from_value(spec["from"].clone()).ok());
        let systems: Vec<_> = systems.map(Listed::by).collect();
        let is_read = |Found { object, .. }: &&Found| {
            let is_meant =
                |rule: &Value| !follows_git || rule["where"] != "Seeds" || seed_of(object).is_some();
            rules.iter().any(|rule| is_of(object, &rule["watch"]) && is_meant(rule))
                || systems.iter().any(|listed| is_listed(object, listed))
        };
        let (objects, places) =
            all.iter().filter(is_read).map(|it| (without_nulls(it.object.clone()), it.to_string())).unzip();
        Self { objects, places }
    }

    pub(crate) fn has(&self, item: &Found) -> bool {
        self.places.contains(&item.to_string())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    /// Gives `index` the Seeds of `discovery`, for the `live` objects and those in the files. `default` is the namespace
    /// of those which name none. Returns what it would say of the clusters that get no Seed.
    pub(crate) fn discover(
        &self,
        index: &mut Index,
        discovery: &Discovery,
        live: &[Value],
        default: &str,
    ) -> Vec<Verdict> {
        let (spec, listed) = (&discovery.spec, Listed::by(discovery.spec.from));
        if let Err(why) = spec.selector.check() {
            return vec![stalled!(InvalidSelector, "selector: {why}")];
        }
        let given = self.objects.iter().filter(|object| is_listed(object, &listed)).cloned().filter_map(
            |mut object| {
                if object["metadata"]["namespace"].is_null() {
                    object["metadata"]["namespace"] = default.into();
                }
                Cluster::read(spec, &object)
            },
        );
        let given: Vec<_> = given.collect();
        let mut all: Vec<_> = live.iter().filter_map(|object| Cluster::read(spec, object)).collect();
        all.retain(|cluster| given.iter().all(|it| it.key != cluster.key));
        all.sort_by(|a, b| (&a.created, &a.key).cmp(&(&b.created, &b.key)));
        let selected =
            all.into_iter().chain(given).filter(|it| it.is_selected_by(spec) && it.left_out.is_none());
        let about = |cluster: &Cluster, why: Verdict| why.about(&format!("{} {}", listed.kind, cluster.key));
        selected
            .filter_map(|cluster| add_seed(index, discovery, &cluster).err().map(|why| about(&cluster, why)))
            .collect()
    }

    /// Has its objects ask under the rules of `index`. Each takes the place of the one with its name.
    pub(crate) fn ask(&self, index: &mut Index) {
        for rule in index.rules.all.clone().readable().filter(|rule| rule.reads(Where::Hub)) {
            let mut askers = index.rules.askers_of(rule).cloned().unwrap_or_else(|| Askers::new(rule));
            self.add_to(&mut askers, rule, None);
            index.rules.askers.insert(rule.name().to_owned(), askers);
        }
        for (name, seed) in index.seeds.clone().readable_by_key() {
            let saved = seed.status.as_ref().map(|status| &*status.demand).unwrap_or_default();
            let demand = on_seed::rules(seed, index).into_iter().map(|rule| {
                let mut askers = Askers::new(&rule);
                self.add_to(&mut askers, &rule, Some(name));
                on_seed::sum_up(&rule, &askers, saved.iter().find(|it| it.rule == rule.name()))
            });
            let demand: Vec<_> = demand.collect();
            if demand != saved {
                let mut seed = Seed::clone(seed);
                seed.status.get_or_insert_default().demand = demand;
                index.seeds.insert(name.clone(), Ok(Arc::new(seed)));
            }
        }
    }

    fn add_to(&self, askers: &mut Askers, rule: &RuleInfo, seed: Option<&str>) {
        let (watch, kind) = (&rule.rule.spec.watch, json!(rule.rule.spec.watch));
        let is_there = |object: &&Value| seed.zip(seed_of(object)).is_none_or(|(seed, named)| seed == named);
        for object in self.objects.iter().filter(|object| is_of(object, &kind)).filter(is_there) {
            let metadata = &object["metadata"];
            let key = [&metadata["namespace"], &metadata["name"]]
                .into_iter()
                .filter_map(Value::as_str)
                .collect::<Vec<_>>();
            let ask = match serde_json::from_value(metadata["labels"].clone()) {
                Ok(labels) if watch.selector.matches(Option::as_ref(&labels)) == Ok(true) => {
                    rule.ask(object.clone())
                }
                Ok(_) => None,
                Err(_) => Some(Ask::unreadable("its labels must be strings; put them in quotes")),
            };
            askers.set(&key.join("/"), ask);
        }
    }
}

/// As an API server would store it.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .filter(|it| !it.1.is_null())
            .map(|(key, field)| (key, without_nulls(field)))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

/// The Seed that an object in a file says it is on.
fn seed_of(object: &Value) -> Option<&str> {
    object["metadata"]["annotations"][names::SEED_LABEL].as_str()
}

fn is_of(object: &Value, watch: &Value) -> bool {
    ["apiVersion", "kind"].iter().all(|field| object[field] == watch[field])
}

fn is_listed(object: &Value, listed: &Listed) -> bool {
    let (group, _) = names::split_api_version(object["apiVersion"].as_str().unwrap_or_default());
    (group, object["kind"].as_str()) == (listed.group, Some(listed.kind))
        && listed.labels.split_once('=').is_none_or(|(key, value)| object["metadata"]["labels"][key] == value)
}

/// As if the cluster were up. No cluster is asked, so one that is found twice under two names gets two Seeds.
fn add_seed(index: &mut Index, discovery: &Discovery, cluster: &Cluster) -> Result<(), Verdict> {
    let present = discovery::own_seed(discovery.spec.from, &cluster.key, &cluster.name, index).cloned();
    let name = match &present {
        Some(seed) if discovery::is_kept_by_another(seed, discovery, cluster, index) => return Ok(()),
        Some(seed) => seed.metadata.name().to_owned(),
        None => match discovery::place(&discovery.spec, cluster, None, true, index) {
            Place::New(name) => name,
            Place::Shared(_) | Place::Taken(..) => return Ok(()),
        },
    };
    let seed = discovery::seed(discovery, cluster, &name, present.as_deref(), None)?;
    super::add(index, &Reason::new("Seed", &name), json!(seed))
        .map_err(|why| stalled!(InvalidCluster, "{why}"))
}
