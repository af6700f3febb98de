//! The objects that Shoots, buckets and entries ask for, and how far a tenant can reach.

use serde_json::{Value, json};

use crate::rig::{Rig, mentions, succeeded, widget_crd};

#[tokio::test]
async fn an_object_follows_its_shoot_is_repaired_and_survives_every_mistake() {
    let mut rig = Rig::with_seeds(1).await;
    let object = format!("{}/w", rig.tenant("shop"));
    rig.offer_widgets(json!({"validate": [{"rule": "spec.size <= 5", "message": "at most five"}]})).await;
    rig.hub.put("Registration", "large", json!({"resources": [{"kind": "Widget", "type": "large"}]})).await;
    rig.ask_for_widget("shop", "a", 1).await;
    rig.hub.condition("Shoot", "shop", "ExtensionsReady", "").await;
    assert_eq!(rig.hub.get("Shoot", "shop").await["status"]["namespace"], rig.tenant("shop"));
    let uid = rig.seeds[0].uid("Widget", &object).await;
    rig.ask_for_widget("shop", "a", 5).await;
    rig.seeds[0].shows("Widget", &object, "/spec/size", 5).await;

    let ask = |kind, type_, spec| json!({"kind": kind, "type": type_, "name": "w", "spec": spec});
    let deep: Value = (0..40).fold(json!(1), |inner, _| json!({"size": 1, "a": inner}));
    for (requires, reason, says) in [
        (vec![ask("Widget", "small", json!({"size": 6}))], "Refused", "at most five"),
        (vec![ask("Widget", "small", json!({}))], "Refused", "at most five"),
        (vec![ask("Widget", "smal", json!({"size": 1}))], "NoProvider", "Widget/smal"),
        (vec![json!({"kind": "Widget", "type": "smal"})], "NoProvider", "Widget/smal"),
        (vec![ask("Widget", "small", json!({"size": 1, "type": "Large"}))], "Refused", "Widget/Large"),
        (vec![ask("Wiget", "small", json!({"size": 1}))], "NoProvider", "Wiget/small"),
        (vec![ask("Widget", "small", json!({"size": 1})); 2], "DuplicateRequirement", "twice"),
        (vec![ask("Widget", "small", deep)], "TooLarge", "32 levels"),
    ] {
        rig.hub.put("Shoot", "shop", json!({"seedName": "a", "requires": requires})).await;
        mentions(&rig.hub.stalled("Shoot", "shop", reason).await, &[says]);
        rig.seeds[0].patch("Widget", &object, json!({"spec": {"size": 0}})).await;
        rig.seeds[0].shows("Widget", &object, "/spec/size", 5).await;
    }
    let unreadable: Value = (0..200).fold(json!(1), |inner, _| json!([inner]));
    rig.hub
        .patch(
            "Shoot",
            "shop",
            json!({"spec": {"requires": [ask("Widget", "small", json!({"a": unreadable}))]}}),
        )
        .await;
    rig.start(&[]).await;
    rig.passed("seed", "a", "").await;
    rig.passed("installation", &rig.installation("a", "widgets"), "").await;
    rig.hub
        .patch("Shoot", "shop", json!({"spec": {"requires": [ask("Widget", "small", json!({"size": 2}))]}}))
        .await;
    rig.seeds[0].shows("Widget", &object, "/spec/size", 2).await;
    assert_eq!((rig.seeds[0].uid("Widget", &object).await, rig.seeds[0].deletes()), (uid, vec![]));

    rig.seeds[0]
        .patch("Widget", &object, json!({"metadata": {"finalizers": ["example.com/operator"]}}))
        .await;
    rig.hub.delete("Shoot", "shop").await;
    rig.hub.waits_for("Shoot", "shop", "example.com/operator").await;
    rig.seeds[0].get("Deployment", "operator").await;
    rig.seeds[0].patch("Widget", &object, json!({"metadata": {"finalizers": null}})).await;
    rig.hub.gone("Shoot", "shop").await;
    rig.no_installations().await;
}

