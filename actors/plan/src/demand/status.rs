//! How a Registration or a consumer stands.

use std::sync::Arc;

use sower_proto::{
    ConditionReason, Counts, Installation, InstallationSpec, MetaExt, Reason, Resource, Seed,
    condition::{Phase, Verdict},
    digest, ready, reconciling, stalled,
};

use super::{
    Consumer, RegistrationInfo,
    catalog::Catalog,
    objects::entry_with_object,
    requirement::{Provision, manifest, object_of},
};
use crate::{
    Aggregates, Index, Plan,
    aggregate::{Part, Share},
    baseline::broken_selector,
    demand::catalog::not_granted,
    progress, resolve,
    store::StoreExt,
    verdicts,
};

/// What a consumer's status should say.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ConsumerSummary {
    /// Its `Ready`.
    pub overall: Verdict,
    /// Its `ExtensionsReady`.
    pub extensions: Verdict,
    /// The Seed where it still is.
    pub seed: Option<String>,
    /// The namespace of its objects.
    pub namespace: Option<String>,
    /// Whether it has objects or is about to, and so needs a finalizer.
    pub has_objects: bool,
}

/// How a Shoot, BackupBucket or BackupEntry stands.
pub fn consumer(id: &Reason, consumer: &Consumer, index: &Index) -> ConsumerSummary {
    let objects: Vec<_> = index.installations.of(id).collect();
    let catalog = host(id, consumer, index);
    let (extensions, wants_objects) = match &catalog {
        Ok(catalog) => requirements(catalog, id, consumer),
        Err(why) => (why.clone(), false),
    };
    // Where it was before stays first, however often it has moved since.
    let before = consumer.status.as_ref().and_then(|status| status.seed_name.as_ref());
    let hosted = catalog.as_ref().ok().map(Catalog::seed_name);
    let elsewhere = objects.iter().filter(|installation| Some(&*installation.spec.seed_name) != hosted);
    let left = elsewhere.min_by_key(|installation| Some(&installation.spec.seed_name) != before);
    let overall = match (entry_with_object(id, index), objects.first(), left) {
        (Some(entry), Some(_), _) if consumer.is_deleting() => {
            reconciling!(InUse, "the deletion waits for its entries, such as {entry}")
        }
        (_, Some(object), _) if consumer.is_deleting() => going(object, index).about("the deletion waits"),
        (.., Some(left)) if extensions.phase == Phase::Stalled => Verdict::stalled(
            &extensions.reason,
            format!("{}; {}", extensions.message, moving(left, index).message),
        ),
        (.., Some(left)) => moving(left, index),
        _ => extensions.clone(),
    };
    ConsumerSummary {
        overall,
        extensions,
        seed: left.map(|it| it.spec.seed_name.clone()).or(hosted.map(str::to_owned)),
        namespace: catalog.ok().map(|catalog| catalog.namespace_of(id)),
        has_objects: wants_objects || !objects.is_empty(),
    }
}

fn host<'a>(id: &Reason, consumer: &Consumer, index: &'a Index) -> Result<Catalog<'a>, Verdict> {
    let name =
        consumer.seed.as_ref().ok_or_else(|| stalled!(NoSeed, "it is on no seed; set spec.seedName"))?;
    let missing = || stalled!(SeedMissing, "there is no Seed {name}; add it, or correct seedName");
    let seed = index.seeds.get(name).ok_or_else(missing)?.as_ref();
    let seed = seed.map_err(|unreadable| unreadable.verdict().about(&format!("Seed {name}")))?;
    let catalog = Catalog::new(seed, index);
    if catalog.grants(id.namespace.as_ref()) { Ok(catalog) } else { Err(not_granted(id, name)) }
}

