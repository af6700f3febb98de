//! How each object on the hub stands. `sower status` and the dashboard both show this.

mod exceptions;
mod row;
mod selection;
pub(crate) mod stuck;

use std::cmp::Reverse;

use serde::Serialize;
use serde_json::{Value, json};
use sower_plan::{
    Consumer, Entry, Index, Store, gate,
    placing::is_derived,
    rules::RuleInfo,
    versions::{Running, Spread, Unknown, counted},
};
use sower_proto::{Installation, MetaExt, Reported, condition::Verdict};
use sower_runtime::Presence;

pub(crate) use self::{
    row::{Row, State},
    selection::Selection,
};

/// Each kind has its worst first.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Fleet {
    /// Whether nothing is left out by a selection.
    #[serde(skip)]
    pub(crate) is_whole: bool,
    /// Set if `installations` has only some.
    #[serde(skip)]
    pub(crate) counted_by_seeds: Option<sower_proto::Counts>,
    /// The worst of all.
    pub(crate) state: State,
    /// Since when no replica has run, if none does.
    pub(crate) stopped_since: Option<jiff::Timestamp>,
    pub(crate) seeds: Vec<Row>,
    pub(crate) discoveries: Vec<Row>,
    pub(crate) configurations: Vec<Row>,
    pub(crate) packages: Vec<Row>,
    pub(crate) repositories: Vec<Row>,
    pub(crate) installations: Vec<Row>,
    pub(crate) overrides: Vec<Row>,
    pub(crate) registrations: Vec<Row>,
    pub(crate) demand_rules: Vec<Row>,
    pub(crate) shoots: Vec<Row>,
    pub(crate) backup_buckets: Vec<Row>,
    pub(crate) backup_entries: Vec<Row>,
    pub(crate) module_sets: Vec<Row>,
    pub(crate) module_templates: Vec<Row>,
    pub(crate) watchers: Vec<Row>,
    pub(crate) placements: Vec<Row>,
    pub(crate) assignments: Vec<Row>,
    /// Of the sources that the program adds.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) added_sources: Vec<Row>,
}

