//! Extensions come where they are needed, stay while they are in use, and go.

use serde_json::{Value, json};

use crate::rig::{Rig, config_map, eventually, mentions, succeeded, widget, widget_crd, workload};

fn needs(seed: &str, kind: &str, type_: &str) -> Value {
    json!({"seedName": seed, "requires": [{"kind": kind, "type": type_}]})
}

async fn register(rig: &Rig, name: &str, kind: &str, type_: &str) {
    rig.package(name, &config_map(name, "1")).await;
    let spec = json!({"resources": [{"kind": kind, "type": type_}], "install": {"package": name}});
    rig.hub.put("Registration", name, spec).await;
}

#[tokio::test]
async fn an_extension_follows_its_shoot_and_only_the_seeds_concerned_are_woken() {
    let mut rig = Rig::with_seeds(3).await;
    register(&rig, "dns", "DNSRecord", "route53").await;
    rig.hub.ready("Registration", "dns").await;
    rig.hub.put("Shoot", "shop", needs("a", "DNSRecord", "Route53")).await;
    rig.hub.condition("Shoot", "shop", "ExtensionsReady", "").await;
    rig.seeds[0].holds("dns", "1").await;

    rig.hub.put("Shoot", "shop", needs("b", "DNSRecord", "route53")).await;
    rig.extensions_are(&["dns on b"]).await;
    rig.hub.shows("Shoot", "shop", "/status/seedName", "b").await;
    assert_eq!(rig.seeds[0].find("ConfigMap", "dns").await, None);
    let woken: Vec<_> =
        rig.passes("seed").into_iter().filter(|pass| pass.1.contains("Shoot")).map(|it| it.0).collect();
    assert!(woken.contains(&"b".into()) && !woken.contains(&"c".into()), "{woken:?}");

    let (name, before) =
        (rig.installation("b", "dns"), rig.hub.uid("Installation", &rig.installation("b", "dns")).await);
    rig.hub.delete("Installation", &name).await;
    eventually(async || {
        rig.hub
            .find("Installation", &name)
            .await
            .filter(|object| object["metadata"]["uid"] != before)
            .ok_or("not back")
    })
    .await;
    rig.package("dns", &config_map("dns", "2")).await;
    rig.seeds[1].holds("dns", "2").await;
    rig.all_ready().await;
    rig.assert_at_rest(&[]).await;

    rig.hub.delete("Shoot", "shop").await;
    rig.no_installations().await;
}

#[tokio::test]
async fn a_demand_that_nobody_provides_is_its_makers_problem_alone() {
    let rig = Rig::with_seeds(2).await;
    register(&rig, "dns", "DNSRecord", "route53").await;
    let both = json!([{"kind": "Network", "type": "typo"}, {"kind": "DNSRecord", "type": "route53"}]);
    rig.hub.put("Shoot", "shop", json!({"seedName": "a", "requires": both})).await;
    rig.hub.patch("Seed", "b", json!({"spec": {"requires": both}})).await;
    for (kind, name) in [("Shoot", "shop"), ("Seed", "b")] {
        mentions(
            &rig.hub.stalled(kind, name, "NoProvider").await,
            &["no Registration provides Network/typo"],
        );
    }
    rig.extensions_are(&["dns on a", "dns on b"]).await;
    rig.hub.ready("Seed", "a").await;

    rig.hub.put("Shoot", "shop", needs("a", "Network", "typo")).await;
    rig.extensions_are(&["dns on b"]).await;
    rig.hub.put("Registration", "bare", json!({"resources": [{"kind": "Network", "type": "typo"}]})).await;
    rig.hub.ready("Shoot", "shop").await;
    assert!(rig.hub.get("Installation", &rig.installation("a", "bare")).await["spec"]["release"].is_null());
}

#[tokio::test]
async fn an_extension_stays_while_an_object_needs_it_and_names_that_object() {
    let rig = Rig::with_seeds(1).await;
    let (seed, name) = (&rig.seeds[0], rig.installation("a", "widgets"));
    rig.offer_widgets(json!({})).await;
    rig.hub.patch("Seed", "a", json!({"spec": {"requires": [{"kind": "Widget", "type": "small"}]}})).await;
    rig.hub.ready("Installation", &name).await;
    seed.apply(&(widget(&rig.ns, "by-hand") + &widget(&rig.ns, "other-type"))).await;
    rig.hub.put("Registration", "large", json!({"resources": [{"kind": "Widget", "type": "large"}]})).await;
    let by_hand = json!({"metadata": {"finalizers": ["example.com/operator"]}, "spec": {"type": "means something else"}});
    seed.patch("Widget", "by-hand", by_hand).await;
    seed.patch("Widget", "other-type", json!({"spec": {"type": "large"}})).await;
    seed.delete("Widget", "by-hand").await;

    // Neither a selector that stops matching nor the deletion of the Registration ends the hold.
    rig.hub
        .patch("Registration", "widgets", json!({"spec": {"seedSelector": {"matchLabels": {"no": "seed"}}}}))
        .await;
    rig.hub.shows("Installation", &name, "/spec/reasons", json!([])).await;
    rig.hub.delete("Registration", "widgets").await;
    let holder = format!("Widget {}/by-hand needs it", rig.ns);
    rig.hub.waits_for("Registration", "widgets", &holder).await;
    assert_eq!(rig.hub.condition("Installation", &name, "Required", "InUse").await, holder);
    seed.delete("Deployment", "operator").await;
    seed.shows("Deployment", "operator", "/status/readyReplicas", 1).await;
    assert_eq!(seed.deletes(), [""; 0]);

    seed.patch("Widget", "by-hand", json!({"metadata": {"finalizers": null}})).await;
    rig.hub.gone("Registration", "widgets").await;
    assert_eq!(
        (rig.hub.find("Installation", &name).await, seed.find("Deployment", "operator").await),
        (None, None)
    );
}

