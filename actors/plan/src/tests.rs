//! Scenarios against an index that plays the hub.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};
use sower_proto::{
    Configuration, Install, Installation, InstallationSpec, ObjectMeta, Reason, Seed, Time,
    condition::{Phase, Verdict},
};

use crate::{
    AddedObject, Index, PackageInfo, Plan, RevisionInfo, Selection, SourceKind, Step, Steps, Unreadable,
    planner, steps, summary,
};

const GRACE: Duration = Duration::from_secs(30);

struct Hub {
    seed: Seed,
    index: Index,
    second: i64,
}

impl Hub {
    /// One Seed, and the charts `a` and `b`.
    fn new() -> Self {
        let seed = json!({
            "metadata": {"name": "eu", "labels": {"env": "prod"}},
            "spec": {"claims": {"nodes": "3.0", "note": "x: {y}"}},
        });
        let mut hub = Self { seed: serde_json::from_value(seed).unwrap(), index: Index::new(""), second: 0 };
        for package in ["a", "b"] {
            hub.package(package, RevisionInfo { takes_values: true, ..RevisionInfo::default() });
        }
        hub
    }

    fn package(&mut self, name: &str, revision: RevisionInfo) {
        let info = PackageInfo { revision: Ok(format!("{name}-1")), ..PackageInfo::default() };
        self.index.packages.insert(name.into(), Ok(Arc::new(info)));
        self.index.revisions.insert(format!("{name}-1"), Ok(Arc::new(revision)));
    }

    fn configure(&mut self, name: &str, spec: Value) -> Arc<Configuration> {
        let configuration = Arc::new(Configuration::new(name, serde_json::from_value(spec).unwrap()));
        self.index.configurations.insert(name.into(), Ok(configuration.clone()));
        configuration
    }

    fn override_with(&mut self, entry: Value) {
        self.seed.spec.overrides = vec![serde_json::from_value(entry).unwrap()];
    }

    fn plan(&self) -> Plan {
        planner::plan(&crate::SeedInput::new(&self.seed, &self.index))
    }

    fn steps(&self) -> Steps {
        let now = Timestamp::from_second(self.second).unwrap();
        steps(&self.plan(), self.index.installations.on("eu"), now, GRACE)
    }

    /// Writes the plan, checks that planning again changes nothing, and says what is there and why.
    fn settle(&mut self) -> Vec<String> {
        let all = self.write();
        assert_eq!(self.steps().now, []);
        all
    }

    fn write(&mut self) -> Vec<String> {
        self.index.seeds.put("eu", self.seed.clone());
        crate::gate::tests::pass(&mut self.index, Timestamp::from_second(self.second).unwrap(), GRACE);
        for step in self.steps().now {
            let (name, entry) = match step {
                Step::Create(spec) => {
                    (spec.object_name(), Some(Installation::new(&spec.object_name(), spec)))
                }
                Step::Update(old, spec) => {
                    (spec.object_name(), Some(Installation { spec, ..(*old).clone() }))
                }
                Step::Remove(old) | Step::RemoveFinalizer(old) => (old.spec.object_name(), None),
            };
            self.index.installations.set(&name, entry.map(|installation| Ok(Arc::new(installation))));
        }
        let describe = |InstallationSpec { name, namespace, reasons, .. }: &InstallationSpec| {
            let reasons: Vec<_> = reasons.iter().map(|reason| &*reason.name).collect();
            format!("{namespace}/{name} for {}", reasons.join(","))
        };
        self.index.installations.all().map(|installation| describe(&installation.spec)).collect()
    }

    fn only(&self) -> Arc<Installation> {
        self.index.installations.all().next().unwrap().clone()
    }

    fn edit_only(&mut self, edit: impl FnOnce(&mut Installation)) {
        let mut installation = (*self.only()).clone();
        edit(&mut installation);
        self.index.installations.set(&installation.spec.object_name(), Some(Ok(Arc::new(installation))));
    }

    fn problems(&self) -> Vec<String> {
        self.plan().problems.into_iter().map(|problem| problem.verdict.reason).collect()
    }

    fn with_a_installed() -> Self {
        let mut hub = Self::new();
        hub.configure("base", json!({"components": [{"package": "a"}]}));
        assert_eq!(hub.settle(), ["sower-system/a for base"]);
        hub
    }
}

