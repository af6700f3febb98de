//! A plan from live reads. The index can lag, and nothing is removed on its word alone.

use std::{collections::BTreeSet, sync::Arc};

use kube::ResourceExt;
use sower_plan::{Consumer, Index, PackageInfo, Plan, RegistrationInfo, Store, planner, summary};
use sower_proto::{
    Configuration, Installation, InstallationSpec, ModuleSet, Package, Registration, Seed, Watcher, names,
};

use super::removal;
use crate::{
    Shared, definition,
    hub::{Hub, Stale, metadata},
};

pub(crate) struct SecondLook {
    plan: Plan,
    present: Store<Installation>,
}

impl SecondLook {
    /// It fails as stale if nothing may be removed from `seed` by this worker now.
    pub(crate) async fn take(shared: &Shared, seed: &str) -> anyhow::Result<Self> {
        let (hub, of_the_seed) = (&shared.hub, format!("spec.seedName={seed}"));
        let mut index = Index::new(&shared.settings.namespace);
        let (found, present, configurations, registrations) = futures::try_join!(
            hub.get::<Seed>(seed),
            hub.list::<Installation>(&of_the_seed),
            hub.list::<Configuration>(""),
            hub.list::<Registration>(""),
        )?;
        let may_remove = |it: &Arc<Seed>| {
            shared.serves(&it.metadata) && !it.orphans() && summary::paused(&it.metadata).is_none()
        };
        let found = found.and_then(Result::ok).filter(may_remove).ok_or(Stale)?;
        index.seeds.insert(seed.to_owned(), Ok(found.clone()));
        index.configurations = configurations;
        index.listener = hub.view(|cached| cached.listener.clone()).ok_or(Stale)?;
        let (sets, watchers) =
            futures::try_join!(hub.list::<ModuleSet>(&of_the_seed), hub.list::<Watcher>(""))?;
        index.watchers = watchers;
        if !sets.is_empty() {
            index.templates = hub.list("").await?;
        }
        for (name, set) in sets {
            index.sets.set(&name, Some(set));
        }
        for (name, entry) in registrations {
            index.registrations.insert(name, entry.map(|it| Arc::new(RegistrationInfo::from((*it).clone()))));
        }
        for (name, installation) in &present {
            index.installations.set(name, Some(installation.clone()));
        }
        if !index.registrations.is_empty() || present.values().flatten().any(|it| it.spec.consumer.is_some())
        {
            read_consumers(hub, seed, &mut index).await?;
        }
        for source in &hub.sources {
            index.added.insert(source.kind(), source.typed.list(hub).await?);
        }
        index.assignments = hub.list("").await?;
        if !index.assignments.is_empty() {
            index.placements = hub.list("").await?;
            read_guests(hub, seed, &mut index).await?;
        }
        index.seeds.extend(removal::namesakes(hub, &found).await?);
        for package in planner::packages(&found, &index) {
            let Some(entry) = hub.get::<Package>(&package).await? else { continue };
            let entry = entry.map(|package| Arc::new(PackageInfo::from(&*package)));
            // A revision never changes, so the index is right about any that it has.
            let revision = entry.as_ref().ok().and_then(|info| info.revision.clone().ok());
            let revision =
                revision.and_then(|it| hub.view(|cached| Some((cached.revisions.get(&it)?.clone(), it)))?);
            index.revisions.extend(revision.map(|(info, name)| (name, info)));
            index.packages.insert(package, entry);
        }
        let overrides = index.seeds.values().flatten().flat_map(|it| &it.spec.overrides);
        for name in overrides.filter_map(|it| it.revision.clone()) {
            index.revisions.extend(
                hub.view(|cached| cached.revisions.get(&name).cloned()).flatten().map(|it| (name, it)),
            );
        }
        if index.revisions.values().flatten().any(|it| it.secret_names().next().is_some()) {
            index.secrets = hub.view(|cached| cached.secrets.clone()).ok_or(Stale)?;
        }
        index.definitions = definition::confirm(shared).await?;
        Ok(Self { plan: planner::plan(&found, &index), present })
    }

