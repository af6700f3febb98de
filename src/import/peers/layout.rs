//! From add-ons to files. Those of one group share a Package as far as overlays can say how they differ.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use sower_proto::{PackageSpec, names};

use super::{AddOn, Fleet, Imported, entries, items, object, seeds::Seeds, symbol, unique};
use crate::{document::document, input::package::move_to_chunks, offline};

/// What an overlay can change of a source.
const OVERLAID: [(&str, &[&str]); 2] =
    [("git", &["repository", "path"]), ("helm", &["version", "chart", "repository", "oci"])];
/// Where placeholders may stand.
const VARIABLE: [&str; 6] =
    ["/source/manifests", "/source/git/path", "/values", "/valuesFrom", "/patches", "/extraManifests"];

pub(super) fn files(fleet: Fleet) -> anyhow::Result<Imported> {
    let Fleet { git, secrets, add_ons, clusters, report } = fleet;
    let mut imported = Imported { report, ..Imported::default() };
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for add_on in without_rivals(add_ons, &mut imported) {
        groups.entry(add_on.group.clone()).or_default().push(add_on);
    }
    // The names of the Secrets and Repositories that are in use, each with an object that uses it.
    let (mut used, mut taken) = (BTreeMap::new(), groups.keys().cloned().collect());
    for (name, group) in groups {
        match group_objects(&name, group.clone(), &mut taken, &secrets.namespace) {
            Ok((objects, chunks)) => {
                imported.files.insert(format!("addons/{name}.yaml"), objects);
                imported.credentials.extend(chunks);
                imported.report.carry(&name);
                for add_on in &group {
                    add_on.notes.iter().for_each(|note| imported.report.note(&add_on.place, note));
                    references(&add_on.spec, &add_on.place, &mut used);
                }
            }
            Err(why) => group.iter().for_each(|it| imported.report.leave_out(&name, &it.place, &why)),
        }
    }
    let repositories = git.repositories.iter().filter(|it| used.contains_key(&("repository", it.0.clone())));
    let repositories = repositories.map(|(name, spec)| object("Repository", name, spec)).collect();
    for (file, mut objects) in
        [("repositories.yaml", repositories), ("seeds.yaml", clusters.into_values().collect::<Vec<_>>())]
    {
        for it in &mut objects {
            let title = format!("{} {}", super::kind(it).1, super::text(it, "/metadata/name"));
            offline::check(it).map_err(|why| anyhow::anyhow!("{title} cannot be made: {why}"))?;
            references(&it["spec"], &title, &mut used);
        }
        imported.files.extend((!objects.is_empty()).then(|| (file.to_owned(), objects)));
    }
    for (name, entry) in &secrets.all {
        match (used.get(&("secret", name.clone())), entry) {
            (None, _) => {}
            (Some(_), Ok(data)) => imported.credentials.push(secrets.object(name, data)),
            (Some(place), Err(content)) => {
                imported.report.note(
                    place,
                    &format!("make the Secret {name} in {} on the hub, with {content}", secrets.namespace),
                );
            }
        }
    }
    Ok(imported)
}

