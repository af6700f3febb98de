//! A hub in memory, with the passes of its actors. Each write is checked before it is made.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use fastrand::Rng;
use jiff::Timestamp;
use sower_proto::{
    Action, Approval, HealthySince, Installation, InstallationSpec, InstallationStatus, Order, PackageStatus,
    Reported, Standstill, Time,
    condition::{self, Phase, REQUIRED, Verdict},
    digest, names,
};

use super::{
    intent::{Intent, Life, PACKAGES, SECOND_WAVE, SEEDS, is_bad},
    objects::{HOME, Writer, seed_name},
    rules::{self, Broken, Rule},
};
use crate::{
    Aggregates, Index, PackageInfo, Plans, Step, StoreExt,
    gate::{self, Clock},
    rename, steps,
};

pub(super) const GRACE: i64 = 60;

pub(super) struct Hub {
    pub(super) intent: Intent,
    pub(super) index: Index,
    plans: Plans,
    aggregates: Aggregates,
    /// By Package. One that cannot be read has its status back once it can.
    statuses: [PackageStatus; PACKAGES.len()],
    pub(super) second: i64,
    pub(super) writes: usize,
    /// Each a second, a Package and a seed: the removals that nobody has confirmed.
    pub(super) approvals: Vec<(i64, usize, String)>,
    /// By Installation: the second at which it last lost its reasons.
    pub(super) unwanted_since: BTreeMap<String, i64>,
    /// Each a Package and a version that has been healthy on a seed of the first wave.
    pub(super) proved: BTreeSet<(usize, u32)>,
    /// Whether somebody gives each order that a Package asks for.
    pub(super) is_hurried: bool,
    pub(super) log: Vec<String>,
    sabotage: Option<Rule>,
}

/// The number of the Package that `spec` is of.
pub(super) fn package_of(spec: &InstallationSpec) -> usize {
    PACKAGES.iter().position(|name| *name == spec.name).unwrap()
}

pub(super) fn version_of(spec: &InstallationSpec) -> Option<u32> {
    spec.release.as_ref()?.revision.rsplit('-').next()?.parse().ok()
}

impl Hub {
    pub(super) fn new(random: &mut Rng, sabotage: Option<Rule>) -> Self {
        let (plans, statuses, second, writes, approvals, unwanted_since, proved, is_hurried) =
            Default::default();
        let (intent, index, aggregates) = (Intent::new(random), Index::new(HOME), Aggregates::empty(HOME));
        let log = vec![format!("{intent:?}")];
        let mut hub = Self {
            intent,
            index,
            plans,
            aggregates,
            statuses,
            second,
            writes,
            approvals,
            unwanted_since,
            proved,
            is_hurried,
            log,
            sabotage,
        };
        hub.apply_intent();
        hub
    }

    fn now(&self) -> Timestamp {
        Timestamp::from_second(self.second).unwrap()
    }

    fn lies(&self, rule: Rule) -> bool {
        self.sabotage == Some(rule)
    }

    fn grace(&self) -> Duration {
        Duration::from_secs(if self.lies(Rule::Grace) { 0 } else { GRACE.unsigned_abs() })
    }

    fn apply_intent(&mut self) {
        Writer { intent: &self.intent, now: self.now(), index: &mut self.index, sabotage: self.sabotage }
            .write();
        (0..PACKAGES.len()).for_each(|package| self.edit_package(package, |_| {}));
        self.plans.invalidate_all();
    }

    fn edit_package(&mut self, package: usize, edit: impl FnOnce(&mut PackageInfo)) {
        let Some(Ok(info)) = self.index.packages.get_mut(PACKAGES[package]) else { return };
        let mut edited = PackageInfo { status: Some(self.statuses[package].clone()), ..(**info).clone() };
        edit(&mut edited);
        if !edited.plans_like(info) {
            self.plans.invalidate_all();
        }
        *info = edited.into();
    }

    pub(super) fn on(&self, seed: usize) -> Vec<Arc<Installation>> {
        self.index.installations.on(&seed_name(seed)).readable().cloned().collect()
    }

    fn store(&mut self, name: &str, seed: &str, installation: Option<Installation>) {
        self.index.installations.set(name, installation.map(|it| Ok(it.into())));
        self.plans.invalidate(seed, &self.index);
        self.writes += 1;
    }

    fn put(&mut self, installation: Installation) {
        self.store(
            &installation.spec.object_name(),
            &installation.spec.seed_name.clone(),
            Some(installation),
        );
    }

    fn update(&mut self, by: &str, present: &Installation, spec: InstallationSpec) {
        let (reasons, pending) = (spec.reasons.len(), spec.pending.as_ref().map(|it| &it.release.revision));
        let (seed, name, runs, removal) = (&spec.seed_name, &spec.name, version_of(&spec), spec.removal);
        self.log.push(format!(
            "  {by}: {seed} {name} at {runs:?}, {pending:?} pending, {reasons} reasons, removal {removal:?}"
        ));
        if spec.reasons.is_empty() && !present.spec.reasons.is_empty() {
            self.unwanted_since.insert(spec.object_name(), self.second);
        }
        let mut new = Installation { spec, ..present.clone() };
        *new.metadata.generation.get_or_insert(0) += 1;
        self.put(new);
    }

