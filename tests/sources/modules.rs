//! Modules by channel: versions, default resources, removal and purge.

use serde_json::json;

use crate::rig::{Rig, config_map, eventually, mentions, succeeded, widget, widget_crd};

#[tokio::test]
async fn a_module_follows_its_channel_upwards_in_place_and_never_down() {
    let mut rig = Rig::with_seeds(2).await;
    rig.publish("m", "1.9.0", json!({})).await;
    rig.publish("m", "1.10.0", json!({"channels": ["fast"]})).await;
    for seed in ["a", "b"] {
        rig.subscribe(seed, json!({"modules": [{"name": "m"}]})).await;
        rig.set_shows(seed, "Ready: m 1.9.0 Ready").await;
    }
    let uid = rig.seeds[0].uid("ConfigMap", "m").await;
    rig.subscribe("a", json!({"channel": "fast", "modules": [{"name": "m"}]})).await;
    assert_eq!(rig.set_shows("a", "Ready: m 1.10.0 Ready").await["activeChannel"], "fast");
    assert_eq!(rig.seeds[0].uid("ConfigMap", "m").await, uid);

    let before = rig.seeds[0].writes().len();
    rig.subscribe("a", json!({"modules": [{"name": "m"}]})).await;
    let module = rig.set_shows("a", "Warning: m 1.10.0 Warning").await["modules"][0].take();
    mentions(&module.to_string(), &["channel regular has 1.9.0", "never downgraded", r#""channel":"fast""#]);
    rig.hub.stalled("Seed", "a", "DowngradeRefused").await;
    rig.assert_at_rest(&[]).await;
    assert!(rig.seeds[0].writes()[before..].iter().all(|write| write.uri.contains("/events")));

    // The seed itself remembers the version while sower has let go of the module.
    rig.subscribe("a", json!({"modules": [{"name": "m", "managed": false}]})).await;
    rig.set_shows("a", "Ready: m - Unmanaged").await;
    assert_eq!(rig.hub.find("Installation", &rig.installation("a", "m")).await, None);
    rig.subscribe("a", json!({"modules": [{"name": "m"}]})).await;
    rig.set_shows("a", "Warning: m 1.10.0 Warning").await;
    rig.seeds[0].holds("m", "1.10.0").await;

    rig.subscribe("b", json!({"modules": [{"name": "m", "version": "1.9.0"}]})).await;
    rig.publish("m", "2.0.0", json!({})).await;
    rig.set_shows("a", "Ready: m 2.0.0 Ready").await;
    rig.set_shows("b", "Ready: m 1.9.0 Ready").await;
    assert_eq!((rig.seeds[0].uid("ConfigMap", "m").await, rig.seeds[0].deletes()), (uid, vec![]));
}

#[tokio::test]
async fn a_template_wakes_only_the_sets_that_ask_for_it_and_a_status_wakes_none() {
    let rig = Rig::with_seeds(2).await;
    rig.publish("n", "1.0.0", json!({})).await;
    rig.package("m-1.0.0", &config_map("m", "1.0.0")).await;
    rig.subscribe("a", json!({"modules": [{"name": "m"}]})).await;
    rig.subscribe("b", json!({"modules": [{"name": "n"}]})).await;
    rig.set_shows("a", "Warning: m - Warning").await;
    rig.set_shows("b", "Ready: n 1.0.0 Ready").await;
    let woken = |cause: &str| {
        let passes = ["seed", "moduleset"].into_iter().flat_map(|actor| rig.passes(actor));
        passes.filter(|pass| pass.1.contains(cause)).map(|it| it.0).collect::<Vec<_>>()
    };
    let by_sets = woken("ModuleSet b changed").len();
    let status = [
        "patch",
        "moduleset",
        "b",
        "--subresource=status",
        "--type=merge",
        "-p",
        r#"{"status": {"activeChannel": "x"}}"#,
    ];
    succeeded(rig.hub.kubectl(&status, "").await);

    rig.template("m", "1.0.0", json!({})).await;
    rig.set_shows("a", "Ready: m 1.0.0 Ready").await;
    rig.hub.delete("ModuleTemplate", "m-1.0.0").await;
    rig.set_shows("a", "Warning: m 1.0.0 Warning").await;
    rig.hub.waits_for("ModuleTemplate", "m-1.0.0", "Seed a").await;
    rig.subscribe("a", json!({})).await;
    rig.hub.gone("ModuleTemplate", "m-1.0.0").await;
    let by_template = woken("ModuleTemplate m-1.0.0");
    assert!(!by_template.is_empty() && by_template.iter().all(|key| key == "a"), "{by_template:?}");
    assert_eq!(woken("ModuleSet b changed").len(), by_sets);
}

#[tokio::test]
async fn a_default_resource_is_made_once_gives_its_state_and_goes_after_users_own() {
    let rig = Rig::with_seeds(1).await;
    let seed = &rig.seeds[0];
    rig.publish_widgets("1.0.0", 1).await;
    rig.subscribe("a", json!({"modules": [{"name": "widgets"}]})).await;
    rig.set_shows("a", "Ready: widgets 1.0.0 Ready").await;
    for (state, shown) in
        [("Processing", "Processing"), ("Error", "Error"), ("Odd", "Warning"), ("Ready", "Ready")]
    {
        seed.patch("Widget", "default", json!({"spec": {"size": 7}, "status": {"state": state}})).await;
        rig.set_shows("a", &format!("{shown}: widgets 1.0.0 {shown}")).await;
    }
    rig.publish_widgets("1.1.0", 2).await;
    rig.set_shows("a", "Ready: widgets 1.1.0 Ready").await;
    let default = seed.get("Widget", "default").await;
    assert_eq!(default["spec"]["size"], 7);

    seed.apply(&(widget(&rig.ns, "mine") + &widget(&rig.ns, "child"))).await;
    let owner = json!({"apiVersion": default["apiVersion"], "kind": "Widget", "name": "default", "uid": default["metadata"]["uid"]});
    seed.patch("Widget", "child", json!({"metadata": {"ownerReferences": [owner]}})).await;
    rig.subscribe("a", json!({})).await;
    rig.hub.waits_for("ModuleSet", "a", &format!("Widget {}/mine", rig.ns)).await;
    rig.set_shows("a", "Processing: widgets 1.1.0 Deleting").await;
    assert_eq!(seed.deletes(), [""; 0]);

    seed.delete("Widget", "mine").await;
    // The garbage collector learns of new kinds only twice a minute.
    seed.gone("Widget", "default").await;
    seed.get("Deployment", "operator").await;
    seed.delete("Widget", "child").await;
    rig.set_shows("a", "Ready: ").await;
    assert_eq!(seed.find("Deployment", "operator").await, None);
}

#[tokio::test]
async fn a_default_resource_that_is_ignored_deleted_or_someone_elses_is_left_so() {
    let rig = Rig::with_seeds(3).await;
    rig.publish_widgets("1.0.0", 1).await;
    let (ignoring, creating) = (
        json!({"modules": [{"name": "widgets", "customResourcePolicy": "Ignore"}]}),
        json!({"modules": [{"name": "widgets"}]}),
    );
    for (seed, spec) in [("a", &ignoring), ("b", &creating), ("c", &creating)] {
        rig.subscribe(seed, spec.clone()).await;
        rig.set_shows(seed, "Ready: widgets 1.0.0 Ready").await;
    }
    assert_eq!(rig.seeds[0].find("Widget", "default").await, None);
    rig.seeds[0].apply(&widget(&rig.ns, "default").replace("size: 1", "size: 9")).await;
    rig.subscribe("a", creating).await;
    rig.set_shows("a", "Ready: widgets 1.0.0 Ready").await;
    rig.subscribe("b", ignoring).await;
    rig.set_shows("b", "Ready: widgets 1.0.0 Ready").await;
    rig.seeds[2].delete("Widget", "default").await;
    mentions(&rig.set_shows("c", "Warning: widgets 1.0.0 Warning").await.to_string(), &["made only once"]);

    for seed in ["a", "b", "c"] {
        rig.hub.delete("ModuleSet", seed).await;
    }
    rig.hub.gone("ModuleSet", "c").await;
    for (place, seed, size) in [(0, "a", 9), (1, "b", 1)] {
        rig.hub.waits_for("ModuleSet", seed, "/default needs it").await;
        rig.hub.condition("Installation", &rig.installation(seed, "widgets"), "Required", "InUse").await;
        assert_eq!(rig.seeds[place].get("Widget", "default").await["spec"]["size"], size);
    }
}

#[tokio::test]
async fn a_mandatory_module_goes_to_every_seed_with_a_set_and_its_template_goes_last() {
    let rig = Rig::with_seeds(3).await;
    for seed in ["a", "b"] {
        rig.subscribe(seed, json!({"channel": "other"})).await;
    }
    rig.publish("agent", "1.0.0", json!({"mandatory": true, "audience": "Internal"})).await;
    for seed in &rig.seeds[..2] {
        seed.holds("agent", "1.0.0").await;
    }
    rig.hub.put("ModuleSet", "second", json!({"seedName": "a"})).await;
    mentions(&rig.hub.stalled("ModuleSet", "second", "SeedTaken").await, &["ModuleSet a"]);
    rig.hub.delete("ModuleSet", "b").await;
    rig.hub.gone("ModuleSet", "b").await;
    assert_eq!(
        (rig.seeds[1].find("ConfigMap", "agent").await, rig.seeds[2].find("ConfigMap", "agent").await),
        (None, None)
    );

    rig.seeds[0].patch("ConfigMap", "agent", json!({"metadata": {"finalizers": ["example.com/slow"]}})).await;
    rig.hub.delete("ModuleTemplate", "agent-1.0.0").await;
    rig.hub.waits_for("ModuleTemplate", "agent-1.0.0", "Seed a").await;
    rig.hub.waits_for("ModuleSet", "a", "example.com/slow").await;
    rig.seeds[0].patch("ConfigMap", "agent", json!({"metadata": {"finalizers": null}})).await;
    rig.hub.gone("ModuleTemplate", "agent-1.0.0").await;
    assert_eq!(rig.seeds[0].find("ConfigMap", "agent").await, None);
}

#[tokio::test]
async fn a_blocked_deletion_ends_by_purge_which_touches_only_the_modules_own_kinds() {
    let rig = Rig::with_seeds(2).await;
    let (held, vendor) =
        (json!({"metadata": {"finalizers": ["example.com/operator"]}}), format!("vendor{}", rig.ns));
    rig.publish_widgets("1.0.0", 1).await;
    succeeded(rig.seeds[0].kubectl(&["apply", "-f", "-"], &widget_crd(&vendor)).await);
    let skip = [format!("Widget.{}.example.com", rig.ns)];
    for (place, seed, skip) in [(0, "a", &skip[..0]), (1, "b", &skip)] {
        rig.subscribe(
            seed,
            json!({"modules": [{"name": "widgets"}], "purge": {"after": "3s", "skip": skip}}),
        )
        .await;
        rig.set_shows(seed, "Ready: widgets 1.0.0 Ready").await;
        rig.seeds[place].apply(&widget(&rig.ns, "mine")).await;
        for name in ["default", "mine"] {
            rig.seeds[place].patch("Widget", name, held.clone()).await;
        }
    }
    let theirs =
        widget(&vendor, "theirs").replace("name: theirs", "name: theirs, finalizers: [example.com/vendor]");
    succeeded(rig.seeds[0].kubectl(&["apply", "-f", "-"], &theirs).await);
    succeeded(rig.seeds[0].kubectl(&["delete", "--wait=false", "-f", "-"], &theirs).await);

    let (uid, began) = (rig.hub.uid("ModuleSet", "a").await, jiff::Timestamp::now().as_second());
    for seed in ["a", "b"] {
        rig.hub.delete("ModuleSet", seed).await;
    }
    rig.hub.gone("ModuleSet", "a").await;
    assert!(jiff::Timestamp::now().as_second() >= began + 3);
    mentions(&rig.hub.event(&uid, "Purged").await, &["stripped example.com/operator from Widget"]);
    let left: Vec<_> = rig.seeds[0]
        .list("Widget")
        .await
        .into_iter()
        .map(|object| json!([object["metadata"]["name"], object["metadata"]["finalizers"]]))
        .collect();
    assert_eq!(left, [json!(["mine", null])]);
    mentions(
        &succeeded(rig.seeds[0].kubectl(&["get", "-o=json", "-f", "-"], &theirs).await),
        &["example.com/vendor"],
    );

    rig.hub.waits_for("ModuleSet", "b", "waits for its finalizers: example.com/operator").await;
    rig.seeds[1].patch("Widget", "default", json!({"metadata": {"finalizers": null}})).await;
    rig.hub.gone("ModuleSet", "b").await;
    assert_eq!(
        rig.seeds[1].get("Widget", "mine").await["metadata"]["finalizers"],
        held["metadata"]["finalizers"]
    );
}

#[tokio::test]
async fn what_a_set_lets_go_of_as_it_is_deleted_stays() {
    let mut rig = Rig::with_seeds(1).await;
    rig.publish("m", "1.0.0", json!({})).await;
    rig.publish_widgets("1.0.0", 1).await;
    rig.subscribe("a", json!({"modules": [{"name": "m"}, {"name": "widgets"}]})).await;
    rig.set_shows("a", "Ready: m 1.0.0 Ready, widgets 1.0.0 Ready").await;
    rig.stop().await;
    let modules =
        json!([{"name": "m", "managed": false}, {"name": "widgets", "customResourcePolicy": "Ignore"}]);
    rig.subscribe("a", json!({"modules": modules})).await;
    rig.hub.delete("ModuleSet", "a").await;
    rig.start(&[]).await;
    eventually(async || {
        Some(rig.hub.list("Installation").await).filter(|all| all.len() == 1).ok_or("more are left")
    })
    .await;
    rig.hub.waits_for("ModuleSet", "a", "/default needs it").await;
    rig.seeds[0].get("ConfigMap", "m").await;

    // Nothing is left that would keep a later install from making it.
    rig.seeds[0].delete("Widget", "default").await;
    rig.hub.gone("ModuleSet", "a").await;
    rig.subscribe("a", json!({"modules": [{"name": "widgets"}]})).await;
    rig.seeds[0].shows("Widget", "default", "/spec/size", 1).await;
}

#[tokio::test]
async fn a_version_that_never_arrived_can_be_withdrawn_and_a_bad_module_holds_up_no_other() {
    let rig = Rig::with_seeds(1).await;
    rig.publish("m", "1.0.0", json!({})).await;
    rig.chart_package("m-2.0.0", "{{ fail `no` }}").await;
    rig.template("m", "2.0.0", json!({})).await;
    rig.subscribe("a", json!({"modules": [{"name": "m"}, {"name": "typo"}]})).await;
    rig.set_shows("a", "Error: m 2.0.0 Error, typo - Warning").await;
    rig.hub.delete("ModuleTemplate", "m-2.0.0").await;
    rig.set_shows("a", "Warning: m 1.0.0 Ready, typo - Warning").await;
    rig.hub.gone("ModuleTemplate", "m-2.0.0").await;

    let name = rig.installation("a", "m");
    let uid = rig.hub.uid("Installation", &name).await;
    rig.hub.delete("Installation", &name).await;
    eventually(async || {
        rig.hub
            .find("Installation", &name)
            .await
            .filter(|object| object["metadata"]["uid"] != uid)
            .ok_or("not back")
    })
    .await;
}

#[tokio::test]
async fn a_module_that_others_depend_on_is_not_purged_and_two_that_share_a_kind_both_go() {
    let rig = Rig::with_seeds(2).await;
    rig.publish_widgets("1.0.0", 1).await;
    rig.package("twin-1.0.0", &widget_crd(&rig.ns)).await;
    rig.template(
        "twin",
        "1.0.0",
        json!({"defaultResource": {"apiVersion": format!("{}.example.com/v1", rig.ns), "kind": "Widget"}}),
    )
    .await;
    rig.package_with("app", &config_map("app", "1"), json!({"dependsOn": ["widgets"]})).await;
    rig.hub.label("Seed", "a", json!({"app": "yes"})).await;
    rig.configure(
        json!({"seedSelector": {"matchLabels": {"app": "yes"}}, "components": [{"package": "app"}]}),
    )
    .await;
    rig.subscribe("a", json!({"modules": [{"name": "widgets"}], "purge": {"after": "0s"}})).await;
    rig.subscribe("b", json!({"modules": [{"name": "widgets"}, {"name": "twin"}]})).await;
    rig.set_shows("a", "Ready: widgets 1.0.0 Ready").await;
    rig.set_shows("b", "Ready: twin 1.0.0 Ready, widgets 1.0.0 Ready").await;
    rig.seeds[0].holds("app", "1").await;
    for seed in ["a", "b"] {
        rig.hub.delete("ModuleSet", seed).await;
    }
    rig.hub.gone("ModuleSet", "b").await;
    rig.hub.waits_for("ModuleSet", "a", "until app is gone").await;

    rig.seeds[0]
        .apply(&widget(&rig.ns, "w").replace("name: w", "name: w, finalizers: [example.com/cleanup]"))
        .await;
    rig.seeds[0].delete("Widget", "w").await;
    rig.hub.waits_for("ModuleSet", "a", "/w needs it").await;
    assert_eq!(rig.hub.count_events("ModuleSet", "a", "Purged").await, 0);
    rig.want(&[]).await;
    rig.hub.gone("ModuleSet", "a").await;
}
