//! The Installations of one Package, in groups of those that are alike.

use std::{collections::BTreeSet, sync::Arc};

use imbl::{HashMap, OrdMap, OrdSet, ordmap::Entry};
use jiff::Timestamp;

use crate::gate::Facts;

/// One Installation.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Row {
    /// The seed that it is on.
    pub(super) host: Arc<str>,
    pub(super) name: Arc<str>,
    pub(super) facts: Arc<Facts>,
    /// It is no fact, or no two would be alike.
    pub(super) healthy_since: Option<Timestamp>,
}

/// Which Installation a member of a group is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    /// The Seed that it is for.
    pub(crate) seed: Arc<str>,
    pub(crate) name: Arc<str>,
}

/// Installations with the same facts. If there are several, each is the only one of its Package for its Seed. So seeds can
/// be counted without a look at each.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Group {
    pub(crate) facts: Arc<Facts>,
    places: OrdSet<Place>,
    /// How many have been healthy since each time.
    healthy: OrdMap<Timestamp, usize>,
}

/// All that its gate and its history read of a Package's Installations.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Groups {
    /// By the Seed that they are for, and then in the order of their names.
    rows: OrdMap<Arc<str>, Arc<[Row]>>,
    /// One that shares its Seed with another is apart, under its name.
    groups: HashMap<(Arc<Facts>, Option<Arc<str>>), Group>,
}

impl Groups {
    /// In the order of their first members.
    pub(crate) fn all(&self) -> Vec<&Group> {
        let mut all: Vec<_> = self.groups.values().collect();
        all.sort_by_cached_key(|group| group.first());
        all
    }

    /// Whether the Package has no Installation.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    #[cfg(test)]
    pub(super) fn ungrouped(&self) -> Self {
        let mut apart = Self { rows: self.rows.clone(), ..Self::default() };
        for (seed, rows) in &self.rows {
            rows.iter().for_each(|row| apart.join(seed, &mut row.clone(), true));
        }
        apart
    }

    /// Has `rows` be all that `host` has for `seed`.
    pub(super) fn replace(&mut self, host: &str, seed: &Arc<str>, mut rows: Vec<Row>) {
        let before = self.rows.get(seed).cloned().unwrap_or_default();
        rows.extend(before.iter().filter(|row| *row.host != *host).cloned());
        rows.sort_by(|a, b| a.name.cmp(&b.name));
        if *before == *rows {
            return;
        }
        before.iter().for_each(|row| self.leave(seed, row, before.len() > 1));
        let is_apart = rows.len() > 1;
        for row in &mut *rows {
            self.join(seed, row, is_apart);
        }
        match rows.is_empty() {
            true => self.rows.remove(seed),
            false => self.rows.insert(seed.clone(), rows.into()),
        };
    }

    fn join(&mut self, seed: &Arc<str>, row: &mut Row, is_apart: bool) {
        let new = || Group { facts: row.facts.clone(), places: OrdSet::new(), healthy: OrdMap::new() };
        let group =
            self.groups.entry((row.facts.clone(), is_apart.then(|| row.name.clone()))).or_insert_with(new);
        group.places.insert(Place { seed: seed.clone(), name: row.name.clone() });
        if let Some(since) = row.healthy_since {
            *group.healthy.entry(since).or_default() += 1;
        }
        // All rows share one copy of these.
        row.facts = group.facts.clone();
        if row.host == *seed {
            row.host = seed.clone();
        }
    }

    fn leave(&mut self, seed: &Arc<str>, row: &Row, is_apart: bool) {
        let key = (row.facts.clone(), is_apart.then(|| row.name.clone()));
        let Some(group) = self.groups.get_mut(&key) else { return };
        group.places.remove(&Place { seed: seed.clone(), name: row.name.clone() });
        match row.healthy_since.map(|since| group.healthy.entry(since)) {
            Some(Entry::Occupied(count)) if *count.get() == 1 => drop(count.remove()),
            Some(Entry::Occupied(mut count)) => *count.get_mut() -= 1,
            _ => {}
        }
        if group.places.is_empty() {
            self.groups.remove(&key);
        }
    }
}

impl Group {
    /// A group of one.
    pub(crate) fn of(facts: Arc<Facts>, place: Place, healthy_since: Option<Timestamp>) -> Self {
        let healthy = healthy_since.into_iter().map(|since| (since, 1_usize)).collect();
        Self { facts, places: OrdSet::unit(place), healthy }
    }

    pub(crate) fn places(&self) -> impl Iterator<Item = &Place> + Clone {
        self.places.iter()
    }

    pub(crate) fn first(&self) -> &Place {
        self.places.get_min().expect("no group is empty")
    }

    pub(crate) fn len(&self) -> usize {
        self.places.len()
    }

    pub(crate) fn has_seed(&self, seed: &str) -> bool {
        let least = Place { seed: seed.into(), name: Arc::default() };
        self.places.range(least..).next().is_some_and(|place| *place.seed == *seed)
    }

    /// When the last of them became healthy.
    pub(crate) fn healthy_since(&self) -> Option<Timestamp> {
        self.healthy.get_max().map(|(since, _)| *since)
    }
}

/// The seeds of some groups, and any others, each once.
#[derive(Clone, Default)]
pub(crate) struct SeedSet<'a> {
    /// Those with several members, which have no seed in common with any other.
    large: Vec<&'a Group>,
    others: BTreeSet<&'a str>,
}

impl<'a> FromIterator<&'a Group> for SeedSet<'a> {
    /// No group may come twice.
    fn from_iter<T: IntoIterator<Item = &'a Group>>(groups: T) -> Self {
        let (large, single): (Vec<_>, Vec<_>) = groups.into_iter().partition(|group| group.len() > 1);
        Self { large, others: single.into_iter().map(|group| &*group.first().seed).collect() }
    }
}

impl<'a> SeedSet<'a> {
    pub(crate) fn len(&self) -> usize {
        self.others.len() + self.large.iter().map(|group| group.len()).sum::<usize>()
    }

    pub(crate) fn contains(&self, seed: &str) -> bool {
        self.others.contains(seed) || self.large.iter().any(|group| group.has_seed(seed))
    }

    pub(crate) fn insert(&mut self, seed: &'a str) {
        if !self.contains(seed) {
            self.others.insert(seed);
        }
    }

    /// The first `count` of them by name.
    pub(crate) fn first(&self, count: usize) -> Vec<&'a str> {
        let large = self.large.iter().flat_map(|group| group.places().take(count)).map(|place| &*place.seed);
        let candidates: BTreeSet<_> = large.chain(self.others.iter().copied().take(count)).collect();
        candidates.into_iter().take(count).collect()
    }
}
