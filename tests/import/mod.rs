//! Objects of other systems.

pub(crate) mod gardener;
pub(crate) mod kubermatic;
pub(crate) mod realms;
