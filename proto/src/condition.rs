//! Conditions in the kstatus convention.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use schemars::{Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::ConditionReason;

/// The object is as its spec asks.
pub const READY: &str = "Ready";
/// sower is working towards the spec.
pub const RECONCILING: &str = "Reconciling";
/// Something must be fixed first.
pub const STALLED: &str = "Stalled";
/// On a Seed: its API server answers.
pub const REACHABLE: &str = "Reachable";
/// On a Package: `status.revision` is the snapshot of its present spec.
pub const SNAPSHOTTED: &str = "Snapshotted";
/// On a Package, and only while it is false: its source could be asked for a newer version, and that was sound.
pub const POLLED: &str = "Polled";
/// On an Installation: the seed has every object of the release, and none of an earlier one. On a Strategy
/// and its Assignment: the derived Placement is as it should be, and has decided.
pub const APPLIED: &str = "Applied";
/// On an Installation: every delivered object is healthy.
pub const HEALTHY: &str = "Healthy";
/// On the Installation of an extension or a module: objects that need it are on the seed.
pub const REQUIRED: &str = "Required";
/// On a Shoot, BackupBucket or BackupEntry: all that it requires is healthy on its seed.
pub const EXTENSIONS_READY: &str = "ExtensionsReady";
/// On a DemandRule: each of its objects can have what it asks for.
pub const SERVED: &str = "Served";

const LONGEST_MESSAGE: usize = 1000;

/// Which of the three kstatus conditions is true. Worse sorts later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Phase {
    /// See [`READY`].
    Ready,
    /// See [`RECONCILING`].
    Reconciling,
    /// See [`STALLED`].
    Stalled,
}

/// How many there are, and how many of them are ready.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    /// All of them.
    #[schemars(with = "i64")]
    pub total: usize,
    /// Those that are ready.
    #[schemars(with = "i64")]
    pub ready: usize,
}

/// How something stands, and why.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Unchecked")]
pub struct Verdict {
    /// Good, under way or stuck.
    pub phase: Phase,
    /// One CamelCase word for programs.
    pub reason: String,
    /// The cause and the fix, for people.
    pub message: String,
}

/// A verdict from another process, which may be of any length.
#[derive(Deserialize)]
struct Unchecked {
    phase: Phase,
    reason: String,
    message: String,
}

impl From<Unchecked> for Verdict {
    fn from(Unchecked { phase, reason, message }: Unchecked) -> Self {
        Self::new(
            phase,
            &reason.chars().filter(char::is_ascii_alphanumeric).take(63).collect::<String>(),
            message,
        )
    }
}

impl Verdict {
    /// For an object whose status is not of its present spec.
    pub fn unseen() -> Self {
        Self::reconciling(ConditionReason::Pending, "sower has not acted on its latest change")
    }

    /// All is well.
    pub fn ready(reason: impl AsRef<str>, message: impl Into<String>) -> Self {
        Self::new(Phase::Ready, reason.as_ref(), message.into())
    }

    /// Work is under way.
    pub fn reconciling(reason: impl AsRef<str>, message: impl Into<String>) -> Self {
        Self::new(Phase::Reconciling, reason.as_ref(), message.into())
    }

    /// Something must be fixed.
    pub fn stalled(reason: impl AsRef<str>, message: impl Into<String>) -> Self {
        Self::new(Phase::Stalled, reason.as_ref(), message.into())
    }

    fn new(phase: Phase, reason: &str, mut message: String) -> Self {
        if message.len() > LONGEST_MESSAGE {
            // The middle goes: a message opens with where, and ends with the cause or the fix.
            let head = message.floor_char_boundary(LONGEST_MESSAGE / 2);
            let tail = message.ceil_char_boundary(message.len() - (LONGEST_MESSAGE / 2 - 5));
            message.replace_range(head..tail, " ... ");
        }
        Self { phase, reason: reason.to_owned(), message }
    }

    /// Whether it says no more than that a delivery is on its way.
    #[doc(hidden)]
    pub fn is_progress(&self) -> bool {
        self.phase == Phase::Reconciling && self.code().is_progress()
    }

    /// Its reason, if that is one of sower's own.
    #[doc(hidden)]
    pub fn code(&self) -> ConditionReason {
        self.reason.parse().unwrap_or(ConditionReason::Other)
    }

    /// The same verdict, said of a part: `subject: message`.
    #[must_use]
    pub fn about(&self, subject: &str) -> Self {
        Self::new(self.phase, &self.reason, format!("{subject}: {}", self.message))
    }

    /// What `conditions` say of `generation`, or `None` if they were written for another.
    pub fn read(conditions: &[Condition], generation: Option<i64>) -> Option<Self> {
        let ready = find(conditions, READY).filter(|ready| ready.observed_generation == generation)?;
        let holds = |type_| find(conditions, type_).is_some_and(|condition| condition.status == "True");
        let phase = match (holds(READY), holds(STALLED)) {
            (true, _) => Phase::Ready,
            (false, true) => Phase::Stalled,
            (false, false) => Phase::Reconciling,
        };
        Some(Self { phase, reason: ready.reason.clone(), message: ready.message.clone() })
    }

