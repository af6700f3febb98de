//! Sveltos's ClusterProfiles and Profiles.

mod charts;
mod clusters;
mod objects;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    AddOn, Fleet, Named, Object,
    add_on::{PAUSED, REPAIRS_DRIFT},
    items, name_for, patches,
    seeds::Seeds,
    symbol,
    template::{self, Dialect},
    text,
};
use crate::import::fields::Field;

const GROUP: &str = "config.projectsveltos.io";
/// Of two profiles with one release, that of the lower tier has the cluster.
const DEFAULT_TIER: i64 = 100;

struct Sveltos<'a> {
    objects: &'a [Object],
    profiles: Vec<&'a Object>,
}

/// One profile that is being read.
struct Profile<'a> {
    sveltos: &'a Sveltos<'a>,
    object: &'a Object,
}

pub(super) fn import(fleet: &mut Fleet, objects: &[Object]) {
    let profiles =
        objects.iter().filter(|it| matches!(it.kind(), (GROUP, "ClusterProfile" | "Profile"))).collect();
    let sveltos = Sveltos { objects, profiles };
    clusters::add_seeds(fleet, objects, sveltos.profiles.first().copied());
    let each = sveltos.profiles.iter().map(|object| Profile { sveltos: &sveltos, object }.convert(fleet));
    let all: Vec<_> = each.collect::<Vec<_>>().into_iter().zip(&sveltos.profiles).collect();
    let names_of = |profile: &Object| {
        let parts = all.iter().filter(|it| std::ptr::eq(*it.1, profile)).flat_map(|it| &it.0);
        parts.map(|it| it.1.as_ref().ok().map(|add_on| add_on.name.clone())).collect::<Vec<_>>()
    };
    for (parts, object) in &all {
        let profile = Profile { sveltos: &sveltos, object };
        let needed: Vec<_> = profile.dependencies().flat_map(|it| it.map_or(vec![None], names_of)).collect();
        for (group, converted) in parts {
            let mut add_on = match converted {
                Ok(add_on) => add_on.clone(),
                Err(why) => {
                    fleet.add(group, &object.place, Err(why.clone()));
                    continue;
                }
            };
            add_on.extend("dependsOn", needed.iter().flatten().map(|it| json!(it)));
            add_on.notes.extend(needed.contains(&None).then(|| {
                "it no longer waits for a profile that is left out; add \
                 that to `dependsOn` once it is here"
                    .to_owned()
            }));
            match profile.seeds_for(&mut add_on) {
                Ok(all) if all.is_empty() => {
                    fleet.report.note(&object.place, "it selects no cluster, so it is not imported");
                }
                Ok(all) => all
                    .into_iter()
                    .for_each(|seeds| fleet.add(group, &object.place, Ok(AddOn { seeds, ..add_on.clone() }))),
                Err(why) => fleet.add(group, &object.place, Err(why)),
            }
        }
    }
    for object in objects.iter().filter(|it| it.kind().0.ends_with(".projectsveltos.io")) {
        let why = match object.kind().1 {
            "EventTrigger" => {
                "sower has no event triggers; a DemandRule installs an add-on where an object asks for it"
            }
            "ClusterPromotion" => {
                "sower reads no ClusterPromotion; import the profiles that it \
                     has made, and give their Packages waves"
            }
            "RoleRequest" => "sower grants no roles by request; put them into a Package",
            "Classifier" => {
                fleet.report.note(
                    &object.place,
                    "sower sets no labels by itself, so those that it has set stay as \
                     they are; a DemandRule can follow a seed's objects",
                );
                continue;
            }
            "ClusterProfile" | "Profile" | "SveltosCluster" | "ClusterSummary" => continue,
            _ => {
                fleet.report.note(
                    &object.place,
                    "sower has nothing like this kind; check that you do not rely on it",
                );
                continue;
            }
        };
        fleet.report.leave_out(&name_for(object.name()), &object.place, why);
    }
}

/// `text` with the cluster's name, labels and annotations.
fn fill(text: &str) -> Result<String, String> {
    let mut metadata = template::any_metadata();
    (metadata["name"], metadata["namespace"]) =
        (symbol::of("name").into(), symbol::of(&format!("labels.{}", clusters::NAMESPACE_LABEL)).into());
    let cluster = template::partial(json!({"metadata": template::partial(metadata)}));
    template::render(text, &template::partial(json!({"Cluster": cluster})), Dialect::Go { is_strict: true })
}

