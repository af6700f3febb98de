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
    lines: yaml::Lines,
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

    /// `message`, after the line of the first field that it names by its path, or else of the object.
    pub(crate) fn says(&self, message: &str) -> String {
        let words = message.split([' ', ',', ';', ':']);
        let mut paths = words.filter(|word| word.contains('.') || self.object.get(word).is_some());
        format!(
            "{}: {message}",
            self.at(paths.find_map(|path| self.lines.find(path)).unwrap_or(self.lines.line))
        )
    }

    fn at(&self, line: usize) -> String {
        let namespace = self.text("/metadata/namespace");
        let slash = if namespace.is_empty() { "" } else { "/" };
        let (file, kind, name) = (&self.file, self.kind().1, self.text("/metadata/name"));
        format!("{file}: line {line}: {kind} {namespace}{slash}{name}")
    }
}

impl fmt::Display for Found {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.at(self.lines.line))
    }
}

/// The objects in `paths`, each a file, a folder tree or `-`. Of the files in folders, only those whose text `is_wanted`.
pub(crate) fn read_where(paths: &[PathBuf], is_wanted: impl Fn(&str) -> bool) -> anyhow::Result<Vec<Found>> {
    let mut found = Vec::new();
    for file in files(paths)? {
        if file.is_named || is_wanted(&file.text()?) {
            found.extend(file.objects()?);
        }
    }
    Ok(found)
}

/// One file that may have objects.
pub(crate) struct File {
    pub(crate) path: PathBuf,
    /// Whether the user has named it, and not only a folder above it.
    pub(crate) is_named: bool,
    pub(crate) bytes: Vec<u8>,
}

/// The files of `paths`, each a file, a folder tree or `-`.
pub(crate) fn files(paths: &[PathBuf]) -> anyhow::Result<Vec<File>> {
    let mut files = Vec::new();
    for given in paths {
        let is_named = !given.is_dir();
        for path in if is_named { vec![given.clone()] } else { manifest_files(given)? } {
            files.push(File { bytes: bytes(&path)?, path, is_named });
        }
    }
    Ok(files)
}

impl File {
    pub(crate) fn label(&self) -> String {
        label(&self.path)
    }

    pub(crate) fn text(&self) -> anyhow::Result<String> {
        text(&self.path, &self.bytes)
    }

    pub(crate) fn objects(&self) -> anyhow::Result<Vec<Found>> {
        let objects = yaml::located(&self.text()?).map_err(|why| anyhow!("{}: {why}", self.label()))?;
        let found =
            |(object, lines): (yaml::Object, _)| Found { file: self.label(), object: object.into(), lines };
        Ok(objects.into_iter().map(found).collect())
    }
}
