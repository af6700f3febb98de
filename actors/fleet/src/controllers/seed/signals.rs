//! Where an executor's wake-ups arrive on the hub.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;
use sower_runtime::{Cause, Family};

use crate::protocol::{News, Wake, Whom};

pub(crate) struct Signals {
    seed: String,
    seeds: Family,
    pub(super) installations: Family,
    /// The Installations that the executor has had an order for, and not yet forgotten. It can wake no others.
    pub(super) ordered: Arc<Mutex<HashSet<String>>>,
    /// What the seed's actor has yet to take.
    news: Mutex<BTreeSet<News>>,
}

impl Signals {
    pub(super) fn new(seed: String, seeds: Family) -> Self {
        Self {
            seed,
            seeds,
            installations: Family::default(),
            ordered: Arc::default(),
            news: Mutex::default(),
        }
    }

    pub(super) fn note(&self, news: News) {
        self.news.lock().insert(news);
    }

    /// Whether there has been such news since this was last asked.
    pub(super) fn take(&self, news: News) -> bool {
        self.news.lock().remove(&news)
    }
}

impl Wake for Signals {
    fn wake(&self, whom: Whom, cause: &Cause) {
        match whom {
            Whom::Installation(name) if self.ordered.lock().contains(&*name) => {
                self.installations.wake(&name, cause);
            }
            Whom::Installation(_) => {}
            Whom::Seed(news) => {
                self.note(news);
                self.seeds.wake(&self.seed, cause);
            }
        }
    }
}
