//! What the objects of DemandRules make of one seed's plan.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, from_value, json};
use sower_proto::{DemandRule, Installation, Registration, Seed, Time, names};

use crate::{
    Index, PackageInfo, Plan, RegistrationInfo, RevisionInfo, SeedInput, Step, planner,
    rules::{Askers, RuleInfo, on_seed},
    steps,
};

/// The Seed `eu`, the extensions `a`, `b` and `c`, which provide Class of those types, and the rule `r`.
struct Hub {
    seed: Seed,
    index: Index,
    rule: Arc<RuleInfo>,
}

impl Hub {
    fn new(mut rule: Value) -> Self {
        let mut index = Index::new("home");
        for name in ["a", "b", "c"] {
            let package = PackageInfo { revision: Ok(name.to_owned()), ..PackageInfo::default() };
            index.packages.insert(name.into(), Ok(Arc::new(package)));
            index.revisions.insert(name.into(), Ok(Arc::new(RevisionInfo::default())));
            let spec = json!({"resources": [{"kind": "Class", "type": name}], "install": {"package": name}});
            let object = json!({"metadata": {"name": name, "finalizers": [names::FINALIZER]}, "spec": spec});
            index.registrations.insert(
                name.into(),
                Ok(RegistrationInfo::from(from_value::<Registration>(object).unwrap()).into()),
            );
        }
        (rule["watch"], rule["requires"]) =
            (json!({"apiVersion": "v1", "kind": "Thing"}), "[{'kind': 'Class', 'type': spec.class}]".into());
        let rule = Arc::new(RuleInfo::from(DemandRule::new("r", from_value(rule).unwrap())));
        index.rules.all.insert("r".into(), Ok(rule.clone()));
        let seed =
            from_value(json!({"metadata": {"name": "eu"}, "spec": {"shootsFrom": ["team"]}, "status": {}}));
        Self { seed: seed.unwrap(), index, rule }
    }

    /// Has exactly these objects, each a key, a class (or none) and the extension that has delivered it (or none). Writes
    /// the plan, and gives the extensions that are wanted.
    fn with(&mut self, objects: &[(&str, &str, &str)]) -> String {
        let mut askers = Askers::new(&self.rule);
        for (key, class, owner) in objects {
            let manager = names::field_manager(&self.seed.spec.namespace, &self.seed.spec.namespace, owner);
            let metadata =
                json!({"managedFields": [{"manager": if owner.is_empty() { "kubectl" } else { &manager }}]});
            let spec = if class.is_empty() { json!({}) } else { json!({"class": class}) };
            askers.set(key, self.rule.ask(json!({"metadata": metadata, "spec": spec})));
        }
        self.seed.status.as_mut().unwrap().demand =
            vec![on_seed::sum_up(&self.rule, &askers, &on_seed::registered(&self.index), None)];
        self.index.rules.askers.insert("r".into(), askers);
        self.write()
    }

    fn plan(&self) -> Plan {
        planner::plan(&SeedInput::new(&self.seed, &self.index))
    }

    fn write(&mut self) -> String {
        for step in
            steps(&self.plan(), self.index.installations.on("eu"), Timestamp::UNIX_EPOCH, Duration::MAX).now
        {
            let (Step::Create(spec) | Step::Update(_, spec)) = step else { continue };
            let name = spec.object_name();
            self.index.installations.set(&name, Some(Ok(Arc::new(Installation::new(&name, spec)))));
        }
        self.plan().installations.values().filter(|it| it.is_wanted()).map(|it| &*it.name).collect()
    }

    fn holds(&self) -> Vec<String> {
        self.plan().holds.into_values().map(|it| it.reason).collect()
    }
}

