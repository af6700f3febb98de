//! The service's HTTP routes.

use std::{fmt::Write, sync::Arc};

use axum::{Router, extract::State, http::StatusCode, routing::get};
use sower_fleet::Fleet;
use tokio::sync::watch;

type Serving = State<Arc<watch::Receiver<Option<Fleet>>>>;

/// `fleet` is `None` while the service starts and while it drains.
pub(crate) fn routes(fleet: watch::Receiver<Option<Fleet>>) -> Router {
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

async fn metrics(State(fleet): Serving) -> String {
    let (Some(fleet), mut text) = (fleet.borrow().clone(), String::new()) else { return String::new() };
    let mesh = fleet.mesh().stats();
    for (name, value) in [
        ("shards", fleet.membership().shards() as u64),
        ("seeds", fleet.seeds().count() as u64),
        ("mesh_peers", mesh.connected as u64),
        ("mesh_dropped_messages_total", mesh.dropped),
        ("mesh_refused_connections_total", mesh.refused),
    ] {
        let type_ = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(text, "# TYPE sower_{name} {type_}\nsower_{name} {value}");
    }
    text
}
