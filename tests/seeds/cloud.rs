//! The clouds' own kubeconfigs, with the pod's identity and no program.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use super::identity::with_user;
use crate::rig::{Clouds, Proxy, Rig, config_map, eventually, mentions};

/// As `gcloud container clusters get-credentials` writes it.
fn gke() -> Value {
    json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1beta1", "command": "gke-gcloud-auth-plugin",
        "installHint": "Install gke-gcloud-auth-plugin", "provideClusterInfo": true,
        "env": [{"name": "CLOUDSDK_AUTH_IMPERSONATE_SERVICE_ACCOUNT", "value": "me"}],
    }})
}

/// As `az aks get-credentials` does.
fn aks() -> Value {
    let args = "get-token --environment AzurePublicCloud --server-id 6dae42f8-4368-4678-94ff-3960e28e3630 \
                --client-id 80faf920-1908-4b52-b5ef-a8e7bedfc67a --tenant-id other --login devicecode";
    json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1beta1", "command": "kubelogin", "env": null,
        "args": args.split(' ').collect::<Vec<_>>(), "installHint": "kubelogin is not installed", "provideClusterInfo": false,
    }})
}

/// As `aws eks update-kubeconfig` does.
fn eks(more: &str) -> Value {
    let args = format!("--region eu-west-1 eks get-token --cluster-name prod --output json {more}");
    json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1beta1", "command": "aws",
        "args": args.split_whitespace().collect::<Vec<_>>(), "env": [{"name": "AWS_PROFILE", "value": "me"}],
    }})
}

/// Whether `token` is one of EKS that the key `id` has signed. The signature itself has a unit test.
fn is_of_eks(token: &str, id: &str) -> bool {
    let url = token.strip_prefix("k8s-aws-v1.").and_then(|it| BASE64_URL_SAFE_NO_PAD.decode(it).ok());
    let url = String::from_utf8(url.unwrap_or_default()).unwrap();
    url.starts_with("https://sts.eu-west-1.amazonaws.com/?Action=GetCallerIdentity")
        && url.contains(&format!("X-Amz-Credential={id}%2F"))
}

#[tokio::test]
async fn each_cloud_s_kubeconfig_works_with_its_flag_and_a_refused_token_is_replaced() {
    let mut rig = Rig::with_seeds(0).await;
    let (clouds, is_rotated) = (Clouds::start(&rig.folder).await, Arc::new(AtomicBool::new(false)));
    let all = [("a", "aws", eks("--role cluster-role")), ("b", "gcp", gke()), ("c", "azure", aks())];
    for (seed, (name, cloud, user)) in rig.seeds.iter().zip(all) {
        let is_rotated = is_rotated.clone();
        let admits = move |token: &str| match cloud {
            "aws" => is_of_eks(token, "ASSUMED"),
            _ => token == if is_rotated.load(Ordering::Relaxed) { "new-token" } else { "old-token" },
        };
        rig.add_seed(name, &with_user(&Proxy::new(0).admitting(&seed.cluster, admits).await, user)).await;
        mentions(
            &rig.hub.stalled("Seed", name, "KubeconfigInvalid").await,
            &[&format!("`--cloud-identity {cloud}`")],
        );
    }

    let mut command = rig.command(&["--cloud-identity=aws,gcp,azure"]);
    clouds.equip(&mut command);
    rig.start_with(command).await;
    for name in ["a", "b", "c"] {
        rig.hub.says("Seed", name, "Unreachable", "nobody trusts this pod").await;
    }
    clouds.give("old-token");
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    let sorted_calls = || {
        let mut calls = clouds.take_calls();
        calls.sort_unstable();
        calls
    };
    assert_eq!(sorted_calls(), ["AKS", "AssumeRole", "Google", "IRSA"]);

    clouds.give("new-token");
    is_rotated.store(true, Ordering::Relaxed);
    rig.package("app", &config_map("app", "2")).await;
    for seed in &rig.seeds {
        seed.holds("app", "2").await;
    }
    let mut calls = sorted_calls();
    calls.dedup();
    assert_eq!(calls, ["AKS", "Google"]);
    let log = rig.sower().output();
    assert!(!["old-token", "new-token", "pod-token", "k8s-aws-v1"].iter().any(|secret| log.contains(secret)));
}

#[tokio::test]
async fn pod_identity_and_google_s_federation_serve_too_and_keys_are_renewed_after_a_refusal() {
    let mut rig = Rig::idle().await;
    let (clouds, is_admitted) = (Clouds::start(&rig.folder).await, Arc::new(AtomicBool::new(false)));
    clouds.give("token");
    let mut command = rig.command(&["--cloud-identity=aws", "--cloud-identity=gcp"]);
    clouds.equip(&mut command);
    command.env_remove("AWS_ROLE_ARN").env("GOOGLE_APPLICATION_CREDENTIALS", clouds.google_federation());
    rig.start_with(command).await;

    let front = Proxy::new(0).admitting(&rig.seeds[1].cluster, |token| token == "token").await;
    rig.add_seed("b", &with_user(&front, gke())).await;
    rig.hub.ready("Seed", "b").await;
    assert_eq!(clouds.take_calls(), ["federation", "impersonation"]);

    let entry = is_admitted.clone();
    let admits = move |token: &str| is_of_eks(token, "OWN") && entry.load(Ordering::Relaxed);
    rig.add_seed("a", &with_user(&Proxy::new(0).admitting(&rig.seeds[0].cluster, admits).await, eks("")))
        .await;
    mentions(&rig.hub.stalled("Seed", "a", "Unauthorized").await, &["cloud identity"]);
    let mut calls = Vec::new();
    eventually(async || {
        calls.extend(clouds.take_calls());
        calls.starts_with(&["Pod Identity"; 2]).then_some(()).ok_or_else(|| calls.clone())
    })
    .await;
    is_admitted.store(true, Ordering::Relaxed);
    rig.hub.ready("Seed", "a").await;
}
