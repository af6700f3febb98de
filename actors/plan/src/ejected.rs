//! What sower has let go of keeps its reasons, and gets no release.

use sower_proto::{Installation, InstallationSpec, Seed};

use crate::{Index, Plan, Store};

/// Takes out of `plan`, which is for `seed`, all that would change an ejected add-on or add one to an ejected seed.
pub(crate) fn freeze(plan: &mut Plan, seed: &Seed, present: &Store<Installation>, index: &Index) {
    plan.installations.retain(|name, spec| {
        let Some(Ok(present)) = present.get(name) else {
            let is_ejected = seed.is_ejected()
                || spec.guest.iter().filter_map(|guest| index.seed(guest)).any(|it| it.is_ejected());
            plan.passed_over.extend(is_ejected.then(|| name.clone()));
            return !is_ejected;
        };
        if present.is_let_go() {
            let InstallationSpec { release, written_values, pinned, earlier, .. } = present.spec.clone();
            *spec = InstallationSpec {
                release,
                written_values,
                pinned,
                earlier,
                pending: None,
                last_good: None,
                trial: None,
                orphan: spec.is_unwanted() && (spec.orphan || present.is_ejected()),
                ..std::mem::take(spec)
            };
            plan.excepted.insert(name.clone());
        }
        true
    });
}
