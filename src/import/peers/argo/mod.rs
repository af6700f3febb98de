//! Argo CD's Applications and ApplicationSets.

mod application;
mod clusters;
mod folder;
mod generators;
mod helm;
mod policy;
mod repositories;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use self::{
    application::{Application, Converted},
    clusters::Clusters,
    generators::{Case, Generators},
};
use super::{
    AddOn, Fleet, Named, Object, items, merge, name_for,
    seeds::Seeds,
    symbol,
    template::{self, Dialect},
    text,
};
use crate::import::fields::Field;

const GROUP: &str = "argoproj.io";

/// All that a conversion may look at.
struct Argo<'a> {
    objects: &'a [Object],
    clusters: Clusters,
}

pub(super) fn import(fleet: &mut Fleet, objects: &[Object]) {
    let argo = Argo { objects, clusters: Clusters::among(objects) };
    let of = |kind| objects.iter().filter(move |it| it.kind() == (GROUP, kind));
    let is_made_by = |application: &Object, set: &Object| {
        items(&application.value["metadata"]["ownerReferences"])
            .any(|it| it["kind"] == "ApplicationSet" && it["name"] == set.name())
    };
    let (before, mut covering) = (fleet.add_ons.len(), Vec::new());
    for set in of("ApplicationSet") {
        let all = argo.set(fleet, set);
        if all.iter().any(|it| it.1.is_err()) && of("Application").any(|it| is_made_by(it, set)) {
            fleet.report.note(
                &set.place,
                "sower cannot follow it, and has imported the Applications \
                 that it has made; a new cluster gets none",
            );
            continue;
        }
        let is_one = all.iter().map(|it| &it.0).collect::<BTreeSet<_>>().len() == 1;
        for (name, it) in all {
            add(fleet, if is_one { set.name() } else { &name }, &set.place, it);
        }
        covering.push(set);
    }
    for object in of("Application").filter(|it| !covering.iter().any(|set| is_made_by(it, set))) {
        let application = Application { argo: &argo, object: &object.value, seeds: None, set: None };
        let converted = application.convert(fleet);
        add(fleet, &application.group(), &object.place, converted);
    }
    for project in of("AppProject") {
        let advice = "sower has no projects; the hub's RBAC says who may change what, and a \
             Seed's `maintenance` takes the place of sync windows";
        fleet.report.note(&project.place, advice);
    }
    argo.clusters.add_seeds(fleet, before);
}

fn add(fleet: &mut Fleet, group: &str, place: &str, converted: Result<Converted, String>) {
    match converted {
        Ok(Converted::Nothing(why)) => fleet.report.note(place, &why),
        Ok(Converted::AddOns(all)) => all.into_iter().for_each(|it| fleet.add(group, place, Ok(it))),
        Err(why) => fleet.add(group, place, Err(why)),
    }
}

