//! A mapper stores one change in the index, and says who must reconcile. A seed that is not named keeps its plan.

pub(super) mod demand;
pub(super) mod modules;
pub(super) mod packages;
pub(super) mod placing;

use kube::ResourceExt;
use sower_plan::HasMetadata;
use sower_plan::{
    AddedObject, Assigned, Baseline, Entry, EntryExt, Has, Index, Installations, OnDemand, Plans, StoreExt,
};
use sower_proto::{
    Configuration, DemandRule, Discovery, Installation, ObjectMeta, Reason, Registration, Reported, Seed,
    condition::{self, Phase},
};

use crate::{
    entry::put,
    requests::{Actor, Requests, consumer_key, source_key},
};

impl Requests {
    /// Adds those that read the plans of the seeds which it has. A plan can change and its Installations stay, as when
    /// a source becomes known again, and then nothing else would wake them.
    pub(super) fn add_readers_of_plans(&mut self, index: &Index) {
        if self[Actor::Seed].is_empty() {
            return;
        }
        self.add_all(&Actor::ROLLUPS);
        let seeds = &self[Actor::Seed];
        let sets: Vec<_> = match seeds.all {
            // One that is ready says nothing that only the plan knows.
            true => index
                .sets
                .all()
                .readable_by_key()
                .filter(|(_, set)| set.verdict().is_none_or(|it| it.phase != Phase::Ready))
                .map(|(name, _)| name)
                .collect(),
            false => seeds.named.iter().flat_map(|seed| index.sets.on(seed)).map(|(name, _)| name).collect(),
        };
        self.add(Actor::ModuleSet, sets);
        self[Actor::Package].all |= self[Actor::Seed].all;
        if !self[Actor::Package].all {
            for seed in self[Actor::Seed].named.clone() {
                let present = index.installations.load_seed(&seed);
                let releases = present.readable().flat_map(|it| it.spec.releases());
                self.add(Actor::Package, releases.map(|it| &it.package).filter(|name| !name.is_empty()));
            }
        }
    }

    /// Adds the consumers to which one of `registrations` can matter.
    fn add_consumers_of(&mut self, registrations: &[&Registration], index: &Index) {
        let concerned = index.consumers.all().filter(|(_, consumer)| {
            consumer.iter().any(|consumer| {
                registrations.iter().any(|registration| OnDemand::concerns(registration, consumer, index))
            })
        });
        self.add(Actor::Consumer, concerned.map(|(id, _)| consumer_key(id)));
    }
}

pub(super) fn inquiry(_: &mut Index, id: &Reason, _: Option<&Entry<()>>) -> Requests {
    let mut requests = Requests::default();
    requests.add(Actor::Inquiry, [id.name.clone()]);
    requests
}

/// Whether more than the status differs.
fn edited<K: HasMetadata>(before: Option<&Entry<K>>, now: Option<&Entry<K>>) -> bool {
    before.map(edits) != now.map(edits)
}

/// What a write of the status leaves as it is, unless that makes the object unreadable.
fn edits<K: HasMetadata>(entry: &Entry<K>) -> impl PartialEq {
    let ObjectMeta { uid, generation, labels, annotations, finalizers, .. } = entry.metadata();
    (uid, generation, labels, annotations, finalizers, entry.is_ok())
}

