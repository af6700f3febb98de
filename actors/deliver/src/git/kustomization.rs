//! Gathers what a kustomization reads. No I/O.
//!
//! Kustomize's own guard is no sandbox: it builds any folder of the machine, and fetches any URL. So it is never shown a
//! path that a user wrote. Each is looked up in the tree, and the kustomization is written anew with the result.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    Tree,
    staged::Files,
    tree::{Found, join},
};
use crate::{
    Failure, limits,
    render::invalid,
    yaml::{self, Object},
};

/// What a kustomization's file may be called.
pub const NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The fields that name no file. Kustomize reads fields in any case.
#[rustfmt::skip]
const PLAIN: [&str; 17] = [
    "apiversion", "kind", "metadata", "nameprefix", "namesuffix", "namespace", "commonlabels", "labels",
    "commonannotations", "images", "imagetags", "replicas", "vars", "generatoroptions", "sortoptions", "buildmetadata",
    "helmglobals",
];
const DEEPEST: usize = 64;

/// The name of the kustomization in `folder`, if it has one.
pub(super) fn name_in(tree: &Tree, folder: &str) -> Result<Option<&'static str>, Failure> {
    let names = tree.names(folder);
    match NAMES.into_iter().filter(|name| names.contains(name)).collect::<Vec<_>>()[..] {
        [] => Ok(None),
        [only] => Ok(Some(only)),
        [first, second, ..] => {
            Err(invalid(format!("{} and {second} are both there; keep one", join(folder, first))))
        }
    }
}

/// All that Kustomize needs to build `folder`, by the paths that they have in the tree.
pub(super) fn stage(tree: &Tree, folder: &str) -> Result<Files, Failure> {
    let mut stager = Stager {
        tree,
        data: Files::new(),
        rewritten: Files::new(),
        seen: BTreeSet::new(),
        depth: 0,
        configs: 0,
    };
    stager.folder(folder)?;
    // A kustomization that is also some generator's data must still be the rewritten one.
    stager.data.append(&mut stager.rewritten);
    limits::RENDERED.check(stager.data.values().map(bytes::Bytes::len).sum())?;
    Ok(stager.data)
}

struct Stager<'a> {
    tree: &'a Tree,
    data: Files,
    rewritten: Files,
    seen: BTreeSet<String>,
    depth: usize,
    /// How many entries of plugins have been read. Folders that list one another can multiply them.
    configs: usize,
}

