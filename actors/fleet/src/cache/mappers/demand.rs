//! Whom a change to a Registration, a consumer or a DemandRule concerns.

use sower_plan::{
    Consumer, Entry, Index, RegistrationInfo,
    rules::{Askers, RuleInfo},
};
use sower_proto::Reason;

use super::{edited, edits};
use crate::{
    entry::put,
    requests::{Actor, Requests, consumer_key},
};

pub(in crate::cache) fn registration(
    index: &mut Index,
    Reason { name, .. }: &Reason,
    now: Option<&Entry<RegistrationInfo>>,
) -> Requests {
    let before = put(&mut index.registrations, name, now);
    let mut requests = Requests::default();
    if edited(before.as_ref(), now) {
        // It may outrank any other.
        requests.add_all(&[Actor::Seed, Actor::Registration, Actor::Configuration]);
        requests.add(Actor::Registration, [name.to_owned()]);
        let both: Vec<_> = before.iter().chain(now).flatten().map(|it| &it.registration).collect();
        requests.add_consumers_of(&both, &*index);
    }
    requests
}

pub(in crate::cache) fn consumer(index: &mut Index, id: &Reason, now: Option<&Entry<Consumer>>) -> Requests {
    let before = index.consumers.set(id, now.cloned());
    let (index, mut requests) = (&*index, Requests::default());
    let [was, is] =
        [before.as_ref(), now].map(|entry| entry.map(|entry| (edits(entry), Consumer::seeds(entry))));
    if was == is {
        return requests;
    }
    requests.add(Actor::Seed, was.into_iter().chain(is).flat_map(|(_, seeds)| seeds));
    // A bucket gives its entries their type, and one that is being deleted waits for them.
    let buckets: Vec<_> = before.iter().chain(now).flatten().filter_map(|it| it.bucket()).collect();
    let is_deleting = |id: &&Reason| index.consumers.get(id).into_iter().flatten().any(|it| it.is_deleting());
    for id in [id].into_iter().chain(index.consumers.entries(id)).chain(buckets.iter().filter(is_deleting)) {
        requests.add(Actor::Seed, index.consumers.get(id).into_iter().flat_map(Consumer::seeds));
        requests.add(Actor::Seed, index.installations.of(id).map(|it| it.spec.seed_name.clone()));
        requests.add(Actor::Consumer, [consumer_key(id)]);
    }
    requests
}

pub(in crate::cache) fn rule(
    index: &mut Index,
    Reason { name, .. }: &Reason,
    now: Option<&Entry<RuleInfo>>,
) -> Requests {
    let mut requests = Requests::default();
    if edited(put(&mut index.rules.all, name, now).as_ref(), now) {
        requests.add_all(&[Actor::Seed, Actor::Configuration]);
        requests.add(Actor::DemandRule, [name]);
    }
    requests
}

/// `changed` is the key of the only object in which `now` differs from what was there.
pub(in crate::cache) fn askers(
    index: &mut Index,
    rule: &str,
    now: Option<&Askers>,
    changed: Option<&str>,
) -> Requests {
    let (all, mut requests) = (&mut index.rules.askers, Requests::default());
    let before = match now {
        Some(now) => all.insert(rule.to_owned(), now.clone()),
        None => all.remove(rule),
    };
    requests.add(Actor::DemandRule, [rule]);
    match (&before, now, changed) {
        (None, None, _) => {}
        (Some(before), Some(now), Some(key)) if before.is_like(now) => {
            let lender = format!("{rule}/{key}");
            let borrowing = all.values().flat_map(|askers| askers.seeds_that_borrow(&lender));
            requests.add(Actor::Seed, before.seeds_of(key).iter().chain(now.seeds_of(key)).chain(borrowing));
            requests[Actor::Seed].all = requests[Actor::Seed].named.remove("");
        }
        _ => requests.add_all(&[Actor::Seed]),
    }
    requests
}
