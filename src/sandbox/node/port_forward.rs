//! The only way from the host into a node's network.

use std::{
    net::{Ipv4Addr, SocketAddr},
    os::fd::OwnedFd,
    sync::Arc,
};

use tokio::{
    net::{TcpListener, TcpStream},
    process::Command,
    task::AbortHandle,
};

use super::namespaces::Namespaces;

/// Passes the connections to a loopback port on to an address that a node can reach, until it is dropped.
pub struct PortForward {
    address: SocketAddr,
    task: AbortHandle,
}

impl PortForward {
    /// With `port` 0, it takes any.
    pub(super) async fn start(node: &Arc<Namespaces>, port: u16, to: SocketAddr) -> anyhow::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let (address, node) = (listener.local_addr()?, Arc::downgrade(node));
        let task = tokio::spawn(async move {
            while let Ok((connection, _)) = listener.accept().await
                && let Some(node) = node.upgrade()
            {
                // The client sees its connection close.
                let _ = hand_to_netcat(&node, connection, to);
            }
        });
        Ok(Self { address, task: task.abort_handle() })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

/// A socket stays in the network that it was made in, so a process in the node can serve it directly.
fn hand_to_netcat(node: &Namespaces, connection: TcpStream, to: SocketAddr) -> std::io::Result<()> {
    connection.set_nodelay(true)?;
    let connection = connection.into_std()?;
    connection.set_nonblocking(false)?;
    let mut netcat = Command::from(node.enter());
    netcat.args(["nc", &to.ip().to_string(), &to.port().to_string()]).stderr(std::process::Stdio::null());
    netcat.stdin(OwnedFd::from(connection.try_clone()?)).stdout(OwnedFd::from(connection)).spawn().map(drop)
}

impl Drop for PortForward {
    fn drop(&mut self) {
        self.task.abort();
    }
}
