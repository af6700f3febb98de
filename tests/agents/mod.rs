//! What is particular to agents. That they deliver as the hub does is shown by running other tests with `SOWER_TEST_AGENTS`.

mod confinement;
mod joining;
mod outages;
mod tracing;

use std::path::Path;

use serde_json::Value;

use crate::rig::Kube;

fn read_json(path: &Path) -> Value {
    std::fs::read_to_string(path).unwrap().parse().unwrap()
}

/// What the agent on `cluster` has stored.
async fn identity(cluster: &Kube) -> Value {
    use base64::{Engine, prelude::BASE64_STANDARD};
    let secret = cluster.get("Secret", "sower-agent").await;
    serde_json::from_slice(
        &BASE64_STANDARD.decode(secret["data"]["identity.json"].as_str().unwrap()).unwrap(),
    )
    .unwrap()
}
