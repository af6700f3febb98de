//! Registrations as a source of wants, and the consumers that call for them.
//!
//! ```text
//! Seed, Shoots, buckets, entries ──require──> kind/type ──provided by──> Registrations ──> extensions
//!                                                 └──with an apiVersion──> one object for each requirement
//! ```

mod catalog;
mod explain;
pub(crate) mod objects;
mod requirement;
pub(crate) mod status;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, sync::Arc};

use sower_proto::{
    ConditionReason, Extension, Installation, MetaExt, Need, Policy, Reason, Registration, Seed, digest,
    names, reconciling,
};

use self::{
    catalog::{Catalog, OfferState},
    requirement::Requirement,
};
pub use crate::index::{
    consumers::{Consumer, Consumers},
    registration::RegistrationInfo,
};
use crate::{
    Answer, Entry, Index, Source, Wants, baseline::broken_selector, index::consumers::ConsumerSpec,
    store::StoreExt, verdicts,
};

/// An extension runs on the seeds where something needs it.
pub struct OnDemand;

impl Source for OnDemand {
    fn kinds(&self) -> &[&str] {
        &[Reason::REGISTRATION, Consumer::SHOOT, Consumer::BUCKET, Consumer::ENTRY]
    }

    fn may_want(
        &self,
        of: &Reason,
        unwanted: &sower_proto::InstallationSpec,
        _: &Seed,
        index: &Index,
    ) -> bool {
        let found = index.registrations.get(&of.name).filter(|_| of.kind == Reason::REGISTRATION);
        let mut installs = found
            .into_iter()
            .flatten()
            .filter(|it| !it.is_deleting())
            .flat_map(|it| &it.registration.spec.install);
        unwanted.guest.is_none() && installs.any(|install| unwanted.package() == Some(&install.package))
    }

    fn answers(&self, seed: &Seed, index: &Index) -> Vec<(Reason, Answer)> {
        SeedDemand::of(&Catalog::new(seed, index)).answers
    }

    fn packages(&self, seed: &Seed, index: &Index) -> Vec<String> {
        let selecting = index.registrations.readable().filter(|info| info.selects(seed) != Ok(false));
        selecting
            .flat_map(|info| &info.registration.spec.install)
            .map(|install| install.package.clone())
            .collect()
    }

    fn rationales(&self, seed: &Seed, index: &Index, _: jiff::Timestamp) -> Vec<crate::Rationale> {
        explain::all(seed, index)
    }

    fn outlasts_seeds(&self) -> bool {
        true
    }
}

impl OnDemand {
    /// The consumers on `seed` that one of `registrations` serves.
    pub fn dependents<'a>(
        seed: &'a Seed,
        registrations: &[&str],
        index: &'a Index,
    ) -> Vec<(&'a Reason, &'a Arc<Consumer>)> {
        let catalog = Catalog::new(seed, index);
        let serves = |requirement: &Requirement| {
            let mut offers = catalog.offers(&requirement.need).iter();
            !requirement.doubtful
                && offers.any(|offer| {
                    offer.state == OfferState::Serves && registrations.contains(&offer.by.name())
                })
        };
        let here = index.consumers.on(catalog.seed_name());
        let here = here.filter_map(|id| Some((id, index.consumers.get(id)?.as_ref().ok()?)));
        here.filter(|(id, consumer)| catalog.hosts(id, consumer) && !consumer.is_deleting())
            .filter(|(id, consumer)| {
                catalog.requirements(id, consumer).is_ok_and(|all| all.iter().any(serves))
            })
            .collect()
    }

    /// Whether a change to `registration` can matter to `consumer`.
    pub fn concerns(registration: &Registration, consumer: &Consumer, index: &Index) -> bool {
        registration.spec.resources.iter().any(|resource| {
            let provided = &resource.provided.need;
            let ConsumerSpec::Shoot { requires, .. } = &consumer.spec_of_kind else {
                return [Consumer::BUCKET, Consumer::ENTRY].contains(&&*provided.kind);
            };
            let seed = consumer.seed.as_ref().and_then(|seed| index.seeds.read(seed));
            let of_seed = seed.iter().flat_map(|seed| &seed.spec.shoots_require);
            requires.iter().map(|it| &it.need).chain(of_seed).any(|need| need.is(provided))
                || resource
                    .auto_enable
                    .iter()
                    .any(|selector| selector.matches(consumer.metadata.labels.as_ref()) != Ok(false))
        })
    }

    /// For the object of a consumer that has left its seed or is no longer granted there: the value of
    /// the annotation that lets it go. The value fits only this state of both, so it cannot be used twice.
    pub fn confirmation(object: &Installation, index: &Index) -> Option<String> {
        let id = object.spec.consumer.as_ref().filter(|_| object.spec.is_wanted())?;
        let seed = index.seeds.read(&object.spec.seed_name)?;
        let consumer = index.consumers.get(id)?.as_ref().ok()?;
        (!Catalog::new(seed, index).hosts(id, consumer)).then(|| confirmation(object, consumer))
    }
}