    /// The Installation as it is now, if it is still unwanted and nothing holds it.
    pub(crate) fn confirm(&self, unwanted: &Installation) -> Result<Arc<Installation>, Stale> {
        let name = unwanted.name_any();
        let live = self.present.get(&name).cloned().and_then(Result::ok).ok_or(Stale)?;
        let agrees = self.plan.installations.get(&name).is_some_and(|planned| {
            planned.reasons.is_empty()
                && *planned == InstallationSpec { unwanted_since: None, ..live.spec.clone() }
        }) && !self.plan.holds.contains_key(&name);
        let same = live.metadata.uid == unwanted.metadata.uid && live.spec == unwanted.spec;
        if agrees && same && summary::paused(&live.metadata).is_none() { Ok(live) } else { Err(Stale) }
    }

    /// Whether another extension has taken its place, so that it may go while in use.
    pub(crate) fn is_replaced(&self, unwanted: &Installation) -> bool {
        self.plan.replaced.contains(&unwanted.name_any())
    }
}

/// Reads the Seeds that `host` has, those that it still has Installations for, and the hosts of all.
async fn read_guests(hub: &Hub, host: &str, index: &mut Index) -> anyhow::Result<()> {
    let mut guests = hub.list::<Seed>(&format!("spec.hostedOn={host}")).await?;
    guests.retain(|_, it| metadata(it).labels.iter().all(|it| !it.contains_key(names::COPY_LABEL)));
    let former: BTreeSet<_> = index
        .installations
        .all()
        .flat_map(|it| &it.spec.guest)
        .filter(|it| !guests.contains_key(*it))
        .cloned()
        .collect();
    for name in former {
        guests.extend(hub.get(&name).await?.map(|seed| (name, seed)));
    }
    index.seeds.extend(guests);
    let hosts: BTreeSet<_> =
        index.seeds.values().flatten().filter_map(|it| it.spec.hosted_on.clone()).collect();
    for name in hosts {
        if !index.seeds.contains_key(&name) {
            index.seeds.extend(hub.get(&name).await?.map(|seed| (name, seed)));
        }
    }
    Ok(())
}

/// Reads every consumer that the plan of `seed` looks at.
async fn read_consumers(hub: &Hub, seed: &str, index: &mut Index) -> anyhow::Result<()> {
    let mut found = Vec::new();
    for fields in [format!("spec.seedName={seed}"), format!("status.seedName={seed}")] {
        for kind in [Consumer::SHOOT, Consumer::BUCKET, Consumer::ENTRY] {
            found.extend(hub.list_consumers(kind, &fields).await?);
        }
    }
    let with_objects = index.installations.all().filter_map(|it| it.spec.consumer.clone());
    let mut missing: BTreeSet<_> = with_objects.collect();
    while !found.is_empty() || !missing.is_empty() {
        for (id, entry) in found.drain(..) {
            missing.extend(entry.iter().filter_map(|it| it.bucket()));
            if id.kind == Consumer::BUCKET && entry.as_ref().is_ok_and(|it| it.is_deleting()) {
                for (id, entry) in
                    hub.list_consumers(Consumer::ENTRY, &format!("spec.bucketName={}", id.name)).await?
                {
                    for (name, object) in
                        hub.list::<Installation>(&format!("spec.consumer.name={}", id.name)).await?
                    {
                        index.installations.set(&name, Some(object));
                    }
                    index.consumers.set(&id, Some(entry));
                }
            }
            index.consumers.set(&id, Some(entry));
        }
        for id in std::mem::take(&mut missing).into_iter().filter(|id| index.consumers.get(id).is_none()) {
            let namespace =
                id.namespace.as_ref().map(|it| format!(",metadata.namespace={it}")).unwrap_or_default();
            found.extend(
                hub.list_consumers(&id.kind, &format!("metadata.name={}{namespace}", id.name)).await?,
            );
        }
    }
    Ok(())
}
