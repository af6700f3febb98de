//! A fifth source: a Backport installs a Package on the seeds whose Kubernetes is older than some version.
//!
//! ```sh
//! cargo run --example backports -- sandbox
//! echo '{apiVersion: example.com/v1, kind: Backport, metadata: {name: agent},
//!   spec: {belowMinor: 40, install: {package: node-agent}}}' | kubectl apply -f -
//! sower why seed-1 node-agent
//! ```

use std::process::ExitCode;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sower::{
    Program, Selection, SourceKind, Status,
    proto::{Install, Seed},
};

/// An add-on that only older clusters need.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Backport", status = "Status")]
#[kube(annotation("sower.dev/version", "1.0.0"))]
#[serde(rename_all = "camelCase")]
struct BackportSpec {
    /// The first minor version of Kubernetes that does without it.
    below_minor: u32,
    /// What to install.
    install: Install,
}

impl SourceKind for Backport {
    fn selects(&self, seed: &Seed) -> Selection {
        let version =
            seed.status.as_ref().and_then(|status| status.claims.get("sower.dev/kubernetes-version"));
        let limit = self.spec.below_minor;
        match version.and_then(|version| version.split('.').nth(1)?.parse::<u32>().ok()) {
            Some(minor) if minor < limit => Selection::Yes(format!("1.{minor} is older than 1.{limit}")),
            Some(minor) => Selection::No(format!("1.{minor} is not older than 1.{limit}")),
            // `No` would uninstall it.
            None => Selection::Unknown("the seed's version is not known yet".to_owned()),
        }
    }

    fn installs(&self, _: &Seed) -> Vec<Install> {
        vec![self.spec.install.clone()]
    }
}

fn main() -> ExitCode {
    Program::default().source::<Backport>().main()
}
