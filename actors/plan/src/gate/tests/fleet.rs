//! A fleet in memory. Every seed wants the Package `app`, which is unhealthy at a revision or with values
//! that say `bad`.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};
use sower_proto::{
    Action, Configuration, HealthySince, Installation, InstallationSpec, Order, Reported, Rollout, Seed,
    Time,
    condition::{self, REACHABLE, Verdict},
    digest, names,
};

use crate::{
    Index, PackageInfo, RevisionInfo, Step,
    gate::{Clock, decide, tests::aggregates},
    history::{self, Asked, Present, Target},
    planner, steps,
    store::StoreExt,
    verdicts,
};

pub(super) struct Fleet {
    pub(super) index: Index,
    pub(super) second: i64,
    pub(super) grace: Duration,
    /// The second at which sower last started.
    pub(super) started: i64,
    /// What the gate last said.
    pub(super) verdict: Option<Verdict>,
    /// Each seed that the gate has given a release, in order, with that release.
    pub(super) given: Vec<(usize, String)>,
    /// The seeds whose Installations the hub lets the gate not change.
    pub(super) protected: Vec<String>,
    denials: crate::gate::Denials,
    /// What the Secret of each release holds, by its number.
    asked: Vec<Asked>,
}

pub(super) fn name(seed: usize) -> String {
    format!("s{seed:02}")
}

impl Fleet {
    /// One seed for each of `waves`, which is its label `wave`, at rest with the revision `v1`.
    pub(super) fn new(waves: &[usize], policies: Value) -> Self {
        let mut fleet = Self {
            index: Index::new("home"),
            second: 0,
            grace: Duration::ZERO,
            started: 0,
            verdict: None,
            given: Vec::new(),
            protected: Vec::new(),
            denials: crate::gate::Denials::default(),
            asked: Vec::new(),
        };
        for wave in waves {
            fleet.add_seed(*wave);
        }
        fleet.edit_package(|package| package.policies = serde_json::from_value(policies).unwrap());
        fleet.publish("v1");
        fleet.configure("base", &json!({}), &json!({}));
        fleet.settle();
        fleet
    }

    pub(super) fn now(&self) -> Timestamp {
        Timestamp::from_second(self.second).unwrap()
    }

    pub(super) fn add_seed(&mut self, wave: usize) {
        let number = self.index.seeds.len();
        let seed =
            json!({"metadata": {"name": name(number), "labels": {"wave": wave.to_string()}}, "spec": {}});
        self.index.seeds.put(&name(number), serde_json::from_value::<Seed>(seed).unwrap());
        self.reach(number, true);
    }

    pub(super) fn edit_seed(&mut self, seed: usize, edit: impl FnOnce(&mut Seed)) {
        let mut edited = Seed::clone(self.index.seed(&name(seed)).unwrap());
        edit(&mut edited);
        self.index.seeds.put(&name(seed), edited);
    }

    pub(super) fn label(&mut self, seed: usize, key: &str, value: &str) {
        self.edit_seed(seed, |seed| {
            drop(seed.metadata.labels.get_or_insert_default().insert(key.into(), value.into()));
        });
    }

    pub(super) fn reach(&mut self, seed: usize, answers: bool) {
        let now = self.now();
        let verdict =
            if answers { Verdict::ready("Connected", "") } else { Verdict::stalled("Unreachable", "") };
        self.edit_seed(seed, |seed| {
            let conditions =
                condition::conditions(&verdict, &[(REACHABLE, &verdict)], seed.conditions(), None, now);
            seed.status.get_or_insert_default().conditions = conditions;
        });
    }

    pub(super) fn answers(&self, seed: usize) -> bool {
        verdicts::out_of_reach(self.index.seed(&name(seed)).unwrap()).is_none()
    }

    pub(super) fn edit_package(&mut self, edit: impl FnOnce(&mut PackageInfo)) {
        let entry = self.index.packages.entry("app".into()).or_insert_with(|| {
            Ok(Arc::new(PackageInfo::from(&sower_proto::Package::new(
                "app",
                sower_proto::PackageSpec::default(),
            ))))
        });
        edit(Arc::make_mut(entry.as_mut().unwrap()));
    }

