//! Why something is on a seed or is not, from its source to its health.

mod chain;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;
use sower_proto::{
    ConditionReason, Installation, LabelSelector, Seed, Wave,
    condition::{Phase, Verdict},
};

use self::chain::Explainer;
use crate::{Index, Plans, gate, sources, store::StoreExt, verdicts};

/// What there is to say of one add-on and one seed.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Explanation {
    /// The add-on's name.
    pub name: String,
    /// Its Package's, if it has one.
    pub package: String,
    /// Its namespace, if it is or is to be installed.
    pub namespace: Option<String>,
    /// The name of its Installation, likewise.
    pub installation: Option<String>,
    /// The chart version or the commit that the seed runs.
    pub version: Option<String>,
    /// What it runs, and what is wanted.
    #[serde(flatten)]
    pub running: Option<crate::versions::Running>,
    /// The trace of its last delivery.
    pub trace_id: Option<String>,
    /// The link that matters most: the first that has failed, or else a pause, or else the first that waits.
    pub conclusion: ChainLink,
    /// From its sources to its health.
    pub chain: Vec<ChainLink>,
}

/// One step on the way to a seed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ChainLink {
    /// `source`, `repository`, `package`, `override`, `gate`, `order`, `removal`, `seed`, `applied` or `healthy`.
    pub stage: &'static str,
    /// How it stands.
    pub state: State,
    /// The object that it is about.
    pub subject: String,
    /// One word for programs.
    pub reason: String,
    /// What it says.
    pub message: String,
}

/// How a link stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum State {
    /// All is well.
    Ready,
    /// It waits for something.
    Waiting,
    /// Its seed is unreachable or paused, so this is only what was last seen.
    Unknown,
    /// Something must be fixed.
    Stalled,
    /// It does not want the add-on there.
    Unwanted,
}

impl ChainLink {
    fn new(
        stage: &'static str,
        subject: &impl ToString,
        Verdict { phase, reason, message }: Verdict,
    ) -> Self {
        let state = match phase {
            Phase::Ready => State::Ready,
            Phase::Reconciling => State::Waiting,
            Phase::Stalled => State::Stalled,
        };
        Self { stage, state, subject: subject.to_string(), reason, message }
    }
}

impl Explanation {
    /// Has it say that no replica has run `since` then, in place of the one that served its seed.
    pub fn doubt(&mut self, since: Timestamp) {
        let Some(link) = self.chain.iter_mut().find(|link| link.stage == "seed") else { return };
        link.state = State::Unknown;
        ConditionReason::NoReplica.as_ref().clone_into(&mut link.reason);
        link.message = format!("no replica of sower has run since {since}");
        if self.conclusion.state == State::Ready {
            self.conclusion = link.clone();
        }
    }
    /// Whether a person who says `name` means this.
    pub fn is_called(&self, name: &str) -> bool {
        [Some(&self.name), Some(&self.package), self.installation.as_ref()]
            .into_iter()
            .flatten()
            .any(|own| own == name)
    }
}

/// One for each Installation that `seed` has or is to have, here or on its host, and then one for each other
/// add-on that the hub knows of.
pub fn explanations(seed: &Seed, index: &Index, plans: &Plans, now: Timestamp) -> Vec<Explanation> {
    let (name, rationales) = (seed.metadata.name.as_ref(), sources::rationales(seed, index, now));
    let hosts = name.into_iter().flat_map(|name| index.installations.hosts_of(name));
    let hosts: BTreeSet<_> = hosts.chain(&seed.spec.hosted_on).collect();
    let hosts = hosts.into_iter().filter_map(|host| index.seed(host)).map(|it| &**it);
    let explainers: Vec<_> = std::iter::once(seed)
        .chain(hosts)
        .map(|on| Explainer { seed, on, plan: plans.of(on, index), rationales: &rationales, index, now })
        .collect();
    let mut explanations: Vec<_> = explainers.iter().flat_map(Explainer::installed).collect();
    explanations.sort_by(|a, b| (&a.name, &a.namespace).cmp(&(&b.name, &b.namespace)));

    let mut absent = BTreeMap::<_, Vec<_>>::new();
    for rationale in rationales
        .iter()
        .filter(|rationale| explanations.iter().all(|explanation| explanation.name != rationale.name))
    {
        absent.entry(rationale.name.clone()).or_default().push(rationale);
    }
    let is_named = |package: &String| {
        rationales.iter().any(|rationale| rationale.package == *package)
            || explanations.iter().any(|explanation| explanation.is_called(package))
    };
    let in_templates: BTreeSet<_> = index.templates.readable().map(|it| &it.spec.install.package).collect();
    for package in
        index.packages.keys().filter(|package| !is_named(package) && !in_templates.contains(package))
    {
        absent.entry(package.clone()).or_default();
    }
    explanations
        .extend(absent.into_iter().map(|(name, rationales)| chain::absent(name, &rationales, &explainers)));
    explanations
}

/// How an Installation stands. The worst is last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum InstallationState {
    /// Healthy at what is asked for.
    Ready,
    /// Its next release waits at the gate.
    Gated,
    /// Nothing wants it.
    Removing,
    /// It is being delivered, or is not healthy yet.
    Progressing,
    /// Its seed is unreachable or paused.
    Away,
    /// It is well at an earlier release. The one that is asked for has failed elsewhere, or was undone.
    HeldBack,
    /// Something must be fixed.
    Stalled,
}

/// It needs no plan, so it suits a whole fleet.
pub fn installation_state(installation: &Installation, index: &Index) -> InstallationState {
    let (spec, own) = (&installation.spec, verdicts::installation(installation).phase);
    match gate::held_back(spec, index).map(|it| it.phase) {
        _ if index.seed(&spec.seed_name).is_none_or(|seed| verdicts::out_of_reach(seed).is_some()) => {
            InstallationState::Away
        }
        _ if own == Phase::Stalled => InstallationState::Stalled,
        Some(Phase::Stalled) if has_failed_here(spec, index) => InstallationState::Stalled,
        Some(Phase::Stalled) if installation.healthy_since().is_some() => InstallationState::HeldBack,
        _ if spec.is_unwanted() => InstallationState::Removing,
        // Its generation has changed only by the release that waits.
        Some(_) if installation.healthy_since().is_some() => InstallationState::Gated,
        _ if own == Phase::Reconciling => InstallationState::Progressing,
        _ => InstallationState::Ready,
    }
}

/// Whether the newest release of its Package was rolled back because of its seed.
fn has_failed_here(spec: &sower_proto::InstallationSpec, index: &Index) -> bool {
    let package = spec.wanted().and_then(|release| index.package(&release.package));
    let failed = package
        .and_then(|it| it.releases().iter().find(|it| it.ending.outcome == sower_proto::Outcome::RolledBack));
    failed.is_some_and(|release| release.failed_on.iter().any(|seed| seed == spec.subject()))
}

/// Which seeds the wave at `place` has, in words. `None` is the one for all that are left.
pub fn selects(wave: Option<&Wave>, place: usize) -> String {
    match wave.map(|it| &it.seed_selector).filter(|selector| **selector != LabelSelector::default()) {
        None => if place == 0 { "all" } else { "the rest" }.to_owned(),
        Some(selector) => selector.to_string(),
    }
}
