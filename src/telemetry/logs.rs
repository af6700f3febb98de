//! Log lines.

use std::{
    fmt,
    io::{self, IsTerminal},
};

use clap::ValueEnum;
use opentelemetry::{Context, trace::TraceContextExt};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::{
    Layer,
    filter::filter_fn,
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    registry::LookupSpan,
};

use super::{Ours, variable};

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum LogFormat {
    /// Text on a terminal, JSON elsewhere
    Auto,
    Text,
    Json,
}

pub(super) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(
    format: LogFormat,
    level: Level,
    ours: Ours,
) -> impl Layer<S> {
    let terminal = io::stderr().is_terminal();
    let logs = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
    let logs = match (format, terminal) {
        (LogFormat::Text, _) | (LogFormat::Auto, true) => {
            logs.with_ansi(terminal && variable("NO_COLOR").is_none()).boxed()
        }
        _ => logs.json().flatten_event(true).with_span_list(false).map_event_format(WithTrace).boxed(),
    };
    logs.with_filter(filter_fn(move |metadata| match metadata.target() {
        // A line names its pass, whichever step of it the line comes from.
        _ if ours.has(metadata) && metadata.is_span() => metadata.name() == "reconcile",
        _ if ours.has(metadata) => *metadata.level() <= level,
        // kube logs a body that it cannot decode, and that may be a Secret.
        target => metadata.is_event() && *metadata.level() <= Level::WARN && !target.starts_with("kube"),
    }))
}

/// Adds `trace_id` and `span_id` to a line of JSON.
struct WithTrace<F>(F);

impl<S, N, F> FormatEvent<S, N> for WithTrace<F>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
    F: FormatEvent<S, N>,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let (span, mut line) = (Context::map_current(|it| it.span().span_context().clone()), String::new());
        self.0.format_event(context, Writer::new(&mut line), event)?;
        match line.strip_suffix("}\n").filter(|_| span.is_valid()) {
            Some(open) => writeln!(
                writer,
                r#"{open},"trace_id":"{}","span_id":"{}"}}"#,
                span.trace_id(),
                span.span_id()
            ),
            None => writer.write_str(&line),
        }
    }
}
