//! Starting actors below another.

use ractor::{Actor, ActorCell, ActorProcessingErr, SupervisionEvent};

use crate::{family::ChildFamilies, shard_lease::ShardLease};

/// A place in the supervision tree. What is started here ends with the actor that owns the scope.
#[derive(Clone)]
pub struct Scope {
    pub(crate) owner: ActorCell,
    pub(crate) shard_lease: ShardLease,
    pub(crate) nested: ChildFamilies,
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
    /// Whether the runtime is draining, or the shard moving. A pass that has waited for its permit should
    /// not begin long work.
    pub fn is_stopping(&self) -> bool {
        self.shard_lease.is_closed()
    }

    /// Resolves once it [is stopping](Self::is_stopping). Work that only reads should not hold up a handover.
    pub async fn stopping(&self) {
        self.shard_lease.closed().await;
    }

    /// Grows each time that the actor's shard is given to a replica. It is 0 outside of shards.
    #[doc(hidden)]
    pub fn epoch(&self) -> u64 {
        self.shard_lease.epoch()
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

/// Fails with an actor below. ractor's default would also stop on a clean exit.
pub(crate) fn escalate(event: SupervisionEvent) -> Result<(), ActorProcessingErr> {
    match event {
        SupervisionEvent::ActorFailed(_, error) => Err(error),
        _ => Ok(()),
    }
}
