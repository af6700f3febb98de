//! Live reads, for decisions that the cache is not good enough for.

use std::convert::identity;

use anyhow::Context;
use k8s_openapi::{api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::ListMeta};
use kube::{
    Api, Resource,
    api::{ApiResource, GetParams, ListParams},
};
use serde::Deserialize;
use serde_json::value::RawValue;
use sower_deliver::fetch::SecretData;
use sower_plan::{Entry, Query, Store};
use sower_runtime::Decoded;

use super::{
    client::{Hub, path},
    error::failure,
};
use crate::{
    cache::{HubKind, Update},
    entry::{Kind, entry, key},
};

impl Hub {
    /// The object as it is now, or `None` if there is none.
    pub(crate) async fn get<K: Kind>(&self, name: &str) -> anyhow::Result<Option<Entry<K>>> {
        let found = self.get_json(&ApiResource::erase::<K>(&()), name).await?;
        Ok(found
            .map(|json| serde_json::from_str(&json))
            .transpose()?
            .map(|object| entry::<K, _>(object, identity)))
    }

    async fn get_json(&self, kind: &ApiResource, name: &str) -> anyhow::Result<Option<String>> {
        match self.client.request_text(path(kind, None).get(name, &GetParams::default())?).await {
            Ok(json) => Ok(Some(json)),
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(None),
            Err(error) => Err(failure(&error).context(format!("cannot read {} {name}", kind.kind))),
        }
    }

    /// The data of a Secret in sower's namespace, or `None` if there is none.
    pub(crate) async fn secret_data(&self, name: &str) -> anyhow::Result<Option<SecretData>> {
        let found = Api::<Secret>::namespaced(self.client.clone(), &self.namespace).get_opt(name).await;
        let found = found.map_err(|error| {
            failure(&error).context(format!("cannot read Secret {}/{name}", self.namespace))
        })?;
        Ok(found.map(|secret| secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect()))
    }

    /// The objects that match the field selector `fields`, as they are now.
    pub(crate) async fn list<K: Kind>(&self, fields: &str) -> anyhow::Result<Store<K>> {
        let mut all = Store::new();
        let add = &mut |json: &str| {
            let object: Decoded<K> = serde_json::from_str(json)?;
            all.insert(key(object.meta()), entry(object, identity));
            Ok(())
        };
        self.list_json(&ApiResource::erase::<K>(&()), ListParams::default().fields(fields), add).await?;
        Ok(all)
    }

    /// Lists what `queries` ask for, one after the other.
    pub(crate) async fn answer(&self, queries: &[Query], params: ListParams) -> anyhow::Result<Vec<Update>> {
        let mut found = Vec::new();
        for query in queries {
            let kind = self.cache.kind(&query.kind).or_else(|| HubKind::named(&query.kind));
            let kind = kind.with_context(|| format!("sower does not know the kind {}", query.kind))?;
            let params =
                params.clone().fields(&selector(query)).labels(&kind.labels("")).limit(kind.page_size);
            let add = &mut |json: &str| kind.decode(json).map(|update| found.push(update));
            self.list_json(&kind.resource, params, add).await?;
        }
        Ok(found)
    }

    /// Lists `kind` page by page, and gives `each` object's JSON.
    pub(crate) async fn list_json(
        &self,
        kind: &ApiResource,
        mut params: ListParams,
        each: &mut (dyn FnMut(&str) -> serde_json::Result<()> + Send),
    ) -> anyhow::Result<()> {
        #[derive(Deserialize)]
        struct Page<'a> {
            metadata: ListMeta,
            #[serde(borrow)]
            items: Vec<&'a RawValue>,
        }
        // The watch cache has no pages, and with a limit kube would not ask for it.
        params.limit = params.resource_version.is_none().then(|| params.limit.unwrap_or(500));
        loop {
            let json = self.client.request_text(path(kind, None).list(&params)?).await;
            let json =
                json.map_err(|error| failure(&error).context(format!("cannot list {}", kind.plural)))?;
            let page: Page<'_> = serde_json::from_str(&json)?;
            page.items.iter().try_for_each(|item| each(item.get()))?;
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(());
            }
        }
    }
}

/// The field selector for `query`. Its values are users' text.
fn selector(query: &Query) -> String {
    let escape = |value: &str| value.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
    let fields = query.fields.iter().map(|(field, value)| format!("{field}={}", escape(value)));
    fields.collect::<Vec<_>>().join(",")
}
