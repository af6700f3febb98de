//! The kinds that need extensions: Shoot, BackupBucket and BackupEntry.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, Need, Values, condition, names};

/// Where the tenant is, and what it needs there.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sower.dev",
    version = "v1alpha1",
    kind = "Shoot",
    namespaced,
    category = "sower",
    status = "ConsumerStatus",
    derive = "PartialEq",
    doc = "A tenant on a seed, with a namespace of its own there.",
    selectable = ".spec.seedName",
    selectable = ".status.seedName",
    printcolumn(name = "Seed", type_ = "string", json_path = ".spec.seedName"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].status"
    ),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].message"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct ShootSpec {
    /// The Seed that it is on. Changing it begins a move.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(names::DNS_NAME), length(max = 63))]
    pub seed_name: Option<String>,
    /// What it needs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 128))]
    pub requires: Vec<Request>,
    /// What it does not want, though a Registration's `autoEnable` matches it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 128))]
    pub disabled: Vec<Need>,
}

/// One thing that a Shoot needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Request {
    /// Its kind and type.
    #[serde(flatten)]
    pub need: Need,
    /// The name of its object on the seed, if it has one. Default: the type, in lower case.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(names::DNS_NAME), length(max = 253))]
    pub name: Option<String>,
    /// The spec of that object. Placeholders in it are not replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spec: Option<Values>,
}

/// Where the bucket is looked after, and by what.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sower.dev",
    version = "v1alpha1",
    kind = "BackupBucket",
    category = "sower",
    status = "ConsumerStatus",
    derive = "PartialEq",
    doc = "A store for backups. It requires BackupBucket of its type.",
    selectable = ".spec.seedName",
    selectable = ".status.seedName",
    printcolumn(name = "Seed", type_ = "string", json_path = ".spec.seedName"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].status"
    ),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].message"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct BackupBucketSpec {
    /// The Seed that it is on. Changing it begins a move.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(names::DNS_NAME), length(max = 63))]
    pub seed_name: Option<String>,
    /// Its type, such as aws.
    #[serde(rename = "type")]
    #[schemars(length(min = 1, max = 253))]
    pub type_: String,
    /// The spec of its object on the seed, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spec: Option<Values>,
}

/// Where the entry is looked after, and which bucket holds it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sower.dev",
    version = "v1alpha1",
    kind = "BackupEntry",
    namespaced,
    category = "sower",
    status = "ConsumerStatus",
    derive = "PartialEq",
    doc = "A part of a BackupBucket. It requires BackupEntry of its bucket's type.",
    selectable = ".spec.seedName",
    selectable = ".status.seedName",
    selectable = ".spec.bucketName",
    printcolumn(name = "Seed", type_ = "string", json_path = ".spec.seedName"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].status"
    ),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].message"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct BackupEntrySpec {
    /// The Seed that it is on. Changing it begins a move.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(names::DNS_NAME), length(max = 63))]
    pub seed_name: Option<String>,
    /// The name of its BackupBucket, which may be on any seed.
    #[schemars(pattern(names::DNS_NAME), length(max = 253))]
    pub bucket_name: String,
    /// The spec of its object on the seed, if it has one. `bucketName` is added.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spec: Option<Values>,
}

/// What it has on its seed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": -1}))]
pub struct ConsumerStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, Reconciling, Stalled and ExtensionsReady.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "condition::schema")]
    pub conditions: Vec<Condition>,
    /// The Seed where it is. During a move, that is still the old one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed_name: Option<String>,
    /// The namespace of its objects on the Seed that the spec names. It is made with the first of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}