pub(super) fn seed(index: &mut Index, Reason { name, .. }: &Reason, now: Option<&Entry<Seed>>) -> Requests {
    let before = index.seeds.set(name, now.cloned());
    let mut requests = Requests::default();
    let is_planned_otherwise = match (&before, now) {
        (Some(Ok(before)), Some(Ok(now))) => !Plans::are_alike(before, now),
        (before, now) => before.as_ref() != now,
    };
    let edited = edited(before.as_ref(), now);
    // A late write of its last owner may have named that one again.
    let [owner_before, owner] =
        [before.as_ref(), now].map(|entry| entry?.as_ref().ok()?.status.as_ref()?.replica.as_ref());
    let is_renamed = owner_before.is_some() && owner_before != owner;
    let [had_labels, has_labels] =
        [before.as_ref(), now].map(|entry| Some(&entry?.as_ref().ok()?.status.as_ref()?.namespace_labels));
    // No plan reads that, but the aggregates do.
    let [was_reachable, is_reachable] = [before.as_ref(), now].map(|entry| {
        let reachable = condition::find(entry?.as_ref().ok()?.conditions(), condition::REACHABLE)?;
        Some((&reachable.status, &reachable.reason, &reachable.message, &reachable.last_transition_time))
    });
    let is_changed = edited || was_reachable != is_reachable || is_planned_otherwise;
    requests.add(Actor::Seed, (is_changed || is_renamed || had_labels != has_labels).then_some(name));
    let hosts = before.iter().chain(now).flatten().flat_map(|seed| &seed.spec.hosted_on);
    requests.add(Actor::Seed, hosts.filter(|_| is_planned_otherwise).cloned());
    if is_planned_otherwise {
        // A guest keeps what it has while its host is missing. A former host may still have add-ons for either.
        let guests = index.seeds.with(&Has::Host(name.clone()));
        for seed in guests.map(|guest| guest.name_any()).chain([name.clone()]) {
            requests.add(Actor::Seed, index.installations.hosts_of(&seed).chain([&seed]));
        }
    }
    let secrets = before.iter().chain(now).flatten().filter_map(|seed| seed.spec.kubeconfig.as_ref());
    requests.add(Actor::Secret, secrets.filter(|_| edited).map(|it| it.secret_name.clone()));
    requests[Actor::Configuration].all = is_changed;

    let [had_taints, has_taints] =
        [before.as_ref(), now].map(|entry| Some(&entry?.as_ref().ok()?.status.as_ref()?.taints));
    requests[Actor::Placement].all = had_taints != has_taints;
    // A set shows what its Seed says of its copy.
    if before.as_ref() != now {
        requests.add(Actor::ModuleSet, index.sets.on(name).map(|(name, _)| name.clone()));
    }
    if is_changed {
        // A Seed that is leaving may have this one for its new name, or for its host. Its host plans from that too.
        let leaving = index.seeds.with(&Has::Leaving).filter(|seed| seed.name_any() != *name);
        requests.add(
            Actor::Seed,
            leaving.flat_map(|seed| seed.spec.hosted_on.clone().into_iter().chain([seed.name_any()])),
        );
        requests.add_all(&[
            Actor::Registration,
            Actor::ModuleTemplate,
            Actor::Placement,
            Actor::Assignment,
            Actor::Package,
            Actor::Discovery,
        ]);
        let present = index.installations.load_seed(name);
        let with_objects = present.readable().flat_map(|it| &it.spec.consumer);
        requests.add(Actor::Consumer, index.consumers.on(name).chain(with_objects).map(consumer_key));
    }
    requests
}

pub(super) fn discovery(
    index: &mut Index,
    Reason { name, .. }: &Reason,
    now: Option<&Entry<Discovery>>,
) -> Requests {
    let mut requests = Requests::default();
    if edited(put(&mut index.discoveries, name, now).as_ref(), now) {
        // Another may take its Seeds over.
        requests.add_all(&[Actor::Discovery]);
        requests.add(Actor::Discovery, [name]);
    }
    requests
}

pub(super) fn configuration(
    index: &mut Index,
    Reason { name, .. }: &Reason,
    now: Option<&Entry<Configuration>>,
) -> Requests {
    let before = put(&mut index.configurations, name, now);
    let mut requests = Requests::default();
    if edited(before.as_ref(), now) {
        // It may conflict with any other.
        requests.add_all(&[Actor::Seed, Actor::Configuration]);
        requests.add(Actor::Configuration, [name.to_owned()]);
    }
    requests
}

pub(super) fn added(
    index: &mut Index,
    Reason { kind, name, .. }: &Reason,
    now: Option<&Entry<AddedObject>>,
) -> Requests {
    let before = index.added.get_mut(&**kind).and_then(|all| put(all, name, now));
    let mut requests = Requests::default();
    if edited(before.as_ref(), now) {
        requests.add_all(&[Actor::Seed, Actor::Configuration]);
        requests.add(Actor::Source, [source_key(kind, name)]);
    }
    requests
}

