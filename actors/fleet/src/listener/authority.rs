//! The certificate authority of the listener and of the reporters.

use std::time::{Duration, SystemTime};

use anyhow::{Context, anyhow, ensure};
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Api, api::PostParams};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose, PublicKeyData,
};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use sower_deliver::explain;
use sower_proto::{ObjectMeta, digest, push::Identity};

use super::{Listen, tls::Tls};
use crate::Shared;

/// The Secret on the hub: `tls.crt` and `tls.key`, and in `ca.crt` any further authorities to trust.
pub(crate) const AUTHORITY: &str = "sower-listener-ca";
const LIFETIME: Duration = Duration::from_hours(10 * 365 * 24);
/// Clocks differ.
const BACKDATED: Duration = Duration::from_mins(5);

pub(crate) struct Authority {
    issuer: Issuer<'static, KeyPair>,
    /// Its own certificate and those that are trusted besides, in PEM.
    pub(super) trusted: String,
    pub(super) tls: Tls,
}

/// A certificate and its key, in PEM.
pub(super) struct Issued {
    pub(super) certificate: String,
    pub(super) key: String,
}

impl Authority {
    /// Reads it from the hub. It is made if there is none, and anew before its certificates would outlive it.
    pub(super) async fn keep(shared: &Shared, listen: &Listen) -> anyhow::Result<Self> {
        let secrets = Api::<Secret>::namespaced(shared.hub.client.clone(), &shared.settings.namespace);
        loop {
            let live = secrets.get_opt(AUTHORITY).await.map_err(|error| anyhow!(explain(&error)))?;
            let text = |key: &str| {
                let bytes = live.as_ref().and_then(|it| it.data.as_ref()?.get(key));
                bytes.map(|it| String::from_utf8_lossy(&it.0).trim().to_owned() + "\n").unwrap_or_default()
            };
            let trusted = text("tls.crt") + &text("ca.crt");
            // One that someone else has put there is theirs to renew.
            let is_ours = |it: &Identity| it.common_name == AUTHORITY;
            let ends = |it: Identity| {
                *it.valid.end() < (Timestamp::now() + listen.certificate_lifetime.min(LIFETIME / 2))
            };
            let own = CertificateDer::from_pem_slice(text("tls.crt").as_bytes())
                .ok()
                .and_then(|der| Identity::read(&der).ok());
            if live.is_some() && !own.filter(is_ours).is_some_and(ends) {
                return Self::new(&text("tls.crt"), &text("tls.key"), trusted, listen);
            }
            let Issued { certificate, key } = self_signed()?;
            let data = [("tls.crt", certificate), ("tls.key", key), ("ca.crt", trusted)];
            let metadata = ObjectMeta { name: Some(AUTHORITY.to_owned()), ..ObjectMeta::default() };
            let secret = Secret {
                data: Some(data.map(|(key, text)| (key.to_owned(), ByteString(text.into_bytes()))).into()),
                ..live.clone().unwrap_or(Secret {
                    metadata,
                    type_: Some("kubernetes.io/tls".to_owned()),
                    ..Secret::default()
                })
            };
            let written = match live {
                Some(_) => secrets.replace(AUTHORITY, &PostParams::default(), &secret).await,
                None => secrets.create(&PostParams::default(), &secret).await,
            };
            match written {
                // Another worker was first.
                Err(kube::Error::Api(status)) if status.code == 409 => {}
                written => drop(written.map_err(|error| anyhow!(explain(&error)))?),
            }
        }
    }

    fn new(certificate: &str, key: &str, trusted: String, listen: &Listen) -> anyhow::Result<Self> {
        let key = KeyPair::from_pem(key).ok().context("tls.key is not a private key in PEM")?;
        let der = CertificateDer::from_pem_slice(certificate.as_bytes())
            .ok()
            .context("tls.crt is not a certificate in PEM")?;
        ensure!(
            der.windows(key.der_bytes().len()).any(|it| it == key.der_bytes()),
            "tls.key is not the key of tls.crt"
        );
        let issuer =
            Issuer::from_ca_cert_der(&der, key).context("tls.crt is not the certificate of an authority")?;
        let host = listen.url.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let names = vec![
            host,
            listen.socket.local_addr()?.ip().to_string(),
            "localhost".to_owned(),
            "127.0.0.1".to_owned(),
        ];
        let own = issue(
            &issuer,
            "sower listener",
            names,
            ExtendedKeyUsagePurpose::ServerAuth,
            listen.certificate_lifetime,
        )?;
        Ok(Self { tls: Tls::new(&own, &trusted)?, issuer, trusted })
    }

    pub(super) fn digest(&self) -> String {
        digest(&self.trusted)
    }

    /// The certificate with which the seed `name` reports.
    pub(super) fn issue(&self, name: &str, lifetime: Duration) -> Result<Issued, rcgen::Error> {
        issue(&self.issuer, name, Vec::new(), ExtendedKeyUsagePurpose::ClientAuth, lifetime)
    }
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

fn self_signed() -> Result<Issued, rcgen::Error> {
    let (mut params, key) = (params(AUTHORITY, Vec::new(), LIFETIME)?, KeyPair::generate()?);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    Ok(Issued { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
}

fn issue(
    by: &Issuer<'_, KeyPair>,
    common_name: &str,
    names: Vec<String>,
    purpose: ExtendedKeyUsagePurpose,
    lifetime: Duration,
) -> Result<Issued, rcgen::Error> {
    let (mut params, key) = (params(common_name, names, lifetime)?, KeyPair::generate()?);
    (params.key_usages, params.extended_key_usages) =
        (vec![KeyUsagePurpose::DigitalSignature], vec![purpose]);
    params.use_authority_key_identifier_extension = true;
    Ok(Issued { certificate: params.signed_by(&key, by)?.pem(), key: key.serialize_pem() })
}
