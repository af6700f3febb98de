//! What helm sees of a seed: a read-only server on loopback, for the length of one run.
//!
//! So helm holds no credentials, its capabilities are exactly those that the render is filed under, and
//! sower learns whether the chart looked anything up.

use std::{collections::BTreeSet, convert::Infallible, io, net::Ipv4Addr, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::Full;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use kube::Client;
use parking_lot::Mutex;
use serde_json::{Value, json};
use sower_proto::reconciling;
use tokio::{net::TcpListener, task::JoinSet};

use super::lookup::{Shown, View};
use crate::{Capabilities, Failure, failure::status};

const LOOKUP_DEADLINE: Duration = Duration::from_secs(10);
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

#[derive(Clone)]
pub(super) struct LookupProxy(Arc<Inner>);

struct Inner {
    /// Without it, every lookup finds nothing.
    seed: Option<(Client, View)>,
    /// What the seed serves now.
    served: Capabilities,
    state: Mutex<State>,
}

struct State {
    capabilities: Capabilities,
    asked: bool,
    shown: Shown,
    failure: Option<Failure>,
}

impl LookupProxy {
    pub(super) fn new(capabilities: &Capabilities, seed: Option<(Client, View)>) -> Self {
        let state = State {
            capabilities: capabilities.clone(),
            asked: false,
            shown: Shown::default(),
            failure: None,
        };
        Self(Arc::new(Inner { seed, served: capabilities.clone(), state: Mutex::new(state) }))
    }

    /// One for another render, whose view is this one's after `change`.
    pub(super) fn again(&self, change: impl FnOnce(&mut View)) -> Self {
        let mut seed = self.0.seed.clone();
        if let Some((_, view)) = &mut seed {
            change(view);
        }
        Self::new(&self.0.served, seed)
    }

    /// Whether the chart has called `lookup`.
    pub(super) fn was_asked(&self) -> bool {
        self.0.state.lock().asked
    }

    /// What it has found that way.
    pub(super) fn shown(&self) -> Shown {
        self.0.state.lock().shown.clone()
    }

    /// A request that the seed did not answer.
    pub(super) fn failure(&self) -> Option<Failure> {
        self.0.state.lock().failure.clone()
    }

    /// Shows helm what the seed serves, and `apis`, each an `apiVersion` and a kind. Gives whether they add anything.
    pub(super) fn assume(&self, apis: &BTreeSet<(String, String)>) -> bool {
        let mut shown = self.0.served.clone();
        // helm leaves a CRD that is there as it is, whichever versions it has.
        for (api_version, kind) in
            apis.iter().filter(|(api_version, kind)| !self.0.served.has_kind(api_version, kind))
        {
            shown.assume_kind(api_version, kind);
        }
        let is_changed = !apis.is_empty() && shown.groups != self.0.served.groups;
        self.0.state.lock().capabilities = shown;
        is_changed
    }

    /// Shows helm a kind that the cluster does not serve yet, which it would otherwise refuse to print.
    pub(super) fn assume_kind(&self, api_version: &str, kind: &str) {
        self.0.state.lock().capabilities.assume_kind(api_version, kind);
    }

    /// Serves until the set is dropped. The address has a secret path, since anyone can reach loopback.
    pub(super) async fn open(&self) -> io::Result<(String, JoinSet<()>)> {
        let prefix = format!("/{}", crate::random_hex(16)?);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, lookup_proxy) = (format!("http://{}{prefix}", listener.local_addr()?), self.clone());
        let mut server = JoinSet::new();
        server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (lookup_proxy, prefix) = (lookup_proxy.clone(), prefix.clone());
                let service = service_fn(move |request| {
                    let (lookup_proxy, path) = (lookup_proxy.clone(), path_below(&request, &prefix));
                    async move { Ok::<_, Infallible>(lookup_proxy.answer(path).await) }
                });
                connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        Ok((address, server))
    }

    async fn answer(&self, path_and_query: Option<String>) -> Response<Full<Bytes>> {
        let Some(target) = path_and_query else { return refusal(StatusCode::FORBIDDEN) };
        let path = target.split('?').next().unwrap_or_default();
        {
            let mut state = self.0.state.lock();
            let known = &state.capabilities;
            match *path.split('/').skip(1).collect::<Vec<_>>() {
                ["version"] => return respond(StatusCode::OK, "application/json", &known.about),
                ["api"] => return respond(StatusCode::OK, AGGREGATED, &known.core),
                ["apis"] => return respond(StatusCode::OK, AGGREGATED, &known.groups),
                // A lookup begins by asking for its group. helm's other reads only check who owns what.
                ["api", _] | ["apis", _, _] => state.asked = true,
                ["api" | "apis", ..] if state.asked => {}
                _ => return refusal(StatusCode::NOT_FOUND),
            }
        }
        let (Some((seed, view)), Ok(request)) = (&self.0.seed, Request::get(&target).body(Vec::new())) else {
            return refusal(StatusCode::NOT_FOUND);
        };
        // The chart may have made the name or the namespace from a Secret.
        let withholds = view.has_secrets || !self.0.state.lock().shown.secrets.is_empty();
        let what = if withholds { resource_of(path) } else { path };
        let failure = match tokio::time::timeout(LOOKUP_DEADLINE, seed.request::<Value>(request)).await {
            Ok(Ok(found)) => {
                let shown = view.show(found, &mut self.0.state.lock().shown);
                return shown.map_or_else(
                    || refusal(StatusCode::NOT_FOUND),
                    |body| respond(StatusCode::OK, "application/json", &body),
                );
            }
            Ok(Err(error)) if status(&error).is_some_and(|status| status.code == 404) => {
                return refusal(StatusCode::NOT_FOUND);
            }
            Ok(Err(mut error)) => {
                if let kube::Error::Api(status) = &mut error
                    && withholds
                {
                    status.message.clone_from(&status.reason);
                }
                Failure::request(&format!("look up {what}"), &error)
            }
            Err(_) => Failure(reconciling!(RequestFailed, "cannot look up {what}: no answer in time")),
        };
        self.0.state.lock().failure.get_or_insert(failure);
        refusal(StatusCode::BAD_GATEWAY)
    }
}

