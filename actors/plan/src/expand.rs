//! Replaces placeholders with what one seed has.

use std::collections::BTreeMap;

use serde_json::Value;
use sower_proto::{
    ConditionReason, Install, MetaExt, Seed, Values,
    condition::Verdict,
    names, placeholder,
    placeholder::{Filter, Placeholder, Variable},
    reconciling,
};

/// `written` with its placeholders replaced.
pub(crate) fn text(written: &str, seed: &Seed) -> Result<String, Verdict> {
    resolving(seed, ConditionReason::SubstitutionFailed, |mut resolve| {
        placeholder::expand_text(written, &mut resolve)
    })
}

/// The name that `install` has on `seed`.
pub(crate) fn name(install: &Install, seed: &Seed) -> Result<String, Verdict> {
    text(install.name.as_ref().unwrap_or(&install.package), seed)
}

/// `object` with its placeholders replaced.
pub(crate) fn object(object: &Values, seed: &Seed) -> Result<Values, Verdict> {
    resolving(seed, ConditionReason::SubstitutionFailed, |mut resolve| {
        placeholder::expand(&object.0, &mut resolve)
    })
    .map(Values)
}

/// The value of a namespace label on `seed`.
pub(crate) fn label(key: &str, value: &str, seed: &Seed) -> Result<String, Verdict> {
    let label = resolving(seed, ConditionReason::InvalidNamespaceLabel, |mut resolve| {
        placeholder::expand_text(value, &mut resolve)
            .and_then(|value| names::check_label(key, &value).map(|()| value))
    });
    label.map_err(|why| why.about("namespaceLabels"))
}

pub(crate) type Resolve<'a> = &'a mut dyn FnMut(&Placeholder<'_>) -> Result<Value, String>;

/// Lets `expand` look placeholders up on `seed`. Its error gets `reason`, unless it only waits for the cluster to be reached.
pub(crate) fn resolving<T>(
    seed: &Seed,
    reason: ConditionReason,
    expand: impl FnOnce(Resolve<'_>) -> Result<T, String>,
) -> Result<T, Verdict> {
    // Many placeholders for one large claim would fill the memory, and fit no Installation.
    const MOST: usize = 1 << 20;
    let (mut bytes, mut is_early) = (0, false);
    let expanded = expand(&mut |placeholder| {
        // Before the cluster is reached, a default would be delivered only to be replaced.
        is_early = matches!(placeholder.variable, Variable::Claim(key) if is_discovered(key))
            && seed.cluster_id().is_none();
        if is_early {
            return Err("waiting for the cluster's claims to be discovered".to_owned());
        }
        let value = lookup(seed, placeholder)?;
        bytes += value.as_str().map_or_else(|| value.to_string().len(), str::len);
        (bytes <= MOST)
            .then_some(value)
            .ok_or_else(|| "what its placeholders stand for is over the limit of 1 MiB".to_owned())
    });
    expanded.map_err(
        |why| {
            if is_early { reconciling!(Pending, "{why}") } else { Verdict::stalled(reason, why) }
        },
    )
}

/// Whether the claim `key` is read from the cluster.
pub(crate) fn is_discovered(key: &str) -> bool {
    key.starts_with(Seed::DISCOVERED) && key != Seed::HOSTED_ON
}

pub(crate) fn lookup(seed: &Seed, placeholder: &Placeholder<'_>) -> Result<Value, String> {
    let from = |map: Option<&BTreeMap<String, String>>, what: &str, key: &str| {
        let found = map.and_then(|map| map.get(key)).map(String::as_str).or(placeholder.default);
        found.map(str::to_owned).ok_or_else(|| {
            format!(
                "the Seed has no {what} {key}; add it, or give a default as in ${{seed.{what}s.{key}:-x}}"
            )
        })
    };
    let text = match placeholder.variable {
        Variable::Name => seed.metadata.name().to_owned(),
        Variable::Namespace => seed.spec.namespace.clone(),
        Variable::Label(key) => from(seed.metadata.labels.as_ref(), "label", key)?,
        Variable::Claim(Seed::HOSTED_ON) => {
            let own = seed.spec.hosted_on.iter().map(|host| (Seed::HOSTED_ON.to_owned(), host.clone()));
            from(Some(&own.collect()), "claim", Seed::HOSTED_ON)?
        }
        Variable::Claim(key) if is_discovered(key) => {
            from(seed.status.as_ref().map(|status| &status.claims), "claim", key)?
        }
        Variable::Claim(key) => from(Some(&seed.spec.claims), "claim", key)?,
    };
    let Some(filter) = placeholder.filter else { return Ok(text.into()) };
    // Go's templates, which `|yaml` stands in for, give the default for empty text too.
    let text = placeholder.default.filter(|_| filter == Filter::Yaml && text.is_empty()).unwrap_or(&text);
    match filter.read(text).map_err(|why| format!("{} {why}", placeholder.text))? {
        // The hub would drop a null, and the chart's default would stay.
        Value::Null if filter != Filter::Json => Ok(serde_json::json!({"$patch": "delete"})),
        parsed => Ok(as_stored(parsed)),
    }
}

/// The hub gives `2.0` back as `2`, which would look like a change on every pass.
pub(crate) fn as_stored(value: Value) -> Value {
    match value {
        Value::Number(number) if !number.is_i64() => {
            let shortest = number.as_f64().and_then(|float| float.to_string().parse().ok());
            Value::Number(shortest.unwrap_or(number))
        }
        Value::Array(items) => items.into_iter().map(as_stored).collect(),
        Value::Object(fields) => fields.into_iter().map(|(key, field)| (key, as_stored(field))).collect(),
        other => other,
    }
}
