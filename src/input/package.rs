//! Reads what goes into a Package.

use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use sower_deliver::{chunks, revision, yaml};
use sower_proto::{ChunkedSource, HelmSource, ObjectMeta, PackageSource, Values, names};

use super::{bytes, chart, label, manifest_files, text};

const GZIP: [u8; 2] = [0x1f, 0x8b];

/// A chart's folder or archive, or a file or folder of manifests.
pub(crate) fn source(path: &Path) -> anyhow::Result<PackageSource> {
    let helm = |archive: Vec<u8>| PackageSource {
        helm: Some(HelmSource { archive: Some(BASE64_STANDARD.encode(archive)), ..HelmSource::default() }),
        ..PackageSource::default()
    };
    if path.join("Chart.yaml").is_file() {
        return chart::pack(path).map(helm);
    }
    let (source, chart) = (plain_source(path, helm), chart_around(path));
    // Templates that happen to be YAML would be delivered with their braces.
    let has_template = |it: &PackageSource| it.manifests.as_ref().is_some_and(|text| text.contains("{{"));
    match chart.filter(|(_, is_template)| source.as_ref().map_or(true, |it| *is_template && has_template(it)))
    {
        Some((chart, _)) => {
            bail!("{} is a part of the chart {chart}; give that folder", label(path), chart = chart.display())
        }
        None => source,
    }
}

/// The chart that `path` is the Chart.yaml, the values or a template of, and whether it is a template.
fn chart_around(path: &Path) -> Option<(PathBuf, bool)> {
    let path = path.canonicalize().ok()?;
    let chart = path.ancestors().find(|it| it.join("Chart.yaml").is_file())?;
    let part = path.strip_prefix(chart).ok()?;
    let is_template = part.starts_with("templates");
    (is_template || part == "Chart.yaml" || part == "values.yaml").then(|| (chart.to_owned(), is_template))
}

fn plain_source(path: &Path, helm: fn(Vec<u8>) -> PackageSource) -> anyhow::Result<PackageSource> {
    let manifests = if path.is_dir() {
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

/// Gives the Secrets, for sower's `namespace`, that hold what `source` held.
pub(crate) fn move_to_chunks(
    package: &str,
    source: &mut PackageSource,
    namespace: &str,
) -> Result<Vec<Value>, sower_deliver::Failure> {
    let (bytes, chart) = revision::packed(source)?;
    *source = PackageSource {
        chunks: Some(ChunkedSource { chunks: chunks::of(&bytes), chart }),
        ..PackageSource::default()
    };
    let labels = Some([(names::CHUNK_LABEL.to_owned(), package.to_owned())].into());
    let metadata = ObjectMeta { namespace: Some(namespace.to_owned()), labels, ..ObjectMeta::default() };
    Ok(chunks::secrets(package, &metadata, &bytes).map(|secret| json!(secret)).collect())
}