/// What is waited for, and whether any requirement has an object.
fn requirements(catalog: &Catalog<'_>, id: &Reason, consumer: &Consumer) -> (Verdict, bool) {
    let all = match catalog.requirements(id, consumer) {
        Ok(all) => all,
        Err(why) => return (why, false),
    };
    let (mut verdicts, mut has_objects) = (Vec::new(), false);
    for requirement in all.iter().filter(|it| !it.doubtful) {
        verdicts.push(match catalog.provide(id, requirement, &all) {
            Ok(Provision { providers, object }) => {
                has_objects |= object.is_some();
                let extensions = providers.iter().map(|offer| extension(catalog, offer.by));
                let waited_for =
                    Verdict::worst(extensions).map(|verdict| verdict.about(&requirement.need.to_string()));
                let unmet =
                    waited_for.or_else(|| Verdict::worst(object.map(|spec| delivery(&spec, catalog.index))));
                // Nothing changes there meanwhile, so that is what is waited for.
                unmet.map(|verdict| {
                    verdicts::out_of_reach(catalog.seed).map_or(verdict, |why| unreached(catalog, &why))
                })
            }
            Err(why) => Some(why),
        });
    }
    let met = || ready!(ExtensionsReady, "{0} of {0} requirements met", verdicts.len());
    (Verdict::worst(verdicts.iter().flatten().cloned()).unwrap_or_else(met), has_objects)
}

/// A tenant is told that its seed is out of reach, and not the details of why.
fn unreached(catalog: &Catalog<'_>, why: &Verdict) -> Verdict {
    reconciling!(WaitingForSeed, "waiting for Seed {} ({})", catalog.seed_name(), why.reason)
}

fn extension(catalog: &Catalog<'_>, by: &RegistrationInfo) -> Verdict {
    let (name, install) = (by.name(), by.registration.spec.install.as_ref());
    let present = catalog.index.installations.on(catalog.seed_name()).readable();
    let verdict = match present
        .filter(|installation| installation.spec.is_for(name))
        .map(|installation| verdicts::installation(installation))
        .max_by_key(|it| it.phase)
    {
        Some(verdict) => verdict,
        None => match install.map(|install| resolve::installation(install, catalog.seed, catalog.index)) {
            Some(Err(why)) => why,
            Some(Ok(spec))
                if catalog.seed.override_of(&spec.name, &spec.namespace).is_some_and(|it| it.skip) =>
            {
                stalled!(Skipped, "the Seed skips it")
            }
            _ if catalog.seed.is_ejected() => {
                stalled!(Ejected, "the Seed is ejected")
            }
            _ => verdicts::pending(),
        },
    };
    let message = format!("waiting for the extension {name}: {}", verdict.message);
    match verdict.phase {
        Phase::Ready => verdict,
        Phase::Reconciling => reconciling!(WaitingForExtension, "{message}"),
        Phase::Stalled => stalled!(ExtensionFailed, "{message}"),
    }
}

fn delivery(wanted: &InstallationSpec, index: &Index) -> Verdict {
    let present = index.installations.on(&wanted.seed_name).get(&wanted.object_name());
    let asked = |spec: &'_ InstallationSpec| {
        manifest(spec).map(|manifest| digest(&(manifest.get("apiVersion"), manifest.get("spec"))))
    };
    let verdict = match present {
        Some(Ok(present)) if asked(&present.spec) == asked(wanted) && present.spec.is_wanted() => {
            verdicts::installation(present)
        }
        _ => verdicts::pending(),
    };
    verdict.about(&title(wanted))
}

fn title(object: &InstallationSpec) -> String {
    object_of(object).map_or_else(|| object.name.clone(), |(kind, name)| format!("{kind} {name}"))
}

fn moving(left: &Installation, index: &Index) -> Verdict {
    let (seed, object) = (&left.spec.seed_name, title(&left.spec));
    let mut objects = left.spec.consumer.iter().flat_map(|id| index.installations.of(id));
    if objects.all(|installation| installation.spec.seed_name != *seed || installation.spec.is_unwanted()) {
        return going(left, index);
    }
    let message = format!(
        "its objects on Seed {seed}, such as {object}, stay until `sower confirm --seed {seed} --uninstall`"
    );
    reconciling!(Moving, "{message}")
}

