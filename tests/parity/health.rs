//! Healthy is what works, or is as far as it can get.

use crate::rig::{Rig, workload};

#[tokio::test]
async fn an_api_service_is_healthy_only_while_it_is_available() {
    let rig = Rig::with_seeds(0).await;
    // It would keep other tests' namespaces from going.
    let cluster = rig.own_cluster("own").await;
    rig.add_seed("a", &cluster.cluster.kubeconfig(sower::sandbox::User::Sower)).await;
    let manifests = |selected: &str| {
        let spec = format!(
            "group: a.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {{name: app, namespace: {}}}",
            rig.ns
        );
        format!(
            "{}---\n{{apiVersion: v1, kind: Service, metadata: {{name: app}}, spec: {{selector: {{app: {selected}}}, ports: [{{port: 443}}]}}}}\n\
             ---\n{{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {{name: v1.a.example.com}}, spec: {{{spec}}}}}",
            workload("Deployment", "app", "app:1")
        )
    };
    for _ in 0..2 {
        rig.package("app", &manifests("typo")).await;
        rig.want(&["app"]).await;
        rig.hub.waits_for("Installation", &rig.installation("a", "app"), "APIService v1.a.example.com").await;
        rig.package("app", &manifests("app")).await;
        rig.settled().await;
    }
}

#[tokio::test]
async fn a_claim_that_waits_for_its_first_pod_is_healthy_until_it_has_one() {
    let rig = Rig::with_seeds(1).await;
    let ns = &rig.ns;
    let manifests = format!(
        "---\n{{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {{name: {ns}}}, provisioner: none, volumeBindingMode: WaitForFirstConsumer}}\n\
         ---\n{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data}}, spec: {{storageClassName: {ns}, accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}}}}}"
    );
    rig.package("app", &manifests).await;
    rig.install(&["app"]).await;
    let selected =
        serde_json::json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "a"}}});
    rig.seeds[0].patch("PersistentVolumeClaim", "data", selected).await;
    rig.hub.waits_for("Installation", &rig.installation("a", "app"), "not bound").await;
}