impl Argo<'_> {
    /// What each Application of `set` becomes, with the name of its add-on.
    ///
    /// It is first tried for any cluster, so that the result holds for new ones too. Failing that, the clusters among the
    /// files are filled in one by one.
    fn set(&self, fleet: &mut Fleet, set: &Object) -> Vec<Named<Converted>> {
        let whole =
            |all: Result<_, String>| all.unwrap_or_else(|why| vec![(set.name().to_owned(), Err(why))]);
        let general = whole(self.expand(fleet, &set.value, false));
        let Some(why) =
            general.iter().find_map(|it| it.1.as_ref().err()).filter(|_| self.clusters.are_given())
        else {
            return general;
        };
        let mut each = whole(self.expand(fleet, &set.value, true));
        let failures = |all: &[(String, Result<_, _>)]| all.iter().all(|it| it.1.is_err());
        if each.iter().any(|it| it.1.is_err()) && !failures(&general) {
            return general;
        }
        let note = format!(
            "it is written out for the clusters among the files, and a new one does not get it, because {why}"
        );
        add_ons(&mut each).for_each(|it| it.notes.push(note.clone()));
        each
    }

    fn expand(
        &self,
        fleet: &mut Fleet,
        set: &Value,
        one_by_one: bool,
    ) -> Result<Vec<Named<Converted>>, String> {
        let (root, mut shared) = (Field::root(set), AddOn::default());
        let spec = root.at("spec");
        let is_strict = spec.at("goTemplateOptions").texts()?.contains(&"missingkey=error");
        let dialect = if spec.at("goTemplate").flag()? == Some(true) {
            Dialect::Go { is_strict }
        } else {
            Dialect::Plain
        };
        let mut generators =
            Generators { argo: self, git: &fleet.git, dialect, one_by_one, notes: Vec::new() };
        let mut cases = Vec::new();
        for generator in items(spec.at("generators").take()) {
            let mut template = spec.at("template").take().clone();
            super::entries(generator)
                .filter(|it| it.1["template"].is_object())
                .for_each(|it| merge(&mut template, &said(&it.1["template"])));
            cases.extend(generators.run(generator, 0)?.into_iter().map(|case| (case, template.clone())));
        }
        shared.notes = generators.notes;
        let mut rendered = Vec::new();
        for (Case { seeds, params }, template) in cases {
            let mut object = template::render_all(&template, &params, dialect)?;
            if let Some(patch) = spec.at("templatePatch").text()? {
                let patches = symbol::documents(&template::render(patch, &params, dialect)?);
                patches
                    .map_err(|why| format!("spec.templatePatch: {why}"))?
                    .iter()
                    .for_each(|it| merge(&mut object, it));
            }
            rendered.push((object, seeds));
        }
        if rendered.is_empty() {
            return Ok(vec![(
                String::new(),
                Ok(Converted::Nothing("its generators give no Application".to_owned())),
            )]);
        }
        let applications: Vec<_> = rendered
            .iter()
            .map(|(object, seeds)| Application { argo: self, object, seeds: seeds.as_ref(), set: Some(set) })
            .collect();
        let rollout = policy::rollout(&spec.at("strategy"), &applications, &mut shared)?;
        for field in [
            "apiVersion",
            "kind",
            "metadata",
            "status",
            "spec.template",
            "spec.templatePatch",
            "spec.applyNestedSelectors",
        ] {
            root.at(field).take();
        }
        spec.at("syncPolicy.preserveResourcesOnDeletion").flag()?;
        spec.at("syncPolicy.applicationsSync").text()?;
        for field in ["ignoreApplicationDifferences", "preservedFields"] {
            shared.pass_over(
                &spec.at(field),
                "what was changed on an Application by hand is lost; use `sower pin` or a Seed's overrides",
            );
        }
        shared.note_unread(&root, &[])?;

        let mut all: Vec<_> = applications.iter().map(|it| (it.group(), it.convert(fleet))).collect();
        excuse_unfilled(&applications, &mut all);
        for add_on in add_ons(&mut all) {
            add_on.notes.extend(shared.notes.iter().cloned());
            if let Some(it) = &rollout {
                add_on.spec["rollout"] = it.clone();
            }
        }
        Ok(all)
    }
}

/// Where a merge gives a value to some clusters only, the others keep `{{values.x}}`. If that is no YAML, Argo CD fails there too.
fn excuse_unfilled(applications: &[Application<'_>], all: &mut [Named<Converted>]) {
    let has_good = all.iter().any(|it| it.1.is_ok());
    for (application, (_, converted)) in applications.iter().zip(all) {
        let is_unfilled = application.object.to_string().contains("{{values.");
        if has_good && is_unfilled && converted.as_ref().is_err_and(|why| why.contains("it is not YAML")) {
            let seeds = application.seeds.cloned().unwrap_or_default();
            let why = format!(
                "Argo CD cannot render it for clusters with {seeds}, as a value \
                     is missing; they do not get it here either"
            );
            *converted = Ok(Converted::Nothing(why));
        }
    }
}

fn add_ons(all: &mut [Named<Converted>]) -> impl Iterator<Item = &mut AddOn> {
    all.iter_mut().flat_map(|it| match &mut it.1 {
        Ok(Converted::AddOns(add_ons)) => add_ons.as_mut_slice(),
        _ => &mut [],
    })
}

/// A generator's own template without its blanks, which an API server fills in and which override nothing.
fn said(template: &Value) -> Value {
    let Value::Object(fields) = template else { return template.clone() };
    let all = fields.iter().map(|(key, it)| (key.clone(), said(it)));
    Value::Object(all.filter(|it| ![json!(null), json!(""), json!({})].contains(&it.1)).collect())
}

impl Application<'_> {
    /// What its add-on is called, whichever cluster it is for.
    fn group(&self) -> String {
        let spec = &self.object["spec"];
        let release = items(&spec["sources"])
            .chain([&spec["source"]])
            .find_map(|it| it["helm"]["releaseName"].as_str());
        let name = format!("-{}-", name_for(release.unwrap_or(text(self.object, "/metadata/name"))));
        let cluster = self.destination().ok().as_ref().and_then(Seeds::name).map(|it| format!("-{it}-"));
        name_for(&cluster.filter(|it| *it != name).map_or(name.clone(), |it| name.replace(&it, "-")))
    }
}
