//! Records on the seed for which the hub has no Installation, as after a restore. None goes unconfirmed.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use sower_deliver::{Failure, Stray};
use sower_plan::{Plan, Store, StoreExt};
use sower_proto::{
    Installation, InstallationSpec, Orphan, Release, Seed,
    condition::Verdict,
    names::{self, KEEP_ORPHANS_ANNOTATION, REMOVE_ORPHANS_ANNOTATION},
    stalled,
};

use super::context::Context;
use crate::{
    controllers::seed::new_installation::new_installation,
    protocol::{Execute, Place},
};

/// How many a status names.
const MOST: usize = 50;

/// What the last look at the records found.
#[derive(Default)]
pub(super) struct Orphans {
    /// The names of the Installations at that time. `None` if it is due.
    known: Option<BTreeSet<String>>,
    /// By the name that its Installation would have.
    strays: BTreeMap<String, Stray>,
}

impl Orphans {
    pub(super) fn forget(&mut self) {
        self.known = None;
    }

    /// Lists the records again if an Installation has gone since they last were.
    pub(super) async fn look(
        &mut self,
        executor: &dyn Execute,
        seed: &str,
        present: &Store<Installation>,
    ) -> Result<(), Failure> {
        if self.known.as_ref().is_none_or(|known| known.iter().any(|name| !present.contains_key(name))) {
            let places: Vec<_> = present
                .readable()
                .map(|installation| (installation.spec.namespace.clone(), installation.spec.name.clone()))
                .collect();
            let strays = executor.strays(places).await?.into_iter().filter(Stray::is_sound);
            self.strays = strays
                .map(|stray| (names::installation(seed, &stray.namespace, &stray.name), stray))
                .collect();
        }
        self.known = Some(present.keys().cloned().collect());
        self.strays.retain(|name, _| !present.contains_key(name));
        Ok(())
    }

    pub(super) fn places(&self) -> impl Iterator<Item = Place> {
        self.strays.values().map(|stray| (stray.namespace.clone(), stray.name.clone()))
    }

    /// Whether it is known that there are none.
    pub(super) fn are_none(&self) -> bool {
        self.known.is_some() && self.strays.is_empty()
    }

    /// Those that a status names, if they are known.
    pub(super) fn listed(&self) -> Option<Vec<Orphan>> {
        let mut needed = BTreeSet::new();
        let mut open: Vec<_> = self.strays.values().filter(|it| it.is_object).collect();
        while let Some(next) = open.pop() {
            if needed.insert(&next.token) {
                open.extend(self.strays.values().filter(|stray| next.depends_on.contains(&stray.name)));
            }
        }
        let orphan = |Stray { name, namespace, token, .. }: &Stray| Orphan {
            name: name.clone(),
            namespace: namespace.clone(),
            token: token.clone(),
            stays: needed.contains(token),
        };
        // The objects come last: once they are let go of, nothing shows what they need.
        let mut all: Vec<_> = self.strays.values().map(orphan).collect();
        all.sort_by_key(|orphan| {
            self.strays.values().any(|stray| stray.token == orphan.token && stray.is_object)
        });
        all.truncate(MOST);
        self.known.as_ref().map(|_| all)
    }

    /// Acts on those that someone has confirmed. One that is to go gets an Installation without reasons, and so goes
    /// like any other.
    pub(super) async fn resolve(
        &mut self,
        ctx: &Context,
        executor: &dyn Execute,
        seed: &Seed,
        plan: &Plan,
    ) -> anyhow::Result<()> {
        let is_in = |key, stray: &Stray| {
            names::annotation(&seed.metadata, key)
                .is_some_and(|all| all.split(',').any(|token| token == stray.token))
        };
        for (name, stray) in self.strays.clone() {
            if is_in(KEEP_ORPHANS_ANNOTATION, &stray) {
                executor.keep_stray((stray.namespace, stray.name)).await?;
            } else if is_in(REMOVE_ORPHANS_ANNOTATION, &stray)
                && plan.is_sure()
                && !plan.installations.contains_key(&name)
            {
                let mut installation = new_installation(InstallationSpec {
                    seed_name: seed.name_any(),
                    name: stray.name,
                    namespace: stray.namespace,
                    release: Some(Release { depends_on: stray.depends_on, ..Release::default() }),
                    ..InstallationSpec::default()
                });
                installation.annotations_mut().insert(names::CONFIRMED_ANNOTATION.to_owned(), stray.token);
                ctx.hub.create(&installation).await?;
            } else {
                continue;
            }
            self.strays.remove(&name);
        }
        Ok(())
    }
}

/// What a Seed with `orphans` says.
pub(super) fn verdict(seed: &Seed, orphans: &[Orphan]) -> Option<Verdict> {
    let first = orphans.first().filter(|_| !seed.is_leaving() && !seed.is_ejected())?;
    let name = seed.name_any();
    let others = if orphans.len() > 1 { " and more (see status.orphans)" } else { "" };
    let message = format!(
        "the cluster has {} in {}{others}, which this hub does not know, as after a restore; apply what the hub lacks, or \
         run `sower confirm --seed {name} --uninstall` to remove that, or with --keep-orphans to leave it",
        first.name, first.namespace,
    );
    Some(stalled!(Orphans, "{message}"))
}
