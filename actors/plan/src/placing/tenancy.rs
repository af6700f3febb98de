//! What an Assignment outside sower's namespace may do.

use std::collections::BTreeSet;

use serde_json::{Map, Value};
use sower_proto::{
    Assignment, ConditionReason, InstallationSpec, MetaExt, Reason, Release, Seed, condition::Verdict, names,
    stalled,
};

use crate::{Index, Problem, placing::grants};

/// Whether `reason` is an object in a namespace other than sower's own, `sower_ns`.
pub(crate) fn is_tenant(reason: &Reason, sower_ns: &str) -> bool {
    reason.namespace.as_ref().is_some_and(|namespace| namespace != sower_ns)
}

/// Says why `assignment` may not have what it asks for.
pub(super) fn check(assignment: &Assignment, index: &Index) -> Result<(), Verdict> {
    let (namespace, install) = (assignment.metadata.namespace(), &assignment.spec.install);
    if namespace == index.namespace {
        return Ok(());
    }
    let (name, refuse) = (&install.package, |reason, why: String| Err(Verdict::stalled(reason, why)));
    // A tenant is told no more of a Package that it may not use than of one that does not exist.
    let granting = index
        .package(name)
        .filter(|package| names::grants(&package.policies.assignable_from, &index.namespace, namespace));
    let Some(package) = granting else {
        return refuse(
            ConditionReason::NotGranted,
            format!("there is no Package {name} that has {namespace} in its assignableFrom"),
        );
    };
    if install.name.is_some() || install.namespace.is_some() {
        let why = format!(
            "only an Assignment in {} may set install.name or install.namespace; remove that",
            index.namespace
        );
        return refuse(ConditionReason::NotOverridable, why);
    }
    let allowed = &package.policies.overridable;
    let Some(path) = forbidden(&install.values.0, "", allowed) else { return Ok(()) };
    let list = if allowed.is_empty() { "none".to_owned() } else { allowed.join(", ") };
    refuse(
        ConditionReason::NotOverridable,
        format!("the value {path} is not among the overridable ones of Package {name}, which are: {list}"),
    )
}

/// The pointer to the first of `values` that is neither `allowed` nor below one that is.
fn forbidden(values: &Map<String, Value>, above: &str, allowed: &[String]) -> Option<String> {
    values.iter().find_map(|(key, value)| {
        let path = format!("{above}/{}", jsonptr::Token::new(key).encoded());
        match value {
            _ if allowed.contains(&path) => None,
            Value::Object(below) if !below.is_empty() => forbidden(below, &path, allowed),
            _ => Some(path),
        }
    })
}

/// Of `requests` on one `subject`, those that decide it, and a problem for each of the others that differs.
/// Cluster-scoped sources rank first, then those in sower's namespace. The `silent` keep their rank,
/// though they cannot say what they want.
pub(crate) fn precedence<T: Clone + PartialEq>(
    requests: &[(Reason, T)],
    silent: &[Reason],
    subject: &str,
    sower_ns: &str,
) -> (Vec<(Reason, T)>, Vec<Problem>) {
    let rank = |reason: &Reason| (reason.namespace.is_some(), is_tenant(reason, sower_ns));
    let Some(first) = requests.iter().map(|it| &it.0).chain(silent).min_by_key(|reason| rank(reason)) else {
        return Default::default();
    };
    let (deciding, others): (Vec<_>, Vec<_>) =
        requests.iter().cloned().partition(|asked| rank(&asked.0) == rank(first));
    let differ =
        others.into_iter().filter(|(_, asked)| deciding.first().is_some_and(|first| first.1 != *asked));
    let overruled =
        differ.map(|it| it.0).collect::<BTreeSet<_>>().into_iter().map(|of| {
            Problem::new(of, stalled!(Overruled, "{subject} is as {first} asks, which ranks higher"))
        });
    let overruled = overruled.collect();
    (deciding, overruled)
}

/// An Assignment that ranks with those `deciding`, and keeps `present` though it cannot say what it wants,
/// is taken to want the package and the values that are there.
pub(crate) fn silent_equal(
    deciding: &[(Reason, Release)],
    present: &InstallationSpec,
    sower_ns: &str,
) -> Option<(Reason, Release)> {
    let ((first, asked), there) = (deciding.first()?, present.wanted()?);
    let silent = present.reasons.iter().find(|reason| {
        reason.namespace.is_some()
            && first.namespace.is_some()
            && is_tenant(reason, sower_ns) == is_tenant(first, sower_ns)
            && deciding.iter().all(|(other, _)| other != *reason)
    })?;
    Some((
        silent.clone(),
        Release { package: there.package.clone(), values: there.values.clone(), ..asked.clone() },
    ))
}

/// The seed on which the install for `seed` is, with its name.
pub(crate) fn host<'a>(
    seed: &'a Seed,
    namespace: &str,
    index: &'a Index,
) -> Result<(&'a str, &'a Seed), Verdict> {
    let Some(name) = &seed.spec.hosted_on else { return Ok((seed.metadata.name(), seed)) };
    let refuse = |reason, why: &str| Verdict::stalled(reason, format!("its host, Seed {name}, {why}"));
    let host = index
        .seed(name)
        .filter(|it| !it.is_leaving())
        .ok_or_else(|| refuse(ConditionReason::HostMissing, "is missing or leaving"))?;
    let worker =
        |seed: &'a Seed| seed.metadata.labels.as_ref()?.get(names::WORKER_LABEL).filter(|it| !it.is_empty());
    if !grants(host, namespace, index) {
        return Err(refuse(
            ConditionReason::NotGranted,
            &format!("does not have {namespace} in its assignableFrom"),
        ));
    }
    if worker(host).is_some_and(|name| Some(name) != worker(seed)) {
        return Err(refuse(
            ConditionReason::HostOfOtherWorker,
            "has a worker that does not see it; give both one sower.dev/worker-name",
        ));
    }
    Ok((name, host))
}
