//! The commands that people type.

use std::{fs, path::Path, process::Output};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use sower::sandbox::User;

use crate::rig::{Rig, SOWER, config_map, failed, mentions, run, succeeded, workload, write_files};

async fn sower(folder: &Path, arguments: &[&str], input: &str) -> Output {
    run(tokio::process::Command::new(SOWER).current_dir(folder).args(arguments), input).await
}

async fn package_spec(folder: &Path, arguments: &[&str], input: &str) -> Value {
    let printed = sower(folder, &[&["package", "app", "-o=json"], arguments].concat(), input).await;
    serde_json::from_str::<Value>(&succeeded(printed)).unwrap()["spec"].take()
}

#[tokio::test]
async fn package_reads_manifests_from_a_file_a_folder_or_standard_input() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, one, two) = (folder.path(), config_map("one", "é"), config_map("two", ""));
    write_files(
        folder,
        &[
            ("all/a.yaml", &one),
            ("all/b/c.YML", two.trim()),
            ("all/README.md", "x"),
            ("all/.git/x.json", "x"),
        ],
    );
    let windows = format!("\u{feff}{}", one.replace('\n', "\r\n"));
    fs::write(
        folder.join("wide.yaml"),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    )
    .unwrap();

    for (source, input) in [("all/a.yaml", ""), ("wide.yaml", ""), ("-", &*windows)] {
        assert_eq!(package_spec(folder, &[source], input).await, json!({"source": {"manifests": one}}));
    }
    assert_eq!(package_spec(folder, &["all"], "").await["source"]["manifests"], format!("{one}---\n{two}"));
}

#[tokio::test]
async fn package_packs_a_chart_the_same_way_each_time_and_merges_its_values() {
    let folder = tempfile::tempdir().unwrap();
    let files = [
        ("chart/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}"),
        ("chart/templates/a.yaml", ""),
        ("chart/.helmignore", "# note\r\n*.key\r\nnotes/\r\n"),
        ("chart/tls.key", ""),
        ("chart/notes/a", ""),
        ("one.yaml", "{a: {b: 1, c: 1}, d: 1}"),
        ("two.yaml", "{a: {c: 2}, d: null}"),
    ];
    let folder = write_files(folder.path(), &files);
    let spec = package_spec(&folder, &["chart", "-f", "one.yaml", "-f", "two.yaml"], "").await;
    assert_eq!(spec["values"], json!({"a": {"b": 1, "c": 2}, "d": {"$patch": "delete"}}));

    let archive = BASE64_STANDARD.decode(spec["source"]["helm"]["archive"].as_str().unwrap()).unwrap();
    let mut tar = tar::Archive::new(flate2::read::GzDecoder::new(&*archive));
    let names: Vec<_> =
        tar.entries().unwrap().map(|it| it.unwrap().path().unwrap().display().to_string()).collect();
    assert_eq!(names, ["chart/.helmignore", "chart/Chart.yaml", "chart/templates/a.yaml"]);

    fs::File::open(folder.join("chart/Chart.yaml")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    fs::write(folder.join("c.tgz"), archive).unwrap();
    for source in ["./chart/", "c.tgz"] {
        assert_eq!(package_spec(&folder, &[source], "").await["source"], spec["source"]);
    }
}

#[tokio::test]
async fn wrong_input_exits_with_1_and_wrong_usage_with_2() {
    let folder = tempfile::tempdir().unwrap();
    let good = config_map("a", "");
    let folder = write_files(
        folder.path(),
        &[("bad/x.yaml", "a: 1\nb: c: d"), ("good.yaml", &good), ("empty", ""), ("v.yaml", "a: 1")],
    );
    fs::write(folder.join("cut.tgz"), [0x1f, 0x8b, 8, 0]).unwrap();
    for (arguments, code, parts) in [
        ("package app missing.yaml", 1, &["cannot read missing.yaml"][..]),
        ("package app bad", 1, &["bad/x.yaml", "line 2"]),
        ("package app empty", 1, &["no object"]),
        ("package app cut.tgz", 1, &["cut.tgz", "not a chart"]),
        ("package app good.yaml -f v.yaml", 1, &["take no values"]),
        ("package app https://charts.example/a.tgz", 1, &["--version", "download"]),
        ("package app good.yaml --pull-secret a", 1, &["local path"]),
        ("package App good.yaml", 2, &["lower-case"]),
        ("seed add a --from good.yaml", 1, &["good.yaml", "not a kubeconfig"]),
        ("seed add a --from good.yaml --label env", 2, &["KEY=VALUE"]),
        ("status --kubeconfig missing", 1, &["missing", "--kubeconfig"]),
        ("run --worker-name a,b", 2, &["worker-name"]),
        ("run --removal-grace soon", 2, &["--removal-grace"]),
    ] {
        mentions(&failed(sower(&folder, &arguments.split(' ').collect::<Vec<_>>(), "").await, code), parts);
    }
}

#[test]
fn a_reader_that_leaves_early_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = std::process::Command::new(SOWER).arg("crds").stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr.len()), (Some(0), 0));
}

