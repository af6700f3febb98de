//! Bringing one seed to its releases, and keeping it there.

pub(crate) mod adoption;
pub(crate) mod applying;
pub(crate) mod argo;
mod drift;
pub(crate) mod eject;
pub(crate) mod keeping;
pub(crate) mod moves;
pub(crate) mod order;
pub(crate) mod upgrades;
