//! The four ways to say what belongs on a seed, and the exceptions to them.

pub(crate) mod baseline;
pub(crate) mod consumers;
pub(crate) mod demand;
pub(crate) mod exceptions;
pub(crate) mod modules;
pub(crate) mod placements;
pub(crate) mod rules;
pub(crate) mod self_service;
