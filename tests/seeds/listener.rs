//! The listener's wire contracts, and whom it believes.

use std::time::{Duration, SystemTime};

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{CertificateParams, DnType, Issuer, KeyPair};
use reqwest::{Certificate, Client, Identity};
use serde_json::json;
use tokio::{io::AsyncWriteExt, net::TcpStream, process::Command};

use crate::rig::{Rig, run, succeeded, write_files};

const V1: &str = "/v1/lifecycle-manager/event";
const V2: &str = "/v2/sower/event";

/// As Kyma's runtime watcher writes it.
fn event(owner: &str) -> String {
    let kind = json!({"group": "operator.kyma-project.io", "version": "v1beta2", "kind": "Kyma"});
    let watched = json!({"Namespace": "kyma-system", "Name": "default"});
    json!({"owner": {"Namespace": "kcp-system", "Name": owner}, "watched": watched, "watchedGvk": kind})
        .to_string()
}

/// A sower that listens, with the Seeds `a` and `b`. `a` has a domain, and the ModuleSet `kyma-a`.
struct Door {
    rig: Rig,
    authority: String,
    issuer: Issuer<'static, KeyPair>,
}

impl Door {
    async fn open(flags: &[&str]) -> Self {
        let mut rig = Rig::with_seeds(2).await;
        rig.hub
            .patch("Seed", "a", json!({"metadata": {"annotations": {"sower.dev/domain": "a.example.com"}}}))
            .await;
        rig.hub.put("ModuleSet", "kyma-a", json!({"seedName": "a"})).await;
        rig.start(&[&["--listen=127.0.0.1:0"], flags].concat()).await;
        rig.all_ready().await;
        let secret = rig.hub.get("Secret", "sower-listener-ca").await;
        let [authority, key] = ["tls.crt", "tls.key"].map(|key| {
            String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap()).unwrap()).unwrap()
        });
        let issuer = Issuer::from_ca_cert_pem(&authority, KeyPair::from_pem(&key).unwrap()).unwrap();
        Self { rig, authority, issuer }
    }

    /// A certificate followed by its key. `how` is `good`, `expired`, or `foreign` for one that signs itself.
    fn certificate(&self, common_name: &str, names: &[&str], how: &str) -> String {
        let mut params =
            CertificateParams::new(names.iter().map(|name| (*name).to_owned()).collect::<Vec<_>>()).unwrap();
        params.distinguished_name.push(DnType::CommonName, common_name);
        if how == "expired" {
            params.not_after = (SystemTime::now() - Duration::from_mins(1)).into();
        }
        let key = KeyPair::generate().unwrap();
        let signed =
            if how == "foreign" { params.self_signed(&key) } else { params.signed_by(&key, &self.issuer) };
        signed.unwrap().pem() + &key.serialize_pem()
    }

    fn client(&self, certificate: &str) -> Client {
        let client = Client::builder()
            .no_proxy()
            .tls_certs_only([Certificate::from_pem(self.authority.as_bytes()).unwrap()]);
        client.identity(Identity::from_pem(certificate.as_bytes()).unwrap()).build().unwrap()
    }

    async fn post(&self, client: &Client, path: &str, body: &str) -> u16 {
        let response = client
            .post(format!("https://{}{path}", self.rig.listener()))
            .body(body.to_owned())
            .send()
            .await
            .unwrap();
        let code = response.status().as_u16();
        assert!(!response.text().await.unwrap().contains("MARKER"));
        code
    }

    fn woken(&self) -> Vec<String> {
        let pushed = self.rig.log().into_iter().filter(|line| line["message"] == "an event was pushed");
        pushed.map(|line| line["seed"].as_str().unwrap().to_owned()).collect()
    }
}

#[tokio::test]
#[ignore = "needs curl"]
async fn curl_gets_the_right_answer_for_each_certificate() {
    let door = Door::open(&[]).await;
    for (name, how, code) in [
        ("a", "good", "200"),
        ("b", "good", "403"),
        ("a", "foreign", "401"),
        ("a", "expired", "401"),
        ("", "none", "401"),
    ] {
        let files = [("ca.pem", &*door.authority), ("client.pem", &door.certificate(name, &[], how))];
        let mut curl = Command::new("curl");
        curl.current_dir(write_files(&door.rig.folder, &files));
        curl.args([
            "--silent",
            "--show-error",
            "--noproxy",
            "*",
            "--cacert",
            "ca.pem",
            "-o",
            "answer",
            "-w",
            "%{http_code}",
        ]);
        curl.args(["--cert", "client.pem"].iter().filter(|_| how != "none"));
        curl.args(["--data", &event("kyma-a"), &format!("https://{}{V1}", door.rig.listener())]);
        assert_eq!(succeeded(run(&mut curl, "").await), code, "{name} {how}");
    }
    assert_eq!(door.woken(), ["a"]);
}

