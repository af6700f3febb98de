//! Reaching seeds, and hearing from them.

pub(crate) mod identity;
pub(crate) mod lifecycle;
pub(crate) mod listener;
pub(crate) mod push;
pub(crate) mod watchers;
