//! A Package's folder, with all that it takes from the rest of the tree.

use std::{collections::BTreeMap, path::Path};

use bytes::Bytes;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{
    Tree, chart, kustomization, kustomize,
    tree::{Found, join},
};
use crate::{
    Failure,
    fetch::Credentials,
    gzip, limits, off_thread,
    render::{invalid, output},
    yaml,
};

/// By path.
pub(super) type Files = BTreeMap<String, Bytes>;

/// All that goes into one chart or one set of manifests.
pub struct Staged {
    files: Files,
    form: Form,
}

enum Form {
    /// With the dependencies that must be downloaded.
    Chart(Vec<chart::Download>),
    /// With its folder among the files.
    Kustomization(String),
    Manifests,
}

impl Staged {
    /// The folder `path`: a chart, else a kustomization, else manifests. No I/O.
    pub fn new(tree: &Tree, path: &str) -> Result<Self, Failure> {
        let folder = tree.folder(path)?;
        if !matches!(tree.find(&join(&folder, chart::FILE))?, Found::Nothing) {
            let (files, downloads) = chart::stage(tree, &folder)?;
            Ok(Self { files, form: Form::Chart(downloads) })
        } else if kustomization::name_in(tree, &folder)?.is_some() {
            Ok(Self { files: kustomization::stage(tree, &folder)?, form: Form::Kustomization(folder) })
        } else {
            Ok(Self { files: manifest_files(tree, path)?, form: Form::Manifests })
        }
    }

    /// Whether it is a chart.
    pub fn is_chart(&self) -> bool {
        matches!(self.form, Form::Chart(_))
    }

    /// The files that go into it. Those of a chart are named from its folder, and others from the top.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    /// The objects of a kustomization or of manifests.
    pub async fn objects(self) -> Result<Vec<Value>, Failure> {
        if self.is_chart() {
            return Err(invalid("it is a chart"));
        }
        let text = gzip::unpack(&self.build(&Credentials::default()).await?, limits::RENDERED)?;
        serde_json::Deserializer::from_slice(&text).into_iter().collect::<Result<_, _>>().map_err(invalid)
    }

    /// While this stays the same, it need not be built again.
    pub fn digest(&self) -> String {
        let form = match &self.form {
            Form::Chart(downloads) => sower_proto::digest(downloads),
            Form::Kustomization(folder) => format!("/{folder}"),
            Form::Manifests => String::new(),
        };
        let mut hash = Sha256::new_with_prefix(format!("{form}\0"));
        for (path, content) in &self.files {
            hash.update(format!("{path}\0{}\0", content.len()));
            hash.update(content);
        }
        hex::encode(&hash.finalize()[..16])
    }

    /// The chart's archive, or the manifests gzipped. `secrets` are for a chart's dependencies.
    pub async fn build(self, secrets: &Credentials) -> Result<Vec<u8>, Failure> {
        let files = match self.form {
            Form::Chart(downloads) => return chart::build(self.files, &downloads, secrets).await,
            Form::Kustomization(folder) => {
                [("what kustomize has built".to_owned(), kustomize::build(&self.files, &folder).await?)]
                    .into()
            }
            Form::Manifests => self.files,
        };
        off_thread(move || canonical(&files)).await
    }
}

/// The YAML and JSON files below the folder `path`, hidden ones aside, by their paths from the top.
pub fn manifest_files(tree: &Tree, path: &str) -> Result<BTreeMap<String, Bytes>, Failure> {
    let is_wanted = |path: &str, is_folder| match is_folder {
        true => !path.rsplit('/').next().unwrap_or(path).starts_with('.'),
        false => yaml::is_manifest_file(Path::new(path)),
    };
    let files = tree.files(&tree.folder(path)?, &is_wanted)?;
    let top = sower_proto::clean_path(path).unwrap_or_default();
    let files: Files = files.into_iter().map(|(name, content)| (join(&top, &name), content)).collect();
    let is_special = |name: &str| name == chart::FILE || kustomization::NAMES.contains(&name);
    match files.keys().find(|path| path.rsplit('/').next().is_some_and(is_special)) {
        Some(special) => Err(invalid(format!(
            "{special} is among plain manifests; a chart or a kustomization needs a Package of its own"
        ))),
        None => Ok(files),
    }
}

/// The objects of `files` as JSON, gzipped. So neither a comment nor the order of keys makes a release.
fn canonical(files: &Files) -> Result<Vec<u8>, Failure> {
    limits::RENDERED.check(files.values().map(Bytes::len).sum())?;
    let mut text = String::new();
    for (path, content) in files {
        let objects = yaml::text(content).map_err(invalid).and_then(|text| output::objects(&text));
        for mut object in objects.map_err(|failure| failure.about(path))?.into_iter().map(Value::Object) {
            object.sort_all_objects();
            text.extend([&object.to_string(), "\n"]);
        }
        limits::RENDERED.check(text.len())?;
    }
    Ok(gzip::pack(text.as_bytes()))
}
