//! Who may see the dashboard: whoever has the link that `sower ui` prints. Loopback is open to all users of a machine.

use std::{net::SocketAddr, sync::Arc};

use axum::{extract::Request, http::header};
use subtle::ConstantTimeEq;

#[derive(Clone)]
pub(crate) struct Token {
    secret: Arc<str>,
    address: SocketAddr,
}

impl Token {
    /// A new one, for the dashboard at `address`.
    pub(crate) fn new(address: SocketAddr) -> anyhow::Result<Self> {
        Ok(Self { secret: sower_deliver::random_hex(24)?.into(), address })
    }

    pub(crate) fn link(&self) -> String {
        format!("http://{}/?token={}", self.address, self.secret)
    }

    /// Browsers share cookies among ports, and each dashboard needs its own.
    fn cookie_name(&self) -> String {
        format!("sower-{}=", self.address.port())
    }

    /// What has a browser send it from now on.
    pub(super) fn cookie(&self) -> String {
        format!("{}{}; Path=/; HttpOnly; SameSite=Lax", self.cookie_name(), self.secret)
    }

    /// Whether `request` has it, in its query or in that cookie.
    pub(super) fn admits(&self, request: &Request) -> bool {
        let (name, cookies) = (self.cookie_name(), request.headers().get_all(header::COOKIE).iter());
        let cookies = cookies.filter_map(|it| it.to_str().ok()).flat_map(|header| header.split(';'));
        let query = request
            .uri()
            .query()
            .unwrap_or_default()
            .split('&')
            .filter_map(|parameter| parameter.strip_prefix("token="));
        let mut offered = query.chain(cookies.filter_map(|cookie| cookie.trim().strip_prefix(&name)));
        offered.any(|token| token.as_bytes().ct_eq(self.secret.as_bytes()).into())
    }
}
