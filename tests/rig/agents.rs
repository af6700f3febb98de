//! Seeds that join by agent. With `SOWER_TEST_AGENTS`, those of [`Rig::with_seeds`] do, so one body tests both ways.

use std::{
    path::PathBuf,
    process::Command,
    sync::{Mutex, OnceLock},
};

use sower::sandbox::{Process, User, free_port};

use super::{Kube, Rig, eventually, succeeded};

#[derive(Default)]
pub(super) struct Agents {
    /// Once it is set, each sower of the test listens there.
    port: OnceLock<u16>,
    running: Mutex<Vec<Process>>,
}

pub(super) fn are_asked_for() -> bool {
    std::env::var_os("SOWER_TEST_AGENTS").is_some()
}

impl Rig {
    /// A running sower that takes agents, and no Seed.
    pub(crate) async fn for_agents(arguments: &[&str]) -> Self {
        let mut rig = Self::idle().await;
        rig.take_agents();
        rig.start(arguments).await;
        rig
    }

    /// Has each sower from now on listen for them, on one port.
    pub(crate) fn take_agents(&self) {
        self.1.port.get_or_init(|| free_port().unwrap());
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.0.command(arguments);
        command.envs(self.1.port.get().map(|port| ("SOWER_LISTEN", format!("127.0.0.1:{port}"))));
        command
    }

    pub(crate) async fn start(&mut self, arguments: &[&str]) {
        let command = self.command(arguments);
        self.0.start_with(command).await;
    }

    /// Does `seed add --agent`, and gives the join file.
    pub(crate) async fn invite(&self, seed: &str, more: &[&str]) -> PathBuf {
        let file = self.folder.join(format!("{seed}-{}.join", fastrand::u32(..)));
        let add = [
            "seed",
            "add",
            seed,
            "--agent",
            "--seed-namespace",
            &self.ns,
            "--join-file",
            file.to_str().unwrap(),
        ];
        succeeded(self.cli(&[&add, more].concat(), "").await);
        file
    }

    /// `sower agent` on `cluster`, not yet started.
    pub(crate) fn agent_command(&self, cluster: &Kube, join_file: Option<&PathBuf>) -> Command {
        let mut command = self.cli_command(&["agent", "--log-level=debug"]);
        command.env("KUBECONFIG", cluster.cluster.kubeconfig_file(User::Sower));
        command
            .env_remove("HTTPS_PROXY")
            .env_remove("https_proxy")
            .envs(join_file.map(|file| ("SOWER_JOIN_FILE", file)));
        command
    }

    /// Its log is printed if the test fails.
    pub(crate) fn spawn_agent(&self, command: Command) -> Process {
        Process::spawn(command, &self.folder.join(format!("agent-{}.replica", fastrand::u32(..)))).unwrap()
    }

    /// Has `cluster` join as the Seed of its name.
    pub(crate) async fn join(&self, cluster: &Kube) -> Process {
        let file = self.invite(cluster.cluster.name(), &[]).await;
        let agent = self.spawn_agent(self.agent_command(cluster, Some(&file)));
        logs(&agent, "connected to the hub").await;
        agent
    }

    /// Likewise, for as long as the test lasts.
    pub(super) async fn join_for_good(&self, cluster: &Kube) {
        let agent = self.join(cluster).await;
        self.1.running.lock().unwrap().push(agent);
    }
}

/// Waits until `process` has said `words`.
pub(crate) async fn logs(process: &Process, words: &str) {
    eventually(async || {
        process.output().contains(words).then_some(()).ok_or_else(|| format!("without {words:?}"))
    })
    .await;
}
