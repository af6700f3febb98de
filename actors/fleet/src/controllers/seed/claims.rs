//! The claims in a Seed's status. No I/O.

use std::collections::BTreeMap;

use sower_proto::Seed;

use crate::protocol::Facts;

/// A seed says these of itself, and must not be able to swell its status.
const LONGEST: usize = 63;

/// One that was discovered on this cluster before stays until it is discovered anew, since a change of claims changes
/// releases. `found` has the platform and the region of a node.
pub(super) fn of(seed: &Seed, found: Option<(&Facts, &[Option<String>; 2])>) -> BTreeMap<String, String> {
    let mut claims = seed.status.as_ref().map(|status| status.claims.clone()).unwrap_or_default();
    let same_cluster = found.is_none_or(|(facts, _)| seed.cluster_id() == Some(&facts.id));
    claims.retain(|key, _| key.starts_with(Seed::DISCOVERED) && key != Seed::HOSTED_ON && same_cluster);
    claims.extend(seed.spec.hosted_on.clone().map(|host| (Seed::HOSTED_ON.to_owned(), host)));
    if let Some((facts, [platform, region])) = found {
        let all = [
            ("cluster-id", Some(&facts.id)),
            ("kubernetes-version", Some(&facts.version)),
            ("platform", platform.as_ref()),
            ("region", region.as_ref()),
        ];
        claims.extend(
            all.into_iter()
                .filter_map(|(key, value)| Some((format!("{}{key}", Seed::DISCOVERED), short(value?)))),
        );
    }
    claims.extend(seed.spec.claims.clone());
    claims
}

pub(super) fn short(text: &str) -> String {
    text.chars().take(LONGEST).collect()
}
