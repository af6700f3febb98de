//! Traces that cross processes.

use std::{
    cell::Cell,
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering},
};

use opentelemetry::{
    Context, SpanId, TraceId,
    propagation::TextMapPropagator,
    trace::{SpanContext, TraceContextExt},
};
use opentelemetry_sdk::{
    propagation::TraceContextPropagator,
    trace::{IdGenerator, RandomIdGenerator},
};
use sha2::{Digest, Sha256};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// The W3C header, and the annotation by which a user's object names its parent.
pub const TRACEPARENT: &str = "traceparent";

static IS_ON: AtomicBool = AtomicBool::new(false);

thread_local! {
    static NEXT: Cell<Option<TraceId>> = const { Cell::new(None) };
}

/// Give this to the tracer provider, and every replica that sees a change begins the same trace for it.
#[derive(Debug)]
pub struct Ids(RandomIdGenerator);

impl Default for Ids {
    fn default() -> Self {
        IS_ON.store(true, Ordering::Relaxed);
        Self(RandomIdGenerator::default())
    }
}

impl IdGenerator for Ids {
    fn new_trace_id(&self) -> TraceId {
        NEXT.take().unwrap_or_else(|| self.0.new_trace_id())
    }

    fn new_span_id(&self) -> SpanId {
        self.0.new_span_id()
    }
}

/// Whether a tracer with [`Ids`] has been made.
pub fn is_on() -> bool {
    IS_ON.load(Ordering::Relaxed)
}

/// The `traceparent` of the current span, if it is in a trace.
pub fn current() -> Option<String> {
    text(&context(&Span::current()))
}

/// The ID of the current trace, if that is sampled.
pub fn current_id() -> Option<String> {
    Some(context(&Span::current())).filter(SpanContext::is_sampled).map(|it| it.trace_id().to_string())
}

/// Makes `span`, which has not been entered, a child of what `traceparent` names. One that is malformed is ignored.
pub fn resume(span: &Span, traceparent: &str) {
    let carrier = HashMap::from([(TRACEPARENT.to_owned(), traceparent.to_owned())]);
    let parent = TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier);
    if parent.has_active_span() {
        // This fails only when no tracer is installed.
        let _ = span.set_parent(parent);
    }
}

pub(crate) fn context(span: &Span) -> SpanContext {
    span.context().span().span_context().clone()
}

/// The context of `span`. If that begins a trace, the trace's ID follows from `identity`.
pub(crate) fn context_as(span: &Span, identity: &str) -> SpanContext {
    NEXT.set(Sha256::digest(identity).first_chunk().copied().map(TraceId::from_bytes));
    let context = context(span);
    NEXT.set(None);
    context
}

pub(crate) fn text(context: &SpanContext) -> Option<String> {
    let (mut carrier, context) = (HashMap::new(), Context::new().with_remote_span_context(context.clone()));
    TraceContextPropagator::new().inject_context(&context, &mut carrier);
    carrier.remove(TRACEPARENT)
}
