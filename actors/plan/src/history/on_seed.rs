//! The history of one Installation, and of the add-ons that have left a seed.

use jiff::Timestamp;
use sower_proto::{
    Departure, Ending, HISTORY_LIMIT, Installation, MetaExt, Outcome, Release, Reported, SecretValues, Seed,
    SeedRelease, changes,
    condition::{self, Phase, READY, Verdict},
    digest, short_digest,
};

use super::{asked::changed_secrets, end, moment, second};
use crate::{Index, Store, store::StoreExt};

/// What one pass has seen of an Installation's release.
pub struct Progress<'a> {
    /// What its status is about to say.
    pub verdict: &'a Verdict,
    /// Whether it is applied in full.
    pub is_applied: bool,
    /// How it differs from what the seed had, if this pass has found that out.
    pub changes: &'a [String],
    /// The pass's trace.
    pub trace_id: Option<String>,
}

/// Brings `history`, which is that of `installation`, up to date. It changes only when the conditions do.
pub fn note(
    history: &mut Vec<SeedRelease>,
    installation: &Installation,
    progress: Progress<'_>,
    index: &Index,
    now: Timestamp,
) {
    let spec = &installation.spec;
    let Some((release, origin)) = spec.release.as_ref().filter(|it| it.is_package()).zip(spec.origin())
    else {
        return;
    };
    let own = |all: &[SecretValues]| all.iter().filter(|it| it.per_seed).cloned().collect();
    let id = short_digest(digest(release));
    let entry = || SeedRelease {
        release: id.clone(),
        origin: short_digest(origin.digest()),
        package: release.package.clone(),
        revision: release.revision.clone(),
        version: index.version_of(release),
        at: moment(now),
        applied_at: None,
        changes: Vec::new(),
        rollback: spec.is_rolled_back(),
        pinned: spec.pinned,
        ending: Ending::default(),
        trace_id: None,
        values_from: own(&release.values_from),
        secrets: own(&release.secrets),
    };
    if history.is_empty() {
        history.extend(from_status(installation, &entry(), index));
    }
    if history.first().is_none_or(|newest| newest.release != id) {
        // What nothing wants is given no release, unless it returns from a bad one.
        if spec.is_unwanted() && !spec.is_rolled_back() {
            return;
        }
        if let Some(last) = history.first_mut() {
            leave(last, installation, now);
        }
        history.insert(0, SeedRelease { trace_id: progress.trace_id, ..entry() });
        forget(
            history,
            index.package(&release.package).map_or(HISTORY_LIMIT, |it| it.policies.history_limit()),
        );
    }
    let newest = &mut history[0];
    if newest.changes.is_empty() {
        newest.changes = progress.changes.to_vec();
    }
    if progress.is_applied {
        newest.applied_at.get_or_insert_with(|| second(now));
    }
    match (newest.ending.outcome, progress.verdict.phase) {
        (Outcome::Complete, _) => {}
        (_, Phase::Ready) if progress.is_applied => end(&mut newest.ending, Outcome::Complete, "", now),
        (_, Phase::Stalled) => end(&mut newest.ending, Outcome::Failed, &progress.verdict.message, now),
        _ => {}
    }
}

/// Ends the entry of the release that `installation` no longer has.
fn leave(last: &mut SeedRelease, installation: &Installation, now: Timestamp) {
    if installation.spec.is_rolled_back() {
        let said = condition::find(installation.conditions(), READY).filter(|it| it.status != "True");
        end(&mut last.ending, Outcome::RolledBack, said.map_or("", |it| &it.message), now);
    } else if last.ending.outcome == Outcome::Progressing {
        end(&mut last.ending, Outcome::Superseded, "", now);
    }
}

/// The release that the seed runs stays, however many have failed since.
fn forget(history: &mut Vec<SeedRelease>, limit: usize) {
    let running = history.iter().position(|it| it.applied_at.is_some());
    if let Some(place) = running.filter(|place| *place >= limit) {
        history.swap(place, limit - 1);
    }
    history.truncate(limit);
}

/// The first entry of one that has a release, and whose status has no history yet. `asked` is that of its spec.
fn from_status(installation: &Installation, asked: &SeedRelease, index: &Index) -> Option<SeedRelease> {
    let status = installation.status.as_ref()?;
    let (revision, ready) = (status.applied_revision.clone()?, condition::find(&status.conditions, READY)?);
    let since = status.healthy.as_ref().map_or(&ready.last_transition_time, |it| &it.since).clone();
    let is_same = revision == asked.revision
        && status.recorded.clone().map(short_digest).is_none_or(|it| it == asked.release);
    let other = || SeedRelease {
        release: String::new(),
        origin: String::new(),
        package: index.revisions.read(&revision).map_or(&asked.package, |it| &it.package).clone(),
        version: index.version_run_by(installation),
        revision: revision.clone(),
        values_from: Vec::new(),
        secrets: Vec::new(),
        ..asked.clone()
    };
    let mut entry = if is_same { asked.clone() } else { other() };
    if ready.status == "True" {
        end(&mut entry.ending, Outcome::Complete, "", since.0);
    }
    Some(SeedRelease { at: moment(since.0), applied_at: Some(since), rollback: false, ..entry })
}

/// How `now` differs from `before`, besides what their revisions hold.
pub fn changes(before: &Release, now: &Release, index: &Index) -> Vec<String> {
    let values = [
        ("values of the install", &before.values, &now.values),
        ("values of the override", &before.seed_values, &now.seed_values),
    ];
    let mut all: Vec<_> =
        values.iter().filter_map(|(subject, a, b)| changes::of_values(subject, a, b)).collect();
    if let Some(revision) = index.revisions.read(&now.revision) {
        let names = changed_secrets(
            [&before.values_from, &before.secrets],
            [&now.values_from, &now.secrets],
            revision,
        );
        all.extend(names.into_iter().map(|name| format!("Secret {name}")));
    }
    let facts = now
        .substitutions
        .0
        .iter()
        .filter(|(key, value)| before.substitutions.0.get(*key).is_some_and(|it| it != *value));
    all.extend(facts.map(|(placeholder, _)| format!("what {placeholder} stands for")));
    all
}

/// Those of `seed`, with the ones among `present` that are being deleted.
pub fn departures(seed: &Seed, present: &Store<Installation>) -> Vec<Departure> {
    let mut all = seed.status.as_ref().map(|it| it.departures.clone()).unwrap_or_default();
    let going = present.readable().filter(|it| it.metadata.is_deleting() && it.spec.is_unwanted());
    for departure in going.filter_map(|installation| departure(installation)) {
        if !all.contains(&departure) {
            all.push(departure);
        }
    }
    all.sort_by(|a, b| (&b.at, &b.place).cmp(&(&a.at, &a.place)));
    all.truncate(HISTORY_LIMIT);
    all
}

fn departure(installation: &Installation) -> Option<Departure> {
    let (spec, last) = (&installation.spec, installation.last_applied()?);
    Some(Departure {
        place: spec.place(),
        package: last.package.clone(),
        ran: last.known_as(),
        applied_at: last.applied_at.clone()?,
        at: installation.metadata.deletion_timestamp.clone()?,
        orphan: spec.orphan,
    })
}
