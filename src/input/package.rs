//! Reads what goes into a Package.

use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use sower_deliver::yaml;
use sower_proto::{HelmSource, PackageSource, Values};

use super::{bytes, chart, label, manifest_files, text};

const GZIP: [u8; 2] = [0x1f, 0x8b];

/// A chart's folder or archive, or a file or folder of manifests.
pub(crate) fn source(path: &Path) -> anyhow::Result<PackageSource> {
    let helm = |archive: Vec<u8>| PackageSource {
        helm: Some(HelmSource { archive: Some(BASE64_STANDARD.encode(archive)), ..HelmSource::default() }),
        ..PackageSource::default()
    };
    let manifests = if path.join("Chart.yaml").is_file() {
        return chart::pack(path).map(helm);
    } else if path.is_dir() {
        let files = manifest_files(path)?;
        let texts = files.iter().map(|file| manifests(file, &bytes(file)?));
        texts.collect::<anyhow::Result<Vec<_>>>()?.join("---\n")
    } else {
        match bytes(path)? {
            archive if archive.starts_with(&GZIP) => return Ok(helm(archive)),
            bytes => manifests(path, &bytes)?,
        }
    };
    Ok(PackageSource { manifests: Some(manifests), ..PackageSource::default() })
}

/// The file's own text, comments and all, once it is known to be sound.
fn manifests(path: &Path, bytes: &[u8]) -> anyhow::Result<String> {
    let mut text = text(path, bytes)?;
    let objects = yaml::objects(&text).map_err(|why| anyhow!("{}: {why}", label(path)))?;
    // JSON objects that merely follow one another could not be joined with other files.
    if yaml::objects(&format!("---\n{text}")).as_ref() != Ok(&objects) {
        text = objects
            .into_iter()
            .map(|object| format!("---\n{:#}\n", Value::Object(object)))
            .collect::<Vec<_>>()
            .concat();
    }
    if !text.ends_with('\n') {
        text.push('\n');
    }
    Ok(text)
}

/// Values files merged as helm merges them: the last wins.
pub(crate) fn values(files: &[PathBuf]) -> anyhow::Result<Values> {
    let mut merged = Values::default();
    for file in files {
        let documents = yaml::documents(&text(file, &bytes(file)?)?);
        for document in documents.map_err(|why| anyhow!("{}: {why}", label(file)))? {
            let Value::Object(values) = document else { bail!("{}: values must be a map", label(file)) };
            merged.merge(&Values(values));
        }
    }
    Ok(merged)
}
