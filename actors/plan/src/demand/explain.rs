//! Why each Registration does or does not want its extension on a seed.

use sower_proto::{Install, Policy, Reason, Seed};

use super::{Catalog, Consumer, OfferState, OnDemand, RegistrationInfo, SeedDemand};
use crate::{Explanation, Index, baseline};

pub(super) fn all(seed: &Seed, index: &Index) -> Vec<Explanation> {
    let catalog = Catalog::new(seed, index);
    let seed_demand = SeedDemand::of(&catalog);
    let explanation = |info: &RegistrationInfo| {
        let (spec, of) = (&info.registration.spec, Reason::new(Reason::REGISTRATION, info.name()));
        let bare = Install { name: Some(info.name().to_owned()), ..Install::default() };
        let why =
            baseline::selects(&spec.seed_selector, seed).and_then(|_| demand(info, &catalog, &seed_demand));
        Explanation::new(of, spec.install.as_ref().unwrap_or(&bare), seed, why)
    };
    index.registrations.values().flatten().map(|registration| explanation(registration)).collect()
}

fn demand(
    info: &RegistrationInfo,
    catalog: &Catalog<'_>,
    seed_demand: &SeedDemand,
) -> Result<String, String> {
    let (seed, spec) = (catalog.seed, &info.registration.spec);
    let needs = || spec.resources.iter().map(|it| &it.provided.need);
    let demanded = needs().find(|need| seed_demand.demanded.contains(&need.folded()));
    let provides = needs().map(ToString::to_string).collect::<Vec<_>>().join(" or ");
    let has_shoots = seed_demand.consumers.iter().any(|reason| reason.kind == Consumer::SHOOT);
    match (&*OnDemand::dependents(seed, &[info.name()], catalog.index), demanded, spec.policy) {
        ([(only, _)], Some(need), _) => Ok(format!("{only} requires {need}")),
        ([(first, _), others @ ..], ..) => {
            Ok(format!("{first} and {} more require {provides}", others.len()))
        }
        (_, _, Policy::Always) if !info.is_deleting() => Ok("its policy is Always".to_owned()),
        (_, _, Policy::AlwaysExceptNoShoots) if has_shoots && !info.is_deleting() => {
            Ok("its policy is AlwaysExceptNoShoots, and the seed has Shoots".to_owned())
        }
        (_, Some(need), _) => {
            let offers = catalog.offers(&need.folded());
            let is_outranked = offers
                .iter()
                .any(|offer| offer.by.name() == info.name() && offer.state == OfferState::Outranked);
            match offers
                .iter()
                .find(|offer| offer.state == OfferState::Serves && offer.resource.provided.primary)
            {
                Some(primary) if is_outranked => {
                    Err(format!("Registration {} is the primary for {need}", primary.by.name()))
                }
                _ if seed.spec.requires.iter().any(|required| required.folded() == need.folded()) => {
                    Ok(format!("the Seed requires {need}"))
                }
                _ => Ok(format!("a consumer that is leaving still requires {need}")),
            }
        }
        _ if info.is_deleting() => Err("it is being deleted".to_owned()),
        (_, _, Policy::AlwaysExceptNoShoots) => {
            Err("its policy is AlwaysExceptNoShoots, and the seed has no Shoot".to_owned())
        }
        _ => Err(format!("nothing on the seed requires {provides}")),
    }
}
