//! What one release takes from its revision: the chart or the manifests, the values files and the patches. No I/O.

use base64::{Engine, prelude::BASE64_STANDARD};
use sower_proto::{Blob, PackageRevisionSpec, PackageSource, Patch, Release, StoredSource};

use super::invalid;
use crate::{Failure, gzip, limits, yaml};

/// What is rendered, wherever it came from.
pub(crate) enum Content {
    Chart(Vec<u8>),
    Manifests(String),
}

impl Content {
    /// The chunks of `revision` must have been read.
    pub(super) fn of(revision: &PackageRevisionSpec, release: &Release) -> Result<Self, Failure> {
        let source = &revision.content.source;
        match (&revision.fetched, stored_source(revision, release)) {
            (_, Some(stored)) => Self::packed(decode(&stored.blob.data)?, stored.chart.is_some()),
            (Some(_), None) if revision.composed().is_some() => {
                Err(invalid("its revision lacks the source that it names"))
            }
            (Some(fetched), None) => Self::packed(decode(&fetched.content)?, source.helm.is_some()),
            (None, None) => Self::inline(source),
        }
    }

    /// That of a source which the Package itself holds.
    pub(crate) fn inline(source: &PackageSource) -> Result<Self, Failure> {
        match (&source.manifests, source.helm.as_ref().and_then(|helm| helm.archive.as_ref())) {
            (Some(text), _) => Ok(Self::Manifests(text.clone())),
            (_, Some(archive)) => decode(archive).map(Self::Chart),
            _ => Err(invalid("it has no source")),
        }
    }

    /// From a chart's archive, or gzipped manifests.
    pub(crate) fn packed(bytes: Vec<u8>, is_chart: bool) -> Result<Self, Failure> {
        match is_chart {
            true => Ok(Self::Chart(bytes)),
            false => {
                yaml::text(&gzip::unpack(&bytes, limits::RENDERED)?).map(Self::Manifests).map_err(invalid)
            }
        }
    }
}

pub(crate) fn decode(encoded: &str) -> Result<Vec<u8>, Failure> {
    let bytes = BASE64_STANDARD.decode(encoded.split_whitespace().collect::<String>());
    bytes.map_err(|_| invalid("helm.archive is not base64; `sower package` makes it"))
}

fn stored_source<'a>(revision: &'a PackageRevisionSpec, release: &Release) -> Option<&'a StoredSource> {
    let wanted = &release.content.as_ref()?.source;
    revision.composed()?.sources.iter().find(|source| source.blob.digest == *wanted)
}

/// Whether `release` is a chart.
pub(super) fn is_chart(revision: &PackageRevisionSpec, release: &Release) -> bool {
    stored_source(revision, release).map_or(revision.content.source.helm.is_some(), |it| it.chart.is_some())
}

/// The values in the file of `revision` with this digest.
pub(crate) fn file_values(revision: &PackageRevisionSpec, digest: &str) -> Result<yaml::Object, String> {
    let values = |blob: &Blob| {
        serde_json::from_slice(&gzip::unpack(&decode(&blob.data).ok()?, limits::RENDERED).ok()?).ok()
    };
    let mut blobs = revision.composed().into_iter().flat_map(|it| &it.values_files).map(|it| &it.blob);
    blobs
        .find(|blob| blob.digest == digest)
        .and_then(values)
        .ok_or_else(|| "its revision lacks a values file".to_owned())
}

/// The Package's patches, and then those of the overlays that select the seed.
pub(super) fn patches(revision: &PackageRevisionSpec, release: &Release) -> Vec<Patch> {
    let overlays = release.overlays.iter().filter_map(|place| revision.content.overlays.get(*place));
    revision.content.patches.iter().chain(overlays.flat_map(|it| &it.patches)).cloned().collect()
}