    pub(super) fn publish(&mut self, revision: &str) {
        let info = RevisionInfo { package: "app".into(), takes_values: true, ..RevisionInfo::default() };
        self.index.revisions.insert(revision.into(), Ok(Arc::new(info)));
        self.edit_package(|package| package.revision = Ok(revision.into()));
    }

    pub(super) fn configure(&mut self, name: &str, labels: &Value, values: &Value) {
        let spec = json!({"seedSelector": {"matchLabels": labels}, "components": [{"package": "app", "values": values}]});
        let configuration = Configuration::new(name, serde_json::from_value(spec).unwrap());
        self.index.configurations.insert(name.into(), Ok(Arc::new(configuration)));
    }

    pub(super) fn rollout(&self) -> Option<&Rollout> {
        self.index.package("app")?.gate()?.rollout.as_ref()
    }

    /// Gives an order, lets the fleet settle, and gives the refusal if there was one.
    pub(super) fn order(&mut self, action: Action) -> Option<String> {
        self.give(action);
        self.settle();
        self.index.package("app").unwrap().gate().unwrap().last_order.clone().unwrap().refused
    }

    pub(super) fn give(&mut self, action: Action) {
        self.second += 1;
        let (rollout, passed) = match action {
            Action::UndoTo(_) => (self.asked.len().to_string(), 0),
            _ => self.rollout().map(|it| (it.identity(), it.passed)).unwrap(),
        };
        let order = Order { action, rollout, passed, at: self.now().to_string(), by: String::new() };
        self.edit_package(|package| {
            package
                .metadata
                .annotations
                .get_or_insert_default()
                .insert(names::ORDER_ANNOTATION.into(), json!(order).to_string());
        });
    }

    pub(super) fn on(&self, seed: usize) -> Option<&Arc<Installation>> {
        self.index.installations.on(&name(seed)).readable().next()
    }

    pub(super) fn store(&mut self, installation: Installation) {
        self.index.installations.set(&installation.spec.object_name(), Some(Ok(Arc::new(installation))));
    }

    fn update(&mut self, old: &Installation, spec: InstallationSpec) {
        let mut new = Installation { spec, ..old.clone() };
        *new.metadata.generation.get_or_insert(0) += 1;
        self.store(new);
    }

    /// The revision on `seed`, and the value `x` if it has one.
    pub(super) fn runs(&self, seed: usize) -> String {
        let Some(release) = self.on(seed).and_then(|it| it.spec.release.as_ref()) else { return "-".into() };
        release
            .values
            .0
            .get("x")
            .and_then(Value::as_str)
            .map_or_else(|| release.revision.clone(), |x| format!("{}:{x}", release.revision))
    }

    pub(super) fn all_run(&self) -> String {
        (0..self.index.seeds.len()).map(|seed| self.runs(seed)).collect::<Vec<_>>().join(" ")
    }

    pub(super) fn says(&self) -> &str {
        self.verdict.as_ref().map_or("", |it| &it.reason)
    }

    /// One pass of a seed's actor. Like those below, it returns whether it wrote anything.
    pub(super) fn plan(&mut self, seed: usize) -> bool {
        let plan = planner::plan(&crate::SeedInput::new(self.index.seed(&name(seed)).unwrap(), &self.index));
        let all = steps(&plan, self.index.installations.on(&name(seed)), self.now(), self.grace).now;
        let any = !all.is_empty();
        for step in all {
            match step {
                Step::Create(spec) => {
                    let mut new = Installation::new(&spec.object_name(), spec.clone());
                    new.metadata.creation_timestamp = Some(Time(self.now()));
                    self.update(&new, spec);
                }
                Step::Update(old, spec) => self.update(&old, spec),
                Step::Remove(old) | Step::RemoveFinalizer(old) => {
                    drop(self.index.installations.set(&old.spec.object_name(), None));
                }
            }
        }
        any
    }

