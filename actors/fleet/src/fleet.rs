//! Starts every actor type, and gives each its handles.

use std::{
    net::{Ipv4Addr, TcpListener},
    sync::{Arc, atomic::AtomicUsize},
};

use futures::future::BoxFuture;
use kube::Config;
use sower_deliver::{connect, explain};
use sower_plan::EntryExt;
use sower_proto::{
    Configuration, DemandRule, ModuleTemplate, Registration,
    mesh::{Reply, Request},
};
use sower_runtime::{Cause, Family, Limiter, Mesh, Replica, Runtime};

use crate::{
    cache::{Cache, HubKind, Informer},
    checkouts::Checkouts,
    controllers::{
        assignment::Assignments,
        consumer::Consumers,
        crd::CrdKeeper,
        discovery::Discoveries,
        inquiry::Inquiries,
        installation::Deliveries,
        listener::{Endpoint, Listener},
        mesh_certificate::MeshCertificate,
        module_set::ModuleSets,
        package::Packages,
        placement::Placements,
        repository::{Repositories, webhook::Webhooks},
        rollup::{AddedSources, Rollup, Summarized},
        secret::KubeconfigSecrets,
        seed::{self, Seeds},
        strategy::Strategies,
        sweeper::Sweeper,
        watcher::Watchers,
    },
    crds::Crds,
    dispatch::Dispatcher,
    executor::watches::LinkedSeeds,
    hub::{self, Hub},
    in_flight::PlansInFlight,
    live_plan::LivePlanner,
    mesh_server::MeshServer,
    metrics::{self, Observed},
    renders::Renders,
    replica::LocalReplica,
    requests::{Actor, Families},
    sessions::Sessions,
    settings::Settings,
};

/// A handle on the running actors. They live as long as their [`Runtime`].
#[derive(Clone)]
pub struct Fleet {
    observed: Arc<Observed>,
    mesh: Mesh,
    webhooks: Arc<Webhooks>,
}

impl Fleet {
    /// Installs the CRDs and the namespace on the hub, joins the other replicas, and starts every actor type.
    pub fn start(runtime: &Runtime, hub: Config, settings: Settings) -> BoxFuture<'_, anyhow::Result<Self>> {
        // Boxed, so that the actors are compiled with this crate and not with each caller.
        Box::pin(async move {
            // There is no Lease before there is a namespace, so this client has no guard.
            let unguarded = connect::client(hub.clone(), connect::CALL_DEADLINE)?;
            hub::prepare(&unguarded, &settings.namespace, settings.additions.crds()).await?;
            let wiring = Wiring::new(runtime, hub.clone(), &settings)?;
            let mesh = wiring.join(hub, &settings).await?;

            let observed = Arc::new(Observed {
                hub: wiring.hub.clone(),
                replica: wiring.replica.clone(),
                families: wiring.families.clone(),
            });
            metrics::observe(&observed);
            let webhooks = Arc::new(Webhooks::new(wiring.hub.clone()));
            wiring.start(settings).await?;
            Ok(Self { observed, mesh, webhooks })
        })
    }

    /// Why this replica is not ready, unless its Lease holds and every watch on the hub works.
    pub fn check(&self) -> Result<(), &'static str> {
        self.observed.check()
    }

    /// The seed actors of this replica, by Seed name.
    pub fn seeds(&self) -> &Family {
        &self.observed.families[Actor::Seed]
    }

    /// Sends EnqueueAllSeeds to every replica, within the current trace. Gives how many seeds were woken.
    pub async fn enqueue_all_seeds(&self, cause: &str) -> u64 {
        let request = Request::EnqueueAllSeeds { cause: cause.to_owned(), is_urgent: false };
        let replies = self.observed.replica.call_all(&request, &Cause::new(cause)).await;
        replies
            .into_iter()
            .map(|(_, reply)| if let Ok(Reply::Woken(count)) = reply { count } else { 0 })
            .sum()
    }

    /// Has the Repository `name` polled now, if this request of a Git server has its token. Gives the answer.
    pub async fn webhook(
        &self,
        name: &str,
        headers: &http::HeaderMap,
        body: &[u8],
    ) -> (http::StatusCode, &'static str) {
        self.webhooks.receive(name, headers, body).await
    }

    /// Its way to the other replicas.
    pub fn mesh(&self) -> &Mesh {
        &self.mesh
    }
}

/// The handles that several actor types use, while they are started.
struct Wiring<'a> {
    runtime: &'a Runtime,
    hub: Arc<Hub>,
    replica: Arc<LocalReplica>,
    families: Families,
    in_flight: Arc<PlansInFlight>,
    renders: Arc<Renders>,
    crds: Arc<Crds>,
    linked: Arc<LinkedSeeds>,
    sessions: Arc<Sessions>,
}

