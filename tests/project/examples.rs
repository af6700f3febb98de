//! The example programs, tested with the library's rig as an outside program would be.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use sower::{
    rig::{Rig, eventually, failed, run, succeeded},
    sandbox::{Service, Signal, User},
};

use crate::rig::{Collector, config_map, example, mentions};

fn greeting(name: &str, who: &str) -> String {
    json!({"apiVersion": "example.com/v1", "kind": "Greeting", "metadata": {"name": name}, "spec": {"who": who}})
        .to_string()
}

/// By replica: the keys of its actors of one type, as `tree` shows them.
async fn actors(rig: &Rig, actor: &str) -> Vec<BTreeSet<String>> {
    let tree = rig.json(&["tree", "--limit=100"], "").await;
    let keys = |replica: &Value| {
        let nodes = replica["tree"]["nodes"].as_array().into_iter().flatten();
        let below =
            nodes.skip_while(|node| node["name"] != actor).skip(1).take_while(|node| node["depth"] != 0);
        below.map(|node| node["name"].as_str().unwrap().to_owned()).collect()
    };
    tree["replicas"].as_array().unwrap().iter().map(keys).collect()
}

#[tokio::test]
async fn an_added_actor_type_is_sharded_traced_counted_and_shown_and_rests() {
    let (mut rig, collector) = (Rig::new(example("greeter")).await, Collector::start().await);
    mentions(&succeeded(rig.cli(&["crds"], "").await), &["greetings.example.com", "seeds.sower.dev"]);
    let mut foreign = rig.json(&["crds"], "").await["items"].as_array_mut().unwrap().pop().unwrap();
    foreign["metadata"]["annotations"].take();
    rig.hub.apply(&foreign.to_string()).await;
    let refused = run(&mut rig.command(&["--http=127.0.0.1:0"]).into(), "").await;
    mentions(&failed(refused, 1), &["greetings.example.com is not this program's"]);
    rig.hub.delete("CustomResourceDefinition", "greetings.example.com").await;
    rig.hub.gone("CustomResourceDefinition", "greetings.example.com").await;

    let mut command = rig.command(&["--replica-name=one"]);
    command.envs([("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector.endpoint), ("OTEL_BSP_SCHEDULE_DELAY", "50")]);
    rig.start_with(command).await;
    let other =
        Service::start(rig.command(&["--replica-name=two"]), &rig.folder.join("two.log")).await.unwrap();
    rig.hub.know("example.com/v1", "Greeting", true);
    let names: Vec<_> = (0..20).map(|n| format!("g{n}")).collect();
    for name in &names {
        rig.hub.apply(&greeting(name, name)).await;
        assert_eq!(rig.hub.ready("Greeting", name).await, format!("Hello, {name}!"));
    }
    eventually(async || match &*actors(&rig, "greeter").await {
        [one, two] if one.len() + two.len() == 20 && one.is_disjoint(two) && one.len().min(two.len()) > 0 => {
            Ok(())
        }
        all => Err(format!("{all:?}")),
    })
    .await;

    other.signal(Signal::TERM).unwrap();
    eventually(async || other.ended().ok_or("it runs")).await;
    for name in &names {
        rig.hub.apply(&greeting(name, " ")).await;
        rig.hub.stalled("Greeting", name, "NobodyThere").await;
        mentions(&rig.hub.event(&rig.hub.uid("Greeting", name).await, "NobodyThere").await, &["Warning"]);
    }
    rig.hub.delete("Greeting", "g0").await;
    eventually(async || {
        Some(actors(&rig, "greeter").await).filter(|keys| keys[0].len() == 19).ok_or("g0 has one")
    })
    .await;
    mentions(&rig.sower().read("/metrics").await.unwrap().1, &[r#"actor="greeter""#]);
    rig.stop().await;
    let spans = collector.spans();
    let change = spans
        .iter()
        .find(|span| format!("{span:?}").contains("/g0 was deleted") && span.name == "observe")
        .unwrap();
    assert!(
        spans.iter().any(|span| span.name == "reconcile greeter" && span.parent_span_id == change.span_id)
    );

    let before = rig.hub.writes().into_iter().filter(|request| request.uri.contains("/greetings")).count();
    rig.start(&[]).await;
    for name in &names[1..] {
        rig.passed("greeter", &format!("{}/{name}", rig.ns), "").await;
    }
    assert_eq!(
        rig.hub.writes().into_iter().filter(|request| request.uri.contains("/greetings")).count(),
        before
    );
}

fn backport(below: u64) -> String {
    let spec = json!({"belowMinor": below, "install": {"package": "app"}});
    json!({"apiVersion": "example.com/v1", "kind": "Backport", "metadata": {"name": "old"}, "spec": spec})
        .to_string()
}

#[tokio::test]
async fn an_added_source_installs_is_explained_and_planned_and_loses_nothing_while_unknown() {
    let mut rig = Rig::new(example("backports")).await;
    rig.start(&[]).await;
    rig.add_seed("a", &rig.seeds[0].cluster.kubeconfig(User::Sower)).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.hub.know("example.com/v1", "Backport", false);
    rig.hub.apply(&backport(2)).await;
    rig.hub.ready("Seed", "a").await;
    assert_eq!(rig.hub.ready("Backport", "old").await, "0 of 0 seeds ready");
    let why = async |rig: &Rig| succeeded(rig.cli(&["why", "a", "app"], "").await);
    mentions(&why(&rig).await, &["Backport old", "is not older than 1.2"]);

    let action = async |rig: &Rig, flags: &[&str], file: &str| {
        rig.json(&[&["plan", "-f", "-"], flags].concat(), file).await["installations"][0]["action"].take()
    };
    assert_eq!(action(&rig, &[], &backport(999)).await, "create");
    let typo = backport(999).replace("belowMinor", "belowMinr");
    mentions(&failed(rig.cli(&["plan", "-f", "-"], &typo).await, 1), &["did you mean belowMinor"]);
    rig.hub.apply(&backport(999)).await;
    assert_eq!(rig.hub.ready("Backport", "old").await, "1 of 1 seeds ready");
    let uid = rig.seeds[0].uid("ConfigMap", "app").await;
    mentions(&why(&rig).await, &["Backport old", "is older than 1.999"]);
    assert_eq!(action(&rig, &[], &backport(2)).await, "delete");
    assert_eq!(
        rig.json(&["plan", "--prune", "-f", "-"], "").await["pruned"],
        json!(["Package app", "Backport old"])
    );

    // The hub takes this number, and the program's type does not.
    rig.hub.apply(&backport(1 << 40)).await;
    rig.hub.stalled("Backport", "old", "Undecodable").await;
    rig.hub.says("Seed", "a", "Undecodable", "Backport old").await;
    // Nor does a sower that lacks the source take its wants away.
    let own = std::mem::replace(&mut rig.program, crate::rig::SOWER.into());
    rig.start(&[]).await;
    rig.hub.ready("Seed", "a").await;
    assert_eq!(
        rig.hub.list("Installation").await[0]["spec"]["reasons"],
        json!([{"kind": "Backport", "name": "old"}])
    );
    assert_eq!((rig.seeds[0].uid("ConfigMap", "app").await, rig.seeds[0].deletes()), (uid, vec![]));

    let forget = json!({"spec": {"reasons": []}});
    rig.hub.patch("Installation", &sower::proto::names::installation("a", &rig.ns, "app"), forget).await;
    rig.seeds[0].gone("ConfigMap", "app").await;

    rig.program = own;
    rig.start(&[]).await;
    rig.hub.apply(&backport(999)).await;
    rig.seeds[0].holds("app", "1").await;
    assert_eq!(rig.json(&["status", "--wait"], "").await["addedSources"][0]["name"], "old");
    rig.hub.delete("Backport", "old").await;
    rig.seeds[0].gone("ConfigMap", "app").await;
}

#[tokio::test]
async fn an_added_actor_keeps_what_it_has_made_and_deletes_it_only_after_a_live_read() {
    let mut rig = Rig::new(example("bundles")).await;
    let start = async |rig: &mut Rig, namespace: &str| {
        let mut command = rig.command(&[]);
        command.env("BUNDLE_NAMESPACES", namespace);
        rig.start_with(command).await;
    };
    let (ns, manifests) = (rig.ns.clone(), config_map("app", "1"));
    start(&mut rig, &ns).await;
    rig.package("taken", &config_map("mine", "1")).await;
    for (name, labels) in [
        ("plain", json!({})),
        ("taken", json!({"example.com/bundle": ""})),
        ("app", json!({"example.com/bundle": ""})),
    ] {
        let metadata = json!({"name": name, "labels": labels});
        let bundle = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"manifests": manifests}});
        rig.hub.apply(&bundle.to_string()).await;
    }
    rig.hub.shows("Package", "app", "/spec/source/manifests", &*manifests).await;
    rig.hub.patch("Package", "app", json!({"spec": {"source": {"manifests": ""}}})).await;
    rig.hub.shows("Package", "app", "/spec/source/manifests", &*manifests).await;
    rig.hub.delete("ConfigMap", "taken").await;
    rig.passed("bundle", &format!("{ns}/taken"), "was deleted").await;

    // A namespace that is taken off the list keeps its Packages.
    start(&mut rig, "default").await;
    rig.passed("bundle", &format!("{ns}/app"), "").await;
    let packages = rig.hub.list("Package").await;
    let state = |it: &Value| {
        json!([
            it["metadata"]["name"],
            it["metadata"]["deletionTimestamp"],
            it["spec"]["source"]["manifests"] == *manifests
        ])
    };
    assert_eq!(
        packages.iter().map(state).collect::<Value>(),
        json!([["app", null, true], ["taken", null, false]])
    );
    rig.stop().await;
    rig.hub.delete("ConfigMap", "app").await;
    start(&mut rig, &ns).await;
    rig.hub.gone("Package", "app").await;
}
