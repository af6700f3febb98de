//! Turns a package into objects.

mod chart;
mod decoy;
mod duplicates;
mod growth;
mod helm;
mod launcher;
mod lookup;
mod lookup_proxy;
mod output;
mod patch;
mod redact;
mod renderer;
mod request;
mod run;
mod values;

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use sower_proto::{
    ConditionReason, Fetched, HealthRule, IgnoreRule, PackageSpec, SingleObject, Values,
    placeholder::{self, Placeholder},
    stalled,
};

use self::growth::Growth;
pub(crate) use self::patch::merge_own;
pub use self::{chart::ChartRelease, helm::Helm, launcher::launch_helm_if_asked, renderer::Renderer};
pub use crate::render::request::{Reads, Render, RenderRequest};
use crate::{
    Failure, Manifest, ObjectId, gzip, health, limits, object::CRD, secret_fields::RenderSecrets, yaml,
    yaml::HOOK_ANNOTATION,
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

/// What a sound package holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inspected {
    /// A few words, such as "chart grafana 10.5.15".
    pub summary: String,
    /// The placeholders in its manifests or values.
    pub placeholders: Vec<String>,
    /// Whether its chart asks about the cluster's version or APIs.
    pub reads_capabilities: bool,
}

/// What is rendered, wherever it came from.
enum Content {
    Chart(Vec<u8>),
    Manifests(String),
}

impl Content {
    fn of(package: &PackageSpec, fetched: Option<&Fetched>) -> Result<Self, Failure> {
        let source = &package.source;
        if let Some(text) = &source.manifests {
            return Ok(Self::Manifests(text.clone()));
        }
        let inline = source.helm.as_ref().and_then(|helm| helm.archive.as_ref());
        let encoded =
            inline.or(fetched.map(|fetched| &fetched.content)).ok_or_else(|| invalid("it has no source"))?;
        let bytes = BASE64_STANDARD.decode(encoded.split_whitespace().collect::<String>());
        let bytes = bytes.map_err(|_| invalid("helm.archive is not base64; `sower package` makes it"))?;
        match source.helm {
            Some(_) => Ok(Self::Chart(bytes)),
            None => {
                yaml::text(&gzip::unpack(&bytes, limits::RENDERED)?).map(Self::Manifests).map_err(invalid)
            }
        }
    }
}

/// Checks all that can be checked of a package without a seed and without helm.
pub fn inspect(package: &PackageSpec, fetched: Option<&Fetched>) -> Result<Inspected, Failure> {
    package.health.iter().try_for_each(health::rule::check).map_err(invalid)?;
    let (summary, objects, reads_capabilities) = match Content::of(package, fetched)? {
        Content::Manifests(_) if package.test => {
            return Err(invalid(
                "`test` runs a chart's test hooks, and plain manifests have none; remove it",
            ));
        }
        Content::Chart(archive) => {
            let chart = chart::describe(&archive)?;
            (format!("chart {}", chart.title), Vec::new(), chart.reads_capabilities)
        }
        Content::Manifests(text) => {
            let objects = output::objects(&text).map_err(|failure| failure.about("manifests"))?;
            match objects.len() {
                _ if !package.values.is_empty()
                    || !package.values_from.is_empty()
                    || !package.overlays.is_empty() =>
                {
                    return Err(invalid("plain manifests take no values; remove them"));
                }
                // More likely a failed pipeline than a wish to delete everything that the package had.
                0 => return Err(invalid("manifests: there is no object in them")),
                1 => ("1 manifest".to_owned(), objects, false),
                count => (format!("{count} manifests"), objects, false),
            }
        }
    };
    Ok(Inspected { summary, placeholders: placeholders(package, objects)?, reads_capabilities })
}

/// Checks the overlays and patches of `package`, and gives the placeholders that it needs on every seed, with those
/// in its `manifests`.
pub fn placeholders(package: &PackageSpec, mut manifests: Vec<yaml::Object>) -> Result<Vec<String>, Failure> {
    patch::check(&package.patches).map_err(invalid)?;
    for (place, overlay) in package.overlays.iter().enumerate() {
        let checked = overlay.seed_selector.check().and_then(|()| placeholder::find([&overlay.values.0]));
        checked.map_err(|why| invalid(format!("overlays[{place}]: {why}")))?;
    }
    manifests.push(package.values.0.clone());
    manifests.extend(package.patches.iter().map(patch::fields).chain(values::copy_names(package)));
    placeholder::find(&manifests).map_err(invalid)
}

fn invalid(why: impl std::fmt::Display) -> Failure {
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

    /// Of a chart, the objects that are annotated so are hooks, unless they are among its `crds`.
    fn new(objects: Vec<yaml::Object>, is_chart: bool, crds: Vec<String>) -> Result<Self, Failure> {
        let mut all =
            objects.into_iter().map(Manifest::new).collect::<Result<Vec<_>, _>>().map_err(invalid)?;
        duplicates::merge(&mut all);
        // Those of `crds/` come first. A later one of the same name is a template's.
        let mut unseen: BTreeSet<_> = crds.iter().collect();
        let (hooks, manifests) = all.into_iter().partition(|manifest: &Manifest| {
            let id = manifest.id();
            let is_of_crds = id.kind.pair() == CRD && unseen.remove(&id.name);
            is_chart && manifest.annotation(HOOK_ANNOTATION).is_some() && !is_of_crds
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
