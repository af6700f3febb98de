//! Packages from a chart repository and from an OCI registry.

use std::{
    fs,
    path::{Path, PathBuf},
};

use axum::{
    Router,
    extract::Request,
    http::{StatusCode, header::AUTHORIZATION},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use oci_client::{
    client::{Certificate, CertificateEncoding, ClientConfig, Config, ImageLayer},
    secrets::RegistryAuth,
};
use serde_json::{Value, json};
use sower::sandbox::User;

use crate::rig::{LOGIN, Rig, config_map, eventually, mentions, registry, serve, succeeded, write_files};

/// Packs version `version` of the chart `test` into `folder`. It sets the ConfigMap `app` to `value`.
async fn publish(rig: &Rig, folder: &Path, version: &str, value: &str) -> PathBuf {
    let chart =
        rig.chart(&[("templates/all.yaml", &config_map("app", &format!("{value}{{{{ .Values.more }}}}")))]);
    rig.helm(
        &rig.hub,
        &["package", chart.to_str().unwrap(), "--version", version, "-d", folder.to_str().unwrap()],
    )
    .await;
    folder.join(format!("test-{version}.tgz"))
}

pub(super) async fn secret(rig: &Rig, name: &str, data: Value) {
    rig.hub
        .apply(
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
                .to_string(),
        )
        .await;
}

/// Waits for the Package `app` to be refused with a message that has `part`.
pub(super) async fn refused(rig: &Rig, part: &str) {
    eventually(async || {
        let message = rig.hub.stalled("Package", "app", "").await;
        message.contains(part).then_some(()).ok_or(message)
    })
    .await;
}

#[tokio::test]
async fn a_chart_comes_from_a_repository_and_its_outage_stops_nothing() {
    let mut rig = Rig::with_seeds(1).await;
    let folder = rig.folder.join("repository");
    let first = publish(&rig, &folder, "1.0.0", "one").await;
    let second = publish(&rig, &folder, "2.0.0", "two").await;
    rig.helm(&rig.hub, &["repo", "index", folder.to_str().unwrap()]).await;
    let (served, login) =
        (folder.clone(), format!("Basic {}", BASE64_STANDARD.encode(format!("{}:{}", LOGIN.0, LOGIN.1))));
    let files = async move |request: Request| match request.headers().get(AUTHORIZATION) {
        Some(given) if *given == login => {
            fs::read(served.join(request.uri().path().trim_start_matches("/charts/")))
                .map_err(|_| StatusCode::NOT_FOUND)
        }
        _ => Err(StatusCode::UNAUTHORIZED),
    };
    let url = PathBuf::from(serve(Router::new().fallback(files)).await + "/charts");
    let package = async |rig: &Rig, version: &str| {
        rig.package_from("app", &url, &["--chart=test", "--version", version, "--pull-secret=login"]).await;
    };

    rig.package_from("app", &url, &["--chart=test", "--version=1.0.0"]).await;
    refused(&rig, "401 Unauthorized").await;
    package(&rig, "3.0.0").await;
    refused(&rig, "there is no Secret").await;
    secret(&rig, "login", json!({"username": LOGIN.0, "password": LOGIN.1})).await;
    refused(&rig, "no version 3.0.0 of test; the newest are 2.0.0, 1.0.0").await;
    fs::copy(first, second).unwrap();
    package(&rig, "2.0.0").await;
    refused(&rig, "does not have the digest").await;
    package(&rig, "1.0.0").await;
    rig.install(&["app"]).await;
    mentions(&rig.hub.ready("Package", "app").await, &["chart test 1.0.0 at sha256:"]);

    fs::remove_dir_all(folder).unwrap();
    rig.assert_at_rest(&[]).await;
    rig.seeds[0].delete("ConfigMap", "app").await;
    rig.seeds[0].holds("app", "one").await;
    rig.add_seed("b", &rig.seeds[1].cluster.kubeconfig(User::Sower)).await;
    rig.hub.patch("Package", "app", json!({"spec": {"values": {"more": "!"}}})).await;
    rig.seeds[1].holds("app", "one!").await;
    assert!(!rig.sower().output().contains(LOGIN.1));
}

#[tokio::test]
#[ignore = "needs docker-registry"]
async fn charts_and_manifests_come_from_a_registry_and_are_pinned_to_their_digests() {
    let mut rig = Rig::with_seeds(1).await;
    let (registry, host, authority) = registry(&rig).await;
    let push = async |rig: &Rig, value: &str| {
        let (file, to) = (publish(rig, &rig.folder, "1.0.0+b1", value).await, format!("oci://{host}/charts"));
        let access = ["--ca-file", authority.to_str().unwrap(), "--username", LOGIN.0, "--password", LOGIN.1];
        rig.helm(&rig.hub, &[&["push", file.to_str().unwrap(), &to], &access[..]].concat()).await;
    };
    push(&rig, "one").await;
    secret(&rig, "ca", json!({"ca.crt": fs::read_to_string(&authority).unwrap()})).await;
    let login = ["--docker-server", &host, "--docker-username", LOGIN.0, "--docker-password", LOGIN.1];
    succeeded(
        rig.hub.kubectl(&[&["create", "secret", "docker-registry", "login"], &login[..]].concat(), "").await,
    );

    let (chart, access) = (
        PathBuf::from(format!("oci://{host}/charts/test:1.0.0+b1")),
        ["--ca-secret=ca", "--pull-secret=login"],
    );
    for (flags, why) in [
        (&[][..], "certificate"),
        (&access[..1], "Not authorized"),
        (&[access[0], access[1], "--manifests"], "is a chart"),
    ] {
        rig.package_from("app", &chart, flags).await;
        refused(&rig, why).await;
    }
    rig.package_from("app", &chart, &access).await;
    rig.install(&["app"]).await;
    let digest = rig.hub.ready("Package", "app").await.split(" at ").nth(1).unwrap().to_owned();
    push(&rig, "the tag has moved").await;
    rig.assert_at_rest(&[]).await;
    rig.package_from("app", format!("oci://{host}/charts/test@{digest}").as_ref(), &access).await;
    rig.settled().await;
    rig.seeds[0].holds("app", "one").await;

    let trust = vec![Certificate { encoding: CertificateEncoding::Pem, data: fs::read(&authority).unwrap() }];
    let client =
        oci_client::Client::new(ClientConfig { extra_root_certificates: trust, ..ClientConfig::default() });
    let folder = write_files(
        &rig.folder.join("layer"),
        &[("a/packed.yaml", &config_map("packed", "${seed.name}")), ("README.md", "no")],
    );
    let mut packed =
        tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default()));
    packed.append_dir_all(".", folder).unwrap();
    for (name, layer) in [
        ("plain", config_map("plain", "${seed.name}").into_bytes()),
        ("packed", packed.into_inner().unwrap().finish().unwrap()),
    ] {
        let (reference, auth) =
            (format!("{host}/{name}:1"), RegistryAuth::Basic(LOGIN.0.into(), LOGIN.1.into()));
        let (layers, config) = (
            [ImageLayer::new(layer, "application/octet-stream".into(), None)],
            Config::oci_v1(b"{}".to_vec(), None),
        );
        client.push(&reference.parse().unwrap(), &layers, config, &auth, None).await.unwrap();
        rig.package_from(name, format!("oci://{reference}").as_ref(), &[access[0], access[1], "--manifests"])
            .await;
    }
    let layers = ["first", "second"]
        .map(|value| ImageLayer::new(config_map("layered", value), "application/x-yaml".into(), None));
    let (reference, auth) =
        (format!("{host}/layered:1"), RegistryAuth::Basic(LOGIN.0.into(), LOGIN.1.into()));
    client
        .push(&reference.parse().unwrap(), &layers, Config::oci_v1(b"{}".to_vec(), None), &auth, None)
        .await
        .unwrap();
    let source = json!({"ref": reference, "layer": layers[1].sha256_digest(), "caSecret": "ca", "pullSecret": "login"});
    rig.hub.put("Package", "layered", json!({"source": {"oci": source}})).await;
    rig.install(&["app", "plain", "packed", "layered"]).await;
    rig.seeds[0].holds("layered", "second").await;

    drop(registry);
    rig.start(&[]).await;
    for (name, value) in [("app", "one"), ("plain", "a"), ("packed", "a")] {
        rig.seeds[0].delete("ConfigMap", name).await;
        rig.seeds[0].holds(name, value).await;
    }
    rig.package_from("app", &chart, &access).await;
    refused(&rig, "Connection refused").await;
    assert_eq!(rig.seeds[0].deletes(), [""; 0]);
}
