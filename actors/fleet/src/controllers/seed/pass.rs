//! One pass of a seed's actor.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::ResourceExt;
use sower_deliver::Failure;
use sower_plan::{PackageInfo, Plan, Plans, Step, Steps, Store, StoreExt, placing, rename, steps, summary};
use sower_proto::{
    ConditionReason, Installation, MetaExt, Reported, Seed, SeedStatus,
    condition::{self, Phase, REACHABLE, Verdict},
    names, reconciling, stalled,
};
use sower_runtime::{Cause, Next, Scope};
use tokio::sync::OnceCell;

use super::{agent, claims, connection::Connection, context::Context, demand, orphans, removal};
use crate::{
    cache::Snapshot,
    controllers::seed::new_installation::new_installation,
    hub::{Requeue, StatusUpdate, is_fault, is_requeue},
    protocol::{Repairs, SeedRules},
};

/// So that a stream of changes cannot keep a pass from delivering any.
const MOST_ROUNDS: u32 = 3;
/// So many writes of one seed go out together, and so have it planned and reported once. Its others take turns with those of
/// other seeds.
const AT_A_TURN: usize = 32;
/// The share that all seeds have for those first writes.
const IN_ORDER: &str = "";

struct Planned {
    plan: Arc<Plan>,
    present: Store<Installation>,
    /// Only the removals are left.
    steps: Steps,
    /// Whether nothing was written after it was made.
    is_last: bool,
}

pub(super) struct SeedPass<'a> {
    ctx: &'a Context,
    seed: &'a Seed,
    connection: &'a mut Connection,
    /// What went wrong without stopping the pass.
    errors: Vec<anyhow::Error>,
    /// The UID of a copy that was found deleted.
    deleted_copy: Option<String>,
    /// The Seed that takes over from this one, which is deleted.
    successor: Option<String>,
}

impl<'a> SeedPass<'a> {
    pub(super) fn new(ctx: &'a Context, seed: &'a Seed, connection: &'a mut Connection) -> Self {
        Self { ctx, seed, connection, errors: Vec::new(), deleted_copy: None, successor: None }
    }

    /// Whether the Seed is leaving, and its add-ons are to stay.
    fn orphans(&self) -> bool {
        self.seed.orphans() || self.successor.is_some()
    }

    pub(super) async fn run(mut self, scope: &Scope) -> anyhow::Result<Next> {
        let (ctx, seed) = (self.ctx, self.seed);
        ctx.hub.add_finalizer::<Seed>(&seed.metadata).await?;
        let rename_candidates = removal::rename_candidates(&ctx.hub, seed).await?;
        self.successor =
            rename::successor(seed, rename_candidates.readable().map(|it| &**it)).map(str::to_owned);
        let orphans = self.orphans();
        match self.connection.link() {
            Some(link) if orphans => link.stop_deliveries(),
            Some(link) if !link.delivers() || link.pushes != seed.pushes() => {
                self.connection.reset();
            }
            _ => {}
        }

        // Planning comes first: it needs no connection, and nothing is delivered from a stale plan.
        let Some(Planned { mut plan, mut present, steps: Steps { now: mut removals, next_in }, is_last }) =
            self.edit().await
        else {
            return Ok(Next::Idle);
        };

        let mut reachable = self.connection.check(ctx, scope, seed).await?;
        if orphans {
            // An agent that is not told must not keep a deletion from finishing. It is refused at its next dial.
            let _ = self.connection.agent.set_repairs(Repairs::Nothing).await;
        }
        let resync = self.connection.link().and_then(|link| link.resync(ctx.resync));
        let admitted = self.admit(&plan).await.unwrap_or_else(|refusal| {
            self.connection.refuse(refusal.clone());
            reachable = refusal;
            false
        });
        // One without a release has nothing on the cluster, and goes without it.
        removals.retain(|step| admitted || matches!(step, Step::Remove(it) if it.spec.release.is_none()));
        self.write(removals, &seed.name_any()).await;
        // A Seed that was never reached, or that doubles another, has put nothing on any cluster.
        let never_reached = seed.cluster_id().is_none() && self.connection.link().is_none();
        let is_unused = plan.installations.values().all(sower_proto::InstallationSpec::is_unwanted);
        let owns_nothing =
            is_unused && (never_reached || reachable.reason == ConditionReason::RegisteredTwice);
        if let Some(link) = self.connection.link().filter(|_| admitted && self.successor.is_some()) {
            removal::hand_over(&*link.executor, &present).await?;
        }
        let is_ready = self.successor.is_none() || self.errors.is_empty();
        if seed.is_leaving() && is_ready && self.leave(owns_nothing).await? {
            return Ok(Next::Stop);
        }
        if !is_last || ctx.seeds.is_woken(&seed.name_any()) {
            let Some(again) = self.plan() else { return Ok(Next::Idle) };
            (plan, present) = again;
        }
        if let Some(link) = self.connection.link().filter(|_| admitted && !orphans) {
            link.dispatch(&plan, &present);
        }
        if let Some(link) = self.connection.link().filter(|_| admitted && !seed.is_leaving()) {
            self.errors.extend(
                link.orphans.look(&*link.executor, &seed.name_any(), &present).await.err().map(Into::into),
            );
            self.errors.extend(link.orphans.resolve(ctx, &*link.executor, seed, &plan).await.err());
            let may_close =
                link.orphans.are_none() && ctx.hub.view(|index| plan.awaits_lost_kind(index)) == Some(false);
            self.errors.extend(link.self_service.keep(ctx, &*link.executor, seed, may_close).await.err());
        }
        if let Some(link) =
            self.connection.link().filter(|_| admitted && !orphans && seed.spec.agent.is_some())
        {
            let repairs = agent::repairs(&present, link.orphans.places());
            self.errors.extend(self.connection.agent.set_repairs(repairs).await.err().map(Into::into));
        }
        let rules = ctx.hub.view(|index| SeedRules::of(seed, index)).ok_or(Requeue::NotSynced)?;
        let demand_in = match self.connection.link().filter(|_| admitted) {
            Some(link) => link.demand.read(&*link.executor, &rules).await,
            None => None,
        };
        self.report(&reachable, &plan, &present, &rules).await?;

        let next_check = self.connection.next_check();
        let next =
            Next::After(next_in.into_iter().chain(resync).chain(demand_in).fold(next_check, Duration::min));
        self.errors.into_iter().min_by_key(is_requeue).map_or(Ok(next), Err)
    }

