//! The Placement kind, and the taints that it tolerates.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, LabelSelector, Time, condition, names};

/// Which seeds to choose.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sower.dev",
    version = "v1alpha1",
    kind = "Placement",
    namespaced,
    category = "sower",
    status = "PlacementStatus",
    derive = "PartialEq",
    doc = "A choice among the seeds that grant its namespace. Assignments install where it decides.",
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].status"
    ),
    printcolumn(name = "Seeds", type_ = "integer", json_path = ".status.numberOfSeeds"),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].message"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct PlacementSpec {
    /// A seed must match one of them. Default: all seeds do.
    // Always stored: a server-side apply that takes the last field out of a spec is refused.
    #[serde(default)]
    pub predicates: Vec<Predicate>,
    /// How many to choose. Default: all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>", range(min = 0))]
    pub number_of_seeds: Option<usize>,
    /// The taints that do not keep a seed from being chosen.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,
    /// Choose only among the decisions of this Placement, in the same namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(names::DNS_NAME), length(max = 253))]
    pub within: Option<String>,
}

impl Placement {
    /// The seeds that it chose last, sorted; `None` if it never has.
    pub fn decisions(&self) -> Option<&[String]> {
        self.status.as_ref()?.decisions.as_deref()
    }
}

/// Two selectors, which must both match.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Predicate {
    /// On the Seed's labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label_selector: Option<LabelSelector>,
    /// On its claims.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim_selector: Option<LabelSelector>,
}

/// Keeps Placements off a seed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Taint {
    /// What it is about.
    #[schemars(length(min = 1, max = 316))]
    pub key: String,
    /// Its value.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    /// NoSelect; NoSelectIfNew, which spares Placements that have chosen the seed; or PreferNoSelect.
    #[serde(default)]
    pub effect: Effect,
    /// From when `tolerationSeconds` counts. Default: when sower first saw the taint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_added: Option<Time>,
}

impl Taint {
    /// The key of the taint that a seed has while it cannot be reached.
    pub const UNREACHABLE: &str = "sower.dev/unreachable";

    /// Whether the two differ in their time at most.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.key, &self.value, self.effect) == (&other.key, &other.value, other.effect)
    }
}

/// What a taint does to a Placement that does not tolerate it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Effect {
    /// The seed is not chosen, even if it was.
    #[default]
    NoSelect,
    /// It is not chosen, unless it was.
    NoSelectIfNew,
    /// It is chosen last.
    PreferNoSelect,
}

/// Lets a Placement choose seeds with some taints.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Toleration {
    /// The taint's key. Without one, the operator must be Exists, and every taint matches.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub key: String,
    /// Equal, or Exists for any value.
    #[serde(default)]
    pub operator: Match,
    /// The taint's value.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    /// The taint's effect. Default: any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effect: Option<Effect>,
    /// For how long after the taint was added. Default: for good.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub toleration_seconds: Option<i64>,
}

/// How a toleration compares values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Match {
    /// They must be equal.
    #[default]
    Equal,
    /// Any will do.
    Exists,
}

/// What it has chosen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": -1}))]
pub struct PlacementStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, Reconciling and Stalled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "condition::schema")]
    pub conditions: Vec<Condition>,
    /// The names of the chosen seeds, sorted. While the Placement is broken, they stay as they were.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decisions: Option<Vec<String>>,
    /// How many those are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i64>")]
    pub number_of_seeds: Option<usize>,
    /// While sower is traced: the span that wrote this status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
}
