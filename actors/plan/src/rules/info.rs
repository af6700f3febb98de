//! A DemandRule with its expressions compiled.

use sower_proto::{
    DemandRule, DemandRuleSpec, Expression, MetaExt, ObjectMeta, Reason, Seed, Where, condition::Verdict,
    digest, stalled,
};

use crate::{baseline::broken_selector, store::HasMetadata};

const OWN_LABELS: &str = "self.metadata.?labels.orValue({})";

/// A DemandRule, with what is costly to work out from it.
#[derive(Debug)]
pub struct RuleInfo {
    /// The object.
    pub rule: DemandRule,
    /// Of all that decides what an object asks for.
    pub digest: String,
    pub(super) program: Result<Program, Verdict>,
}

#[derive(Debug)]
pub(super) struct Program {
    pub(super) seed_names: Option<Expression>,
    pub(super) requires: Expression,
    /// For an object that counts as a Shoot: its labels, and what it disables.
    pub(super) as_shoot: Option<[Expression; 2]>,
}

impl From<DemandRule> for RuleInfo {
    fn from(mut rule: DemandRule) -> Self {
        (rule.metadata.managed_fields, rule.metadata.annotations) = (None, None);
        let DemandRuleSpec { watch, where_, seed_selector: _, seed_names, requires, as_shoot } = &rule.spec;
        Self {
            digest: digest(&(watch, where_, seed_names, requires, as_shoot)),
            program: compile(&rule.spec),
            rule,
        }
    }
}

fn compile(spec: &DemandRuleSpec) -> Result<Program, Verdict> {
    match (spec.where_, &spec.seed_names, &spec.as_shoot) {
        (Where::Hub, Some(_), _) | (Where::Seeds, None, None) => {}
        (Where::Hub, ..) => return Err(stalled!(InvalidRule, "{}", DemandRule::NEEDS_SEED_NAMES)),
        (Where::Seeds, ..) => return Err(stalled!(InvalidRule, "{}", DemandRule::ONLY_FOR_THE_HUB)),
    }
    spec.watch.selector.check().map_err(|why| stalled!(InvalidSelector, "watch.selector: {why}"))?;
    let compile = |field: &str, text: &str| {
        Expression::compile(text).map_err(|why| stalled!(InvalidRule, "{field}: {why}"))
    };
    let as_shoot = spec.as_shoot.as_ref().map(|shoot| {
        Ok::<_, Verdict>([
            compile("asShoot.labels", shoot.labels.as_deref().unwrap_or(OWN_LABELS))?,
            compile("asShoot.disabled", shoot.disabled.as_deref().unwrap_or("[]"))?,
        ])
    });
    Ok(Program {
        seed_names: spec.seed_names.as_ref().map(|text| compile("seedNames", text)).transpose()?,
        requires: compile("requires", &spec.requires)?,
        as_shoot: as_shoot.transpose()?,
    })
}

impl HasMetadata for RuleInfo {
    fn object_meta(&self) -> &ObjectMeta {
        &self.rule.metadata
    }
}

impl RuleInfo {
    /// Its name.
    pub fn name(&self) -> &str {
        self.rule.metadata.name()
    }

    pub(crate) fn reason(&self) -> Reason {
        Reason::new(DemandRule::KIND, self.name())
    }

    /// Why no object can be read under it, if none can.
    pub fn fault(&self) -> Option<&Verdict> {
        self.program.as_ref().err()
    }

    /// Whether it is sound, and reads the objects there.
    pub fn reads(&self, place: Where) -> bool {
        self.rule.spec.where_ == place && self.fault().is_none()
    }

    /// Whether it may raise demand on `seed`.
    pub fn selects(&self, seed: &Seed) -> Result<bool, Verdict> {
        self.rule
            .spec
            .seed_selector
            .matches(seed.metadata.labels.as_ref())
            .map_err(|why| broken_selector(&why))
    }

    /// The words for its object with this key.
    pub(crate) fn title(&self, key: &str) -> String {
        format!("{} {key}", self.rule.spec.watch.kind)
    }
}
