//! A way to real API servers that sees each request, and injects faults.

use std::{
    collections::BTreeSet,
    future::pending,
    io,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::Request,
    http::{Method, StatusCode, Version, header, request::Parts},
    response::{IntoResponse, Response},
    serve::Listener,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use fastrand::Rng;
use futures::{StreamExt, stream};
use kube::Client;
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use sower::sandbox::{Cluster, User};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    time::{sleep, timeout},
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// That write, counted from now, is made. Neither it nor a later one is answered, and the test kills sower.
    KillAfter(usize),
    /// That write is made, and its answer breaks off.
    LoseAnswer(usize),
    /// The watches of this resource are held back.
    DelayWatch(&'static str),
    /// Watches drop events, and then say that they have expired.
    ExpireWatches,
    /// One request in four gets 409, 429, 500 or no answer.
    Refuse,
    /// Every request for a Lease gets 429, 500 or no answer, or is made and loses its answer. No other fault touches those.
    Leases,
}

impl Fault {
    pub(crate) const SORTS: usize = 6;

    pub(crate) fn sort(self) -> usize {
        match self {
            Self::KillAfter(_) => 0,
            Self::LoseAnswer(_) => 1,
            Self::DelayWatch(_) => 2,
            Self::ExpireWatches => 3,
            Self::Refuse => 4,
            Self::Leases => 5,
        }
    }
}

/// A write that sower has asked for.
#[derive(Clone, Debug)]
pub(crate) struct Write {
    /// The method and the path.
    pub(crate) what: String,
    pub(crate) traceparent: Option<String>,
}

struct State {
    fault: Option<Fault>,
    random: Rng,
    writes: Vec<Write>,
    /// When a write was last asked for or answered.
    busy_at: Instant,
    /// The writes since the fault was set.
    counted: usize,
    /// How often it has done harm.
    strikes: usize,
    /// The writes that have had their conflict, once [`Proxy::contend`] was called.
    contended: Option<BTreeSet<String>>,
}

enum Treatment {
    Pass,
    PassThenFreeze,
    PassThenBreak,
    Answer(StatusCode),
    /// Until the fault ends, or else until sower gives up.
    Ignore {
        for_good: bool,
    },
}

impl State {
    fn treat_lease(&mut self) -> Treatment {
        if self.fault != Some(Fault::Leases) {
            return Treatment::Pass;
        }
        self.strikes += 1;
        match self.random.u8(..4) {
            0 => Treatment::PassThenBreak,
            1 => Treatment::Answer(StatusCode::TOO_MANY_REQUESTS),
            2 => Treatment::Ignore { for_good: false },
            _ => Treatment::Answer(StatusCode::INTERNAL_SERVER_ERROR),
        }
    }

    fn treat(&mut self, is_write: bool) -> Treatment {
        self.counted += usize::from(is_write);
        match self.fault {
            Some(Fault::KillAfter(n)) if is_write && self.counted == n => Treatment::PassThenFreeze,
            Some(Fault::KillAfter(n)) if is_write && self.counted > n => Treatment::Ignore { for_good: true },
            Some(Fault::LoseAnswer(n)) if is_write && self.counted == n => Treatment::PassThenBreak,
            Some(Fault::Refuse) if self.random.u8(..4) == 0 => {
                self.strikes += 1;
                match self.random.u8(..5) {
                    0 if is_write => Treatment::Answer(StatusCode::CONFLICT),
                    1 if is_write => Treatment::PassThenBreak,
                    2 => Treatment::Answer(StatusCode::TOO_MANY_REQUESTS),
                    3 => Treatment::Ignore { for_good: self.random.u8(..8) == 0 },
                    _ => Treatment::Answer(StatusCode::INTERNAL_SERVER_ERROR),
                }
            }
            _ => Treatment::Pass,
        }
    }
}

/// One for any number of clusters. It ends with the test's runtime.
#[derive(Clone)]
pub(crate) struct Proxy(watch::Sender<State>);

impl Proxy {
    pub(crate) fn new(seed: u64) -> Self {
        let random = Rng::with_seed(seed);
        let ((fault, writes, counted, strikes, contended), busy_at) = (Default::default(), Instant::now());
        Self(watch::Sender::new(State { fault, random, writes, busy_at, counted, strikes, contended }))
    }

    /// A kubeconfig that leads to `cluster` through it, with all rights.
    pub(crate) async fn to(&self, cluster: &Cluster) -> String {
        self.admitting(cluster, |_| true).await
    }

    /// Likewise, as a cloud's front does: a request gets 401 unless `admits` takes its bearer token.
    pub(crate) async fn admitting(
        &self,
        cluster: &Cluster,
        admits: impl Fn(&str) -> bool + Clone + Send + Sync + 'static,
    ) -> String {
        self.serve(cluster, Router::new(), admits).await
    }

    /// Likewise, with `routes` in place of an aggregated API.
    pub(crate) async fn aggregating(&self, cluster: &Cluster, routes: Router) -> String {
        self.serve(cluster, routes, |_| true).await
    }

    async fn serve(
        &self,
        cluster: &Cluster,
        routes: Router,
        admits: impl Fn(&str) -> bool + Clone + Send + Sync + 'static,
    ) -> String {
        let (listener, certificate) = Tls::bind().await;
        let server = format!("https://{}", listener.local_addr().unwrap());
        let (proxy, client) = (self.clone(), cluster.client(User::Sower).unwrap());
        let routes = routes.fallback(async move |request: Request| {
            let bearer = request.headers().get(header::AUTHORIZATION).and_then(|it| it.to_str().ok());
            match admits(bearer.unwrap_or_default().trim_start_matches("Bearer ")) {
                true => proxy.handle(client, request).await,
                false => {
                    (StatusCode::UNAUTHORIZED, status(StatusCode::UNAUTHORIZED).to_string()).into_response()
                }
            }
        });
        tokio::spawn(axum::serve(listener, routes).into_future());
        let mut kubeconfig: Value = cluster.kubeconfig(User::Sower).parse().unwrap();
        kubeconfig["clusters"][0]["cluster"] =
            json!({"server": server, "certificate-authority-data": BASE64_STANDARD.encode(certificate)});
        kubeconfig.to_string()
    }

    pub(crate) fn begin(&self, fault: Fault) {
        self.0.send_modify(|state| (state.fault, state.counted, state.strikes) = (Some(fault), 0, 0));
    }

    /// From now on, the first try to create each object, and to write its status, gets a webhook's 409.
    pub(crate) fn contend(&self) {
        self.0.send_modify(|state| state.contended = Some(BTreeSet::new()));
    }

    /// Ends the fault, and gives whether it has done any harm.
    pub(crate) fn end(&self) -> bool {
        let mut has_struck = false;
        self.0.send_modify(|state| {
            let is_reached =
                matches!(state.fault, Some(Fault::KillAfter(n) | Fault::LoseAnswer(n)) if state.counted >= n);
            (has_struck, state.fault) = (is_reached || state.strikes > 0, None);
        });
        has_struck
    }

    /// Waits until the fault has done harm.
    pub(crate) async fn struck(&self) {
        self.until(|state| state.strikes > 0).await;
    }

    /// Waits until there has been no write for this long.
    pub(crate) async fn quiet(&self, time: Duration) {
        let mut left = time;
        while !left.is_zero() {
            sleep(left).await;
            left = time.saturating_sub(self.busy_at().elapsed());
        }
    }

    pub(crate) fn busy_at(&self) -> Instant {
        self.0.borrow().busy_at
    }

    /// The writes since this was last called.
    pub(crate) fn take_writes(&self) -> Vec<Write> {
        let mut writes = Vec::new();
        self.0.send_modify(|state| writes = std::mem::take(&mut state.writes));
        writes
    }

    async fn until(&self, holds: impl FnMut(&State) -> bool) {
        drop(self.0.subscribe().wait_for(holds).await);
    }

    fn strike(&self) {
        self.0.send_modify(|state| state.strikes += 1);
    }

    async fn handle(self, cluster: Client, request: Request) -> Response {
        let (mut head, body) = request.into_parts();
        let Ok(body) = axum::body::to_bytes(body, usize::MAX).await else { return broken() };
        let (path, is_write) = (head.uri.path().to_owned(), head.method != Method::GET);
        let is_watch = head.uri.query().is_some_and(|query| query.contains("watch=true"));
        let (is_lease, mut treatment) = (path.contains("/leases"), Treatment::Pass);
        if is_lease {
            self.0.send_modify(|state| treatment = state.treat_lease());
        } else {
            let traceparent = head.headers.get("traceparent").map(|it| it.to_str().unwrap().to_owned());
            let write = Write { what: format!("{} {path}", head.method), traceparent };
            self.0.send_modify(|state| {
                if is_write {
                    state.writes.push(write);
                    state.busy_at = Instant::now();
                }
                treatment = state.treat(is_write);
                let first_try = state.contended.as_mut().zip(contested(&head, &body));
                if first_try.is_some_and(|(tried, write)| tried.insert(write)) {
                    treatment = Treatment::Answer(StatusCode::CONFLICT);
                }
            });
        }
        match treatment {
            Treatment::Answer(code) => return (code, status(code).to_string()).into_response(),
            Treatment::Ignore { for_good: true } => return pending().await,
            Treatment::Ignore { for_good: false } => {
                self.until(|it| it.fault.is_none()).await;
                return broken();
            }
            _ => {}
        }
        head.version = Version::default();
        head.headers.remove(header::ACCEPT_ENCODING);
        let Ok(response) = cluster.send(Request::from_parts(head, body.into())).await else {
            return broken();
        };
        if is_write && !is_lease {
            self.0.send_modify(|state| state.busy_at = Instant::now());
        }
        match treatment {
            Treatment::PassThenFreeze => {
                self.strike();
                pending().await
            }
            Treatment::PassThenBreak => {
                self.strike();
                broken()
            }
            _ if is_watch && !is_lease && response.status().is_success() => {
                response.map(|body| self.watch(path, Body::new(body)))
            }
            _ => response.map(Body::new),
        }
    }

    /// Passes on the events of a watch on `path`, one line at a time.
    fn watch(self, path: String, events: Body) -> Body {
        let start = Some((self, path, events.into_data_stream(), Vec::new()));
        Body::from_stream(stream::unfold(start, async |state| {
            let (proxy, path, mut chunks, mut unsent) = state?;
            let end = loop {
                match unsent.iter().position(|byte| *byte == b'\n') {
                    Some(end) => break end,
                    None => unsent.extend_from_slice(&chunks.next().await?.ok()?),
                }
            };
            let line: Bytes = unsent.drain(..=end).collect();
            if proxy.lets_through(&path).await {
                return Some((io::Result::Ok(line), Some((proxy, path, chunks, unsent))));
            }
            Some((
                Ok(format!("{}\n", json!({"type": "ERROR", "object": status(StatusCode::GONE)})).into()),
                None,
            ))
        }))
    }

    /// Resolves when an event is due, with whether it passes or its watch expires.
    async fn lets_through(&self, path: &str) -> bool {
        let (mut fault, mut chance) = (None, 0);
        self.0.send_modify(|state| (fault, chance) = (state.fault, state.random.u64(..3000)));
        let ended = self.until(|it| it.fault.is_none());
        match fault {
            Some(Fault::DelayWatch(resource)) if path.rsplit('/').next() == Some(resource) => {
                self.strike();
                ended.await;
                true
            }
            Some(Fault::ExpireWatches) if chance < 1000 => {
                self.strike();
                let _ = timeout(Duration::from_millis(chance), ended).await;
                false
            }
            _ => true,
        }
    }
}

/// What tells a create, or a write of a status, from those of other objects.
fn contested(head: &Parts, body: &[u8]) -> Option<String> {
    if head.method != Method::POST {
        return (head.method == Method::PATCH && head.uri.path().ends_with("/status"))
            .then(|| head.uri.to_string());
    }
    let object: Value = serde_json::from_slice(body).ok()?;
    Some(format!("{} {}", head.uri, object["metadata"]["name"].as_str()?))
}

fn status(code: StatusCode) -> Value {
    let reason = match code {
        StatusCode::CONFLICT => "Conflict",
        StatusCode::GONE => "Expired",
        StatusCode::TOO_MANY_REQUESTS => "TooManyRequests",
        _ => "InternalError",
    };
    let mut status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code.as_u16(), "reason": reason, "message": "an injected fault"});
    // No event follows this conflict, so it comes as a webhook's, with all that a true one has.
    if code == StatusCode::CONFLICT {
        status["message"] =
            r#"admission webhook "faults.example" denied the request: an injected fault"#.into();
        status["details"] = json!({"kind": "objects", "name": "any"});
    }
    status
}

fn broken() -> Response {
    Body::from_stream(stream::iter([Err::<Bytes, _>(io::Error::other("an injected fault"))])).into_response()
}

/// A seed's kubeconfig must name an `https` server.
struct Tls(TcpListener, TlsAcceptor);

impl Tls {
    /// Also gives its certificate.
    async fn bind() -> (Self, String) {
        let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into());
        let config =
            rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let mut config = config.with_single_cert(vec![own.cert.der().clone()], key).unwrap();
        config.alpn_protocols = vec![b"h2".to_vec()];
        (Self(TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(config).into()), own.cert.pem())
    }
}

impl Listener for Tls {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, address) = Listener::accept(&mut self.0).await;
            let _ = stream.set_nodelay(true);
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
