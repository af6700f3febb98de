//! The dashboard: its files, and who may ask for them.

mod api;
mod cells;
mod grid;
mod rollouts;
mod token;

use std::{net::IpAddr, sync::Arc};

use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header, uri::Authority},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};

pub(crate) use self::{api::Dashboard, token::Token};

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("web/", $name)))),*] };
}

const FILES: [(&str, &str); 12] = files![
    "history.js",
    "names.js",
    "search.js",
    "index.html",
    "icon.svg",
    "style.css",
    "app.js",
    "actors.js",
    "detail.js",
    "dom.js",
    "grid.js",
    "rollouts.js"
];
const POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub(crate) fn routes(dashboard: Dashboard, token: Token) -> Router {
    let api = Router::new()
        .route("/api/fleet", get(api::fleet))
        .route("/api/why", get(api::why))
        .route("/api/history", get(api::history))
        .route("/api/actors", get(api::actors));
    let all = FILES.into_iter().fold(api, |all, (name, content)| {
        let (path, type_) = match name.rsplit('.').next() {
            Some("html") => ("", "text/html; charset=utf-8"),
            Some("css") => (name, "text/css; charset=utf-8"),
            Some("svg") => (name, "image/svg+xml"),
            _ => (name, "text/javascript; charset=utf-8"),
        };
        all.route(&format!("/{path}"), get(async move || ([(header::CONTENT_TYPE, type_)], content)))
    });
    all.layer(middleware::from_fn_with_state(token, guard)).with_state(Arc::new(dashboard))
}

async fn guard(State(token): State<Token>, request: Request, next: Next) -> Response {
    let mut response = match objection(request.headers(), request.uri().path()) {
        Some(why) => (StatusCode::FORBIDDEN, why).into_response(),
        None if token.admits(&request) => {
            ([(header::SET_COOKIE, token.cookie())], next.run(request).await).into_response()
        }
        None => (StatusCode::UNAUTHORIZED, "open the link that `sower ui` has printed, with its token\n")
            .into_response(),
    };
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// Another site's page can reach loopback: under its own name, by rebinding that, or by a plain request.
fn objection(headers: &HeaderMap, path: &str) -> Option<&'static str> {
    // The port is not checked, since a tunnel changes it.
    let is_local = |host: &str| {
        host.eq_ignore_ascii_case("localhost")
            || host.trim_matches(['[', ']']).parse().is_ok_and(|it: IpAddr| it.is_loopback())
    };
    let host = headers.get(header::HOST).and_then(|header| Authority::try_from(header.as_bytes()).ok());
    if !host.is_some_and(|authority| is_local(authority.host())) {
        return Some("the dashboard answers only as localhost or a loopback address\n");
    }
    let is_foreign =
        headers.get("sec-fetch-site").is_some_and(|header| header != "same-origin" && header != "none");
    (is_foreign && path != "/").then_some("the dashboard does not answer other sites' pages\n")
}
