//! The token services of AWS, Google Cloud and Azure, on loopback. They check what they are sent against the vendors' documents.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    http::{HeaderMap, StatusCode, Uri},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use super::serve;

/// What the registries' logins have for a password. That of ACR must be a JWT.
pub(crate) const REGISTRY_PASSWORD: &str = "e30.eyJleHAiOjQxMDI0NDQ4MDB9.x";
/// What the kubelet has given the pod.
const POD_TOKEN: &str = "pod-token";
const FAR: &str = "2100-01-01T00:00:00Z";

#[derive(Default)]
struct State {
    /// What Google and Azure give out. Without one, all refuse.
    token: Option<String>,
    calls: Vec<&'static str>,
}

pub(crate) struct Clouds {
    url: String,
    token_file: PathBuf,
    state: Arc<Mutex<State>>,
}

impl Clouds {
    pub(crate) async fn start(folder: &Path) -> Self {
        let (token_file, state) = (folder.join("pod-token"), Arc::<Mutex<State>>::default());
        fs::write(&token_file, format!("{POD_TOKEN}\n")).unwrap();
        let shared = state.clone();
        let routes = Router::new().fallback(async move |uri: Uri, headers: HeaderMap, body: String| {
            let mut state = shared.lock().unwrap();
            let refusal = json!({"error_description": "nobody trusts this pod"}).to_string();
            let token = state.token.as_ref().ok_or((StatusCode::FORBIDDEN, refusal))?;
            let unknown =
                || (StatusCode::BAD_REQUEST, json!({"message": format!("{uri} {body}")}).to_string());
            let (call, answer) = answer(token, &uri, &headers, &body).ok_or_else(unknown)?;
            state.calls.push(call);
            Ok::<_, (StatusCode, String)>(answer)
        });
        Self { url: serve(routes).await, token_file, state }
    }

    /// Gives `command` the variables of a pod with an identity in each cloud, and has every endpoint lead here.
    pub(crate) fn equip(&self, command: &mut Command) {
        let url = &self.url;
        command
            .env_remove("GOOGLE_APPLICATION_CREDENTIALS")
            .env("GCE_METADATA_HOST", url.trim_start_matches("http://"))
            .envs(
                ["AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL_ECR", "AZURE_AUTHORITY_HOST"]
                    .map(|name| (name, url)),
            )
            .env("SOWER_ACR_ENDPOINT", url)
            .env("AWS_CONTAINER_CREDENTIALS_FULL_URI", format!("{url}/v1/credentials"))
            .envs([
                ("AWS_ROLE_ARN", "own-role"),
                ("AZURE_CLIENT_ID", "client"),
                ("AZURE_TENANT_ID", "tenant"),
            ]);
        for name in [
            "AWS_WEB_IDENTITY_TOKEN_FILE",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
            "AZURE_FEDERATED_TOKEN_FILE",
        ] {
            command.env(name, &self.token_file);
        }
    }

    /// The file by which a pod outside Google gets an identity there.
    pub(crate) fn google_federation(&self) -> PathBuf {
        let (file, url) = (self.token_file.with_file_name("federation.json"), &self.url);
        let config = json!({
            "type": "external_account", "audience": "pool", "credential_source": {"file": self.token_file},
            "token_url": format!("{url}/v1/token"), "service_account_impersonation_url": format!("{url}/impersonate"),
        });
        fs::write(&file, config.to_string()).unwrap();
        file
    }

    /// Has them trust the pod, and give out `token` from now on.
    pub(crate) fn give(&self, token: &str) {
        self.state.lock().unwrap().token = Some(token.to_owned());
    }

    /// The exchanges since this was last called, in order.
    pub(crate) fn take_calls(&self) -> Vec<&'static str> {
        std::mem::take(&mut self.state.lock().unwrap().calls)
    }
}

/// The name of the exchange that a request asks for, and its answer. `None` if it is no correct one.
fn answer(token: &str, uri: &Uri, headers: &HeaderMap, body: &str) -> Option<(&'static str, String)> {
    let form = reqwest::Url::parse(&format!("form:?{body}")).ok()?;
    let form: BTreeMap<_, _> = form.query_pairs().collect();
    let has = |fields: &[(&str, &str)]| {
        fields.iter().all(|(name, value)| form.get(*name).is_some_and(|it| it == value))
    };
    let header = |name: &str| headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let is_signed = |service: &str| {
        let signature = header("authorization");
        signature.starts_with("AWS4-HMAC-SHA256 Credential=OWN/")
            && signature.contains(&format!("/eu-west-1/{service}/aws4_request"))
            && header("x-amz-security-token") == "session"
    };
    let keys = |id: &str| {
        format!(
            "<Response xmlns='https://sts.amazonaws.com/doc/2011-06-15/'><Credentials><AccessKeyId>{id}</AccessKeyId>\
             <SecretAccessKey>secret</SecretAccessKey><SessionToken>session</SessionToken>\
             <Expiration>{FAR}</Expiration></Credentials></Response>"
        )
    };
    let oauth = |token: &str| json!({"access_token": token, "expires_in": 3600}).to_string();
    let is_entra = has(&[
        ("grant_type", "client_credentials"),
        ("client_id", "client"),
        ("client_assertion", POD_TOKEN),
        ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
    ]);
    Some(match uri.path() {
        "/" if has(&[
            ("Action", "AssumeRoleWithWebIdentity"),
            ("RoleArn", "own-role"),
            ("WebIdentityToken", POD_TOKEN),
        ]) =>
        {
            ("IRSA", keys("OWN"))
        }
        "/" if has(&[("Action", "AssumeRole"), ("RoleArn", "cluster-role")]) && is_signed("sts") => {
            ("AssumeRole", keys("ASSUMED"))
        }
        "/" if header("x-amz-target").ends_with("V20150921.GetAuthorizationToken") && is_signed("ecr") => {
            let login = BASE64_STANDARD.encode(format!("AWS:{REGISTRY_PASSWORD}"));
            (
                "ECR",
                json!({"authorizationData": [{"authorizationToken": login, "expiresAt": 4.1e9}]}).to_string(),
            )
        }
        "/v1/credentials" if header("authorization") == POD_TOKEN => {
            let keys = json!({"AccessKeyId": "OWN", "SecretAccessKey": "secret", "Token": "session", "Expiration": FAR});
            ("Pod Identity", keys.to_string())
        }
        "/computeMetadata/v1/instance/service-accounts/default/token"
            if header("metadata-flavor") == "Google" && uri.query()?.contains("userinfo.email") =>
        {
            ("Google", oauth(token))
        }
        "/v1/token" if has(&[("audience", "pool"), ("subject_token", POD_TOKEN)]) => {
            ("federation", oauth("traded"))
        }
        "/impersonate" if header("authorization") == "Bearer traded" && body.contains("userinfo.email") => {
            ("impersonation", json!({"accessToken": token, "expireTime": FAR}).to_string())
        }
        "/tenant/oauth2/v2.0/token" if is_entra => match &**form.get("scope")? {
            "6dae42f8-4368-4678-94ff-3960e28e3630/.default" => ("AKS", oauth(token)),
            "https://containerregistry.azure.net/.default" => ("Entra for ACR", oauth("for-acr")),
            _ => return None,
        },
        "/oauth2/exchange" if has(&[("access_token", "for-acr"), ("service", "team.azurecr.io")]) => {
            ("ACR", json!({"refresh_token": REGISTRY_PASSWORD}).to_string())
        }
        _ => return None,
    })
}
