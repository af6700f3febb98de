//! Whom a change to a Placement, an Assignment or a Strategy concerns.

use std::{collections::BTreeSet, sync::Arc};

use sower_plan::{
    Entry, EntryExt, Index, StoreExt,
    placing::{decided, key},
};
use sower_proto::{Assignment, Placement, Reason, Reported, Seed, Strategy, StrategyType};

use super::edited;
use crate::{
    entry::put,
    requests::{Actor, Requests},
};

impl Requests {
    /// Adds the Assignment with this key, and its Strategies.
    fn add_assignment(&mut self, key: &str) {
        self.add(Actor::Assignment, [key.to_owned()]);
        self.add(Actor::Strategy, StrategyType::all().into_iter().map(|strategy| strategy.name(key)));
    }
}

/// For each Assignment that names the Placement or derives it: its key, and what it follows by type.
fn followers(namespace: &str, name: &str, index: &Index) -> Vec<(String, Vec<Option<BTreeSet<String>>>)> {
    let (start, outer) = (key(namespace, ""), StrategyType::split(name).map(|it| it.0));
    let all = index.assignments.range(start.clone()..).take_while(|(key, _)| key.starts_with(&start));
    let all = all.filter_map(|(key, entry)| Some((key, entry.as_ref().ok()?)));
    let following = all.filter(|(_, assignment)| {
        assignment.spec.placement == name || Some(&*assignment.spec.placement) == outer
    });
    let seeds =
        |assignment: &Assignment, type_| Some(decided(assignment, type_, index)?.iter().cloned().collect());
    following
        .map(|(key, assignment)| {
            (key.clone(), assignment.spec.strategies.iter().map(|type_| seeds(assignment, *type_)).collect())
        })
        .collect()
}

pub(in crate::cache) fn placement(
    index: &mut Index,
    Reason { namespace, name, .. }: &Reason,
    now: Option<&Entry<Placement>>,
) -> Requests {
    let namespace = namespace.as_deref().unwrap_or_default();
    let (followed, own) = (followers(namespace, name, &*index), key(namespace, name));
    let (before, mut requests) = (put(&mut index.placements, &own, now), Requests::default());
    if before.as_ref() == now {
        return requests;
    }
    let index = &*index;
    // A change to any can make or break a circle.
    let inner = index.placements.iter().filter(|(_, entry)| {
        entry.iter().any(|placement| {
            placement.metadata.namespace.as_deref() == Some(namespace) && placement.spec.within.is_some()
        })
    });
    requests.add(Actor::Placement, inner.map(|(key, _)| key.clone()).chain([own]));
    let owners =
        before.iter().chain(now).flat_map(|entry| entry.metadata().owner_references.iter().flatten());
    requests.add(
        Actor::Strategy,
        owners.filter(|owner| owner.kind == "Strategy").map(|owner| key(namespace, &owner.name)),
    );
    // A guest whose host is missing keeps its add-on on a former host while it is chosen.
    let [chose, chooses] = [before.as_ref(), now].map(|entry| entry?.as_ref().ok()?.decisions());
    let is_adrift =
        |guest: &Arc<Seed>| guest.spec.hosted_on.as_ref().is_some_and(|host| index.seed(host).is_none());
    requests[Actor::Seed].all |= chose != chooses && index.seeds.readable().any(is_adrift);
    for ((assignment, had), (_, has)) in followed.into_iter().zip(followers(namespace, name, index)) {
        requests.add_assignment(&assignment);
        for both in had.iter().zip(&has) {
            match both {
                (Some(had), Some(has)) => {
                    let hosts = |name: &String| index.seed(name)?.spec.hosted_on.clone();
                    requests.add(
                        Actor::Seed,
                        had.symmetric_difference(has)
                            .flat_map(|name| hosts(name).into_iter().chain([name.clone()])),
                    );
                }
                (None, None) => {}
                // While it cannot say what it wants, it keeps what it has on any seed.
                _ => requests[Actor::Seed].all = true,
            }
        }
    }
    requests
}

pub(in crate::cache) fn assignment(
    index: &mut Index,
    Reason { namespace, name, .. }: &Reason,
    now: Option<&Entry<Assignment>>,
) -> Requests {
    let namespace = namespace.as_deref().unwrap_or_default();
    let (own, mut requests) = (key(namespace, name), Requests::default());
    if edited(put(&mut index.assignments, &own, now).as_ref(), now) {
        // It may conflict with any other.
        requests.add_all(&[Actor::Seed, Actor::Assignment]);
        requests.add_assignment(&own);
    }
    requests
}

pub(in crate::cache) fn strategy(
    index: &mut Index,
    Reason { namespace, name, .. }: &Reason,
    now: Option<&Entry<Strategy>>,
) -> Requests {
    let namespace = namespace.as_deref().unwrap_or_default();
    let (own, mut requests) = (key(namespace, name), Requests::default());
    let before = put(&mut index.strategies, &own, now);
    if before.as_ref() != now {
        requests.add(Actor::Assignment, StrategyType::split(&own).map(|it| it.0.to_owned()));
        let [had, has] =
            [before.as_ref(), now].map(|entry| entry.map(|entry| &entry.metadata().owner_references));
        let is_unreported = now.is_some_and(|entry| entry.iter().any(|it| it.verdict().is_none()));
        requests.add(
            Actor::Strategy,
            (edited(before.as_ref(), now) || had != has || is_unreported).then_some(own),
        );
    }
    requests
}
