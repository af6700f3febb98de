//! An object that is still JSON, so that kube's watcher is compiled once and not for each kind.

use std::borrow::Cow;

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use kube::{
    Api, Client, Resource,
    api::ObjectMeta,
    core::DynamicResourceScope,
    runtime::watcher::{self, Event},
};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::value::RawValue;

#[derive(Clone, Debug)]
pub(crate) struct Raw {
    /// Only its name, namespace and version.
    pub(crate) metadata: ObjectMeta,
    pub(crate) json: Box<RawValue>,
}

pub(crate) type Events = BoxStream<'static, watcher::Result<Event<Raw>>>;

/// What one watch reads.
#[derive(Clone)]
pub(crate) struct Collection {
    pub(crate) client: Client,
    pub(crate) path: String,
    pub(crate) is_metadata_only: bool,
    pub(crate) config: watcher::Config,
}

impl Collection {
    pub(crate) fn events(&self) -> Events {
        if self.is_metadata_only { self.watch::<true>() } else { self.watch::<false>() }
    }

    fn watch<const IS_METADATA_ONLY: bool>(&self) -> Events {
        let api = Api::<Item<IS_METADATA_ONLY>>::all_with(self.client.clone(), &self.path);
        let unwrap = |event| match event {
            Event::Init => Event::Init,
            Event::InitApply(Item(raw)) => Event::InitApply(raw),
            Event::InitDone => Event::InitDone,
            Event::Apply(Item(raw)) => Event::Apply(raw),
            Event::Delete(Item(raw)) => Event::Delete(raw),
        };
        watcher::watcher(api, self.config.clone()).map_ok(unwrap).boxed()
    }
}

/// kube learns from the type whether to ask for metadata only.
#[derive(Clone, Debug)]
struct Item<const IS_METADATA_ONLY: bool>(Raw);

impl<'de, const IS_METADATA_ONLY: bool> Deserialize<'de> for Item<IS_METADATA_ONLY> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity {
            name: Option<String>,
            namespace: Option<String>,
            resource_version: Option<String>,
        }
        #[derive(Deserialize)]
        struct Object {
            metadata: Identity,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Object { metadata: Identity { name, namespace, resource_version } } =
            serde_json::from_str(json.get()).map_err(D::Error::custom)?;
        Ok(Self(Raw {
            metadata: ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() },
            json,
        }))
    }
}

/// It is known by the path of its collection alone.
impl<const IS_METADATA_ONLY: bool> Resource for Item<IS_METADATA_ONLY> {
    type DynamicType = String;
    type Scope = DynamicResourceScope;

    fn kind(_: &String) -> Cow<'_, str> {
        Cow::default()
    }

    fn group(_: &String) -> Cow<'_, str> {
        Cow::default()
    }

    fn version(_: &String) -> Cow<'_, str> {
        Cow::default()
    }

    fn plural(_: &String) -> Cow<'_, str> {
        Cow::default()
    }

    fn url_path(path: &String, _: Option<&str>) -> String {
        path.clone()
    }

    fn metadata_api() -> bool {
        IS_METADATA_ONLY
    }

    fn meta(&self) -> &ObjectMeta {
        &self.0.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.0.metadata
    }
}
