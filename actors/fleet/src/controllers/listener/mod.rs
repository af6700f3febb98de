//! The actor that takes pushed events and agents' connections, and keeps the authority that they are known by.

mod address;
mod admit;
mod agents;
mod connections;
mod endpoint;
mod enrolment;
pub(crate) mod reporter;
mod request;
mod settings;
mod tls;

use std::{sync::Arc, time::Duration};

use sower_proto::{
    agent::{Address, hash},
    push::Reporter,
};
use sower_runtime::{ActorType, Cause, Family, Limiter, Next, Pass};
use tokio::task::JoinSet;

pub(crate) use self::endpoint::Endpoint;
pub use self::settings::Listen;
use self::{agents::Agents, request::Handler, tls::Tls};
use crate::{authority, authority::Authority, hub::Hub, replica::LocalReplica, sessions::Sessions};

pub(crate) struct Listener {
    pub(crate) hub: Arc<Hub>,
    pub(crate) replica: Arc<LocalReplica>,
    pub(crate) seeds: Family,
    pub(crate) endpoint: Arc<Endpoint>,
    pub(crate) sessions: Arc<Sessions>,
}

impl ActorType for Listener {
    const NAME: &str = "listener";
    /// The server. Dropping it ends every connection.
    type State = JoinSet<()>;

    async fn reconcile(&self, _: &Pass, server: &mut JoinSet<()>) -> anyhow::Result<Next> {
        if server.is_empty() {
            let socket = self.endpoint.listen.socket.try_clone()?;
            socket.set_nonblocking(true)?;
            let handler = Handler::new(Agents {
                hub: self.hub.clone(),
                replica: self.replica.clone(),
                endpoint: self.endpoint.clone(),
                sessions: self.sessions.clone(),
                seeds: self.seeds.clone(),
                enrolments: Limiter::new(16, 2),
            });
            server.spawn(connections::serve(handler.into(), socket.try_into()?));
        }
        // If this fails, the authority from before goes on.
        self.read_authority().await.map(Next::After)
    }
}

impl Listener {
    /// Reads the authority, and gives the listener a new certificate from it. Gives the time until that is due again.
    pub(crate) async fn read_authority(&self) -> anyhow::Result<Duration> {
        let listen = &self.endpoint.listen;
        let authority = Authority::keep(&self.hub, authority::LISTENER, listen.certificate_lifetime).await?;
        let url = listen.url.to_string().trim_end_matches('/').to_owned();
        let image = listen.reporter_image.clone();
        let address =
            Address { url: url.clone(), authority: hash(&authority.certificate), image: image.clone() };
        let reporter = Reporter { url, image, authority: authority.digest(), watches: Vec::new() };
        let due_in = authority.due_in();
        *self.endpoint.tls.lock() = Some(Arc::new(Tls::new(authority, listen)?));
        if self.hub.cache.set_listener(reporter) {
            self.seeds.enqueue_all(&Cause::observed("the listener's authority changed"));
        }
        if self.endpoint.takes_agents() {
            address::publish(&self.hub, &self.replica.worker, &address).await?;
        }
        Ok(due_in)
    }
}
