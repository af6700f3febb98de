//! Which release a person means, and what it comes to on one seed.

use sower_proto::{
    Candidate, Inputs, Installation, Origin, Outcome, PackageRelease, Release, condition::Verdict, stalled,
};

use super::Asked;
use crate::{Index, content, resolve, store::StoreExt};

/// A shorter start of a hash could be a number or a version.
const SHORTEST_HASH: usize = 6;

/// The one of `releases` that `typed` names: by its revision, chart version, number or commit. Of several, it is the
/// newest that was complete and has been followed by another.
pub fn find<'a>(typed: &str, releases: &'a [PackageRelease], index: &Index) -> Option<&'a PackageRelease> {
    let (plain, hash) = (|version: &'_ str| version.trim_start_matches('v').to_owned(), typed.to_lowercase());
    let is_hash = |own: &str| hash.len() >= SHORTEST_HASH && own.starts_with(&hash);
    let info = |it: &PackageRelease| index.revisions.read(&it.revision);
    let ways: [&dyn Fn(&PackageRelease) -> bool; 6] = [
        &|it| it.revision == typed || it.version.as_deref() == Some(typed),
        &|it| info(it).is_some_and(|info| info.chart_versions().iter().any(|own| plain(own) == plain(typed))),
        &|it| typed.trim_start_matches('#').parse() == Ok(it.number),
        &|it| it.by.commit.as_deref().is_some_and(is_hash),
        &|it| info(it).is_some_and(|info| info.commits.values().any(|own| is_hash(own))),
        &|it| it.revision.rsplit('-').next().is_some_and(is_hash),
    ];
    let rank = |it: &&PackageRelease| {
        let is_bad = matches!(it.ending.outcome, Outcome::Failed | Outcome::RolledBack);
        (it.number == releases[0].number, is_bad, it.ending.outcome != Outcome::Complete)
    };
    ways.iter().find_map(|fits| releases.iter().filter(|it| fits(it)).min_by_key(rank))
}

/// The last release before the newest that was complete.
pub fn previous(releases: &[PackageRelease]) -> Option<&PackageRelease> {
    releases.iter().skip(1).find(|it| it.ending.outcome == Outcome::Complete)
}

/// A release to go back to.
#[derive(Clone, Debug)]
pub struct Target {
    /// Its entry in the history.
    pub release: PackageRelease,
    /// What its Secret holds.
    pub asked: Asked,
}

impl Target {
    /// The release that `installation` would have had then. An install that was not there keeps its values.
    pub fn on(&self, installation: &Installation, index: &Index) -> Result<Candidate, Verdict> {
        let (spec, name) = (&installation.spec, &self.release.revision);
        let revision = index.revisions.read(name);
        let revision = revision.ok_or_else(|| stalled!(RevisionMissing, "the hub no longer has {name}"))?;
        let seed =
            index.seed(spec.subject()).ok_or_else(|| stalled!(SeedMissing, "its Seed cannot be read"))?;
        let running = spec.running().ok_or_else(|| stalled!(NotApplied, "it has no release yet"))?;
        let was_this = |it: &&sower_proto::SeedRelease| {
            self.release.origins.contains(&it.origin) && it.ending.outcome == Outcome::Complete
        };
        let own = || installation.history().iter().filter(was_this);
        let own = own().find(|it| it.revision == *name).or_else(|| own().next());
        let shared = self.asked.shared().cloned().unwrap_or_default();
        let inputs = Inputs {
            values: self.asked.values_of(spec, index).unwrap_or(running.origin().values).clone(),
            values_from: [shared.values_from, own.map(|it| it.values_from.clone()).unwrap_or_default()]
                .concat(),
            secrets: [shared.secrets, own.map(|it| it.secrets.clone()).unwrap_or_default()].concat(),
        };
        let origin = Origin { package: &revision.package, revision: name, ..running.origin() };
        let mut back = match self.asked.shared() {
            Some(_) => resolve::with_inputs(&origin, &inputs, seed, index)?,
            // No seed has ever had it, so nothing is known of its Secrets.
            None => resolve::release(&origin, resolve::SharedSecrets::Now, seed, index)?,
        };
        if revision.takes_values {
            back.release = Release { seed_values: running.release.seed_values.clone(), ..back.release };
        }
        Ok(content::as_known(spec, back, index))
    }
}
