//! Logs on standard error, and spans over OTLP.

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use anyhow::{Context, bail};
use clap::ValueEnum;
use opentelemetry::{Key, trace::TracerProvider};
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use tracing::{Level, Metadata};
use tracing_subscriber::{Layer, filter::filter_fn, fmt, layer::SubscriberExt, util::SubscriberInitExt};

const FLUSH_DEADLINE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum LogFormat {
    /// Text on a terminal, JSON elsewhere
    Auto,
    Text,
    Json,
}

/// Sends the spans that are still queued when dropped.
pub(crate) struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    /// Call this outside an async runtime: the exporter's HTTP client blocks.
    pub(crate) fn install(format: LogFormat, level: Level) -> anyhow::Result<Self> {
        let terminal = io::stderr().is_terminal();
        let logs = fmt::layer().with_writer(io::stderr).with_target(false);
        let logs = match (format, terminal) {
            (LogFormat::Text, _) | (LogFormat::Auto, true) => {
                logs.with_ansi(terminal && variable("NO_COLOR").is_none()).boxed()
            }
            _ => logs.json().flatten_event(true).with_span_list(false).boxed(),
        };
        let logs = logs.with_filter(filter_fn(move |it| match it.target() {
            _ if is_ours(it) => it.is_span() || *it.level() <= level,
            // kube logs a body that it cannot decode, and that may be a Secret.
            target => it.is_event() && *it.level() <= Level::WARN && !target.starts_with("kube"),
        }));

        let provider = wants_traces(variable)?.then(provider).transpose()?;
        let spans = provider.as_ref().map(|provider| {
            let spans = tracing_opentelemetry::layer().with_tracer(provider.tracer("sower"));
            // ractor keeps a span open for each actor's whole life, which would be one endless trace.
            spans.with_filter(filter_fn(|it| is_ours(it) && *it.level() <= Level::INFO))
        });
        tracing_subscriber::registry().with(logs).with(spans).try_init()?;
        Ok(Self(provider))
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.as_ref().map(|it| it.shutdown_with_timeout(FLUSH_DEADLINE)) {
            tracing::warn!(%error, "some spans were not exported");
        }
    }
}

fn is_ours(metadata: &Metadata<'_>) -> bool {
    metadata.target().starts_with("sower")
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn wants_traces(variable: impl Fn(&str) -> Option<String>) -> anyhow::Result<bool> {
    let otlp = |setting: &str| {
        let value = variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"));
        value.or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{setting}")))
    };
    let wanted = match variable("OTEL_TRACES_EXPORTER").map(|it| it.to_lowercase()).as_deref() {
        _ if variable("OTEL_SDK_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true")) => false,
        None => otlp("ENDPOINT").is_some(),
        Some("none") => false,
        Some("otlp") => true,
        Some(other) => bail!("OTEL_TRACES_EXPORTER is {other:?}; sower knows otlp and none"),
    };
    match otlp("PROTOCOL") {
        Some(other) if wanted && other != "http/protobuf" => {
            bail!("OTEL_EXPORTER_OTLP_PROTOCOL is {other:?}; use http/protobuf and the collector's HTTP port")
        }
        _ => Ok(wanted),
    }
}

fn provider() -> anyhow::Result<SdkTracerProvider> {
    let exporter = SpanExporter::builder().with_http().build();
    let exporter = exporter.context("cannot export spans; check the OTEL_EXPORTER_OTLP_* variables")?;
    let from_environment = Resource::builder().build().get(&Key::from_static_str("service.name"));
    let resource = match from_environment.filter(|name| !name.as_str().starts_with("unknown_service")) {
        Some(_) => Resource::builder(),
        None => Resource::builder().with_service_name("sower"),
    };
    Ok(SdkTracerProvider::builder().with_resource(resource.build()).with_batch_exporter(exporter).build())
}

#[cfg(test)]
mod tests {
    fn wants(set: &[(&str, &str)]) -> Option<bool> {
        super::wants_traces(|name| set.iter().find(|it| it.0 == name).map(|it| it.1.to_owned())).ok()
    }

    #[test]
    fn spans_are_exported_only_when_the_standard_variables_ask() {
        let endpoint = ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:4318");
        assert_eq!(wants(&[]), Some(false));
        assert_eq!(wants(&[endpoint]), Some(true));
        assert_eq!(wants(&[("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", endpoint.1)]), Some(true));
        assert_eq!(wants(&[("OTEL_TRACES_EXPORTER", "otlp")]), Some(true));
        assert_eq!(wants(&[endpoint, ("OTEL_TRACES_EXPORTER", "none")]), Some(false));
        assert_eq!(wants(&[endpoint, ("OTEL_SDK_DISABLED", "TRUE")]), Some(false));
        assert_eq!(wants(&[endpoint, ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")]), None);
    }
}
