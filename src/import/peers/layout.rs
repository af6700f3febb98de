//! From add-ons to files. Those of one group share a Package as far as overlays can say how they differ.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use sower_proto::{PackageSpec, names};

use super::{
    AddOn, Fleet, Imported, entries, items, object,
    overlays::{fixed, may_share, package, tidy, use_seed_names},
    seeds::Seeds,
    symbol, unique,
};
use crate::{input::package::move_to_chunks, offline};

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
        let own = fixed(&add_on);
        match sharing
            .iter_mut()
            .find(|all| fixed(&all[0]) == own && all.iter().all(|it| may_share(it, &add_on)))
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
