//! Reaching the hub's listener, and making sure that it is the hub's.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, anyhow, ensure};
use hmac::Mac;
use http::Uri;
use rcgen::{CertificateParams, KeyPair};
use rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{self, CryptoProvider, aws_lc_rs},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    version::TLS13,
};
use sower_deliver::connect;
use sower_proto::agent::hash;
use tokio_rustls::TlsConnector;

use super::{OwnSeed, identity::Identity};
use crate::protocol::{
    greeting::{self, ALPN, Admission, Hello, PROTOCOL, Welcome},
    wire::{self, Stream},
};

const CONNECT: Duration = Duration::from_secs(5);
const GREET: Duration = Duration::from_secs(15);

/// What the hub says, and the connection to the replica that has said it.
pub(super) async fn dial(seed: &OwnSeed, instance: &str) -> anyhow::Result<(Admission, Box<dyn Stream>)> {
    let url = seed.identity.lock().await.hub.url.clone();
    let attempt = async {
        let address: Uri = url.parse()?;
        let name =
            ServerName::try_from(address.host().unwrap_or_default().trim_matches(['[', ']']).to_owned())?;
        let stream =
            tokio::time::timeout(CONNECT, connect::dial(address)).await.ok().context("it does not answer")?;
        let greet = |stream| tokio::time::timeout(GREET, greet(seed, instance, &name, stream));
        match greet(Box::new(stream.map_err(anyhow::Error::msg)?))
            .await
            .ok()
            .context("it does not answer")??
        {
            (Admission::Relayed, stream) => greet(stream).await.ok().context("it does not answer")?,
            answer => Ok(answer),
        }
    };
    attempt.await.with_context(|| format!("cannot use {url}"))
}

async fn greet(
    seed: &OwnSeed,
    instance: &str,
    name: &ServerName<'static>,
    stream: Box<dyn Stream>,
) -> anyhow::Result<(Admission, Box<dyn Stream>)> {
    let identity = seed.identity.lock().await.clone();
    let mut stream = connector(&identity)?.connect(name.clone(), stream).await?;
    let is_certified = is_certified(
        stream.get_ref().1.peer_certificates().unwrap_or_default(),
        name,
        &identity.hub.authority,
    );
    let stranger = || {
        anyhow!(
            "its certificate is not for this name from the hub's authority; TLS must reach sower's listener unbroken"
        )
    };
    ensure!(is_certified || identity.proof.is_some(), stranger());
    let hello = Hello {
        protocol: PROTOCOL,
        version: env!("CARGO_PKG_VERSION").to_owned(),
        instance: instance.to_owned(),
        seed: seed.name.clone(),
        namespace: seed.namespace.clone(),
        token: is_certified.then(|| identity.hub.token.clone()),
        request: CertificateParams::default().serialize_request(&KeyPair::from_pem(&identity.key)?)?.pem()?,
    };
    wire::write(&mut stream, &wire::frame(&hello)).await?;
    let Welcome { admission, credentials } =
        serde_json::from_slice(&wire::read(&mut stream, greeting::LARGEST).await?)
            .ok()
            .context("its answer is not that of a sower")?;
    let is_proved = identity.proof.as_ref().zip(credentials.as_ref()).is_some_and(|(secret, given)| {
        let (expected, given) =
            (greeting::proof(stream.get_ref().1, secret), hex::decode(&given.proof).unwrap_or_default());
        expected.is_ok_and(|expected| expected.verify_slice(&given).is_ok())
    });
    ensure!(is_certified || is_proved, stranger());
    if let Some(credentials) = credentials {
        let renew = |identity: &mut Identity| {
            (identity.hub.authority, identity.proof) = (credentials.authority, Some(credentials.secret));
            if let Some(certificate) = credentials.certificate {
                identity.certificate = certificate;
            }
        };
        seed.update(renew).await?;
    }
    Ok((admission, Box::new(stream)))
}

fn connector(identity: &Identity) -> anyhow::Result<TlsConnector> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes())?;
    let mut config = ClientConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&[&TLS13])?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(HoldsItsKey(provider)))
        .with_client_auth_cert(vec![certificate], PrivateKeyDer::from_pem_slice(identity.key.as_bytes())?)?;
    config.alpn_protocols = vec![ALPN.to_vec()];
    Ok(Arc::new(config).into())
}

/// Whether `chain` has the authority with this hash, and that vouches for its first certificate as `name`.
fn is_certified(chain: &[CertificateDer<'_>], name: &ServerName<'_>, authority: &str) -> bool {
    let verify = || {
        let ((own, rest), mut roots) = (chain.split_first()?, RootCertStore::empty());
        roots.add(rest.iter().find(|certificate| hash(certificate) == authority)?.clone()).ok()?;
        let verifier =
            WebPkiServerVerifier::builder_with_provider(roots.into(), aws_lc_rs::default_provider().into());
        verifier.build().ok()?.verify_server_cert(own, &[], name, &[], UnixTime::now()).ok()
    };
    verify().is_some()
}

/// The handshake proves only that the server has the key of its certificate. [`greet`] then decides whose that is, before
/// it sends the token or believes a word.
#[derive(Debug)]
struct HoldsItsKey(Arc<CryptoProvider>);

impl ServerCertVerifier for HoldsItsKey {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(Error::General("an agent speaks only TLS 1.3".to_owned()))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(
            message,
            certificate,
            signature,
            &self.0.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.signature_verification_algorithms.supported_schemes()
    }
}
