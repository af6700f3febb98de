//! Why each Registration does or does not want its extension on a seed.

use std::collections::{BTreeMap, BTreeSet};

use sower_proto::{Install, Reason, Seed};

use super::{Catalog, OfferState, OnDemand, RegistrationInfo, SeedDemand, on_seed::Demand, rules::Asked};
use crate::{Index, Rationale, baseline, store::StoreExt};

/// So many objects are named for one rule.
const NAMED: usize = 3;

pub(super) fn all(seed: &Seed, index: &Index) -> Vec<Rationale> {
    let catalog = Catalog::new(seed, index);
    let (seed_demand, mut all) = (SeedDemand::of(&catalog), Vec::new());
    for info in index.registrations.readable() {
        let (spec, of) = (&info.registration.spec, Reason::new(Reason::REGISTRATION, info.name()));
        let bare = Install { name: Some(info.name().to_owned()), ..Install::default() };
        let install = spec.install.as_ref().unwrap_or(&bare);
        let why =
            baseline::selects(&spec.seed_selector, seed).and_then(|_| words(&seed_demand, info, &catalog));
        let rules = why.is_ok().then(|| of_rules(&seed_demand, info)).into_iter().flatten();
        all.push(Rationale::new(of, install, seed, why));
        all.extend(rules.map(|(rule, why)| Rationale::new(rule, install, seed, Ok(why))));
    }
    all
}

/// By rule: its objects that ask for `info`, in words.
fn of_rules(seed_demand: &SeedDemand<'_>, info: &RegistrationInfo) -> BTreeMap<Reason, String> {
    let mut by_rule = BTreeMap::<_, Vec<_>>::new();
    seed_demand.asking(info).for_each(|asked| by_rule.entry(asked.by.rule.reason()).or_default().push(asked));
    let shoots = seed_demand.shoots_for(info).iter().rev();
    let shoots = shoots.map(|it| (it.rule.reason(), format!("{} counts as a Shoot", it.title())));
    shoots.chain(by_rule.into_iter().map(|(rule, asked)| (rule, requirers(&asked)))).collect()
}

fn requirers(asked: &[&Asked<'_>]) -> String {
    let objects: BTreeSet<_> = asked.iter().map(|it| it.by.title()).collect();
    let needs: BTreeSet<_> = asked.iter().map(|it| it.need.to_string()).collect();
    let named = objects.iter().take(NAMED).cloned().collect::<Vec<_>>().join(", ");
    let needs = Vec::from_iter(needs).join(" or ");
    match objects.len() {
        _ if asked.iter().any(|it| it.more) => format!("{named} and others require {needs}"),
        1 => format!("{named} requires {needs}"),
        ..=NAMED => format!("{named} require {needs}"),
        count => format!("{named} and {} more require {needs}", count - NAMED),
    }
}

fn words(
    seed_demand: &SeedDemand<'_>,
    info: &RegistrationInfo,
    catalog: &Catalog<'_>,
) -> Result<String, String> {
    let asked: Vec<_> = seed_demand.asking(info).collect();
    let needs = info.registration.spec.resources.iter().map(|resource| resource.provided.need.to_string());
    let (seed, provides) = (catalog.seed, needs.collect::<Vec<_>>().join(" or "));
    match seed_demand.demand(catalog, info) {
        Demand::Required(need) => Ok(match &*OnDemand::dependents(seed, &[info.name()], catalog.index) {
            [(only, _)] => format!("{only} requires {need}"),
            [(first, _), others @ ..] => format!("{first} and {} more require {provides}", others.len()),
            [] if seed.spec.requires.iter().any(|required| required.folded() == need.folded()) => {
                format!("the Seed requires {need}")
            }
            [] if !asked.is_empty() => requirers(&asked),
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
        Demand::None if let Some((rule, why)) = seed_demand.rules.unknown.first_key_value() => {
            Err(format!("nothing is known to require {provides}, and {rule} cannot say: {}", why.message))
        }
        Demand::None => Err(format!("nothing on the seed requires {provides}")),
    }
}
