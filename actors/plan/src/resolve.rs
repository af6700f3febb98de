//! Turns install fields into the release for one seed.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;
use sower_proto::{
    Candidate, ConditionReason, Install, InstallationSpec, Origin, Release, Seed, Values,
    condition::Verdict,
    names,
    placeholder::{self, Placeholder, Variable},
};

use crate::{Index, PackageInfo, RevisionInfo, overrides, secrets::Reference};

/// The current revision of `package`.
pub(crate) fn revision<'a>(
    package: &str,
    index: &'a Index,
) -> Result<(&'a String, &'a Arc<RevisionInfo>), Verdict> {
    let about = |verdict: &Verdict| verdict.about(&format!("Package {package}"));
    let missing = || {
        let fix = format!("create it with `sower package {package} SOURCE | kubectl apply -f -`");
        Verdict::stalled(
            ConditionReason::PackageMissing,
            format!("there is no Package {package}; correct the name, or {fix}"),
        )
    };
    let info = index.packages.get(package).ok_or_else(missing)?;
    let info = info.as_ref().map_err(|unreadable| about(&unreadable.verdict()))?;
    let name = info.revision.as_ref().map_err(about)?;
    let revision = index.revisions.get(name).ok_or_else(|| about(&PackageInfo::no_revision()))?;
    Ok((name, revision.as_ref().map_err(|unreadable| about(&unreadable.verdict()))?))
}

/// The Installation that `install` asks for on `seed`, without its reasons.
pub(crate) fn installation(
    install: &Install,
    seed: &Seed,
    index: &Index,
) -> Result<InstallationSpec, Verdict> {
    place(install, seed, None, index)
}

/// Likewise, but on `host` if there is one, for `seed` as its guest.
pub(crate) fn place(
    install: &Install,
    seed: &Seed,
    host: Option<&Seed>,
    index: &Index,
) -> Result<InstallationSpec, Verdict> {
    let (revision_name, revision) = revision(&install.package, index)?;
    let invalid =
        |why: String| Verdict::stalled(ConditionReason::InvalidInstall, why).about(&install.package);
    let text = |written: &str| text(written, seed).map_err(|why| why.about(&install.package));

    let name = text(install.name.as_ref().unwrap_or(&install.package))?;
    if !names::is_name(&name) {
        return Err(invalid(format!(
            "name {name:?} must be at most 63 lower-case letters, digits, '-' and '.'"
        )));
    }
    let pinned = overrides::by_name(seed, &name)
        .and_then(|it| index.revisions.get(it.revision.as_ref()?)?.as_ref().ok());
    let revision = pinned.filter(|it| it.package == install.package).unwrap_or(revision);
    let written = install.namespace.as_ref().or(revision.namespace.as_ref()).unwrap_or(&seed.spec.namespace);
    let guest = host.and(seed.metadata.name.clone());
    let namespace = match host.zip(guest.as_ref()) {
        // Any other could be the same for two guests.
        Some((host, guest)) if !written.contains("${seed.name}") => {
            names::guest_namespace(&host.spec.namespace, guest)
        }
        _ => text(written)?,
    };
    if !names::is_dns_label(&namespace) {
        return Err(invalid(format!(
            "namespace {namespace:?} must be at most 63 lower-case letters, digits and '-'"
        )));
    }
    let origin = Origin {
        package: &install.package,
        revision: revision_name,
        version: None,
        values: &install.values,
        secrets: Vec::new(),
        copies: Vec::new(),
    };
    let mut spec = InstallationSpec { namespace, guest, ..bare(&name, host.unwrap_or(seed)) };
    spec.run(release(&origin, Shared::Now, seed, index)?);
    Ok(spec)
}

/// Which Secret values a release gets, of those that all seeds share.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shared {
    Now,
    AsInOrigin,
}

