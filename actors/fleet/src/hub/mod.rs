//! Requests to the hub. Each write carries a precondition, and returns once the cache shows it.

mod client;
mod error;
mod events;
mod read;
mod revisions;
mod setup;
mod status;
mod status_update;
mod status_writer;
mod write;

pub(crate) use self::{
    client::Hub,
    error::{Requeue, crashing, is_fault, is_requeue, or_requeue, refusal},
    events::record as record_event,
    setup::{install_crd, prepare},
    status_update::StatusUpdate,
    write::{by_sower, finalizer_patch, posted_by_sower},
};
pub(crate) use crate::hub::status_update::Severity;
