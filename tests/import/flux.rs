//! Flux's objects.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tokio::process::Command;

use super::peers::{Imported, objects_in};
use crate::rig::{Rig, config_map, mentions, run, succeeded};

const CHARTS: &str = "---\n{apiVersion: source.toolkit.fluxcd.io/v1beta2, kind: HelmRepository, metadata: {name: charts}, spec: {url: 'https://charts.example'}}\n";

fn release(name: &str, mut spec: Value) -> String {
    spec["chart"] =
        json!({"spec": {"chart": "web", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}});
    format!(
        "---\n{}\n",
        json!({"apiVersion": "helm.toolkit.fluxcd.io/v2beta1", "kind": "HelmRelease", "metadata": {"name": name}, "spec": spec})
    )
}

fn kustomization(name: &str, mut spec: Value) -> String {
    (spec["path"], spec["sourceRef"]) =
        (format!("./{name}").into(), json!({"kind": "GitRepository", "name": "flux-system"}));
    spec.as_object_mut().unwrap().entry("prune").or_insert(true.into());
    let metadata = json!({"name": name, "namespace": "flux-system"});
    format!(
        "---\n{}\n",
        json!({"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": metadata, "spec": spec})
    )
}

fn secret(name: &str, namespace: &str, data: &Value) -> String {
    format!(
        "---\n{}\n",
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": namespace}, "stringData": data})
    )
}

#[tokio::test]
async fn a_release_is_built_first_and_its_inline_values_win_over_a_file_that_stays_in_git() {
    let from = json!([
        {"kind": "ConfigMap", "name": "web"}, {"kind": "Secret", "name": "login"},
        {"kind": "Secret", "name": "login", "valuesKey": "token", "targetPath": "auth.token"},
    ]);
    let values = json!({"b": "inline", "size": "${size:=1}", "zone": "${zone}-a", "auth": {"token": "inline", "user": "me"}, "kept": "$${zone}"});
    let renderers = json!([{"kustomize": {"patches": [{"target": {"kind": "Deployment"}, "patch": "{kind: Deployment, metadata: {name: any}, spec: {paused: true}}"}]}}]);
    let web = release(
        "web",
        json!({"targetNamespace": "shop", "valuesFrom": from, "values": values, "postRenderers": renderers, "dependsOn": [{"name": "base"}]}),
    );
    let apps = |more: Value| {
        kustomization(
            "apps",
            json!({"targetNamespace": "apps", "postBuild": {"substitute": more}, "prune": false}),
        )
    };
    let imported = Imported::of(&[
        ("clusters/eu/apps.yaml", &apps(json!({"zone": "west", "size": "3"}))),
        ("clusters/us/apps.yaml", &apps(json!({"zone": "east"}))),
        ("apps/kustomization.yaml", "{resources: [all.yaml], configMapGenerator: [{name: web, files: [values.yaml], options: {disableNameSuffixHash: true}}]}"),
        ("apps/values.yaml", "{a: file, b: file, c: file}"),
        ("apps/all.yaml", &[CHARTS, &web, &release("base", json!({})), &secret("login", "apps", &json!({"values.yaml": "c: MARKER", "token": "7"}))].concat()),
    ])
    .await;
    imported.has_carried(2, 2);
    let all = imported.on(&[]).await;
    assert_eq!(
        all.keys().collect::<Vec<_>>(),
        ["eu/apps/base", "eu/shop/shop-web", "us/apps/base", "us/shop/shop-web"]
    );
    for (key, size, zone) in [("eu/shop/shop-web", 3, "west-a"), ("us/shop/shop-web", 1, "east-a")] {
        let values = json!({"a": "file", "b": "inline", "c": "MARKER", "size": size, "zone": zone, "auth": {"token": 7, "user": "me"}, "kept": "${zone}"});
        assert_eq!(
            all[key],
            json!({"source": {"helm": {"repository": "https://charts.example", "chart": "web", "version": "*"}}, "values": values})
        );
    }
    let package = imported.spec("Package", "web");
    assert_eq!(package["valuesFrom"][0], json!({"repository": "fleet", "path": "apps/values.yaml"}));
    assert_eq!(
        package["patches"],
        json!([{"target": {"kind": "Deployment"}, "patch": {"spec": {"paused": true}}, "optional": true}])
    );
    assert_eq!(json!([package["dependsOn"], package["removal"]["policy"]]), json!([["base"], "Orphan"]));
    assert!(!(imported.text() + &imported.notes).contains("MARKER"));
}

