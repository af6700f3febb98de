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
    sandbox::{
        Binaries, Cluster, Folder, Network, Node, PortForward, Replicas, User, agents::Joining, example, pods,
    },
    ui::{self, Dashboard},
};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  sower sandbox\n  sower sandbox --nodes --agents 1\n  sower sandbox --seeds 5 --replicas 3 --empty"
)]
pub(super) struct Args {
    /// How many seeds to start beside the hub; each takes about 400 MB of memory
    #[arg(long, default_value_t = 3, value_name = "N", value_parser = clap::value_parser!(u8).range(0..=20))]
    seeds: u8,
    /// Give each cluster a real node, and run sower and the add-ons as pods; needs user namespaces
    #[arg(long)]
    nodes: bool,
    /// How many of the seeds, from the last, join by agent; with --nodes the hub cannot dial those
    #[arg(long, default_value_t = 0, value_name = "N")]
    agents: u8,
    /// How many replicas of sower to run [default: 1, and 3 with --nodes]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=9))]
    replicas: Option<u8>,
    /// Keep kubeconfigs and logs here, after the end too [default: a temporary folder]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// Register the seeds, and leave out the example's Git repository
    #[arg(long)]
    empty: bool,
    /// A folder with your own etcd, kube-apiserver, kube-controller-manager, kubectl, helm and kustomize
    #[arg(long, env = Binaries::VARIABLE, value_name = "DIR")]
    binaries: Option<PathBuf>,
}

pub(super) fn run(args: &Args, hub: &HubArgs) -> anyhow::Result<()> {
    if args.agents > args.seeds {
        return Err(
            super::Exit(2, format!("--agents {} is more than --seeds {}", args.agents, args.seeds)).into()
        );
    }
    let folder = args.dir.as_deref().map_or_else(Folder::temporary, Folder::at)?;
    let binaries = Binaries::locate(args.binaries.as_deref())?;
    if args.nodes {
        // While Ctrl-C still ends the process.
        Node::fetch_programs()?;
    }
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
    let clusters = start_clusters(args, folder, binaries).await?;
    let (hub, seeds) = clusters.split_first().context("there is no hub")?;
    fs::write(folder.join("kubeconfig"), Cluster::kubeconfig_of(&clusters, User::Admin))?;

    let (sower, bin) = (std::env::current_exe()?, folder.join("bin"));
    fs::create_dir(&bin)?;
    let programs = [("sower", &sower), ("kubectl", &binaries.kubectl), ("helm", &binaries.helm)];
    for (name, program) in programs.into_iter().chain(binaries.kustomize.iter().map(|it| ("kustomize", it))) {
        symlink(program, bin.join(name))?;
    }
    if args.nodes {
        output::note("Making sower's image, and installing it on the hub...");
        pods::load_images(&clusters, &sower, binaries).await?;
        pods::install(hub, &sower, binaries, namespace, args.replicas.unwrap_or(3)).await?;
    }
    let processes = if args.nodes { 0 } else { args.replicas.unwrap_or(1) };
    let mut replicas = Replicas::start(processes, &sower, binaries, hub, namespace, folder).await?;

    let client = hub.client(User::Admin)?;
    let joining = Joining { hub: &client, namespace, sower: &sower, binaries, folder };
    let _agents = example::register(&joining, seeds, args.agents.into()).await?;
    let _git_server = match args.empty {
        true => None,
        false => {
            example::install(hub, &sower, &folder.join("example"), args.nodes.then_some(pods::WEB)).await?
        }
    };
    example::await_ready(&client).await?;
    let pages =
        try_join_all(seeds.iter().filter(|_| args.nodes && !args.empty).map(pods::forward_page)).await?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let token = ui::Token::new(listener.local_addr()?)?;
    let dashboard = Dashboard::new(Mirror::start(client, namespace, sources).await?, None);
    tokio::spawn(axum::serve(listener, ui::routes(dashboard, token.clone())).into_future());
    output::print(&welcome(args, namespace, folder, &clusters, &pages, &replicas, &token.link())?)?;

    loop {
        tokio::time::sleep(Duration::from_millis(500)).await;
        for note in replicas.check().await? {
            output::note(&note);
        }
        clusters.iter().try_for_each(Cluster::check)?;
    }
}

