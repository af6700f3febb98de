//! Kubermatic's Seed and KubermaticConfiguration, and the Secrets that have the Seeds' kubeconfigs.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value, json};
use sower_deliver::connect::KubeContext;
use sower_proto::names;

use super::{Import, fields::Field};
use crate::input::objects::Found;

const GROUPS: [&str; 3] = ["kubermatic.k8c.io", "kubermatic.k8s.io", "operator.kubermatic.io"];
const PAUSE: &str = "kubermatic.k8c.io/skip-reconciling";
/// On a Seed: the namespace of its Kubermatic, whose configuration is for its own Seeds alone.
const INSTANCE: &str = "sower.dev/kubermatic";
const MANAGER: &str = "seed-controller-manager";
const PROXY: &str = "nodeport-proxy";
const AUTOSCALER_GATE: &str = "VerticalPodAutoscaler";

pub(super) fn is_group(group: &str) -> bool {
    GROUPS.contains(&group)
}

/// The operator serves one namespace, which has the same name on every seed.
fn namespace<'a>(object: &Field<'a>) -> Result<&'a str, String> {
    Ok(object.at("metadata.namespace").text()?.unwrap_or("kubermatic"))
}

/// The namespace, the name and the key of the Secret that `seed` names, if it names one.
fn kubeconfig<'a>(seed: &Field<'a>) -> Result<Option<(&'a str, &'a str, &'a str)>, String> {
    let reference = seed.at("spec.kubeconfig");
    let (own, key) = (reference.at("namespace").text()?, reference.at("fieldPath").text()?);
    let namespace = own.map_or_else(|| namespace(seed), Ok)?;
    Ok(reference.at("name").text()?.map(|name| (namespace, name, key.unwrap_or("kubeconfig"))))
}

pub(super) fn seed(import: &mut Import<'_>) -> Result<Value, String> {
    let (from, name) = (import.from.clone(), import.name());
    let (spec, metadata) = (from.at("spec"), &mut import.object["metadata"]);
    let mut claims = Map::new();
    for claim in ["country", "location"] {
        claims.extend(spec.at(claim).text()?.map(|text| (claim.to_owned(), text.into())));
    }
    metadata["labels"][INSTANCE] = namespace(&from)?.into();
    if let Some(worker) = metadata["labels"].get("worker-name").cloned() {
        metadata["labels"][names::WORKER_LABEL] = worker;
    }
    // Any value pauses it, even "false".
    if !from.at("metadata.annotations").key(PAUSE).take().is_null() {
        metadata["annotations"][names::PAUSED_ANNOTATION] = "true".into();
    }
    let mut overrides = None;
    for proxy in ["nodeportProxy", "nodeport_proxy"] {
        if spec.at(proxy).at("disable").flag()? == Some(true) {
            overrides = Some(json!([{"name": PROXY, "skip": true}]));
        }
    }
    let reference = kubeconfig(&from)?;
    let (secret, key) = reference.map_or((&*name, "kubeconfig"), |(_, secret, key)| (secret, key));
    if let Some((own, ..)) = reference
        && let Some((other, ..)) =
            references(import.all).find(|reference| reference.1 == secret && reference.0 != own)
    {
        return Err(format!(
            "spec.kubeconfig.name is also that of a Secret in {other}, and sower has one namespace for both; rename one"
        ));
    }
    let is_given = |found: &Found| {
        is_secret(found, reference)
            && ["data", "stringData"].iter().any(|map| found.object[map][key].is_string())
    };
    if !import.all.iter().any(is_given) {
        let place = format!("the key {key} of the Secret {secret}, in sower's namespace");
        import.notes.push(format!("it needs its cluster's kubeconfig in {place}"));
    }
    Ok(json!({
        "kubeconfig": {"secretName": secret, "key": key},
        "namespace": namespace(&from)?,
        "claims": Some(claims).filter(|all| !all.is_empty()),
        "overrides": overrides,
    }))
}

fn references(all: &[Found]) -> impl Iterator<Item = (&str, &str, &str)> {
    let seeds = all.iter().filter(|found| is_group(found.kind().0) && found.kind().1 == "Seed");
    seeds.filter_map(|found| kubeconfig(&Field::root(&found.object)).ok()?)
}

