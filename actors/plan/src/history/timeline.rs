//! Releases and orders as one list, and what ran at a given time.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use serde::Serialize;
use sower_proto::{
    Attribution, Departure, Ending, HISTORY_LIMIT, Installation, MetaExt, OrderRecord, Outcome,
    PackageRelease, Seed, SeedRelease, Version,
};

use super::asked::MOST_ORIGINS;
use crate::{Index, store::StoreExt};

/// Whose history is asked for. It has at least one of the two.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    /// A Package.
    pub package: Option<&'a str>,
    /// A Seed.
    pub seed: Option<&'a str>,
}

/// One line of a history.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    /// When.
    pub at: Timestamp,
    /// `release`, `rollback`, `removal`, or the name of an order.
    pub action: String,
    /// The Package that it is about.
    pub package: Option<String>,
    /// The Seeds that it is about, unless that is all.
    pub seeds: Vec<String>,
    /// The NAMESPACE/NAME of the add-on on one seed.
    pub place: Option<String>,
    /// The number of the Package's release.
    pub number: Option<usize>,
    /// That of a release.
    #[serde(flatten)]
    pub version: Option<Version>,
    /// What has changed, or the details of an order.
    pub changes: Vec<String>,
    /// Where a release came from.
    #[serde(flatten)]
    pub by: Attribution,
    /// Who says that they gave an order.
    pub user: Option<String>,
    /// And why.
    pub reason: Option<String>,
    /// What has come of a release.
    #[serde(flatten)]
    pub ending: Option<Ending>,
    /// The first few seeds on which it failed.
    pub failed_on: Vec<String>,
    /// The trace that brought it.
    pub trace_id: Option<String>,
}

impl Subject<'_> {
    fn has(self, package: &str) -> bool {
        self.package.is_none_or(|own| own == package)
    }

    fn seeds(self, index: &Index) -> impl Iterator<Item = &Arc<Seed>> {
        index.seeds.readable().filter(move |seed| self.seed.is_none_or(|own| own == seed.metadata.name()))
    }

    /// Those for the seed, here or on its host, or else all that have ever had the Package.
    fn installations(self, index: &Index) -> impl Iterator<Item = &Arc<Installation>> {
        let all = &index.installations;
        let hosts: BTreeSet<_> = match self.seed {
            Some(seed) => all.hosts_of(seed).map(String::as_str).chain([seed]).collect(),
            None => all.seeds().map(String::as_str).collect(),
        };
        let present: Vec<_> = hosts.into_iter().map(|host| all.on(host)).collect();
        present.into_iter().flat_map(StoreExt::readable).filter(move |it| {
            self.seed.is_none_or(|own| own == it.spec.subject() || own == it.spec.seed_name)
                && (it.spec.package().is_some_and(|own| self.has(own))
                    || it.history().iter().any(|own| self.has(&own.package)))
        })
    }

    fn departures(self, index: &Index) -> impl Iterator<Item = (&str, &Departure)> {
        let all = self.seeds(index).flat_map(|seed| {
            seed.status.iter().flat_map(|it| &it.departures).map(|it| (seed.metadata.name(), it))
        });
        all.filter(move |(_, it)| self.has(&it.package))
    }
}

