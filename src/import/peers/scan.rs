//! Finds the objects among files as people keep them, beside values, templates and patches.

use std::{collections::BTreeSet, path::Path, sync::LazyLock};

use regex::bytes::Regex;
use serde_json::Value;
use sower_deliver::{
    git::{KUSTOMIZATION_FILES, Staged},
    yaml,
};

use super::{Git, Report, kind, name_for, text};
use crate::{
    input::objects::{File, Found},
    suggest,
};

/// The kinds that ask for add-ons.
const KINDS: [(&str, &str); 6] = [
    ("argoproj.io", "Application"),
    ("argoproj.io", "ApplicationSet"),
    ("helm.toolkit.fluxcd.io", "HelmRelease"),
    ("kustomize.toolkit.fluxcd.io", "Kustomization"),
    ("config.projectsveltos.io", "ClusterProfile"),
    ("config.projectsveltos.io", "Profile"),
];

/// One object of the user's.
#[derive(Clone)]
pub(super) struct Object {
    pub(super) value: Value,
    /// Its file, line, kind and name.
    pub(super) place: String,
    /// Its file in the checkout, if it was found in a folder.
    pub(super) path: Option<String>,
}

impl Object {
    pub(super) fn kind(&self) -> (&str, &str) {
        kind(&self.value)
    }

    pub(super) fn name(&self) -> &str {
        text(&self.value, "/metadata/name")
    }

    pub(super) fn namespace(&self) -> &str {
        text(&self.value, "/metadata/namespace")
    }
}

pub(super) fn mentions_a_tool(file: &File) -> bool {
    static API: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        Regex::new(
            r"apiVersion\W+(argoproj\.io|[\w.]+\.(fluxcd|projectsveltos)\.io)/|argocd\.argoproj\.io/secret-type",
        )
    });
    let text = file.text();
    API.as_ref().is_ok_and(|api| api.is_match(text.as_ref().map_or(&file.bytes, String::as_bytes)))
}

