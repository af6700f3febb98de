//! A client certificate. rustls would refuse one of X.509 version 1, which `openssl x509 -req` makes and API servers take.

use std::sync::Arc;

use parking_lot::Mutex;
use rustls::{
    Error, SignatureScheme,
    client::ResolvesClientCert,
    crypto::aws_lc_rs::sign::any_supported_type,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};

/// The one that the next connection shows, if any.
#[derive(Debug, Default)]
pub(super) struct Identity(Mutex<Option<Arc<CertifiedKey>>>);

impl Identity {
    /// Both are in PEM.
    pub(super) fn set(&self, certificates: &[u8], key: &[u8]) -> Result<(), &'static str> {
        let chain: Vec<_> = CertificateDer::pem_slice_iter(certificates).flatten().collect();
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| "a client key that is not in PEM, or is encrypted")?;
        let key = any_supported_type(&key)
            .map_err(|_| "a client key that is not RSA of 2048 bits or more, ECDSA or Ed25519")?;
        if chain.is_empty() {
            return Err("a client certificate that is not in PEM");
        }
        let pair = CertifiedKey::new(chain, key);
        if pair.keys_match() == Err(Error::InconsistentKeys(rustls::InconsistentKeys::KeyMismatch)) {
            return Err("a client key that does not fit its certificate");
        }
        *self.0.lock() = Some(pair.into());
        Ok(())
    }

    /// The certificate itself, without its chain.
    pub(super) fn leaf(&self) -> Option<CertificateDer<'static>> {
        self.0.lock().as_ref()?.cert.first().cloned()
    }
}

impl ResolvesClientCert for Identity {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.0.lock().clone()
    }

    fn has_certs(&self) -> bool {
        self.0.lock().is_some()
    }
}
