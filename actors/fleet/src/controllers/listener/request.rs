//! Answers one request.

use std::{num::NonZero, sync::Arc, time::Duration};

use bytes::Bytes;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use sower_proto::{
    MetaExt,
    push::{Event, Identity, forwarded_certificate},
};

use super::{
    admit::{self, Contract, Refusal},
    agents::Agents,
    endpoint::Endpoint,
};
use crate::{hub::Hub, replica::LocalReplica};

/// For a handshake, for the head of a request, and for its body.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
const RATE: Quota = Quota::per_second(NonZero::new(20).unwrap()).allow_burst(NonZero::new(100).unwrap());

/// Who is at the other end of a connection.
pub(super) enum Peer {
    /// With the chain of the certificate whose key it has.
    Direct(Vec<CertificateDer<'static>>),
    Proxy,
    /// Anyone else, where only proxies are expected.
    NoProxy,
}

pub(super) struct Handler {
    hub: Arc<Hub>,
    replica: Arc<LocalReplica>,
    pub(super) endpoint: Arc<Endpoint>,
    rates: DefaultKeyedRateLimiter<String>,
    pub(super) agents: Agents,
}

impl Handler {
    pub(super) fn new(agents: Agents) -> Self {
        let Agents { hub, replica, endpoint, .. } = &agents;
        Self {
            hub: hub.clone(),
            replica: replica.clone(),
            endpoint: endpoint.clone(),
            rates: RateLimiter::keyed(RATE),
            agents,
        }
    }

    /// Whom the limits of a connection are charged to, if it has a good certificate.
    pub(super) fn holder(&self, peer: &Peer) -> Option<String> {
        let identity = self.identify(peer, &HeaderMap::new()).ok()?;
        self.hub.view(|index| admit::holder(&identity, index))
    }

    pub(super) async fn answer(&self, peer: &Peer, request: Request<Incoming>) -> Response<Full<Bytes>> {
        let Err((code, why)) = self.take(peer, request).await else { return Response::default() };
        tracing::debug!(code = code.as_u16(), why, "the listener refused a request");
        let mut response = Response::new(Full::from(format!("{why}\n")));
        *response.status_mut() = code;
        let (name, value) = match code {
            StatusCode::METHOD_NOT_ALLOWED => (header::ALLOW, "POST"),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => (header::RETRY_AFTER, "1"),
            _ => (header::CONTENT_TYPE, "text/plain"),
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }

    async fn take(&self, peer: &Peer, request: Request<Incoming>) -> Result<(), Refusal> {
        const STARTING: Refusal = (StatusCode::SERVICE_UNAVAILABLE, "the hub has not been read yet");
        const TOO_LARGE: Refusal = (StatusCode::PAYLOAD_TOO_LARGE, "the body may have 16384 bytes");
        let (hub, (head, body)) = (&self.hub, request.into_parts());
        let contract: Contract =
            hub.view(|index| admit::contract(head.uri.path(), index)).ok_or(STARTING)??;
        if body.size_hint().lower() > Event::LARGEST as u64 {
            return Err(TOO_LARGE);
        }
        if head.method != Method::POST {
            return Err((StatusCode::METHOD_NOT_ALLOWED, "events are posted"));
        }
        let identity = self.identify(peer, &head.headers).map_err(|why| (StatusCode::UNAUTHORIZED, why))?;
        let holder = hub.view(|index| admit::holder(&identity, index)).ok_or(STARTING)?;
        let is_within_rate = self.rates.check_key(&holder).is_ok();
        // Read even so, or the sender would lose its connection, and come back with a costly handshake.
        let body = match tokio::time::timeout(TIMEOUT, Limited::new(body, Event::LARGEST).collect()).await {
            _ if !is_within_rate => {
                return Err((StatusCode::TOO_MANY_REQUESTS, "this seed sends too many events"));
            }
            Ok(Ok(body)) => body.to_bytes(),
            Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(TOO_LARGE),
            Ok(Err(_)) => return Err((StatusCode::BAD_REQUEST, "the body cannot be read")),
            Err(_) => return Err((StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time")),
        };
        let event = Event::parse(&body).map_err(|why| (StatusCode::BAD_REQUEST, why))?;
        let verifies = self.endpoint.listen.verify_domain;
        let seed =
            hub.view(|index| admit::seed(contract, &identity, &event, verifies, index)).ok_or(STARTING)??;
        if !self.replica.serves(&seed.metadata) {
            return Err((StatusCode::MISDIRECTED_REQUEST, "another worker serves this seed"));
        }
        let seed = seed.metadata.name();
        tracing::debug!(seed, "an event was pushed");
        self.replica.push(seed, event).await.map_err(|error| {
            tracing::debug!(seed, "cannot pass an event on: {error:#}");
            (StatusCode::SERVICE_UNAVAILABLE, "the replica that serves this seed cannot be reached")
        })
    }

    fn identify(&self, peer: &Peer, headers: &HeaderMap) -> Result<Identity, &'static str> {
        let identity = match peer {
            Peer::NoProxy => return Err("events are taken only from the proxy"),
            Peer::Proxy => {
                let header =
                    headers.get("x-forwarded-client-cert").ok_or("a client certificate is needed")?;
                Identity::read(&forwarded_certificate(header.as_bytes())?)?
            }
            Peer::Direct(chain) => {
                let tls = self.endpoint.tls.lock().clone().ok_or("there is no authority")?;
                Identity::read(tls.verify(chain)?)?
            }
        };
        if identity.valid.contains(&Timestamp::now()) {
            Ok(identity)
        } else {
            Err("the certificate has expired, or is not valid yet")
        }
    }
}
