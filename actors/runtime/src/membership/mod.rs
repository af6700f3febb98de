//! This replica among the others: its Lease, and its shards. Kubernetes is the only consensus.
//!
//! ```text
//! Lease sower.NAME      one for each replica, renewed by it. Whoever sees it unchanged for its whole
//!                       duration deletes it, by compare-and-swap, and then it cannot be renewed.
//! Lease sower-shards    who has each shard, and under which epoch. A shard changes hands, by
//!                       compare-and-swap, once its holder has drained it or has no Lease.
//! ```

mod actor;
mod balance;
mod fence;
mod members;
mod owned_shards;
mod presence;
mod replica_lease;
mod shard_table;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, anyhow, bail, ensure};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client, Config};
use parking_lot::Mutex;
use tokio::sync::watch;

pub use self::{fence::Fence, presence::Presence};
use self::{members::Members, owned_shards::OwnedShards};
pub use crate::membership::replica_lease::{Peer, Role};
use crate::{
    Cause, Family, Scope, Supervised,
    freshness::Freshness,
    shards::{Shards, shard_of},
};

/// How a process takes part.
pub struct Replica {
    /// The cluster that holds the Leases.
    pub hub: Config,
    /// Their namespace, which must exist.
    pub namespace: String,
    /// A DNS name. A process that starts under the name of another takes its place at once.
    pub name: String,
    /// Replicas with the same worker name share one set of shards. It is a label value.
    pub worker: String,
    /// Where others reach its [`Mesh`](crate::Mesh).
    pub address: String,
    /// How long its Lease lasts.
    pub lease: Duration,
    /// It is open while the Lease holds.
    pub fence: Fence,
    /// The keys to spread evenly, or `None` while this replica is not fit to take more.
    pub load: Box<dyn Fn() -> Option<Vec<String>> + Send + Sync>,
}

/// A replica's view of the others.
#[derive(Clone)]
pub struct Membership(Arc<MembershipState>);

struct MembershipState {
    replica: Replica,
    leases: Api<Lease>,
    family: Family,
    shards: Arc<Shards>,
    freshness: Arc<Freshness>,
    owned_shards: Mutex<OwnedShards>,
    members: watch::Sender<Members>,
    member_state: watch::Sender<MemberState>,
    is_leaving: AtomicBool,
}

#[derive(Clone, PartialEq, Eq)]
enum MemberState {
    Joining,
    Member,
    Left,
    /// With the reason.
    Ousted(String),
}

/// Runs the membership actor apart from all others, so that no load can hold up a renewal.
pub(crate) struct Thread {
    _actor: Option<Supervised>,
    runtime: Option<tokio::runtime::Runtime>,
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(tokio::runtime::Runtime::shutdown_background);
    }
}

