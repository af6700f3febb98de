//! The files of one commit, in memory. No path or link leads out of it. No I/O.

use std::{collections::BTreeMap, ops::Bound};

use bytes::Bytes;
use sower_proto::clean_path;

use crate::{Failure, limits, render::invalid};

/// As in Linux.
const MOST_LINKS: usize = 40;
const DEEPEST: usize = 64;

/// What Git has at one path. Folders are implied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Node {
    /// With its content.
    File(Bytes),
    /// With its target.
    Link(String),
    /// Another repository, which is never fetched.
    Submodule,
}

/// The files of one commit.
#[derive(Debug, Default)]
pub struct Tree(BTreeMap<String, Node>);

/// What a path leads to, with the path that has no links in it.
pub(super) enum Found<'a> {
    File(String, &'a Bytes),
    Folder(String),
    Nothing,
}

pub(super) fn join(folder: &str, path: &str) -> String {
    if folder.is_empty() { path.to_owned() } else { format!("{folder}/{path}") }
}

impl Tree {
    /// From each path with what is there.
    pub fn new(nodes: Vec<(String, Node)>) -> Result<Self, Failure> {
        limits::FILES.check(nodes.len())?;
        let size = |node: &Node| if let Node::File(content) = node { content.len() } else { 0 };
        limits::TREE.check(nodes.iter().map(|(_, node)| size(node)).sum())?;
        // git stores a name such as `..` if it is told to.
        match nodes.iter().find(|(path, _)| clean_path(path).as_ref() != Some(path)) {
            Some((path, _)) => {
                Err(invalid(format!("the commit has the path {path:?}, which no checkout could have")))
            }
            None => Ok(Self(nodes.into_iter().collect())),
        }
    }

    /// What `path` is, from the top. Links are followed.
    pub(super) fn find(&self, path: &str) -> Result<Found<'_>, Failure> {
        let clean = clean_path(path).ok_or_else(|| invalid(format!("{path} leads out of the repository")))?;
        let (mut real, mut rest, mut links) = (Vec::new(), clean.rsplit('/').collect::<Vec<_>>(), 0);
        let outside = || invalid(format!("{clean} is behind a link that leads out of the repository"));
        // For each link that is being followed: how many steps come after its target, and its path.
        let mut open: Vec<(usize, String)> = Vec::new();
        loop {
            while let Some((_, link)) = open.pop_if(|(after, _)| *after == rest.len()) {
                // What it was meant to hold would be taken for deleted, or for left out.
                if matches!(self.at(real.join("/")), Found::Nothing) {
                    return Err(invalid(format!("{link} is a link to nothing")));
                }
            }
            let Some(step) = rest.pop() else { break };
            match step {
                "" | "." => continue,
                ".." => drop(real.pop().ok_or_else(outside)?),
                step => real.push(step),
            }
            match self.0.get(&real.join("/")) {
                Some(Node::Link(target)) if target.starts_with('/') => return Err(outside()),
                Some(Node::Link(_)) if links == MOST_LINKS => {
                    return Err(invalid(format!("{clean} is a loop of links")));
                }
                Some(Node::Link(target)) => {
                    open.push((rest.len(), real.join("/")));
                    (links, _) = (links + 1, real.pop());
                    rest.extend(target.rsplit('/'));
                }
                Some(Node::Submodule) => {
                    let fix = "sower fetches none; give it a Repository of its own";
                    return Err(invalid(format!("{} is a submodule, and {fix}", real.join("/"))));
                }
                _ => {}
            }
        }
        Ok(self.at(real.join("/")))
    }

    /// What is at the path `real`, which has no links.
    fn at(&self, real: String) -> Found<'_> {
        match self.0.get(&real) {
            Some(Node::File(content)) => Found::File(real, content),
            _ if self.first_below(&real, "").is_some() => Found::Folder(real),
            _ => Found::Nothing,
        }
    }

    /// The content of the file at `path`, if there is one.
    pub fn file(&self, path: &str) -> Result<Option<Bytes>, Failure> {
        match self.find(path)? {
            Found::File(real, content) => usable(&real, content).map(Some),
            Found::Folder(real) => Err(invalid(format!("{real} is a folder, not a file"))),
            Found::Nothing => Ok(None),
        }
    }

    /// The path without links of the folder at `path`.
    pub(super) fn folder(&self, path: &str) -> Result<String, Failure> {
        match self.find(path)? {
            Found::Folder(real) => Ok(real),
            Found::File(..) => Err(invalid(format!("{path} is a file; name its folder"))),
            Found::Nothing => Err(invalid(format!("there is no folder {path}"))),
        }
    }

    /// The first path below `folder` that does not sort before `from`, without the folder.
    fn first_below(&self, folder: &str, from: &str) -> Option<&str> {
        let (prefix, start) = (join(folder, ""), join(folder, from));
        self.0.range::<str, _>((Bound::Included(&*start), Bound::Unbounded)).next()?.0.strip_prefix(&prefix)
    }

    /// The names in the `folder`, whose path has no links.
    pub(super) fn names(&self, folder: &str) -> Vec<&str> {
        let (mut names, mut from) = (Vec::new(), String::new());
        while let Some(path) = self.first_below(folder, &from) {
            let (name, next) = path.split_once('/').map_or((path, '\0'), |(name, _)| (name, '0'));
            // `0` follows `/`, and so passes over all in that folder.
            from = format!("{name}{next}");
            names.push(name);
        }
        names
    }

    /// The files below `folder` that are `wanted`, by their paths from there. That is told whether a path is a folder.
    pub(super) fn files(
        &self,
        folder: &str,
        wanted: &dyn Fn(&str, bool) -> bool,
    ) -> Result<BTreeMap<String, Bytes>, Failure> {
        let (mut files, mut open) = (BTreeMap::new(), vec![(String::new(), folder.to_owned())]);
        // Links can make a small tree look endless.
        let (mut visited, mut size) = (0, 0);
        while let Some((above, real)) = open.pop() {
            for name in self.names(&real) {
                let path = join(&above, name);
                visited += 1;
                limits::FILES.check(visited)?;
                match self.find(&join(&real, name)) {
                    Ok(Found::File(real, content)) if wanted(&path, false) => {
                        size += content.len();
                        limits::TREE.check(size)?;
                        files.insert(path, usable(&real, content)?);
                    }
                    Ok(Found::Folder(_)) if path.matches('/').count() > DEEPEST => {
                        return Err(invalid(format!(
                            "{folder} has a link to a folder above itself, or is too deep"
                        )));
                    }
                    Ok(Found::Folder(real)) if wanted(&path, true) => open.push((path, real)),
                    Err(failure) if wanted(&path, true) || wanted(&path, false) => return Err(failure),
                    _ => {}
                }
            }
        }
        Ok(files)
    }
}

/// `content`, unless it only stands for the file at `path`.
fn usable(path: &str, content: &Bytes) -> Result<Bytes, Failure> {
    let text = String::from_utf8_lossy(content);
    if text.starts_with("version https://git-lfs") {
        return Err(invalid(format!(
            "{path} is a Git LFS pointer, and sower reads no LFS; commit the file itself"
        )));
    }
    if text.contains("ENC[AES256_GCM,data:") && text.contains("lastmodified") {
        return Err(invalid(format!(
            "{path} is encrypted with SOPS, and sower decrypts nothing; keep such values in a Secret"
        )));
    }
    Ok(content.clone())
}
