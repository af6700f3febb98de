//! Helm chart repositories.

use std::collections::HashMap;

use reqwest::{Client, Url};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use sower_proto::{VersionRange, loose_version, strict_version};

use super::{
    Credentials, failed,
    http::{self, without_query},
    registry,
};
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
pub(super) struct Listed {
    version: Option<String>,
    urls: Option<Vec<Option<String>>>,
    digest: Option<String>,
}

impl Listed {
    pub(super) fn version(&self) -> &str {
        self.version.as_deref().unwrap_or_default()
    }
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

pub(super) struct Repository<'a> {
    base: Url,
    index: Url,
    client: Client,
    secrets: &'a Credentials,
}

impl<'a> Repository<'a> {
    pub(super) fn new(url: &str, secrets: &'a Credentials) -> Result<Self, Failure> {
        let base =
            Url::parse(url).map_err(|error| failed(format!("the repository is not a URL: {error}")))?;
        let index = resolve(&base, "index.yaml").ok_or_else(|| failed("the repository is not a URL"))?;
        Ok(Self { client: http::client(&index, secrets)?, base, index, secrets })
    }

    async fn get(&self, url: &Url, limit: Limit) -> Result<Vec<u8>, Failure> {
        let (base, mut request) = (&self.base, self.client.get(url.clone()));
        let login = self.secrets.login(base.authority(), base.path())?;
        // An index may point anywhere, and the login is for the repository alone.
        if let Some((user, password)) = login.filter(|_| url.origin() == base.origin()) {
            request = request.basic_auth(user, Some(password));
        }
        http::body(url, request.send().await, limit).await
    }

    /// The index's entry for the version of `chart` that `wanted` means.
    pub(super) async fn resolve(&self, chart: &str, wanted: &str) -> Result<Listed, Failure> {
        let (text, chart, wanted) =
            (self.get(&self.index, limits::INDEX).await?, chart.to_owned(), wanted.to_owned());
        let listed = off_thread(move || find(&text, &chart, &wanted)).await;
        listed.map_err(|why| failed(format!("{}: {why}", without_query(&self.index))))
    }

    /// The digest and the archive of that entry.
    pub(super) async fn archive(&self, chart: &str, listed: &Listed) -> Result<(String, Vec<u8>), Failure> {
        let (base, index, version) = (&self.base, without_query(&self.index), listed.version());
        let url = listed.urls.iter().flatten().flatten().next().and_then(|url| resolve(base, url));
        let url = url.ok_or_else(|| failed(format!("{index} gives no address for {chart} {version}")))?;
        if url.scheme() == "oci" {
            let reference =
                if registry::has_version(url.path()) { url.to_string() } else { format!("{url}:{version}") };
            // The login, and plain HTTP, are for the repository's own host alone.
            let is_own = url.authority() == base.authority();
            let pull = self.secrets.pull.clone().filter(|_| is_own);
            let secrets = Credentials { pull, signers: None, ..self.secrets.clone() };
            let plain_http = is_own && base.scheme() == "http";
            let reference = reference.as_str();
            let pull = |secrets| async move {
                registry::layer(reference, Some(registry::CHART), None, plain_http, &secrets).await
            };
            return super::logged_in(Some(reference).filter(|_| !plain_http), secrets, pull).await;
        }
        let archive = self.get(&url, limits::ARCHIVE).await?;
        let digest = hex::encode(Sha256::digest(&archive));
        match listed.digest.as_deref().map(|listed| listed.trim_start_matches("sha256:")) {
            Some(listed) if !listed.is_empty() && !listed.eq_ignore_ascii_case(&digest) => Err(failed(
                format!("the archive of {chart} {version} does not have the digest that {index} gives"),
            )),
            _ => Ok((format!("sha256:{digest}"), archive)),
        }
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
    // As for helm, an equal string outranks what it would mean as a range.
    let place = match place {
        None if strict_version(version).is_none() => {
            let all = versions
                .iter()
                .enumerate()
                .filter_map(|(place, listed)| Some((loose_version(&listed.0)?, place)));
            version.parse::<VersionRange>()?.highest(all)
        }
        place => place,
    };
    place.map(|place| versions.swap_remove(place).1).ok_or_else(|| {
        let newest: Vec<_> = versions.iter().take(3).map(|it| &*it.0).collect();
        format!("it has no version {version} of {chart}; the newest are {}", newest.join(", "))
    })
}
