//! How a pass ends that could not do its work on the hub.

use std::time::Duration;

use sower_deliver::explain;
use sower_proto::{condition::Verdict, stalled};
use sower_runtime::{Crash, Next};

/// Why a pass ends early though nothing is wrong. The event that it waits for wakes the actor again.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Requeue {
    #[error("it has changed since it was read")]
    Conflict,
    #[error("the cache is behind the hub")]
    NotSynced,
    #[error("it waits for other objects")]
    Waiting,
    /// No event may come before this time is over.
    #[error("it waits for up to {0:?}")]
    WaitingFor(Duration),
    #[error("the actor is stopping")]
    Stopping,
}

/// The hub has answered 429, also to the client's retries. The pass is tried again with backoff. No status tells of it, since
/// that would be more work for the hub.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Throttled(String);

/// What a request to the hub has failed with.
pub(super) fn failure(error: &kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) if status.code == 429 => Throttled(explain(error)).into(),
        _ => anyhow::Error::msg(explain(error)),
    }
}

/// Whether a status should tell of `error`.
pub(crate) fn is_fault(error: &anyhow::Error) -> bool {
    !is_requeue(error) && !error.is::<Throttled>()
}

pub(crate) fn is_requeue(error: &anyhow::Error) -> bool {
    error.is::<Requeue>()
}

/// A [`Requeue`] is no error. The timer backs up the event that is on its way.
pub(crate) fn or_requeue(result: anyhow::Result<Next>) -> anyhow::Result<Next> {
    match result {
        Err(error) if is_requeue(&error) => {
            tracing::debug!("{error:#}");
            Ok(Next::After(match error.downcast_ref() {
                Some(Requeue::WaitingFor(time)) => *time,
                _ => Duration::from_secs(1),
            }))
        }
        result => result,
    }
}

/// What an object says whose actor could not make its writes.
pub(crate) fn refusal(written: &anyhow::Result<()>) -> Option<Verdict> {
    let error = written.as_ref().err().filter(|error| is_fault(error))?;
    Some(stalled!(HubRequestFailed, "{error:#}"))
}

/// What an object says whose actor keeps panicking.
pub(crate) fn crashing(crash: &Crash) -> Verdict {
    stalled!(ActorCrashing, "its actor keeps panicking, which is a bug: {}", crash.message)
}
