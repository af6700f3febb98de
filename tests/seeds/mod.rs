//! Reaching seeds, and hearing from them.

pub(crate) mod cloud;
pub(crate) mod discovery;
pub(crate) mod identity;
pub(crate) mod lifecycle;
pub(crate) mod listener;
pub(crate) mod proxies;
pub(crate) mod push;
pub(crate) mod watchers;
