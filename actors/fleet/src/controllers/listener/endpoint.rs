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
    pub(crate) fn new(listen: Listen) -> Self {
        Self { listen, tls: Mutex::default() }
    }
}
