//! What each seed runs, as against what is wanted there.

use std::{cmp::Reverse, collections::BTreeMap, ops::Deref};

use jiff::Timestamp;
use serde::Serialize;
use sower_proto::{
    ConditionReason, Installation, Release, Reported, Seed, Version,
    condition::{self, REACHABLE, READY, Verdict},
    digest, short_digest,
};

use crate::{Index, store::StoreExt, verdicts};

/// One Installation's.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Running {
    /// What was last applied in full.
    pub runs: Option<Version>,
    /// What its sources, or its pin, ask for.
    pub wanted: Option<Version>,
    /// Whether that is another release, be it only by its values.
    pub lags: bool,
    /// Whether its Seed's override chooses the revision or the Package.
    pub pinned: bool,
    /// Set if `runs` is only what was last seen.
    pub unknown: Option<Unknown>,
}

/// Why nobody looks at a seed.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Unknown {
    /// Since when, if it has ever been reached.
    pub since: Option<Timestamp>,
    /// One word for programs.
    pub reason: String,
    /// The cause.
    pub message: String,
}

impl Unknown {
    /// That of `seed`, if it is unreachable or paused.
    pub fn of(seed: &Seed) -> Option<Self> {
        let Verdict { reason, message, .. } = verdicts::out_of_reach(seed)?;
        let changed = condition::find(
            seed.conditions(),
            if reason == ConditionReason::Paused { READY } else { REACHABLE },
        );
        Some(Self { since: changed.map(|it| it.last_transition_time.0), reason, message })
    }

    /// In words, with the time.
    pub fn words(&self) -> String {
        let since = self.since.map(|time| format!(" since {time}")).unwrap_or_default();
        format!("not known{since}: {}", self.message)
    }
}

impl Running {
    /// That of `installation`.
    pub fn of(installation: &Installation, index: &Index) -> Self {
        let spec = &installation.spec;
        let wanted = spec.wanted().filter(|it| it.is_package() && spec.is_wanted());
        let runs = index.run_by(installation);
        let is_run = |release: &Release| match installation.last_applied() {
            Some(last) => last.release == short_digest(digest(release)),
            None => spec.pending.is_none() && runs.as_ref().is_some_and(|it| it.revision == release.revision),
        };
        let ejected = || Unknown {
            since: condition::find(installation.conditions(), condition::APPLIED)
                .map(|it| it.last_transition_time.0),
            reason: ConditionReason::Ejected.as_ref().to_owned(),
            message: "sower has let go of it".to_owned(),
        };
        let entry = index.seed(spec.subject()).and_then(|seed| seed.override_of(&spec.name, &spec.namespace));
        Self {
            lags: !installation.is_ejected() && wanted.is_some_and(|it| !is_run(it)),
            wanted: wanted.map(|it| index.known_as(it)),
            pinned: entry.is_some_and(sower_proto::Override::pins),
            unknown: installation
                .is_ejected()
                .then(ejected)
                .or_else(|| Unknown::of(index.seed(&spec.seed_name)?)),
            runs,
        }
    }

    /// Such as "1.2.0 (app-5f2c9a01bd); 1.3.0 (app-77a0c1d2e3) is wanted".
    pub fn words(&self) -> Option<String> {
        let runs = self.runs.as_ref().map_or("nothing yet".to_owned(), ToString::to_string);
        let wanted = self.wanted.as_ref().filter(|_| self.lags).map(|wanted| {
            match Some(wanted) == self.runs.as_ref() {
                true => "; other values are wanted".to_owned(),
                false => format!("; {wanted} is wanted"),
            }
        });
        (self.runs.is_some() || wanted.is_some()).then(|| runs + &wanted.unwrap_or_default())
    }
}

/// One Package across seeds.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Spread {
    /// Its name.
    pub package: String,
    /// What runs, the most common first. A seed that is unknown is in none.
    pub runs: Vec<Share>,
    /// What is asked for, pins aside.
    pub wanted: Vec<Share>,
    /// Each of its Installations.
    pub installations: Vec<Member>,
}

/// The seeds of one version.
#[derive(Clone, Debug, Serialize)]
pub struct Share {
    /// The chart version or commit, or else the revision.
    pub version: String,
    /// Their names.
    pub seeds: Vec<String>,
}

/// One Installation in a [`Spread`].
#[derive(Clone, Debug, Serialize)]
pub struct Member {
    /// The Seed that it is for.
    pub seed: String,
    /// The add-on's name.
    pub name: String,
    /// Its namespace.
    pub namespace: String,
    /// What it runs.
    #[serde(flatten)]
    pub running: Running,
}

