//! Merges the answers of all sources with what is installed.

mod merge;

use std::collections::{BTreeMap, BTreeSet};

use sower_proto::{
    Extension, Install, Installation, InstallationSpec, MetaExt, Purging, Reason, Seed, digest,
    names::EXTENSION_ANNOTATION,
};

use self::merge::agree;
use crate::{
    Answer, Baseline, Index, Modules, Plan, Problem, Store, Wants, definitions, demand::objects::is_retained,
    ejected, expand, gate, moves, overrides, resolve, store::StoreExt,
};

/// The wants so far, each with all who voiced it.
pub(crate) struct Draft<'a> {
    seed: &'a Seed,
    index: &'a Index,
    fleet: &'a Index,
    present: &'a Store<Installation>,
    installs: BTreeMap<String, Vec<(Reason, InstallationSpec)>>,
    objects: Vec<(InstallationSpec, Vec<Reason>)>,
    labels: BTreeMap<String, Vec<(Reason, String)>>,
    /// By Registration: the DemandRules that ask for it.
    rules: BTreeMap<Reason, BTreeSet<Reason>>,
    /// Source objects that keep their present reasons.
    keeping: BTreeSet<Reason>,
    /// Installations that keep theirs.
    kept: BTreeSet<String>,
    /// Installations that keep one.
    staying: BTreeSet<(String, Reason)>,
    /// Installations that keep these, unless they get others.
    moving: BTreeMap<String, Vec<Reason>>,
    orphans: BTreeSet<String>,
    retains: BTreeSet<String>,
    /// By ModuleSet.
    purges: BTreeMap<String, Purging>,
    plan: Plan,
}

impl<'a> Draft<'a> {
    pub(crate) fn new(seed: &'a Seed, index: &'a Index, fleet: &'a Index) -> Self {
        Self {
            seed,
            index,
            fleet,
            present: index.installations.on(seed.metadata.name()),
            installs: BTreeMap::new(),
            objects: Vec::new(),
            labels: BTreeMap::new(),
            rules: BTreeMap::new(),
            keeping: BTreeSet::new(),
            kept: BTreeSet::new(),
            staying: BTreeSet::new(),
            moving: BTreeMap::new(),
            orphans: BTreeSet::new(),
            retains: BTreeSet::new(),
            purges: BTreeMap::new(),
            plan: Plan::default(),
        }
    }

    pub(crate) fn add(&mut self, reason: &Reason, answer: Answer) {
        match answer {
            Answer::Known(wants) => self.want(reason, wants),
            Answer::Unknown(why) => {
                self.add(reason, Answer::Doubts(Vec::new(), why));
                self.add(reason, Answer::Keep);
            }
            Answer::Doubts(installs, why) => {
                self.plan.keep_other_labels |= reason.kind == Baseline::KIND;
                self.plan.unsure.insert(reason.clone());
                for install in &installs {
                    self.keep_what_may_be(reason, install);
                }
                let add_on = if let [only] = &*installs { expand::name(only, self.seed).ok() } else { None };
                self.plan.problems.push(Problem { add_on, ..Problem::new(reason.clone(), why) });
            }
            Answer::ProblemWith(name, why) => {
                self.plan.problems.push(Problem { add_on: Some(name), ..Problem::new(reason.clone(), why) });
            }
            Answer::Keep => drop(self.keeping.insert(reason.clone())),
            Answer::MayWant => {
                self.plan.may_want.insert(reason.clone());
                self.add(reason, Answer::Keep);
            }
            Answer::Problem(verdict) => self.plan.problems.push(Problem::new(reason.clone(), verdict)),
        }
    }

    /// Has `reason` keep the Installations that `install`, which cannot be worked out, may be for.
    fn keep_what_may_be(&mut self, reason: &Reason, install: &Install) {
        let name = expand::name(install, self.seed).ok();
        // An override may have given it another Package.
        let is_meant = |spec: &InstallationSpec| {
            spec.releases().any(|release| release.package == install.package)
                || name.as_ref().map_or(spec.pinned, |own| *own == spec.name)
        };
        let own = self.present.readable().map(|it| &it.spec).filter(|spec| spec.reasons.contains(reason));
        let meant: Vec<_> =
            own.filter(|spec| is_meant(spec)).map(|spec| (spec.object_name(), reason.clone())).collect();
        // A name that leads to nothing may be a misspelling of any.
        if meant.is_empty() && !self.index.packages.contains_key(&install.package) {
            self.keeping.insert(reason.clone());
        }
        self.staying.extend(meant);
    }

