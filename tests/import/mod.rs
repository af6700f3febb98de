//! Objects of other systems.

mod argo;
mod flux;
pub(crate) mod gardener;
pub(crate) mod kubermatic;
mod output;
mod peers;
pub(crate) mod realms;
mod sveltos;
mod takeover;