fn confirmation(object: &Installation, consumer: &Consumer) -> String {
    let [ours, theirs] = [&object.metadata, &consumer.metadata].map(|it| it.generation.unwrap_or_default());
    format!("{ours}/{theirs}")
}

impl Catalog<'_> {
    /// Whether this is the seed that `consumer` should be on.
    fn hosts(&self, id: &Reason, consumer: &Consumer) -> bool {
        consumer.seed.as_deref() == Some(self.seed_name()) && self.grants(id.namespace.as_ref())
    }
}

/// Why a Registration is wanted on a seed that it selects, in the first three cases, or why it is not.
enum Demand<'a> {
    Required(&'a Need),
    Always,
    HasShoots,
    /// That is required, but another Registration is its primary.
    Outranked(&'a Need),
    Deleting,
    SeedLeaving,
    NoShoots,
    None,
}

/// The demand on one seed, and the answers that follow.
#[derive(Default)]
struct SeedDemand {
    /// Folded, as are the next.
    demanded: BTreeSet<Need>,
    doubted: BTreeSet<Need>,
    /// A Registration could not be read, and might have any consumer require anything.
    is_partial: bool,
    consumers: Vec<Reason>,
    answers: Vec<(Reason, Answer)>,
}

impl SeedDemand {
    fn of(catalog: &Catalog<'_>) -> Self {
        let (&Catalog { seed, index, .. }, name) = (catalog, catalog.seed_name());
        let (mut seed_demand, own) = (Self::default(), Reason::new("Seed", name));
        for need in seed.spec.requires.iter().filter(|_| !seed.is_leaving()) {
            seed_demand.demanded.insert(need.folded());
            seed_demand
                .answers
                .extend(catalog.providers(need).err().map(|why| (own.clone(), Answer::Problem(why))));
        }
        let with_objects = index.installations.on(name).readable().filter_map(|it| it.spec.consumer.as_ref());
        for id in index.consumers.on(name).chain(with_objects).collect::<BTreeSet<_>>() {
            index.consumers.get(id).into_iter().for_each(|entry| seed_demand.consumer(catalog, id, entry));
        }
        match (seed.is_leaving(), &*seed_demand.consumers) {
            (true, []) => return seed_demand,
            (true, [first, others @ ..]) => {
                let others =
                    if others.is_empty() { String::new() } else { format!(", with {} more", others.len()) };
                let message = format!("{first} is still on it{others}; delete or move what is");
                seed_demand.answers.push((own, Answer::Problem(reconciling!(InUse, "{message}"))));
            }
            (false, _) => {}
        }
        for (name, entry) in &index.registrations {
            let answer = entry
                .as_ref()
                .map_or(Some(Answer::Keep), |registration| seed_demand.registration(catalog, registration));
            seed_demand
                .answers
                .extend(answer.map(|answer| (Reason::new(Reason::REGISTRATION, name), answer)));
        }
        seed_demand
    }

    fn consumer(&mut self, catalog: &Catalog<'_>, id: &Reason, entry: &Entry<Consumer>) {
        let (index, seed) = (catalog.index, catalog.seed_name());
        let objects = index.installations.of(id).filter(|installation| installation.spec.seed_name == seed);
        let objects: Vec<_> = objects.filter(|it| it.spec.is_wanted()).collect();
        let counts = !objects.is_empty() || Consumer::seeds(entry).contains(seed);
        let mut answer = |answer| self.answers.push((id.clone(), answer));
        let is_granted = catalog.grants(id.namespace.as_ref());
        if !is_granted && entry.as_ref().is_ok_and(|consumer| consumer.seed.as_deref() == Some(seed)) {
            answer(Answer::Problem(catalog::not_granted(id, seed)));
        }
        if !counts || (!is_granted && objects.is_empty()) {
            return;
        }
        self.consumers.push(id.clone());
        let consumer = match entry {
            Ok(consumer) => consumer,
            Err(unreadable) => {
                self.doubted.extend(catalog.possible_needs(id, &unreadable.needs));
                // A deletion says enough, whatever the spec does.
                if !unreadable.metadata.is_deleting() {
                    answer(Answer::Keep);
                }
                return;
            }
        };
        // One that cannot be read may have had an `autoEnable`.
        let is_partial = index.registrations.values().any(Result::is_err);
        let requirements = catalog.requirements(id, consumer);
        self.is_partial |= is_partial;
        if requirements.as_ref().is_err_and(|why| why.reason == ConditionReason::Undecodable) {
            self.doubted.extend(catalog.possible_needs(id, &[]));
        }
        for Requirement { need, doubtful, .. } in requirements.iter().flatten() {
            // One that has lost its grant keeps what it has, and gets no more.
            (if *doubtful || !is_granted { &mut self.doubted } else { &mut self.demanded })
                .insert(need.folded());
        }
        match requirements {
            // Deleting a bucket's object deletes the backups of its entries.
            _ if consumer.is_deleting() && objects::entry_with_object(id, index).is_some() => {
                answer(Answer::Keep);
            }
            _ if consumer.is_deleting() => {}
            _ if !catalog.hosts(id, consumer) => {
                let confirmed = |installation: &Installation| {
                    names::annotation(&installation.metadata, names::LEFT_ANNOTATION)
                        == Some(&confirmation(installation, consumer))
                };
                let keeps = objects
                    .iter()
                    .filter(|installation| !confirmed(installation))
                    .map(|it| it.spec.object_name())
                    .collect();
                answer(Answer::Known(Wants { keeps, ..Wants::default() }));
            }
            Err(why) => answer(Answer::Unknown(why)),
            Ok(requirements) => {
                let (mut wants, problems) = objects::wanted(catalog, id, &requirements, &objects);
                problems.into_iter().map(Answer::Problem).for_each(&mut answer);
                // Without its finalizer, it could vanish before its objects do.
                let has_finalizer = consumer.metadata.has_finalizer();
                wants.objects.retain(|_| has_finalizer);
                answer(Answer::Known(wants));
                if is_partial || !has_finalizer {
                    answer(Answer::Keep);
                }
            }
        }
    }

    /// Both the answer of `info` and its rationale follow from this.
    fn demand<'a>(&self, catalog: &Catalog<'_>, info: &'a RegistrationInfo) -> Demand<'a> {
        let spec = &info.registration.spec;
        let mut demanded = spec
            .resources
            .iter()
            .map(|it| &it.provided.need)
            .filter(|need| self.demanded.contains(&need.folded()));
        let is_outranked = |need: &Need| {
            catalog
                .offers(need)
                .iter()
                .any(|offer| offer.by.name() == info.name() && offer.state == OfferState::Outranked)
        };
        let has_shoots = self.consumers.iter().any(|reason| reason.kind == Consumer::SHOOT);
        match spec.policy {
            _ if let Some(need) = demanded.clone().find(|need| !is_outranked(need)) => Demand::Required(need),
            _ if info.is_deleting() => Demand::Deleting,
            Policy::Always if !catalog.seed.is_leaving() => Demand::Always,
            Policy::AlwaysExceptNoShoots if has_shoots => Demand::HasShoots,
            _ if let Some(need) = demanded.next() => Demand::Outranked(need),
            Policy::Always => Demand::SeedLeaving,
            Policy::AlwaysExceptNoShoots => Demand::NoShoots,
            Policy::OnDemand => Demand::None,
        }
    }

    fn registration(&self, catalog: &Catalog<'_>, info: &RegistrationInfo) -> Option<Answer> {
        let (seed, Registration { metadata, spec, .. }) = (catalog.seed, &info.registration);
        let demand = self.demand(catalog, info);
        let is_doubted =
            spec.resources.iter().any(|resource| self.doubted.contains(&resource.provided.need.folded()));
        // Which of two primaries is the older can change, as when a hub is rebuilt. That removes nothing.
        let keeps = self.is_partial || is_doubted || matches!(demand, Demand::Outranked(_));
        Some(match info.selects(seed) {
            Ok(false) => return None,
            _ if !matches!(demand, Demand::Required(_) | Demand::Always | Demand::HasShoots) => {
                return keeps.then_some(Answer::Keep);
            }
            Err(why) => Answer::Unknown(broken_selector(&why)),
            Ok(true) if info.is_deleting() => Answer::Keep,
            Ok(true) if !metadata.has_finalizer() => Answer::Unknown(verdicts::waiting_for_finalizer()),
            Ok(true) => {
                let extension = Extension {
                    registration: info.name().to_owned(),
                    resources: spec.resources.iter().map(|it| it.provided.clone()).collect(),
                    hash: digest(&(&seed.spec, &info.spec_digest)),
                };
                Answer::Known(Wants {
                    extension: Some(extension),
                    ..Wants::new(spec.install.iter().cloned().collect())
                })
            }
        })
    }
}
