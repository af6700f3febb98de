//! How the listener is run.

use std::{net::TcpListener, time::Duration};

use ipnet::IpNet;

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
