//! Decides what belongs on each seed. Everything here is synchronous, does no I/O and reads no clock.
//!
//! ```text
//! Index ──load──> SeedInput ──sources──> Answers ──planner──> Plan ──steps──> writes to Installations
//!                                                              ├──gate───> promotions, rollbacks, approvals
//!                                                              └──summary──> the status of each object
//! ```
//!
//! Unknown never means unwanted: a source object that cannot say all it wants keeps what it has.

mod added;
mod baseline;
mod definitions;
mod demand;
mod draft;
mod ejected;
pub mod gate;
mod index;
mod input;
mod modules;
mod moves;
mod order;
pub mod overrides;
mod package;
pub mod placing;
pub mod planner;
mod plans;
pub mod rename;
mod reporting;
mod resolve;
mod secrets;
mod source;
mod steps;
pub mod summary;
pub mod why;

pub use added::{AddedObject, Selection, SourceKind};
pub use baseline::Baseline;
pub use definitions::Definitions;
pub use demand::{Consumer, Consumers, OnDemand, RegistrationInfo};
pub use index::{Entry, Index, Installations, Store, Unreadable};
pub use input::{Query, SeedInput};
pub use modules::{Modules, Sets};
pub use package::{PackageInfo, RevisionInfo};
pub use placing::Assigned;
pub use planner::{Plan, Problem};
pub use plans::Plans;
pub use reporting::Reporting;
pub use secrets::{Secrets, ValuesSource};
pub use steps::{Step, Steps, steps, to_the_second};

use self::source::{Answer, Mention, Source, Wants};

#[cfg(test)]
mod tests;
