//! Takes over an object that kubectl or another tool has applied. A field that such a tool still owned could never be
//! removed by a commit.

use kube::{
    Api,
    api::{DynamicObject, Patch, PatchParams},
};
use serde_json::{Value, json};
use sower_deliver::{inherit, is_outdated};
use sower_proto::ObjectMeta;

/// The field manager of what a Repository's `sync` applies.
pub const MANAGER: &str = "sower-sync";

/// Asks by a dry run whether the hub would take `body` in place of its object `name`. An apply would be judged together
/// with the fields that are about to go.
pub(super) async fn try_out(api: &Api<DynamicObject>, name: &str, body: &Value) -> kube::Result<()> {
    let put = |path| json!({"op": "add", "path": path, "value": body.pointer(path).unwrap_or(&json!({}))});
    let patch =
        serde_json::from_value(json!(["/spec", "/metadata/labels", "/metadata/annotations"].map(put)));
    let patch = Patch::<()>::Json(patch.map_err(kube::Error::SerdeError)?);
    api.patch_metadata(name, &PatchParams::default().dry_run().validation_strict(), &patch).await.map(drop)
}

/// Makes such tools' fields sower's own.
pub(super) async fn take_over(api: &Api<DynamicObject>, name: &str, api_version: &str) -> kube::Result<()> {
    loop {
        let Some(live) = api.get_metadata_opt(name).await? else { return Ok(()) };
        let ObjectMeta { managed_fields, resource_version, .. } = live.metadata;
        let claims = inherit(&managed_fields.unwrap_or_default(), MANAGER, api_version);
        let patch = json!({"metadata": {"managedFields": claims, "resourceVersion": resource_version}});
        match api.patch_metadata(name, &PatchParams::default(), &Patch::Merge(patch)).await {
            Err(error) if is_outdated(&error) => {}
            patched => return patched.map(drop),
        }
    }
}