#[tokio::test]
async fn what_is_printed_means_the_same_to_kubectl() {
    let rig = Rig::with_seeds(0).await;
    let tricky = [
        "yes",
        "n",
        "0644",
        "1e3",
        "1_000",
        "0x1f",
        "12:30",
        "2026-01-01",
        "=",
        "~",
        "",
        " a ",
        "a\n\n",
        " x\n y",
        "<<",
    ];
    let mut values = json!({"list": tricky, "long": "word  ".repeat(60), "empty": {}, "n": 1.5});
    for key in tricky {
        values["keys"][key] = 1.into();
    }
    // A leading tab changes how the whole object is written.
    for text in ["a\n\tb", "\ta\nb"] {
        values["text"] = text.into();
        let chart = rig.chart(&[("../values.json", &values.to_string())]);
        rig.package_from("app", &chart, &["-f", chart.join("../values.json").to_str().unwrap()]).await;
        assert_eq!(rig.hub.get("Package", "app").await["spec"]["values"], values);
    }

    let crds = succeeded(rig.cli(&["crds"], "").await);
    assert_eq!(succeeded(rig.hub.kubectl(&["diff", "--server-side", "-f", "-"], &crds).await), "");
}

#[tokio::test]
async fn seed_add_takes_one_context_inlines_its_files_and_overwrites_nothing() {
    let rig = Rig::with_seeds(0).await;
    let [mut kubeconfig, other]: [Value; 2] =
        [0, 1].map(|n| serde_json::from_str(&rig.seeds[n].cluster.kubeconfig(User::Sower)).unwrap());
    let authority = kubeconfig["clusters"][0]["cluster"]["certificate-authority-data"].take();
    let authority = String::from_utf8(BASE64_STANDARD.decode(authority.as_str().unwrap()).unwrap()).unwrap();
    let token = format!("{}\n", kubeconfig["users"][0]["user"]["token"].take().as_str().unwrap());
    kubeconfig["clusters"][0]["cluster"]["certificate-authority"] = "ca.crt".into();
    kubeconfig["users"][0]["user"]["tokenFile"] = "token".into();
    kubeconfig["current-context"] = "b".into();
    for list in ["clusters", "users", "contexts"] {
        kubeconfig[list].as_array_mut().unwrap().push(other[list][0].clone());
    }
    write_files(
        &rig.folder,
        &[("config", &kubeconfig.to_string()), ("ca.crt", &authority), ("token", &token)],
    );
    let file = rig.folder.join("config");
    let add = async |more: &[&str]| {
        let arguments = [
            "seed",
            "add",
            "a",
            "--from",
            file.to_str().unwrap(),
            "--seed-namespace",
            &rig.ns,
            "-l",
            "env=prod",
        ];
        rig.cli(&[&arguments, more].concat(), "").await
    };

    let printed: Value =
        serde_json::from_str(&succeeded(add(&["--from-context=a", "--dry-run", "-o=json"]).await)).unwrap();
    assert_eq!(printed["items"][1]["metadata"], json!({"name": "a", "labels": {"env": "prod"}}));
    let stored = BASE64_STANDARD.decode(printed["items"][0]["data"]["kubeconfig"].as_str().unwrap()).unwrap();
    assert!(
        !String::from_utf8(stored).unwrap().contains(other["users"][0]["user"]["token"].as_str().unwrap())
    );
    assert_eq!(rig.hub.find("Seed", "a").await, None);

    mentions(&succeeded(add(&["--from-context=a"]).await), &["added"]);
    rig.hub.ready("Seed", "a").await;
    rig.seeds[0].get("Namespace", &rig.ns).await;
    mentions(&succeeded(add(&["--from-context=a"]).await), &["already there"]);
    mentions(&failed(add(&[]).await, 1), &["exists with other content"]);
    assert_eq!(rig.hub.get("Secret", "a").await["data"], printed["items"][0]["data"]);
}

#[tokio::test]
async fn status_puts_problems_first() {
    let rig = Rig::with_seeds(2).await;
    rig.hub.label("Seed", "b", json!({"tag": "broken"})).await;
    rig.package("app", &workload("Deployment", "web", "web:${seed.labels.tag:-1}")).await;
    rig.want(&["app"]).await;
    rig.hub.shows("Seed", "a", "/status/installations", json!({"total": 1, "ready": 1})).await;
    let unready = format!("app: Deployment {}/web: 0 of 1 replicas are available", rig.ns);
    rig.hub.shows("Seed", "b", "/status/conditions/0/message", &*unready).await;

    let table = succeeded(rig.cli(&["status"], "").await);
    let first_words: Vec<_> = table.lines().filter_map(|line| line.split_whitespace().next()).collect();
    let broken = rig.installation("b", "app");
    assert_eq!(
        first_words,
        [
            "Reconciling.",
            "INSTALLATION",
            &broken,
            "SEED",
            "b",
            "a",
            "CONFIGURATION",
            "base",
            "PACKAGE",
            "app"
        ]
    );
    let fleet: Value =
        serde_json::from_str(&succeeded(rig.cli(&["status", "-o", "json"], "").await)).unwrap();
    assert_eq!(
        (&fleet["seeds"][0]["state"], &fleet["seeds"][0]["message"]),
        (&"Reconciling".into(), &unready.into())
    );
    assert_eq!(fleet["installations"].as_array().unwrap().len(), 2);

    let no_hub = rig.seeds[0].cluster.kubeconfig_file(User::Admin);
    mentions(
        &failed(rig.cli(&["status", "--kubeconfig", no_hub.to_str().unwrap()], "").await, 1),
        &["no sower CRDs"],
    );
}
