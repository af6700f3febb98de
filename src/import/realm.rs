//! The objects of identitatem's identity provider operator.

use serde_json::{Value, json};
use sower_proto::{StrategyType, digest, names};

use super::Import;
use crate::{input::objects::Found, offline::API_VERSION};

pub(super) const GROUP: &str = "identityconfig.identitatem.io";

/// Whether the operator has made this Placement for a Strategy.
pub(super) fn is_derived(placement: &Found) -> bool {
    placement.object["metadata"]["labels"].get("auth.identitatem.io/placement-strategy").is_some()
}

/// Whether the AuthRealm that this Strategy belongs to is among `all`.
pub(super) fn has_realm(strategy: &Found, all: &[Found]) -> bool {
    let beside = |found: &&Found| {
        found.kind() == (GROUP, "AuthRealm")
            && found.text("/metadata/namespace") == strategy.text("/metadata/namespace")
    };
    all.iter().filter(beside).any(|found| {
        format!("{}-{}", found.text("/metadata/name"), strategy.text("/spec/type"))
            == strategy.text("/metadata/name")
    })
}

/// What the type of `found` is called here, if it is a Strategy.
pub(super) fn type_of(found: &Found) -> Option<Result<StrategyType, String>> {
    (found.kind().1 == "Strategy").then(|| translate(found.text("/spec/type")))
}

fn translate(type_: &str) -> Result<StrategyType, String> {
    match type_ {
        "backplane" => Ok(StrategyType::Direct),
        "hypershift" => Ok(StrategyType::Hosted),
        other => Err(format!(
            "spec.type {other:?} is not supported; sower has backplane, as Direct, and hypershift, as Hosted"
        )),
    }
}

pub(super) fn strategy(import: &mut Import<'_>) -> Result<Value, String> {
    let type_ = translate(import.from.at("spec.type").required_text()?)?;
    import.notes.push(
        "by itself it does nothing; import it with its AuthRealm, whose Assignment makes its own Strategies"
            .into(),
    );
    Ok(json!({"type": type_}))
}

/// A realm becomes an Assignment, and a Package with its settings in a ConfigMap.
pub(super) fn realm(import: &mut Import<'_>) -> Result<Value, String> {
    let (spec, name, namespace) = (import.from.at("spec"), import.name(), import.namespace().to_owned());
    let placement = spec.at("placementRef.name").required_text()?;
    spec.at("identityProviders").items()?;
    let mut data = json!({"realm": name});
    for field in ["type", "routeSubDomain"] {
        spec.at(field).text()?.inspect(|text| data[field] = (*text).into());
    }
    for field in ["identityProviders", "ldapExtraConfigs"] {
        Some(spec.at(field).take())
            .filter(|it| !it.is_null())
            .inspect(|value| data[format!("{field}.json")] = value.to_string().into());
    }
    let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data});
    // The realm's own text must not be taken for a placeholder.
    let manifests = super::escaped(&format!("{settings:#}\n"));
    let package = names::derived(&name, &digest(&[&namespace, &name]));
    let package_spec = json!({"source": {"manifests": manifests}, "assignableFrom": [namespace]});
    import.further.push(json!({"apiVersion": API_VERSION, "kind": "Package", "metadata": {"name": package}, "spec": package_spec}));
    import.notes.push(format!(
        "Package {package} delivers its settings as a ConfigMap; sower runs no Dex, makes no client secrets and \
         leaves each cluster's OAuth as it is, so add to that Package what reads them"
    ));
    Ok(json!({"placement": placement, "install": {"package": package}, "strategies": StrategyType::all()}))
}
