//! The planner's side of the gate: whether a wanted release is run at once, or becomes pending.

use std::sync::Arc;

use sower_proto::{
    Candidate, Installation, InstallationSpec, Origin, Rejection, Release, Rollout, Seed, condition::Verdict,
    digest, reconciling, stalled,
};

use super::{doubt, moves::mark};
use crate::{
    Index, PackageInfo,
    resolve::{self, SharedSecrets},
    store::StoreExt,
};

/// Has `spec`, on `seed`, run `wanted` or wait for it. Returns whether that depended on the other seeds in `fleet`.
pub(crate) fn admit(
    spec: &mut InstallationSpec,
    wanted: Candidate,
    seed: &Seed,
    index: &Index,
    fleet: &Index,
) -> bool {
    spec.pending = None;
    if spec.release.as_ref() == Some(&wanted.release) {
        spec.run(wanted);
        return false;
    }
    let standstill = index.installations.get(&spec.object_name()).and_then(|it| it.last_standstill());
    // The seed has it already, from a hub that knew more than this one.
    let is_there = standstill
        .is_some_and(|standstill| !standstill.ejected && standstill.release == digest(&wanted.release));
    let package = index.package(&wanted.release.package).filter(|_| !is_there);
    let is_unpinned = spec.pinned && !wanted.pinned;
    let Some(package) = package.filter(|package| package.is_gated() || is_refused(spec, &wanted, package))
    else {
        bypass(spec, wanted);
        return false;
    };
    // What it had when it was ejected says nothing of what the seed runs now.
    let is_first =
        spec.release.as_ref().is_none_or(Release::is_blank) || standstill.is_some_and(|it| it.ejected);
    let subject = spec.guest.as_ref().and_then(|guest| index.seed(guest)).map_or(seed, |it| it);
    let doubt = (is_first || is_unpinned).then(|| in_doubt(&wanted, package, fleet)).flatten();
    // No rollout would ever take it from its pin, so it begins anew, with the fleet's last good release.
    let is_stranded = is_unpinned
        && !package.is_paused()
        && (rejection(&wanted.origin(), package).is_some() || doubt.as_ref().is_some_and(|it| it.is_refused));
    let is_first = is_first || is_stranded;
    let is_own = |entry: &usize| doubt.as_ref().is_none_or(|doubt| doubt.file != Some(*entry));
    // An earlier revision may lack the seed's own values file, which came with the Seed.
    let has_own_files = |first: &Candidate| {
        own_files(&first.release).filter(is_own).eq(own_files(&wanted.release).filter(is_own))
    };
    let first = is_first.then(|| match &doubt {
        Some(doubt) => {
            if doubt.is_refused {
                mark(spec, &wanted.release);
            }
            resolve::release(&good(&doubt.of.spec, fleet)?, SharedSecrets::AsInOrigin, subject, fleet).ok()
        }
        None => first_release(spec, &wanted, package, subject, fleet),
    });
    if let Some(mut first) = first.flatten().filter(has_own_files) {
        first.release.seed_values.clone_from(&wanted.release.seed_values);
        if first.release == wanted.release || first.release.is_like(&wanted.release) {
            spec.run(wanted);
            return true;
        }
        if is_stranded {
            (spec.last_good, spec.trial) = (None, None);
        }
        spec.run(first);
    }
    spec.pending = Some(wanted);
    is_first
}

/// The entries of `valuesFrom` that have found a file of the seed's own.
fn own_files(release: &Release) -> impl Iterator<Item = usize> {
    release.content.iter().flat_map(|it| &it.values_files).filter(|file| file.per_seed).map(|file| file.entry)
}

/// Has `spec` run `wanted` at once, outside any rollout.
pub(crate) fn bypass(spec: &mut InstallationSpec, wanted: Candidate) {
    (spec.pending, spec.last_good, spec.trial) = (None, None, None);
    spec.run(wanted);
}

/// Why `spec` does not have the release that is asked for, if it does not.
pub fn held_back(spec: &InstallationSpec, index: &Index) -> Option<Verdict> {
    let pending = spec.pending.as_ref()?;
    let name = &pending.release.package;
    let version = index.version_of(&pending.release).map(|it| format!(", {it},")).unwrap_or_default();
    Some(match index.package(name).is_some_and(|package| is_refused(spec, pending, package)) {
        true => stalled!(
            ReleaseRejected,
            "the release that is asked for{version} was rolled back; see `sower rollout status {name}`"
        ),
        false => reconciling!(
            WaitingForRollout,
            "its next release{version} waits at the gate; see `sower rollout status {name}`"
        ),
    })
}

fn is_refused(spec: &InstallationSpec, wanted: &Candidate, package: &PackageInfo) -> bool {
    rejection(&wanted.origin(), package).is_some()
        || (!spec.rejected.is_empty() && spec.rejected.contains(&digest(&wanted.release)))
}

fn rejection<'a>(origin: &Origin<'_>, package: &'a PackageInfo) -> Option<&'a Rejection> {
    let all = Some(package.rejected()).filter(|all| !all.is_empty())?;
    let digest = origin.digest();
    all.iter().find(|rejection| rejection.releases.contains(&digest))
}

/// Whether the rollout that gave `spec` its release is still open.
pub fn is_on_trial(spec: &InstallationSpec, index: &Index) -> bool {
    spec.package()
        .zip(spec.trial.as_ref())
        .is_some_and(|(package, trial)| is_open(package, &trial.rollout, index))
}

/// Whether `package` has an open rollout with this ID.
pub(super) fn is_open(package: &str, id: &str, index: &Index) -> bool {
    open_rollout(package, index).is_some_and(|rollout| rollout.id == id)
}