    fn want(&mut self, reason: &Reason, wants: Wants) {
        let Wants {
            installs,
            namespace_labels,
            extension,
            rules,
            resolved,
            objects,
            orphans,
            retains,
            purge,
            keeps,
            stays,
            is_unsure,
            guest_problems,
        } = wants;
        self.plan.unsure.extend(is_unsure.then(|| reason.clone()));
        for (guest, verdict) in guest_problems {
            self.plan.problems.push(Problem {
                of: reason.clone(),
                verdict,
                guest: Some(guest),
                add_on: None,
            });
        }
        for spec in resolved {
            self.installs.entry(spec.object_name()).or_default().push((reason.clone(), spec));
        }
        self.rules.extend((!rules.is_empty()).then(|| (reason.clone(), rules)));
        self.orphans.extend(orphans);
        self.retains.extend(retains);
        self.purges.extend(purge.map(|purge| (reason.name.clone(), purge)));
        let (seed, index) = (self.seed, self.index);
        if let Some(extension) = extension.as_ref().filter(|_| installs.is_empty()) {
            let spec = InstallationSpec {
                extensions: vec![extension.clone()],
                ..resolve::bare(&extension.registration, seed)
            };
            self.installs.entry(spec.object_name()).or_default().push((reason.clone(), spec));
        }
        for install in installs {
            match resolve::installation(&install, seed, index) {
                Ok(spec) => {
                    let spec = InstallationSpec { extensions: extension.iter().cloned().collect(), ..spec };
                    self.installs.entry(spec.object_name()).or_default().push((reason.clone(), spec));
                }
                Err(_) if overrides::skips(seed, &install) => {}
                // A Registration has one install, so whatever it has is that.
                Err(why) if extension.is_some() => self.add(reason, Answer::Unknown(why)),
                Err(why) => self.add(reason, Answer::Doubts(vec![install], why)),
            }
        }
        for (key, value) in namespace_labels {
            match expand::label(&key, &value, seed) {
                Ok(value) => self.labels.entry(key).or_default().push((reason.clone(), value)),
                Err(why) => self.add(reason, Answer::Doubts(Vec::new(), why)),
            }
        }
        self.objects.extend(objects);
        self.kept.extend(keeps);
        self.staying.extend(stays.into_iter().map(|name| (name, reason.clone())));
    }

    /// Reasons that are `foreign` are kept.
    pub(crate) fn finish(mut self, foreign: impl Fn(&Reason) -> bool) -> Plan {
        for (name, installation) in self.present {
            let Ok(installation) = installation else { continue };
            let mut spec = InstallationSpec { unwanted_since: None, ..installation.spec.clone() };
            let stays = |reason: &Reason| {
                self.keeping.contains(reason) || self.staying.contains(&(name.clone(), reason.clone()))
            };
            // A rule's reason goes with those of the Registrations, as when one of them moves its install.
            let registrations = || spec.reasons.iter().filter(|reason| reason.kind == Reason::REGISTRATION);
            let keeps_rules = registrations().any(stays);
            let has_registration = self.installs.contains_key(name) || registrations().next().is_none();
            spec.reasons.retain(|reason| match reason.is_rule() {
                true => keeps_rules || (stays(reason) && has_registration),
                false => self.kept.contains(name) || stays(reason) || foreign(reason),
            });
            if self.is_skipped(&spec) {
                spec.reasons.clear();
                self.plan.passed_over.insert(name.clone());
            }
            self.plan.held_over.extend((spec.is_wanted()).then(|| name.clone()));
            self.plan.installations.insert(name.clone(), spec);
        }
        for (name, requests) in std::mem::take(&mut self.installs) {
            if self.is_skipped(&requests[0].1) {
                self.plan.passed_over.insert(name);
            } else if !self.present.get(&name).is_some_and(Result::is_err) {
                self.merge(name, &requests);
            }
        }
        for (name, reasons) in std::mem::take(&mut self.moving) {
            if let Some(spec) = self.plan.installations.get_mut(&name).filter(|it| it.is_unwanted()) {
                spec.reasons = reasons;
                self.plan.held_over.insert(name);
            }
        }
        self.override_the_rest();
        for spec in self.plan.installations.values_mut().filter(|spec| spec.is_wanted()) {
            // What others want must not keep the deletion of a Registration from finishing.
            let is_live = |name: &String| {
                self.index
                    .registrations
                    .get(name)
                    .is_some_and(|entry| !entry.as_ref().is_ok_and(|it| it.is_deleting()))
            };
            let stays = |extension: &&Extension| {
                spec.is_for(&extension.registration) || is_live(&extension.registration)
            };
            spec.extensions = spec.extensions.iter().filter(stays).cloned().collect();
        }
        self.add_objects();
        let needed = self.needed();
        for (name, spec) in &mut self.plan.installations {
            spec.retain = self.present.get(name).into_iter().flatten().any(|it| it.spec.retain);
            spec.retain = match spec.consumer {
                Some(_) => is_retained(spec, self.index),
                None => spec.is_unwanted() && (spec.retain || self.retains.contains(name)),
            };
            if let Some(package) = spec.wanted().and_then(|release| self.index.package(&release.package)) {
                spec.adopt = package.policies.adopt;
            }
            spec.orphan = spec.is_unwanted() && (spec.orphan || self.orphans.contains(name));
            let is_for_others =
                spec.is_wanted() && spec.reasons.iter().all(|reason| reason.kind != Modules::SET);
            spec.module.take_if(|_| is_for_others);
            if let Some(module) = &mut spec.module {
                // One that is staying must go on finalizing its objects.
                module.purge = self.purges.get(&module.set).filter(|_| !needed.contains(&spec.name)).cloned();
            }
        }
        let mut plan = self.plan;
        ejected::freeze(&mut plan, self.seed, self.present, self.index);
        definitions::mark(&mut plan, self.seed, self.present, self.index);
        gate::removal::prepare(&mut plan.installations, self.seed, self.index);
        moves::mark(&mut plan.installations, self.present);
        for (key, requests) in self.labels {
            match agree(&requests, &format!("namespace label {key}"), &mut plan.problems) {
                Some(value) => drop(plan.namespace_labels.insert(key, value)),
                None => plan.keep_other_labels = true,
            }
        }
        plan
    }

