//! The service's HTTP routes.

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header},
    routing::get,
};
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};
use sower_fleet::Fleet;
use tokio::sync::watch;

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
        .with_state(Arc::new(fleet))
}

async fn ready(State(fleet): Serving) -> (StatusCode, String) {
    match fleet.borrow().as_ref().map_or(Err("starting or stopping"), Fleet::check) {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(why) => (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")),
    }
}
