//! The actor that renews the Lease, and takes and gives shards. Each round begins with a list.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, PostParams, Preconditions},
    runtime::watcher,
};
use parking_lot::Mutex;
use tokio::{task::JoinSet, time::Instant};

use super::{MemberState, MembershipState, Role, balance, fence::Term, members, members::Members};
use crate::{
    ActorType, Change, Feed, Next, Pass, Watch,
    membership::replica_lease::ReplicaLease,
    shard_lease::ShardLease,
    shards::{SHARDS, shard_of},
};

/// The Lease is renewed this many times in its duration.
const RENEWALS: u32 = 5;

pub(super) struct Member(pub(super) Arc<MembershipState>);

#[derive(Default)]
pub(super) struct State {
    /// Empty until a Lease is asked for.
    holder: String,
    /// Whether a Lease has been seen with that holder.
    has_lease: bool,
    renewals: Arc<Mutex<ObservedRenewals>>,
    watch: Option<(Feed<Change<Lease>>, Watch)>,
    tasks: JoinSet<()>,
}

/// By name: the version of each Lease, and when it was first seen here. Clocks are never compared.
#[derive(Default)]
struct ObservedRenewals(HashMap<String, (Option<String>, Instant)>);

impl ObservedRenewals {
    /// For how long `lease` has been as it is.
    fn note(&mut self, lease: &Lease) -> Duration {
        let new = (lease.resource_version(), Instant::now());
        let seen = self.0.entry(lease.name_any()).or_insert_with(|| new.clone());
        if seen.0 != new.0 {
            *seen = new;
        }
        seen.1.elapsed()
    }
}

impl ActorType for Member {
    const NAME: &str = "membership";
    const IS_QUIET: bool = true;
    type State = State;

    async fn reconcile(&self, pass: &Pass, state: &mut State) -> anyhow::Result<Next> {
        let (shared, member_state) = (&self.0, self.0.member_state.borrow().clone());
        if !matches!(member_state, MemberState::Joining | MemberState::Member) {
            return Ok(Next::Stop);
        }
        if state.watch.is_none() {
            self.begin(pass, state).await?;
        }
        while state.tasks.try_join_next().is_some() {}
        let pause = shared.replica.lease / RENEWALS;
        Ok(Next::After(match self.round(state).await {
            Ok(Some(next_in)) => {
                next_in.min(pause.saturating_sub(shared.replica.fence.term().map_or(pause, Term::age)))
            }
            // Another replica wrote first.
            Ok(None) => Duration::from_millis(fastrand::u64(5..50)),
            Err(error) if member_state == MemberState::Joining => {
                shared.member_state.send_replace(MemberState::Ousted(format!("{error:#}")));
                pause
            }
            // No backoff: the Lease would run out.
            Err(error) => {
                tracing::warn!("{error:#}");
                pause / 2
            }
        }))
    }
}

impl Member {
    async fn begin(&self, pass: &Pass, state: &mut State) -> anyhow::Result<()> {
        let (shared, renewals) = (self.0.clone(), state.renewals.clone());
        state.tasks.spawn(async move {
            loop {
                shared.replica.fence.lapsed().await;
                tracing::warn!(
                    "this replica's Lease has run out, so it serves nothing until it has one again"
                );
                shared.shards.revoke(&shared.owned_shards.lock().shard_leases());
                // The others may have been as cut off as this one.
                renewals.lock().0.clear();
            }
        });
        let (shared, renewals, mut said) = (self.0.clone(), state.renewals.clone(), HashMap::new());
        let observe = move |change: Change<Lease>| {
            let is_changed = match change {
                Change::Applied(crate::Decoded(Ok(lease))) => {
                    renewals.lock().note(&lease);
                    let says = (
                        lease.spec.as_ref().and_then(|it| it.holder_identity.clone()),
                        lease.annotations().clone(),
                    );
                    said.insert(lease.name_any(), says.clone()) != Some(says)
                }
                Change::Deleted(lease) => said.remove(&lease.name.unwrap_or_default()).is_some(),
                _ => false,
            };
            if is_changed {
                shared.wake();
            }
        };
        let feed = pass.scope().feed(observe).await?;
        let api = Api::namespaced(self.0.leases.clone().into_client(), &self.0.replica.namespace);
        let watch = feed.watch(api, watcher::Config::default().labels(members::KIND), |change| change);
        state.watch = Some((feed, watch));
        Ok(())
    }

