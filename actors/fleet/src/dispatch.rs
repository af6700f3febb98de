//! Wakes the actors that an event from the cache concerns.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use sower_plan::{EntryExt, Index};
use sower_runtime::{Cause, Family};
use strum::VariantArray;

use crate::{
    cache::{Event, EventHandler, HubKind, SWEEP_AFTER, State, change_of},
    replica::LocalReplica,
    requests::{Actor, Families, Requests},
};

pub(crate) struct Dispatcher {
    pub(crate) kinds: Vec<HubKind>,
    pub(crate) replica: Arc<LocalReplica>,
    pub(crate) families: Families,
    /// The actors that put deleted CRDs back, by kind.
    pub(crate) crds: Family,
    pub(crate) deletes: AtomicUsize,
}

impl EventHandler for Dispatcher {
    fn on_event(&self, State { snapshot, origins, .. }: &mut State, event: Event) {
        match event {
            Event::Changed { id, exists, requests, origin } => {
                let status_actor =
                    self.kinds.iter().find(|kind| kind.name == id.kind).and_then(|kind| kind.status_actor);
                if let Some(actor) =
                    status_actor.filter(|actor| exists && !requests[*actor].named.contains(&actor.key(&id)))
                {
                    let mut own = Requests::default();
                    own[actor].named.insert(actor.key(&id));
                    self.wake(snapshot, own, || Cause::untraced("its status was written"));
                }
                self.wake(snapshot, *requests, || {
                    origins.cause(origin, change_of(&id.kind, &id.name, exists))
                });
                if !exists && (self.deletes.fetch_add(1, Ordering::Relaxed) + 1).is_multiple_of(SWEEP_AFTER) {
                    self.sweep(snapshot);
                }
            }
            Event::Asked { requests, what } => self.wake(snapshot, *requests, || Cause::observed(what)),
            Event::Listed => {}
            Event::Synced => {
                tracing::info!(seeds = snapshot.seeds.len(), "read the hub");
                self.wake(snapshot, every_key(Actor::VARIANTS, snapshot), || {
                    Cause::observed("the hub was read")
                });
                self.replica.membership.get().inspect(|membership| membership.look());
            }
            // The rollups say when the hub cannot be read.
            Event::AccessChanged(why) => {
                let rollups = [
                    Actor::Configuration,
                    Actor::Registration,
                    Actor::DemandRule,
                    Actor::ModuleTemplate,
                    Actor::Source,
                ];
                self.wake(snapshot, every_key(&rollups, snapshot), || Cause::observed(why));
            }
            Event::CrdInDoubt(kind) => {
                self.crds.wake(kind, &Cause::untraced("its CRD may have been deleted"));
            }
        }
    }
}

fn every_key(actors: &[Actor], index: &Index) -> Requests {
    let mut requests = Requests::default();
    // `all` reaches the actors whose objects went while the cache was being built anew.
    requests.add_all(actors);
    for actor in actors {
        requests[*actor].named = actor.keys(index);
    }
    requests
}

impl Dispatcher {
    /// Wakes only what is this worker's.
    fn wake(&self, index: &Index, mut requests: Requests, cause: impl FnOnce() -> Cause) {
        let replica = &self.replica;
        requests[Actor::Seed].named.retain(|name| {
            let serves =
                index.seeds.get(name).map_or(replica.is_unnamed(), |seed| replica.serves(seed.metadata()));
            // An actor that runs must learn that its Seed has gone, or gone to another worker.
            serves || self.families[Actor::Seed].stats(name).is_some()
        });
        let cause = std::cell::LazyCell::new(cause);
        for &actor in
            Actor::VARIANTS.iter().filter(|actor| replica.is_unnamed() || actor.runs_on_every_worker())
        {
            if requests[actor].all {
                self.families[actor].enqueue_all(&cause);
            }
            requests[actor].named.iter().for_each(|key| self.families[actor].wake(key, &cause));
        }
    }

    /// Forgets the keys that wait for another replica's shard, and that a fresh start would not wake.
    fn sweep(&self, index: &Index) {
        for &actor in Actor::VARIANTS {
            let keys = actor.keys(index);
            self.families[actor].retain_dormant(|key| keys.contains(key));
        }
    }
}
