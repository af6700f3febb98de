//! Argo CD's objects.

use std::collections::BTreeMap;

use regex::{Captures, Regex};
use serde_json::{Value, json};
use sower::proto::{LabelSelector, Values};
use sower_deliver::yaml;

use super::peers::{Imported, URL, files_below, lay, list, objects_in, seed};
use crate::rig::{Rig, config_map, mentions};

pub(super) fn application(name: &str, mut spec: Value) -> String {
    spec.as_object_mut().unwrap().entry("destination").or_insert(json!({"name": "eu", "namespace": "apps"}));
    json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": name}, "spec": spec}).to_string() + "\n"
}

pub(super) fn chart(helm: &Value) -> Value {
    json!({"repoURL": "https://charts.example", "chart": "web", "targetRevision": "1.0.0", "helm": helm})
}

fn set(spec: &str) -> String {
    format!("apiVersion: argoproj.io/v1alpha1\nkind: ApplicationSet\nmetadata: {{name: set}}\nspec:{spec}")
}

fn cluster(name: &str, labels: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: Secret, metadata: {{name: {name}, namespace: argocd, labels: {{argocd.argoproj.io/secret-type: cluster, {labels}}}}},
          stringData: {{name: {name}, server: 'https://{name}.example', config: '{{\"bearerToken\": \"MARKER\"}}'}}}}\n"
    )
}

#[tokio::test]
async fn files_come_first_then_inline_values_then_parameters_and_nothing_more_is_deleted() {
    let parameters = json!([
        {"name": "c", "value": "3"}, {"name": "a\\.b.text", "value": "true", "forceString": true}, {"name": "app", "value": "$ARGOCD_APP_NAME"},
    ]);
    let helm = json!({"valueFiles": ["$v/one.yaml", "$v/two.yaml"], "values": "b: inline\nc: inline\ngone: null\nown: ${seed.name}", "parameters": parameters});
    let sources = json!([chart(&helm), {"repoURL": "https://github.example/fork/fleet", "ref": "v", "targetRevision": "v1.2.0"}]);
    let ignored =
        json!([{"kind": "Deployment", "jqPathExpressions": [".spec.template.spec.containers[].image"]}]);
    let web = application(
        "web-eu",
        json!({"sources": sources, "ignoreDifferences": ignored, "syncPolicy": {"automated": {}, "retry": {"limit": 3}}}),
    );
    let imported =
        Imported::of(&[("web.json", &web), ("one.yaml", "{a: one, b: one, d: one}"), ("two.yaml", "a: two")])
            .await;
    imported.has_carried(1, 1);
    let all = imported.on(&[seed("eu", json!({}), &json!({})), seed("us", json!({}), &json!({}))]).await;
    let values = json!({"a": "two", "b": "inline", "c": 3, "d": "one", "a.b": {"text": "true"}, "app": "web-eu", "gone": null, "own": "${seed.name}"});
    let source =
        json!({"helm": {"repository": "https://charts.example", "chart": "web", "version": "1.0.0"}});
    assert_eq!(json!(all), json!({"eu/apps/web-eu": {"source": source, "values": values}}));
    let package = imported.spec("Package", "web");
    assert_eq!(
        json!([package["adopt"], package["prune"], package["removal"]]),
        json!(["IfUnchanged", false, {"policy": "Orphan"}])
    );
    assert_eq!(
        package["ignore"],
        json!([{"kind": "Deployment", "paths": ["/spec/template/spec/containers/*/image"]}])
    );
    assert_eq!(imported.spec("Repository", "fleet"), json!({"url": URL, "ref": {"tag": "v1.2.0"}}));
    mentions(
        &imported.notes,
        &["spec.syncPolicy.retry is not carried over", "checkout/web.json: line 1: Application web-eu"],
    );
}