    /// Creates and updates Installations. What changes meanwhile is written too, before the cluster is waited for.
    async fn edit(&mut self) -> Option<Planned> {
        let (ctx, seed) = (self.ctx, self.seed);
        let is_idle = self.orphans() || summary::no_cluster(seed).is_some();
        let grace = if seed.is_removal_confirmed() { Duration::ZERO } else { ctx.removal_grace };
        let due = |pass: &Self| {
            let (plan, present) =
                tracing::info_span!("plan", sower.seed = seed.name_any()).in_scope(|| pass.plan())?;
            let mut steps =
                if is_idle { Steps::default() } else { steps(&plan, &present, Timestamp::now(), grace) };
            let edits: Vec<_> = steps.now.extract_if(.., |step| !matches!(step, Step::Remove(_))).collect();
            Some((Planned { plan, present, steps, is_last: edits.is_empty() }, edits))
        };
        for round in 1.. {
            let mut turn = ctx.writing.try_acquire().ok();
            if turn.is_none() && !due(self)?.0.is_last {
                // The wait may be long, so what is written is planned after it.
                turn = ctx.writing.acquire().await.ok();
                // Otherwise the Seed's change has woken this actor.
                ctx.hub.view(|index| {
                    index.seed(&seed.name_any()).filter(|now| Plans::are_alike(now, seed)).map(drop)
                })??;
            }
            let _in_flight = ctx.in_flight.begin();
            let (planned, mut edits) = due(self)?;
            let rest = edits.split_off(edits.len().min(AT_A_TURN));
            self.write(edits, IN_ORDER).await;
            drop(turn);
            self.write(rest, &seed.name_any()).await;
            if planned.is_last || round == MOST_ROUNDS || !self.errors.is_empty() || !self.is_current() {
                return Some(planned);
            }
        }
        None
    }

    /// Whether the Seed is still as this pass has it.
    fn is_current(&self) -> bool {
        let version = |index: &Snapshot| index.seed(&self.seed.name_any())?.resource_version();
        self.ctx.hub.view(version).flatten() == self.seed.resource_version()
    }

    fn plan(&self) -> Option<(Arc<Plan>, Store<Installation>)> {
        let (hub, seed) = (&self.ctx.hub, self.seed);
        hub.view(|index| (index.plan_to_write(seed), index.installations.on(&seed.name_any()).clone()))
    }

