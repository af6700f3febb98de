//! Requests to the clouds' token services. No error quotes a credential.

use std::{sync::OnceLock, time::Duration};

use reqwest::{Client, ClientBuilder, RequestBuilder, redirect::Policy};
use serde_json::Value;

use super::Expiring;
use crate::failure::root_cause;

/// Two in a row must end before the probe of a seed does, or its status would blame the cluster.
const DEADLINE: Duration = Duration::from_secs(4);
const LARGEST: usize = 256 << 10;
/// A longer word in a complaint may be a token.
const LONGEST_WORD: usize = 120;

/// Each is made when it is first needed, as that reads the system's authorities.
#[derive(Default)]
pub(super) struct Clients {
    remote: OnceLock<Result<Client, String>>,
    local: OnceLock<Result<Client, String>>,
}

impl Clients {
    /// It honours `HTTPS_PROXY`.
    pub(super) fn remote(&self) -> Result<Client, String> {
        self.remote.get_or_init(|| build(Client::builder())).clone()
    }

    /// For what the node serves. Through a proxy, the identity would be that of the proxy's machine.
    pub(super) fn local(&self) -> Result<Client, String> {
        self.local.get_or_init(|| build(Client::builder().no_proxy())).clone()
    }
}

fn build(client: ClientBuilder) -> Result<Client, String> {
    // A redirect would take the pod's token elsewhere.
    client.timeout(DEADLINE).redirect(Policy::none()).build().map_err(|error| root_cause(&error))
}

/// The body of a successful answer.
pub(super) async fn text(request: RequestBuilder) -> Result<String, String> {
    let (client, request) = request.build_split();
    let request = request.map_err(|error| format!("the request cannot be made: {}", root_cause(&error)))?;
    let origin = request.url().origin().ascii_serialization();
    let broke = |error: reqwest::Error| format!("cannot reach {origin}: {}", root_cause(&error));
    let (mut response, mut body) = (client.execute(request).await.map_err(broke)?, Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(broke)? {
        body.extend_from_slice(&chunk);
        if body.len() > LARGEST {
            return Err(format!("the answer of {origin} is larger than {} KiB", LARGEST >> 10));
        }
    }
    let body = String::from_utf8_lossy(&body).into_owned();
    match response.status() {
        status if status.is_success() => Ok(body),
        status => Err(format!("{origin} answers {status}{}", complaint(&body))),
    }
}

/// Likewise as JSON.
pub(super) async fn json(request: RequestBuilder) -> Result<Value, String> {
    serde_json::from_str(&text(request).await?).map_err(|_| "the answer is not JSON".to_owned())
}

/// The access token of an OAuth answer.
pub(super) async fn oauth(request: RequestBuilder) -> Result<Expiring<String>, String> {
    let answer = json(request).await?;
    let seconds = answer["expires_in"].as_i64().or_else(|| answer["expires_in"].as_str()?.parse().ok());
    Ok(Expiring::lasting(field(&answer, "access_token")?, seconds.ok_or("the answer lacks expires_in")?))
}

pub(super) fn field(answer: &Value, name: &str) -> Result<String, String> {
    let found = answer[name].as_str().filter(|it| !it.is_empty());
    found.map(str::to_owned).ok_or_else(|| format!("the answer lacks {name}"))
}

/// The text of the first element `name` in `xml`.
pub(super) fn element(xml: &str, name: &str) -> Option<String> {
    let document = roxmltree::Document::parse(xml).ok()?;
    let found = document.descendants().find(|it| it.tag_name().name() == name)?;
    found.text().map(|it| it.trim().to_owned())
}

/// What a refusal says, in any of the clouds' forms, as the end of a sentence.
fn complaint(body: &str) -> String {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let places = ["/error_description", "/error/message", "/errors/0/message", "/message", "/error"];
    let said = places.iter().find_map(|place| json.pointer(place)?.as_str().map(str::to_owned));
    let Some(said) = said.or_else(|| element(body, "Message")) else { return String::new() };
    // What follows there differs each time, and would cost a write of each status.
    let said = said.split(" Trace ID:").next().unwrap_or_default();
    let words = said.lines().next().unwrap_or_default().split_whitespace();
    format!(": {}", words.filter(|it| it.len() <= LONGEST_WORD).take(60).collect::<Vec<_>>().join(" "))
}
