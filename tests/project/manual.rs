//! The manual is true: its reference follows from the schemas, its links lead somewhere, and its tour works.

use std::{collections::HashMap, fmt::Write, fs, path::Path, process::Command};

use regex::Regex;
use serde_json::{Value, json};
use sower::sandbox::Process;

use crate::rig::{Rig, SOWER, eventually, run, succeeded};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(ROOT).join(path)).unwrap()
}

fn cell(text: &Value) -> String {
    text.as_str().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ").replace('|', "\\|")
}

fn type_of(schema: &Value) -> String {
    let choices = schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let choices: Vec<_> = choices.map(|choice| format!("`{choice}`")).collect();
    match schema["type"].as_str() {
        _ if !choices.is_empty() => choices.join(", "),
        Some("array") => format!("list of {}", type_of(&schema["items"])),
        Some("object") if schema["additionalProperties"].is_object() => {
            format!("map of {}", type_of(&schema["additionalProperties"]))
        }
        Some(simple) => simple.to_owned(),
        None if schema["x-kubernetes-int-or-string"] == true => "integer or string".to_owned(),
        None => "any".to_owned(),
    }
}

/// A row for each field below `schema`. `told` has where each set of fields was first listed.
fn rows(kind: &str, path: &str, schema: &Value, told: &mut HashMap<String, String>, page: &mut String) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let inner = [&field["items"], &field["additionalProperties"]].into_iter().find(|it| it.is_object());
        let (path, inner) = (format!("{path}.{name}"), inner.unwrap_or(field));
        let mut notes = vec![type_of(field)];
        let is_required = schema["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
        notes.extend(is_required.then(|| "required".to_owned()));
        let default = field.get("default").filter(|value| ![json!({}), json!([]), json!("")].contains(value));
        notes.extend(default.map(|value| format!("default `{value}`")));
        let fields = inner.get("properties").map(Value::to_string);
        let earlier = fields.as_ref().and_then(|text| told.get(text)).cloned();
        let like = earlier.as_ref().map(|place| format!(" Fields as in {place}.")).unwrap_or_default();
        writeln!(page, "| `{path}` | {} | {}{like} |", notes.join("; "), cell(&field["description"]))
            .unwrap();
        if let Some(fields) = fields.filter(|_| earlier.is_none()) {
            told.insert(fields, format!("[{kind}](#{}) `{path}`", kind.to_lowercase()));
            rows(kind, &path, inner, told, page);
        }
    }
}

fn reference() -> String {
    let (crds, mut told) = (sower::proto::crds(), HashMap::new());
    let kinds =
        crds.iter().map(|crd| format!("[{}](#{})", crd.spec.names.kind, crd.spec.names.kind.to_lowercase()));
    let mut page = format!(
        "# API reference\n\nGroup `sower.dev/v1alpha1`. This page is generated from the schemas, which `kubectl explain` shows too.\n\n{}\n",
        kinds.collect::<Vec<_>>().join(" · ")
    );
    for crd in &crds {
        let (kind, schema) =
            (&crd.spec.names.kind, json!(crd.spec.versions[0].schema)["openAPIV3Schema"].take());
        let scope =
            if crd.spec.scope == "Namespaced" { "It has a namespace." } else { "It has no namespace." };
        write!(
            page,
            "\n## {kind}\n\n{} {scope}\n\n| Field | Type | Means |\n|---|---|---|\n",
            cell(&schema["description"])
        )
        .unwrap();
        for part in ["spec", "status"] {
            rows(kind, part, &schema["properties"][part], &mut told, &mut page);
        }
    }
    page
}

#[test]
fn the_api_reference_is_that_of_the_schemas() {
    if std::env::var_os("SOWER_TEST_UPDATE").is_some() {
        fs::write(Path::new(ROOT).join("docs/api.md"), reference()).unwrap();
    }
    assert!(
        read("docs/api.md") == reference(),
        "run SOWER_TEST_UPDATE=1 cargo test --test live api_reference"
    );
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_that_exist() {
    let (root, link) = (Path::new(ROOT), Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap());
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|it| it.unwrap().path());
    let pages = docs.chain(["README.md", "CONTRIBUTING.md"].map(|name| root.join(name)));
    let anchor = |heading: &str| {
        let words = heading
            .split("](")
            .next()
            .unwrap()
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-");
        words.chars().filter(|char| char.is_alphanumeric() || *char == '-').collect::<String>()
    };
    let mut links = 0;
    for page in pages.filter(|path| path.extension().is_some_and(|extension| extension == "md")) {
        for found in link.captures_iter(&read(&page)) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has = |wanted: &str| {
                read(&target).lines().any(|line| line.starts_with('#') && anchor(line) == wanted)
            };
            assert!(
                target.exists() && found.get(2).is_none_or(|found| has(found.as_str())),
                "{}: {}",
                page.display(),
                &found[0]
            );
            links += 1;
        }
    }
    assert!(links > 100, "{links}");
}

#[tokio::test]
async fn the_tour_works_with_sower_from_an_archive() {
    follow("docs/tour.md", r#"tar -xzf "$("$ROOT/deploy/archive" "$SOWER")" --strip-components=1"#).await;
}

#[tokio::test]
async fn the_runbook_answers_each_question() {
    follow("docs/runbook.md", r#"ln -s "$SOWER" sower"#).await;
}

/// `install` puts sower into the folder. The first `sh` block of `page` starts the sandbox, and each other is run. The
/// words of each line of a `text` block that follows must be in its output.
async fn follow(page: &str, install: &str) {
    let (rig, tour) = (Rig::idle().await, read(page));
    let shell = async |script: &str| {
        let mut shell = tokio::process::Command::new("sh");
        let shell = shell.args(["-ec", script]).current_dir(&rig.folder).env("HOME", &rig.folder);
        succeeded(run(shell.env("ROOT", ROOT).env("SOWER", SOWER), "").await)
    };
    shell(install).await;
    let blocks = Regex::new(r"(?s)```sh\n(.*?)```(?:\s*```text\n(.*?)```)?").unwrap();
    let mut blocks = blocks.captures_iter(&tour);
    let first = blocks.next().unwrap();
    let mut start = Command::new(rig.folder.join("sower"));
    start.args(first[1].split_whitespace().skip(1)).current_dir(&rig.folder);
    let sandbox = Process::spawn(start, &rig.folder.join("sandbox.log")).unwrap();
    let export = eventually(async || {
        sandbox.check().unwrap();
        sandbox
            .output()
            .lines()
            .find(|line| line.starts_with("  export "))
            .map(str::to_owned)
            .ok_or("starting")
    })
    .await;

    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut checked = 0;
    for block in blocks {
        let printed = shell(&format!(
            "{export}\nexec 2>&1\ntrap 'test $? = 0 || echo THIS HAS FAILED; exit 0' EXIT\n{}",
            &block[1]
        ))
        .await;
        assert!(!printed.contains("THIS HAS FAILED"), "{}\n{printed}", &block[1]);
        for line in block.get(2).into_iter().flat_map(|it| it.as_str().lines()) {
            let is_there = line.split("...").all(|part| words(&printed).contains(&words(part)));
            assert!(is_there, "{line:?} is not in what {} prints:\n{printed}", &block[1]);
            checked += 1;
        }
    }
    assert!(checked >= 8, "{checked}");
}