impl Membership {
    pub(crate) async fn join(
        scope: Scope,
        replica: Replica,
        shards: Arc<Shards>,
        freshness: Arc<Freshness>,
    ) -> anyhow::Result<(Self, Thread)> {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).thread_name("membership").enable_all().build()?;
        let started = runtime.spawn(async move {
            // Connections of its own, and no retries that could outlast the Lease.
            let mut config = replica.hub.clone();
            config.default_retry = false;
            let client = Client::try_from(config)?;
            let this = Self(Arc::new(MembershipState {
                leases: Api::namespaced(client, &replica.namespace),
                replica,
                family: Family::default(),
                shards,
                freshness,
                owned_shards: Mutex::default(),
                members: watch::Sender::default(),
                member_state: watch::Sender::new(MemberState::Joining),
                is_leaving: AtomicBool::new(false),
            }));
            let actor = scope.spawn(&this.0.family, actor::Member(this.0.clone())).await?;
            anyhow::Ok((this, actor))
        });
        let mut thread = Thread { _actor: None, runtime: Some(runtime) };
        let (this, actor) = started.await??;
        thread = Thread { _actor: Some(actor), runtime: thread.runtime.take() };
        this.look();
        if let MemberState::Ousted(why) = this.until(|member| *member != MemberState::Joining).await {
            bail!("{why}");
        }
        Ok((this, thread))
    }

    /// Has it look at the Leases and at the load now.
    pub fn look(&self) {
        self.0.wake();
    }

    /// The name of this replica's Lease.
    pub fn id(&self) -> String {
        members::lease_name(&self.0.replica.worker, &self.0.replica.name)
    }

    /// Every replica that has a Lease, this one included.
    pub fn peers(&self) -> Vec<Peer> {
        self.0.members.borrow().replica_leases.iter().map(|it| it.peer.clone()).collect()
    }

    /// The replica of `worker` that has the shard of `key`, as far as is known here.
    pub fn owner(&self, worker: &str, key: &str) -> Option<Peer> {
        let members = self.0.members.borrow();
        let grant = members.tables.get(worker)?.0.0[shard_of(key)].as_ref()?;
        members.replica_leases.iter().find(|lease| lease.holder == grant.holder).map(|it| it.peer.clone())
    }

    /// How many shards this replica holds.
    pub fn shards(&self) -> usize {
        self.0.owned_shards.lock().count()
    }

    /// Asks the hub whether this replica still has the shard of `key`, under `epoch`.
    pub async fn confirm(&self, key: &str, epoch: u64) -> anyhow::Result<()> {
        let Replica { name, worker, .. } = &self.0.replica;
        let lease = self.0.ask(self.0.leases.get(&members::table_name(worker))).await?;
        let grant =
            members::table_in(&lease.context("the shards' Lease is gone")?).0.swap_remove(shard_of(key));
        let holds = grant.is_some_and(|grant| grant.replica == *name && grant.epoch == epoch);
        if !holds {
            self.look();
        }
        ensure!(holds, "this replica no longer has the shard of {key}");
        Ok(())
    }

    /// It changes each time that the Leases have been read.
    pub(crate) fn changes(&self) -> watch::Receiver<impl Send + Sync + use<>> {
        self.0.members.subscribe()
    }

    pub(crate) fn leave(&self) {
        self.0.is_leaving.store(true, Ordering::SeqCst);
        // Including those that are granted and not served yet.
        self.0.owned_shards.lock().shard_leases().iter().for_each(crate::shard_lease::ShardLease::close);
        self.look();
    }

    pub(crate) async fn left(&self) {
        self.look();
        self.until(|member| !matches!(member, MemberState::Member)).await;
    }

    pub(crate) async fn lease_taken(&self) -> anyhow::Error {
        match self.until(|member| matches!(member, MemberState::Ousted(_))).await {
            MemberState::Ousted(why) => anyhow!(why),
            _ => anyhow!("this replica has left"),
        }
    }

    async fn until(&self, is_reached: impl FnMut(&MemberState) -> bool) -> MemberState {
        self.0.member_state.subscribe().wait_for(is_reached).await.map_or(MemberState::Left, |it| it.clone())
    }
}

impl MembershipState {
    fn wake(&self) {
        self.family.wake(&self.replica.name, &Cause::untraced("something changed"));
    }

    /// Gives `None` if what the request was based on has changed or gone.
    async fn ask<T>(&self, request: impl Future<Output = kube::Result<T>>) -> anyhow::Result<Option<T>> {
        let (patience, namespace) = (self.replica.lease * 3 / 10, &self.replica.namespace);
        let answer = tokio::time::timeout(patience, request).await;
        crate::metrics::lease_timeouts(answer.is_err().into());
        let why = match answer {
            Ok(Ok(answer)) => return Ok(Some(answer)),
            // A webhook's 409 is no lost race, and would come again.
            Ok(Err(kube::Error::Api(status)))
                if matches!(status.code, 404 | 409) && !status.message.starts_with("admission webhook ") =>
            {
                return Ok(None);
            }
            Ok(Err(kube::Error::Api(status))) => format!("{} ({})", status.message, status.code),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer within {patience:?}"),
        };
        bail!("cannot keep the Leases in {namespace}: {why}")
    }
}
