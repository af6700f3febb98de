//! A hub that exists only as files.

pub(crate) mod added;
pub(crate) mod foreign;
pub(crate) mod outcome;
pub(crate) mod placing;
pub(crate) mod schema;
pub(crate) mod selectors;
pub(crate) mod takeover;

use std::{collections::BTreeMap, sync::Arc};

use anyhow::anyhow;
use serde::Deserialize;
use serde_json::{Value, json};
use sower_deliver::revision::{inspect, placeholders};
use sower_fleet::HubKind;
use sower_plan::{Index, PackageInfo, RevisionInfo, StoreExt};
use sower_proto::{
    InstallationSpec, ModuleSet, Package, PackageRevision, PackageRevisionSpec, Reason, condition::Verdict,
    names,
};

use self::foreign::{Foreign, Remarks};
use crate::input::objects::Found;

pub(crate) const API_VERSION: &str = "sower.dev/v1alpha1";

/// The hub as it would be with sower's objects among `found` on it, and what is to be said of the `foreign` ones.
/// `sower_ns` is sower's namespace, and `default` that of objects which name none.
pub(crate) fn index(
    found: &[Found],
    foreign: &Foreign,
    sower_ns: &str,
    default: &str,
) -> anyhow::Result<(Index, Remarks)> {
    let mut index = Index::new(sower_ns);
    // The files do not say how sower is run, unless a reporter's Installation is among them.
    let mut reporters = found
        .iter()
        .filter_map(|found| serde_json::from_value(found.object["spec"]["release"]["reporter"].clone()).ok());
    index.listener = Some(reporters.next_back().unwrap_or_default());
    for (id, item) in identify(found, default)? {
        add(&mut index, &id, item.object.clone()).map_err(|why| anyhow!(item.says(&why)))?;
    }
    let mut remarks = Remarks::default();
    for (name, discovery) in index.discoveries.clone().readable_by_key() {
        remarks.add(name, foreign.discover(&mut index, discovery, &[], default));
    }
    remarks.notes.extend(foreign.ask(&mut index, true));
    placing::settle(&mut index, jiff::Timestamp::now());
    Ok((index, remarks))
}

/// sower's objects among `found`, each once. `default` is the namespace of those which name none.
pub(crate) fn identify<'a>(found: &'a [Found], default: &str) -> anyhow::Result<Vec<(Reason, &'a Found)>> {
    let (mut all, mut seen) = (Vec::new(), BTreeMap::new());
    for item in found.iter().filter(|found| found.kind().0 == "sower.dev") {
        let kind = item.kind().1;
        let namespace = Some(item.text("/metadata/namespace")).filter(|it| !it.is_empty()).unwrap_or(default);
        let namespace = schema::is_namespaced(kind).then(|| namespace.to_owned());
        let id = Reason { namespace, ..Reason::new(kind, item.text("/metadata/name")) };
        match seen.insert(id.clone(), item) {
            None => all.push((id, item)),
            Some(first) if first.object == item.object => {}
            Some(first) => return Err(anyhow!("{item}: it is also in {}, with other content", first.file)),
        }
    }
    Ok(all)
}

/// Says what the hub would refuse in one of sower's objects.
pub(crate) fn check(object: &mut Value) -> Result<(), String> {
    if object["apiVersion"] != API_VERSION {
        return Err(format!("its apiVersion must be {API_VERSION}"));
    }
    check_metadata(object)?;
    schema::check(object)
}

