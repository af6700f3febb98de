//! Which seed an event may wake. No I/O.

use std::sync::Arc;

use http::StatusCode;
use kube::ResourceExt;
use sower_plan::{Index, Sets, StoreExt};
use sower_proto::{
    Seed,
    push::{Event, Identity},
};

/// It never repeats anything that was sent.
pub(super) type Refusal = (StatusCode, &'static str);

/// Those that need no Watcher: sower's own, and Kyma's.
const MANAGERS: [&str; 3] = ["sower", "lifecycle-manager", "module-manager"];
/// On a ModuleSet: the common name that Kyma gives its runtime's certificate.
const RUNTIME_LABEL: &str = "kyma-project.io/runtime-id";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Contract {
    /// The body names the owner.
    V1,
    /// The certificate does.
    V2,
}

pub(super) fn contract(path: &str, index: &Index) -> Result<Contract, Refusal> {
    let is_known = |manager| {
        MANAGERS.contains(&manager)
            || index.watchers.readable().any(|watcher| watcher.spec.manager == manager)
    };
    match *path.split('/').collect::<Vec<_>>() {
        ["", "v1", manager, "event"] if is_known(manager) => Ok(Contract::V1),
        ["", "v2", manager, "event"] if is_known(manager) => Ok(Contract::V2),
        _ => Err((StatusCode::NOT_FOUND, "events go to /v1/MANAGER/event or /v2/MANAGER/event")),
    }
}

fn named<'a>(name: &str, index: &'a Index) -> Option<&'a Arc<Seed>> {
    index.seeds.read(name)
}

/// The seeds that a certificate belongs to. The search is needed only for one that sower has not issued.
fn own_seeds<'a>(identity: &Identity, index: &'a Index) -> Vec<&'a Arc<Seed>> {
    match named(&identity.common_name, index) {
        Some(seed) => vec![seed],
        None => index.seeds.readable().filter(|seed| identity.belongs_to(seed)).collect(),
    }
}

/// Whom the limits are charged to: the certificate's seed, whatever its events claim.
pub(super) fn holder(identity: &Identity, index: &Index) -> String {
    own_seeds(identity, index).first().map_or_else(|| identity.common_name.clone(), |seed| seed.name_any())
}

/// With `verifies`, the certificate must belong to the seed.
pub(super) fn seed(
    contract: Contract,
    identity: &Identity,
    event: &Event,
    verifies: bool,
    index: &Index,
) -> Result<Arc<Seed>, Refusal> {
    let seeds: Vec<_> = match &event.owner {
        Some(owner) => {
            let of_set = index.sets.all().get(&owner.name).and_then(Sets::seed_of);
            let names = [of_set, Some(&owner.name), index.installations.seed_named(&owner.name)];
            names.into_iter().flatten().filter_map(|name| named(name, index)).collect()
        }
        None if contract == Contract::V1 => {
            return Err((StatusCode::BAD_REQUEST, "the event names no owner"));
        }
        None => match &*own_seeds(identity, index) {
            [only] => vec![*only],
            _ if identity.common_name.is_empty() => {
                return Err((StatusCode::BAD_REQUEST, "the certificate has no common name"));
            }
            _ => {
                let sets = index
                    .sets
                    .all()
                    .readable()
                    .filter(|set| set.labels().get(RUNTIME_LABEL) == Some(&identity.common_name));
                Some(sets.filter_map(|set| named(&set.spec.seed_name, index)).collect::<Vec<_>>())
                    .filter(|seeds| seeds.len() == 1)
                    .unwrap_or_default()
            }
        },
    };
    // One answer for both, so that no seed learns which others there are.
    let seed = seeds.into_iter().find(|seed| !verifies || identity.belongs_to(seed));
    seed.cloned()
        .ok_or((StatusCode::FORBIDDEN, "the event is not for a seed that the certificate belongs to"))
}
