//! The service, alone and as several replicas.

pub(crate) mod handover;
pub(crate) mod mesh;
pub(crate) mod runtime;
pub(crate) mod service;
pub(crate) mod sharding;
