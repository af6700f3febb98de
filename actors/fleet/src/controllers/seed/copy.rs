//! The copy of a Seed that lives on its cluster. Whoever owns the cluster can delete it to detach.

use std::sync::LazyLock;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, CustomResourceExt, ResourceExt,
    api::{DeleteParams, GroupVersionKind, Patch, PatchParams, Preconditions},
};
use sower_deliver::{Cluster, Failure, Kind, ObjectId, explain};
use sower_proto::{
    MetaExt, ObjectMeta, Seed, SeedSpec, digest,
    names::{self, COPY_LABEL},
    stalled,
};

use crate::{
    hub::{by_sower, finalizer_patch, install_crd},
    seed_watches::SeedWatches,
};

static CRD: LazyLock<CustomResourceDefinition> = LazyLock::new(|| {
    sower_proto::crds().into_iter().find(|crd| crd.name_any() == Seed::crd_name()).unwrap_or_default()
});

/// What has become of the copy.
pub(super) enum Copy {
    /// The cluster is the hub, and the Seed is its own copy.
    Itself,
    Kept(Box<ObjectMeta>),
    /// Someone has deleted it. This is its UID.
    Deleted(String),
}

/// Makes the copy, or puts it right.
pub(super) async fn keep(cluster: &Cluster, watches: &SeedWatches, seed: &Seed) -> Result<Copy, Failure> {
    let (api, wanted) = (Api::<Seed>::all(cluster.client().clone()), wanted(cluster, seed));
    let name = wanted.name_any();
    if api
        .get_metadata_opt(&seed.name_any())
        .await
        .map_err(failed)?
        .is_some_and(|object| object.uid() == seed.uid())
    {
        return Ok(Copy::Itself);
    }
    let crd = install_crd(&Api::<CustomResourceDefinition>::all(cluster.client().clone()), &CRD).await;
    let crd = crd.map_err(|error| problem(format!("{error:#}")))?;
    let gvk = GroupVersionKind::gvk("sower.dev", "v1alpha1", "Seed");
    let kind = Kind::new(&gvk, "seeds", false);
    let id = ObjectId { kind: kind.group_kind(), namespace: String::new(), name: name.clone() };
    watches.follow_for_seed((kind, id)).await;

    match api.get_opt(&name).await.map_err(failed)? {
        Some(live) if !live.labels().contains_key(COPY_LABEL) => {
            return Err(problem(format!("the cluster has a Seed {name} of its own; rename one of the two")));
        }
        Some(live) if live.metadata.is_deleting() => {
            let uid = live.uid().unwrap_or_default();
            // Deleting the CRD deletes every copy, and says nothing about any one seed.
            let meant = is_of(&live.metadata, seed) && !crd.is_deleting();
            if meant && !seed.has_confirmed(&uid) {
                return Ok(Copy::Deleted(uid));
            }
            release(&api, &live.metadata).await?;
        }
        Some(live) if is_current(&live, &wanted) => return Ok(Copy::Kept(live.metadata.into())),
        _ => {}
    }
    let applied = api.patch(&name, &PatchParams::apply(names::MANAGER).force(), &Patch::Apply(&wanted)).await;
    Ok(Copy::Kept(applied.map_err(failed)?.metadata.into()))
}

/// Lets the copy go, and deletes it if nobody has.
pub(super) async fn remove(cluster: &Cluster, seed: &Seed) -> Result<(), Failure> {
    let (api, name) = (Api::<Seed>::all(cluster.client().clone()), wanted(cluster, seed).name_any());
    let live = api.get_metadata_opt(&name).await.map_err(failed)?.map(|live| live.metadata);
    let Some(live) = live.filter(|live| is_of(live, seed)) else { return Ok(()) };
    release(&api, &live).await?;
    if !live.is_deleting() {
        let same = Preconditions { uid: live.uid, resource_version: None };
        api.delete(&name, &DeleteParams::default().preconditions(same)).await.map_err(failed)?;
    }
    Ok(())
}

async fn release(api: &Api<Seed>, copy: &ObjectMeta) -> Result<(), Failure> {
    if let Some(patch) = finalizer_patch(copy, false) {
        let name = copy.name.as_deref().unwrap_or_default();
        api.patch_metadata(name, &by_sower(), &Patch::Merge(patch)).await.map_err(failed)?;
    }
    Ok(())
}

fn wanted(cluster: &Cluster, seed: &Seed) -> Seed {
    let (name, namespace) = (seed.name_any(), &seed.spec.namespace);
    // Seeds of different hubs may have one name, but not one namespace too.
    let name = match namespace.as_str() {
        names::DEFAULT_NAMESPACE => name,
        _ => names::derived(&format!("{name}.{namespace}"), &digest(&[&name, namespace])),
    };
    let mut copy = Seed::new(&name, SeedSpec { kubeconfig: None, hub: false, ..seed.spec.clone() });
    // They may be of an add-on on its host, and are nothing to the cluster's owner.
    for entry in &mut copy.spec.overrides {
        (entry.inputs, entry.reason) = (None, String::new());
    }
    copy.labels_mut().extend(seed.labels().clone());
    // Tools that prune by these would take the copy for an object of theirs, and so detach the seed.
    copy.labels_mut().retain(|key, _| {
        !key.contains(".toolkit.fluxcd.io/")
            && !key.starts_with("app.kubernetes.io/")
            && !key.contains("argoproj.io/")
    });
    copy.labels_mut().insert(COPY_LABEL.to_owned(), seed.uid().unwrap_or_default());
    copy.labels_mut().insert(cluster.label().to_owned(), "true".to_owned());
    copy.finalizers_mut().push(names::FINALIZER.to_owned());
    copy
}

fn is_of(copy: &ObjectMeta, seed: &Seed) -> bool {
    copy.labels.as_ref().and_then(|labels| labels.get(COPY_LABEL)) == seed.metadata.uid.as_ref()
}

/// Labels that others have added are theirs.
fn is_current(live: &Seed, wanted: &Seed) -> bool {
    let ours = |key: &String| {
        let claim =
            live.managed_fields().iter().find(|claim| claim.manager.as_deref() == Some(names::MANAGER));
        let fields = claim.and_then(|claim| claim.fields_v1.as_ref());
        fields.is_some_and(|fields| fields.0["f:metadata"]["f:labels"][format!("f:{key}")].is_object())
    };
    live.labels().iter().filter(|(key, _)| ours(key)).eq(wanted.labels())
        && live.spec == wanted.spec
        && live.finalizers().iter().any(|finalizer| finalizer == names::FINALIZER)
}

#[allow(clippy::needless_pass_by_value, reason = "it is passed to map_err")]
fn failed(error: kube::Error) -> Failure {
    problem(explain(&error))
}

fn problem(why: impl std::fmt::Display) -> Failure {
    Failure(stalled!(CopyFailed, "{why}").about("cannot keep the Seed's copy on the cluster"))
}