    /// The first of the worst verdicts, with a count of the others that are not ready.
    pub fn worst(verdicts: impl IntoIterator<Item = Self>) -> Option<Self> {
        Self::worst_among(verdicts.into_iter().map(|verdict| (verdict, 1)))
    }

    /// Likewise, where each verdict stands for so many.
    #[doc(hidden)]
    pub fn worst_among(verdicts: impl IntoIterator<Item = (Self, usize)>) -> Option<Self> {
        let unready = verdicts.into_iter().filter(|(verdict, _)| verdict.phase != Phase::Ready);
        let (worst, all) = unready.reduce(|(worst, all), (next, count)| {
            (if next.phase > worst.phase { next } else { worst }, all + count)
        })?;
        let others = all - 1;
        Some(match others {
            0 => worst,
            _ => Self::new(worst.phase, &worst.reason, format!("{} (and {others} more)", worst.message)),
        })
    }
}

/// A [`Verdict`] with one of sower's own reasons and a formatted message: `ready!(Installed, "{count} seeds ready")`.
#[doc(hidden)]
#[macro_export]
macro_rules! ready {
    ($reason:ident, $($message:tt)+) => {
        $crate::condition::Verdict::ready($crate::ConditionReason::$reason, format!($($message)+))
    };
}

/// As [`ready!`], for work that is under way.
#[doc(hidden)]
#[macro_export]
macro_rules! reconciling {
    ($reason:ident, $($message:tt)+) => {
        $crate::condition::Verdict::reconciling($crate::ConditionReason::$reason, format!($($message)+))
    };
}

/// As [`ready!`], for what must be fixed.
#[doc(hidden)]
#[macro_export]
macro_rules! stalled {
    ($reason:ident, $($message:tt)+) => {
        $crate::condition::Verdict::stalled($crate::ConditionReason::$reason, format!($($message)+))
    };
}

/// The condition of this type.
pub fn find<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == type_)
}

/// Writes `Ready`, `Reconciling` and `Stalled` from `overall`, then one condition for each of `parts`.
/// A condition whose status is as in `previous` keeps its time, so that equal input gives equal output.
pub fn conditions(
    overall: &Verdict,
    parts: &[(&str, &Verdict)],
    previous: &[Condition],
    generation: Option<i64>,
    now: Timestamp,
) -> Vec<Condition> {
    let condition = |type_: &str, holds: bool, reason: &str, message: &str| {
        let status = if holds { "True" } else { "False" };
        let unchanged = find(previous, type_).filter(|before| before.status == status);
        Condition {
            type_: type_.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message: message.to_owned(),
            observed_generation: generation,
            last_transition_time: unchanged.map_or(Time(now), |before| before.last_transition_time.clone()),
        }
    };
    let normal = |type_, of: &Verdict| condition(type_, of.phase == Phase::Ready, &of.reason, &of.message);
    let abnormal = |type_, phase| {
        let holds = overall.phase == phase;
        condition(type_, holds, &overall.reason, if holds { &overall.message } else { "" })
    };
    [normal(READY, overall), abnormal(RECONCILING, Phase::Reconciling), abnormal(STALLED, Phase::Stalled)]
        .into_iter()
        .chain(parts.iter().map(|(type_, verdict)| normal(type_, verdict)))
        .collect()
}

pub(crate) fn schema(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "items": generator.subschema_for::<Condition>(),
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn only_a_change_of_status_moves_the_time() {
        let first = conditions(&Verdict::reconciling("A", "a"), &[], &[], Some(1), at(1));
        let second = conditions(&Verdict::stalled("B", "b"), &[], &first, Some(1), at(2));
        let times: Vec<_> =
            second.iter().map(|c| (&*c.type_, c.last_transition_time.0.as_second())).collect();
        assert_eq!(times, [(READY, 1), (RECONCILING, 2), (STALLED, 2)]);
        assert_eq!(Verdict::read(&second, Some(1)), Some(Verdict::stalled("B", "b")));
        assert_eq!(Verdict::read(&second, Some(2)), None);
    }

    #[test]
    fn the_worst_verdict_speaks_for_the_rest() {
        let all = [Verdict::ready("A", "a"), Verdict::reconciling("B", "b"), Verdict::stalled("C", "c")];
        assert_eq!(Verdict::worst(all), Some(Verdict::stalled("C", "c (and 1 more)")));
        assert_eq!(Verdict::worst([Verdict::ready("A", "a")]), None);
    }

    #[test]
    fn a_long_message_keeps_both_ends() {
        let message = Verdict::stalled("A", format!("where {} fix", "é".repeat(5000))).message;
        assert!(message.starts_with("where") && message.ends_with("fix") && message.len() <= LONGEST_MESSAGE);
    }
}
