//! The gate.

pub(crate) mod removals;
pub(crate) mod rollouts;
