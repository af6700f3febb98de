//! Words what git has said of a server. No I/O.

use std::sync::LazyLock;

use regex::Regex;
use sower_proto::stalled;

use crate::{Failure, program};

/// What git or ssh says, and what to make of it.
const CAUSES: [(&[&str], &str); 6] = [
    (
        &["Host key verification failed"],
        "its host key is not the one in known_hosts. For a port other than 22, that names it as [HOST]:PORT",
    ),
    (
        &[
            "Permission denied (",
            "Authentication failed",
            "could not read Username",
            "error: 401",
            "error: 403",
        ],
        "it has refused the login; check the Secret in secretName. An SSH key must have no passphrase",
    ),
    (
        &["error: 30"],
        "it redirects, and no login follows a redirect; give the URL that it leads to, which often ends in .git",
    ),
    (&["certificate"], "its certificate is not trusted; name its authority in caSecret"),
    (&["not our ref", "couldn't find remote ref"], "it does not have that commit"),
    (
        &["' not found", "not appear to be a git repository", "Repository not found"],
        "there is no such repository, or the login may not see it",
    ),
];

/// Whether the server gives out only what its refs name, as over version 0 of git's protocol.
pub(super) fn wants_a_ref(complaint: &str) -> bool {
    complaint.contains("unadvertised object")
}

/// They would make each retry a new status.
static TIMES: LazyLock<Regex> = LazyLock::new(|| Regex::new(r" after \d+ ms").expect("it is a constant"));

pub(super) fn explain(url: &str, complaint: &str) -> Failure {
    if ["cannot run ssh", "ssh: not found", "ssh: command not found"]
        .iter()
        .any(|words| complaint.contains(words))
    {
        return program::missing("ssh");
    }
    // The URL may have any word in it, and the server's own lines may quote the request.
    let complaint = complaint.replace(url, "");
    let own: Vec<_> =
        complaint.lines().filter(|line| !line.starts_with("remote:") && !line.trim().is_empty()).collect();
    let known =
        CAUSES.iter().find(|(signs, _)| signs.iter().any(|sign| own.iter().any(|line| line.contains(sign))));
    let first = || own.first().map_or("git has failed", |line| line.rsplit("': ").next().unwrap_or(line));
    let why =
        known.map_or_else(|| TIMES.replace_all(first(), "").into_owned(), |(_, cause)| (*cause).to_owned());
    Failure(stalled!(FetchFailed, "cannot read {url}: {}", why.trim_start_matches("fatal: ").trim()))
}
