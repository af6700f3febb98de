//! The commands on a hub with more Installations than a person should wait for.

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::ui::{client, dashboard};
use crate::rig::{Rig, config_map, eventually, mentions, succeeded};

const OTHERS: usize = 5000;

#[tokio::test]
async fn status_sums_it_up_why_explains_and_the_dashboard_has_no_cell_before_it_has_all() {
    let rig = Rig::with_seeds(1).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    rig.hub.ready("Seed", "a").await;
    rig.stop().await;
    let own = rig.hub.list("Installation").await.remove(0);
    rig.hub.put("Seed", "other", json!({"agent": {}})).await;
    let copy = async |number| {
        let mut spec = own["spec"].clone();
        (spec["seedName"], spec["name"]) = ("other".into(), format!("app-{number}").into());
        rig.hub.put("Installation", &format!("other-{number}"), spec).await;
    };
    stream::iter(0..OTHERS).for_each_concurrent(16, copy).await;
    rig.hub.patch("Seed", "other", json!({"metadata": {"annotations": {"sower.dev/paused": "true"}}})).await;

    mentions(&succeeded(rig.cli(&["status"], "").await), &["This fleet is large", "--all reads everything"]);
    mentions(&succeeded(rig.cli(&["why", "a", "app"], "").await), &["Configuration base"]);

    let ((_process, link), client) = (dashboard(&rig).await, client());
    let (url, token) = link.split_once("/?").unwrap();
    let get = async |query: &str| client.get(format!("{url}/api/{query}&{token}")).send().await.unwrap();
    let grid = async || {
        let mut answer: Value = get("fleet?after=0").await.text().await.unwrap().parse().unwrap();
        let fleet = answer["fleet"].take();
        let rows =
            fleet["seeds"].as_array().unwrap().iter().map(|row| format!("{} {}", row["name"], row["cells"]));
        (rows.collect::<Vec<_>>().join(", ").replace('"', ""), fleet["readSoFar"].is_null())
    };
    let shows = async |rows: &str| {
        eventually(async || match grid().await {
            (shown, true) if shown == rows => Ok(()),
            (shown, false) if shown != "a ., other ." => panic!("cells before all are read: {shown}"),
            other => Err(other),
        })
        .await;
    };
    shows("a R, other A").await;
    mentions(&get("why?seed=a&package=app").await.text().await.unwrap(), &["Configuration base"]);
    rig.hub.wipe("Installation", own["metadata"]["name"].as_str().unwrap()).await;
    shows("a ., other A").await;
    succeeded(rig.hub.kubectl(&["delete", "--raw=/apis/sower.dev/v1alpha1/installations"], "").await);
}
