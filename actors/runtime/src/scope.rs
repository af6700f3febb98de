//! Starting actors below another.

use std::{sync::Arc, time::Duration};

use ractor::{Actor, ActorCell, ActorProcessingErr, SupervisionEvent};
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use crate::{ActorType, Family, Feed, parent::Parent};

/// A place in the supervision tree. What is started here ends with the actor that owns the scope.
#[derive(Clone)]
pub struct Scope {
    owner: ActorCell,
    shutdown: Shutdown,
}

/// Ends an actor, and all below it, when dropped.
#[must_use = "dropping it ends the actor"]
pub struct Supervised(ActorCell);

impl Drop for Supervised {
    fn drop(&mut self) {
        self.0.kill();
    }
}

impl Scope {
    pub(crate) fn new(owner: ActorCell, shutdown: Shutdown) -> Self {
        Self { owner, shutdown }
    }

    /// Starts the parent of `family`, whose children are of `actor_type`.
    pub async fn spawn<T: ActorType>(&self, family: &Family, actor_type: T) -> anyhow::Result<Supervised> {
        let (family, shutdown) = (family.clone(), self.shutdown.clone());
        self.link(Parent { actor_type: Arc::new(actor_type), family, shutdown }, ()).await
    }

    /// Starts an actor that hands each event of its watches to `observe`, one at a time.
    ///
    /// A panic in `observe` has lost an event, so it restarts the scope's owner, which lists afresh.
    pub async fn feed<E: Send + 'static>(
        &self,
        observe: impl FnMut(E) + Send + 'static,
    ) -> anyhow::Result<Feed<E>> {
        Feed::start(self, Box::new(observe)).await
    }

    /// Whether the runtime is draining. A pass that has waited for its turn should not begin long work.
    pub fn is_stopping(&self) -> bool {
        self.shutdown.passes.is_closed()
    }

    pub(crate) async fn link<A: Actor>(&self, actor: A, with: A::Arguments) -> anyhow::Result<Supervised> {
        let (actor, _) = Actor::spawn_linked(None, actor, with, self.owner.clone()).await?;
        Ok(Supervised(actor.get_cell()))
    }
}

impl Supervised {
    pub(crate) fn cell(&self) -> &ActorCell {
        &self.0
    }
}

/// Counts the passes in flight, so that a stop can wait for them.
#[derive(Clone, Default)]
pub(crate) struct Shutdown {
    passes: TaskTracker,
}

impl Shutdown {
    /// A token to hold during a pass, or `None` once draining has begun.
    pub(crate) fn admit(&self) -> Option<TaskTrackerToken> {
        // Counted before the check, or a drain could slip between the two.
        Some(self.passes.token()).filter(|_| !self.passes.is_closed())
    }

    pub(crate) async fn drain(&self, deadline: Duration) -> bool {
        self.passes.close();
        tokio::time::timeout(deadline, self.passes.wait()).await.is_ok()
    }
}

/// Fails with an actor below. ractor's default would also stop on a clean exit.
pub(crate) fn escalate(event: SupervisionEvent) -> Result<(), ActorProcessingErr> {
    match event {
        SupervisionEvent::ActorFailed(_, error) => Err(error),
        _ => Ok(()),
    }
}
