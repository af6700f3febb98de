//! The connections. `ractor_cluster` neither dials again nor notices a frozen peer, so each passes through here.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use anyhow::{Context, bail};
use ractor::ActorCell;
use ractor_cluster::{BoxRead, BoxWrite, ClusterBidiStream, NodeServerMessage};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream},
    net::{TcpListener, TcpStream},
    sync::oneshot,
    task::JoinSet,
    time::{Instant, sleep, timeout},
};
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tokio_util::task::AbortOnDropHandle;

use super::{MeshState, PATIENCE, Tls, gateway};
use crate::Backoff;

const BEAT: Duration = Duration::from_secs(1);
const REDIAL: Backoff = Backoff { first: Duration::from_millis(100), most: Duration::from_secs(3) };
/// Connections that have yet to show a certificate. One more ends the oldest.
const STRANGERS: usize = 128;
const BUFFER: usize = 16 * 1024;

pub(super) async fn accept(shared: Arc<MeshState>, server: ActorCell, socket: TcpListener) {
    let (mut connections, mut strangers) = (JoinSet::new(), VecDeque::<oneshot::Sender<()>>::new());
    loop {
        let Ok((stream, from)) = socket.accept().await else {
            // As when descriptors have run out.
            sleep(BEAT).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        let (place, lease_taken) = oneshot::channel();
        strangers.retain(|it| !it.is_closed());
        strangers.push_front(place);
        strangers.truncate(STRANGERS);
        let (shared, server) = (shared.clone(), server.clone());
        connections.spawn(async move {
            let handshake = async {
                let tls = shared.tls().await;
                stream.set_nodelay(true)?;
                anyhow::Ok((TlsAcceptor::from(tls.server).accept(stream).await?, tls.trust))
            };
            let shaken = tokio::select! {
                shaken = timeout(PATIENCE, handshake) => shaken.map_err(Into::into).and_then(|it| it),
                _ = lease_taken => Err(anyhow::anyhow!("too many others are waiting")),
            };
            let ended = match shaken {
                Ok((stream, trust)) => carry(&shared, &server, stream, &trust, true).await,
                Err(error) => {
                    shared.refused.fetch_add(1, Ordering::Relaxed);
                    Err(error)
                }
            };
            tracing::debug!(%from, why = ended.err().map(|error| format!("{error:#}")), "a connection to the mesh ended");
        });
    }
}

/// Keeps a connection to each peer that is this replica's to dial.
pub(super) async fn dial(shared: Arc<MeshState>, server: ActorCell) {
    let (id, mut changes, mut dialers) =
        (shared.membership.id(), shared.membership.changes(), HashMap::new());
    loop {
        let later =
            shared.membership.peers().into_iter().filter(|peer| peer.id > id && !peer.address.is_empty());
        let wanted: HashSet<_> = later.map(|peer| (peer.id, peer.address)).collect();
        dialers.retain(|peer, _| wanted.contains(peer));
        for peer in wanted {
            let start =
                || AbortOnDropHandle::new(tokio::spawn(redial(shared.clone(), server.clone(), peer.clone())));
            dialers.entry(peer.clone()).or_insert_with(start);
        }
        let _ = changes.changed().await;
    }
}

async fn redial(shared: Arc<MeshState>, server: ActorCell, (peer, address): (String, String)) {
    let mut failures = 0;
    loop {
        let tls = shared.tls().await;
        let connect = async {
            let stream = TcpStream::connect(&address).await?;
            stream.set_nodelay(true)?;
            anyhow::Ok(TlsConnector::from(tls.client).connect(Tls::NAME.try_into()?, stream).await?)
        };
        let ended = async {
            let stream = timeout(PATIENCE, connect).await.context("it does not answer")??;
            tokio::select! {
                ended = carry(&shared, &server, stream, &tls.trust, false) => ended,
                silent = heartbeat(&peer, &mut failures) => silent,
            }
        };
        let why =
            ended.await.map_or_else(|error| format!("{error:#}"), |()| "it closed the connection".to_owned());
        failures += 1;
        tracing::debug!(peer, why, "a connection of the mesh ended");
        // A peer that stops is gone from the Leases before this.
        if failures == 5 {
            tracing::warn!(peer, address, "the mesh cannot reach a replica: {why}");
        }
        sleep(REDIAL.delay(failures)).await;
    }
}

/// Ends once `peer` has not answered for too long.
async fn heartbeat(peer: &str, failures: &mut u32) -> anyhow::Result<()> {
    let mut heard = Instant::now();
    while heard.elapsed() < PATIENCE {
        sleep(BEAT).await;
        if gateway::call(peer, gateway::HEARTBEAT, Vec::new()).await.is_ok() {
            (heard, *failures) = (Instant::now(), 0);
        }
    }
    bail!("it does not answer")
}

/// Gives `stream` a session, and ends both when either side does, falls silent, or is no longer trusted.
async fn carry(
    shared: &MeshState,
    server: &ActorCell,
    stream: impl AsyncRead + AsyncWrite,
    trust: &str,
    is_server: bool,
) -> anyhow::Result<()> {
    let (ours, theirs) = tokio::io::duplex(BUFFER);
    let opened = NodeServerMessage::ConnectionOpenedExternal { stream: Box::new(Pipe(theirs)), is_server };
    server.send_message(opened).ok().context("the node server has stopped")?;
    let (from_peer, to_peer) = tokio::io::split(stream);
    let (from_session, to_session) = tokio::io::split(ours);
    let mut tls = shared.tls.subscribe();
    tokio::select! {
        ended = copy(from_peer, to_session) => ended,
        ended = copy(from_session, to_peer) => ended,
        _ = tls.wait_for(|tls| tls.as_ref().is_some_and(|tls| tls.trust != trust)) => bail!("the authority has changed"),
    }
}

/// Heartbeats and their answers keep both directions busy. The deadline also bounds the session's queue.
async fn copy(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> anyhow::Result<()> {
    let mut buffer = vec![0; BUFFER];
    loop {
        let step = async {
            let count = from.read(&mut buffer).await?;
            to.write_all(&buffer[..count]).await?;
            to.flush().await.map(|()| count)
        };
        if timeout(PATIENCE, step).await.context("it has fallen silent")?? == 0 {
            return Ok(());
        }
    }
}

struct Pipe(DuplexStream);

impl ClusterBidiStream for Pipe {
    fn split(self: Box<Self>) -> (BoxRead, BoxWrite) {
        let (read, write) = tokio::io::split(self.0);
        (Box::new(read), Box::new(write))
    }
}

impl MeshState {
    async fn tls(&self) -> Tls {
        let mut all = self.tls.subscribe();
        loop {
            let now = all.borrow_and_update().clone();
            match now {
                Some(tls) => return tls,
                None => drop(all.changed().await),
            }
        }
    }
}
