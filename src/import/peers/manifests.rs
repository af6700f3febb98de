//! The source of an add-on that is no chart. Its folder stays in Git if that, with patches, gives the same objects.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use sower_deliver::git::{KUSTOMIZATION_FILES, Node, Staged, Tree};

use super::{
    AddOn, Git,
    checkout::{Files, Remote, failed, first_document, join},
    items, kind,
    secrets::is_encrypted,
    text,
};

/// The path of the kustomization in `folder`, if it has one.
pub(super) fn kustomization_in(files: &Files, folder: &str) -> Option<String> {
    KUSTOMIZATION_FILES
        .iter()
        .filter_map(|name| join(folder, name).ok())
        .find(|path| files.contains_key(path))
}

/// What `folder` builds once `edit` has changed its kustomization, which is made if there is none.
pub(super) fn build(
    git: &Git,
    files: &Files,
    folder: &str,
    edit: impl FnOnce(&mut Value),
) -> Result<Vec<Value>, String> {
    let path = kustomization_in(files, folder).map_or_else(|| join(folder, KUSTOMIZATION_FILES[0]), Ok)?;
    let mut kustomization = match files.get(&path) {
        Some(node) => first_document(&path, node)?
            .filter(Value::is_object)
            .ok_or_else(|| format!("{path} is not a map of fields"))?,
        None => json!({}),
    };
    edit(&mut kustomization);
    // Kustomize refuses one that lists nothing.
    if kustomization.as_object().is_some_and(|it| it.values().all(|field| *field == json!([]))) {
        return Ok(Vec::new());
    }
    let mut files = files.clone();
    files.insert(path, Node::File(kustomization.to_string().into()));
    let tree = Tree::new(files.into_iter().collect()).map_err(failed)?;
    git.objects(Staged::new(&tree, folder).map_err(failed)?)
}

/// Adds `more` to the list `field` of a kustomization.
pub(super) fn append(kustomization: &mut Value, field: &str, more: Vec<Value>) {
    if !more.is_empty() {
        kustomization[field] = items(&kustomization[field]).cloned().chain(more).collect();
    }
}

/// Has `add_on` deliver `wanted`, which the other tool makes of `folder` in the checkout, if it has one.
pub(super) fn set_source(
    git: &mut Git,
    add_on: &mut AddOn,
    folder: Option<(&Remote, &str)>,
    wanted: Vec<Value>,
) -> Result<(), String> {
    if let Some(locked) = wanted.iter().find(|it| is_encrypted(it)) {
        return Err(format!(
            "{} {} is encrypted with SOPS, and sower decrypts nothing; take it \
                 out, and deliver it by a Package's `secrets`",
            kind(locked).1,
            text(locked, "/metadata/name")
        ));
    }
    if let Some((remote, path)) = folder {
        let built = Staged::new(&git.tree, path).map_err(failed).and_then(|staged| git.objects(staged));
        let patches = built
            .ok()
            .filter(|_| !add_on.is_secret)
            .and_then(|built| patches(&built, &wanted, add_on.namespace.as_deref()));
        let why = match patches.map(|it| (it, git.repository(remote, &mut add_on.notes))) {
            Some((patches, Ok(repository))) => {
                add_on.spec["source"]["git"] = json!({"repository": repository, "path": path});
                if patches.iter().any(|it| it["patch"].is_array()) {
                    add_on.notes.push(
                        "what it does to its folder has become patches of the objects \
                         that are there now; a new object gets none"
                            .to_owned(),
                    );
                }
                add_on.extend("patches", patches);
                return Ok(());
            }
            Some((_, Err(why))) => why,
            None => "sower would not make the same of its folder; change them there from now on".to_owned(),
        };
        add_on.notes.push(format!("its objects were copied into the Package: {why}"));
    }
    add_on.is_secret |= wanted.iter().any(|it| kind(it) == ("", "Secret"));
    add_on.spec["source"]["manifests"] = wanted.into();
    Ok(())
}

/// The patches that make `wanted` of `built`, if each of those is among them. `namespace` is that of objects which name none.
fn patches(built: &[Value], wanted: &[Value], namespace: Option<&str>) -> Option<Vec<Value>> {
    let name = |it: &Value| text(it, "/metadata/name").to_owned();
    let place = |it: &Value| {
        Some(text(it, "/metadata/namespace")).filter(|it| !it.is_empty()).or(namespace).map(str::to_owned)
    };
    let (mut all, mut matched) = (Vec::new(), BTreeSet::new());
    for object in built {
        let is_alike = |other: &Value| kind(other) == kind(object) && name(other) == name(object);
        let is_alone = built.iter().filter(|it| is_alike(it)).count() == 1;
        let mut target = json!({"kind": kind(object).1, "name": name(object)});
        if !is_alone {
            target["namespace"] = place(object)?.into();
        }
        if wanted.iter().chain(built).any(|it| kind(it).1 == kind(object).1 && kind(it).0 != kind(object).0) {
            target["group"] = kind(object).0.into();
        }
        let Some(at) = wanted.iter().position(|it| is_alike(it) && (is_alone || place(it) == place(object)))
        else {
            // So it holds for the next HelmRelease too, and once the last is gone from Git.
            if kind(object).0.ends_with(".fluxcd.io") {
                target = json!({"group": kind(object).0, "kind": kind(object).1});
            }
            let deletion = json!({"target": target, "patch": {"$patch": "delete"}, "optional": true});
            all.extend((!all.contains(&deletion)).then_some(deletion));
            continue;
        };
        let mut goal = wanted[at].clone();
        if object["metadata"].get("namespace").is_none() && place(&goal) == place(object) {
            goal["metadata"].as_object_mut()?.remove("namespace");
        }
        // A patch would repeat a Secret's data, and sower would take that text for a placeholder.
        let changes = json_patch::diff(object, &goal);
        if (!changes.is_empty() && kind(object).1 == "Secret") || object.to_string().contains("${seed.") {
            return None;
        }
        all.extend((!changes.is_empty()).then(|| json!({"target": target, "patch": changes})));
        matched.insert(at);
    }
    (matched.len() == wanted.len()).then_some(all)
}
