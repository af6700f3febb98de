//! Receives spans over OTLP.

use std::sync::{Arc, Mutex};

use axum::{Router, body::Bytes, routing::post};
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    common::v1::any_value::Value,
    trace::v1::{ResourceSpans, Span},
};
use prost::Message;

pub(crate) struct Collector {
    pub(crate) endpoint: String,
    exports: Arc<Mutex<Vec<ResourceSpans>>>,
}

impl Collector {
    pub(crate) async fn start() -> Self {
        let exports = Arc::new(Mutex::new(Vec::new()));
        let received = exports.clone();
        let collect = async move |body: Bytes| {
            received.lock().unwrap().extend(ExportTraceServiceRequest::decode(body).unwrap().resource_spans);
        };
        Self { endpoint: super::serve(Router::new().route("/v1/traces", post(collect))).await, exports }
    }

    pub(crate) fn spans(&self) -> Vec<Span> {
        self.exports
            .lock()
            .unwrap()
            .iter()
            .flat_map(|it| &it.scope_spans)
            .flat_map(|it| it.spans.clone())
            .collect()
    }

    pub(crate) fn resource(&self) -> String {
        format!("{:?}", self.exports.lock().unwrap()[0].resource)
    }
}

/// Empty if `span` lacks it.
pub(crate) fn attribute(span: &Span, key: &str) -> String {
    match span
        .attributes
        .iter()
        .find(|attribute| attribute.key == key)
        .and_then(|attribute| attribute.value.as_ref()?.value.as_ref())
    {
        Some(Value::StringValue(text)) => text.clone(),
        Some(Value::IntValue(number)) => number.to_string(),
        _ => String::new(),
    }
}
