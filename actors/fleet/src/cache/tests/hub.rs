//! A hub of JSON objects that changes at random, and the cache that follows it.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sower_plan::{
    Index, Installations, Query, Secrets, Selection, SourceKind, Step, Store, StoreExt, placing,
    rules::{Askers, RuleInfo},
    steps,
};
use sower_proto::{
    Assignment, DemandRule, Install, Reason, Seed, Status, StrategyType, condition::Verdict, names,
    push::Reporter,
};

use crate::{
    cache::{HubKind, Snapshot, Update},
    requests::Requests,
};

const HOME: &str = "home";
const SEEDS: [&str; 4] = ["a", "b", "c", "d"];
const PACKAGES: [&str; 3] = ["p", "q", "r"];
const TIME: &str = "2026-01-01T00:00:00Z";

/// A status that fits no kind.
const UNREADABLE: &str = "unreadable";

/// An added source, which wants its Package on the seeds of one tier.
#[derive(kube::CustomResource, Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Tier", status = "Status")]
pub(crate) struct TierSpec {
    tier: String,
    package: String,
}

impl SourceKind for Tier {
    fn selects(&self, seed: &Seed) -> Selection {
        let is_in_tier = seed.metadata.labels.iter().flatten().any(|(_, tier)| *tier == self.spec.tier);
        if is_in_tier { Selection::Yes(String::new()) } else { Selection::No(String::new()) }
    }

    fn installs(&self, seed: &Seed) -> Vec<Install> {
        let zone = seed.status.as_ref().and_then(|status| status.claims.get("zone"));
        vec![Install { package: self.spec.package.clone(), namespace: zone.cloned(), ..Install::default() }]
    }
}

pub(super) struct RandomHub {
    random: Rng,
    kinds: Vec<HubKind>,
    objects: BTreeMap<Reason, Value>,
    version: u64,
    pub(super) snapshot: Snapshot,
    /// Whom the last change has woken.
    pub(super) woken: Requests,
}

impl RandomHub {
    pub(super) fn new(seed: u64) -> Self {
        let mut index = Index::new(HOME);
        index.installations = Installations::packed();
        index.installations.keep_whole(SEEDS[0], true);
        index.added.insert("Tier", Store::new());
        let kinds = [HubKind::built_in(), vec![HubKind::source::<Tier>()]].concat();
        (index.secrets, index.listener) = (Some(Secrets::default()), Some(Reporter::default()));
        let (random, snapshot) = (Rng::with_seed(seed), Snapshot::new(index));
        Self { random, kinds, objects: BTreeMap::new(), version: 0, snapshot, woken: Requests::default() }
    }

    /// What a list would answer.
    pub(super) fn list(&self, query: &Query) -> Vec<Update> {
        if query.kind == Query::ASKERS {
            let rule = &query.fields[0].1;
            return vec![Update::askers(rule, self.snapshot.rules.askers.get(rule), None)];
        }
        let has = |object: &Value, field: &str, value: &str| {
            object
                .pointer(&format!("/{}", field.replace('.', "/")))
                .and_then(Value::as_str)
                .unwrap_or_default()
                == value
        };
        let of_kind = self.objects.iter().filter(|(id, _)| id.kind == query.kind).map(|(_, object)| object);
        let matching =
            of_kind.filter(|object| query.fields.iter().all(|(field, value)| has(object, field, value)));
        matching.map(|object| self.kind(&query.kind).decode(&object.to_string()).unwrap()).collect()
    }

    /// Makes one change, as a user or one of sower's actors would, and says which.
    pub(super) fn change(&mut self) -> String {
        if self.random.u8(..8) == 0 {
            return self.change_askers();
        }
        let existing = self.random.choice(self.objects.keys()).cloned();
        let (id, object) = match (self.random.u8(..20), existing) {
            (0, Some(id)) => (id, None),
            (1, Some(id)) => {
                let mut object = self.objects[&id].clone();
                object["metadata"]["deletionTimestamp"] = TIME.into();
                (id, Some(object))
            }
            (2, Some(id)) if self.random.bool() => {
                let mut object = self.objects[&id].clone();
                object["status"] = UNREADABLE.into();
                (id, Some(object))
            }
            (10 | 11, _) if self.random.bool() => {
                let package = self.pick(&PACKAGES);
                let secret = self.any_secret(package);
                (id_of(&secret), Some(secret))
            }
            (2..10, _) if let Some(installation) = self.planned_installation() => {
                (id_of(&installation), Some(installation))
            }
            _ => {
                let object = self.any_object();
                (id_of(&object), Some(object))
            }
        };
        let said = format!("{id}: {}", json!(object));
        self.write(id, object);
        said
    }

