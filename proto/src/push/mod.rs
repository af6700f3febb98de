//! What passes between a seed's reporter and the listener. The events are those of Kyma's runtime watcher.

mod event;
mod forwarded;
mod identity;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    event::{Event, ObjectName},
    forwarded::forwarded_certificate,
    identity::Identity,
};
use crate::{WatchedField, WatchedResource};

/// The name of the reporter's Installation, and of each of its objects in the seed's sower namespace.
pub const REPORTER: &str = "sower-reporter";
/// In the reporter's ConfigMap: a [`Reporter`] as JSON.
pub const REPORTER_KEY: &str = "reporter.json";

/// What a seed's reporter is to do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Reporter {
    /// The listener's URL.
    pub url: String,
    /// The image that runs `sower watch`.
    pub image: String,
    /// The digest of the authority that issues its certificate.
    pub authority: String,
    /// What it watches.
    #[serde(default)]
    pub watches: Vec<Subject>,
}

/// Some objects on a seed.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Subject {
    /// Their kind.
    #[serde(flatten)]
    pub resource: WatchedResource,
    /// Their namespace. Default: all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The name of the only one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Labels that they have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// The part whose changes count. Default: any change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<WatchedField>,
    /// Who is told. Default: sower.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manager: Option<String>,
}

impl Subject {
    /// All objects of one kind.
    pub fn new(group: &str, version: &str, resource: &str) -> Self {
        let [group, version, resource] = [group, version, resource].map(str::to_owned);
        Self { resource: WatchedResource { group, version, resource }, ..Self::default() }
    }
}

#[cfg(test)]
mod tests;
