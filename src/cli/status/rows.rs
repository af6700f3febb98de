//! How each object on the hub stands.

use std::{cmp::Reverse, time::Duration};

use anyhow::bail;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};
use sower_fleet::Snapshot;
use sower_plan::{Consumer, Entry, Index, Step, Store, StoreExt, placing::is_derived, steps};
use sower_proto::{
    Installation, InstallationSpec, LabelSelector, MetaExt, Reported, Seed,
    condition::{Phase, Verdict},
};

use super::exceptions;
use crate::cli::{hub, status::row::Row};

/// The part of the fleet that is asked about.
#[derive(Clone, Copy)]
pub(super) struct Selection<'a> {
    pub(super) seeds: Option<&'a LabelSelector>,
    pub(super) package: Option<&'a str>,
}

impl Selection<'_> {
    pub(super) fn check(self, index: &Index) -> anyhow::Result<()> {
        if let Some(package) = self.package.filter(|package| !index.packages.contains_key(*package)) {
            return Err(hub::missing("Package", package, index.packages.keys()));
        }
        match self.seeds {
            Some(selector) if !index.seeds.keys().any(|name| self.has_seed(name, index)) => {
                bail!("no Seed matches {selector}")
            }
            _ => Ok(()),
        }
    }

    fn has_seed(self, name: &str, index: &Index) -> bool {
        let Some(selector) = self.seeds else { return true };
        let metadata = index.seeds.get(name).map(sower_plan::EntryExt::metadata);
        metadata.is_some_and(|metadata| selector.accepts(|key| metadata.labels.as_ref()?.get(key)))
    }

    fn has(self, spec: &InstallationSpec, index: &Index) -> bool {
        (self.has_seed(&spec.seed_name, index) || self.has_seed(spec.subject(), index))
            && self.package.is_none_or(|name| spec.releases().any(|release| release.package == name))
    }

    /// Whether the hub has acted on all that it has been told. A status can be Ready for an earlier state of
    /// another object.
    pub(super) fn is_settled(self, index: &Snapshot) -> bool {
        let is_settled = |(name, seed): (&String, &Seed)| {
            let plan = index.plan(seed);
            let is_due = |step: &Step| match step {
                Step::Create(spec) | Step::Update(_, spec) => self.has(spec, index),
                Step::Remove(it) | Step::RemoveFinalizer(it) => self.has(&it.spec, index),
            };
            !steps(&plan, index.installations.on(name), Timestamp::now(), Duration::ZERO)
                .now
                .iter()
                .any(is_due)
                && !index
                    .installations
                    .on(name)
                    .readable()
                    .any(|installation| self.has(&installation.spec, index) && is_confirmed(installation))
                && (self.package.is_some()
                    || !self.has_seed(name, index)
                    || plan.problems.iter().all(|problem| problem.verdict.phase != Phase::Reconciling))
        };
        let is_snapshotted =
            self.package.and_then(|package| index.package(package)).is_none_or(|it| it.revision.is_ok());
        is_snapshotted
            && index
                .seeds
                .iter()
                .filter_map(|(name, entry)| Some((name, entry.as_deref().ok()?)))
                .all(is_settled)
    }
}

/// Whether it still stands still, though that has been ended. One that is ejected reads as ready meanwhile.
fn is_confirmed(installation: &Installation) -> bool {
    installation.last_standstill().is_some()
        && installation.standstill().is_none()
        && !installation.is_let_go()
        && installation.spec.is_wanted()
}

/// Each kind has its worst first.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Fleet {
    /// Whether nothing is left out by a selection.
    #[serde(skip)]
    pub(super) is_whole: bool,
    pub(super) seeds: Vec<Row>,
    pub(super) configurations: Vec<Row>,
    pub(super) packages: Vec<Row>,
    pub(super) repositories: Vec<Row>,
    pub(super) installations: Vec<Row>,
    pub(super) overrides: Vec<Row>,
    pub(super) registrations: Vec<Row>,
    pub(super) shoots: Vec<Row>,
    pub(super) backup_buckets: Vec<Row>,
    pub(super) backup_entries: Vec<Row>,
    pub(super) module_sets: Vec<Row>,
    pub(super) module_templates: Vec<Row>,
    pub(super) watchers: Vec<Row>,
    pub(super) placements: Vec<Row>,
    pub(super) assignments: Vec<Row>,
    /// Of the sources that the program adds.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) added_sources: Vec<Row>,
}

