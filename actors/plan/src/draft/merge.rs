//! Makes one Installation of all who ask for one name and namespace, and of the Seed's override.

use std::collections::BTreeSet;

use sower_proto::{Candidate, Extension, InstallationSpec, Reason, Seed, Values, digest, stalled};

use super::Draft;
use crate::{
    Problem, gate, moves,
    overrides::{SeedOverride, visible},
    placing,
    store::StoreExt,
};

impl Draft<'_> {
    pub(super) fn is_skipped(&self, spec: &InstallationSpec) -> bool {
        SeedOverride::of(spec, self.seed, self.index).is_some_and(|it| it.entry.skip)
    }

    /// A voice without a release agrees with any, and takes none away.
    pub(super) fn merge(&mut self, name: String, requests: &[(Reason, InstallationSpec)]) {
        let first = &requests[0].1;
        let is_bare = requests.iter().all(|(_, spec)| spec.release.is_none());
        let agreed = self.decide(&name, requests);
        let is_known = agreed.is_some() || is_bare;
        let new =
            || is_known.then(|| InstallationSpec { release: None, written_values: None, ..first.clone() });
        let Some(mut spec) = self.plan.installations.remove(&name).or_else(new) else {
            return self.keep_predecessors(requests);
        };
        if !is_known && spec.is_unwanted() {
            self.keep_predecessors(requests);
        }
        match is_known && !self.kept.contains(&name) {
            true => self.plan.held_over.remove(&name),
            false => self.plan.held_over.insert(name.clone()),
        };
        spec.reasons.extend(requests.iter().map(|(reason, _)| reason.clone()));
        if let Some((wanted, request)) = agreed {
            spec.module = requests.iter().find_map(|(_, spec)| spec.module.clone()).or(spec.module);
            spec.guest.clone_from(&request.guest);
            self.admit(&mut spec, wanted);
        }
        for (_, request) in requests {
            for extension in &request.extensions {
                spec.extensions.retain(|other| other.registration != extension.registration);
                let hash = digest(&(&extension.hash, &spec.release));
                spec.extensions.push(Extension { hash, ..extension.clone() });
            }
        }
        spec.reasons
            .extend(requests.iter().filter_map(|(reason, _)| self.rules.get(reason)).flatten().cloned());
        spec.reasons.sort_by(|a, b| (a.is_rule(), a).cmp(&(b.is_rule(), b)));
        spec.reasons.dedup();
        spec.extensions.sort_by(|a, b| a.registration.cmp(&b.registration));
        self.plan.installations.insert(name, spec);
    }

    /// What `requests` may be moving from stays wanted while its new place cannot be planned.
    fn keep_predecessors(&mut self, requests: &[(Reason, InstallationSpec)]) {
        for (name, old) in
            self.present.iter().filter_map(|(name, entry)| Some((name, &entry.as_ref().ok()?.spec)))
        {
            let is_successor = |(reason, request): &(Reason, InstallationSpec)| {
                moves::succeeds(&InstallationSpec { reasons: vec![reason.clone()], ..request.clone() }, old)
            };
            if old.is_wanted() && !self.plan.passed_over.contains(name) && requests.iter().any(is_successor) {
                self.moving.insert(name.clone(), old.reasons.clone());
            }
        }
    }

    /// What the voices that count agree on, and one of them.
    fn decide<'v>(
        &mut self,
        name: &str,
        requests: &'v [(Reason, InstallationSpec)],
    ) -> Option<(Candidate, &'v InstallationSpec)> {
        let subject = format!("{} in {}", requests[0].1.name, requests[0].1.namespace);
        // Other sources may want a module's package too, and know nothing of its version.
        let version = requests.iter().find_map(|(_, spec)| spec.release.as_ref()?.version.as_ref());
        let mut asked = Vec::new();
        for (reason, request) in requests {
            let Some(mut candidate) = request.running() else { continue };
            candidate.release.version = version.cloned();
            asked.push((reason, self.overridden(request, candidate)?, request));
        }
        let releases: Vec<_> =
            asked.iter().map(|resolved| (resolved.0.clone(), visible(&resolved.1.release))).collect();
        let (present, sower_ns) = (self.plan.installations.get(name), &self.index.namespace);
        let silent = present.map(|it| &*it.reasons).unwrap_or_default();
        let (mut deciding, overruled) = placing::precedence(&releases, silent, &subject, sower_ns);
        let equal = present.and_then(|spec| placing::silent_equal(&deciding, spec, sower_ns));
        deciding.extend(equal.map(|(reason, release)| (reason, visible(&release))));
        let mut problems = overruled;
        let agreed = agree(&deciding, &subject, &mut problems);
        let add_on = Some(requests[0].1.name.clone());
        self.plan
            .problems
            .extend(problems.into_iter().map(|problem| Problem { add_on: add_on.clone(), ..problem }));
        agreed?;
        asked
            .into_iter()
            .find(|resolved| *resolved.0 == deciding[0].0)
            .map(|(_, candidate, request)| (candidate, request))
    }

    /// `asked` with the Seed's override for `spec`. `None` if that is faulty, so that nothing changes.
    fn overridden(&mut self, spec: &InstallationSpec, mut asked: Candidate) -> Option<Candidate> {
        asked.release.seed_values = Values::default();
        let Some(seed_override) = SeedOverride::of(spec, self.seed, self.index) else { return Some(asked) };
        let name = spec.object_name();
        let present = self.present.read(&name).and_then(|entry| entry.spec.release.as_ref());
        self.plan.excepted.insert(name);
        let applied = seed_override.apply(asked, present.filter(|it| !it.is_blank())).map_err(|why| {
            let verdict = why.about(&format!("the override of {}", spec.name));
            let problem = Problem {
                of: Reason::of::<Seed>(&seed_override.seed.metadata),
                verdict,
                guest: spec.guest.clone(),
                add_on: Some(spec.name.clone()),
            };
            if !self.plan.problems.contains(&problem) {
                self.plan.problems.push(problem);
            }
        });
        applied.ok()
    }

    fn admit(&mut self, spec: &mut InstallationSpec, wanted: Candidate) {
        let wanted = crate::content::as_known(spec, wanted, self.index);
        match SeedOverride::of(spec, self.seed, self.index) {
            Some(seed_override) if seed_override.is_new_pin(spec, &wanted) => gate::bypass(spec, wanted),
            seed_override => {
                seed_override.inspect(|override_| override_.stamp(spec, &wanted.release));
                self.plan.reads_fleet |= gate::admit(spec, wanted, self.seed, self.index, self.fleet);
            }
        }
    }

    /// A hotfix must work while its source cannot say what it wants, which may be why it is needed.
    pub(super) fn override_the_rest(&mut self) {
        for name in self.plan.held_over.clone() {
            let Some(spec) = self.plan.installations.get(&name) else { continue };
            let Some((seed_override, running)) =
                SeedOverride::of(spec, self.seed, self.index).zip(spec.running())
            else {
                continue;
            };
            let mut spec = spec.clone();
            match self.overridden(&spec, running) {
                Some(wanted) if seed_override.is_new_pin(&spec, &wanted) => gate::bypass(&mut spec, wanted),
                Some(wanted) => seed_override.stamp(&mut spec, &wanted.release),
                None => continue,
            }
            self.plan.installations.insert(name, spec);
        }
    }
}

/// What all voices ask for. If they differ, each of them gets a problem that names them all.
pub(super) fn agree<T: Clone + PartialEq>(
    requests: &[(Reason, T)],
    subject: &str,
    problems: &mut Vec<Problem>,
) -> Option<T> {
    let (_, first) = requests.first()?;
    if requests.iter().all(|(_, other)| other == first) {
        return Some(first.clone());
    }
    let who: BTreeSet<_> = requests.iter().map(|(reason, _)| reason).collect();
    let names = who.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ");
    let message =
        format!("{subject} is asked for in different ways by {names}; it stays as it is until they agree");
    let verdict = stalled!(ConflictingWants, "{message}");
    problems.extend(who.into_iter().map(|of| Problem::new(of.clone(), verdict.clone())));
    None
}
