//! What a Package says about how it is changed and removed, and by whom. None of it is part of a release.

use std::{ops::Not, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Amount, LabelSelector, Period, names};

/// The fields of a Package that no revision has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Policies {
    /// How a change goes through the fleet. Default: to all seeds at once, without rollback.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<RolloutPolicy>,
    /// Whether a seed that has maintenance windows is upgraded only inside them.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub requires_downtime: bool,
    /// What happens where nothing wants it any more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub removal: Option<Removal>,
    /// How many releases and orders `sower history` keeps of it, also for each seed. Default: 20.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i64>", range(min = 2, max = 50))]
    pub history_limit: Option<usize>,
    /// Whether objects, or a Helm release, that are already there are taken over: Never, IfUnchanged or Always.
    #[serde(default, skip_serializing_if = "Adopt::is_never")]
    pub adopt: Adopt,
    /// The hub's namespaces, besides sower's own, whose Assignments may use it; `*` for all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(inner(pattern(names::GRANT)))]
    pub assignable_from: Vec<String>,
    /// JSON pointers to the values that those Assignments may set, with all below them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(inner(pattern("^/.+")))]
    pub overridable: Vec<String>,
}

impl Policies {
    /// Its `historyLimit`, or the default.
    pub fn history_limit(&self) -> usize {
        self.history_limit.unwrap_or(crate::HISTORY_LIMIT)
    }
}

/// What happens to objects, or a Helm release, that are already there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Adopt {
    /// They are left alone, and nothing is installed.
    #[default]
    Never,
    /// They are taken over if that changes none of them.
    IfUnchanged,
    /// They are taken over, and changed.
    Always,
}

impl Adopt {
    /// Whether it is the default.
    pub fn is_never(&self) -> bool {
        *self == Self::Never
    }
}

/// How a change goes through the fleet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutPolicy {
    /// In order. A seed is in the first wave that selects it, and the rest come last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 20))]
    pub waves: Vec<Wave>,
    /// How many seeds may fail without the rollout failing: a number, or a share such as 10%. Default: 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "Amount::from_zero")]
    pub max_failures: Option<Amount>,
    /// How long a seed may be unhealthy at the new release before it has failed.
    #[serde(default = "default_deadline")]
    pub progress_deadline: Period,
    /// Rollback, or Pause to leave every seed as it is.
    #[serde(default)]
    pub on_failure: OnFailure,
}

impl RolloutPolicy {
    /// What a rollout keeps of its waves, to tell when they are edited.
    #[doc(hidden)]
    pub fn selectors(&self) -> String {
        crate::digest(&self.waves.iter().map(|it| &it.seed_selector).collect::<Vec<_>>())
    }
}

fn default_deadline() -> Period {
    Duration::from_mins(10).into()
}

impl Default for RolloutPolicy {
    fn default() -> Self {
        Self {
            waves: Vec::new(),
            max_failures: None,
            progress_deadline: default_deadline(),
            on_failure: OnFailure::default(),
        }
    }
}

/// Seeds that take a change together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Wave {
    /// Its seeds. Default: all that are in no earlier wave.
    #[serde(default)]
    pub seed_selector: LabelSelector,
    /// How many of them may be changing at once: a number, or a share such as 25%. Default: all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "Amount::from_one")]
    pub max_concurrent: Option<Amount>,
    /// How long they must all stay healthy before the rollout goes on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soak: Option<Period>,
    /// Whether the rollout then waits for `sower rollout promote`.
    #[serde(default)]
    pub manual: bool,
}

/// What a rollout does when more seeds fail than may.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    /// Every touched seed returns to its last good release.
    #[default]
    Rollback,
    /// It stops, and waits for a person.
    Pause,
}

/// What happens where nothing wants a package any more.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Removal {
    /// Delete; Confirm, to wait for `sower confirm` each time; or Orphan, to leave the objects in place.
    #[serde(default)]
    pub policy: RemovalPolicy,
    /// When more seeds than this would lose it within ten minutes, none does until `sower confirm`: a number, or a
    /// share of the seeds that have it, such as 25%.
    #[serde(default = "default_hold_above")]
    #[schemars(schema_with = "Amount::from_zero")]
    pub hold_above: Amount,
}

fn default_hold_above() -> Amount {
    Amount::Count(10)
}

impl Removal {
    /// Whether a removal waits for `sower confirm` when `seeds` of `total` would lose the package.
    pub fn holds(&self, seeds: usize, total: usize) -> bool {
        self.policy == RemovalPolicy::Confirm || self.hold_above.is_below(seeds, total)
    }
}

impl Default for Removal {
    fn default() -> Self {
        Self { policy: RemovalPolicy::default(), hold_above: default_hold_above() }
    }
}

/// What becomes of an unwanted Installation's objects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RemovalPolicy {
    /// They are deleted.
    #[default]
    Delete,
    /// They are deleted once someone has confirmed that.
    Confirm,
    /// They stay.
    Orphan,
}

/// A time of the week in which a seed may be disrupted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    /// The days on which it begins. Default: all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub days: Vec<Day>,
    /// When it opens, as HH:MM.
    #[schemars(pattern(CLOCK))]
    pub begin: String,
    /// When it closes, as HH:MM. Unless that is later than `begin`, it is on the next day.
    #[schemars(pattern(CLOCK))]
    pub end: String,
    /// A name such as Europe/Berlin. Default: UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
}

const CLOCK: &str = "^([01][0-9]|2[0-3]):[0-5][0-9]$";

/// A day of the week.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Day {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}
