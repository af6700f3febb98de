//! Helm chart repositories.

use std::collections::HashMap;

use reqwest::{Certificate, Client, Url};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::{CONNECT_DEADLINE, Credentials, failed, registry, unreachable};
use crate::{
    Failure,
    limits::{self, Limit},
    off_thread, yaml,
};

/// Go reads a null as nothing, wherever it stands.
#[derive(Deserialize)]
struct Index {
    entries: HashMap<String, Option<Vec<Option<Listed>>>>,
}

#[derive(Deserialize)]
struct Listed {
    version: Option<String>,
    urls: Option<Vec<Option<String>>>,
    digest: Option<String>,
}

/// `reference` as helm resolves it against the repository `base`, whose query may be a signature.
fn resolve(base: &Url, reference: &str) -> Option<Url> {
    Url::parse(reference).ok().or_else(|| {
        let mut folder = base.clone();
        folder.set_path(&format!("{}/", base.path().trim_end_matches('/')));
        let mut url = folder.join(reference).ok()?;
        if base.query().is_some() && url.origin() == base.origin() {
            url.set_query(base.query());
        }
        Some(url)
    })
}

/// What may be said of `url`.
fn without_query(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// The digest and the archive of one version of a chart.
pub(super) async fn chart(
    repository: &str,
    chart: &str,
    version: &str,
    secrets: &Credentials,
) -> Result<(String, Vec<u8>), Failure> {
    let base =
        Url::parse(repository).map_err(|error| failed(format!("the repository is not a URL: {error}")))?;
    let address = resolve(&base, "index.yaml").ok_or_else(|| failed("the repository is not a URL"))?;
    let index = without_query(&address);
    let authorities = secrets.authorities()?.into_iter().filter_map(|der| Certificate::from_der(&der).ok());
    let client = Client::builder().tls_certs_merge(authorities).connect_timeout(CONNECT_DEADLINE).build();
    let client = client.map_err(|error| unreachable(&index, &error))?;
    let login = secrets.login(base.authority(), base.path())?;
    let get = async |url: Url, limit: Limit| {
        let what = without_query(&url);
        let mut request = client.get(url.clone());
        // An index may point anywhere, and the login is for the repository alone.
        if let Some((user, password)) = login.as_ref().filter(|_| url.origin() == base.origin()) {
            request = request.basic_auth(user, Some(password));
        }
        let broke = |error: reqwest::Error| unreachable(&what, &error.without_url());
        let mut response =
            request.send().await.and_then(reqwest::Response::error_for_status).map_err(broke)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broke)? {
            body.extend_from_slice(&chunk);
            limit.check(body.len())?;
        }
        Ok::<_, Failure>(body)
    };

    let (text, name, wanted) = (get(address, limits::INDEX).await?, chart.to_owned(), version.to_owned());
    let listed = off_thread(move || find(&text, &name, &wanted)).await;
    let listed = listed.map_err(|why| failed(format!("{index}: {why}")))?;
    let url = listed.urls.iter().flatten().flatten().next().and_then(|url| resolve(&base, url));
    let url = url.ok_or_else(|| failed(format!("{index} gives no address for {chart} {version}")))?;
    if url.scheme() == "oci" {
        let is_tagged = url.path().rsplit('/').next().is_some_and(|last| last.contains([':', '@']));
        let tag =
            listed.version.filter(|_| !is_tagged).map(|version| format!(":{version}")).unwrap_or_default();
        // The login, and plain HTTP, are for the repository's own host alone.
        let is_own = url.authority() == base.authority();
        let secrets = Credentials {
            pull: secrets.pull.clone().filter(|_| is_own),
            authority: secrets.authority.clone(),
        };
        let plain_http = is_own && base.scheme() == "http";
        return registry::layer(&format!("{url}{tag}"), Some(registry::CHART), None, plain_http, &secrets)
            .await;
    }
    let archive = get(url, limits::ARCHIVE).await?;
    let digest = hex::encode(Sha256::digest(&archive));
    match listed.digest.as_deref().map(|listed| listed.trim_start_matches("sha256:")) {
        Some(listed) if !listed.is_empty() && !listed.eq_ignore_ascii_case(&digest) => Err(failed(format!(
            "the archive of {chart} {version} does not have the digest that {index} gives"
        ))),
        _ => Ok((format!("sha256:{digest}"), archive)),
    }
}

fn find(index: &[u8], chart: &str, version: &str) -> Result<Listed, String> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        emit_comments: false,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::FirstWins,
        budget: serde_saphyr::budget! { max_depth: yaml::DEEPEST, max_nodes: 20_000_000, max_events: 40_000_000 },
    };
    let index = yaml::with_room(|| serde_saphyr::from_slice_with_options::<Index>(index, options));
    let mut charts = index.map_err(|_| "it is not the index of a chart repository")?.entries;
    let listed = charts
        .remove(chart)
        .ok_or_else(|| format!("it has no chart {chart}"))?
        .into_iter()
        .flatten()
        .flatten();
    let mut versions: Vec<_> = listed.filter_map(|listed| Some((listed.version.clone()?, listed))).collect();
    let place_by =
        |form: fn(&str) -> &str| versions.iter().position(|listed| form(&listed.0) == form(version));
    // Build metadata counts only where it tells two apart.
    let place = place_by(|tag| tag.trim_start_matches('v'))
        .or_else(|| place_by(|tag| tag.trim_start_matches('v').split('+').next().unwrap_or_default()));
    place.map(|place| versions.swap_remove(place).1).ok_or_else(|| {
        let newest: Vec<_> = versions.iter().take(3).map(|it| &*it.0).collect();
        format!("it has no version {version} of {chart}; the newest are {}", newest.join(", "))
    })
}
