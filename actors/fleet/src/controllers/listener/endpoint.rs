//! The listener of this worker, as the actors that issue and check its certificates see it.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{settings::Listen, tls::Tls};

pub(crate) struct Endpoint {
    pub(super) listen: Listen,
    /// `None` until the authority has been read.
    pub(super) tls: Mutex<Option<Arc<Tls>>>,
}

impl Endpoint {
    /// An agent is known by its key, which no proxy that ends TLS can show.
    pub(crate) fn takes_agents(&self) -> bool {
        self.listen.proxies.is_empty()
    }

    pub(crate) fn new(listen: Listen) -> Self {
        Self { listen, tls: Mutex::default() }
    }
}
