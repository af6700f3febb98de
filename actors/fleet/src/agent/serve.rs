//! The agent's end of one connection: it answers the hub's calls, and passes on what its watches see.

use std::{
    collections::{BTreeMap, HashMap},
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use anyhow::Context;
use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::Value;
use sower_deliver::{
    Cluster, Failure,
    render::Renderer,
    trial::{self, Trial},
};
use sower_proto::{reconciling, stalled};
use sower_runtime::{Cause, Scope, trace};
use tokio::{
    sync::{Notify, mpsc, oneshot},
    task::{AbortHandle, JoinSet},
};
use tracing::Instrument;

use super::OwnSeed;
use crate::{
    executor::{Executor, Target, probe::probe},
    protocol::{
        AgentApi, Execute, Facts, HubCall, Remote, Repairs, Reply, Wake, Whom, decode, encode,
        wire::{self, FromAgent, Request, Stream, ToAgent},
    },
};

struct Connection {
    seed: Arc<OwnSeed>,
    scope: Scope,
    outgoing: mpsc::Sender<Vec<u8>>,
    executor: Mutex<Option<Arc<Executor>>>,
    wake_ups: Arc<WakeUps>,
    questions: Mutex<HashMap<u64, oneshot::Sender<Reply>>>,
    numbers: AtomicU64,
}

/// Gives why it has ended. No work for the hub outlasts it.
pub(super) async fn serve(seed: &Arc<OwnSeed>, scope: &Scope, stream: impl Stream) -> anyhow::Error {
    let ((outgoing, queued), (executor, wake_ups, questions, numbers)) =
        (mpsc::channel(wire::QUEUE), Default::default());
    let connection = Arc::new(Connection {
        seed: seed.clone(),
        scope: scope.clone(),
        outgoing,
        executor,
        wake_ups,
        questions,
        numbers,
    });
    let (mut tasks, mut calls) = (JoinSet::new(), HashMap::<u64, AbortHandle>::new());
    tasks.spawn(connection.wake_ups.clone().send(connection.outgoing.clone()));
    let take = |frame: &[u8]| {
        match serde_json::from_slice(frame).ok().context("the hub has sent what cannot be read")? {
            ToAgent::Call { call, traceparent, request } => {
                while tasks.try_join_next().is_some() {}
                calls.retain(|_, task| !task.is_finished());
                let span = tracing::info_span!(parent: None, "agent", sower.seed = seed.name);
                trace::resume(&span, &traceparent);
                calls.insert(call, tasks.spawn(connection.clone().reply(call, request).instrument(span)));
            }
            ToAgent::Answer { question, reply } => {
                // Whoever asked may have been cancelled.
                drop(connection.questions.lock().remove(&question).map(|asker| asker.send(reply)));
            }
            ToAgent::Cancel { call } => calls.remove(&call).iter().for_each(AbortHandle::abort),
        }
        Ok(())
    };
    let ended = wire::exchange(stream, queued, wire::TO_AGENT, None, take).await;
    tasks.shutdown().await;
    ended
}

impl Connection {
    async fn reply(self: Arc<Self>, call: u64, request: Value) {
        let reply = AssertUnwindSafe(self.answer(call, request)).catch_unwind().await;
        let reply = reply.unwrap_or_else(|_| {
            Err(Failure(stalled!(ActorCrashing, "the agent has panicked, which is a bug; see its log")))
        });
        let mut frame = wire::frame(&FromAgent::Return { call, reply });
        if frame.len() > wire::FROM_AGENT {
            let reply = Err(Failure(stalled!(
                TooLarge,
                "the agent's answer has more than {} KiB",
                wire::FROM_AGENT >> 10
            )));
            frame = wire::frame(&FromAgent::Return { call, reply });
        }
        // This fails only once the connection has ended.
        let _ = self.outgoing.send(frame).await;
    }

    async fn answer(&self, call: u64, request: Value) -> Reply {
        let executor = || self.executor.lock().clone().ok_or_else(|| lost("the hub has not opened the seed"));
        match decode(&request, true)? {
            Request::Agent(asked) => asked.answer(self).await,
            Request::Seed(asked) => asked.answer(&*executor()?).await,
            Request::Deliver(order) => {
                executor()?.deliver(*order, &Hub { connection: self, call }).await.map(encode)
            }
        }
    }
}

fn lost(why: impl std::fmt::Display) -> Failure {
    Failure(reconciling!(RequestFailed, "{why:#}"))
}

#[async_trait]
impl AgentApi for Connection {
    async fn probe(&self, known: Option<Facts>) -> Result<Facts, Failure> {
        probe(&self.seed.client, known).await.map_err(Failure)
    }

    async fn open(&self) -> Result<(), Failure> {
        let OwnSeed { name, client, namespace, renders, .. } = &*self.seed;
        let target = Target { seed: name, client: client.clone(), namespace, pushes: false };
        let executor = Executor::start(&self.scope, target, renders.clone(), self.wake_ups.clone()).await;
        *self.executor.lock() = Some(executor.map_err(lost)?.into());
        Ok(())
    }

    async fn preview(&self, packed: String) -> Result<String, Failure> {
        let trial: Trial = decode(&trial::unpack(&BASE64_STANDARD.decode(packed).map_err(lost)?)?, true)?;
        let OwnSeed { client, namespace, helm, .. } = &*self.seed;
        // With the shared renderer, a revision that is only planned could be delivered from its cache.
        let (cluster, renderer) = (Cluster::new(client.clone(), namespace), Renderer::new(helm.clone()));
        cluster.capabilities().await?;
        Ok(BASE64_STANDARD.encode(trial::pack(&trial.run(&cluster, &renderer).await)))
    }

    async fn set_repairs(&self, repairs: Repairs) -> Result<(), Failure> {
        self.seed.update(|identity| identity.repairs = repairs).await.map_err(lost)
    }
}

/// The hub, within one of its calls.
struct Hub<'a> {
    connection: &'a Connection,
    call: u64,
}

#[async_trait]
impl Remote<HubCall> for Hub<'_> {
    const IS_STRICT: bool = true;

    async fn call(&self, asked: HubCall) -> Reply {
        let Connection { outgoing, questions, numbers, .. } = self.connection;
        let (question, (asker, answer)) = (numbers.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        questions.lock().retain(|_, asker| !asker.is_closed());
        questions.lock().insert(question, asker);
        outgoing
            .send(wire::frame(&FromAgent::Ask { call: self.call, question, asked }))
            .await
            .map_err(lost)?;
        answer.await.map_err(lost)?
    }
}

/// At most one waits for each actor on the hub, whatever the event rate.
#[derive(Default)]
struct WakeUps {
    waiting: Mutex<BTreeMap<Whom, Cause>>,
    arrived: Notify,
}

impl Wake for WakeUps {
    fn wake(&self, whom: Whom, cause: &Cause) {
        self.waiting.lock().entry(whom).or_insert_with(|| cause.clone());
        self.arrived.notify_one();
    }
}

impl WakeUps {
    async fn send(self: Arc<Self>, outgoing: mpsc::Sender<Vec<u8>>) {
        loop {
            self.arrived.notified().await;
            let waiting = std::mem::take(&mut *self.waiting.lock());
            for (whom, cause) in waiting {
                let wake = FromAgent::Wake {
                    whom,
                    cause: cause.what().to_owned(),
                    traceparent: cause.traceparent(),
                };
                // This fails only once the connection has ended.
                let _ = outgoing.send(wire::frame(&wake)).await;
            }
        }
    }
}