    /// Whether the cluster may be written to: the hub has its ID, and no other Seed has its namespace.
    /// An error says why the link must go.
    async fn admit(&mut self, plan: &Plan) -> Result<bool, Verdict> {
        let seed = self.seed;
        let Some(link) = self.connection.link().filter(|link| seed.cluster_id() == Some(&link.facts.id))
        else {
            return Ok(false);
        };
        match link.ensure_sower_namespace(self.ctx, seed, plan).await {
            Ok(None) => {}
            Ok(Some(other)) => {
                let fix = "delete either of the two, which uninstalls nothing, or register this one with another namespace";
                let message = format!("Seed {other} has the same cluster and namespace; {fix}");
                return Err(stalled!(RegisteredTwice, "{message}"));
            }
            Err(error) => {
                self.errors.push(error);
                return Ok(false);
            }
        }
        if !seed.is_leaving() {
            match link.ensure_copy(seed).await {
                Ok(deleted) => self.deleted_copy = deleted,
                Err(error) => self.errors.push(error),
            }
        }
        self.connection.accept();
        Ok(self.deleted_copy.is_none())
    }

    /// Takes the next step of a deletion or a detachment. Returns whether the Seed is gone.
    async fn leave(&mut self, owns_nothing: bool) -> anyhow::Result<bool> {
        let (ctx, seed) = (self.ctx, self.seed);
        if !removal::is_cleared(ctx, seed, self.orphans() || owns_nothing).await?
            || removal::is_hosted(ctx, seed).await?
        {
            return Ok(false);
        }
        let removed = match self.connection.link() {
            Some(link) => link.remove_copy(seed, self.successor.is_some()).await,
            None => Ok(()),
        };
        if !seed.metadata.is_deleting() {
            self.errors.extend(removed.err());
            return Ok(false);
        }
        // The copy must not keep a deletion from finishing.
        removed.unwrap_or_else(|error| tracing::warn!("{error:#}"));
        agent::revoke(ctx, seed).await?;
        ctx.hub.remove_finalizer::<Seed>(&seed.metadata).await?;
        if let Some(successor) = &self.successor {
            ctx.seeds.wake(successor, &Cause::new("it has taken over").urgent());
        }
        Ok(true)
    }

    async fn report(
        &mut self,
        reachable: &Verdict,
        plan: &Plan,
        present: &Store<Installation>,
        rules: &SeedRules,
    ) -> anyhow::Result<()> {
        let seed = self.seed;
        let failed =
            self.errors.iter().find(|error| is_fault(error)).map(|error| match error.downcast_ref() {
                Some(Failure(on_the_seed)) => on_the_seed.clone(),
                None => stalled!(HubRequestFailed, "{error:#}"),
            });
        let (installed, installations) = summary::seed(seed, plan, present, &self.ctx.hub.namespace);
        let (found_cluster_id, agent) = (self.connection.other_cluster(), self.connection.agent.status(seed));
        let link = self.connection.link().map(|link| &*link);
        let is_new = link.is_some_and(|link| seed.cluster_id() != Some(&link.facts.id));
        let unpinned = is_new.then(|| reconciling!(Pending, "the cluster has just been reached"));
        let before = seed.status.clone().unwrap_or_default();
        let orphans = link.and_then(|it| it.orphans.listed()).unwrap_or(if is_new {
            Vec::new()
        } else {
            before.orphans
        });
        // What is wrong with the sources comes first, as it may be why they are orphans.
        let orphaned = orphans::verdict(seed, &orphans).filter(|_| installed.phase != Phase::Stalled);
        let waiting = installed.is_progress().then(|| installed.clone());
        let current =
            Verdict::worst([reachable.clone()]).or(failed).or(unpinned).or(orphaned).unwrap_or(installed);
        let detached = self.deleted_copy.clone().or(seed.detached().filter(|_| !is_new).map(str::to_owned));
        let overall = removal::leaving(seed, detached.is_some(), present.is_empty(), current);

        let still_there = before
            .namespace_labels
            .into_iter()
            .filter(|label| !link.is_some_and(|link| link.has_dropped(label)));
        let namespace_labels: BTreeSet<_> =
            still_there.chain(plan.namespace_labels.keys().cloned()).collect();
        let fields = SeedStatus {
            namespace_labels: namespace_labels.into_iter().collect(),
            kubernetes_version: link.map(|link| link.facts.version.clone()).or(before.kubernetes_version),
            cluster_id: link.map(|link| link.facts.id.clone()).or(before.cluster_id),
            claims: claims::of(seed, link.map(|link| (&link.facts, &link.node_facts))),
            // What was saved may be of the cluster before.
            demand: if is_new { Vec::new() } else { demand::status(rules, link.map(|it| &it.demand), seed) },
            installations: Some(installations),
            departures: sower_plan::history::on_seed::departures(seed, present),
            taints: placing::taints(seed, Timestamp::now()),
            replica: Some(self.ctx.replica.name.clone()),
            found_cluster_id,
            agent,
            detached,
            orphans,
            ..SeedStatus::default()
        };
        let only_informs = only_informs(seed, reachable, &fields);
        let update = StatusUpdate::new::<Seed>(
            &seed.metadata,
            seed.status.as_ref(),
            &overall,
            &[(REACHABLE, reachable)],
            fields,
        )
        .with_copy(link.and_then(|link| Some((Arc::downgrade(&link.executor), link.copy.clone()?))));
        let mut update = if ends_trouble(seed) { update } else { update.often_reconciling() };
        if PackageInfo::is_being_made(&overall) {
            // A later pass has the revision, and may wait long for its turn to write. It reports when it has.
            let (seeds, name) = (self.ctx.seeds.clone(), seed.name_any());
            update = update.unless(move || seeds.stats(&name).is_some_and(|actor| actor.busy));
        } else if let Some(link) = link.filter(|_| waiting.as_ref() == Some(&overall))
            && let Some(unreported) = summary::unreported(plan, present)
        {
            update = update.unless(link.have_been_delivered(unreported));
        }
        if !only_informs {
            return self.ctx.hub.write_status(update).await;
        }
        self.ctx.hub.queue_status(update, &self.ctx.seeds, &seed.name_any());
        Ok(())
    }

