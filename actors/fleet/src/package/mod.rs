//! The actor for a Package: it makes revisions, and deletes those that nothing needs.

mod snapshot;

use std::{collections::BTreeSet, sync::Arc};

use sower_deliver::Failure;
use sower_plan::{PackageInfo, Store};
use sower_proto::{Installation, ObjectMeta, Package, PackageRevision, PackageStatus, condition::Verdict};
use sower_runtime::{ActorType, Crash, Next, Pass};

use crate::{
    Shared,
    hub::{metadata, unless_stale},
};

const HISTORY: usize = 10;

pub(crate) struct Packages(pub(crate) Arc<Shared>);

/// The last snapshot, so that a wake-up by an Installation need not read the whole chart again.
pub(crate) struct Snapshot {
    of: PackageInfo,
    history: Vec<String>,
}

impl ActorType for Packages {
    const NAME: &str = "package";
    type State = Option<Snapshot>;

    async fn reconcile(&self, pass: &Pass, last: &mut Option<Snapshot>) -> anyhow::Result<Next> {
        unless_stale(self.pass(pass.key(), last).await)
    }

    async fn keeps_crashing(&self, crash: &Crash) -> anyhow::Result<()> {
        self.0.hub.report_crash::<Package>(crash).await
    }
}

impl Packages {
    async fn pass(&self, name: &str, last: &mut Option<Snapshot>) -> anyhow::Result<Next> {
        let hub = &self.0.hub;
        let unchanged = hub.view(|index| {
            let (last, now) = (last.as_ref()?, index.packages.get(name)?.as_ref().ok()?);
            (last.of == **now && index.revisions.contains_key(now.revision.as_ref().ok()?)).then_some(last)
        });
        match unchanged {
            None => return Ok(Next::Stop),
            Some(Some(last)) => return self.collect(name, &last.history).await.map(|()| Next::Idle),
            Some(None) => *last = None,
        }
        match hub.get::<Package>(name).await? {
            None => return self.collect(name, &[]).await.map(|()| Next::Stop),
            Some(package) if metadata(&package).deletion_timestamp.is_some() => {
                self.finalize(name, metadata(&package)).await?;
            }
            Some(Err(unreadable)) => hub.report_by_name::<Package>(name, &unreadable.verdict()).await?,
            Some(Ok(package)) => {
                hub.hold::<Package>(&package.metadata).await?;
                if let Some(snapshot) = self.snapshot(name, &package).await? {
                    self.collect(name, &last.insert(snapshot).history).await?;
                }
            }
        }
        Ok(Next::Idle)
    }

    /// Makes the revision of the present spec, if that is sound, and says so in the status.
    async fn snapshot(&self, name: &str, package: &Package) -> anyhow::Result<Option<Snapshot>> {
        let (hub, before) = (&self.0.hub, package.status.clone().unwrap_or_default());
        let (revision, verdict) = match snapshot::snapshot(&self.0, name, package).await {
            Ok(made) => made,
            Err(error) => {
                let failure: Failure = error.downcast()?;
                let verdict = Verdict::stalled(
                    &failure.0.reason,
                    format!("{failure}. What is installed stays as it is"),
                );
                hub.report(package, &verdict, &[], before).await?;
                // Only these can pass without a change to the Package.
                let may_pass =
                    failure.is("FetchFailed") || failure.is("SecretMissing") || failure.is("TooSlow");
                return if may_pass { Err(failure.into()) } else { Ok(None) };
            }
        };
        let earlier = before.history.into_iter().filter(|earlier| *earlier != revision);
        let history: Vec<_> = std::iter::once(revision.clone()).chain(earlier).take(HISTORY).collect();
        let fields = PackageStatus { revision: Some(revision.clone()), history: history.clone(), ..before };
        hub.report(package, &verdict, &[], fields).await?;
        Ok(Some(Snapshot {
            of: PackageInfo { revision: Ok(revision), ..PackageInfo::from(package) },
            history,
        }))
    }

    /// Lets a deleted Package go after its last Installation.
    async fn finalize(&self, name: &str, package: &ObjectMeta) -> anyhow::Result<()> {
        let users = self.users(name).await?;
        if let Some(first) = users.keys().next() {
            let message = format!(
                "the deletion waits for the Installations that use it, {} in all, such as {first}; \
                 take it out of the Configurations, Registrations and ModuleTemplates that name it",
                users.len()
            );
            return self.0.hub.report_by_name::<Package>(name, &Verdict::reconciling("InUse", message)).await;
        }
        self.collect(name, &[]).await?;
        self.0.hub.release::<Package>(package).await
    }

    /// Deletes the revisions of `package` that are neither in `history` nor in use.
    async fn collect(&self, package: &str, history: &[String]) -> anyhow::Result<()> {
        let hub = &self.0.hub;
        let spare = hub.view(|index| {
            let own =
                index.revisions.iter().filter(|(_, it)| it.as_ref().is_ok_and(|it| it.package == package));
            let mut spare: BTreeSet<_> =
                own.map(|(name, _)| name.clone()).filter(|it| !history.contains(it)).collect();
            if !spare.is_empty() {
                spare_unless_used(&mut spare, index.installations.all());
            }
            spare
        });
        let Some(mut spare) = spare.filter(|spare| !spare.is_empty()) else { return Ok(()) };
        let users = self.users(package).await?;
        // One that cannot be read might use any of them.
        if users.values().any(Result::is_err) {
            return Ok(());
        }
        spare_unless_used(&mut spare, users.values().flatten());
        for name in spare {
            if let Some(revision) = hub.get::<PackageRevision>(&name).await? {
                hub.delete::<PackageRevision>(metadata(&revision)).await?;
            }
        }
        Ok(())
    }

    async fn users(&self, package: &str) -> anyhow::Result<Store<Installation>> {
        self.0.hub.list(&format!("spec.release.package={package}")).await
    }
}

fn spare_unless_used<'a>(spare: &mut BTreeSet<String>, users: impl Iterator<Item = &'a Arc<Installation>>) {
    for release in users.filter_map(|user| user.spec.release.as_ref()) {
        spare.remove(&release.revision);
    }
}
