//! Changes that an API server, or another controller, does not simply accept.

use serde_json::{Value, json};

use crate::rig::{Rig, config_map, eventually, mentions, succeeded, widget, widget_crd, workload};

const IMAGE: &str = "/spec/template/spec/containers/0/image";

fn edited(manifest: &str, edit: impl FnOnce(&mut Value)) -> String {
    let mut object = json!(sower_deliver::yaml::objects(manifest).unwrap()[0]);
    edit(&mut object);
    format!("---\n{object}\n")
}

#[tokio::test]
async fn an_immutable_field_is_a_clear_error_and_only_jobs_and_those_that_ask_are_made_anew() {
    let rig = Rig::with_seeds(1).await;
    let (seed, name) = (&rig.seeds[0], rig.installation("a", "app"));
    let web = |tier: &str, annotations: Value, port: i32| {
        edited(&workload("Deployment", "web", "web:1"), |object| {
            object["metadata"]["annotations"] = annotations;
            object["spec"]["selector"]["matchLabels"]["tier"] = tier.into();
            object["spec"]["template"]["metadata"]["labels"]["tier"] = tier.into();
            object["spec"]["template"]["spec"]["containers"][0]["ports"] = json!([{"containerPort": port}]);
        })
    };
    let claim = |class: &str| {
        let spec = json!({"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        format!(
            "---\n{}\n",
            json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec})
        )
    };
    let (job, asks) = (|image| workload("Job", "once", image), || json!({"sower.dev/recreate": "true"}));
    let stalls = async |manifests: String, reason: &str, about: &str| {
        rig.package("app", &manifests).await;
        eventually(async || {
            Some(rig.hub.stalled("Installation", &name, reason).await)
                .filter(|message| message.contains(about))
                .ok_or(about)
        })
        .await
    };
    rig.package("app", &(web("1", json!({}), 80) + &claim("slow") + &job("job:1"))).await;
    rig.want(&["app"]).await;
    rig.hub.condition("Installation", &name, "Applied", "").await;

    stalls(
        web("1", json!({}), 80) + &claim("fast") + &job("job:1"),
        "ImmutableField",
        "PersistentVolumeClaim",
    )
    .await;
    let message =
        stalls(web("2", json!({}), 80) + &claim("slow") + &job("job:1"), "ImmutableField", "Deployment")
            .await;
    mentions(&message, &["spec.selector", "sower.dev/recreate"]);
    stalls(web("2", asks(), 99_999) + &claim("slow") + &job("job:1"), "Rejected", "containerPort").await;
    assert_eq!(seed.deletes(), [""; 0]);

    rig.package("app", &(web("2", asks(), 80) + &claim("slow") + &job("job:2"))).await;
    seed.shows("Deployment", "web", "/spec/selector/matchLabels/tier", "2").await;
    seed.shows("Job", "once", IMAGE, "job:2").await;
    assert_eq!(seed.deletes().len(), 2);
}

#[tokio::test]
async fn replicas_that_were_scaled_stay_through_repair_and_upgrade() {
    let mut rig = Rig::with_seeds(1).await;
    let web =
        |image| edited(&workload("Deployment", "web", image), |object| object["spec"]["replicas"] = 2.into());
    rig.package("app", &web("web:1")).await;
    rig.install(&["app"]).await;
    let seed = &rig.seeds[0];
    seed.patch("Deployment", "web", json!({"spec": {"replicas": 3}})).await;
    seed.shows("Deployment", "web", "/spec/replicas", 2).await;

    succeeded(seed.kubectl(&["scale", "deployment/web", "--replicas=5"], "").await);
    succeeded(seed.kubectl(&["set", "image", "deployment/web", "main=evil"], "").await);
    seed.shows("Deployment", "web", IMAGE, "web:1").await;
    rig.package("app", &web("web:2")).await;
    seed.shows("Deployment", "web", IMAGE, "web:2").await;
    assert_eq!(seed.get("Deployment", "web").await["spec"]["replicas"], 5);

    succeeded(seed.kubectl(&["scale", "deployment/web", "--replicas=7"], "").await);
    seed.shows("Deployment", "web", "/status/replicas", 7).await;
    rig.all_passed().await;
    rig.stop().await;
    let before = seed.writes();
    rig.start(&[]).await;
    rig.all_passed().await;
    assert_eq!(rig.seeds[0].writes(), before);
}

