//! The actor that takes watch events as messages.

use std::sync::{Arc, OnceLock};

use futures::future::BoxFuture;
use kube::{Api, Resource, api::ListParams, runtime::watcher};
use parking_lot::Mutex;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use serde::de::DeserializeOwned;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Change, Decoded, Scope, Supervised,
    freshness::{Freshness, MAILBOX, WatchProgress},
    raw::{Collection, Raw},
    watch::{Progress, Watcher},
};

/// One mailbox for any number of watches. Made by [`Scope::feed`]; dropping it ends the actor.
pub struct Feed<E> {
    mailbox: Mailbox,
    /// Only the actor locks it.
    observe: Arc<Mutex<dyn FnMut(E) + Send>>,
}

/// Ends a watch when dropped.
#[must_use = "dropping it ends the watch"]
pub struct Watch {
    _task: AbortOnDropHandle<()>,
    gauge: Option<Arc<WatchProgress>>,
}

impl Watch {
    /// Lets a replica that is given a shard write the annotation `key` to one of the objects.
    /// Where they are many, seeing that arrive spares it a list of all.
    #[doc(hidden)]
    pub fn checked_by_annotation(self, key: &'static str) -> Self {
        self.gauge.iter().for_each(|gauge| _ = gauge.annotation.set(key));
        self
    }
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
        Ok(Feed { mailbox: Mailbox::start(self).await?, observe: Arc::new(Mutex::new(observe)) })
    }
}

impl<E: Send + 'static> Feed<E> {
    /// A replica that is given a shard does not wait for these watches to catch up.
    #[doc(hidden)]
    #[must_use]
    pub fn without_freshness(mut self) -> Self {
        self.mailbox.freshness = None;
        self
    }

    /// Lists and then watches `api`, and sends each change, as `into_event` makes it, to the feed.
    pub fn watch<K: Resource + DeserializeOwned>(
        &self,
        api: Api<Decoded<K>>,
        config: watcher::Config,
        into_event: impl Fn(Change<K>) -> E + Send + 'static,
    ) -> Watch {
        // Weak, since an observer may own its watches.
        let (path, observe) = (api.resource_url().to_owned(), Arc::downgrade(&self.observe));
        let into_delivery = move |change: Change<Raw>| -> Delivery {
            let (event, observe) = (into_event(change.decode()), observe.clone());
            Box::new(move || observe.upgrade().map_or((), |observe| observe.lock()(event)))
        };
        let collection =
            Collection { client: api.into_client(), path, is_metadata_only: K::metadata_api(), config };
        self.mailbox.watch(collection, Box::new(into_delivery))
    }
}

/// Hands one event to its observer.
type Delivery = Box<dyn FnOnce() + Send>;

/// The part of a feed that does not depend on the type of its events, and so is compiled once.
struct Mailbox {
    actor: Supervised,
    room: Arc<Semaphore>,
    freshness: Option<Arc<Freshness>>,
}

impl Mailbox {
    fn start(scope: &Scope) -> BoxFuture<'_, anyhow::Result<Self>> {
        Box::pin(async {
            let actor = scope.link(FeedActor, ()).await?;
            let room = Arc::new(Semaphore::new(MAILBOX as usize));
            Ok(Self { actor, room, freshness: scope.shard_lease.freshness() })
        })
    }

    fn watch(
        &self,
        collection: Collection,
        into_delivery: Box<dyn Fn(Change<Raw>) -> Delivery + Send>,
    ) -> Watch {
        let (actor, room) = (self.actor.cell().clone(), self.room.clone());
        let mut watcher = Watcher::new(collection.clone());
        let gauged = self.freshness.as_ref().map(|freshness| {
            let (reached, progress) = watch::channel(Progress::default());
            let Collection {
                client,
                path,
                config: watcher::Config { label_selector, field_selector, .. },
                ..
            } = collection;
            let selectors = ListParams { label_selector, field_selector, ..ListParams::default() };
            let gauge = Arc::new(WatchProgress {
                path,
                client,
                selectors,
                progress,
                hurry: watcher.hurry(),
                room: room.clone(),
                annotation: OnceLock::new(),
            });
            freshness.add(&gauge);
            (reached, gauge)
        });
        let (reached, gauge) = gauged.unzip();
        let task = tokio::spawn(async move {
            loop {
                let change = watcher.next().await;
                let delivery = into_delivery(change);
                let Ok(place) = room.clone().acquire_owned().await else { return };
                if actor.send_message(Envelope { delivery, _room: place }).is_err() {
                    return;
                }
                if let Some(reached) = &reached {
                    reached.send_replace(watcher.progress());
                }
            }
        });
        Watch { _task: AbortOnDropHandle::new(task), gauge }
    }
}

struct Envelope {
    delivery: Delivery,
    _room: OwnedSemaphorePermit,
}

impl ractor::Message for Envelope {}

struct FeedActor;

impl Actor for FeedActor {
    type Msg = Envelope;
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Envelope>, (): ()) -> Result<(), ActorProcessingErr> {
        Ok(())
    }

    async fn handle(
        &self,
        _: ActorRef<Envelope>,
        envelope: Envelope,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        (envelope.delivery)();
        Ok(())
    }
}
