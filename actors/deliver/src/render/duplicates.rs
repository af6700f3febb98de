//! Lists in a pod's spec that name one thing twice. kubectl takes them, and server-side apply does not. No I/O.

use serde_json::{Value, json};

use crate::{Manifest, object::SERVICE};

/// A port that has lost its name, for the pods with these labels.
struct Unnamed {
    namespace: String,
    labels: Value,
    name: Value,
    number: Value,
}

/// Leaves one of each, so that the pods run as they would have with all.
pub(super) fn merge(manifests: &mut [Manifest]) {
    let mut unnamed = Vec::new();
    for manifest in manifests.iter_mut().filter(|manifest| !manifest.id().kind.is_custom()) {
        let namespace = manifest.id().namespace;
        manifest.edit(|object| {
            let mut places = ["/spec/jobTemplate/spec/template", "/spec/template", ""].into_iter();
            let place = places.find(|pointer| {
                object.pointer(pointer).is_some_and(|pod| pod["spec"]["containers"].is_array())
            });
            if let Some(pod) = place.and_then(|pointer| object.pointer_mut(pointer)) {
                merge_pod(pod, &namespace, &mut unnamed);
            }
            // A ServiceAccount has these too.
            for list in ["imagePullSecrets", "secrets"] {
                keep_first(items(object, list), |secret| secret["name"].clone());
            }
        });
    }
    for manifest in manifests {
        let id = manifest.id();
        let (selector, ports, field) = match id.kind.pair() {
            SERVICE if manifest.json()["spec"]["selector"].is_object() => {
                ("/spec/selector", "/spec/ports", "targetPort")
            }
            ("networking.k8s.io", "NetworkPolicy") => {
                ("/spec/podSelector/matchLabels", "/spec/ingress", "port")
            }
            _ => continue,
        };
        let selector =
            manifest.json().pointer(selector).and_then(Value::as_object).cloned().unwrap_or_default();
        // A manifest without a namespace may well get the other's.
        let is_near = |unnamed: &&Unnamed| {
            unnamed.namespace == id.namespace || unnamed.namespace.is_empty() || id.namespace.is_empty()
        };
        for port in unnamed
            .iter()
            .filter(is_near)
            .filter(|unnamed| selector.iter().all(|(key, value)| unnamed.labels[key] == *value))
        {
            manifest.edit(|object| {
                object.pointer_mut(ports).into_iter().for_each(|list| renumber(list, field, port));
            });
        }
    }
}

fn items<'a>(parent: &'a mut Value, list: &str) -> Option<&'a mut Vec<Value>> {
    parent.get_mut(list)?.as_array_mut()
}

/// Gives those that it has dropped.
fn keep_first(list: Option<&mut Vec<Value>>, key: fn(&Value) -> Value) -> Vec<Value> {
    let mut seen = std::collections::HashSet::new();
    list.map(|all| all.extract_if(.., |item| !seen.insert(key(item))).collect()).unwrap_or_default()
}

fn merge_pod(pod: &mut Value, namespace: &str, unnamed: &mut Vec<Unnamed>) {
    let (labels, spec) = (pod["metadata"]["labels"].clone(), &mut pod["spec"]);
    keep_first(items(spec, "imagePullSecrets"), |secret| secret["name"].clone());
    for mut alias in keep_first(items(spec, "hostAliases"), |other| other["ip"].clone()) {
        let first = items(spec, "hostAliases").into_iter().flatten().find(|other| other["ip"] == alias["ip"]);
        if let Some((names, more)) =
            first.and_then(|kept| items(kept, "hostnames")).zip(items(&mut alias, "hostnames"))
        {
            names.append(more);
        }
    }
    for list in ["containers", "initContainers"] {
        for container in items(spec, list).into_iter().flatten() {
            items(container, "env").map(merge_env);
            let key = |declared: &Value| {
                json!([declared["containerPort"], declared["protocol"].as_str().unwrap_or("TCP")])
            };
            // One entry cannot stand for two ports of the host. The server then refuses both, by their key.
            let ports = container["ports"].as_array().cloned().unwrap_or_default();
            let clash = |a: &Value, b: &Value| {
                let differs =
                    |field: &&str| !a[field].is_null() && !b[field].is_null() && a[field] != b[field];
                key(a) == key(b) && ["hostPort", "hostIP"].iter().any(differs)
            };
            if ports.iter().any(|a| ports.iter().any(|b| clash(a, b))) {
                continue;
            }
            for port in keep_first(items(container, "ports"), key) {
                let first = items(container, "ports")
                    .into_iter()
                    .flatten()
                    .find(|declared| key(declared) == key(&port));
                let Some((Value::Object(first), Value::Object(more))) = first.zip(Some(port)) else {
                    continue;
                };
                for (field, value) in &more {
                    first.entry(field).or_insert_with(|| value.clone());
                }
                let Some(name) = more
                    .get("name")
                    .filter(|name| name.is_string() && first.get("name") != Some(name))
                    .cloned()
                else {
                    continue;
                };
                let number = more.get("containerPort").cloned().unwrap_or_default();
                let port = Unnamed { namespace: namespace.to_owned(), labels: labels.clone(), name, number };
                renumber(container, "port", &port);
                unnamed.push(port);
            }
        }
    }
}

/// The last of a name wins, and `$(NAME)` means the last before it.
fn merge_env(env: &mut Vec<Value>) {
    let mut place = 0;
    while let Some(name) =
        env.get(place).map(|variable| variable["name"].as_str().unwrap_or_default().to_owned())
    {
        let Some(next) = env[place + 1..]
            .iter()
            .position(|variable| variable["name"] == *name)
            .filter(|_| !name.is_empty())
        else {
            place += 1;
            continue;
        };
        let (reference, other) = (format!("$({name})"), format!("{name}_SOWER_{place}"));
        let mut is_used = false;
        for later in &mut env[place + 1..=place + 1 + next] {
            if let Some(Value::String(value)) = later.get_mut("value") {
                // `$$` is a plain dollar.
                let parts: Vec<_> =
                    value.split("$$").map(|part| part.replace(&reference, &format!("$({other})"))).collect();
                is_used |= std::mem::replace(value, parts.join("$$")) != *value;
            }
        }
        if is_used {
            env[place]["name"] = other.into();
        } else {
            env.remove(place);
        }
    }
}

/// Puts the number of `port` for its name, in each `field` below `value`.
fn renumber(value: &mut Value, field: &str, port: &Unnamed) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| renumber(item, field, port)),
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(key, value)| match key == field && *value == port.name {
                true => value.clone_from(&port.number),
                false => renumber(value, field, port),
            });
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_variable_wins_and_what_refers_to_an_earlier_one_still_gets_that() {
        let list = |all: &[(&str, &str)]| {
            all.iter().map(|pair| json!({"name": pair.0, "value": pair.1})).collect::<Vec<_>>()
        };
        let mut env = list(&[("A", "1"), ("B", "$$(A)"), ("A", "2"), ("A", "$(A):3"), ("C", "$(A)")]);
        merge_env(&mut env);
        assert_eq!(env, list(&[("B", "$$(A)"), ("A_SOWER_1", "2"), ("A", "$(A_SOWER_1):3"), ("C", "$(A)")]));
    }
}
