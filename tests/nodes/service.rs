//! sower itself as pods, from its image and its chart.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    path::Path,
    process::Command,
};

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::EvictParams};
use serde_json::{Value, json};
use sower::{
    proto::push::REPORTER,
    sandbox::{Image, Network, PortForward, User},
};

use super::{IDLE, load_busybox, monitoring::Prometheus, name_of, node, pods, running};
use crate::rig::{Git, Rig, SOWER, config_map, edited, eventually, failed, mentions, succeeded};

const IMAGE: &str = "test.invalid/sower";
/// They share one cluster, each with a namespace of its own.
const SEEDS: usize = 5;

async fn replicas(rig: &Rig) -> Vec<Value> {
    pods(&rig.hub, "app.kubernetes.io/name", "sower").await
}

/// The IDs of the replicas' containers.
async fn containers(rig: &Rig) -> BTreeSet<String> {
    replicas(rig)
        .await
        .iter()
        .map(|pod| pod["status"]["containerStatuses"][0]["containerID"].to_string())
        .collect()
}

/// The port `http` of each replica.
async fn forward_replicas(rig: &Rig) -> Vec<PortForward> {
    let mut all = Vec::new();
    for pod in replicas(rig).await {
        let address: IpAddr = pod["status"]["podIP"].as_str().unwrap().parse().unwrap();
        all.push(node(&rig.hub).forward(0, (address, 8080).into()).await.unwrap());
    }
    all
}

/// Waits until three replicas are ready, and each has reached the other two.
async fn await_mesh(rig: &Rig) {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    rig.hub.shows("Deployment", "sower", "/status/readyReplicas", 3).await;
    eventually(async || {
        let all = replicas(rig).await;
        anyhow::ensure!(
            all.len() == 3 && all.iter().all(|pod| pod["status"]["podIP"].is_string()),
            "{all:?}"
        );
        for port in forward_replicas(rig).await {
            let get = async |route| {
                client
                    .get(format!("http://{}/{route}", port.address()))
                    .send()
                    .await?
                    .error_for_status()?
                    .text()
                    .await
            };
            let (_, _, metrics) = (get("healthz").await?, get("readyz").await?, get("metrics").await?);
            anyhow::ensure!(metrics.contains("\nsower_mesh_peers 2\n"), "{metrics}");
        }
        Ok(())
    })
    .await;
}

fn namespace(rig: &Rig, seed: usize) -> String {
    format!("{}-{seed}", rig.ns)
}

async fn add_seed(rig: &Rig, seed: usize) {
    let name = format!("s{seed}");
    rig.hub.secret(&name, "kubeconfig", &rig.seeds[0].cluster.kubeconfig_for_pods(User::Sower)).await;
    rig.hub
        .put("Seed", &name, json!({"kubeconfig": {"secretName": name}, "namespace": namespace(rig, seed)}))
        .await;
}

/// A chart whose every version restarts a pod, and which goes to one seed after another.
async fn release(rig: &Rig, version: &str) {
    let server = running("Deployment", "app", &format!("{IDLE} # {version}"), |_| {});
    let server = edited(&server, |object| object["spec"]["minReadySeconds"] = 1.into());
    let settings = edited(&config_map("app", version), |object| {
        object["data"]["in"] = "{{ .Release.Namespace }}".into();
    });
    rig.chart_package("app", &(settings + &server)).await;
}

async fn count_at(rig: &Rig, version: &str) -> usize {
    let all = rig.seeds[0].list_everywhere("ConfigMap").await;
    all.iter().filter(|object| name_of(object) == "app" && object["data"]["key"] == version).count()
}

