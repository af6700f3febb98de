//! The Git checkout that a user's files are in.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::Context;
use sower_deliver::git::{Node, Tree};

pub(crate) struct Checkout {
    pub(crate) top: PathBuf,
    /// The URLs of its remotes.
    pub(crate) remotes: Vec<String>,
    pub(crate) branch: String,
}

/// What git prints in `folder`, if it is there and succeeds.
fn git(folder: &Path, arguments: &[&str]) -> Option<String> {
    let output =
        Command::new("git").arg("-C").arg(folder).args(arguments).stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

impl Checkout {
    /// The one that the file or folder `path` is in, if any.
    pub(crate) fn around(path: &Path) -> Option<Self> {
        let path = Some(path).filter(|path| *path != "-")?.canonicalize().ok()?;
        let folder = if path.is_dir() { &path } else { path.parent()? };
        let top = PathBuf::from(git(folder, &["rev-parse", "--show-toplevel"])?.trim_end_matches('\n'));
        let remotes = git(&top, &["remote", "--verbose"])?;
        let remotes =
            remotes.lines().filter_map(|line| Some(line.split_whitespace().nth(1)?.to_owned())).collect();
        Some(Self { branch: git(&top, &["branch", "--show-current"])?.trim().to_owned(), top, remotes })
    }

    /// `paths`, with the `folders` of this checkout in place of those that are above one, and else besides.
    pub(crate) fn narrowed(&self, paths: &[PathBuf], folders: &[String]) -> Vec<PathBuf> {
        let folders: Vec<_> = folders.iter().map(|folder| self.top.join(folder)).collect();
        let is_above = |path: &&PathBuf| {
            path.canonicalize().is_ok_and(|path| {
                path.starts_with(&self.top) && folders.iter().any(|folder| folder.starts_with(&path))
            })
        };
        let here = std::env::current_dir().unwrap_or_default();
        let short = |folder: &PathBuf| {
            folder.strip_prefix(&here).ok().filter(|it| *it != "").unwrap_or(folder).to_owned()
        };
        let there = folders.iter().filter(|folder| folder.is_dir()).map(short);
        paths.iter().filter(|path| !is_above(path)).cloned().chain(there).collect()
    }

    /// Whether one of its remotes is the repository at `url`, by whichever protocol.
    pub(crate) fn is_clone_of(&self, url: &str) -> bool {
        self.remotes.iter().any(|remote| place(remote) == place(url))
    }

    /// Its files as they would be committed: those that git does not ignore, with all changes.
    pub(crate) fn tree(&self) -> anyhow::Result<Tree> {
        Ok(Tree::new(self.nodes()?)?)
    }

    /// Whether it has a tag of that name.
    pub(crate) fn has_tag(&self, name: &str) -> bool {
        git(&self.top, &["show-ref", "--verify", "--quiet", &format!("refs/tags/{name}")]).is_some()
    }

    /// What that tree is made of.
    pub(crate) fn nodes(&self) -> anyhow::Result<Vec<(String, Node)>> {
        let listed = git(&self.top, &["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
        let listed =
            listed.with_context(|| format!("git cannot list the files in {}", self.top.display()))?;
        nodes_of(&self.top, listed.split_terminator('\0').map(|name| name.trim_end_matches('/')))
    }
}

/// What is at each of `names` below `top`.
pub(crate) fn nodes_of<'a>(
    top: &Path,
    names: impl Iterator<Item = &'a str>,
) -> anyhow::Result<Vec<(String, Node)>> {
    let mut nodes = Vec::new();
    for name in names {
        let path = top.join(name);
        // Without metadata it has been deleted.
        let Ok(metadata) = path.symlink_metadata() else { continue };
        let node = match metadata.file_type() {
            it if it.is_symlink() => Node::Link(path.read_link()?.to_string_lossy().into_owned()),
            it if it.is_dir() => Node::Submodule,
            _ => {
                Node::File(fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?.into())
            }
        };
        nodes.push((name.to_owned(), node));
    }
    Ok(nodes)
}

/// The host and the path of a Git URL.
pub(crate) fn place(url: &str) -> (String, String) {
    let (host, path) = match url.split_once("://") {
        Some((_, address)) => address.split_once('/').unwrap_or((address, "")),
        None => url.split_once(':').unwrap_or(("", url)),
    };
    let host = host.rsplit('@').next().and_then(|host| host.split(':').next()).unwrap_or_default();
    (host.to_lowercase(), path.trim_matches('/').trim_end_matches(".git").to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::place;

    #[test]
    fn one_repository_is_known_under_all_its_urls() {
        let urls = [
            "git@Git.example:team/a.git",
            "ssh://git@git.example:22/team/a",
            "https://u:token@git.example/team/a.git/",
        ];
        assert_eq!(urls.map(place), ["https://git.example/team/a"; 3].map(place));
        assert_ne!(place(urls[0]), place("git@git.example:team/b.git"));
    }
}
