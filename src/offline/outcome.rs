//! What planning every seed comes to.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use sower_deliver::Action;
use sower_plan::{Aggregates, Index, Modules, Plan, Plans, StoreExt, gate, summary};
use sower_proto::{
    Approval, Assignment, ConditionReason, DemandRule, InstallationSpec, Placement, Reason, Reported,
    condition::{Phase, Verdict},
};

use super::takeover::Adoption;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Outcome {
    /// Those that the hub lacks.
    pub(crate) new_seeds: Vec<String>,
    pub(crate) policies: Vec<PolicyChange>,
    pub(crate) installations: Vec<Planned>,
    pub(crate) problems: Vec<Problem>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Planned {
    #[serde(flatten)]
    pub(crate) spec: InstallationSpec,
    pub(crate) action: Action,
    /// Why one that nothing wants is kept, or is not deleted at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) held_by: Option<String>,
    /// The Helm hooks that would run, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) hooks: Vec<String>,
    /// What would become of its objects, if that was asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) objects: Option<Vec<Changed>>,
    /// Whether its release is among the problems already.
    #[serde(skip)]
    pub(crate) is_refused: bool,
    /// If it may adopt, and a diff was asked for.
    #[serde(skip)]
    pub(crate) adoption: Option<Adoption>,
}

/// A change to how an object's add-ons are rolled out, removed or granted.
#[derive(Clone, Serialize)]
pub(crate) struct PolicyChange {
    #[serde(flatten)]
    pub(crate) of: Reason,
    pub(crate) field: String,
    pub(crate) message: String,
}

/// One object on a seed.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Changed {
    pub(crate) object: String,
    pub(crate) action: Action,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) note: Option<String>,
    /// A unified diff of its YAML, with Secret values masked.
    pub(crate) diff: String,
}

impl Planned {
    fn new(spec: InstallationSpec, action: Action, held_by: Option<String>) -> Self {
        Self { spec, action, held_by, hooks: Vec::new(), objects: None, is_refused: false, adoption: None }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Problem {
    #[serde(flatten)]
    pub(crate) of: Reason,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) seed_name: Option<String>,
    pub(crate) reason: String,
    pub(crate) message: String,
}

impl Outcome {
    pub(crate) fn of(index: &Index) -> Self {
        let (mut outcome, plans) = (Self::default(), &Plans::default());
        let fleet = &Aggregates::of(index, plans);
        for (name, seed) in index.seeds.readable_by_key() {
            outcome.add_seed(name, (*plans.of(seed, index)).clone(), index);
        }
        for stray in index
            .installations
            .all()
            .filter(|installation| !index.seeds.contains_key(&installation.spec.seed_name))
        {
            let held_by = Some(format!("there is no Seed {}", stray.spec.seed_name));
            outcome.installations.push(Planned::new(stray.spec.clone(), Action::Keep, held_by));
        }
        outcome.add_brakes(index);
        // These hold without any seed.
        for (name, package) in &index.packages {
            let unsound =
                package.iter().filter(|it| !it.is_deleting()).filter_map(|it| it.revision.clone().err());
            unsound.for_each(|why| outcome.add_problem(Reason::new("Package", name), None, why));
        }
        let registrations = index.registrations.iter().flat_map(|(name, entry)| {
            entry.iter().map(|registration| {
                (Reason::new(Reason::REGISTRATION, name), summary::registration(registration, fleet).0)
            })
        });
        let configurations = index.configurations.iter().flat_map(|(name, entry)| {
            entry.iter().map(|configuration| {
                (Reason::new("Configuration", name), summary::configuration(configuration, fleet).0)
            })
        });
        let consumers = index.consumers.all().flat_map(|(id, entry)| {
            entry.iter().map(|consumer| (id.clone(), summary::consumer(id, consumer, index).overall))
        });
        let templates = index.templates.iter().flat_map(|(name, entry)| {
            entry
                .iter()
                .map(|template| (Reason::new(Modules::TEMPLATE, name), summary::template(template, fleet).0))
        });
        let sets = index.sets.all().iter().flat_map(|(name, entry)| {
            entry.iter().map(|set| (Reason::new(Modules::SET, name), summary::set(set, index, plans).0))
        });
        let placements = index.placements.readable().filter_map(|placement| {
            Some((Reason::of::<Placement>(&placement.metadata), placement.verdict()?))
        });
        let assignments = index.assignments.readable().map(|assignment| {
            (Reason::of::<Assignment>(&assignment.metadata), summary::assignment(assignment, fleet).0)
        });
        let rules = index.rules.all.readable_by_key().flat_map(|(name, rule)| {
            let said = summary::rule(rule, fleet).into_iter().flat_map(|it| [it.overall, it.served]);
            said.map(|verdict| (Reason::new(DemandRule::KIND, name), verdict))
        });
        let all =
            registrations.chain(rules).chain(configurations).chain(consumers).chain(templates).chain(sets);
        for (of, verdict) in all.chain(placements).chain(assignments) {
            let is_said = |problem: &Problem| problem.of == of && problem.reason == verdict.reason;
            if verdict.phase == Phase::Stalled && !outcome.problems.iter().any(is_said) {
                outcome.add_problem(of, None, verdict);
            }
        }
        outcome
    }

