//! Flux's Kustomizations and HelmReleases. Each installation of Flux is followed from its folder, as it would run.

mod charts;
mod dependencies;
mod installations;
mod kustomization;
mod release;
mod sources;
mod substitute;
mod values;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use sower_plan::discovery::seed_name;

use self::dependencies::Names;
pub(super) use self::sources::git_remote;
use super::{
    AddOn, Fleet, Object, add_on::PAUSED, checkout::Remote, kind, name_for, secrets, seeds::Seeds, text,
};
use crate::import::fields::Field;

const KUSTOMIZATION: (&str, &str) = ("kustomize.toolkit.fluxcd.io", "Kustomization");
const HELM_RELEASE: (&str, &str) = ("helm.toolkit.fluxcd.io", "HelmRelease");
/// The namespace of Flux, and the name of the source and the Kustomization that it is bootstrapped with.
const SYSTEM: &str = "flux-system";

/// One installation of Flux, with all that it has applied to its own cluster.
struct Flux {
    /// The Seed of that cluster.
    cluster: String,
    objects: Vec<Applied>,
    /// What each Kustomization has built, by its place in `objects`.
    builds: BTreeMap<usize, Result<Build, String>>,
}

#[derive(Clone, Default)]
struct Applied {
    value: Value,
    place: String,
    /// The Kustomization that has applied it.
    parent: Option<usize>,
    /// The JSON pointers of what has been filled in from a Secret.
    secret_at: Vec<String>,
    /// What must be known to fill it in, and is not.
    lacks: Option<String>,
}

struct Build {
    /// Its folder in the checkout, if it is that of one.
    folder: Option<(Remote, String)>,
    objects: Vec<Applied>,
}

pub(super) fn import(fleet: &mut Fleet, objects: &[Object], seed: &str) {
    let all = installations::find(fleet, objects, seed);
    let reached: BTreeSet<_> =
        all.iter().flat_map(|it| &it.objects).map(|it| (kind(&it.value), it.name())).collect();
    for object in objects.iter().filter(|it| it.kind().0.ends_with(".fluxcd.io")) {
        match object.kind() {
            KUSTOMIZATION | HELM_RELEASE if !reached.contains(&(object.kind(), object.name())) => {
                fleet.report.note(
                    &object.place,
                    "no cluster's folder leads to it, so it is not imported; if \
                     it is in use, import it by its own name",
                );
            }
            ("notification.toolkit.fluxcd.io", _) => {
                fleet.report.note(&object.place, "sower has alerts and webhooks of its own; set those up");
            }
            ("image.toolkit.fluxcd.io", _) => fleet
                .report
                .note(&object.place, "sower writes nothing to Git; keep Flux's image automation running"),
            _ => {}
        }
    }
    for set in objects.iter().filter(|it| it.kind() == ("fluxcd.controlplane.io", "ResourceSet")) {
        let why = "sower expands no ResourceSet; import what it has made, from `kubectl get -o yaml`";
        fleet.report.leave_out(&name_for(set.name()), &set.place, why);
    }
    for flux in &all {
        flux.convert(fleet);
    }
}

impl Applied {
    fn name(&self) -> &str {
        text(&self.value, "/metadata/name")
    }

    fn namespace(&self) -> &str {
        Some(text(&self.value, "/metadata/namespace")).filter(|it| !it.is_empty()).unwrap_or("default")
    }

    fn spec(&self) -> &Value {
        &self.value["spec"]
    }

    /// An error unless all of it is known, and only what is below `secret` comes from a Secret.
    fn check(&self, secret: &[&str]) -> Result<(), String> {
        if let Some(lacks) = &self.lacks {
            return Err(format!(
                "it takes variables from {lacks}, which is not among the files \
                     or is encrypted; import that with it, from `kubectl get -o \
                     yaml`, or an empty one if there is none"
            ));
        }
        match self.secret_at.iter().find(|path| !secret.iter().any(|it| path.starts_with(it))) {
            Some(path) => Err(format!(
                "{path} comes from a Secret, and would be written to Git; take that variable from a ConfigMap"
            )),
            None => Ok(()),
        }
    }

