//! The actor for a Seed: it plans, writes Installations, and keeps the link that delivers them.

mod agent;
mod claims;
mod connection;
mod context;
mod copy;
mod demand;
mod link;
mod new_installation;
mod orphans;
mod pass;
mod removal;
mod route;
mod self_service;
mod signals;

use kube::CustomResourceExt;
use sower_plan::{EntryExt, summary};
use sower_proto::{
    Seed, SeedStatus, Time,
    condition::{REACHABLE, Verdict},
};
use sower_runtime::{ActorType, Crash, Next, Pass};

pub(crate) use self::context::Context;
use self::{connection::Connection, pass::SeedPass};
use crate::{cache::Held, hub::or_requeue, metrics};

pub(crate) struct Seeds(pub(crate) Context);

impl ActorType for Seeds {
    const NAME: &str = "seed";
    type State = (Connection, Option<Held>);

    async fn reconcile(&self, pass: &Pass, (connection, held): &mut Self::State) -> anyhow::Result<Next> {
        let (ctx, name) = (&self.0, pass.key());
        metrics::tag("sower.seed", name);
        let Some(entry) = ctx.hub.view(|index| index.seeds.get(name).cloned()) else {
            return Ok(Next::Idle);
        };
        held.get_or_insert_with(|| ctx.hub.cache.hold(name));
        if pass.causes().is_urgent() {
            connection.probe_now();
        }
        let idle_because = match entry {
            Some(entry) if !ctx.replica.serves(entry.metadata()) => return Ok(Next::Stop),
            Some(Ok(seed)) => match summary::paused(&seed.metadata) {
                None => {
                    return or_requeue(SeedPass::new(ctx, &seed, connection).run(pass.scope()).await);
                }
                paused => paused,
            },
            Some(Err(unreadable)) => Some(unreadable.verdict()),
            None => None,
        };
        connection.reset();
        let halted = connection.agent.halt(ctx, name).await;
        or_requeue(match idle_because {
            Some(verdict) => {
                let edit = |status: &mut SeedStatus| {
                    status.replica = Some(ctx.replica.name.clone());
                    unwatched(status, &verdict);
                };
                ctx.hub
                    .edit_status::<Seed>(&Seed::api_resource(), name, &verdict, &edit)
                    .await
                    .and_then(|()| Ok(halted?))
                    .map(|()| Next::Idle)
            }
            None => removal::report_strays(ctx, name).await.map(|()| Next::Stop),
        })
    }

    async fn keeps_crashing(&self, crash: &Crash) -> anyhow::Result<()> {
        self.0.hub.report_crash::<Seed>(crash).await
    }
}

/// Without a link it is not known whether the cluster answers, and the gate must not count that time.
fn unwatched(status: &mut SeedStatus, because: &Verdict) {
    for condition in status
        .conditions
        .iter_mut()
        .filter(|condition| condition.type_ == REACHABLE && condition.status == "True")
    {
        (condition.status, condition.reason) = ("Unknown".to_owned(), because.reason.clone());
        "it is not being looked at".clone_into(&mut condition.message);
        condition.last_transition_time = Time(jiff::Timestamp::now());
    }
}
