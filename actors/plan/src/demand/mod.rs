//! Registrations as a source of wants, and the consumers that call for them.
//!
//! ```text
//! Seed, Shoots, buckets, entries ──require──> kind/type ──provided by──> Registrations ──> extensions
//!     the objects of DemandRules ──require──────┘ └──for a consumer, with an apiVersion──> one object for each
//! ```

mod catalog;
mod circles;
mod explain;
pub(crate) mod objects;
mod on_seed;
mod requirement;
pub(crate) mod rule_status;
mod rules;
#[cfg(test)]
mod rules_tests;
pub(crate) mod status;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use sower_proto::{DemandRule, Installation, MetaExt, Reason, Registration, Seed};

use self::{
    catalog::{Catalog, OfferState},
    on_seed::SeedDemand,
    requirement::Requirement,
};
pub use crate::index::{
    consumers::{Consumer, Consumers},
    registration::RegistrationInfo,
};
use crate::{Answer, Index, Source, index::consumers::ConsumerSpec, store::StoreExt};

/// An extension runs on the seeds where something needs it.
pub struct OnDemand;

impl Source for OnDemand {
    fn kinds(&self) -> &[&str] {
        &[Reason::REGISTRATION, Consumer::SHOOT, Consumer::BUCKET, Consumer::ENTRY, DemandRule::KIND]
    }

    fn may_want(
        &self,
        of: &Reason,
        unwanted: &sower_proto::InstallationSpec,
        _: &Seed,
        index: &Index,
    ) -> bool {
        let is_meant = |name: &String| of.is_rule() || (of.kind == Reason::REGISTRATION && of.name == *name);
        let may_name_it = |name: &String| match index.registrations.get(name) {
            Some(Err(unreadable)) if !unreadable.metadata.is_deleting() => is_meant(name),
            entry => entry.is_some() && of.is_rule(),
        };
        if unwanted.extensions.iter().any(|it| may_name_it(&it.registration)) {
            return true;
        }
        let found =
            index.registrations.readable_by_key().filter(|(name, it)| is_meant(name) && !it.is_deleting());
        let mut installs = found.flat_map(|(_, it)| &it.registration.spec.install);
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
