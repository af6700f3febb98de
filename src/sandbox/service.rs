//! `sower run` as a child process.

use std::{
    net::{Ipv4Addr, SocketAddr},
    ops::Deref,
    path::Path,
    process::Command,
    time::Duration,
};

use super::{
    Binaries, Cluster, Process, User,
    process::{STARTS_WITHIN, free_port},
};

/// A running `sower run`.
pub struct Service {
    process: Process,
    http: SocketAddr,
    client: reqwest::Client,
}

impl Service {
    /// The command that runs the program `sower` against `hub`, with the sandbox's helm and kustomize.
    pub fn command(sower: &Path, binaries: &Binaries, hub: &Cluster) -> Command {
        let mut command = Command::new(sower);
        command.arg("run").env("KUBECONFIG", hub.kubeconfig_file(User::Sower));
        command.env("PATH", binaries.path());
        // These are meant for a real hub. OTEL_* passes, so that a sandbox can show traces.
        for (name, _) in std::env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            if upper.starts_with("SOWER_") || upper == "HTTPS_PROXY" {
                command.env_remove(name);
            }
        }
        command
    }

    /// Starts `command` with its output in the file `log`, and waits until `/readyz` says yes.
    pub async fn start(command: Command, log: &Path) -> anyhow::Result<Self> {
        Self::start_within(STARTS_WITHIN, command, log).await
    }

    /// Likewise, on a hub that takes long to read.
    pub async fn start_within(patience: Duration, mut command: Command, log: &Path) -> anyhow::Result<Self> {
        let http = (Ipv4Addr::LOCALHOST, free_port()?).into();
        command.arg(format!("--http={http}"));
        let client =
            reqwest::Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0).build()?;
        let service = Self { process: Process::spawn(command, log)?, http, client };
        service.await_ready_within(patience, || async { service.get("/readyz").await == Some(200) }).await?;
        Ok(service)
    }

    /// Where it serves HTTP.
    pub fn address(&self) -> SocketAddr {
        self.http
    }

    /// The status code of one of its routes, if it answers.
    pub async fn get(&self, route: &str) -> Option<u16> {
        Some(self.read(route).await?.0)
    }

    /// Likewise, with the body.
    pub async fn read(&self, route: &str) -> Option<(u16, String)> {
        let response = self.client.get(format!("http://{}{route}", self.http)).send().await.ok()?;
        Some((response.status().as_u16(), response.text().await.ok()?))
    }
}

impl Deref for Service {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}
