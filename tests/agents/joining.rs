//! Tokens, certificates and authorities.

use std::fs;

use serde_json::json;
use sower::sandbox::{Service, User};

use super::{identity, read_json};
use crate::rig::{Rig, Tunnel, config_map, eventually, failed, logs, mentions, records, run, succeeded};

#[tokio::test]
async fn a_token_serves_one_agent_once_and_removing_the_seed_revokes_that() {
    let rig = Rig::for_agents(&[]).await;
    let [own, thief, _] = &rig.seeds;
    let refused = async |cluster, file| {
        logs(&rig.spawn_agent(rig.agent_command(cluster, file)), "does not know this agent").await;
    };
    let unjoined = run(&mut rig.agent_command(own, None).into(), "").await;
    mentions(&failed(unjoined, 1), &["has not joined", "--join-file"]);
    let expired = rig.invite("a", &["--expires-in=0s"]).await;
    mentions(&rig.hub.stalled("Seed", "a", "Unreachable").await, &["its agent is not connected"]);
    refused(own, Some(&expired)).await;

    let file = rig.invite("a", &[]).await;
    let agent = rig.spawn_agent(rig.agent_command(own, Some(&file)));
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    rig.hub.shows("Seed", "a", "/status/agent/version", env!("CARGO_PKG_VERSION")).await;
    refused(thief, Some(&file)).await;
    let (token, key) = (read_json(&file)["token"].take(), identity(own).await["key"].take());
    let secrets = succeeded(
        rig.hub
            .kubectl(
                &["get", "secret", "a.agent", "-o=go-template={{range .data}}{{base64decode .}}{{end}}"],
                "",
            )
            .await,
    );
    for text in [secrets, rig.sower().output(), agent.output()] {
        assert!(
            !text.contains(token.as_str().unwrap())
                && !text.contains(key.as_str().unwrap().lines().nth(1).unwrap())
        );
    }

    // A token that turns out to be of no use costs it nothing.
    let useless = rig.invite("a", &["--expires-in=0s"]).await;
    let again = rig.spawn_agent(rig.agent_command(own, Some(&useless)));
    eventually(async || (identity(own).await["hub"]["token"] != token).then_some(()).ok_or("not read")).await;
    drop(again);
    assert_eq!(identity(own).await["key"], key);
    rig.hub
        .put(
            "Package",
            "thief",
            json!({"source": {"manifests": config_map("x", "1")}, "secrets": [{"from": "a.agent"}]}),
        )
        .await;
    rig.want(&["app", "thief"]).await;
    rig.hub.says("Seed", "a", "InvalidSecret", "never copied").await;
    rig.want(&["app"]).await;

    // It needs the file no more, and a second one waits for the first to end.
    let second = rig.spawn_agent(rig.agent_command(own, None));
    eventually(async || {
        [&agent, &second]
            .iter()
            .any(|it| it.output().contains("another agent of this seed"))
            .then_some(())
            .ok_or("none waits")
    })
    .await;
    drop(agent);
    rig.package("app", &config_map("app", "2")).await;
    own.holds("app", "2").await;

    succeeded(rig.cli(&["seed", "remove", "a"], "").await);
    own.gone("ConfigMap", "app").await;
    logs(&second, "does not know this agent").await;
    drop(second);
    rig.hub.put("Seed", "a", json!({"agent": {}, "namespace": rig.ns})).await;
    refused(own, None).await;
}

#[tokio::test]
async fn an_agent_outlives_its_certificate_the_authority_and_a_restore() {
    let mut rig = Rig::for_agents(&["--certificate-lifetime=6s"]).await;
    let file = rig.invite("a", &[]).await;
    let before_joining = rig.hub.get("Secret", "a.agent").await["data"].take();
    let agent = rig.spawn_agent(rig.agent_command(&rig.seeds[0], Some(&file)));
    let deliver = async |rig: &Rig, version: &str| {
        rig.package("app", &config_map("app", version)).await;
        rig.want(&["app"]).await;
        rig.seeds[0].holds("app", version).await;
    };
    deliver(&rig, "1").await;
    let first = identity(&rig.seeds[0]).await;
    let renewed = eventually(async || {
        Some(identity(&rig.seeds[0]).await)
            .filter(|now| now["certificate"] != first["certificate"])
            .ok_or("not renewed")
    })
    .await;

    // It is offline until that one has run out, and meanwhile the hub gets a wholly new authority.
    drop(agent);
    let pem = identity(&rig.seeds[0]).await["certificate"].as_str().unwrap().to_owned();
    let der = <rustls::pki_types::CertificateDer<'_> as rustls::pki_types::pem::PemObject>::from_pem_slice(
        pem.as_bytes(),
    );
    let end = *sower::proto::push::Identity::read(&der.unwrap()).unwrap().valid.end();
    eventually(async || (jiff::Timestamp::now() > end).then_some(()).ok_or("it is valid")).await;
    rig.stop().await;
    rig.hub.delete("Secret", "sower-listener-ca").await;
    rig.start(&[]).await;
    let _agent = rig.spawn_agent(rig.agent_command(&rig.seeds[0], None));
    deliver(&rig, "2").await;
    let now = identity(&rig.seeds[0]).await;
    assert!(now["hub"]["authority"] != renewed["hub"]["authority"] && now["key"] == first["key"]);

    // The hub has the token again, long expired, and has never heard of the key.
    rig.stop().await;
    let restored = json!({"data": {"key": null, "proof": null, "token": before_joining["token"]}, "stringData": {"expires": "2020-01-01T00:00:00Z"}});
    rig.hub.patch("Secret", "a.agent", restored).await;
    rig.start(&[]).await;
    deliver(&rig, "3").await;
}

