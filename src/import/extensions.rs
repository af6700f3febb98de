//! Gardener's ControllerRegistration and ControllerDeployment.

use serde_json::{Value, json};
use sower_deliver::revision::inspect;
use sower_proto::{digest, names};

use super::{
    Import,
    fields::Field,
    gardener::{CHART_VALUES, WORKERLESS},
};

pub(super) fn registration(import: &mut Import<'_>) -> Result<Value, String> {
    let (spec, name) = (import.from.at("spec"), import.name());
    let mut policy = spec.at("deployment.policy").text()?.unwrap_or("OnDemand");
    let mut resources = Vec::new();
    for from in spec.at("resources").items()? {
        let (kind, type_) = (from.at("kind").required_text()?, from.at("type").required_text()?);
        let mut resource = json!({"kind": kind, "type": type_, "primary": from.at("primary").flag()?});
        let automatic = if kind == "Extension" { automatic_for(&from)? } else { Vec::new() };
        if automatic.contains(&"shoot") {
            resource["autoEnable"] = match from.at("workerlessSupported").flag()? {
                Some(true) => json!({}),
                _ => json!({"matchExpressions": [{"key": WORKERLESS, "operator": "DoesNotExist"}]}),
            };
        }
        if automatic.contains(&"seed") {
            policy = "Always";
            import.notes.push(format!(
                "{kind}/{type_} is enabled for seeds, so the policy is Always; no Seed can disable it"
            ));
        }
        resources.push(resource);
    }
    let install = match &*spec.at("deployment.deploymentRefs").items()? {
        [] => Value::Null,
        [only] => {
            json!({"package": only.at("name").required_text()?, "name": name, "namespace": namespace(&name)})
        }
        _ => return Err("spec.deployment.deploymentRefs may have only one item".to_owned()),
    };
    Ok(json!({
        "resources": Some(resources).filter(|all| !all.is_empty()),
        "policy": policy,
        "seedSelector": spec.at("deployment.seedSelector").take(),
        "install": install,
    }))
}

/// `shoot`, `seed`, both or neither.
fn automatic_for<'a>(resource: &Field<'a>) -> Result<Vec<&'a str>, String> {
    let listed = resource.at("autoEnable").items()?;
    let listed = listed
        .iter()
        .filter(|field| field.peek() == "shoot" || field.peek() == "seed")
        .map(Field::required_text);
    let older = resource.at("globallyEnabled").flag()?.filter(|on| *on).map(|_| Ok("shoot"));
    listed.chain(older).collect()
}

fn namespace(registration: &str) -> String {
    match format!("extension-{registration}") {
        fitting if names::is_dns_label(&fitting) => fitting,
        other => names::derived(&other.replace('.', "-"), &digest(&other)),
    }
}

pub(super) fn deployment(import: &mut Import<'_>) -> Result<Value, String> {
    let from = &import.from;
    let (settings, archive) = match from.at("type").text()? {
        None => (from.at("helm"), from.at("helm.rawChart").text()?),
        Some("helm") => (from.at("providerConfig"), from.at("providerConfig.chart").text()?),
        Some(other) => return Err(format!("its type is {other}, and sower can install only helm")),
    };
    let helm = match archive {
        Some(archive) => json!({"archive": archive}),
        None => in_registry(&settings.at("ociRepository"))?,
    };
    let mut values = super::values(settings.at("values").map()?);
    if !values["gardener"].is_object() {
        values["gardener"] = json!({});
    }
    // As in Gardener, what the seed says wins.
    let placeholders = CHART_VALUES.into_iter().map(|(path, claim, _, default)| {
        (
            path,
            format!(
                "${{seed.claims.{claim}:-{}}}",
                default.map(|default| format!("{default}|json")).unwrap_or_default()
            ),
        )
    });
    for (path, placeholder) in placeholders.chain([("seed.name", "${seed.name}".to_owned())]) {
        let place = path.split('.').fold(&mut values["gardener"], |map, key| {
            if !map.is_object() {
                *map = json!({});
            }
            &mut map[key]
        });
        *place = placeholder.into();
    }
    let spec = json!({"source": {"helm": helm}, "values": values});
    if archive.is_some() {
        let package = serde_json::from_value(spec.clone()).map_err(|error| error.to_string())?;
        inspect("", package).map_err(|why| format!("its chart cannot be read: {why}"))?;
    }
    Ok(spec)
}

fn in_registry(from: &Field<'_>) -> Result<Value, String> {
    let reference = match (from.at("ref").text()?, from.at("repository").text()?) {
        (Some(reference), _) => reference.to_owned(),
        (None, Some(repository)) => match from.at("digest").text()? {
            Some(digest) => format!("{repository}@{digest}"),
            None => format!("{repository}:{}", from.at("tag").required_text()?),
        },
        (None, None) => return Err("it has no chart".to_owned()),
    };
    let oci = format!("oci://{}", reference.trim_start_matches("oci://"));
    Ok(json!({"oci": oci, "pullSecret": from.at("pullSecretRef.name").text()?}))
}
