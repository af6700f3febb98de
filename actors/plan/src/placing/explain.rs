//! Why each Assignment does or does not want its add-on for a seed.

use jiff::Timestamp;
use sower_proto::{Assignment, MetaExt, Reason, Seed, StrategyType};

use super::{grants, key, schedule};
use crate::{Index, Rationale, placing::tenancy, store::StoreExt};

pub(super) fn all(seed: &Seed, index: &Index, now: Timestamp) -> Vec<Rationale> {
    let rationale = |assignment: &Assignment| {
        Rationale::new(
            Reason::of::<Assignment>(&assignment.metadata),
            &assignment.spec.install,
            seed,
            why(assignment, seed, index, now),
        )
    };
    index.assignments.readable().map(|assignment| rationale(assignment)).collect()
}

fn why(assignment: &Assignment, seed: &Seed, index: &Index, now: Timestamp) -> Result<String, String> {
    let (namespace, name) = (assignment.metadata.namespace(), &assignment.spec.placement);
    if assignment.metadata.is_deleting() {
        return Err("it is being deleted".to_owned());
    }
    if !grants(seed, namespace, index) {
        return Err(format!("the Seed does not have {namespace} in its assignableFrom"));
    }
    let Some(Ok(placement)) = index.placements.get(&key(namespace, name)) else {
        return Err(format!("there is no Placement {name} that can be read; what is installed stays"));
    };
    if let Some(objection) = schedule::objection(placement, seed, index, now) {
        return Err(format!("Placement {name} {objection}"));
    }
    let (type_, sort) = match seed.spec.hosted_on {
        Some(_) => (StrategyType::Hosted, "hosted"),
        None => (StrategyType::Direct, "not hosted"),
    };
    if !assignment.spec.strategies.contains(&type_) {
        return Err(format!("the Seed is {sort}, and its strategies lack {type_:?}"));
    }
    let (on, _) = tenancy::host(seed, namespace, index).map_err(|it| it.message)?;
    let host = seed.spec.hosted_on.as_ref().map(|_| format!(", which is hosted on {on}")).unwrap_or_default();
    Ok(format!("Placement {name} has chosen the Seed{host}"))
}