fn open_rollout<'a>(package: &str, index: &'a Index) -> Option<&'a Rollout> {
    index.package(package)?.gate()?.rollout.as_ref().filter(|rollout| rollout.is_open())
}

/// The last release of `spec` that is not in doubt, and its origin. One that it was pinned to has passed no gate.
fn good_release<'a>(spec: &'a InstallationSpec, index: &Index) -> Option<(&'a Release, Origin<'a>)> {
    match is_on_trial(spec, index) {
        true => spec.last_good.as_ref().filter(|it| !it.pinned).map(|it| (&it.release, it.origin())),
        false => spec.release.as_ref().filter(|_| !spec.pinned).zip(spec.origin()),
    }
}

fn good<'a>(spec: &'a InstallationSpec, index: &Index) -> Option<Origin<'a>> {
    good_release(spec, index).map(|it| it.1)
}

/// The Installations of `package` that show what works.
fn peers<'a>(package: &str, index: &'a Index) -> impl Iterator<Item = Arc<Installation>> + use<'a> {
    let all = index.installations.load_using(package);
    all.filter(|installation| !installation.is_let_go() && installation.last_standstill().is_none())
}

/// Only a change that leaves the origin as it was is looked for.
fn in_doubt(wanted: &Candidate, package: &PackageInfo, index: &Index) -> Option<doubt::Doubt> {
    let origin =
        Some(wanted.origin()).filter(|it| it.shared.is_some() && rejection(it, package).is_none())?;
    // Otherwise each seed asks for what is good on it.
    if !index.installations.is_any_pending(origin.package) && open_rollout(origin.package, index).is_none() {
        return None;
    }
    let alike = peers(origin.package, index).filter(|peer| good(&peer.spec, index).as_ref() == Some(&origin));
    let alike: Vec<_> = alike.collect();
    let alike: Vec<_> =
        alike.iter().filter_map(|peer| Some((peer, good_release(&peer.spec, index)?.0))).collect();
    doubt::find(&wanted.release, &alike)
}

/// What an Installation that has no release begins with: `wanted`, unless that is in doubt and the other
/// seeds show what came before it. `None` leaves it to the gate.
fn first_release(
    spec: &InstallationSpec,
    wanted: &Candidate,
    package: &PackageInfo,
    subject: &Seed,
    index: &Index,
) -> Option<Candidate> {
    let (origin, on_seed) = (wanted.origin(), |origin: &Origin<'_>, shared| {
        resolve::release(origin, shared, subject, index).ok()
    });
    let rejected = rejection(&origin, package);
    if rejected.is_none() && package.policies.rollout.is_none() && !package.is_paused() {
        return Some(wanted.clone());
    }
    let is_proof = |peer: Arc<Installation>| good(&peer.spec, index).as_ref() == Some(&origin);
    // In a fleet at rest, the first peer settles it.
    if rejected.is_none() && peers(origin.package, index).any(is_proof) {
        return Some(wanted.clone());
    }
    let peers: Vec<_> = peers(origin.package, index).collect();
    let others = || {
        let all = peers.iter().filter_map(|peer| Some((&peer.spec, good(&peer.spec, index)?)));
        all.filter(|(_, good)| rejection(good, package).is_none())
    };
    let asks_the_same = |other: &InstallationSpec| {
        other.pending.as_ref().map(Candidate::origin).or_else(|| other.origin()).as_ref() == Some(&origin)
    };
    // Its plan may be the first to see the change, and then only its place shows who is like it.
    let is_in_the_same_place = |other: &InstallationSpec| {
        let is_default = |spec: &InstallationSpec| {
            spec.guest.is_some()
                || index.seed(&spec.seed_name).is_some_and(|on| on.spec.namespace == spec.namespace)
        };
        other.name == spec.name
            && other.reasons.iter().any(|reason| spec.reasons.contains(reason))
            && (other.namespace == spec.namespace || (is_default(other) && is_default(spec)))
    };
    if let Some((_, good)) = others()
        .find(|(spec, _)| asks_the_same(spec))
        .or_else(|| others().find(|(spec, _)| is_in_the_same_place(spec)))
    {
        return on_seed(&good, SharedSecrets::AsInOrigin);
    }
    // Its values are new, so only the rest can be taken from others.
    let with_own_values = others()
        .filter(|(_, good)| good.package == origin.package)
        .map(|(_, good)| Origin { values: origin.values, version: origin.version, ..good });
    let age = |origin: &Origin<'_>| {
        package.status.iter().flat_map(|it| &it.history).position(|name| name == origin.revision)
    };
    let newest = with_own_values
        .filter(|origin| rejection(origin, package).is_none())
        .min_by_key(|candidate| (*candidate != origin, age(candidate).unwrap_or(usize::MAX)));
    let first = match (newest, rejected) {
        (Some(good), _) => on_seed(&good, SharedSecrets::AsInOrigin),
        (None, None) => Some(wanted.clone()),
        (None, Some(Rejection { good_revision: revision, .. })) => {
            let is_own = index.revisions.read(revision)?.package == origin.package;
            on_seed(&Origin { revision, ..origin }, SharedSecrets::Now)
                .filter(|candidate| is_own && rejection(&candidate.origin(), package).is_none())
        }
    };
    // The values may be what was rejected, so a seed that leaves its pin gets none that it has not had.
    let pin = spec.running().filter(|it| it.pinned && rejected.is_some());
    first.filter(|first| pin.is_none_or(|pin| pin.inputs() == first.inputs()))
}
