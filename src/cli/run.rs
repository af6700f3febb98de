//! `sower run`.

use std::{net::SocketAddr, pin::pin, time::Duration};

use anyhow::Context;
use sower_deliver::render::Helm;
use sower_fleet::{Additions, Fleet, Settings};
use sower_proto::names;
use sower_runtime::Runtime;
use tokio::{net::TcpListener, sync::watch};

use super::{HubArgs, listen, replica};
use crate::{
    cli::listen::parse_address,
    telemetry::{LogFormat, Ours, Telemetry},
};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  sower run --context hub\n  sower run --http :8080 --removal-grace 5m\n\nThe OTEL_* variables say where traces and metrics go."
)]
pub(super) struct Args {
    /// Where to serve /healthz, /readyz and /metrics; `:8080` means every interface
    #[arg(long, env = "SOWER_HTTP", default_value = "127.0.0.1:8080", value_name = "ADDR", value_parser = parse_address)]
    http: SocketAddr,
    /// Serve only the Seeds whose label sower.dev/worker-name has this value
    #[arg(long, env = "SOWER_WORKER_NAME", default_value = "", value_name = "NAME", value_parser = parse_worker)]
    worker_name: String,
    /// How long an add-on stays after nothing wants it
    #[arg(long, env = "SOWER_REMOVAL_GRACE", default_value = "30s", value_name = "TIME", value_parser = humantime::parse_duration)]
    removal_grace: Duration,
    #[command(flatten)]
    reach: super::reach::Args,
    /// How long one run of helm may take
    #[arg(long, env = "SOWER_RENDER_TIMEOUT", default_value = "30s", value_name = "TIME", value_parser = humantime::parse_duration)]
    render_timeout: Duration,
    /// How long work in flight may take to finish after SIGTERM
    #[arg(long, env = "SOWER_DRAIN_TIMEOUT", default_value = "20s", value_name = "TIME", value_parser = humantime::parse_duration)]
    drain_timeout: Duration,
    #[command(flatten)]
    logs: Logs,
    #[command(flatten, next_help_heading = "Replicas")]
    replica: replica::Args,
    #[command(flatten, next_help_heading = "Pushed events")]
    push: listen::Args,
}

#[derive(clap::Args)]
pub(super) struct Logs {
    /// The form of the logs on standard error
    #[arg(long, env = "SOWER_LOG_FORMAT", value_enum, default_value = "auto", value_name = "FORMAT")]
    log_format: LogFormat,
    /// error, warn, info or debug
    #[arg(long, env = "SOWER_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    log_level: tracing::Level,
}

impl Logs {
    pub(super) fn install(
        &self,
        instance: Option<&str>,
        crates: &[&'static str],
    ) -> anyhow::Result<Telemetry> {
        Telemetry::install(self.log_format, self.log_level, instance, Ours(crates.to_vec()))
    }
}

pub(super) fn run(args: Args, hub: &HubArgs, additions: Additions) -> anyhow::Result<()> {
    let telemetry = args.logs.install(Some(&args.replica.name()), additions.crates())?;
    // Each seed takes a descriptor, and a container may start with a soft limit of 1,024.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!("cannot raise the limit of open files: {error}");
    }
    super::block_on(serve(args, hub, additions, &telemetry))
}

async fn serve(args: Args, hub: &HubArgs, additions: Additions, telemetry: &Telemetry) -> anyhow::Result<()> {
    let Args {
        http, worker_name, removal_grace, reach, render_timeout, drain_timeout, replica, push, ..
    } = args;
    let mut stop = pin!(super::stop_signal()?);
    let listener = TcpListener::bind(http).await;
    let listener =
        listener.with_context(|| format!("cannot listen on {http}; choose another address with --http"))?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), http = %listener.local_addr()?, worker_name, "starting");
    let (serving, fleet) = watch::channel(None);
    tokio::spawn(axum::serve(listener, crate::http::routes(fleet, telemetry.registry.clone())).into_future());

    let helm = Helm { deadline: render_timeout, ..Helm::default() };
    let runtime = Runtime::start().await?;
    let settings = replica.bind(Settings {
        namespace: hub.namespace().to_owned(),
        worker_name,
        removal_grace,
        allowed: reach.allowed(),
        helm,
        resync: push.resync,
        listen: push.bind()?,
        additions,
        ..Settings::default()
    })?;
    let work = async {
        serving.send_replace(Some(Fleet::start(&runtime, hub.reach("hub").await?.0, settings).await?));
        Err(runtime.failed().await)
    };
    tokio::select! {
        failure = work => return failure,
        () = &mut stop => {}
    }

    serving.send_replace(None);
    tracing::info!(timeout = ?drain_timeout, "draining");
    let finished = runtime.drain(drain_timeout).await;
    // Whatever was cut short is taken up again, from its record, at the next start.
    tracing::info!(finished, "stopped");
    Ok(())
}

fn parse_worker(text: &str) -> Result<String, String> {
    names::check_label(names::WORKER_LABEL, text).map(|()| text.to_owned())
}
