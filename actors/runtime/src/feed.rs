//! The actor that takes watch events as messages.

use std::{fmt::Debug, marker::PhantomData, sync::Arc};

use kube::{Api, Resource, api::ListParams, runtime::watcher};
use ractor::{Actor, ActorProcessingErr, ActorRef};
use serde::de::DeserializeOwned;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Change, Decoded, Scope, Supervised,
    freshness::{Freshness, MAILBOX, WatchProgress},
    watch::{Progress, Watcher},
};

type Observe<E> = Box<dyn FnMut(E) + Send>;

/// One mailbox for any number of watches. Made by [`Scope::feed`]; dropping it ends the actor.
pub struct Feed<E> {
    actor: Supervised,
    room: Arc<Semaphore>,
    freshness: Option<Arc<Freshness>>,
    event: PhantomData<fn(E)>,
}

/// Ends a watch when dropped.
#[must_use = "dropping it ends the watch"]
pub struct Watch {
    _task: AbortOnDropHandle<()>,
}

impl Scope {
    /// Starts an actor that hands each event of its watches to `observe`, one at a time.
    ///
    /// A panic in `observe` has lost an event, so it restarts the scope's owner, which lists afresh.
    #[doc(hidden)]
    pub async fn feed<E: Send + 'static>(
        &self,
        observe: impl FnMut(E) + Send + 'static,
    ) -> anyhow::Result<Feed<E>> {
        Feed::start(self, Box::new(observe)).await
    }
}

impl<E: Send + 'static> Feed<E> {
    pub(crate) async fn start(scope: &Scope, observe: Observe<E>) -> anyhow::Result<Self> {
        let actor = scope.link(FeedActor(PhantomData), observe).await?;
        Ok(Self {
            actor,
            room: Arc::new(Semaphore::new(MAILBOX as usize)),
            freshness: scope.shard_lease.freshness(),
            event: PhantomData,
        })
    }

    /// Lists and then watches `api`, and sends each change, as `into_event` makes it, to the feed.
    pub fn watch<K>(
        &self,
        api: Api<Decoded<K>>,
        config: watcher::Config,
        into_event: impl Fn(Change<K>) -> E + Send + 'static,
    ) -> Watch
    where
        K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let (actor, room) = (self.actor.cell().clone(), self.room.clone());
        let mut watcher = Watcher::new(api.clone(), config.clone());
        let gauged = self.freshness.as_ref().map(|freshness| {
            let (reached, progress) = watch::channel(Progress::default());
            let watcher::Config { label_selector, field_selector, .. } = config;
            let gauge = Arc::new(WatchProgress {
                path: api.resource_url().to_owned(),
                client: api.into_client(),
                selectors: ListParams { label_selector, field_selector, ..ListParams::default() },
                progress,
                hurry: watcher.hurry(),
                room: room.clone(),
            });
            freshness.add(&gauge);
            (reached, gauge)
        });
        let task = tokio::spawn(async move {
            loop {
                let change = watcher.next().await;
                let event = into_event(change);
                let Ok(place) = room.clone().acquire_owned().await else { return };
                if actor.send_message(Envelope { event, _room: place }).is_err() {
                    return;
                }
                if let Some((reached, _)) = &gauged {
                    reached.send_replace(watcher.progress());
                }
            }
        });
        Watch { _task: AbortOnDropHandle::new(task) }
    }
}

struct Envelope<E> {
    event: E,
    _room: OwnedSemaphorePermit,
}

impl<E: Send + 'static> ractor::Message for Envelope<E> {}

struct FeedActor<E>(PhantomData<fn(E)>);

impl<E: Send + 'static> Actor for FeedActor<E> {
    type Msg = Envelope<E>;
    type State = Observe<E>;
    type Arguments = Observe<E>;

    async fn pre_start(
        &self,
        _: ActorRef<Self::Msg>,
        observe: Observe<E>,
    ) -> Result<Observe<E>, ActorProcessingErr> {
        Ok(observe)
    }

    async fn handle(
        &self,
        _: ActorRef<Self::Msg>,
        envelope: Envelope<E>,
        observe: &mut Observe<E>,
    ) -> Result<(), ActorProcessingErr> {
        observe(envelope.event);
        Ok(())
    }
}
