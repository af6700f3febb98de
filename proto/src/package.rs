//! The Package kind and its snapshots.

use std::time::Duration;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ChartName, Condition, Fetched, GateStatus, Overlay, PackageSource, Patch, Policies, SecretCopy, Values,
    condition, digest, names,
};

/// What to install, and its defaults.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sower.dev",
    version = "v1alpha1",
    kind = "Package",
    category = "sower",
    status = "PackageStatus",
    derive = "PartialEq",
    doc = "An add-on: a Helm chart, a kustomization or plain manifests. It is installed where a Configuration, a Registration, a ModuleTemplate or an Assignment names it.",
    validation = Rule::new(names::SHORT_NAME_RULE).message("the name may have at most 63 characters"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Wanted", type_ = "string", json_path = ".status.releases[0].version"),
    printcolumn(name = "Last good", type_ = "string", json_path = ".status.releases[?(@.outcome=='Complete')].version"),
    printcolumn(name = "Revision", type_ = "string", json_path = ".status.revision"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].message"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
pub struct PackageSpec {
    /// Where the objects come from: exactly one of `git`, `helm`, `oci`, `manifests` and `chunks`.
    pub source: PackageSource,
    /// More objects as YAML documents, which come and go with the rest. Strings may hold `${seed...}` placeholders.
    #[serde(default, rename = "extraManifests", skip_serializing_if = "Option::is_none")]
    pub extra_manifests: Option<String>,
    /// The namespace to install into, unless the install names one. It may hold `${seed...}` placeholders.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Helm values, over the chart's own. Strings may hold `${seed...}` placeholders.
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    pub values: Values,
    /// Values, patches or another source for the seeds that each selects. The last wins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overlays: Vec<Overlay>,
    /// Helm values from files in Git, or from Secrets in sower's namespace on the hub, over `overlays`. The last wins.
    #[serde(default, rename = "valuesFrom", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub values_from: Vec<ValuesFrom>,
    /// Changes to the rendered objects and hooks, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<Patch>,
    /// Secrets that are copied from sower's namespace on the hub into the target namespace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub secrets: Vec<SecretCopy>,
    /// Names of Installations on the same seed. They are healthy before this is installed or upgraded,
    /// and are removed after it.
    #[serde(default, rename = "dependsOn", skip_serializing_if = "Vec::is_empty")]
    #[schemars(inner(pattern(names::DNS_NAME), length(max = 63)))]
    pub depends_on: Vec<String>,
    /// Fields that are set when their object is made, and then left as they are.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<IgnoreRule>,
    /// Rules of health, in place of the built-in ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub health: Vec<HealthRule>,
    /// Whether to run the chart's test hooks once a release is healthy. It is not ready until they pass.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub test: bool,
    /// Whether to leave out the CRDs of a chart's `crds/`.
    #[serde(default, rename = "skipCrds", skip_serializing_if = "std::ops::Not::not")]
    pub skip_crds: bool,
    /// With false, none of its objects is ever deleted: neither one that a release drops, nor at an uninstall. Default: true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prune: Option<bool>,
    /// How it is changed and removed, and by whom.
    #[serde(flatten)]
    pub policies: Policies,
}

impl PackageSpec {
    /// What a revision has of it. So a change of policy or of interval is no new release.
    #[must_use]
    pub fn content(&self) -> Self {
        let mut content = Self { policies: Policies::default(), ..self.clone() };
        content.source.forget_interval();
        content
    }

    /// Its own source, and that of each overlay that has one, with the overlay's place.
    pub fn sources(&self) -> Result<Vec<(Option<usize>, PackageSource)>, String> {
        let overlaid = self.overlays.iter().enumerate().filter_map(|(place, overlay)| {
            let source = overlay.source.as_ref()?.over(&self.source);
            Some(source.map(|it| (Some(place), it)).map_err(|why| format!("overlays[{place}].source: {why}")))
        });
        [Ok((None, self.source.clone()))].into_iter().chain(overlaid).collect()
    }

    /// The names of the Repositories that it reads, each once.
    pub fn repositories(&self) -> Vec<String> {
        let overlaid =
            self.overlays.iter().filter_map(|it| it.source.as_ref()?.git.as_ref()?.repository.as_ref());
        let of_values = self.values_from.iter().flat_map(|it| &it.repository);
        let mut names = Vec::new();
        for name in self.source.git.iter().map(|git| &git.repository).chain(overlaid).chain(of_values) {
            names.extend((!names.contains(name)).then(|| name.clone()));
        }
        names
    }

    /// How often a registry or a chart repository is polled for it, if one is.
    pub fn interval(&self) -> Option<Duration> {
        self.source.access()?;
        self.sources().ok()?.iter().filter_map(|(_, source)| source.interval()).min()
    }

    /// Whether its revision lists `sources`, from which each seed takes what concerns it. A large one does so anyway.
    pub fn is_composed(&self) -> bool {
        self.source.git.is_some()
            || self.source.chunks.is_some()
            || self.source.is_variable()
            || self.extra_manifests.is_some()
            || self.values_from.iter().any(|it| it.repository.is_some())
            || self.overlays.iter().any(|it| it.source.is_some() || !it.patches.is_empty())
            || self.patches.iter().any(|it| it.target.label_selector.is_some())
    }
}

/// Helm values as YAML: one key of a Secret, or one file in a Repository.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.secretName) != has(self.repository) && has(self.repository) == has(self.path)",
    "message": "give secretName, or repository and path",
}]))]
pub struct ValuesFrom {
    /// The Repository's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(names::DNS_NAME), length(max = 63))]
    pub repository: Option<String>,
    /// The file, from the top of the repository. It may hold `${seed...}` placeholders.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(min = 1, max = 1024))]
    pub path: String,
    /// The Secret's name. It may hold `${seed...}` placeholders.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(min = 1, max = 1024))]
    pub secret_name: String,
    /// The key in its data.
    #[serde(default = "default_key")]
    #[schemars(pattern("^[-._a-zA-Z0-9]+$"), length(max = 253))]
    pub key: String,
    /// Whether the file, the Secret or the key may be missing.
    #[serde(default)]
    pub optional: bool,
}

