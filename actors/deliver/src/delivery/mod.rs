//! One pass over one Installation's objects.

mod adopt;
mod begin;
mod body;
mod cascade;
mod converge;
mod decide;
mod defaults;
mod eject;
mod findings;
mod generated;
mod hooks;
mod intents;
mod inventory;
mod jobs;
mod late;
mod mask;
mod pods;
mod prepare;
mod preserve;
mod preview;
mod prune;
mod standstill;
mod sync_waves;
mod webhooks;
mod write;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use kube::api::{DynamicObject, GroupVersionKind};
use sower_proto::{Adopt, ConditionReason, Release, condition::Verdict};

use self::{decide::WriteAction, late::LateCreates};
pub use self::{
    intents::Intents,
    prepare::Prepared,
    preview::{Action, Difference, Unwatched},
    standstill::Known,
};
use crate::{
    Cluster, Failure, Kind, ObjectId, Observed, Owner, health, health::Health, helm_release::History,
    inventory_entry::Entry, off_thread, progress::Phase, record::Record, remote::Remote, render::Rendered,
};

/// Requests in flight for one Installation.
const IN_FLIGHT: usize = 32;

/// What watches show of the cluster, and a way to be woken when that changes.
pub trait Watches: Sync {
    /// Asks for a wake-up when one of `objects` changes. Returns once `kind` has been listed, or that
    /// has failed.
    fn follow(&self, kind: &Kind, objects: Vec<ObjectId>) -> impl Future<Output = ()> + Send;

    /// Asks for a wake-up at every change of an object that is followed, however slight.
    fn follow_closely(&self, id: &ObjectId);

    /// Withdraws the request for objects that are not `wanted`.
    fn retain(&self, wanted: &dyn Fn(&ObjectId) -> bool);

    /// The object, if a working watch shows it. It may be out of date.
    fn get(&self, id: &ObjectId) -> Option<Observed>;

    /// An object that is followed, as it was when a watch saw it go.
    fn last(&self, id: &ObjectId) -> Option<Observed>;
}

/// What is allowed or asked for one Installation.
#[derive(Clone, Copy, Debug, Default)]
#[allow(clippy::struct_excessive_bools, reason = "they are independent switches")]
pub struct Options {
    /// Pass over its Helm hooks.
    pub skip_hooks: bool,
    /// Whether it takes over what others have made.
    pub adopt: Adopt,
    /// It was unwanted, and the record must show that it no longer is.
    pub is_wanted_again: bool,
    /// Uninstall by leaving every object in place.
    pub retain: bool,
    /// Go on without a record, though that replaces what the chart generated.
    pub render_anew: bool,
    /// Its release is one that the gate has returned it to, so rollback hooks run in place of upgrade hooks.
    pub rollback: bool,
    /// Any of its objects may hold a Secret's values, so the server's words about them are withheld.
    pub secret_values: bool,
    /// Its object is a tenant's, whose deletion is meant to delete the volume claims that it owns.
    pub takes_claims_along: bool,
    /// It has been unready for long enough that its pods are worth asking why.
    pub asks_pods: bool,
    /// Someone may repair from the record alone, so that must show an uninstall before anything is deleted.
    pub marks_removal: bool,
}

/// What is kept of one Installation between passes.
#[derive(Default)]
pub struct Memory {
    record: Option<Record>,
    late: LateCreates,
    owner: Option<Owner>,
}

impl Memory {
    /// Its Installation and how long that lasts, while a held-up request may bring back what that has removed.
    pub fn expects_late_creates(&self) -> Option<(Owner, Duration)> {
        self.owner.clone().zip(self.late.left())
    }
}

/// How a pass left the Installation.
#[derive(Debug)]
pub struct Outcome {
    /// Whether the record's release is on the cluster, and nothing of an earlier one.
    pub applied: Verdict,
    /// Whether its objects are healthy.
    pub healthy: Verdict,
    /// The revision of that release.
    pub revision: String,
    /// What that release depends on.
    pub depends_on: Vec<String>,
    /// The version of the module that it is.
    pub version: Option<String>,
    /// Objects that had been edited or deleted, and were put back.
    pub repaired: Vec<ObjectId>,
    /// Objects that are no longer wanted but were left in place, each with the reason.
    pub kept: Vec<String>,
    /// Whether the cluster's set of kinds may have changed.
    pub apis_changed: bool,
    /// Whether its verdicts rest on pods. Those are not watched, so another pass must look again.
    pub waits_for_pods: bool,
}

