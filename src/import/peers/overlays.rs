//! One Package for add-ons that differ from seed to seed.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use sower_proto::names;

use super::{AddOn, items, object, seeds::Seeds, symbol};
use crate::document::document;

/// What an overlay can change of a source.
const OVERLAID: [(&str, &[&str]); 2] =
    [("git", &["repository", "path"]), ("helm", &["version", "chart", "repository", "oci"])];
/// Where placeholders may stand.
const VARIABLE: [&str; 6] =
    ["/source/manifests", "/source/git/path", "/values", "/valuesFrom", "/patches", "/extraManifests"];

/// Where single clusters differ only by their own names, a placeholder says that.
pub(super) fn use_seed_names(group: &mut [AddOn]) {
    let names = group.iter().map(|it| it.seeds.name().map(str::to_owned)).collect::<Option<Vec<_>>>();
    let Some(names) = names else { return };
    for pointer in VARIABLE {
        let all = group.iter_mut().map(|it| it.spec.pointer_mut(pointer)).collect::<Option<_>>();
        unify(all.unwrap_or_default(), &names);
    }
    let mut own: Vec<_> = group.iter().map(|it| json!([it.name, it.namespace, it.last_values])).collect();
    unify(own.iter_mut().collect(), &names);
    for (it, mut own) in group.iter_mut().zip(own) {
        (it.name, it.namespace) =
            (own[0].as_str().unwrap_or_default().to_owned(), own[1].as_str().map(str::to_owned));
        it.last_values = own[2].take();
    }
}

fn unify(mut all: Vec<&mut Value>, names: &[String]) {
    if all.len() != names.len() || all.windows(2).all(|pair| pair[0] == pair[1]) {
        return;
    }
    match all[0].clone() {
        Value::String(_) => {
            let general =
                all.iter().zip(names).map(|(it, name)| Some(it.as_str()?.replace(name, &symbol::of("name"))));
            if let [Some(same)] = &*Vec::from_iter(general.collect::<BTreeSet<_>>()) {
                for it in &mut all {
                    **it = same.clone().into();
                }
            }
        }
        Value::Array(first) => (0..first.len())
            .for_each(|at| unify(all.iter_mut().filter_map(|it| it.get_mut(at)).collect(), names)),
        Value::Object(first) => first
            .keys()
            .for_each(|key| unify(all.iter_mut().filter_map(|it| it.get_mut(key)).collect(), names)),
        _ => {}
    }
}

/// What no overlay can change.
pub(super) fn fixed(add_on: &AddOn) -> Value {
    let mut spec = add_on.spec.clone();
    (spec["values"], spec["patches"]) = (Value::Null, Value::Null);
    for (sort, keys) in OVERLAID {
        for key in keys {
            spec.pointer_mut(&format!("/source/{sort}/{key}")).map(Value::take);
        }
    }
    json!([spec, add_on.is_paused, add_on.is_secret])
}

/// An overlay goes by the seed, and so cannot tell two installs on one seed apart.
pub(super) fn may_share(a: &AddOn, b: &AddOn) -> bool {
    a.spec == b.spec || a.seeds.and(&b.seeds).is_none()
}

pub(super) fn package(name: &str, all: &[AddOn]) -> Result<Value, String> {
    let mut spec = all[0].spec.clone();
    let commonest = all
        .iter()
        .max_by_key(|it| all.iter().filter(|other| other.spec["source"] == it.spec["source"]).count());
    spec["source"] = commonest.unwrap_or(&all[0]).spec["source"].clone();
    spec["values"] =
        all.iter().fold(spec["values"].clone(), |shared, it| common(&shared, &it.spec["values"]));
    let shared = (0..).take_while(|at| {
        all.iter().all(|it| it.spec["patches"].get(at).is_some_and(|patch| *patch == spec["patches"][at]))
    });
    let shared = shared.count();
    spec["patches"] = items(&spec["patches"]).take(shared).cloned().collect();
    spec["namespace"] =
        json!(all[0].namespace.as_ref().filter(|_| all.iter().all(|it| it.namespace == all[0].namespace)));

    let mut overlays = BTreeMap::<_, (Value, Vec<_>)>::new();
    for it in all {
        let mut source = rest(&it.spec["source"], &spec["source"]);
        // A version is laid over a tag, too.
        if source["helm"]["oci"].is_string()
            && let Some(version) = it.spec["source"]["helm"].get("version")
        {
            source["helm"]["version"] = version.clone();
        }
        let patches: Value = items(&it.spec["patches"]).skip(shared).cloned().collect();
        let overlay = tidy(
            json!({"source": source, "values": rest(&it.spec["values"], &spec["values"]), "patches": patches}),
        );
        overlays
            .entry(overlay.to_string())
            .or_insert((overlay, Vec::new()))
            .1
            .push(it.seeds.among(&all.iter().map(|it| &it.seeds)));
    }
    let overlays = overlays.into_values().filter(|it| it.0 != json!({})).flat_map(|(overlay, seeds)| {
        Seeds::union(seeds).into_iter().map(move |it| {
            let mut overlay = overlay.clone();
            overlay["seedSelector"] = it.selector();
            overlay
        })
    });
    spec["overlays"] = overlays.collect();

    let mut package = object("Package", name, &tidy(spec));
    symbol::finish(&mut package)?;
    for pointer in ["/spec/source/manifests", "/spec/extraManifests"] {
        if let Some(objects) = package.pointer_mut(pointer) {
            let text = items(objects)
                .map(document)
                .collect::<anyhow::Result<String>>()
                .map_err(|it| it.to_string())?;
            *objects = text.trim_start_matches("---\n").into();
        }
    }
    if all[0].is_paused {
        package["metadata"]["annotations"][names::PAUSED_ANNOTATION] = "true".into();
    }
    Ok(package)
}

/// Without the fields that say nothing.
pub(super) fn tidy(mut map: Value) -> Value {
    map.as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, it| ![json!(null), json!([]), json!({})].contains(it)));
    map
}

/// The values that both have. Null if there are none.
fn common(a: &Value, b: &Value) -> Value {
    match (a, b) {
        _ if a == b => a.clone(),
        (Value::Object(a), Value::Object(b)) => {
            let both = a
                .iter()
                .filter_map(|(key, it)| Some((key.clone(), common(it, b.get(key)?))))
                .filter(|it| !it.1.is_null());
            Some(both.collect::<serde_json::Map<_, _>>())
                .filter(|it| !it.is_empty())
                .map_or(Value::Null, Value::Object)
        }
        _ => Value::Null,
    }
}

/// What must be laid over `base` to give `whole`, which has all of its keys. Null if nothing.
fn rest(whole: &Value, base: &Value) -> Value {
    match (whole, base) {
        _ if whole == base => Value::Null,
        (Value::Object(fields), Value::Object(_)) => Value::Object(
            fields
                .iter()
                .map(|(key, it)| (key.clone(), rest(it, &base[key])))
                .filter(|it| !it.1.is_null())
                .collect(),
        ),
        _ => whole.clone(),
    }
}
