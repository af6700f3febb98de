//! Tokens and client certificates from a credential plugin. kube runs plugins on the async threads, and without a deadline.

use std::{process::Stdio, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use http::{HeaderValue, Request, header::AUTHORIZATION};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::{process::Command, sync::Mutex};
use tower::{BoxError, filter::AsyncPredicate};

use super::identity::Identity;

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

/// Puts a plugin's token on each request. One that the cluster refuses ends the client, and so the token.
#[derive(Clone)]
pub(super) struct Plugin(Arc<Inner>);

struct Inner {
    command: String,
    arguments: Vec<String>,
    variables: Vec<(String, String)>,
    /// With the time at which to renew it.
    token: Mutex<Option<(Option<HeaderValue>, Timestamp)>>,
    identity: Arc<Identity>,
}

impl Plugin {
    /// `exec` is that field of a kubeconfig's user, and `cluster` the cluster of its context.
    pub(super) fn new(exec: &Value, cluster: &Value, allowed: &dyn Fn(&str) -> bool) -> Result<Self, String> {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let list = |key: &str| exec[key].as_array().into_iter().flatten();
        let command = exec["command"].as_str().filter(|command| allowed(command)).ok_or(
            "exec would run a program that --allow-exec does not name; name it there exactly, or use the \
             token of a ServiceAccount",
        )?;
        let mut variables: Vec<_> =
            list("env").map(|variable| (text(&variable["name"]), text(&variable["value"]))).collect();
        if variables.iter().any(|(name, _)| !VARIABLES.contains(&name.as_str())) {
            return Err(format!("exec may set only these variables: {}", VARIABLES.join(", ")));
        }
        let mut info = json!({"apiVersion": exec["apiVersion"], "kind": "ExecCredential", "spec": {"interactive": false}});
        if exec["provideClusterInfo"] == true {
            info["spec"]["cluster"] = cluster_info(cluster);
        }
        variables.push(("KUBERNETES_EXEC_INFO".to_owned(), info.to_string()));
        let (command, arguments) = (command.to_owned(), list("args").map(text).collect());
        Ok(Self(Arc::new(Inner {
            command,
            arguments,
            variables,
            token: Mutex::default(),
            identity: Arc::default(),
        })))
    }

    /// The certificate that it has given last. It is run before each connection is made.
    pub(super) fn identity(&self) -> Arc<Identity> {
        self.0.identity.clone()
    }

    async fn header(&self) -> Result<Option<HeaderValue>, String> {
        let mut token = self.0.token.lock().await;
        match token.as_ref().filter(|(_, renew_at)| Timestamp::now() < *renew_at) {
            Some((header, _)) => Ok(header.clone()),
            None => Ok(token.insert(self.run().await?).0.clone()),
        }
    }

    /// What the plugin prints is never repeated, as it may hold credentials.
    async fn run(&self) -> Result<(Option<HeaderValue>, Timestamp), String> {
        let Inner { command, arguments, variables, .. } = &*self.0;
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
        let mut header =
            given("token").and_then(|token| format!("Bearer {token}").parse::<HeaderValue>().ok());
        if let Some(header) = &mut header {
            header.set_sensitive(true);
        }
        match given("clientCertificateData").zip(given("clientKeyData")) {
            Some((certificates, key)) => {
                self.0
                    .identity
                    .set(certificates.as_bytes(), key.as_bytes())
                    .map_err(|why| failed(format!("gave {why}")))?;
            }
            None if header.is_none() => {
                return Err(failed("gave no token, and no certificate with its key".to_owned()));
            }
            None => {}
        }
        let expires = status["expirationTimestamp"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
        let renew_at =
            expires.and_then(|at| at.checked_sub(MARGIN.min(Timestamp::now().duration_until(at) / 2)).ok());
        Ok((header, renew_at.unwrap_or(Timestamp::MAX)))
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

impl<B: Send + 'static> AsyncPredicate<Request<B>> for Plugin {
    type Future = BoxFuture<'static, Result<Request<B>, BoxError>>;
    type Request = Request<B>;

    fn check(&mut self, mut request: Request<B>) -> Self::Future {
        let plugin = self.clone();
        Box::pin(async move {
            request.headers_mut().extend(plugin.header().await?.map(|header| (AUTHORIZATION, header)));
            Ok(request)
        })
    }
}