#[tokio::test]
async fn what_depends_on_a_secret_stays_out_of_git_or_is_left_out() {
    let from = |name: &str| json!({"postBuild": {"substituteFrom": [{"kind": "Secret", "name": name}]}});
    let locked = "{apiVersion: v1, kind: Secret, metadata: {name: locked, namespace: a}, stringData: {a: 'ENC[AES256_GCM,data:x]'}, sops: {lastmodified: x}}";
    let top = [
        kustomization("known", from("given")),
        kustomization("unknown", from("missing")),
        kustomization("sops", json!({"targetNamespace": "a"})),
    ];
    let imported = Imported::of(&[
        (
            "clusters/eu/all.yaml",
            &(top.concat() + &secret("given", "flux-system", &json!({"token": "MARKER"}))),
        ),
        ("known/map.yaml", &config_map("known", "${token}")),
        ("unknown/map.yaml", &config_map("unknown", "${token:=x}")),
        ("sops/all.yaml", &(CHARTS.to_owned() + &release("web", json!({})))),
        ("sops/locked.yaml", locked),
    ])
    .await;
    imported.has_carried(2, 4);
    mentions(
        &imported.notes,
        &["takes variables from Secret missing", "Secret locked is encrypted with SOPS"],
    );
    assert_eq!(imported.spec("Package", "known")["source"]["chunks"]["count"], 1);
    mentions(&imported.credentials(), &["known.chunk."]);
    assert!(!(imported.text() + &imported.notes).contains("MARKER"));
}

#[tokio::test]
async fn a_long_release_name_is_shortened_and_a_kubeconfig_gives_a_seed_its_secret() {
    let spec = json!({"targetNamespace": "a-very-lengthy-target-namespace", "kubeConfig": {"secretRef": {"name": "eu-kubeconfig"}}});
    let all = [
        CHARTS,
        &release("with-a-nice-object-name", spec),
        &secret("eu-kubeconfig", "default", &json!({"value": "MARKER"})),
    ]
    .concat();
    let imported = Imported::of(&[("all.yaml", &all)]).await;
    imported.has_carried(1, 1);
    // The example in Flux's manual.
    let name = "a-very-lengthy-target-namespace-with-a-n-97af5d7f41f3";
    assert_eq!(
        imported.on(&[]).await.into_keys().collect::<Vec<_>>(),
        [format!("eu/a-very-lengthy-target-namespace/{name}")]
    );
    let secret = objects_in(&imported.credentials()).remove(0);
    assert_eq!(
        json!([secret["metadata"]["name"], secret["data"]]),
        json!([imported.spec("Seed", "eu")["kubeconfig"]["secretName"], {"kubeconfig": "TUFSS0VS"}])
    );
}

