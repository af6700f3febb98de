//! The clusters and placements of Open Cluster Management.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};
use sower_proto::Taint;

use super::{Import, fields::Field, realm};
use crate::input::objects::Found;

pub(super) const GROUP: &str = "cluster.open-cluster-management.io";
const SET_LABEL: &str = "cluster.open-cluster-management.io/clusterset";
/// The set that has every cluster.
const GLOBAL: &str = "global";
const HOSTED_CLAIM: &str = "hostedcluster.hypershift.openshift.io";
const HOST_ANNOTATION: &str = "import.open-cluster-management.io/hosting-cluster-name";

fn of_kind<'a>(kind: &'a str, all: &'a [Found]) -> impl Iterator<Item = &'a Found> {
    all.iter().filter(move |found| found.kind() == (GROUP, kind))
}

fn is_about_reach(key: &str) -> bool {
    key.strip_prefix(GROUP).is_some_and(|rest| ["/unreachable", "/unavailable"].contains(&rest))
}

/// Whether a Placement or an AuthRealm among `all` is in this Namespace.
pub(super) fn is_needed(namespace: &Found, all: &[Found]) -> bool {
    let placed = all
        .iter()
        .filter(|found| [(GROUP, "Placement"), (realm::GROUP, "AuthRealm")].contains(&found.kind()));
    placed
        .map(|found| found.text("/metadata/namespace"))
        .any(|placed_in| !placed_in.is_empty() && placed_in == namespace.text("/metadata/name"))
}

/// What the ManagedClusterSet `name` selects: by the one label, unless it is among `all` and says otherwise.
fn members(name: &str, all: &[Found]) -> Value {
    let set = of_kind("ManagedClusterSet", all).find(|found| found.text("/metadata/name") == name);
    match set
        .map(|found| &found.object["spec"]["clusterSelector"])
        .filter(|selector| selector["selectorType"] == "LabelSelector")
    {
        Some(selector) if selector["labelSelector"].is_object() => selector["labelSelector"].clone(),
        // A selector that is absent matches nothing.
        Some(_) => {
            json!({"matchExpressions": (["Exists", "DoesNotExist"].map(|operator| json!({"key": SET_LABEL, "operator": operator})))})
        }
        None if name == GLOBAL => json!({}),
        None => json!({"matchLabels": {SET_LABEL: name}}),
    }
}

fn binds(binding: &Found, cluster: &Value, all: &[Found]) -> bool {
    let selector =
        serde_json::from_value::<sower_proto::LabelSelector>(members(binding.text("/spec/clusterSet"), all));
    let labels = serde_json::from_value(cluster["metadata"]["labels"].clone()).ok();
    selector.is_ok_and(|selector| selector.matches(labels.as_ref()) == Ok(true))
}

fn namespace(found: &Found) -> &str {
    Some(found.text("/metadata/namespace")).filter(|it| !it.is_empty()).unwrap_or("default")
}

/// It becomes the `assignableFrom` of the clusters that are imported with it. Gives the note on it.
pub(super) fn binding(found: &Found, all: &[Found]) -> Result<String, String> {
    let set = Field::root(&found.object).at("spec.clusterSet").required_text()?;
    let namespace = namespace(found);
    Ok(match of_kind("ManagedCluster", all).filter(|cluster| binds(found, &cluster.object, all)).count() {
        0 => format!(
            "not carried over: import it with the ManagedClusters of {set}, or add {namespace} to the assignableFrom of their Seeds"
        ),
        count => format!("{namespace} is in the assignableFrom of the Seeds of {set}, {count} in all"),
    })
}