impl Fleet {
    pub(crate) fn of(index: &Index, selection: Selection<'_>, presence: Option<Presence>) -> Self {
        let names = index
            .installations
            .seeds()
            .flat_map(|seed| index.installations.on(seed).iter().map(move |entry| (seed, entry)));
        let selected = names.filter(|(seed, (_, entry))| match entry {
            Ok(it) => selection.has(&it.spec, index),
            Err(_) => selection.package.is_none() && selection.has_seed(seed, index),
        });
        let row = |(_, (name, entry)): (_, (&String, &Entry<Installation>))| match entry {
            Ok(it) => installation(it, index),
            Err(unreadable) => Row::new(name, unreadable.verdict(), json!({})),
        };
        let mut installations: Vec<_> = selected.map(row).collect();
        installations.sort_by_key(|row| Reverse(row.state));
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
            fleet.add_packages(index, selection.package);
        }
        if selection.package.is_none() {
            fleet.add_seeds(index, &|name| selection.has_seed(name, index));
        }
        if is_whole {
            fleet.add_sources(index);
        }
        if let Some(Presence::Stopped(since)) = presence {
            (fleet.state, fleet.stopped_since) = (State::Unknown, Some(since));
        }
        fleet.state = fleet.firsts().map(|it| it.state).fold(fleet.state, State::max);
        fleet
    }

    /// The objects that belong to no one seed and are stalled, each with its kind.
    pub(crate) fn stalled_sources(index: &Index) -> Vec<(&'static str, Row)> {
        let mut all = Self::default();
        all.add_sources(index);
        let repositories = reported(&index.repositories, |_| json!({}));
        let packages = rows(&index.packages, |package| (package.verdict(), json!({})));
        let kinds = [
            ("Repository", repositories),
            ("Package", packages),
            ("Configuration", all.configurations),
            ("Registration", all.registrations),
            ("DemandRule", all.demand_rules),
            ("Discovery", all.discoveries),
            ("ModuleTemplate", all.module_templates),
            ("Watcher", all.watchers),
            ("Placement", all.placements),
            ("Assignment", all.assignments),
            ("Source", all.added_sources),
        ];
        let all = kinds.into_iter().flat_map(|(kind, rows)| rows.into_iter().map(move |row| (kind, row)));
        all.filter(|(_, row)| row.state == State::Stalled).collect()
    }

    fn add_packages(&mut self, index: &Index, only: Option<&str>) {
        let packages = index.packages.iter().filter(|package| only.is_none_or(|name| package.0 == name));
        self.packages = rows(packages, |package| {
            let revision = package.status.as_ref().and_then(|it| it.revision.as_ref());
            let wanted = revision.and_then(|name| index.revision_known_as(name).version);
            let runs = Spread::of(package.metadata.name(), index).runs;
            let versions: Value =
                runs.iter().map(|it| json!({"version": it.version, "seeds": it.seeds.len()})).collect();
            (
                package.verdict(),
                json!({"revision": revision, "wanted": wanted, "runs": counted(&runs, 2), "versions": versions}),
            )
        });
        let read = only.and_then(|name| index.package(name)).map(|it| &it.repositories);
        let repositories =
            index.repositories.iter().filter(|(name, _)| read.is_none_or(|read| read.contains(name)));
        self.repositories = rows(repositories, |repository| {
            (repository.verdict(), json!({"url": repository.spec.url, "commit": repository.commit()}))
        });
    }

    fn add_seeds(&mut self, index: &Index, is_selected: &dyn Fn(&str) -> bool) {
        self.seeds = rows(index.seeds.iter().filter(|seed| is_selected(seed.0)), |seed| {
            let status = seed.status.clone().unwrap_or_default();
            (
                seed.verdict(),
                json!({"kubernetesVersion": status.kubernetes_version, "installations": status.installations, "labels": seed.metadata.labels.clone().unwrap_or_default()}),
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
        self.demand_rules = rows(&index.rules.all, |RuleInfo { rule, .. }| {
            let seeds = rule.status.as_ref().map(|it| &it.seeds);
            (rule.verdict(), json!({"kind": rule.spec.watch.kind, "where": rule.spec.where_, "seeds": seeds}))
        });
        self.discoveries = reported(
            &index.discoveries,
            |discovery| json!({"from": discovery.spec.from, "clusters": discovery.status.as_ref().map(|it| &it.clusters)}),
        );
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
            &self.demand_rules,
            &self.discoveries,
            &self.module_templates,
            &self.watchers,
            &self.placements,
            &self.assignments,
            &self.added_sources,
        ];
        own.into_iter().chain(shared).filter_map(|it| it.first())
    }

    /// The end of a sentence about what is not ready.
    pub(crate) fn worst(&self) -> Option<String> {
        if let Some(since) = self.stopped_since {
            return Some(format!("; no replica of sower has run since {since}"));
        }
        let worst =
            self.firsts().find(|row| row.state == self.state).filter(|row| row.state != State::Ready)?;
        Some(format!("; {}: {}", worst.name, worst.message))
    }
}

fn installation(installation: &Installation, index: &Index) -> Row {
    let (spec, running) = (&installation.spec, Running::of(installation, index));
    let unknown =
        index.seed(&spec.seed_name).and_then(|seed| Unknown::of(seed)).filter(|_| !installation.is_ejected());
    let details = json!({
        "seedName": spec.seed_name, "namespace": spec.namespace, "package": spec.package(),
        "appliedRevision": installation.status.as_ref().and_then(|it| it.applied_revision.as_ref()),
        "runs": running.runs, "wanted": running.wanted, "lags": running.lags, "pinned": running.pinned,
        "unknownSince": unknown.as_ref().and_then(|it| it.since),
    });
    // Its own status speaks of the release that it has.
    let own = installation.verdict().unwrap_or_else(Verdict::unseen);
    let verdict = gate::held_back(spec, index).filter(|verdict| verdict.phase > own.phase).unwrap_or(own);
    let row = Row::new(installation.metadata.name(), verdict, details);
    match unknown {
        Some(unknown) => {
            Row { state: State::Unknown, message: unknown.words(), reason: unknown.reason, ..row }
        }
        None => row,
    }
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
        Row::new(key.rsplit('/').next().unwrap_or(key), verdict.unwrap_or_else(Verdict::unseen), details)
    };
    let mut rows: Vec<_> = all.into_iter().map(row).collect();
    rows.sort_by_key(|row| Reverse(row.state));
    rows
}
