//! Charts and manifests that the real cosign has signed, in both its forms.

use std::{fs, path::Path, process::Command};

use axum::{Router, body::Bytes, http::StatusCode, routing::post};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use serde_json::{Value, json};
use sower::sandbox::Binaries;

use crate::rig::{LOGIN, Rig, config_map, registry, run, serve, succeeded, write_files};

const ISSUER: &str = "https://issuer.example";

fn openssl(folder: &Path, arguments: &str) -> Vec<u8> {
    let output = Command::new("openssl").args(arguments.split(' ')).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    output.stdout
}

/// A certificate authority that vouches for `ci@example.com`, and a timestamp authority. Gives their URL.
async fn sigstore(folder: &Path) -> String {
    let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    openssl(
        folder,
        &format!("{new} -subj /CN=ca -keyout ca.key -out ca.crt -addext keyUsage=critical,keyCertSign"),
    );
    let uses = "-addext basicConstraints=CA:false -addext extendedKeyUsage=critical,timeStamping -addext keyUsage=critical,digitalSignature";
    openssl(
        folder,
        &format!("{new} -subj /CN=tsa -keyout tsa.key -out tsa.crt -CA ca.crt -CAkey ca.key {uses}"),
    );
    let read = |name: &str| fs::read_to_string(folder.join(name)).unwrap();
    let leaf = format!(
        "subjectAltName=critical,email:ci@example.com\nkeyUsage=critical,digitalSignature\nextendedKeyUsage=codeSigning\n\
         1.3.6.1.4.1.57264.1.1=DER:{}\n",
        hex::encode(ISSUER)
    );
    let stamps = "[tsa]\ndefault_tsa=t\n[t]\nserial=serial\nsigner_cert=tsa.crt\nsigner_key=tsa.key\nsigner_digest=sha256\n\
                  default_policy=1.2.3.4\ndigests=sha256\ness_cert_id_alg=sha256\n";
    write_files(
        folder,
        &[("leaf.ext", &leaf), ("tsa.cnf", stamps), ("tsa.pem", &(read("tsa.crt") + &read("ca.crt")))],
    );

    let (here, there) = (folder.to_owned(), folder.to_owned());
    // cosign asks in Fulcio's first API for its older form, and in the second for a bundle.
    let issue = move |body: Bytes| async move {
        let request: Value = serde_json::from_slice(&body).unwrap();
        let second = request["publicKeyRequest"]["publicKey"]["content"].as_str();
        let first = || BASE64_STANDARD.decode(request["publicKey"]["content"].as_str().unwrap()).unwrap();
        fs::write(here.join("leaf.pub"), second.map_or_else(first, Vec::from)).unwrap();
        let leaf = openssl(
            &here,
            "x509 -new -subj / -force_pubkey leaf.pub -CA ca.crt -CAkey ca.key -days 1 -extfile leaf.ext",
        );
        let chain = [String::from_utf8(leaf).unwrap(), fs::read_to_string(here.join("ca.crt")).unwrap()];
        match second {
            Some(_) => (
                StatusCode::OK,
                json!({"signedCertificateEmbeddedSct": {"chain": {"certificates": chain}}}).to_string(),
            ),
            None => (StatusCode::CREATED, chain.concat()),
        }
    };
    let stamp = move |body: Bytes| async move {
        fs::write(there.join("query"), body).unwrap();
        (
            StatusCode::CREATED,
            [("content-type", "application/timestamp-reply")],
            openssl(&there, "ts -reply -config tsa.cnf -queryfile query"),
        )
    };
    serve(Router::new().route("/api/{version}/signingCert", post(issue)).route("/stamp", post(stamp))).await
}

