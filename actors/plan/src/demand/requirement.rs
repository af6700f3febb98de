//! What one consumer requires on one seed, and the objects that follow.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sower_proto::{
    ConditionReason, InstallationSpec, Need, Reason, Release, Reported, SingleObject, Values,
    condition::Verdict, digest, names, stalled,
};

use super::{
    Consumer,
    catalog::{Catalog, Offer},
};
use crate::{index::consumers::ConsumerSpec, resolve};

/// An Installation holds the object further down than its consumer does, and must stay readable.
const DEEPEST: usize = 32;

/// One thing that a consumer requires.
pub(crate) struct Requirement {
    pub(crate) need: Need,
    /// The name of its object. `None` if it never has one.
    pub(crate) name: Option<String>,
    spec: Option<Values>,
    /// It comes from an `autoEnable` selector that is broken, so it may or may not hold.
    pub(crate) doubtful: bool,
}

/// How a requirement is met.
pub(crate) struct Provision<'a> {
    /// The primary first.
    pub(crate) providers: Vec<Offer<'a>>,
    /// The Installation of its object, still without what it takes from its providers.
    pub(crate) object: Option<InstallationSpec>,
}

impl Requirement {
    fn new(need: Need, name: Option<String>, spec: Option<Values>) -> Self {
        Self { need, name, spec, doubtful: false }
    }
}

impl<'a> Catalog<'a> {
    /// All that `consumer` requires. It is an error if it is an entry whose bucket is not known.
    pub(crate) fn requirements(&self, id: &Reason, consumer: &Consumer) -> Result<Vec<Requirement>, Verdict> {
        let (requires, disabled) = match &consumer.spec_of_kind {
            ConsumerSpec::Shoot { requires, disabled } => (requires, disabled),
            ConsumerSpec::Bucket { type_, spec } => {
                return Ok(vec![Requirement::new(
                    Need::new(Consumer::BUCKET, type_),
                    Some(id.name.clone()),
                    spec.clone(),
                )]);
            }
            ConsumerSpec::Entry { bucket, spec } => {
                return self.of_entry(id, bucket, spec.as_ref()).map(|requirement| vec![requirement]);
            }
        };
        let named = requires.iter().map(|request| {
            let name = request.name.clone().unwrap_or_else(|| request.need.type_name());
            Requirement::new(request.need.clone(), Some(name), request.spec.clone())
        });
        let mut all: Vec<_> = named.collect();
        for (need, is_sure) in self.implied(consumer.metadata.labels.as_ref(), disabled) {
            if let Some(same) = all.iter_mut().find(|requirement| requirement.need.folded() == need.folded())
            {
                same.doubtful &= !is_sure;
            } else {
                // Those objects come from buckets and entries. A Shoot needs only their extension.
                let plain =
                    Requirement::new(need.clone(), (!is_backup(need)).then(|| need.type_name()), None);
                all.push(Requirement { doubtful: !is_sure, ..plain });
            }
        }
        Ok(all)
    }