    /// A user's change, or a record that is found to be ahead of the hub.
    pub(super) fn change(&mut self, random: &mut Rng) {
        if let Some(found) = random.choice(self.on(0)).filter(|_| random.u8(..8) == 0) {
            self.log.push(format!("the hub is behind {}", found.spec.name));
            let mut behind = (*found).clone();
            behind.status.get_or_insert_default().standstill = Some(Standstill::default());
            if self.lies(Rule::HubBehindHolds) {
                behind.metadata.annotations =
                    Some([(names::CONFIRMED_ANNOTATION.to_owned(), String::new())].into());
            }
            return self.put(behind);
        }
        self.log.push(self.intent.change(random));
        self.apply_intent();
    }

    pub(super) fn wait(&mut self, seconds: i64) {
        self.second += seconds;
        self.log.push(format!("second {}", self.second));
    }

    /// As `sower confirm`.
    pub(super) fn confirm(&mut self, package: usize) {
        let all = self.index.installations.using(PACKAGES[package]);
        let held: Vec<_> =
            all.filter(|it| it.spec.removal == Some(Approval::Held)).map(|it| (**it).clone()).collect();
        for mut installation in held {
            self.log.push(format!("confirmed {} {}", installation.spec.seed_name, installation.spec.name));
            let generation = installation.metadata.generation.unwrap_or_default().to_string();
            installation.metadata.annotations =
                Some([(names::REMOVE_ANNOTATION.to_owned(), generation)].into());
            self.put(installation);
        }
    }

    /// It is killed once it has made so many `writes`.
    pub(super) fn seed_pass(&mut self, number: usize, writes: usize) -> Result<(), Broken> {
        let Some(seed) = self.index.seed(&seed_name(number)).cloned() else { return Ok(()) };
        let mut plan = self.plans.of(&seed, &self.index);
        // A first release rests on other seeds, whose changes have not made this plan anew.
        if plan.reads_fleet {
            plan = Plans::default().of(&seed, &self.index);
        }
        let present = self.index.installations.on(&seed_name(number));
        let is_renamed = rename::successor(&seed, self.index.seeds.readable().map(|it| &**it)).is_some();
        if is_renamed || (seed.is_leaving() && present.is_empty()) {
            // Those of a renamed Seed leave the hub, and stay on the cluster.
            for name in present.keys().take(writes).cloned().collect::<Vec<_>>() {
                self.store(&name, &seed_name(number), None);
            }
            if self.on(number).is_empty() && self.intent.shoots.iter().all(|it| it.spec != Some(number)) {
                self.log.push(format!("  s{number} is gone"));
                (self.intent.seeds[number].life, self.writes) = (Life::Gone, self.writes + 1);
                self.apply_intent();
            }
            return Ok(());
        }
        for step in steps(&plan, present, self.now(), self.grace()).now.into_iter().take(writes) {
            // A removal is planned once more from live reads, and those list the hub's objects of each rule.
            let unlisted = self.intent.rule.spec.as_mut().filter(|rule| !rule.reads_seeds && !rule.is_listed);
            if let (Step::Remove(_), Some(rule)) = (&step, unlisted) {
                (rule.is_listed, self.writes) = (true, self.writes + 1);
                self.log.push("  the rule's objects are listed".to_owned());
                self.apply_intent();
                return Ok(());
            }
            rules::of_step(self, number, &step)?;
            match step {
                Step::Create(spec) => {
                    let mut new = Installation::new(&spec.object_name(), spec.clone());
                    new.metadata.creation_timestamp = Some(Time(self.now()));
                    self.update("made", &new, spec);
                }
                Step::Update(present, spec) => self.update("planned", &present, spec),
                Step::Remove(_) if self.lies(Rule::Converges) || !self.intent.seeds[number].answers => {}
                Step::Remove(present) | Step::RemoveFinalizer(present) => {
                    self.log.push(format!("  removed {} {}", present.spec.seed_name, present.spec.name));
                    self.store(&present.spec.object_name(), &present.spec.seed_name, None);
                }
            }
        }
        Ok(())
    }

