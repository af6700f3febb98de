//! A certificate authority that lives in a Secret on the hub.

use std::time::{Duration, SystemTime};

use anyhow::{Context, anyhow, ensure};
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Api, api::PostParams};
use rcgen::{
    BasicConstraints, CertificateParams, CertificateSigningRequestParams, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose, PublicKeyData,
};
use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use sower_deliver::{explain, lost_race};
use sower_proto::{ObjectMeta, digest, push::Identity};

use crate::hub::Hub;

/// The Secret with the authority of the listener and of the reporters.
pub(crate) const LISTENER: &str = "sower-listener-ca";
/// The Secret with the mesh's authority. The listener's would not do, as seeds hold certificates from that.
pub(crate) const MESH: &str = "sower-mesh-ca";

const LIFETIME: Duration = Duration::from_hours(10 * 365 * 24);
/// Clocks differ.
const BACKDATED: Duration = Duration::from_mins(5);

pub(crate) struct Authority {
    issuer: Issuer<'static, KeyPair>,
    pub(crate) certificate: CertificateDer<'static>,
    /// Its own certificate and those that are trusted besides, in PEM.
    pub(crate) trusted: String,
    /// Of the certificates that it issues.
    lifetime: Duration,
}

/// A certificate and its key, in PEM.
pub(crate) struct Issued {
    pub(crate) certificate: String,
    pub(crate) key: String,
}

impl Issued {
    pub(crate) fn der(&self) -> anyhow::Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
        let certificate = CertificateDer::from_pem_slice(self.certificate.as_bytes())?;
        Ok((vec![certificate], PrivateKeyDer::from_pem_slice(self.key.as_bytes())?))
    }
}

impl Authority {
    /// Reads the Secret `name`: `tls.crt` and `tls.key`, and in `ca.crt` any further authorities to trust.
    /// It is made if there is none, and anew before certificates of `lifetime` would outlive it.
    pub(crate) async fn keep(hub: &Hub, name: &str, lifetime: Duration) -> anyhow::Result<Self> {
        let kept = Self::read_or_make(hub, name, lifetime).await;
        kept.with_context(|| format!("cannot use the authority in Secret {}/{name}", hub.namespace))
    }

    async fn read_or_make(hub: &Hub, name: &str, lifetime: Duration) -> anyhow::Result<Self> {
        let secrets = Api::<Secret>::namespaced(hub.client.clone(), &hub.namespace);
        loop {
            let live = secrets.get_opt(name).await.map_err(|error| anyhow!(explain(&error)))?;
            let text = |key: &str| {
                let bytes = live.as_ref().and_then(|secret| secret.data.as_ref()?.get(key));
                bytes
                    .map(|bytes| String::from_utf8_lossy(&bytes.0).trim().to_owned() + "\n")
                    .unwrap_or_default()
            };
            let trusted = text("tls.crt") + &text("ca.crt");
            // One that someone else has put there is theirs to renew.
            let is_ours = |identity: &Identity| identity.common_name == name;
            let ends =
                |identity: Identity| *identity.valid.end() < (Timestamp::now() + lifetime.min(LIFETIME / 2));
            let own = CertificateDer::from_pem_slice(text("tls.crt").as_bytes())
                .ok()
                .and_then(|der| Identity::read(&der).ok());
            if live.is_some() && !own.filter(is_ours).is_some_and(ends) {
                let (issuer, certificate) = issuer(&text("tls.crt"), &text("tls.key"))?;
                return Ok(Self { issuer, certificate, trusted, lifetime });
            }
            let Issued { certificate, key } = self_signed(name)?;
            let data = [("tls.crt", certificate), ("tls.key", key), ("ca.crt", trusted)];
            let metadata = ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() };
            let secret = Secret {
                data: Some(data.map(|(key, text)| (key.to_owned(), ByteString(text.into_bytes()))).into()),
                ..live.clone().unwrap_or(Secret {
                    metadata,
                    type_: Some("kubernetes.io/tls".to_owned()),
                    ..Secret::default()
                })
            };
            let written = match live {
                Some(_) => secrets.replace(name, &PostParams::default(), &secret).await,
                None => secrets.create(&PostParams::default(), &secret).await,
            };
            match written {
                // Another replica was first.
                Err(error) if lost_race(&error) => {}
                written => drop(written.map_err(|error| anyhow!(explain(&error)))?),
            }
        }
    }

    pub(crate) fn digest(&self) -> String {
        digest(&self.trusted)
    }

    pub(crate) fn roots(&self) -> RootCertStore {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(self.trusted.as_bytes()).flatten());
        roots
    }

    /// How long until it should be read again, and the certificates from it renewed.
    pub(crate) fn due_in(&self) -> Duration {
        (self.lifetime / 2).min(Duration::from_hours(24))
    }

    pub(crate) fn issue(
        &self,
        common_name: &str,
        names: Vec<String>,
        purposes: &[ExtendedKeyUsagePurpose],
    ) -> Result<Issued, rcgen::Error> {
        let key = new_key()?;
        Ok(Issued { certificate: self.sign(common_name, names, purposes, &key)?, key: key.serialize_pem() })
    }

    /// A client's certificate for `seed`. Of `request`, which is in PEM and must be for `key`, nothing else is taken.
    pub(crate) fn certify(&self, seed: &str, request: &str, key: &[u8]) -> anyhow::Result<String> {
        let requested = CertificateSigningRequestParams::from_pem(request)?.public_key;
        ensure!(requested.subject_public_key_info() == key, "the request is for another key");
        Ok(self.sign(seed, Vec::new(), &[ExtendedKeyUsagePurpose::ClientAuth], &requested)?)
    }

    fn sign(
        &self,
        common_name: &str,
        names: Vec<String>,
        purposes: &[ExtendedKeyUsagePurpose],
        key: &impl PublicKeyData,
    ) -> Result<String, rcgen::Error> {
        let mut params = params(common_name, names, self.lifetime)?;
        (params.key_usages, params.extended_key_usages) =
            (vec![KeyUsagePurpose::DigitalSignature], purposes.to_vec());
        params.use_authority_key_identifier_extension = true;
        Ok(params.signed_by(key, &self.issuer)?.pem())
    }
}

fn issuer(
    certificate: &str,
    key: &str,
) -> anyhow::Result<(Issuer<'static, KeyPair>, CertificateDer<'static>)> {
    let key = KeyPair::from_pem(key).ok().context("tls.key is not a private key in PEM")?;
    let der = CertificateDer::from_pem_slice(certificate.as_bytes())
        .ok()
        .context("tls.crt is not a certificate in PEM")?;
    ensure!(
        der.windows(key.der_bytes().len()).any(|bytes| bytes == key.der_bytes()),
        "tls.key is not the key of tls.crt"
    );
    Ok((Issuer::from_ca_cert_der(&der, key).context("tls.crt is not the certificate of an authority")?, der))
}

fn params(
    common_name: &str,
    names: Vec<String>,
    lifetime: Duration,
) -> Result<CertificateParams, rcgen::Error> {
    let (mut params, now) = (CertificateParams::new(names)?, SystemTime::now());
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    (params.not_before, params.not_after) = ((now - BACKDATED).into(), (now + lifetime).into());
    Ok(params)
}

fn self_signed(name: &str) -> Result<Issued, rcgen::Error> {
    let (mut params, key) = (params(name, Vec::new(), LIFETIME)?, new_key()?);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    Ok(Issued { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
}

/// A handshake with rcgen's default curve takes several times the CPU, and thousands of agents may dial at once.
pub(crate) fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}