    /// Gives the time until a Lease may run out, or `None` if a write has lost a race.
    async fn round(&self, state: &mut State) -> anyhow::Result<Option<Duration>> {
        let shared = &self.0;
        let Some(listed) =
            shared.ask(crate::list_all(&shared.leases, ListParams::default().labels(members::KIND))).await?
        else {
            anyhow::bail!("the hub does not serve Leases");
        };
        let (mut members, load) = (Members::new(listed), (shared.replica.load)());
        let role = match load {
            _ if shared.is_leaving.load(Ordering::SeqCst) => Role::Leaving,
            Some(_) => Role::Ready,
            None => Role::Waiting,
        };
        let next_in = async {
            if !self.renew_lease(state, &mut members, role).await? {
                return Ok(None);
            }
            let next_in = self.expel(state, &mut members).await?;
            let has_shared = self.share(state, &mut members, role, load).await?;
            anyhow::Ok(has_shared.then_some(next_in))
        };
        let next_in = next_in.await;
        shared.members.send_replace(members);
        next_in
    }

    /// Takes or renews the Lease. Returns whether this replica has it.
    async fn renew_lease(
        &self,
        state: &mut State,
        members: &mut Members,
        role: Role,
    ) -> anyhow::Result<bool> {
        let (shared, replica) = (&self.0, &self.0.replica);
        let id = members::lease_name(&replica.worker, &replica.name);
        let replica_lease = members.replica_leases.iter().find(|lease| lease.peer.id == id);
        let is_own = replica_lease.is_some_and(|lease| lease.holder == state.holder);
        if !is_own && (state.has_lease || state.holder.is_empty()) {
            replica.fence.set(None);
            let all = shared.owned_shards.lock().shard_leases();
            self.end(&all).await;
            if state.has_lease && replica_lease.is_some() {
                let why =
                    format!("another process has taken the Lease {id}; give each replica a name of its own");
                shared.member_state.send_replace(MemberState::Ousted(why));
                return Ok(false);
            }
            if state.has_lease {
                tracing::warn!("this replica's Lease was deleted, so it joins anew");
            }
            (state.holder, state.has_lease) = (format!("{}_{:016x}", replica.name, fastrand::u64(..)), false);
        }
        let is_fresh = replica.fence.term().is_some_and(|term| term.age() < replica.lease / RENEWALS);
        if is_own && is_fresh && replica_lease.is_some_and(|lease| lease.peer.role == role) {
            return Ok(true);
        }
        let term = Term::from_now(replica.lease);
        let Some(written) =
            self.write(&members::renewed_lease(replica_lease, replica, &state.holder, role)).await?
        else {
            return Ok(false);
        };
        members.put(written);
        state.has_lease = true;
        replica.fence.set(Some(term));
        Ok(true)
    }

    /// Deletes the Leases that have run out. Gives the time until the next may.
    async fn expel(&self, state: &State, members: &mut Members) -> anyhow::Result<Duration> {
        let mut next_in = Duration::MAX;
        state
            .renewals
            .lock()
            .0
            .retain(|name, _| members.replica_leases.iter().any(|lease| lease.peer.id == *name));
        for replica_lease in
            members.replica_leases.clone().iter().filter(|lease| lease.holder != state.holder)
        {
            let left = replica_lease.length.saturating_sub(state.renewals.lock().note(&replica_lease.lease));
            if !left.is_zero() {
                next_in = next_in.min(left);
            } else if self.delete(replica_lease).await? {
                tracing::warn!(replica = replica_lease.peer.name, "a replica's Lease has run out");
                members.replica_leases.retain(|lease| lease.peer.id != replica_lease.peer.id);
            }
        }
        Ok(next_in)
    }

