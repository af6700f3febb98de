//! The proof that an adoption changes nothing, and the owners that hold it up.

use serde_json::{Value, json};

use crate::rig::{Kube, Rig, config_map, define, edited, mentions, succeeded};

fn package(name: &str, value: &str) -> String {
    let own = |kind: &str, spec: Value| json!({"apiVersion": "sower.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let package =
        own("Package", json!({"adopt": "IfUnchanged", "source": {"manifests": config_map(name, value)}}));
    format!("---\n{package}\n---\n{}\n", own("Configuration", json!({"components": [{"package": name}]})))
}

/// Runs the kubectl commands of `line`, which `&&` joins.
async fn run_on(cluster: &Kube, line: &str) {
    for command in line.split(" && ") {
        let words = shlex::split(command).unwrap();
        succeeded(cluster.kubectl(&words[1..].iter().map(String::as_str).collect::<Vec<_>>(), "").await);
    }
}

#[tokio::test]
async fn a_plan_gives_a_verdict_and_nothing_is_adopted_until_its_commands_have_stopped_each_owner() {
    let rig = Rig::with_seeds(1).await;
    let (hub, seed, ns) = (&rig.hub, &rig.seeds[0], &rig.ns);
    let kinds = [
        (seed, "helm.toolkit.fluxcd.io", "HelmRelease", true),
        (hub, "kustomize.toolkit.fluxcd.io", "Kustomization", true),
        (hub, "argoproj.io", "Application", true),
        (hub, "argoproj.io", "ApplicationSet", true),
        (hub, "config.projectsveltos.io", "ClusterSummary", true),
        (hub, "config.projectsveltos.io", "Profile", true),
    ];
    seed.create_namespace(ns).await;
    let owned_by =
        |kind: &str| json!([{"apiVersion": "example.com/v1", "kind": kind, "name": ns, "uid": "1"}]);
    let owners = [
        (json!({}), json!({})),
        (json!({}), json!({"kubeConfig": {}})),
        (
            json!({"ownerReferences": owned_by("ApplicationSet")}),
            json!({"destination": {"name": "a"}, "syncPolicy": {"automated": {}}}),
        ),
        (json!({}), json!({})),
        (
            json!({"ownerReferences": owned_by("Profile"), "labels": {"projectsveltos.io/cluster-name": "a"}}),
            json!({"clusterProfileSpec": {"stopMatchingBehavior": "LeavePolicies"}}),
        ),
        (json!({}), json!({})),
    ];
    for ((cluster, group, kind, namespaced), (mut metadata, spec)) in kinds.into_iter().zip(owners) {
        define(cluster, group, kind, namespaced, &[("v1", json!({}), json!({}))]).await;
        metadata["name"] = ns.clone().into();
        cluster.apply(&json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": metadata, "spec": spec}).to_string()).await;
    }
    let of_flux = |group: &str| json!({"labels": {format!("{group}.toolkit.fluxcd.io/name"): ns, format!("{group}.toolkit.fluxcd.io/namespace"): ns}});
    let marks = [
        ("helm", of_flux("helm")),
        ("kustomize", of_flux("kustomize")),
        (
            "argo",
            json!({"annotations": {"argocd.argoproj.io/tracking-id": format!("{ns}:/ConfigMap:{ns}/argo")}}),
        ),
        ("sveltos", json!({"annotations": {"projectsveltos.io/owner-name": ns}})),
    ];
    for (name, mut metadata) in marks.clone() {
        metadata["name"] = name.into();
        seed.apply(&edited(&config_map(name, "1"), |it| it["metadata"] = metadata)).await;
    }
    let files: String = marks.iter().map(|it| package(it.0, "1")).collect();

    let differing = [package("helm", "2"), package("argo", "1"), package("new", "1")].concat();
    let said = succeeded(rig.cli(&["plan", "--diff", "-f", "-"], &differing).await);
    let verdict = format!(
        "On a, only 1 of 3 add-ons would be taken over unchanged.\n  helm: ConfigMap {ns}/helm at /data/key\n  new: it is not there, and would be installed\n"
    );
    assert!(said.ends_with(&verdict), "{said}");
    mentions(&said, &[&format!("Still active for a: HelmRelease {ns}/{ns} on the seed")]);

    hub.apply(&files).await;
    for ((name, _), owner) in
        marks.iter().zip(["HelmRelease", "Kustomization", "Application", "ClusterSummary"])
    {
        hub.says(
            "Installation",
            &rig.installation("a", name),
            "AdoptionRefused",
            &format!("{owner} {ns}/{ns} on the"),
        )
        .await;
    }
    let verdict = rig.json(&["plan", "--diff", "-f", "-"], &files).await["takeovers"][0].take();
    assert_eq!(
        json!([verdict["unchanged"].as_array().unwrap().len(), verdict["changed"], verdict["unknown"]]),
        json!([4, {}, []])
    );
    assert_eq!(verdict["activeOwners"].as_array().unwrap().len(), 4);
    for owner in verdict["activeOwners"].as_array().unwrap() {
        // No garbage collector runs here, to end what an orphaning delete begins.
        let stop = owner["stop"].as_str().unwrap().replace("--cascade=orphan", "--wait=false");
        run_on(if owner["object"].as_str().unwrap().ends_with("the hub") { hub } else { seed }, &stop).await;
    }
    hub.patch("Application", ns, json!({"metadata": {"ownerReferences": null}})).await;
    hub.patch("ClusterSummary", ns, json!({"metadata": {"labels": null}})).await;
    succeeded(rig.cli(&["requeue", "a"], "").await);
    for (name, _) in marks {
        hub.ready("Installation", &rig.installation("a", name)).await;
    }
}

#[tokio::test]
async fn without_prune_nothing_is_deleted_and_skipped_crds_are_not_made() {
    let rig = Rig::with_seeds(1).await;
    let template = config_map("app", "{{ .Values.version }}")
        + "{{ if eq .Values.version 1.0 }}\n"
        + &config_map("old", "1")
        + "{{ end }}";
    let chart = rig.chart(&[
        ("templates/all.yaml", &template),
        ("crds/all.yaml", &crate::rig::widget_crd(&rig.ns)),
        ("values.yaml", "version: 1"),
    ]);
    rig.package_from("app", &chart, &[]).await;
    rig.hub.patch("Package", "app", json!({"spec": {"prune": false, "skipCrds": true}})).await;
    rig.install(&["app"]).await;
    rig.hub.patch("Package", "app", json!({"spec": {"values": {"version": 2}}})).await;
    rig.seeds[0].holds("app", "2").await;
    rig.settled().await;
    rig.install(&[]).await;
    rig.no_installations().await;
    rig.seeds[0].holds("old", "1").await;
    rig.seeds[0].holds("app", "2").await;
    assert_eq!(
        rig.seeds[0].find("CustomResourceDefinition", &format!("widgets.{}.example.com", rig.ns)).await,
        None
    );
}
