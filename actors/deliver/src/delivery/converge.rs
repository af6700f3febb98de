//! Bringing the cluster to what the record holds. First install, upgrade and repair share this path.

use std::{collections::HashSet, sync::Arc, time::Duration};

use sower_proto::{ConditionReason, reconciling, stalled};
use tokio::time::{Instant, sleep};

use super::{
    Delivery, Outcome, Watches, bounded,
    decide::{WriteAction, expired},
    findings::Findings,
    sync_waves,
    write::Written,
};
use crate::{
    Failure, Kind, ObjectId, Observed, fields::REPLICAS, health::Health, inventory_entry::Entry,
    object::Stage, pods::with_reason, progress::Phase, record::Record,
};

/// How long a CRD that was just applied may take to be served.
const CRD_WAIT: Duration = Duration::from_secs(15);

/// One object to write.
struct Write {
    place: usize,
    kind: Arc<Kind>,
    live: Option<Observed>,
    /// The version at which a watch saw it go, if it was not read since.
    gone_at: Option<u64>,
}

impl<W: Watches> Delivery<'_, W> {
    /// Runs the hooks that are due, applies what differs, prunes what earlier releases left, and checks
    /// health. It writes nothing if nothing differs, and gives `None` if the record holds no release.
    pub async fn converge(&mut self) -> Option<Outcome> {
        // Taken, so that a pass that is cut short leaves nothing half-changed in memory.
        let mut record = self.record.take_if(|record| record.progress.phase <= Phase::Done)?;
        let mut found = Findings { withholds: self.options.secret_values, ..Findings::default() };
        // At install, hooks may need the Namespaces and CRDs. At upgrade, they expect the old ones.
        let is_early = |stage: &Stage| {
            *stage == Stage::Copies || (*stage == Stage::Foundation && !record.progress.upgrade)
        };
        let (early, late): (Vec<_>, Vec<_>) = Stage::ALL.into_iter().partition(is_early);
        self.stages(&early, None, &mut record, &mut found).await;
        found.failures.extend(self.superseded.take().map(|it| it.0));
        if found.failures.is_empty() && record.progress.phase == Phase::Before {
            found.note(self.run_hooks(&mut record, Phase::Before, Phase::Applying).await);
            // Hooks may have made or removed what `begin` saw.
            self.just_read.retain(|id, _| record.hooks.iter().all(|hook| hook.entry.id != *id));
        }
        for wave in sync_waves::of(&record) {
            self.stages(&late, Some(wave), &mut record, &mut found).await;
            if found.failures.is_empty() && record.progress.phase == Phase::Applying {
                let ended = Box::pin(self.end_wave(wave, &mut record, &found)).await;
                found.note(ended);
            }
        }
        Box::pin(self.prune_blocking_webhooks(&mut record, &mut found)).await;
        if found.failures.is_empty() {
            found.note(self.back_up_helm(&record).await);
        }
        if found.failures.is_empty() {
            let before = record.inventory.len();
            found.apis_changed |=
                record.inventory.iter().any(|entry| entry.content.is_none() && entry.id.kind.defines_apis());
            let pruned = self.prune(&mut record.inventory, &mut found.kept).await;
            found.note(pruned);
            record.unsaved |= record.inventory.len() != before;
        }
        if found.failures.is_empty() {
            found.note(Box::pin(self.run_hooks(&mut record, Phase::Applying, Phase::After)).await);
            found.note(self.run_hooks(&mut record, Phase::After, Phase::Done).await);
        }
        self.explain_health(&record, &mut found).await;
        if record.progress.untested && found.failures.is_empty() && found.health.is_empty() {
            let tested = Box::pin(self.run_tests(&mut record)).await;
            found.health.extend(tested.err().map(|Failure(verdict)| (None, verdict)));
        }
        let told = Box::pin(self.tell_of_failure(&mut record, &found)).await;
        found.note(told);
        let (written, own) = (&record.owner, &self.owner);
        let is_taken_up =
            (&written.uid, &written.seed) != (&own.uid, &own.seed) || written.generation > own.generation;
        if record.unsaved || record.left.is_some() || is_taken_up || self.options.is_wanted_again {
            found.note(self.store(&mut record).await);
        }

        let has_hooks_left = record.progress.phase < Phase::Done || record.progress.untested;
        let hooks = record.hooks.iter().filter(|_| has_hooks_left).map(|hook| &hook.entry);
        let followed = record.inventory.iter().chain(hooks).map(|entry| &entry.id);
        if found.failures.iter().any(|verdict| verdict.reason == ConditionReason::RequestFailed) {
            self.late.expect();
        }
        let removed = self.late.ids();
        let followed: HashSet<_> =
            followed.chain(&removed).chain([&self.record_id]).chain(&self.obstacle).collect();
        self.watches.retain(&|id| followed.contains(id));

        let outcome = found.outcome(&record);
        *self.record = Some(record);
        Some(outcome)
    }

    /// As [`converge`](Self::converge), for whoever cannot ask the hub: it runs no hook and prunes nothing. It gives `None`
    /// unless the record's release has been delivered to its end, and has not been let go of.
    pub async fn repair(&mut self) -> Result<Option<Outcome>, Failure> {
        let is_settled = |record: &&Record| {
            record.progress.phase == Phase::Done && !record.progress.untested && record.left.is_none()
        };
        let Some(record) = self.record.as_ref().filter(is_settled) else { return Ok(None) };
        // Another process may be uninstalling it, and a watch may show an object go before it shows the record change.
        if record.stored.is_none() || Record::stored_as(self.cluster, &self.record_id).await? != record.stored
        {
            return Ok(None);
        }
        self.owner = record.owner.clone();
        self.leave(Err(Failure(reconciling!(Pending, "nothing is pruned without the hub"))));
        Ok(self.converge().await)
    }

    /// Adds its pods' reason to the verdict that the status will show, if that is a workload's.
    async fn explain_health(&self, record: &Record, found: &mut Findings) {
        let worst = found.health.iter_mut().rev().max_by_key(|(_, verdict)| verdict.phase);
        if let Some((Some(id), verdict)) = worst
            && (self.options.asks_pods || verdict.reason == ConditionReason::Unhealthy)
            && let Some(entry) = record.inventory.iter().find(|entry| entry.id == *id)
        {
            verdict.message = with_reason(std::mem::take(&mut verdict.message), self.pod_reason(entry).await);
        }
    }

    /// Without a `wave`, it is about the objects of all.
    async fn stages(&self, stages: &[Stage], wave: Option<i64>, record: &mut Record, found: &mut Findings) {
        for stage in stages {
            let before = (found.failures.len(), found.fights.len(), found.health.len());
            let was_misled = found.was_misled;
            self.stage(*stage, wave, record, found).await;
            if found.was_misled && !was_misled {
                found.failures.truncate(before.0);
                found.fights.truncate(before.1);
                found.health.truncate(before.2);
                self.stage(*stage, wave, record, found).await;
            }
        }
    }

    async fn stage(&self, stage: Stage, wave: Option<i64>, record: &mut Record, found: &mut Findings) {
        let writes = self.inspect(stage, wave, record, found).await;
        if !writes.is_empty() {
            let written = self.write_all(&writes, record, found).await;
            found.note(written);
        }
    }

    /// The objects at some places of `inventory`, each with the version at which it went if that stands in for a read.
    async fn look_at(
        &self,
        served: &[(usize, Arc<Kind>)],
        inventory: &[Entry],
        trusts_watches: bool,
    ) -> Vec<(Result<Option<Observed>, Failure>, Option<u64>)> {
        let mut reads = Vec::new();
        let look = |(number, (place, kind)): (usize, &(usize, Arc<Kind>))| {
            let entry = &inventory[*place];
            if let Some(known) = self.known(entry) {
                return (Ok(known), None);
            }
            let (kind, gone_at) = (kind.clone(), self.gone_at(entry).filter(|_| trusts_watches));
            if gone_at.is_none() {
                reads.push(async move { (number, self.observe(&kind, entry).await) });
            }
            (Ok(None), gone_at)
        };
        let mut all: Vec<_> = served.iter().enumerate().map(look).collect();
        for (number, read) in bounded(reads).await {
            all[number].0 = read;
        }
        all
    }

    /// The version of an object of ours that a watch has seen go. An apply with that as its precondition makes the
    /// object again, and fails if any has the name by then. So no read need come first.
    fn gone_at(&self, entry: &Entry) -> Option<u64> {
        let is_plain = self.just_read.is_empty()
            && entry.fields.is_some()
            && !(entry.once || entry.expires || entry.borrowed);
        let last =
            self.watches.last(&entry.id).filter(|live| is_plain && Some(&live.uid) == entry.uid.as_ref())?;
        last.version.filter(|_| last.version >= entry.memory.seen)
    }

    /// Looks at the wanted objects of `stage`, and returns those that must be written.
    async fn inspect(
        &self,
        stage: Stage,
        wave: Option<i64>,
        record: &mut Record,
        found: &mut Findings,
    ) -> Vec<Write> {
        // After a failure nothing new is applied, since it may need what failed. Repairs go on.
        let repairs_only = !found.failures.is_empty();
        // So does what the release's own webhooks need, or a broken one would keep out its fix.
        let unblocking = Box::pin(self.unblocking(record, found)).await;
        let crds_due = Instant::now() + if found.apis_changed { CRD_WAIT } else { Duration::ZERO };
        let mut served: Vec<(usize, Arc<Kind>)> = Vec::new();
        for (place, entry) in record.inventory.iter().enumerate() {
            let is_held = repairs_only && entry.fields.is_none() && !unblocking.contains(&entry.id);
            let is_in_turn = entry.stage() == stage && wave.is_none_or(|wave| entry.wave == wave);
            if !is_in_turn || entry.content.is_none() || is_held {
                continue;
            }
            // The inventory is in the order of kinds.
            let is_alike = |other: &Entry| other.id.kind == entry.id.kind && other.version == entry.version;
            let kind = match served.last().filter(|(before, _)| is_alike(&record.inventory[*before])) {
                Some((_, kind)) => Some(kind.clone()),
                None => found.note(self.served_by(entry, crds_due).await),
            };
            served.extend(kind.map(|kind| (place, kind)));
        }
        let inventory = &record.inventory;
        self.follow(served.iter().map(|(place, kind)| (kind, &inventory[*place].id))).await;
        let reads = self.look_at(&served, inventory, !found.was_misled).await;

        let (mut writes, now) = (Vec::new(), Instant::now());
        for ((place, kind), (live, gone_at)) in served.into_iter().zip(reads) {
            let entry = &mut record.inventory[place];
            let Some(mut live) = found.note(live) else { continue };
            if let Some(claim) = live.take_if(|it| it.unused_in_class.is_some()) {
                live = Some(self.excuse_claim(claim).await);
            }
            found.has_namespace |= live.is_some() && entry.id.namespace == self.owner.namespace;
            if live.is_none() && entry.id.kind.is_webhook() {
                let awaited = Box::pin(self.await_backend_pods(record, place)).await;
                let Some(()) = found.note(awaited) else { continue };
            }
            let entry = &mut record.inventory[place];
            let Some(action) = found.note(self.write_action(entry, live.as_ref())) else { continue };
            let ended = expired(entry, self.watches.last(&entry.id).as_ref()).filter(|_| live.is_none());
            let rival = live.as_ref().and_then(|live| live.last_writer.as_deref());
            match (action, &live, ended) {
                (WriteAction::Nothing, Some(live), _) if entry.once => {
                    // Someone else's, made before ours or in its place, is looked at and never deleted.
                    let is_ours =
                        live.claim(&self.manager).is_some() || entry.uid.as_ref() == Some(&live.uid);
                    let is_new = entry.fields.is_none() || entry.uid.as_ref() != Some(&live.uid);
                    entry.borrowed |= !is_ours;
                    entry.fields.get_or_insert_default();
                    record.unsaved |= found.saw(entry, live) | is_new;
                }
                (WriteAction::Leave, Some(live), _) => drop(found.judge(entry, live.health.clone())),
                (WriteAction::Nothing, None, _) => {
                    let message = format!("{} was deleted, and is made only once", entry.id);
                    found.health.push((None, stalled!(ResourceGone, "{message}")));
                }
                (WriteAction::Nothing, Some(live), _) => {
                    record.unsaved |= found.saw(entry, live);
                    if live.has_ended && (entry.awaited || live.lacks_ttl) {
                        found.note(self.note_end(record, place).await);
                    }
                }
                (_, _, Some(ended)) => record.unsaved |= found.judge(entry, ended),
                _ if entry.fields.is_some() && !entry.memory.drift_backoff.allows_repair(rival, now) => {
                    record.unsaved |=
                        live.as_ref().is_some_and(|live| found.judge(entry, live.health.clone()));
                }
                (WriteAction::Borrow, ..) if !entry.borrowed => {
                    // Someone made it after `begin` looked. The record must say so before we claim it.
                    (entry.borrowed, record.unsaved) = (true, true);
                    if found.note(self.store(record).await).is_some() {
                        writes.push(Write { place, kind, live, gone_at });
                    }
                }
                _ => writes.push(Write { place, kind, live, gone_at }),
            }
            let entry = &record.inventory[place];
            found.fights.extend(entry.memory.drift_backoff.verdict(&entry.id, now));
        }
        writes
    }

    /// Stores how the Job at `place` has ended, and then lets it delete itself.
    async fn note_end(&self, record: &mut Record, place: usize) -> Result<(), Failure> {
        if std::mem::take(&mut record.inventory[place].awaited) || record.unsaved {
            record.unsaved = true;
            self.store(record).await?;
        }
        self.let_expire(&record.inventory[place]).await
    }

    async fn write_all(
        &self,
        writes: &[Write],
        record: &mut Record,
        found: &mut Findings,
    ) -> Result<(), Failure> {
        // Other content may be a successor's, whose record a watch has yet to show.
        let is_overtaken = |write: &Write| {
            let entry = &record.inventory[write.place];
            entry.fields.is_some() && write.live.as_ref().is_some_and(|live| live.content != entry.content)
        };
        if writes.iter().any(is_overtaken) {
            record.check_unchanged(self.cluster, &self.record_id).await?;
        }
        let target = |write: &Write| record.inventory[write.place].id.namespace == self.owner.namespace;
        if !found.has_namespace && writes.iter().any(|write| write.live.is_none() && target(write)) {
            self.cluster.ensure_namespace(&self.owner.namespace).await?;
            found.has_namespace = true;
        }
        let manifests = record.manifests_at(&self.record_id, writes.iter().map(|it| it.place))?;
        let inventory = &record.inventory;
        let results =
            writes.iter().zip(manifests).map(|(Write { place, kind, live, gone_at }, manifest)| async move {
                Box::pin(self.write(kind, &inventory[*place], &manifest?, live.as_ref(), *gone_at)).await
            });
        for (write, result) in writes.iter().zip(bounded(results.collect()).await) {
            found.was_misled |= write.gone_at.is_some() && result.is_err();
            let Some(Written { observed, content, fields, changed, kept }) = found.note(result) else {
                continue;
            };
            let (observed, entry) = (self.excuse_claim(observed).await, &mut record.inventory[write.place]);
            if changed && entry.fields.is_some() {
                entry.memory.drift_backoff.repaired(Instant::now());
                found.repaired.push(entry.id.clone());
            }
            found.apis_changed |= changed && entry.id.kind.defines_apis();
            found.kept.extend(
                (!kept.is_empty())
                    .then(|| format!("{} of {} (objects may have data there)", kept.join(", "), entry.id)),
            );
            if changed && entry.expires {
                record.unsaved |= !std::mem::replace(&mut entry.awaited, true);
            }
            let claim = observed.claim(&self.manager);
            let replicas = claim.is_some_and(|it| it.holds_replicas)
                && !entry.ignore.iter().any(|path| path == REPLICAS);
            // As `inspect` leaves it, which takes up what was made just before a crash.
            let fields = if entry.once { Some(String::new()) } else { fields };
            let now = (Some(content), fields, if changed { replicas } else { entry.replicas });
            // A new UID alone waits for the record's next write: our claim marks the object too.
            record.unsaved |= (&entry.content, &entry.fields, entry.replicas) != (&now.0, &now.1, now.2);
            (entry.content, entry.fields, entry.replicas) = now;
            record.unsaved |= std::mem::take(&mut entry.adopting);
            entry.memory.accepted = claim.map(|claim| claim.fields.clone());
            record.unsaved |= found.saw(entry, &observed);
            if entry.health.is_some() || entry.once {
                // Its own rule is applied in the pass that this write brings about.
                found.judge(entry, Health::Progressing("it has just been applied".into()));
            }
        }
        Ok(())
    }

    /// The kind of `entry`, whose CRD may have been applied a moment ago.
    pub(super) async fn served_soon(&self, entry: &Entry) -> Result<Arc<Kind>, Failure> {
        self.served_by(entry, Instant::now() + CRD_WAIT).await
    }

    /// The kind of `entry`. One that is not served is waited for until `due`.
    async fn served_by(&self, entry: &Entry, due: Instant) -> Result<Arc<Kind>, Failure> {
        loop {
            match self.served(&entry.id, &entry.version).await {
                Err(_) if Instant::now() < due => sleep(Duration::from_millis(50)).await,
                result => return result,
            }
        }
    }

    pub(super) async fn served(&self, id: &ObjectId, version: &str) -> Result<Arc<Kind>, Failure> {
        self.cluster.discovery.find(&id.kind, version).await?.ok_or_else(|| {
            let api = format!("{}/{version}", id.kind.group);
            let api = api.trim_start_matches('/');
            let fix = "install its CRD, or correct apiVersion and kind";
            Failure(stalled!(UnknownKind, "{id}: the seed serves no such kind in {api}; {fix}"))
        })
    }
}