impl<'a> Profile<'a> {
    fn spec(&self) -> &'a Value {
        &self.object.value["spec"]
    }

    /// A Profile sees only its own namespace.
    fn namespace(&self) -> Option<&'a str> {
        Some(self.object.namespace())
            .filter(|_| self.object.kind().1 == "Profile")
            .map(|it| if it.is_empty() { "default" } else { it })
    }

    fn others(&self) -> impl Iterator<Item = Self> + use<'a> {
        let sveltos = self.sveltos;
        sveltos.profiles.iter().map(move |object| Self { sveltos, object })
    }

    /// `None` for one that is not among the files.
    fn dependencies(&self) -> impl Iterator<Item = Option<&'a Object>> {
        let named = |name: &Value| {
            self.others().find(|it| it.object.name() == *name && it.namespace() == self.namespace())
        };
        items(&self.spec()["dependsOn"]).map(move |name| Some(named(name)?.object))
    }

    /// The clusters that it selects itself. No selector means none.
    fn own_seeds(&self) -> Result<Vec<Seeds>, String> {
        if !self.spec()["setRefs"].is_null() {
            return Err(
                "spec.setRefs: sower has no sets of clusters here; use a Placement and an Assignment"
                    .to_owned(),
            );
        }
        let selected = Seeds::parse(&self.spec()["clusterSelector"])?.filter(|it| *it != Seeds::default());
        let named = items(&self.spec()["clusterRefs"])
            .map(|it| clusters::named(text(it, "/namespace"), text(it, "/name")));
        let within =
            self.namespace().map(|it| Seeds::labelled(clusters::NAMESPACE_LABEL, it)).unwrap_or_default();
        Ok(selected.into_iter().chain(named).filter_map(|it| it.and(&within)).collect())
    }

    /// Sveltos also installs a profile wherever one that depends on it is.
    fn seeds(&self) -> Result<Vec<Seeds>, String> {
        let (mut open, mut seen, mut all) = (vec![self.object], BTreeSet::new(), Vec::<Seeds>::new());
        while let Some(object) = open.pop() {
            if seen.insert(&object.place) {
                for seeds in (Self { object, sveltos: self.sveltos }).own_seeds()? {
                    all.extend(all.clone().iter().fold(vec![seeds], without));
                }
                open.extend(
                    self.others()
                        .filter(|it| it.dependencies().flatten().any(|needed| std::ptr::eq(needed, object)))
                        .map(|it| it.object),
                );
            }
        }
        Ok(Seeds::union(all))
    }

    /// Those of its seeds on which no profile of a lower tier has the release of `add_on`.
    fn seeds_for(&self, add_on: &mut AddOn) -> Result<Vec<Seeds>, String> {
        let tier = |it: &Self| it.spec()["tier"].as_i64().unwrap_or(DEFAULT_TIER);
        let is_same = |chart: &Value| {
            chart["releaseName"] == *add_on.name
                && chart["releaseNamespace"].as_str() == add_on.namespace.as_deref()
        };
        let rivals: Vec<_> = self
            .others()
            .filter(|it| {
                !std::ptr::eq(it.object, self.object) && items(&it.spec()["helmCharts"]).any(is_same)
            })
            .collect();
        let mut seeds = self.seeds()?;
        for rival in rivals {
            let theirs = rival.seeds()?;
            if tier(&rival) < tier(self) {
                seeds = theirs.iter().fold(seeds, without);
            } else if tier(&rival) == tier(self)
                && theirs.iter().any(|it| seeds.iter().any(|own| own.and(it).is_some()))
            {
                let (name, fix) = (rival.object.name(), "if `sower plan` finds one, narrow a selector");
                add_on.notes.push(format!(
                    "on a cluster that profile {name} selects too, Sveltos keeps the \
                     first to come, and sower stalls both; {fix}"
                ));
            }
        }
        Ok(seeds)
    }

    /// Its add-ons, each with what it is called.
    fn convert(&self, fleet: &mut Fleet) -> Vec<Named<AddOn>> {
        let (root, name) = (Field::root(&self.object.value), self.object.name());
        let spec = root.at("spec");
        let read = |fleet: &mut Fleet| {
            let shared = read_policies(&spec)?;
            let mut all = self.read_charts(fleet, &spec, &shared)?;
            let is_alone = all.is_empty();
            for (place, converted) in self.read_objects(fleet, &spec, &shared)?.into_iter().enumerate() {
                let suffix = if place > 0 { format!("-{}", place + 1) } else { String::new() };
                let name = name_for(&format!("{name}{}{suffix}", if is_alone { "" } else { "-objects" }));
                all.push((name.clone(), converted.map(|it| AddOn { name, ..it })));
            }
            for field in [
                "apiVersion",
                "kind",
                "metadata",
                "status",
                "spec.clusterSelector",
                "spec.clusterRefs",
                "spec.setRefs",
                "spec.dependsOn",
                "spec.tier",
            ] {
                root.at(field).take();
            }
            let mut rest = AddOn::default();
            rest.note_unread(&root, &["spec"])?;
            all.iter_mut()
                .flat_map(|it| &mut it.1)
                .for_each(|it| it.notes.extend(rest.notes.iter().cloned()));
            Ok::<_, String>(all)
        };
        read(fleet).unwrap_or_else(|why| vec![(name.to_owned(), Err(why))])
    }

    /// The ConfigMap, the Secret or the source that `reference` names, if it is among the files.
    fn find(&self, reference: &Value) -> Result<&'a Object, String> {
        let (kind, name) = (text(reference, "/kind"), text(reference, "/name"));
        let namespace = self.namespace().unwrap_or(text(reference, "/namespace"));
        if namespace.is_empty() || name.contains("{{") || namespace.contains("{{") {
            return Err(format!(
                "each cluster may have its own {kind} {name}; give the reference a fixed name and namespace"
            ));
        }
        let is_it = |it: &&Object| {
            it.kind().1 == kind && it.name() == name && [namespace, ""].contains(&it.namespace())
        };
        self.sveltos.objects.iter().find(is_it).ok_or_else(|| {
            format!(
                "{kind} {namespace}/{name} is not among the files; import it too, from \
                     `kubectl get -o yaml`, or an empty one if it is optional"
            )
        })
    }
}

