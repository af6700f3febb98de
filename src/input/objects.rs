//! Reads Kubernetes objects from files.

use std::{fmt, path::PathBuf};

use anyhow::anyhow;
use serde_json::Value;
use sower_deliver::yaml;

use super::{bytes, label, manifest_files, text};

/// One object, and where it was read.
pub(crate) struct Found {
    pub(crate) file: String,
    pub(crate) object: Value,
}

impl Found {
    /// Its API group and kind.
    pub(crate) fn kind(&self) -> (&str, &str) {
        let group = self.text("/apiVersion").split_once('/').map_or("", |(group, _)| group);
        (group, self.text("/kind"))
    }

    pub(crate) fn text(&self, pointer: &str) -> &str {
        self.object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }
}

impl fmt::Display for Found {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespace = self.text("/metadata/namespace");
        let slash = if namespace.is_empty() { "" } else { "/" };
        write!(f, "{}: {} {namespace}{slash}{}", self.file, self.kind().1, self.text("/metadata/name"))
    }
}

/// The objects in `paths`, each a file, a folder tree or `-`.
pub(crate) fn read(paths: &[PathBuf]) -> anyhow::Result<Vec<Found>> {
    let mut found = Vec::new();
    for path in paths {
        for file in if path.is_dir() { manifest_files(path)? } else { vec![path.clone()] } {
            let objects = yaml::objects(&text(&file, &bytes(&file)?)?)
                .map_err(|why| anyhow!("{}: {why}", label(&file)))?;
            found.extend(
                objects.into_iter().map(|object| Found { file: label(&file), object: object.into() }),
            );
        }
    }
    Ok(found)
}
