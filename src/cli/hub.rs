//! Finding the hub, as kubectl would.

use std::{fmt::Debug, path::PathBuf, time::Duration};

use anyhow::{Context, anyhow};
use kube::{
    Api, Client, Config, Resource, ResourceExt,
    api::{ListParams, Patch, PatchParams},
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sower_deliver::{connect, explain};
use sower_fleet::{HubKind, Mirror};
use sower_plan::StoreExt;
use sower_proto::{Installation, ObjectMeta, Package, Seed, names};
use sower_runtime::{Decoded, Presence, list_all};

use super::output::{self, plain};
use crate::suggest::{self, missing};

const FIRST_ANSWER: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(super) struct HubArgs {
    /// The hub's kubeconfig [default: $KUBECONFIG, ~/.kube/config, or the pod's account]
    #[arg(long, global = true, env = "SOWER_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context in it [default: the current one]
    #[arg(long, global = true, env = "SOWER_CONTEXT", value_name = "NAME")]
    context: Option<String>,
    /// sower's namespace on the hub [default: sower-system]
    #[arg(short, long, global = true, env = "SOWER_NAMESPACE", value_name = "NAME", value_parser = super::parse_namespace)]
    pub(super) namespace: Option<String>,
    /// The sources that the program adds.
    #[arg(skip)]
    pub(super) sources: Vec<HubKind>,
}

impl HubArgs {
    pub(super) fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or(names::DEFAULT_NAMESPACE)
    }

    /// The flags that take helm to the same cluster and namespace.
    #[cfg(feature = "sandbox")]
    pub(super) fn helm_flags(&self) -> Vec<std::ffi::OsString> {
        let mut flags = vec!["--namespace".into(), self.namespace().into()];
        flags.extend(self.kubeconfig.iter().flat_map(|file| ["--kubeconfig".into(), file.into()]));
        flags.extend(self.context.iter().flat_map(|name| ["--kube-context".into(), name.into()]));
        flags
    }

    #[cfg(feature = "sandbox")]
    pub(super) fn is_current_context(&self) -> bool {
        self.kubeconfig.is_none() && self.context.is_none()
    }

    /// A client for a hub that has answered.
    pub(super) async fn connect(&self) -> anyhow::Result<Client> {
        self.connect_to("hub").await
    }

    /// A live copy of the hub, to plan from. That takes the Secrets of sower's own namespace.
    pub(super) async fn mirror(&self) -> anyhow::Result<Mirror> {
        self.checked(Mirror::start(self.connect().await?, self.namespace(), &self.sources).await?).await
    }

    /// Likewise, but that of a large hub has only begun to read the Installations.
    pub(super) async fn gradual_mirror(&self) -> anyhow::Result<Mirror> {
        self.checked(Mirror::gradual(self.connect().await?, self.namespace(), &self.sources).await?).await
    }

    /// Likewise, to plan one seed from.
    pub(super) async fn mirror_for(&self, seed: &str) -> anyhow::Result<Mirror> {
        match Mirror::of_seed(self.connect().await?, self.namespace(), &self.sources, seed).await? {
            // Only all Seeds show whether the namespace is the wrong one.
            Some(mirror) if self.wrong_namespace(&mirror).await.is_none() => Ok(mirror),
            _ => self.mirror().await,
        }
    }

    /// A live copy of the hub, to read statuses from. Those are the same whichever namespace is named.
    pub(super) async fn look(&self) -> anyhow::Result<Mirror> {
        let mirror = Mirror::start(self.connect().await?, self.namespace(), &self.sources).await?;
        self.wrong_namespace(&mirror).await.inspect(|why| output::note(&format!("note: {why}")));
        Ok(mirror)
    }

    async fn checked(&self, mirror: Mirror) -> anyhow::Result<Mirror> {
        self.wrong_namespace(&mirror).await.map_or(Ok(mirror), |why| Err(anyhow!(why)))
    }

    /// A hub that was restored has no Leases either, but it has its Seeds' Secrets.
    async fn wrong_namespace(&self, mirror: &Mirror) -> Option<String> {
        let looks_wrong = mirror.view(|index| {
            let is_here =
                |name: &String| index.secrets.iter().any(|secrets| secrets.all().contains_key(name));
            let is_own = |secret: &ObjectMeta| {
                secret.labels.iter().flatten().any(|(key, _)| key.starts_with("sower.dev/"))
            };
            index.seeds.readable().any(|seed| seed.status.as_ref().is_some_and(|it| it.replica.is_some()))
                && !index
                    .seeds
                    .readable()
                    .flat_map(|it| &it.spec.kubeconfig)
                    .any(|it| is_here(&it.secret_name))
                && !index.secrets.iter().flat_map(|it| it.all().readable()).any(|it| is_own(it))
        });
        (looks_wrong && mirror.presence().await == Some(Presence::Never)).then(|| {
            let hint =
                "`kubectl get leases -A -l sower.dev/lease` shows where it does; name that with --namespace";
            format!("sower does not run in the namespace {}; {hint}", self.namespace())
        })
    }

    /// As [`Self::connect`], for any cluster. `role` is what errors call it.
    pub(super) async fn connect_to(&self, role: &str) -> anyhow::Result<Client> {
        Ok(self.reach(role).await?.1)
    }

    /// Likewise, with the configuration that the client was made from.
    pub(super) async fn reach(&self, role: &str) -> anyhow::Result<(Config, Client)> {
        let fix = format!("name the {role} with --kubeconfig and --context, or try `sower sandbox`");
        let config =
            self.config().await.map_err(|why| anyhow!("cannot use the {role}'s kubeconfig: {why}; {fix}"))?;
        let address = config.cluster_url.clone();
        let client = connect::client(config.clone(), connect::CALL_DEADLINE)
            .map_err(|error| anyhow!(explain(&error)))
            .with_context(|| format!("cannot use the credentials in the {role}'s kubeconfig"))?;
        let cause = match tokio::time::timeout(FIRST_ANSWER, client.apiserver_version()).await {
            Ok(Ok(_)) => return Ok((config, client)),
            Ok(Err(error)) => explain(&error),
            Err(_) => format!("no answer within {FIRST_ANSWER:?}"),
        };
        Err(anyhow!(
            "cannot reach the {role} at {address}: {cause}; check that it is up, and that --kubeconfig and --context \
             name it with working credentials"
        ))
    }

    async fn config(&self) -> Result<Config, String> {
        let kubeconfig = match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path),
            None => Kubeconfig::read(),
        };
        let nothing_named =
            self.kubeconfig.is_none() && self.context.is_none() && std::env::var_os("KUBECONFIG").is_none();
        let config = match kubeconfig {
            Ok(kubeconfig) => {
                let options =
                    KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
                Config::from_custom_kubeconfig(kubeconfig, &options).await
            }
            Err(error) if nothing_named => Config::incluster().map_err(|_| error),
            Err(error) => Err(error),
        };
        config.map_err(|error| match error {
            // The parser quotes the lines around a fault, and they may hold a key.
            KubeconfigError::Parse(_) => "it is not a kubeconfig in valid YAML".to_owned(),
            error => error.to_string(),
        })
    }
}

