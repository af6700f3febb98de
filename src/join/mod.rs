//! Having a cluster join by agent: its Seed and a token on the hub, and the manifests that run the agent.

mod manifests;

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, anyhow, bail};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};
use sower_deliver::explain;
use sower_proto::{
    AgentSpec, MetaExt, Seed, SeedSpec,
    agent::{self, AGENT_LABEL, Address, EXPIRES, JoinFile, TOKEN, hash, secret_name},
    names,
};

pub(crate) use self::manifests::to_upgrade;

/// A token that the hub does not know yet.
pub(crate) struct Invitation {
    pub(crate) file: JoinFile,
    /// The image that the hub has for seeds.
    image: String,
    /// The Seed as the hub has it, or is to have it.
    pub(crate) seed: Seed,
}

impl Invitation {
    /// Writes nothing. `namespace` is sower's on the hub. A Seed that exists must have `labels`.
    pub(crate) async fn new(
        hub: &Client,
        namespace: &str,
        name: &str,
        labels: BTreeMap<String, String>,
        seed_namespace: &str,
    ) -> anyhow::Result<Self> {
        let present = Api::<Seed>::all(hub.clone()).get_opt(name).await.map_err(failed("read the Seed"))?;
        if let Some(seed) = &present {
            let has_labels = labels.iter().all(|(key, value)| seed.labels().get(key) == Some(value));
            let namespaces = [&*seed.spec.namespace, names::DEFAULT_NAMESPACE];
            if !has_labels || !namespaces.contains(&seed_namespace) {
                bail!(
                    "Seed {name} exists with other settings; change it with kubectl, or choose another name"
                );
            }
            anyhow::ensure!(
                !seed.metadata.is_deleting() || seed.spec.agent.is_some(),
                "Seed {name} is being deleted"
            );
        }
        let seed = present.unwrap_or_else(|| {
            let mut seed = Seed::new(
                name,
                SeedSpec {
                    agent: Some(AgentSpec {}),
                    namespace: seed_namespace.to_owned(),
                    ..SeedSpec::default()
                },
            );

            seed.metadata.labels = Some(labels).filter(|labels| !labels.is_empty());
            seed
        });
        let worker = seed.labels().get(names::WORKER_LABEL).map_or("", String::as_str);
        let secret =
            Api::<Secret>::namespaced(hub.clone(), namespace).get_opt(&Address::secret_name(worker)).await;
        let address = secret.map_err(failed("read the listener's address"))?;
        let Address { url, authority, image } =
            address.and_then(|it| serde_json::from_slice(&it.data?.get(Address::KEY)?.0).ok()).with_context(|| {
                format!("no sower in {namespace} takes agents for this Seed; start it with --listen, or set the chart's listener.url")
            })?;
        Ok(Self {
            file: JoinFile { url, authority, token: format!("{name}.{}", sower_deliver::random_hex(32)?) },
            image,
            seed,
        })
    }

    /// Makes the Seed if it is missing, and has the token replace any other. An agent that has joined stays until it is used.
    pub(crate) async fn issue(&self, hub: &Client, namespace: &str, lasts: Duration) -> anyhow::Result<()> {
        let (seed, is_new) = (self.seed.name_any(), self.seed.uid().is_none());
        let (secrets, name) = (Api::<Secret>::namespaced(hub.clone(), namespace), secret_name(&seed));
        let present = secrets.get_opt(&name).await.map_err(failed("read the Secret"))?;
        if present.as_ref().is_some_and(|it| it.labels().get(names::SEED_LABEL) != Some(&seed)) {
            bail!("Secret {namespace}/{name} exists, and is not that of an agent; choose another name");
        }
        let mut secret = json!({
            "apiVersion": "v1", "kind": "Secret", "type": sower_proto::agent::SECRET_TYPE,
            "metadata": {"name": name, "labels": {names::SEED_LABEL: seed}},
            "stringData": {TOKEN: hash(self.file.token.as_bytes()), EXPIRES: Timestamp::now().checked_add(lasts)?},
        });
        if is_new {
            let seeds = Api::<Seed>::all(hub.clone());
            let trial = PostParams { dry_run: true, ..PostParams::default() };
            seeds.create(&trial, &self.seed).await.map_err(failed("create the Seed"))?;
            // An earlier Seed of this name may have left its agent's key.
            secret["data"] = json!({agent::KEY: null});
        }
        let written = if present.is_some() {
            secrets.patch(&name, &PatchParams::default(), &Patch::Merge(secret)).await
        } else {
            secret["data"].take();
            secrets.create(&PostParams::default(), &serde_json::from_value(secret)?).await
        };
        written.map_err(failed("store the token"))?;
        if is_new {
            Api::all(hub.clone())
                .create(&PostParams::default(), &self.seed)
                .await
                .map_err(failed("create the Seed"))?;
        }
        Ok(())
    }

    /// All that the cluster needs to run the agent as a pod. A new Seed is labelled as one whose agent the hub may upgrade.
    pub(crate) fn as_pod(&mut self) -> anyhow::Result<Vec<Value>> {
        anyhow::ensure!(
            names::is_dns_label(&agent::namespace(&self.seed.spec.namespace)),
            "for an agent's pod, the seed's namespace may have at most 57 characters"
        );
        self.seed.labels_mut().entry(AGENT_LABEL.to_owned()).or_insert_with(|| "true".to_owned());
        Ok(manifests::to_join(&self.file, &self.seed.spec.namespace, &self.image))
    }
}

fn failed(what: &'static str) -> impl Fn(kube::Error) -> anyhow::Error {
    move |error| anyhow!("cannot {what}: {}", explain(&error))
}
