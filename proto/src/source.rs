//! Where a package's objects come from.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Period, names, strict_version};

/// How often a range is resolved, unless the source says.
const RANGE_INTERVAL: Duration = Duration::from_mins(10);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

/// Where a package's objects come from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.manifests), has(self.helm), has(self.oci)].exists_one(given, given)",
    "message": "give exactly one of manifests, helm and oci",
}]))]
pub struct PackageSource {
    /// Kubernetes objects as YAML documents. Strings may hold `${seed...}` placeholders.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifests: Option<String>,
    /// A Helm chart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub helm: Option<HelmSource>,
    /// Manifests in an OCI registry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oci: Option<OciSource>,
}

/// A Helm chart: exactly one of `archive`, `oci` and `repository`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.archive), has(self.oci), has(self.repository)].exists_one(given, given)",
    "message": "give exactly one of archive, oci and repository",
}, {
    "rule": "has(self.repository) == has(self.chart) && (has(self.oci) || has(self.repository) == has(self.version))",
    "message": "repository, chart and version go together; oci may have a version too",
}]))]
pub struct HelmSource {
    /// The chart's .tgz file in base64. `sower package` makes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub archive: Option<String>,
    /// The chart in a registry: `oci://HOST/PATH:VERSION`, or with `@sha256:...`, or `oci://HOST/PATH` with `version`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^oci://"))]
    pub oci: Option<String>,
    /// The URL of a chart repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^https?://[^@/]+(/|$)"))]
    pub repository: Option<String>,
    /// The chart's name in that repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chart: Option<String>,
    /// Its exact version, or a range by Helm's rules, such as `>=1.2 <2`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// How to reach the registry or repository.
    #[serde(flatten)]
    pub access: Access,
}

/// An OCI artifact with a layer that is YAML, or a tar archive of YAML files; either may be gzipped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct OciSource {
    /// `HOST/PATH:TAG` or `HOST/PATH@sha256:...`.
    #[serde(rename = "ref")]
    pub reference: String,
    /// The digest of the layer with the manifests, if the artifact has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^sha(256|512):[0-9a-f]+$"))]
    pub layer: Option<String>,
    /// How to reach the registry.
    #[serde(flatten)]
    pub access: Access,
}

/// How to reach a registry or a repository. Secrets are in sower's namespace on the hub.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Access {
    /// A Secret with `.dockerconfigjson`, or with `username` and `password`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(names::DNS_NAME))]
    pub pull_secret: Option<String>,
    /// A Secret whose `ca.crt` is trusted besides the system's authorities.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(names::DNS_NAME))]
    pub ca_secret: Option<String>,
    /// Speak to the registry without TLS.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub plain_http: bool,
    /// How often to look for something newer. By default that is every 10 minutes for a range, and else never.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interval: Option<Period>,
}

/// What a registry or repository gave.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Fetched {
    /// The digest of the OCI manifest, or of the repository's archive.
    pub digest: String,
    /// The chart's archive, or the manifests gzipped, in base64.
    pub content: String,
    /// The version that a range was resolved to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

impl HelmSource {
    /// Its `version`, unless that is exact.
    pub fn range(&self) -> Option<&str> {
        self.version.as_deref().filter(|version| strict_version(version).is_none())
    }
}

impl PackageSource {
    /// How often it is polled, if it is.
    pub fn interval(&self) -> Option<Duration> {
        let given = self.access()?.interval.as_ref().map(|interval| interval.get().max(SHORTEST_INTERVAL));
        given.or_else(|| self.helm.as_ref()?.range().map(|_| RANGE_INTERVAL))
    }

    pub(crate) fn forget_interval(&mut self) {
        self.helm.iter_mut().for_each(|helm| helm.access.interval = None);
        self.oci.iter_mut().for_each(|oci| oci.access.interval = None);
    }

    /// How to reach it, if it is not inline.
    pub fn access(&self) -> Option<&Access> {
        let helm = self.helm.as_ref().filter(|helm| helm.archive.is_none());
        helm.map(|helm| &helm.access).or(self.oci.as_ref().map(|oci| &oci.access))
    }
}
