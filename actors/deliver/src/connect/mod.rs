//! Connections to API servers.

mod allowed;
mod credential;
mod deadline;
mod exec;
mod identity;
mod kubeconfig;
mod observe;
mod proxy;

use std::{sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::{
    client::legacy,
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{Body, ClientBuilder, ConfigExt, retry::RetryPolicy},
};
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use tower::{BoxError, ServiceBuilder, filter::AsyncFilterLayer, retry::RetryLayer};

pub(crate) use self::kubeconfig::certificates;
pub use self::{
    allowed::Allowed,
    deadline::Guard,
    kubeconfig::KubeContext,
    proxy::{Proxy, dial},
};
use self::{
    credential::Credential,
    deadline::DeadlineLayer,
    identity::Identity,
    kubeconfig::{Route, seed_config},
    observe::ObserveLayer,
    proxy::Dialer,
};
use crate::cloud::{Cloud, CloudIdentity};

/// The longest that a call may take, retries and body included. For a watch it ends at the headers. An API server gives a
/// write 34 s, of which one webhook may take 30.
pub const CALL_DEADLINE: Duration = Duration::from_secs(35);
/// For TCP and the TLS handshake together.
const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
/// A silent connection is pinged this often, and dropped if the answer takes as long again.
const PING: Duration = Duration::from_secs(15);

/// A client for the cluster that a seed's kubeconfig names, or what is wrong with that. Only inline
/// credentials and what is `allowed` are accepted, and no error quotes a credential.
pub fn seed_client(kubeconfig: &[u8], allowed: &Allowed) -> Result<Client, String> {
    guarded_seed_client("", kubeconfig, allowed, None)
}

/// What is wrong with a seed's kubeconfig, even if its plugin or its cloud, and its proxy, are allowed. Nothing is run or dialled.
pub fn check_kubeconfig(kubeconfig: &[u8]) -> Result<(), String> {
    let KubeContext { cluster, user } = KubeContext::read(kubeconfig, None)?;
    let allowed = Allowed {
        exec: user["exec"]["command"].as_str().map(str::to_owned).into_iter().collect(),
        proxies: cluster["proxy-url"].as_str().and_then(|url| url.parse().ok()).into_iter().collect(),
        ..Allowed::default()
    };
    let cloud = CloudIdentity::new(&[Cloud::Aws, Cloud::Gcp, Cloud::Azure], []);
    let as_of_a_cloud = Allowed { exec: Vec::new(), cloud, ..allowed.clone() };
    seed_client(kubeconfig, &as_of_a_cloud).or_else(|_| seed_client(kubeconfig, &allowed)).map(drop)
}

/// As [`seed_client`], with a guard on its writes, and the name of its `seed` on its spans.
pub fn guarded_seed_client(
    seed: &str,
    kubeconfig: &[u8],
    allowed: &Allowed,
    guard: Option<Guard>,
) -> Result<Client, String> {
    let (config, route) = seed_config(&KubeContext::read(kubeconfig, None)?, allowed)?;
    build(config, route, DeadlineLayer(CALL_DEADLINE, guard), ObserveLayer(Some(seed.into()))).map_err(
        |error| match error {
            kube::Error::Service(own) => own.to_string(),
            _ => "its certificate authority cannot be used; give it as PEM in base64".to_owned(),
        },
    )
}

/// A client whose calls and watches share one HTTP/2 connection, and whose calls all end by `deadline`.
pub fn client(config: Config, deadline: Duration) -> Result<Client, kube::Error> {
    build(config, Route::default(), DeadlineLayer(deadline, None), ObserveLayer(None))
}

/// As [`client`], with a guard on its writes.
pub fn guarded_client(config: Config, guard: Guard) -> Result<Client, kube::Error> {
    build(config, Route::default(), DeadlineLayer(CALL_DEADLINE, Some(guard)), ObserveLayer(None))
}

/// `client`, but that it refuses to send any delete.
pub fn without_deletes(client: Client) -> Client {
    let namespace = client.default_namespace().to_owned();
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let client = client.clone();
        async move {
            match *request.method() {
                http::Method::DELETE => Err(BoxError::from("nothing is deleted without the hub")),
                _ => Ok(client.send(request).await?),
            }
        }
    });
    Client::new(service, namespace)
}

