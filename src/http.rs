//! The service's HTTP routes.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    body::Body,
    extract::{Path, State},
    http::{HeaderMap, StatusCode, header},
    routing::{get, post},
};
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};
use sower_fleet::Fleet;
use tokio::{
    sync::{Semaphore, watch},
    time::timeout,
};

type Serving = State<Arc<watch::Receiver<Option<Fleet>>>>;

/// `fleet` is `None` while the service starts and while it drains.
pub(crate) fn routes(fleet: watch::Receiver<Option<Fleet>>, registry: Registry) -> Router {
    let metrics = async move || {
        let text = TextEncoder::new().encode_to_string(&registry.gather());
        text.map(|text| ([(header::CONTENT_TYPE, TEXT_FORMAT)], text))
            .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .route("/webhooks/{repository}", post(webhook))
        .with_state(Arc::new(fleet))
}

/// A body is held whole before its signature can be checked. So its size, its time and their number are limited.
async fn webhook(
    State(fleet): Serving,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> (StatusCode, &'static str) {
    static AT_ONCE: Semaphore = Semaphore::const_new(32);
    let Ok(_permit) = AT_ONCE.try_acquire() else {
        return (StatusCode::TOO_MANY_REQUESTS, "too many at once\n");
    };
    let Ok(Ok(body)) = timeout(Duration::from_secs(10), axum::body::to_bytes(body, 5 << 20)).await else {
        return (StatusCode::PAYLOAD_TOO_LARGE, "a body may have 5 MiB, and take 10 s\n");
    };
    let Some(fleet) = fleet.borrow().clone() else {
        return (StatusCode::SERVICE_UNAVAILABLE, "starting or stopping\n");
    };
    fleet.webhook(&name, &headers, &body).await
}

async fn ready(State(fleet): Serving) -> (StatusCode, String) {
    match fleet.borrow().as_ref().map_or(Err("starting or stopping"), Fleet::check) {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(why) => (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")),
    }
}
