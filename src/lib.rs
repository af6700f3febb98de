//! sower keeps add-ons on a fleet of Kubernetes clusters. This library builds a sower with more in it.
//!
//! A [`Program`] is the whole `sower` command, with what you add:
//!
//! | To | Implement | Register with |
//! |---|---|---|
//! | Act on objects of the hub | [`ActorType`], over [`Objects`] | [`Program::actor`] |
//! | Say what belongs on seeds | [`SourceKind`] | [`Program::source`] |
//!
//! Supervision, sharding, traces, metrics, `sower tree` and `sower why` need no code.
//!
//! ```no_run
//! use sower::{ActorType, Next, Objects, Pass, Program, Watched, proto::Seed};
//!
//! struct Counter(Objects<Seed>);
//!
//! impl ActorType for Counter {
//!     const NAME: &str = "counter";
//!     type State = u64;
//!
//!     async fn reconcile(&self, pass: &Pass, changes: &mut u64) -> anyhow::Result<Next> {
//!         if self.0.get(pass.key())?.is_none() {
//!             return Ok(Next::Stop);
//!         }
//!         *changes += 1;
//!         tracing::info!(seed = pass.key(), changes, "it has changed");
//!         Ok(Next::Idle)
//!     }
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     Program::default().actor(Watched::<Seed>::all(), Counter).main()
//! }
//! ```
//!
//! [`proto`] has the kinds, and [`runtime`] the actors' own children and limits. With the feature
//! `sandbox`, `rig` tests a program against real API servers. `docs/extending.md` in the repository is the guide.

mod cli;
mod document;
mod dry_run;
mod http;
#[cfg(feature = "sandbox")]
mod image;
mod import;
mod input;
mod inquiry;
#[cfg(feature = "sandbox")]
mod install;
mod join;
mod offline;
mod overview;
mod program;
mod register;
mod reporter;
#[cfg(feature = "sandbox")]
pub mod rig;
#[cfg(feature = "sandbox")]
pub mod sandbox;
mod suggest;
mod telemetry;
mod ui;

pub use program::Program;
pub use sower_fleet::{Kind, Objects, Watched};
pub use sower_plan::{Selection, SourceKind};
pub use sower_proto as proto;
pub use sower_proto::{Status, condition::Verdict};
pub use sower_runtime::{ActorType, Next, Pass};

/// For an actor that has children or limits of its own. [`Pass::scope`] is where children start.
pub mod runtime {
    pub use sower_runtime::{Cause, Causes, Crash, Family, Limiter, Permit, Scope, Supervised};
}
