//! Runs `sower import` on a checkout, and works out what each seed would get of its output.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use sower::{
    proto::{
        Values,
        placeholder::{self, Placeholder, Variable},
    },
    sandbox::Binaries,
};
use sower_deliver::yaml;
use tokio::process::Command;

use crate::rig::{Rig, SOWER, data, offline, run, succeeded, write_files};

pub(super) const URL: &str = "https://git.example/fleet.git";

pub(super) struct Imported {
    pub(super) folder: tempfile::TempDir,
    pub(super) code: i32,
    /// What it has said.
    pub(super) notes: String,
}

pub(super) fn path() -> std::ffi::OsString {
    let own = std::env::var_os(Binaries::VARIABLE).map(PathBuf::from);
    std::thread::spawn(move || Binaries::locate(own.as_deref()).unwrap().path()).join().unwrap()
}

pub(super) fn seed(name: &str, mut labels: Value, claims: &Value) -> Value {
    labels["sower.dev/cluster"] = name.into();
    let spec = json!({"kubeconfig": {"secretName": name}, "claims": claims});
    json!({"apiVersion": "sower.dev/v1alpha1", "kind": "Seed", "metadata": {"name": name, "labels": labels}, "spec": spec})
}

pub(super) fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub(super) fn objects_in(text: &str) -> Vec<Value> {
    yaml::objects(text).unwrap().into_iter().map(Value::Object).collect()
}

pub(super) fn files_below(folder: &Path) -> BTreeMap<PathBuf, String> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(|it| it.unwrap().path());
    entries
        .flat_map(|it| {
            if it.is_dir() {
                files_below(&it)
            } else {
                [(it.clone(), fs::read_to_string(it).unwrap())].into()
            }
        })
        .collect()
}

impl Imported {
    pub(super) async fn of(files: &[(&str, &str)]) -> Self {
        let mut imported = Self { folder: tempfile::tempdir().unwrap(), code: 0, notes: String::new() };
        write_files(&imported.checkout(), files);
        imported.again(&[]).await;
        imported
    }

    /// A copy of one of the real fleets, with `more` files.
    pub(super) async fn of_fleet(name: &str, more: &[(&str, &str)]) -> Self {
        let top = data(&format!("fleets/{name}"));
        let all = files_below(&top);
        let own =
            all.iter().map(|(path, text)| (path.strip_prefix(&top).unwrap().to_str().unwrap(), &**text));
        Self::of(&own.chain(more.iter().copied()).collect::<Vec<_>>()).await
    }

    pub(super) fn checkout(&self) -> PathBuf {
        self.folder.path().join("checkout")
    }

    pub(super) async fn again(&mut self, more: &[&str]) {
        let mut command = Command::new(SOWER);
        command.args(["import", "checkout", "--out=out", "--repository", URL]).args(more);
        let output =
            run(command.current_dir(&self.folder).env("PATH", path()).env_remove("SOWER_NAMESPACE"), "")
                .await;
        (self.code, self.notes) = (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap());
    }

    #[track_caller]
    pub(super) fn has_carried(&self, count: usize, of: usize) {
        let last = format!("Carried over {count} of {of} add-on{}.", if of == 1 { "" } else { "s" });
        assert_eq!(
            (self.notes.lines().last(), self.code),
            (Some(&*last), if count == of { 0 } else { 3 }),
            "{}",
            self.notes
        );
    }

    /// All of the folder for Git.
    pub(super) fn text(&self) -> String {
        files_below(&self.folder.path().join("out")).into_values().collect()
    }

    pub(super) fn credentials(&self) -> String {
        fs::read_to_string(self.folder.path().join("out-credentials.yaml")).unwrap_or_default()
    }

    pub(super) fn spec(&self, kind: &str, name: &str) -> Value {
        let found = objects_in(&self.text())
            .into_iter()
            .find(|it| it["kind"] == kind && it["metadata"]["name"] == name);
        found.unwrap_or_else(|| panic!("no {kind} {name} in {}{}", self.text(), self.notes))["spec"].take()
    }

    pub(super) async fn is_accepted_by(&self, rig: &Rig) {
        succeeded(
            rig.hub.kubectl(&["apply", "--server-side", "--dry-run=server", "-f", "-"], &self.text()).await,
        );
    }

    /// By `SEED/NAMESPACE/NAME`: the `source` and the merged `values` on its own Seeds and on `more`. The planner says
    /// who gets what, and the values are laid in the order that the manual gives.
    pub(super) async fn on(&self, more: &[Value]) -> BTreeMap<String, Value> {
        let all = [objects_in(&self.text()), more.to_vec()].concat();
        let files = json!({"apiVersion": "v1", "kind": "List", "items": all}).to_string();
        let plan: Value =
            succeeded(offline(&["plan", "--offline", "-f", "-", "-o=json"], &files).await).parse().unwrap();
        assert_eq!(plan["problems"], json!([]));
        let named = |kind: &str, name: &Value| {
            all.iter().find(|it| it["kind"] == kind && it["metadata"]["name"] == *name).unwrap()
        };
        let each = list(&plan["installations"]).map(|it| {
            let (release, seed) = (&it["release"], named("Seed", &it["seedName"]));
            let package = filled(&named("Package", &release["package"])["spec"], seed);
            let (mut source, mut values) = (Values::default(), Values::default());
            let overlays = list(&release["overlays"])
                .map(|at| &package["overlays"][usize::try_from(at.as_u64().unwrap()).unwrap()]);
            for layer in [&package].into_iter().chain(overlays) {
                lay(&mut source, &layer["source"]);
                lay(&mut values, &layer["values"]);
            }
            list(&package["valuesFrom"]).for_each(|entry| lay(&mut values, &self.values_of(entry)));
            lay(&mut values, &release["values"]);
            let key =
                [&it["seedName"], &it["namespace"], &it["name"]].map(|it| it.as_str().unwrap()).join("/");
            (key, json!({"source": source, "values": values.with_nulls()}))
        });
        each.collect()
    }

    fn values_of(&self, entry: &Value) -> Value {
        use base64::Engine;
        let text = match entry["path"].as_str() {
            Some(path) => fs::read_to_string(self.checkout().join(path.trim_start_matches('/'))).ok(),
            None => objects_in(&self.credentials())
                .iter()
                .find(|it| it["metadata"]["name"] == entry["secretName"])
                .map(|it| {
                    String::from_utf8(
                        base64::prelude::BASE64_STANDARD
                            .decode(it["data"]["values.yaml"].as_str().unwrap())
                            .unwrap(),
                    )
                    .unwrap()
                }),
        };
        assert!(text.is_some() || entry["optional"] == true, "{entry}");
        yaml::documents(&text.unwrap_or_default()).unwrap().pop().unwrap_or_default()
    }
}

pub(super) fn lay(base: &mut Values, over: &Value) {
    base.merge(&Values(over.as_object().cloned().unwrap_or_default()));
}

fn filled(spec: &Value, seed: &Value) -> Value {
    let resolve = &mut |it: &Placeholder<'_>| {
        let found = match it.variable {
            Variable::Label(key) => &seed["metadata"]["labels"][key],
            Variable::Claim(key) => &seed["spec"]["claims"][key],
            _ => &seed["metadata"]["name"],
        };
        let text = found.as_str().or(it.default).ok_or(it.text)?;
        it.filter.map_or(Ok(text.into()), |filter| filter.read(text))
    };
    placeholder::expand(spec.as_object().unwrap(), resolve).unwrap().into()
}
