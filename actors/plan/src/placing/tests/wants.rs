//! What Assignments keep and give up.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};
use sower_proto::{
    Assignment, Installation, Placement, PlacementStatus, Seed, StrategyType, Time,
    condition::{self, Phase, Verdict},
};

use crate::{
    Index, PackageInfo, Plan, RevisionInfo,
    placing::{PlacementWrite, awaited, derived, key, new_strategy, schedule, withdrawals},
    planner, summary,
};

/// The Seeds `host` and `guest`, and a Package, all of which grant everyone.
struct Hub(Index);

impl Hub {
    fn new() -> Self {
        let mut hub = Self(Index::new("home"));
        let policies =
            serde_json::from_value(json!({"assignableFrom": ["*"], "overridable": ["/size"]})).unwrap();
        let package = PackageInfo { revision: Ok("app-1".into()), policies, ..PackageInfo::default() };
        hub.0.packages.insert("app".into(), Ok(Arc::new(package)));
        let revision = RevisionInfo { package: "app".into(), takes_values: true, ..RevisionInfo::default() };
        hub.0.revisions.insert("app-1".into(), Ok(Arc::new(revision)));
        hub.seed("host", &json!({"assignableFrom": ["*"]}));
        hub.seed("guest", &json!({"assignableFrom": ["*"], "hostedOn": "host"}));
        hub
    }

    fn seed(&mut self, name: &str, spec: &Value) {
        let seed = Seed::new(name, serde_json::from_value(spec.clone()).unwrap());
        self.0.seeds.put(name, seed);
    }

    /// Applies the Assignment `a` of `team`, with Placements that have chosen `seed`.
    fn assign(&mut self, team: &str, seed: &str, values: &Value) -> Assignment {
        let spec = json!({"placement": "p", "install": {"package": "app", "values": values}});
        let assignment = json!({"metadata": {"namespace": team, "name": "a"}, "spec": spec});
        let assignment: Assignment = serde_json::from_value(assignment).unwrap();
        let conditions =
            condition::conditions(&Verdict::ready("", ""), &[], &[], None, Timestamp::UNIX_EPOCH);
        let status =
            PlacementStatus { conditions, decisions: Some(vec![seed.into()]), ..PlacementStatus::default() };
        for (name, type_) in [
            ("p", StrategyType::Direct),
            ("p-direct", StrategyType::Direct),
            ("p-hosted", StrategyType::Hosted),
        ] {
            let placement = Placement { status: Some(status.clone()), ..derived(&assignment, type_) };
            self.0.placements.insert(key(team, name), Ok(Arc::new(placement)));
        }
        self.0.assignments.insert(key(team, "a"), Ok(Arc::new(assignment.clone())));
        assignment
    }

    /// Plans the host, and writes that.
    fn plan(&mut self) -> Plan {
        let plan = planner::plan(&crate::SeedInput::new(self.0.seed("host").unwrap(), &self.0));
        for (name, spec) in &plan.installations {
            self.0.installations.set(name, Some(Ok(Arc::new(Installation::new(name, spec.clone())))));
        }
        plan
    }

    fn wanted(&mut self) -> usize {
        self.plan().installations.values().filter(|it| it.is_wanted()).count()
    }
}

#[test]
fn a_missing_host_or_guest_removes_nothing() {
    let mut hub = Hub::new();
    hub.assign("home", "guest", &json!({}));
    assert_eq!(hub.wanted(), 1);
    hub.seed("guest", &json!({"hostedOn": "typo"}));
    assert_eq!(hub.wanted(), 1);
    hub.0.seeds.set("guest", None);
    hub.assign("home", "other", &json!({}));
    assert_eq!(hub.wanted(), 1);

    hub.assign("home", "guest", &json!({}));
    hub.seed("guest", &json!({"hostedOn": "typo"}));
    hub.seed("typo", &json!({}));
    assert_eq!(hub.wanted(), 0);
}

#[test]
fn a_guest_that_is_leaving_waits_until_its_host_knows_to_orphan() {
    let mut hub = Hub::new();
    hub.assign("home", "guest", &json!({}));
    hub.plan();
    hub.0.assignments.clear();
    assert_eq!(hub.wanted(), 0);
    hub.seed("guest", &json!({"hostedOn": "host", "deletionPolicy": "Orphan"}));
    let mut guest = (**hub.0.seed("guest").unwrap()).clone();
    guest.metadata.deletion_timestamp = Some(Time(Timestamp::UNIX_EPOCH));
    hub.0.seeds.put("guest", guest.clone());
    assert_eq!(awaited(&guest, &hub.0).count(), 1);
    assert!(hub.plan().installations.values().all(|it| it.orphan));
    assert_eq!(awaited(&guest, &hub.0).count(), 0);
}

#[test]
fn a_guests_grant_can_be_taken_back_from_a_tenant_without_a_placement() {
    let mut hub = Hub::new();
    hub.assign("team", "guest", &json!({}));
    hub.plan();
    hub.0.placements.clear();
    assert_eq!(hub.wanted(), 1);
    hub.seed("guest", &json!({"hostedOn": "host"}));
    assert_eq!(hub.wanted(), 0);
    assert!(hub.plan().holds.values().all(|verdict| verdict.reason == "Removing"));
}

#[test]
fn one_tenant_neither_overwrites_a_silent_other_nor_stalls_the_seed() {
    let mut hub = Hub::new();
    hub.assign("one", "host", &json!({"size": 1}));
    hub.plan();
    hub.assign("two", "host", &json!({"size": 2}));
    hub.0.placements.remove("one/p");
    let plan = hub.plan();
    assert_eq!(plan.installations.values().next().unwrap().wanted().unwrap().values.0["size"], 1);
    assert_eq!(plan.problems[0].verdict.reason, "ConflictingWants");
    let (verdict, _) =
        summary::seed(hub.0.seed("host").unwrap(), &plan, hub.0.installations.on("host"), "home");
    assert_eq!(verdict.phase, Phase::Ready);
}

#[test]
fn a_placement_that_is_made_anew_chooses_where_its_add_on_is() {
    let mut hub = Hub::new();
    hub.assign("home", "host", &json!({}));
    hub.plan();
    let anew = json!({"metadata": {"namespace": "home", "name": "p"}, "spec": {"numberOfSeeds": 1}});
    let made = schedule(&serde_json::from_value(anew).unwrap(), &hub.0, Timestamp::UNIX_EPOCH);
    assert_eq!(made.decisions.unwrap(), ["host"]);
}

#[test]
fn a_copy_of_a_derived_placement_is_not_deleted() {
    let mut hub = Hub::new();
    let assignment = hub.assign("home", "host", &json!({}));
    let mut strategy = new_strategy(&assignment, StrategyType::Direct);
    strategy.metadata.uid = Some("1".into());
    let owner =
        json!([{"apiVersion": "sower.dev/v1alpha1", "kind": "Strategy", "name": "a-direct", "uid": "1"}]);
    let placements = ["mine", "p-direct"].map(|name| {
        let mut placement = derived(&assignment, StrategyType::Direct);
        placement.metadata.name = Some(name.into());
        placement.metadata.owner_references = serde_json::from_value(owner.clone()).unwrap();
        (key("home", name), Ok(Arc::new(placement)))
    });
    let writes = withdrawals(&strategy.metadata, None, &placements.into_iter().collect(), &hub.0.strategies);
    assert!(matches!(*writes, [PlacementWrite::Replace(_), PlacementWrite::Delete(_)]), "{writes:?}");
}