#[tokio::test]
async fn a_retained_object_outlives_its_shoot_holds_its_extension_and_is_taken_up_again() {
    let rig = Rig::with_seeds(1).await;
    let object = format!("{}/w", rig.tenant("shop"));
    rig.offer_widgets(json!({})).await;
    rig.ask_for_widget("shop", "a", 1).await;
    rig.hub.ready("Shoot", "shop").await;
    // It counts though it cannot reach the object.
    rig.offer_widgets(json!({"retain": true, "validate": [{"rule": "spec.size > 1"}]})).await;
    rig.hub.stalled("Shoot", "shop", "Refused").await;
    let uid = rig.seeds[0].uid("Widget", &object).await;
    rig.hub.delete("Shoot", "shop").await;
    rig.hub.gone("Shoot", "shop").await;
    rig.hub.waits_for("Seed", "a", &object).await;

    rig.ask_for_widget("shop", "a", 2).await;
    rig.seeds[0].shows("Widget", &object, "/spec/size", 2).await;
    assert_eq!(rig.seeds[0].uid("Widget", &object).await, uid);
}

#[tokio::test]
async fn after_a_move_the_old_seed_keeps_objects_and_extensions_until_that_is_confirmed() {
    let mut rig = Rig::with_seeds(3).await;
    let object = format!("{}/w", rig.tenant("shop"));
    rig.offer_widgets(json!({})).await;
    for (place, seed) in ["a", "b", "c"].into_iter().enumerate() {
        rig.ask_for_widget("shop", seed, 1).await;
        rig.hub.condition("Shoot", "shop", "ExtensionsReady", "").await;
        rig.seeds[place].get("Widget", &object).await;
    }
    mentions(
        &rig.hub.condition("Shoot", "shop", "Reconciling", "Moving").await,
        &["sower confirm --seed a --uninstall"],
    );
    assert_eq!(rig.hub.get("Shoot", "shop").await["status"]["seedName"], "a");
    mentions(&succeeded(rig.cli(&["confirm", "--seed", "c"], "").await), &["nothing to confirm"]);
    mentions(
        &succeeded(rig.cli(&["confirm", "--seed", "a", "--uninstall", "--dry-run"], "").await),
        &["/shop has left", "dry run"],
    );
    rig.start(&[]).await;
    rig.all_passed().await;
    assert!(rig.seeds.iter().all(|seed| seed.deletes().is_empty()));

    succeeded(rig.cli(&["confirm", "--seed", "a", "--uninstall"], "").await);
    rig.extensions_are(&["widgets on b", "widgets on c"]).await;
    assert_eq!(rig.seeds[0].find("Widget", &object).await, None);

    // A confirmation is for one move: not for the next, after the Shoot has been back.
    rig.stop().await;
    succeeded(rig.cli(&["confirm", "--seed", "b", "--uninstall"], "").await);
    rig.ask_for_widget("shop", "b", 1).await;
    rig.ask_for_widget("shop", "c", 1).await;
    rig.start(&[]).await;
    rig.all_passed().await;
    rig.hub.waits_for("Shoot", "shop", "--seed b").await;
    assert_eq!(rig.seeds[1].deletes(), [""; 0]);
    succeeded(rig.cli(&["confirm", "--seed", "b", "--uninstall"], "").await);
    rig.hub.ready("Shoot", "shop").await;
    rig.extensions_are(&["widgets on c"]).await;
}