impl Fleet {
    pub(super) fn of(index: &Index, selection: Selection<'_>) -> Self {
        let names = index
            .installations
            .seeds()
            .flat_map(|seed| index.installations.on(seed).iter().map(move |entry| (seed, entry)));
        let selected = names.filter(|(seed, (_, entry))| match entry {
            Ok(it) => selection.has(&it.spec, index),
            Err(_) => selection.package.is_none() && selection.has_seed(seed, index),
        });
        let installations = rows(selected.map(|it| it.1), |installation| {
            let spec = &installation.spec;
            let applied = installation.status.as_ref().and_then(|it| it.applied_revision.as_ref());
            let details = json!({"seedName": spec.seed_name, "namespace": spec.namespace, "package": spec.package(), "appliedRevision": applied, "version": index.version_run_by(installation)});
            // Its own status speaks of the release that it has.
            let own = installation.verdict().unwrap_or_else(Verdict::unseen);
            (
                Some(
                    sower_plan::gate::held_back(spec, index)
                        .filter(|verdict| verdict.phase > own.phase)
                        .unwrap_or(own),
                ),
                details,
            )
        });
        let is_whole = selection.package.is_none() && selection.seeds.is_none();
        let mut fleet = Self { is_whole, installations, ..Self::default() };
        for (name, seed) in index.seeds.iter().filter(|seed| selection.has_seed(seed.0, index)) {
            fleet
                .overrides
                .extend(seed.iter().flat_map(|seed| exceptions::rows(name, seed, selection.package, index)));
        }
        fleet.overrides.sort_by_key(|row| Reverse(row.state));
        // What covers other seeds too would keep a wait for these from ending.
        if selection.seeds.is_none() {
            let packages = index
                .packages
                .iter()
                .filter(|package| selection.package.is_none_or(|name| package.0 == name));
            fleet.packages = rows(packages, |package| {
                let revision = package.status.as_ref().map(|it| &it.revision);
                (
                    package.verdict(),
                    json!({"revision": revision, "runs": versions_in_use(package.metadata.name(), index)}),
                )
            });
            let read = selection.package.and_then(|name| index.package(name)).map(|it| &it.repositories);
            let repositories =
                index.repositories.iter().filter(|(name, _)| read.is_none_or(|read| read.contains(name)));
            fleet.repositories = rows(repositories, |repository| {
                (repository.verdict(), json!({"url": repository.spec.url, "commit": repository.commit()}))
            });
        }
        if selection.package.is_none() {
            fleet.add_seeds(index, &|name| selection.has_seed(name, index));
        }
        if is_whole {
            fleet.add_sources(index);
        }
        fleet
    }

    fn add_seeds(&mut self, index: &Index, is_selected: &dyn Fn(&str) -> bool) {
        self.seeds = rows(index.seeds.iter().filter(|seed| is_selected(seed.0)), |seed| {
            let status = seed.status.clone().unwrap_or_default();
            (
                seed.verdict(),
                json!({"kubernetesVersion": status.kubernetes_version, "installations": status.installations}),
            )
        });
        let sets = index
            .sets
            .all()
            .iter()
            .filter(|set| is_selected(sower_plan::Sets::seed_of(set.1).map_or("", String::as_str)));
        self.module_sets = rows(sets, |set| {
            let status = set.status.clone().unwrap_or_default();
            (
                set.verdict(),
                json!({"seedName": set.spec.seed_name, "activeChannel": status.active_channel, "modules": status.modules}),
            )
        });
        [self.shoots, self.backup_buckets, self.backup_entries] =
            [Consumer::SHOOT, Consumer::BUCKET, Consumer::ENTRY].map(|kind| {
                let is_on_them =
                    |entry| is_selected("") || Consumer::seeds(entry).iter().any(|seed| is_selected(seed));
                let all = index.consumers.all().filter(|(id, entry)| id.kind == kind && is_on_them(entry));
                rows(all.map(|(id, entry)| (&id.name, entry)), |consumer| {
                    let verdict = consumer
                        .status
                        .as_ref()
                        .and_then(|status| Verdict::read(&status.conditions, consumer.metadata.generation));
                    (verdict, json!({"namespace": consumer.metadata.namespace, "seedName": consumer.seed}))
                })
            });
    }