    /// The passes of the seed's installation actors. No extension or module is in use.
    pub(super) fn deliver(&mut self, seed: usize) {
        let own = &mut self.intent.seeds[seed];
        if own.answers && !std::mem::replace(&mut own.is_reached, true) {
            self.log.push(format!("  s{seed} is reached"));
            self.writes += 1;
            self.apply_intent();
        }
        for present in
            self.on(seed).into_iter().filter(|_| self.intent.seeds[seed].answers).collect::<Vec<_>>()
        {
            let (Some(release), Some(version)) = (&present.spec.release, version_of(&present.spec)) else {
                continue;
            };
            let verdict = match present.last_standstill() {
                Some(_) => crate::verdicts::hub_behind(&present.spec),
                None if is_bad(version) => Verdict::reconciling("Progressing", "no pod is ready"),
                None => Verdict::ready("Installed", ""),
            };
            if seed < SECOND_WAVE && verdict.phase == Phase::Ready {
                self.proved.insert((package_of(&present.spec), version));
            }
            let (parts, generation) =
                ([(REQUIRED, &Verdict::reconciling("NotInUse", ""))], present.metadata.generation);
            let since = || present.healthy_since().cloned().unwrap_or(Time(self.now()));
            let status = Some(InstallationStatus {
                conditions: condition::conditions(
                    &verdict,
                    &parts,
                    present.conditions(),
                    generation,
                    self.now(),
                ),
                healthy: (verdict.phase == Phase::Ready)
                    .then(|| HealthySince { release: digest(release), since: since() }),
                cluster_id: self
                    .index
                    .seed(&seed_name(seed))
                    .and_then(|it| it.cluster_id())
                    .map(str::to_owned),
                applied_revision: Some(release.revision.clone()),
                standstill: present.last_standstill().cloned(),
                trace_id: self.lies(Rule::Rests).then(|| self.second.to_string()),
                ..InstallationStatus::default()
            });
            if status != present.status {
                self.put(Installation { status, ..(*present).clone() });
            }
        }
    }

    /// It is killed once it has made so many `writes`, of which the Package's status is the first.
    pub(super) fn gate_pass(&mut self, number: usize, writes: usize) -> Result<(), Broken> {
        let (name, Some(moves)) = (PACKAGES[number], writes.checked_sub(1)) else { return Ok(()) };
        let Some(mut package) = self.index.package(name).cloned() else { return Ok(()) };
        if self.lies(Rule::RejectedStaysOut) && !package.rejected().is_empty() {
            Arc::make_mut(&mut package).status = None;
        }
        self.aggregates.follow(&self.index, &self.plans).for_each(drop);
        let clock = Clock { now: self.now(), started: Timestamp::UNIX_EPOCH, grace: self.grace() };
        let decision = gate::decide(name, &package, &self.aggregates, None, clock, &gate::Denials::default());
        for (present, spec) in &decision.moves {
            rules::of_move(self, number, &decision, present, spec)?;
        }
        if self.statuses[number].gate != decision.status {
            let rollout = decision.status.rollout.as_ref().map(|it| (it.state, it.passed));
            self.log.push(format!(
                "  gate of {name}: {rollout:?}, {:?}",
                decision.verdict.as_ref().map(|it| &it.message)
            ));
            (self.statuses[number].gate, self.writes) = (decision.status.clone(), self.writes + 1);
            self.edit_package(number, |_| {});
        }
        for (present, spec) in decision.moves.into_iter().take(moves) {
            if present.spec.removal.is_none() && spec.removal == Some(Approval::Approved) {
                self.approvals.push((self.second, number, spec.seed_name.clone()));
            }
            self.update("moved", &present, spec);
        }
        let advised = decision.verdict.and_then(|it| match &*it.reason {
            "WaveEmpty" => Some(Action::Promote),
            "RolledBack" if it.message.contains("--retry") => Some(Action::Retry),
            _ => None,
        });
        if let Some((rollout, action)) = decision.status.rollout.zip(advised).filter(|_| self.is_hurried) {
            let (at, by) = (self.writes.to_string(), String::new());
            let order = Order { action, rollout: rollout.identity(), passed: rollout.passed, at, by };
            let annotations = [(names::ORDER_ANNOTATION.to_owned(), serde_json::to_string(&order).unwrap())];
            self.edit_package(number, |package| package.metadata.annotations = Some(annotations.into()));
            self.writes += 1;
        }
        Ok(())
    }

    /// Runs every actor until none writes. No time passes.
    pub(super) fn settle(&mut self) -> Result<(), Broken> {
        for _ in 0..100 {
            let before = self.writes;
            for seed in 0..SEEDS {
                self.seed_pass(seed, usize::MAX)?;
                self.deliver(seed);
            }
            (0..PACKAGES.len()).try_for_each(|package| self.gate_pass(package, usize::MAX))?;
            if self.writes == before {
                return Ok(());
            }
        }
        Rule::Rests.check(false, || "the writes do not end".to_owned())
    }

    /// Ends all faults, gives every confirmation that is asked for, and lets all waits run out.
    pub(super) fn heal(&mut self, random: &mut Rng) -> Result<(), Broken> {
        self.log.push("all is healed".to_owned());
        // A new version begins its rollout anew, which would hide one that is stuck.
        self.intent.heal(std::array::from_fn(|_| random.bool()));
        self.apply_intent();
        self.is_hurried = true;
        for behind in self.on(0).into_iter().filter(|it| it.last_standstill().is_some()) {
            let mut confirmed = (*behind).clone();
            confirmed.status.get_or_insert_default().standstill = None;
            self.put(confirmed);
        }
        for _ in 0..3 {
            self.settle()?;
            (0..PACKAGES.len()).for_each(|package| self.confirm(package));
            self.wait(2 * GRACE);
        }
        self.settle()
    }
}