/// Has `disturbance` begin in the middle of the rollout of `version`. That must end, with each object written once.
async fn roll_out_through(rig: &Rig, version: &str, disturbance: impl AsyncFnOnce(&str)) {
    let seed = &rig.seeds[0];
    let raw = async |path: &str| succeeded(seed.kubectl(&["get", "--raw", path], "").await);
    let named = "/api/v1/configmaps?fieldSelector=metadata.name=app";
    let since = raw(named).await.parse::<Value>().unwrap()["metadata"]["resourceVersion"].take();
    let generations = async || -> BTreeMap<_, _> {
        let all =
            seed.list_everywhere("Deployment").await.into_iter().filter(|object| name_of(object) == "app");
        all.map(|it| (it["metadata"]["uid"].to_string(), it["metadata"]["generation"].as_i64().unwrap()))
            .collect()
    };
    let before = generations().await;

    // On a cordoned node the first seed's new pod cannot start, so the rollout lasts until a replica has ended.
    let cordon = async |verb| succeeded(seed.kubectl(&[verb, "a"], "").await);
    cordon("cordon").await;
    release(rig, version).await;
    eventually(async || (count_at(rig, version).await > 0).then_some(()).ok_or("no seed has it")).await;
    let last = rig.hub.get("Seed", &format!("s{}", SEEDS - 1)).await;
    let running = containers(rig).await;
    tokio::join!(disturbance(last["status"]["replica"].as_str().unwrap()), async {
        eventually(async || {
            (!containers(rig).await.is_superset(&running)).then_some(()).ok_or("all still run")
        })
        .await;
        assert!(count_at(rig, version).await < SEEDS, "the rollout was over too soon");
        cordon("uncordon").await;
    });
    eventually(async || {
        Some(count_at(rig, version).await).filter(|done| *done == SEEDS).ok_or("some seed lacks it")
    })
    .await;
    rig.settled().await;

    let changes =
        raw(&format!("{named}&watch&timeoutSeconds=1&resourceVersion={}", since.as_str().unwrap())).await;
    let changes: Vec<_> = changes.lines().map(|line| line.parse::<Value>().unwrap()["type"].take()).collect();
    assert_eq!(changes, ["MODIFIED"; SEEDS]);
    assert_eq!(
        generations().await,
        before.into_iter().map(|(uid, generation)| (uid, generation + 1)).collect()
    );
    assert_eq!(seed.deletes(), [""; 0]);
    await_mesh(rig).await;
}

async fn install_with_the_defaults(rig: &Rig) {
    rig.hub.create_namespace(&rig.ns).await;
    rig.hub.label("Namespace", &rig.ns, json!({"pod-security.kubernetes.io/enforce": "restricted"})).await;
    let said = succeeded(rig.cli(&["install", "--image", &format!("{IMAGE}:1")], "").await);
    mentions(&said, &["sower is ready", "sower seed add"]);
    for pod in replicas(rig).await {
        assert_eq!(pod["spec"]["serviceAccountName"], "sower");
        assert_eq!(pod["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"], true);
    }
    await_mesh(rig).await;
}

/// The hub has no watch on that seed, and its resync is ten minutes away. So only a report can bring the repair.
async fn a_reporters_event_arrives_through_the_service(rig: &Rig) {
    let (seed, settings) = (&rig.seeds[0], format!("{}/app", namespace(rig, 0)));
    rig.hub.patch("Seed", "s0", json!({"spec": {"observe": "Push"}})).await;
    seed.shows("Deployment", &format!("{}/{REPORTER}", namespace(rig, 0)), "/status/readyReplicas", 1).await;
    let reporter = sower::proto::names::installation("s0", &namespace(rig, 0), REPORTER);
    rig.hub.ready("Installation", &reporter).await;
    let version = seed.get("ConfigMap", &settings).await["data"]["key"].take();
    for _ in 0..3 {
        seed.patch("ConfigMap", &settings, json!({"data": {"key": "drifted"}})).await;
        seed.holds(&settings, version.as_str().unwrap()).await;
    }
}

/// The pod has no shell, no home and a read-only root, and is not root.
async fn a_pod_follows_a_signed_kustomization_over_ssh(rig: &Rig) {
    let git = Git::new(
        rig,
        &[
            ("base/kustomization.yaml", "resources: [all.yaml]"),
            ("app/kustomization.yaml", "resources: [../base]"),
        ],
    )
    .await;
    let (_sshd, url, known_hosts) = git.over_ssh(rig, Some(node(&rig.hub))).await;
    let key = |name: &str| std::fs::read_to_string(rig.folder.join(name)).unwrap();
    for (setting, value) in
        [("gpg.format", "ssh"), ("user.signingKey", "../identity"), ("commit.gpgSign", "true")]
    {
        git.run(&["config", setting, value]);
    }
    git.commit(&[("base/all.yaml", &config_map("followed", "1"))]);
    rig.secret_with("login", json!({"identity": key("identity"), "known_hosts": known_hosts})).await;
    rig.hub.secret("signers", "team.pub", &key("identity.pub")).await;
    rig.follow(&git, json!({"url": url, "secretName": "login", "verify": {"secretName": "signers"}})).await;
    rig.git_package("followed", "app", json!({})).await;
    rig.want(&["app", "followed"]).await;
    let followed = format!("{}/followed", namespace(rig, SEEDS - 1));
    rig.seeds[0].holds(&followed, "1").await;
    rig.push(&git, &[("base/all.yaml", &config_map("followed", "2"))]).await;
    rig.seeds[0].holds(&followed, "2").await;
}

