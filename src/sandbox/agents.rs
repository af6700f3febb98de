//! The sandbox's seeds that join by agent.

use std::{collections::BTreeMap, fs, path::Path, process::Command, time::Duration};

use kube::Client;
use serde_json::json;
use sower_proto::names::DEFAULT_NAMESPACE;

use super::{Binaries, Cluster, Process, User, run};
use crate::join::Invitation;

pub(crate) struct Joining<'a> {
    pub(crate) hub: &'a Client,
    /// sower's, on the hub.
    pub(crate) namespace: &'a str,
    pub(crate) sower: &'a Path,
    pub(crate) binaries: &'a Binaries,
    pub(crate) folder: &'a Path,
}

impl Joining<'_> {
    /// On a node the agent is a pod, behind a firewall. Elsewhere it is the process that is given.
    pub(crate) async fn join(
        &self,
        seed: &Cluster,
        labels: BTreeMap<String, String>,
    ) -> anyhow::Result<Option<Process>> {
        let mut invitation =
            Invitation::new(self.hub, self.namespace, seed.name(), labels, DEFAULT_NAMESPACE).await?;
        let manifests = seed.node().map(|_| invitation.as_pod()).transpose()?;
        invitation.issue(self.hub, self.namespace, Duration::from_hours(1)).await?;
        let file = self.folder.join(format!("{}.join", seed.name()));
        if let Some(node) = seed.node() {
            node.refuse_connections().await?;
            fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": manifests}).to_string())?;
            let mut apply = Command::new(&self.binaries.kubectl);
            apply.args(["apply", "-f"]).arg(file).env_clear().env("HOME", self.folder);
            return run(apply.env("KUBECONFIG", seed.kubeconfig_file(User::Admin))).await.map(|_| None);
        }
        fs::write(&file, json!(invitation.file).to_string())?;
        let mut agent = Command::new(self.sower);
        agent.args(["agent", "--log-format=text", "--join-file"]).arg(file).env_clear();
        agent.env("KUBECONFIG", seed.kubeconfig_file(User::Sower)).env("PATH", self.binaries.path());
        // So that a sandbox can show traces.
        agent.envs(std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"OTEL_")));
        Process::spawn(agent, &self.folder.join(format!("{}-agent.log", seed.name()))).map(Some)
    }
}