impl<'a> Wiring<'a> {
    fn new(runtime: &'a Runtime, hub: Config, settings: &Settings) -> anyhow::Result<Self> {
        let (name, worker) = (settings.replica_name.clone(), settings.worker_name.clone());
        let replica = Arc::new(LocalReplica { name, worker, ..LocalReplica::default() });
        let client = connect::guarded_client(hub, replica.guard())
            .map_err(|error| anyhow::anyhow!(explain(&error)))?;
        let cache =
            Cache::new(&settings.namespace, HubKind::built_in(), settings.additions.sources()).packed();
        let mut hub = Hub::new(client, &settings.namespace, cache);
        (hub.cloud, hub.fence) = (settings.allowed.cloud.clone(), replica.fence.clone());
        let hub = Arc::new(hub);
        Ok(Self {
            runtime,
            families: Families::default(),
            in_flight: Arc::new(PlansInFlight::new(hub.clone(), replica.clone())),
            renders: Arc::new(Renders::new(settings.helm.clone())),
            crds: Arc::new(Crds::new(hub.clone(), settings.additions.crds())),
            linked: Arc::default(),
            sessions: Arc::default(),
            hub,
            replica,
        })
    }

    fn family(&self, actor: Actor) -> Family {
        self.families[actor].clone()
    }

