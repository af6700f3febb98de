//! An actor type without its Rust type, so that the supervisors are compiled once and not for each type.

use std::{any::Any, time::Duration};

use futures::future::BoxFuture;

use crate::{ActorType, Crash, Limiter, Next, Pass};

/// An [`ActorType::State`].
pub(crate) type State = Box<dyn Any + Send>;

/// See [`ActorType`]. Its futures are boxed, or an idle actor would keep the room that its largest pass needs.
pub(crate) trait DynActorType: Send + Sync {
    fn name(&self) -> &'static str;
    fn is_quiet(&self) -> bool;
    fn debounce(&self) -> Duration;
    fn shard_key<'a>(&self, key: &'a str) -> &'a str;
    fn queue<'a>(&'a self, key: &'a str) -> Option<(&'a Limiter, &'a str)>;
    /// Makes the state if there is none.
    fn reconcile<'a>(
        &'a self,
        pass: &'a Pass,
        state: &'a mut Option<State>,
    ) -> BoxFuture<'a, anyhow::Result<Next>>;
    fn keeps_crashing<'a>(&'a self, crash: &'a Crash) -> BoxFuture<'a, anyhow::Result<()>>;
}

impl<T: ActorType> DynActorType for T {
    fn name(&self) -> &'static str {
        T::NAME
    }

    fn is_quiet(&self) -> bool {
        T::IS_QUIET
    }

    fn debounce(&self) -> Duration {
        T::DEBOUNCE
    }

    fn shard_key<'a>(&self, key: &'a str) -> &'a str {
        T::shard_key(key)
    }

    fn queue<'a>(&'a self, key: &'a str) -> Option<(&'a Limiter, &'a str)> {
        ActorType::queue(self, key)
    }

    fn reconcile<'a>(
        &'a self,
        pass: &'a Pass,
        state: &'a mut Option<State>,
    ) -> BoxFuture<'a, anyhow::Result<Next>> {
        let state = state.get_or_insert_with(|| Box::new(T::State::default()));
        Box::pin(ActorType::reconcile(self, pass, state.downcast_mut().expect("this type made the state")))
    }

    fn keeps_crashing<'a>(&'a self, crash: &'a Crash) -> BoxFuture<'a, anyhow::Result<()>> {
        Box::pin(ActorType::keeps_crashing(self, crash))
    }
}
