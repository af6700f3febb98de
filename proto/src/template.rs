//! The ModuleTemplate kind.

use kube::CustomResource;
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use crate::{Condition, Counts, Install, Values, condition, names};

/// The pattern of a semantic version, with or without a `v`.
pub(crate) const VERSION: &str =
    r"^v?(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)(-[-.0-9A-Za-z]+)?(\+[-.0-9A-Za-z]+)?$";

/// A module's version, in the form in which versions are compared: without its build metadata.
pub fn version(text: &str) -> Result<Version, String> {
    let parsed = Version::parse(text.strip_prefix('v').unwrap_or(text));
    let parsed = parsed.map_err(|error| format!("{text} is not a semantic version: {error}"))?;
    Ok(Version { build: semver::BuildMetadata::EMPTY, ..parsed })
}

/// Which version it is, who gets it, and how to install it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sower.dev",
    version = "v1alpha1",
    kind = "ModuleTemplate",
    category = "sower",
    status = "ModuleTemplateStatus",
    derive = "PartialEq",
    doc = "One version of a module, which ModuleSets get by channel or by version.",
    printcolumn(name = "Module", type_ = "string", json_path = ".spec.module"),
    printcolumn(name = "Version", type_ = "string", json_path = ".spec.version"),
    printcolumn(name = "Channels", type_ = "string", json_path = ".spec.channels"),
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
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.install.name)",
    "message": "a module is installed under its own name; remove install.name",
}, {
    "rule": "self.module == oldSelf.module",
    "message": "module is immutable",
}]))]
pub struct ModuleTemplateSpec {
    /// The module's name, and that of its Installations. It cannot change.
    #[schemars(pattern(names::DNS_NAME), length(max = 63))]
    pub module: String,
    /// Its semantic version.
    #[schemars(pattern(VERSION), length(max = 128))]
    pub version: String,
    /// A channel serves the highest version that lists it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(inner(pattern(names::DNS_LABEL)))]
    pub channels: Vec<String>,
    /// Whether every seed with a ModuleSet gets the module, whatever its channel and audiences.
    #[serde(default)]
    pub mandatory: bool,
    /// General, or Beta or Internal for only the ModuleSets that list that audience.
    #[serde(default)]
    pub audience: Audience,
    /// What to install.
    pub install: Install,
    /// An object that is created once the module is healthy, and is never updated. Its name and namespace
    /// default to the module's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_resource: Option<Values>,
}

/// Who may have a version.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Audience {
    /// Everyone.
    #[default]
    General,
    /// ModuleSets that list Beta.
    Beta,
    /// ModuleSets that list Internal.
    Internal,
}

/// Where this version is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": -1}))]
pub struct ModuleTemplateStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, Reconciling and Stalled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "condition::schema")]
    pub conditions: Vec<Condition>,
    /// The seeds that have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seeds: Option<Counts>,
}
