//! A deadline for every call. kube has none, so a frozen server would hold a pass for good.

use std::{
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Request, Response};
use http_body::Body;
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use tower::{BoxError, Layer, Service};

pub(super) struct DeadlineLayer(pub(super) Duration);

impl<S> Layer<S> for DeadlineLayer {
    type Service = Deadline<S>;

    fn layer(&self, inner: S) -> Deadline<S> {
        Deadline { inner, deadline: self.0 }
    }
}

pub(super) struct Deadline<S> {
    inner: S,
    deadline: Duration,
}

impl<S, In, Out> Service<Request<In>> for Deadline<S>
where
    S: Service<Request<In>, Response = Response<Out>, Error = BoxError, Future: Send + 'static>,
    Out: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<UnsyncBoxBody<Bytes, BoxError>>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let is_watch =
            request.uri().query().is_some_and(|query| query.split('&').any(|it| it == "watch=true"));
        let (response, deadline) = (self.inner.call(request), self.deadline);
        let whole = async move {
            let (head, body) = response.await?.into_parts();
            let mut body = body.map_err(Into::into).boxed_unsync();
            if !(is_watch && head.status.is_success()) {
                body = Full::new(body.collect().await?.to_bytes()).map_err(Into::into).boxed_unsync();
            }
            Ok(Response::from_parts(head, body))
        };
        Box::pin(async move {
            let late = |_| Err(format!("no answer within {deadline:?}").into());
            tokio::time::timeout(deadline, whole).await.unwrap_or_else(late)
        })
    }
}
