//! What is sent for a manifest. It differs from the manifest where server-side apply would not do what kubectl does.

use serde_json::Value;

use super::{Delivery, Watches};
use crate::{Failure, Kind, Manifest, inventory_entry::Entry, job, workload};

impl<W: Watches> Delivery<'_, W> {
    /// The body of an apply of `manifest`, which has the digest `content`.
    pub(super) async fn request_body(
        &self,
        kind: &Kind,
        entry: &Entry,
        manifest: &Manifest,
        content: &str,
    ) -> Result<Value, Failure> {
        let mut body = manifest.marked(self.cluster.label(), content);
        // The CRD is read each time, since this very release may have changed it.
        if entry.id.kind.is_custom() && (!body["status"].is_null() || has_null(&body)) {
            let version = self.cluster.crd_version(kind).await?;
            drop_nulls(&mut body, &version["schema"]["openAPIV3Schema"]);
            // The server would drop the status, after checking it against the schema.
            if version["subresources"]["status"].is_object() {
                body.as_object_mut().map(|fields| fields.remove("status"));
            }
        }
        if entry.plain_job {
            job::default_labels(&mut body, manifest);
        }
        workload::name_account(&entry.id.kind, &mut body);
        Ok(body)
    }
}

fn has_null(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_null),
        Value::Object(fields) => fields.values().any(|field| field.is_null() || has_null(field)),
        _ => false,
    }
}

/// Drops the null fields that `schema` does not allow. A create drops them too, but an apply is refused for them.
fn drop_nulls(value: &mut Value, schema: &Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| drop_nulls(item, &schema["items"])),
        Value::Object(fields) => fields.retain(|key, field| {
            let schema = schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]);
            drop_nulls(field, schema);
            !(field.is_null() && schema.is_object() && schema["nullable"] != true)
        }),
        _ => {}
    }
}
