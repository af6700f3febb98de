//! What is known of Shoots, BackupBuckets and BackupEntries.

use std::collections::BTreeSet;

use sower_proto::{
    BackupBucket, BackupEntry, ConsumerStatus, MetaExt, Need, ObjectMeta, Reason, Request, Shoot, Values,
};

use crate::{
    Entry,
    store::{HasMetadata, Links},
};

/// A Shoot, a BackupBucket or a BackupEntry.
#[derive(Clone, Debug, PartialEq)]
pub struct Consumer {
    /// Its metadata, without annotations and managed fields.
    pub metadata: ObjectMeta,
    /// The Seed that its spec names.
    pub seed: Option<String>,
    /// Its status.
    pub status: Option<ConsumerStatus>,
    pub(crate) spec_of_kind: ConsumerSpec,
}

impl Consumer {
    /// The kind of a Shoot.
    pub const SHOOT: &str = "Shoot";
    /// The kind of a BackupBucket, and of what it requires.
    pub const BUCKET: &str = "BackupBucket";
    /// The kind of a BackupEntry, and of what it requires.
    pub const ENTRY: &str = "BackupEntry";

    fn new(
        metadata: ObjectMeta,
        seed: Option<String>,
        status: Option<ConsumerStatus>,
        spec_of_kind: ConsumerSpec,
    ) -> Self {
        Self {
            metadata: ObjectMeta { annotations: None, managed_fields: None, ..metadata },
            seed,
            status,
            spec_of_kind,
        }
    }

    /// Whether it is being deleted.
    pub fn is_deleting(&self) -> bool {
        self.metadata.is_deleting()
    }

    /// The Seeds that the spec and the status of `entry` name.
    pub fn seeds(entry: &Entry<Self>) -> BTreeSet<String> {
        match entry {
            Ok(it) => it.seed.iter().chain(it.status.iter().flat_map(|it| &it.seed_name)).cloned().collect(),
            Err(unreadable) => unreadable.seeds.iter().cloned().collect(),
        }
    }

    /// The bucket of an entry.
    pub fn bucket(&self) -> Option<Reason> {
        match &self.spec_of_kind {
            ConsumerSpec::Entry { bucket, .. } => Some(Reason::new(Self::BUCKET, bucket)),
            _ => None,
        }
    }
}

impl HasMetadata for Consumer {
    fn object_meta(&self) -> &ObjectMeta {
        &self.metadata
    }
}

impl From<Shoot> for Consumer {
    fn from(Shoot { metadata, spec, status }: Shoot) -> Self {
        let disabled = spec.disabled.iter().map(Need::folded).collect();
        Self::new(metadata, spec.seed_name, status, ConsumerSpec::Shoot { requires: spec.requires, disabled })
    }
}

impl From<BackupBucket> for Consumer {
    fn from(BackupBucket { metadata, spec, status }: BackupBucket) -> Self {
        Self::new(
            metadata,
            spec.seed_name,
            status,
            ConsumerSpec::Bucket { type_: spec.type_, spec: spec.spec },
        )
    }
}

impl From<BackupEntry> for Consumer {
    fn from(BackupEntry { metadata, spec, status }: BackupEntry) -> Self {
        Self::new(
            metadata,
            spec.seed_name,
            status,
            ConsumerSpec::Entry { bucket: spec.bucket_name, spec: spec.spec },
        )
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ConsumerSpec {
    Shoot { requires: Vec<Request>, disabled: Vec<Need> },
    Bucket { type_: String, spec: Option<Values> },
    Entry { bucket: String, spec: Option<Values> },
}

/// Consumers, found by name, by seed or by bucket.
#[derive(Clone, Debug, Default)]
pub struct Consumers {
    all: imbl::OrdMap<Reason, Entry<Consumer>>,
    by_seed: Links<String, Reason>,
    by_bucket: Links<Reason, Reason>,
}

impl Consumers {
    /// One of them.
    pub fn get(&self, id: &Reason) -> Option<&Entry<Consumer>> {
        self.all.get(id)
    }

    /// All of them.
    pub fn all(&self) -> impl Iterator<Item = (&Reason, &Entry<Consumer>)> {
        self.all.iter()
    }

    /// Those whose spec or status names `seed`.
    pub fn on(&self, seed: &str) -> impl Iterator<Item = &Reason> + use<'_> {
        self.by_seed.get(seed)
    }

    /// The entries that name `bucket`.
    pub fn entries(&self, bucket: &Reason) -> impl Iterator<Item = &Reason> + use<'_> {
        self.by_bucket.get(bucket)
    }

    /// Adds, replaces or (with `None`) removes one, and returns what was there.
    pub fn set(&mut self, id: &Reason, entry: Option<Entry<Consumer>>) -> Option<Entry<Consumer>> {
        let before = self.all.remove(id);
        let [had, has] = [&before, &entry].map(|entry| entry.iter().flat_map(Consumer::seeds));
        self.by_seed.relink(id, had, has);
        let [had, has] = [&before, &entry].map(|entry| entry.iter().flatten().filter_map(|it| it.bucket()));
        self.by_bucket.relink(id, had, has);
        self.all.extend(entry.map(|entry| (id.clone(), entry)));
        before
    }
}