    /// As the watch of a rule's objects would.
    fn change_askers(&mut self) -> String {
        let name = self.pick(&["x", "y"]);
        let Some(rule) = self.snapshot.rules.all.read(name).cloned() else { return String::new() };
        let known = self.snapshot.rules.askers_of(&rule).cloned();
        let (mut askers, key) =
            (known.unwrap_or_else(|| Askers::new(&rule)), self.pick(&["one", "two", "team/three"]));
        let need = match self.random.bool() {
            true => json!({"kind": "Network", "type": self.pick(&["x", "y"])}),
            false => json!({"kind": "BackupEntry", "typeFrom": self.pick(&["x/one", "y/two"])}),
        };
        let mut spec = json!({"seed": self.pick(&SEEDS), "needs": [need]});
        spec.as_object_mut().unwrap().retain(|_, _| self.random.u8(..12) > 0);
        let object = (self.random.u8(..5) > 0).then(|| json!({"metadata": {}, "spec": spec}));
        askers.set(key, object.clone().and_then(|object| rule.ask(object)));
        askers.unknown = (self.random.u8(..12) == 0).then(Verdict::unseen);
        self.woken = self.snapshot.apply(&Update::askers(rule.name(), Some(&askers), Some(key)));
        format!("{key} of DemandRule {}: {}", rule.name(), json!(object))
    }

    fn kind(&self, name: &str) -> &HubKind {
        self.kinds.iter().find(|kind| kind.name == name).unwrap()
    }

    fn write(&mut self, id: Reason, object: Option<Value>) {
        let before = self.objects.remove(&id).unwrap_or_default();
        let Some(mut object) = object else {
            self.woken = self.snapshot.apply(&self.kind(&id.kind).deletion(&id));
            return;
        };
        let edits = |object: &Value| json!([object["spec"], object["metadata"]["deletionTimestamp"]]);
        let generation = before["metadata"]["generation"].as_u64().unwrap_or(0)
            + u64::from(edits(&before) != edits(&object));
        self.version += 1;
        object["apiVersion"] = self.kind(&id.kind).resource.api_version.clone().into();
        let metadata = &mut object["metadata"];
        (metadata["uid"], metadata["generation"]) = (id.to_string().into(), generation.into());
        (metadata["resourceVersion"], metadata["finalizers"]) =
            (self.version.to_string().into(), json!([names::FINALIZER]));
        for condition in
            object.pointer_mut("/status/conditions").and_then(Value::as_array_mut).into_iter().flatten()
        {
            condition["observedGeneration"] = generation.into();
        }
        let update = self.kind(&id.kind).decode(&object.to_string()).unwrap();
        assert!(update.error.is_none() || object["status"] == UNREADABLE, "{:?}: {object}", update.error);
        self.woken = self.snapshot.apply(&update);
        self.objects.insert(id, object);
    }

