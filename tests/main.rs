//! Tests against real etcd and kube-apiserver. They share one hub and three seeds, and take turns.

mod baseline;
mod charts;
mod cli;
mod consumers;
mod crashes;
mod delivery;
mod demand;
mod drift;
mod faults;
mod gardener;
mod helm;
mod identity;
mod keeping;
mod limits;
mod offline;
mod order;
mod packages;
mod rig;
mod runtime;
mod sandbox;
mod seeds;
mod service;
mod sources;
mod upgrades;
