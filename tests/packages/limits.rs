//! A package that is too much is refused as a Package, before any seed sees it.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use crate::rig::{Rig, config_map, mentions};

#[tokio::test]
async fn each_limit_refuses_the_package_and_what_is_installed_stays() {
    let mut rig = Rig::with_seeds(1).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    let delivered =
        |rig: &Rig| rig.seeds[0].writes().iter().filter(|request| !request.uri.contains("/events")).count();
    let before = delivered(&rig);

    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9));
    let many: String = (0..5001).map(|n| config_map(&format!("c{n}"), "")).collect();
    let mut bomb = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::copy(&mut std::io::Read::take(std::io::repeat(0), 101 << 20), &mut bomb).unwrap();
    let archive = |bytes: Vec<u8>| json!({"helm": {"archive": BASE64_STANDARD.encode(bytes)}});
    for (source, what) in [
        (json!({"manifests": "- ".repeat(200)}), "nesting, aliases or size"),
        (
            json!({"manifests": format!("a0: &a0 x\n{}", (1..12).map(level).collect::<String>())}),
            "nesting, aliases or size",
        ),
        (json!({"manifests": many}), "number of objects is over the limit of 5000"),
        (archive(bomb.finish().unwrap()), "unpacked chart is over the limit of 100 MiB"),
    ] {
        rig.hub.put("Package", "app", json!({"source": source})).await;
        mentions(&rig.hub.stalled("Package", "app", "TooLarge").await, &[what]);
    }
    for (template, what) in [
        (config_map("big", "{{ repeat 34000000 `x` }}"), "text of the manifests is over the limit of 32 MiB"),
        (config_map("random", "{{ randBytes 11000000 }}"), "compressed for its record"),
        (
            config_map("greedy", "{{ repeat 3000000000 `x` | len }}"),
            "memory that helm needs is over the limit",
        ),
    ] {
        rig.chart_package("app", &template).await;
        mentions(&rig.hub.stalled("Package", "app", "TooLarge").await, &[what]);
    }
    let large = crate::rig::write_files(&rig.folder, &[("large.tgz", "")]).join("large.tgz");
    std::fs::write(&large, [&[0x1f, 0x8b][..], &vec![0; 10 << 20]].concat()).unwrap();
    let refused = rig.cli(&["package", "app", large.to_str().unwrap()], "").await;
    mentions(&crate::rig::failed(refused, 1), &["archive is over the limit of 10 MiB"]);
    rig.start(&["--render-timeout=1s"]).await;
    rig.chart_package("app", "{{ range until 100000 }}{{ range until 100000 }}{{ end }}{{ end }}").await;
    mentions(&rig.hub.stalled("Package", "app", "TooSlow").await, &["within 1s", "--render-timeout"]);
    assert_eq!((delivered(&rig), rig.hub.list("PackageRevision").await.len()), (before, 1));
}
