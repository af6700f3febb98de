//! The fleet added up. Gates and summaries read this, and so look neither at every seed nor at every Installation.
//!
//! ```text
//! a seed that has changed ──plan──> Report ─┬─> by Package: Groups of Installations that are alike ──> gate, history
//!                                           └─> by source:  a Tally of verdicts                    ──> summary
//! ```
//!
//! A seed's new report takes the place of its last, so the work is that of the seeds which have changed.

mod groups;
mod report;
mod tally;

use std::{
    collections::BTreeSet,
    sync::{Arc, LazyLock},
};

use imbl::OrdMap;
use sower_proto::Reason;

pub use self::groups::Groups;
use self::report::Report;
pub(crate) use self::{
    groups::{Group, Place, SeedSet},
    report::{Part, Share},
    tally::Tally,
};
use crate::{Index, Plans, Position};

/// A clone shares its parts, and so is a cheap snapshot.
#[derive(Clone, Debug)]
pub struct Aggregates {
    /// The hub that they are of.
    pub index: Index,
    /// Its plans.
    pub plans: Plans,
    /// The changes up to here are in it.
    seen: Position,
    /// By seed: what must be taken out when it changes.
    entered: OrdMap<Arc<str>, Arc<Entered>>,
    packages: OrdMap<Arc<str>, Groups>,
    tallies: OrdMap<Arc<Topic>, Tally>,
}

type Topic = (Reason, Part);

#[derive(Debug, Default)]
struct Entered {
    /// Each a Package, and a Seed that the Installations are for.
    subjects: Vec<(Arc<str>, Arc<str>)>,
    /// One for each share.
    topics: Vec<Arc<Topic>>,
}

/// How it has come to its figures does not count.
impl PartialEq for Aggregates {
    fn eq(&self, other: &Self) -> bool {
        (&self.packages, &self.tallies) == (&other.packages, &other.tallies)
    }
}

/// The key that `map` has for `key`, which it gets if it has none. So all seeds share one copy.
fn shared_key<K: Ord + ?Sized, V: Clone + Default>(
    map: &mut OrdMap<Arc<K>, V>,
    key: impl Into<Arc<K>>,
) -> Arc<K> {
    let key = key.into();
    if let Some((known, _)) = map.get_key_value(&key) {
        return known.clone();
    }
    map.insert(key.clone(), V::default());
    key
}

impl Aggregates {
    /// Those of a hub without seeds. They have yet to [`follow`](Self::follow) one.
    pub fn empty(namespace: &str) -> Self {
        let (plans, seen, entered, packages, tallies) = Default::default();
        Self { index: Index::new(namespace), plans, seen, entered, packages, tallies }
    }

    /// Those of a whole hub.
    pub fn of(index: &Index, plans: &Plans) -> Self {
        let mut all = Self::empty(&index.namespace);
        all.follow(index, plans).for_each(drop);
        all
    }

    /// Brings them up to `index`, one seed with each step. They are not sound before the last, but can be begun again.
    pub fn follow<'a>(&'a mut self, index: &'a Index, plans: &'a Plans) -> impl Iterator<Item = ()> + 'a {
        (self.index, self.plans) = (index.clone(), plans.clone());
        let journal = plans.journal();
        let all = || {
            let now = index.seeds.keys().chain(index.installations.seeds()).map(|seed| Arc::from(&**seed));
            Vec::from_iter(self.entered.keys().cloned().chain(now).collect::<BTreeSet<_>>())
        };
        let changed: Vec<Arc<str>> =
            journal.since(self.seen).map_or_else(all, |seeds| seeds.cloned().collect());
        let mut changed = changed.into_iter();
        std::iter::from_fn(move || {
            let Some(seed) = changed.next() else {
                self.seen = journal.end();
                return None;
            };
            self.replace(&seed, Report::of(&seed, index, plans));
            Some(())
        })
    }

    fn replace(&mut self, seed: &Arc<str>, Report { rows, shares }: Report) {
        let (before, mut now) = (self.entered.remove(seed).unwrap_or_default(), Entered::default());
        for ((package, subject), rows) in rows {
            let subject = if subject == **seed { seed.clone() } else { subject.into() };
            let package = shared_key(&mut self.packages, package);
            self.packages[&package].replace(seed, &subject, rows);
            now.subjects.push((package, subject));
        }
        for (package, subject) in before.subjects.iter().filter(|it| now.subjects.binary_search(it).is_err())
        {
            self.packages[package].replace(seed, subject, Vec::new());
            if self.packages[package].is_empty() {
                self.packages.remove(package);
            }
        }

        before.topics.iter().for_each(|topic| self.tallies[topic].remove_one(seed));
        for Share { of, part, rank, verdict } in shares {
            let topic = shared_key(&mut self.tallies, (of, part));
            self.tallies[&topic].add(seed, rank, verdict);
            now.topics.push(topic);
        }
        for topic in &before.topics {
            if self.tallies.get(topic).is_some_and(|tally| tally.counts().total == 0) {
                self.tallies.remove(topic);
            }
        }
        now.subjects.shrink_to_fit();
        self.entered.extend(
            (!now.subjects.is_empty() || !now.topics.is_empty()).then(|| (seed.clone(), Arc::new(now))),
        );
    }

    /// The Installations that run a release of `package`, wait for one, or may return to one.
    pub fn using(&self, package: &str) -> &Groups {
        static NONE: LazyLock<Groups> = LazyLock::new(Groups::default);
        self.packages.get(package).unwrap_or(&NONE)
    }

    /// The same, with each Installation in a group of its own.
    #[cfg(test)]
    pub(crate) fn ungrouped(&self) -> Self {
        let packages =
            self.packages.iter().map(|(name, groups)| (name.clone(), groups.ungrouped())).collect();
        Self { packages, ..self.clone() }
    }

    pub(crate) fn tally(&self, of: &Reason, part: Part) -> &Tally {
        static NONE: LazyLock<Tally> = LazyLock::new(Tally::default);
        self.tallies.get(&(of.clone(), part)).unwrap_or(&NONE)
    }
}