#[tokio::test]
async fn an_ignored_field_is_set_once_and_then_left_to_others() {
    let rig = Rig::with_seeds(1).await;
    let (ns, seed) = (&rig.ns, &rig.seeds[0]);
    let publish = async |version: &str| {
        let map = edited(&config_map("app", version), |object| object["data"]["theirs"] = version.into());
        // The controller manager fills the rules of this role in, with no `ignore` needed.
        let role = format!(
            "---\n{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: {ns}, labels: {{v: '{version}'}}}}, rules: [],
              aggregationRule: {{clusterRoleSelectors: [{{matchLabels: {{rbac.authorization.k8s.io/aggregate-to-view: 'true'}}}}]}}}}"
        );
        rig.package_with(
            "app",
            &(map + &role),
            json!({"ignore": [{"kind": "ConfigMap", "name": "app", "paths": ["/data/theirs"]}]}),
        )
        .await;
    };
    publish("1").await;
    rig.install(&["app"]).await;
    assert_eq!(seed.get("ConfigMap", "app").await["data"]["theirs"], "1");
    let rules = eventually(async || {
        Some(seed.get("ClusterRole", ns).await["rules"].take())
            .filter(|rules| rules[0].is_object())
            .ok_or("no rules")
    })
    .await;

    let earlier = seed.writes().len();
    seed.patch("ConfigMap", "app", json!({"data": {"theirs": "x"}})).await;
    seed.patch("ConfigMap", "app", json!({"data": {"key": "drift"}})).await;
    seed.shows("ConfigMap", "app", "/data", json!({"key": "1", "theirs": "x"})).await;
    assert_eq!(seed.writes().len(), earlier + 1);
    publish("2").await;
    rig.settled().await;
    assert_eq!(seed.get("ConfigMap", "app").await["data"], json!({"key": "2", "theirs": "x"}));
    assert_eq!(seed.get("ClusterRole", ns).await["rules"], rules);
}

#[tokio::test]
async fn a_controller_that_keeps_changing_a_field_is_named_and_backed_off_from() {
    let rig = Rig::with_seeds(1).await;
    let (seed, name) = (&rig.seeds[0], rig.installation("a", "app"));
    rig.package("app", &config_map("app", "ours")).await;
    rig.install(&["app"]).await;
    let earlier = seed.writes().len();
    let patch = [
        "patch",
        "configmap",
        "app",
        "--field-manager=rival-operator",
        "-p",
        r#"{"data": {"key": "theirs"}}"#,
    ];
    let rival = async {
        loop {
            succeeded(seed.kubectl(&patch, "").await);
        }
    };
    let message = tokio::select! {
        message = rig.hub.stalled("Installation", &name, "Contested") => message,
        () = rival => unreachable!(),
    };
    mentions(&message, &["rival-operator keeps changing ConfigMap", "ignore"]);
    assert!(seed.writes().len() - earlier < 15);
    seed.holds("app", "ours").await;
}

