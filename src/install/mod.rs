//! sower's own Helm release, from the chart that is built into the program.

mod values;

use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Context;
use include_dir::{Dir, include_dir};
use serde_json::Value;
use sower_proto::Values;

pub(crate) use self::values::{ImageName, Installed, Request};
use crate::sandbox::{pinned, run};

static CHART: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/deploy/chart");

/// Whether `helm` runs, and is new enough.
pub(crate) async fn is_helm_4(helm: &Path) -> bool {
    let said = run(Command::new(helm).args(["version", "--short"])).await.unwrap_or_default();
    let major = said.trim_start_matches('v').split('.').next().and_then(|major| major.parse::<u32>().ok());
    major >= Some(4)
}

/// A release that may not be there yet.
pub(crate) struct Release {
    name: String,
    helm: PathBuf,
    /// The flags that name the cluster and the namespace.
    place: Vec<OsString>,
}

impl Release {
    /// It uses the helm on `PATH` if that is new enough, and else the pinned one.
    pub(crate) async fn new(name: &str, place: Vec<OsString>) -> anyhow::Result<Self> {
        let helm = match is_helm_4(Path::new("helm")).await {
            true => "helm".into(),
            false => {
                pinned::cached("helm").context("there is no Helm 4 on PATH, and it cannot be fetched")?
            }
        };
        Ok(Self { name: name.to_owned(), helm, place })
    }

    fn helm(&self, arguments: &[&str]) -> Command {
        let mut helm = Command::new(&self.helm);
        helm.args(arguments).args(&self.place);
        // They would send helm to another cluster than the one that sower has reached.
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("HELM_KUBE"))
        {
            helm.env_remove(name);
        }
        helm
    }

    /// What is there now. It is an error if another chart has the name, as an upgrade would delete its objects.
    pub(crate) async fn installed(&self) -> anyhow::Result<Option<Installed>> {
        let list =
            ["list", "--output=json", "--max=0", "--deployed", "--failed", "--pending", "--uninstalling"];
        let listed: Vec<Value> =
            serde_json::from_str(&run(&mut self.helm(&list)).await.context("cannot list Helm releases")?)?;
        if !listed.iter().any(|release| release["name"] == *self.name) {
            return Ok(None);
        }
        let get =
            async |what| anyhow::Ok(run(&mut self.helm(&["get", what, &self.name, "--output=json"])).await?);
        let metadata: Value = serde_json::from_str(&get("metadata").await?)?;
        let (name, chart) = (&self.name, &metadata["chart"]);
        anyhow::ensure!(
            chart == "sower",
            "the Helm release {name} is of the chart {chart}; choose another with --release"
        );
        Ok(Some(Installed {
            version: metadata["appVersion"].as_str().unwrap_or_default().to_owned(),
            values: serde_json::from_str::<Option<Values>>(&get("values").await?)?.unwrap_or_default(),
        }))
    }

    /// Installs or upgrades it with `values` and then helm's `flags`, and gives what helm prints.
    pub(crate) async fn apply(&self, values: &Values, flags: &[String]) -> anyhow::Result<String> {
        let folder = tempfile::tempdir()?;
        let (chart, file) = (folder.path().join("sower"), folder.path().join("values.json"));
        fs::create_dir(&chart)?;
        CHART.extract(&chart)?;
        fs::write(&file, serde_json::to_vec(values)?)?;
        let mut helm =
            self.helm(&["upgrade", "--install", "--create-namespace", "--reset-values", &self.name]);
        run(helm.arg(chart).arg("--values").arg(file).args(flags)).await
    }

    /// The chart's advice on what to do next.
    pub(crate) async fn notes(&self) -> anyhow::Result<String> {
        let notes = run(&mut self.helm(&["get", "notes", &self.name])).await?;
        Ok(notes.trim_start_matches("NOTES:").trim().to_owned())
    }
}
