//! The first frame from each end. These never change, so that any two versions can tell that they do not fit.

use hmac::{Hmac, KeyInit, Mac};
use rustls::ConnectionCommon;
use serde::{Deserialize, Serialize};
use sha2::Sha256;

/// Tells agents from reporters, in the TLS handshake.
pub(crate) const ALPN: &[u8] = b"sower-agent";
/// It grows with any change of the later frames that the other end could misread. The hub must then go on speaking the one
/// before, or it could not upgrade its agents.
pub(crate) const PROTOCOL: u32 = 1;
/// The most bytes in either.
pub(crate) const LARGEST: usize = 16 << 10;

#[derive(Serialize, Deserialize)]
pub(crate) struct Hello {
    pub(crate) protocol: u32,
    /// That of sower.
    pub(crate) version: String,
    /// Tells one run of an agent from another.
    pub(crate) instance: String,
    pub(crate) seed: String,
    /// The seed's sower namespace, as the agent has it.
    pub(crate) namespace: String,
    /// It is left out unless the listener's certificate is from the known authority.
    pub(crate) token: Option<String>,
    /// A request for a certificate, in PEM, with the key of this connection.
    pub(crate) request: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Welcome {
    pub(crate) admission: Admission,
    /// For an agent that the hub knows.
    pub(crate) credentials: Option<Credentials>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Admission {
    /// The hub's calls follow.
    Accepted,
    /// The connection now leads to the replica that serves the seed. TLS begins anew inside it.
    Relayed,
    /// Another agent of the seed is connected.
    Spare {
        /// Whether this one could take its place.
        fits: bool,
    },
    /// The agent goes on as if the hub were away.
    Later(String),
    /// The agent stops repairing too.
    Refused(String),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Credentials {
    /// Shows that this end of this connection has the `secret` from before.
    pub(crate) proof: String,
    /// By this the agent knows its hub under another authority.
    pub(crate) secret: String,
    /// The hash of the present one.
    pub(crate) authority: String,
    /// A new one in PEM, if that is due.
    pub(crate) certificate: Option<String>,
}

/// It is bound to `connection`, so nobody in between can pass it on.
pub(crate) fn proof<Side>(connection: &ConnectionCommon<Side>, secret: &str) -> anyhow::Result<Hmac<Sha256>> {
    let binding = connection.export_keying_material([0; 32], b"EXPORTER-sower-agent", None)?;
    Ok(Hmac::new_from_slice(secret.as_bytes())?.chain_update(binding))
}
