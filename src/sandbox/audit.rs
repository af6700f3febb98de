//! The API server's own account of what sower asked of it.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::Path,
};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

/// What an API server logs of sower's requests. Leases are left out, as they never rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Audit {
    /// Each request, on arrival. So one that was answered is always in the log, and so is one that failed.
    Requests,
    /// Applies of ConfigMaps are logged once more, with their bodies.
    Bodies,
}

impl Audit {
    pub(super) fn policy(self) -> String {
        let bodies =
            "- {level: Request, users: [sower], verbs: [patch], resources: [{resources: [configmaps]}]}";
        let bodies = if self == Self::Bodies { bodies } else { "" };
        format!(
            "\
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted]
rules:
- {{level: None, resources: [{{group: coordination.k8s.io}}]}}
{bodies}
- {{level: Metadata, users: [sower], omitStages: [ResponseComplete]}}
- {{level: Metadata, userGroups: [system:serviceaccounts], omitStages: [ResponseComplete]}}
"
        )
    }
}

/// One request by [`User::Sower`](super::User::Sower), or by a ServiceAccount called `sower`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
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

/// A place in an audit log. The default is its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark(u64);

impl Mark {
    pub(super) fn end_of(log: &Path) -> anyhow::Result<Self> {
        Ok(Self(log.metadata()?.len()))
    }
}

pub(super) fn requests(log: &Path, since: Mark) -> anyhow::Result<Vec<Request>> {
    read(log, since, r#""stage":"RequestReceived""#)
}

pub(super) fn config_maps(log: &Path, since: Mark) -> anyhow::Result<Vec<Value>> {
    let all = read::<Value>(log, since, r#""stage":"ResponseComplete""#)?.into_iter();
    let done = all.filter(|entry| entry["responseStatus"]["code"].as_u64().is_some_and(|code| code < 300));
    Ok(done.map(|mut entry| entry["requestObject"].take()).collect())
}

fn read<T: DeserializeOwned>(log: &Path, Mark(start): Mark, stage: &str) -> anyhow::Result<Vec<T>> {
    let (mut file, mut bytes) = (File::open(log)?, Vec::new());
    file.seek(SeekFrom::Start(start))?;
    file.read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let is_ours = |line: &str| {
        let user = line.split_once(r#""username":""#).and_then(|split| split.1.split('"').next());
        user.is_some_and(|user| user.rsplit(':').next() == Some("sower"))
    };
    // The first line and the last may be cut.
    let whole = text
        .split_inclusive('\n')
        .filter(|line| line.starts_with(r#"{"kind":"Event""#) && line.ends_with('\n'));
    Ok(whole
        .filter(|line| line.contains(stage) && is_ours(line))
        .map(serde_json::from_str)
        .collect::<Result<_, _>>()?)
}