/// The releases and orders of `subject`, newest first.
pub fn timeline(subject: Subject<'_>, index: &Index) -> Vec<Event> {
    let mut events = orders(subject, index);
    let mut removals = Vec::new();
    for (seed, it) in subject.departures(index) {
        let (package, place, version) =
            (Some(it.package.clone()), subject.seed.map(|_| it.place.clone()), Some(it.ran.clone()));
        let changes = vec![if it.orphan { "left on the cluster" } else { "uninstalled" }.to_owned()];
        let seeds = vec![seed.to_owned()];
        removals.push(Event {
            at: it.at.0,
            action: "removal".to_owned(),
            package,
            seeds,
            place,
            version,
            changes,
            ..Event::default()
        });
    }
    events.extend(merged(removals));
    if subject.seed.is_some() {
        for installation in subject.installations(index) {
            let own = installation.history().iter().enumerate().filter(|(_, it)| subject.has(&it.package));
            events.extend(own.map(|(place, _)| on_seed(installation, place, index)));
        }
    } else if let Some(package) = subject.package.and_then(|name| index.package(name)) {
        events.extend(package.releases().iter().map(|it| Event {
            at: it.at.0,
            action: "release".to_owned(),
            package: package.metadata.name.clone(),
            number: Some(it.number),
            version: Some(it.known_as()),
            changes: it.changes.clone(),
            by: it.by.clone(),
            ending: Some(it.ending.clone()),
            failed_on: it.failed_on.clone(),
            trace_id: it.trace_id.clone(),
            ..Event::default()
        }));
    }
    // A removal has only its second, in which it follows its order.
    events.sort_by_key(|it| std::cmp::Reverse((it.at.as_second(), it.action == "removal", it.at)));
    events
}

fn on_seed(installation: &Installation, place: usize, index: &Index) -> Event {
    let (spec, it) = (&installation.spec, &installation.history()[place]);
    let before = installation.history().get(place + 1);
    let release = release_of(it, before, index);
    // What only this seed has changed, or has gone back to, is nobody's commit.
    let is_shared = !it.rollback
        && !it.pinned
        && before.is_none_or(|own| (&own.revision, &own.origin) != (&it.revision, &it.origin));
    Event {
        at: it.at.0,
        action: if it.rollback { "rollback" } else { "release" }.to_owned(),
        package: Some(it.package.clone()),
        seeds: vec![spec.subject().to_owned()],
        place: Some(spec.place()),
        number: release.map(|own| own.number),
        version: Some(it.known_as()),
        changes: it
            .changes
            .iter()
            .cloned()
            .chain(it.pinned.then(|| "by the Seed's override".to_owned()))
            .collect(),
        by: release.filter(|_| is_shared).map(|own| own.by.clone()).unwrap_or_default(),
        ending: Some(it.ending.clone()),
        trace_id: it.trace_id.clone(),
        ..Event::default()
    }
}

/// The release of the Package that a seed's `entry` belongs to. `before` is the entry before it.
pub fn release_of<'a>(
    entry: &SeedRelease,
    before: Option<&SeedRelease>,
    index: &'a Index,
) -> Option<&'a PackageRelease> {
    let alike = index.package(&entry.package)?.releases().iter().filter(|it| {
        it.origins.contains(&entry.origin)
            || (it.origins.len() >= MOST_ORIGINS && it.revision == entry.revision)
    });
    let same: Vec<_> = alike.clone().filter(|it| it.revision == entry.revision).collect();
    // A seed stays at an earlier revision that has the same for it, also when its values change.
    let keeps_revision = before.is_some_and(|it| it.revision == entry.revision);
    let all = if same.is_empty() && keeps_revision { alike.rev().take(1).collect() } else { same };
    // The two are written by different actors, so the Package's may be a moment later.
    let earlier = all.iter().find(|it| {
        it.at.0.as_second() <= entry.at.0.as_second()
            && (!entry.rollback || it.ending.outcome != Outcome::RolledBack)
    });
    earlier.or(all.last()).copied()
}

fn orders(subject: Subject<'_>, index: &Index) -> Vec<Event> {
    let mut all = Vec::new();
    let on_seed = subject.seed.into_iter().flat_map(|_| subject.installations(index));
    let had: Vec<_> = on_seed.filter_map(|it| it.spec.package()).collect();
    for (name, package) in index.packages.readable_by_key() {
        let is_meant = |order: &OrderRecord| match (&order.seed, subject.seed) {
            (Some(own), Some(seed)) => own == seed,
            _ => subject.package.is_some() || had.contains(&&**name),
        };
        let own =
            OrderRecord::of(&package.metadata).into_iter().filter(|it| subject.has(name) && is_meant(it));
        all.extend(own.map(|order| OrderRecord { package: Some(name.clone()), ..order }));
    }
    for seed in subject.seeds(index) {
        let is_meant = |order: &OrderRecord| {
            order.package.as_ref().map_or(subject.seed.is_some(), |own| subject.has(own))
        };
        let own = OrderRecord::of(&seed.metadata).into_iter().filter(is_meant);
        all.extend(own.map(|order| OrderRecord { seed: seed.metadata.name.clone(), ..order }));
    }
    let event = |OrderRecord { at, action, package, seed, detail, user, reason }| Event {
        at,
        action,
        package,
        seeds: seed.into_iter().collect(),
        changes: Some(detail).filter(|it| !it.is_empty()).into_iter().collect(),
        user: Some(user),
        reason: Some(reason).filter(|it| !it.is_empty()),
        ..Event::default()
    };
    merged(all.into_iter().map(event).collect())
}

