//! What a source of wants implements.

use std::collections::BTreeMap;

use sower_proto::{Install, Seed, condition::Verdict};

use crate::Index;

/// A way of saying what belongs on a seed.
pub trait Source: Send + Sync + 'static {
    /// The `kind` of the reasons that it gives.
    fn kind(&self) -> &'static str;

    /// One answer for each source object that concerns `seed`, with that object's name.
    /// An object that is left out wants nothing there.
    fn answers(&self, seed: &Seed, index: &Index) -> Vec<(String, Answer)>;
}

/// What one source object says of one seed.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// It wants exactly this.
    Known(Wants),
    /// It cannot say, and keeps its present reasons. It may stand beside a `Known` for the part it can say.
    Unknown(Verdict),
}

/// What a source object wants on a seed. Placeholders are still in it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wants {
    /// Packages.
    pub installs: Vec<Install>,
    /// Labels on the seed's sower namespace.
    pub namespace_labels: BTreeMap<String, String>,
}
