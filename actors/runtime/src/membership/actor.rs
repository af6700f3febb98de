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

use super::{Role, Shared, Standing, balance, fence::Term, roster, roster::Roster};
use crate::{
    ActorType, Change, Feed, Next, Pass, Watch,
    membership::seat::Seat,
    shards::{SHARDS, shard_of},
    tenure::Tenure,
};

/// The Lease is renewed this many times in its duration.
const RENEWALS: u32 = 5;

pub(super) struct Member(pub(super) Arc<Shared>);

#[derive(Default)]
pub(super) struct State {
    /// Empty until a Lease is asked for.
    holder: String,
    /// Whether a Lease has been seen with that holder.
    is_seated: bool,
    sightings: Arc<Mutex<Sightings>>,
    watch: Option<(Feed<Change<Lease>>, Watch)>,
    tasks: JoinSet<()>,
}

/// By name: the version of each Lease, and when it was first seen here. Clocks are never compared.
#[derive(Default)]
struct Sightings(HashMap<String, (Option<String>, Instant)>);

impl Sightings {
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
        let (shared, standing) = (&self.0, self.0.standing.borrow().clone());
        if !matches!(standing, Standing::Joining | Standing::Member) {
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
            Err(error) if standing == Standing::Joining => {
                shared.standing.send_replace(Standing::Ousted(format!("{error:#}")));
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
        let (shared, sightings) = (self.0.clone(), state.sightings.clone());
        state.tasks.spawn(async move {
            loop {
                shared.replica.fence.lapsed().await;
                tracing::warn!(
                    "this replica's Lease has run out, so it serves nothing until it has one again"
                );
                shared.shards.cut(&shared.holdings.lock().tenures());
                // The others may have been as cut off as this one.
                sightings.lock().0.clear();
            }
        });
        let (shared, sightings, mut said) = (self.0.clone(), state.sightings.clone(), HashMap::new());
        let observe = move |change: Change<Lease>| {
            let is_news = match change {
                Change::Applied(crate::Decoded(Ok(lease))) => {
                    sightings.lock().note(&lease);
                    let says = (
                        lease.spec.as_ref().and_then(|it| it.holder_identity.clone()),
                        lease.annotations().clone(),
                    );
                    said.insert(lease.name_any(), says.clone()) != Some(says)
                }
                Change::Deleted(lease) => said.remove(&lease.name.unwrap_or_default()).is_some(),
                _ => false,
            };
            if is_news {
                shared.wake();
            }
        };
        let feed = pass.scope().feed(observe).await?;
        let api = Api::namespaced(self.0.leases.clone().into_client(), &self.0.replica.namespace);
        let watch = feed.watch(api, watcher::Config::default().labels(roster::KIND), |change| change);
        state.watch = Some((feed, watch));
        Ok(())
    }

    /// Gives the time until a Lease may run out, or `None` if a write has lost a race.
    async fn round(&self, state: &mut State) -> anyhow::Result<Option<Duration>> {
        let shared = &self.0;
        let Some(listed) =
            shared.ask(shared.leases.list(&ListParams::default().labels(roster::KIND))).await?
        else {
            anyhow::bail!("the hub does not serve Leases");
        };
        let (mut roster, load) = (Roster::new(listed.items), (shared.replica.load)());
        let role = match load {
            _ if shared.is_leaving.load(Ordering::SeqCst) => Role::Leaving,
            Some(_) => Role::Ready,
            None => Role::Waiting,
        };
        let next_in = async {
            if !self.keep_seat(state, &mut roster, role).await? {
                return Ok(None);
            }
            let next_in = self.expel(state, &mut roster).await?;
            let has_shared = self.share(state, &mut roster, role, load).await?;
            anyhow::Ok(has_shared.then_some(next_in))
        };
        let next_in = next_in.await;
        shared.roster.send_replace(roster);
        next_in
    }

    /// Takes or renews the Lease. Returns whether this replica has it.
    async fn keep_seat(&self, state: &mut State, roster: &mut Roster, role: Role) -> anyhow::Result<bool> {
        let (shared, replica) = (&self.0, &self.0.replica);
        let id = roster::seat_name(&replica.worker, &replica.name);
        let seat = roster.seats.iter().find(|it| it.peer.id == id);
        let is_own = seat.is_some_and(|it| it.holder == state.holder);
        if !is_own && (state.is_seated || state.holder.is_empty()) {
            replica.fence.set(None);
            let all = shared.holdings.lock().tenures();
            self.end(&all).await;
            if state.is_seated && seat.is_some() {
                let why =
                    format!("another process has taken the Lease {id}; give each replica a name of its own");
                shared.standing.send_replace(Standing::Ousted(why));
                return Ok(false);
            }
            if state.is_seated {
                tracing::warn!("this replica's Lease was deleted, so it joins anew");
            }
            (state.holder, state.is_seated) = (format!("{}_{:016x}", replica.name, fastrand::u64(..)), false);
        }
        let is_fresh = replica.fence.term().is_some_and(|it| it.age() < replica.lease / RENEWALS);
        if is_own && is_fresh && seat.is_some_and(|it| it.peer.role == role) {
            return Ok(true);
        }
        let term = Term::from_now(replica.lease);
        let Some(written) = self.write(&roster::seat_lease(seat, replica, &state.holder, role)).await? else {
            return Ok(false);
        };
        roster.put(written);
        state.is_seated = true;
        replica.fence.set(Some(term));
        Ok(true)
    }

    /// Deletes the Leases that have run out. Gives the time until the next may.
    async fn expel(&self, state: &State, roster: &mut Roster) -> anyhow::Result<Duration> {
        let mut next_in = Duration::MAX;
        state.sightings.lock().0.retain(|name, _| roster.seats.iter().any(|it| it.peer.id == *name));
        for seat in roster.seats.clone().iter().filter(|it| it.holder != state.holder) {
            let left = seat.length.saturating_sub(state.sightings.lock().note(&seat.lease));
            if !left.is_zero() {
                next_in = next_in.min(left);
            } else if self.delete(seat).await? {
                tracing::warn!(replica = seat.peer.name, "a replica's Lease has run out");
                roster.seats.retain(|it| it.peer.id != seat.peer.id);
            }
        }
        Ok(next_in)
    }

    /// Brings the table, and what this replica serves, closer to an even spread. Returns whether no race was lost.
    async fn share(
        &self,
        state: &mut State,
        roster: &mut Roster,
        role: Role,
        load: Option<Vec<String>>,
    ) -> anyhow::Result<bool> {
        let (shared, worker) = (&self.0, &self.0.replica.worker);
        let table = roster.table(worker);
        let seats: Vec<_> = roster.seats.iter().filter(|it| it.peer.worker == *worker).collect();
        let role_of = |seat: &&Seat| match seat.peer.role {
            // It may be dead, so it is given nothing.
            Role::Ready if state.sightings.lock().note(&seat.lease) > seat.length / 2 => Role::Waiting,
            role => role,
        };
        let mut weights = [0; SHARDS];
        load.iter().flatten().for_each(|key| weights[shard_of(key)] += 1);
        let targets =
            balance::targets(&table.owners(&seats), &seats.iter().map(role_of).collect::<Vec<_>>(), &weights);
        let own = seats.iter().position(|it| it.holder == state.holder);

        self.follow(state, &table).await;
        let closed = shared.holdings.lock().close(|shard| targets[shard] == own);
        for tenure in closed.into_iter().filter(|it| !it.is_drained()) {
            let shared = shared.clone();
            state.tasks.spawn(async move {
                tenure.drained().await;
                shared.wake();
            });
        }
        let next = {
            let mut holdings = shared.holdings.lock();
            if role != Role::Leaving {
                holdings.cut_slow(&shared.shards, shared.replica.lease);
            }
            let now = Timestamp::now().as_millisecond().unsigned_abs();
            table.next(&seats, &targets, |shard, grant| holdings.is_released(shard, grant), now)
        };
        let seat = own.map(|it| seats[it].clone());
        if next != table {
            let Some(written) = self.write(&roster.table_lease(worker, &next)).await? else {
                return Ok(false);
            };
            roster.put(written);
            self.follow(state, &next).await;
        }
        shared.standing.send_if_modified(|it| std::mem::replace(it, Standing::Member) != Standing::Member);
        if let Some(seat) =
            seat.filter(|_| role == Role::Leaving && shared.holdings.lock().tenures().is_empty())
        {
            if !self.delete(&seat).await? {
                return Ok(false);
            }
            shared.replica.fence.set(None);
            shared.standing.send_replace(Standing::Left);
        }
        Ok(true)
    }

    /// Serves what `table` grants to this replica, and nothing else.
    async fn follow(&self, state: &mut State, table: &super::table::Table) {
        let shared = self.0.clone();
        let lost = shared.holdings.lock().lose(table);
        self.end(&lost).await;
        let gained = shared.holdings.lock().gain(table, &state.holder);
        if !lost.is_empty() || !gained.is_empty() {
            tracing::info!(gained = gained.len(), lost = lost.len(), "shards changed hands");
        }
        if shared.is_leaving.load(Ordering::SeqCst) {
            gained.iter().map(|it| &it.1).for_each(Tenure::close);
        } else if !gained.is_empty() {
            state.tasks.spawn(async move {
                shared.freshness.caught_up().await;
                shared.shards.serve(&gained);
            });
        }
    }

    async fn end(&self, tenures: &[Tenure]) {
        self.0.shards.cut(tenures);
        join_all(tenures.iter().map(Tenure::drained)).await;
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
    async fn delete(&self, seat: &Seat) -> anyhow::Result<bool> {
        let unchanged =
            Preconditions { uid: seat.lease.uid(), resource_version: seat.lease.resource_version() };
        let params = DeleteParams::default().preconditions(unchanged);
        Ok(self.0.ask(self.0.leases.delete(&seat.peer.id, &params)).await?.is_some())
    }
}