/// One pass over one Installation on one cluster.
pub struct Delivery<'a, W> {
    cluster: &'a Cluster,
    watches: &'a W,
    owner: Owner,
    manager: String,
    record_id: ObjectId,
    record: &'a mut Option<Record>,
    /// What `begin` has just read, so that `converge` need not read it again.
    just_read: HashMap<ObjectId, Option<Observed>>,
    /// Someone else's object that is in the way of a release.
    obstacle: Option<ObjectId>,
    /// The Helm release that the next release takes over.
    helm: Option<History>,
    /// The objects that other add-ons are about to take over, or why that is not known yet.
    handed_over: Result<HashSet<ObjectId>, Failure>,
    /// The wait for a hook of a release that a newer one is to replace.
    superseded: Option<Failure>,
    /// Whether such a release is being taken to its end. Then no hook runs a second time.
    is_finishing: bool,
    late: &'a LateCreates,
    options: Options,
    intents: &'a Intents<'a>,
}

impl<'a, W: Watches> Delivery<'a, W> {
    /// Finds the record of `owner`.
    pub async fn open(
        cluster: &'a Cluster,
        watches: &'a W,
        owner: Owner,
        mut options: Options,
        intents: &'a Intents<'a>,
        Memory { record, late, owner: last_owner }: &'a mut Memory,
    ) -> Result<Self, Failure> {
        *last_owner = Some(owner.clone());
        let manager = cluster.manager(&owner.namespace, &owner.name);
        let record_id = cluster.record_id(&owner.namespace, &owner.name);
        watches.follow(&Kind::core("Secret", "secrets", true), vec![record_id.clone()]).await;

        let watched = watches.get(&record_id).and_then(|secret| secret.version).map(|it| it.to_string());
        let remembered =
            record.as_ref().and_then(|record| record.stored.as_ref()).map(|(_, version)| version);
        if remembered.is_none() || remembered != watched.as_ref() {
            *record = match (Record::load(cluster, &record_id).await?, record.take()) {
                (Some(live), Some(known)) if live.stored == known.stored => Some(known),
                // Someone deleted it. It is written again from memory, so that no object is forgotten.
                (None, Some(mut known)) => {
                    (known.stored, known.unsaved) = (None, true);
                    Some(known)
                }
                (live, _) => live.inspect(|_| late.expect()),
            };
        }
        if let Some(record) = record {
            options.secret_values |= record.has_secret_values();
            cluster.secret_names().add(&record.secret_names);
        }
        Ok(Self {
            cluster,
            watches,
            owner,
            manager,
            record_id,
            record,
            just_read: HashMap::new(),
            obstacle: None,
            helm: None,
            handed_over: Ok(HashSet::new()),
            superseded: None,
            is_finishing: false,
            late,
            options,
            intents,
        })
    }

    /// The Installation.
    pub fn owner(&self) -> &Owner {
        &self.owner
    }

    /// The epoch that the record was written under, if that is later than the owner's. Then the owner may
    /// have been replaced without knowing it, and must ask before it writes anything.
    pub fn later_epoch(&self) -> Option<u64> {
        self.record.as_ref().map(|record| record.owner.epoch).filter(|epoch| *epoch > self.owner.epoch)
    }

    /// The Seed that wrote the record, if that is not this one.
    pub fn other_seed(&self) -> Option<&str> {
        self.record.as_ref().map(|record| &*record.owner.seed).filter(|seed| *seed != self.owner.seed)
    }

    /// Whether the record holds `release`. One that is being uninstalled holds none.
    pub fn holds(&self, release: &Release) -> bool {
        self.record
            .as_ref()
            .is_some_and(|record| record.release == *release && record.progress.phase <= Phase::Done)
    }

    /// Whether `release` is an upgrade to helm, and not an install.
    pub fn is_upgrade(&self, release: &Release) -> bool {
        self.helm.is_some()
            || self.record.as_ref().is_some_and(|Record { progress, .. }| match self.holds(release) {
                true => progress.upgrade,
                false => progress.is_installed() && progress.phase <= Phase::Done,
            })
    }

    /// How many releases the add-on has had, with `release`.
    pub fn number(&self, release: &Release) -> u64 {
        let own = self
            .record
            .as_ref()
            .filter(|record| record.progress.phase <= Phase::Done)
            .map(|record| record.number.unwrap_or(1));
        match (own, &self.helm) {
            (Some(own), _) => own + u64::from(!self.holds(release)),
            // An adoption that may change nothing is helm's last release over again.
            (None, Some(helm)) => helm.number() + u64::from(self.options.adopt != Adopt::IfUnchanged),
            (None, None) => 1,
        }
    }

    /// The digest of the capabilities that the release was rendered for, if it is fully delivered and
    /// may be rendered again for others.
    pub fn rendered_for(&self) -> Option<&str> {
        let is_over = |record: &&Record| record.progress.phase == Phase::Done && !record.progress.untested;
        self.record.as_ref().filter(is_over)?.apis.as_deref()
    }

    /// When the certificate in a reporter's record is due, once that is delivered. Without a time it is due at once.
    pub fn renew_at(&self) -> Option<Timestamp> {
        let record = self
            .record
            .as_ref()
            .filter(|record| record.progress.phase == Phase::Done && record.release.is_reporter())?;
        Some(record.renew_at.unwrap_or(Timestamp::UNIX_EPOCH))
    }

