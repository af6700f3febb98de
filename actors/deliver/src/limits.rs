//! How large a package may be. Each limit is well above what the largest common charts need.

use sower_proto::stalled;

use crate::Failure;

#[derive(Clone, Copy)]
pub(crate) struct Limit {
    what: &'static str,
    pub(crate) most: usize,
    in_bytes: bool,
}

pub(crate) const ARCHIVE: Limit = Limit::bytes("the archive", 10 << 20);
/// As for helm.
pub(crate) const UNPACKED_CHART: Limit = Limit::bytes("the unpacked chart", 100 << 20);
/// etcd takes 1.5 MiB.
pub(crate) const REVISION: Limit = Limit::bytes("the revision, without its archives,", 1450 << 10);
pub(crate) const RENDERED: Limit = Limit::bytes("the text of the manifests", 32 << 20);
pub(crate) const INDEX: Limit = Limit::bytes("the repository's index", 64 << 20);
pub(crate) const RECORD: Limit = Limit::bytes("the release, compressed for its record,", 10 << 20);
/// A Secret holds 1 MiB.
pub(crate) const RECORD_SECRET: Limit =
    Limit::bytes("the list of its objects, compressed for its record,", 1000 << 10);
pub(crate) const HELM_RELEASE: Limit = Limit::bytes("the release, as helm would store it,", 1 << 20);
/// A seed must not be able to fill the hub's memory with a record that unpacks without end.
pub(crate) const UNPACKED_RECORD: Limit = Limit::bytes("the record", 64 << 20);
pub(crate) const OBJECTS: Limit = Limit { what: "the number of objects", most: 5000, in_bytes: false };
pub(crate) const TAG_PAGE: Limit = Limit::bytes("a page of tags", 16 << 20);
pub(crate) const TAGS: Limit = Limit { what: "the number of tags", most: 100_000, in_bytes: false };
pub(crate) const TREE: Limit = Limit::bytes("the size of the commit's files", 100 << 20);
pub(crate) const DOWNLOAD: Limit = Limit::bytes("the download from Git", 100 << 20);
pub(crate) const FILES: Limit = Limit { what: "the number of files", most: 100_000, in_bytes: false };
pub(crate) const LISTING: Limit = Limit::bytes("the list of the repository's files or refs", 32 << 20);
pub(crate) const MATCHES: Limit =
    Limit { what: "the number of paths that fit its placeholders", most: 5000, in_bytes: false };
pub(crate) const VALUES_FILE: Limit = Limit::bytes("a file of values", 1 << 20);
pub(crate) const HELM_MEMORY: Limit = Limit::bytes("the memory that helm needs", 1 << 30);

impl Limit {
    const fn bytes(what: &'static str, most: usize) -> Self {
        Self { what, most, in_bytes: true }
    }

    /// The same, with room for `framing`.
    pub(crate) fn plus(self, framing: usize) -> Self {
        Self { most: self.most + framing, ..self }
    }

    pub(crate) fn check(self, size: usize) -> Result<(), Failure> {
        if size > self.most { Err(self.exceeded()) } else { Ok(()) }
    }

    pub(crate) fn exceeded(self) -> Failure {
        let most = match self.most {
            count if !self.in_bytes => count.to_string(),
            bytes if bytes % (1 << 20) == 0 => format!("{} MiB", bytes >> 20),
            bytes => format!("{} KiB", bytes >> 10),
        };
        Failure(stalled!(TooLarge, "{} is over the limit of {most}; make it smaller, or split it", self.what))
    }
}