#[tokio::test]
async fn a_workload_rolls_when_what_it_mounts_changes_and_not_before() {
    let rig = Rig::with_seeds(1).await;
    let seed = &rig.seeds[0];
    let web = edited(&workload("Deployment", "web", "web:1"), |object| {
        object["spec"]["template"]["spec"]["volumes"] = json!([{"name": "v", "configMap": {"name": "used"}}]);
        object["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
            json!([{"secretRef": {"name": "s"}}]);
    });
    let hash_after = async |used: &str, unused: &str, secret: &str| {
        let used = edited(&config_map("used", used), |object| {
            object["metadata"]["labels"] = json!({"noise": unused});
        });
        let secret = format!(
            "---\n{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, stringData: {{key: '{secret}'}}}}\n"
        );
        rig.package("app", &[web.clone(), used, config_map("unused", unused), secret].concat()).await;
        rig.install(&["app"]).await;
        seed.get("Deployment", "web").await["spec"]["template"]["metadata"]["annotations"].take()
    };
    assert_eq!(
        (hash_after("1", "1", "1").await, hash_after("1", "2", "1").await),
        (Value::Null, Value::Null)
    );
    let first = hash_after("2", "2", "1").await;
    assert!(first["sower.dev/config-hash"].is_string());
    assert_eq!(hash_after("2", "3", "1").await, first);
    assert_ne!(hash_after("2", "3", "2").await, first);
}

#[tokio::test]
async fn a_version_that_is_no_longer_served_blocks_neither_an_upgrade_nor_a_prune() {
    let rig = Rig::with_seeds(1).await;
    let (ns, seed) = (&rig.ns, &rig.seeds[0]);
    let serving = |old: bool| {
        edited(&widget_crd(ns), |crd| {
            let mut beta = crd["spec"]["versions"][0].clone();
            (beta["name"], beta["served"], beta["storage"]) = ("v1beta1".into(), old.into(), false.into());
            crd["spec"]["versions"].as_array_mut().unwrap().push(beta);
        })
    };
    seed.apply(&serving(true)).await;
    rig.package("app", &(widget(ns, "stays") + &widget(ns, "goes")).replace("/v1,", "/v1beta1,")).await;
    rig.install(&["app"]).await;
    let uid = seed.uid("Widget", "stays").await;

    seed.apply(&serving(false)).await;
    let old = format!("/apis/{ns}.example.com/v1beta1/widgets");
    eventually(async || {
        (!seed.kubectl(&["get", "--raw", &old], "").await.status.success()).then_some(()).ok_or("served")
    })
    .await;
    rig.package("app", &widget(ns, "stays")).await;
    rig.settled().await;
    assert_eq!((seed.uid("Widget", "stays").await, seed.find("Widget", "goes").await), (uid, None));
    seed.patch("Widget", "stays", json!({"spec": {"size": 2}})).await;
    seed.shows("Widget", "stays", "/spec/size", 1).await;

    rig.stop().await;
    seed.delete("CustomResourceDefinition", &format!("widgets.{ns}.example.com")).await;
    seed.gone("CustomResourceDefinition", &format!("widgets.{ns}.example.com")).await;
    rig.package("app", &config_map("instead", "1")).await;
    let mut rig = rig;
    rig.start(&[]).await;
    rig.settled().await;
}

#[tokio::test]
async fn installations_that_share_an_object_can_change_it_together() {
    let rig = Rig::with_seeds(1).await;
    rig.configure(
        json!({"components": [{"package": "app", "name": "one"}, {"package": "app", "name": "two"}]}),
    )
    .await;
    for version in ["1", "2"] {
        rig.package("app", &config_map("shared", version)).await;
        rig.seeds[0].holds("shared", version).await;
        rig.settled().await;
    }
}

#[tokio::test]
async fn a_clash_names_both_does_not_flap_and_ends_when_one_goes() {
    let mut rig = Rig::with_seeds(1).await;
    let namespace =
        format!("---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: {}-both}}}}\n", rig.ns);
    for name in ["one", "two"] {
        rig.package(name, &(config_map("clash", name) + &namespace)).await;
    }
    rig.install(&["one"]).await;
    let uid = rig.seeds[0].uid("Namespace", &format!("{}-both", rig.ns)).await;
    rig.want(&["one", "two"]).await;
    for (kind, name) in
        [("Installation", &*rig.installation("a", "two")), ("Seed", "a"), ("Configuration", "base")]
    {
        mentions(&rig.hub.stalled(kind, name, "ObjectConflict").await, &["both two-", "and one-"]);
    }
    rig.assert_at_rest(&[]).await;

    rig.install(&["two"]).await;
    rig.seeds[0].holds("clash", "two").await;
    assert_eq!(rig.seeds[0].uid("Namespace", &format!("{}-both", rig.ns)).await, uid);
}
