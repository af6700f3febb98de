//! Accepts connections. Nobody can crowd another out: one too many ends a connection of the address
//! that has the most.

use std::{
    collections::HashMap,
    convert::Infallible,
    net::IpAddr,
    sync::{Arc, Weak},
    time::Duration,
};

use futures::FutureExt;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use rustls::server::Acceptor;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::Notify,
    task::JoinSet,
};
use tokio_rustls::{LazyConfigAcceptor, server::TlsStream};

use super::{
    agents,
    request::{Handler, Peer, TIMEOUT},
};
use crate::protocol::greeting::ALPN;

/// For each pool but those of seeds.
const UNVERIFIED: usize = 256;
const EACH_SEED: usize = 32;
/// Room for the certificate header at its longest.
const LONGEST_HEAD: usize = 64 << 10;

/// How far a connection has got.
#[derive(PartialEq, Eq, Hash)]
enum Pool {
    Silent,
    Unverified,
    /// Agents that have said all, and wait for the hub to be asked about them. Strangers take no room from those with a good certificate.
    Greeted {
        is_certified: bool,
    },
    Seed(String),
}

type Slot = (IpAddr, Weak<Notify>);

/// The open connections, the oldest first.
#[derive(Default)]
struct ConnectionLimits(Mutex<HashMap<Pool, Vec<Slot>>>);

impl ConnectionLimits {
    /// The slot lasts as long as the value, which is notified if it must go.
    fn take(&self, pool: Pool, from: IpAddr) -> Arc<Notify> {
        let slot = Arc::new(Notify::new());
        let most = if matches!(pool, Pool::Seed(_)) { EACH_SEED } else { UNVERIFIED };
        // Those that wait for the hub are served in their order. If the oldest went, a crowd would end each before its answer.
        let ends_newest = matches!(pool, Pool::Greeted { .. });
        let mut all = self.0.lock();
        let taken = all.entry(pool).or_default();
        taken.retain(|(_, slot)| slot.strong_count() > 0);
        taken.push((from, Arc::downgrade(&slot)));
        if taken.len() > most {
            let mut counts = HashMap::<_, usize>::new();
            for (from, _) in &*taken {
                *counts.entry(*from).or_default() += 1;
            }
            let (places, count) = (0..taken.len(), |place: &usize| counts[&taken[*place].0]);
            let greediest =
                if ends_newest { places.max_by_key(count) } else { places.rev().max_by_key(count) };
            if let Some(evicted) = greediest.and_then(|place| taken.remove(place).1.upgrade()) {
                evicted.notify_one();
            }
        }
        slot
    }
}

