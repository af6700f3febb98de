//! Other systems' objects in files: the clusters that a Discovery reads, and the objects that a DemandRule does.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use serde_json::{Value, json};
use sower_plan::{
    Index, StoreExt,
    discovery::{self, Access, Cluster, Discovered, Findings, Listed, Place},
    rules::{Ask, Askers, RuleInfo, on_seed},
};
use sower_proto::{
    DemandRule, Discovery, MetaExt, Reason, Seed, Where,
    condition::{Phase, Verdict},
    names, ready, stalled,
};

use super::outcome::Outcome;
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
            all.iter().filter(is_read).map(|it| (it.object.clone(), it.to_string())).unzip();
        Self { objects, places }
    }

    pub(crate) fn has(&self, item: &Found) -> bool {
        self.places.contains(&item.to_string())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    /// Gives `index` the Seeds of `discovery`, for the `live` objects and those in the files. `default` is the namespace
    /// of those which name none. Returns what it would say of the clusters that get no Seed: a fault, or with `Ready` a note.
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
        let about = |cluster: &Cluster, why: Verdict| why.about(&format!("{} {}", listed.kind, cluster.key));
        let (mut given, mut said) = (Vec::new(), Vec::new());
        for mut object in self.objects.iter().filter(|object| is_listed(object, &listed)).cloned() {
            if object["metadata"]["namespace"].is_null() {
                object["metadata"]["namespace"] = default.into();
            }
            let Some(cluster) = Cluster::read(spec, &object) else { continue };
            match super::check_metadata(&object) {
                Err(why) => said.push(about(&cluster, stalled!(InvalidCluster, "{why}"))),
                Ok(()) if cluster.is_selected_by(spec) => given.push(cluster),
                Ok(()) => said.push(about(&cluster, ready!(Discovered, "it is not selected"))),
            }
        }
        let mut all: Vec<_> = live.iter().filter_map(|object| Cluster::read(spec, object)).collect();
        all.retain(|cluster| cluster.is_selected_by(spec) && given.iter().all(|it| it.key != cluster.key));
        all.sort_by(|a, b| (&a.created, &a.key).cmp(&(&b.created, &b.key)));
        for cluster in all.into_iter().chain(given) {
            said.extend(add_seed(index, discovery, &cluster).err().map(|why| about(&cluster, why)));
        }
        said
    }

    /// Has its objects ask under the rules of `index`. Unless that `is_whole`, a seed has objects that the files lack.
    /// Returns notes.
    pub(crate) fn ask(&self, index: &mut Index, is_whole: bool) -> Vec<String> {
        let mut notes = BTreeSet::new();
        for rule in index.rules.all.clone().readable().filter(|rule| rule.reads(Where::Hub)) {
            let mut askers = index.rules.askers_of(rule).cloned().unwrap_or_else(|| Askers::new(rule));
            self.add_to(&mut askers, rule, None);
            index.rules.askers.insert(rule.name().to_owned(), askers);
            let watch = json!(rule.rule.spec.watch);
            if self.objects.iter().any(|it| is_of(it, &watch) && it["metadata"]["namespace"].is_null()) {
                let kind = &rule.rule.spec.watch.kind;
                notes.insert(format!(
                    "a {kind} that names no namespace counts as one of a kind that has none"
                ));
            }
        }
        let registered = on_seed::registered(index);
        for (name, seed) in index.seeds.clone().readable_by_key() {
            let saved = seed.status.as_ref().map(|status| &*status.demand).unwrap_or_default();
            let demand = on_seed::rules(seed, index).into_iter().filter_map(|rule| {
                let (mut askers, reason) = (Askers::new(&rule), Reason::new(DemandRule::KIND, rule.name()));
                self.add_to(&mut askers, &rule, Some(name));
                let saved = saved.iter().find(|it| it.rule == rule.name());
                // What it has asked for before stays until the seed has been read.
                let has_asked =
                    || index.installations.on(name).readable().any(|it| it.spec.reasons.contains(&reason));
                (is_whole || saved.is_some() || !has_asked())
                    .then(|| on_seed::sum_up(&rule, &askers, &registered, saved))
            });
            let demand: Vec<_> = demand.collect();
            if demand != saved {
                let mut seed = Seed::clone(seed);
                seed.status.get_or_insert_default().demand = demand;
                index.seeds.put(name, seed);
            }
        }
        Vec::from_iter(notes)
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
    match (cluster.left_out, &cluster.access) {
        (Some(why), _) => return Err(ready!(Discovered, "{why}, so it gets no Seed")),
        (_, Access::Faulty(why)) if cluster.waits.is_none() => return Err(stalled!(InvalidCluster, "{why}")),
        _ => {}
    }
    let present = discovery::own_seed(discovery.spec.from, &cluster.key, &cluster.name, index).cloned();
    let name = match &present {
        Some(seed) if discovery::is_kept_by_another(seed, discovery, cluster, index) => return Ok(()),
        Some(seed) => seed.metadata.name().to_owned(),
        None => match discovery::place(&discovery.spec, cluster, None, true, index) {
            Place::New(name) => name,
            Place::Shared(_) => return Ok(()),
            Place::Taken(seed, _) => {
                return Err(ready!(Discovered, "Seed {seed} has its name, and counts as its Seed"));
            }
        },
    };
    let seed = discovery::seed(discovery, cluster, &name, present.as_deref(), &Findings::default())?;
    let was_another_s =
        |it: &&Arc<Seed>| Discovered::keeper(&it.metadata) != discovery.metadata.name.as_deref();
    if present.iter().filter(was_another_s).any(|it| discovery::takes_away(it, &seed)) {
        return Err(ready!(Discovered, "Seed {name} was another Discovery's, and stays as it is"));
    }
    super::add(index, &Reason::new("Seed", &name), json!(seed))
        .map_err(|why| stalled!(InvalidCluster, "{why}"))
}

/// What the Discoveries and rules of a plan have to say.
#[derive(Default)]
pub(crate) struct Remarks {
    faults: Vec<(Reason, Verdict)>,
    pub(crate) notes: Vec<String>,
}

impl Remarks {
    pub(crate) fn add(&mut self, discovery: &str, said: Vec<Verdict>) {
        let (notes, faults): (Vec<_>, Vec<_>) = said.into_iter().partition(|it| it.phase == Phase::Ready);
        self.notes.extend(notes.iter().map(|note| format!("Discovery {discovery}: {}", note.message)));
        self.faults.extend(faults.into_iter().map(|why| (Reason::new("Discovery", discovery), why)));
    }

    pub(crate) fn add_faults_to(&self, outcome: &mut Outcome) {
        self.faults.iter().for_each(|(of, why)| outcome.add_problem(of.clone(), None, why.clone()));
    }
}