#[test]
fn extensions_do_not_keep_themselves_or_each_other_alive() {
    let mut hub = Hub::new(json!({"where": "Seeds"}));
    let (user, own, to_b, back, to_c) =
        (("user", "a", ""), ("own", "a", "a"), ("ab", "b", "a"), ("ba", "a", "b"), ("bc", "c", "b"));
    assert_eq!(hub.with(&[user]), "a");
    assert_eq!(hub.with(&[own]), "");
    assert_eq!(hub.with(&[user, own, to_b, back, to_c]), "abc");
    assert_eq!(hub.with(&[user, own, to_b, back, to_c]), "abc");
    // What is not part of the circle is needed for as long as the object is there.
    assert_eq!(hub.with(&[own, to_b, back, to_c]), "c");
    assert_eq!(hub.with(&[("baseline's", "a", "other")]), "a");
}

#[test]
fn what_an_uninstall_has_left_brings_nothing_back_and_a_dependency_keeps_no_dependent() {
    let mut hub = Hub::new(json!({"where": "Seeds"}));
    assert_eq!(hub.with(&[("kept", "a", "a")]), "");
    let needs_b = RevisionInfo { depends_on: vec!["b".into()], ..RevisionInfo::default() };
    hub.index.revisions.insert("a".into(), Ok(Arc::new(needs_b)));
    assert_eq!(hub.with(&[("user", "b", ""), ("ba", "a", "b")]), "ab");
    assert_eq!(hub.with(&[("ba", "a", "b")]), "");
}

#[test]
fn an_install_that_moves_while_a_rule_is_unknown_waits_for_a_confirmation() {
    let mut hub = Hub::new(json!({"where": "Seeds"}));
    hub.with(&[("1", "a", "")]);
    let mut moved = hub.index.registrations["a"].as_ref().unwrap().registration.clone();
    moved.spec.install.as_mut().unwrap().name = Some("z".into());
    hub.index.registrations.insert("a".into(), Ok(RegistrationInfo::from(moved).into()));
    assert_eq!(hub.with(&[("1", "a", ""), ("bad", "", "")]), "z");
    assert_eq!(hub.with(&[("1", "a", "")]), "z");
    assert_eq!(hub.holds(), ["RemovalHeld"]);
}

#[test]
fn while_a_rule_is_unknown_nothing_goes_and_its_other_objects_are_served() {
    for rule in [json!({"where": "Seeds"}), json!({"seedNames": "['eu']"})] {
        let mut hub = Hub::new(rule);
        assert_eq!(hub.with(&[("1", "a", ""), ("2", "b", "")]), "ab");
        assert_eq!(hub.with(&[("1", "a", "")]), "a");
        assert_eq!(hub.with(&[("bad", "", ""), ("3", "c", "")]), "ac");
        assert_eq!(hub.holds(), ["MayBeWanted"]);
        assert!(
            hub.plan().problems[0].verdict.message.starts_with("Thing bad: requires reads the field class")
        );

        // As after a restart, or an edit of the rule.
        (hub.seed.status, hub.index.rules.askers) =
            (Some(from_value(json!({})).unwrap()), imbl::OrdMap::new());
        let before = hub.index.installations.on("eu").clone();
        assert_eq!(hub.write(), "ac");
        assert_eq!(*hub.index.installations.on("eu"), before);
        assert_eq!(hub.with(&[]), "");
    }
}

#[test]
fn a_namespace_without_a_grant_neither_raises_demand_nor_holds_a_removal() {
    let mut hub = Hub::new(json!({"seedNames": "['eu']"}));
    assert_eq!(hub.with(&[("team/1", "a", ""), ("home/1", "b", ""), ("other/1", "c", "")]), "ab");
    assert_eq!(hub.plan().problems[0].verdict.reason, "NotGranted");
    assert_eq!(hub.with(&[("other/bad", "", "")]), "");
}

#[test]
fn a_deleted_seed_waits_for_the_hub_s_objects_and_not_for_its_own() {
    for (rule, stays) in [(json!({"where": "Seeds"}), ""), (json!({"seedNames": "['eu']"}), "a")] {
        let mut hub = Hub::new(rule);
        assert_eq!(hub.with(&[("1", "a", "")]), "a");
        hub.seed.metadata.deletion_timestamp = Some(Time(Timestamp::UNIX_EPOCH));
        assert_eq!(hub.write(), stays);
    }
}

