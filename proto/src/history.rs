//! What the hub remembers of releases and orders. All of it is bounded, and none of it has a value in it.

use std::{fmt, ops::Not};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{MicroTime, ObjectMeta, SecretValues, Time, names};

/// How many releases and orders are kept, unless a Package says otherwise.
pub const HISTORY_LIMIT: usize = 20;

/// One release of a Package: its revision, with the values and Secrets that were asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PackageRelease {
    /// It counts from 1.
    #[schemars(with = "i64")]
    pub number: usize,
    /// When it was asked for.
    pub at: MicroTime,
    /// The PackageRevision's name.
    pub revision: String,
    /// Its chart version or commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// How it differs from the one before. Of values, only the keys are named.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<String>,
    /// Where the change came from.
    #[serde(flatten)]
    pub by: Attribution,
    /// How it stands, or has ended.
    #[serde(flatten)]
    pub ending: Ending,
    /// The first few seeds on which it failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_on: Vec<String>,
    /// While sower is traced: the trace that brought it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<String>,
    /// The digests by which its entries in Installations' histories know it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub origins: Vec<String>,
    /// The Secret, in sower's namespace, that keeps the values of its installs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub installs: Option<String>,
    /// The snapshots of the Secrets that all seeds share. They are kept as long as it is.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub snapshots: Vec<String>,
}

/// Who made a change, as far as the hub and Git say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Attribution {
    /// The commit at which sower first saw it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// The author of that commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
    /// The field manager that last wrote the changed object, such as `kubectl`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manager: Option<String>,
}

/// What has come of a release.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ending {
    /// Progressing, Complete, Failed, RolledBack, Superseded or Unused.
    pub outcome: Outcome,
    /// When it came to that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Time>,
    /// Why it failed, or was rolled back.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cause: String,
}

/// The words for that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Outcome {
    /// It is on its way.
    #[default]
    Progressing,
    /// It has been applied, and was healthy.
    Complete,
    /// It is stalled, or was when the next one came.
    Failed,
    /// It was taken back, by the gate or by hand.
    RolledBack,
    /// The next one came before it was complete.
    Superseded,
    /// No seed was to have it.
    Unused,
}

/// One release that an Installation was given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SeedRelease {
    /// The start of its digest.
    pub release: String,
    /// Likewise without what differs from seed to seed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub origin: String,
    /// The Package's name.
    pub package: String,
    /// The PackageRevision's name.
    pub revision: String,
    /// Its chart version or commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// When its delivery began.
    pub at: MicroTime,
    /// When it was first applied in full.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied_at: Option<Time>,
    /// How it differs from what the seed had. Of values, only the keys are named.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<String>,
    /// Whether the seed went back to it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub rollback: bool,
    /// Whether the Seed's override chose it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub pinned: bool,
    /// How it stands, or has ended.
    #[serde(flatten)]
    pub ending: Ending,
    /// While sower is traced: the trace that brought it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<String>,
    /// The snapshots of the seed's own Secret values. They are kept as long as it is.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values_from: Vec<SecretValues>,
    /// Likewise of its own copied Secrets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<SecretValues>,
}

/// An add-on that has left a seed, with the last release that it ran there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Departure {
    /// Its NAMESPACE/NAME.
    pub place: String,
    /// The Package's name.
    pub package: String,
    /// What it ran.
    #[serde(flatten)]
    pub ran: Version,
    /// Since when.
    pub applied_at: Time,
    /// When its Installation was deleted.
    pub at: Time,
    /// Whether its objects were left on the cluster.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub orphan: bool,
}

/// What people know a release by.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Version {
    /// Its chart version or commit. Plain manifests have neither.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The PackageRevision's name.
    pub revision: String,
}

impl Version {
    /// For a table: the version, or else the revision.
    pub fn short(&self) -> &str {
        self.version.as_ref().unwrap_or(&self.revision)
    }
}

/// As in `1.4.0 (ingress-5f2c9a01bd)`.
impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.version {
            Some(version) => write!(f, "{version} ({})", self.revision),
            None => f.write_str(&self.revision),
        }
    }
}

impl PackageRelease {
    /// What people know it by.
    pub fn known_as(&self) -> Version {
        Version { version: self.version.clone(), revision: self.revision.clone() }
    }
}

impl SeedRelease {
    /// What people know it by.
    pub fn known_as(&self) -> Version {
        Version { version: self.version.clone(), revision: self.revision.clone() }
    }
}

/// As much of `digest` as a history keeps.
pub fn short_digest(mut digest: String) -> String {
    digest.truncate(12);
    digest
}

/// An order that a command has given. The command itself writes it, into an annotation of the Package or the Seed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OrderRecord {
    /// When.
    pub at: jiff::Timestamp,
    /// Such as `pause`, `undo` or `pin`.
    pub action: String,
    /// The Package that it is about, if it is on a Seed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    /// The Seed that it is about, if it is on a Package.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<String>,
    /// What else there is to say, such as "to 1.4.0".
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
    /// Who the hub has told the command that it is.
    pub user: String,
    /// The words of `--reason`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
}

impl OrderRecord {
    /// Those on an object, newest first. An annotation that is no such list has none.
    pub fn of(metadata: &ObjectMeta) -> Vec<Self> {
        let text = names::annotation(metadata, names::ORDERS_ANNOTATION);
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }
}

/// Where `sync` has last changed an object from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SyncedFrom {
    /// The commit.
    pub commit: String,
    /// Its author.
    pub author: String,
    /// The file in it.
    pub file: String,
}

impl SyncedFrom {
    /// That of an object, if it has been synced.
    pub fn of(metadata: &ObjectMeta) -> Option<Self> {
        serde_json::from_str(names::annotation(metadata, names::SYNCED_FROM_ANNOTATION)?).ok()
    }
}