/// What `origin` comes to on `seed`.
pub(crate) fn release(
    origin: &Origin<'_>,
    shared: Shared,
    seed: &Seed,
    index: &Index,
) -> Result<Candidate, Verdict> {
    let about = |why: Verdict| why.about(origin.package);

    let revision = index.revisions.get(origin.revision).and_then(|it| it.as_ref().ok());
    let revision = revision.ok_or_else(|| about(PackageInfo::no_revision()))?;
    if !revision.takes_values && !origin.values.is_empty() {
        return Err(about(Verdict::stalled(
            ConditionReason::InvalidInstall,
            "plain manifests take no values; remove them",
        )));
    }
    let mut overlays = Vec::new();
    for (place, (selector, _)) in revision.overlays.iter().enumerate() {
        let selects = selector.matches(seed.metadata.labels.as_ref());
        let selects = selects.map_err(|why| {
            about(Verdict::stalled(ConditionReason::InvalidSelector, format!("overlays: {why}")))
        })?;
        overlays.extend(selects.then_some(place));
    }
    let placeholders =
        revision.placeholders.iter().chain(overlays.iter().flat_map(|it| &revision.overlays[*it].1));
    let substitutions = resolving(seed, ConditionReason::SubstitutionFailed, |resolve| {
        let parsed = placeholders.filter_map(|text| Placeholder::parse(text));
        parsed.map(|placeholder| Ok((placeholder.text.to_owned(), resolve(&placeholder)?))).collect()
    });
    let (mut values_from, mut secrets) = (Vec::new(), Vec::new());
    for reference in Reference::all(revision) {
        let (all, before) = match reference.is_copy() {
            true => (&mut secrets, &origin.copies),
            false => (&mut values_from, &origin.secrets),
        };
        all.extend(match shared == Shared::Now || reference.is_per_seed() {
            true => reference.read(origin.package, seed, index).map_err(about)?,
            false => before.iter().copied().find(|it| it.entry == reference.place).cloned(),
        });
    }
    let release = Release {
        package: origin.package.to_owned(),
        revision: origin.revision.to_owned(),
        version: origin.version.cloned(),
        values: object(origin.values, seed).map_err(about)?,
        substitutions: Values(substitutions.map_err(about)?),
        depends_on: revision.depends_on.clone(),
        overlays,
        values_from,
        secrets,
        ..Release::default()
    };
    Ok(Candidate {
        written_values: (release.values != *origin.values).then(|| origin.values.clone()),
        release,
        pinned: false,
    })
}

/// `written` with its placeholders replaced.
pub(crate) fn text(written: &str, seed: &Seed) -> Result<String, Verdict> {
    resolving(seed, ConditionReason::SubstitutionFailed, |mut resolve| {
        placeholder::expand_text(written, &mut resolve)
    })
}

/// The name that `install` has on `seed`.
pub(crate) fn name(install: &Install, seed: &Seed) -> Result<String, Verdict> {
    text(install.name.as_ref().unwrap_or(&install.package), seed)
}

/// An Installation without a release, in the seed's sower namespace.
pub(crate) fn bare(name: &str, seed: &Seed) -> InstallationSpec {
    InstallationSpec {
        seed_name: seed.metadata.name.clone().unwrap_or_default(),
        name: name.to_owned(),
        namespace: seed.spec.namespace.clone(),
        ..InstallationSpec::default()
    }
}

/// `object` with its placeholders replaced.
pub(crate) fn object(object: &Values, seed: &Seed) -> Result<Values, Verdict> {
    resolving(seed, ConditionReason::SubstitutionFailed, |mut resolve| {
        placeholder::expand(&object.0, &mut resolve)
    })
    .map(Values)
}

/// The value of a namespace label on `seed`.
pub(crate) fn label(key: &str, value: &str, seed: &Seed) -> Result<String, Verdict> {
    let label = resolving(seed, ConditionReason::InvalidNamespaceLabel, |mut resolve| {
        placeholder::expand_text(value, &mut resolve)
            .and_then(|value| names::check_label(key, &value).map(|()| value))
    });
    label.map_err(|why| why.about("namespaceLabels"))
}

