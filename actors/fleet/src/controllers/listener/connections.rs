//! Accepts connections. Nobody can crowd another out: one too many ends the oldest of the address
//! that has the most.

use std::{
    collections::HashMap,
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

/// For all who have sent nothing, and again for all who have not shown a good certificate.
const STRANGERS: usize = 256;
const EACH_SEED: usize = 32;
/// Room for the certificate header at its longest.
const LONGEST_HEAD: usize = 64 << 10;

/// How far a connection has got.
#[derive(PartialEq, Eq, Hash)]
enum Room {
    Silent,
    Stranger,
    Seed(String),
}

type Seat = (IpAddr, Weak<Notify>);

/// The open connections, the oldest first.
#[derive(Default)]
struct Seats(Mutex<HashMap<Room, Vec<Seat>>>);

impl Seats {
    /// The seat lasts as long as the value, which is notified if it must go.
    fn take(&self, room: Room, from: IpAddr) -> Arc<Notify> {
        let (seat, most) =
            (Arc::new(Notify::new()), if matches!(room, Room::Seed(_)) { EACH_SEED } else { STRANGERS });
        let mut all = self.0.lock();
        let taken = all.entry(room).or_default();
        taken.retain(|(_, seat)| seat.strong_count() > 0);
        taken.push((from, Arc::downgrade(&seat)));
        if taken.len() > most {
            let mut counts = HashMap::<_, usize>::new();
            for (from, _) in &*taken {
                *counts.entry(*from).or_default() += 1;
            }
            let greediest = (0..taken.len()).rev().max_by_key(|place| counts[&taken[*place].0]);
            if let Some(evicted) = greediest.and_then(|place| taken.remove(place).1.upgrade()) {
                evicted.notify_one();
            }
        }
        seat
    }
}

pub(super) async fn serve(door: Arc<Door>, socket: TcpListener) {
    let (seats, mut connections) = (Arc::new(Seats::default()), JoinSet::new());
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
    let proxies = &door.endpoint.listen.proxies;
    stream.set_nodelay(true).ok()?;
    if proxies.iter().any(|proxy| proxy.contains(&from)) {
        return talk(&door, stream, Peer::Proxy).await;
    }
    let silent = seats.take(Room::Silent, from);
    while_seated(&silent, async { tokio::time::timeout(PATIENCE, stream.peek(&mut [0])).await.ok()?.ok() })
        .await?;
    drop(silent);
    let seat = seats.take(Room::Stranger, from);
    if !proxies.is_empty() {
        return while_seated(&seat, talk(&door, stream, Peer::NoProxy)).await;
    }
    let acceptor = door.endpoint.tls.lock().as_ref()?.acceptor.clone();
    let handshake = async { tokio::time::timeout(PATIENCE, acceptor.accept(stream)).await.ok()?.ok() };
    let stream = while_seated(&seat, handshake).await?;
    let peer = Peer::Direct(stream.get_ref().1.peer_certificates().unwrap_or_default().to_vec());
    let seat = match door.holder(&peer) {
        Some(seed) => {
            drop(seat);
            seats.take(Room::Seed(seed), from)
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

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_flood_costs_only_the_oldest_of_its_own_address_and_room() {
        let (seats, [quiet, flooding]) = (Seats::default(), [1, 2].map(|n| IpAddr::from([127, 0, 0, n])));
        let spared = [seats.take(Room::Silent, quiet), seats.take(Room::Stranger, flooding)];
        let flood: Vec<_> = (0..STRANGERS * 2).map(|_| seats.take(Room::Silent, flooding)).collect();
        let is_evicted = |seat: &Arc<Notify>| seat.notified().now_or_never().is_some();
        assert!(!spared.iter().any(is_evicted));
        assert_eq!(flood.iter().take_while(|seat| is_evicted(seat)).count(), STRANGERS + 1);
    }
}
