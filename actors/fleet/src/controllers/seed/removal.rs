//! The ways in which Installations and Seeds leave the hub.

use std::collections::BTreeSet;

use kube::ResourceExt;
use sower_plan::{EntryExt, Store, StoreExt, placing};
use sower_proto::{
    ConditionReason, Installation, MetaExt, Seed,
    condition::{Phase, Verdict},
    ready, stalled,
};

use super::context::Context;
use crate::{
    hub::{Hub, Requeue, Severity},
    protocol::Execute,
};

/// The Seeds that may be a new name of `seed`, if that is deleted: those of its cluster, and those not reached yet.
pub(super) async fn rename_candidates(hub: &Hub, seed: &Seed) -> anyhow::Result<Store<Seed>> {
    let mut all = Store::new();
    // In this order, one that is reached meanwhile is not missed.
    for id in seed.cluster_id().filter(|_| seed.metadata.is_deleting()).into_iter().flat_map(|id| ["", id]) {
        all.extend(hub.list(&format!("status.clusterId={id}")).await?);
    }
    all.remove(&seed.name_any());
    Ok(all)
}

/// Notes in the records of `seed` that they are for its new name to take up. One that the hub is behind stays so.
pub(super) async fn hand_over(executor: &dyn Execute, present: &Store<Installation>) -> anyhow::Result<()> {
    for it in present
        .readable()
        .filter(|installation| installation.spec.release.is_some() && installation.standstill().is_none())
    {
        executor.hand_over((it.spec.namespace.clone(), it.spec.name.clone())).await?;
    }
    Ok(())
}

/// Whether a Seed that is leaving has no Installation left. With `orphan`, they are taken off the hub
/// without being uninstalled.
pub(super) async fn is_cleared(ctx: &Context, seed: &Seed, orphan: bool) -> anyhow::Result<bool> {
    let (hub, name) = (&ctx.hub, seed.name_any());
    let is_empty = hub.view(|index| index.installations.on(&name).is_empty()) == Some(true);
    let is_deleted = seed.metadata.is_deleting();
    match (is_empty, orphan) {
        (true, _) if !is_deleted => return Ok(true),
        (false, false) => return Ok(false),
        _ => {}
    }
    // Only this actor makes the Seed's Installations, so none can appear after this list.
    let left = hub.list::<Installation>(&format!("spec.seedName={name}")).await?;
    let untouched = left.readable().filter(|it| !it.metadata.is_deleting());
    let delivered = untouched.filter(|installation| {
        installation.spec.release.is_some()
            && installation.status.as_ref().is_some_and(|it| !it.conditions.is_empty())
    });
    let names: Vec<_> = delivered
        .map(|installation| format!("{} in {}", installation.spec.name, installation.spec.namespace))
        .collect();
    if orphan && !names.is_empty() {
        let message = format!(
            "left on the cluster, with their records in {}: {}",
            seed.spec.namespace,
            names.join(", ")
        );
        hub.emit_event::<Seed>(&seed.metadata, Severity::Warning, &ready!(Orphaned, "{message}")).await;
    }
    // Each of these writes wakes the actor again, for the next step.
    for installation in left.values().map(EntryExt::metadata).filter(|_| orphan) {
        match installation.deletion_timestamp {
            Some(_) => hub.remove_finalizer::<Installation>(installation).await?,
            None => hub.delete::<Installation>(installation).await?,
        }
    }
    Ok(left.is_empty())
}

/// Whether a host has yet to learn how to let go of what it runs for a Seed that is leaving.
pub(super) async fn is_hosted(ctx: &Context, seed: &Seed) -> anyhow::Result<bool> {
    let hosts = ctx.hub.view(|index| placing::awaited(seed, index).map(|it| it.seed_name.clone()).collect());
    let hosts: BTreeSet<_> = hosts.ok_or(Requeue::NotSynced)?;
    for host in hosts {
        // The index lacks the Seeds of other workers.
        if ctx.hub.get::<Seed>(&host).await?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// What a Seed says that would otherwise say `current`.
pub(super) fn leaving(seed: &Seed, detached: bool, is_cleared: bool, current: Verdict) -> Verdict {
    let name = seed.name_any();
    let what = match (seed.metadata.is_deleting(), detached) {
        (true, _) => "the deletion waits",
        (false, false) => return current,
        (false, true) if is_cleared && current.phase != Phase::Stalled => {
            let fix = format!("to attach it again, run `sower confirm --seed {name}`");
            return stalled!(Detached, "its copy on the cluster was deleted; {fix}");
        }
        (false, true) => "its copy on the cluster was deleted, and the detachment waits",
    };
    let way_out = format!(
        "to finish without uninstalling, run `sower seed remove {name} --orphan`, or set spec.deletionPolicy to Orphan"
    );
    if current.phase == Phase::Stalled { Verdict::stalled(&current.reason, format!("{}; {way_out}", current.message)) } else {
        let choice = match seed.metadata.deletion_timestamp {
            Some(_) if seed.is_removal_confirmed() || is_cleared => String::new(),
            Some(_) => format!("; `sower seed remove {name}` confirms all its removals, and `sower restore seed {name}` keeps the Seed"),
            None => format!("; to attach it again, run `sower confirm --seed {name}`"),
        };
        Verdict::reconciling(ConditionReason::Uninstalling, current.message.clone() + &choice)
    }
    .about(what)
}

/// Installations whose Seed is missing stay, since it may come back. They can be deleted by hand.
pub(super) async fn report_strays(ctx: &Context, seed: &str) -> anyhow::Result<()> {
    let hub = &ctx.hub;
    let strays = hub.view(|index| index.installations.on(seed).clone()).unwrap_or_default();
    if strays.is_empty() || !ctx.replica.is_unnamed() || hub.get::<Seed>(seed).await?.is_some() {
        return Ok(());
    }
    let fix = "add it again, or delete this Installation, which leaves the cluster as it is";
    let verdict = stalled!(SeedMissing, "there is no Seed {seed}; {fix}");
    for (name, stray) in &strays {
        match stray.metadata().deletion_timestamp {
            Some(_) => hub.remove_finalizer::<Installation>(stray.metadata()).await?,
            None => hub.report_by_key::<Installation>(name, &verdict).await?,
        }
    }
    Ok(())
}
