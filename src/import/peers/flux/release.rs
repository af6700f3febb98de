//! A HelmRelease.

use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Applied, Flux};
use crate::import::{
    fields::Field,
    peers::{AddOn, Fleet, add_on::REPAIRS_DRIFT, items, patches},
};

/// Helm's limit on a release's name.
const LONGEST_NAME: usize = 53;

impl Flux {
    pub(super) fn release_name(release: &Applied) -> String {
        let given = |key: &str| release.spec()[key].as_str().filter(|it| !it.is_empty());
        let composed = given("targetNamespace")
            .map_or(release.name().to_owned(), |it| format!("{it}-{}", release.name()));
        match given("releaseName").map_or(composed, str::to_owned) {
            name if name.len() > LONGEST_NAME && name.is_ascii() => {
                format!("{}-{}", &name[..40], &hex::encode(Sha256::digest(&name))[..12])
            }
            name => name,
        }
    }

    pub(super) fn release(&self, fleet: &mut Fleet, release: &Applied, name: &str) -> Result<AddOn, String> {
        release.check(&["/spec/values/"])?;
        let root = Field::root(&release.value);
        let spec = root.at("spec");
        let namespace = spec.at("targetNamespace").text()?.unwrap_or(release.namespace());
        let mut add_on = self.begin(release, &spec, name, Some(namespace))?;
        if spec.at("storageNamespace").text()?.unwrap_or(release.namespace()) != namespace {
            add_on.notes.push(
                "Flux keeps its Helm release in another namespace than its objects, \
                 where sower does not look; once it is adopted, delete the \
                 Secrets sh.helm.release.v1.NAME.* there, and do not run `helm uninstall`"
                    .to_owned(),
            );
        }
        let files = self.read_chart(fleet, release, &spec, &mut add_on)?;
        self.read_values(fleet, release, &spec, files, &mut add_on)?;
        read_post_renderers(&spec, &mut add_on)?;
        read_actions(&spec, &mut add_on)?;
        if spec.at("driftDetection.mode").text()? != Some("enabled") {
            add_on.notes.push(REPAIRS_DRIFT.to_owned());
        }
        let ignored = spec
            .at("driftDetection.ignore")
            .items()?
            .iter()
            .map(patches::ignored)
            .collect::<Result<Vec<_>, _>>()?;
        add_on.extend("ignore", ignored);
        for field in [
            "apiVersion",
            "kind",
            "metadata",
            "status",
            "spec.releaseName",
            "spec.persistentClient",
            "spec.waitStrategy",
        ] {
            root.at(field).take();
        }
        add_on.note_unread(&root, &["spec"]).map(|()| add_on)
    }
}

fn read_post_renderers(spec: &Field<'_>, add_on: &mut AddOn) -> Result<(), String> {
    for kustomize in spec.at("postRenderers").items()?.iter().map(|it| it.at("kustomize")) {
        kustomize
            .at("images")
            .refuse("sower's patches go by objects; set the image by the chart's values or by a patch")?;
        for entry in kustomize.at("patches").items()? {
            add_on.extend("patches", patches::convert(&entry)?);
        }
        let merged = items(kustomize.at("patchesStrategicMerge").take())
            .map(patches::by_its_name)
            .collect::<Result<Vec<_>, _>>()?;
        add_on.extend("patches", merged);
        for entry in kustomize.at("patchesJson6902").items()? {
            add_on.extend("patches", patches::convert(&entry)?);
        }
    }
    let common = spec.at("commonMetadata");
    if common.is_set() {
        add_on.extend(
            "patches",
            [json!({"target": {"labelSelector": ""}, "patch": {"metadata": common.map()?}})],
        );
    }
    Ok(())
}

/// The options of Helm's actions.
fn read_actions(spec: &Field<'_>, add_on: &mut AddOn) -> Result<(), String> {
    let [install, upgrade, uninstall, test] =
        ["install", "upgrade", "uninstall", "test"].map(|key| spec.at(key));
    upgrade.at("preserveValues").refuse(
        "its values are those of earlier releases too; copy `helm get values` into it, and take that out",
    )?;
    if install.at("skipCRDs").flag()? == Some(true) || install.at("crds").text()? == Some("Skip") {
        add_on.spec["skipCrds"] =
            (upgrade.at("crds").text()?.unwrap_or("Skip") == "Skip").then_some(true).into();
    }
    if add_on.spec["skipCrds"] != true && upgrade.at("crds").text()? != Some("CreateReplace") {
        add_on.notes.push(
            "Flux does not upgrade the CRDs of its chart's crds/, and \
             sower does; set `skipCrds: true` to leave them"
                .to_owned(),
        );
    }
    if test.at("enable").flag()? == Some(true) && test.at("ignoreFailures").flag()? != Some(true) {
        test.at("filters").refuse("sower runs all of a chart's tests or none")?;
        add_on.spec["test"] = true.into();
    } else if test.take()["enable"] == true {
        add_on.notes.push(
            "spec.test is not carried over: a failed test would hold the \
             release; set `test: true` if that is wanted"
                .to_owned(),
        );
    }
    if uninstall.at("deletionPropagation").text()? == Some("orphan") {
        add_on.orphan();
    }
    for action in [&install, &upgrade, &uninstall] {
        action.at("disableHooks").refuse("sower would run them; delete them by a patch of the Package")?;
    }
    for action in [&install, &upgrade] {
        for field in ["remediation", "strategy"] {
            add_on.pass_over(
                &action.at(field),
                "sower tries again by itself; give the Package a `rollout` to roll back",
            );
        }
        add_on.pass_over(&action.at("force"), "annotate an object sower.dev/recreate to have it made anew");
        add_on.pass_over(
            &action.at("disableSchemaValidation"),
            "sower checks values against the chart's schema; correct them",
        );
        for field in ["crds", "createNamespace", "replace", "serverSideApply"] {
            action.at(field).take();
        }
    }
    for action in [install, upgrade, uninstall, test, spec.at("rollback")] {
        let rest = action.left();
        add_on.notes.extend(rest.iter().map(|path| {
            format!("{path} is not carried over: sower delivers without helm; nothing is to be done")
        }));
        action.take();
    }
    add_on.pass_over(&spec.at("maxHistory"), "set the Package's historyLimit if 20 will not do");
    Ok(())
}