fn references(spec: &Value, place: &str, used: &mut BTreeMap<(&'static str, String), String>) {
    items(spec).for_each(|item| references(item, place, used));
    for (key, value) in entries(spec) {
        let sort = match &**key {
            "repository" => "repository",
            "secretName" | "pullSecret" | "caSecret" => "secret",
            "source" | "git" | "helm" | "verify" | "valuesFrom" | "kubeconfig" => {
                references(value, place, used);
                continue;
            }
            _ => continue,
        };
        used.entry((sort, value.as_str().unwrap_or_default().to_owned())).or_insert_with(|| place.to_owned());
    }
}

/// Two that ask for different things under one name on one cluster fight in the other tool, and would stall here.
fn without_rivals(mut all: Vec<AddOn>, imported: &mut Imported) -> Vec<AddOn> {
    let key = |it: &AddOn| Some((it.seeds.name()?.to_owned(), it.namespace.clone(), it.name.clone()));
    let mut asked = BTreeMap::<_, BTreeSet<_>>::new();
    for (key, it) in all.iter().filter_map(|it| Some((key(it)?, it))) {
        asked.entry(key).or_default().insert(json!([it.group, it.spec, it.last_values]).to_string());
    }
    for it in all.extract_if(.., |it| key(it).is_some_and(|key| asked[&key].len() > 1)) {
        let why = format!(
            "several objects ask for {} in one namespace of one cluster; import only the one that counts",
            it.name
        );
        imported.report.leave_out(&it.group, &it.place, &why);
    }
    all
}

/// The Packages and Configurations of one file, and the Secrets that hold their manifests.
fn group_objects(
    name: &str,
    mut group: Vec<AddOn>,
    taken: &mut BTreeSet<String>,
    sower_ns: &str,
) -> Result<(Vec<Value>, Vec<Value>), String> {
    use_seed_names(&mut group);
    let mut sharing = Vec::<Vec<AddOn>>::new();
    for add_on in group {
        match sharing
            .iter_mut()
            .find(|all| fixed(&all[0]) == fixed(&add_on) && all.iter().all(|it| may_share(it, &add_on)))
        {
            Some(all) => all.push(add_on),
            None => sharing.push(vec![add_on]),
        }
    }
    let (mut objects, mut chunks, mut components) = (Vec::new(), Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for all in &sharing {
        let own = match (sharing.len(), all[0].seeds.name().filter(|_| all.len() == 1)) {
            (1, _) => name.to_owned(),
            (_, seed) => unique(&format!("{name}-{}", seed.unwrap_or_default()), |it| taken.contains(it)),
        };
        taken.insert(own.clone());
        let mut package = package(&own, all)?;
        if all[0].is_secret {
            let mut spec: PackageSpec =
                serde_json::from_value(package["spec"].clone()).map_err(|it| it.to_string())?;
            chunks.extend(move_to_chunks(&own, &mut spec.source, sower_ns).map_err(super::checkout::failed)?);
            package["spec"]["source"] = json!(spec.source);
        }
        let mut alike = BTreeMap::<_, (Value, Vec<_>)>::new();
        for add_on in all {
            let component = component(&own, add_on, all.iter().all(|it| it.namespace == add_on.namespace))?;
            alike
                .entry(component.to_string())
                .or_insert((component, Vec::new()))
                .1
                .push(add_on.seeds.clone());
        }
        for (component, seeds) in alike.into_values() {
            for it in Seeds::union(seeds) {
                components.entry(it).or_default().push(component.clone());
            }
        }
        objects.push(package);
    }
    for (place, (seeds, components)) in components.iter().enumerate() {
        let own = if place == 0 { name.to_owned() } else { unique(name, |it| taken.contains(it)) };
        let mut spec = json!({"components": components});
        if *seeds != Seeds::default() {
            spec["seedSelector"] = seeds.selector();
        }
        objects.push(object("Configuration", &own, &spec));
        taken.insert(own);
    }
    for it in &objects {
        offline::check(&mut it.clone())
            .map_err(|why| format!("as a {} of sower, {why}", super::kind(it).1))?;
    }
    Ok((objects, chunks))
}

/// Where single clusters differ only by their own names, a placeholder says that.
fn use_seed_names(group: &mut [AddOn]) {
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
fn fixed(add_on: &AddOn) -> Value {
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
fn may_share(a: &AddOn, b: &AddOn) -> bool {
    a.spec == b.spec || a.seeds.and(&b.seeds).is_none()
}

fn package(name: &str, all: &[AddOn]) -> Result<Value, String> {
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

fn component(package: &str, add_on: &AddOn, has_its_namespace: bool) -> Result<Value, String> {
    let is_name = |text: &&String| symbol::is_in(text) || names::is_name(text);
    if let Some(unfit) = [&add_on.name].into_iter().chain(&add_on.namespace).find(|it| !is_name(it)) {
        return Err(format!("{unfit:?} cannot be the name or the namespace of an add-on"));
    }
    let mut component = tidy(json!({
        "package": package,
        "name": Some(&add_on.name).filter(|it| *it != package),
        "namespace": add_on.namespace.as_ref().filter(|_| !has_its_namespace),
        "values": add_on.last_values,
    }));
    symbol::finish(&mut component).map(|()| component)
}

/// Without the fields that say nothing.
fn tidy(mut map: Value) -> Value {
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