impl Spread {
    /// Those of all Packages that the seeds have or wait for, among `installations`.
    pub fn all(
        installations: impl Iterator<Item = impl Deref<Target = Installation>>,
        index: &Index,
    ) -> Vec<Self> {
        let mut by_package = BTreeMap::<_, Vec<_>>::new();
        for installation in installations {
            let spec = &installation.spec;
            if let Some(release) = spec.wanted().filter(|it| it.is_package()) {
                let (seed, name, namespace) =
                    (spec.subject().to_owned(), spec.name.clone(), spec.namespace.clone());
                let member = Member { seed, name, namespace, running: Running::of(&installation, index) };
                by_package.entry(release.package.clone()).or_default().push(member);
            }
        }
        let spread = |(package, installations): (String, Vec<Member>)| Self {
            package,
            runs: shares(&installations, |it| it.runs.as_ref().filter(|_| it.unknown.is_none())),
            wanted: shares(&installations, |it| it.wanted.as_ref().filter(|_| !it.pinned)),
            installations,
        };
        by_package.into_iter().map(spread).collect()
    }

    /// That of one Package.
    pub fn of(package: &str, index: &Index) -> Self {
        let all = Self::all(index.installations.load_using(package), index);
        all.into_iter().find(|it| it.package == package).unwrap_or_default()
    }

    /// The seeds on which it is so, each once.
    pub fn seeds(&self, is_so: fn(&Running) -> bool) -> Vec<&str> {
        let seeds = self.installations.iter().filter(|it| is_so(&it.running)).map(|it| &*it.seed);
        seeds.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }
}

fn shares(members: &[Member], version: fn(&Running) -> Option<&Version>) -> Vec<Share> {
    Share::all(members.iter().filter_map(|it| Some((version(&it.running)?.short(), &*it.seed))))
}

impl Share {
    /// Those of `runs`, each a version and a seed, the most common first.
    pub fn all<'a>(runs: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<Self> {
        let mut seeds = BTreeMap::<_, std::collections::BTreeSet<_>>::new();
        for (version, seed) in runs {
            seeds.entry(version).or_default().insert(seed.to_owned());
        }
        let share =
            |(version, seeds): (&str, _)| Self { version: version.to_owned(), seeds: Vec::from_iter(seeds) };
        let mut all: Vec<_> = seeds.into_iter().map(share).collect();
        all.sort_by_key(|it| Reverse(it.seeds.len()));
        all
    }
}

/// Such as "1.3.0 (12), 1.2.0 (3)", for the first `most` of `shares`.
pub fn counted(shares: &[Share], most: usize) -> Option<String> {
    let shown = shares.iter().take(most).map(|it| format!("{} ({})", it.version, it.seeds.len()));
    let more = (shares.len() > most).then(|| format!("{} more", shares.len() - most));
    Some(shown.chain(more).collect::<Vec<_>>().join(", ")).filter(|it| !it.is_empty())
}

impl Index {
    /// The chart version or the commit of `release`, in words, if it has either.
    pub fn version_of(&self, release: &Release) -> Option<String> {
        let revision = self.revisions.read(&release.revision)?;
        sower_proto::version_words(revision.chart_version(release), revision.commit(release))
    }

    /// What people know `release` by.
    pub fn known_as(&self, release: &Release) -> Version {
        Version { version: self.version_of(release), revision: release.revision.clone() }
    }

    /// Likewise a revision, whichever seed has it.
    pub fn revision_known_as(&self, revision: &str) -> Version {
        Version {
            version: self.revisions.read(revision).and_then(|it| it.version()),
            revision: revision.to_owned(),
        }
    }

    /// The release that `installation` last applied in full.
    pub fn run_by(&self, installation: &Installation) -> Option<Version> {
        let applied = installation.status.as_ref()?.applied_revision.as_ref()?;
        let own = || installation.spec.releases().find(|release| release.revision == *applied);
        let noted = installation
            .last_applied()
            .filter(|it| it.revision == *applied)
            .map(sower_proto::SeedRelease::known_as);
        Some(noted.or_else(|| Some(self.known_as(own()?))).unwrap_or_else(|| self.revision_known_as(applied)))
    }

    /// Its chart version or commit.
    pub fn version_run_by(&self, installation: &Installation) -> Option<String> {
        self.run_by(installation)?.version
    }
}
