//! The hub's end of the agents' connections. The listener makes them, and the seeds' actors call through them.

use std::{
    collections::HashMap,
    num::NonZero,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow};
use async_trait::async_trait;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;
use sower_deliver::Failure;
use sower_proto::{condition::Verdict, reconciling, stalled};
use sower_runtime::{Cause, Fence, trace};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::protocol::{
    AgentCall, Ending, Execute, HubApi, HubCall, Order, Remote, Reply, SeedCall, Wake, decode, encode,
    wire::{self, FromAgent, Request, Stream, ToAgent},
};

/// Frames from one agent. One that sends more is read more slowly.
const RATE: Quota = Quota::per_second(NonZero::new(500).unwrap()).allow_burst(NonZero::new(2000).unwrap());
/// Calls to one agent, and answers to its questions. Each may cost the hub a request.
const WORK: Quota = Quota::per_second(NonZero::new(100).unwrap()).allow_burst(NonZero::new(1000).unwrap());
/// An agent that was turned away comes back sooner, if it is still there.
const REFUSAL_LASTS: Duration = Duration::from_secs(45);
const CALL_DEADLINE: Duration = Duration::from_mins(2);
const PASS_DEADLINE: Duration = Duration::from_mins(10);
/// In one pass. Each may cost the hub a read.
const MOST_QUESTIONS: usize = 1000;
const LONGEST_CAUSE: usize = 400;

static NUMBERS: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub(crate) struct Sessions {
    /// By Seed: its agent's connection to this replica, or why that agent cannot be used.
    by_seed: Mutex<HashMap<String, (Found, Instant)>>,
    last_return: Mutex<Option<tokio::time::Instant>>,
}

type Found = Result<Arc<Session>, Verdict>;

impl Sessions {
    pub(crate) fn get(&self, seed: &str) -> Option<Found> {
        self.forget_ended(seed);
        Some(self.by_seed.lock().get(seed)?.0.clone())
    }

    /// Ends the one before it.
    pub(crate) fn put(&self, seed: &str, session: Found) {
        if let Some((Ok(before), _)) = self.by_seed.lock().insert(seed.to_owned(), (session, Instant::now()))
        {
            before.end();
        }
    }

    /// An agent that was connected before a start or a takeover is back.
    pub(crate) fn note_return(&self) {
        *self.last_return.lock() = Some(tokio::time::Instant::now());
    }

    pub(crate) fn last_return(&self) -> Option<tokio::time::Instant> {
        *self.last_return.lock()
    }

    pub(crate) fn forget_ended(&self, seed: &str) {
        let mut all = self.by_seed.lock();
        let has_ended = |(found, since): &(Found, Instant)| {
            found.as_ref().map_or(since.elapsed() > REFUSAL_LASTS, |it| it.has_ended())
        };
        if all.get(seed).is_some_and(has_ended) {
            all.remove(seed);
        }
    }
}

/// One connection of one agent.
pub(crate) struct Session {
    pub(crate) id: u64,
    /// That of the agent's sower.
    pub(crate) version: String,
    pub(crate) instance: String,
    /// Nothing is sent while the replica's Lease has run out.
    fence: Fence,
    work: DefaultDirectRateLimiter,
    outgoing: mpsc::Sender<Vec<u8>>,
    calls: Mutex<HashMap<u64, mpsc::Sender<Heard>>>,
    actors: Mutex<Option<Weak<dyn Wake>>>,
    ended: CancellationToken,
}

enum Heard {
    Question(u64, Box<HubCall>),
    Reply(Reply),
}

impl Session {
    /// Also gives the work that carries it over `stream`, which ends with the reason.
    pub(crate) fn new(
        version: String,
        instance: String,
        fence: Fence,
        stream: impl Stream,
    ) -> (Arc<Self>, impl Future<Output = anyhow::Error>) {
        let (outgoing, queued) = mpsc::channel(wire::QUEUE);
        let (id, (calls, actors, ended)) = (NUMBERS.fetch_add(1, Ordering::Relaxed), Default::default());
        let session = Arc::new(Self {
            id,
            version,
            instance,
            fence,
            work: RateLimiter::direct(WORK),
            outgoing,
            calls,
            actors,
            ended,
        });
        let (carried, guard) = (session.clone(), session.ended.clone().drop_guard());
        let carry = async move {
            let (_guard, rate) = (guard, Some(RateLimiter::direct(RATE)));
            let exchange =
                wire::exchange(stream, queued, wire::FROM_AGENT, rate, |frame| carried.take(frame));
            carried
                .ended
                .run_until_cancelled(exchange)
                .await
                .unwrap_or_else(|| anyhow!("the hub has ended it"))
        };
        (session, carry)
    }

