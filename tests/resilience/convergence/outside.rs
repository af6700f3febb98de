//! What a lane has besides its hub and its sower: a Git server, and an agent.

use std::fs;

use serde_json::Value;
use sower::sandbox::Process;

use crate::rig::{Flow, Git, Proxy, Relay, Rig, logs};

/// A Git server with one branch, which can be set to any of its commits.
pub(super) struct Branch {
    git: Git,
    /// Each with the text of its one file, and on top of the one before.
    commits: Vec<(String, String)>,
}

impl Branch {
    pub(super) async fn new(rig: &Rig) -> Self {
        Self { git: Git::new(rig, &[("README.md", "")]).await, commits: Vec::new() }
    }

    pub(super) fn repository(&self) -> Value {
        self.git.spec(serde_json::json!({"interval": "2s"}))
    }

    /// Has the folder `app` hold `manifests`. What it has held before comes back by a forced push of that commit.
    pub(super) fn push(&mut self, manifests: &str) {
        let known = self.commits.iter().find(|(text, _)| text == manifests);
        if let Some((_, commit)) = known.or(self.commits.last()) {
            self.git.run(&["reset", "--hard", commit]);
        }
        if known.is_none() {
            self.commits.push((manifests.to_owned(), self.git.commit(&[("app/all.yaml", manifests)])));
        }
    }
}

/// The agent of the first seed. Its requests pass the proxy too, and its way to the hub can be cut.
pub(super) struct Agent {
    relay: Relay,
    process: Option<Process>,
}

impl Agent {
    pub(super) async fn join(rig: &Rig, proxy: &Proxy) -> Self {
        let (relay, file) =
            (Relay::to_address(rig.listener().parse().unwrap()).await, rig.invite("a", &[]).await);
        let mut join: Value = fs::read_to_string(&file).unwrap().parse().unwrap();
        join["url"] = format!("https://{}", relay.address).into();
        fs::write(rig.folder.join("agent.join"), join.to_string()).unwrap();
        fs::write(rig.folder.join("agent.kubeconfig"), proxy.to(&rig.seeds[0].cluster).await).unwrap();
        let mut agent = Self { relay, process: None };
        agent.restart(rig).await;
        agent
    }

    /// Kills it, and waits until the next has connected.
    pub(super) async fn restart(&mut self, rig: &Rig) {
        self.process = None;
        let mut command = rig.agent_command(&rig.seeds[0], Some(&rig.folder.join("agent.join")));
        command.env("KUBECONFIG", rig.folder.join("agent.kubeconfig"));
        logs(self.process.insert(rig.spawn_agent(command)), "connected to the hub").await;
    }

    pub(super) fn set(&self, flow: Flow) {
        self.relay.set(flow);
    }
}
