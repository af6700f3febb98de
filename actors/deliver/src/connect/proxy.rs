//! The way to an API server: straight, or through the proxy that its kubeconfig names.

use std::{
    fmt,
    str::FromStr,
    task::{Context, Poll},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::future::BoxFuture;
use http::Uri;
use hyper_util::{
    client::legacy::connect::{
        HttpConnector,
        proxy::{SocksV5, Tunnel},
    },
    client::proxy::matcher::Matcher,
    rt::TokioIo,
};
use percent_encoding::percent_decode_str;
use reqwest::Url;
use tokio::net::TcpStream;
use tower::{BoxError, Service, ServiceExt};

use crate::failure::root_cause;

/// An HTTP or SOCKS5 proxy. It is shown without its login.
#[derive(Clone)]
pub struct Proxy {
    is_socks: bool,
    /// Its host and port.
    address: Uri,
    login: Option<(String, String)>,
}

impl Proxy {
    /// Whether the two differ in their logins at most.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        (self.is_socks, &self.address) == (other.is_socks, &other.address)
    }
}

impl FromStr for Proxy {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "must be http://HOST:PORT or socks5://HOST:PORT";
        let url = Url::parse(text.trim()).map_err(|_| FORM)?;
        let (is_socks, usual) = match url.scheme() {
            "http" => (false, 80),
            "socks5" | "socks5h" => (true, 1080),
            _ => return Err(FORM),
        };
        let host = url.host_str().ok_or(FORM)?.to_lowercase();
        let address = format!("http://{host}:{}", url.port().unwrap_or(usual)).parse().map_err(|_| FORM)?;
        let decoded = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let login = Some(url.username()).filter(|user| !user.is_empty());
        Ok(Self {
            is_socks,
            address,
            login: login.map(|user| (decoded(user), decoded(url.password().unwrap_or_default()))),
        })
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.is_socks { "socks5" } else { "http" };
        write!(f, "{scheme}://{}", self.address.authority().map_or("", |it| it.as_str()))
    }
}

/// A connection to `server`, through `HTTPS_PROXY` unless `NO_PROXY` names it.
pub async fn dial(server: Uri) -> Result<TcpStream, String> {
    let variable = |name: &str| {
        let values =
            [name.to_owned(), name.to_lowercase()].map(|name| std::env::var(name).unwrap_or_default());
        values.into_iter().find(|value| !value.is_empty()).unwrap_or_default()
    };
    let url = variable("HTTPS_PROXY");
    let is_proxied =
        Matcher::builder().https(url.clone()).no(variable("NO_PROXY")).build().intercept(&server).is_some();
    let url = if url.contains("://") { url } else { format!("http://{url}") };
    let proxy = is_proxied.then(|| url.parse()).transpose().map_err(|why| format!("HTTPS_PROXY {why}"))?;
    let stream = Dialer(proxy).oneshot(server).await;
    stream.map(TokioIo::into_inner).map_err(|error| root_cause(&*error))
}

/// Opens connections. TLS goes on top, so a proxy sees no credential.
#[derive(Clone)]
pub(super) struct Dialer(pub(super) Option<Proxy>);

impl Service<Uri> for Dialer {
    type Response = TokioIo<TcpStream>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, server: Uri) -> Self::Future {
        let (mut tcp, proxy) = (HttpConnector::new(), self.0.clone());
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        Box::pin(async move {
            let Some(proxy) = proxy else { return Ok(tcp.oneshot(server).await?) };
            through(&proxy, tcp, server)
                .await
                .map_err(|error| format!("the proxy {proxy}: {}", root_cause(&*error)).into())
        })
    }
}

async fn through(proxy: &Proxy, tcp: HttpConnector, server: Uri) -> Result<TokioIo<TcpStream>, BoxError> {
    if proxy.is_socks {
        let mut socks = SocksV5::new(proxy.address.clone(), tcp);
        if let Some((user, password)) = proxy.login.clone() {
            socks = socks.with_auth(user, password);
        }
        return Ok(socks.oneshot(server).await?);
    }
    let mut tunnel = Tunnel::new(proxy.address.clone(), tcp);
    if let Some((user, password)) = &proxy.login {
        tunnel = tunnel
            .with_auth(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))).parse()?);
    }
    Ok(tunnel.oneshot(server).await?)
}
