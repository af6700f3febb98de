//! Runs the `helm` program.

use std::{convert::Infallible, io, path::PathBuf, process::Stdio, time::Duration};

use parking_lot::Mutex;
use rustix::process::{Pid, setpriority_pgrp};
use serde_json::json;
use sower_proto::{reconciling, stalled};
use tokio::fs;

use super::{chart, invalid, lookup_proxy::LookupProxy};
use crate::{Failure, launcher, limits, program::read, yaml};

/// Showing helm one kind can make a chart print another.
const ROUNDS: usize = 4;

/// The programs that have been found new enough.
static CHECKED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Where `helm` is, and how long it may take.
#[derive(Clone, Debug)]
pub struct Helm {
    /// Helm 4 or later.
    pub program: PathBuf,
    /// For one run.
    pub deadline: Duration,
}

impl Default for Helm {
    /// The one on `PATH`.
    fn default() -> Self {
        Self { program: "helm".into(), deadline: Duration::from_secs(30) }
    }
}

pub(super) struct Job<'a> {
    pub(super) archive: &'a [u8],
    /// The last wins.
    pub(super) values: &'a [yaml::Object],
    pub(super) name: &'a str,
    pub(super) namespace: &'a str,
    pub(super) upgrade: bool,
    /// Its `.Release.Revision`.
    pub(super) number: u64,
    /// The Kubernetes version for a render without a seed. If it is empty, helm takes its own.
    pub(super) version: &'a str,
}

impl Helm {
    /// Nearly every chart renders within this.
    pub const QUICK: Duration = Duration::from_secs(2);

    /// The chart's output. A fault of the chart has the reason `InvalidPackage`.
    pub(super) async fn template(
        &self,
        job: &Job<'_>,
        lookup_proxy: Option<&LookupProxy>,
    ) -> Result<String, Failure> {
        self.check_version().await?;
        for round in 1.. {
            let complaint = match tokio::time::timeout(self.deadline, self.run(job, lookup_proxy)).await {
                Ok(Ok(Ok(output))) => {
                    limits::RENDERED.check(output.len())?;
                    return String::from_utf8(output).map_err(|_| invalid("its output is not UTF-8 text"));
                }
                Ok(Ok(Err(complaint))) => complaint,
                Ok(Err(error)) if error.kind() == io::ErrorKind::NotFound => {
                    return Err(Failure(stalled!(
                        HelmMissing,
                        "there is no helm program; install Helm 4 on sower's PATH"
                    )));
                }
                Ok(Err(error)) => {
                    return Err(Failure(reconciling!(HelmFailed, "cannot run helm: {error}")));
                }
                Err(_) => {
                    let message =
                        format!("helm did not finish within {:?}; see --render-timeout", self.deadline);
                    return Err(Failure(stalled!(TooSlow, "{message}")));
                }
            };
            if complaint.contains("fatal error: ") && complaint.contains(" memory") {
                return Err(limits::HELM_MEMORY.exceeded());
            }
            // Such a kind is the chart's own, which `helm install` would see too, or is refused later by name.
            let unserved = unserved_kinds(&complaint);
            match lookup_proxy.filter(|_| !unserved.is_empty() && round < ROUNDS) {
                Some(lookup_proxy) => {
                    for (api_version, kind) in unserved {
                        lookup_proxy.assume_kind(api_version, kind);
                    }
                }
                None => return Err(invalid(error_line(&complaint))),
            }
        }
        unreachable!("the loop ends by its last round")
    }

    /// Helm 3 would ask the lookup proxy nothing, and assume a default cluster. Any other fault shows in the run that follows.
    async fn check_version(&self) -> Result<(), Failure> {
        if CHECKED.lock().contains(&self.program) {
            return Ok(());
        }
        let mut helm = launcher::command(&self.program);
        helm.args(["version", "--short"])
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        let asked =
            tokio::time::timeout(self.deadline, helm.stdin(Stdio::null()).kill_on_drop(true).output()).await;
        let Ok(Ok(output)) = asked else { return Ok(()) };
        let said = String::from_utf8_lossy(&output.stdout);
        if let Some(old) =
            said.split_whitespace().find(|word| word.starts_with("v2.") || word.starts_with("v3."))
        {
            let message = format!("the helm on sower's PATH is Helm {} ({old}); install Helm 4", &old[1..2]);
            return Err(Failure(stalled!(HelmMissing, "{message}")));
        }
        CHECKED.lock().extend(output.status.success().then(|| self.program.clone()));
        Ok(())
    }