pub(super) async fn serve(handler: Arc<Handler>, socket: TcpListener) {
    let (limits, mut connections) = (Arc::new(ConnectionLimits::default()), JoinSet::new());
    loop {
        match socket.accept().await {
            Ok((stream, from)) => drop(connections.spawn(connection(
                handler.clone(),
                limits.clone(),
                stream,
                from.ip().to_canonical(),
            ))),
            Err(error) => {
                tracing::warn!(%error, "the listener cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
        while connections.try_join_next().is_some() {}
    }
}

async fn connection(
    handler: Arc<Handler>,
    limits: Arc<ConnectionLimits>,
    stream: TcpStream,
    from: IpAddr,
) -> Option<()> {
    let proxies = &handler.endpoint.listen.proxies;
    stream.set_nodelay(true).ok()?;
    if proxies.iter().any(|proxy| proxy.contains(&from)) {
        return Box::pin(serve_http(&handler, stream, Peer::Proxy)).await;
    }
    let silent = limits.take(Pool::Silent, from);
    until_evicted(&silent, async { tokio::time::timeout(TIMEOUT, stream.peek(&mut [0])).await.ok()?.ok() })
        .await?;
    drop(silent);
    let slot = limits.take(Pool::Unverified, from);
    if !proxies.is_empty() {
        return until_evicted(&slot, Box::pin(serve_http(&handler, stream, Peer::NoProxy))).await;
    }
    // Each part is boxed, so that an agent's idle connection keeps only its own.
    let handshake =
        async { tokio::time::timeout(TIMEOUT, handshake(&handler, stream)).await.ok()?.map(Box::new) };
    let mut stream = until_evicted(&slot, Box::pin(handshake)).await?;
    let peer = Peer::Direct(stream.get_ref().1.peer_certificates().unwrap_or_default().to_vec());
    let holder = handler.holder(&peer);
    if stream.get_ref().1.alpn_protocol() == Some(ALPN) {
        let hello = until_evicted(&slot, Box::pin(agents::hello(&mut stream))).await?;
        drop((slot, peer));
        let slot = limits.take(Pool::Greeted { is_certified: holder.is_some() }, from);
        let known = Box::new(until_evicted(&slot, Box::pin(handler.agents.greet(&mut stream, hello))).await?);
        drop(slot);
        let slot = limits.take(Pool::Seed(known.hello.seed.clone()), from);
        return until_evicted(&slot, handler.agents.serve(stream, known).map(Some)).await;
    }
    let slot = match holder {
        Some(seed) => {
            drop(slot);
            limits.take(Pool::Seed(seed), from)
        }
        None => slot,
    };
    until_evicted(&slot, Box::pin(serve_http(&handler, stream, peer))).await
}

async fn handshake(handler: &Handler, stream: TcpStream) -> Option<TlsStream<TcpStream>> {
    let begun = LazyConfigAcceptor::new(Acceptor::default(), stream).await.ok()?;
    let is_agent =
        begun.client_hello().alpn().is_some_and(|mut offered| offered.any(|protocol| protocol == ALPN));
    // All agents keep dialling while the hub is read or away, and their handshakes would take the cores from that.
    if is_agent && !handler.agents.are_taken() {
        return None;
    }
    let config = handler.endpoint.tls.lock().as_ref()?.config.clone();
    begun.into_stream(config).await.ok()
}

async fn until_evicted<T>(slot: &Notify, work: impl Future<Output = Option<T>>) -> Option<T> {
    tokio::select! {
        done = work => done,
        () = slot.notified() => None,
    }
}

async fn serve_http(
    handler: &Handler,
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: Peer,
) -> Option<()> {
    let peer = &peer;
    let service =
        service_fn(move |request| async move { Ok::<_, Infallible>(handler.answer(peer, request).await) });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(TIMEOUT).max_buf_size(LONGEST_HEAD);
    http.serve_connection(TokioIo::new(stream), service).await.ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_costs_only_the_oldest_of_its_own_address_and_room() {
        let limits = ConnectionLimits::default();
        let [quiet, flooding] = [1, 2].map(|n| IpAddr::from([127, 0, 0, n]));
        let spared = [limits.take(Pool::Silent, quiet), limits.take(Pool::Unverified, flooding)];
        let flood: Vec<_> = (0..UNVERIFIED * 2).map(|_| limits.take(Pool::Silent, flooding)).collect();
        let is_evicted = |slot: &Arc<Notify>| slot.notified().now_or_never().is_some();
        assert!(!spared.iter().any(is_evicted));
        assert_eq!(flood.iter().take_while(|slot| is_evicted(slot)).count(), UNVERIFIED + 1);
    }

    #[test]
    fn agents_that_wait_for_the_hub_keep_their_places_in_a_crowd_and_a_flood_leaves_room() {
        let (limits, is_evicted) =
            (ConnectionLimits::default(), |slot: &Arc<Notify>| slot.notified().now_or_never().is_some());
        let take = |n: u16| {
            limits.take(Pool::Greeted { is_certified: true }, IpAddr::from([0xfd00, 0, 0, 0, 0, 0, 0, n]))
        };
        let crowd: Vec<_> = (0..600).map(take).collect();
        assert_eq!(crowd.iter().take_while(|slot| !is_evicted(slot)).count(), UNVERIFIED);
        drop(crowd);
        let _flood: Vec<_> = (0..600).map(|_| take(0)).collect();
        assert!(!is_evicted(&take(1)));
    }
}