/// Makes one of those that differ only in their seed: an order for many, or the removals of one minute.
fn merged(mut events: Vec<Event>) -> Vec<Event> {
    let key = |it: &Event| {
        let at = if it.user.is_some() { it.at.as_nanosecond() } else { (it.at.as_second() / 60).into() };
        (at, it.action.clone(), it.package.clone(), it.place.clone(), it.version.clone(), it.changes.clone())
    };
    events.sort_by_cached_key(key);
    events.dedup_by(|later, first| {
        let is_same = key(later) == key(first);
        if is_same {
            first.seeds.append(&mut later.seeds);
        }
        is_same
    });
    events
}

/// What one add-on ran on one seed at some time.
#[derive(Clone, Debug, Serialize)]
pub struct Ran {
    /// The Seed.
    pub seed: String,
    /// The add-on's NAMESPACE/NAME.
    pub place: String,
    /// Its Package.
    pub package: String,
    /// Absent if the history does not reach back so far.
    #[serde(flatten)]
    pub version: Option<Version>,
    /// Since when it had run that.
    pub since: Option<Timestamp>,
}

/// What `subject` ran at `time`. An add-on that was not there yet is left out.
pub fn ran_at(subject: Subject<'_>, time: Timestamp, index: &Index) -> Vec<Ran> {
    let mut all = Vec::new();
    for installation in subject.installations(index) {
        let (spec, history) = (&installation.spec, installation.history());
        let made = installation.metadata.creation_timestamp.as_ref().map_or(Timestamp::MIN, |it| it.0);
        let entry = history.iter().find(|it| it.applied_at.as_ref().is_some_and(|at| at.0 <= time));
        let limit = spec
            .package()
            .and_then(|name| index.package(name))
            .map_or(HISTORY_LIMIT, |it| it.policies.history_limit());
        let is_first_delivery = history.len() < limit && history.last().is_some_and(|it| it.at.0 <= time);
        let package = entry.map(|it| &*it.package).or(spec.package()).unwrap_or_default();
        let is_gone = installation.metadata.deletion_timestamp.as_ref().is_some_and(|at| at.0 <= time);
        if (entry.is_some() || (made <= time && !is_first_delivery)) && !is_gone && subject.has(package) {
            all.push(Ran {
                seed: spec.subject().to_owned(),
                place: spec.place(),
                package: package.to_owned(),
                version: entry.map(SeedRelease::known_as),
                since: entry.and_then(|it| Some(it.applied_at.as_ref()?.0)),
            });
        }
    }
    let mut departed: Vec<_> = subject.departures(index).filter(|(_, it)| time < it.at.0).collect();
    departed.sort_by_key(|(_, it)| it.at.0);
    for (seed, it) in departed {
        if !all.iter().any(|own| own.seed == seed && own.place == it.place) {
            let since = Some(it.applied_at.0).filter(|since| *since <= time);
            let (place, package) = (it.place.clone(), it.package.clone());
            all.push(Ran {
                seed: seed.to_owned(),
                place,
                package,
                version: since.map(|_| it.ran.clone()),
                since,
            });
        }
    }
    all.sort_by(|a, b| (&a.seed, &a.place).cmp(&(&b.seed, &b.place)));
    all
}
