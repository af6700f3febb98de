//! Where a package's objects come from.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Chunks, Period, names, placeholder, strict_version};

/// How often a range is resolved, unless the source says.
const RANGE_INTERVAL: Duration = Duration::from_mins(10);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

/// Where a package's objects come from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.manifests), has(self.helm), has(self.oci), has(self.git), has(self.chunks)].exists_one(given, given)",
    "message": "give exactly one of manifests, helm, oci, git and chunks",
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
    /// A folder in a Repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub git: Option<GitSource>,
    /// A chart or manifests that are too large for a Package. `sower package` makes it, with its Secrets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chunks: Option<ChunkedSource>,
}

/// A folder in a Repository: a chart, else a kustomization, else manifests.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GitSource {
    /// The Repository's name.
    #[schemars(pattern(names::DNS_NAME), length(max = 63))]
    pub repository: String,
    /// The folder, from the top of the repository. It may hold `${seed...}` placeholders. Default: the top.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 1024))]
    pub path: String,
    /// For a chart's dependencies: a Secret with `.dockerconfigjson`, whose logins each go to their own host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(names::DNS_NAME))]
    pub pull_secret: Option<String>,
    /// For a chart's dependencies: a Secret whose `ca.crt` is trusted besides the system's authorities.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(names::DNS_NAME))]
    pub ca_secret: Option<String>,
}

/// A chart's archive, or gzipped manifests, in Secrets in sower's namespace on the hub.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ChunkedSource {
    /// The Secrets.
    #[serde(flatten)]
    pub chunks: Chunks,
    /// Whether it is a chart.
    #[serde(default)]
    pub chart: bool,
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
    /// Its exact version, or a range by Helm's rules, such as `>=1.2 <2`. It may hold `${seed...}` placeholders.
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
    /// Who must have signed it with cosign. Only for what is in a registry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verify: Option<Verify>,
}

/// Who must have signed an artifact: exactly one of `secretName` and `keyless`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
pub struct Verify {
    /// A Secret with public keys in PEM. Any one will do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(names::DNS_NAME))]
    pub secret_name: Option<String>,
    /// The holder of a certificate from Sigstore.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keyless: Option<Keyless>,
}

/// A signer without a key of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Keyless {
    /// The URL of the OIDC issuer.
    #[schemars(length(min = 1, max = 1024))]
    pub issuer: String,
    /// The signer's address or URL. `*` stands for any text.
    #[schemars(length(min = 1, max = 1024))]
    pub identity: String,
    /// A Secret with Sigstore's `trusted_root.json`.
    #[schemars(pattern(names::DNS_NAME))]
    pub trusted_root: String,
}

impl Verify {
    /// The Secret with the keys, or with the root.
    pub fn secret(&self) -> Option<&String> {
        self.secret_name.as_ref().or(self.keyless.as_ref().map(|it| &it.trusted_root))
    }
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

    /// Whether the Package itself holds it.
    pub fn is_inline(&self) -> bool {
        self.access().is_none() && self.git.is_none() && self.chunks.is_none()
    }

    /// The field that may hold placeholders: its `git.path` or its `helm.version`. Empty if it has neither.
    pub fn variable(&self) -> &str {
        let version = self.helm.as_ref().and_then(|helm| helm.version.as_deref());
        self.git.as_ref().map(|git| &*git.path).or(version).unwrap_or_default()
    }

    /// Whether seeds choose among several.
    pub fn is_variable(&self) -> bool {
        placeholder::is_in(self.variable())
    }

    /// The same, with `text` in that field.
    #[must_use]
    pub fn at(&self, text: &str) -> Self {
        let mut source = self.clone();
        let version = source.helm.as_mut().and_then(|helm| helm.version.as_mut());
        if let Some(field) = source.git.as_mut().map(|git| &mut git.path).or(version) {
            text.clone_into(field);
        }
        source
    }

    /// How to reach it, if it is in a registry or a chart repository.
    pub fn access(&self) -> Option<&Access> {
        let helm = self.helm.as_ref().filter(|helm| helm.archive.is_none());
        helm.map(|helm| &helm.access).or(self.oci.as_ref().map(|oci| &oci.access))
    }
}
