//! How an agent comes to belong to a Seed.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{digest, names};

/// The name of an agent's objects on its seed, and of the Package that upgrades it.
pub const AGENT: &str = "sower-agent";
/// On a Seed: the Configuration that upgrades agents selects it.
pub const AGENT_LABEL: &str = "sower.dev/agent";
/// The `type` of the Secret by which the hub knows an agent.
pub const SECRET_TYPE: &str = "sower.dev/agent";

/// In the Secret of [`secret_name`]: the [`hash`] of a token that has not been used.
pub const TOKEN: &str = "token";
/// Likewise: when that ends.
pub const EXPIRES: &str = "expires";
/// Likewise: the [`hash`] of the public key of the agent that has joined.
pub const KEY: &str = "key";
/// Likewise: by this the agent knows the hub.
pub const PROOF: &str = "proof";

/// The Secret, in sower's namespace on the hub, by which the hub knows the agent of `seed`.
pub fn secret_name(seed: &str) -> String {
    format!("{seed}.agent")
}

/// Where the pod of an agent runs whose seed has the sower namespace `sower_ns`. Deleting it takes no record along.
pub fn namespace(sower_ns: &str) -> String {
    format!("{sower_ns}-agent")
}

/// Of a token, of a public key, or of a certificate in DER.
pub fn hash(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

/// All that an agent needs to join.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JoinFile {
    /// The listener's URL.
    pub url: String,
    /// The [`hash`] of the listener's authority.
    pub authority: String,
    /// The Seed's name, a dot, and random digits.
    pub token: String,
}

impl JoinFile {
    /// The Seed that it is for.
    pub fn seed(&self) -> &str {
        self.token.rsplit_once('.').map_or("", |(seed, _)| seed)
    }

    /// What is wrong with it, in words that do not quote the token.
    pub fn check(&self) -> Result<(), &'static str> {
        let is_hex = |text: &str| text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        if !self.url.starts_with("https://") {
            Err("its url does not begin with https://")
        } else if !self.authority.strip_prefix("sha256:").is_some_and(is_hex) {
            Err("its authority is not whole")
        } else if !names::is_name(self.seed()) || !self.token.rsplit('.').next().is_some_and(is_hex) {
            Err("its token is not whole")
        } else {
            Ok(())
        }
    }
}

/// What a listener says of itself on the hub, for whoever adds a Seed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    /// Where seeds reach it.
    pub url: String,
    /// The [`hash`] of its authority.
    pub authority: String,
    /// The image that runs sower on seeds.
    pub image: String,
}

impl Address {
    /// Under this the Secret has it, as JSON.
    pub const KEY: &str = "listener.json";

    /// That Secret, for the listener of `worker`.
    pub fn secret_name(worker: &str) -> String {
        match worker {
            "" => "sower-listener".to_owned(),
            // A worker's name may have letters that a Secret's may not.
            _ => names::derived("sower-listener", &digest(&worker)),
        }
    }
}
