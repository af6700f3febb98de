//! The example fleet. Its files are those of `examples/fleet`.

use include_dir::{Dir, include_dir};
use std::{
    fs,
    net::SocketAddr,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, bail};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::json;
use sower_proto::{Configuration, Reported, Repository, Seed, condition::Phase, names};

use super::{Cluster, Process, User, agents::Joining, git_routes, run};
use crate::register::NewSeed;

static FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/examples/fleet");
const READY_WITHIN: Duration = Duration::from_mins(2);

/// What each try shows, and its commands.
pub(crate) type Tries = &'static [(&'static str, &'static [&'static str])];

pub(crate) const THINGS_TO_TRY: Tries = &[
    (
        "Delete a delivered object, and see it come back.",
        &[
            "kubectl --context seed-1 -n hello delete deployment hello",
            "kubectl --context seed-1 -n hello wait --for=create deployment/hello",
        ],
    ),
    (
        "Commit a feature gate, and every seed gets one more add-on.",
        &[
            r#"sed -i 's/NodeAgent: false/NodeAgent: true/' "$EXAMPLE/hub/baseline.yaml""#,
            r#"git -C "$EXAMPLE" commit -qam 'Run the node agent' && sower requeue --repository example"#,
            "sower status --wait > /dev/null && kubectl get installations",
        ],
    ),
    (
        "Commit a broken image. The canary gets it, and is rolled back.",
        &[
            r#"sed -i 's/tag: stable/tag: broken/' "$EXAMPLE/addons/hello/values.yaml""#,
            r#"git -C "$EXAMPLE" commit -qam 'Try another image'"#,
            "kubectl wait --for=condition=Stalled --timeout=2m package/hello && sower why seed-1 hello",
        ],
    ),
    (
        "Create an Ingress, and its controller appears on that seed alone. Delete it, and the controller goes.",
        &[
            "kubectl --context seed-1 -n default create ingress shop --class=example --rule=/=shop:80",
            "kubectl --context seed-1 -n example-ingress wait --for=create deployment/controller",
            "sower why seed-1 example-ingress && kubectl get demandrules",
            "kubectl --context seed-1 -n default delete ingress shop",
            "kubectl --context seed-1 -n example-ingress wait --for=delete --timeout=2m deployment/controller",
        ],
    ),
];

pub(crate) const FIRST_STEPS: Tries = &[
    (
        "Make a Package of a chart.",
        &["sower package my-chart PATH/TO/CHART | kubectl apply --server-side -f -"],
    ),
    (
        "Put it on every seed.",
        &[concat!(
            "echo '{apiVersion: sower.dev/v1alpha1, kind: Configuration, metadata: {name: mine}, ",
            "spec: {components: [{package: my-chart}]}}' | kubectl apply -f -",
        )],
    ),
    ("Watch it arrive.", &["kubectl get installations --watch"]),
];

/// Registers `seeds`. The first is labelled `env=canary`, the others `env=prod`. So many of the last join
/// `by_agent`. Gives those of their agents that are processes.
pub(crate) async fn register(
    joining: &Joining<'_>,
    seeds: &[Cluster],
    by_agent: usize,
) -> anyhow::Result<Vec<Process>> {
    let mut agents = Vec::new();
    for (place, seed) in seeds.iter().enumerate() {
        let labels = [("env".to_owned(), if place == 0 { "canary" } else { "prod" }.to_owned())].into();
        if place + by_agent >= seeds.len() {
            agents.extend(joining.join(seed, labels).await?);
            continue;
        }
        let kubeconfig = match seed.node() {
            Some(_) => seed.kubeconfig_for_pods(User::Sower),
            None => seed.kubeconfig(User::Sower),
        };
        NewSeed::new(seed.name(), labels, kubeconfig, joining.namespace, names::DEFAULT_NAMESPACE)
            .create(joining.hub)
            .await?;
    }
    Ok(agents)
}

