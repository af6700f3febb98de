//! A credential that ends: it is put on each request, and renewed in time.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use futures::future::BoxFuture;
use http::{HeaderValue, Request, header::AUTHORIZATION};
use jiff::Timestamp;
use tokio::sync::Mutex;
use tower::{BoxError, filter::AsyncPredicate};

use super::{exec::Plugin, identity::Identity};
use crate::cloud::{CloudIdentity, ClusterLogin};

/// Where it comes from.
pub(super) enum Issuer {
    Plugin(Plugin),
    Cloud(CloudIdentity, ClusterLogin),
}

#[derive(Clone)]
pub(super) struct Credential(Arc<Inner>);

struct Inner {
    issuer: Issuer,
    /// With the time at which to renew it.
    header: Mutex<Option<(Option<HeaderValue>, Timestamp)>>,
    is_refused: AtomicBool,
    identity: Arc<Identity>,
}

impl Credential {
    pub(super) fn new(issuer: Issuer) -> Self {
        Self(Arc::new(Inner {
            issuer,
            header: Mutex::default(),
            is_refused: false.into(),
            identity: Arc::default(),
        }))
    }

    /// The certificate that a plugin has given last. It is run before each connection is made.
    pub(super) fn identity(&self) -> Arc<Identity> {
        self.0.identity.clone()
    }

    /// Has the next request get a new one, as the cluster has answered 401.
    pub(super) fn refuse(&self) {
        if let (false, Issuer::Cloud(cloud, login)) =
            (self.0.is_refused.swap(true, Ordering::Relaxed), &self.0.issuer)
        {
            cloud.doubt_token(login);
        }
    }

    async fn header(&self) -> Result<Option<HeaderValue>, String> {
        let mut known = self.0.header.lock().await;
        if self.0.is_refused.swap(false, Ordering::Relaxed) {
            *known = None;
        }
        if let Some((header, _)) = known.as_ref().filter(|(_, renew_at)| Timestamp::now() < *renew_at) {
            return Ok(header.clone());
        }
        let (token, renew_at) = match &self.0.issuer {
            Issuer::Plugin(plugin) => plugin.run(&self.0.identity).await?,
            Issuer::Cloud(cloud, login) => {
                Box::pin(cloud.token(login)).await.map(|it| (Some(it.value), it.renew_at))?
            }
        };
        let header = token.map(|token| format!("Bearer {token}").parse::<HeaderValue>()).transpose();
        let mut header = header.map_err(|_| "the token has characters that no token can have")?;
        if let Some(header) = &mut header {
            header.set_sensitive(true);
        }
        Ok(known.insert((header, renew_at)).0.clone())
    }
}

impl<B: Send + 'static> AsyncPredicate<Request<B>> for Credential {
    type Future = BoxFuture<'static, Result<Request<B>, BoxError>>;
    type Request = Request<B>;

    fn check(&mut self, mut request: Request<B>) -> Self::Future {
        let credential = self.clone();
        Box::pin(async move {
            request.headers_mut().extend(credential.header().await?.map(|header| (AUTHORIZATION, header)));
            Ok(request)
        })
    }
}
