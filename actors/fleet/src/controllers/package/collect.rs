//! Deletes the revisions and the snapshots of values that nothing needs.

use std::{collections::BTreeSet, sync::Arc};

use sower_plan::{EntryExt, Store, StoreExt, gate::is_on_trial};
use sower_proto::{Inputs, Installation, PackageRevision};

use super::{Packages, values};
use crate::hub::Requeue;

/// In the order in which a release passes through them, so that lists made one by one miss none.
const FIELDS: [&str; 3] = ["pending", "release", "lastGood"];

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

    /// Deletes what `package` has that is neither current, nor in `history`, nor in use. Without a history,
    /// the Package is going, and what only an undo could want goes too.
    pub(super) async fn collect(&self, package: &str, history: Option<&[String]>) -> anyhow::Result<()> {
        let (hub, is_going) = (&self.hub, history.is_none());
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
            let seeds: Vec<_> =
                index.seeds.readable().filter(|it| !is_going && !it.spec.overrides.is_empty()).collect();
            let overrides = seeds.iter().flat_map(|it| &it.spec.overrides);
            let named =
                rejected.map(|it| &it.good_revision).chain(overrides.clone().flat_map(|it| &it.revision));
            let releases =
                index.package(package).filter(|_| !is_going).map(|it| it.releases()).unwrap_or_default();
            let named = named.chain(releases.iter().map(|it| &it.revision));
            let kept: Vec<_> = history.unwrap_or_default().iter().chain(named).collect();
            let revisions = own.map(|(name, _)| name).filter(|name| !kept.contains(name)).cloned().collect();
            let mut unused = Unused { revisions, values: values::outdated(package, index) };
            unused.values.extend(index.secrets.iter().flat_map(|all| all.histories(package)).cloned());
            let pinned = overrides.flat_map(|it| &it.inputs).flat_map(Inputs::snapshots);
            for name in releases.iter().flat_map(|it| it.snapshots.iter().chain(&it.installs)).chain(pinned) {
                unused.values.remove(name);
            }
            unused.keep_used(index.installations.using(package), is_going);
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
        unused.keep_used(users.readable(), is_going);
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

    fn keep_used<'a>(&mut self, users: impl Iterator<Item = &'a Arc<Installation>>, is_going: bool) {
        for installation in users {
            if self.is_empty() {
                return;
            }
            let (spec, earlier) = (&installation.spec, installation.history().iter().filter(|_| !is_going));
            for own in earlier.flat_map(|it| it.values_from.iter().chain(&it.secrets)) {
                self.values.remove(&own.snapshot);
            }
            let for_undo = spec.last_good.iter().filter(|_| !is_going).map(|it| &it.release);
            for release in spec.release.iter().chain(spec.wanted()).chain(for_undo) {
                self.revisions.remove(&release.revision);
                for values in release.snapshots() {
                    self.values.remove(&values.snapshot);
                }
            }
        }
    }
}
