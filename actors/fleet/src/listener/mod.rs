//! The actor that takes the events which seeds push, and keeps the authority that they are known by.

mod admit;
mod connections;
pub(crate) mod reporter;
mod request;
mod tls;

use std::{net::TcpListener, sync::Arc, time::Duration};

use ipnet::IpNet;
use sower_proto::push::Reporter;
use sower_runtime::{ActorType, Cause, Next, Pass};
use tokio::task::JoinSet;

pub(crate) use self::tls::Tls;
use crate::{Shared, authority::Authority};

/// The Secret with the authority of the listener and of the reporters.
pub(crate) const AUTHORITY: &str = "sower-listener-ca";

/// How pushed events are taken.
#[derive(Debug)]
#[non_exhaustive]
pub struct Listen {
    /// Where they arrive.
    pub socket: TcpListener,
    /// The URL at which seeds reach that.
    pub url: http::Uri,
    /// Proxies that end TLS and say whose certificate they saw. With any, the listener speaks plain HTTP.
    pub proxies: Vec<IpNet>,
    /// Whether a certificate must belong to the seed that its event wakes.
    pub verify_domain: bool,
    /// The image that runs `sower watch` on seeds.
    pub reporter_image: String,
    /// How long a certificate lasts. It is renewed after two thirds of that.
    pub certificate_lifetime: Duration,
}

impl Listen {
    /// A listener that ends TLS itself, and verifies domains.
    pub fn new(socket: TcpListener, url: http::Uri) -> Self {
        Self {
            socket,
            url,
            proxies: Vec::new(),
            verify_domain: true,
            reporter_image: format!("sower:{}", env!("CARGO_PKG_VERSION")),
            certificate_lifetime: Duration::from_hours(90 * 24),
        }
    }
}

pub(crate) struct Listener(pub(crate) Arc<Shared>);

impl ActorType for Listener {
    const NAME: &str = "listener";
    /// The server. Dropping it ends every connection.
    type State = JoinSet<()>;

    async fn reconcile(&self, _: &Pass, server: &mut JoinSet<()>) -> anyhow::Result<Next> {
        let Some(listen) = &self.0.settings.listen else { return Ok(Next::Stop) };
        if server.is_empty() {
            let socket = listen.socket.try_clone()?;
            socket.set_nonblocking(true)?;
            server.spawn(connections::serve(self.0.clone(), socket.try_into()?));
        }
        // If this fails, the authority from before goes on.
        self.read_authority(listen).await.map(Next::After)
    }
}

impl Listener {
    /// Reads the authority, and gives the listener a new certificate from it. Gives the time until that is due again.
    pub(crate) async fn read_authority(&self, listen: &Listen) -> anyhow::Result<Duration> {
        let shared = &self.0;
        let authority = Authority::keep(shared, AUTHORITY, listen.certificate_lifetime).await?;
        let (url, image) =
            (listen.url.to_string().trim_end_matches('/').to_owned(), listen.reporter_image.clone());
        let reporter = Reporter { url, image, authority: authority.digest(), watches: Vec::new() };
        let due_in = authority.due_in();
        *shared.listener_tls.lock() = Some(Arc::new(Tls::new(authority, listen)?));
        if shared.hub.set_listener(reporter) {
            shared.seeds.enqueue_all(&Cause::observed("the listener's authority changed"));
        }
        Ok(due_in)
    }
}