    /// Takes all of `steps`, whichever of them fail. Those with one `share` are taken in the order in which they come.
    async fn write(&mut self, steps: Vec<Step>, share: &str) {
        let (ctx, hub) = (self.ctx, &self.ctx.hub);
        let (live_plan, executor) =
            (&OnceCell::new(), self.connection.link().map(|link| link.executor.clone()));
        let executor = executor.as_deref();
        let writes = steps.into_iter().map(|step| async move {
            let limiter = if matches!(step, Step::Remove(_)) { &hub.removals } else { &hub.spec_writes };
            let _permit = limiter.acquire(share).await;
            match step {
                // A hub that was restored may no longer have what asks for it.
                Step::Create(_) if hub.cache.is_relisting() => Err(Requeue::NotSynced.into()),
                Step::Create(spec) => hub.create(&new_installation(spec)).await,
                Step::Update(present, spec) => {
                    hub.replace(&Installation { spec, ..(*present).clone() }).await
                }
                Step::RemoveFinalizer(present) => {
                    hub.remove_finalizer::<Installation>(&present.metadata).await?;
                    // At once: a later plan may not want it, and then nothing would uninstall it.
                    let mut again = new_installation(present.spec.clone());
                    let ejects = present.annotations().get_key_value(names::EJECT_ANNOTATION);
                    again.annotations_mut().extend(ejects.map(|(key, value)| (key.clone(), value.clone())));
                    again
                        .annotations_mut()
                        .extend(present.uid().map(|uid| (names::REPLACES_ANNOTATION.to_owned(), uid)));
                    hub.create(&again).await
                }
                Step::Remove(present) => {
                    let take = || ctx.live.plan(&present.spec.seed_name, executor);
                    let live = live_plan.get_or_try_init(take).await?.confirm(&present)?;
                    hub.delete::<Installation>(&live.metadata).await
                }
            }
        });
        self.errors.extend(futures::future::join_all(writes).await.into_iter().filter_map(Result::err));
    }
}

/// Whether the Seed has been stalled since it was last ready, or has never been ready. Only then is being ready worth an event.
fn ends_trouble(seed: &Seed) -> bool {
    let changed = |type_| Some(&condition::find(seed.conditions(), type_)?.last_transition_time);
    changed(condition::STALLED) >= changed(condition::READY)
}

/// Whether `fields` and `reachable` hold nothing new that anything is decided from.
fn only_informs(seed: &Seed, reachable: &Verdict, fields: &SeedStatus) -> bool {
    let was_reachable =
        condition::find(seed.conditions(), REACHABLE).is_some_and(|condition| condition.status == "True");
    let before = seed.status.clone().filter(|status| status.observed_generation == seed.metadata.generation);
    let same = before.map(|status| SeedStatus {
        observed_generation: None,
        conditions: Vec::new(),
        installations: fields.installations,
        ..status
    });
    was_reachable && reachable.phase == Phase::Ready && same.as_ref() == Some(fields)
}