#[test]
fn the_namespace_comes_from_the_install_then_the_package_then_the_seed() {
    let mut hub = Hub::new();
    hub.package(
        "b",
        RevisionInfo { namespace: Some("b-${seed.labels.env}".into()), ..RevisionInfo::default() },
    );
    let own = json!({"package": "b", "name": "c-${seed.name}", "namespace": "own"});
    hub.configure("base", json!({"components": [{"package": "a"}, {"package": "b"}, own]}));
    assert_eq!(hub.settle(), ["sower-system/a for base", "b-prod/b for base", "own/c-eu for base"]);
}

#[test]
fn selectors_and_gates_choose_the_components() {
    let mut hub = Hub::new();
    let components = json!([{"package": "a", "featureGate": "On"}, {"package": "b", "featureGate": "Off"}]);
    hub.configure("gated", json!({"featureGates": {"On": true, "Off": false}, "components": components}));
    hub.configure(
        "dev",
        json!({"seedSelector": {"matchLabels": {"env": "dev"}}, "components": [{"package": "b"}]}),
    );
    assert_eq!(hub.settle(), ["sower-system/a for gated"]);
}

#[test]
fn placeholders_stay_text_unless_json_is_asked_for() {
    let mut hub = Hub::new();
    let placeholders = vec!["${seed.labels.zone:-none}".to_owned()];
    hub.package("a", RevisionInfo { placeholders, takes_values: true, ..RevisionInfo::default() });
    let values =
        json!({"n": "${seed.claims.nodes|json}", "s": "${seed.claims.nodes}", "t": "${seed.claims.note}"});
    hub.configure("base", json!({"components": [{"package": "a", "values": values}]}));
    hub.settle();
    let release = hub.only().spec.release.clone().unwrap();
    assert_eq!(json!(release.values), json!({"n": 3, "s": "3.0", "t": "x: {y}"}));
    assert_eq!(json!(release.substitutions), json!({"${seed.labels.zone:-none}": "none"}));
}

#[test]
fn equal_wants_merge_and_the_installation_outlives_the_first() {
    let mut hub = Hub::with_a_installed();
    hub.configure("other", json!({"components": [{"package": "a"}]}));
    assert_eq!(hub.settle(), ["sower-system/a for base,other"]);
    hub.index.configurations.remove("base");
    assert_eq!(hub.settle(), ["sower-system/a for other"]);
}

#[test]
fn wants_that_disagree_change_nothing_and_both_are_named() {
    let mut hub = Hub::with_a_installed();
    let before = hub.only().spec.release.clone();
    hub.configure("other", json!({"components": [{"package": "a", "values": {"x": 1}}]}));
    assert_eq!(hub.settle(), ["sower-system/a for base,other"]);
    assert_eq!(hub.only().spec.release, before);
    let problems = hub.plan().problems;
    assert_eq!(problems.len(), 2);
    assert!(problems[0].verdict.message.contains("Configuration base and Configuration other"));

    hub.index.installations.set(&hub.only().spec.object_name(), None);
    assert_eq!(hub.settle(), [""; 0]);
}

#[test]
fn a_configuration_that_cannot_say_all_it_wants_keeps_what_it_has() {
    let selector = json!({"matchExpressions": [{"key": "env", "operator": "In"}]});
    for (reason, spec) in [
        ("PackageMissing", json!({"components": [{"package": "typo"}]})),
        ("UnknownFeatureGate", json!({"components": [{"package": "a", "featureGate": "Typo"}]})),
        ("SubstitutionFailed", json!({"components": [{"package": "a", "namespace": "${seed.labels.x}"}]})),
        (
            "SubstitutionFailed",
            json!({"components": [{"package": "a", "values": {"x": "${seed.name|json}"}}]}),
        ),
        ("InvalidInstall", json!({"components": [{"package": "a", "name": "${seed.claims.note}"}]})),
        ("InvalidSelector", json!({"seedSelector": selector})),
    ] {
        let mut hub = Hub::with_a_installed();
        hub.configure("base", spec);
        assert_eq!(hub.settle(), ["sower-system/a for base"], "{reason}");
        assert_eq!(hub.problems(), [reason]);
        assert!(hub.plan().keep_other_labels);
    }
}

#[test]
fn an_unreadable_configuration_keeps_what_it_has_and_stops_no_other() {
    let mut hub = Hub::with_a_installed();
    let unreadable = Unreadable::default();
    hub.index.configurations.insert("base".into(), Err(Arc::new(unreadable)));
    hub.configure("other", json!({"components": [{"package": "missing"}, {"package": "b"}]}));
    assert_eq!(hub.settle(), ["sower-system/a for base", "sower-system/b for other"]);
}

