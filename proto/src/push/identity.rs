//! Whom a certificate names.

use std::net::IpAddr;

use jiff::Timestamp;
use kube::ResourceExt;
use x509_parser::prelude::{FromDer, GeneralName, X509Certificate};

use crate::{Seed, names};

const MOST_NAMES: usize = 100;

/// The names in a certificate. Who signed it is for the caller to check.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// Its subject's common name; empty unless it has exactly one.
    pub common_name: String,
    /// Its DNS, URI and IP alternative names.
    pub other_names: Vec<String>,
    /// When it is valid.
    pub valid: std::ops::RangeInclusive<Timestamp>,
}

impl Identity {
    /// Reads a certificate in DER.
    pub fn read(certificate: &[u8]) -> Result<Self, &'static str> {
        const UNSOUND: &str = "the certificate is not sound X.509";
        let (_, certificate) = X509Certificate::from_der(certificate).map_err(|_| UNSOUND)?;
        let names = certificate.subject_alternative_name().map_err(|_| UNSOUND)?;
        let names = names.map(|names| &*names.value.general_names).unwrap_or_default();
        if names.len() > MOST_NAMES {
            return Err("the certificate has too many names");
        }
        let other_names = names.iter().filter_map(|name| match *name {
            GeneralName::DNSName(text) | GeneralName::URI(text) => Some(text.to_owned()),
            GeneralName::IPAddress(bytes) => {
                let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
                Some(v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()?.to_string())
            }
            _ => None,
        });
        let common_name = match &*certificate.subject().iter_common_name().collect::<Vec<_>>() {
            [only] => only.as_str().map_err(|_| UNSOUND)?.to_owned(),
            _ => String::new(),
        };
        let validity = certificate.validity();
        // "Never" is written as the last second of 9999, which is beyond a timestamp's range.
        let [from, to] = [validity.not_before, validity.not_after]
            .map(|time| Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX));
        Ok(Self { common_name, other_names: other_names.collect(), valid: from..=to })
    }

    /// Whether it has the name of `seed`, or exactly its domain.
    pub fn belongs_to(&self, seed: &Seed) -> bool {
        let domain = names::annotation(&seed.metadata, names::DOMAIN_ANNOTATION).filter(|it| !it.is_empty());
        self.common_name == seed.name_any() || self.other_names.iter().any(|name| Some(&**name) == domain)
    }
}
