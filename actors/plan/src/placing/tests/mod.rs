//! The scheduler's rules and properties, and what Assignments may want.

mod wants;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use jiff::Timestamp;
use proptest::prelude::*;
use serde_json::{Value, json};
use sower_proto::{Assignment, Placement, PlacementStatus, Reason, Seed, condition::Phase};

use super::{Schedule, precedence, schedule, tenancy};
use crate::{Index, PackageInfo, store::StoreExt};

fn add_seed(index: &mut Index, name: &str, mut seed: Value) {
    seed["metadata"]["name"] = name.into();
    seed["spec"] = json!(seed["spec"].as_object().cloned().unwrap_or_default());
    index.seeds.put(name, serde_json::from_value::<Seed>(seed).unwrap());
}

/// Applies the Placement `name`, and has it decide at `second`.
fn place(index: &mut Index, name: &str, spec: &Value, second: i64) -> Schedule {
    let key = format!("home/{name}");
    let mut placement: Placement =
        serde_json::from_value(json!({"metadata": {"namespace": "home", "name": name}, "spec": spec}))
            .unwrap();
    placement.status = index.placements.read(&key).and_then(|entry| entry.status.clone());
    index.placements.insert(key.clone(), Ok(Arc::new(placement.clone())));
    let made = schedule(&placement, index, Timestamp::from_second(second).unwrap());
    placement.status =
        Some(PlacementStatus { decisions: made.decisions.clone(), ..PlacementStatus::default() });
    index.placements.insert(key, Ok(Arc::new(placement)));
    made
}

fn chosen(index: &mut Index, name: &str, spec: &Value) -> Vec<String> {
    place(index, name, spec, 0).decisions.unwrap()
}

#[test]
fn predicates_are_ored_and_their_selectors_anded() {
    let mut index = Index::new("home");
    for (name, env, url) in
        [("a", "prod", "https://a"), ("b", "prod", "https://b"), ("c", "dev", "https://a")]
    {
        add_seed(
            &mut index,
            name,
            json!({"metadata": {"labels": {"env": env}}, "spec": {"claims": {"url": url}}}),
        );
    }
    let both = json!({"labelSelector": {"matchLabels": {"env": "prod"}}, "claimSelector": {"matchLabels": {"url": "https://a"}}});
    assert_eq!(chosen(&mut index, "p", &json!({"predicates": [both]})), ["a"]);
    assert_eq!(
        chosen(
            &mut index,
            "p",
            &json!({"predicates": [both, {"labelSelector": {"matchLabels": {"env": "dev"}}}]})
        ),
        ["a", "c"]
    );
    let undiscovered = json!({"claimSelector": {"matchExpressions": [{"key": "sower.dev/region", "operator": "DoesNotExist"}]}});
    assert_eq!(chosen(&mut index, "p", &json!({"predicates": [undiscovered]})), ["a", "c"]);
}

#[test]
fn each_effect_of_a_taint_does_its_own() {
    let mut index = Index::new("home");
    add_seed(&mut index, "z", json!({}));
    for (effect, kept, new, only_one) in [
        ("NoSelect", false, false, "z"),
        ("NoSelectIfNew", true, false, "z"),
        ("PreferNoSelect", true, true, "z"),
    ] {
        index.placements.clear();
        add_seed(&mut index, "a", json!({}));
        chosen(&mut index, "old", &json!({}));
        add_seed(
            &mut index,
            "a",
            json!({"spec": {"taints": [{"key": "gpu", "value": "x", "effect": effect}]}}),
        );
        let has_it = |index: &mut Index, name, spec| chosen(index, name, &spec).contains(&"a".to_owned());
        assert_eq!(
            (has_it(&mut index, "old", json!({})), has_it(&mut index, "new", json!({}))),
            (kept, new),
            "{effect}"
        );
        assert_eq!(chosen(&mut index, "one", &json!({"numberOfSeeds": 1})), [only_one]);
        assert_eq!(has_it(&mut index, "other", json!({"tolerations": [{"key": "gpu", "value": "y"}]})), new);
        assert!(has_it(
            &mut index,
            "same",
            json!({"tolerations": [{"key": "gpu", "value": "x", "effect": effect}]})
        ));
    }
}

