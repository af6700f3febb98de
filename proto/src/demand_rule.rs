//! The DemandRule kind, and what a Seed's status keeps of the objects on its cluster.

use std::ops::Not;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, Counts, LabelSelector, Need, condition, names};

/// Which objects ask, for which seeds, and for what.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sower.dev",
    version = "v1alpha1",
    kind = "DemandRule",
    category = "sower",
    status = "DemandRuleStatus",
    derive = "PartialEq",
    doc = "Lets the objects of any kind ask for extensions, as Shoots do.",
    validation = Rule::new(names::SHORT_NAME_RULE).message("the name may have at most 63 characters"),
    validation = Rule::new("self.spec.where != 'Hub' || has(self.spec.seedNames)").message(DemandRule::NEEDS_SEED_NAMES),
    validation = Rule::new("self.spec.where == 'Hub' || !(has(self.spec.seedNames) || has(self.spec.asShoot))").message(DemandRule::ONLY_FOR_THE_HUB),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Kind", type_ = "string", json_path = ".spec.watch.kind"),
    printcolumn(name = "Where", type_ = "string", json_path = ".spec.where"),
    printcolumn(name = "Seeds", type_ = "integer", json_path = ".status.seeds.total"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].message"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct DemandRuleSpec {
    /// The objects that ask.
    pub watch: WatchedKind,
    /// Where they are: Hub, or Seeds, with which each seed's own objects ask for that seed.
    #[serde(default, rename = "where")]
    pub where_: Where,
    /// The Seeds on which it may raise demand. Default: all.
    #[serde(default)]
    pub seed_selector: LabelSelector,
    /// CEL over the object, as `self`: a list of the names of the Seeds that it asks on. For Hub only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub seed_names: Option<String>,
    /// CEL over the object: a list of maps, each with a `kind` and a `type` that a Registration provides.
    #[schemars(length(min = 1, max = 4096))]
    pub requires: String,
    /// Given: each object counts as a Shoot for `shootsRequire`, `autoEnable` and AlwaysExceptNoShoots. For Hub only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub as_shoot: Option<AsShoot>,
}

impl DemandRule {
    /// Its kind, as a reason has it.
    pub const KIND: &str = "DemandRule";
    /// What the hub says of a rule that lacks `seedNames`.
    #[doc(hidden)]
    pub const NEEDS_SEED_NAMES: &str = "a rule for the Hub needs seedNames";
    /// What it says of one that has too much.
    #[doc(hidden)]
    pub const ONLY_FOR_THE_HUB: &str =
        "seedNames and asShoot are for the Hub; a seed's objects ask for that seed";
}

/// The objects of one kind, in all namespaces.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WatchedKind {
    /// The group and the version in which they are read.
    #[schemars(pattern("^([a-z0-9][-.a-z0-9]*/)?[a-z0-9]+$"), length(max = 317))]
    pub api_version: String,
    /// Their kind.
    #[schemars(pattern("^[A-Za-z][A-Za-z0-9]*$"), length(max = 63))]
    pub kind: String,
    /// Their labels. Default: any.
    #[serde(default)]
    pub selector: LabelSelector,
}

/// Where the objects of a rule are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Where {
    /// On the hub.
    #[default]
    Hub,
    /// On each seed.
    Seeds,
}

/// What else a Shoot would say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AsShoot {
    /// CEL: the map of labels that `autoEnable` selectors see. Default: the object's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub labels: Option<String>,
    /// CEL: a list of the kinds and types that it does not want, though an `autoEnable` matches it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub disabled: Option<String>,
}

/// Whether all of its objects could be read, and got what they ask for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": -1}))]
pub struct DemandRuleStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, Reconciling, Stalled, and Served, which is false while an object asks for what it cannot have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "condition::schema")]
    pub conditions: Vec<Condition>,
    /// The seeds on which it has an extension, or cannot say what it wants.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seeds: Option<Counts>,
}

/// What the objects on one cluster ask for under one DemandRule.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RuleDemand {
    /// The rule's name.
    pub rule: String,
    /// The digest of the rule's `watch` and `requires`, as they were read with.
    pub digest: String,
    /// What is asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<Demanded>,
    /// Why more may be asked for than that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unknown: Option<UnknownDemand>,
}

/// One kind and type, and who asks for it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Demanded {
    /// The kind and type.
    #[serde(flatten)]
    pub need: Need,
    /// The first three objects that ask, as NAME or NAMESPACE/NAME. One that sower has delivered goes by its add-on.
    pub objects: Vec<String>,
    /// Whether there are others.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub more: bool,
    /// If sower has delivered those objects: the field managers of their add-ons.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub delivered_by: Vec<String>,
}

/// Why a demand is not known.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct UnknownDemand {
    /// One word for programs.
    pub reason: String,
    /// The cause, with an object if it is one's.
    pub message: String,
}
