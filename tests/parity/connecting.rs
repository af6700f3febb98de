//! What helm fetches, and what kubectl connects with.

use std::{collections::HashMap, fs, sync::Arc};

use axum::{Router, extract::Request, http::StatusCode};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use sower::sandbox::User;
use sower_deliver::connect::{Allowed, seed_client};
use tokio::process::Command;

use crate::rig::{Rig, config_map, run, serve, succeeded, write_program};

async fn archive(rig: &Rig) -> Vec<u8> {
    let chart = rig.chart(&[("templates/all.yaml", &config_map("app", "1"))]);
    rig.helm(&rig.hub, &["package", chart.to_str().unwrap()]).await;
    fs::read(rig.folder.join("test-1.0.0.tgz")).unwrap()
}

/// Serves `files` by their path and query, to those who have the login `right:pw`.
async fn serve_files(files: HashMap<String, Vec<u8>>) -> String {
    let (files, login) = (Arc::new(files), format!("Basic {}", BASE64_STANDARD.encode("right:pw")));
    let answer = async move |request: Request| match request.headers().get("authorization") {
        Some(given) if *given == login => {
            let file =
                files.get(&request.uri().to_string()).ok_or((StatusCode::NOT_FOUND, [("allow", "GET")]))?;
            let host = request.headers()["host"].to_str().unwrap();
            Ok(str::from_utf8(file).map_or_else(|_| file.clone(), |text| text.replace("HOST", host).into()))
        }
        _ => Err((StatusCode::UNAUTHORIZED, [("www-authenticate", "Basic realm=\"test\"")])),
    };
    serve(Router::new().fallback(answer)).await.replace("http://", "")
}

async fn logins(rig: &Rig, host: &str) {
    let entry = |user| json!({"username": user, "password": "pw"});
    let auths = json!({host: entry("a"), format!("{host}/team"): entry("b"), format!("{host}/team-a"): entry("c"), format!("{host}/team-b"): entry("right")});
    rig.hub.secret("login", ".dockerconfigjson", &json!({"auths": auths}).to_string()).await;
}

#[tokio::test]
async fn a_repository_may_have_a_signed_url_nulls_and_build_metadata() {
    let rig = Rig::with_seeds(1).await;
    let index = "entries:\n  none:\n  other: [null, {version: null, urls: null, digest: null}]\n  test: [{version: 1.0.0+b1, urls: [test.tgz]}]";
    let files = [
        ("/team-b/index.yaml?sig=hush".to_owned(), index.into()),
        ("/team-b/test.tgz?sig=hush".to_owned(), archive(&rig).await),
    ];
    let host = serve_files(files.into()).await;
    logins(&rig, &host).await;
    let url = format!("http://{host}/team-b?sig=hush");
    rig.package_from("app", url.as_ref(), &["--chart=test", "--version=2.0.0", "--pull-secret=login"]).await;
    rig.hub.says("Package", "app", "FetchFailed", "the newest are 1.0.0+b1").await;
    rig.package_from("app", url.as_ref(), &["--chart=test", "--version=1.0.0", "--pull-secret=login"]).await;
    rig.install(&["app"]).await;
    assert!(!rig.sower().output().contains("hush"));
}

