//! The actor that keeps one Seed, and its Secret, for one object that stands for a cluster.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, PostParams, Preconditions},
};
use serde::Serialize;
use sower::{
    ActorType, Kind, Next, Objects, Pass, Watched,
    proto::{DeletionPolicy, KubeconfigRef, ObjectMeta, Seed, SeedSpec, digest, names},
};

/// On what is made here: `ORIGIN/NAMESPACE/NAME`. Nothing without it is ever changed.
const FROM: &str = "discovery.sower.dev/from";
/// On a Seed: the keys of the labels that were copied, so that those of others stay.
const COPIED: &str = "discovery.sower.dev/labels";
/// Labels with these in their keys steer sower, or would have Argo CD or Flux take the Seed for their own.
const NOT_COPIED: [&str; 4] = ["sower.dev/", "argoproj.io/", "fluxcd.io/", "app.kubernetes.io/instance"];

pub(crate) enum Access {
    Kubeconfig(Vec<u8>),
    /// The cluster is the hub itself.
    Hub,
}

/// A kind whose objects stand for clusters.
pub(crate) trait Origin: Kind {
    const NAME: &str;

    /// Whether this one should have a Seed.
    fn is_cluster(&self) -> bool;

    /// `None` while there is no way to the cluster.
    fn access(&self, hub: &Client) -> impl Future<Output = anyhow::Result<Option<Access>>> + Send;
}

/// A Seed wakes the actor that has made it. That repairs it, and finds one whose origin went unseen.
pub(crate) fn with_seeds<K: Origin>(origins: Watched<K>) -> Watched<K> {
    origins.and(Watched::<Seed>::all(), |seed| {
        Some(origin_of(seed)?.strip_prefix(K::NAME)?.strip_prefix('/')?.to_owned())
    })
}

fn origin_of(made: &ObjectMeta) -> Option<&String> {
    made.annotations.as_ref()?.get(FROM)
}

fn check_origin(object: &ObjectMeta, kind: &str, from: &str) -> anyhow::Result<()> {
    let name = object.name.as_deref().unwrap_or_default();
    ensure!(
        origin_of(object).is_some_and(|origin| origin == from),
        "{kind} {name} is someone else's; rename one of the two"
    );
    Ok(())
}

/// The origin's own name, unless that is too long.
fn seed_name(key: &str) -> String {
    let name = key.rsplit('/').next().unwrap_or(key);
    if names::is_name(name) { name.to_owned() } else { names::derived(name, &digest(&name)) }
}

pub(crate) struct Discover<K>(pub(crate) Objects<K>);

impl<K: Origin> ActorType for Discover<K> {
    const NAME: &str = K::NAME;
    type State = ();

    async fn reconcile(&self, pass: &Pass, (): &mut ()) -> anyhow::Result<Next> {
        let (key, from) = (pass.key(), format!("{}/{}", K::NAME, pass.key()));
        if let Some(origin) = self.0.get(key)?.filter(|it| it.is_cluster()) {
            self.register(&origin, seed_name(key), &from).await?;
            return Ok(Next::Idle);
        }
        let (seeds, name) = (Api::<Seed>::all(self.0.hub().clone()), &seed_name(key));
        let seed = seeds.get_opt(name).await?.filter(|seed| origin_of(seed.meta()) == Some(&from));
        // The watch may lag, and does not cover a namespace that has been taken off the list.
        if let Some(seed) = seed.filter(|it| it.metadata.deletion_timestamp.is_none())
            && self.0.read(key).await?.is_none_or(|it| !it.is_cluster())
        {
            ensure!(
                seed.spec.deletion_policy == DeletionPolicy::Orphan,
                "Seed {name} stays, as deleting it would uninstall"
            );
            let unchanged = Preconditions { uid: seed.uid(), resource_version: seed.resource_version() };
            seeds.delete(name, &DeleteParams::default().preconditions(unchanged)).await?;
        }
        Ok(Next::Stop)
    }
}

impl<K: Origin> Discover<K> {
    async fn register(&self, origin: &K, name: String, from: &str) -> anyhow::Result<()> {
        let hub = self.0.hub();
        let Some(access) = origin.access(hub).await? else { return Ok(()) };
        let reference = KubeconfigRef::new(&format!("discovered-{name}"));
        let secrets = Api::<Secret>::namespaced(hub.clone(), self.0.namespace());
        // First, or the Seed would lead to whichever cluster that Secret is for.
        if let Some(secret) = secrets.get_metadata_opt(&reference.secret_name).await? {
            check_origin(&secret.metadata, "Secret", from)?;
        }
        let seed = keep(&Api::all(hub.clone()), &name, from, Seed::new(&name, SeedSpec::default()), |seed| {
            // When the origin goes, so does the Seed, and the add-ons stay where they are.
            seed.spec.deletion_policy = DeletionPolicy::Orphan;
            seed.spec.kubeconfig = matches!(access, Access::Kubeconfig(_)).then(|| reference.clone());
            seed.spec.hub = matches!(access, Access::Hub);
            copy_labels(origin.labels(), seed);
        })
        .await?;
        if let Access::Kubeconfig(kubeconfig) = access {
            keep(&secrets, &reference.secret_name, from, Secret::default(), |secret| {
                secret.metadata.owner_references = Some(Vec::from_iter(seed.owner_ref(&())));
                secret.data = Some([(reference.key.clone(), ByteString(kubeconfig))].into());
            })
            .await?;
        }
        Ok(())
    }
}

/// Has the object `name`, or else `new`, be as `edit` leaves it. It writes only if that changes something.
async fn keep<K: Kind + PartialEq + Serialize>(
    api: &Api<K>,
    name: &str,
    from: &str,
    mut new: K,
    edit: impl FnOnce(&mut K),
) -> anyhow::Result<K> {
    new.meta_mut().name = Some(name.to_owned());
    new.annotations_mut().insert(FROM.to_owned(), from.to_owned());
    let (live, what) = (api.get_opt(name).await?, format!("{} {name}", K::kind(&())));
    let mut wanted = live.clone().unwrap_or(new);
    check_origin(wanted.meta(), &K::kind(&()), from)?;
    edit(&mut wanted);
    let written = match live {
        Some(live) if live == wanted => Ok(live),
        Some(_) => api.replace(name, &PostParams::default(), &wanted).await,
        None => api.create(&PostParams::default(), &wanted).await,
    };
    written.with_context(|| format!("cannot write {what}"))
}

fn copy_labels(from: &BTreeMap<String, String>, seed: &mut Seed) {
    let mut copied = from.clone();
    copied.retain(|key, _| NOT_COPIED.iter().all(|marker| !key.contains(marker)));
    let keys = copied.keys().cloned().collect::<Vec<_>>().join(",");
    let earlier = seed.annotations_mut().insert(COPIED.to_owned(), keys).unwrap_or_default();
    let mut labels = seed.metadata.labels.take().unwrap_or_default();
    labels.retain(|key, _| earlier.split(',').all(|name| name != key));
    labels.extend(copied);
    seed.metadata.labels = Some(labels).filter(|it| !it.is_empty());
}