    fn add_seed(&mut self, seed: &str, mut plan: Plan, index: &Index) {
        for problem in std::mem::take(&mut plan.problems) {
            self.add_problem(problem.of, Some(seed), problem.verdict);
        }
        let staying = staying(&plan, index);
        for (name, spec) in plan.installations {
            let (present, hold) = (index.installations.get(&name), plan.holds.remove(&name));
            let held_by = hold
                .as_ref()
                .filter(|_| spec.is_unwanted() && staying.contains(&name))
                .map(|it| it.message.clone());
            if let Some(hold) = hold.filter(|hold| hold.phase == Phase::Stalled) {
                self.add_problem(Reason::new("Installation", &name), Some(seed), hold);
            }
            let action = match present {
                None => Action::Create,
                Some(_)
                    if (spec.orphan && held_by.is_none())
                        || index.seed(seed).is_some_and(|it| it.orphans()) =>
                {
                    Action::Orphan
                }
                Some(_) if spec.is_unwanted() && held_by.is_none() => Action::Delete,
                Some(present) if spec.is_unwanted() || present.spec == spec => Action::Keep,
                Some(_) => Action::Update,
            };
            self.installations.push(Planned::new(spec, action, held_by));
        }
    }

    /// They get nothing. Without a hub it is not known which have reached it before, so this is for a live plan alone.
    pub(crate) fn refuse_seeds_without_a_cluster(&mut self, index: &Index) {
        for (name, why) in index
            .seeds
            .iter()
            .filter_map(|(name, entry)| Some((name, summary::no_cluster(entry.as_ref().ok()?)?)))
        {
            self.installations.retain(|planned| planned.spec.seed_name != *name);
            self.add_problem(Reason::new("Seed", name), Some(name), why);
        }
    }

    /// Marks the deletions that would wait for `sower confirm`.
    fn add_brakes(&mut self, index: &Index) {
        let is_gated = |planned: &Planned| {
            gate::needs_approval(&planned.spec)
                && index.seed(&planned.spec.seed_name).is_some_and(|it| !it.orphans())
        };
        let (mut losing, mut totals) = (BTreeMap::<_, BTreeSet<_>>::new(), BTreeMap::new());
        for it in self.installations.iter().filter(|planned| is_gated(planned)) {
            losing
                .entry(it.spec.package().unwrap_or_default().to_owned())
                .or_default()
                .insert(it.spec.subject().to_owned());
        }
        for it in self
            .installations
            .iter_mut()
            .filter(|planned| planned.action == Action::Delete && is_gated(planned))
        {
            let package = it.spec.package().unwrap_or_default();
            let removal = index.package(package).map(|it| it.removal()).unwrap_or_default();
            let total = *totals.entry(package.to_owned()).or_insert_with(|| {
                let having = index
                    .installations
                    .using(package)
                    .filter(|installation| installation.spec.package() == Some(package));
                having.map(|it| it.spec.subject()).collect::<BTreeSet<_>>().len()
            });
            let is_held = it.spec.removal.is_some() || removal.holds(losing[package].len(), total);
            let held = InstallationSpec { removal: is_held.then_some(Approval::Held), ..it.spec.clone() };
            it.held_by = gate::held(&held).map(|it| it.message);
        }
    }

    pub(crate) fn add_problem(
        &mut self,
        of: Reason,
        seed: Option<&str>,
        Verdict { reason, message, .. }: Verdict,
    ) {
        self.problems.push(Problem { of, seed_name: seed.map(str::to_owned), reason, message });
    }
}

/// The Installations that are wanted, or held for good. What is held only by what goes too, goes after it.
fn staying(plan: &Plan, index: &Index) -> BTreeSet<String> {
    let needs = |spec: &InstallationSpec, name: &String| {
        spec.release.iter().any(|release| release.depends_on.contains(name))
    };
    // A consumer's objects are what keeps its extension in use.
    let going = || {
        plan.installations
            .values()
            .filter(|spec| spec.is_unwanted() && spec.consumer.is_some() && !spec.retain)
    };
    let mut staying = BTreeSet::new();
    loop {
        let stays =
            |(name, spec): &(&String, &InstallationSpec)| match plan.holds.get(*name).map(Verdict::code) {
                _ if spec.is_wanted() => true,
                Some(ConditionReason::Required) => {
                    let is_in_use = index
                        .installations
                        .get(name)
                        .is_some_and(|installation| summary::in_use(installation).is_some());
                    (is_in_use && !going().any(|other| needs(other, &spec.name)))
                        || staying.iter().any(|key| needs(&plan.installations[key], &spec.name))
                }
                reason => matches!(
                    reason,
                    Some(
                        ConditionReason::MayBeWanted | ConditionReason::Renamed | ConditionReason::HubBehind
                    )
                ),
            };
        let now: BTreeSet<String> = plan.installations.iter().filter(stays).map(|it| it.0.clone()).collect();
        if now == staying {
            return now;
        }
        staying = now;
    }
}
