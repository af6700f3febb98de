//! Seeds and registries behind proxies, and the clouds' registries.

use serde_json::{Value, json};
use sower::sandbox::User;

use crate::rig::{
    Clouds, LOGIN, REGISTRY_PASSWORD, Rig, Tunnel, config_map, mentions, registry_named, succeeded,
};

#[tokio::test]
async fn a_seed_is_reached_through_a_proxy_that_is_allowed_and_through_no_other() {
    let mut rig = Rig::with_seeds(0).await;
    let mut proxies = Vec::new();
    for (seed, (name, scheme)) in rig.seeds.iter().zip([("a", "http"), ("b", "socks5")]) {
        let (tunnel, mut kubeconfig) = (
            Tunnel::to(seed.cluster.address()).await,
            seed.cluster.kubeconfig(User::Sower).parse::<Value>().unwrap(),
        );
        let cluster = &mut kubeconfig["clusters"][0]["cluster"];
        // Only the proxy knows this name.
        (cluster["server"], cluster["tls-server-name"]) =
            (json!("https://seed.test:6443"), json!("127.0.0.1"));
        cluster["proxy-url"] = json!(format!("{scheme}://me:p%40ss@{}", tunnel.address));
        rig.add_seed(name, &kubeconfig.to_string()).await;
        let (url, refusal) = (
            format!("{scheme}://{}", tunnel.address),
            rig.hub.stalled("Seed", name, "KubeconfigInvalid").await,
        );
        mentions(&refusal, &[&format!("`--allow-proxy {url}`")]);
        assert_eq!(tunnel.take_asked(), [""; 0]);
        proxies.push((scheme, url, tunnel));
    }

    rig.start(&["--allow-proxy", &format!("{},{}", proxies[0].1, proxies[1].1)]).await;
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    for (scheme, _, tunnel) in &proxies {
        assert_eq!(tunnel.take_asked(), [format!("{scheme} me:p@ss@seed.test:6443")]);
    }
}

#[tokio::test]
#[ignore = "needs docker-registry"]
async fn fetches_honour_https_proxy_and_log_in_to_the_clouds_registries() {
    let registries = [
        ("123456789012.dkr.ecr.eu-west-1.amazonaws.com", "aws", &["IRSA", "ECR"][..]),
        ("europe-docker.pkg.dev", "gcp", &["Google"]),
        ("team.azurecr.io", "azure", &["Entra for ACR", "ACR"]),
    ];
    let mut rig = Rig::idle().await;
    let names = [&registries.map(|it| it.0)[..], &["registry.test"]].concat();
    let (_registry, address, authority) = registry_named(&rig, &names).await;
    let (tunnel, clouds) = (Tunnel::to(address.parse().unwrap()).await, Clouds::start(&rig.folder).await);
    clouds.give(REGISTRY_PASSWORD);
    let start = async |rig: &mut Rig, flags: &[&str]| {
        let mut command = rig.command(flags);
        clouds.equip(&mut command);
        command.env("HTTPS_PROXY", format!("http://{}", tunnel.address)).env("NO_PROXY", "127.0.0.1");
        rig.start_with(command).await;
    };
    start(&mut rig, &[]).await;

    let (chart, folder) = (
        rig.chart(&[("templates/all.yaml", &config_map("app", "1"))]),
        rig.folder.to_str().unwrap().to_owned(),
    );
    rig.helm(&rig.hub, &["package", chart.to_str().unwrap(), "--version=1.0.0", "-d", &folder]).await;
    let (archive, to) = (format!("{folder}/test-1.0.0.tgz"), format!("oci://{address}/charts"));
    let access = ["--ca-file", authority.to_str().unwrap(), "--username", LOGIN.0, "--password", LOGIN.1];
    rig.helm(&rig.hub, &[&["push", &archive, &to], &access[..]].concat()).await;
    rig.hub.secret("ca", "ca.crt", &std::fs::read_to_string(&authority).unwrap()).await;
    let login =
        [format!("--from-literal=username={}", LOGIN.0), format!("--from-literal=password={}", LOGIN.1)];
    succeeded(rig.hub.kubectl(&["create", "secret", "generic", "login", &login[0], &login[1]], "").await);
    let put = async |rig: &Rig, name: &str, host: &str, login: Option<&str>| {
        let helm =
            json!({"oci": format!("oci://{host}/charts/test:1.0.0"), "caSecret": "ca", "pullSecret": login});
        rig.hub.put("Package", name, json!({"source": {"helm": helm}})).await;
    };

    // The clouds' names are used only once the proxy is known to be in the way.
    for (name, host, asked) in
        [("direct", &*address, None), ("proxied", "registry.test", Some("http @registry.test:443"))]
    {
        put(&rig, name, host, Some("login")).await;
        rig.hub.ready("Package", name).await;
        assert_eq!(tunnel.take_asked(), Vec::from_iter(asked));
    }
    for (host, cloud, _) in registries {
        put(&rig, cloud, host, None).await;
        rig.hub.says("Package", cloud, "FetchFailed", &format!("`--cloud-identity {cloud}`")).await;
        rig.hub.delete("Package", cloud).await;
        rig.hub.gone("Package", cloud).await;
    }
    start(&mut rig, &["--cloud-identity=aws,gcp,azure"]).await;
    for (host, cloud, calls) in registries {
        put(&rig, cloud, host, None).await;
        rig.hub.ready("Package", cloud).await;
        assert_eq!(clouds.take_calls(), calls);
    }
}
