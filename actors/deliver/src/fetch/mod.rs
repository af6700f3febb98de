//! Fetches a package's source from a registry or a chart repository.

mod cosign;
mod http;
mod layer;
mod registry;
mod repository;
mod tags;

use std::{cmp::Reverse, collections::BTreeMap, error::Error, path::Path, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use sower_proto::{HelmSource, PackageSource, loose_version, stalled};

pub use self::registry::has_version;
use self::repository::Repository;
use crate::{
    Failure,
    cloud::{CloudIdentity, Registry},
    limits,
};

const DEADLINE: Duration = Duration::from_mins(2);
const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
/// The end of each complaint about a request.
const WHAT_TO_CHECK: &str = "check the address, pullSecret and caSecret";

/// The data of a Secret.
pub type SecretData = BTreeMap<String, Vec<u8>>;

/// The Secrets that a source names.
#[derive(Clone, Default)]
pub struct Credentials {
    /// Its `pullSecret`.
    pub pull: Option<SecretData>,
    /// Its `caSecret`.
    pub authority: Option<SecretData>,
    /// The Secret that its `verify` names.
    pub signers: Option<SecretData>,
    /// It logs in to its clouds' registries, where there is no `pull`.
    pub cloud: CloudIdentity,
}

/// A chart's archive, or gzipped manifests.
pub struct Download {
    /// The digest of the OCI manifest, or of the repository's archive.
    pub digest: String,
    /// The bytes.
    pub content: Vec<u8>,
    /// The version that a range was resolved to.
    pub resolved: Option<String>,
}

/// What the same source gave the last time.
#[derive(Clone, Copy)]
pub struct Present<'a> {
    /// The version that its range was resolved to. That is not downloaded again.
    pub resolved: Option<&'a str>,
    /// A range does not go below this version: a stale mirror must not downgrade a fleet.
    pub floor: Option<&'a str>,
}

impl Present<'_> {
    /// Whether it stays, now that `found` is the highest version in the range.
    fn outlasts(self, found: &str) -> bool {
        let versions = self.floor.and_then(loose_version).zip(loose_version(found));
        self.resolved == Some(found)
            || versions.is_some_and(|(floor, found)| found.cmp_precedence(&floor).is_lt())
    }
}

/// Downloads what `source` names, and checks it against its digest and its signature. `None` if `present` stays.
///
/// No error quotes a credential.
pub async fn fetch(
    source: &PackageSource,
    secrets: &Credentials,
    present: Option<Present<'_>>,
) -> Result<Option<Download>, Failure> {
    let late = |_| Err(failed(format!("the download did not finish within {DEADLINE:?}")));
    let is_secure = !source.access().is_some_and(|access| access.plain_http);
    let download = |secrets| async move { Box::pin(download(source, &secrets, present)).await };
    let work = Box::pin(logged_in(
        reference(source).map(String::as_str).filter(|_| is_secure),
        secrets.clone(),
        download,
    ));
    tokio::time::timeout(DEADLINE, work).await.unwrap_or_else(late)
}

/// Runs `fetch` with `secrets`, and with the pod's own login if they have none and `reference` is in a cloud's registry.
async fn logged_in<T, F: Future<Output = Result<T, Failure>>>(
    reference: Option<&str>,
    secrets: Credentials,
    fetch: impl FnOnce(Credentials) -> F,
) -> Result<T, Failure> {
    let host = reference
        .filter(|_| secrets.pull.is_none())
        .and_then(|it| it.trim_start_matches("oci://").split('/').next());
    let Some((host, registry)) = host.and_then(|it| Some((it, Registry::at(it)?))) else {
        return fetch(secrets).await;
    };
    let (cloud, login) = (secrets.cloud.clone(), secrets.cloud.login(host).await);
    // Without a login it is tried all the same, as it may be public.
    let pull = login.clone().and_then(Result::ok).map(|(user, password)| {
        [("username".to_owned(), user.into()), ("password".to_owned(), password.into())].into()
    });
    fetch(Credentials { pull, ..secrets }).await.map_err(|failure| match login {
        // Registries refuse a login in several ways, and some of them look like a missing artifact.
        _ if !failure.0.message.ends_with(WHAT_TO_CHECK) => failure,
        None => failed(format!("{failure}, or start sower with `--cloud-identity {}`", registry.cloud())),
        Some(Err(why)) => failed(why),
        Some(Ok(_)) => {
            cloud.doubt_login(host);
            failure
        }
    })
}

/// Where `source` is, if that is in a registry.
fn reference(source: &PackageSource) -> Option<&String> {
    match &source.helm {
        Some(helm) => helm.oci.as_ref(),
        None => source.oci.as_ref().map(|it| &it.reference),
    }
}

async fn download(
    source: &PackageSource,
    secrets: &Credentials,
    present: Option<Present<'_>>,
) -> Result<Option<Download>, Failure> {
    let plain_http = source.access().is_some_and(|access| access.plain_http);
    let range = source.helm.as_ref().and_then(HelmSource::range);
    let stays = |found: &str| present.is_some_and(|present| present.outlasts(found));
    let chart_at = async |reference: &str| {
        registry::layer(reference, Some(registry::CHART), None, plain_http, secrets).await
    };
    let ((digest, content), version) = match (&source.helm, &source.oci) {
        (Some(HelmSource { oci: Some(reference), version: None, .. }), _) => {
            (chart_at(reference).await?, None)
        }
        (Some(HelmSource { oci: Some(name), version: Some(version), .. }), _) => {
            let found = tags::resolve(name, version, plain_http, secrets).await?;
            if stays(&found) {
                return Ok(None);
            }
            (chart_at(&format!("{name}:{found}")).await?, Some(found))
        }
        (Some(HelmSource { repository: Some(url), chart: Some(chart), version: Some(version), .. }), _) => {
            let repository = Repository::new(url, secrets)?;
            let found = repository.resolve(chart, version).await?;
            if stays(found.version()) {
                return Ok(None);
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
    if let Some(verify) = source.access().and_then(|access| access.verify.as_ref()) {
        let reference =
            reference(source).ok_or_else(|| failed("only what is in a registry can be verified"))?;
        let tagged =
            if registry::has_version(reference) { reference.clone() } else { format!("{reference}:any") };
        cosign::verify(&registry::parse(&tagged)?, &digest, verify, plain_http, secrets).await?;
    }
    Ok(Some(Download { digest, content, resolved: range.and(version) }))
}

fn failed(message: impl std::fmt::Display) -> Failure {
    Failure(stalled!(FetchFailed, "{message}"))
}

fn unreachable(what: &str, error: &(dyn Error + 'static)) -> Failure {
    failed(format!("cannot fetch {what}: {}; {WHAT_TO_CHECK}", crate::failure::root_cause(error)))
}

impl Credentials {
    /// Those for `url`, which a chart names as the place of a dependency. A login goes only to the host that it is for.
    pub(crate) fn for_dependency(&self, url: &str) -> Result<Self, Failure> {
        if self.pull.as_ref().is_some_and(|data| !data.contains_key(".dockerconfigjson")) {
            return Err(failed(
                "git.pullSecret needs .dockerconfigjson, which says which host each login is for",
            ));
        }
        let address = url.split_once("://").map_or(url, |(_, address)| address);
        let (host, path) = address.split_once('/').unwrap_or((address, ""));
        let pull = self.pull.clone().filter(|_| self.login(host, path).is_ok());
        Ok(Self { pull, signers: None, ..self.clone() })
    }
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
