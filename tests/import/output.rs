//! The files that an import reads and writes.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use serde_json::json;

use super::{
    argo::{application, chart},
    peers::Imported,
};
use crate::rig::{mentions, succeeded, write_files};

const LOGIN: &str = "{apiVersion: v1, kind: Secret, metadata: {name: charts, labels: {argocd.argoproj.io/secret-type: repository}},
  stringData: {url: 'https://charts.example', username: me, password: MARKER}}";

#[tokio::test]
async fn files_as_people_keep_them_give_the_same_output() {
    let clean = Imported::of(&[(
        "web.yaml",
        &application("web", json!({"source": chart(&json!({"releaseName": "web"}))})),
    )])
    .await;
    let kept = "\u{feff}# Ours.\n---\n---\napiVersion: v1\nkind: List\nitems:\n- apiVersion: argoproj.io/v1alpha1\n  kind: Application\n  \
        metadata: {name: &name web, uid: x}\n  status: {health: {}}\n  spec:\n    destination: {name: eu, namespace: apps} # There.\n    \
        source: {repoURL: 'https://charts.example', chart: *name, targetRevision: 1.0.0, helm: {releaseName: *name}}\n";
    let others = [
        ("notes.md", "kind: Application"),
        ("values.yaml", "a: [b]"),
        ("broken.yaml", "{{ if"),
        ("map.yaml", "{apiVersion: v1, kind: Pod, metadata: {name: a}}"),
    ];
    let messy = Imported::of(&[&[("a b/web.YML", &*kept.replace('\n', "\r\n"))], &others[..]].concat()).await;
    messy.has_carried(1, 1);
    assert_eq!(messy.text(), clean.text());

    // One of these may be an add-on.
    let broken =
        Imported::of(&[("web.yaml", "apiVersion: argoproj.io/v1alpha1\nkind: Application\nspec: [")]).await;
    assert_eq!((broken.code, broken.text()), (1, String::new()));
    mentions(&broken.notes, &["checkout/web.yaml: line "]);
}

#[tokio::test]
async fn no_edit_is_overwritten_and_credentials_lie_outside_any_checkout() {
    let mut imported = Imported::of(&[
        ("web.yaml", &application("web", json!({"source": chart(&json!({}))}))),
        ("login.yaml", LOGIN),
    ])
    .await;
    let (first, top) = (imported.text(), imported.folder.path().to_owned());
    assert_eq!(imported.spec("Package", "web")["source"]["helm"]["pullSecret"], "charts");
    assert_eq!(fs::metadata(top.join("out-credentials.yaml")).unwrap().permissions().mode() & 0o777, 0o600);
    imported.again(&[]).await;
    assert_eq!((imported.code, imported.text()), (0, first.clone()));

    write_files(&top, &[("out/addons/web.yaml", "# Mine.\n")]);
    imported.again(&[]).await;
    mentions(&(imported.text() + &imported.notes), &["# Mine.", "addons/web.yaml is there and differs"]);
    imported.again(&["--force", "--credentials=out/secrets.yaml"]).await;
    mentions(&(imported.text() + &imported.notes), &["# Mine.", "outside the folder for Git"]);
    imported.again(&["--force"]).await;
    assert_eq!(imported.text(), first);

    let within = |program: &str, arguments: &[&str]| {
        succeeded(Command::new(program).args(arguments).current_dir(imported.checkout()).output().unwrap())
    };
    within("git", &["init", "--quiet"]);
    assert!(!within(crate::rig::SOWER, &["import", "."]).contains("kind: Secret"));
    within(crate::rig::SOWER, &["import", ".", "--out=sower/fleet"]);
    mentions(&fs::read_to_string(top.join("fleet-credentials.yaml")).unwrap(), &["TUFSS0VS"]);
}
