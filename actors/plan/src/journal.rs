//! Which seeds have changed since when, so that what rests on all of them can follow those alone.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use imbl::OrdMap;

/// A place in a journal. The default is before any.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(u64);

impl Position {
    /// One count for all journals, so that clones which go different ways never share a position.
    fn next() -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(1);
        Self(COUNT.fetch_add(1, Ordering::Relaxed))
    }
}

/// It has one entry for each seed, however often that has changed.
#[derive(Clone, Debug)]
pub struct Journal {
    /// When all seeds last changed.
    start: Position,
    by_seed: OrdMap<Arc<str>, Position>,
    in_order: OrdMap<Position, Arc<str>>,
}

/// Every seed has just changed.
impl Default for Journal {
    fn default() -> Self {
        Self { start: Position::next(), by_seed: OrdMap::new(), in_order: OrdMap::new() }
    }
}

impl Journal {
    pub(crate) fn note(&mut self, seed: &str) {
        let (seed, now) = (Arc::<str>::from(seed), Position::next());
        if let Some(before) = self.by_seed.insert(seed.clone(), now) {
            self.in_order.remove(&before);
        }
        self.in_order.insert(now, seed);
    }

    pub(crate) fn len(&self) -> usize {
        self.by_seed.len()
    }

    /// When `seed` last changed.
    pub fn of(&self, seed: &str) -> Position {
        self.by_seed.get(seed).copied().unwrap_or(self.start)
    }

    /// When any did.
    pub fn end(&self) -> Position {
        self.in_order.get_max().map_or(self.start, |(position, _)| *position)
    }

    /// The seeds that have changed after `position`. `None` if all have.
    pub(crate) fn since(&self, position: Position) -> Option<impl Iterator<Item = &Arc<str>>> {
        (position >= self.start)
            .then(|| self.in_order.range(Position(position.0 + 1)..).map(|(_, seed)| seed))
    }
}
