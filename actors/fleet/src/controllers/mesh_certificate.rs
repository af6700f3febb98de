//! The actor that keeps this replica's certificate for the mesh.

use std::{sync::Arc, time::Duration};

use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rustls::{ClientConfig, ServerConfig, crypto::aws_lc_rs, server::WebPkiClientVerifier, version::TLS13};
use sower_runtime::{ActorType, Next, Pass, Tls};

use crate::{authority, authority::Authority, hub::Hub, replica::LocalReplica};

const LIFETIME: Duration = Duration::from_hours(30 * 24);

pub(crate) struct MeshCertificate {
    pub(crate) hub: Arc<Hub>,
    pub(crate) replica: Arc<LocalReplica>,
}

impl ActorType for MeshCertificate {
    const NAME: &str = "credentials";
    type State = ();

    async fn reconcile(&self, _: &Pass, (): &mut ()) -> anyhow::Result<Next> {
        let authority = Authority::keep(&self.hub, authority::MESH, LIFETIME).await?;
        let own =
            authority.issue(&self.replica.name, vec![Tls::NAME.to_owned()], &[ServerAuth, ClientAuth])?;
        let ((chain, key), roots, provider) =
            (own.der()?, Arc::new(authority.roots()), Arc::new(aws_lc_rs::default_provider()));
        let server = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(
                WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone()).build()?,
            )
            .with_single_cert(chain.clone(), key.clone_key())?;
        let client = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&TLS13])?
            .with_root_certificates(roots)
            .with_client_auth_cert(chain, key)?;
        let tls = Tls { server: server.into(), client: client.into(), trust: authority.digest() };
        self.replica.mesh.get().inspect(|mesh| mesh.set_tls(tls));
        Ok(Next::After(authority.due_in()))
    }
}
