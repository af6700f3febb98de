//! A span and a measurement for each request, as OpenTelemetry's conventions for HTTP clients have them.

use std::{
    sync::{Arc, LazyLock},
    task::{Context, Poll},
    time::Instant,
};

use futures::future::BoxFuture;
use http::{Request, Response};
use opentelemetry::{
    Context as Parent, KeyValue,
    global::{self, BoxedSpan, BoxedTracer},
    metrics::{Counter, Histogram},
    trace::{Span, SpanKind, Status, TraceContextExt, Tracer},
};
use tower::{Layer, Service};

use crate::SecretNames;

/// Requests are most of all spans, and have none below them. By way of `tracing`, each would cost twice as much.
static TRACER: LazyLock<BoxedTracer> = LazyLock::new(|| global::tracer("sower"));
static DURATION: LazyLock<Histogram<f64>> = LazyLock::new(|| {
    let meter = global::meter("sower");
    let histogram = meter.f64_histogram("sower.request.duration").with_unit("s");
    let histogram = histogram.with_description("How long an API server takes to begin its answer");
    histogram.with_boundaries(vec![0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0]).build()
});
static TIMEOUTS: LazyLock<Counter<u64>> = LazyLock::new(|| {
    let about = "Requests that have passed their deadline";
    global::meter("sower").u64_counter("sower.request.timeouts").with_description(about).build()
});

/// With 0, it makes the series exist.
pub(super) fn count_timeouts(count: u64) {
    TIMEOUTS.add(count, &[]);
}

/// With the Seed that the requests go to; `None` for the hub.
pub(super) struct ObserveLayer(pub(super) Option<Arc<str>>);

impl<S> Layer<S> for ObserveLayer {
    type Service = Observe<S>;

    fn layer(&self, inner: S) -> Observe<S> {
        Observe { inner, seed: self.0.clone() }
    }
}

#[derive(Clone)]
pub(super) struct Observe<S> {
    inner: S,
    seed: Option<Arc<str>>,
}

impl<S, In, Out> Service<Request<In>> for Observe<S>
where
    S: Service<Request<In>, Response = Response<Out>, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<In>) -> Self::Future {
        let (span, method) = (span(&mut request, self.seed.as_deref()), request.method().to_string());
        let mut ending =
            Ending { span, method, is_seed: self.seed.is_some(), begun: Instant::now(), code: None };
        let response = self.inner.call(request);
        Box::pin(
            async move { response.await.inspect(|response| ending.answered(response.status().as_u16())) },
        )
    }
}

/// Gives `request` the span's `traceparent`. One that no trace has caused, as a watch's, gets neither.
fn span<In>(request: &mut Request<In>, seed: Option<&str>) -> Option<BoxedSpan> {
    let parent = Some(Parent::current()).filter(|it| it.span().span_context().is_valid())?;
    let (uri, method) = (request.uri(), request.method().as_str());
    let (namespace, resource) = target(uri.path());
    let texts = [
        ("http.request.method", Some(method)),
        ("server.address", uri.host()),
        ("k8s.cluster.name", seed.or(Some("hub"))),
        ("k8s.namespace.name", namespace),
        ("sower.seed", seed),
    ];
    let texts =
        texts.into_iter().filter_map(|(key, text)| Some(KeyValue::new(key, SecretNames::for_span(text?))));
    let address = [
        KeyValue::new("url.full", SecretNames::for_span(&uri.to_string())),
        KeyValue::new("server.port", uri.port_u16().map_or(443, i64::from)),
    ];
    let span = TRACER.span_builder(format!("{method} {resource}")).with_kind(SpanKind::Client);
    let span = span.with_attributes(texts.chain(address)).start_with_context(&*TRACER, &parent);
    let own = span.span_context();
    let traceparent = format!("00-{}-{}-{:02x}", own.trace_id(), own.span_id(), own.trace_flags());
    request.headers_mut().extend(
        traceparent.parse().ok().map(|header| (http::HeaderName::from_static("traceparent"), header)),
    );
    Some(span)
}

/// The namespace and the resource in a path of the Kubernetes API.
fn target(path: &str) -> (Option<&str>, &str) {
    // A gateway may put a prefix before it.
    let parts: Vec<_> = path.split('/').skip_while(|part| !matches!(*part, "api" | "apis")).collect();
    match *parts {
        ["api", _, "namespaces", namespace, resource, ..]
        | ["apis", _, _, "namespaces", namespace, resource, ..] => (Some(namespace), resource),
        ["api", _, resource, ..] | ["apis", _, _, resource, ..] => (None, resource),
        _ => (None, "discovery"),
    }
}

/// It is dropped when the request ends in any way, a deadline included.
struct Ending {
    span: Option<BoxedSpan>,
    method: String,
    is_seed: bool,
    begun: Instant,
    code: Option<u16>,
}

impl Ending {
    fn answered(&mut self, code: u16) {
        self.code = Some(code);
    }
}

impl Drop for Ending {
    fn drop(&mut self) {
        let code = self.code.map_or_else(|| "none".to_owned(), |it| it.to_string());
        if let Some(span) = &mut self.span {
            span.set_attributes(
                self.code.map(|code| KeyValue::new("http.response.status_code", i64::from(code))),
            );
            // To be told that something is absent, or was changed first by another, is part of the work.
            if self.code.is_none_or(|code| code >= 400 && !matches!(code, 404 | 409)) {
                span.set_attribute(KeyValue::new("error.type", code.clone()));
                span.set_status(Status::error(""));
            }
        }
        let labels = [
            KeyValue::new("cluster", if self.is_seed { "seed" } else { "hub" }),
            KeyValue::new("method", std::mem::take(&mut self.method)),
            KeyValue::new("code", code),
        ];
        DURATION.record(self.begun.elapsed().as_secs_f64(), &labels);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_span_is_named_for_the_resource_and_not_for_the_object() {
        let paths = [
            "/api/v1/namespaces/a/secrets/b",
            "/k8s/apis/x/v1/seeds/b/status",
            "/api/v1/namespaces/a",
            "/version",
        ];
        let expected = [(Some("a"), "secrets"), (None, "seeds"), (None, "namespaces"), (None, "discovery")];
        assert_eq!(paths.map(super::target), expected);
    }
}