    pub(crate) fn end(&self) {
        self.ended.cancel();
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.ended.is_cancelled()
    }

    /// Has the agent's wake-ups go to `actors`.
    pub(crate) fn wakes(&self, actors: Weak<dyn Wake>) {
        *self.actors.lock() = Some(actors);
    }

    fn take(&self, frame: &[u8]) -> anyhow::Result<()> {
        let (call, heard) = match serde_json::from_slice(frame)
            .ok()
            .context("it has sent what cannot be read")?
        {
            FromAgent::Ask { call, question, asked } => (call, Heard::Question(question, asked.into())),
            FromAgent::Return { call, reply } => (call, Heard::Reply(reply)),
            FromAgent::Wake { whom, cause, traceparent } => {
                let (actors, cause) =
                    (self.actors.lock().as_ref().and_then(Weak::upgrade), cause.chars().take(LONGEST_CAUSE));
                if let Some(actors) = actors {
                    actors.wake(whom, &Cause::received(cause.collect::<String>(), &traceparent));
                }
                return Ok(());
            }
        };
        match self.calls.lock().get(&call).map(|waiting| waiting.try_send(heard)) {
            Some(Err(mpsc::error::TrySendError::Full(_))) => {
                Err(anyhow!("it asks without waiting for answers"))
            }
            // The call may just have been cancelled.
            _ => Ok(()),
        }
    }

    /// Only a delivery has a `hub` to ask.
    async fn request(&self, request: Request, hub: Option<&dyn HubApi>) -> Reply {
        let (call, (sender, mut heard)) = (NUMBERS.fetch_add(1, Ordering::Relaxed), mpsc::channel(8));
        self.calls.lock().insert(call, sender);
        let mut pending = Pending { session: self, call, is_answered: false };
        let traceparent = trace::current().unwrap_or_default();
        let first = wire::frame(&ToAgent::Call { call, traceparent, request: encode(request) });
        let talk = async {
            self.send(first).await?;
            for _ in 0..MOST_QUESTIONS {
                match heard.recv().await? {
                    Heard::Reply(reply) => return Some(reply),
                    Heard::Question(question, asked) => {
                        let reply = asked.answer(hub?).await;
                        self.send(wire::frame(&ToAgent::Answer { question, reply })).await?;
                    }
                }
            }
            None
        };
        let deadline = if hub.is_some() { PASS_DEADLINE } else { CALL_DEADLINE };
        let why = match self.ended.run_until_cancelled(tokio::time::timeout(deadline, talk)).await {
            Some(Ok(Some(reply))) => {
                pending.is_answered = true;
                return reply;
            }
            Some(Ok(None)) if !self.has_ended() => "has asked for more than it may",
            Some(Err(_)) => {
                return Err(Failure(stalled!(
                    NoAnswer,
                    "the seed's agent has not answered within {deadline:?}"
                )));
            }
            _ => "has lost its connection",
        };
        Err(Failure(reconciling!(RequestFailed, "the seed's agent {why}")))
    }

    async fn send(&self, frame: Vec<u8>) -> Option<()> {
        self.work.until_ready().await;
        self.fence.admit().await;
        self.outgoing.send(frame).await.ok()
    }
}

/// Has the agent stop a call that nobody waits for.
struct Pending<'a> {
    session: &'a Session,
    call: u64,
    is_answered: bool,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let Self { session, call, is_answered } = *self;
        session.calls.lock().remove(&call);
        // The end of its connection stops it too.
        if !is_answered && session.outgoing.try_send(wire::frame(&ToAgent::Cancel { call })).is_err() {
            session.end();
        }
    }
}

#[async_trait]
impl Remote<AgentCall> for Session {
    const IS_STRICT: bool = false;

    async fn call(&self, call: AgentCall) -> Reply {
        self.request(Request::Agent(call), None).await
    }
}

/// The executor in an agent, for as long as one link uses it.
pub(crate) struct AgentExecutor(pub(crate) Arc<Session>);

#[async_trait]
impl Remote<SeedCall> for AgentExecutor {
    const IS_STRICT: bool = false;

    async fn call(&self, call: SeedCall) -> Reply {
        self.0.request(Request::Seed(call), None).await
    }
}

#[async_trait]
impl Execute for AgentExecutor {
    async fn deliver(&self, order: Order, hub: &dyn HubApi) -> Result<Ending, Failure> {
        decode(&self.0.request(Request::Deliver(order.into()), Some(hub)).await?, false)
    }
}
