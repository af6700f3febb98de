//! Turns install fields into the release for one seed.

use std::sync::Arc;

use sower_proto::{
    Candidate, ConditionReason, Inputs, Install, InstallationSpec, MetaExt, Origin, Override, Release, Seed,
    Values, condition::Verdict, names, placeholder::Placeholder, stalled,
};

use crate::{
    Index, PackageInfo, RevisionInfo, content,
    expand::{object, resolving, text},
    secret_reference::Reference,
    store::StoreExt,
};

/// The current revision of `package`.
pub(crate) fn revision<'a>(
    package: &str,
    index: &'a Index,
) -> Result<(&'a String, &'a Arc<RevisionInfo>), Verdict> {
    let about = |verdict: &Verdict| verdict.about(&format!("Package {package}"));
    let missing = || {
        let fix = format!("create it with `sower package {package} SOURCE | kubectl apply -f -`");
        stalled!(PackageMissing, "there is no Package {package}; correct the name, or {fix}")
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
    let invalid = |why: String| stalled!(InvalidInstall, "{why}").about(&install.package);
    let text = |written: &str| text(written, seed).map_err(|why| why.about(&install.package));

    let name = text(install.name.as_ref().unwrap_or(&install.package))?;
    if !names::is_name(&name) {
        return Err(invalid(format!(
            "name {name:?} must be at most 63 lower-case letters, digits, '-' and '.'"
        )));
    }
    let pinned =
        by_name(seed, &name).and_then(|override_| index.revisions.read(override_.revision.as_ref()?));
    let revision = pinned.filter(|revision| revision.package == install.package).unwrap_or(revision);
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
        shared: None,
        version: None,
        values: &install.values,
        secrets: Vec::new(),
        copies: Vec::new(),
    };
    let mut spec = InstallationSpec { namespace, guest, ..bare(&name, host.unwrap_or(seed)) };
    spec.run(release(&origin, SharedSecrets::Now, seed, index)?);
    Ok(spec)
}

/// Which Secret values a release gets, of those that all seeds share.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SharedSecrets {
    Now,
    AsInOrigin,
    /// Likewise, and of the seed's own too: one that the origin lacks is not read.
    Only,
}

/// What `origin` comes to on `seed`.
pub(crate) fn release(
    origin: &Origin<'_>,
    shared: SharedSecrets,
    seed: &Seed,
    index: &Index,
) -> Result<Candidate, Verdict> {
    let about = |why: Verdict| why.about(origin.package);

    let revision = index.revisions.read(origin.revision);
    let revision = revision.ok_or_else(|| about(PackageInfo::no_revision()))?;
    if !revision.takes_values && !origin.values.is_empty() {
        return Err(about(stalled!(InvalidInstall, "plain manifests take no values; remove them")));
    }
    let overlays = revision.overlays_of(seed).map_err(about)?;
    let chosen = revision.contents.as_ref().map(|all| content::choose(revision, all, &overlays, seed));
    let (content, in_content) = chosen.transpose().map_err(about)?.unzip();
    let in_overlays = overlays.iter().flat_map(|place| &revision.overlays[*place].1);
    let placeholders =
        revision.placeholders.iter().chain(in_overlays).chain(in_content.into_iter().flatten());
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
        let kept = before.iter().copied().find(|values| values.entry == reference.place);
        let is_read = shared == SharedSecrets::Now
            || (shared == SharedSecrets::AsInOrigin && reference.is_per_seed() && kept.is_none());
        all.extend(match is_read {
            true => reference.read(origin.package, seed, index).map_err(about)?,
            false => kept.cloned(),
        });
    }
    let release = Release {
        package: origin.package.to_owned(),
        revision: origin.revision.to_owned(),
        version: origin.version.cloned(),
        values: object(origin.values, seed).map_err(about)?,
        substitutions: Values(substitutions.map_err(about)?),
        depends_on: revision.depends_on.clone(),
        content,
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

/// What the revision of `origin` comes to on `seed` with `inputs`, in place of those that are asked for now.
pub(crate) fn with_inputs(
    origin: &Origin<'_>,
    inputs: &Inputs,
    shared: SharedSecrets,
    seed: &Seed,
    index: &Index,
) -> Result<Candidate, Verdict> {
    for name in inputs.snapshots() {
        // Whoever writes a Seed must not be able to have any other Secret delivered.
        if !name.starts_with(&format!("{}.values.", origin.package)) {
            return Err(stalled!(
                InvalidOverride,
                "Secret {name} is no snapshot of Package {}",
                origin.package
            ));
        } else if index.secrets.as_ref().is_some_and(|secrets| !secrets.all().contains_key(name)) {
            return Err(stalled!(SecretMissing, "the snapshot of its values, Secret {name}, is gone"));
        }
    }
    let (secrets, copies) = (inputs.values_from.iter().collect(), inputs.secrets.iter().collect());
    release(&Origin { values: &inputs.values, secrets, copies, ..origin.clone() }, shared, seed, index)
}

/// An Installation without a release, in the seed's sower namespace.
pub(crate) fn bare(name: &str, seed: &Seed) -> InstallationSpec {
    InstallationSpec {
        seed_name: seed.metadata.name().to_owned(),
        name: name.to_owned(),
        namespace: seed.spec.namespace.clone(),
        ..InstallationSpec::default()
    }
}

/// The override of `seed` for whatever it calls `name`, in any namespace.
pub(crate) fn by_name<'a>(seed: &'a Seed, name: &str) -> Option<&'a Override> {
    seed.spec.overrides.iter().rfind(|override_| override_.name == name && override_.namespace.is_none())
}
