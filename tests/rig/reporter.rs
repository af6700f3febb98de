//! A real `sower watch`.

use std::process::Command;

use serde_json::{Value, json};
use sower::{
    proto::push::REPORTER,
    sandbox::{Process, User},
};

use super::{Rig, SOWER, succeeded, write_files};

impl Rig {
    /// Runs the reporter as its Deployment would: with that command, and under that account.
    pub(crate) async fn start_reporter(&self, seed: usize) -> Process {
        let seed = &self.seeds[seed];
        let pod = seed.get("Deployment", REPORTER).await["spec"]["template"]["spec"].take();
        let token = succeeded(
            seed.kubectl(&["create", "token", pod["serviceAccountName"].as_str().unwrap()], "").await,
        );
        let mut kubeconfig: Value = seed.cluster.kubeconfig(User::Sower).parse().unwrap();
        kubeconfig["users"][0]["user"] = json!({"token": token.trim()});
        let file = write_files(&self.folder, &[("reporter.kubeconfig", &kubeconfig.to_string())])
            .join("reporter.kubeconfig");
        let mut command = Command::new(SOWER);
        command.args(
            pod["containers"][0]["command"].as_array().unwrap()[1..].iter().map(|it| it.as_str().unwrap()),
        );
        command.env_clear().env("KUBECONFIG", file);
        Process::spawn(command, &self.folder.join("reporter.log")).unwrap()
    }
}
