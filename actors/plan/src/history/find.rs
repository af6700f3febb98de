//! Which release a person means, and what it comes to on one seed.

use sower_proto::{
    Candidate, Inputs, Installation, Origin, Outcome, PackageRelease, Release, SeedRelease,
    condition::Verdict, short_digest, stalled,
};

use super::Asked;
use crate::{
    Index, content,
    resolve::{self, SharedSecrets as Secrets},
    store::StoreExt,
};

/// A shorter start of a hash could be a number or a version.
const SHORTEST_HASH: usize = 6;

/// The one of `releases` that `typed` names: by its revision, chart version, number or commit. Of several, it is the
/// newest that was complete. For the way `back`, the one that is asked for comes after all others that have not failed.
pub fn find<'a>(
    typed: &str,
    releases: &'a [PackageRelease],
    back: bool,
    index: &Index,
) -> Option<&'a PackageRelease> {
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
        (is_bad, back && it.number == releases[0].number, it.ending.outcome != Outcome::Complete)
    };
    ways.iter().find_map(|fits| releases.iter().filter(|it| fits(it)).min_by_key(rank))
}

/// The release that the seeds had before the newest, if that is certain: some may have had one that was not complete.
pub fn previous(releases: &[PackageRelease]) -> Option<&PackageRelease> {
    let stayed = |it: &&PackageRelease| !matches!(it.ending.outcome, Outcome::RolledBack | Outcome::Unused);
    releases.iter().skip(1).find(stayed).filter(|it| it.ending.outcome == Outcome::Complete)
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
        let shared = self.asked.shared().cloned().unwrap_or_default();
        let values = self.asked.values_of(spec, index).unwrap_or(running.origin().values).clone();
        let mut inputs = Inputs { values, ..shared };
        let origin = Origin { package: &revision.package, revision: name, ..running.origin() };
        let with = |inputs: &Inputs, secrets| resolve::with_inputs(&origin, inputs, secrets, seed, index);
        let mut back = if self.asked.shared().is_none() {
            // No seed has ever had it, so nothing is known of its Secrets.
            resolve::release(&origin, Secrets::Now, seed, index)?
        } else if let Some(own) = self.entry_of(installation, &with(&inputs, Secrets::Only)?) {
            inputs.values_from.extend(own.values_from.clone());
            inputs.secrets.extend(own.secrets.clone());
            with(&inputs, Secrets::Only)?
        } else {
            with(&inputs, Secrets::AsInOrigin)?
        };
        if revision.takes_values {
            back.release = Release { seed_values: running.release.seed_values.clone(), ..back.release };
        }
        Ok(content::as_known(spec, back, index))
    }

    /// The time at which `installation` had this release, which is `like` but for the seed's own Secrets.
    fn entry_of<'a>(&self, installation: &'a Installation, like: &Candidate) -> Option<&'a SeedRelease> {
        let origin = short_digest(like.origin().digest());
        let had = installation.history().iter().filter(|it| {
            it.applied_at.is_some() && (it.origin == origin || self.release.origins.contains(&it.origin))
        });
        had.min_by_key(|it| (it.revision != self.release.revision, it.ending.outcome != Outcome::Complete))
    }
}
