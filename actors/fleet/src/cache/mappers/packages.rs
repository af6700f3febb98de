//! Whom a change to a Repository, a Package, a revision or a Secret concerns.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use kube::ResourceExt;
use sower_plan::{Entry, Has, Index, PackageInfo, RevisionInfo, Secrets, StoreExt, overrides};
use sower_proto::{Inputs, ObjectMeta, Reason, Repository, Seed};

use super::{edited, put};
use crate::{
    authority,
    requests::{Actor, Requests, consumer_key},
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
    /// Adds those whom it concerns that `seed` has other releases, on itself or on a host.
    fn add_planned_for(&mut self, seed: &str, index: &Index) {
        let host = index.seed(seed).and_then(|seed| seed.spec.hosted_on.as_deref());
        self.add(
            Actor::Seed,
            index.installations.hosts_of(seed).map(String::as_str).chain(host).chain([seed]),
        );
        self.add_all(&[Actor::Configuration, Actor::Assignment, Actor::Registration, Actor::ModuleTemplate]);
        self.add(Actor::Consumer, index.consumers.on(seed).map(consumer_key));
        self.add(Actor::ModuleSet, index.sets.on(seed).map(|(name, _)| name));
    }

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
    let snapshots = || before.iter().chain(now).flatten().filter(|it| Secrets::package_of(it).is_some());
    let read = snapshots()
        .map(|snapshot| (Secrets::package_of(snapshot), Secrets::source_of(snapshot).map(|it| it.0)));
    for (of_package, secret) in read.chain([(None, Some(&**name))]) {
        let mut readers = secret.map(|secret| readers(secret, index)).unwrap_or_default();
        if let Some(package) = of_package {
            readers.retain(|reader, _| *reader == package);
            // An override may name any snapshot, and so may a release of a revision that is no longer in use.
            let is_named = |seed: &Arc<Seed>| {
                let inputs = seed.spec.overrides.iter().flat_map(|it| &it.inputs);
                inputs.flat_map(Inputs::snapshots).any(|snapshot| snapshot == name)
            };
            if readers.is_empty() || index.seeds.with(&Has::Overrides).any(is_named) {
                readers.insert(package, None);
            }
        }
        for (package, seeds) in readers {
            requests.add(Actor::Package, [package]);
            match seeds {
                Some(seeds) => {
                    let present = seeds.into_iter().filter(|seed| index.seeds.contains_key(*seed));
                    present.for_each(|seed| requests.add_planned_for(seed, index));
                }
                None => requests.add_users_of(package, index),
            }
        }
    }
    requests
}

/// The Packages that may read `secret`, each with the Seeds for which it does, or with `None` if that may be any.
fn readers<'a>(secret: &'a str, index: &'a Index) -> BTreeMap<&'a String, Option<BTreeSet<&'a str>>> {
    let current =
        index.packages.readable().filter_map(|package| index.revisions.read(package.revision.as_ref().ok()?));
    let pinned = index.seeds.with(&Has::Overrides).flat_map(|seed| overrides::revisions(seed, index));
    let mut readers = BTreeMap::new();
    for revision in current.chain(pinned) {
        for seed in revision.secret_names().filter_map(|written| reader(written, secret)) {
            let seeds = readers.entry(&revision.package).or_insert(Some(BTreeSet::new()));
            match (seeds, seed) {
                (Some(seeds), Reader::Seed(seed)) => drop(seeds.insert(seed)),
                (seeds, _) => *seeds = None,
            }
        }
    }
    readers
}

enum Reader<'a> {
    Any,
    Seed(&'a str),
}

/// For whom a name that is `written` with placeholders may come to `secret`.
fn reader<'a>(written: &str, secret: &'a str) -> Option<Reader<'a>> {
    let Some((start, rest)) = written.split_once("${seed.") else {
        return (written == secret).then_some(Reader::Any);
    };
    let own = secret.strip_prefix(start)?;
    match rest.strip_prefix("name}").filter(|end| !end.contains('$') && !start.contains('$')) {
        Some(end) => own.strip_suffix(end).map(Reader::Seed),
        None => own.ends_with(rest.rsplit('}').next()?).then_some(Reader::Any),
    }
}
