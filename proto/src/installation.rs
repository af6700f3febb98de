//! The Installation kind.

use std::{collections::BTreeMap, fmt, ops::Not};

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Condition, HealthRule, Provided, Time, Values, condition, names,
    push::{Reporter, Subject},
};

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
    selectable = ".spec.consumer.name",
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
    /// The Registrations that it runs for, or did. It stays while what they provide is in use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extensions: Vec<Extension>,
    /// The Shoot, BackupBucket or BackupEntry whose object it delivers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub consumer: Option<Reason>,
    /// Whether its objects stay on the seed when it and its record go.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub retain: bool,
    /// The module that it is, or whose default resource it delivers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub module: Option<ModuleUse>,
    /// Whether it goes without uninstalling anything. Only one without reasons does.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub orphan: bool,
    /// When it lost its last reason.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unwanted_since: Option<Time>,
}

impl InstallationSpec {
    /// The name of the Installation with this spec.
    pub fn object_name(&self) -> String {
        names::installation(&self.seed_name, &self.namespace, &self.name)
    }

    /// Whether the Registration `name` wants it.
    pub fn is_for(&self, registration: &str) -> bool {
        self.reasons.iter().any(|it| it.kind == Reason::REGISTRATION && it.name == registration)
    }

    /// The module that it is. The Installation of a default resource is none.
    pub fn as_module(&self) -> Option<&ModuleUse> {
        self.module.as_ref().filter(|module| !module.default_resource)
    }

    /// Whether objects on the seed can keep it from being removed.
    pub fn can_be_in_use(&self) -> bool {
        !self.orphan && (self.provides().next().is_some() || self.as_module().is_some())
    }

    /// The kinds and types that it looks after.
    pub fn provides(&self) -> impl Iterator<Item = &Provided> {
        self.extensions.iter().flat_map(|extension| &extension.resources)
    }
}

/// What an Installation is to a ModuleSet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModuleUse {
    /// The module's name.
    pub name: String,
    /// The ModuleSet's name.
    pub set: String,
    /// The ModuleTemplate's name.
    pub template: String,
    /// The channel that led to that template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub channel: Option<String>,
    /// Whether the template is mandatory.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub mandatory: bool,
    /// Whether this Installation delivers the default resource, and not the module itself.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub default_resource: bool,
    /// Set while the ModuleSet is being deleted, if it has a purge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub purge: Option<Purging>,
}

/// When and where finalizers are stripped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Purging {
    /// From when.
    pub at: Time,
    /// The CRDs whose objects keep theirs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skip: Vec<String>,
}

/// What an Installation is to one Registration.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Extension {
    /// The Registration's name.
    pub registration: String,
    /// What it provides.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<Provided>,
    /// The digest of the Seed's spec, the Registration's spec and the release.
    pub hash: String,
}

/// An object that wants an Installation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Reason {
    /// Its kind.
    pub kind: String,
    /// Its namespace, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
}

impl Reason {
    /// The kind of the reasons that Registrations give.
    pub const REGISTRATION: &str = "Registration";

    /// A cluster-scoped object.
    pub fn new(kind: &str, name: &str) -> Self {
        Self { kind: kind.to_owned(), namespace: None, name: name.to_owned() }
    }

    /// The object of type `K` with this metadata.
    pub fn of<K: kube::Resource<DynamicType = ()>>(metadata: &crate::ObjectMeta) -> Self {
        let name = metadata.name.clone().unwrap_or_default();
        Self { kind: K::kind(&()).into_owned(), namespace: metadata.namespace.clone(), name }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

/// Everything on the hub that decides which objects are delivered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Release {
    /// The Package's name, unless it has `object` or `reporter`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub package: String,
    /// The PackageRevision's name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub revision: String,
    /// The version of the module that it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// In place of a package: the seed's reporter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reporter: Option<Reporter>,
    /// In place of a package: what a consumer has asked for, or a module's default resource.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<SingleObject>,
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

/// The object for one requirement of a consumer, or the default resource of a module.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SingleObject {
    /// The object, without its namespace.
    pub manifest: Values,
    /// Whether its kind may be cluster-scoped.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub any_scope: bool,
    /// Whether it is only created: never updated, repaired or made again.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub once: bool,
    /// The rule that its extension's Package has for that kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub health: Option<HealthRule>,
}

/// What the seed runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": -1}))]
pub struct InstallationStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, Reconciling, Stalled, Applied and Healthy; for an extension, and a module that is going, also Required.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "condition::schema")]
    pub conditions: Vec<Condition>,
    /// The last PackageRevision that was applied in full.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied_revision: Option<String>,
    /// What the objects on the seed depend on. It differs from the release's until that is applied in full.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<String>,
    /// The version of the module that has been applied, in whole or in part.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// On a seed with `observe: Push`: what the reporter must watch for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub delivered: Vec<Subject>,
    /// The cluster that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_id: Option<String>,
    /// By Registration: the hash at which it was last healthy, and its consumers were told so.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub announced: BTreeMap<String, String>,
}
