//! A real OCI registry.

use std::{fs, path::PathBuf, process::Command};

use rcgen::{CertificateParams, Issuer, KeyPair};
use serde_json::json;
use sower::sandbox::{Process, User};

use super::{Rig, eventually, write_files};

pub(crate) const LOGIN: (&str, &str) = ("puller", "pull-password");
/// That login for the registry, and those of the clouds with [`REGISTRY_PASSWORD`](super::REGISTRY_PASSWORD).
const HTPASSWD: &str = "puller:$2y$04$CWBUdm0YYqDycMDBCfC0J.aebVoEiJslbKaSgvyHm59Kvh3mIxwqe
AWS:$2b$04$/JoaD2V8Z.qchR7SdxERxuMUXSJ2lQAMlZLDTPI5.760FpX34lXpK
oauth2accesstoken:$2b$04$/JoaD2V8Z.qchR7SdxERxuMUXSJ2lQAMlZLDTPI5.760FpX34lXpK
00000000-0000-0000-0000-000000000000:$2b$04$/JoaD2V8Z.qchR7SdxERxuMUXSJ2lQAMlZLDTPI5.760FpX34lXpK";

/// A registry with TLS and a login, its address, and the file of its certificate authority.
pub(crate) async fn registry(rig: &Rig) -> (Process, String, PathBuf) {
    registry_named(rig, &[]).await
}

/// Likewise, with a certificate that is for `names` too.
pub(crate) async fn registry_named(rig: &Rig, names: &[&str]) -> (Process, String, PathBuf) {
    let keys = rig.hub.cluster.kubeconfig_file(User::Admin).parent().unwrap().to_owned();
    let [authority, key] = ["ca.crt", "ca.key"].map(|file| fs::read_to_string(keys.join(file)).unwrap());
    let issuer = Issuer::from_ca_cert_pem(&authority, KeyPair::from_pem(&key).unwrap()).unwrap();
    let names: Vec<_> = names.iter().chain(&["127.0.0.1"]).map(ToString::to_string).collect();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(names).unwrap().signed_by(&key, &issuer).unwrap();
    write_files(&rig.folder, &[("registry.crt", &certificate.pem()), ("registry.key", &key.serialize_pem())]);
    let config = json!({
        "version": 0.1,
        "storage": {"inmemory": {}},
        "auth": {"htpasswd": {"realm": "test", "path": rig.folder.join("htpasswd")}},
        "http": {"addr": "127.0.0.1:0", "tls": {"certificate": rig.folder.join("registry.crt"), "key": rig.folder.join("registry.key")}},
    });
    write_files(&rig.folder, &[("registry.yaml", &config.to_string()), ("htpasswd", HTPASSWD)]);
    let mut command = Command::new("docker-registry");
    command.arg("serve").arg(rig.folder.join("registry.yaml"));
    let registry = Process::spawn(command, &rig.folder.join("registry.log")).unwrap();
    let address = |log: String| Some(log.split_once("listening on ")?.1.split_once(',')?.0.to_owned());
    let address = eventually(async || address(registry.output()).ok_or_else(|| registry.output())).await;
    (registry, address, keys.join("ca.crt"))
}
