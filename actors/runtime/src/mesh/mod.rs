//! Calls between replicas, over `ractor_cluster` and mutual TLS. They are hints: nothing rests on one arriving.
//!
//! ```text
//! mesh            accepts connections, and dials each peer whose Lease has a later name
//! ├─ node server  one session for each connection
//! └─ gateway      the only actor that peers see
//! ```

mod gateway;
mod links;

use std::{
    collections::HashMap,
    net::{Ipv4Addr, TcpListener},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use ractor_cluster::{IncomingEncryptionMode, NodeServer, node::NodeConnectionMode};
use rustls::{ClientConfig, ServerConfig, server::ResolvesServerCertUsingSni};
use tokio::{
    sync::{Semaphore, watch},
    task::JoinSet,
};

use self::gateway::Gateway;
use crate::{ActorType, Cause, Family, Membership, Next, Pass, Runtime, Supervised};

/// Calls to one peer that may wait for their answers. Any more fail at once.
const IN_FLIGHT: usize = 256;
/// For a call, for a handshake, and for a connection that is silent.
const PATIENCE: Duration = Duration::from_secs(5);

type Handler = dyn Fn(&str, &[u8]) -> Option<Vec<u8>> + Send + Sync;

/// A replica's way to the others.
#[derive(Clone)]
pub struct Mesh(Arc<MeshState>);

/// Both ends of mutual TLS. The server must demand a client's certificate.
#[derive(Clone)]
pub struct Tls {
    /// For connections that are accepted. Its certificate is for [`Tls::NAME`].
    pub server: Arc<ServerConfig>,
    /// For those that are made.
    pub client: Arc<ClientConfig>,
    /// Stands for the authorities that are trusted. When it changes, every connection is made anew.
    pub trust: String,
}

impl Tls {
    /// What every replica is known as.
    pub const NAME: &str = "mesh.sower.dev";
}

/// What a mesh has counted since the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MeshStats {
    /// The peers that are connected now.
    pub connected: usize,
    /// Messages that were unknown or corrupt.
    pub dropped: u64,
    /// Connections that showed no good certificate in time.
    pub refused: u64,
}

struct MeshState {
    membership: Membership,
    socket: TcpListener,
    handler: Box<Handler>,
    tls: watch::Sender<Option<Tls>>,
    /// By peer.
    in_flight: Mutex<HashMap<String, Arc<Semaphore>>>,
    dropped: AtomicU64,
    refused: AtomicU64,
}

impl Mesh {
    /// The most bytes that a call or an answer may have.
    pub const LARGEST: usize = 1 << 20;

    /// Serves `socket`, once it has been given its [`Tls`]. `handler` answers each call from its variant
    /// and its payload, without blocking. If it gives `None`, the call is counted and dropped.
    pub async fn start(
        runtime: &Runtime,
        membership: Membership,
        socket: TcpListener,
        handler: impl Fn(&str, &[u8]) -> Option<Vec<u8>> + Send + Sync + 'static,
    ) -> anyhow::Result<Self> {
        socket.set_nonblocking(true)?;
        let (family, (tls, in_flight, dropped, refused)) = (Family::default(), Default::default());
        let shared =
            MeshState { membership, socket, handler: Box::new(handler), tls, in_flight, dropped, refused };
        let mesh = Self(Arc::new(shared));
        runtime.register_local(&family, Node(mesh.0.clone())).await?;
        family.wake("mesh", &Cause::untraced("the replica started"));
        Ok(mesh)
    }

    /// Uses `tls` for connections from now on.
    pub fn set_tls(&self, tls: Tls) {
        self.0.tls.send_replace(Some(tls));
    }

    /// What the handler of the replica with the [`Peer::id`](crate::Peer) `peer` answers. That may be this one.
    pub async fn call(&self, peer: &str, variant: &str, payload: Vec<u8>) -> anyhow::Result<Vec<u8>> {
        ensure!(payload.len() <= Self::LARGEST && variant.len() <= 64, "the message is too large");
        if peer == self.0.membership.id() {
            return self.0.answer(variant, &payload).context("it did not understand the message");
        }
        let places = {
            let mut all = self.0.in_flight.lock();
            all.retain(|_, places| Arc::strong_count(places) > 1);
            all.entry(peer.to_owned()).or_insert_with(|| Arc::new(Semaphore::new(IN_FLIGHT))).clone()
        };
        let _place = places.try_acquire().ok().context("too many messages are waiting for it")?;
        gateway::call(peer, variant, payload).await
    }

    /// Its figures.
    pub fn stats(&self) -> MeshStats {
        MeshStats {
            connected: self
                .0
                .membership
                .peers()
                .iter()
                .filter(|peer| gateway::find(&peer.id).is_some())
                .count(),
            dropped: self.0.dropped.load(Ordering::Relaxed),
            refused: self.0.refused.load(Ordering::Relaxed),
        }
    }
}

impl MeshState {
    fn answer(&self, variant: &str, payload: &[u8]) -> Option<Vec<u8>> {
        if variant == gateway::HEARTBEAT {
            return Some(Vec::new());
        }
        let answer = (self.handler)(variant, payload).filter(|bytes| bytes.len() <= Mesh::LARGEST);
        if answer.is_none() {
            let dropped = self.dropped.fetch_add(1, Ordering::Relaxed) + 1;
            if dropped.is_power_of_two() {
                tracing::warn!(dropped, "a message on the mesh was unknown or corrupt");
            }
        }
        answer
    }
}

struct Node(Arc<MeshState>);

impl ActorType for Node {
    const NAME: &str = "mesh";
    type State = Option<([Supervised; 2], JoinSet<()>)>;

    async fn reconcile(&self, pass: &Pass, running: &mut Self::State) -> anyhow::Result<Next> {
        let (shared, id) = (&self.0, self.0.membership.id());
        // Its own listener cannot be turned off, and one idle connection blocks it. So it gets no certificate.
        let parked =
            ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
                .with_safe_default_protocol_versions()?
                .with_no_client_auth()
                .with_cert_resolver(Arc::new(ResolvesServerCertUsingSni::new()));
        let server = NodeServer::new(
            0,
            // The certificates do the proving.
            "sower".to_owned(),
            id.clone(),
            // So a session with an earlier process of this name does not win over a new one.
            format!("{:016x}", fastrand::u64(..)),
            Some(IncomingEncryptionMode::Tls(Arc::new(parked).into())),
            Some(NodeConnectionMode::Isolated),
        );
        let server = server
            .with_listen_addr(Ipv4Addr::LOCALHOST.into())
            .with_max_inbound_frame_size(Mesh::LARGEST as u64 + 1024);
        let actors =
            [pass.scope().link(server, ()).await?, pass.scope().link(Gateway(shared.clone()), id).await?];
        let (mut tasks, server) = (JoinSet::new(), actors[0].cell());
        tasks.spawn(links::accept(shared.clone(), server.clone(), shared.socket.try_clone()?.try_into()?));
        tasks.spawn(links::dial(shared.clone(), server.clone()));
        *running = Some((actors, tasks));
        Ok(Next::Idle)
    }
}