type Resolve<'a> = &'a mut dyn FnMut(&Placeholder<'_>) -> Result<Value, String>;

/// Lets `expand` look placeholders up on `seed`. Its error gets `reason`, unless it only waits for the cluster to be reached.
fn resolving<T>(
    seed: &Seed,
    reason: ConditionReason,
    expand: impl FnOnce(Resolve<'_>) -> Result<T, String>,
) -> Result<T, Verdict> {
    // Many placeholders for one large claim would fill the memory, and fit no Installation.
    const MOST: usize = 1 << 20;
    let (mut bytes, mut is_early) = (0, false);
    let expanded = expand(&mut |placeholder| {
        // Before the cluster is reached, a default would be delivered only to be replaced.
        is_early = matches!(placeholder.variable, Variable::Claim(key) if is_discovered(key))
            && seed.cluster_id().is_none();
        if is_early {
            return Err("waiting for the cluster's claims to be discovered".to_owned());
        }
        let value = lookup(seed, placeholder)?;
        bytes += value.as_str().map_or_else(|| value.to_string().len(), str::len);
        (bytes <= MOST)
            .then_some(value)
            .ok_or_else(|| "what its placeholders stand for is over the limit of 1 MiB".to_owned())
    });
    expanded.map_err(|why| {
        if is_early {
            Verdict::reconciling(ConditionReason::Pending, why)
        } else {
            Verdict::stalled(reason, why)
        }
    })
}

/// Whether the claim `key` is read from the cluster.
pub(crate) fn is_discovered(key: &str) -> bool {
    key.starts_with(Seed::DISCOVERED) && key != Seed::HOSTED_ON
}

fn lookup(seed: &Seed, placeholder: &Placeholder<'_>) -> Result<Value, String> {
    let from = |map: Option<&BTreeMap<String, String>>, what: &str, key: &str| {
        let found = map.and_then(|map| map.get(key)).map(String::as_str).or(placeholder.default);
        found.map(str::to_owned).ok_or_else(|| {
            format!(
                "the Seed has no {what} {key}; add it, or give a default as in ${{seed.{what}s.{key}:-x}}"
            )
        })
    };
    let text = match placeholder.variable {
        Variable::Name => seed.metadata.name.clone().unwrap_or_default(),
        Variable::Namespace => seed.spec.namespace.clone(),
        Variable::Label(key) => from(seed.metadata.labels.as_ref(), "label", key)?,
        Variable::Claim(Seed::HOSTED_ON) => {
            let own = seed.spec.hosted_on.iter().map(|host| (Seed::HOSTED_ON.to_owned(), host.clone()));
            from(Some(&own.collect()), "claim", Seed::HOSTED_ON)?
        }
        Variable::Claim(key) if is_discovered(key) => {
            from(seed.status.as_ref().map(|status| &status.claims), "claim", key)?
        }
        Variable::Claim(key) => from(Some(&seed.spec.claims), "claim", key)?,
    };
    if !placeholder.json {
        return Ok(text.into());
    }
    let parsed = serde_json::from_str(&text).map_err(|e| format!("{} is not JSON: {e}", placeholder.text))?;
    Ok(as_stored(parsed))
}

/// The hub gives `2.0` back as `2`, which would look like a change on every pass.
fn as_stored(value: Value) -> Value {
    match value {
        Value::Number(number) if !number.is_i64() => {
            let shortest = number.as_f64().and_then(|float| float.to_string().parse().ok());
            Value::Number(shortest.unwrap_or(number))
        }
        Value::Array(items) => items.into_iter().map(as_stored).collect(),
        Value::Object(fields) => fields.into_iter().map(|(key, field)| (key, as_stored(field))).collect(),
        other => other,
    }
}