    /// What a Shoot with these `labels` requires without listing it, each with whether that is sure.
    pub(crate) fn implied<'s>(
        &'s self,
        labels: Option<&'s BTreeMap<String, String>>,
        disabled: &'s [Need],
    ) -> impl Iterator<Item = (&'a Need, bool)> + 's {
        let enabled = self.automatic.iter().filter(|it| !disabled.contains(&it.provided.need.folded()));
        let enabled =
            enabled.filter_map(move |resource| match resource.auto_enable.as_ref()?.matches(labels) {
                Ok(false) => None,
                applies => Some((&resource.provided.need, applies.is_ok())),
            });
        self.seed.spec.shoots_require.iter().map(|need| (need, true)).chain(enabled)
    }

    fn of_entry(&self, id: &Reason, bucket: &str, spec: Option<&Values>) -> Result<Requirement, Verdict> {
        let type_ = match self.index.consumers.get(&Reason::new(Consumer::BUCKET, bucket)) {
            Some(Ok(found)) if let ConsumerSpec::Bucket { type_, .. } = &found.spec_of_kind => type_,
            Some(Err(unreadable)) => {
                return Err(unreadable.verdict().about(&format!("BackupBucket {bucket}")));
            }
            _ => {
                let message = format!("there is no BackupBucket {bucket}; create it, or correct bucketName");
                return Err(stalled!(BucketMissing, "{message}"));
            }
        };
        let mut spec = spec.cloned().unwrap_or_default();
        spec.0.insert("bucketName".to_owned(), bucket.into());
        // Its kind may be cluster-scoped, so the name must tell the entries of all namespaces apart.
        Ok(Requirement::new(Need::new(Consumer::ENTRY, type_), Some(self.namespace_of(id)), Some(spec)))
    }

    /// The namespace of a consumer's objects.
    pub(crate) fn namespace_of(&self, id: &Reason) -> String {
        let sower_ns = &self.seed.spec.namespace;
        id.namespace.as_ref().map_or_else(
            || sower_ns.clone(),
            |namespace| names::tenant_namespace(sower_ns, namespace, &id.name),
        )
    }

    /// How `requirement`, which is one of `all`, is met, or why it is not.
    pub(crate) fn provide(
        &self,
        id: &Reason,
        requirement: &Requirement,
        all: &[Requirement],
    ) -> Result<Provision<'a>, Verdict> {
        let Requirement { need, name, spec, .. } = requirement;
        let providers = self.providers(need)?;
        let Offer { by, resource, .. } = providers[0];
        let api_version = resource.provided.api_version.as_ref().filter(|_| resource.provided.primary);
        let (Some(api_version), Some(name)) = (api_version, name) else {
            let makes_objects = |offer: &&Offer<'_>| {
                offer.resource.provided.primary && offer.resource.provided.api_version.is_some()
            };
            return match self
                .offers(need)
                .iter()
                .find(makes_objects)
                .filter(|_| name.is_some() && !resource.provided.primary)
            {
                Some(Offer { by, .. }) => {
                    let message = format!(
                        "Registration {} provides {need}, but not on Seed {}",
                        by.name(),
                        self.seed_name()
                    );
                    Err(stalled!(NoProvider, "{message}"))
                }
                None => Ok(Provision { providers, object: None }),
            };
        };
        let refuse =
            |reason, why: String| Err(Verdict::stalled(reason, why).about(&format!("{} {name}", need.kind)));
        if all.iter().filter(|other| other.need.kind == need.kind && other.name == requirement.name).count()
            > 1
        {
            return refuse(
                ConditionReason::DuplicateRequirement,
                "it is asked for twice; give each its own name".into(),
            );
        }
        let metadata = json!({"name": name, "labels": {names::TYPE_LABEL: need.type_name()}});
        let mut object = json!({"apiVersion": api_version, "kind": need.kind, "metadata": metadata});
        if let Some(spec) = spec {
            object["spec"] = json!(spec);
        }
        if depth(&object["spec"]) > DEEPEST {
            return refuse(ConditionReason::TooLarge, format!("its spec nests more than {DEEPEST} levels"));
        }
        if id.kind == Consumer::SHOOT && is_backup(need) {
            return refuse(
                ConditionReason::Refused,
                format!("a Shoot cannot ask for that; create a {} on the hub", need.kind),
            );
        }
        // An extension may go by that field, and the other type has rules of its own.
        let other = object["spec"]["type"].as_str().map(|type_| Need::new(&need.kind, type_));
        if let Some(other) =
            other.filter(|other| other.folded() != need.folded() && !self.offers(other).is_empty())
        {
            return refuse(
                ConditionReason::Refused,
                format!("its spec.type names {other}; require that instead"),
            );
        }
        if let Err(why) = by.validate(&resource.validate, &object) {
            return refuse(ConditionReason::Refused, format!("Registration {} refuses it: {why}", by.name()));
        }
        if resource.retain {
            object["metadata"]["annotations"][names::KEEP_ANNOTATION] = "true".into();
        }
        let manifest = Values(object.as_object_mut().map(std::mem::take).unwrap_or_default());
        let object =
            SingleObject { manifest, any_scope: id.kind != Consumer::SHOOT, once: false, health: None };
        let readable = format!("{}-{name}", need.kind.to_lowercase());
        let installation = InstallationSpec {
            namespace: self.namespace_of(id),
            reasons: vec![id.clone()],
            consumer: Some(id.clone()),
            release: Some(Release { object: Some(object), ..Release::default() }),
            ..resolve::bare(&names::derived(&readable, &digest(&[&id.kind, &need.kind, name])), self.seed)
        };
        // To the seed that is another object, and the one before would be pruned.
        let present = self.index.installations.on(self.seed_name()).get(&installation.object_name());
        let present = present.into_iter().flatten().filter(|installation| {
            installation.verdict().is_none_or(|verdict| verdict.reason != ConditionReason::UnknownKind)
        });
        let mut before = present
            .filter_map(|installation| self::manifest(&installation.spec)?.get("apiVersion")?.as_str());
        if let Some(before) = before.find(|before| group(before) != group(api_version)) {
            let why = format!(
                "it is of {before}, and would now be of {api_version}; it stays until it is renamed or dropped"
            );
            return refuse(ConditionReason::ApiChanged, why);
        }
        Ok(Provision { providers, object: Some(installation) })
    }
}

fn is_backup(need: &Need) -> bool {
    [Consumer::BUCKET, Consumer::ENTRY].contains(&&*need.kind)
}

fn group(api_version: &str) -> &str {
    names::split_api_version(api_version).0
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// The manifest of the object that an Installation delivers for a consumer.
pub(crate) fn manifest(spec: &InstallationSpec) -> Option<&serde_json::Map<String, Value>> {
    Some(&spec.release.as_ref()?.object.as_ref()?.manifest.0)
}

/// The kind and name of that object.
pub(crate) fn object_of(spec: &InstallationSpec) -> Option<(&str, &str)> {
    let manifest = manifest(spec)?;
    Some((manifest.get("kind")?.as_str()?, manifest.get("metadata")?["name"].as_str()?))
}
