//! Turns a package into objects.

mod advice;
pub(crate) mod chart;
pub(crate) mod content;
mod decoy;
mod duplicates;
mod finish;
mod growth;
mod helm;

mod lookup;
mod lookup_proxy;
mod merge_keys;
pub(crate) mod output;
pub(crate) mod patch;
mod redact;
mod renderer;
mod request;
mod run;
mod strategic_merge;
pub(crate) mod values;

use std::collections::BTreeSet;

use sower_proto::{
    ConditionReason, HealthRule, IgnoreRule, SingleObject, Values,
    placeholder::{self, Placeholder},
    stalled,
};

pub(crate) use self::strategic_merge::merge_own;
pub use self::{
    advice::{IdleKey, fails_for_certain, written_values},
    chart::ChartRelease,
    helm::Helm,
    merge_keys::{MergeKey, merge_key},
    renderer::Renderer,
};
use self::{content::Content, growth::Growth};
pub use crate::render::request::{Reads, Render, RenderRequest};
use crate::{
    Failure, Manifest, ObjectId, argo, object::CRD, secret_fields::RenderSecrets, yaml, yaml::HOOK_ANNOTATION,
};

/// The objects of one release on one seed.
#[derive(Clone, Debug, Default, PartialEq)]
#[allow(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Rendered {
    pub(crate) manifests: Vec<Manifest>,
    pub(crate) hooks: Vec<Manifest>,
    /// The names of those manifests that are copies of the hub's Secrets.
    pub(crate) copies: Vec<String>,
    /// The names of the CRDs that come from a chart's `crds/`.
    pub(crate) crds: Vec<String>,
    pub(crate) is_chart: bool,
    /// Whether its test hooks are to be run.
    pub(crate) is_tested: bool,
    /// Whether none of its manifests' objects is ever deleted.
    pub(crate) keeps_all: bool,
    /// When a certificate among its objects is to be renewed.
    pub(crate) renew_at: Option<jiff::Timestamp>,
    pub(crate) ignore: Vec<IgnoreRule>,
    pub(crate) health: Vec<HealthRule>,
    /// Whether the same inputs would give it again.
    pub(crate) repeatable: bool,
    /// Whether it is a tenant's, and must stay inside its namespace.
    pub(crate) confined: bool,
    /// Whether its objects are only created.
    pub(crate) once: bool,
    /// What the Secrets that the chart has looked up hold.
    pub(crate) looked_up: Vec<String>,
    /// Whether the chart was given values from a Secret, or has looked one up.
    pub(crate) reads_secrets: bool,
    /// What of it may not be shown.
    pub(crate) secret_fields: RenderSecrets,
    /// The digest of what its snapshots hold, if it has any.
    pub(crate) secret_data: Option<String>,
    /// Objects that the chart has left out only because they exist. They stay as the last release had them.
    pub(crate) existing: Vec<ObjectId>,
}

pub(crate) fn invalid(why: impl std::fmt::Display) -> Failure {
    Failure(stalled!(InvalidPackage, "{why}"))
}

fn unreadable(error: &yaml::Error) -> Failure {
    let reason =
        if error.is_over_limit { ConditionReason::TooLarge } else { ConditionReason::InvalidPackage };
    Failure::stalled(reason, error.to_string())
}

impl Rendered {
    /// Objects that sower has generated itself, and may generate again.
    pub fn from_own(
        objects: impl IntoIterator<Item = yaml::Object>,
        renew_at: Option<jiff::Timestamp>,
    ) -> Result<Self, Failure> {
        let manifests = objects.into_iter().map(Manifest::new).collect::<Result<_, _>>().map_err(invalid)?;
        Ok(Self { manifests, renew_at, repeatable: true, ..Self::default() })
    }

    /// A consumer's object, or a module's default resource. Nothing in it is replaced.
    pub fn from_object(object: &SingleObject) -> Result<Self, Failure> {
        let manifest =
            Manifest::new(object.manifest.0.clone()).map_err(|why| Failure(stalled!(Rejected, "{why}")))?;
        let health = object.health.iter().cloned().collect();
        Ok(Self {
            manifests: vec![manifest],
            health,
            confined: !object.any_scope,
            once: object.once,
            repeatable: true,
            ..Self::default()
        })
    }

    /// The kinds that its CRDs define, each with whether it is namespaced.
    pub fn defines(&self) -> std::collections::HashMap<crate::GroupKind, bool> {
        self.manifests.iter().chain(&self.hooks).filter_map(Manifest::defines).collect()
    }

    /// Whether a second render would differ.
    pub fn generates_secrets(&self) -> bool {
        !self.repeatable
    }

    /// Whether it has the object `id`, when it is installed in `namespace`.
    pub fn ships(&self, id: &ObjectId, namespace: &str) -> bool {
        self.manifests.iter().any(|manifest| manifest.places(namespace).contains(id))
    }

    /// Takes all in which it differs from `other`, a second render, to be secret. A chart generates passwords.
    pub fn conceal_generated(&mut self, other: &Self) {
        self.compare(Some(other));
    }

    fn compare(&mut self, decoy: Option<&Self>) {
        let real: Vec<_> = self.manifests.iter().chain(&self.hooks).collect();
        let decoys =
            decoy.map(|rendered| rendered.manifests.iter().chain(&rendered.hooks).collect::<Vec<_>>());
        self.secret_fields.compare(&real, decoys.as_deref());
    }

    /// Objects that are annotated so are hooks, unless they are among its `crds`. Helm's annotation counts in a chart.
    fn new(objects: Vec<yaml::Object>, is_chart: bool, crds: Vec<String>) -> Result<Self, Failure> {
        let mut all =
            objects.into_iter().map(Manifest::new).collect::<Result<Vec<_>, _>>().map_err(invalid)?;
        all.iter().try_for_each(|manifest| argo::events(manifest).map(drop)).map_err(invalid)?;
        duplicates::merge(&mut all);
        // Those of `crds/` come first. A later one of the same name is a template's.
        let mut unseen: BTreeSet<_> = crds.iter().collect();
        let (hooks, manifests) = all.into_iter().partition(|manifest: &Manifest| {
            let id = manifest.id();
            let is_of_crds = id.kind.pair() == CRD && unseen.remove(&id.name);
            (argo::is_hook(manifest) || (is_chart && manifest.annotation(HOOK_ANNOTATION).is_some()))
                && !is_of_crds
        });
        Ok(Self { manifests, hooks, crds, is_chart, ..Self::default() })
    }
}

fn expand(
    object: &yaml::Object,
    substitutions: &Values,
    growth: &mut Growth,
) -> Result<yaml::Object, String> {
    placeholder::expand(object, &mut |placeholder: &Placeholder<'_>| {
        let value = substitutions.0.get(placeholder.text);
        let value = value.ok_or_else(|| format!("the release gives no value for {}", placeholder.text))?;
        growth.add(value, 0).map(|()| value.clone())
    })
}
