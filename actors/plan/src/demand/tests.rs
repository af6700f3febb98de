//! Properties of the plan, over seeded random hubs.

use std::{sync::Arc, time::Duration};

use fastrand::Rng;
use jiff::Timestamp;
use serde_json::{Value, from_value, json};
use sower_proto::{
    Approval, BackupBucket, BackupEntry, Installation, InstallationSpec, Reason, Registration, Shoot,
    condition::{self, REQUIRED, Verdict},
    names,
};

use crate::{
    Consumer, Index, OnDemand, PackageInfo, Plan, RegistrationInfo, RevisionInfo, Step, planner, steps,
    store::StoreExt,
};

const WORLDS: u64 = 300;
const SEEDS: [&str; 3] = ["s0", "s1", "s2"];

/// An object as it now is, or `None` if it is gone.
type Event = (Reason, Option<Value>);

fn pick<T: Clone>(rng: &mut Rng, all: &[T]) -> T {
    all[rng.usize(..all.len())].clone()
}

fn needs(rng: &mut Rng, mut more: impl FnMut(&mut Rng, &mut Value)) -> Value {
    let count = rng.usize(..4);
    let need = |_| {
        let kind = pick(rng, &["A", "B", Consumer::BUCKET, Consumer::ENTRY]);
        let mut need = json!({"kind": kind, "type": pick(rng, &["x", "X", "y"])});
        more(rng, &mut need);
        need
    };
    (0..count).map(need).collect()
}

fn event(rng: &mut Rng) -> Event {
    let kind = pick(
        rng,
        &["Seed", "Registration", "Registration", "Shoot", "Shoot", Consumer::BUCKET, Consumer::ENTRY],
    );
    let name = format!("{}{}", kind[..1].to_lowercase(), rng.usize(..3));
    let namespace =
        [Consumer::SHOOT, Consumer::ENTRY].contains(&kind).then(|| pick(rng, &["home", "team"]).to_owned());
    let selector = |rng: &mut Rng| pick(rng, &[json!({}), json!({}), json!({"matchLabels": {"env": "a"}})]);
    let spec = match kind {
        "Seed" => {
            json!({"requires": needs(rng, |_, _| {}), "shootsRequire": needs(rng, |_, _| {}), "shootsFrom": [pick(rng, &["*", "other"])]})
        }
        "Registration" => json!({
            "resources": needs(rng, |rng, need| {
                (need["primary"], need["apiVersion"]) = ((rng.usize(..4) > 0).into(), json!(rng.bool().then_some("x.io/v1")));
                need["autoEnable"] = json!((rng.usize(..5) == 0).then(|| selector(rng)));
            }),
            "policy": pick(rng, &["OnDemand", "OnDemand", "Always", "AlwaysExceptNoShoots"]),
            "seedSelector": selector(rng),
            "install": rng.bool().then(|| json!({"package": pick(rng, &["p", "p", "q", "missing"]), "name": rng.bool().then_some(&name)})),
        }),
        "Shoot" => json!({
            "seedName": pick(rng, &SEEDS),
            "requires": needs(rng, |rng, need| need["spec"] = json!({"size": rng.usize(..2)})),
            "disabled": needs(rng, |_, _| {}),
        }),
        Consumer::BUCKET => json!({"seedName": pick(rng, &SEEDS), "type": pick(rng, &["x", "y"])}),
        _ => json!({"seedName": pick(rng, &SEEDS), "bucketName": pick(rng, &["b0", "b1", "b2"])}),
    };
    let metadata = json!({
        "name": name, "namespace": namespace, "labels": {"env": pick(rng, &["a", "b"])}, "finalizers": [names::FINALIZER],
        "deletionTimestamp": (rng.usize(..10) == 0).then_some("2026-01-01T00:00:00Z"),
    });
    let object = json!({"metadata": metadata, "spec": spec, "status": {"seedName": (rng.usize(..5) == 0).then(|| pick(rng, &SEEDS))}});
    (
        Reason { namespace, ..Reason::new(kind, &name) },
        (kind == "Seed" || rng.usize(..6) > 0).then_some(object),
    )
}

