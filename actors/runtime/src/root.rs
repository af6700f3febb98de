//! The top of the supervision tree.

use std::time::Duration;

use parking_lot::Mutex;
use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};

use crate::{
    ActorType, Family, Scope, Supervised,
    scope::{Shutdown, escalate},
};

/// Owns every actor. Dropping it ends them at once; [`Runtime::drain`] lets them finish first.
pub struct Runtime {
    root: ActorRef<()>,
    shutdown: Shutdown,
    parents: Mutex<Vec<Supervised>>,
}

impl Runtime {
    /// Starts the root actor.
    pub async fn start() -> anyhow::Result<Self> {
        let (root, _) = Actor::spawn(None, Root, ()).await?;
        Ok(Self { root, shutdown: Shutdown::default(), parents: Mutex::default() })
    }

    /// Runs `family` with actors of `actor_type`, for as long as the runtime lives.
    pub async fn register<T: ActorType>(&self, family: &Family, actor_type: T) -> anyhow::Result<()> {
        let scope = Scope::new(self.root.get_cell(), self.shutdown.clone());
        let parent = scope.spawn(family, actor_type).await?;
        self.parents.lock().push(parent);
        Ok(())
    }

    /// Resolves if the root ends by itself, which only a fault in the runtime can cause.
    pub async fn failed(&self) {
        let _ = self.root.wait(None).await;
    }

    /// Begins no more passes, waits up to `deadline` for those in flight, and ends every actor.
    /// Returns whether they all finished.
    pub async fn drain(self, deadline: Duration) -> bool {
        self.shutdown.drain(deadline).await
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.root.kill();
    }
}

struct Root;

impl Actor for Root {
    type Msg = ();
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<()>, (): ()) -> Result<(), ActorProcessingErr> {
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<()>,
        event: SupervisionEvent,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        escalate(event)
    }
}
