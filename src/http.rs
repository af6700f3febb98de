//! The service's HTTP routes.

use std::sync::Arc;

use axum::{Router, extract::State, http::StatusCode, routing::get};
use sower_fleet::Fleet;
use tokio::sync::watch;

/// `fleet` is `None` while the service starts and while it drains.
pub(crate) fn routes(fleet: watch::Receiver<Option<Fleet>>) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .with_state(Arc::new(fleet))
}

async fn ready(State(fleet): State<Arc<watch::Receiver<Option<Fleet>>>>) -> (StatusCode, &'static str) {
    match fleet.borrow().as_ref().map(Fleet::is_ready) {
        Some(true) => (StatusCode::OK, "ok\n"),
        Some(false) => (StatusCode::SERVICE_UNAVAILABLE, "the watches on the hub are not current\n"),
        None => (StatusCode::SERVICE_UNAVAILABLE, "starting or stopping\n"),
    }
}
