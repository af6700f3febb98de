//! Faults, crashes and lost hubs.

pub(crate) mod bad_input;
pub(crate) mod conflicts;
pub(crate) mod convergence;
pub(crate) mod crashes;
pub(crate) mod recovery;
pub(crate) mod throttling;
