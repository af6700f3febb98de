//! The top of the supervision tree.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{anyhow, ensure};
use parking_lot::Mutex;
use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};

use crate::{
    ActorType, Branch, Family, Membership, Pruning, Replica, Scope, Supervised,
    family::ChildFamilies,
    freshness::Freshness,
    membership::Thread,
    scope::escalate,
    shard_lease::ShardLease,
    shards::{Sharding, Shards},
};

/// After the last pass, for handing over what is left and deleting the Lease.
const FAREWELL: Duration = Duration::from_secs(3);

/// Owns every actor. Dropping it ends them at once; [`Runtime::drain`] lets them finish first.
pub struct Runtime {
    root: Scope,
    shards: Arc<Shards>,
    freshness: Arc<Freshness>,
    parents: Mutex<Vec<Supervised>>,
    joined: OnceLock<(Membership, Thread)>,
}

impl Runtime {
    /// Starts the root actor. Until it joins others, it serves every key.
    pub async fn start() -> anyhow::Result<Self> {
        let ((root, _), freshness) = (Actor::spawn(None, Root, ()).await?, Arc::<Freshness>::default());
        let shard_lease = ShardLease::feeding(freshness.clone());
        Ok(Self {
            root: Scope { owner: root.get_cell(), shard_lease, nested: ChildFamilies::default() },
            shards: Arc::new(Shards::all()),
            freshness,
            parents: Mutex::default(),
            joined: OnceLock::new(),
        })
    }

    /// Takes a Lease, and from then on serves only the shards that this replica is given.
    pub async fn join(&self, replica: Replica) -> anyhow::Result<Membership> {
        ensure!(self.joined.get().is_none(), "this runtime has joined already");
        self.shards.revoke(&self.shards.shard_leases());
        // It must go on renewing while all others drain.
        let scope = Scope { shard_lease: ShardLease::default(), ..self.root.clone() };
        let joined = Membership::join(scope, replica, self.shards.clone(), self.freshness.clone()).await?;
        Ok(self.joined.get_or_init(|| joined).0.clone())
    }

    /// Runs `family` with actors of `actor_type`, each on the replica that has its key's shard.
    pub async fn register<T: ActorType>(&self, family: &Family, actor_type: T) -> anyhow::Result<()> {
        self.shards.govern(family);
        let parent =
            self.root.spawn_in(Sharding::Sharded(self.shards.clone()), family, Arc::new(actor_type)).await?;
        self.parents.lock().push(parent);
        Ok(())
    }

    /// Runs `family` on every replica, as suits an actor that watches for all others or serves a port.
    /// A replica begins on a shard only once the watches of such actors have caught up with their servers.
    pub async fn register_local<T: ActorType>(&self, family: &Family, actor_type: T) -> anyhow::Result<()> {
        let parent = self.root.spawn(family, actor_type).await?;
        self.parents.lock().push(parent);
        Ok(())
    }

    /// A way to list the actors that are alive on this replica.
    pub fn inspector(&self) -> impl Fn(Pruning<'_>) -> Vec<Branch> + Send + Sync + use<> {
        let nested = self.root.nested.clone();
        move |Pruning { key, each, mut all }| nested.branches(key, each, &mut all)
    }

    /// Resolves if it cannot go on: another process has taken its Lease, or the root actor has ended.
    pub async fn failed(&self) -> anyhow::Error {
        let lease_taken = async {
            match self.joined.get() {
                Some((membership, _)) => membership.lease_taken().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            why = lease_taken => why,
            _ = self.root.owner.wait(None) => anyhow!("the root actor has stopped, which is a bug"),
        }
    }

    /// Begins no more passes, waits up to `deadline` for those in flight, and ends every actor. Each shard
    /// is handed over as soon as its own passes have ended. Returns whether they all did; if not, the
    /// Lease is left to run out, as a write may still be on its way.
    pub async fn drain(self, deadline: Duration) -> bool {
        let membership = self.joined.get().map(|it| &it.0);
        membership.inspect(|it| it.leave());
        let all: Vec<_> =
            self.shards.shard_leases().into_iter().chain([self.root.shard_lease.clone()]).collect();
        all.iter().for_each(ShardLease::close);
        let drained = futures::future::join_all(all.iter().map(ShardLease::drained));
        let finished = tokio::time::timeout(deadline, drained).await.is_ok();
        if let Some(membership) = membership.filter(|_| finished) {
            let _ = tokio::time::timeout(FAREWELL, membership.left()).await;
        }
        finished
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        // First, or it would take passes that were killed for ones that have ended, and hand their shards over.
        drop(self.joined.take());
        self.root.owner.kill();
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
