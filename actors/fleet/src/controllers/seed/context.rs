//! The handles that every seed actor uses.

use std::{sync::Arc, time::Duration};

use sower_runtime::Family;

use crate::{
    controllers::installation::Deliveries, executor::watches::LinkedSeeds, hub::Hub,
    in_flight::PlansInFlight, live_plan::LivePlanner, replica::LocalReplica,
};

pub(crate) struct Context {
    pub(crate) hub: Arc<Hub>,
    pub(crate) replica: Arc<LocalReplica>,
    pub(crate) seeds: Family,
    pub(crate) in_flight: Arc<PlansInFlight>,
    /// Limits how many seeds write Installations at once. So a change to all goes through the fleet seed by seed.
    pub(crate) writing: tokio::sync::Semaphore,
    pub(crate) live: Arc<LivePlanner>,
    pub(crate) linked: Arc<LinkedSeeds>,
    pub(crate) sessions: Arc<crate::sessions::Sessions>,
    /// For the installation actors below each seed.
    pub(crate) deliveries: Arc<Deliveries>,
    /// How long an unwanted Installation stays.
    pub(crate) removal_grace: Duration,
    /// How often everything on a seed that is not watched is read.
    pub(crate) resync: Duration,
    /// What a kubeconfig may use.
    pub(crate) allowed: sower_deliver::connect::Allowed,
}
