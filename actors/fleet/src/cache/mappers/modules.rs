//! Whom a change to a ModuleTemplate, a ModuleSet or a Watcher concerns.

use sower_plan::{Entry, Index, Sets};
use sower_proto::{ModuleSet, ModuleTemplate, Reason, Watcher};

use super::edited;
use crate::{
    entry::put,
    requests::{Actor, Requests},
};

pub(in crate::cache) fn template(
    index: &mut Index,
    Reason { name, .. }: &Reason,
    now: Option<&Entry<ModuleTemplate>>,
) -> Requests {
    let before = put(&mut index.templates, name, now);
    let (sets, mut requests) = (&index.sets, Requests::default());
    if !edited(before.as_ref(), now) {
        return requests;
    }
    requests.add(Actor::ModuleTemplate, [name.to_owned()]);
    for entry in before.iter().chain(now) {
        match entry.as_ref().map(|it| &it.spec) {
            Ok(spec) if !spec.mandatory => {
                requests.add(Actor::ModuleSet, sets.asking_for(&spec.module).cloned());
            }
            // One that cannot be read may be mandatory.
            _ => requests.add(Actor::ModuleSet, sets.all().keys().cloned()),
        }
    }
    let has_it_in_catalog = |set: &ModuleSet| {
        set.spec.self_service
            && before.iter().chain(now).flatten().any(|template| set.admits(template.spec.audience))
    };
    let woken = sets.all().iter().filter(|(name, set)| {
        requests[Actor::ModuleSet].named.contains(*name) || set.iter().any(|set| has_it_in_catalog(set))
    });
    requests[Actor::Seed].named = woken.filter_map(|(_, set)| Sets::seed_of(set)).cloned().collect();
    requests
}

pub(in crate::cache) fn set(
    index: &mut Index,
    Reason { name, .. }: &Reason,
    now: Option<&Entry<ModuleSet>>,
) -> Requests {
    let before = index.sets.set(name, now.cloned());
    let mut requests = Requests::default();
    // The choice that a seed has saved is the one part of the status that is planned from.
    let [chose, chooses] = [before.as_ref(), now].map(|entry| entry?.as_ref().ok()?.choice());
    if edited(before.as_ref(), now) || chose != chooses {
        requests.add(Actor::ModuleSet, [name.to_owned()]);
        for seed in before.iter().chain(now).filter_map(Sets::seed_of) {
            requests.add(Actor::Seed, [seed.clone()]);
            // Another may have its turn now.
            requests.add(Actor::ModuleSet, index.sets.on(seed).map(|(name, _)| name.clone()));
        }
    }
    requests
}

pub(in crate::cache) fn watcher(
    index: &mut Index,
    Reason { name, .. }: &Reason,
    now: Option<&Entry<Watcher>>,
) -> Requests {
    let mut requests = Requests::default();
    if edited(put(&mut index.watchers, name, now).as_ref(), now) {
        requests[Actor::Seed].all = true;
        requests.add(Actor::Watcher, [name.to_owned()]);
    }
    requests
}