fn check_metadata(object: &Value) -> Result<(), String> {
    let metadata = &object["metadata"];
    let is_short = object["kind"].as_str().is_some_and(schema::has_short_names);
    let name = metadata["name"].as_str().unwrap_or_default();
    let longest = if is_short { 63 } else { 253 };
    let is_word = |part: &str| !part.is_empty() && part.trim_matches('-') == part;
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
    if name.len() > longest || !name.chars().all(allowed) || !name.split('.').all(is_word) {
        return Err(format!(
            "metadata.name must be at most {longest} lower-case letters, digits, '-' and '.'"
        ));
    }
    if !metadata["namespace"].is_null() && !metadata["namespace"].as_str().is_some_and(names::is_dns_label) {
        return Err("metadata.namespace must be at most 63 lower-case letters, digits and '-'".to_owned());
    }
    for (key, value) in metadata["labels"].as_object().into_iter().flatten() {
        names::check_label(
            key,
            value
                .as_str()
                .ok_or_else(|| format!("metadata.labels.{key} must be a string; put it in quotes"))?,
        )?;
    }
    if let Some((key, _)) =
        metadata["annotations"].as_object().into_iter().flatten().find(|it| !it.1.is_string())
    {
        return Err(format!("metadata.annotations.{key} must be a string; put it in quotes"));
    }
    Ok(())
}

/// Checks `object`, and puts it into `index`.
pub(crate) fn add(index: &mut Index, id: &Reason, mut object: Value) -> Result<(), String> {
    // sower would put its finalizer on it.
    object["metadata"]["finalizers"] = json!([names::FINALIZER]);
    object["metadata"]["namespace"] = json!(id.namespace);
    check(&mut object)?;
    let unfit = |error: serde_json::Error| error.to_string();
    // These are what sower itself would make of the object.
    match &*id.kind {
        "Package" => {
            return serde_json::from_value(object)
                .map(|package| add_package(index, id.name.clone(), &package))
                .map_err(unfit);
        }
        "ModuleSet" => {
            let mut set: ModuleSet = serde_json::from_value(object).map_err(unfit)?;
            // A seed's first choice is that of the spec.
            set.status.get_or_insert_default().choice.get_or_insert_with(|| set.spec.choice.clone());
            object = json!(set);
        }
        // The planner knows an Installation by the name that its spec gives it.
        "Installation" => {
            object["metadata"]["name"] =
                InstallationSpec::deserialize(&object["spec"]).map_err(unfit)?.object_name().into();
        }
        _ => {}
    }
    let kind = HubKind::named(&id.kind);
    store(index, kind.ok_or_else(|| format!("sower has no kind {}", id.kind))?, &object)
}

/// Puts `object`, which is of `kind`, into `index` as a watch would.
fn store(index: &mut Index, kind: &HubKind, object: &Value) -> Result<(), String> {
    let update = kind.decode(&object.to_string()).map_err(|error| error.to_string())?;
    update.store(index);
    update.error.map_or(Ok(()), Err)
}

/// Nothing is fetched. A remote source takes the revision in the Package's status, if it has one.
fn add_package(index: &mut Index, name: String, package: &Package) {
    let (known, content) = (PackageInfo::from(package), package.spec.content());
    let is_remote = !content.source.is_inline() || content.is_composed();
    let spec = match is_remote {
        true => placeholders(&content).map(|placeholders| {
            let package = name.clone();
            PackageRevisionSpec {
                package,
                content,
                placeholders,
                reads_capabilities: true,
                ..PackageRevisionSpec::default()
            }
        }),
        false => inspect(&name, content).map(|inspected| inspected.spec),
    };
    let revision = spec.map_err(|failure| failure.0);
    let revision = revision
        .map(|spec| (known.revision.clone().ok().filter(|_| is_remote).unwrap_or_else(|| spec.name()), spec));
    set_package(index, name, known, revision);
}

/// `revision` is the name and the spec of that Package's, or why it has none.
pub(crate) fn set_package(
    index: &mut Index,
    name: String,
    known: PackageInfo,
    revision: Result<(String, PackageRevisionSpec), Verdict>,
) {
    let revision = revision.map(|(revision, spec)| {
        index
            .revisions
            .insert(revision.clone(), Ok(RevisionInfo::from(&PackageRevision::new(&revision, spec)).into()));
        revision
    });
    let revision = if known.is_deleting() { known.revision.clone() } else { revision };
    index.packages.insert(name, Ok(Arc::new(PackageInfo { revision, ..known })));
}
