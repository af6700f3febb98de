//! What delivery needs to know of a live object.

use std::borrow::Cow;

use kube::{ResourceExt, api::DynamicObject};
use serde_json::Value;
use sower_proto::{MetaExt, names};

use crate::{
    GroupKind,
    fields::{REPLICAS, fingerprint, joint, only_path, unite},
    health::{Health, health},
    job,
    object::{CLAIM, CONTENT_ANNOTATION, KEPT, MANAGER_PREFIX, SECRET, SERVICE},
    ownership, workload,
};

/// A slim view of a live object. It holds none of the object's data.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Observed {
    pub(crate) uid: String,
    /// Its `resourceVersion`, if that is a number.
    pub(crate) version: Option<u64>,
    pub(crate) terminating: bool,
    /// The digest of the manifest that it was last applied from.
    pub(crate) content: Option<String>,
    pub(crate) claims: Vec<Claim>,
    /// The path of its replicas, if they were last set through the scale subresource, as an autoscaler sets them.
    pub(crate) scaled: Option<String>,
    /// Whether it is a Job or a Pod that has succeeded or failed.
    pub(crate) has_ended: bool,
    /// Whether it is a Job that has yet to be given its TTL.
    pub(crate) lacks_ttl: bool,
    /// Whether it is a Service without a cluster IP.
    pub(crate) is_headless: bool,
    /// Whether someone has applied a key of ours through `stringData`, which changes a Secret and none of its owners.
    pub(crate) is_overwritten: bool,
    pub(crate) basis_of_defaults: Option<String>,
    /// The storage class of a claim that is pending, and that no pod has asked for.
    pub(crate) unused_in_class: Option<String>,
    /// The field manager, other than sower, that wrote to it last.
    pub(crate) last_writer: Option<String>,
    pub(crate) health: Health,
}

/// The fields that one Installation has applied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Claim {
    pub(crate) manager: String,
    /// Their digest, replicas aside, with those that Installations of the same content have taken from it.
    pub(crate) fields: String,
    pub(crate) holds_replicas: bool,
    /// Whether the content annotation is among them.
    pub(crate) holds_content: bool,
}

/// The fields that `manager` has applied to `object`.
pub(crate) fn applied_by<'a>(object: &'a DynamicObject, manager: &str) -> Option<&'a Value> {
    let mut entries = object.metadata.managed_fields.iter().flatten();
    let entry = entries.find(|managed| {
        managed.manager.as_deref() == Some(manager) && managed.operation.as_deref() == Some("Apply")
    });
    entry?.fields_v1.as_ref().map(|fields| &fields.0)
}

fn unused_in_class(claim: &DynamicObject) -> Option<String> {
    let DynamicObject { metadata, data, .. } = claim;
    let is_unused = data["status"]["phase"] == "Pending"
        && data["spec"]["volumeName"].is_null()
        && names::annotation(metadata, "volume.kubernetes.io/selected-node").is_none();
    data["spec"]["storageClassName"]
        .as_str()
        .filter(|class| is_unused && names::is_name(class))
        .map(str::to_owned)
}

