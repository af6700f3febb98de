//! Builds a Kustomization as Flux does, and makes an add-on of what in it is not Flux's own.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Applied, Build, Flux, HELM_RELEASE, SYSTEM, substitute::Variables};
use crate::import::{
    fields::Field,
    peers::{
        AddOn, Fleet, Named,
        checkout::{Files, below, join},
        entries, items, kind,
        manifests::{self, append, kustomization_in},
        merge, name_for, text,
    },
};

/// What Flux makes a kustomization of, for a folder that has none: its YAML files, and each folder below that has one.
fn resources(files: &Files, folder: &str) -> Vec<Value> {
    let listed = below(files, folder).filter_map(|(path, _)| {
        let mut above = path.match_indices('/').map(|(at, _)| &path[..at]);
        let built = above.find(|it| join(folder, it).is_ok_and(|it| kustomization_in(files, &it).is_some()));
        built.or(Some(path).filter(|it| matches!(it.rsplit_once('.'), Some((_, "yaml" | "yml")))))
    });
    listed.collect::<BTreeSet<_>>().into_iter().map(Value::from).collect()
}

impl Flux {
    pub(super) fn has_inputs(&self, object: &Applied) -> bool {
        let mut variables = items(&object.spec()["postBuild"]["substituteFrom"]);
        self.has_source(object) && variables.all(|it| self.find(text(it, "/kind"), it, object).is_some())
    }

    pub(super) fn build(&self, fleet: &mut Fleet, object: &Applied) -> Result<Build, String> {
        object.check(&["/spec/postBuild/substitute/"])?;
        let (spec, path) = (object.spec(), join("", text(object.spec(), "/path"))?);
        let artifact = match self.artifact(fleet, &spec["sourceRef"], object, &path) {
            // A cluster's own objects say what it has applied, and those may be among the files.
            Err(_) if has_only_flux_objects(object) => {
                return Ok(Build { folder: None, objects: Vec::new() });
            }
            artifact => artifact?,
        };
        if below(&artifact.files, &path).next().is_none() {
            return Err(format!("its source has no folder {path}"));
        }
        let built = manifests::build(&fleet.git, &artifact.files, &path, |own| {
            if kustomization_in(&artifact.files, &path).is_none() {
                own["resources"] = resources(&artifact.files, &path).into();
            }
            for (from, to) in
                [("targetNamespace", "namespace"), ("namePrefix", "namePrefix"), ("nameSuffix", "nameSuffix")]
            {
                spec[from].as_str().filter(|it| !it.is_empty()).inspect(|it| own[to] = (*it).into());
            }
            let older = items(&spec["patchesStrategicMerge"]).map(|it| json!({"patch": it.to_string()}));
            let older = older.chain(
                items(&spec["patchesJson6902"])
                    .map(|it| json!({"target": it["target"], "patch": it["patch"].to_string()})),
            );
            append(own, "patches", items(&spec["patches"]).cloned().chain(older).collect());
            let is_there = |it: &&Value| {
                join(&path, it.as_str().unwrap_or_default())
                    .is_ok_and(|it| below(&artifact.files, &it).next().is_some())
            };
            append(
                own,
                "components",
                items(&spec["components"])
                    .filter(|it| spec["ignoreMissingComponents"] != true || is_there(it))
                    .cloned()
                    .collect(),
            );
            if let Some(Value::Array(images)) = own.get_mut("images") {
                images.retain(|it| items(&spec["images"]).all(|new| new["name"] != it["name"]));
            }
            append(own, "images", items(&spec["images"]).cloned().collect());
        })?;
        let variables = Variables::of(self, object)?;
        let each = built.into_iter().map(|value| {
            let mut applied = variables.fill(value)?;
            entries(&spec["commonMetadata"])
                .for_each(|(map, more)| merge(&mut applied.value["metadata"][map], more));
            Ok(applied)
        });
        Ok(Build { folder: artifact.folder(&path), objects: each.collect::<Result<_, String>>()? })
    }

    /// Whether a Flux object reads `object`, a Secret or a ConfigMap, and no other object names it.
    fn is_input(&self, object: &Applied) -> bool {
        let name = Value::from(object.name()).to_string();
        let names_it = |it: &Applied| it.spec().to_string().contains(&name);
        let is_in_values = |it: &Applied| it.spec()["values"].to_string().contains(object.name());
        let is_used_by = |it: &Applied| {
            !it.is_of_flux()
                && entries(&it.value)
                    .any(|(key, field)| key != "metadata" && field.to_string().contains(&name))
        };
        let mut readers = self
            .objects
            .iter()
            .filter(|it| it.is_of_flux() && it.namespace() == object.namespace() && names_it(it));
        matches!(kind(&object.value), ("", "Secret" | "ConfigMap"))
            && readers.any(|it| !is_in_values(it))
            && !self
                .of_kind(HELM_RELEASE)
                .any(|it| it.1.namespace() == object.namespace() && is_in_values(it.1))
            && !self.objects.iter().any(is_used_by)
    }

