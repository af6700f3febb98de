//! Whom a change to a Placement, an Assignment or a Strategy concerns.

use std::collections::BTreeSet;

use sower_plan::{
    Entry, Index,
    placing::{decided, key},
};
use sower_proto::{Assignment, Placement, Reported, Strategy, StrategyType};

use super::{Wake, edited, put};
use crate::hub::{State, metadata};

impl Wake {
    /// Adds the Assignment with this key, and its Strategies.
    fn add_assignment(&mut self, key: &str) {
        self.assignments.named.insert(key.to_owned());
        self.strategies.named.extend(StrategyType::all().into_iter().map(|it| it.name(key)));
    }
}

/// For each Assignment that names the Placement or derives it: its key, and what it follows by type.
fn followers(namespace: &str, name: &str, index: &Index) -> Vec<(String, Vec<Option<BTreeSet<String>>>)> {
    let (start, outer) = (key(namespace, ""), StrategyType::split(name).map(|it| it.0));
    let all = index.assignments.range(start.clone()..).take_while(|(key, _)| key.starts_with(&start));
    let all = all.filter_map(|(key, it)| Some((key, it.as_ref().ok()?)));
    let following = all.filter(|(_, it)| it.spec.placement == name || Some(&*it.spec.placement) == outer);
    let seeds =
        |assignment: &Assignment, type_| Some(decided(assignment, type_, index)?.iter().cloned().collect());
    following
        .map(|(key, it)| (key.clone(), it.spec.strategies.iter().map(|type_| seeds(it, *type_)).collect()))
        .collect()
}

pub(in crate::hub) fn placement(
    state: &mut State,
    namespace: &str,
    name: &str,
    now: Option<&Entry<Placement>>,
) -> Wake {
    let (followed, own) = (followers(namespace, name, &state.index), key(namespace, name));
    let (before, mut wake) = (put(&mut state.index.placements, &own, now), Wake::default());
    if before.as_ref() == now {
        return wake;
    }
    let index = &state.index;
    // A change to any can make or break a circle.
    let inner = index.placements.iter().filter(|(_, it)| {
        it.iter().any(|it| it.metadata.namespace.as_deref() == Some(namespace) && it.spec.within.is_some())
    });
    wake.placements.named.extend(inner.map(|(key, _)| key.clone()).chain([own]));
    let owners = before.iter().chain(now).flat_map(|it| metadata(it).owner_references.iter().flatten());
    wake.strategies
        .named
        .extend(owners.filter(|it| it.kind == "Strategy").map(|it| key(namespace, &it.name)));
    for ((assignment, had), (_, has)) in followed.into_iter().zip(followers(namespace, name, index)) {
        wake.add_assignment(&assignment);
        for both in had.iter().zip(&has) {
            match both {
                (Some(had), Some(has)) => {
                    let hosts = |name: &String| index.seed(name)?.spec.hosted_on.clone();
                    wake.seeds.named.extend(
                        had.symmetric_difference(has)
                            .flat_map(|it| hosts(it).into_iter().chain([it.clone()])),
                    );
                }
                // What it has installed meanwhile may be on any seed.
                (None, Some(_)) => wake.seeds.all = true,
                (_, None) => {}
            }
        }
    }
    wake
}

pub(in crate::hub) fn assignment(
    state: &mut State,
    namespace: &str,
    name: &str,
    now: Option<&Entry<Assignment>>,
) -> Wake {
    let (own, mut wake) = (key(namespace, name), Wake::default());
    if edited(put(&mut state.index.assignments, &own, now).as_ref(), now) {
        // It may conflict with any other.
        (wake.seeds.all, wake.assignments.all) = (true, true);
        wake.add_assignment(&own);
    }
    wake
}

pub(in crate::hub) fn strategy(
    state: &mut State,
    namespace: &str,
    name: &str,
    now: Option<&Entry<Strategy>>,
) -> Wake {
    let (own, mut wake) = (key(namespace, name), Wake::default());
    let before = put(&mut state.index.strategies, &own, now);
    if before.as_ref() != now {
        wake.assignments.named.extend(StrategyType::split(&own).map(|it| it.0.to_owned()));
        let [had, has] = [before.as_ref(), now].map(|it| it.map(|it| &metadata(it).owner_references));
        let is_unreported = now.is_some_and(|it| it.iter().any(|it| it.verdict().is_none()));
        wake.strategies
            .named
            .extend((edited(before.as_ref(), now) || had != has || is_unreported).then_some(own));
    }
    wake
}