#[tokio::test]
async fn a_kind_without_an_api_version_is_found_by_its_name_and_a_renamed_extension_lets_go() {
    let mut rig = Rig::with_seeds(1).await;
    rig.offer_widgets(json!({})).await;
    let spec = |name| json!({"resources": [{"kind": "Widget", "type": "Typed"}], "install": {"package": "widgets", "name": name}});
    rig.hub.put("Registration", "widgets", spec("old")).await;
    rig.hub.put("Shoot", "shop", needs("a", "Widget", "typed")).await;
    rig.hub.ready("Shoot", "shop").await;
    rig.seeds[0].apply(&widget(&rig.ns, "w").replace("size: 1", "type: TYPED")).await;
    rig.hub.condition("Installation", &rig.installation("a", "old"), "Required", "InUse").await;
    rig.hub.put("Registration", "widgets", spec("new")).await;
    rig.confirm_move("widgets").await;
    rig.hub.gone("Installation", &rig.installation("a", "old")).await;
    rig.seeds[0].delete("Widget", "w").await;
    rig.hub
        .shows("Installation", &rig.installation("a", "new"), "/status/conditions/5/reason", "Unused")
        .await;

    // What sower last saw must not count once it has been away.
    rig.stop().await;
    rig.seeds[0].apply(&widget(&rig.ns, "w").replace("size: 1", "type: typed")).await;
    rig.hub.delete("Shoot", "shop").await;
    rig.start(&[]).await;
    rig.hub.waits_for("Seed", "a", "/w needs it").await;
    assert!(
        rig.hub.get("Installation", &rig.installation("a", "new")).await["metadata"]["deletionTimestamp"]
            .is_null()
    );
}

#[tokio::test]
async fn the_last_demand_and_its_seed_deleted_while_sower_is_down_both_finish() {
    let mut rig = Rig::with_seeds(2).await;
    rig.offer_widgets(json!({})).await;
    for seed in ["a", "b"] {
        rig.ask_for_widget(seed, seed, 1).await;
        rig.hub.ready("Shoot", seed).await;
    }
    rig.stop().await;
    for (kind, name) in [("Shoot", "a"), ("Seed", "a"), ("Seed", "b"), ("Registration", "widgets")] {
        rig.hub.delete(kind, name).await;
    }
    rig.start(&[]).await;
    rig.hub.gone("Seed", "a").await;
    rig.hub.gone("Shoot", "a").await;
    assert_eq!(rig.seeds[0].find("Deployment", "operator").await, None);

    rig.hub.waits_for("Seed", "b", "/b is still on it").await;
    rig.hub.waits_for("Registration", "widgets", "Seed b").await;
    assert_eq!(rig.seeds[1].deletes(), [""; 0]);
    rig.hub.delete("Shoot", "b").await;
    for (kind, name) in [("Shoot", "b"), ("Seed", "b"), ("Registration", "widgets")] {
        rig.hub.gone(kind, name).await;
    }
}

#[tokio::test]
async fn a_registration_that_is_deleted_as_it_is_planned_never_goes_before_its_installations() {
    let rig = Rig::with_seeds(3).await;
    rig.package("agent", &config_map("agent", "1")).await;
    rig.hub.ready("Package", "agent").await;
    for round in 0..12 {
        let name = format!("r{round}");
        rig.hub
            .put(
                "Registration",
                &name,
                json!({"policy": "Always", "install": {"package": "agent", "name": name}}),
            )
            .await;
        // An API server can overlook a finalizer that is added during a delete, and nothing is planned before it is there.
        let mut reads = 0..10_000;
        while rig.hub.get("Registration", &name).await["metadata"]["finalizers"].is_null() {
            reads.next().expect("it gets no finalizer");
        }
        // Each round meets the plans at another point.
        for _ in 0..round {
            rig.hub.get("Registration", &name).await;
        }
        rig.hub.delete("Registration", &name).await;
        rig.hub.gone("Registration", &name).await;
        assert_eq!(rig.hub.list("Installation").await, [Value::Null; 0]);
    }
}

