//! Whom a change to a Repository, a Package, a revision or a Secret concerns.

use std::{collections::BTreeSet, sync::Arc};

use kube::ResourceExt;
use sower_plan::{Entry, Has, Index, PackageInfo, RevisionInfo, Secrets, StoreExt, overrides};
use sower_proto::{ObjectMeta, Reason, Repository, Seed};

use super::{edited, put};
use crate::{
    authority,
    requests::{Actor, Requests},
};

pub(in crate::cache) fn repository(
    index: &mut Index,
    Reason { name, .. }: &Reason,
    now: Option<&Entry<Repository>>,
) -> Requests {
    let (before, mut requests) = (put(&mut index.repositories, name, now), Requests::default());
    requests.add(Actor::Repository, edited(before.as_ref(), now).then(|| name.clone()));
    // A request that has found no new commit concerns no Package.
    let [had, has] = [before.as_ref(), now].map(|entry| {
        let repository = entry?.as_ref().ok()?;
        Some((
            repository.commit(),
            repository.is_in_transition(),
            sower_proto::Reported::verdict(&**repository),
        ))
    });
    if had != has {
        let readers =
            index.packages.readable_by_key().filter(|(_, package)| package.repositories.contains(name));
        requests.add(Actor::Package, readers.map(|(name, _)| name.clone()));
    }
    requests
}

pub(in crate::cache) fn package(
    index: &mut Index,
    Reason { name, .. }: &Reason,
    now: Option<&Entry<PackageInfo>>,
) -> Requests {
    let (before, mut requests) = (put(&mut index.packages, name, now), Requests::default());
    if before.as_ref() == now {
        return requests;
    }
    if !matches!((&before, now), (Some(Ok(before)), Some(Ok(now))) if before.plans_like(now)) {
        requests.add_users_of(name, &*index);
    }
    // One that is being deleted may have waited for this one's rollout to end.
    let deleting = index.packages.iter().filter(|(_, entry)| entry.iter().any(|it| it.is_deleting()));
    requests.add(Actor::Package, deleting.map(|(name, _)| name.clone()).chain([name.to_owned()]));
    requests
}

impl Requests {
    /// Adds those whom it concerns that `package` has other releases, or none.
    fn add_users_of(&mut self, package: &str, index: &Index) {
        self.add_all(&[Actor::Seed, Actor::Configuration, Actor::Assignment]);
        let all = index.registrations.readable().map(|it| &it.registration);
        let users: Vec<_> = all
            .filter(|registration| registration.spec.install.iter().any(|install| install.package == package))
            .collect();
        self.add(Actor::Registration, users.iter().map(|it| it.name_any()));
        self.add_consumers_of(&users, index);
        for template in index.templates.readable().filter(|template| template.spec.install.package == package)
        {
            self.add(Actor::ModuleTemplate, [template.name_any()]);
            self.add(Actor::ModuleSet, index.sets.asking_for(&template.spec.module).cloned());
        }
    }
}

pub(in crate::cache) fn revision(
    index: &mut Index,
    Reason { name, .. }: &Reason,
    now: Option<&Entry<RevisionInfo>>,
) -> Requests {
    let before = put(&mut index.revisions, name, now);
    let mut requests = Requests::default();
    if before.as_ref() != now {
        let is_current = |package: &Entry<PackageInfo>| {
            package.iter().any(|package| package.revision.as_deref() == Ok(name))
        };
        if let Some((package, _)) = index.packages.iter().find(|(_, package)| is_current(package)) {
            requests.add_users_of(package, &*index);
        }
        let is_pinned = |seed: &&Arc<Seed>| {
            seed.spec.overrides.iter().any(|override_| override_.revision.as_deref() == Some(name))
        };
        let pinned = index.seeds.with(&Has::Overrides).filter(is_pinned);
        requests.add(
            Actor::Seed,
            pinned.flat_map(|seed| seed.spec.hosted_on.clone().into_iter().chain([seed.name_any()])),
        );
        requests.add(Actor::Package, before.iter().chain(now).flatten().map(|it| it.package.clone()));
    }
    requests
}

pub(in crate::cache) fn secret(
    index: &mut Index,
    Reason { name, .. }: &Reason,
    now: Option<&Entry<ObjectMeta>>,
) -> Requests {
    let (before, mut requests) = (index.secrets.get_or_insert_default().set(name, now), Requests::default());
    if before.as_ref() == now {
        return requests;
    }
    let index = &*index;
    requests.add(Actor::Seed, index.seeds.with(&Has::Kubeconfig(name.clone())).map(|seed| seed.name_any()));
    (requests[Actor::Listener].all, requests[Actor::MeshCertificate].all) =
        (name == authority::LISTENER, name == authority::MESH);
    let has_finalizer = now.is_some_and(|entry| entry.as_ref().is_ok_and(|it| it.finalizers.is_some()));
    if has_finalizer || !requests[Actor::Seed].is_empty() {
        requests.add(Actor::Secret, [name.clone()]);
    }

    let polling = index
        .repositories
        .readable_by_key()
        .filter(|(_, it)| it.spec.secret_names().any(|used| used == name));
    requests.add(Actor::Repository, polling.map(|(name, _)| name.clone()));
    requests.add(Actor::Package, now.into_iter().flatten().filter_map(|it| Secrets::chunk_of(it)).cloned());
    let may_read = |revision: &RevisionInfo| {
        revision
            .secret_names()
            .any(|used| used.split_once("${seed.").map_or(used == name, |(start, _)| name.starts_with(start)))
    };
    let current = index
        .packages
        .readable()
        .filter_map(|package| index.revisions.get(package.revision.as_ref().ok()?))
        .flatten();
    let pinned = index.seeds.with(&Has::Overrides).flat_map(|seed| overrides::revisions(seed, index));
    let readers: BTreeSet<_> =
        current.chain(pinned).filter(|revision| may_read(revision)).map(|it| &it.package).collect();
    for package in readers
        .into_iter()
        .chain(before.iter().chain(now).flatten().filter_map(|metadata| Secrets::package_of(metadata)))
    {
        requests.add(Actor::Package, [package.clone()]);
        requests.add_users_of(package, index);
    }
    requests
}
