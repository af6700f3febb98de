//! What the sources ask of a Package besides its revision: the values of its installs, and its Secrets.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use sower_proto::{
    Candidate, Inputs, Installation, InstallationSpec, MetaExt, Reason, SecretValues, Values, changes,
    digest, short_digest,
};

use crate::{Aggregates, Index, Modules, Plan, RevisionInfo, placing::is_tenant, store::StoreExt};

/// An entry has room for so many.
pub(super) const MOST_ORIGINS: usize = 12;

/// It is stored, in the Secret that an entry of the history names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Asked {
    /// In the order of their keys.
    installs: Vec<(Key, Values)>,
    /// The Secrets that all seeds share. It has no values, and is absent while no seed has the Package.
    shared: Option<Inputs>,
}

/// One install of one source, on whichever seed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
struct Key {
    source: Reason,
    place: String,
}

impl Key {
    /// A tenant's values are its own: they make no entry, and no undo changes them.
    fn of(spec: &InstallationSpec, index: &Index) -> Option<Self> {
        let source = match spec.as_module() {
            Some(module) => Reason::new(Modules::TEMPLATE, &module.template),
            None => spec.reasons.iter().find(|reason| !is_tenant(reason, &index.namespace))?.clone(),
        };
        let is_default = spec.guest.is_some()
            || index.seed(&spec.seed_name).is_some_and(|seed| seed.spec.namespace == spec.namespace);
        let own = format!("-{}-", spec.subject());
        // A name that a Configuration spells out is the same on all seeds, also where it has that of one in it.
        let components =
            index.configurations.read(&source.name).filter(|_| source.kind == crate::Baseline::KIND);
        let installs = || components.iter().flat_map(|it| &it.spec.components).map(|it| &it.install);
        let general = |name: &str| match installs()
            .flat_map(|it| [&it.name, &it.namespace])
            .flatten()
            .any(|it| it == name)
        {
            true => name.to_owned(),
            false => format!("-{name}-").replace(&own, "-*-").trim_matches('-').to_owned(),
        };
        let namespace = if is_default { String::new() } else { general(&spec.namespace) };
        let place = format!("{namespace}/{}", general(&spec.name));
        Some(Self { source, place })
    }
}

/// One Installation that wants a Package.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Asking {
    key: Option<Key>,
    /// What its content has in common with that on other seeds.
    shared: Option<String>,
    /// Whether its plan shows what is asked of the Package.
    speaks: bool,
    /// Whether its source cannot say what it wants.
    is_unsure: bool,
}

impl Asking {
    pub(crate) fn of(
        package: &str,
        installation: &Installation,
        plan: Option<&Plan>,
        index: &Index,
    ) -> Option<Self> {
        let (spec, name) = (&installation.spec, installation.metadata.name());
        let release = spec
            .wanted()
            .filter(|it| it.package == package && spec.is_wanted() && !installation.is_let_go())?;
        let (key, is_unsure) = (Key::of(spec, index), plan.is_some_and(|plan| plan.held_over.contains(name)));
        let speaks = plan.and_then(|plan| plan.installations.get(name)).is_some_and(|planned| {
            !is_unsure
                && planned.is_wanted()
                && !planned.pending.as_ref().map_or(planned.pinned, |it| it.pinned)
                && planned.wanted().is_some_and(|release| release.package == package)
                // It may be on its way to another source, whose values these are.
                && (planned == spec || Key::of(planned, index) == key)
        });
        Some(Self { key, shared: release.content.as_ref().map(|it| it.shared.clone()), speaks, is_unsure })
    }
}

/// What is asked of a Package now.
pub struct Present {
    /// With the earlier values of installs whose sources cannot say what they want.
    pub asked: Asked,
    /// By which its seeds' entries will know it.
    pub origins: Vec<String>,
}

impl Present {
    /// `None` while it has seeds and none of them can be planned. `before` is what its newest entry has.
    pub fn of(package: &str, before: &Asked, fleet: &Aggregates) -> Option<Self> {
        // One plan speaks for all Installations that are alike. Their specs would show a change one by one.
        let (index, mut alike, mut is_unsure) = (&fleet.index, BTreeMap::new(), false);
        for group in fleet.using(package).all() {
            let Some(asking) = &group.facts.asking else { continue };
            let speaker: &mut Option<_> = alike.entry((asking.key.clone(), &asking.shared)).or_default();
            *speaker = speaker.or(asking.speaks.then(|| &*group.first().name));
            is_unsure |= asking.is_unsure;
        }
        let (mut installs, mut shared, mut origins) = (BTreeMap::new(), None, BTreeSet::new());
        for ((key, _), speaker) in alike {
            let asked = speaker.and_then(|name| {
                let plan = fleet.plans.of(index.seed(index.installations.seed_named(name)?)?, index);
                let planned = plan.installations.get(name)?;
                planned.pending.clone().or_else(|| planned.running())
            });
            let Some(asked) = asked else {
                if let Some((values, key)) = key.as_ref().and_then(|key| before.values(key)).zip(key) {
                    installs.entry(key).or_insert_with(|| values.clone());
                }
                continue;
            };
            let origin = asked.origin();
            installs.extend(key.map(|key| (key, origin.values.clone())));
            origins.insert(short_digest(origin.digest()));
            shared = Some(shared_inputs(&asked));
        }
        let asked = Asked { installs: installs.into_iter().collect(), shared };
        (asked.shared.is_some() || !is_unsure)
            .then(|| Self { asked, origins: origins.into_iter().take(MOST_ORIGINS).collect() })
    }

