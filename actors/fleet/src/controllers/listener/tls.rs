//! The listener's end of mutual TLS.

use std::sync::Arc;

use jiff::Timestamp;
use rcgen::ExtendedKeyUsagePurpose::ServerAuth;
use rustls::{
    DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme,
    client::danger::HandshakeSignatureValid,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, UnixTime},
    server::{
        WebPkiClientVerifier,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
};

use super::settings::Listen;
use crate::authority::Authority;

pub(crate) struct Tls {
    pub(super) authority: Authority,
    pub(super) config: Arc<ServerConfig>,
    verifier: Arc<dyn ClientCertVerifier>,
}

impl Tls {
    /// With a new certificate for the listener.
    pub(super) fn new(authority: Authority, listen: &Listen) -> anyhow::Result<Self> {
        let host = listen.url.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let names = vec![
            host,
            listen.socket.local_addr()?.ip().to_string(),
            "localhost".to_owned(),
            "127.0.0.1".to_owned(),
        ];
        let (mut chain, key) = authority.issue("sower listener", names, &[ServerAuth])?.der()?;
        // An agent has only the hash of this.
        chain.push(authority.certificate.clone());
        let provider = Arc::new(aws_lc_rs::default_provider());
        let verifier =
            WebPkiClientVerifier::builder_with_provider(authority.roots().into(), provider.clone())
                .build()?;
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(Arc::new(HoldsItsKey(verifier.clone())))
            .with_single_cert(chain, key)?;
        config.alpn_protocols = vec![b"http/1.1".to_vec(), crate::protocol::greeting::ALPN.to_vec()];
        Ok(Self { authority, config: config.into(), verifier })
    }

    /// The first certificate of `chain`, if a trusted authority vouches for it now.
    pub(super) fn verify<'a>(&self, chain: &'a [CertificateDer<'a>]) -> Result<&'a [u8], &'static str> {
        self.verify_at(chain, Timestamp::now())
    }

    pub(super) fn verify_at<'a>(
        &self,
        chain: &'a [CertificateDer<'a>],
        at: Timestamp,
    ) -> Result<&'a [u8], &'static str> {
        let (first, rest) = chain.split_first().ok_or("a client certificate is needed")?;
        match self.verifier.verify_client_cert(
            first,
            rest,
            UnixTime::since_unix_epoch(at.as_duration().unsigned_abs()),
        ) {
            Ok(_) => Ok(first),
            Err(Error::InvalidCertificate(rustls::CertificateError::ExpiredContext { .. })) => {
                Err("the certificate has expired")
            }
            Err(_) => Err("the certificate is not one that a trusted authority has issued to a client"),
        }
    }
}

/// The handshake proves only that the client has the key of its certificate. Each request checks who issued
/// that, so a refusal can say why, and a connection cannot outlive its certificate.
#[derive(Debug)]
struct HoldsItsKey(Arc<dyn ClientCertVerifier>);

impl ClientCertVerifier for HoldsItsKey {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
