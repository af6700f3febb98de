//! `sower plan` in a checkout.

use serde_json::{Value, json};

use super::{
    CHART,
    sync::{object, synced, wanting},
    template,
};
use crate::rig::{config_map, failed, mentions, succeeded, write_files};

#[tokio::test]
async fn a_plan_in_a_checkout_shows_what_committing_the_working_tree_would_do() {
    let (rig, git) = synced(2).await;
    let files = json!([{"repository": "platform", "path": "clusters/${seed.name}.yaml", "optional": true}]);
    let chart = object(
        "Package",
        "chart",
        &json!({"source": {"git": {"repository": "platform", "path": "chart"}}, "valuesFrom": files}),
    );
    let named = template("{{ .Values.word }}").replace("name: app", "name: chart");
    let all = wanting(&["app", "old", "chart"]);
    rig.push(
        &git,
        &[
            ("fleet/chart.yaml", &chart),
            ("fleet/base.yaml", &all),
            ("chart/Chart.yaml", CHART),
            ("chart/templates/a.yaml", &named),
        ],
    )
    .await;
    rig.seeds[1].holds("chart", "").await;
    rig.settled().await;
    let (top, fleet) = (git.folder.to_str().unwrap(), git.folder.join("fleet"));
    let changes = async |folder: &str| {
        let plan = rig.json(&["plan", "-f", folder], "").await;
        let changed = plan["installations"].as_array().unwrap().iter().filter(|it| it["action"] != "keep");
        let words =
            |it: &Value| ["action", "seedName", "name"].map(|key| it[key].as_str().unwrap()).join(" ");
        (changed.map(words).collect::<Vec<_>>(), plan["problems"].clone())
    };
    assert_eq!(changes(top).await, (Vec::new(), json!([])));

    // Nothing is committed, and the server is not asked.
    git.server.lock().is_down = true;
    let before = (rig.generations().await, rig.hub.list("PackageRevision").await);
    write_files(
        &git.folder,
        &[
            ("clusters/b.yaml", "word: '<b>|`new`'"),
            ("app/all.yaml", &format!("# why\n{}", config_map("app", "1"))),
        ],
    );
    for folder in [top, fleet.to_str().unwrap()] {
        assert_eq!(changes(folder).await, (vec!["update b chart".to_owned()], json!([])));
    }
    let comment = succeeded(rig.cli(&["plan", "-f", top, "--diff", "-o", "markdown"], "").await);
    mentions(
        &comment,
        &["### sower plan", "| update | `chart` |", "other values from Git", "```diff", "<b>|`new`"],
    );

    // Only the folder that is synced counts, whichever is named.
    write_files(&git.folder, &[("staging/base.yaml", &wanting(&[]))]);
    git.run(&["mv", "fleet/base.yaml", "fleet/renamed.yaml"]);
    for folder in [top, &format!("{top}/chart")] {
        assert_eq!(changes(folder).await.0, ["update b chart"]);
    }
    git.run(&["mv", "fleet/renamed.yaml", "base.yaml"]);
    assert_eq!(changes(top).await.0.iter().filter(|it| it.starts_with("delete")).count(), 6);
    failed(rig.cli(&["plan", "-f", top, "--fail-on", "removals"], "").await, 3);
    git.run(&["restore", "--staged", "--worktree", "fleet"]);
    write_files(&git.folder, &[("app/all.yaml", "a: ["), ("fleet/notes.yaml", "a: [")]);
    mentions(
        &changes(top).await.1.to_string(),
        &["app/all.yaml: line", "nothing would be applied: fleet/notes.yaml"],
    );
    assert_eq!((rig.generations().await, rig.hub.list("PackageRevision").await), before);

    git.run(&["remote", "remove", "origin"]);
    std::fs::remove_dir_all(git.folder.join("staging")).unwrap();
    std::fs::remove_file(git.folder.join("base.yaml")).unwrap();
    assert_eq!(changes(top).await, (Vec::new(), json!([])));
    mentions(
        &succeeded(rig.cli(&["plan", "-f", top, "--repository", "platform"], "").await),
        &["app/all.yaml"],
    );
}
