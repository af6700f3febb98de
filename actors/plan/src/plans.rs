//! The published plan of each seed. Whoever needs it first after a change makes it, and all others read that.

use std::sync::{Arc, OnceLock};

use imbl::OrdMap;
use sower_proto::{MetaExt, Seed};

use crate::{Index, Plan, SeedInput, planner};

/// Goes with one [`Index`]: whoever changes that must [`invalidate`](Self::invalidate) the seeds that the change concerns.
/// A clone goes with a snapshot of the index, and shares the plans that still hold.
#[derive(Clone, Debug)]
pub struct Plans(OrdMap<String, Arc<OnceLock<Arc<Plan>>>>);

impl Plans {
    /// None is made yet.
    pub fn new(index: &Index) -> Self {
        Self(index.seeds.keys().map(|name| (name.clone(), Arc::<OnceLock<_>>::default())).collect())
    }

    /// Forgets the plan of `seed`.
    pub fn invalidate(&mut self, seed: &str, index: &Index) {
        match index.seeds.contains_key(seed) {
            true => self.0.insert(seed.to_owned(), Arc::default()),
            false => self.0.remove(seed),
        };
    }

    /// The plan of `seed`. If that is another state of the Seed than `index` has, its plan is not published.
    pub fn of(&self, seed: &Seed, index: &Index) -> Arc<Plan> {
        let (name, plan) = (seed.metadata.name(), || Arc::new(planner::plan(&SeedInput::new(seed, index))));
        match self
            .0
            .get(name)
            .filter(|_| index.seed(name).is_some_and(|indexed| Self::are_alike(indexed, seed)))
        {
            Some(published) => published.get_or_init(plan).clone(),
            None => plan(),
        }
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
