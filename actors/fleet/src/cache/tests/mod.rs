//! What must hold of the cache after any series of changes.

mod hub;
mod readers;

use std::collections::BTreeSet;
use std::fmt::Debug;

use serde_json::{Value, json};
use sower_plan::{Aggregates, Index, Plan, Plans, Query, SeedInput, StoreExt, planner, why};
use sower_proto::{Seed, names};

use self::hub::RandomHub;
use super::{HubKind, Snapshot};
use crate::requests::Actor;

/// Checks each seed of 8 random hubs after each of 260 changes.
fn after_each_change(check: impl Fn(&RandomHub, &Seed, &Plan, &str)) {
    let mut sources = BTreeSet::new();
    for run in 0..8 {
        let mut hub = RandomHub::new(run);
        for step in 0..260 {
            let change = format!("run {run}, step {step}: {}", hub.change());
            for seed in hub.snapshot.seeds.readable() {
                let plan = planner::plan(&SeedInput::new(seed, &hub.snapshot));

                check(&hub, seed, &plan, &change);
                sources.extend(
                    plan.installations
                        .values()
                        .flat_map(|spec| &spec.reasons)
                        .map(|reason| reason.kind.clone()),
                );
            }
        }
    }
    let all = "Assignment BackupBucket BackupEntry Configuration DemandRule ModuleSet ModuleTemplate Registration Seed Shoot Tier Watcher";
    assert_eq!(Vec::from_iter(sources).join(" "), all, "each source must have been planned from");
}

fn wants(plan: &Plan) -> impl PartialEq + Debug {
    let installations = plan.installations.iter().map(|(name, spec)| (name, &spec.reasons, spec.wanted()));
    (installations.collect::<Vec<_>>(), &plan.problems, &plan.namespace_labels, &plan.held_over)
}

/// A seed that a change does not wake keeps its published plan.
#[test]
fn a_change_that_alters_a_seed_s_plan_wakes_that_seed() {
    after_each_change(|hub, seed, plan, change| {
        let published = hub.snapshot.plan(seed);
        if published.reads_fleet && plan.reads_fleet {
            // Which release an add-on begins with depends on other seeds, and is chosen anew for the write.
            assert_eq!(wants(&published), wants(plan), "{change}");
            assert_eq!(*hub.snapshot.plan_to_write(seed), *plan, "{change}");
        } else {
            assert_eq!(*published, *plan, "{change}");
        }
    });
}

#[test]
fn a_seed_s_own_secret_and_its_snapshot_wake_that_seed_alone() {
    let mut snapshot = Snapshot::new(Index::new("home"));
    let mut apply = |kind: &str, mut object: Value| {
        (object["kind"], object["apiVersion"]) = (kind.into(), "v1".into());
        let requests = snapshot.apply(&HubKind::named(kind).unwrap().decode(&object.to_string()).unwrap());
        (!requests[Actor::Seed].all).then(|| Vec::from_iter(requests[Actor::Seed].named.clone()).join(" "))
    };
    let secrets =
        ["${seed.name}-login", "${seed.labels.zone}-zone", "shared"].map(|name| json!({"secretName": name}));
    let content = json!({"source": {"manifests": ""}, "valuesFrom": secrets});
    apply(
        "PackageRevision",
        json!({"metadata": {"name": "p-1"}, "spec": {"package": "p", "content": content}}),
    );
    let snapshotted = json!({
        "type": "Snapshotted", "status": "True", "reason": "Any", "message": "", "observedGeneration": 1,
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    });
    let status = json!({"observedGeneration": 1, "revision": "p-1", "conditions": [snapshotted]});
    apply("Package", json!({"metadata": {"name": "p", "generation": 1}, "spec": content, "status": status}));
    apply("Seed", json!({"metadata": {"name": "a"}, "spec": {}}));
    for (secret, woken) in [("a-login", Some("a")), ("eu-zone", None), ("shared", None)] {
        let woken = woken.map(str::to_owned);
        assert_eq!(apply("Secret", json!({"metadata": {"name": secret}})), woken, "{secret}");
        let metadata = json!({
            "name": format!("p.values.{secret}"), "labels": {names::VALUES_LABEL: "p"},
            "annotations": {names::SOURCE_ANNOTATION: format!("{secret}/values.yaml/1")},
        });
        assert_eq!(apply("Secret", json!({"metadata": metadata})), woken, "the snapshot of {secret}");
    }
    assert_eq!(apply("Secret", json!({"metadata": {"name": "other"}})).as_deref(), Some(""));
}

