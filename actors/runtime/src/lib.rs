//! Supervised actors fed by Kubernetes watches. This crate knows no sower kind.
//!
//! ```text
//! Runtime (root)
//! └─ parent                 one per Family: starts, restarts and fans out
//!    └─ child               one per key: runs ActorType::reconcile, one pass at a time
//!       ├─ feed             takes watch events as messages
//!       └─ parent ...       a child may have families of its own
//! ```
//!
//! A wake-up carries only its [`Cause`]. The actor rereads the state of the world on each pass, so
//! start, restart and normal running share one path.
//!
//! Once a runtime has [joined](Runtime::join) others, each key is served by one of them. Every replica
//! wakes every key that it hears of; the runtime keeps those of other replicas' shards until it is given
//! them. So an actor type needs no code for that.
//!
//! ```
//! use sower_runtime::{ActorType, Cause, Family, Next, Pass, Runtime};
//!
//! struct Greeter;
//!
//! impl ActorType for Greeter {
//!     const NAME: &str = "greeter";
//!     type State = ();
//!
//!     async fn reconcile(&self, pass: &Pass, _state: &mut ()) -> anyhow::Result<Next> {
//!         println!("hello, {}", pass.key());
//!         Ok(Next::Idle)
//!     }
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> anyhow::Result<()> {
//! let runtime = Runtime::start().await?;
//! let greeters = Family::default();
//! runtime.register(&greeters, Greeter).await?;
//! greeters.wake("world", &Cause::new("the program started"));
//! runtime.drain(std::time::Duration::from_secs(5)).await;
//! # Ok(())
//! # }
//! ```

mod actor_type;
mod backoff;
mod cause;
mod child;
mod decoded;
mod erased;
mod family;
mod feed;
mod freshness;
mod limiter;
mod membership;
mod mesh;
mod metrics;
mod parent;
mod raw;
mod root;
mod scope;
mod shard_lease;
mod shards;
pub mod trace;
mod tree;
mod watch;

pub use actor_type::{ActorType, Crash, Next, Pass};
pub use backoff::Backoff;
pub use cause::{Cause, Causes};
pub use decoded::{Decoded, Undecodable};
pub use family::{ActorStats, Family};
pub use feed::{Feed, Watch};
pub use limiter::{Limiter, Permit};
pub use membership::{Fence, Membership, Peer, Presence, Replica, Role};
pub use mesh::{Mesh, MeshStats, Tls};
pub use root::Runtime;
pub use scope::{Scope, Supervised};
pub use tree::{Branch, Pruning};
pub use watch::{Change, from_watch_cache, list_all, list_each};

#[cfg(test)]
mod tests;
