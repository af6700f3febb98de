//! Helm chart repositories.

use std::collections::HashMap;

use reqwest::{Certificate, Client, Url};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::{CONNECT_DEADLINE, Secrets, failed, unreachable};
use crate::{
    Failure,
    limits::{self, Limit},
    off_thread, yaml,
};

#[derive(Deserialize)]
struct Index {
    entries: HashMap<String, Vec<Listed>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Listed {
    version: String,
    urls: Vec<String>,
    digest: Option<String>,
}

/// The digest and the archive of one version of a chart.
pub(super) async fn chart(
    repository: &str,
    chart: &str,
    version: &str,
    secrets: &Secrets,
) -> Result<(String, Vec<u8>), Failure> {
    let index = Url::parse(&format!("{}/index.yaml", repository.trim_end_matches('/')));
    let index = index.map_err(|error| failed(format!("the repository is not a URL: {error}")))?;
    let authorities = secrets.authorities()?.into_iter().filter_map(|der| Certificate::from_der(&der).ok());
    let client = Client::builder().tls_certs_merge(authorities).connect_timeout(CONNECT_DEADLINE).build();
    let client = client.map_err(|error| unreachable(repository, &error))?;
    let login = secrets.login(index.authority())?;
    let get = async |url: Url, limit: Limit| {
        let what = format!("{}{}", url.origin().ascii_serialization(), url.path());
        let mut request = client.get(url.clone());
        // An index may point anywhere, and the login is for the repository alone.
        if let Some((user, password)) = login.as_ref().filter(|_| url.origin() == index.origin()) {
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

    let (text, name, wanted) =
        (get(index.clone(), limits::INDEX).await?, chart.to_owned(), version.to_owned());
    let listed = off_thread(move || find(&text, &name, &wanted)).await;
    let listed = listed.map_err(|why| failed(format!("{index}: {why}")))?;
    let url = listed.urls.first().and_then(|url| index.join(url).ok());
    let url = url.ok_or_else(|| failed(format!("{index} gives no address for {chart} {version}")))?;
    if url.scheme() == "oci" {
        return Err(failed(format!("{chart} {version} is in a registry; name it in helm.oci as {url}")));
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
    let mut versions = charts.remove(chart).ok_or_else(|| format!("it has no chart {chart}"))?;
    let place =
        versions.iter().position(|it| it.version.trim_start_matches('v') == version.trim_start_matches('v'));
    place.map(|place| versions.swap_remove(place)).ok_or_else(|| {
        let newest: Vec<_> = versions.iter().take(3).map(|listed| &*listed.version).collect();
        format!("it has no version {version} of {chart}; the newest are {}", newest.join(", "))
    })
}
