//! The Discovery kind.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::{Condition, Counts, LabelSelector, SeedSpec, Values, condition, names};

/// Where the clusters are listed, and what their Seeds get.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sower.dev",
    version = "v1alpha1",
    kind = "Discovery",
    plural = "discoveries",
    category = "sower",
    status = "DiscoveryStatus",
    derive = "PartialEq",
    doc = "Keeps a Seed for each cluster that another system knows.",
    validation = Rule::new(names::SHORT_NAME_RULE).message("the name may have at most 63 characters"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "From", type_ = "string", json_path = ".spec.from"),
    printcolumn(name = "Clusters", type_ = "integer", json_path = ".status.clusters.total"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].message"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct DiscoverySpec {
    /// The system that knows the clusters: ClusterAPI, ClusterProfile, ArgoCD or Gardener.
    pub from: Inventory,
    /// The hub's namespaces that are read. Whoever can write there can add a cluster to the fleet.
    #[schemars(length(min = 1, max = 256), inner(pattern(names::DNS_LABEL)))]
    pub namespaces: Vec<String>,
    /// The labels of the objects that get a Seed. Default: any.
    #[serde(default)]
    pub selector: LabelSelector,
    /// Laid over what is found.
    #[serde(default)]
    pub template: SeedTemplate,
    /// For ClusterProfile: the credential plugin for each access provider. The first of these that a profile offers is used.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub providers: Vec<AccessProvider>,
}

/// A system that knows clusters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Inventory {
    /// The Clusters of Cluster API.
    #[default]
    #[serde(rename = "ClusterAPI")]
    ClusterApi,
    /// The ClusterProfiles of `multicluster.x-k8s.io`.
    ClusterProfile,
    /// The cluster Secrets of Argo CD.
    #[serde(rename = "ArgoCD")]
    ArgoCd,
    /// The Shoots of Gardener.
    Gardener,
}

/// What each Seed of a Discovery gets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SeedTemplate {
    /// Labels, over those that are copied.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// The fields of a Seed's spec, but for `kubeconfig`, `hub` and `overrides`. Here `deletionPolicy` is Orphan by default.
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    #[schemars(schema_with = "partial_seed_spec")]
    pub spec: Values,
}

/// A Seed's own schema without its defaults, so that a template sets only what it names.
fn partial_seed_spec(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = SeedSpec::json_schema(generator);
    if let Some(fields) = schema.get_mut("properties").and_then(|fields| fields.as_object_mut()) {
        // `sower pin` writes the overrides, and a template would undo that.
        fields.retain(|name, _| !["kubeconfig", "hub", "overrides"].contains(&&**name));
        for (name, field) in fields.iter_mut().filter_map(|(name, it)| Some((name, it.as_object_mut()?))) {
            field.remove("default");
            if name == "namespace" {
                field.remove("x-kubernetes-validations");
            }
        }
    }
    schema
}

/// How to log in to the clusters of one access provider.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AccessProvider {
    /// Its name in a ClusterProfile's status.
    pub name: String,
    /// The `exec` entry of a kubeconfig's user. `--allow-exec` or `--cloud-identity` must serve it.
    pub exec_config: Values,
}

/// How many clusters it has found, and whether each has a Seed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": -1}))]
pub struct DiscoveryStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, Reconciling and Stalled. The message describes one cluster that has no Seed, and counts the rest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "condition::schema")]
    pub conditions: Vec<Condition>,
    /// The clusters that it selects, and those of them that have a Seed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clusters: Option<Counts>,
}
