//! The chart's account. An administrator's requests would pass the hub's priority and fairness unchecked.

use std::{fs, path::PathBuf};

use anyhow::Context;
use k8s_openapi::api::{authentication::v1::TokenRequest, core::v1::ServiceAccount};
use kube::{Api, api::PostParams};
use serde_json::{Value, json};
use sower::{proto::names::DEFAULT_NAMESPACE, sandbox::User};
use sower_deliver::yaml;
use tokio::process::Command;

use crate::hub::Hub;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/chart");
const NAMESPACED: [&str; 3] = ["ServiceAccount", "Role", "RoleBinding"];

/// Applies the chart's roles and flow schemas, and gives the file of a kubeconfig for its account.
pub(crate) async fn kubeconfig(hub: &Hub<'_>) -> anyhow::Result<PathBuf> {
    let (world, mut helm) = (hub.world, Command::new(&hub.world.binaries.helm));
    helm.args(["template", "sower", CHART, "--kube-version=1.34.0", "--namespace", DEFAULT_NAMESPACE]);
    helm.args(["--show-only=templates/rbac.yaml", "--show-only=templates/flow-schema.yaml"]);
    let objects = yaml::objects(&world.run(&mut helm).await?).map_err(anyhow::Error::msg)?;
    let mut objects: Vec<_> = objects.into_iter().map(Value::Object).collect();
    for object in objects.iter_mut().filter(|object| NAMESPACED.iter().any(|kind| object["kind"] == *kind)) {
        object["metadata"]["namespace"] = DEFAULT_NAMESPACE.into();
    }
    hub.apply(&objects).await?;

    let accounts = Api::<ServiceAccount>::namespaced(hub.admin.clone(), DEFAULT_NAMESPACE);
    let request: TokenRequest =
        serde_json::from_value(json!({"spec": {"audiences": [], "expirationSeconds": 86_400}}))?;
    let answer = accounts.create_token_request("sower", &PostParams::default(), &request).await?;
    let mut kubeconfig: Value = hub.cluster.kubeconfig(User::Sower).parse()?;
    kubeconfig["users"][0]["user"] = json!({"token": answer.status.context("the hub gave no token")?.token});
    let file = world.folder().join(world.name("kubeconfig"));
    fs::write(&file, kubeconfig.to_string())?;
    Ok(file)
}
