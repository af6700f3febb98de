//! The floor: a client that only applies.

use std::time::{Duration, Instant};

use axum::http::{Request, header::CONTENT_TYPE};
use futures::{StreamExt, TryStreamExt, stream};
use kube::Client;
use serde_json::Value;

/// More were no faster.
pub(crate) const IN_FLIGHT: usize = 64;

/// Where `object` is on its server.
pub(crate) fn path(object: &Value) -> String {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let root = if text("/apiVersion") == "v1" { "api" } else { "apis" };
    let namespace = match text("/metadata/namespace") {
        "" => String::new(),
        namespace => format!("/namespaces/{namespace}"),
    };
    format!(
        "/{root}/{}{namespace}/{}/{}",
        text("/apiVersion"),
        kube::api::ApiResource::from_gvk(&kube::api::GroupVersionKind::gvk("", "", text("/kind"))).plural,
        text("/metadata/name")
    )
}

/// Applies `objects` on the server, and gives how long that took. Encoding is not counted, and answers are not parsed.
pub(crate) async fn apply(client: &Client, objects: &[Value]) -> anyhow::Result<Duration> {
    apply_as(client, "bench", objects).await
}

/// Likewise, under the field manager `manager`.
pub(crate) async fn apply_as(client: &Client, manager: &str, objects: &[Value]) -> anyhow::Result<Duration> {
    let request = |object: &Value| {
        Request::patch(format!("{}?fieldManager={manager}&force=true&fieldValidation=Ignore", path(object)))
            .header(CONTENT_TYPE, "application/apply-patch+yaml")
            .body(object.to_string().into_bytes())
    };
    let (requests, begun) = (objects.iter().map(request).collect::<Result<Vec<_>, _>>()?, Instant::now());
    let answers =
        stream::iter(requests).map(|request| client.request_text(request)).buffer_unordered(IN_FLIGHT);
    answers.try_for_each(async |_| Ok(())).await?;
    Ok(begun.elapsed())
}

/// Deletes `object`, if it exists.
pub(crate) async fn delete(client: &Client, object: &Value) -> anyhow::Result<()> {
    match client.request_text(Request::delete(path(object)).body(Vec::new())?).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        deleted => Ok(deleted.map(drop)?),
    }
}
