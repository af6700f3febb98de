//! The trace that a change on the hub belongs to. What sower writes carries its trace in the object, so that
//! the trace goes on wherever that write is seen, and costs no write of its own.

use std::{
    collections::HashMap,
    hash::{BuildHasher, Hash, RandomState},
    time::{Duration, Instant},
};

use jiff::Timestamp;
use sower_proto::{ObjectMeta, names};
use sower_runtime::{Cause, trace};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// On an object whose spec sower writes: `TRACEPARENT@SECONDS`.
const CARRIED: &str = "sower.dev/trace";
/// A change that waits at the gate for longer goes on in a new trace.
const LONGEST: Duration = Duration::from_hours(1);

/// What is remembered of each object, while tracing is on.
#[derive(Default)]
pub(crate) struct TraceOrigins {
    hasher: RandomState,
    last: HashMap<u64, Last>,
}

/// Hashes, and the cause of the last edit.
#[derive(Default)]
struct Last {
    edits: u64,
    finalizers: u64,
    carried: u64,
    given: u64,
    status: u64,
    edit: Option<(Cause, Instant)>,
}

/// Where one event comes from.
#[derive(Default)]
pub(crate) struct TraceOrigin {
    key: Option<u64>,
    identity: String,
    traceparent: String,
}

impl TraceOrigins {
    /// Takes in an event. `of_status` is the `traceparent` in the object's status.
    pub(crate) fn trace(
        &mut self,
        kind: &str,
        metadata: &ObjectMeta,
        of_status: Option<&str>,
        exists: bool,
    ) -> TraceOrigin {
        let ObjectMeta { namespace, name, uid, resource_version, generation, labels, annotations, .. } =
            metadata;
        let key = self.hash((kind, namespace, name));
        let identity = format!("{kind}/{uid:?}/{resource_version:?}");
        let carried = names::annotation(metadata, CARRIED).and_then(|value| value.split('@').next());
        let given = names::annotation(metadata, trace::TRACEPARENT);
        // A Secret has no generation, and no status either.
        let version = resource_version.as_ref().filter(|_| generation.is_none());
        let mut now = Last {
            edits: self.hash((uid, generation, version, labels, annotations)),
            finalizers: self.hash(&metadata.finalizers),
            carried: self.hash(carried),
            given: self.hash(given),
            status: self.hash(of_status),
            edit: None,
        };
        let last = self.last.remove(&key).unwrap_or_default();
        if !exists {
            return TraceOrigin { key: None, identity, traceparent: String::new() };
        }
        let is_edit = now.edits != last.edits;
        let traceparent = match is_edit {
            // An annotation that an earlier edit has left says nothing of this one.
            true => carried
                .filter(|_| now.carried != last.carried)
                .or(given.filter(|_| now.given != last.given))
                .map(str::to_owned),
            false if now.finalizers != last.finalizers => {
                last.edit.as_ref().filter(|edit| edit.1.elapsed() < LONGEST).map(|it| it.0.traceparent())
            }
            false => of_status.filter(|_| now.status != last.status).map(str::to_owned),
        };
        now.edit = last.edit.filter(|_| !is_edit);
        self.last.insert(key, now);
        TraceOrigin { key: is_edit.then_some(key), identity, traceparent: traceparent.unwrap_or_default() }
    }

    /// The cause for the actors that the event wakes.
    pub(crate) fn cause(
        &mut self,
        TraceOrigin { key, identity, traceparent }: TraceOrigin,
        what: String,
    ) -> Cause {
        let cause = Cause::shared(what, &identity, &traceparent);
        if let Some(last) = key.and_then(|key| self.last.get_mut(&key)) {
            last.edit = Some((cause.saying(""), Instant::now()));
        }
        cause
    }

    fn hash(&self, value: impl Hash) -> u64 {
        self.hasher.hash_one(value)
    }
}

/// Has an object that is about to be written carry the current trace, if there is one.
pub(crate) fn carry(metadata: &mut ObjectMeta) {
    match trace::current() {
        Some(traceparent) => {
            let value = format!("{traceparent}@{}", Timestamp::now().as_second());
            metadata.annotations.get_or_insert_default().insert(CARRIED.to_owned(), value);
        }
        None => drop(metadata.annotations.as_mut().and_then(|all| all.remove(CARRIED))),
    }
}

/// The `traceparent` that `metadata` carries, if that is recent.
fn carried(metadata: &ObjectMeta) -> Option<&str> {
    let (traceparent, at) = names::annotation(metadata, CARRIED)?.split_once('@')?;
    (Timestamp::now().as_second().abs_diff(at.parse().ok()?) < LONGEST.as_secs()).then_some(traceparent)
}

/// A cause in the trace that `metadata` carries, if the current span is in another.
pub(crate) fn carried_cause(metadata: &ObjectMeta, what: &str) -> Option<Cause> {
    let (traceparent, current) = (carried(metadata)?, trace::current_id()?);
    (!traceparent.contains(&current)).then(|| Cause::received(what.to_owned(), traceparent))
}

/// Moves `span` into the trace that `metadata` carries, with a link to the current span.
pub(crate) fn resume(span: &Span, metadata: &ObjectMeta) {
    if let Some(traceparent) = carried(metadata) {
        trace::resume(span, traceparent);
        span.add_link(
            opentelemetry::trace::TraceContextExt::span(&Span::current().context()).span_context().clone(),
        );
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_annotation_is_the_parent_only_of_the_edit_that_brought_it() {
        let mut origins = TraceOrigins::default();
        let mut see = |generation: i64, given: &str, status: &str| {
            let metadata =
                json!({"name": "a", "generation": generation, "annotations": {"traceparent": given}});
            origins
                .trace("Package", &serde_json::from_value(metadata).unwrap(), Some(status), true)
                .traceparent
        };
        assert_eq!(
            [
                see(1, "ci-1", "a"),
                see(1, "ci-1", "b"),
                see(1, "ci-1", "b"),
                see(2, "ci-1", "b"),
                see(3, "ci-2", "b")
            ],
            ["ci-1", "b", "", "", "ci-2"]
        );
    }
}
