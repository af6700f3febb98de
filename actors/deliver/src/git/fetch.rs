//! One commit, fetched into a bare repository that is thrown away. Nothing is checked out, so no hook or filter runs.

use std::{fs, time::Duration};

use bytes::Bytes;
use sower_proto::stalled;

use super::{Head, Node, Remote, Tree, complaint};
use crate::{Failure, limits};

/// How far back an earlier commit is looked for, step by step.
const DEPTHS: [usize; 3] = [16, 256, 4096];

/// A commit that has been fetched.
pub struct Fetch<'a> {
    pub(super) remote: &'a Remote,
    pub(super) head: &'a Head,
}

impl Remote {
    /// Fetches `head`, without its history.
    pub async fn fetch<'a>(&'a self, head: &'a Head) -> Result<Fetch<'a>, Failure> {
        let format = if head.commit.len() == 64 { "--object-format=sha256" } else { "--object-format=sha1" };
        self.git(&["init", "--quiet", "--bare", "--template=", format], &[], limits::LISTING).await?;
        let wanted = head.tag_object.as_ref().unwrap_or(&head.commit);
        match self.try_download(&["--depth=1", "origin", wanted]).await? {
            Ok(()) => {}
            Err(said) if complaint::wants_a_ref(&said) => self.search(&head.name, wanted).await?,
            Err(said) => return Err(complaint::explain(&self.spec.url, &said)),
        }
        Ok(Fetch { remote: self, head })
    }

    /// Fetches ever more of the ref `name`, or without one of all branches and tags, until `object` has come.
    async fn search(&self, name: &str, object: &str) -> Result<(), Failure> {
        let refs = match name {
            "" => vec!["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"],
            name => vec![name],
        };
        for depth in std::iter::once(1).chain(DEPTHS) {
            self.download(&[&[&*format!("--depth={depth}"), "origin"], &refs[..]].concat()).await?;
            if self.try_git(&["cat-file", "-e", object], &[], limits::LISTING).await?.is_ok() {
                return Ok(());
            }
        }
        Err(Failure(stalled!(FetchFailed, "cannot read {}: it does not have that commit", self.spec.url)))
    }

    async fn download(&self, arguments: &[&str]) -> Result<(), Failure> {
        self.try_download(arguments).await?.map_err(|said| complaint::explain(&self.spec.url, &said))
    }

    /// git has no limit on what it fetches, so the pack is watched as it grows.
    async fn try_download(&self, arguments: &[&str]) -> Result<Result<(), String>, Failure> {
        let arguments = [&["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"], arguments].concat();
        let packs = self.workspace.path().join("git/objects/pack");
        let size = || -> u64 {
            fs::read_dir(&packs)
                .into_iter()
                .flatten()
                .flatten()
                .flat_map(|it| it.metadata())
                .map(|it| it.len())
                .sum()
        };
        let grows_too_large = async {
            while size() <= limits::DOWNLOAD.most as u64 {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::select! {
            fetched = self.try_git(&arguments, &[], limits::LISTING) => Ok(fetched?.map(drop)),
            () = grows_too_large => Err(limits::DOWNLOAD.exceeded()),
        }
    }
}

impl Fetch<'_> {
    /// The commit's files.
    pub async fn tree(&self) -> Result<Tree, Failure> {
        let arguments = ["ls-tree", "-r", "-l", "-z", "--full-tree", &self.head.commit];
        let listed = self.remote.git(&arguments, &[], limits::LISTING).await?;
        let listed = String::from_utf8_lossy(&listed);
        let entries = listed
            .split_terminator('\0')
            .map(Entry::parse)
            .collect::<Option<Vec<_>>>()
            .ok_or_else(unreadable)?;
        limits::FILES.check(entries.len())?;
        limits::TREE.check(entries.iter().filter_map(|entry| entry.size).fold(0, usize::saturating_add))?;
        let wanted: Vec<_> =
            entries.iter().filter(|entry| entry.size.is_some()).map(|entry| entry.hash).collect();
        let input = wanted.iter().flat_map(|hash| [hash, "\n"]).collect::<String>();
        // With an empty format, each file stands between two line ends.
        let room = limits::TREE.plus(2 * wanted.len());
        let mut all = Bytes::from(
            self.remote.git(&["cat-file", "--batch=", "--buffer"], input.as_bytes(), room).await?,
        );
        let mut nodes = Vec::new();
        for Entry { mode, size, path, .. } in entries {
            let content =
                size.map(|size| (size + 2 <= all.len()).then(|| all.split_to(size + 2).slice(1..=size)));
            let node = match content.map(|content| content.ok_or_else(unreadable)).transpose()? {
                None => Node::Submodule,
                Some(target) if mode == "120000" => Node::Link(String::from_utf8_lossy(&target).into_owned()),
                Some(content) => Node::File(content),
            };
            nodes.push((path.to_owned(), node));
        }
        Tree::new(nodes)
    }

    /// The name and the address of the commit's author. Whoever commits can write any.
    pub async fn author(&self) -> Result<String, Failure> {
        let arguments = ["log", "-1", "--no-show-signature", "--format=%an <%ae>", &self.head.commit];
        let printed = self.remote.git(&arguments, &[], limits::LISTING).await?;
        Ok(sower_proto::changes::shortened(String::from_utf8_lossy(&printed).trim()))
    }

    /// Whether the commit is `earlier`, or comes after it.
    pub async fn descends_from(&self, earlier: &str) -> Result<bool, Failure> {
        let (remote, commit) = (self.remote, &*self.head.commit);
        let text = remote.git(&["cat-file", "commit", commit], &[], limits::LISTING).await?;
        let text = String::from_utf8_lossy(&text);
        let mut parents =
            text.lines().take_while(|line| !line.is_empty()).filter_map(|line| line.strip_prefix("parent "));
        if commit == earlier || parents.any(|parent| parent == earlier) {
            return Ok(true);
        }
        let mut known = 0;
        for depth in DEPTHS {
            // A server that can leaves the files out.
            let wanted = self.head.tag_object.as_deref().unwrap_or(commit);
            remote.download(&["--filter=tree:0", &format!("--depth={depth}"), "origin", wanted]).await?;
            let history = remote.git(&["rev-list", commit], &[], limits::LISTING).await?;
            if String::from_utf8_lossy(&history).lines().any(|line| line == earlier) {
                return Ok(true);
            }
            if std::mem::replace(&mut known, history.len()) == history.len() {
                break;
            }
        }
        Ok(false)
    }
}

/// One line of `ls-tree`.
struct Entry<'a> {
    mode: &'a str,
    hash: &'a str,
    /// A submodule has none.
    size: Option<usize>,
    path: &'a str,
}

impl<'a> Entry<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (facts, path) = line.split_once('\t')?;
        let [mode, type_, hash, size] = facts.split_whitespace().collect::<Vec<_>>().try_into().ok()?;
        Some(Self { mode, hash, size: if type_ == "blob" { Some(size.parse().ok()?) } else { None }, path })
    }
}

fn unreadable() -> Failure {
    Failure(stalled!(FetchFailed, "git has not listed the commit's files as expected"))
}
