//! Merges the answers of all sources into one plan for a seed.

use std::collections::{BTreeMap, BTreeSet};

use sower_proto::{Installation, InstallationSpec, Reason, Seed, condition::Verdict};

use crate::{Answer, Baseline, Index, Source, Store, Wants, order, resolve};

/// The sources that a hub is planned from. The default has the built-in ones.
pub struct Planner {
    sources: Vec<Box<dyn Source>>,
}

impl Default for Planner {
    fn default() -> Self {
        Self { sources: vec![Box::new(Baseline)] }
    }
}

/// What should be on one seed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// By object name. It has every readable Installation of the seed; those without reasons are unwanted.
    pub installations: BTreeMap<String, InstallationSpec>,
    /// Labels for the seed's sower namespace.
    pub namespace_labels: BTreeMap<String, String>,
    /// Whether labels that sower set earlier, and that are not named above, must stay.
    pub keep_other_labels: bool,
    /// By object name: why a wanted Installation may not take a new release yet, or an unwanted one not go.
    pub holds: BTreeMap<String, Verdict>,
    /// What could not be decided.
    pub problems: Vec<Problem>,
}

/// Why a source object does not get all it asks for.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    /// The source object.
    pub of: Reason,
    /// The cause and the fix.
    pub verdict: Verdict,
}

impl Planner {
    /// Adds a source.
    #[must_use]
    pub fn with(mut self, source: impl Source) -> Self {
        self.sources.push(Box::new(source));
        self
    }

    /// Plans `seed`. `index` must be complete: an object that is missing from it counts as deleted.
    pub fn plan(&self, seed: &Seed, index: &Index) -> Plan {
        let present = index.installations.on(seed.metadata.name.as_deref().unwrap_or_default());
        let mut draft = Draft::default();
        let leaving = seed.is_leaving();
        for (reason, answer) in self.answers(seed, index).filter(|_| !leaving) {
            match answer {
                Answer::Known(wants) => draft.add(&reason, &wants, seed, index),
                Answer::Unknown(why) => draft.doubt(&reason, why),
            }
        }
        // A reason of a kind that no source here gives came from another build, which may still want it.
        let foreign = |reason: &Reason| self.sources.iter().all(|source| source.kind() != reason.kind);
        let mut plan = draft.finish(present, |reason| !leaving && foreign(reason));
        plan.holds = order::holds(&plan, present, index);
        plan
    }

    /// The Packages that planning `seed` reads.
    pub fn packages(&self, seed: &Seed, index: &Index) -> BTreeSet<String> {
        let installs = self.answers(seed, index).flat_map(|(_, answer)| match answer {
            Answer::Known(wants) => wants.installs,
            Answer::Unknown(_) => Vec::new(),
        });
        installs.map(|install| install.package).collect()
    }

    fn answers(&self, seed: &Seed, index: &Index) -> impl Iterator<Item = (Reason, Answer)> {
        self.sources.iter().flat_map(move |source| {
            let reason = |name| Reason { kind: source.kind().to_owned(), name };
            source.answers(seed, index).into_iter().map(move |(name, answer)| (reason(name), answer))
        })
    }
}

/// The wants so far, each with all who voiced it.
#[derive(Default)]
struct Draft {
    installs: BTreeMap<String, Vec<(Reason, InstallationSpec)>>,
    labels: BTreeMap<String, Vec<(Reason, String)>>,
    /// Source objects that could not say all they want.
    unsure: BTreeSet<Reason>,
    problems: Vec<Problem>,
}

impl Draft {
    fn add(&mut self, reason: &Reason, wants: &Wants, seed: &Seed, index: &Index) {
        for install in &wants.installs {
            match resolve::installation(install, seed, index) {
                Ok(spec) => self.installs.entry(spec.object_name()).or_default().push((reason.clone(), spec)),
                // Which Installation was meant is unknown, so it could be any that this object has.
                Err(why) => self.doubt(reason, why),
            }
        }
        for (key, value) in &wants.namespace_labels {
            match resolve::label(key, value, seed) {
                Ok(value) => self.labels.entry(key.clone()).or_default().push((reason.clone(), value)),
                Err(why) => self.doubt(reason, why),
            }
        }
    }

    fn doubt(&mut self, reason: &Reason, verdict: Verdict) {
        self.unsure.insert(reason.clone());
        self.problems.push(Problem { of: reason.clone(), verdict });
    }

    fn finish(self, present: &Store<Installation>, foreign: impl Fn(&Reason) -> bool) -> Plan {
        let Self { installs, labels, unsure, problems } = self;
        let mut plan = Plan { problems, keep_other_labels: !unsure.is_empty(), ..Plan::default() };
        for (name, installation) in present {
            let Ok(installation) = installation else { continue };
            let mut spec = InstallationSpec { unwanted_since: None, ..installation.spec.clone() };
            spec.reasons.retain(|reason| unsure.contains(reason) || foreign(reason));
            plan.installations.insert(name.clone(), spec);
        }
        for (name, voices) in installs {
            if present.get(&name).is_some_and(Result::is_err) {
                continue;
            }
            let subject = format!("{} in {}", voices[0].1.name, voices[0].1.namespace);
            let agreed = agree(&voices, &subject, &mut plan.problems);
            let installed = plan.installations.remove(&name);
            let Some(mut spec) = agreed.or_else(|| installed.clone()) else { continue };
            spec.reasons = installed.map(|installed| installed.reasons).unwrap_or_default();
            spec.reasons.extend(voices.into_iter().map(|(reason, _)| reason));
            spec.reasons.sort();
            spec.reasons.dedup();
            plan.installations.insert(name, spec);
        }
        for (key, voices) in labels {
            match agree(&voices, &format!("namespace label {key}"), &mut plan.problems) {
                Some(value) => drop(plan.namespace_labels.insert(key, value)),
                None => plan.keep_other_labels = true,
            }
        }
        plan
    }
}

/// What all voices ask for. If they differ, each of them gets a problem that names them all.
fn agree<T: Clone + PartialEq>(
    voices: &[(Reason, T)],
    subject: &str,
    problems: &mut Vec<Problem>,
) -> Option<T> {
    let (_, first) = voices.first()?;
    if voices.iter().all(|(_, other)| other == first) {
        return Some(first.clone());
    }
    let who: BTreeSet<_> = voices.iter().map(|(reason, _)| reason).collect();
    let names = who.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ");
    let message =
        format!("{subject} is asked for in different ways by {names}; it stays as it is until they agree");
    let verdict = Verdict::stalled("ConflictingWants", message);
    problems.extend(who.into_iter().map(|of| Problem { of: of.clone(), verdict: verdict.clone() }));
    None
}
