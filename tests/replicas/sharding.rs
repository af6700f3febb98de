//! Several processes share a fleet.

use serde_json::json;
use sower::sandbox::{Service, Signal, free_port};

use crate::rig::{Flow, Relay, Rig, config_map, eventually, mentions, metric, write_files};

const SEEDS: usize = 100;

/// A hundred seeds that hold version 1 of the Package `app`.
async fn fill(rig: &Rig) {
    rig.add_many_seeds(SEEDS, &[]).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.want(&["app"]).await;
    rig.many_hold(SEEDS, "app", "1").await;
}

async fn publish(rig: &Rig, seeds: usize, version: &str) {
    rig.package("app", &config_map("app", version)).await;
    rig.many_hold(seeds, "app", version).await;
}

/// Edits the ConfigMap on the Seed `sN`.
async fn damage(rig: &Rig, seed: &str) {
    let n: usize = seed[1..].parse().unwrap();
    rig.seeds[n % 3]
        .patch("ConfigMap", &format!("{}-{n}/app", rig.ns), json!({"data": {"key": "drift"}}))
        .await;
}

async fn behind(rig: &Rig, name: &str, hub: &Relay, flags: &[&str]) -> Service {
    let file = write_files(&rig.folder, &[(name, &hub.kubeconfig)]).join(name);
    rig.replica(name, &[&["--kubeconfig", file.to_str().unwrap()], flags].concat()).await
}

async fn logs(replica: &Service, words: &str) {
    eventually(async || replica.output().contains(words).then_some(()).ok_or(words)).await;
}

#[tokio::test]
async fn from_one_replica_to_three_and_two_every_seed_has_one_owner_and_few_move() {
    let rig = Rig::idle().await;
    let one = rig.replica("one", &[]).await;
    fill(&rig).await;
    rig.spread_over(&[("one", &one)]).await;
    rig.settled().await;
    let before: Vec<_> = rig.writes().split_off(1);

    let (two, three) = (rig.replica("two", &[]).await, rig.replica("three", &[]).await);
    let of_three = rig.spread_over(&[("one", &one), ("two", &two), ("three", &three)]).await;
    rig.retire(&one).await;
    assert_eq!(rig.hub.find("Lease", "sower.one").await, None);
    let of_two = rig.spread_over(&[("two", &two), ("three", &three)]).await;
    let needless =
        of_three.iter().filter(|(seed, owner)| *owner != "one" && of_two[*seed] != **owner).count();
    assert!(needless <= SEEDS / 10, "{needless}");

    // Under its own name it has them back at once, while its old Lease has minutes to run.
    let slow = ["--lease-duration=10m"];
    two.signal(Signal::KILL).unwrap();
    let two = rig.replica("two", &slow).await;
    rig.spread_over(&[("two", &two), ("three", &three)]).await;
    two.signal(Signal::KILL).unwrap();
    let two = rig.replica("two", &slow).await;
    rig.spread_over(&[("two", &two), ("three", &three)]).await;

    three.signal(Signal::KILL).unwrap();
    rig.spread_over(&[("two", &two)]).await;
    assert_eq!(rig.writes().split_off(1), before);
    publish(&rig, SEEDS, "2").await;
}