impl Observed {
    /// Looks at `object`, which is of `kind`.
    pub fn new(kind: &GroupKind, object: &DynamicObject) -> Self {
        let metadata = &object.metadata;
        let entries = || metadata.managed_fields.iter().flatten();
        let has_replicas = |fields: &Value| fields["f:spec"]["f:replicas"].is_object();
        let has_content = |fields: &Value| {
            fields["f:metadata"]["f:annotations"][format!("f:{CONTENT_ANNOTATION}")].is_object()
        };
        let managers = entries().filter_map(|managed| {
            managed.manager.as_ref().filter(|manager| manager.starts_with(MANAGER_PREFIX))
        });
        let applied: Vec<_> =
            managers.filter_map(|manager| Some((manager, applied_by(object, manager)?))).collect();
        let joint =
            (applied.len() > 1).then(|| joint(applied.iter().map(|it| it.1).filter(|set| has_content(set))));
        let scalers = entries().filter(|entry| entry.subresource.as_deref() == Some("scale"));
        let scale = scalers
            .filter_map(|it| it.fields_v1.as_ref())
            .find_map(|fields| Some((&fields.0, only_path(&fields.0)?)));
        let claims = applied.iter().map(|(manager, fields)| {
            let (holds_replicas, mut fields) = (has_replicas(fields), Cow::Borrowed(*fields));
            if let Some(joint) = joint.as_ref().filter(|_| has_content(&fields)) {
                unite(fields.to_mut(), joint);
            }
            // A kind with replicas of its own has not drifted when it is scaled.
            if let Some((set, _)) = scale.as_ref().filter(|found| found.1 != REPLICAS) {
                unite(fields.to_mut(), set);
            }
            Claim {
                manager: (*manager).clone(),
                fields: fingerprint(&fields, &Value::Null, &[]),
                holds_replicas,
                holds_content: has_content(&fields),
            }
        });

        let writers = entries().filter(|entry| entry.subresource.as_deref() != Some("status"));
        let others = writers
            .filter(|entry| entry.manager.as_ref().is_some_and(|manager| !manager.starts_with("sower")));
        Self {
            uid: metadata.uid.clone().unwrap_or_default(),
            version: metadata.resource_version.as_ref().and_then(|version| version.parse().ok()),
            terminating: metadata.is_deleting(),
            content: metadata.annotations.as_ref().and_then(|all| all.get(CONTENT_ANNOTATION)).cloned(),
            claims: claims.collect(),
            scaled: scale.map(|it| it.1),
            has_ended: job::has_ended(kind, object),
            lacks_ttl: job::withheld_ttl(object).is_some(),
            is_headless: kind.pair() == SERVICE && object.data["spec"]["clusterIP"] == "None",
            is_overwritten: kind.pair() == SECRET
                && ownership::has_rival_string_data(object.managed_fields()),
            basis_of_defaults: workload::basis_of_defaults(kind, object),
            unused_in_class: (kind.pair() == CLAIM).then(|| unused_in_class(object)).flatten(),
            last_writer: others.max_by_key(|entry| &entry.time).and_then(|entry| entry.manager.clone()),
            health: health(kind, metadata.generation, &object.data),
        }
    }

    /// Whether the step from `before` to this can matter to a delivery.
    pub fn differs_from(&self, before: &Self) -> bool {
        (self.is_overwritten, &self.unused_in_class) != (before.is_overwritten, &before.unused_in_class)
            || (
                &self.uid,
                self.terminating,
                &self.content,
                &self.claims,
                &self.scaled,
                self.has_ended,
                &self.health,
            ) != (
                &before.uid,
                before.terminating,
                &before.content,
                &before.claims,
                &before.scaled,
                before.has_ended,
                &before.health,
            )
    }

    /// Whether it has been applied from another manifest than `before` had.
    pub fn is_new_content(&self, before: Option<&Self>) -> bool {
        self.content.is_some() && before.is_none_or(|live| live.content != self.content)
    }

    /// Whether `claim` has its `spec.replicas`, or has lost them only to the scale subresource.
    pub(crate) fn has_replicas_of(&self, claim: &Claim) -> bool {
        claim.holds_replicas || self.scaled.as_deref() == Some(REPLICAS)
    }

    /// Whether it has outlived the Installation that made it.
    pub(crate) fn is_left_behind(&self) -> bool {
        self.content.as_deref() == Some(KEPT) && !self.claims.is_empty()
    }

    pub(crate) fn claim(&self, manager: &str) -> Option<&Claim> {
        self.claims.iter().find(|claim| claim.manager == manager)
    }

    /// The claims of other Installations.
    pub(crate) fn others(&self, manager: &str) -> impl Iterator<Item = &Claim> {
        self.claims.iter().filter(move |claim| claim.manager != manager)
    }
}