/// The Seed `name`, which must exist.
pub(super) async fn seed(seeds: &Api<Seed>, name: &str) -> anyhow::Result<Seed> {
    let found =
        seeds.get_opt(name).await.map_err(|error| anyhow!("cannot read Seed {name}: {}", explain(&error)))?;
    let found = found.filter(|seed| !seed.labels().contains_key(names::COPY_LABEL));
    or_missing(seeds, name, found).await
}

/// Annotates `object`, or with `None` takes the annotation off, unless another has taken its name.
pub(super) async fn annotate<'a, K>(
    api: &Api<K>,
    object: &K,
    key: &str,
    value: impl Into<Option<&'a str>>,
) -> anyhow::Result<()>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    annotate_all(api, object, json!({key: value.into()})).await
}

/// Likewise with a map of annotations.
pub(super) async fn annotate_all<K>(api: &Api<K>, object: &K, annotations: Value) -> anyhow::Result<()>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    let name = object.name_any();
    let patch = json!({"metadata": {"uid": object.uid(), "annotations": annotations}});
    let patched = api.patch_metadata(&name, &PatchParams::default(), &Patch::Merge(patch)).await;
    patched.map(drop).map_err(|error| anyhow!("cannot annotate {} {name}: {}", K::kind(&()), explain(&error)))
}

