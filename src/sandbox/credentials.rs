//! The random keys and tokens of one cluster.

use std::{fs, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    PKCS_ECDSA_P256_SHA256,
};

/// An account with full rights on a cluster.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum User {
    /// For people and tests, and for the cluster's own controllers.
    Admin,
    /// For sower alone. Its requests are in the audit log.
    Sower,
}

pub(super) struct Credentials {
    /// The authority's certificate, as a kubeconfig holds it.
    pub(super) authority: String,
    admin: String,
    sower: String,
}

impl Credentials {
    /// Writes `ca`, `server` and `client`, each as `.crt` and `.key`, and `accounts.key` and `tokens.csv` into `folder`.
    /// The server is known by `names` too.
    pub(super) fn generate(folder: &Path, names: &[String]) -> anyhow::Result<Self> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "sower sandbox");
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?)?;

        let mut server =
            CertificateParams::new([&["127.0.0.1".to_owned(), "localhost".to_owned()], names].concat())?;
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;

        // The API server's, for the kubelet and for aggregated APIs.
        let mut client = CertificateParams::default();
        client.distinguished_name.push(DnType::CommonName, "kube-apiserver");
        client.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        let client_key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;

        let (admin, sower) = (token()?, token()?);
        for (file, content) in [
            ("ca.crt", authority.pem()),
            ("ca.key", authority.key().serialize_pem()),
            ("server.crt", server.signed_by(&key, &authority)?.pem()),
            ("server.key", key.serialize_pem()),
            ("client.crt", client.signed_by(&client_key, &authority)?.pem()),
            ("client.key", client_key.serialize_pem()),
            ("accounts.key", KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256)?.serialize_pem()),
            ("tokens.csv", format!("{admin},admin,1,system:masters\n{sower},sower,2,system:masters\n")),
        ] {
            fs::write(folder.join(file), content)?;
        }
        Ok(Self { authority: BASE64_STANDARD.encode(authority.pem()), admin, sower })
    }

    pub(super) fn token(&self, user: User) -> &str {
        match user {
            User::Admin => &self.admin,
            User::Sower => &self.sower,
        }
    }
}

fn token() -> anyhow::Result<String> {
    Ok(sower_deliver::random_hex(24)?)
}