/// For the sandbox itself, where the example's server must run on a node's network.
#[derive(clap::Args)]
pub(super) struct ServeGit {
    /// Where to listen
    address: std::net::SocketAddr,
    /// The repository's .git folder
    git_dir: PathBuf,
}

pub(super) async fn serve_git(args: &ServeGit) -> anyhow::Result<()> {
    Ok(axum::serve(TcpListener::bind(args.address).await?, example::routes(&args.git_dir)).await?)
}

/// The hub comes first.
async fn start_clusters(args: &Args, folder: &Path, binaries: &Binaries) -> anyhow::Result<Vec<Cluster>> {
    let seeds = (1..=args.seeds).map(|n| format!("seed-{n}"));
    let names: Vec<_> = std::iter::once("hub".to_owned()).chain(seeds).collect();
    if !args.nodes {
        output::note(&format!("Starting {} control planes...", names.len()));
        return try_join_all(names.iter().map(|name| Cluster::start(binaries, folder, name))).await;
    }
    let network = Network::start(folder, &names).await?;
    output::note(&format!("Starting {} control planes, each with a node...", names.len()));
    try_join_all(names.iter().map(|name| Cluster::start_with_node(binaries, folder, name, &network))).await
}

fn welcome(
    args: &Args,
    namespace: &str,
    folder: &Path,
    clusters: &[Cluster],
    pages: &[PortForward],
    replicas: &Replicas,
    dashboard: &str,
) -> anyhow::Result<String> {
    let path = |name: &str| anyhow::Ok(shlex::try_quote(&folder.join(name).to_string_lossy())?.into_owned());
    let mut lines =
        vec![format!("\nThe fleet is Ready. Each cluster is a real API server, and a context:\n")];
    lines.extend(clusters.iter().map(|cluster| format!("  {:8}{}", cluster.name(), cluster.address())));
    for seed in clusters.iter().rev().take(args.agents.into()).rev() {
        let log = match args.nodes {
            true => {
                format!(
                    "`kubectl --context {} -n sower-system-agent logs deployment/sower-agent`",
                    seed.name()
                )
            }
            false => path(&format!("{}-agent.log", seed.name()))?,
        };
        lines.push(format!("\n{} has joined by agent, whose log is in {log}", seed.name()));
    }
    lines.push(format!("\nThe dashboard is at {dashboard}"));
    for (seed, page) in clusters.iter().skip(1).zip(pages) {
        lines.push(format!("The page of {} is at http://{}/", seed.name(), page.address()));
    }
    lines.push("\nTo reach them, in another terminal:\n".to_owned());
    let example = if args.empty { String::new() } else { format!(" EXAMPLE={}", path("example")?) };
    lines.push(format!("  export KUBECONFIG={} PATH={}:$PATH{example}", path("kubeconfig")?, path("bin")?));
    if namespace != sower_proto::names::DEFAULT_NAMESPACE {
        lines.push(format!("  export SOWER_NAMESPACE={namespace}"));
    }
    lines.push("  sower status\n\nThings to try:\n".to_owned());
    let tries = if args.empty || args.seeds == 0 { example::FIRST_STEPS } else { example::THINGS_TO_TRY };
    for (place, (what, commands)) in tries.iter().enumerate() {
        lines.push(format!("  # {}. {what}", place + 1));
        lines.extend(commands.iter().map(|command| format!("  {command}")));
        lines.push(String::new());
    }
    if args.nodes {
        lines.push(
            "Pods really run, from the images that the sandbox has made. No node can pull another.".into(),
        );
        lines.push(format!(
            "`kubectl -n {namespace} logs deployment/sower` shows sower's log. Ctrl-C stops everything.\n"
        ));
        return Ok(lines.join("\n"));
    }
    let are_several = args.replicas > Some(1);
    if are_several {
        lines.push(
            "The replicas share the seeds. Stop or kill one, and it is started again after 20 s:\n"
                .to_owned(),
        );
        lines.extend(replicas.all().map(|(name, id)| format!("  {name} is process {id}")));
        lines.push("\n  sower tree\n  kubectl get seeds -o wide --watch\n".to_owned());
    }
    lines.push(
        "Without --nodes no pods run: a stand-in marks workloads ready, unless an image is tagged `broken`."
            .into(),
    );
    lines.push(format!(
        "sower's log is {}{}. Ctrl-C stops everything.\n",
        path("sower.log")?,
        if are_several { ", with the other replicas' beside it" } else { "" }
    ));
    Ok(lines.join("\n"))
}
