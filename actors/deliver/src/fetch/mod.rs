//! Fetches a package's source from a registry or a chart repository.

mod http;
mod layer;
mod registry;
mod repository;
mod tags;

use std::{cmp::Reverse, collections::BTreeMap, error::Error, path::Path, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use sower_proto::{Fetched, HelmSource, PackageSource, loose_version, stalled};

pub use self::registry::has_version;
use self::repository::Repository;
use crate::{Failure, limits};

const DEADLINE: Duration = Duration::from_mins(2);
const CONNECT_DEADLINE: Duration = Duration::from_secs(10);

/// The data of a Secret.
pub type SecretData = BTreeMap<String, Vec<u8>>;

/// The Secrets that a source names.
#[derive(Default)]
pub struct Credentials {
    /// Its `pullSecret`.
    pub pull: Option<SecretData>,
    /// Its `caSecret`.
    pub authority: Option<SecretData>,
}

/// What the same source gave the last time.
#[derive(Clone, Copy)]
pub struct Present<'a> {
    /// It is given again, with no download, if a range has nothing newer.
    pub fetched: &'a Fetched,
    /// A range does not go below this version: a stale mirror must not downgrade a fleet.
    pub floor: Option<&'a str>,
}

impl Present<'_> {
    /// Whether it stays, now that `found` is the highest version in the range.
    fn outlasts(self, found: &str) -> bool {
        let versions = self.floor.and_then(loose_version).zip(loose_version(found));
        self.fetched.version.as_deref() == Some(found)
            || versions.is_some_and(|(floor, found)| found.cmp_precedence(&floor).is_lt())
    }
}

/// Downloads what `source` names, and checks it against its digest. No error quotes a credential.
pub async fn fetch(
    source: &PackageSource,
    secrets: &Credentials,
    present: Option<Present<'_>>,
) -> Result<Fetched, Failure> {
    let late = |_| Err(failed(format!("the download did not finish within {DEADLINE:?}")));
    tokio::time::timeout(DEADLINE, Box::pin(download(source, secrets, present))).await.unwrap_or_else(late)
}

async fn download(
    source: &PackageSource,
    secrets: &Credentials,
    present: Option<Present<'_>>,
) -> Result<Fetched, Failure> {
    let plain_http = source.access().is_some_and(|access| access.plain_http);
    let range = source.helm.as_ref().and_then(HelmSource::range);
    let kept = |found: &str| {
        present.filter(|present| present.outlasts(found)).map(|present| present.fetched.clone())
    };
    let chart_at = async |reference: &str| {
        registry::layer(reference, Some(registry::CHART), None, plain_http, secrets).await
    };
    let ((digest, content), version) = match (&source.helm, &source.oci) {
        (Some(HelmSource { oci: Some(reference), version: None, .. }), _) => {
            (chart_at(reference).await?, None)
        }
        (Some(HelmSource { oci: Some(name), version: Some(version), .. }), _) => {
            let found = tags::resolve(name, version, plain_http, secrets).await?;
            if let Some(kept) = kept(&found) {
                return Ok(kept);
            }
            (chart_at(&format!("{name}:{found}")).await?, Some(found))
        }
        (Some(HelmSource { repository: Some(url), chart: Some(chart), version: Some(version), .. }), _) => {
            let repository = Repository::new(url, secrets)?;
            let found = repository.resolve(chart, version).await?;
            if let Some(kept) = kept(found.version()) {
                return Ok(kept);
            }
            (repository.archive(chart, &found).await?, Some(found.version().to_owned()))
        }
        (_, Some(oci)) => {
            let (digest, layer) =
                registry::layer(&oci.reference, None, oci.layer.as_deref(), plain_http, secrets).await?;
            ((digest, crate::off_thread(move || layer::manifests(&layer)).await?), None)
        }
        _ => return Err(failed("the source names no registry or repository")),
    };
    limits::ARCHIVE.check(content.len())?;
    Ok(Fetched { digest, content: BASE64_STANDARD.encode(content), version: range.and(version) })
}

fn failed(message: impl std::fmt::Display) -> Failure {
    Failure(stalled!(FetchFailed, "{message}"))
}

fn unreachable(what: &str, error: &(dyn Error + 'static)) -> Failure {
    let cause = std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error);
    failed(format!("cannot fetch {what}: {cause}; check the address, pullSecret and caSecret"))
}

impl Credentials {
    /// The user name and password for `path` on `host`. The entry with the longest path that fits counts, or else any of the host.
    fn login(&self, host: &str, path: &str) -> Result<Option<(String, String)>, Failure> {
        let Some(data) = &self.pull else { return Ok(None) };
        let text = |key: &str| data.get(key).map(|bytes| String::from_utf8_lossy(bytes).trim().to_owned());
        let Some(config) = text(".dockerconfigjson") else {
            let lacking = || failed("the pullSecret needs .dockerconfigjson, or username and password");
            return text("username").zip(text("password")).map(Some).ok_or_else(lacking);
        };
        let config: Value = serde_json::from_str(&config).unwrap_or_default();
        let is_docker_hub = |host: &str| host == "docker.io" || host.ends_with(".docker.io");
        let fit = |server: &str| {
            let address = server.rsplit("://").next().unwrap_or_default();
            let (named, prefix) = address.split_once('/').unwrap_or((address, ""));
            let prefix = Some(prefix.trim_matches('/'))
                .filter(|prefix| !matches!(*prefix, "v1" | "v2"))
                .unwrap_or_default();
            let is_below = Path::new(path.trim_start_matches('/')).starts_with(prefix);
            (named == host || (is_docker_hub(named) && is_docker_hub(host)))
                .then(|| is_below.then_some(prefix.len()))
        };
        let entries = config["auths"]
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(server, auth)| Some((fit(server)?, auth)));
        let entry = entries.min_by_key(|entry| Reverse(entry.0));
        let login = entry.and_then(|(_, entry)| {
            let apart = || Some(format!("{}:{}", entry["username"].as_str()?, entry["password"].as_str()?));
            let joined = || String::from_utf8(BASE64_STANDARD.decode(entry["auth"].as_str()?).ok()?).ok();
            apart()
                .or_else(joined)?
                .split_once(':')
                .map(|(user, password)| (user.to_owned(), password.to_owned()))
        });
        login
            .map(Some)
            .ok_or_else(|| failed(format!("the pullSecret's .dockerconfigjson has no login for {host}")))
    }

    /// The certificates to trust, in DER.
    fn authorities(&self) -> Result<Vec<Vec<u8>>, Failure> {
        let Some(data) = &self.authority else { return Ok(Vec::new()) };
        let found = crate::connect::certificates(data.get("ca.crt").map(Vec::as_slice).unwrap_or_default());
        if found.is_empty() {
            Err(failed("the caSecret needs PEM certificates in ca.crt"))
        } else {
            Ok(found)
        }
    }
}