#[test]
fn a_deleted_seed_loses_no_extension_that_a_failed_object_may_want() {
    let mut hub = Hub::new(json!({"seedNames": "['eu']"}));
    hub.seed.spec.requires = vec![sower_proto::Need::new("Class", "a")];
    assert_eq!(hub.with(&[("bad", "", "")]), "a");
    hub.seed.metadata.deletion_timestamp = Some(Time(Timestamp::UNIX_EPOCH));
    assert_eq!((hub.write(), hub.holds()), (String::new(), vec!["MayBeWanted".to_owned()]));
}

#[test]
fn an_extension_without_reasons_stays_while_its_registration_cannot_be_read() {
    let mut hub = Hub::new(json!({"seedNames": "['eu']"}));
    hub.with(&[("1", "a", ""), ("2", "b", "")]);
    assert_eq!(hub.with(&[]), "");
    hub.index.registrations.insert("a".into(), Err(crate::Unreadable::default().into()));
    assert_eq!(hub.holds(), ["MayBeWanted", "CheckingUse"]);
}

#[test]
fn a_seed_s_status_stays_small_whatever_its_objects_or_its_agent_say() {
    let mut hub = Hub::new(json!({"where": "Seeds"}));
    let names: Vec<_> = (0..500).map(|n| format!("n{n:03}")).collect();
    hub.with(&names.iter().map(|name| (&**name, "a", "")).collect::<Vec<_>>());
    let saved = json!(hub.seed.status.as_ref().unwrap().demand[0].requires);
    assert_eq!(saved, json!([{"kind": "Class", "type": "a", "objects": names[..3], "more": true}]));

    let crowd: Vec<_> = (0..500).map(|n| format!("{n}")).collect();
    let objects = crowd.iter().map(|class| (&**class, &**class, "")).chain([("last", "c", "")]);
    assert_eq!(hub.with(&objects.collect::<Vec<_>>()), "c");
    assert_eq!(hub.seed.status.as_ref().unwrap().demand[0].unknown, None);

    let item = |name| json!({"kind": "Class", "type": name, "objects": vec!["x".repeat(5000); 9]});
    let made_up =
        json!({"rule": "another", "digest": "", "requires": names.iter().map(item).collect::<Value>()});
    let bounded = on_seed::bounded(&hub.rule, from_value(made_up).unwrap());
    assert_eq!((&*bounded.rule, &*bounded.unknown.as_ref().unwrap().reason), ("r", "TooLarge"));
    assert!(json!(bounded).to_string().len() < 80_000);
}

#[test]
fn no_expression_sees_a_secret_s_data() {
    let watch = json!({"apiVersion": "v1", "kind": "Secret"});
    let object =
        json!({"metadata": {"annotations": {"copy": "MARKER"}}, "data": {"key": "MARKER"}, "type": "tls"});
    let ask = |path: &str| {
        let spec = json!({"watch": watch, "where": "Seeds", "requires": format!("[{{'kind': 'A', 'type': {path}}}]")});
        format!("{:?}", RuleInfo::from(DemandRule::new("r", from_value(spec).unwrap())).ask(object.clone()))
    };
    assert!(ask("self.type").contains("tls"));
    assert!(!(ask("self.data.key") + &ask("metadata.annotations.copy")).contains("MARKER"));
}

#[test]
fn a_deleted_seed_keeps_an_extension_that_is_asked_for_again_while_its_package_is_broken() {
    let mut hub = Hub::new(json!({"seedNames": "['eu']"}));
    hub.with(&[("1", "a", "")]);
    assert_eq!(hub.with(&[]), "");
    let broken = PackageInfo { revision: Err(PackageInfo::no_revision()), ..PackageInfo::default() };
    hub.index.packages.insert("a".into(), Ok(Arc::new(broken)));
    hub.seed.metadata.deletion_timestamp = Some(Time(Timestamp::UNIX_EPOCH));
    hub.with(&[("1", "a", "")]);
    assert_eq!(hub.holds(), ["MayBeWanted"]);
}
