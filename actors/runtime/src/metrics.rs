//! What is counted of every actor type, and of the Leases. No label has a key in it, so none grows with the fleet.

use std::{sync::LazyLock, time::Duration};

use opentelemetry::{
    KeyValue, global,
    metrics::{Counter, Histogram},
};

static ALL: LazyLock<Instruments> = LazyLock::new(|| {
    let meter = global::meter("sower");
    let seconds = |name, about| {
        let bounds = vec![0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0];
        meter.f64_histogram(name).with_description(about).with_unit("s").with_boundaries(bounds).build()
    };
    let count = |name, about| meter.u64_counter(name).with_description(about).build();
    Instruments {
        passes: count("sower.passes", "Passes that have ended"),
        errors: count("sower.pass.errors", "Passes that have failed, and are tried again"),
        restarts: count("sower.restarts", "Actors that have panicked"),
        lease_timeouts: count("sower.lease.timeouts", "Requests for Leases that have passed their deadline"),
        duration: seconds("sower.pass.duration", "How long a pass takes"),
        wait: seconds("sower.pass.wait", "How long an actor waits from its first wake-up to its pass"),
    }
});

struct Instruments {
    passes: Counter<u64>,
    errors: Counter<u64>,
    restarts: Counter<u64>,
    lease_timeouts: Counter<u64>,
    duration: Histogram<f64>,
    wait: Histogram<f64>,
}

pub(crate) fn pass(actor: &'static str, waited: Duration, took: Duration, has_failed: bool) {
    let labels = [KeyValue::new("actor", actor)];
    ALL.passes.add(1, &labels);
    ALL.errors.add(has_failed.into(), &labels);
    ALL.wait.record(waited.as_secs_f64(), &labels);
    ALL.duration.record(took.as_secs_f64(), &labels);
}

/// With 0, it makes the series exist, or an alert would miss its first rise.
pub(crate) fn restarts(actor: &'static str, count: u64) {
    ALL.restarts.add(count, &[KeyValue::new("actor", actor)]);
}

pub(crate) fn lease_timeouts(count: u64) {
    ALL.lease_timeouts.add(count, &[]);
}