fn without(all: Vec<Seeds>, other: &Seeds) -> Vec<Seeds> {
    all.into_iter().flat_map(|it| it.without(other)).collect()
}

/// What all add-ons of a profile share.
fn read_policies(spec: &Field<'_>) -> Result<AddOn, String> {
    let mut add_on = AddOn::new(Seeds::default(), "", None);
    match spec.at("syncMode").text()?.unwrap_or("Continuous") {
        "ContinuousWithDriftDetection" => {}
        "Continuous" => add_on.notes.push(REPAIRS_DRIFT.to_owned()),
        "OneTime" => {
            add_on.is_paused = true;
            add_on.notes.extend([PAUSED, REPAIRS_DRIFT].map(str::to_owned));
        }
        other => {
            return Err(format!(
                "with the syncMode {other} it installs nothing, and sower would; `sower plan` is the dry run"
            ));
        }
    }
    if spec.at("stopMatchingBehavior").text()? == Some("LeavePolicies") {
        add_on.orphan();
    }
    let most = spec.at("maxUpdate").take();
    if !most.is_null() && *most != 0 {
        add_on.spec["rollout"] = json!({"waves": [{"maxConcurrent": most}], "onFailure": "Pause"});
    }
    for entry in spec.at("patches").items()? {
        let mut filled = entry.take().clone();
        symbol::each_text(&mut filled, &mut fill)?;
        // A patch of the profile may be for another of its add-ons.
        let each = patches::convert(&Field::root(&filled))?.into_iter().map(|mut it| {
            it["optional"] = true.into();
            it
        });
        add_on.extend("patches", each);
    }
    for map in ["Labels", "Annotations"] {
        let extra = spec.at(&format!("extra{map}"));
        if extra.is_set() {
            let patch = json!({"metadata": {map.to_lowercase(): extra.map()?}});
            add_on.extend("patches", [json!({"target": {"labelSelector": ""}, "patch": patch})]);
        }
    }
    let ignored =
        spec.at("driftExclusions").items()?.iter().map(patches::ignored).collect::<Result<Vec<_>, _>>()?;
    add_on.extend("ignore", ignored);
    for (field, advice) in [
        ("validateHealths", "sower checks each object; write a script as a rule in CEL, under `health`"),
        (
            "reloader",
            "sower rolls a workload when a ConfigMap or Secret of its own add-on changes; nothing is to be done",
        ),
        (
            "continueOnConflict",
            "each add-on goes its own way, except for `dependsOn`; take out what should not wait",
        ),
        (
            "continueOnError",
            "each add-on goes its own way, except for `dependsOn`; take out what should not wait",
        ),
        ("maxConsecutiveFailures", "sower tries again without end; nothing is to be done"),
        ("templateResourceRefs", "no template that was carried over reads them; nothing is to be done"),
    ] {
        add_on.pass_over(&spec.at(field), advice);
    }
    Ok(add_on)
}
