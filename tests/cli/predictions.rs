//! `sower plan` against what applying then does, over seeded random changes to all four sources.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::rig::{OBJECTS, Rig, draw, eventually, succeeded, test_seed};

fn by_place(specs: impl Iterator<Item = Value>) -> BTreeMap<String, Value> {
    specs.map(|spec| (format!("{} on {}", spec["name"], spec["seedName"]), spec)).collect()
}

/// As they are once the gate has let all through, without what it keeps for a rollback.
fn promoted(mut all: BTreeMap<String, Value>, planned: &BTreeMap<String, Value>) -> BTreeMap<String, Value> {
    for (place, spec) in all.iter_mut().filter_map(|(place, spec)| Some((place, spec.as_object_mut()?))) {
        // An extension's hash follows the release that runs, so the promotion changes it.
        if let Some(extensions) = spec
            .get_mut("extensions")
            .filter(|_| planned.get(place).is_some_and(|expected| expected["pending"].is_object()))
        {
            extensions[0]["hash"].take();
        }
        let pending = spec.remove("pending").map(|release| ("release".to_owned(), release));
        spec.retain(|key, _| !["lastGood", "trial", "earlier"].contains(&&**key));
        spec.extend(pending);
    }
    all
}

#[tokio::test]
async fn a_plan_has_exactly_the_installations_that_applying_it_gives() {
    let (rig, mut files) = (Rig::with_seeds(3).await, BTreeMap::new());
    let seed = test_seed();
    let (mut random, mut actions) = (Rng::with_seed(seed), BTreeMap::<_, u32>::new());
    for round in 0..20 {
        let before = files.clone();
        for id in if round == 0 { OBJECTS.to_vec() } else { random.choose_multiple(OBJECTS, 4) } {
            match draw(&mut random, id, &rig.ns) {
                Some(object) => files.insert(id, object),
                None => files.remove(id),
            };
        }
        let text = files.values().map(Value::to_string).collect::<Vec<_>>().join("\n---\n");
        let live = async || {
            by_place(
                rig.hub
                    .list("Installation")
                    .await
                    .into_iter()
                    .map(|mut installation| installation["spec"].take()),
            )
        };
        let (present, plan) = (live().await, rig.json(&["plan", "--prune", "-f", "-"], &text).await);
        let mut expected = by_place(plan["installations"].as_array().unwrap().iter().cloned());
        expected.retain(|place, spec| {
            let action = spec.as_object_mut().unwrap().remove("action").unwrap().as_str().unwrap().to_owned();
            assert_eq!(
                (action == "create", action == "keep"),
                (!present.contains_key(place), present.get(place) == Some(spec)),
                "{place}"
            );
            *actions.entry(action.clone()).or_default() += 1;
            action != "delete"
        });

        let (planned, expected) = (expected.clone(), promoted(expected.clone(), &expected));
        rig.hub.apply(&text).await;
        for (kind, name) in
            before.keys().filter(|key| !files.contains_key(*key)).filter_map(|key| key.split_once('/'))
        {
            rig.hub.delete(kind, name).await;
            rig.hub.gone(kind, name).await;
        }
        // A fleet that only passes through the expected state would not do.
        succeeded(rig.cli(&["status", "--wait", "--timeout=1m"], "").await);
        eventually(async || {
            Some(promoted(live().await, &planned)).filter(|found| *found != expected).map_or(
                Ok(()),
                |found| {
                    Err(format!("seed {seed}, round {round}: {} is not {}", json!(found), json!(expected)))
                },
            )
        })
        .await;
    }
    assert!(["create", "update", "delete", "keep"].iter().all(|action| actions[*action] >= 5), "{actions:?}");
}