#[tokio::test]
async fn frozen_cut_off_or_without_a_mesh_the_fleet_converges_and_never_steps_back() {
    let rig = Rig::idle().await;
    let (hub, mut meshes, mut flags) = (Relay::to(&rig.hub.cluster).await, Vec::new(), Vec::new());
    for _ in 0..3 {
        let own = format!("127.0.0.1:{}", free_port().unwrap());
        meshes.push(Relay::to_address(own.parse().unwrap()).await);
        flags.push([format!("--mesh={own}"), format!("--mesh-advertise={}", meshes.last().unwrap().address)]);
    }
    let flags = |n: usize| [&*flags[n][0], &flags[n][1]];
    let (a, b) = (rig.replica("a", &flags(0)).await, rig.replica("b", &flags(1)).await);
    let c = behind(&rig, "c", &hub, &flags(2)).await;
    let all = [("a", &a), ("b", &b), ("c", &c)];
    fill(&rig).await;
    let damage_those_of = async |owners: &std::collections::BTreeMap<String, String>, name: &str| {
        for (seed, _) in owners.iter().filter(|owner| owner.1 == name).take(5) {
            damage(&rig, seed).await;
        }
    };

    // It is frozen in the middle of one release, and sleeps through the next.
    let owners = rig.spread_over(&all).await;
    rig.package("app", &config_map("app", "2")).await;
    let first: usize = owners.iter().find(|owner| owner.1 == "b").unwrap().0[1..].parse().unwrap();
    rig.seeds[first % 3].holds(&format!("{}-{first}/app", rig.ns), "2").await;
    b.signal(Signal::STOP).unwrap();
    publish(&rig, SEEDS, "3").await;
    rig.spread_over(&[("a", &a), ("c", &c)]).await;
    damage_those_of(&owners, "b").await;
    b.signal(Signal::CONT).unwrap();
    let owners = rig.spread_over(&all).await;
    rig.many_hold(SEEDS, "app", "3").await;

    // It still reaches its seeds and its peers.
    hub.set(Flow::Frozen);
    publish(&rig, SEEDS, "4").await;
    assert_eq!((metric(&c, "seeds").await, c.get("/readyz").await), (Some(0), Some(503)));
    damage_those_of(&owners, "c").await;
    hub.set(Flow::Open);
    rig.spread_over(&all).await;
    rig.many_hold(SEEDS, "app", "4").await;

    let connected = async |count| {
        for (name, replica) in all {
            eventually(async || {
                metric(replica, "mesh_peers").await.filter(|value| *value == count).ok_or(name)
            })
            .await;
        }
    };
    connected(2).await;
    for mesh in &meshes {
        mesh.set(Flow::Frozen);
    }
    connected(0).await;
    publish(&rig, SEEDS, "5").await;
    let tree = rig.cli(&["tree"], "").await;
    assert_eq!(
        (tree.status.code(), String::from_utf8_lossy(&tree.stdout).matches("no answer").count()),
        (Some(1), 2)
    );
    for mesh in &meshes {
        mesh.set(Flow::Open);
    }
    connected(2).await;

    rig.settled().await;
    rig.assert_no_step_back("app", 4 * SEEDS);
    assert!(rig.seeds.iter().all(|it| it.deletes().is_empty()));
}

#[tokio::test]
async fn a_rolling_restart_deletes_nothing_in_a_rollout_and_at_rest_changes_nothing() {
    let rig = Rig::idle().await;
    let mut all = Vec::new();
    for name in ["r0", "r1", "r2"] {
        all.push((name.to_owned(), rig.replica(name, &[]).await));
    }
    fill(&rig).await;
    // As a Deployment does it: one more starts, under a new name, and then one stops.
    let mut restart = async |number: usize| {
        let name = format!("r{number}");
        all.push((name.clone(), rig.replica(&name, &[]).await));
        rig.retire(&all.remove(0).1).await;
        if number % 3 == 2 {
            rig.spread_over(&all.iter().map(|replica| (&*replica.0, &replica.1)).collect::<Vec<_>>()).await;
        }
    };

    // The first wave is under way as the restarts begin, and the second as they end.
    for n in 0..SEEDS / 2 {
        rig.hub.label("Seed", &format!("s{n}"), json!({"wave": "1"})).await;
    }
    let mut policy = crate::rig::canary(json!({"maxConcurrent": 5, "manual": true}));
    policy["rollout"]["waves"].as_array_mut().unwrap().push(json!({"maxConcurrent": 10}));
    rig.package_with("app", &config_map("app", "2"), policy).await;
    rig.seeds[0].holds(&format!("{}-0/app", rig.ns), "2").await;
    restart(3).await;
    restart(4).await;
    rig.rollout_says("WaitingForPromotion").await;
    let pending = rig
        .hub
        .list("Installation")
        .await
        .iter()
        .filter(|installation| installation["spec"]["pending"].is_object())
        .count();
    assert_eq!(pending, SEEDS / 2);
    rig.steer(&["promote"]).await;
    restart(5).await;
    rig.settled().await;
    rig.many_hold(SEEDS, "app", "2").await;
    rig.assert_no_step_back("app", 2 * SEEDS);

    let (before, installations) = (rig.writes().split_off(1), rig.hub.list("Installation").await);
    for number in 6..9 {
        restart(number).await;
    }
    for (_, replica) in &all {
        rig.retire(replica).await;
    }
    assert_eq!(rig.writes().split_off(1), before);
    assert_eq!(rig.hub.list("Installation").await, installations);
    assert!(rig.seeds.iter().chain([&rig.hub]).all(|it| it.deletes().is_empty()));
}

