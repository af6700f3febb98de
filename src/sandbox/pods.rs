//! What runs as pods in a sandbox with nodes: sower itself, and the example.

use std::{path::Path, process::Command};

use anyhow::Context;
use k8s_openapi::api::core::v1::Service;
use kube::Api;

use super::{Binaries, Cluster, Network, Node, PortForward, User, run};
use crate::image::Image;

const SOWER: &str = "sandbox.invalid/sower";
/// Stands in for the example's web server, which no node can pull.
pub(crate) const WEB: &str = "sandbox.invalid/web";
const LISTENER_PORT: u16 = 30082;

/// Gives each node the images of sower and of the example.
pub(crate) async fn load_images(
    clusters: &[Cluster],
    sower: &Path,
    binaries: &Binaries,
) -> anyhow::Result<()> {
    let version = env!("CARGO_PKG_VERSION");
    let mut own = Image::sower(sower, version, &binaries.helm)?;
    own.add_git()?;
    binaries.kustomize.iter().try_for_each(|kustomize| own.add_program("kustomize", kustomize))?;
    let images = [
        (format!("{SOWER}:{version}"), own),
        (format!("{WEB}:stable"), Node::busybox("trap exit TERM; httpd -f -h /usr/share/nginx/html & wait")?),
        (format!("{WEB}:broken"), Node::busybox("echo 'this version cannot start' >&2; exit 3")?),
        ("busybox:stable".to_owned(), Node::busybox("sh")?),
    ];
    for (name, image) in images {
        let image = image.pack()?;
        let nodes = clusters.iter().filter_map(Cluster::node);
        futures::future::try_join_all(nodes.map(|node| node.load(&image, &name))).await?;
    }
    Ok(())
}

/// Runs `sower install`, with a listener that the seeds' pods can reach.
pub(crate) async fn install(
    hub: &Cluster,
    sower: &Path,
    binaries: &Binaries,
    namespace: &str,
    replicas: u8,
) -> anyhow::Result<()> {
    let values = format!(
        "replicas={replicas},removalGrace=3s,extraArgs={{--log-format=text}},listener.service.type=NodePort,\
         listener.service.nodePort={LISTENER_PORT},listener.url=https://{}:{LISTENER_PORT}",
        Network::host_name(hub.name())
    );
    let mut install = Command::new(sower);
    install.args(["install", "--image", SOWER, "--namespace", namespace, "--set", &values]).env_clear();
    let kubeconfig = hub.kubeconfig_file(User::Admin);
    // Without a home, helm would keep its cache in the user's current folder.
    install.env("HOME", kubeconfig.with_file_name("home")).env("KUBECONFIG", kubeconfig);
    install.envs(binaries.helm.parent().map(|folder| ("PATH", folder)));
    run(&mut install).await.map(drop).context("cannot install sower")
}

/// Makes the example's page on `seed` reachable from this machine.
pub(crate) async fn forward_page(seed: &Cluster) -> anyhow::Result<PortForward> {
    let service = Api::<Service>::namespaced(seed.client(User::Admin)?, "hello").get("hello").await?;
    let address =
        service.spec.and_then(|spec| spec.cluster_ip).context("the Service hello has no address")?;
    seed.node().context("it has no node")?.forward(0, (address.parse::<std::net::IpAddr>()?, 80).into()).await
}
