//! Logs on standard error, spans over OTLP, and metrics over OTLP and for Prometheus.

mod logs;
mod otlp;

use std::{collections::BTreeSet, time::Duration};

use opentelemetry::{Key, KeyValue, global, trace::TracerProvider};
use opentelemetry_sdk::{
    Resource,
    metrics::SdkMeterProvider,
    trace::{BatchConfigBuilder, BatchSpanProcessor, SdkTracerProvider},
};
use prometheus::Registry;
use tracing::{Level, Metadata};
use tracing_subscriber::{
    Layer,
    filter::{LevelFilter, filter_fn},
    layer::SubscriberExt,
    util::SubscriberInitExt,
};

pub(crate) use self::logs::LogFormat;
use self::otlp::{Export, variable};

const FLUSH_DEADLINE: Duration = Duration::from_secs(3);
/// A change to a large fleet ends more spans at once than the default queue holds.
const QUEUE: usize = 32_768;

/// Sends what is still queued when dropped.
pub(crate) struct Telemetry {
    pub(crate) registry: Registry,
    spans: Option<SdkTracerProvider>,
    metrics: SdkMeterProvider,
    /// gRPC runs here, since it must outlast the actors' runtime.
    grpc: Option<tokio::runtime::Runtime>,
}

impl Telemetry {
    /// Call this outside an async runtime: the exporters' HTTP clients block. `instance` tells replicas apart.
    pub(crate) fn install(
        format: LogFormat,
        level: Level,
        instance: Option<&str>,
        ours: Ours,
    ) -> anyhow::Result<Self> {
        let mut warnings = BTreeSet::new();
        let of_spans = Export::read("TRACES", variable, &mut warnings)?;
        let of_metrics = Export::read("METRICS", variable, &mut warnings)?;
        let grpc = of_spans.iter().chain(&of_metrics).any(|it| it.is_grpc).then(|| {
            tokio::runtime::Builder::new_multi_thread()
                .worker_threads(1)
                .thread_name("otlp")
                .enable_all()
                .build()
        });
        let (grpc, resource, registry) = (grpc.transpose()?, resource(instance), Registry::new());
        let within = grpc.as_ref().map(tokio::runtime::Runtime::enter);

        let scraped = opentelemetry_prometheus::exporter()
            .with_registry(registry.clone())
            .scope_info_enabled(false)
            .build()?;
        let mut metrics = SdkMeterProvider::builder().with_resource(resource.clone()).with_reader(scraped);
        if let Some(export) = of_metrics {
            metrics = metrics.with_periodic_exporter(export.metrics()?);
        }
        let metrics = metrics.build();
        global::set_meter_provider(metrics.clone());

        let spans = of_spans.map(|export| export.spans()).transpose()?.map(|exporter| {
            let mut batches = BatchConfigBuilder::default();
            if variable("OTEL_BSP_MAX_QUEUE_SIZE").is_none() {
                batches = batches.with_max_queue_size(QUEUE);
            }
            let batches = BatchSpanProcessor::builder(exporter).with_batch_config(batches.build()).build();
            let provider =
                SdkTracerProvider::builder().with_id_generator(sower_runtime::trace::Ids::default());
            provider.with_resource(resource).with_span_processor(batches).build()
        });
        drop(within);
        let traced = spans.as_ref().map(|provider| {
            global::set_tracer_provider(provider.clone());
            let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("sower"));
            let layer = layer
                .with_location(false)
                .with_threads(false)
                .with_target(false)
                .with_tracked_inactivity(false);
            // ractor keeps a span open for each actor's whole life, which would be one endless trace.
            let ours = ours.clone();
            layer.with_filter(filter_fn(move |metadata| {
                ours.has(metadata) && *metadata.level() <= Level::INFO
            }))
        });
        // The layers' own filters are asked too late to spare the spans that h2 opens for each frame.
        let most = LevelFilter::from_level(level.max(Level::INFO));
        tracing_subscriber::registry()
            .with(logs::layer(format, level, ours))
            .with(traced)
            .with(most)
            .try_init()?;
        for warning in warnings {
            tracing::warn!("{warning}");
        }
        Ok(Self { registry, spans, metrics, grpc })
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        // The metrics' own shutdown has no deadline that it keeps.
        let (metrics, (done, ended)) = (self.metrics.clone(), std::sync::mpsc::channel());
        std::thread::spawn(move || done.send(metrics.shutdown()));
        let begun = std::time::Instant::now();
        if let Some(Err(error)) =
            self.spans.as_ref().map(|provider| provider.shutdown_with_timeout(FLUSH_DEADLINE))
        {
            tracing::warn!(%error, "some spans were not exported");
        }
        let _ = ended.recv_timeout(FLUSH_DEADLINE.saturating_sub(begun.elapsed()));
        self.grpc.take().into_iter().for_each(tokio::runtime::Runtime::shutdown_background);
    }
}

/// sower's crates, and these of a program that adds to it.
#[derive(Clone)]
pub(crate) struct Ours(pub(crate) Vec<&'static str>);

impl Ours {
    fn has(&self, metadata: &Metadata<'_>) -> bool {
        let target = metadata.target();
        target.starts_with("sower") || self.0.iter().any(|own| target.split("::").next() == Some(own))
    }
}

/// The variables win over what sower says of itself.
fn resource(instance: Option<&str>) -> Resource {
    let given = Resource::builder().build();
    let own = [
        ("service.name", Some("sower")),
        ("service.version", Some(env!("CARGO_PKG_VERSION"))),
        ("service.instance.id", instance),
    ];
    let is_free = |key| {
        given
            .get(&Key::from_static_str(key))
            .is_none_or(|value| value.as_str().starts_with("unknown_service"))
    };
    let own = own
        .into_iter()
        .filter(|attribute| is_free(attribute.0))
        .filter_map(|(key, value)| Some(KeyValue::new(key, value?.to_owned())));
    Resource::builder().with_attributes(own).build()
}
