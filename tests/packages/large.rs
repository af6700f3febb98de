//! Archives and records that fit no single object.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use crate::rig::{Git, Kube, Proxy, Rig, config_map, eventually, record_in};

/// Text that does not compress below three quarters of its size.
fn noise(seed: u64, bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    BASE64_STANDARD.encode(std::iter::repeat_with(|| random.u8(..)).take(bytes).collect::<Vec<_>>())
}

const TEMPLATE: &str = "{{ range $name, $_ := .Files.Glob `files/*` }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ base $name }}}
data: {key: '{{ $.Files.Get $name }}'}
{{ end }}";

async fn chunks_become(cluster: &Kube, count: usize) {
    eventually(async || {
        let chunks = cluster
            .kubectl(&["get", "secrets", "--field-selector=type=sower.dev/chunk", "-o", "name"], "")
            .await;
        let names = String::from_utf8(chunks.stdout).unwrap();
        (names.lines().count() == count).then_some(()).ok_or(names)
    })
    .await;
}

/// Installs a chart that takes three chunks, as its record does. Gives what its four ConfigMaps hold.
async fn install_in_chunks(rig: &Rig) -> [String; 4] {
    let texts = [0, 1, 2, 3].map(|seed| noise(seed, 600 << 10));
    let names = ["files/a", "files/b", "files/c", "files/d"];
    let files: Vec<_> = names
        .into_iter()
        .zip(texts.iter().map(String::as_str))
        .chain([("templates/all.yaml", TEMPLATE)])
        .collect();
    rig.package_from("app", &rig.chart(&files), &[]).await;
    rig.install(&["app"]).await;
    chunks_become(&rig.hub, 3).await;
    chunks_become(&rig.seeds[0], 3).await;
    texts
}

#[tokio::test]
async fn no_chunk_is_left_out_for_a_conflict() {
    let (rig, proxy) = (Rig::with_seeds(0).await, Proxy::new(0));
    rig.add_seed("a", &proxy.to(&rig.seeds[0].cluster).await).await;
    rig.package("app", &config_map("small", "1")).await;
    rig.install(&["app"]).await;
    proxy.take_writes();
    proxy.contend();
    install_in_chunks(&rig).await;
    // Each chunk is refused once and then made, before the record names it.
    let writes = proxy.take_writes();
    let before_record = writes.iter().take_while(|it| !it.what.starts_with("PUT "));
    assert_eq!(before_record.filter(|it| it.what.ends_with("/secrets")).count(), 6, "{writes:?}");
}

#[tokio::test]
async fn a_chart_and_a_record_of_several_mib_are_kept_in_chunks_that_go_with_them() {
    let mut rig = Rig::with_seeds(1).await;
    let texts = install_in_chunks(&rig).await;

    // A repair after a restart has only the record to go by.
    rig.stop().await;
    rig.seeds[0].delete("ConfigMap", "d").await;
    rig.start_with_helm("exit 1").await;
    rig.seeds[0].holds("d", &texts[3]).await;
    rig.stop().await;
    rig.start(&[]).await;

    // Chunks that have come ahead of their Package's edit wait for it.
    let ahead = json!({"apiVersion": "v1", "kind": "Secret", "type": "sower.dev/chunk", "metadata": {
        "name": "app.chunk.ahead.0", "labels": {sower::proto::names::CHUNK_LABEL: "app"},
    }});
    rig.hub.apply(&ahead.to_string()).await;

    // Format 1 can read a record again once it is small.
    rig.package("app", &config_map("small", "1")).await;
    rig.seeds[0].gone("ConfigMap", "d").await;
    chunks_become(&rig.seeds[0], 0).await;
    let records = rig.seeds[0].list("Secret").await;
    assert_eq!(record_in(records.iter().find(|it| it["type"] == "sower.dev/record").unwrap())["format"], 1);

    let files = [
        ("files/a", &*texts[0]),
        ("files/b", &*texts[1]),
        ("templates/all.yaml", TEMPLATE),
        ("Chart.yaml", "{apiVersion: v2, name: app, version: 2.0.0}"),
    ];
    let git = Git::new(&rig, &files).await;
    rig.follow(&git, json!({})).await;
    rig.git_package("app", "", json!({})).await;
    rig.seeds[0].holds("b", &texts[1]).await;
    chunks_become(&rig.hub, 6).await;
    chunks_become(&rig.seeds[0], 2).await;

    rig.want(&[]).await;
    rig.hub.delete("Package", "app").await;
    rig.hub.gone("Package", "app").await;
    chunks_become(&rig.hub, 0).await;
    chunks_become(&rig.seeds[0], 0).await;
}
