//! Bytes that are too many for one object, as immutable Secrets. Packages keep them on the hub, and records on a seed.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Api, api::PostParams};
use sha2::{Digest, Sha256};
use sower_proto::{Chunks, Fetched, ObjectMeta, PackageRevisionSpec, Release, names, stalled};

use crate::{Failure, already_exists, failure::without_values};

/// A Secret holds 1 MiB.
const SIZE: usize = 960 << 10;
const KEY: &str = "chunk";

/// The first 128 bits, in hex, of the SHA-256 of `bytes`.
pub(crate) fn digest(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..16])
}

/// How `bytes` are known once they are in chunks.
pub fn of(bytes: &[u8]) -> Chunks {
    Chunks { digest: digest(bytes), count: bytes.len().div_ceil(SIZE) }
}

/// The Secrets that hold `bytes` for `owner`, each with `metadata` besides its name.
pub fn secrets<'a>(
    owner: &str,
    metadata: &'a ObjectMeta,
    bytes: &'a [u8],
) -> impl Iterator<Item = Secret> + use<'a> {
    of(bytes).names(owner).zip(bytes.chunks(SIZE)).map(|(name, chunk)| Secret {
        metadata: ObjectMeta { name: Some(name), ..metadata.clone() },
        type_: Some("sower.dev/chunk".to_owned()),
        immutable: Some(true),
        data: Some([(KEY.to_owned(), ByteString(chunk.to_vec()))].into()),
        ..Secret::default()
    })
}

/// Makes those of these Secrets that are missing.
pub async fn write(
    api: &Api<Secret>,
    owner: &str,
    metadata: &ObjectMeta,
    bytes: &[u8],
) -> Result<(), Failure> {
    let params = PostParams { field_manager: Some(names::MANAGER.to_owned()), ..PostParams::default() };
    for secret in secrets(owner, metadata, bytes) {
        let name = secret.metadata.name.as_deref().unwrap_or_default();
        let failed = |error| Failure::request(&format!("write Secret {name}"), &without_values(error));
        if api.get_metadata_opt(name).await.map_err(failed)?.is_none() {
            match api.create(&params, &secret).await {
                Err(error) if !already_exists(&error) => return Err(failed(error)),
                _ => {}
            }
        }
    }
    Ok(())
}

/// The bytes. The inner error says which Secret is missing or wrong. `planned` Secrets stand in for the cluster's.
pub async fn read(
    api: &Api<Secret>,
    planned: &BTreeMap<String, Secret>,
    owner: &str,
    chunks: &Chunks,
) -> Result<Result<Vec<u8>, String>, Failure> {
    let mut bytes = Vec::new();
    for name in chunks.names(owner) {
        let found = match planned.get(&name) {
            Some(secret) => Some(secret.clone()),
            None => api
                .get_opt(&name)
                .await
                .map_err(|error| Failure::request(&format!("read Secret {name}"), &error))?,
        };
        match found.and_then(|secret| secret.data?.remove(KEY)) {
            Some(chunk) => bytes.extend(chunk.0),
            None => return Ok(Err(format!("Secret {name} is missing"))),
        }
    }
    let wrong = || format!("the Secrets {owner}.chunk.{}.* do not have that digest", chunks.digest);
    Ok(Some(bytes).filter(|bytes| digest(bytes) == chunks.digest).ok_or_else(wrong))
}

/// `revision` with the bytes that `release` takes from chunks on the hub. `None` if it takes none.
pub async fn load(
    api: &Api<Secret>,
    revision: &PackageRevisionSpec,
    release: &Release,
) -> Result<Option<PackageRevisionSpec>, Failure> {
    let Some(content) = &release.content else { return Ok(None) };
    let mut loaded = None;
    for wanted in [&content.source].into_iter().chain(content.values_files.iter().map(|file| &file.digest)) {
        let blob = revision.fetched.iter().flat_map(Fetched::blobs).find(|blob| blob.digest == *wanted);
        let Some(chunks) = blob.and_then(|blob| blob.chunks.as_ref()) else { continue };
        let bytes = read(api, &BTreeMap::new(), &revision.package, chunks).await?;
        let lost = |why| {
            Failure(stalled!(
                RevisionMissing,
                "its revision is not whole: {why}; restore that, or delete the revision"
            ))
        };
        let data = BASE64_STANDARD.encode(bytes.map_err(lost)?);
        let copy: &mut PackageRevisionSpec = loaded.get_or_insert_with(|| revision.clone());
        if let Some(blob) =
            copy.fetched.iter_mut().flat_map(Fetched::blobs_mut).find(|blob| blob.digest == *wanted)
        {
            blob.data = data;
        }
    }
    Ok(loaded)
}
