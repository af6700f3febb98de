//! Argo CD keeps a cluster as a labelled Secret, with its address in `server` and its credentials in `config`.

use anyhow::{Context, anyhow};
use k8s_openapi::api::core::v1::Secret;
use kube::{Client, ResourceExt};
use serde_json::{Value, json};

use crate::seeds::{Access, Origin};

pub(crate) const TYPE_LABEL: &str = "argocd.argoproj.io/secret-type";
/// What Argo CD calls the cluster that it runs in.
const OWN_CLUSTER: &str = "https://kubernetes.default.svc";

fn text<'a>(secret: &'a Secret, key: &str) -> Option<&'a str> {
    str::from_utf8(&secret.data.as_ref()?.get(key)?.0).ok().map(str::trim).filter(|it| !it.is_empty())
}

impl Origin for Secret {
    const NAME: &str = "argo-cd";

    /// The members of a project can add clusters to it, and are not trusted with the fleet's add-ons.
    fn is_cluster(&self) -> bool {
        self.labels().get(TYPE_LABEL).is_some_and(|value| value == "cluster")
            && text(self, "project").is_none()
            && self.metadata.deletion_timestamp.is_none()
    }

    async fn access(&self, _: &Client) -> anyhow::Result<Option<Access>> {
        let server = text(self, "server").context("the Secret has no server")?;
        if server.trim_end_matches('/') == OWN_CLUSTER {
            return Ok(Some(Access::Hub));
        }
        let config = text(self, "config").context("the Secret has no config")?.parse::<Value>();
        let config = config.map_err(|error| anyhow!("its config is not JSON, at line {}", error.line()))?;
        Ok(Some(Access::Kubeconfig(kubeconfig(server, &config).to_string().into_bytes())))
    }
}

/// What sower does not allow is carried over too, so that the Seed says why it cannot be used.
fn kubeconfig(server: &str, config: &Value) -> Value {
    let tls = &config["tlsClientConfig"];
    let cluster = json!({
        "server": server,
        "certificate-authority-data": tls["caData"],
        "tls-server-name": tls["serverName"],
        "insecure-skip-tls-verify": tls["insecure"],
        "proxy-url": config["proxyUrl"],
    });
    let user = json!({
        "token": config["bearerToken"],
        "username": config["username"],
        "client-certificate-data": tls["certData"],
        "client-key-data": tls["keyData"],
        "exec": plugin(&config["execProviderConfig"]).or_else(|| eks(&config["awsAuthConfig"])),
    });
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": user}],
    })
}

fn plugin(exec: &Value) -> Option<Value> {
    let variables = exec["env"].as_object().into_iter().flatten();
    let env: Value = variables.map(|(name, value)| json!({"name": name, "value": value})).collect();
    let args = exec["args"].as_array().cloned().unwrap_or_default();
    Some(
        json!({"apiVersion": exec["apiVersion"], "command": exec["command"].as_str()?, "args": args, "env": env}),
    )
}

fn eks(aws: &Value) -> Option<Value> {
    let mut args = vec!["eks", "get-token", "--cluster-name", aws["clusterName"].as_str()?];
    for (flag, key) in [("--role-arn", "roleARN"), ("--profile", "profile")] {
        args.extend(
            aws[key].as_str().filter(|it| !it.is_empty()).into_iter().flat_map(|value| [flag, value]),
        );
    }
    Some(json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "aws", "args": args}))
}
