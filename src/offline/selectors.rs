//! The selectors in the files that match no Seed. That is allowed, and is more often a slip.

use serde::Deserialize;
use serde_json::Value;
use sower_plan::{Index, StoreExt};
use sower_proto::LabelSelector;

use crate::{input::objects::Found, suggest};

/// One note for each.
pub(crate) fn unmatched(found: &[Found], index: &Index) -> Vec<String> {
    let mut notes = Vec::new();
    for item in found.iter().filter(|it| it.kind().0 == "sower.dev" && !index.seeds.is_empty()) {
        let spec = &item.object["spec"];
        let listed = |path: &str, list: &'_ Value| {
            list.as_array()
                .into_iter()
                .flatten()
                .enumerate()
                .map(|(place, it)| (format!("{path}[{place}]"), it.clone()))
                .collect::<Vec<_>>()
        };
        let own = ("spec".to_owned(), serde_json::json!({"seedSelector": spec["seedSelector"]}));
        for (path, holder) in [own]
            .into_iter()
            .chain(listed("spec.overlays", &spec["overlays"]))
            .chain(listed("spec.rollout.waves", &spec["rollout"]["waves"]))
        {
            let Ok(selector) = LabelSelector::deserialize(&holder["seedSelector"]) else { continue };
            if index.seeds.readable().all(|seed| selector.matches(seed.metadata.labels.as_ref()) == Ok(false))
            {
                notes.push(
                    item.says(&format!(
                        "{path}.seedSelector: {}",
                        suggest::no_seed_matches(&selector, index)
                    )),
                );
            }
        }
    }
    notes
}
