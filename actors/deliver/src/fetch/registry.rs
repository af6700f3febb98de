//! OCI registries.

use futures::TryStreamExt;
use oci_client::{
    Client, Reference,
    client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol},
    manifest::{ImageIndexEntry, OciManifest},
    secrets::RegistryAuth,
};

use super::{CONNECT_DEADLINE, Credentials, failed, unreachable};
use crate::{Failure, limits};

pub(super) const CHART: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";

/// What helm pushed before 3.7.
const OLD_CHART: &str = "application/tar+gzip";
/// Of an index, no more manifests are looked at.
const MOST_MANIFESTS: usize = 16;

pub(super) fn connect(
    reference: &Reference,
    plain_http: bool,
    secrets: &Credentials,
) -> Result<(Client, RegistryAuth), Failure> {
    let trust = |data| Certificate { encoding: CertificateEncoding::Der, data };
    let config = ClientConfig {
        protocol: if plain_http { ClientProtocol::Http } else { ClientProtocol::Https },
        extra_root_certificates: secrets.authorities()?.into_iter().map(trust).collect(),
        connect_timeout: Some(CONNECT_DEADLINE),
        ..ClientConfig::default()
    };
    let login = secrets.login(reference.resolve_registry(), reference.repository())?;
    let auth = login.map_or(RegistryAuth::Anonymous, |(user, password)| RegistryAuth::Basic(user, password));
    Ok((Client::try_from(config).map_err(|error| unreachable(reference.registry(), &error))?, auth))
}

/// The digest of an artifact, and its one layer, or its one with `media_type` or `digest`.
pub(super) async fn layer(
    text: &str,
    media_type: Option<&str>,
    digest: Option<&str>,
    plain_http: bool,
    secrets: &Credentials,
) -> Result<(String, Vec<u8>), Failure> {
    let reference = parse(text)?;
    let (client, auth) = connect(&reference, plain_http, secrets)?;
    let pull = async |it: &Reference| {
        client.pull_manifest(it, &auth).await.map_err(|error| unreachable(text, &error))
    };
    let (mut layers, (manifest, whole)) = (Vec::new(), pull(&reference).await?);
    match manifest {
        OciManifest::Image(image) => layers = image.layers,
        OciManifest::ImageIndex(index) => {
            let is_attestation = |manifest: &ImageIndexEntry| {
                manifest
                    .annotations
                    .iter()
                    .any(|annotation| annotation.contains_key("vnd.docker.reference.type"))
            };
            for entry in
                index.manifests.into_iter().filter(|manifest| !is_attestation(manifest)).take(MOST_MANIFESTS)
            {
                if let (OciManifest::Image(image), _) =
                    pull(&reference.clone_with_digest(entry.digest)).await?
                {
                    layers.extend(image.layers);
                }
            }
            // Each platform may list the same.
            layers.sort_by(|a, b| a.digest.cmp(&b.digest));
            layers.dedup_by(|a, b| a.digest == b.digest);
        }
    }
    let has_chart = layers.iter().any(|layer| layer.media_type == CHART);
    let media_type = media_type.map(|given| if has_chart { given } else { OLD_CHART });
    let fitting = layers.iter().filter(|layer| media_type.is_none_or(|given| layer.media_type == given));
    let fitting = fitting.filter(|layer| digest.is_none_or(|given| layer.digest == given));
    let layer = match (&*fitting.collect::<Vec<_>>(), media_type) {
        ([layer], None) if layer.media_type == CHART => {
            return Err(failed(format!("{text} is a chart; name it in helm.oci")));
        }
        ([layer], _) => *layer,
        ([], Some(_)) => return Err(failed(format!("{text} is not a Helm chart"))),
        (_, Some(_)) => {
            return Err(failed(format!("{text} has several charts; name one by its manifest's digest")));
        }
        ([], None) if digest.is_some() => {
            return Err(failed(format!("{text} has no layer with that digest")));
        }
        (layers, None) => {
            return Err(failed(format!(
                "{text} has {} layers, and must have one; or name one in `layer`",
                layers.len()
            )));
        }
    };
    let limit = if media_type.is_some() { limits::ARCHIVE } else { limits::RENDERED };
    limit.check(layer.size.try_into().unwrap_or(usize::MAX))?;
    // The stream fails at its end if the content is not what the digest says.
    let mut stream =
        client.pull_blob_stream(&reference, layer).await.map_err(|error| unreachable(text, &error))?;
    let mut content = Vec::new();
    while let Some(chunk) = stream.try_next().await.map_err(|error| unreachable(text, &error))? {
        content.extend_from_slice(&chunk);
        limit.check(content.len())?;
    }
    Ok((whole, content))
}

/// Whether `reference` ends in a tag or a digest.
pub fn has_version(reference: &str) -> bool {
    reference.rsplit_once('/').is_some_and(|(_, last)| last.contains([':', '@']))
}

pub(super) fn parse(text: &str) -> Result<Reference, Failure> {
    // A tag cannot hold the `+` of a version, so helm pushes it as `_`.
    let bare = text.trim_start_matches("oci://").replace('+', "_");
    let has_host =
        bare.split_once('/').is_some_and(|(host, _)| host.contains(['.', ':']) || host == "localhost");
    let reference = bare.parse().ok().filter(|_| has_version(&bare) && has_host);
    // Not quoted: people do put a password in front of the host.
    reference.ok_or_else(|| failed("the reference must be HOST/PATH:TAG or HOST/PATH@sha256:DIGEST"))
}
