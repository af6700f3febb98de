//! The links of one explanation.

use std::sync::Arc;

use jiff::Timestamp;
use sower_proto::{
    ConditionReason, Installation, InstallationSpec, MetaExt, Override, Reason, Reported, Seed,
    condition::{self, APPLIED, HEALTHY, Phase, SNAPSHOTTED, Verdict},
    ready, reconciling,
};

use super::{ChainLink, Explanation, State};
use crate::{
    Index, Plan, Problem, Rationale, Unreadable, gate,
    overrides::{self, SeedOverride},
    resolve,
    store::StoreExt,
    verdicts,
    versions::{Running, Unknown},
};

/// Tells of what is for `seed` on the seed `on`, which is that one or its host.
pub(super) struct Explainer<'a> {
    pub(super) seed: &'a Seed,
    pub(super) on: &'a Seed,
    pub(super) plan: Arc<Plan>,
    pub(super) rationales: &'a [Rationale],
    pub(super) index: &'a Index,
    pub(super) now: Timestamp,
}

fn unwanted(subject: &impl ToString, message: &str) -> ChainLink {
    ChainLink { state: State::Unwanted, ..ChainLink::new("source", subject, ready!(NotWanted, "{message}")) }
}

fn overridden(entry: &Override, seed: &Seed, index: &Index) -> ChainLink {
    let verdict = Verdict::ready(
        if entry.skip { ConditionReason::Skipped } else { ConditionReason::Overridden },
        format!("the Seed's override {}", overrides::describe(entry, index)),
    );
    let link = ChainLink::new("override", &Reason::of::<Seed>(&seed.metadata), verdict);
    if entry.skip { ChainLink { state: State::Unwanted, ..link } } else { link }
}

fn conclusion(chain: &[ChainLink]) -> Option<ChainLink> {
    // What Git or the Package cannot bring is said by the link that it holds up, if it holds up any.
    let is_served =
        chain.iter().any(|link| link.stage == "package" && link.reason == ConditionReason::Snapshotted);
    let counts = |link: &&ChainLink| !(is_served && ["repository", "package"].contains(&link.stage));
    let first = |state| chain.iter().filter(counts).find(|link| link.state == state);
    // No other wait ends during a pause.
    first(State::Stalled)
        .or(first(State::Unknown).filter(|link| link.stage == "seed"))
        .or(chain.iter().rfind(|link| link.reason == ConditionReason::Paused))
        .or(first(State::Waiting))
        .or(first(State::Unknown))
        .cloned()
}

/// The explanation of an Installation that no plan has, as it cannot be read.
fn unreadable(name: &str, why: &Unreadable) -> Explanation {
    let conclusion = ChainLink::new("applied", &format!("Installation {name}"), why.verdict());
    let (chain, installation) = (vec![conclusion.clone()], Some(name.to_owned()));
    Explanation {
        name: name.to_owned(),
        package: String::new(),
        namespace: None,
        installation,
        version: None,
        running: None,
        trace_id: None,
        conclusion,
        chain,
    }
}

