//! Google Cloud: one access token serves GKE and Artifact Registry.

use serde_json::{Value, json};

use super::{Expiring, Inner, read, request};

/// That of the token, in the cache.
pub(super) const KEY: &str = "gcp";
pub(super) const REGISTRY_USER: &str = "oauth2accesstoken";
/// Without the second, a cluster's RBAC sees a number in place of the account's name.
const SCOPES: [&str; 2] =
    ["https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/userinfo.email"];

pub(super) async fn token(pod: &Inner) -> Result<Expiring<String>, String> {
    if let Some(file) = pod.variable("GOOGLE_APPLICATION_CREDENTIALS") {
        return federated(pod, file).await;
    }
    let host = pod.variable("GCE_METADATA_HOST").unwrap_or("metadata.google.internal");
    let path = "computeMetadata/v1/instance/service-accounts/default/token";
    let url = format!("http://{host}/{path}?scopes={}", SCOPES.join(","));
    request::oauth(pod.clients.local()?.get(url).header("metadata-flavor", "Google")).await
}

/// Outside Google, the pod's own token is traded. `file` is what `gcloud iam workload-identity-pools create-cred-config` writes.
async fn federated(pod: &Inner, file: &str) -> Result<Expiring<String>, String> {
    let config: Value = serde_json::from_str(&read(file).await?).unwrap_or_default();
    let text = |place: &str| config.pointer(place).and_then(Value::as_str);
    let (Some("external_account"), Some(source), Some(audience), Some(url)) =
        (text("/type"), text("/credential_source/file"), text("/audience"), text("/token_url"))
    else {
        return Err(format!(
            "{file} must be an external_account with audience, token_url and credential_source.file"
        ));
    };
    let (client, own) = (pod.clients.remote()?, read(source).await?);
    let fields = [
        ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
        ("audience", audience),
        ("scope", SCOPES[0]),
        ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
        ("subject_token_type", text("/subject_token_type").unwrap_or("urn:ietf:params:oauth:token-type:jwt")),
        ("subject_token", &own),
    ];
    let traded = request::oauth(client.post(url).form(&fields)).await?;
    let Some(url) = text("/service_account_impersonation_url") else { return Ok(traded) };
    let call = client.post(url).bearer_auth(traded.value).header("content-type", "application/json");
    let answer = request::json(call.body(json!({"scope": SCOPES}).to_string())).await?;
    let end =
        request::field(&answer, "expireTime")?.parse().map_err(|_| "the answer's expireTime is no time")?;
    Ok(Expiring::until(request::field(&answer, "accessToken")?, end))
}
