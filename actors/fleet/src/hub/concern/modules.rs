//! Whom a change to a ModuleTemplate, a ModuleSet or a Watcher concerns.

use sower_plan::{Entry, Sets};
use sower_proto::{ModuleSet, ModuleTemplate, Watcher};

use super::{Wake, edited, put};
use crate::hub::State;

pub(in crate::hub) fn template(state: &mut State, name: &str, now: Option<&Entry<ModuleTemplate>>) -> Wake {
    let before = put(&mut state.index.templates, name, now);
    let (sets, mut wake) = (&state.index.sets, Wake::default());
    if !edited(before.as_ref(), now) {
        return wake;
    }
    wake.templates.named.insert(name.to_owned());
    for entry in before.iter().chain(now) {
        match entry.as_ref().map(|it| &it.spec) {
            Ok(spec) if !spec.mandatory => wake.sets.named.extend(sets.asking_for(&spec.module).cloned()),
            // One that cannot be read may be mandatory.
            _ => wake.sets.named.extend(sets.all().keys().cloned()),
        }
    }
    let has_it_in_catalog = |set: &ModuleSet| {
        set.spec.self_service && before.iter().chain(now).flatten().any(|it| set.admits(it.spec.audience))
    };
    let woken = sets
        .all()
        .iter()
        .filter(|(name, set)| wake.sets.named.contains(*name) || set.iter().any(|it| has_it_in_catalog(it)));
    wake.seeds.named.extend(woken.filter_map(|(_, set)| Sets::seed_of(set)).cloned());
    wake
}

pub(in crate::hub) fn set(state: &mut State, name: &str, now: Option<&Entry<ModuleSet>>) -> Wake {
    let before = state.index.sets.set(name, now.cloned());
    let mut wake = Wake::default();
    // The choice that a seed has saved is the one part of the status that is planned from.
    let [chose, chooses] = [before.as_ref(), now].map(|entry| entry?.as_ref().ok()?.choice());
    if edited(before.as_ref(), now) || chose != chooses {
        wake.sets.named.insert(name.to_owned());
        for seed in before.iter().chain(now).filter_map(Sets::seed_of) {
            wake.seeds.named.insert(seed.clone());
            // Another may have its turn now.
            wake.sets.named.extend(state.index.sets.on(seed).map(|(name, _)| name.clone()));
        }
    }
    wake
}

pub(in crate::hub) fn watcher(state: &mut State, name: &str, now: Option<&Entry<Watcher>>) -> Wake {
    let mut wake = Wake::default();
    if edited(put(&mut state.index.watchers, name, now).as_ref(), now) {
        wake.seeds.all = true;
        wake.watchers.named.insert(name.to_owned());
    }
    wake
}
