//! The kinds that sower watches on the hub.

use std::convert::identity;

use k8s_openapi::api::core::v1::Secret;
use kube::{CustomResourceExt, api::PartialObjectMeta};
use sower_plan::{AddedObject, Consumer, PackageInfo, RegistrationInfo, RevisionInfo, SourceKind};
use sower_proto::{
    Assignment, BackupBucket, BackupEntry, Configuration, Inquiry, Installation, ModuleSet, ModuleTemplate,
    ObjectMeta, Package, PackageRevision, Placement, Registration, Reported, Seed, Shoot, Status, Strategy,
    Watcher,
};

use super::{
    kind::HubKind,
    mappers::{self, demand, modules, packages, placing},
};
use crate::{entry::Kind, requests::Actor};

impl HubKind {
    /// sower's own. Each has what the index keeps of an object, and the mapper that stores that.
    pub fn built_in() -> Vec<Self> {
        vec![
            Self::new::<Seed, _>(identity, mappers::seed).status_by(Actor::Seed).by_worker(),
            Self::new::<Configuration, _>(identity, mappers::configuration).status_by(Actor::Configuration),
            Self::new::<Package, _>(|package| PackageInfo::from(&package), packages::package)
                .status_by(Actor::Package)
                .bulky()
                .with_state_in_status(),
            Self::new::<PackageRevision, _>(|revision| RevisionInfo::from(&revision), packages::revision)
                .bulky(),
            Self::new::<Installation, _>(identity, mappers::installation).with_state_in_status(),
            Self::new::<Registration, _>(RegistrationInfo::from, demand::registration)
                .status_by(Actor::Registration),
            Self::new::<Shoot, _>(Consumer::from, demand::consumer).status_by(Actor::Consumer),
            Self::new::<BackupBucket, _>(Consumer::from, demand::consumer).status_by(Actor::Consumer),
            Self::new::<BackupEntry, _>(Consumer::from, demand::consumer).status_by(Actor::Consumer),
            Self::new::<ModuleTemplate, _>(identity, modules::template).status_by(Actor::ModuleTemplate),
            Self::new::<ModuleSet, _>(identity, modules::set)
                .status_by(Actor::ModuleSet)
                .with_state_in_status(),
            Self::new::<Watcher, _>(identity, modules::watcher).status_by(Actor::Watcher),
            Self::new::<Placement, _>(identity, placing::placement)
                .status_by(Actor::Placement)
                .with_state_in_status(),
            Self::new::<Assignment, _>(identity, placing::assignment).status_by(Actor::Assignment),
            Self::new::<Strategy, _>(identity, placing::strategy).status_by(Actor::Strategy),
            Self::metadata_in_own_namespace::<Secret, _>(own_annotations, packages::secret),
            Self::metadata_in_own_namespace::<Inquiry, _>(drop, mappers::inquiry).unindexed(),
        ]
    }

    /// A source that a program adds.
    pub(crate) fn source<K: Kind + CustomResourceExt + Reported<Status = Status> + SourceKind>() -> Self {
        let project = |object: K| AddedObject {
            metadata: object.meta().clone(),
            status: object.status().cloned(),
            object: Box::new(object),
        };
        Self::new(project, mappers::added)
    }
}

/// Another tool's annotation, such as kubectl's, can repeat a Secret's data.
fn own_annotations(PartialObjectMeta { mut metadata, .. }: PartialObjectMeta<Secret>) -> ObjectMeta {
    metadata.annotations.iter_mut().for_each(|all| all.retain(|key, _| key.starts_with("sower.dev/")));
    metadata
}
