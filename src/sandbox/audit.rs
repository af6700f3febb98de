//! The API server's own account of what sower asked of it.

use std::{fs, path::Path};

use serde::Deserialize;

/// Requests are logged on arrival, so one that was answered is always in the log, and so is one that failed.
pub(super) const POLICY: &str = "\
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules: [{level: Metadata, users: [sower]}]
";

/// One request by [`User::Sower`](super::User::Sower).
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Request {
    /// Such as `get`, `watch` or `patch`.
    pub verb: String,
    /// The path and query.
    #[serde(rename = "requestURI")]
    pub uri: String,
}

impl Request {
    /// Whether it asks for a change. A dry run counts.
    pub fn is_write(&self) -> bool {
        !matches!(&*self.verb, "get" | "list" | "watch")
    }
}

pub(super) fn read(log: &Path) -> anyhow::Result<Vec<Request>> {
    let log = fs::read_to_string(log)?;
    // The last line may be half written.
    let whole = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    Ok(whole.map(serde_json::from_str).collect::<Result<_, _>>()?)
}
