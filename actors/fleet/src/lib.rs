//! The actor types that run a sower fleet, one folder each.
//!
//! ```text
//! root
//! ├─ hub             one watch per kind feeds the index, and wakes those whom a change concerns
//! ├─ seeds           fans out EnqueueAllSeeds
//! │  └─ seed/NAME    plans, and writes Installations. While the cluster answers it has a link:
//! │     ├─ watches on everything delivered there
//! │     └─ installation/NAME, while there is work for it: renders, applies, prunes
//! ├─ packages        package/NAME makes revisions, and is the gate: rollouts, rollbacks, removals
//! ├─ secrets         secret/NAME, while there is work for it: holds a kubeconfig for its Seed
//! ├─ registrations   registration/NAME sums up its seeds, and lets go after its last Installation
//! ├─ consumers       one for a Shoot, bucket or entry while there is work for it: its status and finalizer
//! ├─ templates       moduletemplate/NAME sums up its seeds, and lets go after its last Installation
//! ├─ module sets     moduleset/NAME, while there is work for it: its status and finalizer
//! ├─ placements      placement/NS/NAME chooses seeds
//! ├─ assignments     assignment/NS/NAME keeps its Strategies, and sums up its seeds
//! ├─ strategies      strategy/NS/NAME keeps its derived Placement
//! ├─ watchers        watcher/NAME keeps its route
//! ├─ listener        takes the events that seeds push, and keeps their certificate authority
//! └─ configurations  configuration/NAME sums up its seeds
//! ```

mod assignment;
mod configuration;
mod consumer;
mod hub;
mod installation;
mod listener;
mod module_set;
mod package;
mod placement;
mod registration;
mod secret;
mod seed;
mod shared;
mod strategy;
mod template;
mod watcher;

use std::{sync::Arc, time::Duration};

use kube::Client;
use sower_deliver::render::Helm;
use sower_plan::Planner;
use sower_proto::names;
use sower_runtime::{Cause, Family, Runtime};

pub use crate::listener::Listen;
use crate::shared::Shared;

/// How a fleet is run.
pub struct Settings {
    /// sower's namespace on the hub.
    pub namespace: String,
    /// Only Seeds whose `sower.dev/worker-name` label has this value are served. The worker without a
    /// name also serves all other kinds.
    pub worker_name: String,
    /// How long an unwanted Installation stays.
    pub removal_grace: Duration,
    /// The credential plugins that a seed's kubeconfig may run, each exactly as it names them.
    pub allow_exec: Vec<String>,
    /// Where seeds push events to, if anywhere.
    pub listen: Option<Listen>,
    /// How often everything on a seed that is not watched is read, in case an event was lost.
    pub resync: Duration,
    /// Renders charts.
    pub helm: Helm,
    /// The sources of wants.
    pub planner: Planner,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            namespace: names::DEFAULT_NAMESPACE.to_owned(),
            worker_name: String::new(),
            removal_grace: Duration::from_secs(30),
            allow_exec: Vec::new(),
            listen: None,
            resync: Duration::from_mins(10),
            helm: Helm::default(),
            planner: Planner::default(),
        }
    }
}

/// A handle on the running actors. They live as long as their [`Runtime`].
#[derive(Clone)]
pub struct Fleet(Arc<Shared>);

impl Fleet {
    /// Installs the CRDs and the namespace on the hub, and starts every actor type.
    pub async fn start(runtime: &Runtime, hub: Client, settings: Settings) -> anyhow::Result<Self> {
        hub::prepare(&hub, &settings.namespace).await?;
        let shared = Arc::new(Shared::new(hub, settings));
        runtime.register(&shared.seeds, seed::Seeds(shared.clone())).await?;
        runtime.register(&shared.packages, package::Packages(shared.clone())).await?;
        runtime.register(&shared.secrets, secret::Secrets(shared.clone())).await?;
        runtime.register(&shared.configurations, configuration::Configurations(shared.clone())).await?;
        runtime.register(&shared.registrations, registration::Registrations(shared.clone())).await?;
        runtime.register(&shared.consumers, consumer::Consumers(shared.clone())).await?;
        runtime.register(&shared.templates, template::Templates(shared.clone())).await?;
        runtime.register(&shared.sets, module_set::ModuleSets(shared.clone())).await?;
        runtime.register(&shared.watchers, watcher::Watchers(shared.clone())).await?;
        runtime.register(&shared.placements, placement::Placements::new(shared.clone())).await?;
        runtime.register(&shared.assignments, assignment::Assignments(shared.clone())).await?;
        runtime.register(&shared.strategies, strategy::Strategies(shared.clone())).await?;
        let listener = listener::Listener(shared.clone());
        if let Some(listen) = &shared.settings.listen {
            // Before any seed is planned, so that none takes the listener for absent.
            listener.read_authority(listen).await?;
            shared.listener.wake("listener", &Cause::new("sower started"));
        }
        runtime.register(&shared.listener, listener).await?;

        let hub = Family::default();
        runtime.register(&hub, hub::Watcher(shared.clone())).await?;
        hub.wake("hub", &Cause::new("sower started"));
        Ok(Self(shared))
    }

    /// Whether every watch on the hub has listed its kind and is working.
    pub fn is_ready(&self) -> bool {
        self.0.hub.is_current()
    }

    /// The seed actors, by Seed name. `enqueue_all` on them is EnqueueAllSeeds.
    pub fn seeds(&self) -> &Family {
        &self.0.seeds
    }
}
