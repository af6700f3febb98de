//! The Repository kind.

use std::{ops::Not, time::Duration};

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, Period, condition, digest, names};

/// Where a Git repository is, and which of its commits to follow. Secrets are in sower's namespace on the hub.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "sower.dev",
    version = "v1alpha1",
    kind = "Repository",
    plural = "repositories",
    category = "sower",
    status = "RepositoryStatus",
    derive = "PartialEq",
    doc = "A Git repository. It is polled once, however many Packages read it.",
    validation = Rule::new(names::SHORT_NAME_RULE).message("the name may have at most 63 characters"),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "URL", type_ = "string", json_path = ".spec.url"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].message"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct RepositorySpec {
    /// `https://HOST/PATH`, `ssh://USER@HOST/PATH` or `USER@HOST:PATH`. A login goes in `secretName`.
    #[schemars(pattern(URL), length(max = 1024))]
    pub url: String,
    /// What to follow: one of `branch`, `tag`, `semver` and `commit`. Default: the remote's HEAD.
    #[serde(default, rename = "ref")]
    pub reference: GitRef,
    /// A Secret with `username` and `password`, or for SSH with `identity` and `known_hosts`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(names::DNS_NAME))]
    pub secret_name: Option<String>,
    /// A Secret whose `ca.crt` has signed the server's certificate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(names::DNS_NAME))]
    pub ca_secret: Option<String>,
    /// Allow an `http://` URL.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub plain_http: bool,
    /// How often to look. Default: 1m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interval: Option<Period>,
    /// How long one request to the server may take. Default: 1m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Period>,
    /// A Secret with SSH signers or OpenPGP keys. One of them must have signed the commit or the tag.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verify: Option<SecretRef>,
    /// A Secret whose `token` lets the server's webhook ask for a look.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub webhook: Option<SecretRef>,
    /// Applies the sower objects of one folder to the hub.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sync: Option<SyncSpec>,
}

/// It has no room for a password, so that none is ever stored.
const URL: &str = "^(https?://[^@/?#]+/[^?#]*|ssh://([^@/:]+@)?[^@/]+/.*|[^@/:]+@[^@/:]+:[^@]+)$";

/// Which commit to follow.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("maxProperties" = 1))]
pub struct GitRef {
    /// The head of this branch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub branch: Option<String>,
    /// This tag.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub tag: Option<String>,
    /// The highest tag in this range, such as `>=1.2 <2`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub semver: Option<String>,
    /// This commit, by its whole hash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^[0-9a-f]{40}([0-9a-f]{24})?$"))]
    pub commit: Option<String>,
}

/// A Secret in sower's namespace on the hub.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretRef {
    /// Its name.
    #[schemars(pattern(names::DNS_NAME))]
    pub secret_name: String,
}

/// The folder that the hub's own objects come from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SyncSpec {
    /// The folder, from the top of the repository.
    #[schemars(length(min = 1, max = 1024))]
    pub path: String,
    /// Whether to delete an object that it has applied, once the folder lacks it.
    #[serde(default)]
    pub prune: bool,
}

/// The commit that Packages read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": -1}))]
pub struct RepositoryStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, Reconciling and Stalled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "condition::schema")]
    pub conditions: Vec<Condition>,
    /// The last commit that was accepted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// The last five commits that were accepted, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recent: Vec<Commit>,
    /// The ref at which it was found, such as `refs/tags/v1.2.0`.
    #[serde(default, rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    /// The digest of the `url`, `ref` and `verify` under which it was accepted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted_under: Option<String>,
    /// The commit whose objects `sync` is writing. Packages wait for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applying: Option<String>,
    /// The last value of the annotation `sower.dev/requested-at` that has led to a look.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requested_at: Option<String>,
    /// While sower is traced: the span that wrote this status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
}

/// One commit, and who Git says has written it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Commit {
    /// Its hash.
    pub commit: String,
    /// Its author's name and address.
    pub author: String,
}

const DEFAULT_PERIOD: Duration = Duration::from_mins(1);

impl RepositorySpec {
    /// How often it is polled.
    pub fn interval(&self) -> Duration {
        self.interval.as_ref().map_or(DEFAULT_PERIOD, Period::get).max(Duration::from_secs(1))
    }

    /// How long one request may take.
    pub fn timeout(&self) -> Duration {
        self.timeout.as_ref().map_or(DEFAULT_PERIOD, Period::get)
    }

    /// What `status.acceptedUnder` has for this spec. That is stored, so the method must never change.
    pub fn terms(&self) -> String {
        digest(&(&self.url, &self.reference, self.verify.is_some()))
    }

    /// The Secrets that a poll reads.
    pub fn secret_names(&self) -> impl Iterator<Item = &String> {
        let signers = self.verify.iter().map(|it| &it.secret_name);
        self.secret_name.iter().chain(&self.ca_secret).chain(signers)
    }
}

impl Repository {
    /// Its commit, unless that was accepted from another place, or before signatures were asked for.
    pub fn commit(&self) -> Option<&str> {
        let status = self.status.as_ref()?;
        status.commit.as_deref().filter(|_| status.accepted_under == Some(self.spec.terms()))
    }

    /// Whether its Packages must wait: it has yet to look under its present spec, or `sync` is in the middle of a commit.
    pub fn is_in_transition(&self) -> bool {
        self.status.as_ref().is_none_or(|status| {
            status.applying.is_some()
                || (status.observed_generation != self.metadata.generation && self.commit().is_none())
        })
    }
}

/// The start of a commit's hash, as people read it.
pub fn short_commit(commit: &str) -> &str {
    commit.get(..10).unwrap_or(commit)
}

/// `path` without `.`, `..` and spare slashes, as a repository lists it. `None` if it leads out of the repository.
pub fn clean_path(path: &str) -> Option<String> {
    let mut steps = Vec::new();
    for step in path.split('/') {
        match step {
            "" | "." => {}
            ".." => drop(steps.pop()?),
            step => steps.push(step),
        }
    }
    Some(steps.join("/"))
}
