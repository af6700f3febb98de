//! The paths of a tree that a path with placeholders can stand for. So a new seed needs no new fetch. No I/O.

use regex::Regex;
use sower_proto::{
    clean_path,
    placeholder::{self, Placeholder, Variable},
};

use super::{
    Tree,
    tree::{Found, join},
};
use crate::{Failure, limits, render::invalid};

/// These stand in for placeholders. No path has them.
const IN_ONE_NAME: &str = "\u{1}";
const ANY_PATH: &str = "\u{2}";
/// How many folders a claim may stand for.
const CLAIM_DEPTH: usize = 8;

impl Tree {
    /// The folders, or else the files, that `written` fits. A submodule or a faulty link on the way to one counts too.
    pub fn matches(&self, written: &str, folders: bool) -> Result<Vec<String>, Failure> {
        let mut mark = |it: &Placeholder<'_>| {
            let may_have_slashes =
                matches!(it.variable, Variable::Claim(_)) || it.default.is_some_and(|it| it.contains('/'));
            Ok(if may_have_slashes { ANY_PATH } else { IN_ONE_NAME }.into())
        };
        let marked = placeholder::expand_text(written, &mut mark).map_err(invalid)?;
        let marked =
            clean_path(&marked).ok_or_else(|| invalid(format!("{written} leads out of the repository")))?;
        let pattern = regex::escape(&marked).replace(IN_ONE_NAME, "[^/]*").replace(ANY_PATH, ".*");
        let pattern = Regex::new(&format!("^/?{pattern}$")).map_err(invalid)?;
        let fixed =
            marked.split('/').take_while(|step| !step.contains(IN_ONE_NAME) && !step.contains(ANY_PATH));
        let deepest = marked.matches('/').count() + marked.matches(ANY_PATH).count() * CLAIM_DEPTH;

        let fixed = fixed.collect::<Vec<_>>().join("/");
        // A fault there is every seed's.
        self.find(&fixed)?;
        let (mut found, mut open, mut visited) = (Vec::new(), vec![fixed], 0);
        while let Some(path) = open.pop() {
            visited += 1;
            limits::FILES.plus(limits::FILES.most).check(visited)?;
            let is_of_that_sort = match self.find(&path) {
                Ok(Found::Folder(real)) => {
                    let names = self.names(&real).into_iter().map(|name| join(&path, name));
                    open.extend(names.filter(|below| below.matches('/').count() <= deepest));
                    folders
                }
                Ok(Found::File(..)) => !folders,
                Ok(Found::Nothing) => false,
                // All that is behind it would be taken for missing, and an optional file for left out.
                Err(_) if may_lead_to(&marked, &path) => {
                    found.push(path);
                    continue;
                }
                Err(_) => true,
            };
            found.extend((is_of_that_sort && pattern.is_match(&format!("/{path}"))).then_some(path));
        }
        found.sort();
        limits::MATCHES.check(found.len()).map(|()| found)
    }
}

/// Whether `folder` fits the first steps of `marked`, and not all of them.
fn may_lead_to(marked: &str, folder: &str) -> bool {
    let mut steps = marked.split('/');
    for name in folder.split('/') {
        match steps.next() {
            Some(step) if step.contains(ANY_PATH) => return true,
            Some(step) if step == name || step.contains(IN_ONE_NAME) => {}
            _ => return false,
        }
    }
    steps.next().is_some()
}
