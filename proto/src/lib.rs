//! The kinds of group `sower.dev`, and the rules that every reader of them shares. No client, no I/O.
//!
//! ```text
//! Shoot, BackupBucket, BackupEntry ──> Registration ──┐
//!                        ModuleSet ──> ModuleTemplate ┼──> Package ──snapshot──> PackageRevision
//!                                      Configuration ─┤                                ^
//!              Placement <── Strategy <── Assignment ─┘                                │
//!                                                                                      │ release
//!                                              Seed <────────── seedName ───────── Installation
//! ```

#![allow(clippy::duplicated_attributes, reason = "clippy takes two printer columns of one type for a repeat")]

mod assignment;
pub mod condition;
mod configuration;
mod consumer;
mod digest;
mod exception;
mod expression;
mod inquiry;
mod install;
mod installation;
#[doc(hidden)]
pub mod mesh;
mod module_set;
pub mod names;
mod package;
#[doc(hidden)]
pub mod placeholder;
mod placement;
mod policy;
#[doc(hidden)]
pub mod push;
mod quantity;
mod reason;
mod recovery;
mod registration;
mod release;
mod rollout;
mod seed;
mod selector;
mod source;
mod status;
mod template;
mod watcher;

pub use assignment::{
    Assignment, AssignmentSpec, AssignmentStatus, Strategy, StrategySpec, StrategyStatus, StrategySummary,
    StrategyType,
};
pub use configuration::{Component, Configuration, ConfigurationSpec, ConfigurationStatus};
pub use consumer::{
    BackupBucket, BackupBucketSpec, BackupEntry, BackupEntrySpec, ConsumerStatus, Request, Shoot, ShootSpec,
};
pub use digest::digest;
pub use exception::{Overlay, Override, Patch, PatchBody, SecretCopy, Target};
#[doc(hidden)]
pub use expression::{Expression, TooCostly};
pub use inquiry::{
    Inquiry, InquirySpec, InquiryStatus, Node, ReplicaAnswer, RequeueInquiry, Tree, TreeInquiry,
};
pub use install::{Install, Values};
pub use installation::{
    Approval, Extension, Installation, InstallationSpec, InstallationStatus, ModuleUse, Reason,
};
#[doc(hidden)]
pub use installation::{HealthySince, Purging, Trial};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta, OwnerReference, Time};
use kube::{CustomResourceExt, ResourceExt};
pub use module_set::{
    Choice, Module, ModuleSet, ModuleSetSpec, ModuleSetStatus, ModuleStatus, Purge, ResourcePolicy, State,
};
pub use package::{
    HealthRule, IgnoreRule, Package, PackageRevision, PackageRevisionSpec, PackageRevisionStatus,
    PackageSpec, PackageStatus, ValuesFrom,
};
pub use placement::{Effect, Match, Placement, PlacementSpec, PlacementStatus, Predicate, Taint, Toleration};
pub use policy::{Adopt, Day, OnFailure, Policies, Removal, RemovalPolicy, RolloutPolicy, Wave, Window};
pub use quantity::{Amount, Period};
#[doc(hidden)]
#[doc(hidden)]
pub use reason::ConditionReason;
pub use recovery::{Orphan, Standstill};
pub use registration::{
    Need, Policy, Provided, Registration, RegistrationSpec, RegistrationStatus, Resource, Validation,
};
pub use release::{Candidate, Release, SecretValues, SingleObject};
#[doc(hidden)]
pub use release::{Origin, Payload};
#[doc(hidden)]
pub use rollout::{Action, Order, Receipt};
pub use rollout::{GateStatus, Rejection, Removed, Rollout, RolloutState, Sample, WaveStatus};
pub use seed::{Counts, DeletionPolicy, KubeconfigRef, Observe, Seed, SeedSpec, SeedStatus};
pub use selector::{LabelSelector, Operator, Requirement};
pub use source::{Access, Fetched, HelmSource, OciSource, PackageSource};
pub use status::{Reported, Status};
pub use template::{Audience, ModuleTemplate, ModuleTemplateSpec, ModuleTemplateStatus, version};
pub use watcher::{
    Gateway, GatewayKind, ServiceInfo, WatchedField, WatchedResource, Watcher, WatcherSpec, WatcherStatus,
};

/// The definition of every kind, stamped with this version and with a digest of its spec.
pub fn crds() -> Vec<CustomResourceDefinition> {
    // A revision is made with its status and never changes. A subresource would cost a second write of all of it.
    let mut revisions = PackageRevision::crd();
    revisions.spec.versions[0].subresources = None;
    let mut crds = vec![
        Seed::crd(),
        Package::crd(),
        revisions,
        Installation::crd(),
        Configuration::crd(),
        Registration::crd(),
        Shoot::crd(),
        BackupBucket::crd(),
        BackupEntry::crd(),
        ModuleTemplate::crd(),
        ModuleSet::crd(),
        Watcher::crd(),
        Placement::crd(),
        Assignment::crd(),
        Strategy::crd(),
        Inquiry::crd(),
    ];
    for crd in &mut crds {
        stamp_schema(crd);
        crd.annotations_mut()
            .insert(names::VERSION_ANNOTATION.to_owned(), env!("CARGO_PKG_VERSION").to_owned());
    }
    crds
}

/// Annotates `crd` with a digest of its spec, which shows whether a cluster has it as it is.
#[doc(hidden)]
pub fn stamp_schema(crd: &mut CustomResourceDefinition) {
    let schema = digest(&crd.spec);
    crd.annotations_mut().insert(names::SCHEMA_ANNOTATION.to_owned(), schema);
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    fn undescribed(path: &str, schema: &Value) -> Vec<String> {
        let fields = schema["properties"].as_object().or(schema["items"]["properties"].as_object());
        let mut found = Vec::new();
        for (name, field) in fields.into_iter().flatten().filter(|(name, _)| *name != "metadata") {
            let path = format!("{path}.{name}");
            found.extend(undescribed(&path, field));
            found.extend(field["description"].is_null().then_some(path));
        }
        found
    }

    #[test]
    fn every_field_below_spec_and_status_is_described() {
        for crd in super::crds() {
            let version = serde_json::to_value(&crd.spec.versions[0]).unwrap();
            for part in ["spec", "status"] {
                let schema = &version["schema"]["openAPIV3Schema"]["properties"][part];
                assert!(schema["properties"].is_object());
                assert_eq!(undescribed(&crd.spec.names.kind, schema), [""; 0]);
            }
        }
    }
}
