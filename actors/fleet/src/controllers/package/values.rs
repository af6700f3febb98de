//! Snapshots of the Secrets in `valuesFrom` and `secrets`. Each is an immutable Secret whose name comes from its content.

use std::collections::BTreeSet;

use anyhow::anyhow;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DeleteParams, Patch, PatchParams, Preconditions},
};
use serde_json::{Value, json};
use sower_deliver::{Failure, explain, is_outdated, yaml};
use sower_plan::{Index, Secrets, ValuesSource};
use sower_proto::{MetaExt, ObjectMeta, Release, Values, digest, names, reconciling, stalled};

use super::naming::SnapshotKey;
use crate::{
    authority,
    hub::{Hub, Requeue},
    origin,
};

const KEY: &str = "values.json";

fn api(hub: &Hub) -> Api<Secret> {
    Api::namespaced(hub.client.clone(), &hub.namespace)
}

/// Makes the snapshots that `package` lacks.
pub(super) async fn snapshot(hub: &Hub, package: &str) -> anyhow::Result<()> {
    let due = hub.view(|index| {
        let secrets = index.secrets.as_ref()?;
        Some(
            secrets
                .sources(package, index)
                .into_iter()
                .filter(|source| secrets.snapshot(package, source).is_none())
                .collect::<Vec<_>>(),
        )
    });
    let Some(due) = due.flatten().filter(|it| !it.is_empty()) else { return Ok(()) };
    let key = &SnapshotKey::keep(&api(hub)).await?;
    let each = due.into_iter().map(|source| async move {
        let _permit = hub.spec_writes.acquire(&format!("package/{package}")).await;
        snapshot_one(hub, package, source, key).await
    });
    futures::future::join_all(each).await.into_iter().collect()
}

async fn snapshot_one(
    hub: &Hub,
    package: &str,
    source: ValuesSource,
    key: &SnapshotKey,
) -> anyhow::Result<()> {
    // The server's own words could quote the data.
    let failed = |error: kube::Error| match &error {
        kube::Error::Api(status) => {
            anyhow!("cannot snapshot Secret {}: {} ({})", source.secret, status.reason, status.code)
        }
        _ => anyhow!("cannot snapshot Secret {}: {}", source.secret, explain(&error)),
    };
    let found = api(hub).get_opt(&source.secret).await.map_err(failed)?;
    // If it has changed again, that wakes this actor.
    let Some(found) = found.filter(|secret| secret.resource_version().as_ref() == Some(&source.version))
    else {
        return Ok(());
    };
    let mut snapshot =
        values_snapshot(package, &source, &found, key, |name| hub.cache.secret(name).is_some());
    let name = snapshot.name_any();
    origin::carry(&mut snapshot.metadata);
    let params = PatchParams::apply(names::MANAGER).force();
    let written = api(hub).patch(&name, &params, &Patch::Apply(snapshot)).await.map_err(failed)?;
    hub.cache.catch_up(&ApiResource::erase::<Secret>(&()), written.resource_version().as_deref()).await;
    Ok(())
}

/// The snapshot that `package` gets of `source`, whose Secret is `found`. `exists` says whether the hub has a Secret.
pub fn values_snapshot(
    package: &str,
    source: &ValuesSource,
    found: &Secret,
    key: &SnapshotKey,
    exists: impl Fn(&str) -> bool,
) -> Secret {
    let content = match found.data.as_ref().and_then(|data| data.get(&source.key)) {
        _ if source.key.is_empty() => whole(found),
        data => data.ok_or(Secrets::NO_SUCH_KEY).and_then(|bytes| parse(&bytes.0)),
    };
    let plain = digest(&(&source.secret, &source.key, &content));
    // One of format 1 keeps its plain name while its values last. Another name would be a new release.
    let name = Some(name_of(package, &plain))
        .filter(|name| exists(name))
        .unwrap_or_else(|| name_of(package, &key.sign(&plain)));
    let fault = content.as_ref().err().map(|why| (names::FAULT_ANNOTATION.to_owned(), (*why).to_owned()));
    Secret {
        metadata: ObjectMeta {
            name: Some(name),
            labels: Some([(names::VALUES_LABEL.to_owned(), package.to_owned())].into()),
            annotations: Some(
                [(names::SOURCE_ANNOTATION.to_owned(), source.text())].into_iter().chain(fault).collect(),
            ),
            ..ObjectMeta::default()
        },
        type_: Some("sower.dev/values".to_owned()),
        immutable: Some(true),
        data: content.ok().map(|bytes| [(KEY.to_owned(), ByteString(bytes.to_string().into()))].into()),
        ..Secret::default()
    }
}