fn hub() -> Index {
    let mut index = Index::new("home");
    for package in ["p", "q"] {
        let info = PackageInfo { revision: Ok(package.into()), ..PackageInfo::default() };
        index.packages.insert(package.into(), Ok(Arc::new(info)));
        index.revisions.insert(package.into(), Ok(Arc::new(RevisionInfo::default())));
    }
    index
}

fn apply(index: &mut Index, (id, object): &Event) {
    let consumer = |object: Value| -> Consumer {
        match &*id.kind {
            Consumer::SHOOT => from_value::<Shoot>(object).unwrap().into(),
            Consumer::BUCKET => from_value::<BackupBucket>(object).unwrap().into(),
            _ => from_value::<BackupEntry>(object).unwrap().into(),
        }
    };
    match (&*id.kind, object.clone()) {
        ("Seed", Some(seed)) => {
            index.seeds.put(&id.name, from_value::<sower_proto::Seed>(seed).unwrap());
        }
        ("Registration", Some(object)) => {
            let info = RegistrationInfo::from(from_value::<Registration>(object).unwrap());
            index.registrations.insert(id.name.clone(), Ok(Arc::new(info)));
        }
        ("Registration", None) => drop(index.registrations.remove(&id.name)),
        (_, object) => drop(index.consumers.set(id, object.map(|json| Ok(Arc::new(consumer(json)))))),
    }
}

fn plans(index: &Index) -> Vec<Plan> {
    index.seeds.readable().map(|seed| planner::plan(&crate::SeedInput::new(seed, index))).collect()
}

fn writes(index: &Index) -> Vec<Step> {
    let planned = index.seeds.keys().zip(plans(index));
    planned
        .flat_map(|(seed, plan)| {
            steps(&plan, index.installations.on(seed), Timestamp::UNIX_EPOCH, Duration::ZERO).now
        })
        .collect()
}

/// Takes `step` on a fleet where everything is at once healthy and unused.
fn take(index: &mut Index, step: Step) {
    let healthy = |spec: InstallationSpec| {
        let mut installation = Installation::new(&spec.object_name(), spec);
        let ready = Verdict::ready("Ready", "");
        let unused = [(REQUIRED, &Verdict::reconciling("Unused", ""))];
        installation.status.get_or_insert_default().conditions =
            condition::conditions(&ready, &unused, &[], None, Timestamp::UNIX_EPOCH);
        Ok(Arc::new(installation))
    };
    match step {
        Step::Create(spec) | Step::Update(_, spec) => {
            index.installations.set(&spec.object_name(), Some(healthy(spec)))
        }
        Step::Remove(old) | Step::RemoveFinalizer(old) => {
            index.installations.set(&old.spec.object_name(), None)
        }
    };
}

fn write_all(index: &mut Index) {
    for step in writes(index) {
        take(index, step);
    }
    let moved: Vec<_> = index
        .installations
        .all()
        .filter(|installation| installation.spec.removal == Some(Approval::Held))
        .cloned()
        .collect();
    for old in moved {
        take(
            index,
            Step::Update(
                old.clone(),
                InstallationSpec { removal: Some(Approval::Approved), ..old.spec.clone() },
            ),
        );
    }
    crate::gate::tests::pass(index, Timestamp::UNIX_EPOCH, Duration::ZERO);
}

fn settle(index: &mut Index, world: u64) {
    for _ in 0..10 {
        write_all(index);
    }
    assert_eq!(writes(index), [], "world {world}");
}

#[test]
fn the_plan_does_not_depend_on_the_order_of_events() {
    let mut planned = 0;
    for world in 0..WORLDS {
        let mut rng = Rng::with_seed(world);
        let history: Vec<_> = (0..60).map(|_| event(&mut rng)).collect();
        let (mut in_order, mut from_the_last) = (hub(), hub());
        for event in &history {
            apply(&mut in_order, event);
        }
        // As after a restart: only how each object ended, in any order.
        let mut last = Vec::from_iter(history.into_iter().collect::<std::collections::BTreeMap<_, _>>());
        rng.shuffle(&mut last);
        for event in &last {
            apply(&mut from_the_last, event);
        }
        assert_eq!(plans(&in_order), plans(&from_the_last), "world {world}");
        planned += writes(&in_order).len();
    }
    assert!(planned > 1000, "{planned}");
}

