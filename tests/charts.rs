//! Real charts. They are not in the repository, so these tests run only with `--include-ignored`, and
//! with `SOWER_TEST_CHARTS` naming the folder that holds the archives.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::rig::{Rig, eventually};

const IMAGE: &str = "/spec/template/spec/containers/0/image";

fn chart(file: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("SOWER_TEST_CHARTS").expect("SOWER_TEST_CHARTS is not set")).join(file)
}

#[tokio::test]
#[ignore = "needs SOWER_TEST_CHARTS"]
async fn real_charts_reach_every_seed_upgrade_follow_their_gate_and_then_rest() {
    let mut rig = Rig::with_seeds(3).await;
    for (name, file) in [
        ("kube-state-metrics", "kube-state-metrics-8.4.0.tgz"),
        ("external-dns", "external-dns-1.21.1.tgz"),
        ("metrics-server", "metrics-server-3.12.2.tgz"),
        ("vpa", "vertical-pod-autoscaler-0.11.0.tgz"),
    ] {
        rig.package_from(name, &chart(file), &[]).await;
    }
    let baseline = |vpa: bool| {
        json!({"featureGates": {"VerticalPodAutoscaler": vpa}, "components": [
            {"package": "kube-state-metrics"},
            {"package": "external-dns", "values": {"txtOwnerId": "${seed.name}"}},
            {"package": "metrics-server"},
            {"package": "vpa", "namespace": "kube-system", "featureGate": "VerticalPodAutoscaler"},
        ]})
    };
    let recommender = "kube-system/vpa-vertical-pod-autoscaler-recommender";
    rig.configure(baseline(false)).await;
    rig.settled().await;
    let mut before = Vec::new();
    for seed in &rig.seeds {
        seed.get("Deployment", "kube-state-metrics").await;
        seed.get("CustomResourceDefinition", "dnsendpoints.externaldns.k8s.io").await;
        seed.get("APIService", "v1beta1.metrics.k8s.io").await;
        let dns = seed.get("Deployment", "external-dns").await.to_string();
        assert!(dns.contains(&format!("\"--txt-owner-id={}\"", seed.cluster.name())), "{dns}");
        let metrics = seed.get("Deployment", "metrics-server").await;
        assert_eq!(metrics.pointer(IMAGE).unwrap(), "registry.k8s.io/metrics-server/metrics-server:v0.7.2");
        assert_eq!(seed.find("Deployment", recommender).await, None);
        before.push((metrics["metadata"]["uid"].clone(), seed.list("ClusterRole").await.len()));
    }

    rig.package_from("metrics-server", &chart("metrics-server-3.13.1.tgz"), &[]).await;
    rig.configure(baseline(true)).await;
    rig.settled().await;
    for (seed, (uid, _)) in rig.seeds.iter().zip(&before) {
        let metrics = seed.get("Deployment", "metrics-server").await;
        assert_eq!(metrics.pointer(IMAGE).unwrap(), "registry.k8s.io/metrics-server/metrics-server:v0.8.1");
        assert_eq!(metrics["metadata"]["uid"], *uid);
        seed.get("Deployment", recommender).await;
    }

    rig.stop().await;
    let writes = rig.writes();
    rig.start(&[]).await;
    rig.all_passed().await;
    rig.stop().await;
    assert_eq!(rig.writes(), writes);

    rig.start(&[]).await;
    rig.seeds[1].delete("APIService", "v1beta1.metrics.k8s.io").await;
    rig.seeds[1].shows("APIService", "v1beta1.metrics.k8s.io", "/spec/service/name", "metrics-server").await;
    rig.configure(baseline(false)).await;
    eventually(async || {
        (rig.hub.list("Installation").await.len() == 9).then_some(()).ok_or("vpa is installed")
    })
    .await;
    for (seed, (_, cluster_roles)) in rig.seeds.iter().zip(before) {
        assert_eq!(seed.find("Deployment", recommender).await, None);
        assert_eq!(
            seed.find("CustomResourceDefinition", "verticalpodautoscalers.autoscaling.k8s.io").await,
            None
        );
        assert_eq!(seed.list("ClusterRole").await.len(), cluster_roles);
    }

    // Left there, the APIService would keep later tests from deleting namespaces.
    rig.want(&[]).await;
    eventually(async || rig.hub.list("Installation").await.pop().map_or(Ok(()), Err)).await;
    for seed in &rig.seeds {
        assert_eq!(seed.list("Deployment").await, [Value::Null; 0]);
    }
}