    /// Brings the table, and what this replica serves, closer to an even spread. Returns whether no race was lost.
    async fn share(
        &self,
        state: &mut State,
        members: &mut Members,
        role: Role,
        load: Option<Vec<String>>,
    ) -> anyhow::Result<bool> {
        let (shared, worker) = (&self.0, &self.0.replica.worker);
        let table = members.table(worker);
        let replica_leases: Vec<_> =
            members.replica_leases.iter().filter(|lease| lease.peer.worker == *worker).collect();
        let role_of = |replica_lease: &&ReplicaLease| match replica_lease.peer.role {
            // It may be dead, so it is given nothing.
            Role::Ready if state.renewals.lock().note(&replica_lease.lease) > replica_lease.length / 2 => {
                Role::Waiting
            }
            role => role,
        };
        let mut weights = [0; SHARDS];
        load.iter().flatten().for_each(|key| weights[shard_of(key)] += 1);
        let targets = balance::targets(
            &table.owners(&replica_leases),
            &replica_leases.iter().map(role_of).collect::<Vec<_>>(),
            &weights,
        );
        let own = replica_leases.iter().position(|lease| lease.holder == state.holder);

        self.follow(state, &table).await;
        let closed = shared.owned_shards.lock().close(|shard| targets[shard] == own);
        for shard_lease in closed.into_iter().filter(|it| !it.is_drained()) {
            let shared = shared.clone();
            state.tasks.spawn(async move {
                shard_lease.drained().await;
                shared.wake();
            });
        }
        let next = {
            let mut owned_shards = shared.owned_shards.lock();
            if role != Role::Leaving {
                owned_shards.revoke_slow(&shared.shards, shared.replica.lease);
            }
            let now = Timestamp::now().as_millisecond().unsigned_abs();
            table.next(&replica_leases, &targets, |shard, grant| owned_shards.is_released(shard, grant), now)
        };
        let replica_lease = own.map(|replica| replica_leases[replica].clone());
        if next != table {
            let Some(written) = self.write(&members.table_lease(worker, &next)).await? else {
                return Ok(false);
            };
            members.put(written);
            self.follow(state, &next).await;
        }
        shared
            .member_state
            .send_if_modified(|member| std::mem::replace(member, MemberState::Member) != MemberState::Member);
        if let Some(replica_lease) = replica_lease
            .filter(|_| role == Role::Leaving && shared.owned_shards.lock().shard_leases().is_empty())
        {
            if !self.delete(&replica_lease).await? {
                return Ok(false);
            }
            shared.replica.fence.set(None);
            shared.member_state.send_replace(MemberState::Left);
        }
        Ok(true)
    }

    /// Serves what `table` grants to this replica, and nothing else.
    async fn follow(&self, state: &mut State, table: &super::shard_table::ShardTable) {
        let shared = self.0.clone();
        let lost = shared.owned_shards.lock().lose(table);
        self.end(&lost).await;
        let gained = shared.owned_shards.lock().gain(table, &state.holder);
        if !lost.is_empty() || !gained.is_empty() {
            tracing::info!(gained = gained.len(), lost = lost.len(), "shards changed hands");
        }
        if shared.is_leaving.load(Ordering::SeqCst) {
            gained.iter().map(|it| &it.1).for_each(ShardLease::close);
        } else if !gained.is_empty() {
            state.tasks.spawn(async move {
                shared.freshness.caught_up().await;
                shared.shards.serve(&gained);
            });
        }
    }

    async fn end(&self, shard_leases: &[ShardLease]) {
        self.0.shards.revoke(shard_leases);
        join_all(shard_leases.iter().map(ShardLease::drained)).await;
    }

    async fn write(&self, lease: &Lease) -> anyhow::Result<Option<Lease>> {
        let (shared, params) = (&self.0, PostParams::default());
        match lease.metadata.resource_version {
            // With its UID in it, this never creates one.
            Some(_) => shared.ask(shared.leases.replace(&lease.name_any(), &params, lease)).await,
            None => shared.ask(shared.leases.create(&params, lease)).await,
        }
    }

    /// Returns whether it was still as it was listed.
    async fn delete(&self, replica_lease: &ReplicaLease) -> anyhow::Result<bool> {
        let unchanged = Preconditions {
            uid: replica_lease.lease.uid(),
            resource_version: replica_lease.lease.resource_version(),
        };
        let params = DeleteParams::default().preconditions(unchanged);
        Ok(self.0.ask(self.0.leases.delete(&replica_lease.peer.id, &params)).await?.is_some())
    }
}
