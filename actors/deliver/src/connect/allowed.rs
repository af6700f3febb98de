//! What a seed's kubeconfig may do on the machine that runs sower.

use super::Proxy;
use crate::cloud::CloudIdentity;

/// By default, nothing.
#[derive(Clone, Default)]
pub struct Allowed {
    /// The credential plugins that it may run, each exactly as it names them.
    pub exec: Vec<String>,
    /// The proxies that it may name.
    pub proxies: Vec<Proxy>,
    /// The identity that stands in for the clouds' plugins. It logs in to their registries too.
    pub cloud: CloudIdentity,
}