/// Why an object that is not wanted is still there.
fn going(object: &Installation, index: &Index) -> Verdict {
    let seed = &object.spec.seed_name;
    let away = index.seeds.get(seed).and_then(|entry| verdicts::out_of_reach(entry.as_ref().ok()?));
    let why = match (away, verdicts::installation(object)) {
        (Some(away), _) => format!("the seed is out of reach ({})", away.reason),
        (None, verdict) if verdict.phase != Phase::Ready && verdict.reason != ConditionReason::Pending => {
            verdict.message
        }
        (None, _) => "it goes after the grace period".to_owned(),
    };
    reconciling!(Removing, "{} is still on Seed {seed}: {why}", title(&object.spec))
}

/// How a Registration stands over all seeds.
pub fn registration(info: &RegistrationInfo, fleet: &Aggregates) -> (Verdict, Counts) {
    let (index, name) = (&fleet.index, info.name());
    let [problems, seeds] =
        [Part::Problems, Part::Seeds].map(|part| fleet.tally(&Reason::new(Reason::REGISTRATION, name), part));
    let counts = seeds.counts();
    if info.is_deleting() {
        let is_ours = |it: &Arc<Installation>| it.spec.extensions.iter().any(|it| it.registration == name);
        let first =
            index.installations.load_all().take_while(|_| counts.total > 0).find(is_ours).map(|first| {
                match first.spec.is_for(name) {
                    true => reconciling!(InUse, "what it provides is still required there"),
                    false => progress::installed(&first, index),
                }
                .about(&format!("Seed {}", first.spec.seed_name))
            });
        return (verdicts::deletion_waits(first.as_ref(), counts.total), counts);
    }
    let verdict = fault(info, index)
        .or_else(|| Verdict::worst_among(problems.first_unready().into_iter().chain(seeds.first_unready())))
        .unwrap_or_else(|| ready!(Installed, "{0} of {0} seeds ready", counts.total));
    (verdict, counts)
}

/// What is wrong with it on every seed.
fn fault(info: &RegistrationInfo, index: &Index) -> Option<Verdict> {
    let spec = &info.registration.spec;
    let automatic = spec.resources.iter().find_map(|resource| resource.auto_enable.as_ref()?.check().err());
    (spec.seed_selector.check().err().map(|why| broken_selector(&why)))
        .or_else(|| automatic.map(|why| stalled!(InvalidSelector, "autoEnable: {why}")))
        .or_else(|| info.broken_rule().map(|why| stalled!(InvalidRule, "validate: {why}")))
        .or_else(|| spec.resources.iter().find_map(|resource| outranked(info, resource, index)))
        .or_else(|| resolve::revision(&spec.install.as_ref()?.package, index).err())
}

fn outranked(info: &RegistrationInfo, resource: &Resource, index: &Index) -> Option<Verdict> {
    let need = Some(resource.provided.need.folded()).filter(|_| resource.provided.primary)?;
    let claims = |other: &RegistrationInfo| {
        other
            .registration
            .spec
            .resources
            .iter()
            .any(|resource| resource.provided.primary && resource.provided.need.folded() == need)
    };
    let overlaps = |other: &RegistrationInfo| {
        other.registration.spec.seed_selector == info.registration.spec.seed_selector
            || index
                .seeds
                .readable()
                .any(|seed| [info, other].iter().all(|registration| registration.selects(seed) == Ok(true)))
    };
    let mut others = index.registrations.readable();
    let first = others.find(|other| other.rank() < info.rank() && claims(other) && overlaps(other))?;
    let fix = "set primary to false, or select other seeds";
    let message =
        format!("Registration {} is already the primary for {}; {fix}", first.name(), resource.provided.need);
    Some(stalled!(PrimaryConflict, "{message}"))
}

/// Why `seed` cannot have the installs of the Registrations that it needs.
pub(crate) fn shares(seed: &Seed, plan: &Plan) -> impl Iterator<Item = Share> {
    let mut said = std::collections::BTreeSet::new();
    let problems = plan.problems.iter().filter(|it| it.of.kind == Reason::REGISTRATION && it.guest.is_none());
    let first = problems.filter(move |problem| said.insert(&problem.of));
    first
        .map(|problem| Share::new(problem.of.clone(), Part::Problems, seed.metadata.name(), &problem.verdict))
}
