//! Decides what belongs on each seed. Everything here is synchronous, does no I/O and reads no clock.
//!
//! ```text
//! Index ──load──> SeedInput ──sources──> Answers ──planner──> Plan ──steps──> writes to Installations
//!                                                              └──> Aggregates ─┬─gate────> promotions, rollbacks, approvals
//!                                                                               └─summary─> the status of each object
//! ```
//!
//! Unknown never means unwanted: a source object that cannot say all it wants keeps what it has.

mod added;
pub mod aggregate;
mod baseline;
mod content;
mod definitions;
mod demand;
pub mod discovery;
mod draft;
mod ejected;
mod expand;
pub mod gate;
pub mod history;
mod index;
mod input;
mod journal;
mod modules;
mod moves;
mod order;
pub mod overrides;
pub mod placing;
mod plan;
pub mod planner;
mod plans;
mod progress;
pub mod rename;
mod reporting;
mod resolve;
pub mod rules;
mod secret_reference;
mod secrets;
mod source;
pub mod sources;
mod steps;
mod store;
pub mod summary;
mod verdicts;
pub mod versions;
pub mod why;

pub use aggregate::Aggregates;
pub use baseline::Baseline;
pub use demand::{Consumer, Consumers, OnDemand, RegistrationInfo};
pub use index::Index;
pub use input::{Query, SeedInput};
pub use journal::{Journal, Position};
pub use modules::{Modules, Sets};
pub use placing::Assigned;
pub use plans::Plans;
pub use reporting::Reporting;
pub use steps::{Step, Steps, steps, to_the_second};

use self::source::{Answer, Rationale, Source, Wants};
pub use crate::{
    index::{
        added::{AddedObject, Selection, SourceKind},
        contents::Contents,
        definitions::Definitions,
        installations::Installations,
        package::{PackageInfo, RevisionInfo, WrittenVersion},
        secrets::{Secrets, ValuesSource},
        seeds::{Has, Seeds},
    },
    plan::{Plan, Problem},
    store::{Entry, EntryExt, HasMetadata, Store, StoreExt, Unreadable},
};

#[cfg(test)]
mod tests;
#[cfg(test)]
mod walk;
