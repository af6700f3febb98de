//! What an agent must not forget. It is kept in a Secret on the seed, and its key never leaves that cluster.

use anyhow::{Context, anyhow};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use rcgen::CertificateParams;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sower_deliver::{Cluster, explain, lost_race};
use sower_proto::{
    ObjectMeta,
    agent::{AGENT, JoinFile},
    names::MANAGER,
};

use crate::{hub::posted_by_sower, protocol::Repairs};

const KEY: &str = "identity.json";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Identity {
    /// With the hash of the latest authority. The token is kept for a hub that is restored from before it was used.
    pub(super) hub: JoinFile,
    /// These two are in PEM. Until the agent has joined, it has signed the certificate itself.
    pub(super) key: String,
    pub(super) certificate: String,
    /// By this it knows its hub under another authority.
    pub(super) proof: Option<String>,
    pub(super) repairs: Repairs,
}

impl Identity {
    pub(super) fn seed(&self) -> &str {
        self.hub.seed()
    }

    /// Of a `join` file that was used, only the address counts. One for another Seed counts only until the agent has joined.
    pub(super) async fn load_or_make(
        client: &Client,
        namespace: &str,
        join: Option<JoinFile>,
    ) -> anyhow::Result<Self> {
        loop {
            let (stored, join) = match (Self::load(client, namespace).await?, join.clone()) {
                (Some(stored), None) => return Ok(stored),
                (stored, join) => (stored, join.with_context(|| {
                    format!("there is no Secret {namespace}/{AGENT}, so it has not joined; give the --join-file from `sower seed add NAME --agent`")
                })?),
            };
            let identity = match &stored {
                Some(stored) if stored.hub.token == join.token => {
                    Self { hub: JoinFile { url: join.url, ..stored.hub.clone() }, ..stored.clone() }
                }
                // The new token may turn out to be of no use, and then the hub still knows the key.
                Some(stored) if stored.seed() == join.seed() => Self { hub: join, ..stored.clone() },
                // It was most likely applied to the wrong cluster.
                Some(stored) if stored.proof.is_some() => {
                    let (own, other) = (stored.seed(), join.seed());
                    tracing::warn!(
                        "this agent stays that of Seed {own}; to make it that of {other}, delete Secret {namespace}/{AGENT} and restart it"
                    );
                    stored.clone()
                }
                _ => Self::new(join)?,
            };
            if let Some(stored) = stored {
                if stored != identity {
                    identity.store(client, namespace).await?;
                }
                return Ok(identity);
            }
            Cluster::new(client.clone(), namespace).ensure_namespace(namespace).await?;
            match Api::namespaced(client.clone(), namespace)
                .create(&posted_by_sower(), &identity.secret())
                .await
            {
                // Another agent was first.
                Err(error) if lost_race(&error) => {}
                made => return made.map(|_| identity).map_err(|error| failed(namespace, &error)),
            }
        }
    }

    fn new(hub: JoinFile) -> anyhow::Result<Self> {
        let key = crate::authority::new_key()?;
        let certificate = CertificateParams::default().self_signed(&key)?.pem();
        Ok(Self { hub, key: key.serialize_pem(), certificate, proof: None, repairs: Repairs::Nothing })
    }

    /// Reads it again. If that fails, it stays as it is. It is an error if it is gone, as that is how a key is retired.
    pub(super) async fn refresh(&mut self, client: &Client, namespace: &str) -> anyhow::Result<()> {
        if let Ok(found) = Self::load(client, namespace).await {
            *self = found.filter(|it| it.seed() == self.seed()).with_context(|| {
                format!("its identity, Secret {namespace}/{AGENT}, is gone; start it with a new token")
            })?;
        }
        Ok(())
    }

    async fn load(client: &Client, namespace: &str) -> anyhow::Result<Option<Self>> {
        let found = Api::<Secret>::namespaced(client.clone(), namespace).get_opt(AGENT).await;
        let read = |secret: Secret| {
            let identity = secret.data.and_then(|data| serde_json::from_slice(&data.get(KEY)?.0).ok());
            identity.with_context(|| {
                format!("Secret {namespace}/{AGENT} cannot be read; delete it, and join with a new token")
            })
        };
        found.map_err(|error| failed(namespace, &error))?.map(read).transpose()
    }

    pub(super) async fn store(&self, client: &Client, namespace: &str) -> anyhow::Result<()> {
        let (secrets, params) =
            (Api::<Secret>::namespaced(client.clone(), namespace), PatchParams::apply(MANAGER).force());
        secrets
            .patch(AGENT, &params, &Patch::Apply(self.secret()))
            .await
            .map(drop)
            .map_err(|error| failed(namespace, &error))
    }

    fn secret(&self) -> Secret {
        Secret {
            metadata: ObjectMeta { name: Some(AGENT.to_owned()), ..ObjectMeta::default() },
            data: Some([(KEY.to_owned(), ByteString(json!(self).to_string().into()))].into()),
            ..Secret::default()
        }
    }
}

/// An admission webhook's words may quote the Secret.
fn failed(namespace: &str, error: &kube::Error) -> anyhow::Error {
    let why = match error {
        kube::Error::Api(status) => format!("{} ({})", status.reason, status.code),
        error => explain(error),
    };
    anyhow!("cannot keep the agent's identity in Secret {namespace}/{AGENT}: {why}")
}