    /// The names of what is wanted, and of all that it depends on.
    fn needed(&self) -> BTreeSet<String> {
        let (all, mut needed) = (&self.plan.installations, BTreeSet::new());
        if self.purges.is_empty() {
            return needed;
        }
        let mut open: Vec<_> = all.values().filter(|it| it.is_wanted()).map(|it| &it.name).collect();
        while let Some(next) = open.pop() {
            if needed.insert(next.clone()) {
                for (name, spec) in all.iter().filter(|(_, spec)| spec.name == *next) {
                    let statuses = self.present.get(name).into_iter().flatten().flat_map(|it| &it.status);
                    open.extend(
                        spec.release
                            .iter()
                            .flat_map(|it| &it.depends_on)
                            .chain(statuses.flat_map(|it| &it.depends_on)),
                    );
                }
            }
        }
        needed
    }

    /// An object depends on what provides it. A consumer's carries its extensions' hashes. So a new hash reaches it once they
    /// are healthy at that hash.
    fn add_objects(&mut self) {
        let mut providers = BTreeMap::<_, Vec<_>>::new();
        for spec in self.plan.installations.values() {
            let revision =
                spec.release.as_ref().and_then(|release| self.index.revisions.read(&release.revision));
            let extensions = spec.extensions.iter().filter(|extension| spec.is_for(&extension.registration));
            let extensions = extensions.map(|extension| {
                (Reason::new(Reason::REGISTRATION, &extension.registration), extension.hash.clone())
            });
            let module = spec.as_module().filter(|_| spec.is_wanted());
            for (key, hash) in
                extensions.chain(module.map(|module| (Modules::provider(&module.name), String::new())))
            {
                providers.entry(key).or_default().push((spec.name.clone(), hash, revision));
            }
        }
        for (mut spec, keys) in std::mem::take(&mut self.objects) {
            if self.is_skipped(&spec) {
                continue;
            }
            let (name, needed) = (spec.object_name(), keys.iter().map(|reason| providers.get(reason)));
            match (needed.collect::<Option<Vec<_>>>(), self.present.get(&name), spec.release.as_mut()) {
                (_, Some(Err(_)), _) | (None, None, _) | (.., None) => continue,
                (None, Some(Ok(present)), _) => {
                    spec.release.clone_from(&present.spec.release);
                    self.plan.held_over.insert(name.clone());
                }
                (Some(needed), _, Some(release)) => {
                    if spec.consumer.is_some() {
                        self.plan.held_over.remove(&name);
                    }
                    let all = || needed.iter().copied().flatten();
                    release.depends_on =
                        Vec::from_iter(all().map(|it| it.0.clone()).collect::<BTreeSet<_>>());
                    if let Some(object) = &mut release.object {
                        let mut rules = all().filter_map(|it| it.2).flat_map(|revision| &revision.health);
                        object.health = rules.find(|rule| object.manifest.0["kind"] == rule.kind).cloned();
                        if spec.consumer.is_some() {
                            let hash = digest(&all().map(|it| &it.1).collect::<Vec<_>>());
                            object.manifest.0["metadata"]["annotations"][EXTENSION_ANNOTATION] = hash.into();
                        }
                    }
                }
            }
            if let (Some(Ok(present)), Some(release)) = (self.present.get(&name), spec.release.clone()) {
                (spec.release, spec.earlier) = (present.spec.release.clone(), present.spec.earlier.clone());
                spec.replace_release(release);
            }
            self.plan.installations.insert(name, spec);
        }
    }
}
