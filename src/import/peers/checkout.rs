//! The checkout that is imported, and the Repositories that the output names.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::bail;
use serde_json::{Value, json};
use sower_deliver::{
    Failure,
    git::{KUSTOMIZATION_FILES, Node, Staged, Tree},
    yaml,
};
use sower_proto::{clean_path, loose_version};

use super::{Object, Options, name_for, symbol, unique};
use crate::input::checkout::{Checkout, nodes_of, place};

/// By their paths from the top.
pub(super) type Files = BTreeMap<String, Node>;

/// What SOPS has encrypted begins so, once it has been made [readable](readable).
pub(super) const ENCRYPTED: &str = "ENC[SOPS,";

pub(super) struct Git {
    checkout: Option<Checkout>,
    top: Option<PathBuf>,
    /// With what SOPS has encrypted made [readable](readable). None if only files were named.
    pub(super) files: Files,
    /// As a Repository would see it.
    pub(super) tree: Tree,
    served_at: Option<String>,
    /// Whether the objects name the checkout by one of its known URLs. Then no other URL means it.
    is_named: bool,
    /// Their specs, by name.
    pub(super) repositories: BTreeMap<String, Value>,
    runtime: tokio::runtime::Runtime,
}

/// A repository as another tool names it.
#[derive(Clone, Default)]
pub(super) struct Remote {
    /// Empty if it is only known to be the checkout.
    pub(super) url: String,
    pub(super) is_checkout: bool,
    /// Further fields of its Repository's spec.
    pub(super) more: Value,
}

pub(super) fn failed(failure: Failure) -> String {
    failure.0.message
}

pub(super) fn join(folder: &str, path: &str) -> Result<String, String> {
    clean_path(&format!("{folder}/{path}")).ok_or_else(|| format!("{path} leads out of the repository"))
}

/// The files below `folder`, by their paths from there.
pub(super) fn below<'a>(
    files: &'a Files,
    folder: &str,
) -> impl Iterator<Item = (&'a str, &'a Node)> + use<'a> {
    let start = if folder.is_empty() { String::new() } else { format!("{folder}/") };
    files.range(start.clone()..).map_while(move |(path, node)| Some((path.strip_prefix(&start)?, node)))
}

/// The first YAML document of the file at `path`, unless it is empty.
pub(super) fn first_document(path: &str, node: &Node) -> Result<Option<Value>, String> {
    let Node::File(content) = node else { return Err(format!("{path} is a link; put the file there")) };
    let documents = yaml::text(content).and_then(|it| yaml::documents(&it).map_err(|why| why.to_string()));
    Ok(documents.map_err(|why| format!("{path}: {why}"))?.into_iter().next())
}

/// A tree refuses an encrypted file. The names in it are plain, and the rest of its folder can still be built.
fn readable(node: &Node) -> Node {
    let Node::File(content) = node else { return node.clone() };
    let text = str::from_utf8(content).ok().filter(|it| it.contains("ENC[AES256_GCM,"));
    text.map_or_else(|| node.clone(), |it| Node::File(it.replace("ENC[AES256_GCM,", ENCRYPTED).into()))
}

impl Git {
    pub(super) fn open(options: &Options<'_>) -> anyhow::Result<Self> {
        if options.served_at.is_some_and(has_login) {
            bail!("--repository cannot hold a password; give the Repository a secretName");
        }
        let folder =
            options.paths.iter().find(|path| path.is_dir()).map(|it| it.canonicalize()).transpose()?;
        let checkout = folder.iter().chain(options.paths).find_map(|path| Checkout::around(path));
        let nodes = checkout.as_ref().map(Checkout::nodes).transpose()?.unwrap_or_default();
        // A folder that Git ignores is no part of the checkout around it.
        let has =
            |it: &Checkout, folder: &Path| nodes.iter().any(|node| it.top.join(&node.0).starts_with(folder));
        let checkout = checkout.filter(|it| folder.iter().all(|folder| has(it, folder)));
        let (top, nodes) = match (&checkout, folder) {
            (Some(checkout), _) => (Some(checkout.top.clone()), nodes),
            (None, Some(folder)) => (Some(folder.clone()), all_below(&folder)?),
            (None, None) => (None, Vec::new()),
        };
        Ok(Self {
            files: nodes.iter().map(|(path, node)| (path.clone(), readable(node))).collect(),
            tree: Tree::new(nodes)?,
            checkout,
            top,
            served_at: options.served_at.map(str::to_owned),
            is_named: false,
            repositories: BTreeMap::new(),
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build()?,
        })
    }

    pub(super) fn learn_urls(&mut self, objects: &[Object]) {
        let mut is_named = false;
        for mut spec in objects.iter().map(|it| it.value["spec"].clone()) {
            let _ = symbol::each_text(&mut spec, &mut |text| {
                is_named |= self.is_served_at(text);
                Ok(String::new())
            });
        }
        self.is_named = is_named;
    }

    fn is_served_at(&self, url: &str) -> bool {
        self.checkout.iter().any(|it| it.is_clone_of(url))
            || self.served_at.iter().any(|it| place(it) == place(url))
    }

    /// Whether `url` means the checkout. That may be a fork or a copy, which then has one of the `paths` that are read there.
    pub(super) fn is_checkout(&self, url: &str, paths: &[&str]) -> bool {
        let is_there = |path: &&str| {
            let fits = |folders| {
                self.tree.matches(&symbol::as_placeholders(path), folders).is_ok_and(|it| !it.is_empty())
            };
            clean_path(path).is_some_and(|it| !it.is_empty()) && (fits(true) || fits(false))
        };
        self.top.is_some() && (self.is_served_at(url) || (!self.is_named && paths.iter().any(is_there)))
    }

