//! What the statuses of all kinds have in common.

use kube::{Resource, core::object::HasStatus};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Assignment, AssignmentStatus, BackupBucket, BackupEntry, Condition, Configuration, ConfigurationStatus,
    ConsumerStatus, DemandRule, DemandRuleStatus, Discovery, DiscoveryStatus, Inquiry, InquiryStatus,
    Installation, InstallationStatus, ModuleSet, ModuleSetStatus, ModuleTemplate, ModuleTemplateStatus,
    Package, PackageRevision, PackageRevisionStatus, PackageStatus, Placement, PlacementStatus, Registration,
    RegistrationStatus, Repository, RepositoryStatus, Seed, SeedStatus, Shoot, Strategy, StrategyStatus,
    Watcher, WatcherStatus,
    condition::{self, Verdict},
};

/// A kind whose status has `observedGeneration` and kstatus conditions.
pub trait Reported: Resource<DynamicType = ()> + Send + Sync {
    /// Its status.
    type Status: Clone + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync;

    /// The status, if it has one.
    fn status(&self) -> Option<&Self::Status>;

    /// The conditions in `status`.
    fn conditions_in(status: &Self::Status) -> &[Condition];

    /// Sets the two common fields of `status`.
    fn observe(status: &mut Self::Status, generation: Option<i64>, conditions: Vec<Condition>);

    /// The field that carries a trace on to those whom a change of `status` wakes, if it has one.
    #[doc(hidden)]
    fn traceparent(_status: &mut Self::Status) -> Option<&mut Option<String>> {
        None
    }

    /// What that field of its own status has.
    #[doc(hidden)]
    fn trace(&self) -> Option<&str> {
        None
    }

    /// Its conditions, of whichever generation.
    fn conditions(&self) -> &[Condition] {
        self.status().map(Self::conditions_in).unwrap_or_default()
    }

    /// What its status says of its present spec, if it has caught up with that.
    fn verdict(&self) -> Option<Verdict> {
        Verdict::read(self.conditions(), self.meta().generation)
    }
}

/// A status that has only what all have. A kind with it is [`Reported`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(description = "How the object stands.", extend("default" = {"observedGeneration": -1}))]
#[non_exhaustive]
pub struct Status {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, Reconciling and Stalled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "condition::schema")]
    pub conditions: Vec<Condition>,
}

impl<K: Resource<DynamicType = ()> + HasStatus<Status = Status> + Send + Sync> Reported for K {
    type Status = Status;

    fn status(&self) -> Option<&Status> {
        HasStatus::status(self)
    }

    fn conditions_in(status: &Status) -> &[Condition] {
        &status.conditions
    }

    fn observe(status: &mut Status, generation: Option<i64>, conditions: Vec<Condition>) {
        (status.observed_generation, status.conditions) = (generation, conditions);
    }
}

macro_rules! reported {
    ($($kind:ty: $status:ty $([$trace:ident])?),*) => {$(
        impl Reported for $kind {
            type Status = $status;

            fn status(&self) -> Option<&$status> {
                self.status.as_ref()
            }

            fn conditions_in(status: &$status) -> &[Condition] {
                &status.conditions
            }

            fn observe(status: &mut $status, generation: Option<i64>, conditions: Vec<Condition>) {
                (status.observed_generation, status.conditions) = (generation, conditions);
            }

            $(fn traceparent(status: &mut $status) -> Option<&mut Option<String>> {
                Some(&mut status.$trace)
            }

            fn trace(&self) -> Option<&str> {
                self.status.as_ref()?.$trace.as_deref()
            })?
        }
    )*};
}

reported!(
    Seed: SeedStatus [traceparent],
    Package: PackageStatus [traceparent],
    PackageRevision: PackageRevisionStatus,
    Repository: RepositoryStatus [traceparent],
    Installation: InstallationStatus [traceparent],
    Configuration: ConfigurationStatus,
    Registration: RegistrationStatus,
    Shoot: ConsumerStatus,
    BackupBucket: ConsumerStatus,
    BackupEntry: ConsumerStatus,
    DemandRule: DemandRuleStatus,
    Discovery: DiscoveryStatus,
    ModuleTemplate: ModuleTemplateStatus,
    ModuleSet: ModuleSetStatus [traceparent],
    Watcher: WatcherStatus,
    Placement: PlacementStatus [traceparent],
    Assignment: AssignmentStatus,
    Strategy: StrategyStatus [traceparent],
    Inquiry: InquiryStatus
);