#[tokio::test]
async fn both_contracts_are_spoken_and_an_event_wakes_only_the_seed_of_its_certificate() {
    let door = Door::open(&[]).await;
    let [by_name, by_domain, other, nobody] =
        [("a", "x"), ("runtime-id", "a.example.com"), ("b", "x"), ("c", "A.example.com")]
            .map(|(name, domain)| door.client(&door.certificate(name, &[domain], "good")));
    let [foreign, expired] = ["foreign", "expired"].map(|how| door.client(&door.certificate("a", &[], how)));
    let (large, ownerless) = (format!("\"MARKER{}\"", " ".repeat(16384)), r#"{"watched": {"Name": "w"}}"#);
    for (client, path, body, code) in [
        (&by_name, V1, &*event("kyma-a"), 200),
        (&by_domain, V1, &event("a"), 200),
        (&by_domain, V2, ownerless, 200),
        (&other, V2, ownerless, 200),
        (&other, V1, &event("kyma-a"), 403),
        (&other, V2, &event("kyma-a"), 403),
        (&by_name, V1, &event("MARKER"), 403),
        (&nobody, V2, ownerless, 403),
        (&foreign, V2, ownerless, 401),
        (&expired, V2, ownerless, 401),
        (&by_name, V1, ownerless, 400),
        (&by_name, V2, "MARKER", 400),
        (&by_name, V2, &large, 413),
        (&by_name, "/v2/MARKER/event", ownerless, 404),
        (&by_name, "/v3/sower/event", ownerless, 404),
    ] {
        assert_eq!(door.post(client, path, body).await, code, "{path} {body:.200}");
    }
    let got = by_name.get(format!("https://{}{V2}", door.rig.listener())).send().await.unwrap();
    assert_eq!((got.status().as_u16(), got.headers()["allow"].as_bytes()), (405, &b"POST"[..]));
    assert_eq!(door.woken(), ["a", "a", "a", "b"]);
    door.rig.passed("seed", "b", "an event was pushed").await;
}

#[tokio::test]
async fn a_flood_from_one_seed_is_refused_and_costs_no_other_its_turn() {
    let door = Door::open(&["--verify-domain=false"]).await;
    let [flooding, quiet] = ["a", "b"].map(|name| door.client(&door.certificate(name, &[], "good")));
    let mut idle = Vec::new();
    for _ in 0..300 {
        idle.push(TcpStream::connect(door.rig.listener()).await.unwrap());
    }
    // Its events claim to be for the other, which must not be charged for them.
    let (url, mut refused) = (format!("https://{}{V1}", door.rig.listener()), 0);
    for _ in 0..2000 {
        refused += usize::from(flooding.post(&url).body(event("b")).send().await.unwrap().status() == 429);
        if refused == 20 {
            break;
        }
    }
    assert_eq!(refused, 20);
    for _ in 0..50 {
        assert_eq!(door.post(&quiet, V1, &event("b")).await, 200);
    }
}

#[tokio::test]
async fn the_certificate_header_is_believed_only_from_a_named_proxy() {
    let door = Door::open(&["--listen-proxy=127.0.0.2"]).await;
    let header = |name, how| {
        let pem = door.certificate(name, &[], how);
        pem[..pem.find("-----BEGIN PRIVATE").unwrap()]
            .replace('+', "%2B")
            .replace('\n', "%0A")
            .replace(' ', "%20")
    };
    let (good, url) = (header("a", "foreign"), format!("http://{}{V1}", door.rig.listener()));
    for (from, header, code) in [
        ([127, 0, 0, 2], format!("Hash=1;Cert=\"{good}\""), 200),
        ([127, 0, 0, 1], format!("Hash=1;Cert=\"{good}\""), 401),
        ([127, 0, 0, 2], format!("Subject=\"CN=b;Cert={good}\";Cert={}", header("b", "good")), 403),
        ([127, 0, 0, 2], format!("Cert={}", header("a", "expired")), 401),
        ([127, 0, 0, 2], "Hash=1".to_owned(), 401),
    ] {
        let client =
            Client::builder().no_proxy().local_address(std::net::IpAddr::from(from)).build().unwrap();
        let response =
            client.post(&url).header("X-Forwarded-Client-Cert", &header).body(event("a")).send().await;
        assert_eq!(response.unwrap().status(), code, "{header}");
    }

    // A body that does not say how long it is gets no further than one that does.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 2], 0).into()).unwrap();
    let mut stream = socket.connect(door.rig.listener().parse().unwrap()).await.unwrap();
    let head = format!(
        "POST {V2} HTTP/1.1\r\nHost: x\r\nX-Forwarded-Client-Cert: Cert={good}\r\nTransfer-Encoding: chunked\r\n\r\n"
    );
    stream.write_all(format!("{head}4001\r\n{}\r\n", " ".repeat(0x4001)).as_bytes()).await.unwrap();
    let mut answer = [0; 12];
    tokio::io::AsyncReadExt::read_exact(&mut stream, &mut answer).await.unwrap();
    assert_eq!((&answer, door.woken()), (b"HTTP/1.1 413", vec!["a".to_owned()]));
}
