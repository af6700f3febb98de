//! What one seed adds to the aggregates.

use std::collections::{BTreeMap, BTreeSet};

use sower_proto::{Reason, Seed, condition::Verdict};

use super::groups::Row;
use crate::{Index, Plan, Plans, SeedInput, StoreExt, gate::Facts, planner, summary};

#[derive(Default)]
pub(super) struct Report {
    /// By Package, and by the Seed that the Installations are for.
    pub(super) rows: BTreeMap<(String, String), Vec<Row>>,
    pub(super) shares: Vec<Share>,
}

/// One verdict on the source object `of`.
pub(crate) struct Share {
    pub(crate) of: Reason,
    pub(crate) part: Part,
    /// Of two that are as bad, the one with the lower rank speaks.
    pub(crate) rank: u8,
    pub(crate) verdict: Verdict,
}

/// What a source object has apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    /// What its status counts.
    Seeds,
    /// What a seed cannot give it.
    Problems,
}

impl Share {
    /// The verdict says which seed it is about.
    pub(crate) fn new(of: Reason, part: Part, seed: &str, verdict: &Verdict) -> Self {
        Self { of, part, rank: 0, verdict: verdict.about(&format!("Seed {seed}")) }
    }
}

impl Report {
    /// Installations may name a seed that is missing.
    pub(super) fn of(name: &str, index: &Index, plans: &Plans) -> Self {
        let seed = index.seed(name).map(|seed| &**seed);
        // Another replica's seed is unpacked and planned for this alone.
        let (present, plan) = match seed {
            Some(seed) if !index.installations.is_whole(name) => {
                let input = SeedInput::new(seed, index);
                (input.index.installations.load_seed(name), Some(planner::plan(&input).into()))
            }
            _ => (index.installations.load_seed(name), seed.map(|seed| plans.of(seed, index))),
        };
        let planned: Option<(&Seed, &Plan)> = seed.zip(plan.as_deref());
        let mut rows = BTreeMap::<_, Vec<_>>::new();
        for (own_name, installation) in present.readable_by_key() {
            let packages: BTreeSet<_> =
                installation.spec.releases().map(|release| &release.package).collect();
            for package in packages.into_iter().filter(|package| !package.is_empty()) {
                let (facts, healthy_since) = Facts::of(package, installation, planned, index);
                let own = rows.entry((package.clone(), installation.spec.subject().to_owned())).or_default();
                own.push(Row {
                    host: name.into(),
                    name: (**own_name).into(),
                    facts: facts.into(),
                    healthy_since,
                });
            }
        }
        Self { rows, shares: summary::shares(name, plan.as_deref(), &present, index) }
    }
}