#[test]
fn planning_twice_changes_nothing_and_no_object_is_without_its_extension() {
    let mut objects = 0;
    for world in 0..WORLDS {
        let (mut rng, mut index) = (Rng::with_seed(world), hub());
        for _ in 0..6 {
            (0..10).for_each(|_| apply(&mut index, &event(&mut rng)));
            write_all(&mut index);
            let again: Vec<_> =
                writes(&index).into_iter().filter(|step| !matches!(step, Step::Remove(_))).collect();
            // Only what stayed for a consumer's object may follow that object.
            let follows = |step: &Step| matches!(step, Step::Update(before, now) if now.reasons.len() < before.spec.reasons.len());
            let is_moving = index.installations.all().any(|it| it.spec.moved_to.is_some());
            assert!(is_moving || again.iter().all(follows), "world {world}: {again:#?}");
            settle(&mut index, world);
            for spec in index.installations.all().map(|it| &it.spec).filter(|it| it.consumer.is_some()) {
                let names: Vec<_> =
                    index.installations.on(&spec.seed_name).readable().map(|it| &it.spec.name).collect();
                let needs = &spec.release.as_ref().unwrap().depends_on;
                assert!(!needs.is_empty() && needs.iter().all(|need| names.contains(&need)), "world {world}");
                objects += 1;
            }
        }
    }
    assert!(objects > 1000, "{objects}");
}

#[test]
fn once_every_move_is_confirmed_and_all_is_deleted_nothing_is_left() {
    for world in 0..WORLDS {
        let (mut rng, mut index) = (Rng::with_seed(world), hub());
        for _ in 0..4 {
            (0..10).for_each(|_| apply(&mut index, &event(&mut rng)));
            settle(&mut index, world);
        }
        let left = |index: &Index| {
            let left = index.installations.all().filter_map(|installation| {
                Some(((**installation).clone(), OnDemand::confirmation(installation, index)?))
            });
            left.collect::<Vec<_>>()
        };
        for (mut object, value) in left(&index) {
            object.metadata.annotations = Some([(names::LEFT_ANNOTATION.to_owned(), value)].into());
            index.installations.set(&object.spec.object_name(), Some(Ok(Arc::new(object))));
        }
        settle(&mut index, world);
        // A bucket that is being deleted waits for its entries, wherever it is.
        assert!(
            left(&index)
                .iter()
                .all(|(installation, _)| installation.spec.reasons[0].kind == Consumer::BUCKET),
            "world {world}"
        );

        (index.consumers, index.registrations) = Default::default();
        settle(&mut index, world);
        assert_eq!(index.installations.all().count(), 0, "world {world}");
    }
}

#[test]
fn an_outranked_primary_stays_on_a_deleted_seed_while_its_need_is_required() {
    let (mut index, need) = (hub(), json!([{"kind": "A", "type": "x"}]));
    let mut put = |kind, name: &str, deleted: Option<&str>, spec: Value| {
        let metadata = json!({"name": name, "finalizers": [names::FINALIZER], "deletionTimestamp": deleted});
        apply(&mut index, &(Reason::new(kind, name), Some(json!({"metadata": metadata, "spec": spec}))));
        write_all(&mut index);
    };
    put("Seed", "s0", None, json!({}));
    put("Shoot", "shop", None, json!({"seedName": "s0", "requires": need}));
    for (name, package) in [("second", "q"), ("first", "p")] {
        put(
            "Registration",
            name,
            None,
            json!({"resources": need, "policy": "Always", "install": {"package": package}}),
        );
    }
    put("Seed", "s0", Some("2026-01-01T00:00:00Z"), json!({}));
    let wanted = index.installations.all().filter(|installation| installation.spec.is_wanted());
    assert_eq!(wanted.map(|it| &*it.spec.name).collect::<Vec<_>>(), ["p", "q"]);
}
