//! `sower agent`.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::Context;
use axum::{Router, http::StatusCode, routing::get};
use sower_deliver::render::Helm;
use sower_fleet::{Agent, AgentSettings};
use sower_runtime::Runtime;
use tokio::net::TcpListener;

use super::{HubArgs, listen::parse_address, run::Logs};
use crate::input;

#[derive(clap::Args)]
#[command(
    after_help = "Here --kubeconfig, --context and --namespace name the seed and sower's namespace on it.\n\n\
    Example:\n  sower agent --join-file edge-1.join --context edge-1"
)]
pub(super) struct Args {
    /// What `sower seed add --agent --join-file` has written; needed only until the agent has joined
    #[arg(long, env = "SOWER_JOIN_FILE", value_name = "FILE")]
    join_file: Option<PathBuf>,
    /// Where to serve /healthz and /readyz; `:8080` means every interface [default: nowhere]
    #[arg(long, env = "SOWER_HTTP", value_name = "ADDR", value_parser = parse_address)]
    http: Option<SocketAddr>,
    /// How long one run of helm may take
    #[arg(long, env = "SOWER_RENDER_TIMEOUT", default_value = "30s", value_name = "TIME", value_parser = humantime::parse_duration)]
    render_timeout: Duration,
    #[command(flatten)]
    logs: Logs,
}

pub(super) fn run(args: &Args, seed: &HubArgs) -> anyhow::Result<()> {
    let _telemetry = args.logs.install(None, &[])?;
    super::run_on_seed(async |runtime| start(args, seed, runtime).await)
}

async fn start(args: &Args, seed: &HubArgs, runtime: &Runtime) -> anyhow::Result<()> {
    // A file that has served may be gone. Whether it was needed shows later.
    let (join, missing) = match &args.join_file {
        Some(path) if path != "-" && !path.exists() => {
            (None, Some(format!("there is no {}", path.display())))
        }
        path => (path.as_deref().map(input::join_file).transpose()?, None),
    };
    let (client, namespace) = (seed.connect_to("seed").await?, seed.namespace().to_owned());
    let helm = Helm { deadline: args.render_timeout, ..Helm::default() };
    let agent = Agent::start(runtime, AgentSettings { client, namespace, join, helm }).await;
    let agent = agent.map_err(|error| missing.into_iter().fold(error, anyhow::Error::context))?;
    if let Some(http) = args.http {
        let listener = TcpListener::bind(http).await;
        let listener = listener
            .with_context(|| format!("cannot listen on {http}; choose another address with --http"))?;
        let ready = async move || match agent.is_ready() {
            true => (StatusCode::OK, "ok\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "the hub has not taken it yet\n"),
        };
        let routes = Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(ready));
        tokio::spawn(axum::serve(listener, routes).into_future());
    }
    Ok(())
}