#[test]
fn a_reason_of_an_unknown_kind_is_kept_until_the_seed_goes() {
    let mut hub = Hub::with_a_installed();
    hub.edit_only(|installation| installation.spec.reasons = vec![Reason::new("Future", "f")]);
    hub.index.configurations.clear();
    assert_eq!(hub.settle(), ["sower-system/a for f"]);
    hub.seed.metadata.deletion_timestamp = Some(Time(Timestamp::UNIX_EPOCH));
    assert_eq!(hub.settle(), ["sower-system/a for "]);
}

#[test]
fn removal_waits_out_the_grace_period_which_starts_over_if_it_is_wanted_meanwhile() {
    let mut hub = Hub::with_a_installed();
    let base = hub.index.configurations.remove("base").unwrap();
    assert_eq!(hub.settle(), ["sower-system/a for "]);
    hub.second = 29;
    assert_eq!(hub.settle(), ["sower-system/a for "]);

    hub.index.configurations.insert("base".into(), base);
    assert_eq!(hub.settle(), ["sower-system/a for base"]);
    hub.index.configurations.clear();
    hub.settle();
    hub.second = 58;
    assert_eq!(hub.settle(), ["sower-system/a for "]);
    hub.second = 59;
    assert_eq!(hub.settle(), [""; 0]);
}

#[test]
fn an_installation_deleted_while_wanted_is_released_only_if_it_can_be_made_again() {
    let mut hub = Hub::with_a_installed();
    hub.edit_only(|installation| {
        installation.metadata.deletion_timestamp = Some(Time(Timestamp::UNIX_EPOCH));
    });
    assert_eq!(hub.steps().now, [Step::RemoveFinalizer(hub.only())]);
    hub.index.packages.clear();
    assert_eq!(hub.steps().now, []);
}

#[test]
fn namespace_labels_merge_and_a_disputed_one_is_left_alone() {
    let mut hub = Hub::new();
    hub.configure("one", json!({"namespaceLabels": {"env": "${seed.labels.env}", "team": "x"}}));
    assert!(!hub.plan().keep_other_labels);
    hub.configure("two", json!({"namespaceLabels": {"env": "prod", "team": "y"}}));
    let plan = hub.plan();
    assert_eq!(json!(plan.namespace_labels), json!({"env": "prod"}));
    assert!(plan.keep_other_labels);
    assert_eq!(hub.problems(), ["ConflictingWants"; 2]);
}

#[test]
fn health_at_an_earlier_release_does_not_make_a_seed_ready() {
    let mut hub = Hub::with_a_installed();
    hub.make_all_ready();
    let phase =
        |hub: &Hub| summary::seed(&hub.seed, &hub.plan(), hub.index.installations.on("eu"), "").0.phase;
    assert_eq!(phase(&hub), Phase::Ready);
    hub.configure("base", json!({"components": [{"package": "a", "values": {"x": 1}}]}));
    assert_eq!(phase(&hub), Phase::Reconciling);
}

#[test]
fn a_missing_package_shows_on_a_configuration_that_selects_no_seed() {
    let mut hub = Hub::new();
    let configuration = hub.configure("base", json!({"components": [{"package": "typo"}]}));
    let (verdict, counts) =
        summary::configuration(&configuration, &crate::gate::tests::aggregates(&hub.index));
    assert_eq!((&*verdict.reason, counts.total), ("PackageMissing", 0));
}

impl Hub {
    fn depends(&mut self, package: &str, on: &[&str]) {
        let depends_on = on.iter().map(|name| (*name).to_owned()).collect();
        self.package(package, RevisionInfo { depends_on, takes_values: true, ..RevisionInfo::default() });
    }

    fn holds(&self) -> Vec<String> {
        self.plan().holds.into_values().map(|hold| hold.message).collect()
    }

    fn make_all_ready(&mut self) {
        for mut it in
            self.index.installations.all().map(|installation| (**installation).clone()).collect::<Vec<_>>()
        {
            let ready = Verdict::ready("Installed", "");
            it.status.get_or_insert_default().conditions =
                sower_proto::condition::conditions(&ready, &[], &[], None, Timestamp::UNIX_EPOCH);
            self.index.installations.set(&it.spec.object_name(), Some(Ok(Arc::new(it))));
        }
    }
}

