//! Argo CD keeps a cluster as a labelled Secret, with its address in `server` and its credentials in `config`.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::cluster::{Access, Cluster, kubeconfig, seed_name};

/// What Argo CD calls the cluster that it runs in.
pub const OWN_CLUSTER: &str = "https://kubernetes.default.svc";
/// The claim with the cluster's name in Argo CD, which a Seed's name may differ from.
pub const NAME_CLAIM: &str = "argocd.argoproj.io/name";
/// The claim with its address.
pub const SERVER_CLAIM: &str = "argocd.argoproj.io/server";
/// A shorter text may be in an annotation by chance.
const SHORTEST_SECRET: usize = 8;

/// Fills in `cluster`. `None` unless `secret` is a cluster's.
pub(super) fn read(secret: &Value, cluster: &mut Cluster) -> Option<()> {
    cluster.labels.get("argocd.argoproj.io/secret-type").filter(|it| *it == "cluster")?;
    if let Some(name) = text(secret, "name") {
        cluster.name = seed_name(&name);
    }
    cluster.left_out = match (text(secret, "project"), text(secret, "namespaces")) {
        // A project's members can add such a cluster themselves, and would get the fleet's add-ons with their Secrets.
        (Some(_), _) => Some("it belongs to a project of Argo CD"),
        (_, Some(_)) => Some("Argo CD may use only some of its namespaces"),
        _ => None,
    };
    let config = text(secret, "config").unwrap_or_else(|| "{}".to_owned());
    let parsed = config.parse::<Value>();
    let known = parsed.as_ref().unwrap_or(&Value::Null);
    let secrets = [
        &known["bearerToken"],
        &known["password"],
        &known["tlsClientConfig"]["keyData"],
        &secret["data"]["config"],
    ];
    let secrets: Vec<_> = secrets.into_iter().filter_map(Value::as_str).chain([&*config]).collect();
    cluster
        .claims
        .retain(|_, value| !secrets.iter().any(|it| it.len() >= SHORTEST_SECRET && value.contains(it)));
    for (claim, key) in [(NAME_CLAIM, "name"), (SERVER_CLAIM, "server")] {
        // An address may have a login in it.
        let fact = text(secret, key).filter(|it| key == "name" || !it.contains('@'));
        cluster.claims.extend(fact.map(|it| (claim.to_owned(), it)));
    }
    cluster.access = match (text(secret, "server"), parsed) {
        (None, _) => Access::Faulty("it has no server".to_owned()),
        (Some(server), _) if server.trim_end_matches('/') == OWN_CLUSTER => Access::Hub,
        (Some(server), Ok(config)) => Access::Kubeconfig(convert(&server, &config)),
        (_, Err(error)) => Access::Faulty(format!("its config is not JSON, at line {}", error.line())),
    };
    Some(())
}

/// A file may have `stringData`.
fn text(secret: &Value, key: &str) -> Option<String> {
    let decoded = || String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok();
    let text = secret["stringData"][key].as_str().map(str::to_owned).or_else(decoded)?;
    Some(text.trim().to_owned()).filter(|it| !it.is_empty())
}

fn convert(server: &str, config: &Value) -> String {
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
        "exec": eks(&config["awsAuthConfig"]).or_else(|| plugin(&config["execProviderConfig"])),
    });
    kubeconfig(&cluster, &user)
}

fn plugin(exec: &Value) -> Option<Value> {
    let variables = exec["env"].as_object().into_iter().flatten();
    let env: Value = variables.map(|(name, value)| json!({"name": name, "value": value})).collect();
    Some(
        json!({"apiVersion": exec["apiVersion"], "command": exec["command"].as_str()?, "args": exec["args"], "env": env}),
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
