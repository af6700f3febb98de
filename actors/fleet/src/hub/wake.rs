//! Waking actors.

use kube::{ResourceExt, core::PartialObjectMeta};
use sower_plan::{Index, Secrets};
use sower_proto::{Inquiry, StrategyType};
use sower_runtime::{Cause, Change, Family, trace};

use super::{
    Hub, State,
    concern::{Actors, Wake},
    metadata,
    route::{Audience, News},
};
use crate::{Shared, added, consumer::key};

/// After so many deletes, the keys that wait for other replicas' shards are swept.
pub(crate) const SWEEP_AFTER: usize = 1000;

impl Audience for Shared {
    fn hub(&self) -> &Hub {
        &self.hub
    }

    fn scope(&self) -> (&str, &str) {
        (&self.settings.namespace, &self.settings.worker_name)
    }

    fn hear(&self, State { index, origins, deleted, .. }: &mut State, news: News) {
        match news {
            News::Changed { wake, origin, what, is_gone } => {
                send(self, index, *wake, || origins.cause(origin, what));
                *deleted += usize::from(is_gone);
                if *deleted >= SWEEP_AFTER {
                    *deleted = 0;
                    sweep(self, index);
                }
            }
            News::Read => {
                tracing::info!(seeds = index.seeds.len(), "read the hub");
                send(self, index, everyone(index), || Cause::observed("the hub was read"));
                self.membership.get().inspect(|it| it.look());
            }
            // These say when the hub cannot be read.
            News::Access(why) => {
                let mut wake = Wake::default();
                wake.configurations.named.extend(index.configurations.keys().cloned());
                wake.added.named.extend(added::keys(index));
                wake.registrations.named.extend(index.registrations.keys().cloned());
                send(self, index, wake, || Cause::observed(why));
            }
            News::Loss(kind) => {
                self.definitions.wake(kind, &Cause::untraced("its CRD may have been deleted"));
            }
            News::Inquiry(change) if self.is_unnamed() => inquiry(&self.inquiries, *change),
            News::Inquiry(_) => {}
        }
    }
}

fn inquiry(inquiries: &Family, change: Change<PartialObjectMeta<Inquiry>>) {
    match change {
        Change::Applied(inquiry) => {
            let (name, parent) = (inquiry.name_any(), inquiry.annotations().get(trace::TRACEPARENT));
            let (identity, parent) = (inquiry.uid().unwrap_or_default(), parent.map_or("", String::as_str));
            inquiries.wake(&name, &Cause::shared(format!("Inquiry {name} changed"), &identity, parent));
        }
        Change::Deleted(gone) => {
            let name = gone.name.unwrap_or_default();
            inquiries.retain_dormant(|key| key != name);
            if inquiries.stats(&name).is_some() {
                inquiries.wake(&name, &Cause::observed(format!("Inquiry {name} was deleted")));
            }
        }
        Change::Failed(error) => {
            tracing::warn!(kind = "Inquiry", %error, "a watch on the hub broke; it lists again");
        }
        Change::Synced => {}
    }
}

/// All who have anything to look after in `index`.
fn everyone(index: &Index) -> Wake {
    let Index { seeds, configurations, packages, revisions, installations, registrations, consumers, .. } =
        index;
    // `all` reaches the actors whose objects went while the index was being built anew.
    let everyone =
        |named: &mut dyn Iterator<Item = &String>| Actors { all: true, named: named.cloned().collect() };
    let secrets = || index.secrets.iter().flat_map(Secrets::all);
    let installed = installations.all().flat_map(|it| &it.spec.release).filter(|it| !it.package.is_empty());
    let owners: Vec<_> =
        index.strategies.keys().filter_map(|it| Some(StrategyType::split(it)?.0.to_owned())).collect();
    Wake {
        seeds: everyone(&mut seeds.keys().chain(installations.all().map(|it| &it.spec.seed_name))),
        packages: everyone(
            &mut packages
                .keys()
                .chain(revisions.values().flatten().map(|it| &it.package))
                .chain(installed.map(|it| &it.package))
                .chain(secrets().filter_map(|(_, it)| Secrets::package_of(it.as_ref().ok()?))),
        ),
        placements: everyone(&mut index.placements.keys()),
        strategies: everyone(&mut index.strategies.keys()),
        assignments: everyone(&mut index.assignments.keys().chain(&owners)),
        configurations: everyone(&mut configurations.keys()),
        added: Actors { all: true, named: added::keys(index).collect() },
        secrets: everyone(&mut secrets().map(|(name, _)| name)),
        templates: everyone(&mut index.templates.keys()),
        sets: everyone(&mut index.sets.all().keys()),
        watchers: everyone(&mut index.watchers.keys()),
        listener: Actors { all: true, ..Actors::default() },
        credentials: Actors { all: true, ..Actors::default() },
        registrations: everyone(&mut registrations.keys()),
        consumers: Actors { all: true, named: consumers.all().map(|(id, _)| key(id)).collect() },
    }
}

/// Wakes only what is this worker's.
fn send(shared: &Shared, index: &Index, mut wake: Wake, cause: impl FnOnce() -> Cause) {
    wake.seeds.named.retain(|name| {
        let serves = index.seeds.get(name).map_or(shared.is_unnamed(), |seed| shared.serves(metadata(seed)));
        // An actor that runs must learn that its Seed has gone, or gone to another worker.
        serves || shared.seeds.stats(name).is_some()
    });
    // They sum up seeds as Configurations do.
    wake.added.all |= wake.configurations.all;
    if !shared.is_unnamed() {
        wake = Wake {
            seeds: wake.seeds,
            listener: wake.listener,
            credentials: wake.credentials,
            ..Wake::default()
        };
    }
    let all = by_family(shared, wake);
    if all.iter().any(|(actors, _)| !actors.is_empty()) {
        let cause = cause();
        for (Actors { all, named }, family) in all {
            if all {
                family.enqueue_all(&cause);
            }
            for name in named {
                family.wake(&name, &cause);
            }
        }
    }
}

/// Forgets the keys that wait for another replica's shard, and that a fresh start would not wake.
fn sweep(shared: &Shared, index: &Index) {
    for (actors, family) in by_family(shared, everyone(index)) {
        family.retain_dormant(|key| actors.named.contains(key));
    }
}

fn by_family(shared: &Shared, wake: Wake) -> [(Actors, &Family); 15] {
    [
        (wake.seeds, &shared.seeds),
        (wake.packages, &shared.packages),
        (wake.configurations, &shared.configurations),
        (wake.added, &shared.added),
        (wake.secrets, &shared.secrets),
        (wake.templates, &shared.templates),
        (wake.sets, &shared.sets),
        (wake.watchers, &shared.watchers),
        (wake.listener, &shared.listener),
        (wake.credentials, &shared.credentials),
        (wake.registrations, &shared.registrations),
        (wake.consumers, &shared.consumers),
        (wake.placements, &shared.placements),
        (wake.assignments, &shared.assignments),
        (wake.strategies, &shared.strategies),
    ]
}
