//! Whom a change to a Registration or a consumer concerns.

use sower_plan::{Consumer, Entry, Index, RegistrationInfo};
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