#[tokio::test]
async fn a_tenant_reaches_no_other_kind_namespace_or_seed() {
    let rig = Rig::with_seeds(2).await;
    let team = format!("{}-team", rig.ns);
    let shoot = format!("{team}/shop");
    rig.hub.create_namespace(&team).await;
    rig.offer_widgets(json!({})).await;
    let roles = json!({"kind": "ClusterRole", "type": "any", "apiVersion": "rbac.authorization.k8s.io/v1"});
    rig.hub.put("Registration", "roles", json!({"resources": [roles]})).await;
    rig.hub
        .patch("Seed", "a", json!({"spec": {"shootsFrom": [team], "claims": {"secret": "of the seed"}}}))
        .await;

    rig.ask_for_widget(&shoot, "b", 1).await;
    mentions(&rig.hub.stalled("Shoot", &shoot, "NotGranted").await, &["Seed b", "shootsFrom"]);
    let spec = json!({"metadata": {"namespace": "kube-system"}, "text": "${seed.claims.secret}"});
    let requires = json!([
        {"kind": "Widget", "type": "small", "name": "w", "spec": spec},
        {"kind": "ClusterRole", "type": "any", "name": team},
    ]);
    rig.hub.put("Shoot", &shoot, json!({"seedName": "a", "requires": requires})).await;
    mentions(&rig.hub.stalled("Shoot", &shoot, "NotNamespaced").await, &["ClusterRole is cluster-scoped"]);
    let own = rig.hub.get("Shoot", &shoot).await["status"]["namespace"].as_str().unwrap().to_owned();
    rig.seeds[0].shows("Widget", &format!("{own}/w"), "/spec", spec).await;
    assert_eq!(
        (rig.seeds[0].list_everywhere("Widget").await.len(), rig.seeds[0].find("ClusterRole", &team).await),
        (1, None)
    );
    rig.extensions_are(&["roles on a", "widgets on a"]).await;
    rig.hub.ready("Seed", "a").await;

    // The hub drops every field by which a Shoot could name another API or namespace.
    let further =
        json!([{"kind": "Secret", "type": "small", "apiVersion": "v1", "namespace": "kube-system"}]);
    rig.hub.patch("Shoot", &shoot, json!({"spec": {"requires": further}})).await;
    mentions(&rig.hub.stalled("Shoot", &shoot, "NoProvider").await, &["Secret/small"]);
    assert_eq!(
        rig.hub.get("Shoot", &shoot).await["spec"]["requires"],
        json!([{"kind": "Secret", "type": "small"}])
    );

    // Taking the grant away stops changes, and deletes nothing until that is confirmed.
    rig.ask_for_widget(&shoot, "a", 1).await;
    rig.hub.ready("Shoot", &shoot).await;
    rig.hub.patch("Seed", "a", json!({"spec": {"shootsFrom": null}})).await;
    mentions(&rig.hub.stalled("Shoot", &shoot, "NotGranted").await, &["sower confirm --seed a --uninstall"]);
    rig.ask_for_widget(&shoot, "a", 2).await;
    rig.hub.stalled("Shoot", &shoot, "NotGranted").await;
    assert_eq!(rig.seeds[0].get("Widget", &format!("{own}/w")).await["spec"]["size"], 1);
    let named = format!("--consumer shoot/{shoot}");
    mentions(
        &succeeded(rig.cli(&["confirm", "--seed", "a", "--uninstall"], "").await),
        &["no other seed has it", &named],
    );
    succeeded(rig.cli(&["confirm", "--seed", "a", &named.replace(' ', "=")], "").await);
    rig.no_installations().await;
}