    fn is_in(&self, phase: Phase) -> bool {
        self.record.as_ref().is_some_and(|record| record.progress.phase == phase)
    }

    /// What `entry` needs. A conflict is noted, so that the other side can see if both want one change.
    fn write_action(&self, entry: &Entry, live: Option<&Observed>) -> Result<WriteAction, Failure> {
        let intents = self.intents;
        let action = decide::write_action(entry, live, &self.manager, |other| {
            live.is_some_and(|live| intents.agrees(other, entry, live))
        });
        action.inspect_err(|failure| {
            if let Some(live) = live.filter(|_| failure.is(ConditionReason::ObjectConflict)) {
                intents.note(&self.manager, entry, live);
            }
        })
    }

    /// A claim that is bound only for its first pod is as healthy as it can be until there is one.
    async fn excuse_claim(&self, mut live: Observed) -> Observed {
        if let Some(class) = &live.unused_in_class {
            let gvk = GroupVersionKind::gvk("storage.k8s.io", "v1", "StorageClass");
            let kind = Kind::new(&gvk, "storageclasses", false);
            let id = ObjectId { kind: kind.group_kind(), namespace: String::new(), name: class.clone() };
            let class = self.remote(&kind, &id).get().await.ok().flatten();
            if class.is_some_and(|object| object.data["volumeBindingMode"] == "WaitForFirstConsumer") {
                live.health = Health::Healthy;
            }
        }
        live
    }

    /// Keeps what `rendered` has made of Secrets out of all that is said from now on.
    fn conceal(&mut self, rendered: &Rendered) {
        self.options.secret_values |= rendered.reads_secrets;
        self.cluster.secret_names().add(&rendered.secret_fields.names);
    }

    fn remote<'r>(&'r self, kind: &'r Kind, id: &'r ObjectId) -> Remote<'r> {
        let mut remote = self.cluster.object(kind, id);
        remote.is_secret |= self.options.secret_values;
        remote
    }

    /// The object as a watch shows it, unless the watch is behind `seen`. Otherwise as the cluster has it.
    async fn observe(&self, kind: &Kind, entry: &Entry) -> Result<Option<Observed>, Failure> {
        let id = &entry.id;
        if entry.health.is_some() || entry.once {
            // Watches keep no fields, so a rule of the Package's own needs the object itself.
            self.watches.follow_closely(id);
            let live = self.cluster.object(kind, id).get().await?;
            let (rule, kind, has_state) = (entry.health.clone(), id.kind.clone(), entry.once);
            let judge = move |live: DynamicObject| {
                let observed = Observed::new(&kind, &live);
                let by_rule = rule.map(|rule| health::rule::health(&rule, &live));
                let health = match (by_rule, health::by_state(&live.data).filter(|_| has_state)) {
                    (Some(settled @ (Health::Healthy | Health::Failed(_))), _) => settled,
                    (by_rule, by_state) => by_state.or(by_rule).unwrap_or(observed.health),
                };
                Observed { health, ..observed }
            };
            return Ok(off_thread(move || live.map(judge)).await);
        }
        match self.known(entry) {
            Some(known) => Ok(known),
            None => Ok(self.cluster.object(kind, id).get().await?.map(|live| Observed::new(&id.kind, &live))),
        }
    }

    /// What [`Self::observe`] gives, if that takes no read.
    #[allow(clippy::option_option, reason = "an object can be known to be absent")]
    fn known(&self, entry: &Entry) -> Option<Option<Observed>> {
        if entry.health.is_some() || entry.once {
            return None;
        }
        let is_current = |live: &Observed| live.version.is_some() && live.version >= entry.memory.seen;
        self.just_read
            .get(&entry.id)
            .cloned()
            .or_else(|| self.watches.get(&entry.id).filter(is_current).map(Some))
    }

    /// Follows `objects`, all kinds at once.
    async fn follow(&self, objects: impl IntoIterator<Item = (&Arc<Kind>, &ObjectId)>) {
        let mut by_kind: HashMap<_, (&Arc<Kind>, Vec<_>)> = HashMap::new();
        for (kind, id) in objects {
            by_kind.entry(&id.kind).or_insert((kind, Vec::new())).1.push(id.clone());
        }
        futures::future::join_all(by_kind.into_values().map(|(kind, ids)| self.watches.follow(kind, ids)))
            .await;
    }

    async fn store(&self, record: &mut Record) -> Result<(), Failure> {
        (record.owner, record.left, record.renamed) = (self.owner.clone(), None, false);
        record.store(self.cluster, &self.record_id).await
    }
}

/// Runs `work` with a bound on requests in flight, and keeps its order.
async fn bounded<F: Future>(work: Vec<F>) -> Vec<F::Output> {
    use futures::StreamExt;
    futures::stream::iter(work).buffered(IN_FLIGHT).collect().await
}
