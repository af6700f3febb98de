//! What replicas say to each other, and who may join in.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use sower::{
    proto::{mesh, push::REPORTER},
    sandbox::{Service, free_port},
};
use sower_fleet::{Fleet, Settings};
use sower_runtime::Runtime;
use tokio::{io::AsyncReadExt, net::TcpStream};

use crate::rig::{Collector, Rig, config_map, eventually, failed, mentions, metric, succeeded, write_files};

async fn reaches(replica: &Service, name: &str, count: usize) {
    eventually(async || metric(replica, name).await.filter(|value| *value == count).ok_or(name)).await;
}

#[tokio::test]
async fn tree_and_requeue_reach_every_replica_in_one_trace_for_those_whom_rbac_allows() {
    let (rig, collector, mut all) = (Rig::idle().await, Collector::start().await, Vec::new());
    for name in ["a", "b"] {
        let mut command = rig.command(&[]);
        command.envs([
            ("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector.endpoint),
            ("OTEL_BSP_SCHEDULE_DELAY", "100"),
        ]);
        all.push(rig.replica_with(name, command).await);
    }
    rig.add_many_seeds(4, &[]).await;
    let owners = rig.spread_over(&[("a", &all[0]), ("b", &all[1])]).await;
    for replica in &all {
        reaches(replica, "mesh_peers", 1).await;
    }

    rig.hub.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: laptop}}").await;
    let file = write_files(&rig.folder, &[("laptop", &rig.kubeconfig_of("laptop").await)]).join("laptop");
    let laptop = async |arguments: &[&str]| {
        rig.cli(&[arguments, &["--kubeconfig", file.to_str().unwrap()]].concat(), "").await
    };
    mentions(&failed(laptop(&["tree"]).await, 1), &["forbidden", "inquiries"]);
    let account = format!("--serviceaccount={}:laptop", rig.ns);
    succeeded(
        rig.hub.kubectl(&["create", "rolebinding", "laptop", "--role=sower-inquirer", &account], "").await,
    );
    rig.may("laptop", "create", "sower.dev", "inquiries").await;

    mentions(&succeeded(laptop(&["tree"]).await), &["a  (Ready", "b  (Ready", "seed  (2 actors)", "s3  ("]);
    let tree: Value = succeeded(laptop(&["tree", "s2", "-o", "json"]).await).parse().unwrap();
    let has_it = |replica: &&Value| {
        replica["tree"]["nodes"].as_array().unwrap().iter().any(|node| node["name"] == "s2")
    };
    let found: Vec<_> =
        tree["replicas"].as_array().unwrap().iter().filter(has_it).map(|replica| &replica["name"]).collect();
    assert_eq!(found, [&owners["s2"]]);

    for (seed, owner) in &owners {
        assert_eq!(
            succeeded(laptop(&["requeue", seed]).await),
            format!("Replica {owner} has woken Seed {seed}\n")
        );
    }
    mentions(&failed(laptop(&["requeue", "typo"]).await, 1), &["there is no Seed typo"]);
    mentions(
        &succeeded(laptop(&["requeue", "--all"]).await),
        &["a has woken 2 seeds", "b has woken 2 seeds"],
    );
    eventually(async || {
        let spans = collector.spans();
        let is_of_it = |span: &&_| format!("{span:?}").contains("all seeds were requeued");
        let received: Vec<_> = spans.iter().filter(is_of_it).filter(|span| span.name == "receive").collect();
        let is_caused = |pass: &&opentelemetry_proto::tonic::trace::v1::Span| {
            received.iter().any(|span| {
                pass.parent_span_id == span.span_id
                    || pass.links.iter().any(|link| link.span_id == span.span_id)
            })
        };
        let passes = spans.iter().filter(|span| span.name == "reconcile seed").filter(is_caused).count();
        let is_one = matches!(*received, [one, other] if one.trace_id == other.trace_id);
        (is_one && passes == 4).then_some(()).ok_or((received.len(), passes))
    })
    .await;
    assert_eq!(rig.hub.list("Inquiry").await, [json!(null); 0]);
}

#[tokio::test]
async fn an_event_that_is_pushed_to_the_wrong_replica_reaches_the_right_one() {
    let rig = Rig::idle().await;
    let door = format!("127.0.0.1:{}", free_port().unwrap());
    let (url, listen) = (format!("--listen-url=https://{door}"), format!("--listen={door}"));
    let owner = rig.replica("owner", &["--listen=127.0.0.1:0", &url, "--resync=1h"]).await;
    rig.add_seed("a", &rig.seeds[0].cluster.kubeconfig(sower::sandbox::User::Sower)).await;
    rig.hub.patch("Seed", "a", json!({"spec": {"observe": "Push"}})).await;
    rig.hub.ready("Installation", &rig.installation("a", REPORTER)).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.want(&["app"]).await;
    rig.seeds[0].holds("app", "1").await;

    let other = rig.replica("other", &[&listen, &url, "--resync=1h"]).await;
    let _reporter = rig.start_reporter(0).await;
    eventually(async || {
        rig.seeds[0].patch("ConfigMap", "app", json!({"data": {"key": "drifted"}})).await;
        rig.seeds[0].holds("app", "1").await;
        owner.output().contains("/app was reported").then_some(()).ok_or("only resyncs have repaired it")
    })
    .await;
    assert!(other.output().contains("an event was pushed") && metric(&other, "seeds").await == Some(0));
}

