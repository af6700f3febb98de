//! Bringing the cluster to what the record holds. First install, upgrade and repair share this path.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use sower_proto::condition::Verdict;
use tokio::time::{Instant, sleep};

use super::{
    Delivery, Outcome, Watches, bounded,
    decide::{Need, need},
};
use crate::{
    Failure, Kind, Manifest, ObjectId, Observed,
    health::Health,
    object::Stage,
    record::{Entry, Record, damaged},
};

/// How long a CRD that was just applied may take to be served.
const CRD_WAIT: Duration = Duration::from_secs(15);

/// What one pass has found so far.
#[derive(Default)]
struct Progress {
    /// Unpacked only when something must be written.
    manifests: Option<HashMap<ObjectId, Manifest>>,
    /// Until when a kind that is not served is waited for.
    crds_due: Option<Instant>,
    has_namespace: bool,
    failures: Vec<Verdict>,
    health: Vec<Verdict>,
    repaired: Vec<ObjectId>,
}

/// One object to write.
struct Write {
    place: usize,
    kind: Arc<Kind>,
    /// The UID of the object that is there.
    live: Option<String>,
}

impl<W: Watches> Delivery<'_, W> {
    /// Applies what differs, prunes what earlier releases left, and checks health. It writes nothing if
    /// nothing differs, and gives `None` if there is no record.
    pub async fn converge(&mut self) -> Option<Outcome> {
        // Taken, so that a pass that is cut short leaves nothing half-changed in memory.
        let mut record = self.record.take()?;
        let mut progress = Progress::default();
        for stage in Stage::ALL {
            if let Err(failure) = self.stage(stage, &mut record, &mut progress).await {
                progress.failures.push(failure.0);
            }
        }
        let mut kept = Vec::new();
        if progress.failures.is_empty() {
            let before = record.inventory.len();
            progress.failures.extend(self.prune(&mut record.inventory, &mut kept).await.err().map(|it| it.0));
            record.unsaved |= record.inventory.len() != before;
        }
        if (record.unsaved || record.owner.seed != self.owner.seed)
            && let Err(failure) = self.store(&mut record).await
        {
            progress.failures.push(failure.0);
        }
        let followed: HashSet<_> = record.inventory.iter().map(|entry| &entry.id).collect();
        self.watches.retain(&|id| *id == self.record_id || followed.contains(id));

        let outcome = outcome(&record, progress, kept);
        *self.record = Some(record);
        Some(outcome)
    }

    async fn stage(&self, stage: Stage, record: &mut Record, progress: &mut Progress) -> Result<(), Failure> {
        let writes = self.inspect(stage, record, progress).await;
        if writes.is_empty() {
            return Ok(());
        }
        let creates = |write: &Write| write.live.is_none();
        let target = |write: &Write| record.inventory[write.place].id.namespace == self.owner.namespace;
        if !progress.has_namespace && writes.iter().any(|write| creates(write) && target(write)) {
            self.cluster.ensure_namespace(&self.owner.namespace).await?;
            progress.has_namespace = true;
        }
        let manifests = match progress.manifests.take() {
            Some(manifests) => manifests,
            None => (record.manifests().map_err(|why| damaged(&self.record_id, &why))?.into_iter())
                .map(|manifest| (manifest.id(), manifest))
                .collect(),
        };
        let applies =
            writes.iter().map(|write| self.apply(write, &record.inventory[write.place], &manifests));
        let results = bounded(applies.collect()).await;
        progress.manifests = Some(manifests);
        if stage == Stage::Foundation {
            progress.crds_due = Some(Instant::now() + CRD_WAIT);
        }

        for (write, result) in writes.iter().zip(results) {
            let entry = &mut record.inventory[write.place];
            match result {
                Ok(applied) => {
                    progress.repaired.extend(entry.fields.is_some().then(|| entry.id.clone()));
                    let fields = applied.claim(&self.manager).map(|claim| claim.fields.clone());
                    // A new UID alone waits for the record's next write: our claim marks the object too.
                    record.unsaved |= entry.fields != fields;
                    entry.fields = fields;
                    progress.saw(entry, applied);
                }
                Err(failure) => progress.failures.push(failure.0),
            }
        }
        Ok(())
    }

    /// Looks at the wanted objects of `stage`, and returns those that must be written.
    async fn inspect(&self, stage: Stage, record: &mut Record, progress: &mut Progress) -> Vec<Write> {
        // After a failure nothing new is applied, since it may need what failed. Repairs go on.
        let repairs_only = !progress.failures.is_empty();
        let mut served = Vec::new();
        for (place, entry) in record.inventory.iter().enumerate() {
            if entry.id.kind.stage() != stage
                || entry.content.is_none()
                || (repairs_only && entry.fields.is_none())
            {
                continue;
            }
            match self.served_by(entry, progress.crds_due).await {
                Ok(kind) => served.push((place, kind)),
                Err(failure) => progress.failures.push(failure.0),
            }
        }
        let inventory = &record.inventory;
        self.follow(served.iter().map(|(place, kind)| (kind, &inventory[*place].id))).await;
        let reads =
            served.iter().map(|(at, kind)| self.observe(kind, &inventory[*at].id, inventory[*at].seen));
        let reads = bounded(reads.collect()).await;

        let mut writes = Vec::new();
        for ((place, kind), live) in served.into_iter().zip(reads) {
            let entry = &mut record.inventory[place];
            match live.and_then(|live| Ok((need(entry, live.as_ref(), &self.manager)?, live))) {
                Ok((Need::Nothing, Some(live))) => progress.saw(entry, live),
                Ok((need, live)) => {
                    if need == Need::Borrow && !entry.borrowed {
                        // Someone made it after `begin` looked. The record must say so before we claim it.
                        entry.borrowed = true;
                        if let Err(failure) = self.store(record).await {
                            record.inventory[place].borrowed = false;
                            progress.failures.push(failure.0);
                            continue;
                        }
                    }
                    writes.push(Write { place, kind, live: live.map(|live| live.uid) });
                }
                Err(failure) => progress.failures.push(failure.0),
            }
        }
        writes
    }

    async fn apply(
        &self,
        write: &Write,
        entry: &Entry,
        manifests: &HashMap<ObjectId, Manifest>,
    ) -> Result<Observed, Failure> {
        let lacking = || damaged(&self.record_id, &format!("it lacks {}", entry.id));
        let mut body = manifests.get(&entry.id).ok_or_else(lacking)?.marked(self.cluster.label());
        if let Some(uid) = &write.live {
            // The decision was about this object, not about one that has taken its name since.
            body["metadata"]["uid"] = uid.clone().into();
        }
        let repairs = write.live.is_some() && entry.fields.is_some();
        // Without force, whatever appeared since we looked keeps its fields. So does a borrowed Namespace.
        let force = repairs || (write.live.is_some() && !entry.borrowed);
        let remote = self.cluster.object(&write.kind, &entry.id);
        let applied = match remote.apply(&body, &self.manager, force).await {
            Err(Failure(why)) if repairs && why.reason == "Rejected" => {
                remote.overwrite(&body, &self.manager).await
            }
            applied => applied,
        };
        Ok(Observed::new(&entry.id.kind, &applied?))
    }

    /// The kind of `entry`. One that is not served is waited for until `due`.
    async fn served_by(&self, entry: &Entry, due: Option<Instant>) -> Result<Arc<Kind>, Failure> {
        loop {
            match self.served(&entry.id, &entry.version).await {
                Err(_) if due.is_some_and(|due| Instant::now() < due) => {
                    sleep(Duration::from_millis(50)).await;
                }
                result => return result,
            }
        }
    }

    pub(super) async fn served(&self, id: &ObjectId, version: &str) -> Result<Arc<Kind>, Failure> {
        self.cluster.discovery.find(&id.kind, version).await?.ok_or_else(|| {
            let api = format!("{}/{version}", id.kind.group);
            let api = api.trim_start_matches('/');
            let fix = "install its CRD, or correct apiVersion and kind";
            Failure::stalled("UnknownKind", format!("{id}: the seed serves no such kind in {api}; {fix}"))
        })
    }
}

