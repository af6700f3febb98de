//! The exporters that the standard variables ask for. The crate reads most of those itself, but not the
//! ones for certificates, nor whether to export at all.

use std::{collections::BTreeSet, fs, time::Duration};

use anyhow::{Context, bail};
use opentelemetry_otlp::{
    MetricExporter, Protocol, SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig,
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

/// What a timeout of 0 means. The exporters need a number.
const NO_LIMIT: Duration = Duration::from_hours(24 * 365);
const UNUSABLE: &str = "cannot export telemetry; check the OTEL_EXPORTER_OTLP_* variables";

impl Export {
    /// `signal` is `TRACES` or `METRICS`. Gives `None` if it is not to be exported. A setting that is not known is passed
    /// over, as the specification asks, and `warnings` says so.
    pub(super) fn read(
        signal: &str,
        variable: impl Fn(&str) -> Option<String>,
        warnings: &mut BTreeSet<String>,
    ) -> anyhow::Result<Option<Self>> {
        let otlp = |setting: &str| {
            let names =
                [format!("OTEL_EXPORTER_OTLP_{signal}_{setting}"), format!("OTEL_EXPORTER_OTLP_{setting}")];
            names.into_iter().find_map(|name| Some((variable(&name)?, name)))
        };
        let name = format!("OTEL_{signal}_EXPORTER");
        let chosen = variable(&name).unwrap_or_default().to_lowercase();
        let is_known =
            |exporter: &&str| matches!((*exporter, signal), ("otlp" | "none", _) | ("prometheus", "METRICS"));
        let (known, unknown): (Vec<_>, Vec<_>) =
            chosen.split(',').map(str::trim).filter(|it| !it.is_empty()).partition(is_known);
        warnings.extend(
            unknown.iter().map(|exporter| {
                format!("{name} has {exporter:?}, which is ignored; sower knows otlp and none")
            }),
        );
        let wanted = match &*known {
            _ if variable("OTEL_SDK_DISABLED")
                .is_some_and(|value| value.trim().eq_ignore_ascii_case("true")) =>
            {
                false
            }
            [] => otlp("ENDPOINT").is_some(),
            all => all.contains(&"otlp"),
        };
        if !wanted {
            return Ok(None);
        }
        let protocol = otlp("PROTOCOL").map(|(value, name)| (value.trim().to_lowercase(), name));
        let is_grpc = protocol.as_ref().is_some_and(|protocol| protocol.0 == "grpc");
        let unknown = protocol.filter(|protocol| !is_grpc && protocol.0 != "http/protobuf");
        warnings.extend(
            unknown.map(|(value, name)| {
                format!("{name} is {value:?}, which sower lacks; it uses http/protobuf")
            }),
        );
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
        let timeout = otlp("TIMEOUT").and_then(|(value, name)| {
            let why = format!("{name} is {value:?}, which is ignored; give a number of milliseconds");
            let number = value.trim().parse().ok();
            warnings.extend(number.is_none().then_some(why));
            number
        });
        let timeout = Some(Duration::from_millis(timeout.unwrap_or(10_000)))
            .filter(|it| !it.is_zero())
            .unwrap_or(NO_LIMIT);
        Ok(Some(Self { is_grpc, timeout, authority: file("CERTIFICATE")?, identity }))
    }

    pub(super) fn spans(&self) -> anyhow::Result<SpanExporter> {
        let exporter = match self.is_grpc {
            true => self.grpc(SpanExporter::builder().with_tonic()).build(),
            false => self.http(SpanExporter::builder().with_http())?.build(),
        };
        exporter.context(UNUSABLE)
    }

    pub(super) fn metrics(&self) -> anyhow::Result<MetricExporter> {
        let exporter = match self.is_grpc {
            true => self.grpc(MetricExporter::builder().with_tonic()).build(),
            false => self.http(MetricExporter::builder().with_http())?.build(),
        };
        exporter.context(UNUSABLE)
    }

    fn grpc<B: WithExportConfig + WithTonicConfig>(&self, builder: B) -> B {
        builder.with_protocol(Protocol::Grpc).with_timeout(self.timeout).with_tls_config(self.tls())
    }

    fn http<B: WithExportConfig + WithHttpConfig>(&self, builder: B) -> anyhow::Result<B> {
        Ok(builder
            .with_protocol(Protocol::HttpBinary)
            .with_timeout(self.timeout)
            .with_http_client(self.client()?))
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

    fn export(set: &[(&str, &str)], warnings: &mut BTreeSet<String>) -> anyhow::Result<Option<Export>> {
        Export::read(
            "TRACES",
            |name| set.iter().find(|variable| variable.0 == name).map(|it| it.1.to_owned()),
            warnings,
        )
    }

    /// Whether spans go over gRPC, if they go at all.
    fn read(set: &[(&str, &str)]) -> Result<Option<bool>, String> {
        export(set, &mut BTreeSet::new())
            .map(|export| export.map(|it| it.is_grpc))
            .map_err(|error| error.to_string())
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
        assert_eq!(read(&[endpoint, (grpc.0, "GRPC")]), Ok(Some(true)));
        assert!(
            read(&[endpoint, ("OTEL_EXPORTER_OTLP_CERTIFICATE", "/none")]).unwrap_err().contains("/none")
        );
        let timeout = "OTEL_EXPORTER_OTLP_TIMEOUT";
        assert_eq!(
            export(&[endpoint, (timeout, "0")], &mut BTreeSet::new()).unwrap().unwrap().timeout,
            NO_LIMIT
        );
        for (name, value) in [(grpc.0, "http/json"), ("OTEL_TRACES_EXPORTER", "console"), (timeout, "-1")] {
            let mut warnings = BTreeSet::new();
            let unset = export(&[endpoint], &mut warnings).unwrap();
            assert_eq!(export(&[endpoint, (name, value)], &mut warnings).unwrap(), unset);
            assert!(warnings.len() == 1 && warnings.iter().all(|warning| warning.contains(name)));
        }
    }
}
