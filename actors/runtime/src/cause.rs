//! Why an actor is woken.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use opentelemetry::{
    Context,
    trace::{SpanContext, TraceContextExt},
};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::trace;

/// One reason for a wake-up, with the trace that it belongs to.
#[derive(Clone, Debug)]
pub struct Cause {
    what: Arc<str>,
    trace: SpanContext,
    is_urgent: bool,
}

impl Cause {
    /// A cause within the current span's trace, if there is one.
    pub fn new(what: impl Into<Arc<str>>) -> Self {
        Self::within(&Span::current(), what.into())
    }

    /// A change seen from outside. It begins a trace, so that no trace outlives its change.
    pub fn observed(what: impl Into<Arc<str>>) -> Self {
        let what = what.into();
        Self::within(&tracing::info_span!(parent: None, "observe", change = &*what), what)
    }

    /// A change that every replica sees. It is in the trace that `traceparent` names, or else begins the one
    /// that follows from `identity`, such as the object's UID and version.
    #[doc(hidden)]
    pub fn shared(what: impl Into<Arc<str>>, identity: &str, traceparent: &str) -> Self {
        let what = what.into();
        let span = tracing::info_span!(parent: None, "observe", change = &*what);
        trace::resume(&span, traceparent);
        Self { what, trace: trace::context_as(&span, identity), is_urgent: false }
    }

    /// A cause from another process, within the trace that its W3C `traceparent` names, if any.
    #[doc(hidden)]
    pub fn received(what: impl Into<Arc<str>>, traceparent: &str) -> Self {
        let what = what.into();
        let span = tracing::info_span!(parent: None, "receive", change = &*what);
        trace::resume(&span, traceparent);
        Self::within(&span, what)
    }

    /// Its trace, for [`Cause::received`]. Empty if it has none.
    #[doc(hidden)]
    pub fn traceparent(&self) -> String {
        trace::text(&self.trace).unwrap_or_default()
    }

    /// Its words.
    #[doc(hidden)]
    pub fn what(&self) -> &str {
        &self.what
    }

    /// The same cause in other words.
    #[doc(hidden)]
    #[must_use]
    pub fn saying(&self, what: impl Into<Arc<str>>) -> Self {
        Self { what: what.into(), ..self.clone() }
    }

    /// Marks it as someone's request to look now, whatever the actor would wait for.
    #[doc(hidden)]
    #[must_use]
    pub fn urgent(self) -> Self {
        Self { is_urgent: true, ..self }
    }

    /// A cause that joins no trace and begins none. A retry, for one, would keep a trace alive without end.
    #[doc(hidden)]
    pub fn untraced(what: &str) -> Self {
        Self { what: what.into(), trace: SpanContext::NONE, is_urgent: false }
    }

    fn within(span: &Span, what: Arc<str>) -> Self {
        Self { what, trace: trace::context(span), is_urgent: false }
    }
}

/// The causes of one pass. However many arrive, only the first few are kept.
#[derive(Clone, Debug, Default)]
pub struct Causes {
    kept: Vec<Cause>,
    count: u64,
    first: Option<Instant>,
    is_urgent: bool,
}

impl Causes {
    const KEPT: usize = 8;

    /// How many wake-ups were folded into this one.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Whether any of them was [urgent](Cause::urgent).
    #[doc(hidden)]
    pub fn is_urgent(&self) -> bool {
        self.is_urgent
    }

    pub(crate) fn waited(&self) -> Duration {
        self.first.map(|it| it.elapsed()).unwrap_or_default()
    }

    pub(crate) fn push(&mut self, cause: &Cause) {
        self.count += 1;
        self.first.get_or_insert_with(Instant::now);
        self.is_urgent |= cause.is_urgent;
        self.keep(cause);
    }

    /// When there is no room, a new trace takes the place of a cause that adds none.
    fn keep(&mut self, cause: &Cause) {
        let adds = |cause: &Cause, to: &[Cause]| {
            cause.trace.is_sampled()
                && to.iter().all(|other| other.trace.trace_id() != cause.trace.trace_id())
        };
        if self.kept.len() < Self::KEPT {
            self.kept.push(cause.clone());
        } else if adds(cause, &self.kept)
            && let Some(spare) =
                (0..Self::KEPT).rfind(|place| !adds(&self.kept[*place], &self.kept[..*place]))
        {
            self.kept[spare] = cause.clone();
        }
    }

    pub(crate) fn extend(&mut self, other: &Self) {
        self.count += other.count;
        self.first = self.first.or(other.first);
        self.is_urgent |= other.is_urgent;
        other.kept.iter().for_each(|cause| self.keep(cause));
    }

    /// Makes the first sampled cause the parent of `span`, and links the others.
    pub(crate) fn attach(&self, span: &Span) {
        let mut traces: Vec<_> =
            self.kept.iter().map(|cause| cause.trace.clone()).filter(SpanContext::is_valid).collect();
        traces.sort_by_key(|it| !it.is_sampled());
        let mut traces = traces.into_iter();
        if let Some(parent) = traces.next() {
            // This fails only when no tracer is installed.
            let _ = span.set_parent(Context::new().with_remote_span_context(parent));
        }
        traces.for_each(|trace| span.add_link(trace));
    }
}

impl fmt::Display for Causes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kept.iter().map(|cause| &*cause.what).collect::<Vec<_>>().join("; "))?;
        match self.count - self.kept.len() as u64 {
            0 => Ok(()),
            more => write!(f, "; and {more} more"),
        }
    }
}
