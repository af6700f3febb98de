//! Resolves a range against the tags of a registry.

use oci_client::{Reference, RegistryOperation, secrets::RegistryAuth};
use reqwest::{Response, Url, header::LINK};
use serde::Deserialize;
use sower_proto::{VersionRange, strict_version};

use super::{Credentials, failed, http, registry, unreachable};
use crate::{Failure, limits};

#[derive(Deserialize)]
struct Page {
    tags: Option<Vec<String>>,
}

/// The version of the chart `name` that `wanted` means: itself if it is exact, and else the highest in that range.
pub(super) async fn resolve(
    name: &str,
    wanted: &str,
    plain_http: bool,
    secrets: &Credentials,
) -> Result<String, Failure> {
    if registry::has_version(name) {
        return Err(failed("give the version in `version` or in the reference, and not in both"));
    }
    if strict_version(wanted).is_some() {
        return Ok(wanted.to_owned());
    }
    let range: VersionRange = wanted.parse().map_err(failed)?;
    let tags = list(&registry::parse(&format!("{name}:any"))?, plain_http, secrets).await?;
    let versions =
        tags.iter().map(|tag| tag.replace('_', "+")).filter_map(|tag| Some((strict_version(&tag)?, tag)));
    range
        .highest(versions)
        .ok_or_else(|| failed(format!("no tag of {name} is a version in the range {wanted}")))
}

/// By hand, as the client's own list does not follow `Link`, and some registries page in no other way.
async fn list(
    reference: &Reference,
    plain_http: bool,
    secrets: &Credentials,
) -> Result<Vec<String>, Failure> {
    let (scheme, host) = (if plain_http { "http" } else { "https" }, reference.resolve_registry());
    let first =
        Url::parse(&format!("{scheme}://{host}/v2/{}/tags/list", reference.repository())).map_err(failed)?;
    let (registry, login) = registry::connect(reference, plain_http, secrets)?;
    let token = registry
        .auth(reference, &login, RegistryOperation::Pull)
        .await
        .map_err(|error| unreachable(host, &error))?;
    let (client, mut tags, mut next) = (http::client(&first, secrets)?, Vec::new(), Some(first.clone()));
    while let Some(url) = next.take() {
        if url.origin() != first.origin() {
            return Err(failed(format!("{host} lists its tags on another host, to which no login is sent")));
        }
        let request = match (&token, &login) {
            (Some(token), _) => client.get(url.clone()).bearer_auth(token),
            (None, RegistryAuth::Basic(user, password)) => {
                client.get(url.clone()).basic_auth(user, Some(password))
            }
            _ => client.get(url.clone()),
        };
        let answer = request.send().await;
        next = answer.as_ref().ok().and_then(next_page);
        let page: Page = serde_json::from_slice(&http::body(&url, answer, limits::TAG_PAGE).await?)
            .map_err(|_| failed(format!("{} is not a list of tags", http::without_query(&url))))?;
        let page = page.tags.unwrap_or_default();
        next.take_if(|_| page.is_empty());
        tags.extend(page);
        limits::TAGS.check(tags.len())?;
    }
    Ok(tags)
}

fn next_page(answer: &Response) -> Option<Url> {
    let link = answer.headers().get(LINK)?.to_str().ok()?.split(',').find(|link| link.contains("next"))?;
    answer.url().join(link.split_once('<')?.1.split_once('>')?.0).ok()
}
