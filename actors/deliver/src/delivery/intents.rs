//! Lets Installations that share an object change it together. Without this, each would wait for the other.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;
use sower_proto::digest;

use crate::{ObjectId, Observed, inventory_entry::Entry};

/// They go into a status, which must stay small.
const MOST: usize = 500;

/// The changes that one pass was refused, and a way to learn those of others on its cluster.
pub struct Intents<'a> {
    own: Mutex<BTreeSet<String>>,
    is_requested: &'a (dyn Fn(&str) -> bool + Sync),
    /// The managers of Installations that agree to anything.
    giving_way: Vec<String>,
    /// The objects that it was refused, each with the manager that holds it, and whether that is giving it up.
    contested: Mutex<BTreeMap<(String, ObjectId), bool>>,
}

impl<'a> Intents<'a> {
    /// `is_requested` says whether a digest is among those that other Installations have [`noted`](Self::noted).
    pub fn new(is_requested: &'a (dyn Fn(&str) -> bool + Sync)) -> Self {
        Self { own: Mutex::default(), is_requested, giving_way: Vec::new(), contested: Mutex::default() }
    }

    /// Lets it change what the Installations with these `managers` ship too. They have moved to it, and are going.
    #[must_use]
    pub fn succeeding(self, managers: Vec<String>) -> Self {
        Self { giving_way: managers, ..self }
    }

    /// Their digests.
    pub fn noted(&self) -> Vec<String> {
        self.own.lock().iter().take(MOST).cloned().collect()
    }

    /// The objects that it was refused, each after the manager that holds it.
    pub fn contested(&self) -> Vec<(String, ObjectId)> {
        self.contested.lock().iter().filter(|it| !it.1).map(|it| it.0.clone()).collect()
    }

    /// Lets it change one of those, which the next release of its holder lacks.
    pub fn concede(&self, contested: (String, ObjectId)) {
        self.own.lock().clear();
        self.contested.lock().insert(contested, true);
    }

    /// Forgets what it was refused, before another try.
    pub fn forget(&self) {
        self.own.lock().clear();
        self.contested.lock().clear();
    }

    pub(super) fn note(&self, manager: &str, entry: &Entry, live: &Observed) {
        self.own.lock().insert(of(manager, entry, live));
        for rival in live.others(manager).filter(|it| it.holds_content) {
            self.contested.lock().entry((rival.manager.clone(), entry.id.clone())).or_default();
        }
    }

    pub(super) fn agrees(&self, manager: &str, entry: &Entry, live: &Observed) -> bool {
        let is_conceded = self.contested.lock().get(&(manager.to_owned(), entry.id.clone())) == Some(&true);
        is_conceded
            || self.giving_way.iter().any(|conceding| conceding == manager)
            || (self.is_requested)(&of(manager, entry, live))
    }
}

/// The hub does not know the UID, so no guess at a Secret's content can be checked against this there.
fn of(manager: &str, entry: &Entry, live: &Observed) -> String {
    digest(&(manager, &live.uid, &entry.content))
}