/// Makes `folder` a Git repository with the example's files, serves it, and has `hub` follow it. `image` serves the
/// example's page on real nodes. There the server is a process of `sower`, which ends when the answer is dropped.
pub(crate) async fn install(
    hub: &Cluster,
    sower: &Path,
    folder: &Path,
    image: Option<&str>,
) -> anyhow::Result<Option<Process>> {
    fs::create_dir_all(folder)?;
    FILES.extract(folder)?;
    if let Some(image) = image {
        let replace = |file: &str, old, new: &str| {
            fs::write(folder.join(file), fs::read_to_string(folder.join(file))?.replace(old, new))
        };
        replace("addons/hello/values.yaml", "image: nginx", &format!("image: {image}"))?;
        replace("hub/packages.yaml", "progressDeadline: 10s", "progressDeadline: 30s")?;
    }
    let (address, server) = serve(hub, sower, &folder.join(".git")).await?;
    let url = format!("http://{address}{URL_PATH}");
    commit(folder, &url).await.context("cannot make the example's Git repository (--empty needs no git)")?;
    let spec =
        json!({"url": url, "plainHttp": true, "interval": "2s", "sync": {"path": "hub", "prune": true}});
    let repository = Repository::new("example", serde_json::from_value(spec)?);
    // Under kubectl's name, so that the user's own applies do not conflict with this.
    let (api, params) = (Api::<Repository>::all(hub.client(User::Admin)?), PatchParams::apply("kubectl"));
    api.patch("example", &params, &Patch::Apply(repository)).await?;
    Ok(server)
}

async fn commit(folder: &Path, url: &str) -> anyhow::Result<()> {
    let steps: [&[&str]; 7] = [
        &["init", "--initial-branch=main"],
        // So that a commit works for a user who has never set up git.
        &["config", "user.name", "Sandbox"],
        &["config", "user.email", "sandbox@example.invalid"],
        &["config", "commit.gpgSign", "false"],
        &["remote", "add", "origin", url],
        &["add", "."],
        &["commit", "--message=Start the fleet"],
    ];
    for step in steps {
        let mut git = Command::new("git");
        run(git
            .args(step)
            .current_dir(folder)
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path))))
        .await?;
    }
    Ok(())
}

const URL_PATH: &str = "/example.git";

/// The routes that serve the repository whose `.git` folder is `git_dir`.
pub(crate) fn routes(git_dir: &Path) -> axum::Router {
    axum::Router::new().nest(URL_PATH, git_routes(git_dir))
}

async fn serve(hub: &Cluster, sower: &Path, git_dir: &Path) -> anyhow::Result<(SocketAddr, Option<Process>)> {
    let Some(node) = hub.node() else {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        tokio::spawn(axum::serve(listener, routes(git_dir)).into_future());
        return Ok((address, None));
    };
    let (address, mut command) = (SocketAddr::from((node.address(), 8000)), node.on_its_network(sower));
    command.args(["serve-git", &address.to_string()]).arg(git_dir);
    Ok((address, Some(Process::spawn(command, &hub.kubeconfig_file(User::Admin).with_file_name("git.log"))?)))
}

/// Waits until every Repository, then every Configuration, and then every Seed, is ready.
pub(crate) async fn await_ready(hub: &Client) -> anyhow::Result<()> {
    fn unready<K: Reported>(objects: &[K]) -> Option<String> {
        let object = objects
            .iter()
            .find(|object| object.verdict().is_none_or(|verdict| verdict.phase != Phase::Ready))?;
        let message = object.verdict().map(|verdict| verdict.message).unwrap_or_default();
        Some(format!("{} {}: {message}", K::kind(&()), object.name_any()))
    }
    let (deadline, all) = (Instant::now() + READY_WITHIN, ListParams::default());
    loop {
        let repositories = Api::<Repository>::all(hub.clone()).list(&all).await?.items;
        let configurations = Api::<Configuration>::all(hub.clone()).list(&all).await?.items;
        let seeds = Api::<Seed>::all(hub.clone()).list(&all).await?.items;
        match unready(&repositories).or_else(|| unready(&configurations)).or_else(|| unready(&seeds)) {
            None => return Ok(()),
            Some(why) if Instant::now() > deadline => bail!("the example did not become ready: {why}"),
            Some(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}