    /// What helm printed, or its complaint.
    async fn run(
        &self,
        job: &Job<'_>,
        lookup_proxy: Option<&LookupProxy>,
    ) -> io::Result<Result<Vec<u8>, String>> {
        let folder = tempfile::Builder::new().prefix("sower-helm-").tempdir().map_err(io::Error::other)?;
        fs::write(folder.path().join("chart.tgz"), chart::for_release(job.archive, job.number)?).await?;
        let mut helm = launcher::command(&self.program);
        helm.args(["template", "--include-crds"]).arg(format!("--namespace={}", job.namespace));
        helm.args(job.upgrade.then_some("--is-upgrade"));
        for (place, values) in job.values.iter().enumerate() {
            let file = format!("values-{place}.json");
            fs::write(folder.path().join(&file), serde_json::to_vec(values)?).await?;
            helm.arg(format!("--values={file}"));
        }
        let mut _server = None;
        if let Some(lookup_proxy) = lookup_proxy {
            let (address, server) = lookup_proxy.open().await?;
            let kubeconfig = json!({
                "current-context": "seed",
                "contexts": [{"name": "seed", "context": {"cluster": "seed"}}],
                "clusters": [{"name": "seed", "cluster": {"server": address}}],
            });
            fs::write(folder.path().join("kubeconfig"), kubeconfig.to_string()).await?;
            // Only in this mode does helm look things up, and leave out APIs that it merely knows of.
            helm.args(["--kubeconfig=kubeconfig", "--dry-run=server", "--disable-openapi-validation"]);
            helm.args(["--take-ownership", "--qps=1000", "--burst-limit=1000"]);
            _server = Some(server);
        } else if !job.version.is_empty() {
            helm.arg(format!("--kube-version={}", job.version));
        }
        // Paths are relative so that an error reads the same each time. The environment is empty so
        // that helm finds neither the hub's credentials nor anyone's plugins.
        helm.args(["--", job.name, "./chart.tgz"]).current_dir(folder.path());
        helm.env_clear().env("HOME", folder.path()).envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        helm.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);

        let mut helm = helm.spawn()?;
        let (id, stdout, stderr) = (helm.id(), helm.stdout.take(), helm.stderr.take());
        let most = limits::RENDERED.most as u64 + 1;
        let (output, complaint) = tokio::select! {
            printed = futures::future::try_join(read(stdout, most), read(stderr, most)) => printed?,
            never = lower_priority(id) => match never {},
        };
        if output.len() > limits::RENDERED.most {
            return Ok(Ok(output));
        }
        match helm.wait().await? {
            status if status.success() => Ok(Ok(output)),
            status if status.code() == Some(launcher::NOT_FOUND) => Err(io::ErrorKind::NotFound.into()),
            status if status.code().is_some() => Ok(Err(String::from_utf8_lossy(&complaint).into_owned())),
            status => Err(io::Error::other(format!("it ended with {status}"))),
        }
    }
}

/// Lowers the priority of a run that takes long.
async fn lower_priority(helm: Option<u32>) -> Infallible {
    tokio::time::sleep(Helm::QUICK).await;
    if let Some(group) = helm.and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
        // It fails only if helm has just ended, or has no process group of its own.
        let _ = setpriority_pgrp(Some(group), 5);
    }
    std::future::pending().await
}

/// The `apiVersion` and kind of each object that helm found no API for.
fn unserved_kinds(complaint: &str) -> Vec<(&str, &str)> {
    let mentions = complaint.split("no matches for kind \"").skip(1);
    let kinds = mentions.filter_map(|rest| {
        let (kind, rest) = rest.split_once("\" in version \"")?;
        Some((rest.split_once('"')?.0, kind))
    });
    kinds.collect()
}

/// Helm's error on one line, without the warnings before it and the advice on flags after it.
fn error_line(complaint: &str) -> String {
    let error = complaint.split_once("Error: ").map_or(complaint, |(_, error)| error);
    let error = error.split_once("Use --debug flag").map_or(error, |(error, _)| error);
    error.split_whitespace().collect::<Vec<_>>().join(" ")
}
