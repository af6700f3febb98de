//! What an actor type implements.

use std::{sync::Arc, time::Duration};

use crate::{Causes, Limiter, Scope};

/// A kind of actor. One value serves a whole [`Family`](crate::Family); each key has its own `State`.
pub trait ActorType: Send + Sync + 'static {
    /// Names the type in spans and logs.
    const NAME: &str;

    /// Whether its passes go without spans, as suits those that a clock drives.
    const IS_QUIET: bool = false;

    /// The least time between two passes of one actor. The wake-ups of that time fold into one pass.
    const DEBOUNCE: Duration = Duration::ZERO;

    /// What one actor keeps between passes. It is lost on a restart, so clean up in `Drop`.
    type State: Default + Send + 'static;

    /// Keys for which this gives the same text are served by the same replica.
    fn shard_key(key: &str) -> &str {
        key
    }

    /// For a type that has thousands of keys woken at once: a limiter, and the key that `key` counts under there. Each pass
    /// waits for a permit. An actor starts only with its first, and costs next to no memory until then.
    fn queue<'a>(&'a self, _key: &'a str) -> Option<(&'a Limiter, &'a str)> {
        None
    }

    /// Brings one object to its wanted state. An error is logged and tried again with backoff.
    fn reconcile(
        &self,
        pass: &Pass,
        state: &mut Self::State,
    ) -> impl Future<Output = anyhow::Result<Next>> + Send;

    /// Reports, on its object, an actor that has panicked three or more times in a row.
    /// The actor restarts after this returns, so the two never write at once.
    fn keeps_crashing(&self, _crash: &Crash) -> impl Future<Output = anyhow::Result<()>> + Send {
        async { Ok(()) }
    }
}

/// What an actor asks for at the end of a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Next {
    /// Wait for a wake-up.
    Idle,
    /// Run again after this long, unless woken sooner.
    After(Duration),
    /// Drop the state and end: the object is gone or its work is done. A wake-up starts a new actor.
    Stop,
    /// Likewise, and have a new one start after this long, unless woken sooner.
    StopFor(Duration),
}

/// One run of [`ActorType::reconcile`].
pub struct Pass {
    pub(crate) key: Arc<str>,
    pub(crate) causes: Causes,
    pub(crate) scope: Scope,
}

impl Pass {
    /// The object that this actor looks after.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// Why the actor was woken.
    pub fn causes(&self) -> &Causes {
        &self.causes
    }

    /// Starts actors below this one.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }
}

/// An actor's latest panic.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Crash {
    /// The actor's key.
    pub key: Arc<str>,
    /// The panic's message.
    pub message: String,
}
