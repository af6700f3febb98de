//! The actor types that run a sower fleet, one folder each.
//!
//! ```text
//! root
//! ├─ hub             one watch per kind feeds the index, and wakes those whom a change concerns
//! ├─ definitions     definition/KIND, while its CRD is in doubt: puts back one that was deleted
//! ├─ membership      this replica's Lease and shards
//! ├─ mesh            calls between replicas; credentials keeps its certificate
//! ├─ inquiries       inquiry/NAME answers `sower tree` and `sower requeue`
//! ├─ seeds           fans out EnqueueAllSeeds
//! │  └─ seed/NAME    plans, and writes Installations. While the cluster answers it has a link:
//! │     ├─ watches on everything delivered there
//! │     └─ installation/NAME, while there is work for it: renders, applies, prunes
//! ├─ packages        package/NAME makes revisions, and is the gate: rollouts, rollbacks, removals
//! ├─ secrets         secret/NAME, while there is work for it: holds a kubeconfig for its Seed
//! ├─ registrations   registration/NAME sums up its seeds, and lets go after its last Installation
//! ├─ consumers       one for a Shoot, bucket or entry while there is work for it: its status and finalizer
//! ├─ announcements   one for an extension while its consumers are to be told of it
//! ├─ templates       moduletemplate/NAME sums up its seeds, and lets go after its last Installation
//! ├─ module sets     moduleset/NAME, while there is work for it: its status and finalizer
//! ├─ placements      placement/NS/NAME chooses seeds
//! ├─ assignments     assignment/NS/NAME keeps its Strategies, and sums up its seeds
//! ├─ strategies      strategy/NS/NAME keeps its derived Placement
//! ├─ watchers        watcher/NAME keeps its route
//! ├─ listener        takes the events that seeds push, and keeps their certificate authority
//! ├─ configurations  configuration/NAME sums up its seeds
//! └─ what the program adds: source/KIND/NAME sums up its seeds, and each actor type has a watch
//! ```

mod added;
mod announcement;
mod assignment;
mod authority;
mod configuration;
mod consumer;
mod definition;
mod hub;
mod inquiry;
mod installation;
mod listener;
mod mesh;
mod metrics;
mod module_set;
mod pace;
mod package;
mod placement;
mod registration;
mod renders;
mod secret;
mod seed;
mod shared;
mod strategy;
mod template;
mod watcher;

use std::{
    net::{Ipv4Addr, TcpListener},
    sync::Arc,
    time::Duration,
};

use kube::Config;
use sower_deliver::{connect, render::Helm};
use sower_proto::{
    mesh::{Reply, Request},
    names,
};
use sower_runtime::{Cause, Family, Mesh, Replica, Runtime};

use crate::shared::Shared;
pub use crate::{
    added::{AddedSource, Additions, Kind, Objects, Watched},
    hub::Mirror,
    listener::Listen,
    package::{
        naming::SnapshotKey,
        values::{snapshot_values, values_snapshot},
    },
};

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
    /// The credential plugins that a seed's kubeconfig may run, each exactly as it names them.
    pub allow_exec: Vec<String>,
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
            allow_exec: Vec::new(),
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
        name.chars().map(|it| if it.is_ascii_alphanumeric() { it } else { '-' }).take(63).collect();
    Some(name.trim_matches('-')).filter(|it| !it.is_empty()).unwrap_or("sower").to_owned()
}

/// A handle on the running actors. They live as long as their [`Runtime`].
#[derive(Clone)]
pub struct Fleet {
    shared: Arc<Shared>,
    mesh: Mesh,
}

