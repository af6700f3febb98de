//! The exporters that the standard variables ask for. The crate reads most of those itself, but not the
//! ones for certificates, nor whether to export at all.

use std::{fs, time::Duration};

use anyhow::{Context, bail};
use opentelemetry_otlp::{
    MetricExporter, SpanExporter, WithHttpConfig, WithTonicConfig,
    tonic_types::transport::{Certificate, ClientTlsConfig, Identity},
};

/// How one signal is exported.
#[derive(Debug, PartialEq)]
pub(super) struct Export {
    pub(super) is_grpc: bool,
    timeout: Duration,
    /// In PEM, as are the next.
    authority: Option<Vec<u8>>,
    /// A certificate and its key.
    identity: Option<(Vec<u8>, Vec<u8>)>,
}

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

const UNUSABLE: &str = "cannot export telemetry; check the OTEL_EXPORTER_OTLP_* variables";

impl Export {
    /// `signal` is `TRACES` or `METRICS`. Gives `None` if it is not to be exported.
    pub(super) fn read(
        signal: &str,
        variable: impl Fn(&str) -> Option<String>,
    ) -> anyhow::Result<Option<Self>> {
        let otlp = |setting: &str| {
            let names =
                [format!("OTEL_EXPORTER_OTLP_{signal}_{setting}"), format!("OTEL_EXPORTER_OTLP_{setting}")];
            names.into_iter().find_map(|name| Some((variable(&name)?, name)))
        };
        let chosen = variable(&format!("OTEL_{signal}_EXPORTER")).map(|it| it.to_lowercase());
        let known = |it: &&str| matches!((*it, signal), ("otlp" | "none", _) | ("prometheus", "METRICS"));
        let wanted = match chosen.as_ref().map(|it| it.split(',').map(str::trim).collect::<Vec<_>>()) {
            _ if variable("OTEL_SDK_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true")) => false,
            None => otlp("ENDPOINT").is_some(),
            Some(all) if all.iter().all(known) => all.contains(&"otlp"),
            Some(all) => bail!("OTEL_{signal}_EXPORTER is {:?}; sower knows otlp and none", all.join(",")),
        };
        if !wanted {
            return Ok(None);
        }
        let is_grpc = match otlp("PROTOCOL") {
            Some((other, name)) if !["grpc", "http/protobuf"].contains(&&*other) => {
                bail!("{name} is {other:?}; use http/protobuf or grpc")
            }
            protocol => protocol.is_some_and(|it| it.0 == "grpc"),
        };
        let file = |setting| {
            let read = |(path, name): (String, String)| {
                fs::read(&path).with_context(|| format!("cannot read {path}, which {name} names"))
            };
            otlp(setting).map(read).transpose()
        };
        let identity = match (file("CLIENT_CERTIFICATE")?, file("CLIENT_KEY")?) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (None, None) => None,
            _ => bail!("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY go together"),
        };
        let timeout =
            Duration::from_millis(otlp("TIMEOUT").and_then(|it| it.0.parse().ok()).unwrap_or(10_000));
        Ok(Some(Self { is_grpc, timeout, authority: file("CERTIFICATE")?, identity }))
    }

    pub(super) fn spans(&self) -> anyhow::Result<SpanExporter> {
        let exporter = match self.is_grpc {
            true => SpanExporter::builder().with_tonic().with_tls_config(self.tls()).build(),
            false => SpanExporter::builder().with_http().with_http_client(self.client()?).build(),
        };
        exporter.context(UNUSABLE)
    }

    pub(super) fn metrics(&self) -> anyhow::Result<MetricExporter> {
        let exporter = match self.is_grpc {
            true => MetricExporter::builder().with_tonic().with_tls_config(self.tls()).build(),
            false => MetricExporter::builder().with_http().with_http_client(self.client()?).build(),
        };
        exporter.context(UNUSABLE)
    }

    /// It is used only if the endpoint has TLS.
    fn tls(&self) -> ClientTlsConfig {
        let tls = match &self.authority {
            Some(authority) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authority)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        self.identity
            .iter()
            .fold(tls, |tls, (certificate, key)| tls.identity(Identity::from_pem(certificate, key)))
    }

    fn client(&self) -> anyhow::Result<reqwest::blocking::Client> {
        let mut client = reqwest::blocking::Client::builder().timeout(self.timeout);
        if let Some(authority) = &self.authority {
            client =
                client.tls_certs_only(reqwest::Certificate::from_pem_bundle(authority).context(UNUSABLE)?);
        }
        if let Some((certificate, key)) = &self.identity {
            client = client.identity(
                reqwest::Identity::from_pem(&[certificate, &b"\n"[..], key].concat()).context(UNUSABLE)?,
            );
        }
        // On a thread of its own, as the other signal may have entered an async runtime.
        std::thread::spawn(|| client.build()).join().ok().context(UNUSABLE)?.context(UNUSABLE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether spans go over gRPC, if they go at all.
    fn read(set: &[(&str, &str)]) -> Result<Option<bool>, String> {
        let export =
            Export::read("TRACES", |name| set.iter().find(|it| it.0 == name).map(|it| it.1.to_owned()));
        export.map(|it| it.map(|it| it.is_grpc)).map_err(|error| error.to_string())
    }

    #[test]
    fn spans_are_exported_only_when_and_as_the_standard_variables_ask() {
        let (endpoint, grpc) = (
            ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:4318"),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        );
        assert_eq!(read(&[]), Ok(None));
        assert_eq!(read(&[endpoint]), Ok(Some(false)));
        assert_eq!(read(&[("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", endpoint.1)]), Ok(None));
        assert_eq!(read(&[("OTEL_TRACES_EXPORTER", "otlp"), grpc]), Ok(Some(true)));
        assert_eq!(
            read(&[endpoint, grpc, ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/protobuf")]),
            Ok(Some(false))
        );
        assert_eq!(read(&[endpoint, ("OTEL_TRACES_EXPORTER", "none")]), Ok(None));
        assert_eq!(read(&[endpoint, ("OTEL_SDK_DISABLED", "TRUE")]), Ok(None));
        for (name, value) in [
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
            ("OTEL_EXPORTER_OTLP_CERTIFICATE", "/none"),
            ("OTEL_TRACES_EXPORTER", "zipkin"),
        ] {
            assert!(read(&[endpoint, (name, value)]).unwrap_err().contains(name));
        }
    }
}
