//! The `policyRefs` and `kustomizationRefs` of a profile.

use serde_json::{Value, json};
use sower_deliver::git::Staged;

use super::{Profile, fill};
use crate::import::{
    fields::Field,
    peers::{
        AddOn, Fleet, Object,
        checkout::{Remote, failed, join},
        flux::git_remote,
        items, kind, manifests, secrets, symbol, text,
    },
};

const TEMPLATE: &str = "projectsveltos.io/template";

impl Profile<'_> {
    /// One add-on for all ConfigMaps and Secrets, and one for each folder.
    pub(super) fn read_objects(
        &self,
        fleet: &mut Fleet,
        spec: &Field<'_>,
        shared: &AddOn,
    ) -> Result<Vec<Result<AddOn, String>>, String> {
        // Sveltos puts an object that names no namespace there.
        let shared = AddOn { namespace: Some("default".to_owned()), ..shared.clone() };
        let (policies, kustomizations) =
            (spec.at("policyRefs").items()?, spec.at("kustomizationRefs").items()?);
        let (stored, folders): (Vec<_>, Vec<_>) =
            policies.iter().partition(|it| matches!(text(it.peek(), "/kind"), "ConfigMap" | "Secret"));
        let mut all =
            Vec::from_iter((!stored.is_empty()).then(|| self.read_stored(fleet, &stored, shared.clone())));
        all.extend(
            folders.into_iter().chain(&kustomizations).map(|it| self.read_folder(fleet, it, shared.clone())),
        );
        for reference in policies.iter().chain(&kustomizations) {
            reference.take();
        }
        Ok(all)
    }

    /// The values of a ConfigMap or a Secret, filled in if it is a template.
    pub(super) fn texts(&self, source: &Object) -> Result<Vec<String>, String> {
        let about = |why: String| format!("{} {}: {why}", source.kind().1, source.name());
        let annotations = &source.value["metadata"]["annotations"];
        if annotations.get("projectsveltos.io/lua").is_some() {
            return Err(about(format!(
                "sower runs no Lua; write out what it gives for {}",
                self.object.name()
            )));
        }
        let data = secrets::readable(Some(&source.value))
            .ok_or_else(|| about("it is encrypted; import it from `kubectl get -o yaml`".to_owned()))?;
        data.into_values()
            .map(|it| if annotations.get(TEMPLATE).is_some() { fill(&it).map_err(about) } else { Ok(it) })
            .collect()
    }

    fn read_stored(
        &self,
        fleet: &mut Fleet,
        references: &[&Field<'_>],
        mut add_on: AddOn,
    ) -> Result<AddOn, String> {
        let mut wanted = Vec::new();
        for reference in references {
            check_remote(reference)?;
            let source = self.find(reference.peek())?;
            add_on.is_secret |= source.kind().1 == "Secret";
            for text in self.texts(source)? {
                let documents = symbol::documents(&text)
                    .map_err(|why| format!("{} {}: {why}", source.kind().1, source.name()))?;
                wanted.extend(documents.iter().flat_map(|it| {
                    if it["kind"] == "List" {
                        items(&it["items"]).cloned().collect()
                    } else {
                        vec![it.clone()]
                    }
                }));
            }
        }
        if wanted.is_empty()
            || wanted.iter().any(|it| kind(it).1.is_empty() || it["metadata"]["name"].is_null())
        {
            return Err("its policyRefs have no objects, or one without a kind and a name".to_owned());
        }
        // A name or a label is text, whatever it looks like.
        wanted.iter_mut().try_for_each(|it| {
            symbol::each_text(&mut it["metadata"], &mut |text| Ok(symbol::untyped(text)))
        })?;
        manifests::set_source(&mut fleet.git, &mut add_on, None, wanted).map(|()| add_on)
    }

    /// The GitRepository of Flux that `reference` names, in which `path` is read.
    pub(super) fn remote(&self, fleet: &mut Fleet, reference: &Value, path: &str) -> Result<Remote, String> {
        if reference["kind"] != "GitRepository" {
            return Err(format!(
                "sower cannot build what is in a {}; put those files into Git",
                text(reference, "/kind")
            ));
        }
        let source = self.find(reference)?;
        git_remote(fleet, &source.value, path, |fleet, reference, content| {
            let Some(name) = reference.at("name").text()? else { return Ok(None) };
            let secret = self.find(&json!({"kind": "Secret", "name": name, "namespace": source.namespace()}));
            Ok(Some(fleet.secrets.add(name, secrets::readable(secret.ok().map(|it| &it.value)), content)))
        })
    }

    fn read_folder(
        &self,
        fleet: &mut Fleet,
        reference: &Field<'_>,
        mut add_on: AddOn,
    ) -> Result<AddOn, String> {
        check_remote(reference)?;
        for field in ["values", "valuesFrom"] {
            reference
                .at(field)
                .refuse("sower fills in no templates in Git; use `${seed...}` placeholders there")?;
        }
        let path = join("", &fill(reference.at("path").text()?.unwrap_or_default())?)?;
        let remote = self.remote(fleet, reference.peek(), &path)?;
        if self.find(reference.peek())?.value["metadata"]["annotations"].get(TEMPLATE).is_some() {
            return Err("its files in Git are templates; use `${seed...}` placeholders there".to_owned());
        }
        let (namespace, components) =
            (reference.at("targetNamespace").text()?, reference.at("components").take());
        if !remote.is_checkout || symbol::is_in(&path) {
            if namespace.is_some() || !components.is_null() {
                return Err("sower must build its folder to follow it; import it in a \
                     checkout of its repository, with a fixed path"
                    .to_owned());
            }
            add_on.spec["source"]["git"] =
                json!({"repository": fleet.git.repository(&remote, &mut add_on.notes)?, "path": path});
            return Ok(add_on);
        }
        let wanted = match manifests::kustomization_in(&fleet.git.files, &path) {
            Some(_) => manifests::build(&fleet.git, &fleet.git.files, &path, |own| {
                namespace.inspect(|it| own["namespace"] = (*it).into());
                manifests::append(own, "components", items(components).cloned().collect());
            })?,
            None if namespace.is_some() => return Err(format!("{path} has no kustomization; add one")),
            None => fleet.git.objects(Staged::new(&fleet.git.tree, &path).map_err(failed)?)?,
        };
        add_on.namespace = namespace.map(str::to_owned).or(add_on.namespace);
        // The profile's own patches come after those that stand for the build.
        let later = add_on.spec["patches"].take();
        manifests::set_source(&mut fleet.git, &mut add_on, Some((&remote, &path)), wanted)?;
        add_on.extend("patches", items(&later).cloned());
        Ok(add_on)
    }
}

fn check_remote(reference: &Field<'_>) -> Result<(), String> {
    match reference.peek()["deploymentType"] == "Local" {
        true => Err("it makes objects on the hub for each cluster, and sower delivers to \
             the cluster; move them to a profile of their own"
            .to_owned()),
        false => Ok(()),
    }
}
