//! A way to a real server that a test can cut or freeze.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use sower::sandbox::{Cluster, User};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    Open,
    /// Connections are closed.
    Cut,
    /// Connections stay, and nothing passes.
    Frozen,
}

/// It ends with the test's runtime.
pub(crate) struct Relay {
    pub(crate) address: String,
    /// Empty unless it leads to a cluster.
    pub(crate) kubeconfig: String,
    flow: watch::Sender<Flow>,
    accepted: Arc<AtomicUsize>,
}

impl Relay {
    pub(crate) async fn to(cluster: &Cluster) -> Self {
        let relay = Self::to_address(cluster.address()).await;
        let kubeconfig =
            cluster.kubeconfig(User::Sower).replace(&cluster.address().to_string(), &relay.address);
        Self { kubeconfig, ..relay }
    }

    pub(crate) async fn to_address(target: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let relay = Self {
            address,
            kubeconfig: String::new(),
            flow: watch::Sender::new(Flow::Open),
            accepted: Arc::default(),
        };
        let (flow, accepted) = (relay.flow.subscribe(), relay.accepted.clone());
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                accepted.fetch_add(1, Ordering::Relaxed);
                tokio::spawn(carry(client, target, flow.clone()));
            }
        });
        relay
    }

    pub(crate) fn set(&self, flow: Flow) {
        self.flow.send_replace(flow);
    }

    /// How many connections are open now. Each holds one receiver, and so does the listener.
    pub(crate) fn open(&self) -> usize {
        self.flow.receiver_count() - 1
    }

    /// How many connections there have been.
    pub(crate) fn connections(&self) -> usize {
        self.accepted.load(Ordering::Relaxed)
    }
}

async fn carry(mut client: TcpStream, target: SocketAddr, mut flow: watch::Receiver<Flow>) {
    let Ok(mut server) = TcpStream::connect(target).await else { return };
    let _ = (client.set_nodelay(true), server.set_nodelay(true));
    let mut copy = std::pin::pin!(tokio::io::copy_bidirectional(&mut client, &mut server));
    loop {
        let now = *flow.borrow_and_update();
        tokio::select! {
            biased;
            () = async {}, if now == Flow::Cut => return,
            changed = flow.changed() => if changed.is_err() { return },
            _ = &mut copy, if now == Flow::Open => return,
        }
    }
}
