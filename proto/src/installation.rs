//! The Installation kind.

use std::fmt;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, Time, Values, condition, names};

/// What the seed should run under this name, and why.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sower.dev",
    version = "v1alpha1",
    kind = "Installation",
    category = "sower",
    status = "InstallationStatus",
    derive = "PartialEq",
    doc = "One name in one namespace of one seed, written by sower.",
    selectable = ".spec.seedName",
    selectable = ".spec.release.package",
    printcolumn(name = "Seed", type_ = "string", json_path = ".spec.seedName"),
    printcolumn(name = "Namespace", type_ = "string", json_path = ".spec.namespace"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].status"
    ),
    printcolumn(name = "Revision", type_ = "string", json_path = ".status.appliedRevision"),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].message"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.seedName == oldSelf.seedName && self.name == oldSelf.name && self.__namespace__ == oldSelf.__namespace__",
    "message": "seedName, name and namespace are immutable",
}]))]
pub struct InstallationSpec {
    /// The Seed's name.
    #[schemars(length(min = 1, max = 63))]
    pub seed_name: String,
    /// The name on the seed, and of the Helm release.
    #[schemars(pattern(names::DNS_NAME), length(max = 63))]
    pub name: String,
    /// The namespace of objects that name none.
    #[schemars(pattern(names::DNS_LABEL), length(max = 63))]
    pub namespace: String,
    /// Each object that wants it. With none left, it is removed after a grace period.
    #[serde(default)]
    pub reasons: Vec<Reason>,
    /// What the seed should run now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<Release>,
    /// When it lost its last reason.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unwanted_since: Option<Time>,
}

impl InstallationSpec {
    /// The name of the Installation with this spec.
    pub fn object_name(&self) -> String {
        names::installation(&self.seed_name, &self.namespace, &self.name)
    }
}

/// An object that wants an Installation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Reason {
    /// Its kind.
    pub kind: String,
    /// Its name.
    pub name: String,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

/// Everything on the hub that decides which objects are delivered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Release {
    /// The Package's name.
    pub package: String,
    /// The PackageRevision's name.
    pub revision: String,
    /// Helm values, over those of the revision.
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    pub values: Values,
    /// What each placeholder of the revision stands for on this seed.
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    pub substitutions: Values,
    /// The names, on the same seed, that must be healthy first and are removed last.
    #[serde(default, rename = "dependsOn", skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<String>,
}

/// What the seed runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": -1}))]
pub struct InstallationStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, Reconciling, Stalled, Applied and Healthy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "condition::schema")]
    pub conditions: Vec<Condition>,
    /// The last PackageRevision that was applied in full.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied_revision: Option<String>,
}
