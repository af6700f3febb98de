//! An agent that has been taken over. The test speaks the protocol itself, with the certificate of the Seed `b`.

use std::sync::Arc;

use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::identity;
use crate::rig::{Rig, config_map, mentions, succeeded};

struct Rogue(TlsStream<TcpStream>);

impl Rogue {
    /// With the key of the agent on the second cluster. Also gives the hub's admission.
    async fn connect(rig: &Rig, seed: &str, protocol: u32) -> (Self, Value) {
        let own = identity(&rig.seeds[1]).await;
        let [key, certificate] = ["key", "certificate"].map(|field| own[field].as_str().unwrap().as_bytes());
        let read = [
            "get",
            "secret",
            "sower-listener-ca",
            "-o=go-template={{index .data \"tls.crt\" | base64decode}}",
        ];
        let mut roots = RootCertStore::empty();
        roots
            .add(
                CertificateDer::from_pem_slice(succeeded(rig.hub.kubectl(&read, "").await).as_bytes())
                    .unwrap(),
            )
            .unwrap();
        let chain = vec![CertificateDer::from_pem_slice(certificate).unwrap()];
        let config =
            ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_root_certificates(roots);
        let mut config =
            config.with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(key).unwrap()).unwrap();
        config.alpn_protocols = vec![b"sower-agent".to_vec()];
        let stream = TcpStream::connect(rig.listener()).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let connect = TlsConnector::from(Arc::new(config)).connect("localhost".try_into().unwrap(), stream);
        let mut rogue = Self(connect.await.unwrap());
        let hello = json!({
            "protocol": protocol, "version": "9.9.9", "instance": "rogue", "seed": seed, "namespace": rig.ns,
            "token": own["hub"]["token"], "request": "",
        });
        rogue.send(hello).await;
        let admission = rogue.receive().await.unwrap()["admission"].take();
        (rogue, admission)
    }

    async fn send(&mut self, message: Value) {
        let text = message.to_string();
        self.0.write_u32(text.len().try_into().unwrap()).await.unwrap();
        self.0.write_all(text.as_bytes()).await.unwrap();
        self.0.flush().await.unwrap();
    }

    /// `None` once the hub has hung up.
    async fn receive(&mut self) -> Option<Value> {
        loop {
            let mut frame = vec![0; self.0.read_u32().await.ok()? as usize];
            self.0.read_exact(&mut frame).await.ok()?;
            if !frame.is_empty() {
                return Some(serde_json::from_slice(&frame).unwrap());
            }
        }
    }

    /// Answers as a sound agent on the cluster `id` would, until there is an order. Gives its call and the order.
    async fn next_order(&mut self, id: &Value) -> (Value, Value) {
        loop {
            let message = self.receive().await.unwrap();
            let (call, request) = (&message["Call"]["call"], &message["Call"]["request"]);
            if request["Deliver"].is_object() {
                return (call.clone(), request["Deliver"].clone());
            }
            let Some(asked) = request["Agent"].as_object().or(request["Seed"].as_object()) else { continue };
            let answer = match &**asked.keys().next().unwrap() {
                "probe" => json!({"id": id, "version": "v1.33.0"}),
                "node_facts" => json!([null, null]),
                "keep_copy" => json!("Itself"),
                "strays" => json!([]),
                "refresh_apis" => json!(false),
                _ => Value::Null,
            };
            self.send(json!({"Return": {"call": call, "reply": {"Ok": answer}}})).await;
        }
    }

    async fn ask(&mut self, call: &Value, asked: Value) -> Value {
        self.send(json!({"Ask": {"call": call, "question": 0, "asked": asked}})).await;
        loop {
            let mut message = self.receive().await.unwrap();
            if message["Answer"].is_object() {
                return message["Answer"]["reply"].take();
            }
        }
    }
}