pub(super) fn installation(
    index: &mut Index,
    Reason { name, .. }: &Reason,
    now: Option<&Entry<Installation>>,
) -> Requests {
    let before = index.installations.set(name, now.cloned());
    let mut requests = Requests::default();
    // A gate's check of the watch gives it a new version, and nothing else.
    let [was, is] = [before.as_ref(), now].map(|entry| {
        entry.map(|entry| {
            (edits(entry), entry.as_ref().map(|it| (&it.metadata.deletion_timestamp, &it.spec, &it.status)))
        })
    });
    if was == is {
        return requests;
    }
    requests.add(Actor::Seed, before.iter().chain(now).filter_map(Installations::seed_of).cloned());
    let reasons = before.iter().chain(now).flatten().flat_map(|it| &it.spec.reasons);
    for reason in reasons {
        match (&*reason.kind, &reason.namespace) {
            (Baseline::KIND, _) => requests[Actor::Configuration].named.insert(reason.name.clone()),
            (DemandRule::KIND, _) => requests[Actor::DemandRule].named.insert(reason.name.clone()),
            (Assigned::KIND, Some(namespace)) => {
                requests[Actor::Assignment].named.insert(sower_plan::placing::key(namespace, &reason.name))
            }
            (kind, _) => {
                index.added.contains_key(kind)
                    && requests[Actor::Source].named.insert(source_key(kind, &reason.name))
            }
        };
    }
    let [said, says] = [before.as_ref(), now].map(|entry| {
        entry?.as_ref().ok().map(|installation| (installation.verdict(), &installation.spec.reasons))
    });
    // To a consumer, one that has just been made is as pending as one that is still to be.
    let is_changed = said != says && !(before.is_none() && says.as_ref().is_some_and(|it| it.0.is_none()));
    for spec in before.iter().chain(now).flatten().map(|it| &it.spec) {
        let registrations: Vec<_> = spec.extensions.iter().map(|it| &*it.registration).collect();
        requests
            .add(Actor::Registration, registrations.iter().map(|registration| (*registration).to_owned()));
        requests.add(Actor::Consumer, spec.consumer.iter().map(consumer_key));
        requests.add(Actor::ModuleSet, spec.module.iter().map(|module| module.set.clone()));
        requests.add(Actor::ModuleTemplate, spec.as_module().map(|module| module.template.clone()));
        // A Package's gate may be waiting for it, or the Package keeping a revision for it.
        requests
            .add(Actor::Package, spec.releases().map(|it| it.package.clone()).filter(|it| !it.is_empty()));
        requests.add(
            Actor::Seed,
            spec.guest.clone().filter(|guest| index.seed(guest).is_some_and(|it| it.is_leaving())),
        );
        // So may the gates of its dependents.
        requests.add(Actor::Package, index.installations.waiting_for(&spec.seed_name, &spec.name));
        // A Seed that is leaving keeps its places until its add-ons may go.
        requests[Actor::Placement].all |= index.seed(spec.subject()).is_none_or(|it| it.is_leaving());
        // A bucket that is being deleted waits for its entries' objects.
        let consumer = spec
            .consumer
            .as_ref()
            .and_then(|id| index.consumers.get(id))
            .filter(|_| now.is_none() || before.is_none());
        if let Some(bucket) = consumer.into_iter().flatten().find_map(|entry| entry.bucket()) {
            requests.add(Actor::Seed, index.installations.of(&bucket).map(|it| it.spec.seed_name.clone()));
        }
        if let Some(Ok(seed)) =
            index.seeds.get(&spec.seed_name).filter(|_| is_changed && !registrations.is_empty())
        {
            let dependents = OnDemand::dependents(seed, &registrations, &*index);
            requests.add(Actor::Consumer, dependents.into_iter().map(|(id, _)| consumer_key(id)));
        }
    }
    requests
}
