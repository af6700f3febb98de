//! A real OCI registry.

use std::{path::PathBuf, process::Command};

use serde_json::json;
use sower::sandbox::{Process, User};

use super::{Rig, eventually, write_files};

pub(crate) const LOGIN: (&str, &str) = ("puller", "pull-password");
/// That login, for the registry.
const HTPASSWD: &str = "puller:$2y$04$CWBUdm0YYqDycMDBCfC0J.aebVoEiJslbKaSgvyHm59Kvh3mIxwqe";

/// A registry with TLS and a login, its address, and the file of its certificate authority.
pub(crate) async fn registry(rig: &Rig) -> (Process, String, PathBuf) {
    // The hub's certificate is for 127.0.0.1, and so serves here too.
    let keys = rig.hub.cluster.kubeconfig_file(User::Admin).parent().unwrap().to_owned();
    let config = json!({
        "version": 0.1,
        "storage": {"inmemory": {}},
        "auth": {"htpasswd": {"realm": "test", "path": rig.folder.join("htpasswd")}},
        "http": {"addr": "127.0.0.1:0", "tls": {"certificate": keys.join("server.crt"), "key": keys.join("server.key")}},
    });
    write_files(&rig.folder, &[("registry.yaml", &config.to_string()), ("htpasswd", HTPASSWD)]);
    let mut command = Command::new("docker-registry");
    command.arg("serve").arg(rig.folder.join("registry.yaml"));
    let registry = Process::spawn(command, &rig.folder.join("registry.log")).unwrap();
    let address = |log: String| Some(log.split_once("listening on ")?.1.split_once(',')?.0.to_owned());
    let address = eventually(async || address(registry.output()).ok_or_else(|| registry.output())).await;
    (registry, address, keys.join("ca.crt"))
}
