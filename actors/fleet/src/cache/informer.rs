//! The actor that holds one watch for each kind, feeds the cache, and tells an event handler what that means.

use std::sync::Arc;

use kube::{Client, runtime::watcher};
use sower_deliver::explain;
use sower_proto::{DemandRule, MetaExt, Reason};
use sower_runtime::{ActorType, Cause, Family, Feed, Next, Pass, Supervised, Watch, trace};

use super::{
    kind::{KindEvent, Update, WatchEvent},
    rule_watches::RuleWatches,
    state::{Cache, ListError, State},
};
use crate::{origin::TraceOrigin, requests::Requests};

/// Receives events after the cache is updated, and while it is still locked.
pub(crate) trait EventHandler: Send + Sync + 'static {
    fn on_event(&self, state: &mut State, event: Event);
}

pub(crate) enum Event {
    /// An object has changed or gone. For an indexed kind, that is said only once the cache is complete.
    Changed { id: Reason, exists: bool, requests: Box<Requests>, origin: TraceOrigin },
    /// What the objects of a DemandRule ask for has changed. The text is the cause.
    Asked { requests: Box<Requests>, what: String },
    /// One kind has just been listed, and that does not complete the cache.
    Listed,
    /// Every kind has just been listed.
    Synced,
    /// The hub has refused a list, or no longer does. The text is the cause for those who are woken.
    AccessChanged(&'static str),
    /// An object of this kind is going, or its watch has broken. Either may be because its CRD was deleted.
    CrdInDoubt(&'static str),
}

#[derive(Clone)]
pub(crate) struct Informer {
    pub(crate) client: Client,
    pub(crate) cache: Arc<Cache>,
    /// Only this worker's Seeds are watched. An empty name stands for all.
    pub(crate) worker: String,
    pub(crate) handler: Arc<dyn EventHandler>,
}

impl ActorType for Informer {
    const NAME: &str = "hub";
    type State = Option<(Feed<KindEvent>, Vec<Watch>, Supervised)>;

    async fn reconcile(&self, pass: &Pass, watches: &mut Self::State) -> anyhow::Result<Next> {
        // After a restart the cache has missed an event, so it is built anew.
        *watches = None;
        let (sower_ns, informer) = (self.cache.reset(), self.clone());
        let rules = Family::default();
        let parent =
            pass.scope().spawn(&rules, RuleWatches { informer: self.clone(), family: rules.clone() }).await?;
        let take = move |KindEvent(kind, event)| {
            let rule = match &event {
                WatchEvent::Changed(update) if kind == DemandRule::KIND => Some(update.id.name.clone()),
                _ => None,
            };
            informer.on_watch_event(kind, event);
            rule.inspect(|name| rules.wake(name, &Cause::untraced("the rule changed")));
        };
        let feed = pass.scope().feed(take).await?;
        let kinds = self.cache.kinds.iter();
        let started =
            kinds.map(|kind| kind.watch(&feed, self.client.clone(), &sower_ns, &self.worker)).collect();
        *watches = Some((feed, started, parent));
        Ok(Next::Idle)
    }
}

impl Informer {
    fn on_watch_event(&self, kind: &'static str, event: WatchEvent) {
        let is_indexed = self.cache.kind(kind).is_some_and(|kind| kind.is_indexed);
        let state = &mut *self.cache.state.write();
        match event {
            WatchEvent::Changed(update) => self.on_update(state, kind, &update, is_indexed),
            WatchEvent::Synced if is_indexed => {
                if state.refused.remove(kind).is_some() {
                    self.handler.on_event(state, Event::AccessChanged("a list works again"));
                }
                let event = if state.mark_listed(kind) { Event::Synced } else { Event::Listed };
                self.handler.on_event(state, event);
            }
            WatchEvent::Synced => {}
            WatchEvent::Failed(error) => {
                tracing::warn!(kind, %error, "a watch on the hub broke; it lists again");
                self.cache.forget_version(kind);
                state.listed.entry(kind).and_modify(|works| *works = false);
                self.handler.on_event(state, Event::CrdInDoubt(kind));
                let watcher::Error::InitialListFailed(error) = &error else { return };
                state.last_failure = Some(explain(error));
                if let Some(refusal) = ListError::of(error).filter(|_| is_indexed) {
                    state.refused.insert(kind, refusal);
                    self.handler.on_event(state, Event::AccessChanged("a list was refused"));
                }
            }
        }
    }

    fn on_update(&self, state: &mut State, kind: &'static str, update: &Update, is_indexed: bool) {
        let Update { id, metadata, exists, status_trace, .. } = update;
        if !exists || metadata.is_deleting() {
            self.handler.on_event(state, Event::CrdInDoubt(kind));
        }
        let origin =
            trace::is_on().then(|| state.origins.trace(kind, metadata, status_trace.as_deref(), *exists));
        let requests = Box::new(state.apply(update));
        if state.is_complete() || !is_indexed {
            let origin = origin.unwrap_or_default();
            self.handler
                .on_event(state, Event::Changed { id: id.clone(), exists: *exists, requests, origin });
        }
        self.cache.saw(kind, metadata.resource_version.as_deref());
    }
}
