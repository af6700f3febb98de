//! Kustomizations, against what the real `kustomize build` gives.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
    process::Command,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use sower_deliver::yaml;

use crate::rig::{Git, Rig, config_map, data, eventually, serve, succeeded, workload};

fn built(rig: &Rig, folder: &Path) -> Vec<yaml::Object> {
    let mut kustomize = Command::new(rig.binaries.kustomize.as_ref().unwrap());
    kustomize.args(["build", "--load-restrictor=LoadRestrictionsNone"]).arg(folder);
    yaml::objects(&succeeded(kustomize.output().unwrap())).unwrap()
}

/// The objects in the revision of `package`.
async fn stored(rig: &Rig, package: &str) -> Vec<yaml::Object> {
    rig.hub.condition("Package", package, "Snapshotted", "").await;
    let name = rig.hub.get("Package", package).await["status"]["revision"].take();
    let source =
        rig.hub.get("PackageRevision", name.as_str().unwrap()).await["spec"]["fetched"]["sources"][0].take();
    let data = match source["chunks"]["digest"].as_str() {
        Some(digest) => {
            rig.hub.get("Secret", &format!("{package}.chunk.{digest}.0")).await["data"]["chunk"].take()
        }
        None => source["data"].clone(),
    };
    let (packed, mut text) = (BASE64_STANDARD.decode(data.as_str().unwrap()).unwrap(), String::new());
    flate2::read::GzDecoder::new(&*packed).read_to_string(&mut text).unwrap();
    yaml::objects(&text).unwrap()
}

const OVERLAY: &str = r"
namePrefix: p-
Resources: [../../base, ../../shared/single.yaml, linked]
components: [../../components/debug]
configMapGenerator:
- {name: settings, files: [../../shared/a.conf, other=../../shared/a.conf], envs: [vars.env], literals: [seed=$seed]}
secretGenerator: [{name: keys, files: [../../shared/a.conf]}]
patches: [{path: replicas.yaml}]
patchesStrategicMerge:
- |
  apiVersion: v1
  kind: ConfigMap
  metadata: {name: single}
  data: {on: x}
replacements: [{path: ../../shared/replacement.yaml}]
transformers: [../../transformers, '{apiVersion: builtin, kind: SuffixTransformer, metadata: {name: s}, suffix: -s, fieldSpecs: [{path: metadata/name}]}']
images: [{name: app, newTag: '2'}]
";

#[tokio::test]
async fn bases_components_generators_and_links_give_what_kustomize_gives() {
    let rig = Rig::with_seeds(1).await;
    let patch = "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: label.yaml, target: {kind: Deployment}}";
    let replacement =
        "{source: {kind: Deployment}, targets: [{select: {name: single}, fieldPaths: [data.key]}]}";
    let git = Git::new(&rig, &[
        ("base/kustomization.yml", "resources: [app.yaml]"),
        ("base/app.yaml", &workload("Deployment", "app", "app:1")),
        ("shared/single.yaml", &config_map("single", "1")),
        ("shared/a.conf", "a = 1\r\n"),
        ("shared/replacement.yaml", replacement),
        ("shared/real/Kustomization", "resources: [../beside.yaml]"),
        ("shared/beside.yaml", &config_map("beside", "${seed.name}")),
        ("components/debug/kustomization.yaml", "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, commonAnnotations: {debug: 'on'}}"),
        ("transformers/kustomization.yaml", "resources: [patch.yaml]"),
        ("transformers/patch.yaml", patch),
        ("overlays/prod/label.yaml", "- {op: add, path: /metadata/labels, value: {a: b}}"),
        ("overlays/prod/kustomization.yaml", OVERLAY),
        ("overlays/prod/vars.env", "A=1\n"),
        ("overlays/prod/replicas.yaml", "{apiVersion: apps/v1, kind: Deployment, metadata: {name: app}, spec: {replicas: 3}}"),
    ]).await;
    git.link("overlays/prod/linked", "../../shared/real");
    git.commit(&[]);
    rig.follow(&git, json!({})).await;
    rig.git_package("app", "overlays/prod", json!({})).await;
    let expected = built(&rig, &git.folder.join("overlays/prod"));
    assert_eq!((expected.len(), stored(&rig, "app").await), (5, expected));
    rig.install(&["app"]).await;
    rig.seeds[0].holds("p-beside-s", "a").await;
}

