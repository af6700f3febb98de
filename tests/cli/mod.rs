//! The commands.

pub(crate) mod commands;
pub(crate) mod files;
pub(crate) mod image;
mod install;
mod large;
mod offline;
pub(crate) mod plan;
pub(crate) mod predictions;
pub(crate) mod sandbox;
pub(crate) mod status;
pub(crate) mod ui;
pub(crate) mod why;
