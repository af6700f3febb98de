//! How one source object stands on many seeds.

use std::{cmp::Reverse, sync::Arc};

use imbl::OrdMap;
use sower_proto::{
    Counts,
    condition::{Phase, Verdict},
};

/// Orders the verdicts of one phase: a rank that their source gives, the seed that has reported, and a running number.
type Order = (Reverse<Phase>, u8, Arc<str>, usize);

/// Verdicts that are `Ready` are only counted.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Tally {
    total: usize,
    /// The worst first.
    unready: OrdMap<Order, Arc<Verdict>>,
    by_seed: OrdMap<Arc<str>, Vec<Order>>,
}

impl Tally {
    pub(super) fn add(&mut self, seed: &Arc<str>, rank: u8, verdict: Verdict) {
        self.total += 1;
        if verdict.phase != Phase::Ready {
            let own = self.by_seed.entry(seed.clone()).or_default();
            let order = (Reverse(verdict.phase), rank, seed.clone(), own.len());
            own.push(order.clone());
            self.unready.insert(order, verdict.into());
        }
    }

    /// To be called for each verdict of `seed`.
    pub(super) fn remove_one(&mut self, seed: &str) {
        self.total -= 1;
        for order in self.by_seed.remove(seed).unwrap_or_default() {
            self.unready.remove(&order);
        }
    }

    pub(crate) fn counts(&self) -> Counts {
        Counts { total: self.total, ready: self.total - self.unready.len() }
    }

    /// The first of the worst, and how many are not ready. [`Verdict::worst_among`] takes that.
    pub(crate) fn first_unready(&self) -> Option<(Verdict, usize)> {
        self.unready.get_min().map(|(_, verdict)| ((**verdict).clone(), self.unready.len()))
    }

    /// As [`Verdict::worst`] of all.
    pub(crate) fn worst(&self) -> Option<Verdict> {
        Verdict::worst_among(self.first_unready())
    }
}
