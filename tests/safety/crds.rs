//! No change to a CRD drops what is stored.

use serde_json::{Value, json};

use crate::rig::{Rig, edited, eventually, mentions, widget, widget_crd};

fn crd(ns: &str, fields: &[&str], annotations: &Value) -> String {
    let fields: serde_json::Map<_, _> =
        fields.iter().map(|field| ((*field).to_owned(), json!({"type": "integer"}))).collect();
    edited(&widget_crd(ns), |object| {
        object["metadata"]["annotations"] = annotations.clone();
        object["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
            json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
    })
}

#[tokio::test]
async fn a_field_outlives_going_back_and_going_on_until_the_manifest_asks_to_drop_it() {
    let mut rig = Rig::with_seeds(1).await;
    let (name, none) = (format!("widgets.{}.example.com", rig.ns), json!({}));
    let publish = async |rig: &Rig, fields: &[&str], annotations: &Value| {
        rig.package_from("app", &rig.chart(&[("crds/crd.yaml", &crd(&rig.ns, fields, annotations))]), &[])
            .await;
        rig.install(&["app"]).await;
        let spec = rig.seeds[0].get("CustomResourceDefinition", &name).await["spec"].take();
        let fields = spec.pointer("/versions/0/schema/openAPIV3Schema/properties/spec/properties").unwrap();
        fields.as_object().unwrap().keys().cloned().collect::<Vec<_>>()
    };
    assert_eq!(publish(&rig, &["color", "size"], &none).await, ["color", "size"]);
    rig.seeds[0].apply(&edited(&widget(&rig.ns, "mine"), |object| object["spec"]["color"] = 7.into())).await;

    assert_eq!(publish(&rig, &["size"], &none).await, ["color", "size"]);
    let installation = rig.hub.uid("Installation", &rig.installation("a", "app")).await;
    mentions(&rig.hub.event(&installation, "Kept").await, &["v1.spec.color"]);
    assert_eq!(publish(&rig, &["size", "weight"], &none).await, ["color", "size", "weight"]);
    rig.seeds[0].patch("Widget", "mine", json!({"spec": {"size": 2}})).await;
    assert_eq!(rig.seeds[0].get("Widget", "mine").await["spec"], json!({"color": 7, "size": 2}));
    rig.assert_at_rest(&[]).await;

    assert_eq!(publish(&rig, &["size"], &json!({"sower.dev/drop-fields": "true"})).await, ["size"]);
}

#[tokio::test]
async fn going_back_leaves_a_newer_version_that_objects_are_stored_in() {
    let rig = Rig::with_seeds(1).await;
    let (name, first) = (format!("widgets.{}.example.com", rig.ns), widget_crd(&rig.ns));
    let second = edited(&first, |object| {
        let versions = object["spec"]["versions"].as_array_mut().unwrap();
        let same = versions[0].clone();
        versions.push_mut(same)["name"] = "v2".into();
        versions[0]["storage"] = false.into();
    });
    rig.package("app", &second).await;
    rig.install(&["app"]).await;
    let before = rig.seeds[0].get("CustomResourceDefinition", &name).await["spec"].take();
    rig.package("app", &first).await;
    rig.settled().await;
    eventually(async || {
        Some(rig.seeds[0].get("CustomResourceDefinition", &name).await)
            .filter(|crd| crd["spec"] == before)
            .ok_or("it has changed")
    })
    .await;
}
