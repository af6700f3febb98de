//! The objects of the sources that a program adds.

use std::{
    fmt::Debug,
    panic::{AssertUnwindSafe, catch_unwind},
};

use sower_proto::{Install, ObjectMeta, Seed, Status, condition::Verdict};

use crate::store::HasMetadata;

/// A kind whose objects say what belongs on seeds.
///
/// Both methods are called often, on every replica and by commands. They must depend on their arguments alone: no
/// I/O, no clock and no chance. They are called again when the object changes, or the Seed's metadata, spec or
/// `status.claims`. A panic counts as [`Selection::Unknown`].
pub trait SourceKind: Debug + Send + Sync + 'static {
    /// Whether this object wants anything on `seed`.
    fn selects(&self, seed: &Seed) -> Selection;

    /// What it wants there if it does, or would want. Placeholders such as `${seed.name}` are replaced afterwards.
    ///
    /// What is left out is uninstalled. If in doubt, have [`selects`](Self::selects) say [`Selection::Unknown`].
    fn installs(&self, seed: &Seed) -> Vec<Install>;
}

/// Whether a source object wants its installs on a seed. The text says why, for `sower why`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Selection {
    /// It does.
    Yes(String),
    /// It does not. What nothing else wants there is removed.
    No(String),
    /// It cannot say. What it has there stays, and the object and the Seed say `Stalled`.
    Unknown(String),
}

/// An object of a [`SourceKind`].
#[derive(Debug)]
pub struct AddedObject {
    /// Its metadata.
    pub metadata: ObjectMeta,
    /// Its status.
    pub status: Option<Status>,
    /// What it says.
    pub object: Box<dyn SourceKind>,
}

impl HasMetadata for AddedObject {
    fn object_meta(&self) -> &ObjectMeta {
        &self.metadata
    }
}

impl AddedObject {
    /// What its status says of its present spec, if it has caught up with that.
    pub fn verdict(&self) -> Option<Verdict> {
        Verdict::read(&self.status.as_ref()?.conditions, self.metadata.generation)
    }

    pub(crate) fn selects(&self, seed: &Seed) -> Selection {
        contain(|| self.object.selects(seed)).unwrap_or_else(Selection::Unknown)
    }

    pub(crate) fn installs(&self, seed: &Seed) -> Result<Vec<Install>, String> {
        contain(|| self.object.installs(seed))
    }
}

/// Every actor that plans a seed calls every source, so one source's panic would stop them all.
pub(crate) fn contain<T>(ask: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(ask))
        .map_err(|_| "the source has panicked; its program's log says why".to_owned())
}
