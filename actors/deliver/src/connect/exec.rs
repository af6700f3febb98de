//! Tokens and client certificates from a credential plugin. kube runs plugins on the async threads, and without a deadline.

use std::{process::Stdio, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::process::Command;

use super::{Allowed, credential::Issuer, identity::Identity};
use crate::cloud::ClusterLogin;

const DEADLINE: Duration = Duration::from_secs(20);
/// A token is renewed this long before it expires, or halfway there if it is short-lived.
const MARGIN: SignedDuration = SignedDuration::from_mins(1);
/// Others, such as `LD_PRELOAD` or `AWS_CONFIG_FILE`, would let a kubeconfig choose what is run.
const VARIABLES: [&str; 7] = [
    "AWS_PROFILE",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_STS_REGIONAL_ENDPOINTS",
    "AZURE_CLIENT_ID",
    "AZURE_TENANT_ID",
    "CLOUDSDK_CORE_PROJECT",
];

/// A program that gives credentials.
pub(super) struct Plugin {
    command: String,
    arguments: Vec<String>,
    variables: Vec<(String, String)>,
}

/// What serves `exec`, that field of a kubeconfig's user. `cluster` is the cluster of its context.
pub(super) fn issuer(exec: &Value, cluster: &Value, allowed: &Allowed) -> Result<Issuer, String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let list = |key: &str| exec[key].as_array().into_iter().flatten();
    let plugin = Plugin {
        command: exec["command"].as_str().unwrap_or_default().to_owned(),
        arguments: list("args").map(text).collect(),
        variables: list("env").map(|variable| (text(&variable["name"]), text(&variable["value"]))).collect(),
    };
    if !plugin.command.is_empty() && allowed.exec.contains(&plugin.command) {
        return plugin.prepared(exec, cluster).map(Issuer::Plugin);
    }
    let login = ClusterLogin::of(&plugin.command, &plugin.arguments, &plugin.variables).ok_or(
        "exec would run a program that --allow-exec does not name; name it there exactly, or use the \
         token of a ServiceAccount",
    )?;
    let login = login.map_err(|why| format!("{why}, unless --allow-exec names its program"))?;
    match login.cloud() {
        cloud if allowed.cloud.has(cloud) => Ok(Issuer::Cloud(allowed.cloud.clone(), login)),
        cloud => Err(format!(
            "exec needs an identity in {cloud}; start sower with `--cloud-identity {cloud}`, or name its program in --allow-exec"
        )),
    }
}

impl Plugin {
    fn prepared(mut self, exec: &Value, cluster: &Value) -> Result<Self, String> {
        if self.variables.iter().any(|(name, _)| !VARIABLES.contains(&name.as_str())) {
            return Err(format!("exec may set only these variables: {}", VARIABLES.join(", ")));
        }
        let mut info = json!({"apiVersion": exec["apiVersion"], "kind": "ExecCredential", "spec": {"interactive": false}});
        if exec["provideClusterInfo"] == true {
            info["spec"]["cluster"] = cluster_info(cluster);
        }
        self.variables.push(("KUBERNETES_EXEC_INFO".to_owned(), info.to_string()));
        Ok(self)
    }

    /// Gives its token and the time at which to run it again, and puts its certificate into `identity`. What it prints is
    /// never repeated, as it may hold credentials.
    pub(super) async fn run(&self, identity: &Identity) -> Result<(Option<String>, Timestamp), String> {
        let Self { command, arguments, variables } = self;
        let failed = |what: String| format!("the credential plugin {command} {what}");
        let mut plugin = Command::new(command);
        plugin.args(arguments).envs(variables.iter().cloned()).stdin(Stdio::null()).kill_on_drop(true);
        let output = tokio::time::timeout(DEADLINE, plugin.output()).await;
        let output = output.map_err(|_| failed(format!("did not finish within {DEADLINE:?}")))?;
        let output = output.map_err(|error| failed(format!("cannot be run ({error})")))?;
        if !output.status.success() {
            return Err(failed(format!("ended with {}", output.status)));
        }
        let status = serde_json::from_slice::<Value>(&output.stdout).unwrap_or_default();
        let status = &status["status"];
        let given = |field: &str| status[field].as_str().filter(|it| !it.is_empty());
        let token = given("token").map(str::to_owned);
        match given("clientCertificateData").zip(given("clientKeyData")) {
            Some((certificates, key)) => {
                identity
                    .set(certificates.as_bytes(), key.as_bytes())
                    .map_err(|why| failed(format!("gave {why}")))?;
            }
            None if token.is_none() => {
                return Err(failed("gave no token, and no certificate with its key".to_owned()));
            }
            None => {}
        }
        let expires = status["expirationTimestamp"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
        let renew_at =
            expires.and_then(|at| at.checked_sub(MARGIN.min(Timestamp::now().duration_until(at) / 2)).ok());
        Ok((token, renew_at.unwrap_or(Timestamp::MAX)))
    }
}

/// What client-go tells a plugin of a kubeconfig's `cluster`.
fn cluster_info(cluster: &Value) -> Value {
    let fields = ["server", "tls-server-name", "certificate-authority-data", "disable-compression"];
    let mut extensions = cluster["extensions"].as_array().into_iter().flatten();
    let config = extensions
        .find(|extension| extension["name"] == "client.authentication.k8s.io/exec")
        .map(|extension| ("config", &extension["extension"]));
    fields
        .into_iter()
        .filter_map(|field| Some((field, cluster.get(field)?)))
        .chain(config)
        .map(|(key, value)| (key, value.clone()))
        .collect()
}
