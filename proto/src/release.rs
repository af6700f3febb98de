//! Releases: what one seed should run under one name.

use std::ops::Not;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{HealthRule, Inputs, Values, digest, push::Reporter};

/// Everything on the hub that decides which objects are delivered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Release {
    /// The Package's name, unless it has `object` or `reporter`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub package: String,
    /// The PackageRevision's name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub revision: String,
    /// What it takes from that revision, if that has `fetched.sources`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<ReleaseContent>,
    /// The version of the module that it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// In place of a package: the seed's reporter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reporter: Option<Reporter>,
    /// In place of a package: what a consumer has asked for, or a module's default resource.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<SingleObject>,
    /// Which of the revision's overlays select the seed, from 0.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<i64>")]
    pub overlays: Vec<usize>,
    /// The Secret values, over those of the revision.
    #[serde(default, rename = "valuesFrom", skip_serializing_if = "Vec::is_empty")]
    pub values_from: Vec<SecretValues>,
    /// The Secrets that are copied.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<SecretValues>,
    /// The Helm values of the install, over those of the Secrets.
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    pub values: Values,
    /// The Helm values of the Seed's override, over all others.
    #[serde(default, rename = "seedValues", skip_serializing_if = "Values::is_empty")]
    pub seed_values: Values,
    /// What each placeholder of the revision stands for on this seed.
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    pub substitutions: Values,
    /// The names, on the same seed, that must be healthy first and are removed last.
    #[serde(default, rename = "dependsOn", skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<String>,
}

/// What one seed takes from a revision, by digest. Another revision may have the very same for it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReleaseContent {
    /// The chart or the manifests.
    pub source: String,
    /// The values files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values_files: Vec<FileValues>,
    /// The Package's other fields, with the overlays that select the seed.
    pub settings: String,
    /// All that it has in common with the same change on other seeds. A rollout knows it by that.
    pub shared: String,
}

/// What one entry of `valuesFrom` has found in a Repository.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FileValues {
    /// Which entry, from 0.
    #[schemars(with = "i64")]
    pub entry: usize,
    /// The digest of the values.
    pub digest: String,
    /// Whether the entry's path has a placeholder.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub per_seed: bool,
}

impl Release {
    /// Whether it gives a seed the same as `other`, though that may name another revision.
    pub fn is_like(&self, other: &Self) -> bool {
        self.content.is_some()
            && self.content == other.content
            && *other
                == Self { revision: other.revision.clone(), overlays: other.overlays.clone(), ..self.clone() }
    }
    /// Those of its values, and then those of its copied Secrets.
    pub fn snapshots(&self) -> impl Iterator<Item = &SecretValues> {
        self.values_from.iter().chain(&self.secrets)
    }

    /// Which of the things that a release can be it is.
    #[doc(hidden)]
    pub fn payload(&self) -> Payload<'_> {
        match (&self.reporter, &self.object, &*self.package) {
            (Some(reporter), ..) => Payload::Reporter(reporter),
            (_, Some(object), _) => Payload::Object(object),
            (.., "") => Payload::Blank,
            (.., package) => Payload::Package(package),
        }
    }

    /// Whether it only stands for an orphan's record, so that this can be uninstalled.
    pub fn is_blank(&self) -> bool {
        matches!(self.payload(), Payload::Blank)
    }

    /// Whether it comes from a Package.
    #[doc(hidden)]
    pub fn is_package(&self) -> bool {
        matches!(self.payload(), Payload::Package(_))
    }

    /// Whether it runs the seed's reporter.
    #[doc(hidden)]
    pub fn is_reporter(&self) -> bool {
        matches!(self.payload(), Payload::Reporter(_))
    }
}

/// What a release delivers.
#[derive(Clone, Copy, Debug)]
pub enum Payload<'a> {
    /// A revision of the Package with this name.
    Package(&'a str),
    /// One object.
    Object(&'a SingleObject),
    /// The seed's reporter.
    Reporter(&'a Reporter),
    /// Nothing: it stands for an orphan's record.
    Blank,
}

/// The object for one requirement of a consumer, or the default resource of a module.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SingleObject {
    /// The object, without its namespace.
    pub manifest: Values,
    /// Whether its kind may be cluster-scoped.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub any_scope: bool,
    /// Whether it is only created: never updated, repaired or made again.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub once: bool,
    /// The rule that its extension's Package has for that kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub health: Option<HealthRule>,
}

/// What one entry of `valuesFrom` or `secrets` gave.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretValues {
    /// Which entry, from 0.
    #[schemars(with = "i64")]
    pub entry: usize,
    /// The immutable Secret, in sower's namespace on the hub, that has the values.
    pub snapshot: String,
    /// Whether the entry names another Secret for each seed.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub per_seed: bool,
}

/// A release that the seed is not to run now: one that is to come, or one to return to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Candidate {
    /// The release.
    #[serde(flatten)]
    pub release: Release,
    /// Its values as their source has them, if there are placeholders in them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written_values: Option<Values>,
    /// Whether the Seed's override chose it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub pinned: bool,
}

impl Candidate {
    /// What it has in common with the same change on other seeds.
    pub fn origin(&self) -> Origin<'_> {
        Origin::new(&self.release, self.written_values.as_ref())
    }

    /// All that it has from outside its revision, the seed's own Secrets too.
    pub fn inputs(&self) -> Inputs {
        let Release { values_from, secrets, .. } = self.release.clone();
        Inputs { values: self.origin().values.clone(), values_from, secrets }
    }
}

/// A release without what differs from seed to seed.
#[derive(Clone, Debug)]
pub struct Origin<'a> {
    /// The Package's name.
    pub package: &'a str,
    /// The PackageRevision's name.
    pub revision: &'a str,
    /// The `content.shared` of the release. It stands for the revision, so that a change for one seed leaves it as it is.
    pub shared: Option<&'a str>,
    /// The version of the module that it is.
    pub version: Option<&'a String>,
    /// The values of the install, with their placeholders.
    pub values: &'a Values,
    /// The Secret values that all seeds share.
    pub secrets: Vec<&'a SecretValues>,
    /// The copied Secrets that all seeds share.
    pub copies: Vec<&'a SecretValues>,
}

impl PartialEq for Origin<'_> {
    fn eq(&self, other: &Self) -> bool {
        (self.package, self.common(), self.version, self.values, &self.secrets, &self.copies)
            == (other.package, other.common(), other.version, other.values, &other.secrets, &other.copies)
    }
}

impl<'a> Origin<'a> {
    fn common(&self) -> &str {
        self.shared.unwrap_or(self.revision)
    }
    pub(crate) fn new(release: &'a Release, written: Option<&'a Values>) -> Self {
        Self {
            package: &release.package,
            revision: &release.revision,
            shared: release.content.as_ref().map(|content| &*content.shared),
            version: release.version.as_ref(),
            values: written.unwrap_or(&release.values),
            secrets: release.values_from.iter().filter(|it| !it.per_seed).collect(),
            copies: release.secrets.iter().filter(|it| !it.per_seed).collect(),
        }
    }

    /// What a Package's status knows it by. That is stored, so the method must never change.
    pub fn digest(&self) -> String {
        let snapshots: Vec<_> = self.secrets.iter().chain(&self.copies).map(|it| &it.snapshot).collect();
        digest(&(self.package, self.common(), self.version, self.values, snapshots))
    }
}
