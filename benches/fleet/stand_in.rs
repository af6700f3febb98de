//! Light stand-ins for agents. They speak the protocol and report as a healthy seed would, but have no cluster.

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, bail};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256, PublicKeyData};
use rustls::{
    ClientConfig, RootCertStore,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::{Value, json};
use sower::proto::{Release, agent, condition::Verdict, digest, names::DEFAULT_NAMESPACE};
use sower_runtime::Backoff;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    time::{Instant, sleep, timeout},
};
use tokio_rustls::TlsConnector;

// These four are as an agent has them.
const REDIAL: Backoff = Backoff { first: Duration::from_millis(100), most: Duration::from_secs(15) };
const STEADY: Duration = Duration::from_secs(5);
const GREET: Duration = Duration::from_secs(15);
const SILENCE: Duration = Duration::from_secs(30);

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// They all have one key, which the hub knows already.
pub(crate) struct StandIns {
    /// Each dial goes to any of them, as through a Service.
    listeners: Vec<SocketAddr>,
    connector: TlsConnector,
    key: String,
    certificate_request: String,
    pub(crate) counts: Counts,
}

#[derive(Default)]
pub(crate) struct Counts {
    /// Those that are connected now.
    pub(crate) connected: AtomicUsize,
    pub(crate) dials: AtomicUsize,
    /// The orders that have been carried out.
    pub(crate) orders: AtomicUsize,
}

impl StandIns {
    pub(crate) async fn new(hub: &Client, listeners: Vec<SocketAddr>) -> anyhow::Result<Arc<Self>> {
        let authority =
            Api::<Secret>::namespaced(hub.clone(), DEFAULT_NAMESPACE).get("sower-listener-ca").await?;
        let authority =
            authority.data.and_then(|mut data| data.remove("tls.crt")).context("there is no authority")?;
        let (key, mut roots) = (KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?, RootCertStore::empty());
        roots.add(CertificateDer::from_pem_slice(&authority.0)?)?;
        let own = vec![CertificateParams::default().self_signed(&key)?.into()];
        let mut config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_client_auth_cert(own, PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
        config.alpn_protocols = vec![b"sower-agent".to_vec()];
        config.resumption = rustls::client::Resumption::disabled();
        Ok(Arc::new(Self {
            listeners,
            connector: Arc::new(config).into(),
            certificate_request: CertificateParams::default().serialize_request(&key)?.pem()?,
            key: agent::hash(&key.subject_public_key_info()),
            counts: Counts::default(),
        }))
    }

    /// By this the hub knows the one of `seed`.
    pub(crate) fn secret(&self, seed: &str) -> Value {
        json!({
            "apiVersion": "v1", "kind": "Secret", "type": agent::SECRET_TYPE,
            "metadata": {"name": agent::secret_name(seed), "namespace": DEFAULT_NAMESPACE},
            "stringData": {agent::KEY: self.key, agent::PROOF: seed},
        })
    }

    /// Is the agent of `seed`, and dials again whenever it must.
    pub(crate) async fn run(self: Arc<Self>, seed: String) {
        let (mut cluster, mut failures) = (Cluster { seed, ..Cluster::default() }, 0);
        loop {
            failures += 1;
            self.counts.dials.fetch_add(1, Ordering::Relaxed);
            if let Ok(stream) = Box::pin(self.dial(&cluster.seed)).await {
                let begun = Instant::now();
                self.counts.connected.fetch_add(1, Ordering::Relaxed);
                let Err(_) = cluster.serve(stream, &self.counts).await;
                self.counts.connected.fetch_sub(1, Ordering::Relaxed);
                failures = if begun.elapsed() > STEADY { 0 } else { failures };
            }
            sleep(REDIAL.delay(failures)).await;
        }
    }

    async fn dial(&self, seed: &str) -> anyhow::Result<Box<dyn Stream>> {
        let tcp = TcpStream::connect(self.listeners[fastrand::usize(..self.listeners.len())]).await?;
        tcp.set_nodelay(true)?;
        let mut stream: Box<dyn Stream> = Box::new(tcp);
        // The second greeting is for the replica that the first has relayed it to.
        for _ in 0..2 {
            let admission;
            (admission, stream) = timeout(GREET, self.greet(seed, stream)).await??;
            match admission.as_str() {
                Some("Accepted") => return Ok(stream),
                Some("Relayed") => {}
                _ => break,
            }
        }
        bail!("the hub has not taken it")
    }

    async fn greet(&self, seed: &str, stream: Box<dyn Stream>) -> anyhow::Result<(Value, Box<dyn Stream>)> {
        let mut stream: Box<dyn Stream> =
            Box::new(self.connector.connect("localhost".try_into()?, stream).await?);
        let hello = json!({
            "protocol": 1, "version": "0", "instance": seed, "seed": seed, "namespace": DEFAULT_NAMESPACE,
            "request": self.certificate_request,
        });
        send(&mut stream, &hello).await?;
        Ok((receive(&mut stream).await?["admission"].take(), stream))
    }
}

/// What one seed would have.
#[derive(Default)]
struct Cluster {
    seed: String,
    /// By add-on: the release in its record.
    records: HashMap<String, Release>,
}

impl Cluster {
    async fn serve(
        &mut self,
        mut stream: Box<dyn Stream>,
        counts: &Counts,
    ) -> anyhow::Result<std::convert::Infallible> {
        // By call: the add-on and the release whose content it has asked for.
        let mut rendering = HashMap::new();
        loop {
            let mut message = timeout(SILENCE, receive(&mut stream)).await??;
            let (call, request) = (message["Call"]["call"].as_u64(), message["Call"]["request"].take());
            let spec = &request["Deliver"]["installation"]["spec"];
            let (call, answer) = if let Some(call) = message["Answer"]["question"].as_u64() {
                let Some((name, release)) = rendering.remove(&call) else { continue };
                (call, self.deliver(name, &release, counts))
            } else if let Some((call, name)) = call.zip(spec["name"].as_str()) {
                let release: Release = serde_json::from_value(spec["release"].clone())?;
                if self.records.get(name) != Some(&release) {
                    let asked = json!({"content": {"release": release}});
                    send(&mut stream, &json!({"Ask": {"call": call, "question": call, "asked": asked}}))
                        .await?;
                    rendering.insert(call, (name.to_owned(), release));
                    continue;
                }
                (call, self.deliver(name.to_owned(), &release, counts))
            } else if let Some(call) = call {
                (call, self.answer(&request))
            } else {
                // A heartbeat gets one back.
                send(&mut stream, &Value::Null).await?;
                continue;
            };
            send(&mut stream, &json!({"Return": {"call": call, "reply": {"Ok": answer}}})).await?;
        }
    }

