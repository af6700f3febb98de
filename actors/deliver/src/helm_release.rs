//! Helm's own account of a release: one Secret for each version of it.

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api, ResourceExt,
    api::{ListParams, ObjectMeta, PostParams},
};
use serde::Deserialize;
use serde_json::{Value, json};
use sower_proto::{names, stalled};

use crate::{
    Cluster, Failure, Manifest, ObjectId, Owner, failure::without_values, gzip, hook::Hook,
    inventory_entry::Entry, limits, object::SECRET, record::Objects, render::ChartRelease, yaml,
};

pub(crate) const MANAGER: &str = "helm";
pub(crate) const NAME_ANNOTATION: &str = "meta.helm.sh/release-name";
pub(crate) const NAMESPACE_ANNOTATION: &str = "meta.helm.sh/release-namespace";
pub(crate) const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// On a version that sower has written: the attempt of the record that it was made from.
const FROM_ANNOTATION: &str = "sower.dev/ejected-from";
const KEY: &str = "release";

/// The namespace and the name of the release that an object says it is of.
pub(crate) fn release_of(object: &ObjectMeta) -> Option<(&str, &str)> {
    names::annotation(object, NAMESPACE_ANNOTATION).zip(names::annotation(object, NAME_ANNOTATION))
}

/// The versions of one release, the newest last.
pub(crate) struct History {
    api: Api<Secret>,
    versions: Vec<(u64, ObjectMeta)>,
}

fn status(version: &ObjectMeta) -> &str {
    version.labels.as_ref().and_then(|labels| labels.get("status")).map_or("", String::as_str)
}

fn id(version: &ObjectMeta) -> ObjectId {
    let [namespace, name] = [&version.namespace, &version.name].map(|it| it.as_deref().unwrap_or_default());
    ObjectId::new(SECRET, namespace, name)
}

fn failed(verb: &str) -> impl Fn(kube::Error) -> Failure {
    move |error| Failure::request(&format!("{verb} the Helm release"), &without_values(error))
}

impl History {
    pub(crate) async fn read(cluster: &Cluster, namespace: &str, name: &str) -> Result<Self, Failure> {
        let (api, mut versions) = (Api::<Secret>::namespaced(cluster.client.clone(), namespace), Vec::new());
        // They may come from an annotation, and go into a URL and a selector.
        if names::is_dns_label(namespace) && names::is_name(name) {
            let own = ListParams::default()
                .labels(&format!("owner=helm,name={name}"))
                .fields("type=helm.sh/release.v1");
            let listed = api.list_metadata(&own).await.map_err(failed("list"))?.into_iter();
            versions.extend(
                listed.filter_map(|object| {
                    Some((object.labels().get("version")?.parse().ok()?, object.metadata))
                }),
            );
            versions.sort_by_key(|it| it.0);
        }
        Ok(Self { api, versions })
    }

    /// The Secret and the status of the newest version, unless that is uninstalled.
    pub(crate) fn newest(&self) -> Option<(ObjectId, &str)> {
        self.versions
            .last()
            .map(|version| (id(&version.1), status(&version.1)))
            .filter(|newest| newest.1 != "uninstalled")
    }

    /// That of the newest version.
    pub(crate) fn number(&self) -> u64 {
        self.versions.last().map_or(0, |it| it.0)
    }

    /// Its Secrets, as objects to prune.
    pub(crate) fn entries(&self) -> impl Iterator<Item = Entry> {
        self.versions.iter().map(|(_, metadata)| Entry {
            id: id(metadata),
            version: "v1".into(),
            uid: metadata.uid.clone(),
            ..Entry::default()
        })
    }

    /// The objects of the newest version, and of the deployed one if the newest has failed.
    pub(crate) async fn manifests(&self) -> Result<Vec<Manifest>, Failure> {
        #[derive(Deserialize)]
        struct Stored {
            #[serde(default)]
            manifest: String,
        }
        let deployed = self.versions.iter().rev().skip(1).find(|version| status(&version.1) == "deployed");
        let mut manifests = Vec::new();
        for id in self.versions.last().into_iter().chain(deployed).map(|version| id(&version.1)) {
            let secret = self.api.get(&id.name).await.map_err(failed("read"))?;
            let read = || {
                let packed = BASE64_STANDARD.decode(&secret.data.as_ref()?.get(KEY)?.0).ok()?;
                let Stored { manifest } =
                    serde_json::from_slice(&gzip::unpack(&packed, limits::UNPACKED_RECORD).ok()?).ok()?;
                yaml::objects(&manifest)
                    .ok()?
                    .into_iter()
                    .map(|object| Manifest::new(object).ok())
                    .collect::<Option<Vec<_>>>()
            };
            let damaged =
                || Failure(stalled!(AdoptionRefused, "the Helm release in {id} cannot be read; delete it"));
            manifests.extend(read().ok_or_else(damaged)?);
        }
        Ok(manifests)
    }

    /// The next version, as helm would have written it after installing `objects`. `None` if one has been made of the
    /// record's `attempt` already. It has at least the record's `number`.
    pub(crate) fn next(
        &self,
        owner: &Owner,
        (attempt, number): (&str, u64),
        chart: &ChartRelease,
        objects: &Objects,
    ) -> Result<Option<Secret>, Failure> {
        if self.versions.iter().any(|version| names::annotation(&version.1, FROM_ANNOTATION) == Some(attempt))
        {
            return Ok(None);
        }
        let (version, now) = (number.max(self.number() + 1), Timestamp::now());
        let text = |manifest: &Manifest| format!("{:#}\n", manifest.json());
        let hook = |manifest: &Manifest| {
            let (id, Hook { events, policies, .. }) = (manifest.id(), Hook::new(Entry::default(), manifest));
            json!({"name": id.name, "kind": id.kind.kind, "path": "sower", "manifest": text(manifest), "events": events, "weight": crate::hook::weight(manifest), "delete_policies": policies})
        };
        let release = json!({
            "name": owner.name,
            "namespace": owner.namespace,
            "version": version,
            "info": {"first_deployed": now, "last_deployed": now, "status": "deployed", "description": "Ejected from sower"},
            "chart": chart.chart,
            "config": chart.config,
            "manifest": objects.manifests.iter().map(|manifest| "---\n".to_owned() + &text(manifest)).collect::<String>(),
            "hooks": objects.hooks.iter().map(hook).collect::<Value>(),
            "apply_method": "ssa",
        });
        let data = BASE64_STANDARD.encode(gzip::pack(release.to_string().as_bytes()));
        limits::HELM_RELEASE.check(data.len())?;
        let labels = [
            ("owner", "helm"),
            ("name", &owner.name),
            ("status", "deployed"),
            ("version", &version.to_string()),
        ];
        Ok(Some(Secret {
            metadata: ObjectMeta {
                name: Some(format!("sh.helm.release.v1.{}.v{version}", owner.name)),
                labels: Some(labels.map(|(key, value)| (key.to_owned(), value.to_owned())).into()),
                annotations: Some([(FROM_ANNOTATION.to_owned(), attempt.to_owned())].into()),
                ..ObjectMeta::default()
            },
            type_: Some("helm.sh/release.v1".to_owned()),
            data: Some([(KEY.to_owned(), ByteString(data.into()))].into()),
            ..Secret::default()
        }))
    }

    pub(crate) async fn add(&self, version: &Secret) -> Result<(), Failure> {
        let params = PostParams { field_manager: Some(MANAGER.to_owned()), ..PostParams::default() };
        self.api.create(&params, version).await.map(drop).map_err(failed("write"))
    }
}