#[test]
fn a_toleration_runs_out_and_only_one_that_names_it_evicts_an_unreachable_seed() {
    let mut index = Index::new("home");
    let epoch = "1970-01-01T00:00:00Z";
    let for_a_minute =
        |key| json!({"tolerations": [{"key": key, "operator": "Exists", "tolerationSeconds": 60}]});
    add_seed(
        &mut index,
        "a",
        json!({"spec": {"taints": [{"key": "t"}]}, "status": {"taints": [{"key": "t", "timeAdded": epoch}]}}),
    );
    assert_eq!(place(&mut index, "p", &for_a_minute("t"), 59).next_in, Some(Duration::from_secs(1)));
    assert_eq!(place(&mut index, "p", &for_a_minute("t"), 60).decisions.unwrap(), [""; 0]);

    let lost = json!({"type": "Reachable", "status": "False", "reason": "", "message": "", "lastTransitionTime": epoch});
    add_seed(&mut index, "a", json!({"status": {"conditions": [lost]}}));
    for (spec, second, count) in [
        (json!({}), 9999, 1),
        (for_a_minute(""), 9999, 1),
        (for_a_minute("sower.dev/unreachable"), 60, 1),
        (for_a_minute("sower.dev/unreachable"), 61, 0),
    ] {
        assert_eq!(
            place(&mut index, "p", &spec, second).decisions.unwrap().len(),
            count,
            "{spec} at {second}"
        );
    }
}

#[test]
fn a_tenant_may_set_what_is_overridable_and_nothing_that_contains_it() {
    let mut index = Index::new("home");
    let policies =
        serde_json::from_value(json!({"assignableFrom": ["team"], "overridable": ["/image/tag", "/a~1b"]}))
            .unwrap();
    index.packages.insert("p".into(), Ok(Arc::new(PackageInfo { policies, ..PackageInfo::default() })));
    let check = |namespace: &str, mut install: Value| {
        install["package"] = "p".into();
        let assignment =
            json!({"metadata": {"namespace": namespace}, "spec": {"placement": "p", "install": install}});
        tenancy::check(&serde_json::from_value::<Assignment>(assignment).unwrap(), &index)
            .map_err(|it| it.reason)
    };
    assert_eq!(check("team", json!({"values": {"image": {"tag": "1"}, "a/b": {"any": 1}}})), Ok(()));
    assert_eq!(check("home", json!({"namespace": "kube-system", "values": {"any": 1}})), Ok(()));
    assert_eq!(check("other", json!({})), Err("NotGranted".into()));
    for values in [
        json!({"image": null}),
        json!({"image": {"tags": 1}}),
        json!({"image/tag": 1}),
        json!({"a": {"b": 1}}),
        json!({"image": []}),
    ] {
        assert_eq!(check("team", json!({"values": values})), Err("NotOverridable".into()), "{values}");
    }
    assert_eq!(check("team", json!({"name": "other"})), Err("NotOverridable".into()));
}

#[test]
fn a_tenant_decides_nothing_that_a_higher_source_has_even_while_that_is_silent() {
    let base = Reason::new("Configuration", "base");
    let tenant = Reason { namespace: Some("team".into()), ..Reason::new("Assignment", "a") };
    let (deciding, overruled) = precedence(&[(tenant.clone(), 1), (base.clone(), 2)], &[], "it", "home");
    assert_eq!((deciding, &overruled[0].of), (vec![(base.clone(), 2)], &tenant));
    assert_eq!(precedence(&[(tenant, 1)], &[base], "it", "home").0, []);
}

