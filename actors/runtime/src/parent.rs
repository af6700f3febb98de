//! The actor that starts, restarts and fans out to the children of one family.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use ractor::{Actor, ActorId, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::task::JoinSet;

use crate::{
    ActorType, Backoff, Crash, Family, Permit, Scope, Supervised, child::Child, erased::DynActorType,
    family::ParentMessage, metrics, shard_lease::ShardLease, shards::Sharding,
};

const RESTART: Backoff = Backoff { first: Duration::from_millis(200), most: Duration::from_mins(2) };
const PANICS_BEFORE_REPORT: u32 = 3;

pub(crate) struct Parent {
    pub(crate) actor_type: Arc<dyn DynActorType>,
    pub(crate) family: Family,
    pub(crate) sharding: Sharding,
}

#[derive(Default)]
pub(crate) struct Children {
    keys: HashMap<ActorId, Arc<str>>,
    /// Each ends by asking for a start.
    waits: JoinSet<()>,
}

impl Children {
    fn wait(&mut self, wait: impl Future<Output = ()> + Send + 'static) {
        while self.waits.try_join_next().is_some() {}
        self.waits.spawn(wait);
    }
}

impl Actor for Parent {
    type Msg = ParentMessage;
    type State = Children;
    type Arguments = ();

    async fn pre_start(&self, me: ActorRef<ParentMessage>, (): ()) -> Result<Children, ActorProcessingErr> {
        metrics::restarts(self.actor_type.name(), 0);
        self.family.parent_started(me);
        Ok(Children::default())
    }

    async fn handle(
        &self,
        me: ActorRef<ParentMessage>,
        message: ParentMessage,
        children: &mut Children,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            ParentMessage::EnqueueAll => self.family.fan_out(),
            ParentMessage::Start(key) => match self.actor_type.queue(&key) {
                None => self.start(&me, key, None, children).await?,
                Some((limiter, share)) => {
                    let (limiter, share) = (limiter.clone(), share.to_owned());
                    children.wait(async move {
                        let _ = me
                            .send_message(ParentMessage::StartWithPermit(key, limiter.acquire(&share).await));
                    });
                }
            },
            ParentMessage::StartWithPermit(key, permit) => {
                self.start(&me, key, Some(permit), children).await?;
            }
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        me: ActorRef<ParentMessage>,
        event: SupervisionEvent,
        children: &mut Children,
    ) -> Result<(), ActorProcessingErr> {
        match event {
            SupervisionEvent::ActorFailed(child, error) => {
                if let Some(key) = children.keys.remove(&child.get_id())
                    && let Some((panics, shard_lease)) = self.family.child_panicked(&key, child.get_id())
                {
                    children.wait(self.restart(
                        me,
                        Crash { key, message: error.to_string() },
                        panics,
                        shard_lease,
                    ));
                }
            }
            SupervisionEvent::ActorTerminated(child, ..) => drop(children.keys.remove(&child.get_id())),
            _ => {}
        }
        Ok(())
    }
}

impl Parent {
    async fn start(
        &self,
        me: &ActorRef<ParentMessage>,
        key: Arc<str>,
        permit: Option<Permit>,
        children: &mut Children,
    ) -> Result<(), ActorProcessingErr> {
        let Some((shard_lease, nested)) =
            self.family.admit(&key, || self.sharding.of(self.actor_type.shard_key(&key)))
        else {
            return Ok(());
        };
        let child = Child {
            key: key.clone(),
            actor_type: self.actor_type.clone(),
            family: self.family.clone(),
            shard_lease: shard_lease.clone(),
            nested,
        };
        let (actor, _) = Actor::spawn_linked(None, child, permit, me.get_cell()).await?;
        children.keys.insert(actor.get_id(), key.clone());
        self.family.child_started(&key, actor, &shard_lease);
        Ok(())
    }

    fn restart(
        &self,
        me: ActorRef<ParentMessage>,
        crash: Crash,
        panics: u32,
        shard_lease: ShardLease,
    ) -> impl Future<Output = ()> + use<> {
        let (actor, key) = (self.actor_type.name(), crash.key.clone());
        metrics::restarts(actor, 1);
        let delay = RESTART.delay(panics);
        tracing::error!(actor, %key, panic = crash.message, ?delay, "restarting an actor");
        let actor_type = self.actor_type.clone();
        async move {
            if let Some(_in_flight) = shard_lease.admit().filter(|_| panics >= PANICS_BEFORE_REPORT) {
                // In a task of its own, so that a panic in the report cannot cancel the restart.
                let report =
                    tokio::spawn(async move { shard_lease.run(actor_type.keeps_crashing(&crash)).await });
                if let Ok(Some(Err(error))) = report.await {
                    tracing::warn!(actor, %key, "cannot report the panic: {error:#}");
                }
            }
            tokio::time::sleep(delay).await;
            let _ = me.send_message(ParentMessage::Start(key));
        }
    }
}

impl Scope {
    /// Starts the parent of `family`, whose children are of `actor_type`. They run on this replica.
    pub async fn spawn<T: ActorType>(&self, family: &Family, actor_type: T) -> anyhow::Result<Supervised> {
        self.spawn_in(Sharding::Fixed(self.shard_lease.clone()), family, Arc::new(actor_type)).await
    }

    // Boxed, or each crate that awaits it would compile ractor's runtime again.
    pub(crate) fn spawn_in(
        &self,
        sharding: Sharding,
        family: &Family,
        actor_type: Arc<dyn DynActorType>,
    ) -> BoxFuture<'_, anyhow::Result<Supervised>> {
        let (name, family) = (actor_type.name(), family.clone());
        Box::pin(async move {
            let parent = self.link(Parent { actor_type, family: family.clone(), sharding }, ()).await?;
            self.nested.add(name, &family, parent.cell());
            Ok(parent)
        })
    }
}