#[tokio::test]
async fn a_second_seed_s_certificate_gets_nothing_of_the_first_by_any_call() {
    let rig = Rig::for_agents(&[]).await;
    let agents = [rig.join(&rig.seeds[0]).await, rig.join(&rig.seeds[1]).await];
    rig.hub.label("Seed", "a", json!({"is": "a"})).await;
    rig.hub.secret("values-a", "values.yaml", "secret: ONLY-FOR-A").await;
    rig.hub.secret("values-b", "values.yaml", "secret: for-b").await;
    rig.chart_package("app", &config_map("app", "{{ .Values.secret }}")).await;
    let overlay = json!({"seedSelector": {"matchLabels": {"is": "a"}}, "values": {"more": "ONLY-FOR-A"}});
    let spec = json!({"valuesFrom": [{"secretName": "values-${seed.name}"}], "overlays": [overlay]});
    rig.hub.patch("Package", "app", json!({"spec": spec})).await;
    rig.install(&["app"]).await;
    rig.seeds[0].holds("app", "ONLY-FOR-A").await;
    rig.no_backlog().await;
    let [_first, second] = agents;
    drop(second);
    let [of_a, of_b] = ["a", "b"].map(|seed| rig.installation(seed, "app"));
    let before = rig.hub.get("Installation", &of_a).await;
    let foreign = &before["spec"]["release"];

    mentions(&Rogue::connect(&rig, "a", 1).await.1.to_string(), &["Refused"]);
    mentions(&Rogue::connect(&rig, "b", 2).await.1.to_string(), &["Later", "protocol 2"]);
    mentions(&rig.hub.stalled("Seed", "b", "AgentMismatch").await, &["protocol 2", "the hub 1"]);
    let (mut rogue, admission) = Rogue::connect(&rig, "b", 1).await;
    assert_eq!(admission, "Accepted");
    let id = rig.seeds[1].uid("Namespace", "kube-system").await;
    let (call, order) = rogue.next_order(&id).await;
    assert_eq!(order["installation"]["metadata"]["name"], *of_b);

    let own = &order["installation"]["spec"]["release"];
    mentions(&rogue.ask(&call, json!({"content": {"release": own}})).await.to_string(), &["for-b"]);
    let mut mixed = own.clone();
    mixed["valuesFrom"] = foreign["valuesFrom"].clone();
    let mut heard = order.to_string();
    for (asked, is_refused) in [
        (json!({"content": {"release": own}}), false),
        (json!({"content": {"release": foreign}}), true),
        (json!({"content": {"release": mixed}}), true),
        (json!({"same_values": {"recorded": foreign, "digest": null}}), false),
        (json!({"neighbours": {}}), false),
        (json!({"intents": {}}), false),
        (json!({"rival": {"other": "a"}}), false),
        (json!({"rival": {"other": "../secrets/values-a"}}), false),
        (json!({"confirm_epoch": {"later": 9}}), false),
        (json!({"note_purge": {"what": "nothing"}}), false),
        (json!({"reporter": {}}), true),
        (json!({"confirm_removal": {}}), true),
    ] {
        let reply = rogue.ask(&call, asked.clone()).await;
        assert_eq!(reply.get("Err").is_some(), is_refused, "{asked}: {reply}");
        heard += &reply.to_string();
    }
    let snapshot = foreign["valuesFrom"][0]["snapshot"].as_str().unwrap();
    assert!(!["ONLY-FOR-A", snapshot, &of_a].iter().any(|secret| heard.contains(secret)), "{heard}");

    // Neither a removal that nobody has ordered nor a wake-up for the other seed has any effect.
    rogue.send(json!({"Wake": {"whom": {"Installation": of_a}, "cause": "", "traceparent": ""}})).await;
    rogue.send(json!({"Return": {"call": call, "reply": {"Ok": {"Removed": {"kept": ""}}}}})).await;
    let (call, order) = rogue.next_order(&id).await;
    assert_eq!(order["installation"]["metadata"]["finalizers"], json!(["sower.dev/cleanup"]));
    assert_eq!(rig.hub.get("Installation", &of_a).await, before);

    for _ in 0..1000 {
        rogue.ask(&call, json!({"intents": {}})).await;
    }
    crate::rig::logs(rig.sower(), "has asked for more than it may").await;
    rogue.0.write_u32((1 << 20) + 1).await.unwrap();
    rogue.0.flush().await.unwrap();
    crate::rig::logs(rig.sower(), "a message has more than 1024 KiB").await;
}