    /// One pass of its installation actor.
    pub(super) fn deliver(&mut self, seed: usize) -> bool {
        let Some(old) = self.on(seed).filter(|_| self.answers(seed)).cloned() else { return false };
        let Some(release) = old.spec.release.as_ref().map(digest) else { return false };
        let (is_bad, mut new) = (self.runs(seed).contains("bad"), (*old).clone());
        let verdict = if is_bad {
            Verdict::reconciling("Progressing", "no pod is ready")
        } else {
            Verdict::ready("Installed", "")
        };
        let status = new.status.get_or_insert_default();
        status.conditions =
            condition::conditions(&verdict, &[], old.conditions(), old.metadata.generation, self.now());
        let since = old.healthy_since().cloned().unwrap_or(Time(self.now()));
        status.healthy = (!is_bad).then_some(HealthySince { release, since });
        let changed = new != *old;
        self.store(new);
        changed
    }

    /// What the Package's actor does before its gate.
    fn note_release(&mut self) {
        let package = self.index.package("app").unwrap();
        let (before, mut releases) =
            (self.asked.last().cloned().unwrap_or_default(), package.releases().to_vec());
        let present = Present::of("app", &before, &aggregates(&self.index));
        let (Some(present), Ok(revision)) = (present, &package.revision) else { return };
        if releases.first().is_none_or(|it| it.revision != *revision)
            || !before.changes(&present.asked, revision, &self.index).is_empty()
        {
            let entry = json!({"number": self.asked.len() + 1, "at": self.now(), "revision": revision, "outcome": "Progressing"});
            history::push(&mut releases, serde_json::from_value(entry).unwrap(), 20);
            self.asked.push(Asked::default());
        }
        let newest = self.asked.last_mut().unwrap();
        *newest = newest.with(&present.asked);
        present.add_origins(&mut releases[0].origins);
        self.edit_package(|package| package.status.get_or_insert_default().releases = releases);
    }

    /// One pass of the gate, which is killed once it has made `writes`.
    pub(super) fn gate(&mut self, writes: usize) -> bool {
        self.note_release();
        let package = self.index.package("app").unwrap();
        let clock = Clock {
            now: self.now(),
            started: Timestamp::from_second(self.started).unwrap(),
            grace: self.grace,
        };
        let fleet = aggregates(&self.index);
        let target = crate::gate::target(package)
            .map(|it| Target { release: it.clone(), asked: self.asked[it.number - 1].clone() });
        let [(decision, releases), one_by_one] = [&fleet, &fleet.ungrouped()].map(|fleet| {
            let mut decision = decide("app", package, fleet, target.as_ref(), clock, &self.denials);
            decision.moves.sort_by_key(|(_, spec)| spec.object_name());
            let releases = history::conclude(package, &decision.status, fleet.using("app"), self.now());
            (decision, releases)
        });
        assert_eq!((&decision, &releases), (&one_by_one.0, &one_by_one.1), "groups must change no decision");
        let any =
            package.gate().cloned().unwrap_or_default() != decision.status || !decision.moves.is_empty();
        let Some(left) = writes.checked_sub(1) else { return any };
        self.denials.clear_if_done(&decision);
        let conditions = decision
            .verdict
            .iter()
            .flat_map(|verdict| condition::conditions(verdict, &[], &[], None, self.now()))
            .collect();
        self.verdict = decision.verdict;
        self.edit_package(|package| {
            package.status = Some(sower_proto::PackageStatus {
                gate: decision.status,
                releases,
                conditions,
                ..package.status.take().unwrap_or_default()
            });
        });
        for (old, spec) in decision.moves.into_iter().take(left) {
            if self.protected.contains(&spec.seed_name) {
                self.denials.insert(&spec, self.now(), "it is protected".to_owned());
                continue;
            }
            self.denials.remove(&spec);
            let seed = spec.seed_name[1..].parse().unwrap();
            let is_given = spec.trial.is_some() && spec.release != old.spec.release;
            self.update(&old, spec);
            if is_given {
                self.given.push((seed, self.runs(seed)));
            }
        }
        any
    }

    /// Runs every actor until none writes. No time passes.
    pub(super) fn settle(&mut self) {
        for _ in 0..200 {
            let mut any = false;
            for seed in 0..self.index.seeds.len() {
                any |= self.plan(seed) | self.deliver(seed);
            }
            if !(any | self.gate(usize::MAX)) {
                return;
            }
        }
        panic!("the fleet does not come to rest: {:?}", self.verdict);
    }

    pub(super) fn wait(&mut self, seconds: i64) {
        self.settle();
        self.second += seconds;
        self.settle();
    }
}
