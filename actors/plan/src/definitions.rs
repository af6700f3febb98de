//! Deleting a CRD deletes all objects of its kind, and says nothing of what anyone wants. So what was installed before a
//! CRD was last made stays, until it is asked for again or someone confirms its removal.

use sower_proto::{Approval, Installation, InstallationSpec, MetaExt, Reason, Seed};

use crate::{Baseline, Index, Plan, Store, gate::removal};

/// Holds each unwanted Installation that is older than a CRD, once. One that is asked for under that CRD is in no doubt.
pub(crate) fn mark(plan: &mut Plan, seed: &Seed, present: &Store<Installation>, index: &Index) {
    let going = plan.installations.values().filter(|it| it.is_unwanted());
    let going_modules: Vec<_> = going.filter_map(|spec| Some(spec.as_module()?.name.clone())).collect();
    // A reporter has no data, and a default resource waits for its module's approval.
    let needs_confirming = |spec: &InstallationSpec| {
        let follows = spec
            .module
            .as_ref()
            .is_some_and(|module| module.default_resource && going_modules.contains(&module.name));
        spec.release.as_ref().is_some_and(|it| !it.is_reporter()) && !follows
    };
    for (name, spec) in &mut plan.installations {
        // What a rule has asked for is known by its `kinds_since`, as an unwanted one has no reasons.
        let first = index.definitions.newest(true).filter(|_| spec.reasons.iter().any(Reason::is_rule));
        let first = first.map(|(_, at)| at.clone());
        let Some(Ok(found)) = present.get(name) else {
            spec.kinds_since = first;
            continue;
        };
        let is_wanted = spec.is_wanted();
        spec.kinds_since = found.spec.kinds_since.clone().or(first);
        spec.lost_kind.take_if(|_| is_wanted);
        let known = spec.kinds_since.as_ref().max(found.metadata.creation_timestamp.as_ref());
        let with_rules = spec.kinds_since.is_some() && !spec.extensions.is_empty();
        match index.definitions.newest(with_rules).filter(|loss| Some(loss.1) > known) {
            Some(_) if is_wanted && plan.held_over.contains(name) => {}
            Some((kind, at)) => {
                spec.kinds_since = Some(at.clone());
                if !is_wanted && needs_confirming(spec) && !found.metadata.is_deleting() {
                    (spec.removal, spec.lost_kind) = (Some(Approval::Held), Some(kind.clone()));
                }
            }
            // Without a Package, it has no gate to take the confirmation.
            None if spec.package().is_none() && removal::is_confirmed(found) => {
                spec.removal = Some(Approval::Approved);
            }
            None => {}
        }
    }
    let made = index.definitions.0.get(Baseline::KIND).and_then(Option::as_ref);
    let has_lost_baselines =
        index.configurations.is_empty() && made > seed.metadata.creation_timestamp.as_ref();
    plan.keep_other_labels |= has_lost_baselines || plan.awaits_lost_kind(index);
}
