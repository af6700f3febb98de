//! Spans, and their way to a collector.

use std::{collections::BTreeSet, process::Command};

use opentelemetry_proto::tonic::trace::v1::Span;
use serde_json::{Value, json};
use sower::sandbox::Process;

use crate::rig::{
    Collector, Proxy, Rig, attribute, config_map, eventually, mentions, no_backlog, write_files,
};

const CI_TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CI_SPAN: &str = "00f067aa0ba902b7";

fn traced(rig: &Rig, endpoint: &str) -> Command {
    let mut command = rig.command(&[]);
    command.envs([("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint), ("OTEL_BSP_SCHEDULE_DELAY", "50")]);
    command
}

/// The one trace that the Installations of the ConfigMap `app` name, once all six hold `value`.
async fn only_trace(rig: &Rig, value: &str) -> String {
    rig.many_hold(6, "app", value).await;
    rig.settled().await;
    let all = rig.hub.list("Installation").await;
    let ids: BTreeSet<_> =
        all.iter().map(|installation| installation["status"]["traceId"].as_str().unwrap()).collect();
    assert_eq!((all.len(), ids.len()), (6, 1), "{value}: {ids:?}");
    ids.first().copied().unwrap().to_owned()
}

fn seeds_with(trace: &[&Span], name: &str) -> usize {
    trace
        .iter()
        .filter(|span| span.name == name)
        .map(|span| attribute(span, "sower.seed"))
        .collect::<BTreeSet<_>>()
        .len()
}

#[tokio::test]
async fn one_change_of_a_package_under_two_replicas_is_one_trace_that_reaches_every_seed() {
    let (rig, collector) = (Rig::idle().await, Collector::start().await);
    let one = rig.replica_with("one", traced(&rig, &collector.endpoint)).await;
    let two = rig.replica_with("two", traced(&rig, &collector.endpoint)).await;
    rig.add_many_seeds(6, &[]).await;
    let owners = rig.spread_over(&[("one", &one), ("two", &two)]).await;
    assert_eq!(owners.values().collect::<BTreeSet<_>>().len(), 2);
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    // A change that comes while a pass waits for an earlier one is folded into that, and only linked.
    let rest = async || {
        rig.settled().await;
        no_backlog(&[&one, &two]).await;
    };

    rest().await;
    rig.package("app", &config_map("app", "2")).await;
    let plain = only_trace(&rig, "2").await;
    rest().await;
    // This one comes from a CI job, and goes through the gate two seeds at a time.
    let spec = json!({"source": {"manifests": config_map("app", "3")}, "rollout": {"waves": [{"maxConcurrent": 2}]}});
    let metadata = json!({"annotations": {"traceparent": format!("00-{CI_TRACE}-{CI_SPAN}-01")}});
    rig.hub.patch("Package", "app", json!({"metadata": metadata, "spec": spec})).await;
    assert_eq!(only_trace(&rig, "3").await, CI_TRACE);
    rest().await;
    // The annotation is still there, but is not of this change.
    rig.hub.patch("Package", "app", json!({"spec": {"source": {"manifests": config_map("app", "4")}}})).await;
    let later = only_trace(&rig, "4").await;
    assert_eq!(BTreeSet::from([&plain, &later, CI_TRACE]).len(), 3);
    rig.retire(&one).await;
    rig.retire(&two).await;

    let spans = collector.spans();
    for (id, outside) in [(&*plain, ""), (CI_TRACE, CI_SPAN), (&later, "")] {
        let trace: Vec<_> = spans.iter().filter(|span| hex::encode(&span.trace_id) == id).collect();
        for name in
            ["reconcile seed", "plan", "reconcile installation", "render", "apply", "PATCH configmaps"]
        {
            assert_eq!(seeds_with(&trace, name), 6, "{name} in {id}");
        }
        assert_eq!(seeds_with(&trace, "promote"), if id == plain { 0 } else { 6 });
        for root in
            trace.iter().filter(|span| trace.iter().all(|parent| parent.span_id != span.parent_span_id))
        {
            let found = (&*root.name, attribute(root, "change"), hex::encode(&root.parent_span_id));
            assert_eq!(found, ("observe", "Package app changed".to_owned(), outside.to_owned()));
        }
        let apply = trace.iter().find(|span| span.name == "apply").unwrap();
        assert!(
            attribute(apply, "sower.package") == "app"
                && attribute(apply, "sower.installation").contains("app")
        );
        let request = trace.iter().find(|span| span.name == "PATCH configmaps").unwrap();
        assert_eq!(
            ["http.request.method", "http.response.status_code", "server.address"]
                .map(|key| attribute(request, key)),
            ["PATCH", "200", "127.0.0.1"]
        );
        assert!(attribute(request, "k8s.namespace.name").starts_with(&rig.ns));
    }
}

#[tokio::test]
async fn each_pass_is_a_span_in_the_trace_of_the_change_that_caused_it() {
    let collector = Collector::start().await;
    let mut rig = Rig::with_seeds(2).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&[]).await;
    let mut command = rig.command(&[]);
    // With so long a delay, only the flush at exit exports anything.
    command.envs([
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector.endpoint),
        ("OTEL_BSP_SCHEDULE_DELAY", "3600000"),
    ]);
    rig.start_with(command).await;
    rig.all_passed().await;
    rig.install(&["app"]).await;
    rig.stop().await;

    assert!(collector.resource().contains(r#"StringValue("sower")"#));
    let spans = collector.spans();
    let named = |name: &'static str| spans.iter().filter(move |span| span.name == name);
    assert_eq!(named("reconcile seed").count(), rig.passes("seed").len());
    let change =
        named("observe").find(|span| format!("{span:?}").contains("Configuration base changed")).unwrap();
    let plans: Vec<_> =
        named("reconcile seed").filter(|span| span.parent_span_id == change.span_id).collect();
    assert_eq!(plans.len(), 2);
    for plan in plans {
        let delivery =
            named("reconcile installation").find(|span| span.parent_span_id == plan.span_id).unwrap();
        assert_eq!(delivery.trace_id, change.trace_id);
    }
    assert!(spans.iter().any(|span| !span.links.is_empty()));
}

#[tokio::test]
async fn requests_and_log_lines_name_their_span_and_tracing_causes_no_write() {
    let (mut rig, collector, proxy) = (Rig::with_seeds(1).await, Collector::start().await, Proxy::new(0));
    let (mut command, kubeconfig) = (traced(&rig, &collector.endpoint), proxy.to(&rig.hub.cluster).await);
    command.env("KUBECONFIG", write_files(&rig.folder, &[("hub", &kubeconfig)]).join("hub"));
    rig.start_with(command).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    rig.no_backlog().await;
    rig.stop().await;

    let id = |span: &Span| format!("00-{}-{}-01", hex::encode(&span.trace_id), hex::encode(&span.span_id));
    let exported: BTreeSet<_> = collector.spans().iter().map(id).collect();
    let writes = proxy.take_writes().into_iter().filter(|write| write.what.contains("/installations"));
    let headers: Vec<_> = writes.map(|it| it.traceparent.unwrap()).collect();
    assert!(headers.len() >= 2 && headers.iter().all(|header| exported.contains(header)), "{headers:?}");
    let line = rig.log().into_iter().find(|line| line["kind"] == "Installation").unwrap();
    assert!(exported.contains(&format!(
        "00-{}-{}-01",
        line["trace_id"].as_str().unwrap(),
        line["span_id"].as_str().unwrap()
    )));

    let before = rig.writes();
    let command = traced(&rig, &collector.endpoint);
    rig.start_with(command).await;
    rig.all_passed().await;
    rig.stop().await;
    assert_eq!(rig.writes(), before);
    rig.start(&[]).await;
    rig.assert_at_rest(&[]).await;
}

#[tokio::test]
async fn a_collector_that_never_answers_holds_up_neither_the_work_nor_the_exit() {
    let mut rig = Rig::with_seeds(1).await;
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for protocol in ["http/protobuf", "grpc"] {
        let mut command = traced(&rig, &format!("http://{}", silent.local_addr().unwrap()));
        // An export would wait for an hour, and the queue is full at once.
        command.envs([
            ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
            ("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000"),
            ("OTEL_BSP_MAX_QUEUE_SIZE", "8"),
        ]);
        rig.start_with(command).await;
        rig.package("app", &config_map("app", protocol)).await;
        rig.install(&["app"]).await;
        rig.seeds[0].holds("app", protocol).await;
        rig.stop().await;
    }
}

#[tokio::test]
#[ignore = "needs the Python packages in tests/otlp/requirements.txt"]
async fn pythons_decoder_reads_both_protocols_over_mutual_tls_and_sampling_is_obeyed() {
    let mut rig = Rig::with_seeds(1).await;
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "authority");
    let authority =
        rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap()).unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let own =
        rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
    let files = [("ca.pem", &*authority.pem()), ("own.pem", &own.pem()), ("key.pem", &key.serialize_pem())];
    let folder = write_files(&rig.folder, &files);

    for (protocol, sampler) in [("http/protobuf", "always_on"), ("grpc", "always_on"), ("grpc", "always_off")]
    {
        let mut python = Command::new("python3");
        python
            .args([concat!(env!("CARGO_MANIFEST_DIR"), "/tests/otlp/receiver.py"), protocol])
            .current_dir(&folder);
        let receiver = Process::spawn(python, &folder.join("receiver.log")).unwrap();
        let lines = || receiver.output().lines().filter_map(|it| it.parse().ok()).collect::<Vec<Value>>();
        let port =
            eventually(async || lines().first().map(|line| line["port"].clone()).ok_or(receiver.output()))
                .await;
        let mut command = traced(&rig, &format!("https://127.0.0.1:{port}"));
        let tls = [("CERTIFICATE", "ca.pem"), ("CLIENT_CERTIFICATE", "own.pem"), ("CLIENT_KEY", "key.pem")];
        command.envs(tls.map(|(name, file)| (format!("OTEL_EXPORTER_OTLP_{name}"), folder.join(file)))).envs(
            [
                ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
                ("OTEL_EXPORTER_OTLP_HEADERS", "x-tenant=blue"),
                ("OTEL_RESOURCE_ATTRIBUTES", "deployment.environment.name=test"),
                ("OTEL_TRACES_SAMPLER", sampler),
            ],
        );
        rig.start_with(command).await;
        rig.package("app", &config_map("app", &format!("{protocol} {sampler}"))).await;
        rig.install(&["app"]).await;
        rig.stop().await;

        let (received, status) = (
            receiver.output(),
            rig.hub.get("Installation", &rig.installation("a", "app")).await["status"].take(),
        );
        mentions(
            &received,
            &["sower.passes", "sower.request.duration", "deployment.environment.name", r#""tenant": "blue""#],
        );
        assert_eq!(
            (received.contains("reconcile seed"), status["traceId"].is_string()),
            (sampler == "always_on", sampler == "always_on")
        );
        let ids: BTreeSet<_> = lines()
            .iter()
            .flat_map(|line| line["traces"].as_array().cloned().unwrap_or_default())
            .map(|it| it.to_string())
            .collect();
        assert!(status["traceId"].is_null() || ids.contains(&status["traceId"].to_string()));
    }
}
