//! Finds the commit that a Repository's `ref` means now.

use sower_proto::{GitRef, VersionRange, stalled, strict_version};

use super::{Remote, remote::unfit};
use crate::{Failure, limits};

const TAGS: &str = "refs/tags/";

/// What a ref points at.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Head {
    /// Such as `refs/heads/main`. Empty for a commit that is named by its hash.
    pub name: String,
    /// The commit.
    pub commit: String,
    /// The annotated tag that leads there, if one does.
    pub tag_object: Option<String>,
}

impl Head {
    /// A commit that is known by its hash.
    pub fn at(commit: &str) -> Self {
        Self { name: String::new(), commit: commit.to_owned(), tag_object: None }
    }

    /// The name of its tag, if it is one.
    pub fn tag(&self) -> Option<&str> {
        self.name.strip_prefix(TAGS)
    }
}

impl Remote {
    /// Asks the server once, unless the ref is a commit.
    pub async fn resolve(&self) -> Result<Head, Failure> {
        let reference = &self.spec.reference;
        let arguments = match reference {
            GitRef { commit: Some(commit), .. } => return Ok(Head::at(commit)),
            GitRef { branch: Some(_), .. } => ["ls-remote", "--heads", "origin"],
            GitRef { tag: None, semver: None, .. } => ["ls-remote", "origin", "HEAD"],
            GitRef { .. } => ["ls-remote", "--tags", "origin"],
        };
        let listed = self.git(&arguments, &[], limits::LISTING).await?;
        choose(reference, &String::from_utf8_lossy(&listed))
            .map_err(unfit)?
            .map_err(|missing| Failure(stalled!(FetchFailed, "{} has no {missing}", self.spec.url)))
    }
}

/// The outer error is a fault of `reference`. The inner one is what `listed`, the output of `ls-remote`, lacks.
fn choose(reference: &GitRef, listed: &str) -> Result<Result<Head, String>, String> {
    let is_hash = |text: &str| matches!(text.len(), 40 | 64) && text.bytes().all(|it| it.is_ascii_hexdigit());
    let refs: Vec<_> =
        listed.lines().filter_map(|line| line.split_once('\t')).filter(|it| is_hash(it.0)).collect();
    let (name, missing) = match reference {
        GitRef { branch: Some(branch), .. } => (format!("refs/heads/{branch}"), format!("branch {branch}")),
        GitRef { tag: Some(tag), .. } => (format!("{TAGS}{tag}"), format!("tag {tag}")),
        GitRef { semver: Some(range), .. } => {
            let versions =
                refs.iter().filter_map(|(_, name)| Some((strict_version(name.strip_prefix(TAGS)?)?, *name)));
            let highest = range.parse::<VersionRange>()?.highest(versions);
            (highest.unwrap_or_default().to_owned(), format!("tag in the range {range}"))
        }
        GitRef { .. } => {
            ("HEAD".to_owned(), "default branch; push a commit, or name a branch in `ref`".to_owned())
        }
    };
    let find =
        |wanted: &str| refs.iter().find(|(_, name)| *name == wanted).map(|(hash, _)| (*hash).to_owned());
    Ok(match (find(&name), find(&format!("{name}^{{}}"))) {
        (None, _) => Err(missing),
        (tag_object, Some(commit)) => Ok(Head { name, commit, tag_object }),
        (Some(commit), None) => Ok(Head { name, commit, tag_object: None }),
    })
}
