//! What a mistyped name may have meant.

use sower_plan::{Index, StoreExt};
use sower_proto::{LabelSelector, Operator};

/// "did you mean …?" with the nearest of `known`, or `otherwise` if none is near.
pub(crate) fn or<S: AsRef<str>>(typed: &str, known: impl IntoIterator<Item = S>, otherwise: &str) -> String {
    let typed = typed.to_lowercase();
    let distance = |name: &str| {
        let edits = strsim::osa_distance(&typed, &name.to_lowercase());
        let is_part = typed.len() >= 3 && name.contains(&typed);
        (is_part || edits <= typed.len().div_ceil(3).min(3)).then_some(edits)
    };
    let near =
        known.into_iter().filter_map(|name| Some((distance(name.as_ref())?, name.as_ref().to_owned())));
    near.min().map_or_else(|| otherwise.to_owned(), |(_, name)| format!("did you mean {name}?"))
}

/// The error for a name that is none of `known`.
pub(crate) fn missing<S: AsRef<str>>(
    kind: &str,
    name: &str,
    known: impl IntoIterator<Item = S>,
) -> anyhow::Error {
    anyhow::anyhow!(
        "the hub has no {kind} {}; {}",
        name.escape_debug(),
        or(name, known, "`sower status` lists them")
    )
}

/// What to say of a `selector` that no Seed matches, with the label that it may have meant.
pub(crate) fn no_seed_matches(selector: &LabelSelector, index: &Index) -> String {
    let labels: std::collections::BTreeSet<_> =
        index.seeds.readable().flat_map(|it| &it.metadata.labels).flatten().collect();
    let listed = selector.match_expressions.iter().filter(|it| it.operator == Operator::In);
    let mut asked = selector
        .match_labels
        .iter()
        .chain(listed.flat_map(|it| it.values.iter().map(|value| (&it.key, value))));
    let hint = asked.find(|label| !labels.contains(label)).map(|(key, value)| {
        let values: Vec<_> = labels.iter().filter(|it| it.0 == key).map(|it| &**it.1).collect();
        match values.is_empty() {
            true => format!(
                "; none has the label {key}; {}",
                or(key, labels.iter().map(|it| it.0), "`kubectl get seeds --show-labels` lists theirs")
            ),
            false => format!(
                "; none has {key}={value}; {}",
                or(value, &values, &format!("they have {}", values[..values.len().min(5)].join(", ")))
            ),
        }
    });
    format!("no Seed matches {selector}{}", hint.unwrap_or_default())
}

/// Whether `typed` is `meant` but for its case and one slip of the hand.
pub(crate) fn is_slip(typed: &str, meant: &str) -> bool {
    typed != meant
        && meant.len() > 3
        && strsim::osa_distance(&typed.to_lowercase(), &meant.to_lowercase()) <= 1
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_near_name_is_suggested() {
        let of = |typed| super::or(typed, ["eu-1", "us-1", "cert-manager"], "none");
        assert_eq!(
            ["ue-1", "EU1", "cert", "ingress"].map(of),
            ["did you mean eu-1?", "did you mean eu-1?", "did you mean cert-manager?", "none"]
        );
    }
}