    fn answer(&self, request: &Value) -> Value {
        let asked = request["Agent"].as_object().or(request["Seed"].as_object());
        match asked.and_then(|it| it.keys().next()).map_or("", String::as_str) {
            "probe" => json!({"id": self.seed, "version": "v1.34.0"}),
            "node_facts" => json!([null, null]),
            "keep_copy" => json!({"Kept": {"name": self.seed, "uid": self.seed}}),
            "strays" => json!([]),
            "refresh_apis" => json!(false),
            _ => Value::Null,
        }
    }

    /// Puts `release` into the record of `name`, and gives the report of that.
    fn deliver(&mut self, name: String, release: &Release, counts: &Counts) -> Value {
        let converged = json!({
            "applied": Verdict::ready("Applied", "1 object is applied"), "healthy": Verdict::ready("Healthy", "1 object is healthy"),
            "revision": release.revision, "depends_on": [], "repaired": [], "kept": [], "waits_for_pods": false,
        });
        let (recorded, before) = (digest(release), self.records.insert(name, release.clone()));
        let record = json!({
            "has_unwatched": false, "intents": [], "is_new": before.as_ref() != Some(release), "is_read": true,
            "earlier": before.filter(|before| before != release), "recorded": recorded, "delivered": [],
        });
        counts.orders.fetch_add(1, Ordering::Relaxed);
        json!({"Reported": {"converged": converged, "record": record, "required": {"Ok": null}}})
    }
}

/// Null is a heartbeat.
async fn send(stream: &mut Box<dyn Stream>, message: &Value) -> anyhow::Result<()> {
    let text = if message.is_null() { String::new() } else { message.to_string() };
    stream.write_all(&[&u32::try_from(text.len())?.to_be_bytes(), text.as_bytes()].concat()).await?;
    Ok(stream.flush().await?)
}

async fn receive(stream: &mut Box<dyn Stream>) -> anyhow::Result<Value> {
    let mut frame = vec![0; stream.read_u32().await? as usize];
    stream.read_exact(&mut frame).await?;
    Ok(if frame.is_empty() { Value::Null } else { serde_json::from_slice(&frame)? })
}
