//! Why each Registration does or does not want its extension on a seed.

use sower_proto::{Install, Reason, Seed};

use super::{Catalog, Demand, OfferState, OnDemand, RegistrationInfo, SeedDemand};
use crate::{Index, Rationale, baseline, store::StoreExt};

pub(super) fn all(seed: &Seed, index: &Index) -> Vec<Rationale> {
    let catalog = Catalog::new(seed, index);
    let seed_demand = SeedDemand::of(&catalog);
    let rationale = |info: &RegistrationInfo| {
        let (spec, of) = (&info.registration.spec, Reason::new(Reason::REGISTRATION, info.name()));
        let bare = Install { name: Some(info.name().to_owned()), ..Install::default() };
        let why = baseline::selects(&spec.seed_selector, seed)
            .and_then(|_| words(&seed_demand.demand(&catalog, info), info, &catalog));
        Rationale::new(of, spec.install.as_ref().unwrap_or(&bare), seed, why)
    };
    index.registrations.readable().map(|registration| rationale(registration)).collect()
}

fn words(demand: &Demand<'_>, info: &RegistrationInfo, catalog: &Catalog<'_>) -> Result<String, String> {
    let needs = info.registration.spec.resources.iter().map(|resource| resource.provided.need.to_string());
    let (seed, provides) = (catalog.seed, needs.collect::<Vec<_>>().join(" or "));
    match demand {
        Demand::Required(need) => Ok(match &*OnDemand::dependents(seed, &[info.name()], catalog.index) {
            [(only, _)] => format!("{only} requires {need}"),
            [(first, _), others @ ..] => format!("{first} and {} more require {provides}", others.len()),
            [] if seed.spec.requires.iter().any(|required| required.folded() == need.folded()) => {
                format!("the Seed requires {need}")
            }
            [] => format!("a consumer that is leaving still requires {need}"),
        }),
        Demand::Always => Ok("its policy is Always".to_owned()),
        Demand::HasShoots => Ok("its policy is AlwaysExceptNoShoots, and the seed has Shoots".to_owned()),
        Demand::Outranked(need) => {
            let primary = catalog.offers(need).iter().find(|offer| offer.state != OfferState::NotSelected);
            Err(format!(
                "Registration {} is the primary for {need}",
                primary.map_or("", |offer| offer.by.name())
            ))
        }
        Demand::Deleting => Err("it is being deleted".to_owned()),
        Demand::SeedLeaving => Err("the Seed is being deleted, or is detached".to_owned()),
        Demand::NoShoots => Err("its policy is AlwaysExceptNoShoots, and the seed has no Shoot".to_owned()),
        Demand::None => Err(format!("nothing on the seed requires {provides}")),
    }
}
