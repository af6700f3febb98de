//! Real control planes on loopback. `sower sandbox` and the tests both run on this.
//!
//! A [`Cluster`] is etcd, kube-apiserver and kube-controller-manager. Unless it has a [`Node`], a stand-in
//! writes the statuses that running pods would. No process outlives the one that started it, even if
//! that one is killed.

pub(crate) mod agents;
mod api_services;
mod audit;
mod binaries;
mod cluster;
mod credentials;
pub(crate) mod example;
mod folder;
mod git_server;
mod node;
pub(crate) mod pinned;
pub(crate) mod pods;
mod process;
mod replicas;
mod service;
mod stand_in;

#[doc(hidden)]
pub use audit::Audit;
pub use audit::{Mark, Request};
pub use binaries::Binaries;
pub use cluster::Cluster;
pub use credentials::User;
#[doc(hidden)]
pub use folder::Folder;
#[doc(hidden)]
pub use git_server::git_routes;
#[doc(hidden)]
pub use node::{Network, Node, PortForward};
#[doc(hidden)]
pub use process::free_port;
pub(crate) use process::run;
pub use process::{Process, Signal};
pub(crate) use replicas::Replicas;
pub use service::Service;

#[doc(hidden)]
pub use crate::image::{Image, Packed};