#[tokio::test]
async fn a_second_primary_is_refused_and_a_secondary_runs_beside_the_first() {
    let rig = Rig::with_seeds(1).await;
    for (name, primary) in [("first", true), ("second", true), ("third", false)] {
        rig.hub
            .put(
                "Registration",
                name,
                json!({"resources": [{"kind": "Network", "type": "calico", "primary": primary}]}),
            )
            .await;
    }
    mentions(
        &rig.hub.stalled("Registration", "second", "PrimaryConflict").await,
        &["first", "Network/calico"],
    );
    rig.hub.put("Shoot", "shop", needs("a", "Network", "calico")).await;
    rig.hub.ready("Shoot", "shop").await;
    rig.extensions_are(&["first on a", "third on a"]).await;
    rig.hub.delete("Registration", "first").await;
    rig.extensions_are(&["second on a", "third on a"]).await;
    rig.hub.gone("Registration", "first").await;
}

#[tokio::test]
async fn exactly_the_shoots_that_depend_on_an_extension_hear_once_of_each_change() {
    let mut rig = Rig::with_seeds(2).await;
    rig.offer_widgets(json!({})).await;
    let mut resources = rig.hub.get("Registration", "widgets").await["spec"]["resources"].take();
    resources
        .as_array_mut()
        .unwrap()
        .extend(["suse", "ubuntu"].map(|type_| json!({"kind": "OperatingSystemConfig", "type": type_})));
    let operator = |image| widget_crd(&rig.ns) + &workload("Deployment", "operator", image);
    let [broken, second, third] = ["operator:broken", "operator:2", "operator:3"].map(operator);
    rig.package("widgets", &broken).await;
    rig.hub.patch("Registration", "widgets", json!({"spec": {"resources": resources}})).await;
    rig.ask_for_widget("widget", "a", 1).await;
    rig.hub.put("Shoot", "suse", needs("a", "OperatingSystemConfig", "SUSE")).await;
    rig.hub.put("Shoot", "ubuntu", needs("a", "OperatingSystemConfig", "ubuntu")).await;
    rig.hub.put("Shoot", "elsewhere", needs("b", "OperatingSystemConfig", "ubuntu")).await;
    rig.hub.put("Shoot", "bystander", json!({"seedName": "a"})).await;

    let events = async |rig: &Rig, seed: &str| {
        rig.hub.count_events("Installation", &rig.installation(seed, "widgets"), "ExtensionUpdated").await
    };
    let (object, mut marks) = (format!("{}/w", rig.tenant("widget")), Vec::new());
    let mut expect = async |rig: &Rig, here: usize, there: usize| {
        for pass in ["arrived", "no more"] {
            for (seed, count) in [("a", here), ("b", there)] {
                eventually(async || {
                    Some(events(rig, seed).await).filter(|found| *found == count).ok_or((pass, seed))
                })
                .await;
            }
            rig.all_ready().await;
        }
        let mark = async || {
            rig.seeds[0].get("Widget", &object).await["metadata"]["annotations"]["sower.dev/extension-hash"]
                .take()
        };
        marks.push(
            eventually(async || {
                Some(mark().await).filter(|now| !marks.contains(now)).ok_or("not annotated anew")
            })
            .await,
        );
    };
    for (shoot, seed) in [("widget", "a"), ("elsewhere", "b")] {
        mentions(
            &rig.hub.condition("Shoot", shoot, "Reconciling", "WaitingForExtension").await,
            &["extension widgets"],
        );
        assert_eq!(events(&rig, seed).await, 0);
    }
    rig.package("widgets", &second).await;
    expect(&rig, 1, 1).await;
    let said = rig
        .hub
        .event(&rig.hub.uid("Installation", &rig.installation("a", "widgets")).await, "ExtensionUpdated")
        .await;
    mentions(&said, &["/suse, ", "/ubuntu, ", "/widget"]);
    assert!(!said.contains("bystander") && !said.contains("more"), "{said}");
    assert_eq!(rig.hub.count_events("Shoot", "widget", "ExtensionUpdated").await, 0);
    // A list, which a hash of values alone would miss.
    rig.hub.patch("Seed", "a", json!({"spec": {"shootsFrom": ["team-b"]}})).await;
    expect(&rig, 2, 1).await;
    rig.hub.patch("Registration", "widgets", json!({"spec": {"policy": "AlwaysExceptNoShoots"}})).await;
    expect(&rig, 3, 2).await;

    rig.assert_at_rest(&[]).await;
    rig.stop().await;
    rig.package("widgets", &third).await;
    rig.start(&[]).await;
    expect(&rig, 4, 3).await;

    // As after a crash between the events and the note of them.
    rig.stop().await;
    let forget = [
        "patch",
        "installation",
        &rig.installation("b", "widgets"),
        "--subresource=status",
        "--type=merge",
        "-p",
    ];
    succeeded(rig.hub.kubectl(&[&forget[..], &[r#"{"status": {"announced": null}}"#]].concat(), "").await);
    rig.start(&[]).await;
    let hash = rig.hub.get("Installation", forget[2]).await["spec"]["extensions"][0]["hash"].take();
    rig.hub.shows("Installation", forget[2], "/status/announced/widgets", hash).await;
    assert_eq!(events(&rig, "b").await, 3);
}
