//! `sower sandbox`.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use futures::future::try_join_all;
use sower_fleet::Mirror;
use tokio::net::TcpListener;

use super::{HubArgs, output};
use crate::{
    sandbox::{Binaries, Cluster, Folder, Replicas, User, example},
    ui::{self, Dashboard},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  sower sandbox\n  sower sandbox --seeds 5 --replicas 3 --empty")]
pub(super) struct Args {
    /// How many seeds to start beside the hub; each takes about 400 MB of memory
    #[arg(long, default_value_t = 3, value_name = "N", value_parser = clap::value_parser!(u8).range(0..=20))]
    seeds: u8,
    /// How many replicas of sower to run
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=9))]
    replicas: u8,
    /// Keep kubeconfigs and logs here, after the end too [default: a temporary folder]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// Register the seeds, and leave out the example's Packages and Configuration
    #[arg(long)]
    empty: bool,
    /// A folder with your own etcd, kube-apiserver, kube-controller-manager, kubectl and helm
    #[arg(long, env = Binaries::VARIABLE, value_name = "DIR")]
    binaries: Option<PathBuf>,
}

pub(super) fn run(args: &Args, hub: &HubArgs) -> anyhow::Result<()> {
    let folder = args.dir.as_deref().map_or_else(Folder::temporary, Folder::at)?;
    let binaries = Binaries::locate(args.binaries.as_deref())?;
    super::block_on(async {
        let stop = super::stop_signal()?;
        // Dropping the future ends every server that it has started.
        tokio::select! {
            failure = serve(args, hub, folder.path(), &binaries) => failure,
            () = stop => Ok(()),
        }
    })
}

async fn serve(args: &Args, hub: &HubArgs, folder: &Path, binaries: &Binaries) -> anyhow::Result<()> {
    let (namespace, sources) = (hub.namespace(), &hub.sources);
    output::note(&format!("Starting {} control planes...", args.seeds + 1));
    let names = std::iter::once("hub".to_owned()).chain((1..=args.seeds).map(|n| format!("seed-{n}")));
    let clusters =
        try_join_all(names.map(async |name| Cluster::start(binaries, folder, &name).await)).await?;
    let (hub, seeds) = clusters.split_first().context("there is no hub")?;
    fs::write(folder.join("kubeconfig"), Cluster::kubeconfig_of(&clusters, User::Admin))?;

    let (sower, bin) = (std::env::current_exe()?, folder.join("bin"));
    fs::create_dir(&bin)?;
    for (name, program) in [("sower", &sower), ("kubectl", &binaries.kubectl), ("helm", &binaries.helm)] {
        symlink(program, bin.join(name))?;
    }
    let mut replicas = Replicas::start(args.replicas, &sower, binaries, hub, namespace, folder).await?;

    let client = hub.client(User::Admin)?;
    example::register(&client, namespace, seeds).await?;
    if !args.empty {
        example::install(&client, &folder.join("example")).await?;
    }
    example::await_ready(&client).await?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let token = ui::Token::new(listener.local_addr()?)?;
    let dashboard = Dashboard::new(Mirror::start(client, namespace, sources).await?, None);
    tokio::spawn(axum::serve(listener, ui::routes(dashboard, token.clone())).into_future());
    output::print(&welcome(args, namespace, folder, &clusters, &replicas, &token.link())?)?;

    loop {
        tokio::time::sleep(Duration::from_millis(500)).await;
        for note in replicas.check().await? {
            output::note(&note);
        }
        clusters.iter().try_for_each(Cluster::check)?;
    }
}

fn welcome(
    args: &Args,
    namespace: &str,
    folder: &Path,
    clusters: &[Cluster],
    replicas: &Replicas,
    dashboard: &str,
) -> anyhow::Result<String> {
    let path = |name: &str| anyhow::Ok(shlex::try_quote(&folder.join(name).to_string_lossy())?.into_owned());
    let mut lines =
        vec![format!("\nThe fleet is Ready. Each cluster is a real API server, and a context:\n")];
    lines.extend(clusters.iter().map(|cluster| format!("  {:8}{}", cluster.name(), cluster.address())));
    lines.push(format!("\nThe dashboard is at {dashboard}"));
    lines.push("\nTo reach them, in another terminal:\n".to_owned());
    lines.push(format!("  export KUBECONFIG={} PATH={}:$PATH", path("kubeconfig")?, path("bin")?));
    if namespace != sower_proto::names::DEFAULT_NAMESPACE {
        lines.push(format!("  export SOWER_NAMESPACE={namespace}"));
    }
    lines.push("  sower status\n\nThree things to try:\n".to_owned());
    let tries = if args.empty || args.seeds == 0 { example::FIRST_STEPS } else { example::THINGS_TO_TRY };
    for (place, (what, commands)) in tries.iter().enumerate() {
        lines.push(format!("  # {}. {what}", place + 1));
        lines.extend(commands.iter().map(|command| format!("  {command}")));
        lines.push(String::new());
    }
    if args.replicas > 1 {
        lines.push(
            "The replicas share the seeds. Stop or kill one, and it is started again after 20 s:\n"
                .to_owned(),
        );
        lines.extend(replicas.all().map(|(name, id)| format!("  {name} is process {id}")));
        lines.push("\n  sower tree\n  kubectl get seeds -o wide --watch\n".to_owned());
    }
    lines.push("There are no nodes and no pods run: a stand-in marks workloads ready, unless an image is tagged `broken`.".into());
    lines.push(format!(
        "sower's log is {}{}. Ctrl-C stops everything.\n",
        path("sower.log")?,
        if args.replicas > 1 { ", with the other replicas' beside it" } else { "" }
    ));
    Ok(lines.join("\n"))
}
