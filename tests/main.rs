//! Tests against real etcd and kube-apiserver. They take turns on shared clusters.

mod agents;
mod cli;
mod delivery;
mod formats;
mod git;
mod import;
mod nodes;
mod on_call;
mod packages;
mod parity;
mod project;
mod replicas;
mod resilience;
mod rig;
mod rollout;
mod safety;
mod seeds;
mod sources;
mod telemetry;