#[tokio::test]
async fn the_records_epoch_stops_one_that_does_not_know_that_it_was_replaced() {
    let rig = Rig::idle().await;
    let hub = Relay::to(&rig.hub.cluster).await;
    let old = behind(&rig, "same", &hub, &["--lease-duration=10m"]).await;
    rig.add_many_seeds(1, &[]).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    hub.set(Flow::Cut);

    // The Installation is made anew, so that its generation says nothing.
    let name = sower::proto::names::installation("s0", &format!("{}-0", rig.ns), "app");
    rig.hub.wipe("Installation", &name).await;
    rig.package("app", &config_map("app", "2")).await;
    let _new = rig.replica("same", &[]).await;
    rig.hub.stalled("Installation", &name, "HubBehind").await;
    rig.confirm(&["--seed", "s0"]).await;
    rig.many_hold(1, "app", "2").await;
    logs(&old, "its record has the epoch").await;

    hub.set(Flow::Open);
    assert_eq!(eventually(async || old.ended().ok_or("it runs")).await.code(), Some(1));
    mentions(&old.output(), &["another process has taken the Lease sower.same"]);
    rig.assert_no_step_back("app", 2);
}

#[tokio::test]
async fn leases_that_are_lost_or_a_seed_from_another_worker_stop_nothing_for_good() {
    let rig = Rig::idle().await;
    let (first, named) = (rig.replica("a", &[]).await, rig.replica("a", &["--worker-name=EU_1"]).await);
    rig.add_many_seeds(1, &[]).await;
    rig.hub.label("Seed", "s0", json!({"sower.dev/worker-name": "EU_1"})).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;

    // Its record has a later epoch than any of the first worker.
    rig.hub.label("Seed", "s0", json!({"sower.dev/worker-name": null})).await;
    eventually(async || metric(&named, "seeds").await.filter(|value| *value == 0).ok_or("it has the seed"))
        .await;
    publish(&rig, 1, "2").await;

    // Nor does a kind that can no longer be listed keep the new shards from being served.
    let role = rig.hub.get("Role", "sower").await;
    let rules: Vec<_> =
        role["rules"].as_array().unwrap().iter().filter(|rule| rule["resources"][0] != "inquiries").collect();
    rig.hub.patch("Role", "sower", json!({"rules": rules})).await;
    for lease in ["sower-shards", "sower.a"] {
        rig.hub.delete("Lease", lease).await;
    }
    logs(&first, "joins anew").await;
    publish(&rig, 1, "3").await;
}

#[tokio::test]
async fn seeds_of_different_replicas_change_an_object_that_they_share() {
    let rig = Rig::idle().await;
    let (a, b) = (rig.replica("a", &[]).await, rig.replica("b", &[]).await);
    for name in ["x", "y"] {
        let kubeconfig = rig.seeds[0].cluster.kubeconfig(sower::sandbox::User::Sower);
        let namespace = format!("--seed-namespace={}-{name}", rig.ns);
        crate::rig::succeeded(rig.cli(&["seed", "add", name, "--from=-", &namespace], &kubeconfig).await);
    }
    rig.spread_over(&[("a", &a), ("b", &b)]).await;
    rig.seeds[0].create_namespace(&rig.ns).await;
    for version in ["1", "2"] {
        rig.package_with("app", &config_map("app", version), json!({"namespace": rig.ns})).await;
        rig.install(&["app"]).await;
        rig.seeds[0].holds("app", version).await;
    }
}