#[tokio::test]
#[ignore = "needs user namespaces, sshd and Prometheus"]
async fn three_pods_deliver_through_an_upgrade_an_eviction_and_a_kill_take_reports_and_fill_the_dashboard() {
    let mut rig = Rig::idle().await;
    [rig.hub, rig.seeds[0]] = rig.own_nodes(["hub", "a"]).await;
    let mut image = Image::sower(Path::new(SOWER), "test", &rig.binaries.helm).unwrap();
    image.add_git().and_then(|()| image.add_ssh_and_gpg()).unwrap();
    image.add_program("kustomize", rig.binaries.kustomize.as_ref().unwrap()).unwrap();
    let image = image.pack().unwrap();
    for (cluster, tag) in [(&rig.hub, 1), (&rig.hub, 2), (&rig.seeds[0], 2)] {
        node(cluster).load(&image, &format!("{IMAGE}:{tag}")).await.unwrap();
    }
    load_busybox(&rig.seeds[0]).await;
    install_with_the_defaults(&rig).await;
    for seed in 0..SEEDS {
        add_seed(&rig, seed).await;
    }
    release(&rig, "1").await;
    rig.hub.patch("Package", "app", json!({"spec": {"rollout": {"waves": [{"maxConcurrent": 1}]}}})).await;
    rig.install(&["app"]).await;
    rig.seeds[0]
        .shows("ConfigMap", &format!("{}/app", namespace(&rig, 1)), "/data/in", namespace(&rig, 1))
        .await;

    roll_out_through(&rig, "2", async |_| {
        let url = format!("listener.url=https://{}:30082", Network::host_name("hub"));
        let service = "listener.service.type=NodePort,listener.service.nodePort=30082";
        succeeded(
            rig.cli(&["install", "--image", &format!("{IMAGE}:2"), "--set", &url, "--set", service], "")
                .await,
        );
    })
    .await;
    roll_out_through(&rig, "3", async |pod| {
        let pods = Api::<Pod>::namespaced(rig.hub.client.clone(), &rig.ns);
        pods.evict(pod, &EvictParams::default()).await.unwrap();
    })
    .await;
    roll_out_through(&rig, "4", async |pod| {
        let own = format!("^sower run --namespace={} --replica-name={pod} ", rig.ns);
        let id = succeeded(Command::new("pgrep").args(["-f", &own]).output().unwrap());
        let id = rustix::process::Pid::from_raw(id.trim().parse().unwrap()).unwrap();
        rustix::process::kill_process(id, sower::sandbox::Signal::KILL).unwrap();
        rig.hub.shows("Pod", pod, "/status/containerStatuses/0/restartCount", 1).await;
    })
    .await;

    let ports = forward_replicas(&rig).await;
    let prometheus = Prometheus::scrape(&rig, &ports);
    a_reporters_event_arrives_through_the_service(&rig).await;
    a_pod_follows_a_signed_kustomization_over_ssh(&rig).await;
    // One panel lists the seeds that are not ready.
    rig.hub.put("Seed", "lost", json!({"kubeconfig": {"secretName": "lost"}})).await;
    prometheus.has_the_alerts_and_data_for_every_panel().await;

    let missing = rig.cli(&["install", "--image", &format!("{IMAGE}:3"), "--timeout=10s"], "").await;
    mentions(&failed(missing, 1), &["not ready after 10s", "; pod sower-"]);
    assert_eq!(rig.hub.get("Service", "sower-listener").await["spec"]["type"], "NodePort");
}