#[tokio::test]
async fn a_merge_becomes_overlays_and_a_rolling_sync_becomes_waves() {
    let spec = "
  generators:
  - merge:
      mergeKeys: [server]
      generators:
      - clusters: {selector: {matchLabels: {web: 'yes'}}, values: {version: 1.0.0, size: '1'}}
      - clusters: {selector: {matchLabels: {env: dev}}, values: {version: 2.0.0}}
      - clusters: {selector: {matchLabels: {big: 'yes'}}, values: {size: '5'}}
  strategy:
    type: RollingSync
    rollingSync:
      steps:
      - matchExpressions: [{key: stage, operator: In, values: [dev]}]
      - {matchExpressions: [{key: stage, operator: NotIn, values: [dev]}], maxUpdate: 2}
  template:
    metadata: {name: '{{name}}-web', labels: {stage: '{{metadata.labels.env}}'}}
    spec:
      destination: {server: '{{server}}', namespace: web}
      syncPolicy: {automated: {prune: true, selfHeal: true}}
      source:
        repoURL: registry.example/charts
        chart: web
        targetRevision: '{{values.version}}'
        helm: {releaseName: web, values: \"size: {{values.size}}\\nhosts: {{metadata.annotations.hosts}}\"}";
    let imported = Imported::of(&[("set.yaml", &set(spec))]).await;
    imported.has_carried(1, 1);
    let labels = [
        json!({"web": "yes", "env": "dev", "big": "yes"}),
        json!({"web": "yes", "env": "prod"}),
        json!({"env": "dev"}),
    ];
    let seeds: Vec<_> = ["a", "b", "c"]
        .into_iter()
        .zip(labels)
        .map(|(name, labels)| seed(name, labels, &json!({"hosts": "[x, z]"})))
        .collect();
    let at = |version, size| json!({"source": {"helm": {"oci": "oci://registry.example/charts/web", "version": version}}, "values": {"size": size, "hosts": ["x", "z"]}});
    assert_eq!(
        json!(imported.on(&seeds).await),
        json!({"a/web/web": at("2.0.0", 5), "b/web/web": at("1.0.0", 1)})
    );
    let package = imported.spec("Package", "set");
    let rest = json!({"matchExpressions": [{"key": "env", "operator": "NotIn", "values": ["dev"]}]});
    let waves = json!([{"seedSelector": {"matchLabels": {"env": "dev"}}}, {"seedSelector": rest, "maxConcurrent": 2}]);
    assert_eq!(
        json!([package["rollout"]["waves"], package["prune"], package["removal"]]),
        json!([waves, null, null])
    );
    assert_eq!(imported.spec("Configuration", "set")["seedSelector"], json!({"matchLabels": {"web": "yes"}}));
}

#[tokio::test]
async fn a_matrix_of_folders_and_clusters_refers_to_each_folder_as_argo_cd_reads_it() {
    let spec = format!(
        "
  goTemplate: true
  generators:
  - matrix:
      generators:
      - git: {{repoURL: '{URL}', directories: [{{path: addons/*}}, {{path: addons/off, exclude: true}}]}}
      - clusters: {{selector: {{matchLabels: {{env: prod}}}}}}
  template:
    metadata: {{name: '{{{{.path.basename}}}}-{{{{.name}}}}'}}
    spec:
      destination: {{name: '{{{{.name}}}}', namespace: '{{{{.path.basename | upper | lower}}}}'}}
      source: {{repoURL: '{URL}', path: '{{{{.path.path}}}}'}}"
    );
    let imported = Imported::of(&[
        ("set.yaml", &set(&spec)),
        ("addons/chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}"),
        ("addons/chart/templates/all.yaml", "{{ if"),
        ("addons/built/kustomization.yaml", "resources: [map.yaml]"),
        ("addons/built/map.yaml", &config_map("built", "1")),
        ("addons/plain/map.yaml", &config_map("plain", "1")),
        ("addons/plain/below/map.yaml", &config_map("unread", "1")),
        ("addons/off/map.yaml", &config_map("off", "1")),
    ])
    .await;
    imported.has_carried(3, 3);
    let all =
        imported.on(&[seed("a", json!({"env": "prod"}), &json!({})), seed("b", json!({}), &json!({}))]).await;
    let paths: BTreeMap<_, _> = all.iter().map(|(key, it)| (key, &it["source"]["git"]["path"])).collect();
    assert_eq!(
        json!(paths),
        json!({"a/built/built": "addons/built", "a/chart/chart-a": "addons/chart", "a/plain/plain": "addons/plain"})
    );
    let unread = json!({"target": {"kind": "ConfigMap", "name": "unread"}, "patch": {"$patch": "delete"}, "optional": true});
    assert_eq!(imported.spec("Package", "plain")["patches"], json!([unread]));
    // It is synced by hand.
    assert_eq!(imported.text().matches("sower.dev/paused").count(), 3);
}

#[tokio::test]
async fn a_template_that_computes_is_left_out_unless_its_clusters_are_given() {
    let spec = set("
  goTemplate: true
  generators: [{clusters: {selector: {matchExpressions: [{key: env, operator: Exists}]}}}]
  template:
    metadata: {name: web}
    spec:
      destination: {server: '{{.server}}', namespace: web}
      source:
        repoURL: https://charts.example
        chart: web
        targetRevision: 1.0.0
        helm: {values: 'size: {{ if eq .metadata.labels.env \"prod\" }}3{{ else }}1{{ end }}'}");
    let alone = Imported::of(&[("set.yaml", &spec)]).await;
    alone.has_carried(0, 1);
    mentions(&alone.notes, &["left out: a template computes with", "set, from checkout/set.yaml: line 1"]);
    let given = Imported::of(&[
        ("set.yaml", &spec),
        ("clusters.yaml", &(cluster("a", "env: prod") + &cluster("b", "env: dev"))),
    ])
    .await;
    given.has_carried(1, 1);
    let all = given.on(&["a", "b", "c"].map(|it| seed(it, json!({"env": "prod"}), &json!({})))).await;
    let sizes: BTreeMap<_, _> = all.iter().map(|(key, it)| (key, &it["values"]["size"])).collect();
    assert_eq!(json!(sizes), json!({"a/web/web": 3, "b/web/web": 1}));
    assert_eq!(given.spec("Discovery", "argocd"), json!({"from": "ArgoCD", "namespaces": ["argocd"]}));
    assert!(!(given.text() + &given.notes).contains("MARKER"));
}

#[tokio::test]
async fn what_would_come_out_differently_is_named_and_the_rest_is_written() {
    let elsewhere = json!({"repoURL": "https://git.example/other.git", "path": "x"});
    let filter = json!([{"kind": "Pod", "jqPathExpressions": [".a[] | select(.b)"]}]);
    let all = [
        ("plugin", json!({"source": {"repoURL": URL, "path": ".", "plugin": {}}}), "plugin"),
        (
            "inside",
            json!({"source": chart(&json!({"valueFiles": ["values-prod.yaml"]}))}),
            "inside its chart",
        ),
        ("slip", json!({"source": chart(&json!({"valuesObjet": {"a": 1}}))}), "did you mean valuesObject?"),
        (
            "late",
            json!({"source": chart(&json!({"valueFiles": ["values.yaml", "values.yaml"]}))}),
            "inside its chart",
        ),
        (
            "short",
            json!({"source": {"repoURL": URL, "path": "x", "targetRevision": "abc1234"}}),
            "whole hash",
        ),
        ("unseen", json!({"source": elsewhere}), "cannot see its folder"),
        ("filter", json!({"source": chart(&json!({})), "ignoreDifferences": filter}), "no filters"),
        (
            "address",
            json!({"source": chart(&json!({})), "destination": {"server": "https://x.example"}}),
            "by its address",
        ),
        (
            "login",
            json!({"source": {"repoURL": "https://me:MARKER@charts.example", "chart": "web"}}),
            "has a password",
        ),
    ];
    let text: String = all
        .iter()
        .map(|it| application(it.0, it.1.clone()))
        .chain([application("good", json!({"source": chart(&json!({}))}))])
        .collect();
    let imported = Imported::of(&[("all.json", &text)]).await;
    imported.has_carried(1, 10);
    for (name, _, cause) in all {
        let before = imported.notes.split(&format!("\n  {name}, from ")).next().unwrap();
        mentions(before.lines().last().unwrap(), &["left out: ", cause]);
    }
    assert_eq!(objects_in(&imported.text()).iter().filter(|it| it["kind"] == "Package").count(), 1);
    assert!(!imported.notes.contains("MARKER"));
}

#[tokio::test]
async fn a_block_of_defaults_says_nothing_and_a_star_keeps_an_image_s_name() {
    let source = json!({"repoURL": URL, "path": "web", "directory": {"recurse": false}, "kustomize": {"images": ["web=*:2"]}});
    let imported = Imported::of(&[
        ("web.json", &application("web", json!({"source": source}))),
        ("web/kustomization.yaml", "{resources: [web.yaml], images: [{name: web, newName: mirror/web}]}"),
        ("web/web.yaml", &crate::rig::workload("Deployment", "web", "web:1")),
    ])
    .await;
    imported.has_carried(1, 1);
    let change =
        json!({"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "mirror/web:2"});
    assert_eq!(
        imported.spec("Package", "web")["patches"],
        json!([{"target": {"kind": "Deployment", "name": "web"}, "patch": [change]}])
    );
}

#[tokio::test]
async fn a_list_overrides_the_parameters_in_files() {
    let spec = format!(
        "
  generators:
  - merge:
      mergeKeys: [cluster.name]
      generators:
      - git: {{repoURL: '{URL}', files: [{{path: 'clusters/**/config.json'}}]}}
      - list: {{elements: [{{cluster.name: us, size: '5'}}, {{cluster.name: none, size: '9'}}]}}
  template:
    metadata: {{name: web}}
    spec:
      destination: {{name: '{{{{cluster.name}}}}', namespace: '{{{{path[1]}}}}'}}
      source: {{repoURL: 'https://charts.example', chart: web, helm: {{values: 'size: {{{{size}}}}'}}}}"
    );
    let imported = Imported::of(&[
        ("set.yaml", &set(&spec)),
        ("clusters/west/a/config.json", r#"{"cluster": {"name": "eu"}, "size": 1}"#),
        ("clusters/east/config.json", r#"{"cluster": {"name": "us"}, "size": 2}"#),
    ])
    .await;
    let all = imported.on(&["eu", "us", "none"].map(|it| seed(it, json!({}), &json!({})))).await;
    let sizes: BTreeMap<_, _> = all.iter().map(|(key, it)| (key, &it["values"]["size"])).collect();
    assert_eq!(json!(sizes), json!({"eu/west/web": 1, "us/east/web": 5}));
}

/// What Argo CD gives `cluster` of `set`, which merges cluster generators: its text is filled in, and only then parsed.
fn by_argo_s_rules(set: &Value, cluster: &Value, imported: &Imported) -> Option<(String, Value)> {
    let labels = serde_json::from_value(cluster["metadata"]["labels"].clone()).unwrap();
    let selects = |it: &&Value| {
        serde_json::from_value::<LabelSelector>(it["clusters"]["selector"].clone())
            .unwrap()
            .matches(Some(&labels))
            .unwrap()
    };
    let generators = &set["spec"]["generators"][0]["merge"]["generators"];
    list(generators).next().filter(selects)?;
    let mut own = Values::default();
    list(generators).filter(selects).for_each(|it| lay(&mut own, &it["clusters"]["values"]));
    let tag = Regex::new(r#"\{\{(?:default \\"([^\\]*)\\" )?\.?(?:(values|metadata\.labels|metadata\.annotations)\.)?(\w+)\}\}"#).unwrap();
    let template = set["spec"]["template"]["spec"].to_string();
    let filled = tag.replace_all(&template, |it: &Captures<'_>| {
        let found = match it.get(2).map(|it| it.as_str()) {
            Some("values") => own.0.get(&it[3]).unwrap_or(&Value::Null),
            Some("metadata.labels") => &cluster["metadata"]["labels"][&it[3]],
            Some(_) => &cluster["spec"]["claims"][&it[3]],
            None => &cluster["metadata"]["name"],
        };
        found.as_str().or(it.get(1).map(|it| it.as_str())).unwrap_or(&it[0]).to_owned()
    });
    let spec: Value = filled.parse().unwrap();
    let (source, mut values) = (&spec["sources"][1], Values::default());
    let files = list(&source["helm"]["valueFiles"])
        .map(|it| imported.checkout().join(it.as_str().unwrap()["$values".len()..].trim_start_matches('/')));
    for text in files
        .filter_map(|it| std::fs::read_to_string(it).ok())
        .chain(source["helm"]["values"].as_str().map(str::to_owned))
    {
        yaml::documents(&text).ok()?.iter().for_each(|it| lay(&mut values, it));
    }
    let text = |it: &Value| it.as_str().unwrap_or("default").to_owned();
    let (url, name, version) = (text(&source["repoURL"]), text(&source["chart"]), &source["targetRevision"]);
    let helm = match url.contains("://") {
        true => json!({"repository": url, "chart": name, "version": version}),
        false => json!({"oci": format!("oci://{url}/{name}"), "version": version}),
    };
    let key =
        [&cluster["metadata"]["name"], &spec["destination"]["namespace"], &source["helm"]["releaseName"]]
            .map(text)
            .join("/");
    Some((key, json!({"source": {"helm": helm}, "values": values})))
}

#[tokio::test]
#[ignore = "needs SOWER_TEST_DATA"]
async fn of_the_real_fleets_gitops_bridge_gives_each_cluster_what_argo_cd_would() {
    let more = [
        ("environments/prod/addons/external-dns/values.yaml", "{provider: file, interval: 5m}"),
        ("clusters/c0/addons/karpenter/values.yaml", "{own: true}"),
    ];
    let imported = Imported::of_fleet("gitops-bridge", &more).await;
    imported.has_carried(49, 49);
    let text: String = files_below(&imported.checkout().join("bootstrap/control-plane/addons"))
        .into_values()
        .map(|it| it + "\n---\n")
        .collect();
    let (sets, mut claims) = (objects_in(&text), json!({}));
    for name in Regex::new(r"annotations\.(\w+)\}").unwrap().captures_iter(&text).map(|it| it[1].to_owned()) {
        claims[&name] = if name.ends_with("hosts") || name.ends_with("filters") {
            "[a.example, b.example]".to_owned()
        } else {
            name.replace('_', "-")
        }
        .into();
    }
    (claims["addons_repo_basepath"], claims["aws_account_id"]) = ("".into(), "012345678901".into());
    claims
        .as_object_mut()
        .unwrap()
        .retain(|key, _| key != "argocd_namespace" && key != "external_dns_policy");
    // Some sets ask for the same release, so each switch has clusters of its own.
    let switches: std::collections::BTreeSet<_> =
        Regex::new(r"key: (enable_\w+)").unwrap().captures_iter(&text).map(|it| it[1].to_owned()).collect();
    let sorts = [
        ("prod", "1.28", "aws_cluster_name"),
        ("staging", "1.22", "other"),
        ("dev", "1.31", "aws_cluster_name"),
    ];
    let labels = switches.iter().flat_map(|it| {
        sorts.map(|(env, version, cloud)| json!({it: "true", cloud: "x", "environment": env, "kubernetes_version": version}))
    });
    let first = json!({"enable_karpenter": "true"});
    let clusters: Vec<_> = [first]
        .into_iter()
        .chain(labels)
        .enumerate()
        .map(|(n, labels)| seed(&format!("c{n}"), labels, &claims))
        .collect();
    let each = sets
        .iter()
        .map(|set| clusters.iter().filter_map(|it| by_argo_s_rules(set, it, &imported)).collect::<Vec<_>>());
    let wanted: BTreeMap<_, _> = each.inspect(|all| assert!(!all.is_empty())).flatten().collect();
    let found = imported.on(&clusters).await;
    assert_eq!((sets.len(), found.keys().collect::<Vec<_>>()), (49, wanted.keys().collect::<Vec<_>>()));
    for (key, it) in &wanted {
        assert_eq!(&found[key], it, "{key}");
    }
    imported.is_accepted_by(&Rig::with_seeds(0).await).await;
}
