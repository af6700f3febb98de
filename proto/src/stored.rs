//! What a revision keeps of its sources, so that no delivery needs a registry or a Git server.

use std::{collections::BTreeMap, ops::Not};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::short_commit;

/// What a revision has fetched: `content` for one small source, and else `sources`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Fetched {
    /// The digest of the OCI manifest or of the repository's archive; with `sources`, of all that it holds.
    pub digest: String,
    // Format 1 cannot read a revision without this. So it holds still, and does not render half of one.
    /// The chart's archive, or the manifests gzipped, in base64.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub content: String,
    /// The version that a range was resolved to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Each chart or set of manifests that some seed may get.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<StoredSource>,
    /// Each values file that some seed may get.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values_files: Vec<StoredFile>,
    /// The commit of each of its Repositories, when it was made.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub commits: BTreeMap<String, String>,
}

/// One chart or set of manifests.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct StoredSource {
    /// The overlay whose source it is, from 0. Without one, it is the Package's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i64>")]
    pub overlay: Option<usize>,
    /// The `git.path` or `helm.version` that it is for, without placeholders.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub at: String,
    /// The digest of the OCI manifest, the archive or the files in Git that it was made from.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub from: String,
    /// The version that a range was resolved to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolved: Option<String>,
    /// If it is a chart: its name and version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chart: Option<ChartName>,
    /// Whether that chart asks about the cluster's version or APIs.
    #[serde(skip_serializing_if = "Not::not")]
    pub reads_capabilities: bool,
    /// Its content, or why it has none.
    #[serde(flatten)]
    pub blob: Blob,
}

/// What a Chart.yaml says of its chart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ChartName {
    /// Its name.
    pub name: String,
    /// Its version.
    pub version: String,
}

/// One file of Helm values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct StoredFile {
    /// The entry of `valuesFrom` that it is for, from 0.
    #[schemars(with = "i64")]
    pub entry: usize,
    /// Its path in the Repository.
    pub path: String,
    /// Its values as JSON, or why it has none.
    #[serde(flatten)]
    pub blob: Blob,
}

/// Gzipped bytes, here or in chunks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Blob {
    /// The digest of the bytes before they were gzipped.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub digest: String,
    /// The bytes in base64, if they are few.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub data: String,
    /// Where they are otherwise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chunks: Option<Chunks>,
    /// The `${seed...}` placeholders in them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub placeholders: Vec<String>,
    /// Why there are none. The seeds that ask for them keep what they have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
}

/// Bytes that are spread over immutable Secrets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Chunks {
    /// The digest of all the bytes.
    #[schemars(pattern("^[0-9a-f]{32}$"))]
    pub digest: String,
    /// How many Secrets they take.
    #[schemars(with = "i64", range(min = 1, max = 16))]
    pub count: usize,
}

impl Chunks {
    /// The names of the Secrets, in order, where they belong to `owner`.
    pub fn names(&self, owner: &str) -> impl Iterator<Item = String> + use<> {
        let stem = format!("{owner}.chunk.{}", self.digest);
        (0..self.count).map(move |place| format!("{stem}.{place}"))
    }
}

impl Fetched {
    /// The content of every source and file.
    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        self.sources.iter().map(|it| &it.blob).chain(self.values_files.iter().map(|it| &it.blob))
    }

    /// Likewise, to change.
    pub fn blobs_mut(&mut self) -> impl Iterator<Item = &mut Blob> {
        let files = self.values_files.iter_mut().map(|it| &mut it.blob);
        self.sources.iter_mut().map(|it| &mut it.blob).chain(files)
    }
}

/// What people know a release by, such as `1.4.0`, `5f2c9a01bd` or `1.4.0 at 5f2c9a01bd`.
pub fn version_words(chart_version: Option<&str>, commit: Option<&str>) -> Option<String> {
    match (chart_version, commit.map(short_commit)) {
        (Some(version), Some(commit)) => Some(format!("{version} at {commit}")),
        (version, commit) => version.or(commit).map(str::to_owned),
    }
}