/// Such as `secrets`.
fn resource_of(path: &str) -> &str {
    let parts: Vec<_> = path.split('/').skip(if path.starts_with("/apis/") { 4 } else { 3 }).collect();
    match *parts {
        ["namespaces", _, resource, ..] | [resource, ..] => resource,
        [] => "an API",
    }
}

/// What a GET below `prefix` asks for.
fn path_below<B>(request: &Request<B>, prefix: &str) -> Option<String> {
    let target = request.uri().path_and_query()?.as_str().strip_prefix(prefix)?;
    (request.method() == Method::GET && target.starts_with('/')).then(|| target.to_owned())
}

fn refusal(code: StatusCode) -> Response<Full<Bytes>> {
    let reason = code.canonical_reason().unwrap_or_default().replace(' ', "");
    let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": reason, "code": code.as_u16()});
    respond(code, "application/json", &status)
}

fn respond(code: StatusCode, content_type: &'static str, body: &Value) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::from(body.to_string()));
    *response.status_mut() = code;
    response.headers_mut().insert(CONTENT_TYPE, http::HeaderValue::from_static(content_type));
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_read_under_the_secret_path_gets_through() {
        let below =
            |method, uri| path_below(&Request::builder().method(method).uri(uri).body(()).unwrap(), "/s");
        assert_eq!(below("GET", "/s/api/v1?a=b").as_deref(), Some("/api/v1?a=b"));
        assert_eq!(
            [below("DELETE", "/s/api/v1"), below("GET", "/api/v1"), below("GET", "/sx/api")],
            [None, None, None]
        );
    }
}
