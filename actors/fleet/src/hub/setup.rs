//! What sower needs on the hub before it starts: its CRDs and its namespace.

use std::time::Duration;

use anyhow::{Context, anyhow};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams},
    runtime::wait::{Condition, conditions::is_crd_established},
};
use semver::Version;
use sower_deliver::{Cluster, explain, is_outdated};
use sower_proto::names::{MANAGER, SCHEMA_ANNOTATION, VERSION_ANNOTATION};

const ESTABLISHED_WITHIN: Duration = Duration::from_secs(30);

/// Writes only what is missing or older.
pub(crate) async fn prepare(
    hub: &Client,
    namespace: &str,
    added: &[CustomResourceDefinition],
) -> anyhow::Result<()> {
    let (api, own) = (Api::all(hub.clone()), sower_proto::crds());
    futures::future::try_join_all(own.iter().chain(added).map(|crd| install_crd(&api, crd))).await?;
    Ok(Cluster::new(hub.clone(), namespace).ensure_namespace(namespace).await?)
}

/// Gives the metadata of the CRD once it is established.
pub(crate) async fn install_crd(
    api: &Api<CustomResourceDefinition>,
    ours: &CustomResourceDefinition,
) -> anyhow::Result<ObjectMeta> {
    let name = ours.name_any();
    let failed = |error| {
        let fix = "let sower's account manage CRDs, or apply the output of `sower crds` as an administrator";
        anyhow!("cannot install the CRD {name}: {}; {fix}", explain(&error))
    };
    loop {
        let live = api.get_opt(&name).await.map_err(failed)?;
        if let Some(live) = live.as_ref().filter(|live| !replaces(ours, live)) {
            if is_crd_established().matches_object(Some(live)) {
                return Ok(live.metadata.clone());
            }
            break;
        }
        let is_sowers = ours.spec.group == "sower.dev";
        // Ours may have fewer fields, and the server would prune the rest from every object.
        if !is_sowers && live.as_ref().is_some_and(|crd| !crd.annotations().contains_key(SCHEMA_ANNOTATION)) {
            anyhow::bail!(
                "the CRD {name} is not this program's; to watch another's kind, leave out `.kind()`"
            );
        }
        if is_sowers && live.as_ref().is_some_and(|live| live.spec.scope != ours.spec.scope) {
            anyhow::bail!(
                "this cluster has the CRD {name} as a self-service seed has it, and cannot be a hub too"
            );
        }
        // A newer sower may write between our read and our write.
        let mut ours = Box::new(ours.clone());
        ours.metadata.resource_version = live.and_then(|live| live.metadata.resource_version);
        match api.patch(&name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(&ours)).await {
            Err(error) if is_outdated(&error) => {}
            Err(error) => return Err(failed(error)),
            Ok(_) => {
                tracing::info!(crd = name, "installed a CRD");
                break;
            }
        }
    }
    // Not a watch: a seed may be promised that it has none.
    let established = async {
        loop {
            match api.get(&name).await.map_err(failed)? {
                live if is_crd_established().matches_object(Some(&live)) => return Ok(live.metadata),
                _ => tokio::time::sleep(Duration::from_millis(25)).await,
            }
        }
    };
    let established = tokio::time::timeout(ESTABLISHED_WITHIN, established).await;
    established.with_context(|| format!("the CRD {name} is not established; see its status"))?
}

fn replaces(ours: &CustomResourceDefinition, live: &CustomResourceDefinition) -> bool {
    let version =
        |crd: &CustomResourceDefinition| Version::parse(crd.annotations().get(VERSION_ANNOTATION)?).ok();
    let same_schema = ours.annotations().get(SCHEMA_ANNOTATION) == live.annotations().get(SCHEMA_ANNOTATION);
    if version(live) > version(ours) {
        tracing::warn!(crd = live.name_any(), "a newer sower installed this CRD, so it is left as it is");
        return false;
    }
    version(live) < version(ours) || !same_schema
}
