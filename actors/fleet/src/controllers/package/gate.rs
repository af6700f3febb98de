//! Carries out what the gate decides. Whatever changes a seed, or ends a wave, is decided once more from a live read of the
//! Package, and from a cache that has just been seen to have every change to an Installation.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use sower_plan::{
    PackageInfo, StoreExt,
    gate::{self, Clock, Decision, Denials},
    history,
};
use sower_proto::{
    ConditionReason, GateStatus, Installation, Package, PackageRelease, PackageStatus, Rollout,
    condition::{POLLED, Phase, SNAPSHOTTED, Verdict},
};
use tracing::Instrument;

use super::{Packages, part, parts};
use crate::{
    hub::{Requeue, StatusUpdate, is_fault, is_requeue},
    metrics, origin,
};

/// What a Package's actor keeps from one pass of its gate to the next.
pub(super) struct Memory {
    /// Before that, the gate was another replica's, or nobody's.
    begun: Timestamp,
    denials: Denials,
}

impl Default for Memory {
    fn default() -> Self {
        Self { begun: Timestamp::now(), denials: Denials::default() }
    }
}

impl Packages {
    /// Gives the time until something is due.
    #[tracing::instrument(name = "gate", skip_all, fields(sower.package = name))]
    pub(super) async fn run_gate(&self, name: &str, memory: &mut Memory) -> anyhow::Result<Option<Duration>> {
        let hub = &self.hub;

        let mut package =
            self.read(name).ok_or(Requeue::NotSynced)?.transpose().map_err(|_| Requeue::Conflict)?;
        let mut decision = self.decide(name, memory, package.as_deref()).await?;
        let before = package.as_ref().and_then(|it| it.gate()).map(milestones).unwrap_or_default();
        if !decision.0.moves.is_empty() || (package.is_some() && milestones(&decision.0.status) != before) {
            // With a watch down, the plans may lack the very change that a canary is to get first.
            hub.cache.current_since().ok_or(Requeue::NotSynced)?;
            let live = hub
                .get::<Package>(name)
                .await?
                .transpose()
                .map_err(|_| Requeue::Conflict)?
                .map(|package| Arc::new(PackageInfo::from(&*package)));
            let [read, seen] = [&live, &package].map(|package| {
                package.as_ref().map(|package| (&package.metadata.uid, package.metadata.generation))
            });
            if read != seen {
                return Err(Requeue::Conflict.into());
            }
            self.await_users(name, &decision.0).await?;
            decision = self.decide(name, memory, live.as_deref()).await?;
            package = live;
        }
        memory.denials.clear_if_done(&decision.0);
        let (Decision { status, moves, verdict, due }, releases) = decision;
        if let Some(package) = package {
            let [before, now] = [package.gate(), Some(&status)]
                .map(|gate| gate?.rollout.as_ref().map(|rollout| (rollout.id.clone(), rollout.state)));
            self.record(&package, status, releases, verdict).await?;
            now.filter(|now| Some(now) != before.as_ref()).inspect(|(_, state)| metrics::rollout(*state, 1));
        }
        let writes = moves.into_iter().map(|(present, spec)| async move {
            let _permit = hub.spec_writes.acquire(&format!("package/{name}")).await;
            let what = match (spec.release == present.spec.release, &spec.trial) {
                (true, _) => "mark",
                (false, Some(_)) => "promote",
                (false, None) => "roll back",
            };
            let (seed, installation) = (&*spec.seed_name, present.metadata.name.as_deref());
            let span = tracing::info_span!(
                "move",
                otel.name = what,
                sower.package = name,
                sower.seed = seed,
                sower.installation = installation
            );
            // This pass may have been woken by a timer, or by another seed's health.
            origin::resume(&span, &present.metadata);
            let moved = Installation { spec, ..(*present).clone() };
            (hub.replace(&moved).instrument(span).await, moved.spec)
        });
        let mut errors = Vec::new();
        for (written, spec) in futures::future::join_all(writes).await {
            match &written {
                Ok(()) => memory.denials.remove(&spec),
                Err(error) if is_fault(error) => {
                    memory.denials.insert(&spec, Timestamp::now(), format!("{error:#}"));
                }
                Err(_) => {}
            }
            errors.extend(written.err());
        }
        errors.into_iter().min_by_key(is_requeue).map_or(Ok(()), Err)?;
        Ok(due.map(|at| Timestamp::now().duration_until(at).try_into().unwrap_or_default()))
    }

