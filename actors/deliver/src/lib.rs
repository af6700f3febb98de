//! Renders, applies, checks and prunes add-ons on one cluster. It makes no choices about what belongs there.
//!
//! ```text
//! PackageRevision + Release ──render──> objects ──begin──> record ──converge──> apply, prune, health
//! ```
//!
//! The record is a Secret on the cluster. It names every object before that object is applied, and
//! nothing that it does not name is ever deleted.

mod cluster;
pub mod connect;
mod delivery;
mod discovery;
mod failure;
mod health;
mod namespace;
mod object;
mod observed;
mod record;
pub mod render;
pub mod yaml;

pub use cluster::Cluster;
pub use delivery::{Delivery, Memory, Outcome, Watches};
pub use discovery::{Capabilities, Kind};
pub use failure::{Failure, explain};
pub use object::{GroupKind, Manifest, ObjectId};
pub use observed::Observed;
pub use record::Owner;
