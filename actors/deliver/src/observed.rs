//! What delivery needs to know of a live object.

use kube::api::DynamicObject;
use sower_proto::digest;

use crate::{
    GroupKind,
    health::{Health, health},
    object::{CONTENT_ANNOTATION, MANAGER_PREFIX},
};

/// A slim view of a live object. It holds none of the object's data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Observed {
    pub(crate) uid: String,
    /// Its `resourceVersion`, if that is a number.
    pub(crate) version: Option<u64>,
    pub(crate) terminating: bool,
    /// The digest of the manifest that it was last applied from.
    pub(crate) content: Option<String>,
    pub(crate) claims: Vec<Claim>,
    pub(crate) health: Health,
}

/// The fields that one Installation has applied.
///
/// The API server takes a field away from its manager when anyone else changes or removes it. So the
/// digest of the set shows drift, with no dry run and no guessing at defaults.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Claim {
    pub(crate) manager: String,
    pub(crate) fields: String,
    /// Whether the content annotation is among them.
    pub(crate) holds_content: bool,
}

impl Observed {
    /// Looks at `object`, which is of `kind`.
    pub fn new(kind: &GroupKind, object: &DynamicObject) -> Self {
        let metadata = &object.metadata;
        let claims = metadata.managed_fields.iter().flatten().filter_map(|entry| {
            let manager = entry.manager.as_ref().filter(|manager| manager.starts_with(MANAGER_PREFIX))?;
            let fields = &entry.fields_v1.as_ref().filter(|_| entry.operation.as_deref() == Some("Apply"))?.0;
            let holds_content =
                fields["f:metadata"]["f:annotations"][format!("f:{CONTENT_ANNOTATION}")].is_object();
            Some(Claim { manager: manager.clone(), fields: digest(fields), holds_content })
        });
        let terminating = metadata.deletion_timestamp.is_some();
        Self {
            uid: metadata.uid.clone().unwrap_or_default(),
            version: metadata.resource_version.as_ref().and_then(|version| version.parse().ok()),
            terminating,
            content: metadata.annotations.as_ref().and_then(|all| all.get(CONTENT_ANNOTATION)).cloned(),
            claims: claims.collect(),
            health: if terminating {
                Health::Progressing("it is being deleted, and is made again once it is gone".into())
            } else {
                health(kind, metadata.generation, &object.data)
            },
        }
    }

    /// Whether the step from `before` to this can matter to a delivery.
    pub fn differs_from(&self, before: &Self) -> bool {
        (&self.uid, self.terminating, &self.content, &self.claims, &self.health)
            != (&before.uid, before.terminating, &before.content, &before.claims, &before.health)
    }

    pub(crate) fn claim(&self, manager: &str) -> Option<&Claim> {
        self.claims.iter().find(|claim| claim.manager == manager)
    }

    /// The claims of other Installations.
    pub(crate) fn others(&self, manager: &str) -> impl Iterator<Item = &Claim> {
        self.claims.iter().filter(move |claim| claim.manager != manager)
    }
}
