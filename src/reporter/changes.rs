//! One watch of the reporter, and the events that come of it.

use std::{collections::HashMap, fmt::Debug};

use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta, PartialObjectMeta},
    core::DynamicResourceScope,
    runtime::watcher::Config,
};
use serde::de::DeserializeOwned;
use sower_proto::{
    MetaExt, WatchedField, digest, names,
    push::{Event, ObjectName, Subject},
};
use sower_runtime::{Change, Decoded, Feed, Scope, Watch};

use super::Outbox;

/// Dropping it ends the watch.
pub(super) struct Changes {
    _watch: Watch,
    _feed: Feed<Seen>,
}

enum Seen {
    /// With a text that changes when what matters of it does.
    Object(ObjectName, Option<String>),
    Gone(ObjectName),
    Listed,
    Failed(String),
}

impl Changes {
    pub(super) async fn watch(
        scope: &Scope,
        client: &Client,
        subject: &Subject,
        resource: &ApiResource,
        outbox: Outbox,
    ) -> anyhow::Result<Self> {
        let kind = GroupVersionKind::gvk(&resource.group, &resource.version, &resource.kind);
        let manager = subject.manager.clone().unwrap_or_else(|| names::MANAGER.to_owned());
        let (mut known, mut is_listed, is_delivered) = (HashMap::new(), false, subject.field.is_none());
        let observe = move |seen| {
            let changed = match seen {
                Seen::Object(name, state) => {
                    (known.insert(name.clone(), state.clone()) != Some(state)).then_some(name)
                }
                Seen::Gone(name) => known.remove(&name).map(|_| name),
                Seen::Listed => {
                    // What was deleted before the first list is in no list.
                    if is_delivered && !std::mem::replace(&mut is_listed, true) {
                        outbox.post(&manager, Event::everything());
                    }
                    None
                }
                Seen::Failed(error) => {
                    return tracing::warn!(kind.kind, error, "a watch broke; it lists again");
                }
            };
            if let Some(watched) = changed.filter(|_| is_listed || !is_delivered) {
                outbox.post(&manager, Event { owner: None, watched, kind: kind.clone() });
            }
        };
        let feed = scope.feed(observe).await?;
        let watch = match subject.field {
            // Only metadata, so that no Secret's data ever reaches the reporter.
            None => start::<PartialObjectMeta<DynamicObject>>(&feed, client, subject, resource, |_| None),
            Some(field) => {
                start(&feed, client, subject, resource, move |object: &DynamicObject| match field {
                    WatchedField::Spec => object.data.get("spec").map(|spec| digest(&(object.uid(), spec))),
                    WatchedField::Status => Some(digest(&(object.uid(), &object.data["status"]))),
                })
            }
        };
        Ok(Self { _watch: watch, _feed: feed })
    }
}

/// Where `state` gives nothing, every change counts.
fn start<K>(
    feed: &Feed<Seen>,
    client: &Client,
    subject: &Subject,
    resource: &ApiResource,
    state: impl Fn(&K) -> Option<String> + Send + 'static,
) -> Watch
where
    K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + 'static,
{
    let api: Api<Decoded<K>> = match &subject.namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
        None => Api::all_with(client.clone(), resource),
    };
    let labels: Vec<_> = subject.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let mut config = Config::default().labels(&labels.join(","));
    config.field_selector = subject.name.as_ref().map(|name| format!("metadata.name={name}"));
    let name = |metadata: &ObjectMeta| ObjectName {
        namespace: metadata.namespace.clone().unwrap_or_default(),
        name: metadata.name().to_owned(),
    };
    feed.watch(api, config, move |change| match change {
        Change::Applied(object) => Seen::Object(
            name(object.meta()),
            object.0.as_ref().ok().and_then(&state).or(object.resource_version()),
        ),
        Change::Deleted(metadata) => Seen::Gone(name(&metadata)),
        Change::Synced => Seen::Listed,
        Change::Failed(error) => Seen::Failed(error.to_string()),
    })
}
