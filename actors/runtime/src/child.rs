//! The actor that runs the passes for one key.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, Span, field::Empty};

use crate::{
    Backoff, Cause, Causes, Family, Next, Pass, Permit, Scope,
    erased::{DynActorType, State},
    family::{ChildFamilies, Wake},
    metrics,
    scope::escalate,
    shard_lease::ShardLease,
};

const RETRY: Backoff = Backoff { first: Duration::from_millis(250), most: Duration::from_mins(1) };

pub(crate) struct Child {
    pub(crate) key: Arc<str>,
    pub(crate) actor_type: Arc<dyn DynActorType>,
    pub(crate) family: Family,
    pub(crate) shard_lease: ShardLease,
    pub(crate) nested: ChildFamilies,
}

#[derive(Default)]
pub(crate) struct Running {
    /// Made in the first pass, where a panic reaches the supervisor.
    state: Option<State>,
    errors_in_a_row: u32,
    /// When the type's debounce allows the next pass.
    due: Option<tokio::time::Instant>,
    timer: Option<AbortOnDropHandle<()>>,
    /// What it was started with.
    permit: Option<Permit>,
}

impl Actor for Child {
    type Msg = Wake;
    type State = Running;
    type Arguments = Option<Permit>;

    async fn pre_start(
        &self,
        _: ActorRef<Wake>,
        permit: Option<Permit>,
    ) -> Result<Self::State, ActorProcessingErr> {
        Ok(Running { permit, ..Running::default() })
    }

    async fn handle(
        &self,
        me: ActorRef<Wake>,
        Wake: Wake,
        running: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        if let Some(due) = running.due.take() {
            tokio::time::sleep_until(due).await;
        }
        let _permit = match (running.permit.take(), self.actor_type.queue(&self.key)) {
            (None, Some((limiter, share))) => Some(limiter.acquire(share).await),
            (permit, _) => permit,
        };
        let Some(_in_flight) = self.shard_lease.admit() else { return Ok(()) };
        running.timer = None;
        let pass = Pass {
            key: self.key.clone(),
            causes: self.family.begin_pass(&self.key),
            scope: Scope {
                owner: me.get_cell(),
                shard_lease: self.shard_lease.clone(),
                nested: self.nested.clone(),
            },
        };
        let span = self.span(&pass.causes);
        let (waited, begun) = (pass.causes.waited(), Instant::now());
        let work =
            async { self.actor_type.reconcile(&pass, &mut running.state).await }.instrument(span.clone());
        let Some(result) = self.shard_lease.run(work).await else { return Ok(()) };
        self.family.end_pass(&self.key);
        let debounce = self.actor_type.debounce();
        running.due = (!debounce.is_zero()).then(|| tokio::time::Instant::now() + debounce);
        metrics::pass(self.actor_type.name(), waited, begun.elapsed(), result.is_err());
        if !self.actor_type.is_quiet() {
            span.in_scope(|| tracing::debug!("pass ended"));
        }

        running.errors_in_a_row = if result.is_ok() { 0 } else { running.errors_in_a_row + 1 };
        match result {
            Ok(Next::Idle) => {}
            Ok(Next::After(delay)) => running.timer = Some(self.wake_after(delay, "requeued")),
            Ok(next @ (Next::Stop | Next::StopFor(_))) => {
                if let Next::StopFor(delay) = next {
                    self.family.keep_timer(self.key.clone(), self.wake_after(delay, "requeued"));
                }
                running.state = None;
                if self.family.retire(&self.key) {
                    me.stop(None);
                }
            }
            Err(error) => {
                let delay = RETRY.delay(running.errors_in_a_row);
                span.record("otel.status_code", "ERROR");
                span.in_scope(|| tracing::warn!(retry_in = ?delay, "{error:#}"));
                running.timer = Some(self.wake_after(delay, "retry after an error"));
            }
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<Wake>,
        event: SupervisionEvent,
        _: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        escalate(event)
    }
}

impl Child {
    fn span(&self, causes: &Causes) -> Span {
        if self.actor_type.is_quiet() {
            return Span::none();
        }
        let span = tracing::info_span!(
            parent: None,
            "reconcile",
            otel.name = format!("reconcile {}", self.actor_type.name()),
            otel.status_code = Empty,
            actor = self.actor_type.name(),
            key = &*self.key,
            %causes,
        );
        causes.attach(&span);
        span
    }

    fn wake_after(&self, delay: Duration, why: &'static str) -> AbortOnDropHandle<()> {
        let (family, key) = (self.family.clone(), self.key.clone());
        AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            family.wake(&key, &Cause::untraced(why));
        }))
    }
}
