//! What a seed has that the hub did not give it, as after a restore, or that sower has let go of.

use std::ops::Not;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A record under which an Installation does nothing until `sower confirm --seed`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Standstill {
    /// What a confirmation names, so that it releases no later record.
    pub token: String,
    /// The digest of the release in the record.
    pub release: String,
    /// Whether it was ejected. If not, the hub is behind it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub ejected: bool,
}

/// A record on a seed for which the hub has no Installation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Orphan {
    /// The add-on's name.
    pub name: String,
    /// Its namespace.
    pub namespace: String,
    /// What a confirmation names, so that it releases no later record.
    pub token: String,
    /// Whether a confirmation leaves it in place: it is a tenant's object or a default resource, or one of those needs it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub stays: bool,
}
