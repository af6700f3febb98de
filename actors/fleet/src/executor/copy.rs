//! Keeps a Seed's copy on its cluster.

use std::sync::LazyLock;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, CustomResourceExt, ResourceExt,
    api::{DeleteParams, GroupVersionKind, Patch, PatchParams, Preconditions},
};
use sower_deliver::{Cluster, Failure, Kind, ObjectId, explain};
use sower_proto::{
    MetaExt, ObjectMeta, Seed,
    names::{self, COPY_LABEL},
    stalled,
};

use super::watches::SeedWatches;
use crate::{
    hub::{by_sower, finalizer_patch, install_crd},
    protocol::SeedCopy,
};

static CRD: LazyLock<CustomResourceDefinition> = LazyLock::new(|| {
    sower_proto::crds().into_iter().find(|crd| crd.name_any() == Seed::crd_name()).unwrap_or_default()
});

/// Makes `wanted`, the copy of the Seed `of`, or puts it right.
pub(super) async fn keep(
    cluster: &Cluster,
    watches: &SeedWatches,
    wanted: &Seed,
    of: &str,
    confirmed: Option<&str>,
) -> Result<SeedCopy, Failure> {
    let (api, name) = (Api::<Seed>::all(cluster.client().clone()), wanted.name_any());
    if api
        .get_metadata_opt(of)
        .await
        .map_err(failed)?
        .is_some_and(|object| object.uid().as_ref() == wanted.labels().get(COPY_LABEL))
    {
        return Ok(SeedCopy::Itself);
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
            let meant = is_same(&live.metadata, wanted) && !crd.is_deleting();
            if meant && confirmed != Some(&uid) {
                return Ok(SeedCopy::Deleted(uid));
            }
            release(&api, &live.metadata).await?;
        }
        Some(live) if is_current(&live, wanted) => return Ok(SeedCopy::Kept(live.metadata.into())),
        _ => {}
    }
    let applied = api.patch(&name, &PatchParams::apply(names::MANAGER).force(), &Patch::Apply(wanted)).await;
    Ok(SeedCopy::Kept(applied.map_err(failed)?.metadata.into()))
}

/// Lets the copy go, and deletes it if nobody has.
pub(super) async fn remove(cluster: &Cluster, copy: &Seed) -> Result<(), Failure> {
    let (api, name) = (Api::<Seed>::all(cluster.client().clone()), copy.name_any());
    let live = api.get_metadata_opt(&name).await.map_err(failed)?.map(|live| live.metadata);
    let Some(live) = live.filter(|live| is_same(live, copy)) else { return Ok(()) };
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

/// Whether the two are copies of one Seed.
fn is_same(live: &ObjectMeta, wanted: &Seed) -> bool {
    live.labels.as_ref().and_then(|labels| labels.get(COPY_LABEL)) == wanted.labels().get(COPY_LABEL)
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