    fn add_sources(&mut self, index: &Index) {
        self.configurations = reported(
            &index.configurations,
            |configuration| json!({"seeds": configuration.status.as_ref().map(|it| &it.seeds)}),
        );
        self.registrations = rows(&index.registrations, |registration| {
            let registration = &registration.registration;
            (
                registration.verdict(),
                json!({"policy": registration.spec.policy, "seeds": registration.status.as_ref().map(|it| &it.seeds)}),
            )
        });
        self.module_templates = reported(
            &index.templates,
            |template| json!({"module": template.spec.module, "version": template.spec.version, "seeds": template.status.as_ref().map(|it| &it.seeds)}),
        );
        for (kind, all) in &index.added {
            self.added_sources.extend(rows(all, |object| (object.verdict(), json!({"kind": kind}))));
        }
        self.added_sources.sort_by_key(|row| Reverse(row.state));
        self.watchers = reported(&index.watchers, |watcher| json!({"manager": watcher.spec.manager}));
        self.placements = reported(
            &index.placements,
            |placement| json!({"namespace": placement.metadata.namespace, "derived": is_derived(&placement.metadata), "decisions": placement.decisions()}),
        );
        self.assignments = reported(
            &index.assignments,
            |assignment| json!({"namespace": assignment.metadata.namespace, "placement": assignment.spec.placement, "seeds": assignment.status.as_ref().map(|it| &it.seeds)}),
        );
    }

    /// The worst of each kind.
    fn firsts(&self) -> impl Iterator<Item = &Row> {
        let own = [
            &self.installations,
            &self.seeds,
            &self.shoots,
            &self.backup_buckets,
            &self.backup_entries,
            &self.module_sets,
        ];
        let shared = [
            &self.repositories,
            &self.packages,
            &self.configurations,
            &self.registrations,
            &self.module_templates,
            &self.watchers,
            &self.placements,
            &self.assignments,
            &self.added_sources,
        ];
        own.into_iter().chain(shared).filter_map(|it| it.first())
    }

    pub(super) fn state(&self) -> Phase {
        self.firsts().map(|it| it.state).max().unwrap_or(Phase::Ready)
    }

    /// The end of a sentence about what is not ready.
    pub(super) fn worst(&self) -> Option<String> {
        let worst =
            self.firsts().find(|row| row.state == self.state()).filter(|row| row.state != Phase::Ready)?;
        Some(format!("; {}: {}", worst.name, worst.message))
    }
}

/// The most common chart versions or commits of `package`, each with the number of its Installations.
fn versions_in_use(package: &str, index: &Index) -> Option<String> {
    const SHOWN: usize = 2;
    let mut counts = std::collections::BTreeMap::<_, usize>::new();
    let own = index.installations.using(package).filter(|it| it.spec.package() == Some(package));
    own.filter_map(|it| index.version_run_by(it))
        .for_each(|version| *counts.entry(version).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| Reverse(*count));
    let shown = counts.iter().take(SHOWN).map(|(version, count)| format!("{version} ({count})"));
    let more = (counts.len() > SHOWN).then(|| format!("{} more", counts.len() - SHOWN));
    Some(shown.chain(more).collect::<Vec<_>>().join(", ")).filter(|it| !it.is_empty())
}

fn reported<K: Reported>(store: &Store<K>, details: impl Fn(&K) -> Value) -> Vec<Row> {
    rows(store, |object| (object.verdict(), details(object)))
}

fn rows<'a, T: 'a>(
    all: impl IntoIterator<Item = (&'a String, &'a Entry<T>)>,
    read: impl Fn(&T) -> (Option<Verdict>, Value),
) -> Vec<Row> {
    let row = |(key, entry): (&String, &Entry<T>)| {
        let (verdict, details) =
            entry.as_ref().map_or_else(|bad| (Some(bad.verdict()), json!({})), |entry| read(entry));
        let Verdict { phase, reason, message } = verdict.unwrap_or_else(Verdict::unseen);
        Row { name: key.rsplit('/').next().unwrap_or(key).to_owned(), state: phase, reason, message, details }
    };
    let mut rows: Vec<_> = all.into_iter().map(row).collect();
    rows.sort_by_key(|row| Reverse(row.state));
    rows
}