pub(super) fn cluster(import: &mut Import<'_>) -> Result<Value, String> {
    let (from, name, mut claims, mut taints) = (import.from.clone(), import.name(), Map::new(), Vec::new());
    for claim in from.at("status.clusterClaims").items()? {
        claims.insert(
            claim.at("name").required_text()?.to_owned(),
            claim.at("value").text()?.unwrap_or_default().into(),
        );
    }
    for taint in from.at("spec.taints").items()? {
        let [key, value, effect, time] =
            ["key", "value", "effect", "timeAdded"].map(|field| taint.at(field).text());
        match key?.ok_or("a taint has no key")? {
            key if is_about_reach(key) => {
                import
                    .notes
                    .push(format!("not carried over: the taint {key}, as sower sees that for itself"));
            }
            key => taints.push(json!({"key": key, "value": value?, "effect": effect?, "timeAdded": time?})),
        }
    }
    let mut host = None;
    if claims.get(HOSTED_CLAIM).is_some_and(|claim| claim == "true") {
        let named = from.at("metadata.annotations").key(HOST_ANNOTATION).text()?;
        let guessed = if named.is_none() { ", a guess, as it names none" } else { "" };
        let host = host.insert(named.unwrap_or("local-cluster"));
        import
            .notes
            .push(format!("it is hosted on {host}{guessed}; that Seed must grant the same namespaces"));
    }
    let bindings =
        of_kind("ManagedClusterSetBinding", import.all).filter(|found| binds(found, from.peek(), import.all));
    let granted: BTreeSet<_> = bindings.map(namespace).collect();
    if granted.is_empty() {
        import.notes.push("only Placements in sower's namespace see it; import it with its ManagedClusterSetBindings, or set assignableFrom".into());
    }
    import.notes.push(format!("it needs its kubeconfig in the Secret {name}, in sower's namespace"));
    Ok(json!({
        "kubeconfig": {"secretName": name},
        "claims": Some(claims).filter(|it| !it.is_empty()),
        "taints": Some(taints).filter(|it| !it.is_empty()),
        "assignableFrom": Some(granted).filter(|it| !it.is_empty()),
        "hostedOn": host,
    }))
}

pub(super) fn placement(import: &mut Import<'_>) -> Result<Value, String> {
    let (spec, mut predicates) = (import.from.at("spec"), Vec::new());
    for predicate in spec.at("predicates").items()? {
        let required = predicate.at("requiredClusterSelector");
        if !required.at("celSelector.celExpressions").items()?.is_empty() {
            return Err("sower has no celSelector, and without it more clusters would be chosen; write it as a label or claim selector".into());
        }
        predicates.push((required.at("labelSelector").map()?, required.at("claimSelector").map()?));
    }
    let sets = spec.at("clusterSets").items()?;
    let sets = sets
        .iter()
        .map(|field| Ok(members(field.required_text()?, import.all)))
        .collect::<Result<Vec<_>, String>>()?;
    if !sets.is_empty() && !sets.contains(&json!({})) {
        predicates.extend(predicates.is_empty().then(Default::default));
        let each = predicates
            .iter()
            .flat_map(|(labels, claims)| sets.iter().map(|set| (both(labels, set), claims.clone())));
        predicates = each.collect();
    }
    let given = |selector: Map<String, Value>| Some(selector).filter(|it| !it.is_empty());
    let predicates = predicates
        .into_iter()
        .map(|(labels, claims)| json!({"labelSelector": given(labels), "claimSelector": given(claims)}));
    let (predicates, tolerations): (Vec<_>, _) = (predicates.collect(), tolerations(import, &spec)?);
    Ok(json!({
        "predicates": Some(predicates).filter(|it| !it.is_empty()),
        "numberOfSeeds": spec.at("numberOfClusters").take(),
        "tolerations": Some(tolerations).filter(|it| !it.is_empty()),
    }))
}

/// The selector that matches what both do.
fn both(selector: &Map<String, Value>, set: &Value) -> Map<String, Value> {
    let labels = set["matchLabels"].as_object().into_iter().flatten();
    let labels = labels.map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]}));
    let expressions = [selector.get("matchExpressions"), set.get("matchExpressions")];
    let expressions = expressions.into_iter().flatten().filter_map(Value::as_array).flatten().cloned();
    let mut both = selector.clone();
    both.insert("matchExpressions".to_owned(), expressions.chain(labels).collect());
    both
}

fn tolerations(import: &mut Import<'_>, spec: &Field<'_>) -> Result<Vec<Value>, String> {
    let mut all = Vec::new();
    for toleration in spec.at("tolerations").items()? {
        let [key, operator, value, effect] =
            ["key", "operator", "value", "effect"].map(|field| toleration.at(field).text());
        let key = key?.map(|given| if is_about_reach(given) { Taint::UNREACHABLE } else { given });
        let seconds = toleration.at("tolerationSeconds").take();
        let made = json!({"key": key, "operator": operator?, "value": value?, "effect": effect?, "tolerationSeconds": seconds});
        all.extend((!all.contains(&made)).then_some(made));
    }
    if all.iter().all(|tolerated| {
        tolerated["key"] != Taint::UNREACHABLE
            && (!tolerated["key"].is_null() || !tolerated["tolerationSeconds"].is_null())
    }) {
        let fix = format!("tolerate {} with tolerationSeconds", Taint::UNREACHABLE);
        import
            .notes
            .push(format!("it now keeps a cluster that becomes unreachable; to have that evicted, {fix}"));
    }
    Ok(all)
}
