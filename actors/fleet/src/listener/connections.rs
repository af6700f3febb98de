//! Accepts connections. Nobody can crowd another out: one too many ends the oldest of its own holder.

use std::{
    collections::{HashMap, VecDeque},
    convert::Infallible,
    net::IpAddr,
    sync::{Arc, Weak},
    time::Duration,
};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::Notify,
    task::JoinSet,
};

use super::request::{Door, PATIENCE, Peer};
use crate::Shared;

/// For all who have not shown a good certificate, together.
const STRANGERS: usize = 256;
const EACH_SEED: usize = 32;
/// Room for the certificate header at its longest.
const LONGEST_HEAD: usize = 64 << 10;

/// The open connections, by their seed.
#[derive(Default)]
struct Seats(Mutex<HashMap<Option<String>, VecDeque<Weak<Notify>>>>);

impl Seats {
    /// The seat lasts as long as the value, which is notified if it must go.
    fn take(&self, seed: Option<String>) -> Arc<Notify> {
        let (seat, most) = (Arc::new(Notify::new()), if seed.is_some() { EACH_SEED } else { STRANGERS });
        let mut all = self.0.lock();
        let taken = all.entry(seed).or_default();
        taken.retain(|it| it.strong_count() > 0);
        taken.push_back(Arc::downgrade(&seat));
        if taken.len() > most
            && let Some(oldest) = taken.pop_front().and_then(|it| it.upgrade())
        {
            oldest.notify_one();
        }
        seat
    }
}

pub(super) async fn serve(shared: Arc<Shared>, socket: TcpListener) {
    let (door, seats, mut connections) =
        (Arc::new(Door::new(shared)), Arc::new(Seats::default()), JoinSet::new());
    loop {
        match socket.accept().await {
            Ok((stream, from)) => drop(connections.spawn(connection(
                door.clone(),
                seats.clone(),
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

async fn connection(door: Arc<Door>, seats: Arc<Seats>, stream: TcpStream, from: IpAddr) -> Option<()> {
    let proxies = &door.shared.settings.listen.as_ref()?.proxies;
    stream.set_nodelay(true).ok()?;
    if proxies.iter().any(|proxy| proxy.contains(&from)) {
        return talk(&door, stream, Peer::Proxy).await;
    }
    let seat = seats.take(None);
    if !proxies.is_empty() {
        return while_seated(&seat, talk(&door, stream, Peer::NoProxy)).await;
    }
    let acceptor = door.shared.authority.lock().as_ref()?.tls.acceptor.clone();
    let handshake = async { tokio::time::timeout(PATIENCE, acceptor.accept(stream)).await.ok()?.ok() };
    let stream = while_seated(&seat, handshake).await?;
    let peer = Peer::Direct(stream.get_ref().1.peer_certificates().unwrap_or_default().to_vec());
    let seat = match door.holder(&peer) {
        Some(seed) => {
            drop(seat);
            seats.take(Some(seed))
        }
        None => seat,
    };
    while_seated(&seat, talk(&door, stream, peer)).await
}

async fn while_seated<T>(seat: &Notify, work: impl Future<Output = Option<T>>) -> Option<T> {
    tokio::select! {
        done = work => done,
        () = seat.notified() => None,
    }
}

async fn talk(door: &Door, stream: impl AsyncRead + AsyncWrite + Unpin, peer: Peer) -> Option<()> {
    let peer = &peer;
    let service =
        service_fn(move |request| async move { Ok::<_, Infallible>(door.answer(peer, request).await) });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(LONGEST_HEAD);
    http.serve_connection(TokioIo::new(stream), service).await.ok()
}