#[tokio::test]
async fn another_seed_s_token_changes_nothing_and_a_key_that_is_retired_stays_so() {
    let rig = Rig::for_agents(&[]).await;
    let seed = &rig.seeds[0];
    let (agent, before) = (rig.join(seed).await, identity(seed).await);
    logs(
        &rig.spawn_agent(rig.agent_command(seed, Some(&rig.invite("b", &[]).await))),
        "stays that of Seed a",
    )
    .await;
    assert_eq!(identity(seed).await["hub"], before["hub"]);

    seed.delete("Secret", "sower-agent").await;
    rig.hub.delete("Secret", "a.agent").await;
    logs(&agent, "is gone; start it with a new token").await;
    let _again = rig.join(seed).await;
    assert_ne!(identity(seed).await["key"], before["key"]);
}

#[tokio::test]
async fn an_agent_believes_no_other_listener_and_keeps_its_token_from_it() {
    let rig = Rig::for_agents(&[]).await;
    let file = rig.invite("a", &[]).await;
    let mut other = read_json(&file);
    other["authority"] = format!("sha256:{}", "0".repeat(64)).into();
    fs::write(&file, other.to_string()).unwrap();
    logs(&rig.spawn_agent(rig.agent_command(&rig.seeds[0], Some(&file))), "from the hub's authority").await;
    assert!(rig.hub.get("Secret", "a.agent").await["data"]["key"].is_null());
}

#[tokio::test]
async fn any_replica_takes_the_connection_and_it_goes_through_https_proxy() {
    let url = "--listen-url=https://hub.test:8443";
    let rig = Rig::for_agents(&[url, "--replica-name=front"]).await;
    let tunnel = Tunnel::to(rig.listener().parse().unwrap()).await;
    let command = rig.command(&[url, "--replica-name=back", "--listen=127.0.0.1:0"]);
    let back = Service::start(command, &rig.folder.join("back.replica")).await.unwrap();
    let mut agents = Vec::new();
    for seed in &rig.seeds {
        let mut command = rig.agent_command(seed, Some(&rig.invite(seed.cluster.name(), &[]).await));
        command.env("HTTPS_PROXY", format!("http://{}", tunnel.address)).env("NO_PROXY", "127.0.0.1");
        agents.push(rig.spawn_agent(command));
    }
    eventually(async || {
        let seeds = rig.hub.list("Seed").await;
        seeds.iter().any(|seed| seed["status"]["replica"] == "back").then_some(()).ok_or(seeds)
    })
    .await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    assert_eq!(tunnel.take_asked(), ["http @hub.test:8443"]);

    back.signal(rustix::process::Signal::TERM).unwrap();
    eventually(async || back.ended().ok_or("it runs")).await;
    rig.package("app", &config_map("app", "2")).await;
    for seed in &rig.seeds {
        seed.holds("app", "2").await;
    }
}

#[tokio::test]
async fn the_released_version_cannot_take_an_agent_s_seed_for_the_hub() {
    let rig = Rig::for_agents(&[]).await;
    rig.stop().await;
    rig.invite("a", &[]).await;
    let write = async |status| {
        let patch = json!([{"op": "replace", "path": "/status", "value": status}]).to_string();
        rig.hub
            .kubectl(&["patch", "seed", "a", "--subresource=status", "--type=json", "-p", &patch], "")
            .await
    };
    // It replaces the whole status, and knows nothing of `agent`.
    let hub = rig.hub.uid("Namespace", "kube-system").await;
    mentions(&failed(write(json!({"clusterId": hub})).await, 1), &["knows agents"]);
    succeeded(write(json!({"clusterId": "edge", "agent": {}})).await);
    mentions(&failed(write(json!({"clusterId": hub})).await, 1), &["knows agents"]);
    succeeded(write(json!({"clusterId": "edge"})).await);
}

#[tokio::test]
async fn a_seed_moves_to_an_agent_and_back_with_no_write_to_an_add_on() {
    let rig = Rig::for_agents(&[]).await;
    let seed = &rig.seeds[0];
    rig.add_seed("a", &seed.cluster.kubeconfig(User::Sower)).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    let add_on = async || (seed.get("ConfigMap", "app").await, records(seed).await);
    let before = add_on().await;
    let agent = rig.spawn_agent(rig.agent_command(seed, Some(&rig.invite("a", &[]).await)));
    logs(&agent, "reached in another way").await;

    for (spec, mark) in [
        (json!({"kubeconfig": null, "agent": {}}), json!("true")),
        (json!({"kubeconfig": {"secretName": "a"}, "agent": null}), json!(null)),
    ] {
        rig.hub.patch("Seed", "a", json!({"spec": spec})).await;
        eventually(async || {
            let namespace = seed.get("Namespace", &rig.ns).await;
            (namespace["metadata"]["annotations"]["sower.dev/by-agent"] == mark)
                .then_some(())
                .ok_or(namespace)
        })
        .await;
        rig.settled().await;
        rig.no_backlog().await;
        assert_eq!(add_on().await, before);
    }
    eventually(async || {
        Some(identity(seed).await).filter(|it| it["repairs"] == "Nothing").ok_or("it repairs")
    })
    .await;
}
