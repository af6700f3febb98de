//! Deletes the revisions and the snapshots of values that nothing needs.

use std::collections::{BTreeMap, BTreeSet};

use sower_plan::{EntryExt, Has, Position, Store, StoreExt, gate::is_on_trial};
use sower_proto::{Inputs, Installation, PackageRevision};

use super::{Packages, values};
use crate::hub::Requeue;

/// In the order in which a release passes through them, so that lists made one by one miss none.
const FIELDS: [&str; 3] = ["pending", "release", "lastGood"];

/// By revision or snapshot that only Installations keep: a seed that uses it, and the change at which it did. While that seed
/// stays as it is, no other is looked at.
pub(super) type KnownUsers = BTreeMap<String, (String, Position)>;

/// What a Package that stays has a use for.
pub(super) struct Live<'a> {
    /// Its last revisions.
    pub(super) history: &'a [String],
    /// Whether its releases are up to date. If not, a Secret that none of them names may be that of the next.
    pub(super) is_noted: bool,
    pub(super) known: &'a mut KnownUsers,
}

impl Packages {
    /// The Installations that have a release of `package` in one of `fields`, as they are now.
    pub(super) async fn users(&self, package: &str, fields: &[&str]) -> anyhow::Result<Store<Installation>> {
        let mut all = Store::new();
        for field in fields {
            all.extend(self.hub.list(&format!("spec.{field}.package={package}")).await?);
        }
        Ok(all)
    }

    /// The names of the Installations that run `package`, wait for it, or are on trial and may return to it.
    pub(super) async fn needed_by(&self, package: &str) -> anyhow::Result<Vec<String>> {
        let users = self.users(package, &FIELDS).await?;
        let needed = self.hub.view(|index| {
            let needs = |installation: &Installation| {
                let mut own = installation.spec.release.iter().chain(installation.spec.wanted());
                own.any(|release| release.package == package) || is_on_trial(&installation.spec, index)
            };
            users
                .into_iter()
                .filter(|(_, entry)| entry.as_ref().map_or(true, |installation| needs(installation)))
                .map(|(name, _)| name)
                .collect()
        });
        Ok(needed.ok_or(Requeue::NotSynced)?)
    }

    /// Deletes what `package` has that is neither current, nor in its history, nor in use. Unless it is `live`,
    /// the Package is going, and what only an undo could want goes too.
    pub(super) async fn collect(&self, package: &str, live: Option<Live<'_>>) -> anyhow::Result<()> {
        let (hub, is_going, mut none) = (&self.hub, live.is_none(), KnownUsers::default());
        let Live { history, is_noted, known } =
            live.unwrap_or(Live { history: &[], is_noted: true, known: &mut none });
        let unused = hub.view(|index| {
            let own = index
                .revisions
                .iter()
                .filter(|(_, entry)| entry.as_ref().is_ok_and(|revision| revision.package == package));
            let rejected = index
                .package(package)
                .and_then(|it| it.gate())
                .filter(|_| !is_going)
                .into_iter()
                .flat_map(|it| &it.rejected);
            let seeds: Vec<_> = index.seeds.with(&Has::Overrides).filter(|_| !is_going).collect();
            let overrides = seeds.iter().flat_map(|it| &it.spec.overrides);
            let named =
                rejected.map(|it| &it.good_revision).chain(overrides.clone().flat_map(|it| &it.revision));
            let releases =
                index.package(package).filter(|_| !is_going).map(|it| it.releases()).unwrap_or_default();
            let named = named.chain(releases.iter().map(|it| &it.revision));
            let kept: Vec<_> = history.iter().chain(named).collect();
            let revisions = own.map(|(name, _)| name).filter(|name| !kept.contains(name)).cloned().collect();
            let mut unused = Unused { revisions, values: values::outdated(package, index) };
            let histories = index.secrets.iter().filter(|_| is_noted).flat_map(|all| all.histories(package));
            unused.values.extend(histories.cloned());
            let pinned = overrides.flat_map(|it| &it.inputs).flat_map(Inputs::snapshots);
            for name in releases.iter().flat_map(|it| it.snapshots.iter().chain(&it.installs)).chain(pinned) {
                unused.values.remove(name);
            }
            let journal = index.plans.journal();
            known.retain(|name, (seed, at)| journal.of(seed) == *at && unused.remove(name));
            let mut users = index.installations.load_using(package);
            while let Some(user) = (!unused.is_empty()).then(|| users.next()).flatten() {
                let seed = &user.spec.seed_name;
                let used = used_by(&user, is_going).filter(|name| unused.remove(name));
                known.extend(used.map(|name| (name.clone(), (seed.clone(), journal.of(seed)))));
            }
            unused
        });
        let Some(mut unused) = unused.filter(|it| !it.is_empty()) else {
            return Ok(());
        };
        // A plan in flight may be about to name one of them.
        self.in_flight.drain().await;
        let users = self.users(package, &FIELDS).await?;
        // One that cannot be read might use any of them.
        if users.values().any(Result::is_err) {
            return Ok(());
        }
        users.readable().flat_map(|user| used_by(user, is_going)).for_each(|name| _ = unused.remove(name));
        for name in unused.revisions {
            if let Some(revision) = hub.get::<PackageRevision>(&name).await? {
                hub.delete::<PackageRevision>(revision.metadata()).await?;
            }
        }
        for name in unused.values {
            values::delete(hub, &name).await?;
        }
        Ok(())
    }
}

struct Unused {
    revisions: BTreeSet<String>,
    values: BTreeSet<String>,
}

impl Unused {
    fn is_empty(&self) -> bool {
        self.revisions.is_empty() && self.values.is_empty()
    }

    /// Returns whether it had `name`.
    fn remove(&mut self, name: &str) -> bool {
        self.revisions.remove(name) | self.values.remove(name)
    }
}

/// The names of the revisions and snapshots that `installation` needs.
fn used_by(installation: &Installation, is_going: bool) -> impl Iterator<Item = &String> {
    let (spec, earlier) = (&installation.spec, installation.history().iter().filter(move |_| !is_going));
    let earlier = earlier.flat_map(|it| it.values_from.iter().chain(&it.secrets)).map(|own| &own.snapshot);
    let for_undo = spec.last_good.iter().filter(move |_| !is_going).map(|it| &it.release);
    let releases = spec.release.iter().chain(spec.wanted()).chain(for_undo);
    earlier.chain(releases.flat_map(|it| it.snapshots().map(|values| &values.snapshot).chain([&it.revision])))
}
