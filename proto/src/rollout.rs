//! What the gate keeps in a Package's status, and the orders that it takes.

use std::ops::Not;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Time, digest};

/// The gate's part of a Package's status.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GateStatus {
    /// The present rollout, or else the last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
    /// Releases that failed or were undone, newest first. They are not tried again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rejected: Vec<Rejection>,
    /// The last order of `sower rollout`, and what came of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_order: Option<Receipt>,
    /// The seeds on which its removal waits for `sower confirm`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_removals: Option<Sample>,
    /// The seeds that lost it lately, by minute. They count towards `holdAbove` for ten minutes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recent_removals: Vec<Removed>,
}

/// One change on its way through the waves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    /// The Installations that it has touched have this in `spec.trial.rollout`.
    pub id: String,
    /// Progressing, Failed, RollingBack, Undoing, RolledBack or Complete.
    pub state: RolloutState,
    /// When it began, or last took on another release.
    pub started_at: Time,
    /// The digests of the releases that it brings, without what differs from seed to seed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub releases: Vec<String>,
    /// Their revisions, for those that have something for each seed. Its `releases` do not tell such changes apart.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revisions: Vec<String>,
    /// The digest of the waves' selectors.
    pub selectors: String,
    /// How many waves it has passed.
    #[schemars(with = "i64")]
    pub passed: usize,
    /// How each wave stands. The last has the seeds that no other selects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waves: Vec<WaveStatus>,
    /// Whether it only brings seeds that missed a complete rollout up to date.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub catch_up: bool,
    /// Seeds that missed the last complete rollout, at most 100. They catch up without a soak or a manual step.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub behind: Vec<String>,
    /// How many failed seeds `sower rollout resume` has accepted.
    #[serde(default)]
    #[schemars(with = "i64")]
    pub accepted_failures: usize,
    /// The first few seeds on which it has failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_on: Vec<String>,
    /// The number of the release in `status.releases` that `sower rollout undo --to` takes the seeds to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i64>")]
    pub target: Option<usize>,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cause: String,
}

impl Rollout {
    /// Whether the releases that it has given out are still on trial.
    pub fn is_open(&self) -> bool {
        !matches!(self.state, RolloutState::Complete | RolloutState::RolledBack)
    }

    /// Whether the seeds are being returned, or have been.
    pub fn is_taken_back(&self) -> bool {
        matches!(self.state, RolloutState::RollingBack | RolloutState::Undoing | RolloutState::RolledBack)
    }

    /// Changes when it takes on another release, so that an order cannot apply to what its giver has not seen.
    pub fn identity(&self) -> String {
        digest(&(&self.id, &self.started_at, &self.releases))
    }
}

/// Where a rollout is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RolloutState {
    /// It is going through the waves, or waits in one.
    Progressing,
    /// It has failed, and `onFailure` is Pause.
    Failed,
    /// The seeds that it has touched are being returned.
    RollingBack,
    /// It was complete, and its seeds are being returned.
    Undoing,
    /// They have been.
    RolledBack,
    /// Every wave has passed.
    Complete,
}

/// The seeds of one wave. Each is in one of the counts below `seeds`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct WaveStatus {
    /// All that have the package.
    #[schemars(with = "i64")]
    pub seeds: usize,
    /// Healthy at the new release, or not affected.
    #[schemars(with = "i64")]
    pub done: usize,
    /// They have been given it, and are not healthy yet.
    #[schemars(with = "i64")]
    pub updating: usize,
    /// They have not been given it.
    #[schemars(with = "i64")]
    pub waiting: usize,
    /// They failed at it.
    #[schemars(with = "i64")]
    pub failed: usize,
    /// Unreachable or paused. They catch up later.
    #[schemars(with = "i64")]
    pub away: usize,
}

/// Releases that were given up together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rejection {
    /// The PackageRevision that was tried.
    pub revision: String,
    /// The one that the seeds returned to.
    pub good_revision: String,
    /// The digests of the releases, as in `rollout.releases`.
    pub releases: Vec<String>,
    /// When.
    pub at: Time,
    /// Why.
    pub cause: String,
}

/// How many seeds there are, and the first few.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    /// All of them.
    #[schemars(with = "i64")]
    pub count: usize,
    /// At most ten names.
    pub seeds: Vec<String>,
}

/// Seeds whose removal was approved within one minute.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Removed {
    /// When the last of them was.
    pub at: Time,
    /// Some by name, so that one seed counts once.
    #[serde(default)]
    pub seeds: Vec<String>,
    /// How many more.
    #[serde(default)]
    #[schemars(with = "i64")]
    pub others: usize,
}

/// What `sower rollout` puts in the annotation `sower.dev/order`, as JSON. It is carried out once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    /// What to do.
    pub action: Action,
    /// The [`Rollout::identity`] that it is meant for. For `UndoTo`, the number of the newest release.
    pub rollout: String,
    /// How many waves that had passed.
    pub passed: usize,
    /// Tells it from an equal order before.
    pub at: String,
    /// Who gives it, and why.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub by: String,
}

/// What an order asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    /// Go on after a failure.
    Resume,
    /// Try the rejected releases that are still asked for again.
    Retry,
    /// Pass the present wave.
    Promote,
    /// Roll back.
    Undo,
    /// Take every seed to the release with this number.
    UndoTo(usize),
}

/// The answer to an order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    /// The digest of the annotation `sower.dev/order`.
    pub order: String,
    /// Why it was not carried out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused: Option<String>,
}