/// An identity token of `ci@example.com`. The mock does not check its signature.
fn token() -> String {
    let claims = json!({"iss": ISSUER, "sub": "ci", "email": "ci@example.com", "email_verified": true});
    [r#"{"alg":"RS256"}"#, &claims.to_string(), "none"]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part))
        .join(".")
}

/// Starts sower with cosign on its path, and gives where that is.
async fn with_cosign() -> (Rig, std::path::PathBuf) {
    let program = tokio::task::spawn_blocking(Binaries::cosign).await.unwrap().unwrap();
    let mut rig = Rig::with_seeds(1).await;
    let mut command = rig.command(&[]);
    command.env("PATH", format!("{}:{}", program.parent().unwrap().display(), rig.binaries.path().display()));
    rig.stop().await;
    rig.start_with(command).await;
    (rig, program)
}

#[tokio::test]
#[ignore = "needs docker-registry and openssl"]
async fn a_range_takes_only_what_a_key_or_an_identity_has_signed_and_the_last_verified_version_stays() {
    let (rig, program) = with_cosign().await;
    let (_registry, host, authority) = registry(&rig).await;
    let (ca, name, sigstore) =
        (authority.to_str().unwrap(), format!("{host}/charts/test"), sigstore(&rig.folder).await);
    let cosign = async |arguments: &str| {
        let mut cosign = tokio::process::Command::new(&program);
        cosign
            .args(arguments.split_whitespace())
            .current_dir(&rig.folder)
            .env_clear()
            .env("HOME", &rig.folder);
        succeeded(run(cosign.env("COSIGN_PASSWORD", "").env("SSL_CERT_FILE", ca), "").await)
    };
    // Every server that it is given is the test's own, and it is told to ask no log.
    let sign = async |how: &str, version: &str| {
        let login = format!("--registry-username={} --registry-password={}", LOGIN.0, LOGIN.1);
        let alone = if how.contains("--signing-config") {
            ""
        } else {
            "--use-signing-config=false --tlog-upload=false --trusted-root=root.json"
        };
        cosign(&format!("{how} --yes {alone} {login} {name}:{version}")).await
    };
    let publish = async |version: &str| {
        let chart = rig.chart(&[("templates/all.yaml", &config_map("app", "{{ .Chart.Version }}"))]);
        rig.helm(&rig.hub, &["package", chart.to_str().unwrap(), "--version", version]).await;
        let (archive, to) = (format!("test-{version}.tgz"), format!("oci://{host}/charts"));
        rig.helm(
            &rig.hub,
            &["push", &archive, &to, "--ca-file", ca, "--username", LOGIN.0, "--password", LOGIN.1],
        )
        .await;
    };
    let put = async |verify: Value| {
        let helm = json!({"oci": format!("oci://{name}"), "version": "*", "pullSecret": "login", "caSecret": "authority", "verify": verify});
        rig.hub.put("Package", "app", json!({"source": {"helm": helm}})).await;
    };
    let look = async || succeeded(rig.cli(&["requeue", "--package", "app"], "").await);
    let refused = async |why: &str, stays: &str| {
        look().await;
        rig.hub.says("Package", "app", "VerificationFailed", why).await;
        assert_eq!(rig.versions().await, stays);
    };
    let read = |name: &str| fs::read_to_string(rig.folder.join(name)).unwrap();
    for key in ["old", "team", "stranger"] {
        cosign(&format!("generate-key-pair --output-key-prefix={key}")).await;
    }
    let services = format!(
        "--fulcio=url={sigstore},certificate-chain=ca.crt --tsa=url={sigstore}/stamp,certificate-chain=tsa.pem"
    );
    cosign(&format!("trusted-root create {services} --out=root.json")).await;
    rig.secret_with("login", json!({"username": LOGIN.0, "password": LOGIN.1})).await;
    rig.hub.secret("authority", "ca.crt", &fs::read_to_string(&authority).unwrap()).await;
    rig.hub.secret("keys", "cosign.pub", &(read("old.pub") + &read("team.pub")).replace('\n', "\r\n")).await;
    rig.hub.secret("root", "trusted_root.json", &read("root.json")).await;
    let log = format!("--rekor=url={sigstore},public-key=old.pub,start-time=2020-01-01T00:00:00Z");
    rig.hub
        .secret(
            "logged",
            "trusted_root.json",
            &cosign(&format!("trusted-root create {services} {log}")).await,
        )
        .await;

    publish("1.0.0").await;
    put(json!({"secretName": "keys"})).await;
    rig.want(&["app"]).await;
    refused("no signatures found", "").await;
    sign("sign --key=team.key --new-bundle-format=false", "1.0.0").await;
    look().await;
    rig.seeds[0].holds("app", "1.0.0").await;

    publish("1.1.0").await;
    sign("sign --key=stranger.key", "1.1.0").await;
    write_files(&rig.folder, &[("facts.json", "{}")]);
    sign("attest --key=team.key --predicate=facts.json --type=https://example.com/facts", "1.1.0").await;
    refused("but no signature", "1.0.0").await;
    sign("sign --key=team.key", "1.1.0").await;
    look().await;
    rig.seeds[0].holds("app", "1.1.0").await;

    let older = format!(
        "--new-bundle-format=false --fulcio-url={sigstore} --insecure-skip-verify --timestamp-server-url={sigstore}/stamp"
    );
    let service = "api-version=1,start-time=2020-01-01T00:00:00Z,operator=test";
    cosign(&format!("signing-config create --fulcio=url={sigstore},{service} --tsa=url={sigstore}/stamp,{service} --tsa-config=ANY --out=signing.json")).await;
    let by = |issuer: &str, identity: &str| json!({"keyless": {"issuer": issuer, "identity": identity, "trustedRoot": "root"}});
    for (form, version, before) in [
        (&*older, "2.0.0", "1.1.0"),
        ("--signing-config=signing.json --trusted-root=root.json", "2.1.0", "2.0.0"),
    ] {
        publish(version).await;
        sign(&format!("sign --identity-token={} {form}", token()), version).await;
        // A root that has a log demands an entry in it.
        let mut logged = by(ISSUER, "ci@example.com");
        logged["keyless"]["trustedRoot"] = "logged".into();
        put(logged).await;
        refused("is not signed as `verify` asks", before).await;
        for (issuer, identity) in [(ISSUER, "ci@example.co"), ("https://other.example", "ci@example.com")] {
            put(by(issuer, identity)).await;
            refused("is not signed as `verify` asks", before).await;
        }
        put(by(ISSUER, "*@example.com")).await;
        rig.seeds[0].holds("app", version).await;
    }
}
