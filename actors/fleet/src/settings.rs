//! How a fleet is run.

use std::{net::TcpListener, time::Duration};

use sower_deliver::{connect::Allowed, render::Helm};
use sower_proto::names;

use crate::{added::Additions, controllers::listener::Listen};

/// How a fleet is run.
pub struct Settings {
    /// sower's namespace on the hub.
    pub namespace: String,
    /// Only Seeds whose `sower.dev/worker-name` label has this value are served. The worker without a
    /// name also serves all other kinds.
    pub worker_name: String,
    /// The name of this replica among those of its worker. No two running processes may share one.
    pub replica_name: String,
    /// How long its Lease lasts.
    pub lease: Duration,
    /// Where other replicas connect. The default is a free port on loopback.
    pub mesh: Option<TcpListener>,
    /// The host and port at which they reach that. The default is its own address.
    pub mesh_address: Option<String>,
    /// How long an unwanted Installation stays.
    pub removal_grace: Duration,
    /// The plugins, proxies and cloud identity that seeds' kubeconfigs may use.
    pub allowed: Allowed,
    /// Where seeds push events to, if anywhere.
    pub listen: Option<Listen>,
    /// How often everything on a seed that is not watched is read, in case an event was lost.
    pub resync: Duration,
    /// Renders charts.
    pub helm: Helm,
    /// The program's own kinds, actor types and sources.
    pub additions: Additions,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            namespace: names::DEFAULT_NAMESPACE.to_owned(),
            worker_name: String::new(),
            replica_name: host_name(),
            lease: Duration::from_secs(10),
            mesh: None,
            mesh_address: None,
            removal_grace: Duration::from_secs(30),
            allowed: Allowed::default(),
            listen: None,
            resync: Duration::from_mins(10),
            helm: Helm::default(),
            additions: Additions::default(),
        }
    }
}

/// This machine's name, as far as an object's name can have it.
fn host_name() -> String {
    let name = rustix::system::uname().nodename().to_string_lossy().to_lowercase();
    let name: String =
        name.chars().map(|char| if char.is_ascii_alphanumeric() { char } else { '-' }).take(63).collect();
    Some(name.trim_matches('-')).filter(|it| !it.is_empty()).unwrap_or("sower").to_owned()
}