impl Fleet {
    /// Installs the CRDs and the namespace on the hub, joins the other replicas, and starts every actor type.
    pub async fn start(runtime: &Runtime, hub: Config, settings: Settings) -> anyhow::Result<Self> {
        // There is no Lease before there is a namespace, so this client has no guard.
        hub::prepare(&connect::client(hub.clone(), connect::CALL_DEADLINE)?, &settings).await?;
        let shared = Arc::new(Shared::new(runtime, hub.clone(), settings)?);
        let fleet = Self::join(runtime, hub, shared.clone()).await?;
        for (kind, made_at) in definition::read(&shared).await?.0 {
            if made_at.is_none() {
                shared.definitions.wake(&kind, &Cause::untraced("sower started"));
            }
            shared.hub.set_definition(&kind, made_at);
        }
        runtime.register_local(&shared.definitions, definition::Definition(shared.clone())).await?;
        metrics::observe(&shared);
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
        runtime.register(&shared.inquiries, inquiry::Inquiries(shared.clone())).await?;
        Additions::start(runtime, &shared).await?;

        let (listener, started) = (listener::Listener(shared.clone()), Cause::new("sower started"));
        if let Some(listen) = &shared.settings.listen {
            // Before any seed is planned, so that none takes the listener for absent.
            listener.read_authority(listen).await?;
            shared.listener.wake("listener", &started);
        }
        // Installation actors wake these, on their own replica.
        runtime.register_local(&shared.announcements, announcement::Announcements(shared.clone())).await?;
        runtime.register_local(&shared.listener, listener).await?;
        runtime.register_local(&shared.credentials, mesh::Credentials(shared.clone())).await?;
        shared.credentials.wake("mesh", &started);
        let hub = Family::default();
        runtime.register_local(&hub, hub::Watcher(shared)).await?;
        hub.wake("hub", &started);
        Ok(fleet)
    }

    async fn join(runtime: &Runtime, hub: Config, shared: Arc<Shared>) -> anyhow::Result<Self> {
        let (settings, loaded, asked) = (&shared.settings, Arc::downgrade(&shared), Arc::downgrade(&shared));
        let socket = settings
            .mesh
            .as_ref()
            .map_or_else(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)), TcpListener::try_clone)?;
        let load = move || {
            let shared = loaded.upgrade().filter(|it| it.hub.is_current())?;
            shared.hub.view(|index| {
                let own = index.seeds.iter().filter(|(_, seed)| shared.serves(hub::metadata(seed)));
                own.map(|(name, _)| name.clone()).collect()
            })
        };
        let replica = Replica {
            hub,
            namespace: settings.namespace.clone(),
            name: settings.replica_name.clone(),
            worker: settings.worker_name.clone(),
            address: settings.mesh_address.clone().unwrap_or(socket.local_addr()?.to_string()),
            lease: settings.lease,
            fence: shared.fence.clone(),
            load: Box::new(load),
        };
        let membership = runtime.join(replica).await?;
        let answer = move |version: &str, payload: &[u8]| mesh::answer(&*asked.upgrade()?, version, payload);
        let mesh = Mesh::start(runtime, membership.clone(), socket, answer).await?;
        shared.membership.get_or_init(|| membership.clone());
        shared.mesh.get_or_init(|| mesh.clone());
        Ok(Self { shared, mesh })
    }

    /// Why this replica is not ready, unless its Lease holds and every watch on the hub works.
    pub fn check(&self) -> Result<(), &'static str> {
        self.shared.check()
    }

    /// The seed actors of this replica, by Seed name.
    pub fn seeds(&self) -> &Family {
        &self.shared.seeds
    }

    /// Sends EnqueueAllSeeds to every replica, within the current trace. Gives how many seeds were woken.
    pub async fn enqueue_all_seeds(&self, cause: &str) -> u64 {
        let request = Request::EnqueueAllSeeds { cause: cause.to_owned(), is_urgent: false };
        let replies = mesh::call_all(&self.shared, &request, &Cause::new(cause)).await;
        replies.into_iter().map(|it| if let Ok(Reply::Woken(count)) = it.1 { count } else { 0 }).sum()
    }

    /// Its way to the other replicas.
    pub fn mesh(&self) -> &Mesh {
        &self.mesh
    }
}
