//! The actor that holds the watches of one added actor type, and wakes its actors.

use std::collections::{BTreeMap, BTreeSet};

use kube::Resource;
use sower_plan::{Entry, Store};
use sower_proto::ObjectMeta;
use sower_runtime::{ActorType, Cause, Change, Family, Feed, Next, Pass, Watch};

use super::{Objects, Watched, watched::Metadata};
use crate::{
    cache::SWEEP_AFTER,
    entry::{Kind, entry, put},
};

pub(super) struct Watching<K> {
    pub(super) objects: Objects<K>,
    pub(super) watched: Watched<K>,
    pub(super) actors: Family,
}

/// Each with the place of its watch among the own ones, or of its kind among the related ones.
pub(super) enum Event<K> {
    Own(usize, Change<K>),
    Related(usize, Box<Change<Metadata>>),
}

impl<K: Kind> ActorType for Watching<K> {
    const NAME: &str = "watch";
    type State = Option<(Feed<Event<K>>, Vec<Watch>)>;

    async fn reconcile(&self, pass: &Pass, state: &mut Self::State) -> anyhow::Result<Next> {
        // After a restart an event has been missed, so all is listed anew.
        *state = None;
        let own = self.watched.watches(self.objects.hub());
        *self.objects.seen.write() = own.is_empty().then(Store::new);
        let mut handler = Handler {
            name: pass.key().to_owned(),
            to: Self {
                objects: self.objects.clone(),
                watched: self.watched.clone(),
                actors: self.actors.clone(),
            },
            unlisted: (0..own.len()).collect(),
            listing: Store::new(),
            links: BTreeMap::new(),
            deleted: 0,
        };
        let feed = pass.scope().feed(move |event| handler.take(event)).await?;
        let mut watches = Vec::new();
        for (place, (api, config)) in own.into_iter().enumerate() {
            watches.push(feed.watch(api, config, move |change| Event::Own(place, change)));
        }
        for (place, related) in self.watched.related.iter().enumerate() {
            for (api, config) in related.watches(self.objects.hub()) {
                watches.push(feed.watch(api, config, move |change| Event::Related(place, change.into())));
            }
        }
        *state = Some((feed, watches));
        Ok(Next::Idle)
    }
}

/// Nobody is woken before all own objects are listed, as absence means nothing until then.
struct Handler<K> {
    /// Of the actor type.
    name: String,
    to: Watching<K>,
    unlisted: BTreeSet<usize>,
    /// The objects, until all are listed.
    listing: Store<K>,
    /// The key that each related object wakes. A delete that a relist finds has no labels to work that out from.
    links: BTreeMap<(usize, String), String>,
    deleted: usize,
}

impl<K: Kind> Handler<K> {
    fn take(&mut self, event: Event<K>) {
        match event {
            Event::Own(_, Change::Applied(object)) => {
                let metadata = object.meta().clone();
                self.set_own(&metadata, Some(&entry(object, std::convert::identity)));
            }
            Event::Own(_, Change::Deleted(metadata)) => self.set_own(&metadata, None),
            Event::Own(place, Change::Synced) => self.listed(place),
            Event::Own(_, Change::Failed(error)) => {
                tracing::warn!(kind = %K::kind(&()), %error, "a watch on the hub broke; it lists again");
            }
            Event::Related(place, change) => match *change {
                Change::Applied(object) => self.set_related(place, object.meta(), true),
                Change::Deleted(metadata) => self.set_related(place, &metadata, false),
                Change::Synced => {}
                Change::Failed(error) => {
                    let kind = &self.to.watched.related[place].resource.kind;
                    tracing::warn!(%kind, %error, "a watch on the hub broke; it lists again");
                }
            },
        }
    }

    fn set_own(&mut self, metadata: &ObjectMeta, now: Option<&Entry<K>>) {
        let (key, exists) = (crate::entry::key(metadata), now.is_some());
        put(self.to.objects.seen.write().as_mut().unwrap_or(&mut self.listing), &key, now);
        self.wake([key], &K::kind(&()), metadata, exists);
    }

    fn set_related(&mut self, place: usize, metadata: &ObjectMeta, exists: bool) {
        let (related, id) = (&self.to.watched.related[place], (place, crate::entry::key(metadata)));
        let now = exists.then(|| (related.key_of)(metadata)).flatten();
        let kind = related.resource.kind.clone();
        let before = match now.clone() {
            Some(key) => self.links.insert(id, key),
            None => self.links.remove(&id),
        };
        self.wake(before.into_iter().chain(now), &kind, metadata, exists);
    }

    fn wake(&mut self, keys: impl IntoIterator<Item = String>, kind: &str, of: &ObjectMeta, exists: bool) {
        let keys = BTreeSet::from_iter(keys);
        if keys.is_empty() || !self.unlisted.is_empty() {
            return;
        }
        let cause = self.to.objects.hub.cache.cause(&self.name, kind, of, exists);
        for key in &keys {
            self.to.actors.wake(key, &cause);
        }
        self.deleted += usize::from(!exists);
        if self.deleted >= SWEEP_AFTER {
            self.deleted = 0;
            let all = self.keys();
            self.to.actors.retain_dormant(|key| all.contains(key));
        }
    }

    fn listed(&mut self, place: usize) {
        if self.unlisted.remove(&place) && self.unlisted.is_empty() {
            *self.to.objects.seen.write() = Some(std::mem::take(&mut self.listing));
            let cause = Cause::observed(format!("the {} were read", K::plural(&())));
            self.to.actors.enqueue_all(&cause);
            self.keys().iter().for_each(|key| self.to.actors.wake(key, &cause));
        }
    }

    /// All that a fresh start would wake.
    fn keys(&self) -> BTreeSet<String> {
        let seen = self.to.objects.seen.read();
        seen.iter().flat_map(Store::keys).chain(self.links.values()).cloned().collect()
    }
}
