//! The live actors, for people to look at.

use std::{cmp::Reverse, sync::Arc};

use ractor::{ActorCell, ActorStatus};

use crate::{
    ActorStats, Family,
    family::{ChildFamilies, Started},
};

/// One family, and some of its actors.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Branch {
    /// The name of its actor type.
    pub actor_type: &'static str,
    /// How many actors it has.
    pub count: usize,
    /// Each with its key and the families below it. Those that have restarted or are busy come first.
    pub actors: Vec<(Arc<str>, ActorStats, Vec<Branch>)>,
}

/// Which actors a tree shows.
#[derive(Clone, Copy, Debug)]
pub struct Pruning<'a> {
    /// At the top, only those whose key has this in it.
    pub key: &'a str,
    /// The most of one family.
    pub each: usize,
    /// The most in all.
    pub all: usize,
}

fn is_alive(parent: &ActorCell) -> bool {
    parent.get_status() < ActorStatus::Stopping
}

impl ChildFamilies {
    pub(crate) fn add(&self, actor_type: &'static str, family: &Family, parent: &ActorCell) {
        let mut all = self.0.lock();
        all.retain(|entry| is_alive(&entry.2));
        all.push((actor_type, family.clone(), parent.clone()));
    }

    pub(crate) fn branches(&self, key: &str, each: usize, left: &mut usize) -> Vec<Branch> {
        let families: Vec<_> = self.0.lock().iter().filter(|entry| is_alive(&entry.2)).cloned().collect();
        let branch = |(actor_type, family, _): Started| {
            let mut all = family.actors();
            let count = all.len();
            all.retain(|actor| actor.0.contains(key));
            all.sort_by_cached_key(|(key, stats, _)| (Reverse(stats.restarts), !stats.busy, key.clone()));
            all.truncate(each.min(*left));
            *left -= all.len();
            let actors =
                all.into_iter().map(|(key, stats, nested)| (key, stats, nested.branches("", each, left)));
            Branch { actor_type, count, actors: actors.collect() }
        };
        families.into_iter().map(branch).collect()
    }
}
