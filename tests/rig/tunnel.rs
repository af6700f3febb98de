//! A proxy that speaks HTTP's CONNECT and SOCKS5. Whatever name it is asked for, it leads to one server on loopback.

use std::{
    collections::BTreeSet,
    io,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

/// It ends with the test's runtime.
pub(crate) struct Tunnel {
    pub(crate) address: SocketAddr,
    asked: Arc<Mutex<BTreeSet<String>>>,
}

impl Tunnel {
    pub(crate) async fn to(target: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let tunnel = Self { address: listener.local_addr().unwrap(), asked: Arc::default() };
        let asked = tunnel.asked.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(BufReader::new(client), target, asked.clone()));
            }
        });
        tunnel
    }

    /// What it was asked for since this was last called, as `PROTOCOL LOGIN@HOST:PORT`.
    pub(crate) fn take_asked(&self) -> Vec<String> {
        std::mem::take(&mut *self.asked.lock().unwrap()).into_iter().collect()
    }
}

type Client = BufReader<TcpStream>;

async fn carry(
    mut client: Client,
    target: SocketAddr,
    asked: Arc<Mutex<BTreeSet<String>>>,
) -> io::Result<()> {
    let (wish, answer): (_, &[u8]) = match client.fill_buf().await?.first() {
        Some(5) => (socks(&mut client).await?, &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]),
        _ => (connect(&mut client).await?, b"HTTP/1.1 200 OK\r\n\r\n"),
    };
    asked.lock().unwrap().insert(wish);
    let mut server = TcpStream::connect(target).await?;
    client.write_all(answer).await?;
    let _ = (client.get_ref().set_nodelay(true), server.set_nodelay(true));
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}

async fn connect(client: &mut Client) -> io::Result<String> {
    let (mut lines, mut place, mut login) = (client.lines(), String::new(), Vec::new());
    while let Some(line) = lines.next_line().await?.filter(|line| !line.is_empty()) {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["CONNECT", asked, _] => asked.clone_into(&mut place),
            [_, "Basic", encoded] => login = BASE64_STANDARD.decode(encoded).unwrap(),
            _ => {}
        }
    }
    Ok(format!("http {}@{place}", String::from_utf8_lossy(&login)))
}

/// It insists on a login, and on a name for the server.
async fn socks(client: &mut Client) -> io::Result<String> {
    client.read_u8().await?;
    counted(client).await?;
    client.write_all(&[5, 2]).await?;
    client.read_u8().await?;
    let (user, password) = (counted(client).await?, counted(client).await?);
    client.write_all(&[1, 0]).await?;
    assert_eq!(client.read_u32().await?.to_be_bytes(), [5, 1, 0, 3]);
    Ok(format!("socks5 {user}:{password}@{}:{}", counted(client).await?, client.read_u16().await?))
}

/// Bytes that follow their number.
async fn counted(client: &mut Client) -> io::Result<String> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