#[tokio::test]
async fn a_kustomization_reads_nothing_outside_the_tree_fetches_nothing_and_runs_nothing() {
    let rig = Rig::with_seeds(0).await;
    let outside = crate::rig::write_files(
        &rig.folder.join("outside"),
        &[("kustomization.yaml", "resources: [a.yaml]"), ("a.yaml", &config_map("a", "1"))],
    );
    let (outside, (asked, was_asked)) = (outside.display(), tokio::sync::watch::channel(false));
    let url =
        serve(axum::Router::new().fallback(move || async move { asked.send_replace(true).to_string() }))
            .await;
    let plugin = |kind: &str, more: Value| {
        let mut config = json!({"apiVersion": "builtin", "kind": kind, "metadata": {"name": "x"}});
        config.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        config.to_string()
    };
    let git = Git::new(
        &rig,
        &[
            ("patched/kustomization.yaml", "{resources: [], patches: []}"),
            ("loop/kustomization.yaml", "resources: [../app]"),
            ("app/data\"}", &plugin("ConfigMapGenerator", json!({"files": [format!("{outside}/a.yaml")]}))),
        ],
    )
    .await;
    git.link("app/out", &outside.to_string());
    rig.follow(&git, json!({})).await;
    rig.git_package("app", "app", json!({})).await;
    let file = format!("{outside}/a.yaml");
    for (kustomization, why) in [
        (json!({"resources": [format!("../../../../../../../..{outside}")]}), "leads out of the repository"),
        (json!({"BASES": [outside.to_string()]}), "is outside the repository"),
        (json!({"components": ["out"]}), "a link that leads out"),
        (json!({"resources": [format!("{url}/a.yaml")]}), "resources: it names a remote base"),
        (json!({"patches": [{"Path": format!("{url}/a.yaml")}]}), "patches: it names a remote base"),
        (json!({"bases": [format!("{url}/team/base.git//a?ref=main")]}), "bases: it names a remote base"),
        (json!({"secretGenerator": [{"name": "a", "files": [format!("key={file}")]}]}), "secretGenerator: /"),
        (json!({"configMapGenerator": [{"name": "a", "file\u{17f}": [file]}]}), "there is no field"),
        (json!({"openapi": {"path": file}}), "openapi: /"),
        (json!({"generators": [plugin("ConfigMapGenerator", json!({"envs": [file]}))]}), "generators: /"),
        (json!({"generators": [plugin("HelmChartInflationGenerator", json!({}))]}), "would run a program"),
        (json!({"transformers": [plugin("Own", json!({"apiVersion": "example.com/v1"}))]}), "the plugin Own"),
        (json!({"transformers": ["../patched"]}), "may have only `resources`"),
        (json!({"helmCharts": [{"name": "a"}]}), "it would run helm"),
        // Kustomize would take this configuration, which has no name, for the path of a file that was not checked.
        (
            json!({
                "configMapGenerator": [{"name": "a", "files": ["a=data\"}"]}],
                "generators": [json!({"apiVersion": "builtin", "kind": "ConfigMapGenerator", "z": "/../data"}).to_string()],
            }),
            "metadata.name",
        ),
        (json!({"resource": []}), "no such field"),
        (json!({"resources": ["../loop"]}), "cycle"),
    ] {
        rig.push(&git, &[("app/kustomization.yaml", &kustomization.to_string())]).await;
        rig.hub.says("Package", "app", "InvalidPackage", why).await;
    }
    assert!(!*was_asked.borrow());
}

fn kustomizations(folder: &Path) -> Vec<PathBuf> {
    let below = fs::read_dir(folder)
        .unwrap()
        .map(|it| it.unwrap().path())
        .filter(|it| it.is_dir() && !it.ends_with(".git"));
    let own = folder.join("kustomization.yaml").exists().then(|| folder.to_owned());
    own.into_iter().chain(below.flat_map(|it| kustomizations(&it))).collect()
}

#[tokio::test]
#[ignore = "needs SOWER_TEST_DATA"]
async fn real_fleets_give_what_kustomize_gives_and_their_values_files_are_found() {
    let rig = Rig::with_seeds(1).await;
    let git = Git::new(&rig, &[]).await;
    succeeded(Command::new("cp").arg("-R").arg(data("fleets/.")).arg(&git.folder).output().unwrap());
    git.commit(&[]);
    rig.follow(&git, json!({})).await;
    let all = kustomizations(&git.folder);
    assert_eq!(all.len(), 20);
    for (number, folder) in all.iter().enumerate() {
        let (name, path) =
            (format!("k{number}"), folder.strip_prefix(&git.folder).unwrap().to_str().unwrap());
        rig.git_package(&name, path, json!({})).await;
        match built(&rig, folder) {
            // Flux fills these in when it is installed.
            none if none.is_empty() => {
                drop(rig.hub.says("Package", &name, "InvalidPackage", "no object").await);
            }
            objects => assert_eq!(stored(&rig, &name).await, objects, "{path}"),
        }
    }

    let file = |place: &str| json!({"repository": "platform", "optional": true, "path": format!("gitops-bridge/{place}/addons/argo-workflows/values.yaml")});
    let files =
        ["environments/default", "environments/${seed.labels.environment:-prod}", "clusters/${seed.name}"]
            .map(file);
    rig.chart_package("app", &super::template("{{ toJson .Values | b64enc }}")).await;
    rig.hub.patch("Package", "app", json!({"spec": {"valuesFrom": files}})).await;
    rig.want(&["app"]).await;
    let text = fs::read_to_string(data(
        "fleets/gitops-bridge/environments/default/addons/argo-workflows/values.yaml",
    ))
    .unwrap();
    let expected = yaml::documents(&text).unwrap().remove(0);
    eventually(async || {
        let encoded = rig.seeds[0].find("ConfigMap", "app").await.ok_or(Value::Null)?["data"]["key"].take();
        let values: Value =
            serde_json::from_slice(&BASE64_STANDARD.decode(encoded.as_str().unwrap()).unwrap()).unwrap();
        (values == expected).then_some(()).ok_or(values)
    })
    .await;
}
