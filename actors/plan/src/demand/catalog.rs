//! Who provides what on one seed.

use std::collections::BTreeMap;

use sower_proto::{MetaExt, Need, Reason, Resource, Seed, condition::Verdict, names, stalled};

use crate::{Consumer, Index, index::registration::RegistrationInfo, store::StoreExt};

/// One resource of one Registration.
#[derive(Clone, Copy)]
pub(crate) struct Offer<'a> {
    pub(crate) by: &'a RegistrationInfo,
    pub(crate) resource: &'a Resource,
    pub(crate) state: OfferState,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OfferState {
    Serves,
    /// Another Registration is the primary.
    Outranked,
    NotSelected,
    BrokenSelector,
}

pub(crate) struct Catalog<'a> {
    pub(crate) seed: &'a Seed,
    pub(crate) index: &'a Index,
    /// By folded need. The primary that serves comes first.
    offers: BTreeMap<Need, Vec<Offer<'a>>>,
    /// The resources with `autoEnable`, of any Registration.
    pub(crate) automatic: Vec<&'a Resource>,
}

impl<'a> Catalog<'a> {
    pub(crate) fn new(seed: &'a Seed, index: &'a Index) -> Self {
        let (mut offers, mut automatic) = (BTreeMap::<_, Vec<Offer<'_>>>::new(), Vec::new());
        for by in index.registrations.readable() {
            let state = match by.selects(seed) {
                Ok(true) => OfferState::Serves,
                Ok(false) => OfferState::NotSelected,
                Err(_) => OfferState::BrokenSelector,
            };
            for resource in &by.registration.spec.resources {
                automatic.extend(resource.auto_enable.as_ref().map(|_| resource));
                let same = offers.entry(resource.provided.need.folded()).or_default();
                if same.last().is_none_or(|last| last.by.name() != by.name()) {
                    same.push(Offer { by, resource, state });
                }
            }
        }
        for same in offers.values_mut() {
            same.sort_by_key(|offer| (!offer.resource.provided.primary, offer.by.rank()));
            let primaries = same.iter_mut().filter(|it| it.resource.provided.primary);
            // One whose selector is broken may be the primary, and no other takes its place meanwhile.
            let rivals = primaries.filter(|offer| offer.state != OfferState::NotSelected).skip(1);
            rivals.for_each(|offer| offer.state = OfferState::Outranked);
        }
        Self { seed, index, offers, automatic }
    }

    pub(crate) fn seed_name(&self) -> &'a str {
        self.seed.metadata.name()
    }

    pub(crate) fn offers(&self, need: &Need) -> &[Offer<'a>] {
        self.offers.get(&need.folded()).map(Vec::as_slice).unwrap_or_default()
    }

    /// The Registrations that serve `need` here, or why it goes unserved.
    pub(crate) fn providers(&self, need: &Need) -> Result<Vec<Offer<'a>>, Verdict> {
        let (offers, seed) = (self.offers(need), self.seed_name());
        if let Some(broken) = offers.iter().find(|offer| offer.state == OfferState::BrokenSelector) {
            let message = format!("{need}: the seedSelector of Registration {} is broken", broken.by.name());
            return Err(stalled!(InvalidSelector, "{message}"));
        }
        // One that is being deleted serves only where it still is.
        let is_here = |name| {
            self.index.installations.on(seed).readable().any(|installation| installation.spec.is_for(name))
        };
        let serves = |offer: &&Offer<'a>| {
            offer.state == OfferState::Serves && (!offer.by.is_deleting() || is_here(offer.by.name()))
        };
        let serving: Vec<_> = offers.iter().filter(serves).copied().collect();
        let why = match offers.first() {
            _ if !serving.is_empty() => return Ok(serving),
            None => format!("no Registration provides {need}; correct the kind and type, or register it"),
            Some(Offer { by, .. }) if by.is_deleting() => {
                format!("{need} is provided only by Registration {}, which is being deleted", by.name())
            }
            Some(Offer { by, .. }) => {
                format!("Registration {} provides {need}, but not on Seed {seed}", by.name())
            }
        };
        Err(stalled!(NoProvider, "{why}"))
    }

    /// All that a consumer which cannot be read may require, folded. A Shoot has `listed` some.
    pub(crate) fn possible_needs(&self, id: &Reason, listed: &[Need]) -> Vec<Need> {
        if id.kind != Consumer::SHOOT {
            return self.offers.keys().filter(|need| need.kind == id.kind).cloned().collect();
        }
        let automatic = self.automatic.iter().map(|it| &it.provided.need);
        listed.iter().chain(&self.seed.spec.shoots_require).chain(automatic).map(Need::folded).collect()
    }

    /// Whether the seed takes consumers from the hub's `namespace`.
    pub(crate) fn grants(&self, namespace: Option<&String>) -> bool {
        namespace.is_none_or(|namespace| {
            names::grants(&self.seed.spec.shoots_from, &self.index.namespace, namespace)
        })
    }
}

pub(crate) fn not_granted(id: &Reason, seed: &str) -> Verdict {
    let namespace = id.namespace.as_deref().unwrap_or_default();
    let message =
        format!("Seed {seed} takes nothing from namespace {namespace}; have that added to its shootsFrom");
    stalled!(NotGranted, "{message}")
}
