//! The two ways to a seed's cluster.

use std::sync::Arc;

use kube::{Client, ResourceExt};
use sower_deliver::Failure;
use sower_proto::{ConditionReason, Seed, condition::Verdict};
use sower_runtime::Scope;

use super::{claims::short, context::Context, signals::Signals};
use crate::{
    executor::{Executor, Target, probe::probe},
    hub::Requeue,
    protocol::{AgentApi, Execute, Facts, Wake},
    sessions::{AgentExecutor, Session},
};

#[derive(Clone)]
pub(super) enum Route {
    Dialled(Client),
    Agent(Arc<Session>),
}

impl Route {
    /// The inner error says why the cluster cannot be used.
    pub(super) async fn probe(&self, known: Option<Facts>) -> Result<Result<Facts, Verdict>, Requeue> {
        let found = match self {
            Self::Dialled(client) => probe(client, known).await,
            Self::Agent(session) => match session.probe(known).await {
                // It may be back in a moment.
                Err(_) if session.has_ended() => return Err(Requeue::Waiting),
                found => found.map_err(unreached),
            },
        };
        Ok(found.map(|Facts { id, version }| Facts { id: short(&id), version: short(&version) }))
    }

    /// A new executor, whose wake-ups go to `signals`.
    pub(super) async fn open(
        &self,
        ctx: &Context,
        scope: &Scope,
        seed: &Seed,
        signals: &Arc<Signals>,
    ) -> anyhow::Result<Arc<dyn Execute>> {
        let (name, actors) = (seed.name_any(), signals.clone() as Arc<dyn Wake>);
        match self {
            Self::Dialled(client) => {
                let target = Target {
                    seed: &name,
                    client: client.clone(),
                    namespace: &seed.spec.namespace,
                    pushes: seed.pushes(),
                };
                let executor = Executor::start(scope, target, ctx.deliveries.renders.clone(), actors).await?;
                ctx.linked.insert(&name, &executor.watches);
                Ok(Arc::new(executor))
            }
            Self::Agent(session) => {
                session.wakes(Arc::downgrade(&actors));
                session.open().await?;
                Ok(Arc::new(AgentExecutor(session.clone())))
            }
        }
    }
}

/// What a Seed says whose agent has failed. Other reasons have effects on the hub, so the agent does not get to choose them.
pub(super) fn unreached(Failure(why): Failure) -> Verdict {
    use ConditionReason::{AgentMismatch, Forbidden, Unauthorized, Unreachable};
    let reason = Some(why.code()).filter(|it| [AgentMismatch, Forbidden, Unauthorized].contains(it));
    Verdict::stalled(reason.unwrap_or(Unreachable), why.message).about("its agent")
}
