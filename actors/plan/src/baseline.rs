//! Configurations as a source of wants.

use sower_proto::{
    Component, ConfigurationSpec, Install, InstallationSpec, LabelSelector, Reason, Seed, condition::Verdict,
    stalled,
};

use crate::{Answer, Index, Rationale, Source, Wants, store::StoreExt};

/// Every seed that a Configuration selects gets its components.
pub struct Baseline;

impl Baseline {
    /// The kind in the reasons that it gives.
    pub const KIND: &str = "Configuration";
}

impl Source for Baseline {
    fn kinds(&self) -> &[&str] {
        &[Self::KIND]
    }

    fn answers(&self, seed: &Seed, index: &Index) -> Vec<(Reason, Answer)> {
        let mut answers = Vec::new();
        for (name, entry) in &index.configurations {
            let mut answer = |answer| answers.push((Reason::new(Self::KIND, name), answer));
            let spec = match entry {
                Ok(configuration) => &configuration.spec,
                Err(unreadable) => {
                    answer(Answer::Unknown(unreadable.verdict()));
                    continue;
                }
            };
            match spec.seed_selector.matches(seed.metadata.labels.as_ref()) {
                Ok(true) => {
                    let (wants, doubts) = wants(spec);
                    answer(Answer::Known(wants));
                    doubts
                        .into_iter()
                        .map(|(install, why)| Answer::Doubts(vec![install], why))
                        .for_each(answer);
                }
                Ok(false) => {}
                // The file is more likely cut short than meant to ask for nothing.
                Err(why) if spec.components.is_empty() => answer(Answer::Unknown(broken_selector(&why))),
                Err(why) => {
                    let named = spec
                        .components
                        .iter()
                        .filter(|component| gate_that_is_off(spec, component).is_none());
                    answer(Answer::Doubts(
                        named.map(|it| it.install.clone()).collect(),
                        broken_selector(&why),
                    ));
                }
            }
        }
        answers
    }

    fn packages(&self, seed: &Seed, index: &Index) -> Vec<String> {
        let specs = index.configurations.readable().map(|configuration| &configuration.spec);
        let selecting =
            specs.filter(|spec| spec.seed_selector.matches(seed.metadata.labels.as_ref()) != Ok(false));
        selecting
            .flat_map(|spec| &spec.components)
            .map(|component| component.install.package.clone())
            .collect()
    }

    fn rationales(&self, seed: &Seed, index: &Index, _: jiff::Timestamp) -> Vec<Rationale> {
        let mut all = Vec::new();
        for (name, configuration) in index.configurations.readable_by_key() {
            let spec = &configuration.spec;
            for component in &spec.components {
                let off = gate_that_is_off(spec, component);
                let why = selects(&spec.seed_selector, seed).and_then(|why| {
                    off.map_or(Ok(why), |gate| Err(format!("its feature gate {gate} is off")))
                });
                all.push(Rationale::new(Reason::new(Self::KIND, name), &component.install, seed, why));
            }
        }
        all
    }

    fn may_want(&self, of: &Reason, unwanted: &InstallationSpec, _: &Seed, index: &Index) -> bool {
        let may_name_it = match index.configurations.get(&of.name) {
            None => false,
            Some(Err(unreadable)) => {
                let names = &unreadable.packages;
                names.is_empty() || names.iter().any(|name| unwanted.package() == Some(name))
            }
            Some(Ok(configuration)) => configuration.spec.components.iter().any(|component| {
                gate_that_is_off(&configuration.spec, component).is_none()
                    && unwanted.package() == Some(&component.install.package)
            }),
        };
        may_name_it && unwanted.guest.is_none()
    }
}

fn gate_that_is_off<'a>(spec: &ConfigurationSpec, component: &'a Component) -> Option<&'a String> {
    component.feature_gate.as_ref().filter(|gate| spec.feature_gates.get(*gate) == Some(&false))
}

/// In words, whether a source's `seedSelector` matches `seed`. One that is broken may.
pub(crate) fn selects(selector: &LabelSelector, seed: &Seed) -> Result<String, String> {
    match selector.objection(|key| seed.metadata.labels.as_ref()?.get(key)) {
        _ if selector.check().is_err() => Ok("it may select the seed".to_owned()),
        Some(objection) => Err(format!("its seedSelector {objection}")),
        None if *selector == LabelSelector::default() => Ok("it selects every seed".to_owned()),
        None => Ok(format!("it selects {selector}")),
    }
}

pub(crate) fn broken_selector(why: &str) -> Verdict {
    stalled!(InvalidSelector, "seedSelector: {why}")
}

/// What `spec` wants on a seed that it selects, and the components that it leaves in doubt.
pub(crate) fn wants(spec: &ConfigurationSpec) -> (Wants, Vec<(Install, Verdict)>) {
    let mut wants = Wants { namespace_labels: spec.namespace_labels.clone(), ..Wants::default() };
    let mut doubts = Vec::new();
    for Component { install, feature_gate } in &spec.components {
        match feature_gate.as_ref().map(|gate| (gate, spec.feature_gates.get(gate))) {
            None | Some((_, Some(true))) => wants.installs.push(install.clone()),
            Some((_, Some(false))) => {}
            // Reading it as "off" would let a typo uninstall the component everywhere.
            Some((gate, None)) => {
                let why = format!(
                    "{} is behind gate {gate}; list that in featureGates as true or false",
                    install.package
                );
                doubts.push((install.clone(), stalled!(UnknownFeatureGate, "{why}")));
            }
        }
    }
    (wants, doubts)
}
