//! The Assignment and Strategy kinds.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, Counts, Install, condition, names};

/// What to install, and where.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sower.dev",
    version = "v1alpha1",
    kind = "Assignment",
    namespaced,
    category = "sower",
    status = "AssignmentStatus",
    derive = "PartialEq",
    doc = "Installs a Package where a Placement decides.",
    validation = Rule::new("size(self.metadata.name) <= 240").message("the name may have at most 240 characters"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Placement", type_ = "string", json_path = ".spec.placement"),
    printcolumn(name = "Package", type_ = "string", json_path = ".spec.install.package"),
    printcolumn(name = "Seeds", type_ = "integer", json_path = ".status.seeds.total"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].message"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct AssignmentSpec {
    /// The name of a Placement in the same namespace.
    #[schemars(pattern(names::DNS_NAME), length(max = 240))]
    pub placement: String,
    /// What to install. Outside sower's namespace, it may have only `package` and that Package's
    /// `overridable` values.
    pub install: Install,
    /// Direct installs on the chosen seeds that are not hosted. Hosted installs for the others, on their hosts.
    #[serde(default = "StrategyType::all")]
    #[schemars(length(min = 1, max = 2), extend("x-kubernetes-list-type" = "set"))]
    pub strategies: Vec<StrategyType>,
}

/// A way to reach a chosen seed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StrategyType {
    /// On the seed itself.
    #[default]
    Direct,
    /// On the seed that runs its control plane.
    Hosted,
}

impl StrategyType {
    /// Every type.
    pub fn all() -> Vec<Self> {
        vec![Self::Direct, Self::Hosted]
    }

    /// Its name in lower case.
    pub fn word(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Hosted => "hosted",
        }
    }

    /// The name of an Assignment's Strategy of this type, or of the Placement that such a Strategy derives.
    pub fn name(self, of: &str) -> String {
        format!("{of}-{}", self.word())
    }

    /// The reverse of [`Self::name`].
    pub fn split(name: &str) -> Option<(&str, Self)> {
        let (of, word) = name.rsplit_once('-')?;
        Some((of, Self::all().into_iter().find(|strategy| strategy.word() == word)?))
    }
}

/// How far it has got.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": -1}))]
pub struct AssignmentStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, Reconciling, Stalled, and Applied, which is true when that of every Strategy is.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "condition::schema")]
    pub conditions: Vec<Condition>,
    /// What each of its Strategies says.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub strategies: Vec<StrategySummary>,
    /// The chosen seeds. One is ready when the package is applied and healthy for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seeds: Option<Counts>,
}

/// One Strategy, as its Assignment shows it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct StrategySummary {
    /// Its name.
    pub name: String,
    /// Whether its `Applied` is true.
    pub applied: bool,
    /// That condition's reason.
    pub reason: String,
    /// That condition's message.
    pub message: String,
}

/// Which of an Assignment's seeds it is for.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sower.dev",
    version = "v1alpha1",
    kind = "Strategy",
    namespaced,
    category = "sower",
    status = "StrategyStatus",
    derive = "PartialEq",
    doc = "One way to reach the seeds of an Assignment, written by sower.",
    plural = "strategies",
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].status"
    ),
    printcolumn(name = "Type", type_ = "string", json_path = ".spec.type"),
    printcolumn(name = "Placement", type_ = "string", json_path = ".status.placement"),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].message"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct StrategySpec {
    /// Direct or Hosted.
    #[serde(rename = "type")]
    pub type_: StrategyType,
}

/// What it has derived.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": -1}))]
pub struct StrategyStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, Reconciling, Stalled and Applied.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "condition::schema")]
    pub conditions: Vec<Condition>,
    /// The derived Placement, which it shares with all Strategies that need the same one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placement: Option<String>,
    /// While sower is traced: the span that wrote this status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
}
