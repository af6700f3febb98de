//! The Registration kind.

use std::{fmt, ops::Not};

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, Counts, Install, LabelSelector, condition, digest, names};

/// What the extension provides, and how to install it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sower.dev",
    version = "v1alpha1",
    kind = "Registration",
    category = "sower",
    status = "RegistrationStatus",
    derive = "PartialEq",
    doc = "An extension, which is installed on the seeds where something needs what it provides.",
    validation = Rule::new(names::SHORT_NAME_RULE).message("the name may have at most 63 characters"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Policy", type_ = "string", json_path = ".spec.policy"),
    printcolumn(name = "Seeds", type_ = "integer", json_path = ".status.seeds.total"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].message"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct RegistrationSpec {
    /// What it provides.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub resources: Vec<Resource>,
    /// Where it is installed besides the seeds that need it: OnDemand, Always or AlwaysExceptNoShoots.
    #[serde(default)]
    pub policy: Policy,
    /// The Seeds that may get it. Default: all.
    #[serde(default)]
    pub seed_selector: LabelSelector,
    /// What to install. Without it, the Installations have no release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub install: Option<Install>,
}

/// A kind and a type of it, such as a Cluster of postgres.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Need {
    /// The kind, such as Cluster.
    #[schemars(pattern("^[A-Za-z][A-Za-z0-9]*$"), length(max = 63))]
    pub kind: String,
    /// The type, such as postgres. Types compare without regard to case.
    #[serde(rename = "type")]
    #[schemars(length(min = 1, max = 253))]
    pub type_: String,
}

impl Need {
    /// This kind and type.
    pub fn new(kind: &str, type_: &str) -> Self {
        Self { kind: kind.to_owned(), type_: type_.to_owned() }
    }

    /// The form in which needs are compared.
    #[must_use]
    pub fn folded(&self) -> Self {
        Self { kind: self.kind.clone(), type_: self.type_.to_lowercase() }
    }

    /// Whether the two are equal once they are folded.
    pub fn is(&self, other: &Self) -> bool {
        let is_plain = self.type_.is_ascii() && other.type_.is_ascii();
        self.kind == other.kind
            && if is_plain {
                self.type_.eq_ignore_ascii_case(&other.type_)
            } else {
                self.folded() == other.folded()
            }
    }

    /// The type as an object's name or a label's value.
    pub fn type_name(&self) -> String {
        match self.type_.to_lowercase() {
            lower if names::is_name(&lower) => lower,
            lower => names::derived("type", &digest(&lower)),
        }
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.type_)
    }
}

/// One thing that an extension provides.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(has(self.apiVersion) && self.primary) || !(has(self.validate) || (has(self.retain) && self.retain))",
    "message": "validate and retain are for a primary resource with an apiVersion",
}]))]
pub struct Resource {
    /// Its kind, type and API.
    #[serde(flatten)]
    pub provided: Provided,
    /// The Shoots that match require it without listing it. Default: none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub auto_enable: Option<LabelSelector>,
    /// Rules for what may be asked for. All must be true.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub validate: Vec<Validation>,
    /// Whether its objects stay on the seed when nothing asks for them any more.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub retain: bool,
}

/// A kind and type that an extension looks after.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Provided {
    /// The kind and type.
    #[serde(flatten)]
    pub need: Need,
    /// Whether this extension is the one responsible for it. A seed has one such; others run beside it.
    #[serde(default = "yes")]
    pub primary: bool,
    /// The API of the kind. If a primary resource has one, each requirement becomes such an object on the seed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^([a-z0-9][-.a-z0-9]*/)?[a-z0-9]+$"), length(max = 317))]
    pub api_version: Option<String>,
}

impl Default for Provided {
    fn default() -> Self {
        Self { need: Need::default(), primary: true, api_version: None }
    }
}

pub(crate) fn yes() -> bool {
    true
}

/// A rule for what may be asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Validation {
    /// CEL over the `spec` and `metadata` of the object to be. A missing field makes it false.
    #[schemars(length(max = 1024))]
    pub rule: String,
    /// What the asker is told if it is false. Default: the rule.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// Where an extension is installed besides the seeds that need it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Policy {
    /// Nowhere.
    #[default]
    OnDemand,
    /// On every seed.
    Always,
    /// On every seed that has a Shoot.
    AlwaysExceptNoShoots,
}

/// Where the extension is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": -1}))]
pub struct RegistrationStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, Reconciling and Stalled. The message describes one seed that is not ready, and counts the rest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "condition::schema")]
    pub conditions: Vec<Condition>,
    /// The seeds that have an Installation of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seeds: Option<Counts>,
}
