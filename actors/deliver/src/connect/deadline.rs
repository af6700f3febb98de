//! A deadline for every call. kube has none, so a frozen server would hold a pass for good.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Method, Request, Response};
use http_body::Body;
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use tokio::{sync::Mutex, time::timeout};
use tower::{BoxError, Layer, Service, ServiceExt};

use super::observe::count_timeouts;

/// Resolves once a write may begin, with how long it may go on before this is asked again.
pub type Guard = Arc<dyn Fn() -> BoxFuture<'static, Duration> + Send + Sync>;

const LAPSED: &str = "this replica's Lease has run out";

/// Resolves when `guard` no longer lets a write go on.
async fn lapse(guard: Option<Guard>) {
    let Some(guard) = guard else { return std::future::pending().await };
    while let Ok(left) = timeout(Duration::ZERO, guard()).await {
        tokio::time::sleep(left).await;
    }
}

pub(super) struct DeadlineLayer(pub(super) Duration, pub(super) Option<Guard>);

impl<S> Layer<S> for DeadlineLayer {
    type Service = Deadline<S>;

    fn layer(&self, inner: S) -> Deadline<S> {
        count_timeouts(0);
        Deadline { inner: Arc::new(Mutex::new(inner)), longest: self.0, guard: self.1.clone() }
    }
}

pub(super) struct Deadline<S> {
    /// A write reaches it only after the guard, and it may not be one that can be cloned.
    inner: Arc<Mutex<S>>,
    longest: Duration,
    guard: Option<Guard>,
}

impl<S, In, Out> Service<Request<In>> for Deadline<S>
where
    S: Service<Request<In>, Response = Response<Out>, Error = BoxError, Future: Send + 'static>
        + Send
        + 'static,
    In: Send + 'static,
    Out: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<UnsyncBoxBody<Bytes, BoxError>>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let is_watch = request
            .uri()
            .query()
            .is_some_and(|query| query.split('&').any(|parameter| parameter == "watch=true"));
        let (inner, deadline) = (self.inner.clone(), self.longest);
        let guard = self.guard.clone().filter(|_| request.method() != Method::GET);
        Box::pin(async move {
            if let Some(guard) = &guard {
                timeout(deadline, guard()).await.inspect_err(|_| count_timeouts(1)).map_err(|_| LAPSED)?;
            }
            let whole = async move {
                let response = inner.lock().await.ready().await?.call(request);
                let (head, body) = response.await?.into_parts();
                let body = body.map_err(Into::into).boxed_unsync();
                let body = match is_watch && head.status.is_success() {
                    // A reader keeps its last chunk while it waits, and with that all of the buffer that it is cut from.
                    true => body
                        .map_frame(|frame| frame.map_data(|data| Bytes::copy_from_slice(&data)))
                        .boxed_unsync(),
                    false => Full::new(body.collect().await?.to_bytes()).map_err(Into::into).boxed_unsync(),
                };
                Ok(Response::from_parts(head, body))
            };
            // Dropping the request has the server drop the write.
            tokio::select! {
                answer = timeout(deadline, whole) => answer.unwrap_or_else(|_| {
                    count_timeouts(1);
                    Err(format!("no answer within {deadline:?}").into())
                }),
                () = lapse(guard) => Err(LAPSED.into()),
            }
        })
    }
}