    /// The path in the checkout of the user's `file`.
    pub(super) fn path_of(&self, file: &Path) -> Option<String> {
        let real = file.parent()?.canonicalize().ok()?.join(file.file_name()?);
        Some(real.strip_prefix(self.top.as_ref()?).ok()?.to_str()?.to_owned())
    }

    /// The folders that have a kustomization.
    pub(super) fn kustomizations(&self) -> impl Iterator<Item = &str> {
        let split = self.files.keys().map(|path| path.rsplit_once('/').unwrap_or(("", path)));
        split.filter(|it| KUSTOMIZATION_FILES.contains(&it.1)).map(|it| it.0)
    }

    pub(super) fn objects(&self, staged: Staged) -> Result<Vec<Value>, String> {
        self.runtime.block_on(Box::pin(staged.objects())).map_err(failed)
    }

    /// The `ref` of a Repository for what Argo CD takes for a branch, a tag, a commit or a range.
    pub(super) fn reference(&self, revision: &str) -> Result<Value, String> {
        let is_tag = || {
            (revision.contains('.') && loose_version(revision).is_some())
                || self.checkout.iter().any(|it| it.has_tag(revision))
        };
        let is_wildcard = revision.split_once(".x").is_some_and(|it| loose_version(it.0).is_some());
        let is_hash = revision.len() >= 7 && revision.chars().all(|it| it.is_ascii_hexdigit());
        Ok(match revision {
            "" | "HEAD" => Value::Null,
            _ if let Some(branch) = revision.strip_prefix("refs/heads/") => json!({"branch": branch}),
            _ if let Some(tag) = revision.strip_prefix("refs/tags/") => json!({"tag": tag}),
            _ if is_hash && revision.len() == 40 => json!({"commit": revision}),
            _ if is_hash && !is_tag() => {
                return Err(format!("it follows the commit {revision}; give the whole hash"));
            }
            _ if revision.contains(['*', '<', '>', '~', '^']) || is_wildcard => json!({"semver": revision}),
            _ if is_tag() => json!({"tag": revision}),
            _ => json!({"branch": revision}),
        })
    }

    /// The name of the Repository for `remote`.
    pub(super) fn repository(&mut self, remote: &Remote, notes: &mut Vec<String>) -> Result<String, String> {
        let cloned_from =
            self.checkout.iter().flat_map(|it| &it.remotes).find(|url| !has_login(url) && url.contains(':'));
        let named = Some(&remote.url).filter(|it| !it.is_empty());
        let url = self.served_at.as_ref().filter(|_| remote.is_checkout).or(named).or(cloned_from);
        let url =
            url.ok_or("it reads files of the checkout; say where that is served with --repository URL")?;
        if has_login(url) {
            return Err("the URL of its repository has a password in it; move that to a Secret".to_owned());
        }
        let mut spec = json!({"url": url});
        super::entries(&remote.more)
            .filter(|it| !it.1.is_null())
            .for_each(|(key, value)| spec[key] = value.clone());
        // A login is for its own server.
        if named.is_some_and(|named| named != url)
            && let Some(fields) = spec.as_object_mut()
        {
            fields.retain(|key, _| key != "secretName" && key != "caSecret");
        }
        if url.starts_with("http://") {
            spec["plainHttp"] = true.into();
        }
        if let Some(named) = named.filter(|it| remote.is_checkout && !self.is_served_at(it) && !has_login(it))
        {
            notes.push(format!(
                "{named} is taken to be this checkout; if it is another \
                 repository, import this add-on in a checkout of that"
            ));
        }
        let is_elsewhere = |it: &Checkout| spec["ref"].is_object() && spec["ref"]["branch"] != *it.branch;
        if remote.is_checkout && self.checkout.iter().any(is_elsewhere) {
            notes.push(format!(
                "it follows {}, and was imported from the working tree; check out the same first",
                spec["ref"]
            ));
        }
        if let Some((name, _)) = self.repositories.iter().find(|it| *it.1 == spec) {
            return Ok(name.clone());
        }
        let name = name_for(place(url).1.rsplit('/').next().unwrap_or_default());
        let name = unique(&name, |it| self.repositories.contains_key(it));
        self.repositories.insert(name.clone(), spec);
        Ok(name)
    }
}

pub(super) fn has_login(url: &str) -> bool {
    let (scheme, address) = url.split_once("://").unwrap_or_default();
    let user = address.split('/').next().and_then(|host| host.rsplit_once('@'));
    user.is_some_and(|(user, _)| scheme != "ssh" || user.contains(':'))
}

fn all_below(folder: &Path) -> anyhow::Result<Vec<(String, Node)>> {
    let (mut walk, mut names) = (ignore::WalkBuilder::new(folder), Vec::new());
    for entry in walk.standard_filters(false).filter_entry(|it| it.file_name() != ".git").build() {
        let entry = entry?;
        if entry.file_type().is_some_and(|it| it.is_file() || it.is_symlink()) {
            names.extend(entry.path().strip_prefix(folder)?.to_str().map(str::to_owned));
        }
    }
    nodes_of(folder, names.iter().map(String::as_str))
}
