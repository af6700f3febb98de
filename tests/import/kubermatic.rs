//! `sower import` for Kubermatic, and for every sample there is.

use serde_json::json;
use sower::sandbox::User;

use crate::rig::{Rig, config_map, data, mentions, succeeded};

#[tokio::test]
async fn a_seed_its_secret_and_the_configuration_import_to_a_fleet_that_installs() {
    let rig = Rig::with_seeds(0).await;
    let (ns, seed) = (&rig.ns, &rig.seeds[0]);
    let kubeconfig = json!(seed.cluster.kubeconfig(User::Sower));
    let objects = format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: access, namespace: {ns}}}, stringData: {{admin: {kubeconfig}}}}}
---
apiVersion: kubermatic.k8c.io/v1
kind: Seed
metadata: {{name: eu, namespace: {ns}}}
spec: {{country: DE, locaton: Berlin, kubeconfig: {{name: access, fieldPath: admin}}, nodeportProxy: {{disable: true}}, datacenters: {{a: {{country: DE}}}}}}
---
apiVersion: kubermatic.k8c.io/v1
kind: KubermaticConfiguration
metadata: {{name: kkp, namespace: {ns}}}
spec: {{seedController: {{replicas: 2}}, auth: {{issuerCookieKey: marker}}}}"
    );
    let imported = rig.cli(&["import", "-"], &objects).await;
    let notes = String::from_utf8(imported.stderr.clone()).unwrap();
    mentions(
        &notes,
        &[
            "line 6: Seed",
            "spec.datacenters",
            "spec.locaton (did you mean location?)",
            "not carried over: spec.auth",
        ],
    );
    let imported = succeeded(imported);
    assert!(!imported.contains("marker") && !notes.contains("marker"));

    rig.chart_package("seed-controller-manager", &config_map("manager", "{{ .Values.replicas }}")).await;
    rig.package("nodeport-proxy", &config_map("proxy", "1")).await;
    succeeded(rig.hub.kubectl(&["apply", "-f", "-"], &imported).await);
    rig.settled().await;
    seed.holds("manager", "2").await;
    assert_eq!(seed.find("ConfigMap", "proxy").await, None);
    seed.shows("Namespace", ns, "/metadata/labels/app.kubernetes.io~1name", &**ns).await;
    rig.hub.shows("Seed", "eu", "/spec/claims", json!({"country": "DE"})).await;
}

#[tokio::test]
#[ignore = "needs SOWER_TEST_DATA"]
async fn all_the_ancestors_samples_import_to_what_the_hub_accepts_or_say_where_and_why_not() {
    let rig = Rig::with_seeds(0).await;
    let (mut accepted, mut refused) = (0, Vec::new());
    for folder in ["samples/kubermatic", "samples/kyma", "samples/strategy", "addons/gardener"] {
        for file in std::fs::read_dir(data(folder)).unwrap().map(|it| it.unwrap().path()) {
            let (name, text) =
                (file.file_name().unwrap().to_str().unwrap(), std::fs::read_to_string(&file).unwrap());
            let mut imported = rig.cli(&["import", file.to_str().unwrap()], "").await;
            if !imported.status.success() {
                let error = String::from_utf8(imported.stderr).unwrap();
                let line = error
                    .split_once(&format!("{name}: line "))
                    .unwrap_or_else(|| panic!("{error}"))
                    .1
                    .split(':')
                    .next()
                    .unwrap();
                refused.push(format!(
                    "{name}: {}",
                    text.lines().nth(line.parse::<usize>().unwrap() - 1).unwrap().trim()
                ));
                if !text.contains("name: <<") {
                    continue;
                }
                imported = rig
                    .cli(&["import", "-"], &text.replace("name: <<", "name: ").replace(">>\n", "\n"))
                    .await;
            }
            let imported = succeeded(imported);
            for object in sower_deliver::yaml::objects(&imported).unwrap() {
                rig.hub.create_namespace(object["metadata"]["namespace"].as_str().unwrap_or("default")).await;
            }
            succeeded(
                rig.hub
                    .kubectl(
                        &["apply", "--namespace=", "--server-side", "--dry-run=server", "-f", "-"],
                        &imported,
                    )
                    .await,
            );
            accepted += 1;
        }
    }
    refused.sort();
    let expected = [
        "backupbucket-aws.yaml: apiVersion: v1",
        "backupentry-aws.yaml: apiVersion: v1",
        "configuration-full-2020.yaml: name: <<mykubermatic>>",
        "configuration-full.yaml: name: <<mykubermatic>>",
        "modulereleasemeta.yaml: apiVersion: operator.kyma-project.io/v1beta2",
        "seed-full-2020.yaml: name: <<exampleseed>>",
        "seed-full.yaml: name: <<exampleseed>>",
        "strategy-grc.yaml: type: grc",
    ];
    assert_eq!((accepted, refused), (26, expected.map(str::to_owned).into()));
}
