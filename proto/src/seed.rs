//! The Seed kind.

use crate::Counts;
use std::{collections::BTreeMap, ops::Not};

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, MetaExt, Need, Orphan, Override, Taint, Window, condition, names};

/// 0.1.0 takes a Seed without a kubeconfig for the hub itself, and delivers only to the cluster that its status names. It
/// cannot write `status.agent`, and never replaces a newer CRD. So this keeps it from ever naming the hub.
const AGENT_RULE: &str = "!has(self.spec.agent) || !has(self.status) || has(self.status.agent) \
    || !has(self.status.clusterId) \
    || (has(oldSelf.status) && has(oldSelf.status.clusterId) && self.status.clusterId == oldSelf.status.clusterId)";

/// How to reach the cluster, and facts about it.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sower.dev",
    version = "v1alpha1",
    kind = "Seed",
    category = "sower",
    status = "SeedStatus",
    derive = "PartialEq",
    selectable = ".spec.hostedOn", selectable = ".status.clusterId", selectable = ".spec.kubeconfig.secretName",
    doc = "A cluster on which sower keeps add-ons.",
    validation = Rule::new(names::SHORT_NAME_RULE).message("the name may have at most 63 characters"),
    validation = Rule::new("!has(self.spec.hostedOn) || self.spec.hostedOn != self.metadata.name").message("a seed cannot be hosted on itself"),
    validation = Rule::new(AGENT_RULE).message("only a sower that knows agents may say which cluster this Seed is"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.kubernetesVersion"),
    printcolumn(name = "Replica", type_ = "string", json_path = ".status.replica", priority = 1),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].message"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct SeedSpec {
    /// The Secret, in sower's namespace on the hub, that holds the cluster's kubeconfig.
    /// A Seed has one of this, `agent` and `hub`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubeconfig: Option<KubeconfigRef>,
    /// The cluster's agent dials the hub, and the hub has no credential for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentSpec>,
    /// Whether the cluster is the hub itself.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub hub: bool,
    /// The namespace on the cluster that holds sower's records, and the default target of an install.
    /// It cannot change.
    #[serde(default = "default_namespace")]
    #[schemars(
        pattern(names::DNS_LABEL),
        length(max = 63),
        extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "namespace is immutable"}])
    )]
    pub namespace: String,
    /// Facts about the cluster, for `${seed.claims.KEY}`. Keys under `sower.dev/` are discovered.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 256, "x-kubernetes-validations" = [{
        "rule": "self.all(key, !key.startsWith('sower.dev/'))",
        "message": "claims under sower.dev/ are discovered, and cannot be set",
    }]))]
    pub claims: BTreeMap<String, String>,
    /// What the seed itself needs of Registrations.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<Need>,
    /// What every Shoot on it needs, besides its own list.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shoots_require: Vec<Need>,
    /// Exceptions for single add-ons. Of several for one add-on, the last that fits counts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub overrides: Vec<Override>,
    /// The hub's namespaces, besides sower's own, whose Shoots and BackupEntries may be on it; `*` for all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(inner(pattern(names::GRANT)))]
    pub shoots_from: Vec<String>,
    /// The hub's namespaces, besides sower's own, whose Placements see it; `*` for all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(inner(pattern(names::GRANT)))]
    pub assignable_from: Vec<String>,
    /// They keep Placements off it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub taints: Vec<Taint>,
    /// The Seed that runs its control plane. Assignments install for it there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(names::DNS_NAME), length(max = 63))]
    pub hosted_on: Option<String>,
    /// When Packages with `requiresDowntime` may be upgraded on it. Default: at any time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub maintenance: Vec<Window>,
    /// How sower learns of changes on the cluster: Watch, or Push, with which sower keeps no watch open there. An agent always watches.
    #[serde(default)]
    pub observe: Observe,
    /// What deleting the Seed does to its add-ons. It may be changed during the deletion.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
}

impl Seed {
    /// The prefix of the claims that sower discovers.
    pub const DISCOVERED: &str = "sower.dev/";

    /// The claim that has `spec.hostedOn`.
    pub const HOSTED_ON: &str = "sower.dev/hosted-on";

    /// What the system that it was discovered in, or imported from, calls its cluster.
    pub fn cluster_name(&self) -> &str {
        let labelled = self.metadata.labels.as_ref().and_then(|labels| labels.get(names::CLUSTER_LABEL));
        labelled.or(self.metadata.name.as_ref()).map_or("", String::as_str)
    }

    /// The cluster that it is pinned to. Nothing is delivered before it is.
    pub fn cluster_id(&self) -> Option<&str> {
        self.status.as_ref()?.cluster_id.as_deref()
    }

    /// Whether a reporter stands in for watches. An agent watches for itself.
    #[doc(hidden)]
    pub fn pushes(&self) -> bool {
        self.spec.observe == Observe::Push && self.spec.agent.is_none()
    }

    /// Its exception for the add-on `name` in `namespace`.
    pub fn override_of(&self, name: &str, namespace: &str) -> Option<&Override> {
        let fits = |override_: &&Override| {
            override_.name == name && override_.namespace.as_ref().is_none_or(|own| own == namespace)
        };
        self.spec.overrides.iter().rfind(fits)
    }