impl Default for ValuesFrom {
    fn default() -> Self {
        Self {
            repository: None,
            path: String::new(),
            secret_name: String::new(),
            key: default_key(),
            optional: false,
        }
    }
}

fn default_key() -> String {
    "values.yaml".to_owned()
}

/// Fields that are left to others.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct IgnoreRule {
    /// The kind of the objects.
    pub kind: String,
    /// The name of one of them. Default: all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// JSON pointers, such as `/spec/replicas`. `*` stands for every item of a list.
    #[schemars(length(min = 1), inner(pattern("^/.+")))]
    pub paths: Vec<String>,
}

/// When objects of one kind are healthy, in CEL over `metadata`, `spec`, `status` and `self`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HealthRule {
    /// The kind of the objects.
    pub kind: String,
    /// True when one is healthy.
    #[schemars(length(max = 1024))]
    pub ready: String,
    /// True when one has failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub failed: Option<String>,
}

/// The package's snapshots, and what the gate has done with it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": -1}))]
pub struct PackageStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, Reconciling, Stalled and Snapshotted, and Polled while that is false. It is not Ready during a rollout, or after a rollback.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "condition::schema")]
    pub conditions: Vec<Condition>,
    /// The PackageRevision of the last spec that was sound.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// The last ten revisions, newest first. These are kept, with any others in use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<String>,
    /// Its last releases, newest first. Their revisions are kept too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub releases: Vec<crate::PackageRelease>,
    /// Rollouts and removals.
    #[serde(flatten)]
    pub gate: GateStatus,
    /// While sower is traced: the span that wrote this status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
}

/// The snapshot. It cannot change.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sower.dev",
    version = "v1alpha1",
    kind = "PackageRevision",
    category = "sower",
    status = "PackageRevisionStatus",
    derive = "PartialEq",
    doc = "An immutable snapshot of a Package, written by sower.",
    printcolumn(name = "Package", type_ = "string", json_path = ".spec.package"),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.version"),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].message"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self == oldSelf",
    "message": "a PackageRevision is immutable; change its Package",
}]))]
pub struct PackageRevisionSpec {
    /// The Package's name.
    pub package: String,
    /// The Package's spec, without its policies.
    pub content: PackageSpec,
    /// The `${seed...}` placeholders in its manifests, values, patches and the names of its copied Secrets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub placeholders: Vec<String>,
    /// What its sources gave. With it, no delivery needs them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fetched: Option<Fetched>,
    /// Whether its chart asks about the cluster's version or APIs.
    #[serde(default, rename = "readsCapabilities", skip_serializing_if = "std::ops::Not::not")]
    pub reads_capabilities: bool,
    /// Its chart, unless `fetched.sources` says that of each.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chart: Option<ChartName>,
}

impl PackageRevisionSpec {
    /// What it has fetched, if that lists `sources`.
    pub fn composed(&self) -> Option<&Fetched> {
        self.fetched.as_ref().filter(|fetched| !fetched.sources.is_empty())
    }

    /// Without the overlays, sources and files that only other seeds get. `None` if it lacks the source of `release`.
    #[doc(hidden)]
    pub fn only_for(&self, release: &crate::Release) -> Option<Self> {
        let mut own = self.clone();
        for (_, overlay) in
            own.content.overlays.iter_mut().enumerate().filter(|(place, _)| !release.overlays.contains(place))
        {
            *overlay = Overlay::default();
        }
        let Some(Fetched { sources, values_files, .. }) =
            own.fetched.as_mut().filter(|it| !it.sources.is_empty())
        else {
            return Some(own);
        };
        let content = release.content.as_ref()?;
        // Equal content may be filed under other seeds' names too.
        let source = sources.iter().find(|source| source.blob.digest == content.source)?;
        *sources = vec![crate::StoredSource { at: String::new(), ..source.clone() }];
        let file = |wanted: &crate::FileValues| {
            let found = values_files.iter().find(|file| file.blob.digest == wanted.digest)?;
            Some(crate::StoredFile { path: String::new(), ..found.clone() })
        };
        *values_files = content.values_files.iter().filter_map(file).collect();
        Some(own)
    }

    /// The name of the revision with this content.
    pub fn name(&self) -> String {
        let fetched = self.fetched.as_ref().map(|fetched| &fetched.digest);
        names::derived(&self.package, &digest(&(&self.package, &self.content, fetched)))
    }
}

/// What the snapshot holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": -1}))]
pub struct PackageRevisionStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Its chart version or commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Ready, Reconciling and Stalled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "condition::schema")]
    pub conditions: Vec<Condition>,
}