#[tokio::test]
async fn an_entry_finds_its_bucket_on_any_seed_and_both_may_be_cluster_scoped() {
    let rig = Rig::with_seeds(2).await;
    let group = format!("{}.example.com", rig.ns);
    let crd = |kind, plural| {
        widget_crd(&rig.ns)
            .replace("Widget", kind)
            .replace("widgets", plural)
            .replace("Namespaced", "Cluster")
    };
    rig.package("backup", &(crd("BackupBucket", "backupbuckets") + &crd("BackupEntry", "backupentries")))
        .await;
    let resources = ["BackupBucket", "BackupEntry"]
        .map(|kind| json!({"kind": kind, "type": "aws", "apiVersion": format!("{group}/v1")}));
    rig.hub
        .put("Registration", "backup", json!({"resources": resources, "install": {"package": "backup"}}))
        .await;
    rig.hub.put("BackupEntry", "shop", json!({"seedName": "b", "bucketName": "backups"})).await;
    mentions(&rig.hub.stalled("BackupEntry", "shop", "BucketMissing").await, &["no BackupBucket backups"]);

    rig.hub
        .put("BackupBucket", "backups", json!({"seedName": "a", "type": "AWS", "spec": {"region": "eu"}}))
        .await;
    rig.hub
        .patch("Seed", "b", json!({"spec": {"shootsRequire": [{"kind": "BackupEntry", "type": "aws"}]}}))
        .await;
    rig.hub.put("Shoot", "shop", json!({"seedName": "b"})).await;
    rig.all_ready().await;
    let specs = async |seed: usize, plural: &str| {
        succeeded(
            rig.seeds[seed]
                .kubectl(&["get", &format!("{plural}.{group}"), "-o=jsonpath={.items[*].spec}"], "")
                .await,
        )
    };
    assert_eq!(specs(0, "backupbuckets").await, r#"{"region":"eu"}"#);
    assert_eq!(specs(1, "backupentries").await, r#"{"bucketName":"backups"}"#);

    rig.hub
        .put(
            "Shoot",
            "greedy",
            json!({"seedName": "b", "requires": [{"kind": "BackupBucket", "type": "aws"}]}),
        )
        .await;
    mentions(&rig.hub.stalled("Shoot", "greedy", "Refused").await, &["a Shoot cannot ask for that"]);
    rig.hub.put("BackupEntry", "default/stranger", json!({"seedName": "a", "bucketName": "backups"})).await;
    rig.hub.delete("BackupBucket", "backups").await;
    mentions(&rig.hub.condition("BackupBucket", "backups", "Reconciling", "InUse").await, &["BackupEntry"]);
    assert_eq!(rig.seeds[0].deletes(), [""; 0]);
    rig.hub.delete("BackupEntry", "shop").await;
    rig.hub.gone("BackupBucket", "backups").await;
    rig.extensions_are(&["backup on b"]).await;
    assert_eq!(specs(1, "backupentries").await, "");
}

#[tokio::test]
async fn an_object_is_not_traded_for_one_of_another_api_and_a_secondary_alone_makes_none() {
    let rig = Rig::with_seeds(2).await;
    rig.offer_widgets(json!({})).await;
    rig.hub.label("Seed", "a", json!({"widgets": "yes"})).await;
    rig.hub
        .patch(
            "Registration",
            "widgets",
            json!({"spec": {"seedSelector": {"matchLabels": {"widgets": "yes"}}}}),
        )
        .await;
    rig.hub
        .put(
            "Registration",
            "beside",
            json!({"resources": [{"kind": "Widget", "type": "small", "primary": false}]}),
        )
        .await;
    for seed in ["a", "b"] {
        rig.ask_for_widget(seed, seed, 1).await;
    }
    rig.hub.ready("Shoot", "a").await;
    mentions(
        &rig.hub.stalled("Shoot", "b", "NoProvider").await,
        &["widgets provides Widget/small, but not on Seed b"],
    );

    let group = format!("other{}", rig.ns);
    rig.package("other", &widget_crd(&group)).await;
    let resource =
        json!({"kind": "Widget", "type": "small", "apiVersion": format!("{group}.example.com/v1")});
    rig.hub
        .put("Registration", "younger", json!({"resources": [resource], "install": {"package": "other"}}))
        .await;
    rig.hub.delete("Registration", "widgets").await;
    mentions(&rig.hub.stalled("Shoot", "a", "ApiChanged").await, &[&group, "stays"]);
    rig.hub.ready("Installation", &rig.installation("a", "other")).await;
    rig.hub.waits_for("Registration", "widgets", "/w needs it").await;
    assert_eq!(rig.seeds[0].deletes(), [""; 0]);
}