/// Takes an inline client certificate out of `config`.
fn take_identity(config: &mut Config) -> Result<Option<Arc<Identity>>, String> {
    let user = &mut config.auth_info;
    if user.client_certificate_data.is_none() || user.client_key_data.is_none() {
        return Ok(None);
    }
    let decode =
        |text: &str| BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).unwrap_or_default();
    let certificates = decode(&user.client_certificate_data.take().unwrap_or_default());
    let key = decode(user.client_key_data.take().unwrap_or_default().expose_secret());
    let identity = Identity::default();
    identity
        .set(&certificates, &key)
        .map_err(|why| format!("its key and certificate cannot be used: it has {why}"))?;
    Ok(Some(identity.into()))
}

fn build(
    mut config: Config,
    Route { credential, proxy }: Route,
    deadline: DeadlineLayer,
    observe: ObserveLayer,
) -> Result<Client, kube::Error> {
    // This fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    if config.proxy_url.is_some() {
        // That is the hub's, which may be of any sort that kube can pass.
        return Ok(ClientBuilder::try_from(config)?.with_layer(&observe).with_layer(&deadline).build());
    }

    let inline = take_identity(&mut config).map_err(|why| kube::Error::Service(why.into()))?;
    let mut tls = config.rustls_client_config()?;
    if let Some(identity) = inline.or_else(|| credential.as_ref().map(Credential::identity)) {
        tls.client_auth_cert_resolver = identity;
    }
    // There is one connection, and it lasts. Room for sessions would cost each seed 15 kB.
    tls.resumption = rustls::client::Resumption::disabled();
    let mut tls = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        let name = name.try_into().map_err(|error| kube::Error::Service(Box::new(error)))?;
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    // HTTP/1.1 stays on offer for the gateways that some clusters sit behind.
    let mut connector = TimeoutConnector::new(tls.enable_all_versions().wrap_connector(Dialer(proxy)));
    connector.set_connect_timeout(Some(CONNECT_DEADLINE));
    let mut pools = legacy::Client::builder(TokioExecutor::new());
    pools
        .timer(TokioTimer::new())
        // The pool counts a connection that carries only watches as idle, and would open a second.
        .pool_idle_timeout(None)
        .http2_keep_alive_interval(PING)
        .http2_keep_alive_timeout(PING)
        .http2_keep_alive_while_idle(true);
    let connect = move || pools.build::<_, Body>(connector.clone());
    let (renewing, pool) =
        (credential.as_ref().map(Credential::identity), Arc::new(Mutex::new((None, connect()))));
    let http = tower::service_fn(move |request| {
        // A connection keeps the certificate that it was made with, so a renewed one needs a new connection.
        let (certificate, mut pool) = (renewing.as_ref().and_then(|identity| identity.leaf()), pool.lock());
        if pool.0 != certificate {
            *pool = (certificate, connect());
        }
        pool.1.request(request)
    });

    let retries = RetryPolicy::new(Duration::from_millis(100), Duration::from_secs(2), 3, true);
    let service = ServiceBuilder::new()
        .layer(deadline)
        .layer(config.base_uri_layer())
        .option_layer(retries.ok().map(RetryLayer::new))
        .option_layer(config.auth_layer()?)
        .option_layer(credential.clone().map(AsyncFilterLayer::new))
        .layer(config.extra_headers_layer()?)
        .layer(observe)
        .map_err(BoxError::from)
        .map_response(move |mut response: http::Response<_>| {
            limit_retry_after(response.headers_mut());
            if let Some(credential) = credential.as_ref().filter(|_| response.status() == 401) {
                credential.refuse();
            }
            response
        })
        .service(http);
    Ok(Client::new(service, config.default_namespace))
}

/// Has all retries end within the deadline, so that the caller learns of a 429 and backs off, rather than of a silent server.
fn limit_retry_after(headers: &mut http::HeaderMap) {
    const LONGEST: u64 = 8;
    if let Some(value) = headers.get_mut(http::header::RETRY_AFTER)
        && value
            .to_str()
            .ok()
            .and_then(|seconds| seconds.parse().ok())
            .is_some_and(|seconds: u64| seconds > LONGEST)
    {
        *value = LONGEST.into();
    }
}
