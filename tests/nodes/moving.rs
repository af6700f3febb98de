//! A whole move from Flux.

use serde_json::{Value, json};

use super::{IDLE, pods, running, with_node};
use crate::rig::{Git, define, edited, mentions, succeeded, write_files};

#[tokio::test]
#[ignore = "needs user namespaces"]
async fn a_release_of_flux_is_imported_proven_and_adopted_and_no_pod_restarts() {
    let rig = with_node().await;
    let (seed, ns) = (&rig.seeds[0], &rig.ns);
    let of_flux = json!({"helm.toolkit.fluxcd.io/name": "web", "helm.toolkit.fluxcd.io/namespace": ns});
    let deployment = running("Deployment", "web", IDLE, |pod| {
        pod["containers"][0]["env"] = json!([{"name": "ZONE", "value": "{{ .Values.zone }}"}]);
    });
    let chart = |manifest: &str| {
        [
            ("Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}".to_owned()),
            ("templates/all.yaml", manifest.to_owned()),
        ]
    };
    // Flux labels what helm has rendered.
    let labelled = chart(&edited(&deployment, |it| it["metadata"]["labels"] = of_flux));
    let folder = write_files(&rig.folder.join("labelled"), &labelled.each_ref().map(|it| (it.0, &*it.1)));
    rig.helm(
        seed,
        &[
            "install",
            "web",
            folder.to_str().unwrap(),
            "-n",
            ns,
            "--set=zone=west",
            "--server-side=false",
            "--wait",
        ],
    )
    .await;
    let source = json!({"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"});
    let mut release = json!({
        "apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": {"name": "web", "namespace": ns},
        "spec": {"chart": {"spec": {"chart": "./charts/web", "sourceRef": source}}, "values": {"zone": "${zone}"}},
    });
    let apps = json!({
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": {"name": "apps", "namespace": "flux-system"},
        "spec": {"path": "./apps", "prune": true, "sourceRef": source, "postBuild": {"substitute": {"zone": "west"}}},
    });
    let [about, template] = chart(&deployment).map(|it| it.1);
    let files = [
        ("charts/web/Chart.yaml", &*about),
        ("charts/web/templates/all.yaml", &template),
        ("apps/web.yaml", &release.to_string()),
        ("clusters/a/apps.yaml", &apps.to_string()),
    ];
    let git = Git::new(&rig, &files).await;
    define(seed, "helm.toolkit.fluxcd.io", "HelmRelease", true, &[("v2", json!({}), json!({}))]).await;
    release["spec"]["values"]["zone"] = "west".into();
    seed.apply(&release.to_string()).await;
    let vitals = async || {
        let all = pods(seed, "app", "web").await;
        let each: Value = all
            .iter()
            .map(|it| json!([it["metadata"]["uid"], it["status"]["containerStatuses"][0]["containerID"]]))
            .collect();
        json!([each, seed.get("Deployment", "web").await["spec"]])
    };
    let before = vitals().await;
    assert!(before[0][0][1].is_string(), "{before}");

    let (checkout, out) = (git.folder.to_str().unwrap(), git.folder.join("fleet"));
    succeeded(rig.cli(&["import", checkout, "--out", out.to_str().unwrap()], "").await);
    // The test has added its Seed already, with a namespace of its own.
    std::fs::remove_file(out.join("seeds.yaml")).unwrap();
    rig.hub.label("Seed", "a", json!({"sower.dev/cluster": "a"})).await;
    let plan = ["plan", "--diff", "-f", out.to_str().unwrap()];
    let said = succeeded(rig.cli(&plan, "").await);
    mentions(&said, &["On a, its add-on would be taken over unchanged.", "Still active for a: HelmRelease"]);
    let stop = shlex::split(said.lines().find(|it| it.starts_with("  kubectl")).unwrap()).unwrap();
    succeeded(seed.kubectl(&stop[1..].iter().map(String::as_str).collect::<Vec<_>>(), "").await);
    assert!(!succeeded(rig.cli(&plan, "").await).contains("Still active"));

    succeeded(rig.hub.kubectl(&["apply", "--server-side", "-R", "-f", out.to_str().unwrap()], "").await);
    rig.hub.ready("Installation", &rig.installation("a", "web")).await;
    assert_eq!(vitals().await, before);
    assert_eq!(rig.helm(seed, &["list", "-q", "-n", ns]).await, "");
}
