//! An install that gets another name or namespace.

use serde_json::json;

use crate::rig::{Rig, config_map, mentions, succeeded};

#[tokio::test]
async fn a_renamed_install_waits_for_confirmation_and_prunes_nothing_of_its_successor() {
    let mut rig = Rig::with_seeds(1).await;
    rig.chart_package("app", &(config_map("{{ .Release.Name }}", "1") + &config_map("fixed", "1"))).await;
    rig.install(&["app"]).await;
    let (old, uid) = (rig.installation("a", "app"), rig.seeds[0].uid("ConfigMap", "fixed").await);
    let renamed = json!({"components": [{"package": "app", "name": "new"}]});
    let file = json!({"apiVersion": "sower.dev/v1alpha1", "kind": "Configuration", "metadata": {"name": "base"}, "spec": renamed});
    mentions(
        &succeeded(rig.cli(&["plan", "-f", "-"], &file.to_string()).await),
        &["it has moved to", "sower confirm app"],
    );

    rig.configure(renamed.clone()).await;
    rig.hub.ready("Installation", &rig.installation("a", "new")).await;
    rig.hub.says("Package", "app", "RemovalHeld", &format!("moved to {}/new", rig.ns)).await;
    rig.hub.waits_for("Seed", "a", "sower confirm app").await;
    rig.hub.ready("Installation", &old).await;
    rig.assert_at_rest(&[]).await;

    // Taking it back is a move too.
    rig.want(&["app"]).await;
    rig.hub.says("Package", "app", "RemovalHeld", &format!("moved to {}/app", rig.ns)).await;
    rig.configure(renamed).await;
    rig.hub.says("Package", "app", "RemovalHeld", &format!("moved to {}/new", rig.ns)).await;
    assert_eq!(rig.seeds[0].deletes(), [""; 0]);
    rig.confirm(&["app"]).await;
    rig.hub.gone("Installation", &old).await;
    rig.settled().await;
    assert_eq!(
        (rig.seeds[0].find("ConfigMap", "app").await, rig.seeds[0].uid("ConfigMap", "fixed").await),
        (None, uid)
    );
}

#[tokio::test]
async fn a_successor_in_another_namespace_takes_a_cluster_wide_object_only_once_that_is_confirmed() {
    let rig = Rig::with_seeds(1).await;
    let (seed, role, other) = (&rig.seeds[0], format!("{}-moving", rig.ns), format!("{}-new", rig.ns));
    let manifest = format!(
        "---\n{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: {role}, labels: {{of: '{{{{ .Release.Namespace }}}}'}} }} }}"
    );
    rig.chart_package("app", &(config_map("app", "1") + &manifest)).await;
    rig.install(&["app"]).await;
    let uid = seed.uid("ClusterRole", &role).await;
    rig.configure(json!({"components": [{"package": "app", "namespace": other}]})).await;
    rig.hub.stalled("Seed", "a", "ObjectConflict").await;
    rig.hub.stalled("Package", "app", "RemovalHeld").await;
    assert_eq!(
        (seed.get("ClusterRole", &role).await["metadata"]["labels"]["of"].take(), seed.deletes()),
        (json!(rig.ns), vec![])
    );

    mentions(&rig.confirm(&["--seed", "a", "--uninstall"]).await, &[&format!("once {other}/app is ready")]);
    seed.gone("ConfigMap", "app").await;
    rig.settled().await;
    seed.holds(&format!("{other}/app"), "1").await;
    let metadata = seed.get("ClusterRole", &role).await["metadata"].take();
    assert_eq!((&metadata["uid"], &metadata["labels"]["of"]), (&uid, &json!(other)));
}