/// For each seed: whether it matches, is tainted, and is leaving.
fn seeds() -> impl Strategy<Value = Vec<(bool, bool, bool)>> {
    prop::collection::vec(
        (prop::bool::weighted(0.8), prop::bool::weighted(0.2), prop::bool::weighted(0.1)),
        0..12,
    )
}

/// Makes those the seeds, and gives the names of the ones that qualify.
fn set_seeds(index: &mut Index, seeds: &[(bool, bool, bool)]) -> BTreeSet<String> {
    index.seeds = crate::Seeds::default();
    for (n, (matches, is_tainted, is_leaving)) in seeds.iter().enumerate() {
        let metadata = json!({"labels": {"on": matches.to_string()}, "deletionTimestamp": is_leaving.then_some("2026-01-01T00:00:00Z")});
        add_seed(
            index,
            &format!("s{n}"),
            json!({"metadata": metadata, "spec": {"taints": Vec::from_iter(is_tainted.then(|| json!({"key": "t"})))}}),
        );
    }
    seeds
        .iter()
        .enumerate()
        .filter(|flags| *flags.1 == (true, false, false))
        .map(|flags| format!("s{}", flags.0))
        .collect()
}

fn spec(number: usize) -> Value {
    json!({"numberOfSeeds": number, "predicates": [{"labelSelector": {"matchLabels": {"on": "true"}}}]})
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_choice_is_full_sound_and_moves_as_little_as_it_can(steps in prop::collection::vec((seeds(), 0..8_usize, 0..8_usize), 1..6)) {
        let (mut index, mut last) = (Index::new("home"), BTreeSet::new());
        for (seeds, number, rival) in steps {
            let fit = set_seeds(&mut index, &seeds);
            chosen(&mut index, "rival", &spec(rival));
            let made = place(&mut index, "p", &spec(number), 0);
            let now: BTreeSet<_> = made.decisions.clone().unwrap().into_iter().collect();
            prop_assert!(now.is_subset(&fit) && now.len() == number.min(fit.len()));
            prop_assert_eq!(made.verdict.phase == Phase::Ready, fit.len() >= number);
            prop_assert_eq!(now.intersection(&last).count(), fit.intersection(&last).count().min(number));
            prop_assert_eq!(place(&mut index, "p", &spec(number), 1), made);
            last = now;
        }
    }

    #[test]
    fn placements_that_choose_one_after_another_spread_evenly(seeds in seeds(), numbers in prop::collection::vec(0..5_usize, 1..8)) {
        let mut index = Index::new("home");
        let fit = set_seeds(&mut index, &seeds);
        let all: Vec<_> = numbers.iter().enumerate().flat_map(|(n, number)| chosen(&mut index, &format!("p{n}"), &spec(*number))).collect();
        let loads: Vec<_> = fit.iter().map(|seed| all.iter().filter(|chosen| *chosen == seed).count()).collect();
        prop_assert!(loads.iter().all(|load| loads.iter().all(|other| *load <= other + 1)), "{loads:?}");
    }

    #[test]
    fn an_inner_placement_stays_within_and_a_broken_one_keeps_its_decisions(before in seeds(), after in seeds(), number in 0..6_usize, fault in 0..4_usize) {
        let mut index = Index::new("home");
        set_seeds(&mut index, &before);
        let outer = chosen(&mut index, "outer", &spec(number));
        prop_assert_eq!(&chosen(&mut index, "p", &json!({"within": "outer"})), &outer);
        set_seeds(&mut index, &after);
        let broken = [
            json!({"within": "missing"}),
            json!({"within": "p"}),
            json!({"tolerations": [{"value": "x"}]}),
            json!({"predicates": [{}, {"claimSelector": {"matchExpressions": [{"key": "k", "operator": "In"}]}}]}),
        ];
        let made = place(&mut index, "p", &broken[fault], 0);
        prop_assert_eq!((made.decisions, made.verdict.phase), (Some(outer), Phase::Stalled));
    }
}
