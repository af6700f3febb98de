//! Plain requests to repositories and registries.

use reqwest::{Certificate, Client, Response, Url};

use super::{CONNECT_DEADLINE, Credentials, unreachable};
use crate::{Failure, limits::Limit};

/// What may be said of `url`.
pub(super) fn without_query(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// A client for `url`, which also trusts the source's authority.
pub(super) fn client(url: &Url, secrets: &Credentials) -> Result<Client, Failure> {
    let authorities = secrets.authorities()?.into_iter().filter_map(|der| Certificate::from_der(&der).ok());
    let client = Client::builder().tls_certs_merge(authorities).connect_timeout(CONNECT_DEADLINE).build();
    client.map_err(|error| unreachable(&without_query(url), &error))
}

/// The body of a successful answer from `url`.
pub(super) async fn body(
    url: &Url,
    answer: reqwest::Result<Response>,
    limit: Limit,
) -> Result<Vec<u8>, Failure> {
    let broke = |error: reqwest::Error| unreachable(&without_query(url), &error.without_url());
    let (mut response, mut body) = (answer.and_then(Response::error_for_status).map_err(broke)?, Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(broke)? {
        body.extend_from_slice(&chunk);
        limit.check(body.len())?;
    }
    Ok(body)
}
