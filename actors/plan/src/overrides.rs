//! A Seed's exceptions. They are laid over what the sources ask for, and wait for no gate.

use std::sync::Arc;

use serde_json::{Map, Value};
use sower_proto::{
    Candidate, Install, InstallationSpec, Origin, Override, Release, Seed, condition::Verdict, stalled,
};

use crate::{
    Index, RevisionInfo, expand,
    resolve::{self, SharedSecrets, by_name},
    store::StoreExt,
};

/// One override, and the Seed that has it.
#[derive(Clone, Copy)]
pub(crate) struct SeedOverride<'a> {
    pub(crate) entry: &'a Override,
    pub(crate) seed: &'a Seed,
    index: &'a Index,
}

/// The revisions that `seed` is pinned to, as far as the hub has them.
pub fn revisions<'a>(seed: &'a Seed, index: &'a Index) -> impl Iterator<Item = &'a Arc<RevisionInfo>> {
    seed.spec.overrides.iter().filter_map(|override_| index.revisions.read(override_.revision.as_ref()?))
}

/// Whether `seed` does without `install`. Then it need not have the labels or Secrets for it.
pub(crate) fn skips(seed: &Seed, install: &Install) -> bool {
    let name = expand::name(install, seed);
    name.is_ok_and(|name| by_name(seed, &name).is_some_and(|it| it.skip))
}

/// What `entry` does, in words.
pub fn describe(entry: &Override, index: &Index) -> String {
    entry.describe(entry.revision.as_ref().and_then(|name| index.revision_known_as(name).version))
}

/// What is wrong with `entry`, which `seed` has.
pub fn fault(entry: &Override, seed: &Seed, index: &Index) -> Option<Verdict> {
    let seed_override = SeedOverride { entry, seed, index };
    let on = seed
        .spec
        .hosted_on
        .iter()
        .chain(&seed.metadata.name)
        .flat_map(|on| index.installations.on(on).readable());
    let mut own = on.map(|it| &it.spec).filter(|spec| {
        seed.metadata.name.as_deref() == Some(spec.subject())
            && seed.override_of(&spec.name, &spec.namespace) == Some(entry)
    });
    let foreign =
        || own.find_map(|spec| seed_override.check_package(spec.wanted()?, spec.release.as_ref()).err());
    let fault =
        seed_override.pin().err().or_else(foreign).or_else(|| expand::object(&entry.values, seed).err());
    fault.filter(|_| !entry.skip)
}

impl<'a> SeedOverride<'a> {
    /// The one for `spec`, which is on the seed `on`. A guest has its own, and a default resource its module's skip.
    pub(crate) fn of(spec: &InstallationSpec, on: &'a Seed, index: &'a Index) -> Option<Self> {
        let seed = spec.guest.as_ref().map_or(Some(on), |guest| index.seed(guest).map(|it| &**it))?;
        let entry = match spec.module.as_ref().filter(|it| it.default_resource) {
            _ if spec.consumer.is_some() => None,
            Some(module) => {
                let mut beside = index.installations.on(&spec.seed_name).readable().map(|it| &it.spec);
                let own = beside
                    .find(|spec| spec.name == module.name && spec.as_module().is_some())
                    .unwrap_or(spec);
                seed.override_of(&module.name, &own.namespace).filter(|it| it.skip)
            }
            None => seed.override_of(&spec.name, &spec.namespace),
        };
        Some(Self { entry: entry?, seed, index })
    }

    /// The Package and the revision that it chooses, if it does.
    fn pin(self) -> Result<Option<(&'a str, &'a str)>, Verdict> {
        let Some(name) = &self.entry.revision else {
            let current =
                |package: &'a String| Ok((&**package, &**resolve::revision(package, self.index)?.0));
            return self.entry.package.as_ref().map(current).transpose();
        };
        let missing =
            format!("there is no PackageRevision {name}; a Package's status.history lists those that it has");
        let found = self.index.revisions.get(name).ok_or_else(|| stalled!(RevisionMissing, "{missing}"))?;
        let package = &found.as_ref().map_err(|it| it.verdict())?.package;
        match self.entry.package.as_ref().filter(|given| *given != package) {
            Some(other) => {
                Err(stalled!(InvalidOverride, "{name} is a revision of {package}, not of {other}"))
            }
            None => Ok(Some((package, name))),
        }
    }

