//! How one seed, or one object, differs from what a Package gives the rest.

use std::{borrow::Cow, ops::Not};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{SecretValues, Values, names};

/// Pins, changes or skips one add-on on one seed. It takes effect at once, whatever the gate says.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Override {
    /// The add-on's name on the seed.
    #[schemars(pattern(names::DNS_NAME), length(max = 63))]
    pub name: String,
    /// Its namespace, where several have that name. Default: any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(names::DNS_LABEL), length(max = 63))]
    pub namespace: Option<String>,
    /// A Package to run in place of the one that is asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(names::DNS_NAME), length(max = 63))]
    pub package: Option<String>,
    /// A PackageRevision to stay at.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(names::DNS_NAME), length(max = 63))]
    pub revision: Option<String>,
    /// With `revision`: the install's values and the Secrets to stay at. `sower pin` writes them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Inputs>,
    /// Why it is there, for people.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 500))]
    pub reason: String,
    /// Helm values, over all others. Strings may hold `${seed...}` placeholders.
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    pub values: Values,
    /// Whether the seed does without it. If it is installed, it is removed like anything else that is unwanted.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub skip: bool,
}

/// What a release has from outside its revision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Inputs {
    /// The Helm values of the install, with their placeholders.
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    pub values: Values,
    /// The snapshots of its Secret values.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values_from: Vec<SecretValues>,
    /// Those of its copied Secrets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<SecretValues>,
}

impl Inputs {
    /// The names of all its snapshots.
    pub fn snapshots(&self) -> impl Iterator<Item = &String> {
        self.values_from.iter().chain(&self.secrets).map(|it| &it.snapshot)
    }
}

impl Override {
    /// Whether it chooses the Package or the revision.
    pub fn pins(&self) -> bool {
        self.package.is_some() || self.revision.is_some()
    }

    /// What it does, in words, where its revision has `version`. Of its values it names only the keys.
    pub fn describe(&self, version: Option<String>) -> String {
        let keys: Vec<_> = self.values.0.keys().map(String::as_str).collect();
        let pin = self
            .revision
            .clone()
            .map(|revision| format!("pins it to {}", crate::Version { version, revision }));
        let pin = pin.or(self.package.as_ref().map(|package| format!("runs Package {package} in its place")));
        let values = (!keys.is_empty()).then(|| format!("sets {}", keys.join(", ")));
        let what = match pin.into_iter().chain(values).collect::<Vec<_>>().join(" and ") {
            _ if self.skip => "skips it".to_owned(),
            nothing if nothing.is_empty() => "changes nothing".to_owned(),
            all => all,
        };
        if self.reason.is_empty() { what } else { format!("{what}: {}", self.reason) }
    }
}

/// A Secret in sower's namespace on the hub, of which the target namespace gets a copy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SecretCopy {
    /// Its name on the hub. It may hold `${seed...}` placeholders.
    #[schemars(length(min = 1, max = 1024))]
    pub from: String,
    /// The name of the copy. Default: the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub name: Option<String>,
    /// Whether the Secret may be missing.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub optional: bool,
}

/// A change to rendered objects, hooks included.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Patch {
    /// The objects.
    pub target: Target,
    /// A map, which is merged into each, or a list, which is a JSON patch. Strings may hold `${seed...}` placeholders.
    pub patch: PatchBody,
    /// Whether there may be no such object.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub optional: bool,
}

impl Patch {
    /// The form in which its placeholders are found and replaced.
    #[doc(hidden)]
    pub fn fields(&self) -> serde_json::Map<String, Value> {
        serde_json::json!(self).as_object().cloned().unwrap_or_default()
    }
}

/// The objects that a patch is for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    /// Their kind. With `labelSelector`, it may be left out for any.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(min = 1))]
    pub kind: String,
    /// Their labels, as for `kubectl -l`, such as `app=web,tier!=cache`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub label_selector: Option<String>,
    /// Its API group. Default: any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// Their name. Default: any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Their namespace. Default: any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

/// A map or a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PatchBody(pub Value);

impl JsonSchema for PatchBody {
    fn schema_name() -> Cow<'static, str> {
        "PatchBody".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-preserve-unknown-fields": true})
    }
}
