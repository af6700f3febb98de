//! Hooks and chart tests that really run, and what does and does not restart a pod.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{BUSYBOX, IDLE, exec, pods, running, why_says, with_node};
use crate::rig::{Rig, canary, config_map, edited, eventually, hook, mentions, succeeded, write_files};

/// A chart called `name`, in a folder of its own.
fn chart(rig: &Rig, name: &str, template: &str) -> PathBuf {
    let about = format!("{{apiVersion: v2, name: {name}, version: 1.0.0}}");
    write_files(&rig.folder.join(name), &[("Chart.yaml", &about), ("templates/all.yaml", template)])
}

/// All pods of the node share `/log`.
fn mount_log(pod: &mut Value) {
    pod["volumes"] =
        json!([{"name": "log", "hostPath": {"path": "/run/hooks", "type": "DirectoryOrCreate"}}]);
    pod["containers"][0]["volumeMounts"] = json!([{"name": "log", "mountPath": "/log"}]);
}

async fn hooks_run_once_in_order_and_a_failed_one_shows_its_exit_code(rig: &Rig) {
    let job = |name: &str, script: &str, event: &str, weight: u8| {
        let job = running("Job", name, &format!("{script}; echo {name} >> /log/ran"), mount_log);
        hook(&job, event, &format!(r#", "helm.sh/hook-weight": "{weight}""#))
    };
    let objects = running("Deployment", "hooked", IDLE, mount_log)
        + &job("a-second", "true", "pre-install", 2)
        + &job("b-first", "sleep 2", "pre-install", 1)
        + &job("after", "true", "post-install", 0);
    rig.package_from("hooked", &chart(rig, "hooked", &objects), &[]).await;
    rig.hub.ready("Installation", &rig.installation("a", "hooked")).await;

    let failing = objects + &job("migrate", "exit 7", "pre-upgrade", 0);
    rig.package_from("hooked", &chart(rig, "hooked", &failing), &[]).await;
    why_says(rig, "hooked", &["pre-upgrade hook", "container main exited with code 7"]).await;
    assert_eq!(exec(&rig.seeds[0], "hooked", "cat /log/ran").await, "b-first\na-second\nafter\n");
}

async fn a_changed_config_map_restarts_its_pods(rig: &Rig) {
    let reads =
        |pod: &mut Value| pod["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": "reader"}}]);
    for value in ["one", "two"] {
        rig.package("reader", &(config_map("reader", value) + &running("Deployment", "reader", IDLE, reads)))
            .await;
        rig.seeds[0].holds("reader", value).await;
        rig.hub.ready("Installation", &rig.installation("a", "reader")).await;
        assert_eq!(exec(&rig.seeds[0], "reader", "echo $key").await.trim(), value);
    }
}

async fn adoption_and_eject_restart_no_pod(rig: &Rig) {
    let seed = &rig.seeds[0];
    let reads =
        |pod: &mut Value| pod["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": "theirs"}}]);
    let chart =
        chart(rig, "theirs", &(config_map("theirs", "1") + &running("Deployment", "theirs", IDLE, reads)));
    let helm = async |verb| {
        rig.helm(seed, &[verb, "theirs", chart.to_str().unwrap(), "-n", &rig.ns, "--wait"]).await
    };
    // The template shows a restart that has yet to begin.
    let state = async || {
        let uids: Vec<_> =
            pods(seed, "app", "theirs").await.iter().map(|pod| pod["metadata"]["uid"].clone()).collect();
        (uids, seed.get("Deployment", "theirs").await["spec"]["template"].take())
    };
    helm("install").await;
    let before = state().await;
    assert_eq!(before.0.len(), 1);

    rig.package_from("theirs", &chart, &["--adopt=IfUnchanged"]).await;
    rig.hub.ready("Installation", &rig.installation("a", "theirs")).await;
    assert_eq!(state().await, before);
    succeeded(rig.cli(&["eject", "a", "theirs"], "").await);
    helm("upgrade").await;
    assert_eq!(state().await, before);
}

async fn chart_tests_run_once_it_is_healthy_and_a_failure_rolls_it_back(rig: &Rig) {
    let seed = &rig.seeds[0];
    let release = async |page: &str| {
        let serve = format!("sleep 3; echo {page} > /tmp/index.html; httpd -f -h /tmp");
        let probe = json!({"tcpSocket": {"port": 80}, "periodSeconds": 1});
        let server =
            running("Deployment", "tested", &serve, |pod| pod["containers"][0]["readinessProbe"] = probe);
        // It looks at the server's pod as it is when the test starts, with a few tries for the Service to follow.
        let script =
            "for try in 1 2 3; do timeout 2 wget -qO- tested | grep good && exit 0; sleep 1; done; exit 5";
        let test = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "check"}, "spec": {
            "restartPolicy": "Never",
            "containers": [{"name": "check", "image": BUSYBOX, "command": ["sh", "-c", script]}],
        }});
        let objects = edited(&server, |server| server["spec"]["strategy"] = json!({"type": "Recreate"}))
            + "---\n{apiVersion: v1, kind: Service, metadata: {name: tested}, spec: {selector: {app: tested}, ports: [{port: 80}]}}\n"
            + &hook(&test.to_string(), "test", "");
        rig.package_from("tested", &chart(rig, "tested", &objects), &[]).await;
    };
    release("good").await;
    rig.hub.ready("Installation", &rig.installation("a", "tested")).await;
    assert_eq!(seed.find("Pod", "check").await, None);

    let mut spec = canary(json!({}));
    spec["test"] = true.into();
    rig.hub.patch("Package", "tested", json!({"spec": spec})).await;
    seed.shows("Pod", "check", "/status/phase", "Succeeded").await;
    rig.hub.ready("Installation", &rig.installation("a", "tested")).await;

    let first = seed.uid("Pod", "check").await;
    release("good too").await;
    let check = eventually(async || {
        seed.find("Pod", "check")
            .await
            .filter(|pod| pod["metadata"]["uid"] != json!(first))
            .ok_or("no new test")
    })
    .await;
    let server = pods(seed, "app", "tested").await.remove(0);
    let ready =
        server["status"]["conditions"].as_array().unwrap().iter().find(|it| it["type"] == "Ready").unwrap();
    assert_eq!(ready["status"], "True");
    assert!(check["metadata"]["creationTimestamp"].as_str() >= ready["lastTransitionTime"].as_str());
    rig.hub.ready("Package", "tested").await;

    let passed = seed.uid("Pod", "check").await;
    release("bad").await;
    let said = rig.hub.stalled("Package", "tested", "RolledBack").await;
    mentions(&said, &["the test hook Pod", "container check exited with code 5"]);
    assert_ne!(seed.uid("Pod", "check").await, passed);
    rig.hub.ready("Installation", &rig.installation("a", "tested")).await;
    assert_eq!(exec(seed, "tested", "cat /tmp/index.html").await, "good too\n");
}

#[tokio::test]
#[ignore = "needs user namespaces"]
async fn hooks_and_tests_really_run_and_only_a_change_restarts_pods() {
    let rig = with_node().await;
    rig.want(&["hooked", "reader", "theirs", "tested"]).await;
    tokio::join!(
        hooks_run_once_in_order_and_a_failed_one_shows_its_exit_code(&rig),
        a_changed_config_map_restarts_its_pods(&rig),
        adoption_and_eject_restart_no_pod(&rig),
        chart_tests_run_once_it_is_healthy_and_a_failure_rolls_it_back(&rig),
    );
}
