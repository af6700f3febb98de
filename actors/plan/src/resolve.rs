//! Turns install fields into the release for one seed.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;
use sower_proto::{
    Install, InstallationSpec, Release, Seed, Values,
    condition::Verdict,
    names,
    placeholder::{self, Placeholder, Variable},
};

use crate::{Index, PackageInfo, RevisionInfo};

/// The current revision of `package`.
pub(crate) fn revision<'a>(
    package: &str,
    index: &'a Index,
) -> Result<(&'a String, &'a Arc<RevisionInfo>), Verdict> {
    let about = |verdict: &Verdict| verdict.about(&format!("Package {package}"));
    let missing = || {
        let fix = format!("create it with `sower package {package} SOURCE | kubectl apply -f -`");
        Verdict::stalled(
            "PackageMissing",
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
    let (revision_name, revision) = revision(&install.package, index)?;
    let invalid = |why: String| Verdict::stalled("InvalidInstall", why).about(&install.package);
    let unresolved = |why: String| unresolved("SubstitutionFailed", why).about(&install.package);
    let resolve = &mut |placeholder: &Placeholder<'_>| lookup(seed, placeholder);

    let name = install.name.as_ref().unwrap_or(&install.package);
    let name = placeholder::expand_text(name, resolve).map_err(unresolved)?;
    if !names::is_name(&name) {
        return Err(invalid(format!(
            "name {name:?} must be at most 63 lower-case letters, digits, '-' and '.'"
        )));
    }
    let namespace =
        install.namespace.as_ref().or(revision.namespace.as_ref()).unwrap_or(&seed.spec.namespace);
    let namespace = placeholder::expand_text(namespace, resolve).map_err(unresolved)?;
    if !names::is_dns_label(&namespace) {
        return Err(invalid(format!(
            "namespace {namespace:?} must be at most 63 lower-case letters, digits and '-'"
        )));
    }
    if !revision.takes_values && !install.values.is_empty() {
        return Err(invalid("plain manifests take no values; remove them".into()));
    }
    let substitutions = (revision.placeholders.iter().filter_map(|text| Placeholder::parse(text)))
        .map(|placeholder| Ok((placeholder.text.to_owned(), lookup(seed, &placeholder)?)))
        .collect::<Result<_, String>>();
    let release = Release {
        package: install.package.clone(),
        revision: revision_name.clone(),
        values: Values(placeholder::expand(&install.values.0, resolve).map_err(unresolved)?),
        substitutions: Values(substitutions.map_err(unresolved)?),
        depends_on: revision.depends_on.clone(),
        ..Release::default()
    };
    Ok(InstallationSpec { namespace, release: Some(release), ..bare(&name, seed) })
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
    let expanded =
        placeholder::expand(&object.0, &mut |placeholder: &Placeholder<'_>| lookup(seed, placeholder));
    expanded.map(Values).map_err(|why| unresolved("SubstitutionFailed", why))
}

/// The value of a namespace label on `seed`.
pub(crate) fn label(key: &str, value: &str, seed: &Seed) -> Result<String, Verdict> {
    placeholder::expand_text(value, &mut |placeholder: &Placeholder<'_>| lookup(seed, placeholder))
        .and_then(|value| names::check_label(key, &value).map(|()| value))
        .map_err(|why| unresolved("InvalidNamespaceLabel", why).about("namespaceLabels"))
}

const UNDISCOVERED: &str = "waiting for the cluster's claims to be discovered";

fn unresolved(reason: &str, why: String) -> Verdict {
    if why == UNDISCOVERED { Verdict::reconciling("Pending", why) } else { Verdict::stalled(reason, why) }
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
        Variable::Claim(key) if key.starts_with(Seed::DISCOVERED) => {
            // Before that, a default would be delivered only to be replaced.
            let status =
                seed.status.as_ref().filter(|status| status.cluster_id.is_some()).ok_or(UNDISCOVERED)?;
            from(Some(&status.claims), "claim", key)?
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