    /// Adds its origins to those of an entry, as far as there is room.
    pub fn add_origins(&self, known: &mut Vec<String>) {
        for origin in &self.origins {
            known.extend((known.len() < MOST_ORIGINS && !known.contains(origin)).then(|| origin.clone()));
        }
    }
}

fn shared_inputs(asked: &Candidate) -> Inputs {
    let origin = asked.origin();
    let [values_from, secrets] =
        [origin.secrets, origin.copies].map(|all| all.into_iter().cloned().collect());
    Inputs { values: Values::default(), values_from, secrets }
}

impl Asked {
    fn values(&self, key: &Key) -> Option<&Values> {
        let place = self.installs.binary_search_by(|(own, _)| own.cmp(key)).ok()?;
        Some(&self.installs[place].1)
    }

    /// The values that the install of `spec` had, if it was there.
    pub(super) fn values_of(&self, spec: &InstallationSpec, index: &Index) -> Option<&Values> {
        let key = Key::of(spec, index)?;
        // Its source may have been renamed since.
        let mut in_place = self.installs.iter().filter(|(own, _)| own.place == key.place).map(|it| &it.1);
        let is_gone = |(own, _): &(Key, Values)| {
            own.source.kind == crate::Baseline::KIND && !index.configurations.contains_key(&own.source.name)
        };
        let was_renamed = self.installs.iter().filter(|(own, _)| own.place == key.place).all(is_gone);
        self.values(&key)
            .or_else(|| in_place.next().filter(|first| was_renamed && in_place.all(|it| it == *first)))
    }

    pub(super) fn shared(&self) -> Option<&Inputs> {
        self.shared.as_ref()
    }

    /// The names of the snapshots that it needs.
    pub fn snapshots(&self) -> Vec<String> {
        self.shared.iter().flat_map(Inputs::snapshots).cloned().collect()
    }

    /// The name of the Secret that keeps it for `package`, unless there is nothing to keep.
    pub fn secret_name(&self, package: &str) -> Option<String> {
        (*self != Self::default()).then(|| format!("{package}.history.{}", &digest(self)[..20]))
    }

    /// With the installs that only `now` has.
    #[must_use]
    pub fn with(&self, now: &Self) -> Self {
        let all: BTreeMap<_, _> = now.installs.iter().chain(&self.installs).cloned().collect();
        Self {
            installs: all.into_iter().collect(),
            shared: self.shared.clone().or_else(|| now.shared.clone()),
        }
    }

    /// What `now` has changed, each with the object that was edited. A new install is no change.
    pub fn changes(&self, now: &Self, revision: &str, index: &Index) -> Vec<(Reason, String)> {
        let mut all: Vec<_> = (now.installs.iter())
            .filter_map(|(key, values)| {
                let words =
                    changes::of_values(&format!("values in {}", key.source), self.values(key)?, values)?;
                Some((key.source.clone(), words))
            })
            .collect();
        all.dedup();
        if let (Some(before), Some(now), Some(revision)) =
            (&self.shared, &now.shared, index.revisions.read(revision))
        {
            let changed = changed_secrets(
                [&before.values_from, &before.secrets],
                [&now.values_from, &now.secrets],
                revision,
            );
            all.extend(changed.into_iter().map(|name| {
                let namespace = Some(index.namespace.clone());
                (Reason { namespace, ..Reason::new("Secret", name) }, format!("Secret {name}"))
            }));
        }
        all
    }
}

/// The names, as `revision` writes them, of the Secrets whose snapshots differ. Each pair has values first, then copies.
pub(super) fn changed_secrets<'a>(
    before: [&Vec<SecretValues>; 2],
    now: [&Vec<SecretValues>; 2],
    revision: &'a RevisionInfo,
) -> BTreeSet<&'a str> {
    let differ = |kind: usize| {
        let lacks =
            |all: &[SecretValues], it: &SecretValues| all.iter().all(|own| own.snapshot != it.snapshot);
        let new = now[kind].iter().filter(move |it| lacks(before[kind], it));
        new.chain(before[kind].iter().filter(move |it| lacks(now[kind], it))).map(|it| it.entry)
    };
    let values = differ(0).filter_map(|entry| Some(&*revision.values_from.get(entry)?.secret_name));
    let copies = differ(1).filter_map(|entry| Some(&*revision.secrets.get(entry)?.from));
    values.chain(copies).filter(|name| !name.is_empty()).collect()
}
