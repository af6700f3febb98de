//! Whom a change to a Registration or a consumer concerns.

use sower_plan::{Consumer, Entry, RegistrationInfo};
use sower_proto::Reason;

use super::{Wake, edits, put};
use crate::{consumer::key, hub::State};

pub(in crate::hub) fn registration(
    state: &mut State,
    name: &str,
    now: Option<&Entry<RegistrationInfo>>,
) -> Wake {
    let before = put(&mut state.index.registrations, name, now);
    let mut wake = Wake::default();
    let [was, is] = [before.as_ref(), now].map(|entry| {
        entry.map(|it| edits(it.as_ref().map_or_else(|bad| &bad.metadata, |it| &it.registration.metadata)))
    });
    if was != is {
        // It may outrank any other.
        (wake.seeds.all, wake.registrations.all, wake.configurations.all) = (true, true, true);
        wake.registrations.named.insert(name.to_owned());
        let both: Vec<_> = before.iter().chain(now).flatten().map(|it| &it.registration).collect();
        wake.add_consumers_of(&both, &state.index);
    }
    wake
}

pub(in crate::hub) fn consumer(state: &mut State, id: &Reason, now: Option<&Entry<Consumer>>) -> Wake {
    let before = state.index.consumers.set(id, now.cloned());
    let (index, mut wake) = (&state.index, Wake::default());
    let [was, is] = [before.as_ref(), now].map(|entry| {
        entry.map(|it| {
            (edits(it.as_ref().map_or_else(|bad| &bad.metadata, |it| &it.metadata)), Consumer::seeds(it))
        })
    });
    if was == is {
        return wake;
    }
    wake.seeds.named.extend(was.into_iter().chain(is).flat_map(|(_, seeds)| seeds));
    // A bucket gives its entries their type, and one that is being deleted waits for them.
    let buckets: Vec<_> = before.iter().chain(now).flatten().filter_map(|it| it.bucket()).collect();
    let is_deleting = |id: &&Reason| index.consumers.get(id).into_iter().flatten().any(|it| it.is_deleting());
    for id in [id].into_iter().chain(index.consumers.entries(id)).chain(buckets.iter().filter(is_deleting)) {
        wake.seeds.named.extend(index.consumers.get(id).into_iter().flat_map(Consumer::seeds));
        wake.seeds.named.extend(index.installations.of(id).map(|it| it.spec.seed_name.clone()));
        wake.consumers.named.insert(key(id));
    }
    wake
}
