//! The Configuration kind.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, Counts, Install, LabelSelector, condition};

/// Which seeds get which packages.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sower.dev",
    version = "v1alpha1",
    kind = "Configuration",
    category = "sower",
    status = "ConfigurationStatus",
    derive = "PartialEq",
    doc = "A baseline of add-ons for every seed that it selects. A hub may have any number.",
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].status"
    ),
    printcolumn(name = "Seeds", type_ = "integer", json_path = ".status.seeds.total"),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].message"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct ConfigurationSpec {
    /// The Seeds that get this baseline. Default: all.
    #[serde(default)]
    pub seed_selector: LabelSelector,
    /// Labels to keep on each seed's sower namespace. Values may hold `${seed...}` placeholders.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub namespace_labels: BTreeMap<String, String>,
    /// Switches for components. Turning one off removes its components.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub feature_gates: BTreeMap<String, bool>,
    /// The packages to install.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub components: Vec<Component>,
}

/// One package of a baseline.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Component {
    /// What to install.
    #[serde(flatten)]
    pub install: Install,
    /// Install only while this key of `featureGates` is true. A key that is not listed there is an
    /// error, and neither installs nor removes the component.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub feature_gate: Option<String>,
}

/// How far the baseline has got.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": -1}))]
pub struct ConfigurationStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, Reconciling and Stalled. The message describes one seed that is not ready, and counts the rest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "condition::schema")]
    pub conditions: Vec<Condition>,
    /// The selected seeds. One is ready when all of this baseline is applied and healthy there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seeds: Option<Counts>,
}
