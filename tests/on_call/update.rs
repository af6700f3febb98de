//! `sower package --update`.

use std::fs;

use serde_json::json;

use crate::rig::{config_map, failed, mentions, offline, succeeded, write_files};

const FILE: &str = "# Who to ask: the network team.
apiVersion: sower.dev/v1alpha1
kind: Package
metadata: {name: ingress}
spec:
  source:
    helm:
      oci: oci://registry.example/charts/ingress   # mirrored
      version: 1.9.0   # see the notes
      verify: {secretName: cosign}
      pullSecret: login

  rollout:
    waves: [{seedSelector: {matchLabels: {env: canary}}}]
  overlays:
  - values: {on: 'yes'}   # for all
---
apiVersion: v1
kind: ConfigMap
metadata: {name: ingress}
";

/// The file after the command, and what that has said.
async fn update(text: &str, arguments: &[&str], code: i32) -> (String, String) {
    let folder = tempfile::tempdir().unwrap();
    let file = write_files(folder.path(), &[("package.yaml", text)]).join("package.yaml");
    let output = offline(&[&["package", "--update", file.to_str().unwrap()], arguments].concat(), "").await;
    let said = if code == 0 { succeeded(output) } else { failed(output, code) };
    (fs::read_to_string(file).unwrap(), said)
}

#[tokio::test]
async fn only_the_source_changes_however_the_file_was_saved() {
    let saved: [fn(&str) -> String; 3] =
        [str::to_owned, |it| it.replace('\n', "\r\n"), |it| format!("\u{feff}{}", it.trim_end())];
    for save in saved {
        assert_eq!(
            update(&save(FILE), &["--version=1.10.0"], 0).await.0,
            save(&FILE.replace("1.9.0", "\"1.10.0\""))
        );
    }
    mentions(&update(FILE, &["--version=1.10"], 0).await.0, &["version: \"1.10\""]);
    let moved = update(FILE, &["oci://other.example/ingress:2.0.0"], 0).await.0;
    mentions(
        &moved,
        &["oci://other.example/ingress:2.0.0   # mirrored", "verify: {secretName: cosign}", "# for all"],
    );
    assert!(!moved.contains("pullSecret") && !moved.contains("1.9.0"), "{moved}");
}

#[tokio::test]
async fn a_source_of_another_kind_takes_its_place_in_any_style() {
    let folder = tempfile::tempdir().unwrap();
    let manifests = format!("# One\n{}", config_map("one", "1"));
    let source = write_files(folder.path(), &[("one.yaml", &manifests)]).join("one.yaml");
    let package = json!({"apiVersion": "sower.dev/v1alpha1", "kind": "Package", "metadata": {"name": "x"}, "spec": {"source": {"helm": {"oci": "oci://a.example/x:1"}}, "rollout": {}}});
    let block = "apiVersion: sower.dev/v1alpha1\nkind: Package\nmetadata:\n  name: x\nspec:\n  source:\n    manifests: |\n      old\n\n      text\n  # In waves.\n  rollout: {}\n";
    for text in [
        format!("{package:#}"),
        json!({"apiVersion": "v1", "kind": "List", "items": [package]}).to_string(),
        block.to_owned(),
    ] {
        let edited = update(&text, &[source.to_str().unwrap()], 0).await.0;
        assert_eq!(
            sower_deliver::yaml::objects(&edited).unwrap()[0]["spec"],
            json!({"source": {"manifests": manifests}, "rollout": {}})
        );
        assert_eq!(
            (edited.parse::<serde_json::Value>().is_ok(), edited.contains("# In waves.")),
            (text != block, text == block)
        );
        let back = update(&edited, &["https://charts.example", "--version=2.0.0"], 0).await.0;
        assert_eq!(sower_deliver::yaml::objects(&back).unwrap()[0]["spec"]["source"]["helm"]["chart"], "x");
    }
}

#[tokio::test]
async fn what_cannot_be_done_leaves_the_file_as_it_was() {
    let two = format!("{FILE}---\n{}", FILE.replace("name: ingress", "name: other"));
    let shared = FILE.replace("version: 1.9.0", "version: &v 1.9.0").replace("'yes'", "*v");
    for (text, arguments, why) in [
        (FILE, &["https://charts.example", "--version=2.0.0"][..], "verify"),
        (FILE, &[], "give the new SOURCE"),
        (FILE, &["dns", "oci://registry.example/dns:1"], "only ingress"),
        (&two, &["--version=2.0.0"], "several Packages"),
        (&shared, &["--version=2.0.0"], "by hand"),
        ("kind: [", &["--version=2.0.0"], "line"),
    ] {
        let (after, said) = update(text, arguments, 1).await;
        mentions(&said, &[why]);
        assert_eq!(after, text);
    }
}
