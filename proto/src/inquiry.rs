//! The Inquiry kind.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, condition};

/// What is asked. Exactly one field is set.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sower.dev",
    version = "v1alpha1",
    kind = "Inquiry",
    plural = "inquiries",
    namespaced,
    category = "sower",
    status = "InquiryStatus",
    derive = "PartialEq",
    doc = "A question to the running replicas, from `sower tree`, `sower requeue` or `sower plan`. It is answered once, if it is in sower's namespace, and deleted a minute later.",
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
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "[has(self.tree), has(self.requeue), has(self.preview)].exists_one(given, given)", "message": "give exactly one of tree, requeue and preview"},
    {"rule": "self == oldSelf", "message": "the spec is immutable"},
]))]
pub struct InquirySpec {
    /// Asks for the live actors.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tree: Option<TreeInquiry>,
    /// Wakes seeds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requeue: Option<RequeueInquiry>,
    /// Has an agent try a release. The Inquiry's name ends in that of the Seed, after its first dot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preview: Option<PreviewInquiry>,
}

/// What to try.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PreviewInquiry {
    /// The Secrets of this Inquiry that say so.
    pub trial: crate::Chunks,
}

/// Which actors to show.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TreeInquiry {
    /// Only those whose key has this in it, with all below them.
    #[serde(default)]
    #[schemars(length(max = 320))]
    pub key: String,
    /// The most of one type on one replica.
    #[serde(default = "TreeInquiry::limit")]
    #[schemars(with = "i32", range(min = 0, max = 1000))]
    pub limit: u16,
}

impl Default for TreeInquiry {
    fn default() -> Self {
        Self { key: String::new(), limit: Self::limit() }
    }
}

impl TreeInquiry {
    /// The default `limit`.
    pub fn limit() -> u16 {
        10
    }
}

/// Which seeds to wake.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RequeueInquiry {
    /// A Seed's name. Default: all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(crate::names::DNS_NAME), length(max = 63))]
    pub seed: Option<String>,
    /// A Repository's name. Then no seed is woken, and the answer comes once its Packages have taken its commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(crate::names::DNS_NAME), length(max = 63))]
    pub repository: Option<String>,
}

/// The answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": -1}))]
pub struct InquiryStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready if every replica that was asked has answered, and otherwise Stalled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "condition::schema")]
    pub conditions: Vec<Condition>,
    /// The replicas that were asked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replicas: Vec<ReplicaAnswer>,
    /// What the agent has found, packed. Secret values are masked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preview: Option<String>,
}

/// What came of asking one replica.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ReplicaAnswer {
    /// Its name.
    pub name: String,
    /// Its worker's name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub worker: String,
    /// Waiting, Ready or Leaving.
    pub role: String,
    /// Why there is no answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// How many seeds it has woken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i64>")]
    pub woken: Option<u64>,
    /// Its actors.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tree: Option<Tree>,
}

// This and `Node` cross the mesh too, where no field can be added or left out.
/// The live actors of one replica.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tree {
    /// The version of sower.
    pub version: String,
    /// How many shards it holds, of 256.
    #[schemars(with = "i64")]
    pub shards: u64,
    /// How many messages on its mesh were unknown or corrupt.
    #[schemars(with = "i64")]
    pub dropped_messages: u64,
    /// Each is followed by those below it.
    pub nodes: Vec<Node>,
}

/// An actor, or the parent of all actors of one type.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Node {
    /// How many are above it. Parents have even depths.
    #[schemars(with = "i64")]
    pub depth: u64,
    /// A parent's actor type, or an actor's key.
    pub name: String,
    /// How many actors a parent has, or how many passes an actor has begun.
    #[schemars(with = "i64")]
    pub count: u64,
    /// How often an actor has panicked.
    #[schemars(with = "i64")]
    pub restarts: u64,
    /// Whether it is in a pass, or about to be.
    pub busy: bool,
}
