//! How one object stands.

use serde::Serialize;
use serde_json::Value;
use sower_proto::condition::{Phase, Verdict};

/// Worse sorts later.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) enum State {
    #[default]
    Ready,
    Reconciling,
    /// Nobody looks at it, so its status may be out of date.
    Unknown,
    Stalled,
}

#[derive(Serialize)]
pub(crate) struct Row {
    pub(crate) name: String,
    pub(crate) state: State,
    pub(crate) reason: String,
    pub(crate) message: String,
    #[serde(flatten)]
    pub(crate) details: Value,
}

impl Row {
    pub(super) fn new(name: &str, Verdict { phase, reason, message }: Verdict, details: Value) -> Self {
        let state = match phase {
            Phase::Ready => State::Ready,
            Phase::Reconciling => State::Reconciling,
            Phase::Stalled => State::Stalled,
        };
        Self { name: name.to_owned(), state, reason, message, details }
    }
}