#[tokio::test]
async fn a_registry_s_tag_may_be_an_index_and_its_layer_of_the_old_type() {
    let (rig, mut files) = (Rig::with_seeds(1).await, HashMap::new());
    let mut store = |folder: &str, media_type: &str, content: Vec<u8>| {
        let digest = format!("sha256:{}", hex::encode(Sha256::digest(&content)));
        let descriptor = json!({"mediaType": media_type, "digest": digest, "size": content.len()});
        files.insert(format!("/v2/team-b/test/{folder}/{digest}"), content);
        descriptor
    };
    let (image, config) = (
        "application/vnd.oci.image.manifest.v1+json",
        store("blobs", "application/vnd.cncf.helm.config.v1+json", "{}".into()),
    );
    let manifests = [("application/vnd.oci.image.layer.v1.tar", "other".into()), ("application/tar+gzip", archive(&rig).await)].map(|(media_type, content)| {
        let manifest = json!({"schemaVersion": 2, "mediaType": image, "config": config, "layers": [store("blobs", media_type, content)]});
        store("manifests", image, manifest.to_string().into())
    });
    let index = json!({"schemaVersion": 2, "mediaType": "application/vnd.oci.image.index.v1+json", "manifests": manifests});
    files.insert("/v2/team-b/test/manifests/1.0.0".to_owned(), index.to_string().into());
    let listed = "entries: {test: [{version: 1.0.0, urls: ['oci://HOST/team-b/test']}]}";
    files.insert("/team-b/index.yaml".to_owned(), listed.into());
    let host = serve_files(files).await;
    logins(&rig, &host).await;
    let flags = ["--chart=test", "--version=1.0.0", "--pull-secret=login"];
    rig.package_from("listed", format!("http://{host}/team-b").as_ref(), &flags).await;
    rig.hub.ready("Package", "listed").await;
    rig.package_from(
        "app",
        format!("oci://{host}/team-b/test:1.0.0").as_ref(),
        &["--plain-http", "--pull-secret=login"],
    )
    .await;
    rig.install(&["app"]).await;
    assert_eq!(rig.versions().await, "1");
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn a_client_certificate_may_be_of_version_1_or_come_from_a_plugin_that_asks_about_the_cluster() {
    let mut rig = Rig::with_seeds(0).await;
    let (cluster, plugin) = (rig.seeds[0].cluster.clone(), rig.folder.join("plugin"));
    let keys = cluster.kubeconfig_file(User::Admin).parent().unwrap().display().to_string();
    let make = format!(
        "openssl req -newkey rsa:2048 -nodes -keyout key -subj /O=system:masters/CN=old | \
         openssl x509 -req -CA '{keys}/ca.crt' -CAkey '{keys}/ca.key' -set_serial 7 -out crt"
    );
    succeeded(run(Command::new("sh").args(["-c", &make]).current_dir(&rig.folder), "").await);
    let [certificate, key] =
        ["crt", "key"].map(|ending| fs::read_to_string(rig.folder.join(ending)).unwrap());
    let answer = json!({"status": {"clientCertificateData": certificate, "clientKeyData": key}});
    let script = format!(
        "case $KUBERNETES_EXEC_INFO in *{}*) /bin/cat <<'END'\n{answer}\nEND\nesac",
        cluster.address()
    );
    write_program(&plugin, &script);
    rig.start(&["--allow-exec", plugin.to_str().unwrap()]).await;

    let inline = json!({"client-certificate-data": BASE64_STANDARD.encode(certificate), "client-key-data": BASE64_STANDARD.encode(key)});
    for user in [inline, json!({"exec": {"command": plugin, "provideClusterInfo": true}})] {
        let mut kubeconfig: Value = cluster.kubeconfig(User::Sower).parse().unwrap();
        kubeconfig["users"][0]["user"] = user;
        rig.add_seed("a", &kubeconfig.to_string()).await;
        rig.hub.ready("Seed", "a").await;
        succeeded(rig.cli(&["seed", "remove", "a"], "").await);
    }
}

#[tokio::test]
async fn a_plugin_s_renewed_certificate_is_used_at_once() {
    let rig = Rig::with_seeds(0).await;
    let (cluster, plugin) = (&rig.seeds[0].cluster, rig.folder.join("plugin"));
    let mut kubeconfig: Value = cluster.kubeconfig(User::Admin).parse().unwrap();
    kubeconfig["users"][0]["user"] = json!({"exec": {"command": plugin}});
    let allowed = Allowed { exec: vec![plugin.display().to_string()], ..Allowed::default() };
    let client = seed_client(kubeconfig.to_string().as_bytes(), &allowed).unwrap();
    let keys = cluster.kubeconfig_file(User::Admin).parent().unwrap().to_owned();
    let [authority, key] = ["ca.crt", "ca.key"].map(|file| fs::read_to_string(keys.join(file)).unwrap());
    let issuer =
        rcgen::Issuer::from_ca_cert_pem(&authority, rcgen::KeyPair::from_pem(&key).unwrap()).unwrap();
    for user in ["first", "second"] {
        let (key, mut request) = (rcgen::KeyPair::generate().unwrap(), rcgen::CertificateParams::default());
        request.distinguished_name.push(rcgen::DnType::CommonName, user);
        let status = json!({
            "clientCertificateData": request.signed_by(&key, &issuer).unwrap().pem(),
            "clientKeyData": key.serialize_pem(),
            "expirationTimestamp": "2000-01-01T00:00:00Z",
        });
        write_program(&plugin, &format!("/bin/cat <<'END'\n{}\nEND", json!({"status": status})));
        let reviews =
            kube::Api::<k8s_openapi::api::authentication::v1::SelfSubjectReview>::all(client.clone());
        let review = reviews
            .create(
                &kube::api::PostParams::default(),
                &serde_json::from_value(json!({"metadata": {}})).unwrap(),
            )
            .await;
        assert_eq!(json!(review.unwrap())["status"]["userInfo"]["username"], user);
    }
}