    /// Flux's own programs and objects end with it.
    fn is_of_flux(&self) -> bool {
        let (group, labels) = (kind(&self.value).0, &self.value["metadata"]["labels"]);
        group.ends_with(".fluxcd.io")
            || group == "fluxcd.controlplane.io"
            || (labels["app.kubernetes.io/part-of"] == "flux"
                && labels["app.kubernetes.io/instance"].is_string())
    }

    fn has_mark(&self, key: &str, value: &str) -> bool {
        let key = format!("{}/{key}", KUSTOMIZATION.0);
        ["labels", "annotations"].iter().any(|map| {
            self.value["metadata"][map][&key].as_str().is_some_and(|it| it.eq_ignore_ascii_case(value))
        })
    }
}

impl Flux {
    fn of_kind(&self, wanted: (&str, &str)) -> impl Iterator<Item = (usize, &Applied)> {
        self.objects.iter().enumerate().filter(move |it| kind(&it.1.value) == wanted)
    }

    /// The place of the object of `wanted` kind that `reference` names, as seen from `from`.
    fn place_of(&self, wanted: &str, reference: &Value, from: &Applied) -> Option<usize> {
        let namespace =
            reference["namespace"].as_str().filter(|it| !it.is_empty()).unwrap_or(from.namespace());
        let is_it = |it: &Applied| {
            kind(&it.value).1 == wanted && it.name() == reference["name"] && it.namespace() == namespace
        };
        self.objects.iter().rposition(is_it)
    }

    fn find(&self, wanted: &str, reference: &Value, from: &Applied) -> Option<&Applied> {
        self.place_of(wanted, reference, from).map(|place| &self.objects[place])
    }

