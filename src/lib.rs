//! sower keeps add-ons on a fleet of Kubernetes clusters.
//!
//! This crate wires the actors into a service and a command line. The parts are crates of their own:
//! the kinds ([`proto`]), the actor [`runtime`], the pure [`plan`], [`deliver`]y to one cluster, and
//! the actor types of the [`fleet`].

pub mod cli;
mod forecast;
mod http;
mod import;
mod input;
mod inquiry;
mod offline;
mod register;
mod reporter;
#[cfg(feature = "sandbox")]
pub mod sandbox;
mod suggest;
mod telemetry;
mod ui;

pub use sower_deliver as deliver;
pub use sower_fleet as fleet;
pub use sower_plan as plan;
pub use sower_proto as proto;
pub use sower_runtime as runtime;
