//! Follows Git repositories with the `git` program, and makes charts and manifests of their folders.
//!
//! ```text
//! Remote ──resolve──> Head ──fetch──> Fetch ──verify, read──> Tree ──stage──> Staged ──build──> archive
//! ```

mod chart;
mod complaint;
mod fetch;
mod kustomization;
mod kustomize;
mod matches;
mod refs;
mod remote;
mod signature;
mod staged;
mod tree;

pub use self::{
    fetch::Fetch,
    kustomization::NAMES as KUSTOMIZATION_FILES,
    refs::Head,
    remote::Remote,
    staged::{Staged, manifest_files},
    tree::{Node, Tree},
};