#[tokio::test]
async fn a_namespace_takes_no_secret_into_its_release_and_no_other_repository_passes_for_the_checkout() {
    let spec = json!({"targetNamespace": "a", "deletionPolicy": "Orphan", "postBuild": {"substituteFrom": [{"kind": "Secret", "name": "given"}]}});
    let team = "---\n{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: team, namespace: flux-system}, spec: {url: 'https://git.example/team'}}\n";
    let theirs = kustomization("apps", json!({}))
        .replace(r#""name":"apps""#, r#""name":"team""#)
        .replace(r#""name":"flux-system""#, r#""name":"team""#);
    let top = [
        &*kustomization("apps", spec),
        &secret("given", "flux-system", &json!({"token": "MARKER"})),
        team,
        &theirs,
    ]
    .concat();
    let namespace =
        "---\n{apiVersion: v1, kind: Namespace, metadata: {name: a, annotations: {a: '${token}'}}}\n";
    let imported = Imported::of(&[
        ("clusters/eu/all.yaml", &top),
        ("apps/all.yaml", &[CHARTS, namespace, &release("web", json!({}))].concat()),
    ])
    .await;
    imported.has_carried(2, 3);
    mentions(&imported.notes, &["in a repository that is not among the paths"]);
    assert_eq!(imported.spec("Package", "web")["removal"]["policy"], "Orphan");
    assert!(!imported.text().contains("MARKER"));
}

#[tokio::test]
async fn health_expressions_become_rules_and_what_is_not_pruned_stays() {
    let rule = json!({"apiVersion": "v1", "kind": "Thing", "current": "status.a", "inProgress": "status.b", "failed": "status.c"});
    let top = kustomization("apps", json!({"healthCheckExprs": [rule], "prune": false}));
    let imported =
        Imported::of(&[("clusters/eu/apps.yaml", &top), ("apps/map.yaml", &config_map("a", "1"))]).await;
    let package = imported.spec("Package", "apps");
    assert_eq!(
        package["health"],
        json!([{"kind": "Thing", "ready": "!(status.b) && (status.a)", "failed": "status.c"}])
    );
    assert_eq!(json!([package["prune"], package["removal"]["policy"]]), json!([false, "Orphan"]));
}

/// What the real flux builds of the Kustomization `name` in `file`, whose folder is `path`.
async fn built_by_flux(
    imported: &Imported,
    (file, namespace): (&str, &str),
    name: &str,
    path: &str,
) -> Vec<Value> {
    let mut flux = Command::new("flux");
    flux.args([
        "build",
        "kustomization",
        name,
        "-n",
        namespace,
        "--dry-run",
        "--kustomization-file",
        file,
        "--path",
        path,
    ]);
    let mut all = objects_in(&succeeded(
        run(flux.current_dir(imported.checkout()).env("KUBECONFIG", "/dev/null"), "").await,
    ));
    for metadata in all.iter_mut().map(|it| it["metadata"].as_object_mut().unwrap()) {
        metadata["labels"]
            .as_object_mut()
            .unwrap()
            .retain(|key, _| !key.starts_with("kustomize.toolkit.fluxcd.io/"));
        metadata.retain(|_, it| *it != json!({}));
    }
    all
}

#[tokio::test]
#[ignore = "needs flux"]
async fn variables_are_filled_in_as_flux_does() {
    let uses = [
        "${n}",
        "${n}x",
        "${word}",
        "${none}x",
        "${none:=7}",
        "${none:-${word}}",
        "${empty:=d}",
        "$${word}",
        "$word",
        "pa$$word",
        "${word^^}",
        "${word^}",
        "${word:1:2}",
        "${word:2}",
        "${word/l/L}",
        "${word//l/L}",
        "${word#he}",
        "${word%lo}",
        "${#word}",
        "${list}",
        "${yes}",
        "a: ${n}",
        "one\n${n}\n",
        "a $$ b ${n}",
        "${quote}${n}${quote}",
    ];
    let variables =
        json!({"n": "3", "word": "hello", "empty": "", "list": "[a, b]", "yes": "true", "quote": "\""});
    let thing = json!({"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "${word}"}, "spec": {"uses": uses}});
    let top = kustomization("apps", json!({"postBuild": {"substitute": variables}}));
    let imported =
        Imported::of(&[("clusters/eu/apps.yaml", &top), ("apps/thing.yaml", &thing.to_string())]).await;
    let wanted = built_by_flux(&imported, ("clusters/eu/apps.yaml", "flux-system"), "apps", "apps").await;
    assert_eq!(objects_in(imported.spec("Package", "apps")["source"]["manifests"].as_str().unwrap()), wanted);
}

/// The source and the values of each HelmRelease among `built`, by its namespace and release name.
fn releases(built: &[Value]) -> impl Iterator<Item = (String, Value)> {
    built.iter().filter(|it| it["kind"] == "HelmRelease").map(|it| {
        let (spec, chart) = (&it["spec"], &it["spec"]["chart"]["spec"]);
        let reference = if chart.is_null() { &spec["chartRef"] } else { &chart["sourceRef"] };
        let source = &built
            .iter()
            .find(|it| it["kind"] == reference["kind"] && it["metadata"]["name"] == reference["name"])
            .unwrap()["spec"];
        let (url, version) = (source["url"].as_str().unwrap(), chart["version"].as_str().unwrap_or("*"));
        let helm = match chart["chart"].as_str() {
            None => json!({"oci": url, "version": source["ref"]["semver"]}),
            Some(name) if source["type"] == "oci" => {
                json!({"oci": format!("{url}/{name}"), "version": version})
            }
            Some(name) => json!({"repository": url, "chart": name, "version": version}),
        };
        let given = |key: &str, otherwise: &str| {
            spec[key].as_str().or(it["metadata"][otherwise].as_str()).unwrap().to_owned()
        };
        let values = spec.get("values").cloned().unwrap_or(json!({}));
        (
            format!("{}/{}", given("targetNamespace", "namespace"), given("releaseName", "name")),
            json!({"source": {"helm": helm}, "values": values}),
        )
    })
}

#[tokio::test]
#[ignore = "needs SOWER_TEST_DATA and flux"]
async fn of_the_real_fleets_those_of_flux_give_each_cluster_what_flux_builds() {
    let (pushed, pulled) = (
        Imported::of_fleet("flux-hub-spoke", &[]).await,
        Imported::of_fleet("flux-kustomize-helm", &[]).await,
    );
    pushed.has_carried(5, 5);
    pulled.has_carried(4, 4);
    let found = [pushed.on(&[]).await, pulled.on(&[]).await];
    assert_eq!(found.each_ref().map(BTreeMap::len), [10, 8]);
    for cluster in ["staging", "production"] {
        let (hub, mut wanted) = (format!("hub/{cluster}.yaml"), [Vec::new(), Vec::new()]);
        for name in ["infra-controllers", "apps"] {
            wanted[0].extend(
                built_by_flux(&pushed, (&hub, cluster), name, &format!("clusters/{cluster}/{name}")).await,
            );
        }
        let [infrastructure, apps] =
            ["infrastructure", "apps"].map(|it| format!("clusters/{cluster}/{it}.yaml"));
        wanted[1].extend(
            built_by_flux(
                &pulled,
                (&infrastructure, "flux-system"),
                "infra-controllers",
                "infrastructure/controllers",
            )
            .await,
        );
        wanted[1]
            .extend(built_by_flux(&pulled, (&apps, "flux-system"), "apps", &format!("apps/{cluster}")).await);
        for (found, wanted) in found.iter().zip(&wanted) {
            assert_eq!(
                releases(wanted)
                    .inspect(|(key, it)| assert_eq!(&found[&format!("{cluster}/{key}")], it))
                    .count(),
                3
            );
        }
        let tenants =
            found[0][&format!("{cluster}/sower-system/tenants")]["source"]["manifests"].as_str().unwrap();
        let sorted = |mut all: Vec<Value>| {
            all.sort_by_key(Value::to_string);
            all
        };
        assert_eq!(
            sorted(objects_in(tenants)),
            sorted(
                built_by_flux(&pushed, (&hub, cluster), "tenants", &format!("clusters/{cluster}/tenants"))
                    .await
            )
        );
    }
    let configs = pulled.spec("Package", "infra-configs");
    assert_eq!(
        json!([configs["source"]["git"]["path"], configs["dependsOn"]]),
        json!(["infrastructure/configs", ["cert-manager", "envoy-gateway"]])
    );
    assert_eq!(
        configs["overlays"][0]["patches"][0]["patch"][0]["value"],
        "https://acme-v02.api.letsencrypt.org/directory"
    );
    let rig = Rig::with_seeds(0).await;
    pushed.is_accepted_by(&rig).await;
    pulled.is_accepted_by(&rig).await;
}