    /// Refuses the revision of a Package that has nothing to do with the add-on, unless the override names that too.
    fn check_package(self, asked: &Release, running: Option<&Release>) -> Result<(), Verdict> {
        let Some((package, revision)) = self.pin()?.filter(|_| self.entry.package.is_none()) else {
            return Ok(());
        };
        let mut templates = self.index.templates.readable().map(|it| &it.spec);
        if running.into_iter().chain([asked]).any(|release| release.package == package)
            || templates.any(|it| it.module == self.entry.name && it.install.package == package)
        {
            return Ok(());
        }
        let fix = format!("if it is to become that, add `package: {package}`");
        Err(stalled!(
            InvalidOverride,
            "{revision} is a revision of {package}, not of {}; {fix}",
            asked.package
        ))
    }

    /// What the seed is to run in place of `asked`, where it now has `running`.
    pub(crate) fn apply(self, asked: Candidate, running: Option<&Release>) -> Result<Candidate, Verdict> {
        let refuse = |why: &str| Err(stalled!(InvalidOverride, "{why}"));
        if !asked.release.is_package() && (self.entry.pins() || !self.entry.values.is_empty()) {
            return refuse("it comes from no Package, and can only be skipped");
        }
        self.check_package(&asked.release, running)?;
        let mut candidate = match self.pin()? {
            None => asked,
            Some((package, revision)) => {
                // A module must not count as upgraded while it is held back.
                let mut templates = self.index.templates.readable().map(|it| &it.spec);
                let own = templates.find(|template| {
                    template.module == self.entry.name
                        && template.install.package == package
                        && package != asked.release.package
                });
                let otherwise =
                    running.and_then(|it| it.version.as_ref()).filter(|_| package != asked.release.package);
                let otherwise = otherwise.or(asked.release.version.as_ref());
                let version = asked.release.version.as_ref().and(own.map(|it| &it.version).or(otherwise));
                let origin = Origin { package, revision, version, ..asked.origin() };
                let chosen = match self.entry.inputs.as_ref().filter(|_| self.entry.revision.is_some()) {
                    Some(inputs) => {
                        resolve::with_inputs(&origin, inputs, SharedSecrets::Only, self.seed, self.index)?
                    }
                    None => resolve::release(&origin, SharedSecrets::Now, self.seed, self.index)?,
                };
                Candidate { pinned: true, ..chosen }
            }
        };
        if !self.entry.values.is_empty() && !self.takes_values(&candidate.release) {
            return refuse("plain manifests take no values; name another package instead");
        }
        candidate.release.seed_values = expand::object(&self.entry.values, self.seed)?;
        Ok(candidate)
    }

    /// Whether `wanted` is what it has just chosen. A change to all seeds' values is none of its making, and is gated.
    pub(crate) fn is_new_pin(self, spec: &InstallationSpec, wanted: &Candidate) -> bool {
        let has_it = spec.release.as_ref().is_some_and(|release| release.revision == wanted.release.revision);
        match &self.entry.inputs {
            Some(_) => {
                self.entry.pins()
                    && !(has_it
                        && spec.pinned
                        && spec.running().is_some_and(|it| it.inputs() == wanted.inputs()))
            }
            // A pin to what it runs must not bring the values that wait at the gate.
            None => {
                self.entry.pins()
                    && (!has_it || (!spec.pinned && spec.release.as_ref() == Some(&wanted.release)))
            }
        }
    }

    fn takes_values(self, release: &Release) -> bool {
        !self
            .index
            .revisions
            .get(&release.revision)
            .is_some_and(|entry| entry.iter().any(|it| !it.takes_values))
    }

    /// Gives what `spec` runs, or may return to, the values of `wanted`. The rest of that may have to wait.
    pub(crate) fn stamp(self, spec: &mut InstallationSpec, wanted: &Release) {
        let is_due =
            |release: &&Release| release.seed_values != wanted.seed_values && self.takes_values(release);
        let stamped =
            |release: &Release| Release { seed_values: wanted.seed_values.clone(), ..release.clone() };
        if let Some(release) = spec.release.as_ref().filter(is_due).map(stamped) {
            // It would count as a rollback, and run those hooks.
            let is_rolled_back = spec.is_rolled_back();
            spec.last_good.take_if(|_| is_rolled_back);
            spec.replace_release(release);
        }
        if let Some(good) = spec.last_good.as_mut().filter(|candidate| is_due(&&candidate.release)) {
            good.release = stamped(&good.release);
        }
    }
}

/// `release` without the values that its override hides. Sources need not agree on those.
pub(crate) fn visible(release: &Release) -> Release {
    fn strip(values: &mut Map<String, Value>, over: &Map<String, Value>) {
        values.retain(|key, value| match (value, over.get(key)) {
            (Value::Object(below), Some(Value::Object(over))) => {
                strip(below, over);
                !below.is_empty()
            }
            (_, over) => over.is_none(),
        });
    }
    let mut visible = release.clone();
    strip(&mut visible.values.0, &release.seed_values.0);
    visible
}