impl Explainer<'_> {
    pub(super) fn installed(&self) -> Vec<Explanation> {
        let is_meant = |spec: &InstallationSpec| {
            self.on.metadata.name == self.seed.metadata.name || spec.guest == self.seed.metadata.name
        };
        let present = self.index.installations.on(self.on.metadata.name());
        let present = present.iter().filter(|_| self.on.metadata.name == self.seed.metadata.name);
        self.plan
            .installations
            .iter()
            .filter(|(_, spec)| is_meant(spec))
            .map(|(name, spec)| self.explanation(name, spec))
            .chain(present.filter_map(|(name, entry)| Some(unreadable(name, entry.as_ref().err()?))))
            .collect()
    }

    fn explanation(&self, name: &str, spec: &InstallationSpec) -> Explanation {
        let (present, plan) = (self.index.installations.get(name), &*self.plan);
        let mut chain = self.sources(name, spec);
        chain.extend(self.repositories(spec));
        chain.extend(self.package(spec));
        chain.extend(self.seed_override(spec));
        let gated = present
            .and_then(|installation| gate::explain(installation, self.on, plan, self.index, self.now))
            .or(plan.gated.get(name).cloned());
        chain.extend(gated.map(|verdict| ChainLink::new("gate", &"rollout", verdict)));
        chain.extend(match (plan.holds.get(name).cloned(), spec.is_unwanted()) {
            (hold, true) => {
                Some(ChainLink::new("removal", &"removal", hold.unwrap_or_else(|| going(spec, present))))
            }
            // It holds up only a release that has yet to be applied.
            (hold, false) => hold
                .filter(|_| present.is_none_or(|it| it.healthy_since().is_none()))
                .map(|verdict| ChainLink::new("order", &"dependsOn", verdict)),
        });

        let running = present.filter(|it| it.spec.package().is_some()).map(|it| Running::of(it, self.index));
        let unknown = Unknown::of(self.on).filter(|_| present.is_some_and(|it| it.status.is_some()));
        chain.push(match unknown.as_ref().filter(|it| it.reason != ConditionReason::Paused) {
            Some(unknown) => ChainLink { state: State::Unknown, message: unknown.words(), ..self.reach() },
            None => self.reach(),
        });
        chain.extend(delivery(name, spec, present).into_iter().map(|link| match &unknown {
            Some(unknown) => last_seen(link, unknown),
            None => link,
        }));
        // The release that is asked for must not read as if it ran.
        let gate =
            chain.iter().find(|link| link.stage == "gate" && link.state != State::Ready).map(|it| it.state);
        let package = chain.iter_mut().find(|link| link.stage == "package" && link.state == State::Ready);
        if let Some((state, link)) = gate.zip(package) {
            link.state = state;
        }
        Explanation {
            name: spec.name.clone(),
            package: spec.wanted().map(|it| it.package.clone()).unwrap_or_default(),
            namespace: Some(spec.namespace.clone()),
            installation: Some(name.to_owned()),
            version: present.and_then(|installation| self.index.version_run_by(installation)),
            running,
            trace_id: present.and_then(|installation| installation.status.as_ref()?.trace_id.clone()),
            conclusion: conclusion(&chain).unwrap_or_else(|| {
                let verdict = match spec.is_unwanted() {
                    true => reconciling!(Removing, "it is being uninstalled"),
                    false if let Some(it) = present.filter(|it| it.is_ejected()) => {
                        verdicts::installation(it)
                    }
                    false => {
                        let seed_override = chain.iter().find(|link| link.stage == "override");
                        let seed_override =
                            seed_override.map(|link| format!("; {}", link.message)).unwrap_or_default();
                        ready!(Installed, "it is installed and healthy{seed_override}")
                    }
                };
                ChainLink::new("healthy", &name, verdict)
            }),
            chain,
        }
    }

    fn sources(&self, name: &str, spec: &InstallationSpec) -> Vec<ChainLink> {
        let is_own = spec.subject() == self.seed.metadata.name();
        let rationales = || self.rationales.iter().filter(|rationale| rationale.name == spec.name && is_own);
        let mut links = Vec::new();
        for reason in &spec.reasons {
            let why = match (
                rationales()
                    .filter(|rationale| rationale.of == *reason)
                    .min_by_key(|it| it.why.is_err())
                    .map(|it| &it.why),
                &spec.guest,
            ) {
                (Some(Ok(why)), _) => why.clone(),
                (Some(Err(why)), _) => format!("it keeps the add-on for now, though {why}"),
                (None, Some(guest)) => format!("it wants it for the hosted Seed {guest}"),
                (None, None) if self.plan.unsure.contains(reason) && self.plan.held_over.contains(name) => {
                    "it keeps the add-on until it can say what it wants".to_owned()
                }
                (None, None) => "it asks for it".to_owned(),
            };
            links.push(ChainLink::new("source", reason, ready!(Wanted, "{why}")));
            // A fault in another of its add-ons is not this one's.
            let problems = self.problems(reason, spec.guest.as_deref());
            links.extend(problems.filter(|link| {
                self.plan.held_over.contains(name) || link.reason == ConditionReason::Overruled
            }));
        }
        if spec.is_unwanted() {
            links.extend(
                rationales()
                    .filter_map(|rationale| Some(unwanted(&rationale.of, rationale.why.as_ref().err()?))),
            );
        }
        if links.is_empty() && !self.plan.passed_over.contains(name) {
            let why = if self.seed.is_leaving() {
                "the Seed is being deleted, or is detached"
            } else {
                "no source names it any more"
            };
            links.push(unwanted(&"sources", why));
        }
        links
    }

    fn problems<'a>(
        &'a self,
        of: &'a Reason,
        guest: Option<&'a str>,
    ) -> impl Iterator<Item = ChainLink> + 'a {
        self.plan
            .problems_of(of, guest)
            .map(move |problem| ChainLink::new("source", of, problem.verdict.clone()))
    }

    fn repositories(&self, spec: &InstallationSpec) -> Vec<ChainLink> {
        let package =
            spec.wanted().filter(|_| spec.is_wanted()).and_then(|it| self.index.package(&it.package));
        let link = |name: &String| {
            let verdict = self.index.repositories.read(name)?.verdict().unwrap_or_else(Verdict::unseen);
            Some(ChainLink::new("repository", &format!("Repository {name}"), verdict))
        };
        package.iter().flat_map(|it| &it.repositories).filter_map(link).collect()
    }

    fn package(&self, spec: &InstallationSpec) -> Option<ChainLink> {
        let release = spec.wanted().filter(|release| release.is_package() && spec.is_wanted())?;
        let status = self.index.package(&release.package).and_then(|it| it.status.as_ref());
        let holds = status
            .and_then(|status| condition::find(&status.conditions, SNAPSHOTTED))
            .map(|condition| format!(": {}", condition.message));
        if spec.pinned
            && spec.pending.is_none()
            && resolve::revision(&release.package, self.index)
                .is_ok_and(|newest| *newest.0 != release.revision)
        {
            let verdict =
                ready!(Snapshotted, "pinned to {}, which is not its newest", self.index.known_as(release));
            return Some(ChainLink::new("package", &format!("Package {}", release.package), verdict));
        }
        let verdict = resolve::revision(&release.package, self.index).map(|(newest, _)| {
            match *newest == release.revision {
                false if release.content.is_some() && !self.plan.held_over.contains(&spec.object_name()) => {
                    ready!(
                        Snapshotted,
                        "asks for {}; the newest revision, {newest}, has the same for this seed",
                        self.index.known_as(release)
                    )
                }
                _ => ready!(
                    Snapshotted,
                    "asks for {}{}",
                    self.index.revision_known_as(newest),
                    holds.unwrap_or_default()
                ),
            }
        });
        Some(ChainLink::new(
            "package",
            &format!("Package {}", release.package),
            verdict.unwrap_or_else(|it| it),
        ))
    }

    fn seed_override(&self, spec: &InstallationSpec) -> Option<ChainLink> {
        let SeedOverride { entry, seed, .. } = SeedOverride::of(spec, self.on, self.index)?;
        Some(self.fault(&spec.name).unwrap_or_else(|| overridden(entry, seed, self.index)))
    }

    /// What is wrong with the Seed's override of `name`.
    fn fault(&self, name: &str) -> Option<ChainLink> {
        let problem = self
            .plan
            .problems
            .iter()
            .find(|problem| problem.of.kind == "Seed" && problem.add_on.as_deref() == Some(name))?;
        Some(ChainLink::new("override", &problem.of, problem.verdict.clone()))
    }

    fn reach(&self) -> ChainLink {
        let replica = self.on.status.as_ref().and_then(|it| it.replica.as_ref());
        let served = replica.map(|replica| format!(", and replica {replica} serves it")).unwrap_or_default();
        let verdict =
            verdicts::out_of_reach(self.on).unwrap_or_else(|| ready!(Connected, "it answers{served}"));
        ChainLink::new("seed", &Reason::of::<Seed>(&self.on.metadata), verdict)
    }
}

