//! Runs the `helm` program.

use std::{io, path::PathBuf, process::Stdio, time::Duration};

use serde_json::Value;
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Command,
};

use crate::{Capabilities, Failure, Owner};

const DEADLINE: Duration = Duration::from_mins(1);
const LARGEST_OUTPUT: u64 = 32 << 20;

/// Where `helm` is.
#[derive(Clone, Debug)]
pub struct Helm(pub PathBuf);

impl Default for Helm {
    /// The one on `PATH`.
    fn default() -> Self {
        Self("helm".into())
    }
}

impl Helm {
    /// The chart's output, or helm's complaint about it. The outer error is for a helm that did not run.
    pub(super) async fn template(
        &self,
        archive: &[u8],
        values: &[Value],
        owner: &Owner,
        capabilities: &Capabilities,
    ) -> Result<Result<String, String>, Failure> {
        match tokio::time::timeout(DEADLINE, self.run(archive, values, owner, capabilities)).await {
            Ok(Ok(output)) => Ok(output),
            Ok(Err(error)) if error.kind() == io::ErrorKind::NotFound => {
                Err(Failure::stalled("HelmMissing", "there is no helm program; install it on sower's PATH"))
            }
            Ok(Err(error)) => Err(Failure::passing("HelmFailed", format!("cannot run helm: {error}"))),
            Err(_) => Err(Failure::stalled("HelmFailed", format!("helm did not finish within {DEADLINE:?}"))),
        }
    }

    async fn run(
        &self,
        archive: &[u8],
        values: &[Value],
        owner: &Owner,
        capabilities: &Capabilities,
    ) -> io::Result<Result<String, String>> {
        let folder = tempfile::Builder::new().prefix("sower-helm-").tempdir().map_err(io::Error::other)?;
        tokio::fs::write(folder.path().join("chart.tgz"), archive).await?;
        let mut helm = Command::new(&self.0);
        helm.args(["template", "--include-crds", "--skip-tests"])
            .arg(format!("--namespace={}", owner.namespace))
            .arg(format!("--kube-version={}", capabilities.version))
            .args(capabilities.apis.iter().map(|api| format!("--api-versions={api}")));
        for (place, values) in values.iter().enumerate() {
            let file = format!("values-{place}.json");
            tokio::fs::write(folder.path().join(&file), values.to_string()).await?;
            helm.arg(format!("--values={file}"));
        }
        // Paths are relative so that an error reads the same each time. The environment is empty so
        // that helm finds neither the hub's credentials nor anyone's plugins.
        helm.args(["--", &owner.name, "./chart.tgz"]).current_dir(folder.path());
        helm.env_clear().env("HOME", folder.path()).envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        helm.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);

        let mut helm = helm.spawn()?;
        let (output, complaint) = tokio::try_join!(read(helm.stdout.take()), read(helm.stderr.take()))?;
        if output.len() as u64 >= LARGEST_OUTPUT {
            return Ok(Err(format!("its output is over {} MiB", LARGEST_OUTPUT >> 20)));
        }
        let status = helm.wait().await?;
        match status.code() {
            Some(0) => Ok(String::from_utf8(output).map_err(|_| "its output is not UTF-8 text".to_owned())),
            Some(_) => Ok(Err(error_line(&String::from_utf8_lossy(&complaint)))),
            None => Err(io::Error::other(format!("it ended with {status}"))),
        }
    }
}

async fn read(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.ok_or(io::ErrorKind::BrokenPipe)?.take(LARGEST_OUTPUT).read_to_end(&mut bytes).await?;
    Ok(bytes)
}

/// Helm's error on one line, without the warnings before it and the advice on flags after it.
fn error_line(complaint: &str) -> String {
    let error = complaint.split_once("Error: ").map_or(complaint, |(_, error)| error);
    let error = error.split_once("Use --debug flag").map_or(error, |(error, _)| error);
    error.split_whitespace().collect::<Vec<_>>().join(" ")
}