#[tokio::test(flavor = "multi_thread")]
async fn strangers_are_refused_and_block_nobody_and_corrupt_messages_are_counted() {
    let rig = Rig::idle().await;
    let address = format!("127.0.0.1:{}", free_port().unwrap());
    let replica = rig.replica("z", &["--mesh", &address]).await;

    // It trusts the mesh's authority, and has no certificate of its own.
    let secret =
        eventually(async || rig.hub.find("Secret", "sower-mesh-ca").await.ok_or("no authority")).await;
    let pem = base64::Engine::decode(
        &base64::prelude::BASE64_STANDARD,
        secret["data"]["tls.crt"].as_str().unwrap(),
    )
    .unwrap();
    let mut roots = rustls::RootCertStore::empty();
    roots.add(rustls::pki_types::pem::PemObject::from_pem_slice(&pem).unwrap()).unwrap();
    let config =
        rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let (name, stream) =
        (sower_runtime::Tls::NAME.try_into().unwrap(), TcpStream::connect(&address).await.unwrap());
    let mut stranger =
        tokio_rustls::TlsConnector::from(Arc::new(config)).connect(name, stream).await.unwrap();
    mentions(&stranger.read_u8().await.unwrap_err().to_string(), &["CertificateRequired"]);
    reaches(&replica, "mesh_refused_connections_total", 1).await;

    // There is an idle connection at every moment, and at first there are more than may wait.
    let mut idle = Vec::new();
    for _ in 0..200 {
        idle.push(TcpStream::connect(&address).await.unwrap());
    }
    let _idler = tokio::spawn(async move {
        loop {
            idle.push(TcpStream::connect(&address).await.unwrap());
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    });
    let runtime = Runtime::start().await.unwrap();
    let settings = Settings { namespace: rig.ns.clone(), replica_name: "a".into(), ..Settings::default() };
    let fleet = Fleet::start(&runtime, rig.config(), settings).await.unwrap();
    let good = mesh::encode(&mesh::Call {
        traceparent: String::new(),
        request: mesh::Request::Requeue { seed: "none".into() },
    });
    let call = async |version, payload: &[u8]| fleet.mesh().call("sower.z", version, payload.to_vec()).await;
    eventually(async || call(mesh::VERSION, &good).await).await;

    let huge = [0xfd, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f];
    for (version, payload) in [("sower/99", &*good), (mesh::VERSION, &good[..3]), (mesh::VERSION, &huge)] {
        mentions(&call(version, payload).await.unwrap_err().to_string(), &["did not understand"]);
    }
    mentions(&call(mesh::VERSION, &vec![0; 2 << 20]).await.unwrap_err().to_string(), &["too large"]);
    reaches(&replica, "mesh_dropped_messages_total", 3).await;
    assert_eq!(mesh::decode(&call(mesh::VERSION, &good).await.unwrap()), Some(mesh::Reply::Woken(0)));
}

#[tokio::test]
async fn an_authority_that_is_about_to_end_or_is_deleted_is_made_anew_and_the_mesh_goes_on() {
    let rig = Rig::idle().await;
    let (mut ending, key) = (rcgen::CertificateParams::default(), rcgen::KeyPair::generate().unwrap());
    ending.distinguished_name.push(rcgen::DnType::CommonName, "sower-mesh-ca");
    ending.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    ending.not_after = (std::time::SystemTime::now() + Duration::from_hours(24)).into();
    let data = json!({"tls.crt": ending.self_signed(&key).unwrap().pem(), "tls.key": key.serialize_pem()});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "sower-mesh-ca"}, "stringData": data});
    rig.hub.apply(&secret.to_string()).await;
    let certificate = async || Some(rig.hub.find("Secret", "sower-mesh-ca").await?["data"]["tls.crt"].take());

    let mut before = certificate().await;
    let all = [rig.replica("a", &[]).await, rig.replica("b", &[]).await];
    for round in 0..2 {
        before = Some(
            eventually(async || certificate().await.filter(|now| Some(now) != before.as_ref()).ok_or(round))
                .await,
        );
        if round == 1 {
            eventually(async || {
                all.iter()
                    .any(|service| service.output().contains("the authority has changed"))
                    .then_some(())
                    .ok_or("connected")
            })
            .await;
        }
        eventually(async || rig.cli(&["tree"], "").await.status.success().then_some(()).ok_or(round)).await;
        rig.hub.delete("Secret", "sower-mesh-ca").await;
    }
}