/// What a seed that cannot be looked at has last said.
fn last_seen(link: ChainLink, unknown: &Unknown) -> ChainLink {
    let since = unknown.since.map(|time| format!(" since {time}")).unwrap_or_default();
    ChainLink {
        state: State::Unknown,
        message: format!("not known{since}; it last said: {}", link.message),
        ..link
    }
}

fn going(spec: &InstallationSpec, present: Option<&Arc<Installation>>) -> Verdict {
    match present {
        _ if spec.orphan => {
            reconciling!(Removing, "nothing wants it; sower lets go of it, and leaves its objects")
        }
        Some(it) if it.metadata.is_deleting() => {
            ready!(Approved, "it is being uninstalled")
        }
        _ => verdicts::removing(),
    }
}

fn delivery(name: &str, spec: &InstallationSpec, present: Option<&Arc<Installation>>) -> Vec<ChainLink> {
    let subject = format!("Installation {name}");
    let only = |verdict| vec![ChainLink::new("applied", &format!("Installation {name}"), verdict)];
    if let Some(paused) = present.and_then(|installation| verdicts::paused(&installation.metadata)) {
        return only(paused);
    }
    let current = present
        .filter(|installation| verdicts::is_as_planned(installation, spec))
        .and_then(|installation| Some((installation, installation.verdict()?)));
    let Some((present, overall)) = current else { return only(verdicts::pending()) };
    let link = |stage, type_| {
        let found = condition::find(present.conditions(), type_)
            .filter(|condition| condition.observed_generation == present.metadata.generation)?;
        let phase = match (found.status == "True", found.reason == overall.reason) {
            (true, _) => Phase::Ready,
            (false, true) => overall.phase,
            (false, false) => Phase::Reconciling,
        };
        Some(ChainLink::new(
            stage,
            &subject,
            Verdict { phase, reason: found.reason.clone(), message: found.message.clone() },
        ))
    };
    let links: Vec<_> = link("applied", APPLIED).into_iter().chain(link("healthy", HEALTHY)).collect();
    // Something other than a delivery may have written its status, as when its actor keeps crashing.
    if overall.phase == Phase::Ready || links.iter().any(|link| link.reason == overall.reason) {
        links
    } else {
        only(overall)
    }
}

