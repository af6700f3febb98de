//! The kinds of group `sower.dev`, and the rules that every reader of them shares. No client, no I/O.
//!
//! ```text
//!                Shoot, DemandRule ──> Registration ──┐
//!                        ModuleSet ──> ModuleTemplate ┼──> Package ──snapshot──> PackageRevision
//!                                      Configuration ─┤                                ^
//!              Placement <── Strategy <── Assignment ─┘                                │
//!                                                                                      │ release
//!                                Discovery ──> Seed <────────── seedName ───────── Installation
//! ```

#![allow(clippy::duplicated_attributes, reason = "clippy takes two printer columns of one type for a repeat")]

#[doc(hidden)]
pub mod agent;
mod assignment;
#[doc(hidden)]
pub mod changes;
pub mod condition;
mod configuration;
mod consumer;
mod crds;
mod demand_rule;
mod digest;
mod discovery;
mod exception;
mod expression;
mod history;
mod inquiry;
mod install;
mod installation;
#[doc(hidden)]
pub mod mesh;
mod meta;
mod module_set;
pub mod names;
mod overlay;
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
mod repository;
mod rollout;
mod seed;
mod selector;
mod source;
mod status;
mod stored;
mod template;
mod version_range;
mod watcher;
pub mod yaml;

pub use assignment::{
    Assignment, AssignmentSpec, AssignmentStatus, Strategy, StrategySpec, StrategyStatus, StrategySummary,
    StrategyType,
};
pub use condition::Counts;
pub use configuration::{Component, Configuration, ConfigurationSpec, ConfigurationStatus};
pub use consumer::{
    BackupBucket, BackupBucketSpec, BackupEntry, BackupEntrySpec, ConsumerStatus, Request, Shoot, ShootSpec,
};
pub use crds::crds;
#[doc(hidden)]
pub use crds::stamp_schema;
pub use demand_rule::{
    AsShoot, DemandRule, DemandRuleSpec, DemandRuleStatus, Demanded, RuleDemand, UnknownDemand, WatchedKind,
    Where,
};
pub use digest::digest;
pub use discovery::{AccessProvider, Discovery, DiscoverySpec, DiscoveryStatus, Inventory, SeedTemplate};
pub use exception::{Inputs, Override, Patch, PatchBody, SecretCopy, Target};
#[doc(hidden)]
pub use expression::{Expression, TooCostly};
pub use history::{Attribution, Departure, Ending, Outcome, PackageRelease, SeedRelease, Version};
#[doc(hidden)]
pub use history::{HISTORY_LIMIT, OrderRecord, SyncedFrom, short_digest};
pub use inquiry::{
    Inquiry, InquirySpec, InquiryStatus, Node, PreviewInquiry, ReplicaAnswer, RequeueInquiry, Tree,
    TreeInquiry,
};
pub use install::{Install, Values};
pub use installation::{
    Approval, Extension, Installation, InstallationSpec, InstallationStatus, ModuleUse, Reason,
};
#[doc(hidden)]
pub use installation::{HealthySince, Purging, Trial};
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::{
    Condition, MicroTime, ObjectMeta, OwnerReference, Time,
};
#[doc(hidden)]
pub use meta::MetaExt;
pub use module_set::{
    Choice, Module, ModuleSet, ModuleSetSpec, ModuleSetStatus, ModuleStatus, Purge, ResourcePolicy, State,
};
pub use overlay::{GitOverlay, HelmOverlay, OciOverlay, Overlay, SourceOverlay};
pub use package::{
    HealthRule, IgnoreRule, Package, PackageRevision, PackageRevisionSpec, PackageRevisionStatus,
    PackageSpec, PackageStatus, ValuesFrom,
};
pub use placement::{Effect, Match, Placement, PlacementSpec, PlacementStatus, Predicate, Taint, Toleration};
pub use policy::{Adopt, Day, OnFailure, Policies, Removal, RemovalPolicy, RolloutPolicy, Wave, Window};
pub use quantity::{Amount, Period};
#[doc(hidden)]
pub use reason::ConditionReason;
pub use recovery::{Orphan, Standstill};
pub use registration::{
    Need, Policy, Provided, Registration, RegistrationSpec, RegistrationStatus, Resource, Validation,
};
pub use release::{Candidate, FileValues, Release, ReleaseContent, SecretValues, SingleObject};
#[doc(hidden)]
pub use release::{Origin, Payload};
pub use repository::{
    Commit, GitRef, Repository, RepositorySpec, RepositoryStatus, SecretRef, SyncSpec, clean_path,
    short_commit,
};
#[doc(hidden)]
pub use rollout::{Action, Order, Receipt};
pub use rollout::{GateStatus, Rejection, Removed, Rollout, RolloutState, Sample, WaveStatus};
pub use seed::{AgentSpec, AgentStatus, DeletionPolicy, KubeconfigRef, Observe, Seed, SeedSpec, SeedStatus};
pub use selector::{LabelSelector, Operator, Requirement};
pub use source::{Access, ChunkedSource, GitSource, HelmSource, Keyless, OciSource, PackageSource, Verify};
pub use status::{Reported, Status};
pub use stored::{Blob, ChartName, Chunks, Fetched, StoredFile, StoredSource, version_words};
pub use template::{Audience, ModuleTemplate, ModuleTemplateSpec, ModuleTemplateStatus, version};
pub use version_range::{VersionRange, loose_version, strict_version};
pub use watcher::{
    Gateway, GatewayKind, ServiceInfo, WatchedField, WatchedResource, Watcher, WatcherSpec, WatcherStatus,
};