    /// Takes a Lease, and starts the mesh.
    async fn join(&self, hub: Config, settings: &Settings) -> anyhow::Result<Mesh> {
        let socket = settings
            .mesh
            .as_ref()
            .map_or_else(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)), TcpListener::try_clone)?;
        let (cache, replica) = (self.hub.cache.clone(), Arc::downgrade(&self.replica));
        let load = move || {
            let (replica, snapshot) =
                replica.upgrade().zip(cache.snapshot()).filter(|_| cache.is_current())?;
            let own = snapshot.seeds.iter().filter(|(_, seed)| replica.serves(seed.metadata()));
            Some(own.map(|(name, _)| name.clone()).collect())
        };
        let replica = Replica {
            hub,
            namespace: settings.namespace.clone(),
            name: settings.replica_name.clone(),
            worker: settings.worker_name.clone(),
            address: settings.mesh_address.clone().unwrap_or(socket.local_addr()?.to_string()),
            lease: settings.lease,
            fence: self.replica.fence.clone(),
            load: Box::new(load),
        };
        let membership = self.runtime.join(replica).await?;
        let server = MeshServer {
            replica: Arc::downgrade(&self.replica),
            seeds: self.family(Actor::Seed),
            linked: self.linked.clone(),
            listener: settings
                .listen
                .iter()
                .flat_map(|it| it.socket.local_addr())
                .map(|it| it.to_string())
                .collect(),
            inspector: Box::new(self.runtime.inspector()),
        };
        let answer = move |version: &str, payload: &[u8]| server.answer(version, payload);
        let mesh = Mesh::start(self.runtime, membership.clone(), socket, answer).await?;
        self.replica.membership.get_or_init(|| membership);
        Ok(self.replica.mesh.get_or_init(|| mesh).clone())
    }

    /// Starts the watches on the hub last, since they wake all the others.
    async fn start(self, mut settings: Settings) -> anyhow::Result<()> {
        let (Self { runtime, hub, replica, crds, .. }, started) = (&self, Cause::new("sower started"));
        for (kind, made_at) in crds.read_all().await?.0 {
            if made_at.is_none() {
                crds.actors.wake(&kind, &Cause::untraced("sower started"));
            }
            hub.cache.set_definition(&kind, made_at);
        }
        runtime
            .register_local(&crds.actors, CrdKeeper { crds: crds.clone(), families: self.families.clone() })
            .await?;
        let endpoint = settings.listen.take().map(|listen| Arc::new(Endpoint::new(listen)));
        self.start_seeds(&settings, endpoint.clone()).await?;
        self.start_hub_actors(&settings).await?;
        // Added actor types belong to no seed.
        if replica.is_unnamed() {
            settings.additions.start(runtime, hub).await?;
        }
        if let Some(endpoint) = endpoint {
            let listener = Listener {
                hub: hub.clone(),
                replica: replica.clone(),
                seeds: self.family(Actor::Seed),
                endpoint,
                sessions: self.sessions.clone(),
            };
            // Before any seed is planned, so that none takes the listener for absent.
            listener.read_authority().await?;
            runtime.register_local(&self.families[Actor::Listener], listener).await?;
            self.families[Actor::Listener].wake("listener", &started);
        }
        let certificate = MeshCertificate { hub: hub.clone(), replica: replica.clone() };
        runtime.register_local(&self.families[Actor::MeshCertificate], certificate).await?;
        self.families[Actor::MeshCertificate].wake("mesh", &started);

        let sweeper = Family::default();
        runtime
            .register_local(&sweeper, Sweeper { hub: hub.clone(), aggregates: replica.is_unnamed() })
            .await?;
        sweeper.wake("cache", &started);

        let (client, cache, worker, informer) =
            (hub.client.clone(), hub.cache.clone(), settings.worker_name, Family::default());
        let dispatcher = Dispatcher {
            kinds: self.hub.cache.kinds.clone(),
            replica: self.replica,
            families: self.families,
            crds: self.crds.actors.clone(),
            deletes: AtomicUsize::new(0),
        };
        self.runtime
            .register_local(&informer, Informer { client, cache, worker, handler: Arc::new(dispatcher) })
            .await?;
        informer.wake("hub", &started);
        Ok(())
    }

    async fn start_seeds(&self, settings: &Settings, endpoint: Option<Arc<Endpoint>>) -> anyhow::Result<()> {
        let Self { runtime, hub, replica, .. } = self;
        let live = Arc::new(LivePlanner::new(self.crds.clone(), replica.clone()));
        let deliveries = Deliveries {
            changes: crate::release_changes::ReleaseChanges::default(),
            hub: hub.clone(),
            replica: replica.clone(),
            live: live.clone(),
            renders: self.renders.clone(),
            endpoint,
            // A frozen seed holds its permits until their deadlines.
            passes: Limiter::new(64, 4).with_one_for_each_key(),
            removal_grace: settings.removal_grace,
        };
        let context = seed::Context {
            hub: hub.clone(),
            replica: replica.clone(),
            seeds: self.family(Actor::Seed),
            in_flight: self.in_flight.clone(),
            writing: tokio::sync::Semaphore::new(Hub::SPEC_WRITES),
            live,
            linked: self.linked.clone(),
            sessions: self.sessions.clone(),
            deliveries: Arc::new(deliveries),
            removal_grace: settings.removal_grace,
            resync: settings.resync,
            allowed: settings.allowed.clone(),
        };
        runtime.register(&self.families[Actor::Seed], Seeds(context)).await
    }

    /// The actor types that belong to no seed.
    async fn start_hub_actors(&self, settings: &Settings) -> anyhow::Result<()> {
        let Self { runtime, hub, in_flight, families, .. } = self;
        let checkouts = Arc::new(Checkouts::default());
        runtime
            .register(&families[Actor::Repository], Repositories::new(hub.clone(), checkouts.clone()))
            .await?;
        let family = &families[Actor::Package];
        let packages = Packages {
            hub: hub.clone(),
            in_flight: in_flight.clone(),
            renders: self.renders.clone(),
            checkouts: checkouts.clone(),
            family: family.clone(),
            removal_grace: settings.removal_grace,
        };
        runtime.register(family, packages).await?;
        let family = &families[Actor::Discovery];
        runtime.register(family, Discoveries::new(hub.clone(), family.clone(), settings)).await?;
        runtime
            .register(
                &families[Actor::Secret],
                KubeconfigSecrets { hub: hub.clone(), passes: Limiter::new(64, 64) },
            )
            .await?;
        self.start_rollup::<Configuration>(Actor::Configuration).await?;
        self.start_rollup::<Registration>(Actor::Registration).await?;
        self.start_rollup::<DemandRule>(Actor::DemandRule).await?;
        self.start_rollup::<ModuleTemplate>(Actor::ModuleTemplate).await?;
        self.start_rollup::<AddedSources>(Actor::Source).await?;
        runtime
            .register(&families[Actor::Consumer], Consumers::new(hub, in_flight, &families[Actor::Consumer]))
            .await?;
        runtime
            .register(
                &families[Actor::ModuleSet],
                ModuleSets { hub: hub.clone(), in_flight: in_flight.clone() },
            )
            .await?;
        runtime
            .register(
                &families[Actor::Watcher],
                Watchers { hub: hub.clone(), family: self.family(Actor::Watcher) },
            )
            .await?;
        runtime.register(&families[Actor::Placement], Placements::new(hub.clone())).await?;
        runtime.register(&families[Actor::Assignment], Assignments { hub: hub.clone() }).await?;
        runtime.register(&families[Actor::Strategy], Strategies { hub: hub.clone() }).await?;
        runtime
            .register(
                &families[Actor::Inquiry],
                Inquiries {
                    hub: hub.clone(),
                    replica: self.replica.clone(),
                    checkouts,
                    sessions: self.sessions.clone(),
                },
            )
            .await
    }

    async fn start_rollup<K: Summarized>(&self, actor: Actor) -> anyhow::Result<()> {
        let family = &self.families[actor];
        self.runtime.register(family, Rollup::<K>::new(&self.hub, &self.in_flight, family)).await
    }
}
