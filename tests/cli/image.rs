//! `sower image`.

use std::{collections::BTreeMap, fs, io::Read};

use serde_json::{Value, json};

use crate::rig::{LOGIN, Rig, SOWER, failed, mentions, registry, run, succeeded, write_files, write_program};

fn unpack(tar: impl Read) -> BTreeMap<String, Vec<u8>> {
    let mut archive = tar::Archive::new(tar);
    let read = |mut entry: tar::Entry<'_, _>| {
        let mut bytes = Vec::new();
        entry.read_to_end(&mut bytes).unwrap();
        (entry.path().unwrap().display().to_string(), bytes)
    };
    archive.entries().unwrap().map(Result::unwrap).map(read).collect()
}

#[tokio::test]
#[ignore = "needs docker-registry"]
async fn an_image_is_the_same_each_time_in_an_archive_and_in_a_registry() {
    let rig = Rig::idle().await;
    let (_registry, host, authority) = registry(&rig).await;
    let name = format!("{host}/fleet/sower");
    let image = async |folder: &str, flags: &[&str]| {
        let mut command = tokio::process::Command::new(SOWER);
        command.args(["image", &name, "--label=team=platform", "--add=/bin/true"]).args(flags);
        command.env("DOCKER_CONFIG", rig.folder.join(folder)).env("SSL_CERT_FILE", &authority);
        run(command.current_dir(&rig.folder), "").await
    };
    let refused = image("nobody", &["--archive=sower.tar", "--push"]).await;
    mentions(&failed(refused, 1), &[&format!("cannot push to {host}"), "no `docker login` was found"]);
    let login = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, format!("{}:{}", LOGIN.0, LOGIN.1));
    write_files(
        &rig.folder,
        &[("docker/config.json", &json!({"auths": {&host: {"auth": login}}}).to_string())],
    );
    let pushed = succeeded(image("docker", &["--push"]).await);

    let archive = unpack(fs::File::open(rig.folder.join("sower.tar")).unwrap());
    let blob = |descriptor: &Value| {
        &archive[&format!("blobs/{}", descriptor["digest"].as_str().unwrap().replace(':', "/"))]
    };
    let json = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).unwrap();
    let listed = json(&archive["index.json"])["manifests"][0].take();
    let (version, digest) = (env!("CARGO_PKG_VERSION"), listed["digest"].as_str().unwrap());
    assert_eq!(pushed, format!("{name}:{version}@{digest}\n"));
    let trust = reqwest::Certificate::from_pem(&fs::read(&authority).unwrap()).unwrap();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([trust]).build().unwrap();
    let served = client
        .get(format!("https://{host}/v2/fleet/sower/manifests/{version}"))
        .basic_auth(LOGIN.0, Some(LOGIN.1));
    let served = served.header("accept", listed["mediaType"].as_str().unwrap()).send().await.unwrap();
    assert_eq!(served.bytes().await.unwrap(), *blob(&listed));

    let manifest = json(blob(&listed));
    let config = json(blob(&manifest["config"]))["config"].take();
    assert_eq!(config["User"], "65532:65532");
    assert_eq!(
        (&config["Labels"]["team"], &config["Labels"]["org.opencontainers.image.version"]),
        (&json!("platform"), &json!(version))
    );
    let files = unpack(flate2::read::GzDecoder::new(&**blob(&manifest["layers"][0])));
    let programs: Vec<_> = files.keys().filter_map(|path| path.strip_prefix("usr/local/bin/")).collect();
    assert_eq!(
        programs,
        [
            "cosign",
            "git",
            "git-remote-http",
            "git-remote-https",
            "gpg",
            "helm",
            "kustomize",
            "sower",
            "ssh",
            "ssh-keygen",
            "true"
        ]
    );
    mentions(std::str::from_utf8(&files["etc/passwd"]).unwrap(), &[":65532:65532:"]);
    assert!(
        reqwest::Certificate::from_pem_bundle(&files["etc/ssl/certs/ca-certificates.crt"]).unwrap().len()
            > 100
    );
}

#[tokio::test]
async fn what_cannot_go_into_an_image_is_named_and_an_earlier_archive_stays() {
    let rig = Rig::idle().await;
    let (archive, script) = (rig.folder.join("sower.tar"), rig.folder.join("login"));
    fs::write(&archive, "earlier").unwrap();
    write_program(&script, "echo v3.19.0");
    let (helm, script) = (rig.binaries.helm.to_str().unwrap(), script.to_str().unwrap());
    for (flags, code, why) in [
        (&["--helm", script][..], 1, "is not Helm 4"),
        (&["--helm", helm, "--add", script], 1, "a script will not do"),
        (&["--helm", helm, "--add", helm], 1, "a program called helm already"),
        (&["--push"], 2, "<NAME>"),
        (&["https://host/sower"], 2, "without a scheme"),
    ] {
        let mut command = tokio::process::Command::new(SOWER);
        mentions(
            &failed(run(command.args(["image", "--archive"]).arg(&archive).args(flags), "").await, code),
            &[why],
        );
    }
    assert_eq!(fs::read_to_string(archive).unwrap(), "earlier");
}