/// A file in a folder need not have objects. One that names a tool's kind must, or an add-on could be lost unseen.
pub(super) fn objects(
    files: &[File],
    git: &Git,
    report: &mut Report,
) -> anyhow::Result<(Vec<Found>, Vec<Object>)> {
    let (mut all, mut objects, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
    for file in files.iter().filter(|it| seen.insert(it.path.canonicalize().unwrap_or(it.path.clone()))) {
        let is_in_chart = |it: &Path| it.ends_with("templates") && it.with_file_name("Chart.yaml").exists();
        if let Some(templates) = file.path.ancestors().find(|it| !file.is_named && is_in_chart(it)) {
            let text = file.text().unwrap_or_default();
            if mentions_a_tool(file) && KINDS.iter().any(|it| text.contains(&format!("kind: {}", it.1))) {
                let chart =
                    templates.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
                report.leave_out(&name_for(&chart), &file.label(), MADE_BY_A_CHART);
            }
            continue;
        }
        let found = match file.objects() {
            Ok(found) => found,
            Err(error) if file.is_named || (mentions_a_tool(file) && !is_harmless(file)) => {
                return Err(error);
            }
            Err(_) => continue,
        };
        let path = git.path_of(&file.path).filter(|_| !file.is_named);
        for it in &found {
            if KINDS.contains(&it.kind()) && !it.text("/metadata/name").is_ascii() {
                anyhow::bail!(it.says("metadata.name may have only lower-case letters, digits, '-' and '.'"));
            }
            objects.push(Object { value: it.object.clone(), place: it.to_string(), path: path.clone() });
            if let Some(meant) = misspelt(it.kind()) {
                let why = format!(
                    "there is no such kind in {}; did you mean {} of {}?",
                    it.text("/apiVersion"),
                    meant.1,
                    meant.0
                );
                report.leave_out(&name_for(it.text("/metadata/name")), &it.to_string(), &why);
            }
        }
        all.extend(found);
    }
    Ok((all, objects))
}

pub(super) const MADE_BY_A_CHART: &str = "a chart makes objects of the other tool; import what `helm \
     template` or `kubectl get -o yaml` prints of them";

fn misspelt((group, kind): (&str, &str)) -> Option<(&'static str, &'static str)> {
    let is_near = |known: &(&str, &str)| {
        (group == known.0 && suggest::is_slip(kind, known.1))
            || (kind == known.1 && suggest::is_slip(group, known.0))
    };
    KINDS.into_iter().find(is_near).filter(|_| !KINDS.contains(&(group, kind)))
}

/// Whether a file that is not all objects only speaks of a tool's kinds, as values, a kustomization and its patches do.
fn is_harmless(file: &File) -> bool {
    let Some(documents) = file.text().ok().and_then(|text| yaml::documents(&text).ok()) else { return false };
    let has_kustomization = KUSTOMIZATION_FILES.iter().any(|name| file.path.with_file_name(name).exists());
    documents.iter().all(|it| {
        let is_whole = !text(it, "/metadata/name").is_empty() && !kind(it).1.is_empty();
        !(KINDS.iter().any(|known| known.0 == kind(it).0) || it["items"].is_array())
            || (has_kustomization && !is_whole)
    })
}

/// `objects`, with what a kustomization builds in place of the files that it reads, if Argo CD's or Sveltos's are among them.
/// Flux builds by rules of its own.
pub(super) fn built(objects: &[Object], git: &Git, report: &mut Report) -> Vec<Object> {
    let is_tools = |it: &&Object| KINDS.contains(&it.kind()) && !it.kind().0.ends_with("fluxcd.io");
    let theirs: BTreeSet<_> = objects.iter().filter(is_tools).filter_map(|it| it.path.as_deref()).collect();
    let mut staged = Vec::new();
    for folder in git.kustomizations().filter(|_| !theirs.is_empty()) {
        let Ok(it) = Staged::new(&git.tree, folder) else {
            let below = objects
                .iter()
                .filter(is_tools)
                .filter(|it| it.path.iter().any(|path| Path::new(path).starts_with(folder)));
            below.for_each(|it| {
                report.note(
                    &it.place,
                    &format!(
                        "sower cannot build the kustomization in {folder}, and has read this file as it \
                 is; if that changes it, import what `kustomize build` prints"
                    ),
                );
            });
            continue;
        };
        let paths: BTreeSet<_> = it.paths().map(str::to_owned).collect();
        staged.extend(paths.iter().any(|path| theirs.contains(&**path)).then_some((folder, paths, it)));
    }
    let all_paths: Vec<_> = staged.iter().map(|it| it.1.clone()).collect();
    let mut all: Vec<_> = objects
        .iter()
        .filter(|it| !it.path.iter().any(|path| all_paths.iter().any(|read| read.contains(path))))
        .cloned()
        .collect();
    for (folder, paths, it) in staged {
        if all_paths.iter().any(|other| other.len() > paths.len() && other.is_superset(&paths)) {
            continue;
        }
        let place = format!("the kustomization in {}", if folder.is_empty() { "." } else { folder });
        match git.objects(it) {
            Ok(made) => all.extend(made.into_iter().map(|value| Object {
                place: place_of(&value, objects, &place),
                value,
                path: None,
            })),
            Err(why) => report.leave_out(&name_for(folder), &place, &why),
        }
    }
    all
}

/// Where `built` was most likely written. Patches have its name too, and are shorter.
pub(super) fn place_of(built: &Value, written: &[Object], otherwise: &str) -> String {
    let name = text(built, "/metadata/name");
    let same = written.iter().filter(|it| it.kind() == kind(built) && it.name() == name);
    let likeness = |it: &&Object| (it.value["spec"] == built["spec"], it.value.to_string().len());
    same.max_by_key(likeness)
        .map_or_else(|| format!("{otherwise}: {} {name}", kind(built).1), |it| it.place.clone())
}
