//! Takes a Git server's word that a Repository has changed. The body is not read: it only asks for a poll.

use std::{collections::HashMap, sync::Arc};

use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use sha2::Sha256;
use sower_plan::StoreExt;
use sower_proto::Repository;
use tracing::Instrument;

use crate::hub::Hub;

/// With the version of its Secret.
type Token = (Option<String>, Vec<u8>);

pub(crate) struct Webhooks {
    hub: Arc<Hub>,
    /// By Secret. So a stranger's requests cost the hub nothing.
    tokens: Mutex<HashMap<String, Token>>,
}

impl Webhooks {
    pub(crate) fn new(hub: Arc<Hub>) -> Self {
        Self { hub, tokens: Mutex::default() }
    }

    /// A stranger does not learn whether there is such a Repository.
    pub(crate) async fn receive(
        &self,
        name: &str,
        headers: &HeaderMap,
        body: &[u8],
    ) -> (StatusCode, &'static str) {
        let taken = async {
            let repository = self.hub.view(|index| index.repositories.read(name).cloned()).flatten();
            let Some(repository) = repository else { return Ok(false) };
            if !is_signed(&self.token(&repository).await?, headers, body) {
                return Ok(false);
            }
            let span = tracing::info_span!(parent: None, "webhook", sower.repository = name);
            self.hub.request_poll::<Repository>(&repository.metadata).instrument(span).await.map(|()| true)
        };
        match taken.await {
            Ok(true) => (StatusCode::ACCEPTED, "ok\n"),
            Ok(false) => {
                (StatusCode::UNAUTHORIZED, "no Repository of that name has a webhook with this token\n")
            }
            Err(error) => {
                tracing::warn!(repository = name, "cannot take a webhook: {error:#}");
                (StatusCode::SERVICE_UNAVAILABLE, "the hub cannot be reached\n")
            }
        }
    }

    /// Empty if it has none.
    async fn token(&self, repository: &Repository) -> anyhow::Result<Vec<u8>> {
        let name = repository.spec.webhook.as_ref().map(|it| &it.secret_name);
        let Some((name, secret)) = name.and_then(|name| Some((name, self.hub.cache.secret(name)?))) else {
            return Ok(Vec::new());
        };
        if let Some((_, token)) =
            self.tokens.lock().get(name).filter(|known| known.0 == secret.resource_version)
        {
            return Ok(token.clone());
        }
        let token =
            self.hub.secret_data(name).await?.and_then(|mut data| data.remove("token")).unwrap_or_default();
        let token = token.trim_ascii().to_vec();
        self.tokens.lock().insert(name.clone(), (secret.resource_version.clone(), token.clone()));
        Ok(token)
    }
}

/// GitHub and Gitea sign the body with `token`. GitLab sends the token itself.
fn is_signed(token: &[u8], headers: &HeaderMap, body: &[u8]) -> bool {
    let mac = |bytes: &[u8]| {
        Hmac::<Sha256>::new_from_slice(token).expect("HMAC takes a key of any length").chain_update(bytes)
    };
    let header = |name: &str| headers.get(name).map(http::HeaderValue::as_bytes);
    let signature = header("x-hub-signature-256")
        .and_then(|it| it.strip_prefix(b"sha256="))
        .or(header("x-gitea-signature"));
    match (signature, header("x-gitlab-token")) {
        _ if token.is_empty() => false,
        (Some(signature), _) => hex::decode(signature).is_ok_and(|it| mac(body).verify_slice(&it).is_ok()),
        // By their digests, so that the time taken tells nothing.
        (None, Some(given)) => mac(given).verify(&mac(token).finalize().into_bytes()).is_ok(),
        (None, None) => false,
    }
}
