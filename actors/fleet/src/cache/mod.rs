//! What this replica knows of the hub.
//!
//! ```text
//! watch ──> HubKind: decode, project ──> Informer ──> mapper: store, say whom it concerns ──> EventHandler
//!                                                       └──> Snapshot: the index, and each seed's plan
//! ```

mod informer;
mod kind;
mod kinds;
mod mappers;
mod rule_watches;
mod state;
#[cfg(test)]
mod tests;

pub(crate) use self::{
    informer::{Event, EventHandler, Informer},
    state::{Cache, Held, ListError, SWEEP_AFTER, State, change_of},
};
pub use self::{
    kind::{Author, HubKind, Update},
    state::Snapshot,
};
