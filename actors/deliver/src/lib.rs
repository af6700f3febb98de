//! Renders, applies, checks and prunes add-ons on one cluster. It makes no choices about what belongs there.
//!
//! ```text
//! PackageRevision + Release ──render──> objects ──begin──> record ──converge──> apply, prune, health
//! ```
//!
//! The record is a Secret on the cluster. It names every object before that object is applied, and
//! nothing that it does not name is ever deleted.

mod argo;
mod capabilities;
pub mod changes;
pub mod chart_archive;
pub mod chunks;
pub mod cloud;
mod cluster;
mod conflict;
pub mod connect;
mod crd;
mod delivery;
mod discovery;
mod drift_backoff;
mod failure;
pub mod fetch;
mod fields;
pub mod git;
mod gzip;
mod health;
mod helm_release;
mod hook;
mod inventory_entry;
mod job;
mod launcher;
mod limits;
mod namespace;
mod object;
mod observed;
mod ownership;
mod pods;
pub mod previous_owner;
mod program;
mod progress;
mod random;
mod record;
mod remote;
pub mod render;
pub mod revision;
mod secret_fields;
mod secret_names;
mod strays;
pub mod trial;
mod webhooks;
mod workload;
pub mod yaml;

pub use capabilities::Capabilities;
pub use cluster::Cluster;
pub use conflict::{already_exists, is_outdated, lost_race};
pub use delivery::{
    Action, Delivery, Difference, Intents, Known, Memory, Options, Outcome, Prepared, Unwatched, Watches,
};
pub use discovery::{Kind, lasting_kind, served};
pub use failure::{Failure, explain, without_values};
pub use launcher::launch_if_asked;
pub use namespace::SowerNamespace;
pub use object::{GroupKind, Manifest, ObjectId};
pub use observed::Observed;
pub use ownership::inherit;
pub use pods::why_unhealthy;
pub use random::random_hex;
pub use record::{Left, Owner};
pub use secret_names::SecretNames;
pub use strays::Stray;

/// Runs work that grows with a package's size where it delays no other actor.
///
/// # Panics
/// If `work` does.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}