fn is_secret(found: &Found, reference: Option<(&str, &str, &str)>) -> bool {
    found.kind() == ("", "Secret")
        && reference.is_some_and(|(in_, name, _)| {
            namespace(&Field::root(&found.object)) == Ok(in_) && found.text("/metadata/name") == name
        })
}

/// The keys of `secret` in which Seeds among `all` have their kubeconfigs.
pub(super) fn kubeconfig_keys<'a>(secret: &Found, all: &'a [Found]) -> Vec<&'a str> {
    let mut keys: Vec<_> =
        references(all).filter(|reference| is_secret(secret, Some(*reference))).map(|it| it.2).collect();
    keys.sort_unstable();
    keys.dedup();
    keys
}

/// A Seed's Secret goes to sower's namespace, `sower_ns`, with each kubeconfig that sower can use.
pub(super) fn secret(
    found: &Found,
    all: &[Found],
    sower_ns: &str,
) -> Result<(Vec<Value>, Vec<String>), String> {
    let (from, mut data, mut notes) = (Field::root(&found.object), Map::new(), Vec::new());
    let name = from.at("metadata.name").required_text()?;
    for key in kubeconfig_keys(found, all) {
        let (plain, encoded) = (from.at("stringData").key(key).text()?, from.at("data").key(key).text()?);
        let decode = |text: &str| BASE64_STANDARD.decode(text.replace(['\r', '\n'], ""));
        let (path, bytes) = match (plain, encoded) {
            (Some(text), _) => ("stringData", Ok(text.into())),
            (None, Some(text)) => ("data", decode(text).map_err(|_| "it is not base64".to_owned())),
            (None, None) => ("data", Err("it is missing".to_owned())),
        };
        match bytes.and_then(|content| KubeContext::read(&content, None).map(|_| content)) {
            Ok(bytes) => drop(data.insert(key.to_owned(), BASE64_STANDARD.encode(bytes).into())),
            Err(why) => notes.push(format!(
                "not carried over: {path}.{key}, as {why}; put the kubeconfig in the Secret {sower_ns}/{name}"
            )),
        }
    }
    for field in ["apiVersion", "kind", "type", "metadata.namespace"] {
        from.at(field).take();
    }
    notes.extend(from.left_out());
    if data.is_empty() {
        return Ok((Vec::new(), notes));
    }
    notes.push(format!("it is printed with its credentials, for the namespace {sower_ns}"));
    let metadata = json!({"name": name, "namespace": sower_ns});
    Ok((vec![json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})], notes))
}

pub(super) fn configuration(import: &mut Import<'_>) -> Result<Value, String> {
    let (spec, namespace) = (import.from.at("spec"), namespace(&import.from)?);
    let gates = spec.at("featureGates");
    let mut feature_gates = Map::new();
    for (name, value) in gates.map()? {
        // Before 2022 it was a set, in which a gate is on by being there.
        let is_on = value.is_object() || gates.key(&name).flag()? == Some(true);
        feature_gates.insert(name, is_on.into());
    }
    feature_gates.entry(AUTOSCALER_GATE).or_insert(false.into());
    let values = super::values(spec.at("seedController").map()?);
    import.notes.push(format!(
        "it selects the Seeds labelled {INSTANCE}={namespace}, as imported ones are, and needs the Packages {MANAGER}, which gets spec.seedController as its values, {PROXY} and vpa; \
         Kubermatic has these in its code, so make them with `sower package`"
    ));
    Ok(json!({
        "seedSelector": {"matchLabels": {INSTANCE: namespace}},
        "namespaceLabels": {"app.kubernetes.io/name": "${seed.namespace}"},
        "featureGates": feature_gates,
        "components": [
            {"package": MANAGER, "namespace": namespace, "values": Some(values).filter(|values| *values != json!({}))},
            {"package": PROXY, "namespace": namespace},
            {"package": "vpa", "namespace": "kube-system", "featureGate": AUTOSCALER_GATE},
        ],
    }))
}
