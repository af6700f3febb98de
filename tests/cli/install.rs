//! `sower install`, where a stand-in marks the pods ready. `nodes::service` has them run.

use serde_json::{Value, json};

use crate::rig::{Rig, config_map, failed, mentions, succeeded, write_files};

#[tokio::test]
async fn it_installs_upgrades_with_what_was_set_and_takes_no_other_charts_release() {
    let rig = Rig::idle().await;
    let install = async |flags: &[&str]| rig.cli(&[&["install", "--release=mine"], flags].concat(), "").await;
    let state = async || -> Value {
        let spec = rig.hub.get("Deployment", "mine-sower").await["spec"].take();
        json!([
            spec["replicas"],
            spec["template"]["spec"]["containers"][0]["image"],
            spec["template"]["spec"]["priorityClassName"]
        ])
    };
    mentions(&failed(install(&[]).await, 1), &["sower image", "--image"]);
    let image = format!("host:5000/sower:{}", env!("CARGO_PKG_VERSION"));
    mentions(
        &succeeded(install(&["--image=host:5000/sower", "--dry-run"]).await),
        &["kind: Deployment", &image],
    );
    assert_eq!(rig.hub.find("Deployment", "mine-sower").await, None);

    let said = succeeded(install(&["--image=host:5000/sower", "--set=replicas=2"]).await);
    mentions(&said, &["sower is ready", &format!("sower status --namespace {}", rig.ns)]);
    succeeded(install(&["--set=priorityClassName=high"]).await);
    assert_eq!(state().await, json!([2, image, "high"]));
    let file = write_files(&rig.folder, &[("values.yaml", "\u{feff}replicas: 4\r\n")]).join("values.yaml");
    succeeded(install(&["-f", file.to_str().unwrap()]).await);
    assert_eq!(state().await, json!([4, image, null]));

    mentions(&failed(install(&["--set=replica=1"]).await, 1), &["replica"]);
    mentions(&failed(install(&["--", "--kube-context=other"]).await, 2), &["sower's own"]);
    let broken = install(&["--image=host:5000/sower:broken", "--timeout=1s"]).await;
    mentions(&failed(broken, 1), &["not ready after 1s"]);
    rig.helm(&rig.hub, &["uninstall", "mine", "-n", &rig.ns]).await;

    let about = "{apiVersion: v2, name: sower, version: 1.0.0, appVersion: 999.0.0}";
    let later = write_files(&rig.folder.join("later"), &[("Chart.yaml", about)]);
    rig.helm(&rig.hub, &["install", "mine", later.to_str().unwrap(), "-n", &rig.ns]).await;
    mentions(&failed(install(&["--image=sower"]).await, 1), &["999.0.0 is installed", "--downgrade"]);
    succeeded(install(&["--image=sower", "--downgrade", "--dry-run"]).await);
    rig.helm(&rig.hub, &["uninstall", "mine", "-n", &rig.ns]).await;

    let other = rig.chart(&[("templates/all.yaml", &config_map("theirs", "1"))]);
    rig.helm(&rig.hub, &["install", "mine", other.to_str().unwrap(), "-n", &rig.ns]).await;
    mentions(&failed(install(&["--image=sower"]).await, 1), &["is of the chart \"test\"", "--release"]);
    rig.hub.get("ConfigMap", "theirs").await;
}