    /// Whether all of it was ejected, so that it gets no new add-on either.
    pub fn is_ejected(&self) -> bool {
        names::is_set(&self.metadata, names::EJECT_ANNOTATION)
    }

    /// Whether someone has confirmed the cluster, or the detachment, with this ID.
    pub fn has_confirmed(&self, id: &str) -> bool {
        names::annotation(&self.metadata, names::CONFIRMED_ANNOTATION) == Some(id)
    }

    /// The UID of its deleted copy, until that is confirmed.
    pub fn detached(&self) -> Option<&str> {
        self.status.as_ref()?.detached.as_deref().filter(|copy| !self.has_confirmed(copy))
    }

    /// Whether it is being deleted or is detached. Either way it keeps only what Shoots, buckets and entries need.
    pub fn is_leaving(&self) -> bool {
        self.metadata.is_deleting() || self.detached().is_some()
    }

    /// Whether `sower seed remove` has deleted it. That confirms the removal of all its add-ons.
    pub fn is_removal_confirmed(&self) -> bool {
        let confirmed = names::annotation(&self.metadata, names::REMOVE_ANNOTATION);
        self.metadata.is_deleting() && confirmed.is_some() && confirmed == self.metadata.uid.as_deref()
    }

    /// Whether it is leaving, and its add-ons are to stay.
    pub fn orphans(&self) -> bool {
        let asked = names::is_set(&self.metadata, names::ORPHAN_ANNOTATION);
        self.is_leaving() && (asked || self.spec.deletion_policy == DeletionPolicy::Orphan)
    }
}

impl SeedSpec {
    /// How many of `kubeconfig`, `agent` and `hub` it has.
    #[doc(hidden)]
    pub fn ways(&self) -> usize {
        usize::from(self.kubeconfig.is_some()) + usize::from(self.agent.is_some()) + usize::from(self.hub)
    }
}

impl Default for SeedSpec {
    fn default() -> Self {
        Self {
            kubeconfig: None,
            agent: None,
            hub: false,
            namespace: default_namespace(),
            claims: BTreeMap::new(),
            requires: Vec::new(),
            shoots_require: Vec::new(),
            overrides: Vec::new(),
            shoots_from: Vec::new(),
            assignable_from: Vec::new(),
            taints: Vec::new(),
            hosted_on: None,
            maintenance: Vec::new(),
            observe: Observe::default(),
            deletion_policy: DeletionPolicy::default(),
        }
    }
}

fn default_namespace() -> String {
    names::DEFAULT_NAMESPACE.to_owned()
}

/// How sower learns of changes on a cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Observe {
    /// It watches the cluster.
    #[default]
    Watch,
    /// A reporter on the cluster tells it, and a slow resync backs that up.
    Push,
}

/// It has no settings.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AgentSpec {}

/// What is known of a seed's agent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AgentStatus {
    /// The version of sower that it ran when it was last connected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

/// One key of a Secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KubeconfigRef {
    /// The Secret's name.
    #[schemars(pattern(names::DNS_NAME), length(max = 253))]
    pub secret_name: String,
    /// The key in its data.
    #[serde(default = "default_key")]
    pub key: String,
}

impl Default for KubeconfigRef {
    fn default() -> Self {
        Self::new("")
    }
}

impl KubeconfigRef {
    /// The default key of the Secret `secret_name`.
    pub fn new(secret_name: &str) -> Self {
        Self { secret_name: secret_name.to_owned(), key: default_key() }
    }
}

fn default_key() -> String {
    "kubeconfig".to_owned()
}

/// What deleting a Seed does to its add-ons.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    /// Uninstall them, each after the grace period and as its Package's `removal` allows.
    #[default]
    Delete,
    /// Leave them in place. This needs no connection to the cluster.
    Orphan,
}

/// What sower last saw of the cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": -1}))]
pub struct SeedStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, Reconciling, Stalled and Reachable.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "condition::schema")]
    pub conditions: Vec<Condition>,
    /// The replica that serves it, or last did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replica: Option<String>,
    /// Its agent, if it has `spec.agent`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentStatus>,
    /// The version of the cluster's API server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubernetes_version: Option<String>,
    /// The claims of the spec, and those discovered on the cluster, which are under `sower.dev/`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub claims: BTreeMap<String, String>,
    /// The UID of the cluster's kube-system namespace. sower acts on no other cluster under this name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_id: Option<String>,
    /// The ID of another cluster that the kubeconfig now leads to. `sower confirm --seed` accepts it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found_cluster_id: Option<String>,
    /// The UID of the Seed's copy, which was deleted on the cluster. `sower confirm --seed` attaches it again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detached: Option<String>,
    /// The taints of the spec, each with the time at which it was added.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
    /// The keys of the labels that this hub has given the sower namespace. It removes no others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespace_labels: Vec<String>,
    /// The first 50 records on the cluster for which the hub has no Installation. `sower confirm --seed --uninstall` removes them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub orphans: Vec<Orphan>,
    /// What the cluster's own objects ask for, under each DemandRule that reads them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub demand: Vec<crate::RuleDemand>,
    /// The last 20 add-ons that have left it, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub departures: Vec<crate::Departure>,
    /// The cluster's Installations.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub installations: Option<Counts>,
    /// While sower is traced: the span that wrote this status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
}