#[test]
fn a_dependent_waits_from_the_moment_that_its_dependency_is_about_to_change() {
    let mut hub = Hub::new();
    hub.depends("b", &["a"]);
    hub.configure("base", json!({"components": [{"package": "a"}, {"package": "b"}]}));
    hub.settle();
    assert_eq!(hub.holds(), ["waiting for a to be ready"]);
    hub.make_all_ready();
    assert_eq!(hub.holds(), [""; 0]);

    let unseen = PackageInfo { revision: Err(PackageInfo::no_revision()), ..PackageInfo::default() };
    let seen = hub.index.packages.insert("a".into(), Ok(Arc::new(unseen))).unwrap();
    assert_eq!(hub.holds(), ["waiting for a to be ready"]);
    hub.index.packages.insert("a".into(), seen);
    hub.configure("base", json!({"components": [{"package": "a", "values": {"x": 1}}, {"package": "b"}]}));
    assert_eq!(hub.holds(), ["waiting for a to be ready"]);
}

#[test]
fn a_circle_is_named_and_can_still_be_removed() {
    let mut hub = Hub::new();
    hub.depends("a", &["b"]);
    hub.depends("b", &["a"]);
    hub.configure("base", json!({"components": [{"package": "a"}, {"package": "b"}]}));
    hub.settle();
    let holds = hub.holds();
    assert!(holds[0].contains("a -> b -> a") && holds[1].contains("b -> a -> b"), "{holds:?}");
    hub.index.configurations.clear();
    hub.settle();
    hub.second = 30;
    assert_eq!(hub.settle(), [""; 0]);
}

#[test]
fn what_moves_stays_until_that_is_confirmed_and_its_successor_is_ready() {
    let mut hub = Hub::with_a_installed();
    hub.configure("base", json!({"components": [{"package": "a", "namespace": "new"}]}));
    assert_eq!(hub.write(), ["sower-system/a for "], "the move is noted first");
    hub.settle();
    hub.second = 1000;
    let old = hub.index.installations.all().find(|it| it.spec.moved_to.is_some()).unwrap().spec.object_name();
    assert_eq!(hub.plan().holds[&old].reason, "RemovalHeld");

    let mut confirmed = (**hub.index.installations.get(&old).unwrap()).clone();
    confirmed.metadata.annotations = Some([("sower.dev/remove".to_owned(), "0".to_owned())].into());
    hub.index.installations.set(&old, Some(Ok(Arc::new(confirmed))));
    assert_eq!(hub.settle().len(), 2);
    hub.make_all_ready();
    assert_eq!(hub.settle(), ["new/a for base"]);
}

#[test]
fn a_move_is_held_under_a_hotfix_and_does_not_begin_while_its_new_place_is_in_doubt() {
    let mut hub = Hub::with_a_installed();
    hub.override_with(json!({"name": "a", "revision": "absent"}));
    hub.configure("base", json!({"components": [{"package": "a", "namespace": "new"}]}));
    assert_eq!(
        (hub.settle(), hub.problems()),
        (vec!["sower-system/a for base".into()], vec!["RevisionMissing".into()])
    );

    hub.override_with(json!({"name": "a", "package": "b"}));
    hub.configure("base", json!({"components": [{"package": "a"}]}));
    hub.settle();
    hub.configure("base", json!({"components": [{"package": "a", "name": "new"}]}));
    hub.write();
    assert_eq!(hub.only().spec.moved_to.as_deref(), Some("sower-system/new"));
}

#[test]
fn an_override_settles_what_it_sets_and_a_skip_needs_no_label() {
    let mut hub = Hub::new();
    for (name, size) in [("one", 1), ("two", 2)] {
        hub.configure(name, json!({"components": [{"package": "a", "values": {"limits": {"size": size}}}]}));
    }
    assert_eq!(hub.settle(), [""; 0]);
    hub.override_with(json!({"name": "a", "values": {"limits": {"size": 3}}}));
    assert_eq!((hub.settle(), hub.problems()), (vec!["sower-system/a for one,two".into()], vec![]));

    hub.configure(
        "three",
        json!({"components": [{"package": "b", "values": {"zone": "${seed.labels.absent}"}}]}),
    );
    assert_eq!(hub.problems(), ["SubstitutionFailed"]);
    hub.seed.spec.overrides.push(serde_json::from_value(json!({"name": "b", "skip": true})).unwrap());
    assert_eq!(hub.problems(), [""; 0]);
}

