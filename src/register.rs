//! Registering a cluster: the Seed, and the Secret that holds its kubeconfig.

use std::collections::BTreeMap;

use anyhow::{anyhow, bail};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Api, Client, ResourceExt, api::PostParams};
use sower_deliver::explain;
use sower_proto::{KubeconfigRef, MetaExt, ObjectMeta, Seed, SeedSpec, names};

pub(crate) struct NewSeed {
    pub(crate) secret: Secret,
    pub(crate) seed: Seed,
}

impl NewSeed {
    /// `hub_namespace` is sower's namespace on the hub, and `seed_namespace` that on the cluster.
    pub(crate) fn new(
        name: &str,
        labels: BTreeMap<String, String>,
        kubeconfig: String,
        hub_namespace: &str,
        seed_namespace: &str,
    ) -> Self {
        let reference = KubeconfigRef::new(name);
        let secret = Secret {
            metadata: ObjectMeta {
                name: Some(name.to_owned()),
                namespace: Some(hub_namespace.to_owned()),
                // Shows `seed remove` that the Secret is its to delete.
                labels: Some([(names::SEED_LABEL.to_owned(), name.to_owned())].into()),
                ..ObjectMeta::default()
            },
            data: Some([(reference.key.clone(), ByteString(kubeconfig.into_bytes()))].into()),
            ..Secret::default()
        };
        let spec = SeedSpec {
            kubeconfig: Some(reference),
            namespace: seed_namespace.to_owned(),
            ..SeedSpec::default()
        };
        let mut seed = Seed::new(name, spec);
        seed.metadata.labels = Some(labels).filter(|labels| !labels.is_empty());
        Self { secret, seed }
    }

    /// Creates whichever of the two is missing, and returns whether one was. It overwrites nothing:
    /// another kubeconfig under the same name would point a Seed at another cluster.
    pub(crate) async fn create(&self, hub: &Client) -> anyhow::Result<bool> {
        let (name, namespace) = (self.seed.name_any(), self.secret.namespace().unwrap_or_default());
        let seeds = Api::<Seed>::all(hub.clone());
        let secrets = Api::<Secret>::namespaced(hub.clone(), &namespace);
        let failed = |what: &'static str| {
            move |error: kube::Error| match &error {
                kube::Error::Api(status) if status.code == 404 => anyhow!(
                    "the hub lacks sower's CRDs or its namespace; start `sower run` first, with the same --namespace"
                ),
                _ => anyhow!("cannot {what}: {}", explain(&error)),
            }
        };
        let seed = seeds.get_opt(&name).await.map_err(failed("read the Seed"))?;
        let secret = secrets.get_opt(&name).await.map_err(failed("read the Secret"))?;
        if let Some(seed) = &seed {
            let same_place = (&seed.spec.kubeconfig, &seed.spec.namespace)
                == (&self.seed.spec.kubeconfig, &self.seed.spec.namespace);
            let has_labels =
                self.seed.labels().iter().all(|(key, value)| seed.labels().get(key) == Some(value));
            if !same_place || !has_labels || seed.metadata.is_deleting() {
                bail!(
                    "Seed {name} exists with other settings; change it with kubectl, or choose another name"
                );
            }
        }
        if secret.as_ref().is_some_and(|secret| secret.data != self.secret.data) {
            bail!(
                "Secret {namespace}/{name} exists with other content; choose another name, or replace it by \
                 adding `--dry-run | kubectl apply -f -` to this command"
            );
        }
        let for_real = PostParams::default();
        if secret.is_none() {
            if seed.is_none() {
                // So that a Seed that would be refused leaves no credentials behind.
                let trial = PostParams { dry_run: true, ..PostParams::default() };
                seeds.create(&trial, &self.seed).await.map_err(failed("create the Seed"))?;
            }
            secrets.create(&for_real, &self.secret).await.map_err(failed("create the Secret"))?;
        }
        if seed.is_none() {
            seeds.create(&for_real, &self.seed).await.map_err(failed("create the Seed"))?;
        }
        Ok(seed.is_none() || secret.is_none())
    }
}
