//! The flags that say how seeds and registries may be reached. `sower run` and `sower plan` share them.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use sower_deliver::{
    cloud::{Cloud, CloudIdentity},
    connect::{Allowed, Proxy},
};

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Args {
    /// Use the pod's own identity for the clusters and registries of these clouds
    #[arg(long, env = "SOWER_CLOUD_IDENTITY", value_name = "CLOUD", value_delimiter = ',',
        value_parser = PossibleValuesParser::new(["aws", "gcp", "azure"]).try_map(|it| it.parse::<Cloud>()))]
    cloud_identity: Vec<Cloud>,
    /// A credential plugin that seeds' kubeconfigs may run, exactly as they name it; may be repeated
    #[arg(long, env = "SOWER_ALLOW_EXEC", value_name = "COMMAND", value_delimiter = ',')]
    allow_exec: Vec<String>,
    /// A proxy that seeds' kubeconfigs may name, as http://HOST:PORT or socks5://HOST:PORT; may be repeated
    #[arg(long, env = "SOWER_ALLOW_PROXY", value_name = "URL", value_delimiter = ',')]
    #[allow(clippy::doc_markdown, rustdoc::bare_urls, reason = "it is the flag's help")]
    allow_proxy: Vec<Proxy>,
}

impl Args {
    pub(super) fn allowed(&self) -> Allowed {
        let variables = std::env::vars_os();
        let variables =
            variables.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Allowed {
            exec: self.allow_exec.clone(),
            proxies: self.allow_proxy.clone(),
            cloud: CloudIdentity::new(&self.cloud_identity, variables),
        }
    }
}
