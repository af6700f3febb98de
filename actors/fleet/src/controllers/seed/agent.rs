//! A seed's agent, as the seed's actor sees it.

use std::{sync::Arc, time::Duration};

use anyhow::anyhow;
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, Preconditions},
};
use sower_deliver::{Failure, explain};
use sower_plan::{Store, StoreExt, summary};
use sower_proto::{AgentStatus, Installation, Seed, agent::secret_name, condition::Verdict, names, stalled};
use tokio::time::Instant;

use super::context::Context;
use crate::{
    hub::Requeue,
    protocol::{AgentApi, Place, Repairs},
    sessions::Session,
};

/// An agent that could not reach the hub tries again within this time. So a restart of the hub changes no status.
const AFTER_A_START: Duration = Duration::from_secs(20);
/// One that has lost its connection dials again at once.
const AFTER_A_LOSS: Duration = Duration::from_secs(3);

/// Dropping it ends the connection, so that the agent finds the seed's next replica.
#[derive(Default)]
pub(super) struct AgentHold {
    /// With what it was last told to repair.
    session: Option<(Arc<Session>, Option<Repairs>)>,
    /// Until then, its absence is no news.
    awaited_until: Option<Instant>,
    /// Whether it has connected since the actor started.
    has_come: bool,
}

/// By what its status says.
fn was_connected(seed: &Seed) -> bool {
    summary::out_of_reach(seed).is_none()
}

impl Drop for AgentHold {
    fn drop(&mut self) {
        self.hold(None);
    }
}

impl AgentHold {
    fn hold(&mut self, session: Option<&Arc<Session>>) {
        if let Some((before, _)) = self.session.take_if(|(held, _)| session.is_none_or(|it| it.id != held.id))
        {
            before.end();
            self.awaited_until = Some(Instant::now() + AFTER_A_LOSS);
        }
        self.session = self.session.take().or(session.map(|it| (it.clone(), None)));
    }

    /// The connection of the agent of `seed`, or why there is none. `None` if the Seed is not one for an agent.
    pub(super) fn find(
        &mut self,
        ctx: &Context,
        seed: &Seed,
    ) -> Result<Option<Result<Arc<Session>, Verdict>>, Requeue> {
        if seed.spec.agent.is_none() || summary::no_cluster(seed).is_some() {
            self.hold(None);
            self.awaited_until = None;
            return Ok(None);
        }
        let name = seed.name_any();
        let found = ctx.sessions.get(&name);
        self.hold(found.as_ref().and_then(|it| it.as_ref().ok()));
        if found.is_some() {
            if !std::mem::replace(&mut self.has_come, true) && was_connected(seed) {
                ctx.sessions.note_return();
            }
            return Ok(found);
        }
        if !ctx.deliveries.endpoint.as_ref().is_some_and(|it| it.takes_agents()) {
            let why = "it has an agent, which needs sower to run with --listen, and without --listen-proxy";
            return Ok(Some(Err(stalled!(NoListener, "{why}"))));
        }
        let own = *self.awaited_until.get_or_insert_with(|| Instant::now() + AFTER_A_START);
        // Thousands come back one after the other. While they do, this one may be the next.
        let of_others = ctx.sessions.last_return().filter(|_| !self.has_come).map(|at| at + AFTER_A_START);
        let left = of_others.map_or(own, |at| at.max(own)).duration_since(Instant::now());
        if was_connected(seed) && !left.is_zero() {
            return Err(Requeue::WaitingFor(left));
        }
        let fix =
            format!("see its log; `sower seed add {name} --agent` prints its manifests with a new token");
        Ok(Some(Err(stalled!(Unreachable, "its agent is not connected; {fix}"))))
    }

    pub(super) async fn set_repairs(&mut self, repairs: Repairs) -> Result<(), Failure> {
        if let Some((session, told)) =
            self.session.as_mut().filter(|(_, told)| told.as_ref() != Some(&repairs))
        {
            session.set_repairs(repairs.clone()).await?;
            *told = Some(repairs);
        }
        Ok(())
    }

    /// For a Seed that nothing is done for: its agent does nothing either, even once the hub is away.
    pub(super) async fn halt(&mut self, ctx: &Context, seed: &str) -> Result<(), Failure> {
        self.hold(ctx.sessions.get(seed).and_then(Result::ok).as_ref());
        self.set_repairs(Repairs::Nothing).await
    }

    pub(super) fn status(&self, seed: &Seed) -> Option<AgentStatus> {
        let last = || seed.status.as_ref()?.agent.as_ref()?.version.clone();
        let version = self.session.as_ref().map(|(session, _)| super::claims::short(&session.version));
        seed.spec.agent.as_ref().map(|_| AgentStatus { version: version.or_else(last) })
    }
}

/// By itself an agent repairs what the hub would have it repair: neither `strays`, nor those of `present` that are left alone.
pub(super) fn repairs(present: &Store<Installation>, strays: impl Iterator<Item = Place>) -> Repairs {
    if present.values().any(Result::is_err) {
        return Repairs::Nothing;
    }
    let left_alone = present.readable().filter(|it| {
        summary::paused(&it.metadata).is_some()
            || it.is_going()
            || it.spec.orphan
            || it.is_let_go()
            || it.last_standstill().is_some()
    });
    Repairs::AllBut(
        left_alone.map(|it| (it.spec.namespace.clone(), it.spec.name.clone())).chain(strays).collect(),
    )
}

/// Deletes the Secret by which the hub knows the agent of `seed`, so that no later Seed of that name admits it.
pub(super) async fn revoke(ctx: &Context, seed: &Seed) -> anyhow::Result<()> {
    let (hub, name) = (&ctx.hub, secret_name(&seed.name_any()));
    let is_ours = |secret: &Arc<sower_proto::ObjectMeta>| {
        secret.labels.as_ref().and_then(|labels| labels.get(names::SEED_LABEL)) == seed.metadata.name.as_ref()
    };
    let Some(secret) = hub.cache.secret(&name).filter(is_ours) else { return Ok(()) };
    let same = DeleteParams::default()
        .preconditions(Preconditions { uid: secret.uid.clone(), resource_version: None });
    match Api::<Secret>::namespaced(hub.client.clone(), &hub.namespace).delete(&name, &same).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        deleted => {
            deleted.map(drop).map_err(|error| anyhow!("cannot delete Secret {name}: {}", explain(&error)))
        }
    }
}