impl Stager<'_> {
    fn read(&self, folder: &str) -> Result<(String, Object), Failure> {
        let missing = || invalid(format!("{folder} has no kustomization.yaml"));
        let path = join(folder, name_in(self.tree, folder)?.ok_or_else(missing)?);
        match self.documents(&path)?.into_iter().next() {
            Some(Value::Object(fields)) => Ok((path, fields)),
            _ => Err(invalid(format!("{path} is not a map of fields"))),
        }
    }

    fn documents(&self, path: &str) -> Result<Vec<Value>, Failure> {
        let text = yaml::text(&self.tree.file(path)?.unwrap_or_default());
        text.and_then(|text| yaml::documents(&text).map_err(|it| it.to_string()))
            .map_err(|why| invalid(format!("{path}: {why}")))
    }

    fn folder(&mut self, folder: &str) -> Result<(), Failure> {
        if !self.seen.insert(folder.to_owned()) {
            return Ok(());
        }
        let ((path, mut fields), mut below) = (self.read(folder)?, Vec::new());
        for (key, value) in &mut fields {
            self.field(folder, key, value, &mut below)
                .map_err(|failure| failure.about(&format!("{path}: {key}")))?;
        }
        self.rewritten.insert(path, Value::Object(fields).to_string().into());
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(invalid(format!("{folder} is below more than {DEEPEST} kustomizations")));
        }
        below.iter().try_for_each(|folder| self.folder(folder))?;
        self.depth -= 1;
        Ok(())
    }

    /// Rewrites one field of the kustomization in `folder`, and notes the folders that it names in `below`.
    fn field(
        &mut self,
        folder: &str,
        key: &str,
        value: &mut Value,
        below: &mut Vec<String>,
    ) -> Result<(), Failure> {
        match &*key.to_ascii_lowercase() {
            "resources" | "bases" | "components" => {
                each_text(value, |written| match self.look_up(folder, written)? {
                    Found::Folder(real) => Ok(way_to(folder, below.push_mut(real))),
                    _ => self.file(folder, written),
                })
            }
            "crds" | "configurations" => each_text(value, |written| self.file(folder, written)),
            "patchesstrategicmerge" => each_text(value, |written| self.patch(folder, written)),
            "patches" | "patchesjson6902" | "replacements" | "configmapgenerator" | "secretgenerator"
            | "openapi" => self.paths_in(folder, value),
            "generators" | "transformers" | "validators" => self.plugins(folder, value),
            "helmcharts" | "helmchartinflationgenerator" => {
                Err(invalid("it would run helm; make the chart a Package"))
            }
            key if PLAIN.contains(&key) => Ok(()),
            _ => Err(invalid("a kustomization has no such field")),
        }
    }

    /// Rewrites the paths in a patch, a generator or a plugin's configuration, or in each of a list of them.
    fn paths_in(&mut self, folder: &str, value: &mut Value) -> Result<(), Failure> {
        if let Value::Array(items) = value {
            return items.iter_mut().try_for_each(|item| self.paths_in(folder, item));
        }
        for (key, value) in value.as_object_mut().into_iter().flatten() {
            match &*key.to_ascii_lowercase() {
                // Go takes some other letters for `s` and `k`.
                _ if !key.is_ascii() => return Err(invalid(format!("there is no field {key}"))),
                "path" | "env" | "envs" | "targetfilepath" => {
                    each_text(value, |written| self.file(folder, written))?;
                }
                "paths" => each_text(value, |written| self.patch(folder, written))?,
                "files" => each_text(value, |written| {
                    let name = written.rsplit('/').next().unwrap_or(written);
                    let (key, path) = written.split_once('=').unwrap_or((name, written));
                    Ok(format!("{key}={}", self.file(folder, path)?))
                })?,
                "replacements" => self.paths_in(folder, value)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn look_up(&self, folder: &str, written: &str) -> Result<Found<'_>, Failure> {
        if written.starts_with('/') {
            return Err(invalid(format!("{written} is outside the repository")));
        }
        let first = written.split('/').next().unwrap_or_default();
        match self.tree.find(&join(folder, written))? {
            // Not quoted: a URL may have a token in it.
            Found::Nothing
                if first.contains([':', '@']) || written.contains("?ref=") || first == "github.com" =>
            {
                Err(invalid(
                    "it names a remote base or file, and sower fetches none; copy that into the repository",
                ))
            }
            Found::Nothing => Err(invalid(format!("there is no {written}"))),
            found => Ok(found),
        }
    }

    /// Takes along the file that `folder` calls `written`, and gives what to call it.
    fn file(&mut self, folder: &str, written: &str) -> Result<String, Failure> {
        let Found::File(real, _) = self.look_up(folder, written)? else {
            return Err(invalid(format!("{written} is a folder, not a file")));
        };
        let way = way_to(folder, &real);
        self.data.insert(real.clone(), self.tree.file(&real)?.unwrap_or_default());
        Ok(way)
    }

    /// Likewise for a path or else the text of a patch.
    fn patch(&mut self, folder: &str, written: &str) -> Result<String, Failure> {
        if !written.contains(['\n', '{']) {
            return self.file(folder, written);
        }
        Ok(self.own_file(folder, written.to_owned()))
    }

    /// Puts `text` in a file of `folder`, and gives what to call that. Kustomize takes text that it cannot parse for a path.
    fn own_file(&mut self, folder: &str, text: String) -> String {
        let name = format!(".inline-{}", self.rewritten.len());
        self.rewritten.insert(join(folder, &name), text.into());
        format!("./{name}")
    }

    /// Puts the configurations of built-in plugins in place of the entries that lead to them.
    fn plugins(&mut self, folder: &str, entries: &mut Value) -> Result<(), Failure> {
        let mut written = Vec::new();
        each_text(entries, |entry| Ok(written.push_mut(entry.to_owned()).clone()))?;
        // As for Kustomize, those that are written out come first.
        let (inline, paths): (Vec<_>, Vec<_>) = written.iter().partition(|entry| entry.contains(['\n', '{']));
        let mut configs = Vec::new();
        for text in inline {
            configs.extend(yaml::documents(text).map_err(invalid)?);
        }
        paths.into_iter().try_for_each(|path| self.configurations(folder, path, 0, &mut configs))?;
        for config in &mut configs {
            let kind = config["kind"].as_str().unwrap_or_default();
            let is_built_in = config["apiVersion"] == "builtin"
                && (kind.ends_with("Transformer") || kind.ends_with("Generator"));
            if !is_built_in || kind.starts_with("Helm") {
                return Err(invalid(format!("the plugin {kind} would run a program, and sower runs none")));
            }
            self.paths_in(folder, config)?;
        }
        *entries = configs.iter().map(|config| self.own_file(folder, config.to_string())).collect();
        Ok(())
    }

    /// A folder of configurations may only list them. Otherwise it could patch a path into one.
    fn configurations(
        &mut self,
        folder: &str,
        written: &str,
        depth: usize,
        all: &mut Vec<Value>,
    ) -> Result<(), Failure> {
        self.configs += 1;
        limits::OBJECTS.check(self.configs + all.len())?;
        let Found::Folder(real) = self.look_up(folder, written)? else {
            all.extend(self.documents(&join(folder, written))?);
            return Ok(());
        };
        let (path, mut fields) = self.read(&real)?;
        let mut resources = fields.remove("resources").unwrap_or_default();
        if depth > DEEPEST || fields.keys().any(|key| !["apiVersion", "kind", "metadata"].contains(&&**key)) {
            return Err(invalid(format!(
                "{path} configures plugins, and so may have only `resources`, which must not loop"
            )));
        }
        each_text(&mut resources, |entry| {
            self.configurations(&real, entry, depth + 1, all).map(|()| String::new())
        })
    }
}

/// Replaces `value`, or each item if it is a list, by what `rewrite` makes of it.
fn each_text(
    value: &mut Value,
    mut rewrite: impl FnMut(&str) -> Result<String, Failure>,
) -> Result<(), Failure> {
    let items = match value {
        Value::Array(items) => items.as_mut_slice(),
        single => std::slice::from_mut(single),
    };
    items.iter_mut().try_for_each(|item| match item {
        Value::String(text) if !text.is_empty() => rewrite(text).map(|rewritten| *text = rewritten),
        Value::String(_) | Value::Null => Ok(()),
        _ => Err(invalid("a path must be text")),
    })
}

/// The path from `folder` to `real`. It begins with a dot, so that it cannot look like a URL.
fn way_to(folder: &str, real: &str) -> String {
    let depth = folder.split('/').filter(|step| !step.is_empty()).count();
    format!("./{}{real}", "../".repeat(depth))
}