fn name_of(package: &str, digest: &str) -> String {
    format!("{package}.values.{digest}")
}

/// Whether the snapshots of `release`, which hold `values`, had in format 1 the names that `recorded` has.
pub(crate) fn were_named(hub: &Hub, release: &Release, values: &[Values], recorded: &Release) -> bool {
    let plain_name = |snapshot: &str, values: &Values| {
        let metadata = hub.cache.secret(snapshot)?;
        let (secret, key) = Secrets::source_of(&metadata)?;
        Some(name_of(&release.package, &digest(&(secret, key, Ok::<_, &str>(values)))))
    };
    let now = release.snapshots().zip(values).map(|(source, values)| plain_name(&source.snapshot, values));
    now.eq(recorded.snapshots().map(|values| Some(values.snapshot.clone())))
}

/// The values in a snapshot.
pub fn snapshot_values(snapshot: &Secret) -> Option<Values> {
    serde_json::from_slice(&snapshot.data.as_ref()?.get(KEY)?.0).ok()
}

/// What a copy has of `secret`. No seed may be given the keys to others.
fn whole(secret: &Secret) -> Result<Value, &'static str> {
    let is_own = [authority::LISTENER, authority::MESH].contains(&&*secret.name_any())
        || Secrets::package_of(&secret.metadata).is_some();
    let is_kept = secret.type_.as_deref().is_some_and(|type_| type_.starts_with("sower.dev/"));
    if is_own || is_kept || secret.metadata.has_finalizer() {
        return Err("is a Seed's kubeconfig or sower's own, and is never copied");
    }
    Ok(
        json!({"data": secret.data.clone().unwrap_or_default(), "type": secret.type_.as_deref().unwrap_or("Opaque")}),
    )
}

/// The values, with sorted keys, so that a change of comments or order is no new release.
fn parse(bytes: &[u8]) -> Result<Value, &'static str> {
    let documents =
        yaml::text(bytes).ok().and_then(|text| yaml::documents(&text).ok()).ok_or("is not valid YAML")?;
    let mut values = match <[_; 1]>::try_from(documents) {
        Ok([values @ Value::Object(_)]) => values,
        Err(none) if none.is_empty() => Value::Object(serde_json::Map::new()),
        _ => return Err("must hold one map of values"),
    };
    values.sort_all_objects();
    Ok(values)
}

/// The names of the snapshots of `package` that its Secrets no longer match.
pub(super) fn outdated(package: &str, index: &Index) -> BTreeSet<String> {
    let Some(secrets) = &index.secrets else { return BTreeSet::new() };
    let mut all: BTreeSet<_> = secrets.snapshots(package).filter_map(|it| it.name.clone()).collect();
    for source in secrets.sources(package, index) {
        all.remove(secrets.snapshot(package, &source).and_then(|it| it.name.as_deref()).unwrap_or_default());
    }
    all
}

pub(super) async fn delete(hub: &Hub, name: &str) -> anyhow::Result<()> {
    let Some(snapshot) = hub.cache.secret(name) else { return Ok(()) };
    let unchanged =
        Preconditions { uid: snapshot.uid.clone(), resource_version: snapshot.resource_version.clone() };
    match api(hub).delete(name, &DeleteParams::default().preconditions(unchanged)).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        Err(error) if is_outdated(&error) => Err(Requeue::Conflict.into()),
        deleted => {
            deleted.map(drop).map_err(|error| anyhow!("cannot delete Secret {name}: {}", explain(&error)))
        }
    }
}

/// What the snapshots of `release` hold, in its order.
pub(crate) async fn read(hub: &Hub, release: &Release) -> Result<Vec<Values>, Failure> {
    let (namespace, mut all) = (&hub.namespace, Vec::new());
    for name in release.snapshots().map(|it| &it.snapshot) {
        let data = hub.secret_data(name).await;
        let data = data.map_err(|error| Failure(reconciling!(RequestFailed, "{error:#}")))?;
        all.push(data.and_then(|data| serde_json::from_slice(data.get(KEY)?).ok()).ok_or_else(|| {
            let why = format!("the snapshot of its values, Secret {namespace}/{name}, is gone; put those values in their Secret again");
            Failure(stalled!(SecretMissing, "{why}"))
        })?);
    }
    Ok(all)
}
