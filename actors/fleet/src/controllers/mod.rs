//! The actor types. Each is given the handles that it uses, and no others.

pub(crate) mod assignment;
pub(crate) mod consumer;
pub(crate) mod crd;
pub(crate) mod discovery;
pub(crate) mod inquiry;
pub(crate) mod installation;
pub(crate) mod listener;
pub(crate) mod mesh_certificate;
pub(crate) mod module_set;
pub(crate) mod package;
pub(crate) mod placement;
pub(crate) mod repository;
pub(crate) mod rollup;
pub(crate) mod secret;
pub(crate) mod seed;
pub(crate) mod strategy;
pub(crate) mod sweeper;
pub(crate) mod watcher;