    /// Returns once the cache has the Installations of the Package `name` as they were at this call, or newer.
    async fn await_users(&self, name: &str, decision: &Decision) -> anyhow::Result<()> {
        let hub = &self.hub;
        let any = || hub.view(|index| index.installations.load_using(name).next()).flatten();
        let first = decision.moves.first().map(|(present, _)| present.clone()).or_else(any);
        // An admission policy may protect some Installations, which must not stop the others.
        let others = std::iter::once_with(|| {
            hub.view(|index| fastrand::choose_multiple(index.installations.load_using(name), 4))
        });
        let mut refusal = None;
        for user in first.into_iter().chain(others.flatten().flatten()) {
            match hub.await_installations(&user.metadata).await {
                Err(error) if is_fault(&error) => refusal = Some(error),
                awaited => return awaited,
            }
        }
        refusal.map_or(Ok(()), Err)?;
        let is_unused = self.users(name, &["pending", "release"]).await?.readable().next().is_none();
        Ok(is_unused.then_some(()).ok_or(Requeue::NotSynced)?)
    }

    /// Also gives what that makes of the history. A Package that is missing has the default policies.
    async fn decide(
        &self,
        name: &str,
        Memory { begun, denials }: &Memory,
        package: Option<&PackageInfo>,
    ) -> anyhow::Result<(Decision, Vec<PackageRelease>)> {
        let hub = &self.hub;
        let target = match package.and_then(gate::target) {
            Some(release) => super::history::read_target(&hub.client, &hub.namespace, release).await?,
            None => None,
        };
        let (fleet, now) = (hub.aggregates().await.ok_or(Requeue::NotSynced)?, Timestamp::now());
        let clock = Clock {
            now,
            started: hub.cache.current_since().unwrap_or(now).max(*begun),
            grace: self.removal_grace,
        };
        let missing = PackageInfo::default();
        let package = package.unwrap_or(&missing);
        let decision = gate::decide(name, package, &fleet, target.as_ref(), clock, denials);
        let releases = history::conclude(package, &decision.status, fleet.using(name), now);
        Ok((decision, releases))
    }

    async fn record(
        &self,
        package: &PackageInfo,
        gate: GateStatus,
        releases: Vec<PackageRelease>,
        verdict: Option<Verdict>,
    ) -> anyhow::Result<()> {
        let (hub, metadata) = (&self.hub, &package.metadata);
        let fields = PackageStatus { gate, releases, ..package.status.clone().unwrap_or_default() };
        let Some(snapshot) =
            part(&fields, SNAPSHOTTED, metadata.generation).filter(|_| !package.is_deleting())
        else {
            // The conditions are for the snapshot or the deletion to write.
            return hub
                .write_status(StatusUpdate::to::<Package>(metadata, package.status.as_ref(), fields))
                .await;
        };
        let polled = part(&fields, POLLED, metadata.generation);
        let version = fields
            .releases
            .first()
            .filter(|_| fields.gate.rollout.as_ref().is_some_and(|it| !it.is_taken_back()));
        let of_gate = verdict.filter(|_| snapshot.phase == Phase::Ready).map(|verdict| {
            match version.and_then(|it| it.version.as_ref()) {
                Some(version)
                    if verdict.reason != ConditionReason::RemovalHeld
                        && verdict.reason != ConditionReason::RolledBack =>
                {
                    verdict.about(version)
                }
                _ => verdict,
            }
        });
        // A rollout that is under way or has failed matters more than a poll that has.
        let open = of_gate.as_ref().filter(|verdict| verdict.phase != Phase::Ready);
        let overall = open.or(polled.as_ref()).or(of_gate.as_ref()).unwrap_or(&snapshot);
        let parts = parts(&snapshot, polled.as_ref());
        hub.write_status(StatusUpdate::new::<Package>(
            metadata,
            package.status.as_ref(),
            overall,
            &parts,
            fields,
        ))
        .await
    }
}

/// `status` without its counts.
fn milestones(status: &GateStatus) -> GateStatus {
    let rollout = status.rollout.clone().map(|rollout| Rollout { waves: Vec::new(), ..rollout });
    GateStatus { rollout, held_removals: None, ..status.clone() }
}
