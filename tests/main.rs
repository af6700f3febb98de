//! Tests against real etcd and kube-apiserver. They share one hub and three seeds, and take turns.

mod baseline;
mod charts;
mod cli;
mod crashes;
mod delivery;
mod drift;
mod faults;
mod helm;
mod identity;
mod limits;
mod order;
mod packages;
mod rig;
mod runtime;
mod sandbox;
mod seeds;
mod service;
mod sources;
mod upgrades;