    /// The add-on of the Kustomization at `place`, unless it has no objects of its own. `releases` are those of the HelmReleases.
    pub(super) fn kustomization(
        &self,
        fleet: &mut Fleet,
        place: usize,
        build: &Build,
        releases: &mut BTreeMap<usize, Named<AddOn>>,
    ) -> Result<Option<AddOn>, String> {
        let object = &self.objects[place];
        let is_local = object.spec()["kubeConfig"].is_null();
        if !is_local && build.objects.iter().any(Applied::is_of_flux) {
            return Err(
                "it hands objects to a Flux on another cluster; import that cluster's folder by itself"
                    .to_owned(),
            );
        }
        let (inputs, mut own): (Vec<_>, Vec<_>) =
            build.objects.iter().filter(|it| !it.is_of_flux()).partition(|it| is_local && self.is_input(it));
        for it in inputs {
            let note = format!(
                "{} {} is read by Flux alone, and is no longer delivered; if more needs it, add it to a Package",
                kind(&it.value).1,
                it.name()
            );
            fleet.report.note(&object.place, &note);
        }
        own.iter().try_for_each(|it| it.check(&[""]))?;
        if own.iter().all(|it| kind(&it.value) == ("", "Namespace")) && is_local {
            own.retain(|it| !(it.secret_at.is_empty() && self.hand_namespace(it, place, releases)));
        }
        if own.is_empty() {
            return Ok(None);
        }
        let is_left_alone = |it: &&&Applied| {
            it.has_mark("reconcile", "disabled")
                || ["Ignore", "IfNotPresent"].iter().any(|ssa| it.has_mark("ssa", ssa))
        };
        if let Some(it) = own.iter().find(is_left_alone) {
            return Err(format!(
                "Flux leaves {} {} as it is, and sower would not; take it out, or list its fields under `ignore`",
                kind(&it.value).1,
                it.name()
            ));
        }
        let root = Field::root(&object.value);
        let spec = root.at("spec");
        let mut add_on =
            self.begin(object, &spec, &name_for(object.name()), spec.at("targetNamespace").text()?)?;
        if spec.at("prune").flag()? != Some(true) {
            add_on.spec["prune"] = false.into();
        }
        match spec.at("deletionPolicy").text()?.unwrap_or("MirrorPrune") {
            "MirrorPrune" if add_on.spec["prune"] == false => add_on.orphan(),
            "Orphan" => add_on.orphan(),
            _ => {}
        }
        add_on.pass_over(&spec.at("force"), "annotate an object sower.dev/recreate to have it made anew");
        add_on.pass_over(
            &spec.at("healthChecks"),
            "sower checks each object of an add-on; name other add-ons in `dependsOn`",
        );
        // Building has taken these into account.
        for field in [
            "path",
            "sourceRef",
            "namePrefix",
            "nameSuffix",
            "patches",
            "patchesStrategicMerge",
            "patchesJson6902",
            "components",
            "ignoreMissingComponents",
            "images",
            "commonMetadata",
            "postBuild.substitute",
            "postBuild.substituteFrom",
            "decryption",
            "wait",
            "validation",
        ] {
            spec.at(field).take();
        }
        for field in ["apiVersion", "kind", "metadata", "status"] {
            root.at(field).take();
        }
        add_on.note_unread(&root, &["spec"])?;
        add_on.is_secret = own.iter().any(|it| !it.secret_at.is_empty());
        let folder = build.folder.as_ref().map(|(remote, path)| (remote, &**path));
        manifests::set_source(
            &mut fleet.git,
            &mut add_on,
            folder,
            own.iter().map(|it| it.value.clone()).collect(),
        )?;
        Ok(Some(add_on))
    }

    /// Gives `namespace` to the first release in it of the Kustomization at `place`. Whether that was done, or it is only for Flux.
    fn hand_namespace(
        &self,
        namespace: &Applied,
        place: usize,
        releases: &mut BTreeMap<usize, Named<AddOn>>,
    ) -> bool {
        let own = releases
            .iter_mut()
            .filter(|it| self.objects[*it.0].parent == Some(place))
            .filter_map(|it| it.1.1.as_mut().ok());
        if let Some(release) = own.into_iter().find(|it| {
            it.namespace.as_deref() == Some(namespace.name()) && it.seeds.name() == Some(&self.cluster)
        }) {
            release.extend("extraManifests", [namespace.value.clone()]);
            return true;
        }
        let mut inside =
            self.objects.iter().filter(|it| it.namespace() == namespace.name() && it.is_of_flux());
        namespace.name() == SYSTEM || inside.any(|it| it.spec()["kubeConfig"].is_object())
    }
}

fn has_only_flux_objects(kustomization: &Applied) -> bool {
    let entries = &kustomization.value["status"]["inventory"]["entries"];
    // An entry is `NAMESPACE_NAME_GROUP_KIND`.
    let is_of_flux = |id: &str| {
        id.contains(".fluxcd.io_")
            || (kustomization.name() == SYSTEM && id.split('_').take(2).any(|it| it.contains("flux")))
    };
    entries.is_array() && items(entries).all(|it| is_of_flux(text(it, "/id")))
}
