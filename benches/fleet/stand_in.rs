//! Light stand-ins for agents. They speak the protocol, and answer as a cluster without add-ons would.

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use rcgen::{CertificateParams, KeyPair, PublicKeyData};
use rustls::{
    ClientConfig, RootCertStore,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::{Value, json};
use sower::proto::{agent, names::DEFAULT_NAMESPACE};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    task::JoinHandle,
};
use tokio_rustls::{TlsConnector, client::TlsStream};

/// They all have one key, which the hub knows already.
pub(crate) struct StandIns {
    listener: SocketAddr,
    connector: TlsConnector,
    key: KeyPair,
}

impl StandIns {
    pub(crate) async fn new(hub: &Client, listener: SocketAddr) -> anyhow::Result<Self> {
        let authority =
            Api::<Secret>::namespaced(hub.clone(), DEFAULT_NAMESPACE).get("sower-listener-ca").await?;
        let authority =
            authority.data.and_then(|mut data| data.remove("tls.crt")).context("there is no authority")?;
        let (key, mut roots) = (KeyPair::generate()?, RootCertStore::empty());
        roots.add(CertificateDer::from_pem_slice(&authority.0)?)?;
        let own = vec![CertificateParams::default().self_signed(&key)?.into()];
        let mut config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_client_auth_cert(own, PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
        config.alpn_protocols = vec![b"sower-agent".to_vec()];
        config.resumption = rustls::client::Resumption::disabled();
        Ok(Self { listener, connector: Arc::new(config).into(), key })
    }

    /// By this the hub knows the one of `seed`.
    pub(crate) fn secret(&self, seed: &str) -> Value {
        json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": agent::secret_name(seed), "namespace": DEFAULT_NAMESPACE},
            "stringData": {agent::KEY: agent::hash(&self.key.subject_public_key_info()), agent::PROOF: seed},
        })
    }

    /// The task ends with the connection.
    pub(crate) async fn connect(&self, seed: &str) -> anyhow::Result<JoinHandle<anyhow::Result<()>>> {
        let stream = TcpStream::connect(self.listener).await?;
        stream.set_nodelay(true)?;
        let mut stream = self.connector.connect("localhost".try_into()?, stream).await?;
        let request = CertificateParams::default().serialize_request(&self.key)?.pem()?;
        let hello = json!({"protocol": 1, "version": "0", "instance": seed, "seed": seed, "namespace": DEFAULT_NAMESPACE, "request": request});
        send(&mut stream, &hello.to_string()).await?;
        let welcome = receive(&mut stream).await?;
        ensure!(welcome["admission"] == "Accepted", "{seed}: {}", welcome["admission"]);
        Ok(tokio::spawn(serve(stream, seed.to_owned())))
    }
}

async fn serve(mut stream: TlsStream<TcpStream>, seed: String) -> anyhow::Result<()> {
    loop {
        let message = receive(&mut stream).await?;
        let (call, request) = (&message["Call"]["call"], &message["Call"]["request"]);
        let asked =
            request["Agent"].as_object().or(request["Seed"].as_object()).and_then(|it| it.keys().next());
        let answer = match asked.map(String::as_str) {
            // A heartbeat gets one back.
            None => {
                send(&mut stream, "").await?;
                continue;
            }
            Some("probe") => json!({"id": seed, "version": "v1.34.0"}),
            Some("node_facts") => json!([null, null]),
            Some("keep_copy") => json!({"Kept": {"name": seed, "uid": seed}}),
            Some("strays") => json!([]),
            Some("refresh_apis") => json!(false),
            Some(_) => Value::Null,
        };
        send(&mut stream, &json!({"Return": {"call": call, "reply": {"Ok": answer}}}).to_string()).await?;
    }
}

async fn send(stream: &mut TlsStream<TcpStream>, text: &str) -> anyhow::Result<()> {
    stream.write_all(&[&u32::try_from(text.len())?.to_be_bytes(), text.as_bytes()].concat()).await?;
    Ok(stream.flush().await?)
}

/// Null for a heartbeat.
async fn receive(stream: &mut TlsStream<TcpStream>) -> anyhow::Result<Value> {
    let mut frame = vec![0; stream.read_u32().await? as usize];
    stream.read_exact(&mut frame).await?;
    Ok(if frame.is_empty() { Value::Null } else { serde_json::from_slice(&frame)? })
}
