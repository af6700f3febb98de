//! The published plan of each seed. Whoever needs it first after a change makes it, and all others read that.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};

use sower_proto::{MetaExt, Seed};

use crate::{Index, Journal, Plan, Position, SeedInput, planner};

/// Goes with one [`Index`]: whoever changes that must [`invalidate`](Self::invalidate) the seeds that the change concerns.
/// A clone goes with a snapshot of the index, and shares the plans that still hold.
#[derive(Clone, Debug, Default)]
pub struct Plans {
    journal: Journal,
    published: Arc<Mutex<HashMap<String, Published>>>,
}

/// With the change that it follows.
type Published = (Position, Arc<OnceLock<Arc<Plan>>>);

impl Plans {
    /// Which seeds' plans were invalidated when.
    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// Has the plan of `seed` made anew.
    pub fn invalidate(&mut self, seed: &str, index: &Index) {
        self.journal.note(seed);
        // It has an entry for each Seed that is gone, too.
        if self.journal.len() > 2 * index.seeds.len() + 1000 {
            self.invalidate_all();
        }
    }

    /// Has every plan made anew.
    pub fn invalidate_all(&mut self) {
        self.journal = Journal::default();
    }

    /// Drops the plans of all other seeds. This only saves memory.
    pub fn retain(&self, keeps: impl Fn(&str) -> bool) {
        self.published().retain(|seed, _| keeps(seed));
    }

    fn published(&self) -> MutexGuard<'_, HashMap<String, Published>> {
        self.published.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The plan of `seed`. If that is another state of the Seed than `index` has, its plan is not published.
    pub fn of(&self, seed: &Seed, index: &Index) -> Arc<Plan> {
        let (name, plan) = (seed.metadata.name(), || Arc::new(planner::plan(&SeedInput::new(seed, index))));
        if !index.seed(name).is_some_and(|indexed| Self::are_alike(indexed, seed)) {
            return plan();
        }
        let (now, mut published) = (self.journal.of(name), self.published());
        let slot = match published.get(name) {
            Some((at, slot)) if *at == now => slot.clone(),
            // This snapshot is older than that plan.
            Some((at, _)) if *at > now => Arc::default(),
            _ => published.entry(name.to_owned()).insert_entry((now, Arc::default())).get().1.clone(),
        };
        drop(published);
        slot.get_or_init(plan).clone()
    }

    /// Whether two states of one Seed differ in nothing that a plan reads.
    pub fn are_alike(a: &Seed, b: &Seed) -> bool {
        fn inputs(Seed { metadata, spec, status }: &Seed) -> impl PartialEq {
            let demand = status.as_ref().map(|status| &*status.demand).unwrap_or_default();
            let status =
                status.as_ref().filter(|status| status.cluster_id.is_some() || status.detached.is_some());
            let discovered = status.map(|status| (&status.cluster_id, &status.claims, &status.detached));
            (
                &metadata.uid,
                &metadata.deletion_timestamp,
                &metadata.labels,
                &metadata.annotations,
                spec,
                discovered,
                demand,
            )
        }
        std::ptr::eq(a, b) || inputs(a) == inputs(b)
    }
}