    fn pick(&mut self, among: &[&'static str]) -> &'static str {
        among[self.random.usize(..among.len())]
    }

    fn maybe(&mut self, one_in: u8, value: Value) -> Value {
        if self.random.u8(..one_in) == 0 { value } else { Value::Null }
    }

    fn condition(&mut self, type_: &str) -> Value {
        let status = self.pick(&["True", "True", "True", "False"]);
        json!({"type": type_, "status": status, "reason": "Any", "message": "", "lastTransitionTime": TIME})
    }

    /// One write that a seed's plan calls for, with some status.
    fn planned_installation(&mut self) -> Option<Value> {
        let name = self.pick(&SEEDS);
        let (seed, present) = (self.snapshot.seed(name)?.clone(), self.snapshot.installations.on(name));
        let due =
            steps(&self.snapshot.plan(&seed), present, TIME.parse().unwrap(), std::time::Duration::MAX).now;
        let specs = due.into_iter().filter_map(|step| match step {
            Step::Create(spec) | Step::Update(_, spec) => Some(spec),
            _ => None,
        });
        let spec = self.random.choice(specs.collect::<Vec<_>>())?;
        let delivered =
            [json!({"group": "", "version": "v1", "resource": self.pick(&["secrets", "services"])})];
        let status = json!({"clusterId": seed.cluster_id(), "delivered": delivered, "conditions": [self.condition("Ready"), self.condition("Required")]});
        Some(
            json!({"kind": "Installation", "metadata": {"name": spec.object_name()}, "spec": spec, "status": status}),
        )
    }

    fn any_object(&mut self) -> Value {
        let (seed, other, package) = (self.pick(&SEEDS), self.pick(&SEEDS), self.pick(&PACKAGES));
        let (name, version, tier) =
            (self.pick(&["x", "y"]), self.pick(&["1", "1", "2"]), self.pick(&["gold", "gold", "tin"]));
        let selector = self.maybe(2, json!({"matchLabels": {"tier": tier}}));
        let revision = format!("{package}-{version}");
        let (install, need) = (json!({"package": package}), json!({"kind": "Network", "type": name}));
        let (kind, name, spec, status) = match self.random.u8(..19) {
            0..3 => {
                let pin = json!({"name": package, "revision": revision});
                let skip = json!({"name": package, "skip": true});
                let entry = if self.random.bool() { pin } else { skip };
                let spec = json!({"hub": true, "observe": self.maybe(3, "Push".into()), "hostedOn": self.maybe(3, other.into()), "overrides": self.maybe(4, json!([entry]))});
                let status = json!({"clusterId": self.pick(&["1", "2", "3"]), "claims": {"zone": name}, "demand": self.maybe(2, demand(name, &need)), "detached": self.maybe(12, "1".into()), "conditions": [self.condition("Reachable")]});
                ("Seed", seed.to_owned(), spec, if self.random.u8(..5) == 0 { Value::Null } else { status })
            }
            3 | 4 => {
                let policy = self.pick(&["Delete", "Orphan"]);
                let rollout = self.maybe(3, json!({"waves": [{"seedSelector": selector}]}));
                let spec = json!({"source": {"manifests": version}, "requiresDowntime": self.random.bool(), "removal": {"policy": policy}, "rollout": rollout});
                (
                    "Package",
                    package.to_owned(),
                    spec,
                    json!({"revision": revision, "conditions": [self.condition("Snapshotted")]}),
                )
            }
            5 | 6 => {
                // A revision never changes, so its name decides.
                let needs = ["q-1", "p-2"].contains(&&*revision).then(|| json!(["p"]));
                let secret =
                    [("r-2", "x"), ("q-1", "of-${seed.name}"), ("p-2", "of-${seed.labels.tier:-none}")];
                let values = secret.into_iter().find(|it| it.0 == revision);
                let values =
                    values.map(|(_, name)| json!([{"secretName": name, "key": "k", "optional": true}]));
                let content =
                    json!({"source": {"manifests": version}, "dependsOn": needs, "valuesFrom": values});
                ("PackageRevision", revision, json!({"package": package, "content": content}), Value::Null)
            }
            7 => (
                "Configuration",
                name.to_owned(),
                json!({"seedSelector": selector, "components": [install]}),
                Value::Null,
            ),
            8 => {
                let kind = self.pick(&["Network", "BackupBucket", "BackupEntry"]);
                let resources = json!([{"kind": kind, "type": name, "apiVersion": "example.com/v1"}]);
                let spec = json!({"resources": resources, "install": install, "seedSelector": selector});
                ("Registration", format!("{}-{name}", kind.to_lowercase()), spec, Value::Null)
            }
            9 => (
                "Shoot",
                name.to_owned(),
                json!({"seedName": seed, "requires": [need]}),
                self.maybe(2, json!({"seedName": other})),
            ),
            10 if self.random.bool() => {
                ("BackupBucket", name.to_owned(), json!({"seedName": seed, "type": name}), Value::Null)
            }
            10 => (
                "BackupEntry",
                name.to_owned(),
                json!({"seedName": seed, "bucketName": self.pick(&["x", "y"])}),
                Value::Null,
            ),
            11 => {
                let spec = json!({"module": name, "version": format!("{version}.0.0"), "channels": ["regular"], "mandatory": tier == "tin", "install": install});
                ("ModuleTemplate", format!("{name}-{version}"), spec, Value::Null)
            }
            12 => (
                "ModuleSet",
                seed.to_owned(),
                json!({"seedName": seed, "modules": [{"name": name}]}),
                Value::Null,
            ),
            13 => ("Assignment", name.to_owned(), json!({"placement": "x", "install": install}), Value::Null),
            16 => ("Tier", name.to_owned(), json!({"tier": tier, "package": package}), Value::Null),
            17 => ("DemandRule", name.to_owned(), rule(version == "1", &selector), Value::Null),
            14 | 15 => return self.any_placement(),
            _ => {
                let watched = json!({"group": "", "version": "v1", "resource": name});
                (
                    "Watcher",
                    name.to_owned(),
                    json!({"resourceToWatch": watched, "field": "spec"}),
                    Value::Null,
                )
            }
        };
        let namespace = ["Shoot", "BackupEntry", "Assignment", "Secret"].contains(&kind).then_some(HOME);
        let metadata = json!({"name": name, "namespace": namespace, "labels": {"tier": tier}});
        without_nulls(json!({"kind": kind, "metadata": metadata, "spec": spec, "status": status}))
    }

    /// A user's Secret, or the snapshot that `package` gets of one.
    fn any_secret(&mut self, package: &str) -> Value {
        let name = self.pick(&["x", "of-a", "of-b", "of-gold"]);
        let found = self.snapshot.secrets.as_ref().and_then(|secrets| secrets.all().read(name));
        let metadata = match found
            .and_then(|it| it.resource_version.as_ref())
            .filter(|_| self.random.u8(..4) > 0)
        {
            Some(version) => json!({
                "name": format!("{package}.values.{name}"), "namespace": HOME, "labels": {names::VALUES_LABEL: package},
                "annotations": {names::SOURCE_ANNOTATION: format!("{name}/k/{version}")},
            }),
            None => json!({"name": name, "namespace": HOME}),
        };
        json!({"kind": "Secret", "metadata": metadata})
    }

    /// The user's Placement `x`, or one that is derived from it.
    fn any_placement(&mut self) -> Value {
        let assignment =
            json!({"metadata": {"namespace": HOME}, "spec": {"placement": "x", "install": {"package": "p"}}});
        let assignment: Assignment = serde_json::from_value(assignment).unwrap();
        let mut placement = match self
            .random
            .choice([None, Some(StrategyType::Direct), Some(StrategyType::Hosted)])
            .flatten()
        {
            Some(type_) => json!(placing::derived(&assignment, type_)),
            None => json!({"kind": "Placement", "metadata": {"name": "x", "namespace": HOME}, "spec": {}}),
        };
        let chosen: Vec<_> = SEEDS.into_iter().filter(|_| self.random.u8(..4) > 0).collect();
        placement["status"] = json!({"decisions": chosen, "conditions": [self.condition("Ready")]});
        placement
    }
}

fn rule(is_for_hub: bool, selector: &Value) -> Value {
    let mut spec = json!({"watch": {"apiVersion": "v1", "kind": "Thing"}, "requires": "spec.needs", "seedSelector": selector});
    if is_for_hub {
        (spec["seedNames"], spec["asShoot"]) = ("[spec.seed]".into(), json!({}));
    } else {
        spec["where"] = "Seeds".into();
    }
    spec
}

/// What a seed has said under the rule `name`.
fn demand(name: &str, need: &Value) -> Value {
    let digest = RuleInfo::from(DemandRule::new(
        name,
        serde_json::from_value(without_nulls(rule(false, &Value::Null))).unwrap(),
    ))
    .digest;
    json!([{"rule": name, "digest": digest, "requires": [{"kind": need["kind"], "type": need["type"], "objects": ["one"]}]}])
}

fn id_of(object: &Value) -> Reason {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
    Reason {
        namespace: text("/metadata/namespace").map(str::to_owned),
        ..Reason::new(text("/kind").unwrap(), text("/metadata/name").unwrap())
    }
}

fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(_, field)| !field.is_null())
            .map(|(key, field)| (key, without_nulls(field)))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}
