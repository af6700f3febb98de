//! Packages: where they come from, and how they are rendered.

pub(crate) mod charts;
pub(crate) mod fetching;
pub(crate) mod helm;
pub(crate) mod large;
mod limits;
pub(crate) mod ranges;
pub(crate) mod revisions;
pub(crate) mod secret_values;
mod signatures;
mod versions;
