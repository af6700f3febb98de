//! The reasons that sower gives in conditions and events, and what follows from each.

/// In a status it is the variant's name. The manual says what each means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::AsRefStr, strum::EnumString)]
#[allow(missing_docs, reason = "a reason's message says what it means")]
#[rustfmt::skip]
pub enum ConditionReason {
    ActorCrashing, Accepted, AdoptionRefused, AgentMismatch, AmbiguousTemplates, Answered, ApiChanged, Applied, Approved,
    BucketMissing, CRDMissing, Checking, CheckingUse, ClusterChanged, ClusterTooOld, ConflictingWants,
    Connected, Contested, CopyFailed, DependencyCycle, DependencyMissing, Detached, DiffFailed, Discovered,
    DowngradeRefused, DuplicateObject, DuplicateRequirement, Ejected, Ejecting, ExpressionFailed, ExtensionFailed,
    ExtensionUpdated, ExtensionsReady, FetchFailed, Fetching, Forbidden, ForcedPush, GatewayMissing,
    GatewayWithoutHosts, HandingOver, Healthy, HelmFailed, HelmMissing, HookFailed, HookRunning, HookSlow,
    HostMissing, HostOfOtherWorker, HubBehind, HubRequestFailed, ImmutableField, InUse, InUseByOwnedObjects,
    InputUnknown, Installed, InvalidCluster, InvalidInstall, InvalidNamespaceLabel, InvalidOverride, InvalidPackage,
    InvalidPlacement, InvalidRepository, InvalidRule, InvalidSecret, InvalidSelector, InvalidTemplate, InvalidWindow,
    IssueFailed, KindLost, KubeconfigInvalid, MayBeInUse, MayBeWanted, Moving, NameTaken, NoAnswer, NoAssignment,
    NoCluster, NoListener, NoPackage, NoProvider, NoReplica, NoSeed, NoService, NoTemplate, NotApplied,
    NotEnoughSeeds, NotGranted, NotNamespaced, NotOverridable, NotPermitted, NotWanted, NothingToApply,
    ObjectConflict, ObjectExists, OnTrial, Orphaned, Orphans, Overridden, Overruled, PackageDeleting,
    PackageMissing, Paused, Pending, PlacementExists, PlacementMissing, PrimaryConflict, ProgramMissing, Progressing,
    Published, Purged, RecordDamaged, RecordLost, RecordTooNew, Recreating, Refused, RegisteredTwice,
    Rejected, ReleaseRejected, RemovalHeld, Removing, Renamed, RenderFailed, RepositoryMissing, RequestFailed, Required,
    ResourceGone, RevisionMissing, RolledBack, RolledOut, RollingBack, RollingOut, RolloutFailed, Routed,
    Scheduled, SecretMissing, SeedLeaving, SeedMissing, SeedTaken, SelectionUnknown, SelfServiceFailed, Served,
    Skipped, Snapshotted, Soaking, StrategyExists, SubstitutionFailed, SyncFailed, Syncing, TemplateDeleting, TooLarge, TooSlow,
    Unauthorized, Undecodable, Unhealthy, Uninstalled, Uninstalling, Unknown, UnknownFeatureGate,
    UnknownKind, Unmanaged, Unreachable, Unused, VerificationFailed, WaitingForAssignment, WaitingForDependency,
    WaitingForExtension, WaitingForPlacement, WaitingForPromotion, WaitingForRevision, WaitingForRollout,
    WaitingForSeed, WaitingForSlot, WaitingForWave, WaitingForWindow, Wanted, Warning, Watching, WaveEmpty,
    WaveFailed, WaveUnreachable, WebhookDown,
    /// A reason of an added actor type, or of a later sower.
    Other,
}

impl ConditionReason {
    /// Whether it says no more than that a delivery is on its way.
    pub fn is_progress(self) -> bool {
        matches!(
            self,
            Self::Pending
                | Self::Progressing
                | Self::WaitingForExtension
                | Self::WaitingForRevision
                | Self::WaitingForSeed
        )
    }

    /// Whether the seed has refused a release, so that waiting will not help and a rollout need not.
    pub fn is_terminal(self) -> bool {
        matches!(
            self,
            Self::AdoptionRefused
                | Self::RenderFailed
                | Self::Rejected
                | Self::HookFailed
                | Self::ImmutableField
                | Self::DuplicateObject
                | Self::ObjectExists
                | Self::ObjectConflict
                | Self::TooLarge
        )
    }

    /// Whether a watch or the seed's actor tells an Installation when it is over, so that it needs no retries.
    pub fn ends_with_an_event(self) -> bool {
        matches!(
            self,
            Self::Removing
                | Self::Recreating
                | Self::HandingOver
                | Self::HookRunning
                | Self::HookSlow
                | Self::HubBehind
                | Self::WaitingForDependency
                | Self::Pending
                | Self::Required
                | Self::DowngradeRefused
        )
    }

    /// Whether a Package's snapshot may succeed later without a change to the Package.
    pub fn may_pass(self) -> bool {
        matches!(
            self,
            Self::FetchFailed
                | Self::SecretMissing
                | Self::TooSlow
                | Self::VerificationFailed
                | Self::ProgramMissing
        )
    }

    /// Whether an Installation that says it has yet to be given its release.
    pub fn is_undelivered(self) -> bool {
        matches!(self, Self::ObjectExists | Self::AdoptionRefused | Self::HubBehind)
    }

    /// Whether no ModuleTemplate offers a set the module that it asks for.
    pub fn is_unpublished(self) -> bool {
        matches!(
            self,
            Self::NoTemplate | Self::NotPermitted | Self::TemplateDeleting | Self::DowngradeRefused
        )
    }

    /// Whether a module is not as asked, though nothing has failed.
    pub fn is_warning(self) -> bool {
        matches!(
            self,
            Self::NoTemplate
                | Self::DowngradeRefused
                | Self::TemplateDeleting
                | Self::Warning
                | Self::ResourceGone
        )
    }
}

impl PartialEq<ConditionReason> for String {
    fn eq(&self, reason: &ConditionReason) -> bool {
        self == reason.as_ref()
    }
}