/// The explanation of an add-on that has no Installation.
pub(super) fn absent(name: String, rationales: &[&Rationale], explainers: &[Explainer<'_>]) -> Explanation {
    let mut chain = Vec::new();
    let seed_override = explainers.iter().find_map(|explainer| {
        let seed = explainer.seed;
        let skip = seed.spec.overrides.iter().rfind(|override_| override_.name == name).filter(|it| it.skip);
        let ejected =
            || unwanted(&Reason::of::<Seed>(&seed.metadata), "the Seed is ejected, and gets no new add-on");
        (skip.map(|override_| overridden(override_, seed, explainer.index)))
            .or_else(|| seed.is_ejected().then(ejected))
            .or_else(|| explainer.fault(&name))
    });
    let seed_override = seed_override.filter(|_| rationales.iter().any(|it| it.why.is_ok()));
    for Rationale { of, why, .. } in rationales {
        match why {
            Err(why) => chain.push(unwanted(of, why)),
            Ok(_) if explainers.iter().any(|it| it.seed.is_leaving()) => {
                chain.push(unwanted(of, "the Seed is being deleted, or is detached"));
            }
            Ok(why) if seed_override.is_some() => {
                chain.push(ChainLink::new("source", of, ready!(Wanted, "{why}")));
            }
            Ok(why) => {
                chain.push(ChainLink::new("source", of, ready!(Wanted, "{why}")));
                let mut problems: Vec<_> = explainers
                    .iter()
                    .flat_map(|explainer| {
                        explainer.plan.problems_of(of, explainer.seed.metadata.name.as_deref())
                    })
                    .collect();
                let is_about_it = |problem: &&Problem| problem.add_on.as_ref() == Some(&name);
                if problems.iter().any(is_about_it) {
                    problems.retain(is_about_it);
                }
                let problems: Vec<_> = problems
                    .iter()
                    .map(|problem| ChainLink::new("source", of, problem.verdict.clone()))
                    .collect();
                let unseen = || {
                    ChainLink::new(
                        "source",
                        of,
                        reconciling!(
                            Pending,
                            "it has no Installation that can be read; see the Seed's status"
                        ),
                    )
                };
                chain.extend(if problems.is_empty() { vec![unseen()] } else { problems });
            }
        }
    }
    chain.extend(seed_override.clone());
    let first = seed_override.or(chain.first().cloned());
    let first = first.unwrap_or_else(|| {
        unwanted(&"sources", "no Configuration, Registration, ModuleTemplate or Assignment names it")
    });
    chain.extend(chain.is_empty().then(|| first.clone()));
    Explanation {
        package: rationales.first().map_or_else(|| name.clone(), |it| it.package.clone()),
        name,
        namespace: None,
        installation: None,
        version: None,
        running: None,
        trace_id: None,
        conclusion: conclusion(&chain).unwrap_or(first),
        chain,
    }
}
