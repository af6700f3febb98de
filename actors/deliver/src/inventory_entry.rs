//! One object in a record's inventory.

use std::{collections::BTreeSet, ops::Not};

use serde::{Deserialize, Serialize};
use sower_proto::HealthRule;

use crate::{ObjectId, drift_backoff::DriftBackoff, object::Stage, workload::ConfigHash};

/// One object of the inventory.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[allow(clippy::struct_excessive_bools, reason = "they are independent facts, and a stored format")]
pub(crate) struct Entry {
    #[serde(flatten)]
    pub(crate) id: ObjectId,
    pub(crate) version: String,
    /// The digest of its manifest; `None` if only an earlier release had it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) content: Option<String>,
    /// The digest of the fields that applying that manifest claimed; `None` until it has been applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) fields: Option<String>,
    /// Whether it claimed the number of replicas too.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) replicas: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) uid: Option<String>,
    /// Its manifest says never to delete it.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) keep: bool,
    /// It is only created. Once it has `fields`, even empty ones, it has been.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) once: bool,
    /// A Namespace, or an object that is only created, that was there before.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) borrowed: bool,
    /// Someone else's, whose fields are still to be taken over.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) adopting: bool,
    /// A CRD of a chart's `crds/`. As with helm, one that someone else has made stays theirs.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) yields: bool,
    /// A Job that is no chart's. As under kubectl, one without labels gets those of its pods.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) plain_job: bool,
    /// A copy of one of the hub's Secrets.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) copy: bool,
    /// A Job that deletes itself.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) expires: bool,
    /// That Job cannot delete itself yet, as it has not been seen to end.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) awaited: bool,
    /// Why that Job failed, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) failed: Option<String>,
    /// Its Argo CD sync wave.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) wave: i64,
    /// Paths that are left to others.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) ignore: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) health: Option<HealthRule>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) config: Option<ConfigHash>,
    /// The paths at which any release has put something from a Secret.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) secret: BTreeSet<String>,
    /// Of a CRD, the contents that releases have given it, the oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) past: Vec<String>,
    /// A hook has made it, and it may hold a key.
    #[serde(skip)]
    pub(crate) outlasts: bool,
    #[serde(skip)]
    pub(crate) memory: Recent,
}

#[allow(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
fn is_zero(number: &i64) -> bool {
    *number == 0
}

impl Entry {
    pub(crate) fn stage(&self) -> Stage {
        if self.copy { Stage::Copies } else { self.id.kind.stage() }
    }

    /// Whether it is a CRD whose content a later one has followed.
    pub(crate) fn goes_back(&self) -> bool {
        self.past.iter().rev().skip(1).any(|content| Some(content) == self.content.as_ref())
    }
}

/// What is known of an object but not worth a write.
#[derive(Clone, Debug, Default)]
pub(crate) struct Recent {
    /// The newest `resourceVersion` seen. A watch that shows an older one is behind.
    pub(crate) seen: Option<u64>,
    /// A digest of claimed fields, ignored ones included, that was found to be no drift.
    pub(crate) accepted: Option<String>,
    pub(crate) drift_backoff: DriftBackoff,
}
