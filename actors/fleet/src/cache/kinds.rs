//! The kinds that sower watches on the hub.

use std::{convert::identity, sync::LazyLock};

use k8s_openapi::api::core::v1::Secret;
use kube::{CustomResourceExt, api::PartialObjectMeta};
use sower_plan::{
    AddedObject, Consumer, PackageInfo, RegistrationInfo, RevisionInfo, SourceKind, rules::RuleInfo,
};
use sower_proto::{
    Assignment, BackupBucket, BackupEntry, Configuration, DemandRule, Discovery, Inquiry, Installation,
    ModuleSet, ModuleTemplate, ObjectMeta, Package, PackageRevision, Placement, Registration, Reported,
    Repository, Seed, Shoot, Status, Strategy, Watcher,
};

use super::{
    kind::{
        Author::{Sower, UsersOrPrograms, UsersOrSower},
        HubKind,
    },
    mappers::{self, demand, modules, packages, placing},
};
use crate::{entry::Kind, requests::Actor};

impl HubKind {
    /// sower's own. Each has what the index keeps of an object, and the mapper that stores that.
    pub fn built_in() -> Vec<Self> {
        vec![
            Self::new::<Seed, _>(identity, mappers::seed)
                .status_by(Actor::Seed)
                .by_worker()
                .written_by(UsersOrPrograms)
                .of_one_seed(),
            Self::new::<Discovery, _>(identity, mappers::discovery)
                .status_by(Actor::Discovery)
                .gone_at_once(),
            Self::new::<Configuration, _>(identity, mappers::configuration)
                .status_by(Actor::Configuration)
                .gone_at_once(),
            Self::new::<Repository, _>(identity, packages::repository)
                .status_by(Actor::Repository)
                .gone_at_once(),
            Self::new::<Package, _>(|package| PackageInfo::from(&package), packages::package)
                .status_by(Actor::Package)
                .bulky()
                .with_state_in_status(),
            Self::new::<PackageRevision, _>(|revision| RevisionInfo::from(&revision), packages::revision)
                .bulky()
                .written_by(Sower),
            Self::new::<Installation, _>(identity, mappers::installation)
                .with_state_in_status()
                .written_by(Sower)
                .of_one_seed(),
            Self::new::<Registration, _>(RegistrationInfo::from, demand::registration)
                .status_by(Actor::Registration),
            Self::consumer::<Shoot>(),
            Self::consumer::<BackupBucket>(),
            Self::consumer::<BackupEntry>(),
            Self::new::<DemandRule, _>(RuleInfo::from, demand::rule)
                .status_by(Actor::DemandRule)
                .gone_at_once(),
            Self::new::<ModuleTemplate, _>(identity, modules::template).status_by(Actor::ModuleTemplate),
            Self::new::<ModuleSet, _>(identity, modules::set)
                .status_by(Actor::ModuleSet)
                .with_state_in_status()
                .of_one_seed(),
            Self::new::<Watcher, _>(identity, modules::watcher).status_by(Actor::Watcher).gone_at_once(),
            Self::new::<Placement, _>(identity, placing::placement)
                .status_by(Actor::Placement)
                .with_state_in_status()
                .gone_at_once(),
            Self::new::<Assignment, _>(identity, placing::assignment).status_by(Actor::Assignment),
            Self::new::<Strategy, _>(identity, placing::strategy)
                .status_by(Actor::Strategy)
                .written_by(UsersOrSower),
            Self::metadata_in_own_namespace::<Secret, _>(own_annotations, packages::secret)
                .written_by(UsersOrSower),
            Self::metadata_in_own_namespace::<Inquiry, _>(drop, mappers::inquiry)
                .unindexed()
                .written_by(Sower),
        ]
    }

    /// The built-in kind of this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        static ALL: LazyLock<Vec<HubKind>> = LazyLock::new(HubKind::built_in);
        ALL.iter().find(|kind| kind.name == name)
    }

    fn consumer<K: Kind + CustomResourceExt + Reported + Into<Consumer>>() -> Self {
        Self::new(K::into, demand::consumer)
            .status_by(Actor::Consumer)
            .written_by(UsersOrPrograms)
            .of_one_seed()
            .gone_at_once()
    }

    /// A source that a program adds.
    pub(crate) fn source<K: Kind + CustomResourceExt + Reported<Status = Status> + SourceKind>() -> Self {
        let project = |object: K| AddedObject {
            metadata: object.meta().clone(),
            status: object.status().cloned(),
            object: Box::new(object),
        };
        Self::new(project, mappers::added).status_by(Actor::Source)
    }
}

/// Another tool's annotation, such as kubectl's, can repeat a Secret's data.
fn own_annotations(PartialObjectMeta { mut metadata, .. }: PartialObjectMeta<Secret>) -> ObjectMeta {
    metadata.annotations.iter_mut().for_each(|all| all.retain(|key, _| key.starts_with("sower.dev/")));
    metadata
}
