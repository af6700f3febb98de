//! The ways in which Installations and Seeds leave the hub.

use std::sync::Arc;

use kube::ResourceExt;
use sower_plan::{Index, PackageInfo};
use sower_proto::{
    Configuration, DeletionPolicy, Installation, Package, Seed,
    condition::{Phase, Verdict},
};

use crate::{
    Shared,
    hub::{Stale, metadata},
};

/// Whether the Seed is being deleted, and its add-ons are to stay.
pub(crate) fn orphans(seed: &Seed) -> bool {
    seed.metadata.deletion_timestamp.is_some() && seed.spec.deletion_policy == DeletionPolicy::Orphan
}

/// Plans again from live reads, and gives the Installation as it is now if it is still unwanted.
/// The index can lag, and nothing is removed on its word alone.
pub(crate) async fn confirm_unwanted(
    shared: &Shared,
    unwanted: &Installation,
) -> anyhow::Result<Arc<Installation>> {
    let (hub, planner, name) = (&shared.hub, &shared.settings.planner, unwanted.name_any());
    let (seed, live, configurations) = futures::try_join!(
        hub.get::<Seed>(&unwanted.spec.seed_name),
        hub.get::<Installation>(&name),
        hub.list::<Configuration>(""),
    )?;
    let (Some(Ok(seed)), Some(Ok(live))) = (seed, live) else { return Err(Stale.into()) };

    let mut index = Index { configurations, ..Index::default() };
    index.seeds.insert(seed.name_any(), Ok(seed.clone()));
    index.installations.set(&name, Some(Ok(live.clone())));
    for package in planner.packages(&seed, &index) {
        let Some(entry) = hub.get::<Package>(&package).await? else { continue };
        let entry = entry.map(|package| Arc::new(PackageInfo::from(&*package)));
        // A revision never changes, so the index is right about any that it has.
        let revision = entry.as_ref().ok().and_then(|info| info.revision.clone().ok());
        let revision =
            revision.and_then(|it| hub.view(|cached| Some((cached.revisions.get(&it)?.clone(), it)))?);
        index.revisions.extend(revision.map(|(info, name)| (name, info)));
        index.packages.insert(package, entry);
    }
    let plan = planner.plan(&seed, &index);
    let agrees = plan.installations.get(&name).is_some_and(|planned| planned.reasons.is_empty());
    let same = live.metadata.uid == unwanted.metadata.uid && live.spec == unwanted.spec;
    if agrees && same && shared.serves(&seed.metadata) && !orphans(&seed) {
        Ok(live)
    } else {
        Err(Stale.into())
    }
}

/// Lets a deleted Seed go if it has no Installation left, or is to orphan them. Returns whether it did.
pub(super) async fn finish_seed(shared: &Shared, seed: &Seed) -> anyhow::Result<bool> {
    let (hub, name) = (&shared.hub, seed.name_any());
    if !orphans(seed) && hub.view(|index| index.installations.on(&name).is_empty()) != Some(true) {
        return Ok(false);
    }
    // Only this actor makes the Seed's Installations, so none can appear after this list.
    let left = hub.list::<Installation>(&format!("spec.seedName={name}")).await?;
    if left.is_empty() {
        return hub.release::<Seed>(&seed.metadata).await.map(|()| true);
    }
    if !orphans(seed) {
        return Ok(false);
    }
    for installation in left.values().map(metadata) {
        match installation.deletion_timestamp {
            Some(_) => hub.release::<Installation>(installation).await?,
            None => hub.delete::<Installation>(installation).await?,
        }
    }
    // Each of those writes wakes the actor again, for the next step.
    Ok(true)
}

/// What a Seed that is being deleted says, given how it otherwise stands.
pub(super) fn waiting(standing: &Verdict) -> Verdict {
    let way_out = "to finish without uninstalling, set spec.deletionPolicy to Orphan";
    match standing.phase {
        Phase::Stalled => Verdict::stalled(&standing.reason, format!("{}; {way_out}", standing.message)),
        _ => Verdict::reconciling("Uninstalling", &standing.message),
    }
    .about("the deletion waits")
}

/// Installations whose Seed is missing stay, since it may come back. They can be deleted by hand.
pub(super) async fn report_strays(shared: &Shared, seed: &str) -> anyhow::Result<()> {
    let hub = &shared.hub;
    let strays = hub.view(|index| index.installations.on(seed).clone()).unwrap_or_default();
    if strays.is_empty() || !shared.is_unnamed() || hub.get::<Seed>(seed).await?.is_some() {
        return Ok(());
    }
    let fix = "add it again, or delete this Installation, which leaves the cluster as it is";
    let verdict = Verdict::stalled("SeedMissing", format!("there is no Seed {seed}; {fix}"));
    for (name, stray) in &strays {
        match metadata(stray).deletion_timestamp {
            Some(_) => hub.release::<Installation>(metadata(stray)).await?,
            None => hub.report_by_name::<Installation>(name, &verdict).await?,
        }
    }
    Ok(())
}