impl Progress {
    fn saw(&mut self, entry: &mut Entry, live: Observed) {
        (entry.uid, entry.seen) = (Some(live.uid), live.version);
        self.health.extend(match live.health {
            Health::Healthy => None,
            Health::Progressing(why) => {
                Some(Verdict::reconciling("Progressing", format!("{}: {why}", entry.id)))
            }
            Health::Failed(why) => Some(Verdict::stalled("Unhealthy", format!("{}: {why}", entry.id))),
        });
    }
}

fn outcome(record: &Record, progress: Progress, kept: Vec<String>) -> Outcome {
    let Progress { failures, health, repaired, .. } = progress;
    let objects = match record.inventory.iter().filter(|entry| entry.content.is_some()).count() {
        1 => "1 object".to_owned(),
        count => format!("{count} objects"),
    };
    let hooks = match record.hooks {
        0 => String::new(),
        count => format!("; Helm hooks are not run, and the chart has {count}"),
    };
    let failure = Verdict::worst(failures);
    let healthy = Verdict::worst(health).unwrap_or_else(|| match failure {
        Some(_) => Verdict::reconciling("NotApplied", "not every object could be checked"),
        None => Verdict::ready("Healthy", format!("{objects} healthy")),
    });
    let applied = failure.unwrap_or_else(|| Verdict::ready("Applied", format!("{objects} applied{hooks}")));
    Outcome { applied, healthy, revision: record.revision.clone(), repaired, kept }
}
