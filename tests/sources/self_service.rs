//! The copy of a ModuleSet on its seed, and the catalog beside it.

use serde_json::{Value, json};

use crate::rig::{Kube, Rig, eventually, mentions, succeeded};

async fn catalog_is(seed: &Kube, expected: &[&str]) {
    eventually(async || {
        let names: Vec<_> = seed
            .list("ModuleTemplate")
            .await
            .into_iter()
            .map(|object| object["metadata"]["name"].clone())
            .collect();
        (names == expected).then_some(()).ok_or(names)
    })
    .await;
}

#[tokio::test]
async fn a_module_that_is_switched_on_at_the_seed_installs_and_the_seed_can_widen_nothing() {
    let mut rig = Rig::with_seeds(1).await;
    rig.publish("m", "1.0.0", json!({})).await;
    rig.publish("n", "1.0.0", json!({})).await;
    rig.publish("beta", "1.0.0", json!({"audience": "Beta"})).await;
    rig.publish("agent", "1.0.0", json!({"mandatory": true})).await;
    rig.template(
        "private",
        "1.0.0",
        json!({"install": {"package": "m-1.0.0", "values": {"password": "hunter2"}}}),
    )
    .await;
    let spec = json!({"selfService": true, "modules": [{"name": "m"}]});
    rig.subscribe("a", spec.clone()).await;
    rig.set_shows("a", "Ready: m 1.0.0 Ready").await;
    let seed = &rig.seeds[0];
    catalog_is(seed, &["m-1.0.0", "n-1.0.0", "private-1.0.0"]).await;
    assert!(!seed.get("ModuleTemplate", "private-1.0.0").await.to_string().contains("hunter2"));

    let choice =
        json!({"spec": {"modules": [{"name": "n"}, {"name": "beta"}], "audiences": ["Beta"]}}).to_string();
    succeeded(seed.kubectl(&["patch", "moduleset", "default", "--type=merge", "-p", &choice], "").await);
    rig.set_shows("a", "Error: beta - Error, n 1.0.0 Ready").await;
    mentions(&seed.stalled("ModuleSet", "default", "NotPermitted").await, &["Beta"]);
    seed.shows("ModuleSet", "default", "/spec/audiences", Value::Null).await;
    assert_eq!((seed.find("ConfigMap", "beta").await, seed.find("ConfigMap", "m").await), (None, None));
    assert_eq!(rig.hub.get("ModuleSet", "a").await["spec"]["modules"][0]["name"], "m");

    seed.delete("ModuleSet", "default").await;
    seed.delete("ModuleTemplate", "n-1.0.0").await;
    seed.shows("ModuleSet", "default", "/spec/modules/0/name", "n").await;
    rig.hub.patch("ModuleSet", "a", json!({"spec": {"audiences": ["Beta"]}})).await;
    rig.hub.delete("ModuleTemplate", "private-1.0.0").await;
    catalog_is(seed, &["beta-1.0.0", "m-1.0.0", "n-1.0.0"]).await;
    seed.ready("ModuleSet", "default").await;
    rig.all_ready().await;
    rig.assert_at_rest(&[]).await;

    // A hub that has lost the choice asks the seed before it removes anything.
    rig.stop().await;
    let deletes = rig.seeds[0].deletes();
    succeeded(
        rig.hub
            .kubectl(
                &[
                    "patch",
                    "moduleset",
                    "a",
                    "--subresource=status",
                    "--type=merge",
                    "-p",
                    r#"{"status": null}"#,
                ],
                "",
            )
            .await,
    );
    rig.start(&[]).await;
    rig.set_shows("a", "Ready: beta 1.0.0 Ready, n 1.0.0 Ready").await;
    assert_eq!(rig.seeds[0].deletes(), deletes);

    rig.hub.delete("ModuleSet", "a").await;
    rig.hub.gone("ModuleSet", "a").await;
    rig.seeds[0].gone("ModuleSet", "default").await;
    catalog_is(&rig.seeds[0], &[]).await;
}

#[tokio::test]
async fn a_hub_that_is_its_own_seed_gets_modules_but_no_copy() {
    let rig = Rig::with_seeds(0).await;
    rig.grant(&["hubIsSeed"]).await;
    rig.hub.put("Seed", "self", json!({"hub": true, "namespace": rig.ns})).await;
    rig.publish("m", "1.0.0", json!({})).await;
    rig.subscribe("self", json!({"modules": [{"name": "m"}]})).await;
    rig.set_shows("self", "Ready: m 1.0.0 Ready").await;
    rig.subscribe("self", json!({"selfService": true})).await;
    mentions(&rig.hub.stalled("ModuleSet", "self", "SelfServiceFailed").await, &["is a hub itself"]);
    assert_eq!((rig.hub.list("ModuleTemplate").await.len(), rig.hub.deletes()), (1, vec![]));
}