#[test]
fn aggregates_that_follow_the_changes_equal_those_made_afresh() {
    for run in 0..16 {
        let (mut hub, mut followed) = (RandomHub::new(run), Aggregates::empty(""));
        for step in 0..260 {
            let change = hub.change();
            // A first release is chosen by what other seeds run, which wakes nobody.
            let reads_fleet = hub.snapshot.seeds.readable().any(|seed| hub.snapshot.plan(seed).reads_fleet);
            followed.follow(&hub.snapshot.index, &hub.snapshot.plans).for_each(drop);
            let afresh = Aggregates::of(&hub.snapshot, &Plans::default());
            if reads_fleet {
                followed = hub.snapshot.aggregates();
            } else {
                assert!(followed == afresh, "run {run}, step {step}: {change}");
            }
        }
    }
}

#[test]
fn packed_installations_are_read_as_they_were_stored() {
    for run in 0..4 {
        let mut hub = RandomHub::new(run);
        for step in 0..260 {
            hub.change();
            let installations = &mut hub.snapshot.index.installations;
            installations.keep_whole(["a", "b"][step % 2], step % 3 == 0);
            installations.sweep("c");
            let mut whole = Index::new("");
            let all = hub.list(&Query { kind: "Installation".to_owned(), fields: Vec::new() });
            for update in all.as_slice() {
                update.store(&mut whole);
            }
            let (packed, whole) = (&hub.snapshot.installations, &whole.installations);
            assert!(packed.load_all().eq(whole.load_all()) && packed.seeds().eq(whole.seeds()));
            assert!(whole.seeds().all(|seed| packed.on(seed) == whole.on(seed)), "run {run}, step {step}");
        }
    }
}

#[test]
fn why_never_denies_a_reason_that_the_plan_has_worked_out() {
    after_each_change(|hub, seed, plan, change| {
        for explanation in
            why::explanations(seed, &hub.snapshot, &hub.snapshot.plans, jiff::Timestamp::UNIX_EPOCH)
        {
            let is_planned = |name: &String| {
                plan.installations.get(name).is_some_and(|spec| spec.reasons.len() == 1)
                    && !plan.held_over.contains(name)
            };
            // An Assignment follows its Placement a moment later, and `why` says so.
            let mut links = explanation.chain.iter().filter(|link| !link.subject.starts_with("Assignment"));
            let is_denied = links.any(|link| link.message.starts_with("it keeps the add-on for now"));
            assert!(
                !(is_denied && explanation.installation.iter().any(is_planned)),
                "{change}: {explanation:#?}"
            );
        }
    });
}

#[test]
fn the_live_plan_equals_the_cached_plan_of_the_same_objects() {
    after_each_change(|hub, seed, plan, change| {
        let (mut live, mut answered) = (hub.snapshot.emptied(), BTreeSet::new());
        loop {
            let (input, mut queries) = SeedInput::from_live(seed, &live, &hub.snapshot);
            queries.retain(|query| answered.insert(query.clone()));
            if queries.is_empty() {
                return assert_eq!(planner::plan(&input), *plan, "{change}");
            }
            queries.iter().flat_map(|query| hub.list(query)).for_each(|update| update.store(&mut live));
        }
    });
}
