//! Sending an image to a registry.

use std::time::Duration;

use anyhow::{Context, bail};
use docker_credential::DockerCredential;
use oci_client::{
    Client, Reference, RegistryOperation,
    client::{ClientConfig, ClientProtocol},
    manifest::OCI_IMAGE_MEDIA_TYPE,
    secrets::RegistryAuth,
};

use super::Packed;

impl Packed {
    /// Pushes it as `name`, with the login that docker or podman has stored for that registry.
    pub(crate) async fn push(self, name: &Reference, plain_http: bool) -> anyhow::Result<()> {
        let registry = name.resolve_registry();
        let stored = docker_credential::get_credential(registry)
            .or_else(|error| docker_credential::get_podman_credential(registry).map_err(|_| error));
        let (auth, hint) = match stored {
            Ok(DockerCredential::UsernamePassword(user, password)) => {
                (RegistryAuth::Basic(user, password), String::new())
            }
            Ok(DockerCredential::IdentityToken(_)) => {
                bail!(
                    "the login for {registry} is an identity token; log in with a password, or push an archive with crane"
                )
            }
            Err(error) => {
                (RegistryAuth::Anonymous, format!(", for which no `docker login` was found ({error})"))
            }
        };
        let client = Client::try_from(ClientConfig {
            protocol: if plain_http { ClientProtocol::Http } else { ClientProtocol::Https },
            connect_timeout: Some(Duration::from_secs(30)),
            // Not every registry takes chunks.
            use_monolithic_push: true,
            ..ClientConfig::default()
        })?;
        let pushed = async {
            client.auth(name, &auth, RegistryOperation::Push).await?;
            for blob in [self.layer, self.config] {
                client.push_blob(name, blob.bytes, &blob.digest).await?;
            }
            client.push_manifest_raw(name, self.manifest.bytes, OCI_IMAGE_MEDIA_TYPE.parse()?).await?;
            anyhow::Ok(())
        };
        pushed.await.with_context(|| format!("cannot push to {registry}{hint}"))
    }
}
