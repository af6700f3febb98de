//! Reads users' files.

mod chart;
pub(crate) mod checkout;
pub(crate) mod edit;
pub(crate) mod kubeconfig;
pub(crate) mod objects;
pub(crate) mod package;

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow};
use sower_deliver::yaml;
use sower_proto::agent::JoinFile;

/// The bytes of a file, or of standard input for `-`.
fn bytes(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = if path == "-" { io::stdin().read_to_end(&mut bytes).map(|_| bytes) } else { fs::read(path) };
    read.with_context(|| format!("cannot read {}", label(path)))
}

/// Line ends become `\n`, as YAML reads them anyway, so that a checkout on Windows gives the same Package.
fn text(path: &Path, bytes: &[u8]) -> anyhow::Result<String> {
    let text = yaml::text(bytes).map_err(|why| anyhow!("{}: {why}", label(path)))?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// What `sower seed add --join-file` has written. No error quotes it.
pub(crate) fn join_file(path: &Path) -> anyhow::Result<JoinFile> {
    let unusable = |why: &str| {
        anyhow!(
            "{} is no join file: {why}; `sower seed add NAME --agent --join-file FILE` writes one",
            label(path)
        )
    };
    let text = text(path, &bytes(path)?)?;
    let file: JoinFile =
        serde_saphyr::from_str(&text).map_err(|_| unusable("it must have url, authority and token"))?;
    file.check().map(|()| file).map_err(unusable)
}

/// The YAML and JSON files below `folder`, hidden ones aside.
fn manifest_files(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    chart::files(folder, |path, is_folder| {
        let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        if is_folder { !hidden } else { yaml::is_manifest_file(path) }
    })
}

fn label(path: &Path) -> String {
    if path == "-" { "standard input".to_owned() } else { path.display().to_string() }
}
