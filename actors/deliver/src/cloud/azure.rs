//! Azure: the pod's token is traded at Entra ID for one of AKS or of ACR.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jiff::Timestamp;
use serde_json::Value;

use super::{Expiring, Inner, read, request};

/// The application that stands for all AKS clusters.
pub(super) const AKS: &str = "6dae42f8-4368-4678-94ff-3960e28e3630";
const ACR: &str = "https://containerregistry.azure.net";
pub(super) const ACR_USER: &str = "00000000-0000-0000-0000-000000000000";

pub(super) async fn token(pod: &Inner, resource: &str) -> Result<Expiring<String>, String> {
    let [Some(client), Some(tenant), Some(file)] =
        ["AZURE_CLIENT_ID", "AZURE_TENANT_ID", "AZURE_FEDERATED_TOKEN_FILE"].map(|name| pod.variable(name))
    else {
        return Err("the pod has no workload identity; annotate its ServiceAccount with \
                    azure.workload.identity/client-id, and restart it"
            .to_owned());
    };
    let authority = pod.variable("AZURE_AUTHORITY_HOST").unwrap_or("https://login.microsoftonline.com");
    let fields = [
        ("grant_type", "client_credentials"),
        ("client_id", client),
        ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
        ("client_assertion", &read(file).await?),
        ("scope", &format!("{resource}/.default")),
    ];
    let url = format!("{}/{tenant}/oauth2/v2.0/token", authority.trim_end_matches('/'));
    request::oauth(pod.clients.remote()?.post(url).form(&fields)).await
}

/// The refresh token of the registry at `host`.
pub(super) async fn acr_password(pod: &Inner, host: &str) -> Result<Expiring<String>, String> {
    let access = pod.tokens.get(ACR, token(pod, ACR)).await?;
    let base = pod.variable("SOWER_ACR_ENDPOINT").map_or_else(|| format!("https://{host}"), str::to_owned);
    let fields = [("grant_type", "access_token"), ("service", host), ("access_token", &access.value)];
    let call =
        pod.clients.remote()?.post(format!("{}/oauth2/exchange", base.trim_end_matches('/'))).form(&fields);
    let password =
        request::field(&request::json(call).await.inspect_err(|_| pod.tokens.doubt(ACR))?, "refresh_token")?;
    let end = end_of(&password).ok_or("the answer's refresh_token does not say when it ends")?;
    Ok(Expiring::until(password, end))
}

fn end_of(jwt: &str) -> Option<Timestamp> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?).ok()?;
    Timestamp::from_second(serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_i64()?).ok()
}