#[test]
fn a_pin_waits_for_no_gate_but_the_fleets_new_values_do() {
    let mut hub = Hub::with_a_installed();
    let mut gated = PackageInfo { revision: Ok("b-1".into()), ..PackageInfo::default() };
    gated.metadata.annotations = Some([("sower.dev/paused".to_owned(), "true".to_owned())].into());
    hub.index.packages.insert("b".into(), Ok(Arc::new(gated)));
    hub.override_with(json!({"name": "a", "package": "b"}));
    hub.settle();
    hub.configure("base", json!({"components": [{"package": "a", "values": {"size": 2}}]}));
    hub.settle();
    let spec = hub.only().spec.clone();
    assert_eq!((spec.package(), spec.release.iter().all(|it| it.values.is_empty())), (Some("b"), true));
    assert_eq!(
        spec.pending.map(|candidate| (candidate.release.package, candidate.pinned)),
        Some(("b".into(), true))
    );
}

#[test]
fn the_status_of_a_baseline_that_fails_on_a_thousand_seeds_stays_small() {
    let mut hub = Hub::new();
    let configuration =
        hub.configure("base", json!({"components": [{"package": "a", "name": "${seed.labels.x}"}]}));
    let reachable = Verdict::ready("Connected", "");
    let conditions = sower_proto::condition::conditions(
        &reachable,
        &[("Reachable", &reachable)],
        &[],
        None,
        Timestamp::UNIX_EPOCH,
    );
    hub.seed.status.get_or_insert_default().conditions = conditions;
    hub.index.seeds = (0..1000)
        .map(|n| (format!("s{n}"), Ok(Arc::new(hub.seed.clone()))))
        .collect::<crate::Store<_>>()
        .into();
    let (verdict, counts) =
        summary::configuration(&configuration, &crate::gate::tests::aggregates(&hub.index));
    assert_eq!((counts.total, counts.ready), (1000, 0));
    assert!(verdict.message.ends_with("(and 999 more)") && verdict.message.len() < 300, "{verdict:?}");
}

/// It panics in the method that it names.
#[derive(Debug)]
struct Brittle(&'static str);

impl SourceKind for Brittle {
    fn selects(&self, _: &Seed) -> Selection {
        assert_ne!(self.0, "selects");
        Selection::Yes(String::new())
    }

    fn installs(&self, _: &Seed) -> Vec<Install> {
        assert_ne!(self.0, "installs");
        vec![Install { package: "a".into(), ..Install::default() }]
    }
}

#[test]
fn an_added_source_that_panics_keeps_what_it_has_and_stops_no_other() {
    for method in ["selects", "installs"] {
        let mut hub = Hub::new();
        let add = |hub: &mut Hub, source| {
            let object =
                AddedObject { metadata: ObjectMeta::default(), status: None, object: Box::new(source) };
            hub.index.added.entry("Brittle").or_default().insert("own".into(), Ok(Arc::new(object)));
        };
        add(&mut hub, Brittle(""));
        assert_eq!(hub.settle(), ["sower-system/a for own"]);
        add(&mut hub, Brittle(method));
        hub.configure("base", json!({"components": [{"package": "b"}]}));
        assert_eq!(hub.settle(), ["sower-system/a for own", "sower-system/b for base"]);
        let problems = hub.plan().problems;
        assert!(matches!(&*problems, [it] if it.of.name == "own" && it.verdict.message.contains("panicked")));
    }
}

#[test]
fn a_seed_waits_only_for_statuses_if_all_is_written_and_nothing_else_is_amiss() {
    let unreported = |hub: &Hub| summary::unreported(&hub.plan(), hub.index.installations.on("eu"));
    let mut hub = Hub::with_a_installed();
    assert_eq!(unreported(&hub), Some(vec![hub.only().spec.object_name()]));
    for (what, components) in [
        ("one is still to be made", json!([{"package": "a"}, {"package": "b"}])),
        ("one is still to be updated", json!([{"package": "a", "values": {"new": 1}}])),
        ("a Package is missing", json!([{"package": "a"}, {"package": "missing"}])),
        ("one is to be removed", json!([])),
    ] {
        hub.configure("base", json!({"components": components}));
        assert_eq!(unreported(&hub), None, "{what}");
    }
}