/// The Package `name`, which must exist.
pub(super) async fn package(packages: &Api<Package>, name: &str) -> anyhow::Result<Package> {
    let found = packages
        .get_opt(name)
        .await
        .map_err(|error| anyhow!("cannot read Package {name}: {}", explain(&error)))?;
    or_missing(packages, name, found).await
}

async fn or_missing<K>(api: &Api<K>, name: &str, found: Option<K>) -> anyhow::Result<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    if let Some(found) = found {
        return Ok(found);
    }
    // One page is enough to suggest a name from.
    let listed = api
        .list_metadata(&ListParams::default().labels(&format!("!{}", names::COPY_LABEL)).limit(5000))
        .await;
    Err(missing(&K::kind(&()), name, listed.iter().flatten().map(ResourceExt::name_any)))
}

/// The objects that match the field selector `fields` and can be read.
pub(super) async fn list<K>(hub: &Client, fields: &str) -> anyhow::Result<Vec<K>>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    let listed = list_all(&Api::<Decoded<K>>::all(hub.clone()), ListParams::default().fields(fields)).await;
    let listed = listed.map_err(|error| anyhow!("cannot list {}: {}", K::plural(&()), explain(&error)))?;
    Ok(listed.into_iter().filter_map(|it| it.0.ok()).collect())
}

/// The Installations on `seed`, and those for it on its host.
pub(super) async fn installations_for(hub: &Client, seed: &str) -> anyhow::Result<Vec<Installation>> {
    let (own, hosted) = (format!("spec.seedName={seed}"), format!("spec.guest={seed}"));
    let (own, hosted) = futures::try_join!(list::<Installation>(hub, &own), list(hub, &hosted))?;
    Ok([own, hosted].concat())
}

/// Whether a person who says `name` means `installation`. A module's name covers its default resource.
pub(super) fn is_called(installation: &Installation, name: &str) -> bool {
    let spec = &installation.spec;
    [&spec.name, &spec.place(), &installation.name_any()]
        .into_iter()
        .chain(spec.module.iter().map(|it| &it.name))
        .any(|own| own == name)
}

/// Those of `all`, which are for `seed`, that a person who says `name` means. It is an error if that is none, or not clear.
pub(super) fn called<I: std::borrow::Borrow<Installation>>(
    all: Vec<I>,
    seed: &str,
    name: &str,
) -> anyhow::Result<Vec<I>> {
    let (chosen, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| is_called(it.borrow(), name));
    let specs = |all: &'_ [I]| {
        all.iter().map(|it| (it.borrow().spec.name.clone(), it.borrow().spec.place())).collect::<Vec<_>>()
    };
    let places: Vec<_> = specs(&chosen).into_iter().filter(|it| it.0 == name).map(|it| it.1).collect();
    anyhow::ensure!(
        places.len() <= 1,
        "Seed {seed} has several of that name; say which: {}",
        places.join(", ")
    );
    if chosen.is_empty() {
        let near = suggest::or(
            name,
            specs(&others).iter().map(|it| &it.0),
            &format!("`sower why {seed}` lists them"),
        );
        anyhow::bail!("Seed {seed} has no add-on {}; {near}", plain(name));
    }
    Ok(chosen)
}

/// Says so on standard error if no replica runs, and gives the time since when.
pub(super) async fn note_if_stopped(mirror: &Mirror) -> Option<jiff::Timestamp> {
    let since = mirror.stopped_since().await?;
    output::note(&format!("note: no replica of sower runs, so all of this is as it was at {since}"));
    Some(since)
}