    /// The Kustomizations above `object`, the nearest first.
    fn parents<'a>(&'a self, object: &Applied) -> impl Iterator<Item = &'a Applied> + use<'a> {
        let at = |place: Option<usize>| place.map(|it| &self.objects[it]);
        std::iter::successors(at(object.parent), move |it| at(it.parent)).take(self.objects.len())
    }

    /// Whether there is a way to take `object` out of Git after which Flux leaves what it has installed.
    fn is_never_deleted(&self, object: &Applied) -> bool {
        let spares = |it: &Applied| {
            it.spec()["prune"] != true
                || it.spec()["deletionPolicy"] == "Orphan"
                || it.has_mark("prune", "disabled")
        };
        let has_unknown_parent = object.parent.is_none()
            && object.value["metadata"]["labels"][format!("{}/name", KUSTOMIZATION.0)].is_string();
        object.has_mark("prune", "disabled") || has_unknown_parent || self.parents(object).any(spares)
    }

    /// The name of the Secret on the hub for the one that `reference` names. It has `content`.
    fn secret(
        &self,
        fleet: &mut Fleet,
        reference: &Field<'_>,
        from: &Applied,
        content: &str,
    ) -> Result<Option<String>, String> {
        let Some(name) = reference.at("name").text()? else { return Ok(None) };
        let data = secrets::readable(
            self.find("Secret", reference.peek(), from).filter(|it| it.lacks.is_none()).map(|it| &it.value),
        );
        Ok(Some(fleet.secrets.add(name, data, &format!("{content}, as Flux's Secret {name} has"))))
    }

    /// The name of the Seed that `object` delivers to, with the Secret and the key of its kubeconfig unless it is Flux's own.
    fn target<'a>(&self, object: &'a Applied) -> Result<(String, Option<&'a Value>), String> {
        let config = &object.spec()["kubeConfig"];
        let secret = match config["secretRef"]["name"].as_str() {
            _ if config.is_null() => return Ok((self.cluster.clone(), None)),
            name => name
                .ok_or("spec.kubeConfig names no Secret; add its cluster as a Seed, and write its Package")?,
        };
        let own = secret.trim_end_matches("kubeconfig").trim_start_matches("kubeconfig").trim_matches('-');
        let is_used_elsewhere = |it: &Applied| {
            it.spec()["kubeConfig"]["secretRef"]["name"] == secret && it.namespace() != object.namespace()
        };
        let name = match own {
            "" | "cluster" => object.namespace().to_owned(),
            _ if self.objects.iter().any(is_used_elsewhere) => format!("{}-{own}", object.namespace()),
            _ => own.to_owned(),
        };
        Ok((seed_name(&name), Some(&config["secretRef"])))
    }

    /// An add-on for `object`, with what Kustomizations and HelmReleases have in common.
    fn begin(
        &self,
        object: &Applied,
        spec: &Field<'_>,
        name: &str,
        namespace: Option<&str>,
    ) -> Result<AddOn, String> {
        let mut add_on = AddOn::new(Seeds::named(&self.target(object)?.0), name, namespace);
        add_on.is_paused = spec.at("suspend").flag()? == Some(true);
        add_on.notes.extend(add_on.is_paused.then(|| PAUSED.to_owned()));
        if self.is_never_deleted(object) {
            add_on.orphan();
        }
        for dependency in spec.at("dependsOn").items()? {
            add_on.pass_over(
                &dependency.at("readyExpr"),
                "a dependency counts once it is healthy; give that a rule under `health`",
            );
            dependency.take();
        }
        for rule in spec.at("healthCheckExprs").items()? {
            let current = rule.at("current").required_text()?.trim();
            let ready = rule
                .at("inProgress")
                .text()?
                .map_or(current.to_owned(), |it| format!("!({}) && ({current})", it.trim()));
            let mut health = json!({"kind": rule.at("kind").required_text()?, "ready": ready});
            rule.at("failed").text()?.inspect(|it| health["failed"] = it.trim().into());
            rule.at("apiVersion").take();
            add_on.extend("health", [health]);
        }
        for field in ["interval", "retryInterval", "timeout"] {
            add_on.pass_over(
                &spec.at(field),
                "sower watches, and tries again by itself; a Package's `rollout` can set a deadline",
            );
        }
        add_on.pass_over(
            &spec.at("serviceAccountName"),
            "sower has the rights of the Seed's kubeconfig for all add-ons; see who may write Packages",
        );
        spec.at("kubeConfig").take();
        Ok(add_on)
    }

    fn convert(&self, fleet: &mut Fleet) {
        let mut all = BTreeMap::new();
        for (place, release) in self.of_kind(HELM_RELEASE) {
            let name = Self::release_name(release);
            all.insert(
                place,
                (
                    name_for(release.spec()["releaseName"].as_str().unwrap_or(release.name())),
                    self.release(fleet, release, &name),
                ),
            );
        }
        for (place, build) in &self.builds {
            let converted = build
                .as_ref()
                .map_err(Clone::clone)
                .and_then(|build| self.kustomization(fleet, *place, build, &mut all));
            all.extend(converted.transpose().map(|it| (*place, (name_for(self.objects[*place].name()), it))));
        }
        // A Kustomization often has the name of its HelmRelease.
        let releases: Vec<_> =
            all.iter().filter(|it| !self.builds.contains_key(it.0)).map(|it| it.1.0.clone()).collect();
        for (_, (group, add_on)) in
            all.iter_mut().filter(|it| self.builds.contains_key(it.0) && releases.contains(&it.1.0))
        {
            *group = name_for(&format!("{group}-objects"));
            if let Ok(it) = add_on {
                it.name.clone_from(group);
            }
        }
        let names: Names = all
            .iter()
            .filter_map(|(place, it)| {
                Some((*place, it.1.as_ref().map(|it| (it.seeds.clone(), it.name.clone())).ok()?))
            })
            .collect();
        let lost: BTreeSet<_> = all.iter().filter(|it| it.1.1.is_err()).map(|it| *it.0).collect();
        for (place, (group, mut converted)) in all {
            let object = &self.objects[place];
            if let Ok(add_on) = &mut converted {
                self.add_dependencies(place, add_on, &names, &lost);
                self.add_seed(fleet, object);
            }
            fleet.add(&group, &object.place, converted);
        }
    }

    fn add_seed(&self, fleet: &mut Fleet, object: &Applied) {
        let Ok((name, reference)) = self.target(object) else { return };
        let kubeconfig = reference.and_then(|reference| {
            let mut data = secrets::readable(self.find("Secret", reference, object).map(|it| &it.value))?;
            reference["key"]
                .as_str()
                .into_iter()
                .chain(["value", "value.yaml"])
                .find_map(|key| data.remove(key))
        });
        if !fleet.clusters.contains_key(&("Seed", name.clone())) {
            let secret = fleet.secrets.add_kubeconfig(&name, kubeconfig);
            fleet.add_seed(&name, json!({}), json!({"kubeconfig": {"secretName": secret}}));
        }
    }
}
